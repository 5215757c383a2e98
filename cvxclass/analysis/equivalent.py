"""Whether two formulations give one classifier on some rows, and at which parameter."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from cvxclass.analysis.parameter_search import DECADES, nearest
from cvxclass.analysis.same_classifier import ScoredSolution, difference, difference_from_mixture
from cvxclass.analysis.sweep import WarmStarts, require_formulation
from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.errors import CvxclassError, TooLarge
from cvxclass.core.parameters import require_positive
from cvxclass.engine import neighbours
from cvxclass.engine.formulated import read_data
from cvxclass.engine.solution import Solution
from cvxclass.solvers.options import Options
from cvxclass.verify.constant import is_constant
from cvxclass.verify.report import Condition, Report

#: Near a smooth optimum, a certified point is off by up to the root of its gap.
TOLERANCE = 1e-4
#: A classifier is as good as the optimum within this share of the objective.
AS_GOOD = 2e-7
EVIDENCE = "This is evidence on these rows, not a theorem."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EquivalenceReport(Report):
    """What ``equivalent`` returns. It is true if the two formulations give one classifier.

    Attributes
    ----------
    scale
        The k > 0 in f₁ = k f₂; if there is none, the ratio of the two functions' sizes.
    parameter, value
        What ``find`` named, and the value at which ``b`` comes nearest to ``a``. Otherwise None.
    decided
        False if the classifiers differ, but other optima might not.
    solutions
        The solutions of ``a`` and of ``b``.
    """

    scale: float
    parameter: str | None = None
    value: float | None = None
    decided: bool = True
    solutions: tuple[Solution, Solution] = field(repr=False)

    @property
    def verdict(self) -> str:
        return "EQUIVALENT" if self.ok else "NOT EQUIVALENT" if self.decided else "UNDECIDED"

    def facts(self) -> list[tuple[str, str]]:
        facts = [
            (name, repr(s.formulation))
            for name, s in zip(("f₁", "f₂"), self.solutions, strict=True)
        ]
        if self.value is not None:
            facts.append(
                ("found" if self.ok else "nearest", f"{self.parameter} = {self.value:.6g}")
            )
        return facts + [("scale", f"k = {self.scale:.6g}")] * self.ok


def equivalent(
    a: Any,
    b: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    find: str | None = None,
    side: Any = None,
    tol: float = TOLERANCE,
) -> EquivalenceReport:
    """Whether two formulations give one classifier on these rows, up to a positive factor.

    Both are solved and certified. Where an optimum is not unique, it is enough that the classifier
    of one is optimal for the other.

    Parameters
    ----------
    a, b
        Formulations. They are not changed.
    X, y, sample_weight, side
        As in ``Formulation.solve``.
    find
        A parameter of ``b`` to search, such as ``"C"``. The search keeps the sign of its present
        value, and goes up to seven powers of ten from that.
    tol
        The relative difference to allow between decision values.

    Examples
    --------
    >>> import cvxclass as cc
    >>> X, y = [[0, 0], [1, 3], [2, 1], [4, 2], [5, 4]], [0, 0, 1, 0, 1]
    >>> found = equivalent(cc.RKHS(lam=0.5), cc.SoftMarginPrimal(), X, y, find="C")
    >>> found.ok, round(found.value, 6), round(found.scale, 6)
    (True, 0.2, 1.0)
    """
    require_formulation("equivalent", a)
    require_formulation("equivalent", b)
    require_positive("tol", tol)
    start = None if find is None else neighbours.numeric_parameter(b, find)
    with threads.cores():
        left, right = (
            WarmStarts(form, read_data(form, X, y, sample_weight, side), Options())
            for form in (a, b)
        )
        first = ScoredSolution(left.solve(a))
        if find is None or start is None:
            return _report(first, ScoredSolution(right.solve(b)), tol)
        search = _Search(right, find, start if 0 < abs(start) < math.inf else 1.0)
        reports = []
        for xs in search.matches(first):
            reports.append(search.report(first, xs, tol))
            if reports[-1].ok:
                break
        return min(reports, key=lambda report: report.checks[0].severity)


class _Search:
    """The solutions of ``b`` at 10ˣ times the starting value of a parameter."""

    def __init__(self, solver: WarmStarts, name: str, start: float) -> None:
        self.solver, self.name, self.start = solver, name, start
        self.failure: Exception | None = None
        self.at = cache(self._solved)

    def value(self, x: float) -> float:
        return float(self.start * 10**x)

    def _solved(self, x: float) -> ScoredSolution | None:
        try:
            form = neighbours.changed(self.solver.form, self.name, self.value(x))
            return ScoredSolution(self.solver.solve(form))
        except TooLarge:
            raise
        except (ValueError, CvxclassError) as error:  # The value is outside the parameter's range.
            self.failure = self.failure or error
            return None

    def matches(self, target: ScoredSolution) -> Iterator[tuple[float, ...]]:
        """Where each view of the classifier comes nearest to the target's."""
        for view, trials in VIEWS:
            curve = partial(self._viewed, view)
            if not (xs := nearest(curve, view(target), trials)):
                raise ValueError(
                    f"{self.solver.form!r} has no solution at any {self.name} within {DECADES} "
                    f"powers of ten of {self.start:g}. {self.failure}"
                ) from self.failure
            yield xs

    def _viewed(self, view: Callable[[ScoredSolution], Floats], x: float) -> Floats | None:
        return None if (found := self.at(x)) is None else view(found)

    def report(
        self, target: ScoredSolution, xs: tuple[float, ...], tol: float
    ) -> EquivalenceReport:
        ends: Any = [self.at(x) for x in xs]
        report = _report(target, ends[0], tol)
        if not report.ok and len(xs) == 2:
            found, scale = difference_from_mixture(target, *ends)
            if (check := Condition("decision values", "f₁ = k f₂", found, tol)).ok:
                note = "At this value the second problem has several optima, and f₂ is one of them."
                report = replace(report, checks=(check,), scale=scale, notes=(note, EVIDENCE))
        others = (self.at(xs[0] + step) for step in (-0.01, 0.01))
        if report.ok and any(other and difference(target, other)[0] <= 1e-8 for other in others):
            note = f"Other values of {self.name} give this classifier too."
            report = replace(report, notes=(note, *report.notes))
        decided = report.decided or report.ok
        return replace(report, parameter=self.name, value=self.value(xs[0]), decided=decided)


