"""The native route for the binary problems of one many-class fit, which share their kernel work.

A small set shares its whole Gram matrix. On a larger one, problems on the same rows share a cache
of kernel rows, and the certificate computes each kernel value once for all that need it.
"""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxclass import threads
from cvxclass.arrays import Floats, Indices, dense
from cvxclass.certificates.svm import DEFAULT_TOL, Assessment
from cvxclass.certificates.svm_batch import SVMBatch
from cvxclass.certificates.svm_problem import SVM, Point
from cvxclass.data import Data
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.solvers import multipliers, native, smo
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.progress import Progress
from cvxclass.solvers.row_cache import RowCache

#: Problems are judged together in batches of at most this many problems times rows.
BATCH_CELLS = 10_000_000


class Outcome(NamedTuple):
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


class Together:
    """Problems between the groups of classes in ``sides``; ``rows_of(p)`` gives one's rows."""

    def __init__(
        self,
        data: Data,
        sides: Any,
        rows_of: Callable[[int], Data],
        C: float,
        fit_intercept: bool,
        options: Options,
        progress: Progress,
        starts: Sequence[Any] | None = None,
    ) -> None:
        self.data, self.sides, self.rows_of, self.starts = data, sides, rows_of, starts
        self.C, self.fit_intercept, self.options = C, fit_intercept, options
        self.progress, self.started = progress, time.monotonic()
        self.tol, self.space = options.tol or DEFAULT_TOL, data.space
        if isinstance(self.space, KernelSpace):
            self.space = self.space.compiled()
        # Enough problems keep every thread busy by themselves; fewer divide their own work.
        self.side_by_side = (
            self.space.kernel.arithmetic
            and not sides.all()
            and len(sides) >= 3 * threads.available()
        )
        if self.side_by_side:
            share = options.cache_size / threads.available()
            self.options = dataclasses.replace(options, cache_size=share)

    @np.errstate(all="ignore")
    def solve(self) -> list[Outcome]:
        """An outcome per problem. Whether each is certified is in its assessment."""
        count, n, space = len(self.sides), self.data.n, self.space
        if count == 1:
            return [self._alone(0)]
        largest = ((self.sides != 0) @ np.bincount(self.data.labels)).max()
        fits = 8 * n * n <= self.options.cache_size * 2**20
        small = fits and largest <= 2 * native.SMALL and n * n <= 400_000 * min(count, 100)
        if not small and isinstance(space, FeatureSpace):
            return self._each(self._alone, range(count))
        gram = space.gram() if small else None
        outcomes = []
        for span in threads.spans(count, BATCH_CELLS // n):
            upper = self.C * self.data.weight
            batch = SVMBatch(
                space, self.data.labels, self.sides[span], upper, self.fit_intercept, gram
            )
            outcomes += self._solve_batch(batch, range(count)[span])
        return outcomes

    def _each(self, task: Callable[[int], Any], problems: Sequence[int]) -> list[Any]:
        return threads.each(task, problems) if self.side_by_side else [task(p) for p in problems]

    def _problem(self, p: int) -> SVM:
        problem = SVM(self.rows_of(p), self.C, self.fit_intercept)
        whole = problem.data.n == len(self.space)
        problem.space = self.space if whole else self.space.take(problem.data.positions)
        return problem

    def _budget(self, p: int, spent: int = 0) -> Budget:
        budget = Budget(self.options, self.started)
        budget.iterations, budget.watcher = spent, self.progress.watcher(p)
        return budget

    def _alone(self, p: int, candidate: native.Candidate | None = None, spent: int = 0) -> Outcome:
        problem, budget = self._problem(p), self._budget(p, spent)
        if candidate is None:
            candidate = native.propose(
                problem, self.options, budget, self.starts and self.starts[p]
            )
        point, assessment, stages = native.settle(problem, candidate, self.options, budget)
        self.progress.done(p, float(assessment.gap[0]))
        rows = problem.data.positions
        return Outcome(
            point, rows, problem.y, assessment, 0, stages, budget.iterations, budget.exhausted
        )

    def _solve_batch(self, batch: SVMBatch, problems: range) -> list[Outcome]:
        propose = self._propose_separately if batch.gram is None else self._propose_from_gram
        candidates, steps = propose(batch, problems)
        alpha = np.abs(np.concatenate([candidate.a for candidate in candidates]))
        offsets = np.array([candidate.offset for candidate in candidates], float)
        assessment = Assessment(batch, Point(alpha, offsets), self.tol)
        final, weights = native.is_final(batch, assessment), [None] * len(problems)
        if isinstance(self.space, FeatureSpace):
            # Summed from the multipliers, w is good only if the Gram matrix has lost no digits.
            weights = dense(batch.by_problem(batch.y * alpha) @ self.space.Z)
            final &= batch.blocks.max(assessment.error) < self.tol / 100
        outcomes = []
        for k, candidate in enumerate(candidates):
            part, stages = batch.blocks[k], candidate.stages
            point, rows = Point(alpha[part], offsets[k], weights[k]), batch.positions[part]
            outcomes.append(Outcome(point, rows, batch.y[part], assessment, k, stages, steps[k]))
        again = np.flatnonzero(~final).tolist()

        def settle(k: int) -> Outcome:
            return self._alone(problems[k], candidates[k]._replace(offset=None), steps[k])

        for k, outcome in zip(again, self._each(settle, again), strict=True):
            outcomes[k] = outcome
        return outcomes

    def _propose_separately(self, batch: SVMBatch, problems: range) -> tuple[list[Any], list[int]]:
        cache = RowCache(self.space, self.options.cache_size) if self.sides.all() else None

        def propose(p: int) -> tuple[native.Candidate, int]:
            problem, budget = self._problem(p), self._budget(p)
            candidate = native.propose(
                problem, self.options, budget, self.starts and self.starts[p], cache
            )
            if candidate.offset is None:
                candidate = native.finished(problem, candidate, self.options, budget)
            self.progress.done(p, self.tol)
            return candidate, budget.iterations

        results = self._each(propose, problems)
        return [candidate for candidate, _ in results], [steps for _, steps in results]

    def _propose_from_gram(self, batch: SVMBatch, problems: range) -> tuple[list[Any], list[int]]:
        blocks, (low, high), budget = batch.blocks, batch.box, self._budget(problems[0])
        a, residual = np.zeros(len(batch.y)), batch.y.copy()
        if self.starts:
            seeds = [native.starting_point(self._problem(p), self.starts[p]) for p in problems]
            a = np.concatenate(seeds)
            residual -= batch.times(a)
        limits = np.minimum(native.small_patience(blocks.lengths), budget.allow(2**62))
        if isinstance(self.space, FeatureSpace):
            limits = -(-limits // 4)
        steps, tolerance = np.zeros(len(blocks), np.intp), native.small_tolerance(self.tol)

        def solve(part: slice) -> None:
            if not budget.exhausted:
                bounds, state = blocks.bounds[part.start : part.stop + 1], (a, residual, low, high)
                smo.refine_each(
                    batch.gram, batch.positions, bounds, *state, self.fit_intercept, tolerance,
                    limits[part], steps[part],
                )  # fmt: skip

        # Each call is short enough for Ctrl-C, and there is one for each thread.
        longest = int((limits * (blocks.lengths + 300)).max())
        per_call = min(-(-len(blocks) // threads.available()), 1_000_000_000 // max(longest, 1))
        threads.each(solve, threads.spans(len(blocks), per_call))
        offsets, counts = multipliers.offsets(batch, a, residual), steps.tolist()
        return [
            native.Candidate(a[blocks[k]], (f"SMO: {counts[k]:,} steps",), offsets[k])
            for k in range(len(blocks))
        ], counts
