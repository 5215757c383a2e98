"""The native route for the binary problems of one many-class fit, which share their kernel work.

Small classes share whole Gram matrices, unless compiled code can compute the few rows that SMO
visits. With larger ones, problems on the same rows share a cache of kernel rows.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.engine import svm_native
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.kernels.standard import FAR, RBF
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.native import route
from cvxclass.solvers.native.batch import solve_each
from cvxclass.solvers.native.row_cache import CACHED_VALUES, RowCache
from cvxclass.solvers.native.smo import POSITION
from cvxclass.solvers.native.working_set import ROUGH, SMALL
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.progress import Progress
from cvxclass.verify.svm import DEFAULT_TOL, Assessment, beyond_float64
from cvxclass.verify.svm_batch import SVMBatch

#: Problems are judged together in batches of at most this many problems times rows.
BATCH_CELLS = 10_000_000
#: The most rows in one shared Gram matrix.
SHARED_ROWS = 2_400
#: Setting up one problem by itself takes as long as computing this many kernel values.
SETUP_COST = 400_000
#: Past this many rows in all, a pair computes only the kernel rows that it needs.
FEW_ROWS = 800


class BinaryFit(NamedTuple):
    """Problem ``part`` of an assessment, whose entries stand at ``rows`` of the shared space."""

    assessment: Assessment
    part: int
    rows: Indices
    stages: tuple[str, ...]
    iterations: int
    w: Floats | None
    cut_short: str | None = None

    def point(self) -> tuple[Point, Indices, Floats]:
        """This problem's point, its rows, and their y."""
        whole, own = self.assessment.point, self.assessment.blocks[self.part]
        point = Point(whole.alpha[own], np.atleast_1d(whole.offset)[self.part], self.w, whole.c)
        return point, self.rows[own], self.assessment.y[own]


