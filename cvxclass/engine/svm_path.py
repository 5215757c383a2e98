"""A whole path: updates that are certified as they go, and the native solver where they fail."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.core.errors import TooLarge
from cvxclass.engine import svm_native
from cvxclass.model.svm import SVM, Point
from cvxclass.solvers.homotopy import GROWTH, Tracker, coordinates_or_gram
from cvxclass.solvers.native import route
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.svm import DEFAULT_TOL, Assessment
from cvxclass.verify.svm_path import judge

#: Values of C that are relatively this close are one breakpoint.
TIE = 1e-9
#: The most knots that are certified together.
STRIDE = 32
#: The most numbers that a path stores (2 GB).
MAX_STORED = 125_000_000


class Knot(NamedTuple):
    """The optimum at one C, stored in little more room than its free multipliers take."""

    C: float
    bounded_bits: Any
    free: Indices
    free_alpha: Floats
    w: Any
    offset: float
    norm_squared: float
    objective: float
    errors: int

    def bounded(self, n: int) -> Any:
        return np.unpackbits(self.bounded_bits, count=n).view(bool)

    def alpha(self, weight: Floats) -> Floats:
        alpha = self.C * weight * self.bounded(len(weight))
        alpha[self.free] = self.free_alpha
        return alpha


class Trace:
    """Certified ``knots`` up to the problem's C, between which the optimum is linear.

    ``refuse`` makes the error for a C at which nothing can be certified.
    """

    def __init__(
        self, problem: SVM, options: Options, refuse: Callable[[SVM, svm_native.Found], Exception]
    ) -> None:
        self.problem, self.options, self.refuse = problem, options, refuse
        self.weight, self.tol = problem.data.weight, options.tol or DEFAULT_TOL
        self.Z, self.K = coordinates_or_gram(problem)
        self.knots: list[Knot] = []
        self.restarts: list[float] = []
        self.stored = 0

    def follow(self, C_min: float) -> None:
        """From C_min or, if that is 0, from below every breakpoint."""
        C_max, length, failures = self.problem.C, np.sqrt(self.problem.diagonal), 0
        # There |f - b| < 1, so the multipliers are still proportional to C.
        C = C_min or min(0.5 / (float(length.max() * (self.weight @ length)) or 1.0), C_max / 2)
        tracker = self._restart(C, self._solved(C, None))
        while C_max > tracker.C:
            threads.stop_if_abandoned()
            Cs, points, stuck = self._updates(tracker, C_max)
            passed = self._keep(Cs, points) if Cs else 0
            failures = 0 if passed == len(Cs) and not stuck else failures + 1
            if not failures:
                tracker.refresh()
                continue
            # Where updates keep failing, ever longer leaps bound the number of restarts.
            last, leap = self.knots[-1], 1e-6 * 2.0 ** (failures - 10) * (failures > 10)
            C = Cs[passed] if passed < len(Cs) else last.C * (1 + 1e-6)
            C = min(max(C, last.C * (1 + leap)), C_max)
            tracker = self._restart(C, self._solved(C, last.alpha(self.weight) * (C / last.C)))

    def _updates(self, tracker: Tracker, C_max: float) -> tuple[list[float], list[Point], bool]:
        """The next few optima, and whether the changes of basis have stopped moving C."""
        Cs, points = list[float](), []
        limit, stalls, patience = min(C_max, GROWTH**2 * tracker.C), 0, 4 * len(self.weight) + 50
        while len(Cs) < STRIDE and limit > tracker.C and stalls < patience:
            before = tracker.C
            tracker.advance(C_max)
            stalls = 0 if before * (1 + TIE) < tracker.C else stalls + 1
            if before < tracker.C:
                Cs.append(tracker.C)
                points.append(tracker.point())
        return Cs, points, stalls >= patience

    def _restart(self, C: float, found: svm_native.Found) -> Tracker:
        """Add a solver's knot, and more before it wherever the line to it misses the optimum."""
        while self.knots and (left := self.knots[-1]).C * (1 + TIE) < C:
            middle, alpha = (left.C + C) / 2, (left.alpha(self.weight) + found.point.alpha) / 2
            best = self._solved(middle, alpha)
            line = Assessment(self.problem.at(middle), Point(alpha, best.point.offset), self.tol)
            allowed = self.tol / 4 + best.assessment.floor[0]
            if not line.dual[0] < best.assessment.dual[0] * (1 - allowed):
                break
            self._restart(middle, best)
        self.restarts += [C] * bool(self.knots)
        self._keep([C], [found.point], certified=1)
        return Tracker(self.problem.at(C), self.Z, self.K, found.point)

    def _solved(self, C: float, start: Floats | None) -> svm_native.Found:
        problem, options, budget = self.problem.at(C), self.options, Budget(self.options)
        a = problem.y * svm_native.solve_native(problem, options, budget, start).point.alpha
        # A basis needs the exact finish even where the solver's own answer would pass.
        found = svm_native.verified(problem, route.SVMCandidate(a, ()), options, budget)
        if found.assessment.ok[0]:
            return found
        if start is None:
            raise self.refuse(problem, found)
        return self._solved(C, None)

    def _keep(self, Cs: list[float], points: list[Point], certified: int = 0) -> int:
        """Store the points up to the first that fails its certificate, and say how many."""
        passed, f, norm_squared, objective = judge(self.problem, self.K, Cs, points, self.tol)
        passed = max(passed, certified)
        # On a grid many rows have f = 0, and rounding must not decide their class.
        tie = TIE * np.abs(f).max(axis=1) + 2 * EPS * self.problem.fit_intercept
        for k, point in enumerate(points[:passed]):
            bounded = point.alpha == Cs[k] * self.weight
            free = np.flatnonzero((point.alpha > 0) & ~bounded)
            errors = np.count_nonzero((f[k] + point.offset > tie[k]) != (self.problem.y > 0))
            w = point.w if self.K is None else None
            stored = np.packbits(bounded), free, point.alpha[free], w, float(point.offset)
            self.knots.append(Knot(Cs[k], *stored, norm_squared[k], objective[k], int(errors)))
            self.stored += len(free) + len(self.weight) // 128
        if self.stored > MAX_STORED:
            raise TooLarge(
                f"The path up to C = {Cs[-1]:.3g} holds {MAX_STORED:,} numbers, which is the "
                "limit. Narrow the range with C_min and C_max, or use fewer rows."
            )
        return passed
