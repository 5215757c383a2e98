"""A whole path: updates that are certified as they go, and the native solver where they fail."""

from collections.abc import Callable

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.engine import svm_native
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.homotopy import GROWTH, TIE, Geometry, Knot, Tracker
from cvxclass.solvers.native import route
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.svm import DEFAULT_TOL, Assessment

#: The most updates between two certificates.
STRIDE = 32
#: The most numbers that a path stores (2 GB).
MAX_STORED = 125_000_000


def first_cost(data: Data) -> float:
    """A C below every breakpoint: |f - b| < 1, so the multipliers are still proportional to C."""
    length = np.sqrt(data.space.diagonal)
    return 0.5 / (float(length.max() * (data.weight @ length)) or 1.0)


class Trace:
    """``knots`` in order of C, between which the optimum is linear, and the ``restarts``.

    ``refuse`` makes the error for a C at which nothing can be certified.
    """

    def __init__(
        self,
        geometry: Geometry,
        options: Options,
        refuse: Callable[[SVM, svm_native.Found], Exception],
    ) -> None:
        self.geometry, self.options, self.refuse = geometry, options, refuse
        self.weight, self.tol = geometry.data.weight, options.tol or DEFAULT_TOL
        self.knots: list[Knot] = []
        self.restarts: list[float] = []
        self.stored = 0

    def follow(self, C_min: float, C_max: float) -> None:
        tracker, stride, failures = self._tracker(C_min, None), STRIDE, 0
        self._keep([tracker.knot()])
        while C_max > tracker.C:
            threads.stop_if_abandoned()
            last, (new, stuck) = self.knots[-1], self._updates(tracker, stride, C_max)
            if not stuck and Assessment(*tracker.refresh(), self.tol).ok[0]:
                # The refresh may have corrected the point, and the corrected one is what passed.
                self._keep([*new[:-1], tracker.knot()])
                stride, failures = min(2 * stride, STRIDE), 0
            elif len(new) > 1:
                # Go back to the last certified knot, and find the update at fault.
                tracker, stride = self._tracker(last.C, last.alpha(self.weight)), 1
            else:
                # Where updates keep failing, ever longer leaps bound the number of restarts.
                failures += 1
                leap = 1e-6 * 2.0 ** (failures - 10) * (failures > 10)
                C = min(max(tracker.C * (1 + 1e-6 * stuck), last.C * (1 + leap)), C_max)
                tracker = self._tracker(C, np.abs(tracker.a) * (C / tracker.C))
                self._bridge_to(tracker.knot())

    def _updates(self, tracker: Tracker, most: int, C_max: float) -> tuple[list[Knot], bool]:
        """The next few knots, and whether the changes of basis have stopped moving C."""
        new: list[Knot] = []
        limit, stalls, patience = min(C_max, GROWTH**2 * tracker.C), 0, 4 * len(self.weight) + 50
        while len(new) < most and limit > tracker.C and stalls < patience:
            before = tracker.C
            tracker.advance(C_max)
            stalls = 0 if before * (1 + TIE) < tracker.C else stalls + 1
            if before < tracker.C:
                new.append(tracker.knot())
        return new, stalls >= patience

    def _bridge_to(self, right: Knot) -> None:
        """Add a solver's knot, and more before it wherever the line to it misses the optimum."""
        left = self.knots[-1]
        if left.C * (1 + TIE) < right.C:
            C = (left.C + right.C) / 2
            alpha = (left.alpha(self.weight) + right.alpha(self.weight)) / 2
            point, best, _ = self._solved(C, alpha)
            line = Assessment(self.geometry.problem(C), Point(alpha, point.offset), self.tol)
            if line.dual[0] < best.dual[0] * (1 - self.tol / 4 - best.floor[0]):
                self._bridge_to(Tracker(self.geometry, C, point).knot())
                return self._bridge_to(right)
        self._keep([right])
        self.restarts.append(right.C)

    def _tracker(self, C: float, start: Floats | None) -> Tracker:
        return Tracker(self.geometry, C, self._solved(C, start).point)

    def _solved(self, C: float, start: Floats | None) -> svm_native.Found:
        problem, options, budget = self.geometry.problem(C), self.options, Budget(self.options)
        a = problem.y * svm_native.solve_native(problem, options, budget, start).point.alpha
        # A basis needs the exact finish even where the solver's own answer would pass.
        found = svm_native.verified(problem, route.SVMCandidate(a, ()), options, budget)
        if found.assessment.ok[0]:
            return found
        if start is None:
            raise self.refuse(problem, found)
        return self._solved(C, None)

    def _keep(self, knots: list[Knot]) -> None:
        self.knots += knots
        self.stored += sum(len(knot.free) + len(self.weight) // 128 for knot in knots)
        if self.stored > MAX_STORED:
            raise TooLarge(
                f"The path up to C = {knots[-1].C:.3g} holds {MAX_STORED:,} numbers, which is the "
                "limit. Narrow the range with C_min and C_max, or use fewer rows."
            )