class BatchSolver:
    """Problems between the groups of classes in ``sides``; ``rows_of(p)`` gives one's rows.

    ``refusal(p, outcome)`` is the error to raise, at once, for a problem that cannot be certified.
    """

    def __init__(
        self,
        data: Data,
        sides: Any,
        rows_of: Callable[[int], Data],
        C: float,
        fit_intercept: bool,
        options: Options,
        progress: Progress,
        refusal: Callable[[int, BinaryFit], Exception],
        starts: Sequence[Any] | None = None,
    ) -> None:
        self.data, self.sides, self.rows_of, self.starts = data, sides, rows_of, starts
        self.C, self.fit_intercept, self.options = C, fit_intercept, options
        self.progress, self.refusal, self.started = progress, refusal, time.monotonic()
        self.tol, self.space = options.tol or DEFAULT_TOL, data.space
        if isinstance(self.space, KernelSpace):
            self.space = self.space.compiled()
        self.same_rows, self.sizes = bool(sides.all()), np.bincount(data.labels)
        self.gram_rows = min(SHARED_ROWS, int(math.sqrt(options.cache_size * 2**20 / 8)))
        # Each thread that computes a pair's kernel rows holds them in both precisions.
        cells = options.cache_size * 2**20 / 12 / min(threads.available(), len(sides))
        self.pair_rows = min(SHARED_ROWS, int(math.sqrt(cells)))
        # Enough problems keep every thread busy by themselves; fewer divide their own work.
        self.side_by_side = not self.same_rows and len(sides) >= 3 * threads.available()
        if self.side_by_side:
            share = options.cache_size / threads.available()
            self.options = dataclasses.replace(options, cache_size=share)

    @np.errstate(all="ignore")
    def solve(self) -> list[BinaryFit]:
        """An outcome per problem. Each is certified, unless the caller's limit cut it short."""
        count = len(self.sides)
        if count == 1:
            return [self._alone(0)]
        outcomes: dict[int, BinaryFit] = {}
        for rows, problems, shared in self._families():
            if not shared and isinstance(self.space, FeatureSpace):
                outcomes.update(zip(problems, self._each(self._alone, problems), strict=True))
                continue
            space = self.space if len(rows) == self.data.n else self.space.take(rows)
            gram, upper = space.gram() if shared else None, self.C * self.data.weight[rows]
            for span in threads.spans(len(problems), BATCH_CELLS // len(rows)):
                sides, labels = self.sides[problems[span]], self.data.labels[rows]
                batch = SVMBatch(space, labels, sides, upper, self.fit_intercept, gram)
                found = self._solve_batch(batch, problems[span], rows)
                outcomes.update(zip(problems[span], found, strict=True))
        return [outcomes[p] for p in range(count)]

    def _families(self) -> Iterator[tuple[Indices, list[int], bool]]:
        """Rows, the problems on them, and whether those should share the rows' Gram matrix."""
        labels, n, sizes = self.data.labels, self.data.n, self.sizes
        on_demand, left = n > FEW_ROWS and self._on_demand, np.ones(len(self.sides), bool)
        whole = n <= min(self.gram_rows, 2 * SMALL) and not on_demand
        small = np.flatnonzero(sizes <= min(SMALL, self.gram_rows // 2))
        if whole or on_demand or self.same_rows or len(small) < 2:
            yield np.arange(n), list(range(len(left))), whole
            return
        # A matrix that stays in the processor's cache is worth computing parts of it twice.
        most = min(self.gram_rows, max(800, 10 * sizes[small].max()))
        for classes in _unions(small, sizes, most):
            inside = left & (np.count_nonzero(self.sides[:, classes], axis=1) >= 2)
            if sizes[classes].sum() ** 2 <= SETUP_COST * np.count_nonzero(inside):
                left &= ~inside
                rows = np.flatnonzero(np.isin(labels, classes))
                yield rows, np.flatnonzero(inside).tolist(), True
        if left.any():
            yield np.arange(n), np.flatnonzero(left).tolist(), False

    @cached_property
    def _on_demand(self) -> bool:
        """Whether compiled code can compute any pair's kernel rows, and do so quickly."""
        kernel, points, most = self.space.kernel, self.space.points, np.sort(self.sizes)[-2:].sum()
        if type(kernel) is not RBF or self.same_rows or not isinstance(points.values, np.ndarray):
            return False
        fits = most <= POSITION and most * points.width <= CACHED_VALUES
        return fits and points.values.dtype == float and points.norms.max() <= FAR

    def _each(self, task: Callable[[int], Any], problems: Sequence[int]) -> list[Any]:
        if self.side_by_side and self.space.kernel.arithmetic:
            return threads.each(task, problems)
        return [task(p) for p in problems]

    def _problem(self, p: int) -> SVM:
        problem = SVM(self.rows_of(p), self.C, self.fit_intercept)
        problem.space = self.space if self.same_rows else self.space.take(problem.data.positions)
        return problem

    def _budget(self, p: int, spent: int = 0) -> Budget:
        budget = Budget(self.options, self.started)
        budget.iterations, budget.watcher = spent, self.progress.watcher(p)
        return budget

    def _start(self, p: int) -> Floats | None:
        return self.starts[p] if self.starts else None

    def _alone(
        self, p: int, candidate: route.SVMCandidate | None = None, spent: int = 0
    ) -> BinaryFit:
        problem, budget = self._problem(p), self._budget(p, spent)
        if candidate is None:
            candidate = svm_native.propose(problem, self.options, budget, self._start(p))
        point, assessment, stages = svm_native.verified(problem, candidate, self.options, budget)
        self.progress.done(p, float(assessment.gap[0]))
        rows, steps = problem.data.positions, budget.iterations
        outcome = BinaryFit(assessment, 0, rows, stages, steps, point.w, budget.exhausted)
        if not (assessment.ok[0] or outcome.cut_short):
            raise self.refusal(p, outcome)
        return outcome

    def _solve_batch(self, batch: SVMBatch, problems: list[int], rows: Indices) -> list[BinaryFit]:
        if batch.gram is None and not self._on_demand:
            a, offsets, stages, steps = self._propose_separately(problems)
        else:
            a, offsets, stages, steps = self._propose_together(batch, problems)
        assessment = Assessment(batch, Point(np.abs(a), offsets), self.tol)
        final, weights = svm_native.is_final(batch, assessment), [None] * len(problems)
        if isinstance(batch.shared, FeatureSpace):
            # Summed from the multipliers, w is good only if the Gram matrix has lost no digits.
            weights = dense(batch.by_problem(a) @ batch.shared.Z)
            final &= batch.blocks.max(assessment.error) < self.tol / 100
        positions, again = rows[batch.positions], np.flatnonzero(~final).tolist()
        outcomes = [
            BinaryFit(assessment, k, positions, stages[k], steps[k], weights[k])
            for k in range(len(problems))
        ]

        def finished(k: int) -> BinaryFit:
            near = batch.gram is None and abs(assessment.gap[k]) < ROUGH
            candidate = route.SVMCandidate(a[batch.blocks[k]], stages[k], near=near)
            return self._alone(problems[k], candidate, steps[k])

        for k, outcome in zip(again, self._each(finished, again), strict=True):
            outcomes[k] = outcome
        if self.progress.shown:
            for p, outcome in zip(problems, outcomes, strict=True):
                self.progress.done(p, float(outcome.assessment.gap[outcome.part]))
        return outcomes

    def _propose(
        self, p: int, start: Floats | None, spent: int, cache: RowCache | None = None
    ) -> tuple[route.SVMCandidate, int]:
        problem, budget = self._problem(p), self._budget(p, spent)
        candidate = svm_native.propose(problem, self.options, budget, start, cache)
        if candidate.offset is None:
            candidate = svm_native.finished(problem, candidate, self.options, budget)
        if beyond_float64(problem, float(np.abs(candidate.a).sum()), self.tol):
            # It will probably be refused, so it is judged before the others are solved.
            self._alone(p, candidate, budget.iterations)
        self.progress.done(p)
        return candidate, budget.iterations

    def _propose_separately(self, problems: list[int]) -> tuple[Any, ...]:
        cache = RowCache(self.space, self.options.cache_size) if self.same_rows else None
        found = self._each(lambda p: self._propose(p, self._start(p), 0, cache), problems)
        candidates, steps = zip(*found, strict=True)
        a, stages, offsets, *_ = zip(*candidates, strict=True)
        return np.concatenate(a), np.array(offsets, float), stages, steps

    def _propose_together(self, batch: SVMBatch, problems: list[int]) -> tuple[Any, ...]:
        a, residual = np.zeros(len(batch.y)), batch.y.copy()
        if self.starts:
            seeds = [route.starting_point(self._problem(p), self.starts[p]) for p in problems]
            a = np.concatenate(seeds)
            residual -= batch.times(a)
        steps, offsets = solve_each(
            batch.shared, batch.gram, batch.positions, batch.blocks.bounds, a, residual,
            *batch.box, int(self.fit_intercept), route.small_tolerance(self.tol), self.pair_rows,
            self._budget(problems[0]),
        )  # fmt: skip
        counts = steps.tolist()
        stages: list[tuple[str, ...]] = [(f"SMO: {count:,} steps",) for count in counts]

        def resume(k: int) -> None:
            own = a[batch.blocks[k]]
            found, counts[k] = self._propose(problems[k], np.abs(own), counts[k])
            own[:], offsets[k], stages[k] = found.a, found.offset, stages[k] + found.stages

        self._each(resume, np.flatnonzero(np.isnan(offsets)).tolist())
        return a, offsets, stages, counts


def _unions(classes: Indices, sizes: Indices, most: int) -> list[Indices]:
    """Sets of classes of at most this many rows, such that every pair is together in one."""
    if sizes[classes].sum() <= most:
        return [classes]
    halves: list[list[int]] = [[]]
    for c in classes.tolist():
        if sizes[halves[-1]].sum() + sizes[c] > most // 2:
            halves.append([])
        halves[-1].append(c)
    return [np.array(first + second) for k, first in enumerate(halves) for second in halves[:k]]
