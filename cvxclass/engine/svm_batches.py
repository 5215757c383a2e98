"""The native route for the binary problems of one many-class fit, which share their kernel work.

Small classes share whole Gram matrices. With larger ones, problems on the same rows share a cache
of kernel rows, and the certificate computes each kernel value once for all that need it.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.engine import svm_native
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers import multipliers
from cvxclass.solvers.native import route
from cvxclass.solvers.native.refinement import refine_each
from cvxclass.solvers.native.row_cache import RowCache
from cvxclass.solvers.native.working_set import SMALL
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


class BinaryFit(NamedTuple):
    """One problem's point on the rows ``positions`` of the shared space, and its assessment."""

    point: Point
    positions: Indices
    y: Floats
    assessment: Assessment
    #: Which of the assessment's problems this is.
    part: int
    stages: tuple[str, ...]
    iterations: int
    cut_short: str | None = None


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
        self.same_rows = bool(sides.all())
        self.gram_rows = min(SHARED_ROWS, int(math.sqrt(options.cache_size * 2**20 / 8)))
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
        labels, n, left = self.data.labels, self.data.n, np.ones(len(self.sides), bool)
        sizes = np.bincount(labels)
        small = np.flatnonzero(sizes <= min(SMALL, self.gram_rows // 2))
        if n <= min(self.gram_rows, 2 * SMALL):
            unions = [np.arange(len(sizes))]
        elif self.same_rows or not len(small):
            unions = []
        else:
            # A matrix that stays in the processor's cache is worth computing parts of it twice.
            unions = _unions(small, sizes, min(self.gram_rows, max(800, 10 * sizes[small].max())))
        for classes in unions:
            inside = left & (np.count_nonzero(self.sides[:, classes], axis=1) >= 2)
            if sizes[classes].sum() ** 2 <= SETUP_COST * np.count_nonzero(inside):
                left &= ~inside
                rows = np.flatnonzero(np.isin(labels, classes, kind="table"))
                yield rows, np.flatnonzero(inside).tolist(), True
        if left.any():
            yield np.arange(n), np.flatnonzero(left).tolist(), False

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
        outcome = BinaryFit(point, rows, problem.y, assessment, 0, stages, steps, budget.exhausted)
        if not (assessment.ok[0] or outcome.cut_short):
            raise self.refusal(p, outcome)
        return outcome

    def _solve_batch(self, batch: SVMBatch, problems: list[int], rows: Indices) -> list[BinaryFit]:
        propose = self._propose_separately if batch.gram is None else self._propose_from_gram
        candidates, steps = propose(batch, problems)
        alpha = np.abs(np.concatenate([candidate.a for candidate in candidates]))
        offsets = np.array([candidate.offset for candidate in candidates], float)
        assessment = Assessment(batch, Point(alpha, offsets), self.tol)
        final, weights = svm_native.is_final(batch, assessment), [None] * len(problems)
        if isinstance(batch.shared, FeatureSpace):
            # Summed from the multipliers, w is good only if the Gram matrix has lost no digits.
            weights = dense(batch.by_problem(batch.y * alpha) @ batch.shared.Z)
            final &= batch.blocks.max(assessment.error) < self.tol / 100
        outcomes, positions = [], rows[batch.positions]
        for k, candidate in enumerate(candidates):
            part, stages = batch.blocks[k], candidate.stages
            point, y = Point(alpha[part], offsets[k], weights[k]), batch.y[part]
            outcomes.append(BinaryFit(point, positions[part], y, assessment, k, stages, steps[k]))
        again = np.flatnonzero(~final).tolist()

        def finished(k: int) -> BinaryFit:
            return self._alone(problems[k], candidates[k]._replace(offset=None), steps[k])

        for k, outcome in zip(again, self._each(finished, again), strict=True):
            outcomes[k] = outcome
        if self.progress.shown:
            for p, outcome in zip(problems, outcomes, strict=True):
                self.progress.done(p, float(outcome.assessment.gap[outcome.part]))
        return outcomes

    def _propose_separately(self, batch: SVMBatch, problems: list[int]) -> tuple[Any, Any]:
        cache = RowCache(self.space, self.options.cache_size) if self.same_rows else None

        def propose(p: int) -> tuple[route.SVMCandidate, int]:
            problem, budget = self._problem(p), self._budget(p)
            candidate = svm_native.propose(problem, self.options, budget, self._start(p), cache)
            if candidate.offset is None:
                candidate = svm_native.finished(problem, candidate, self.options, budget)
            if beyond_float64(problem, float(np.abs(candidate.a).sum()), self.tol):
                # It will probably be refused, so it is judged before the others are solved.
                self._alone(p, candidate, budget.iterations)
            self.progress.done(p)
            return candidate, budget.iterations

        candidates, steps = zip(*self._each(propose, problems), strict=True)
        return candidates, steps

    def _propose_from_gram(self, batch: SVMBatch, problems: list[int]) -> tuple[Any, Any]:
        blocks, (low, high), budget = batch.blocks, batch.box, self._budget(problems[0])
        a, residual = np.zeros(len(batch.y)), batch.y.copy()
        if self.starts:
            seeds = [route.starting_point(self._problem(p), self.starts[p]) for p in problems]
            a = np.concatenate(seeds)
            residual -= batch.times(a)
        # As many steps as take the time that the exact finish would need from zero.
        steps = np.minimum(300 * blocks.lengths + 5_000, budget.allow(2**62))
        refine_each(
            cast(Floats, batch.gram), batch.positions, blocks.bounds, a, residual, low, high,
            int(self.fit_intercept), route.small_tolerance(self.tol), steps,
        )  # fmt: skip
        offsets, counts = multipliers.offsets(batch, a, residual), steps.tolist()
        return [
            route.SVMCandidate(a[blocks[k]], (f"SMO: {counts[k]:,} steps",), offsets[k])
            for k in range(len(blocks))
        ], counts


def _unions(classes: Indices, sizes: Indices, most: int) -> list[Indices]:
    """Sets of classes of at most this many rows, such that every pair is together in one."""
    if sizes[classes].sum() <= most:
        return [classes] if len(classes) > 1 else []
    halves: list[list[int]] = [[]]
    for c in classes.tolist():
        if sizes[halves[-1]].sum() + sizes[c] > most // 2:
            halves.append([])
        halves[-1].append(c)
    return [np.array(first + second) for k, first in enumerate(halves) for second in halves[:k]]
