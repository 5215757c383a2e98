"""Many certified SVMs on the same rows, which share kernel values and start from one another.

A fold or a left-out row is a weight of zero. Where the Gram matrix fits the cache, every problem
reads it, and one matrix product certifies a batch. Otherwise each path runs the native solvers
with its own cache of kernel rows.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.engine import svm_native
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.finish import MAX_BLOCK_ROWS, SUSPICIOUS
from cvxclass.solvers.native import route, smo
from cvxclass.solvers.native.box_qp import group_ends
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.native.refinement import refine_in_room, workspace
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.svm import DEFAULT_TOL, PRECISION_LIMIT, Assessment
from cvxclass.verify.svm_batch import SVMBatch

#: Problems are certified in batches of about this many problems times rows.
BATCH_CELLS = 100_000
#: With at most this many free rows, pivots are quicker than SMO from a neighbour's optimum.
FEW_FREE = 300


class Fit(NamedTuple):
    """Signed multipliers of every row, and f before its offset; see ``PathSolver.solve``."""

    a: Floats
    f: Floats
    offset: float
    w: Any
    gap: float
    #: How far rounding lets another certified answer's decision values lie from these.
    rounding_error: float


class WarmPath(NamedTuple):
    """Problems at increasing C with the same labels and weights, and a fit to start from."""

    y: Floats
    weight: Floats
    Cs: Sequence[float]
    start: Fit | None = None

    def upper(self, C: float) -> Floats:
        return np.where(self.weight > 0, np.inf, 0.0) if np.isinf(C) else C * self.weight


class PathPoint(NamedTuple):
    """Signed multipliers and an offset for one problem of a path, not yet certified."""

    path: WarmPath
    C: float
    a: Floats
    offset: float


class PathSolver:
    """Solves paths on the rows of ``data``. ``on_fit`` is called after each problem."""

    def __init__(
        self,
        data: Data,
        fit_intercept: bool,
        options: Options,
        on_fit: Callable[[], None] = lambda: None,
    ) -> None:
        self.data, self.fit_intercept, self.options = data, fit_intercept, options
        self.tol, self.on_fit = options.tol or DEFAULT_TOL, on_fit
        self.space: Any = data.space
        if isinstance(self.space, KernelSpace):
            self.space = self.space.compiled()
        # A working set can be as large as the matrix, and is held in both precisions.
        self.has_room = self.fits(20)
        #: Whether paths from zero read the Gram matrix. With coordinates, Newton does better.
        self.shares_gram = self.has_room and isinstance(self.space, KernelSpace)

    def fits(self, size: int) -> bool:
        """Whether the cache has this many bytes for each entry of the Gram matrix."""
        n = self.data.n
        return size * n**2 <= self.options.cache_size * 2**20 and n <= MAX_BLOCK_ROWS

    @cached_property
    def gram(self) -> Floats:
        """The Gram matrix, which ``space`` may read from then on."""
        gram: Floats = self.space.block(np.arange(self.data.n))
        if not self.space.kernel.arithmetic:
            # A user's function may not be safe to call from several threads.
            self.space = self.space.tabulated(gram)
        return gram

    def solve(self, paths: Sequence[WarmPath], exact_zeros: bool = False) -> list[list[Fit]]:
        """For each path, a certified fit per C.

        f covers the rows of the problem and, if it had a start, the rows that were left out too.
        Only with ``exact_zeros`` is a multiplier within rounding of a bound always put on it.
        """
        # Only the native route can prove that no hard margin exists.
        soft, warm = np.isfinite(paths[0].Cs[-1]), paths[0].start is not None
        if not (self.has_room if warm else self.shares_gram and soft):
            return [self._by_native(path) for path in paths]
        n = len(self.gram)  # Built before the threads start.
        entries = [entry for each in threads.each(self.proposed, paths) for entry in each]
        size = max(BATCH_CELLS // n, 24)
        batches = [entries[span] for span in threads.spans(len(entries), size)]
        judged = threads.each(partial(self._certified, exact_zeros), batches)
        fits = (fit for batch in judged for fit in batch)
        return [[next(fits) for _ in path.Cs] for path in paths]

    def without_each(self, rows: Indices, C: float, whole: Fit) -> list[tuple[WarmPath, Fit]]:
        """For each of the rows, the problem without it and its fit, from the fit on all rows."""
        weights = np.tile(self.data.weight, (len(rows), 1))
        weights[np.arange(len(rows)), rows] = 0
        paths = [WarmPath(self.data.y, weight, [C], whole) for weight in weights]
        return [(path, fit) for path, (fit,) in zip(paths, self.solve(paths), strict=True)]

    @np.errstate(all="ignore")
    def proposed(self, path: WarmPath) -> list[PathPoint]:
        """A candidate for each C, from the Gram matrix."""
        K, y, n, start, entries = self.gram, path.y, len(path.y), path.start, []
        a, f = np.zeros((2, n)) if start is None else start[:2]
        ends, room = group_ends(self.fit_intercept, n), workspace(n)
        for k, C in enumerate(path.Cs):
            threads.stop_if_abandoned()
            upper = path.upper(C)
            if k and (bounded := (a != 0) & (np.abs(a) == path.upper(path.Cs[k - 1]))).any():
                # Multipliers that grow with their bounds stay feasible, and f grows with them.
                growth = C / path.Cs[k - 1]
                a = np.where(bounded, y * upper, np.clip(growth * a, -upper, upper))
                # A tiny f has lost most of its digits to the residual that it was read from.
                f = growth * f if growth < 30 * np.abs(f).max() else a @ K
            low, high = np.minimum(y * upper, 0), np.maximum(y * upper, 0)
            before, residual, a = a, y - f, np.clip(a, low, high)
            a = multipliers.with_sum(a, low, high, 0.0) if self.fit_intercept else a
            moved = np.flatnonzero(a != before)
            smo.subtract_rows(K, moved, (a - before)[moved], residual, 0, n)
            tolerance = route.small_tolerance(self.tol) + EPS * np.abs(a) @ self.space.diagonal
            state = a, residual, low, high, ends
            if start is None or np.count_nonzero((low < a) & (a < high)) > FEW_FREE:
                refine_in_room(K, np.arange(n), *state, tolerance, 1.0, 20 * n + 5_000, room)
            if smo.violation(*state)[0] > tolerance:
                block = Block(a, residual, low, high, np.array([tolerance]))
                solve_by_pivots(K, block, ends, Budget(Options()))
            f, offsets = y - residual, smo.violation(*state)[1]
            entries.append(PathPoint(path, C, a, float(offsets[0])))
            self.on_fit()
        return entries

    def judged(self, entries: Sequence[PathPoint]) -> tuple[SVMBatch, Assessment]:
        """The entries' problems end to end, and what the certificate makes of their points."""
        y, rows = np.array([entry.path.y for entry in entries]), np.arange(self.data.n)
        upper = np.array([entry.path.upper(entry.C) for entry in entries])
        family = SVMBatch(self.space, rows, y, upper, self.fit_intercept, self.gram)
        alpha = np.abs(np.concatenate([entry.a for entry in entries]))
        point = Point(alpha, np.array([entry.offset for entry in entries]))
        return family, Assessment(family, point, self.tol)

    def _certified(self, exact_zeros: bool, entries: Sequence[PathPoint]) -> list[Fit]:
        """The fits that pass the certificate, and the others after the exact finish."""
        family, assessment = self.judged(entries)
        final, a = svm_native.is_final(family, assessment), family.y * assessment.point.alpha
        f = assessment.values.f.reshape(len(entries), -1)
        if not exact_zeros and not final.all():
            # One clearly free multiplier fixes b, and then f does not depend on the doubtful ones.
            size = np.abs(multipliers.snapped(family, a, SUSPICIOUS))
            final |= assessment.ok & family.blocks.max((size > 0) & (size < family.upper))
        errors = 2 * family.blocks.max(assessment.error)
        if isinstance(self.space, FeatureSpace):
            final &= errors < 10 * DEFAULT_TOL  # The finish has digits that this matrix has lost.
        return [
            Fit(a, f[k], offset, None, float(assessment.gap[k]), errors[k])
            if final[k]
            else self._finished(path, C, a)
            for k, (path, C, a, offset) in enumerate(entries)
        ]

    def _by_native(self, path: WarmPath) -> list[Fit]:
        data, kept = self._rows_of(path)
        alpha: Any = None if path.start is None else np.abs(path.start.a[kept])
        cache, fits = RowCache(data.space, self.options.cache_size), []
        for k, C in enumerate(path.Cs):
            problem = SVM(data, C, self.fit_intercept)
            if k and (bounded := alpha == path.Cs[k - 1] * data.weight).any():
                alpha = np.where(bounded, problem.upper, alpha * (C / path.Cs[k - 1]))
            found = svm_native.solve_native(
                problem, self.options, Budget(self.options), alpha, cache
            )
            fits.append(self._fit_from(path, problem, found))
            alpha = found.point.alpha
            self.on_fit()
        return fits

    def _finished(self, path: WarmPath, C: float, a: Floats) -> Fit:
        data, kept = self._rows_of(path)
        problem = SVM(data, C, self.fit_intercept)
        start = multipliers.balanced(problem, np.clip(a[kept], *problem.box))
        found = svm_native.verified(
            problem, route.SVMCandidate(start, ()), self.options, Budget(self.options)
        )
        return self._fit_from(path, problem, found)

    def _rows_of(self, path: WarmPath) -> tuple[Data, Any]:
        """The path's rows of positive weight, as a data set of their own on the shared space."""
        kept = np.flatnonzero(path.weight)
        data = dataclasses.replace(
            self.data.subset(kept),
            labels=(path.y[kept] > 0).astype(np.intp),
            classes=np.array([False, True]),
        )
        space = self.space if len(kept) == self.data.n else self.space.take(kept)
        vars(data).update(weight=path.weight[kept], space=space)
        return data, kept

    def _fit_from(self, path: WarmPath, problem: SVM, found: svm_native.Found) -> Fit:
        error = _rounding_error(problem, found.assessment)
        if not found.assessment.ok[0] or (path.start is not None and error > PRECISION_LIMIT):
            # A start from a neighbour can carry rounding that a start from zero does not.
            found = svm_native.solve_native(problem, self.options, Budget(self.options))
            error = _rounding_error(problem, found.assessment)
        (point, assessment, _), kept = found, np.flatnonzero(path.weight)
        if not assessment.ok[0]:
            raise NotCertified(
                f"The fit at C = {problem.C:g} with {self.data.kernel!r} on {len(kept):,} rows "
                f"could not be certified: its gap is {assessment.gap[0]:.1e}, and rounding leaves "
                f"{assessment.floor[0]:.1e} undecided. Scale the features, lower C, or accept a "
                "larger tol."
            )
        a, f = np.zeros((2, self.data.n))
        a[kept], f[kept] = problem.y * point.alpha, assessment.values.f
        w = assessment.values.w
        if path.start is not None and len(absent := np.flatnonzero(path.weight == 0)):
            f[absent] = self.space.times(a, absent) if w is None else self.space.Z[absent] @ w
        return Fit(a, f, float(point.offset), w, float(assessment.gap[0]), error)


def _rounding_error(problem: SVM, assessment: Assessment) -> float:
    """The rounding of f, and of w where large multipliers cancel in Σ α y x."""
    hidden, space = np.sqrt(assessment.values.dual_error * problem.diagonal.max()), problem.space
    if hidden > DEFAULT_TOL and isinstance(space, FeatureSpace):
        alpha, skip = assessment.point.alpha, int(problem.fit_intercept)
        # A multiplier within rounding of its bound does not show that its row is on the margin.
        clear = np.minimum(alpha, problem.upper - alpha) > 1e-12 * alpha.max()
        free, used = np.flatnonzero(clear), space.extent > 0
        if len(free) >= used.sum() + skip:
            # Rows on the margin that span the space fix w, whatever the multipliers say.
            Z = dense(space.Z[free][:, used]) / space.extent[used]
            hidden *= np.linalg.matrix_rank(Z - skip * Z[0], 1e-8) < used.sum()
    return float(2 * assessment.error.max() + hidden)