def _direction(solved: ScoredSolution) -> Floats:
    return solved.f.ravel() / (np.linalg.norm(solved.f) or 1.0)


def _with_size(solved: ScoredSolution) -> Floats:
    return np.r_[_direction(solved), np.log10(np.linalg.norm(solved.f) or 1.0)]


def _without_intercept(solved: ScoredSolution) -> Floats:
    f = (solved.f - solved.f.mean(axis=0)).ravel() * (not is_constant(solved.solution.function))
    return f / (np.linalg.norm(f) or 1.0)


#: What is matched, in turn, and in how many solves: f itself, which is the likeliest and moves
#: most steadily; f up to a factor; and f up to a factor and an intercept, which may not be unique.
VIEWS = ((_with_size, 70), (_direction, 150), (_without_intercept, 80))


def _report(a: ScoredSolution, b: ScoredSolution, tol: float) -> EquivalenceReport:
    found, scale = difference(a, b)
    check, notes, decided = Condition("decision values", "f₁ = k f₂", found, tol), [], True
    # Only a problem with several optima can have the other's classifier among them.
    for own, other, which in (a, b, "first"), (b, a, "second"):
        if check.ok or own.unique:
            continue
        if (cost := own.cost_of(other.f)) is None:
            decided = False
            notes.append(f"The {which} problem may have other optima, which were not compared.")
            continue
        excess, k = cost
        if excess <= AS_GOOD and k * np.abs(other.f).max() > 1e-3 * (np.abs(own.f).max() or 1):
            scale, decided = k if own is a else 1 / k, True
            check = Condition("objective", "f₁ = k f₂ at some optimum", excess, AS_GOOD)
            notes = [f"The {which} problem has several optima, and its solver gave another."]
    if check.ok and (is_constant(a.solution.function) or is_constant(b.solution.function)):
        notes.append("The classifier is constant, so these rows say little.")
    return EquivalenceReport(
        title=f"two formulations on {a.data.n:,} rows",
        checks=(check,),
        notes=(*notes, EVIDENCE),
        scale=float(scale),
        decided=decided,
        solutions=(a.solution, b.solution),
    )
