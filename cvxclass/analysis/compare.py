"""Whether two solutions of the same data are the same answer."""

import math
from typing import Any

import numpy as np

from cvxclass.analysis.alternative_optima import functions_are_optimal, multipliers_are_optimal
from cvxclass.analysis.comparison import Comparison, Side, dependence
from cvxclass.analysis.differences import TINY, ScorePair, apart, common_factor, slope_difference
from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.parameters import require_positive
from cvxclass.engine.classifiers import Undefined
from cvxclass.engine.formulated import is_built_in_form, is_built_in_svm
from cvxclass.engine.solution import Solution, only_solution
from cvxclass.engine.svm_answers import point_of
from cvxclass.verify.report import Condition
from cvxclass.verify.svm_report import worst_of

#: How closely objectives, and points that were finished exactly, must agree.
TOLERANCE = 1e-6
#: The same for other points. Near a smooth optimum a point is off by the root of its gap.
UNFINISHED_TOLERANCE = 1e-4


def compare(a: Any, b: Any, *, tol: float | None = None) -> Comparison:
    """Compare two solutions of the same data in everything that an optimum determines.

    Objectives and decision functions are always compared, the functions on the scale of their own
    values; b and the multipliers are compared where they are unique. Functions that differ agree
    only if both are shown to be optimal. The solutions may be of any formulations, so this also
    verifies a dual that you derived by hand, and its ``classifier``.

    Parameters
    ----------
    a, b
        Solutions of the same rows, labels and weights, or fitted estimators that each solved one
        problem.
    tol
        The relative difference to allow, beyond the rounding floors. By default 1e-6, and 1e-4 for
        the points of problems that have no exact finish.

    Examples
    --------
    >>> import cvxclass as cc
    >>> X, y = [[0, 0], [1, 3], [2, 1], [4, 2]], [0, 0, 1, 0]
    >>> primal = cc.SoftMarginPrimal(C=1.0)
    >>> compare(primal.solve(X, y), primal.dual().solve(X, y)).ok
    True
    >>> compare(primal.solve(X, y), cc.WolfeDual(C=2.0).solve(X, y)).ok
    False
    """
    if tol is not None:
        require_positive("tol", tol)
    with threads.cores():
        return _Pair(only_solution(a, "compare"), only_solution(b, "compare"), tol).report()


def _shared_data(a: Solution, b: Solution) -> Data:
    first, second = a.provenance, b.provenance
    shared = a.data is not None and b.data is not None and a.data.samples is b.data.samples
    if first.n_samples != second.n_samples:
        cause = f"one has {first.n_samples:,} rows and the other {second.n_samples:,}"
    elif not shared and _fingerprint(a) != _fingerprint(b):
        cause = "their features, labels, weights or order of rows differ"
    elif not (np.array_equal(first.rows, second.rows) and (first.labels == second.labels).all()):
        cause = "they separate different classes"
    else:
        return a.data or b.training_data()
    raise ValueError(
        f"The two solutions are of different data: {cause}. Solve both on the same X, y and "
        "sample_weight."
    )


def _fingerprint(solution: Solution) -> str | None:
    return solution.data.samples.fingerprint if solution.data else solution.provenance.fingerprint


def _room_for_b(a: Solution, b: Solution) -> tuple[float, float]:
    """The least and greatest b₁ − b₂ that a certified solution's interval of optimal b allows."""
    for solution, sign in ((a, 1), (b, -1)):
        low, high = getattr(solution.report, "b_interval", None) or (0.0, 0.0)
        slack = TOLERANCE * (high - low)
        if solution.report.ok and low < high and low - slack <= solution.b <= high + slack:
            ends = sign * (solution.b - low), sign * (solution.b - high)
            return min(ends), max(ends)
    return 0.0, 0.0


class _Pair:
    """Two solutions, and the conditions and notes that comparing them has produced so far."""

    def __init__(self, a: Solution, b: Solution, tol: float | None) -> None:
        self.data, self.both = _shared_data(a, b), (a, b)
        self.standard = all(is_built_in_form(s.formulation) for s in self.both)
        self.objective_tol = tol or TOLERANCE
        self.tol = tol or (TOLERANCE if self.standard else UNFINISHED_TOLERANCE)
        # A looser comparison does not loosen the proof that both answers are optimal.
        self.proof_tol = min(self.objective_tol, TOLERANCE)
        self.floor = sum(getattr(s.report, "margin_floor", 0.0) for s in self.both)
        self.b_room = _room_for_b(a, b)
        self.b_width = self.b_room[1] - self.b_room[0]
        self.scales = self._objective_scales()
        self.checks: list[Condition] = []
        self.notes: list[str] = []

    def report(self) -> Comparison:
        a, b = self.both
        objective, decision = self._objectives(), self._decision_values()
        self._intercepts()
        alpha = self._multipliers()
        if reason := dependence(a, b):
            self.notes.append(f"Not independent: {reason}")
        return Comparison(
            title=f"two solutions on {self.data.n:,} rows",
            checks=tuple(self.checks),
            notes=tuple(self.notes),
            sides=(Side.of(a), Side.of(b)),
            independent=not reason,
            objective_ratio=self.scales[0] / self.scales[1],
            objective_difference=objective,
            decision_difference=decision,
            alpha_difference=alpha,
            before_finish=self._before_finish(),
        )

    def _objective_scales(self) -> tuple[float, float]:
        """What each objective is divided by: 2λ for RKHS, which puts it on the C scale."""
        a, b = self.both
        first, second = (
            s.formulation.objective_scale() if is_built_in_form(s.formulation) else 1.0
            for s in (a, b)
        )
        # A user's counterpart of an RKHS problem may be written on either scale.
        as_stated = apart(a.objective, b.objective)
        if not self.standard and as_stated <= apart(a.objective / first, b.objective / second):
            return 1.0, 1.0
        return first, second

    def _objectives(self) -> float:
        first, second = (s.objective / k for s, k in zip(self.both, self.scales, strict=True))
        # Where the optimum may be 0, a gap is relative to the size of the problem's terms.
        size = max(
            abs((s.report.primal - s.report.dual) / s.report.gap) / scale
            if s.report.ok and s.report.gap
            else 0.0
            for s, scale in zip(self.both, self.scales, strict=True)
        )
        found = apart(first, second, size)
        allowed = self.objective_tol + sum(getattr(s.report, "floor", 0.0) for s in self.both)
        ratio = self.scales[0] / self.scales[1]
        formula = "J₁ = J₂" if ratio == 1 else f"J₁ = {ratio:.6g} J₂"
        self.checks.append(Condition("objective", formula, found, allowed))
        if found > allowed >= apart(first, -second):
            self.notes.append(
                "The objectives differ only in sign. A dual that is maximised has the value of its "
                "primal; one written with cp.Minimize has the negative."
            )
        return found

    def _scores(self, *functions: Any) -> ScorePair | None:
        """The two functions on the training rows, or None if one problem has no classifier."""
        if any(isinstance(function, Undefined) for function in functions):
            return None
        return ScorePair.of(self.data, *functions)

    def _same(self, first: Any, second: Any) -> bool:
        """Whether two functions are one, but for rounding."""
        if (scores := self._scores(first, second)) is None:
            return False
        slopes = slope_difference(self.data, first, second, scores.unit)
        return bool(scores.difference().max() <= TOLERANCE and slopes <= TOLERANCE)

    def _decision_values(self) -> float | None:
        first, second = (s.function for s in self.both)
        if (scores := self._scores(first, second)) is None:
            self.notes.append("Decision values are not compared: one problem has no classifier.")
            return None
        found, unit = scores.difference(self.b_room, self.floor), max(scores.unit, self.floor)
        formula = "f₁ − b₁ = f₂ − b₂" if self.b_width else "f₁ = f₂"
        check = self._worst_row("decision values", formula, found, self.tol + self.floor / unit)
        checks = [check]
        # Where the rows do not span the features, equal values on them leave w open.
        if (
            check.ok
            and (slopes := slope_difference(self.data, first, second, unit)) > check.tolerance
        ):
            checks.append(Condition("coefficients", "w₁ = w₂", slopes, check.tolerance))
        last, changed = checks[-1], scores.predictions_that_differ()
        count = f"{changed:,} of {self.data.n:,} predictions differ on the training rows."
        if last.ok:
            self.notes += [count] * bool(changed)
        elif self.checks[0].ok and functions_are_optimal(self.both, self._same, self.proof_tol):
            checks.pop()
            self.notes.append(
                f"The {last.name} differ by {last.residual:.1e}, but both functions are certified "
                f"as optimal, so the optimum does not determine them that closely. {count}"
            )
        elif self.checks[0].ok:
            self.notes.append(
                "The objectives agree, but the functions differ and were not both shown to be "
                f"optimal. {count} {scores.pattern(self.tol)}Check how each classifier is made."
            )
        else:
            self.notes.append(f"{count} {scores.pattern(self.tol)}".strip())
        self.checks += checks
        return float(found.max())

    def _intercepts(self) -> None:
        if self.b_width:
            self.notes.append(f"b is not compared: an interval {self.b_width:.3g} wide is optimal.")
        elif getattr(self.data.space, "centred_on", None) is not None:
            self.notes.append("b is compared only as part of f: with this kernel it moves with c.")
        elif all(getattr(s.report, "b_interval", None) for s in self.both):
            # b is f at the origin, so the error in w counts by how far the rows are from there.
            space = self.data.space
            centre = getattr(space, "centre", None)
            radius = math.sqrt(space.diagonal.min())
            radius += 0 if centre is None else math.hypot(*centre)
            distance = sum(getattr(s.report, "distance", 0.0) for s in self.both if s.report.ok)
            found, allowed = abs(self.both[0].b - self.both[1].b), self.tol + self.floor
            allowed += distance * radius
            self.checks.append(Condition("intercept", "b₁ = b₂", found, allowed))

    def _multipliers(self) -> float | None:
        if any("alpha" not in s.values for s in self.both):
            return None
        first, second = (np.asarray(s.values["alpha"]) for s in self.both)
        if first.shape != second.shape or first.shape[:1] != (self.data.n,):
            return None
        if self.standard and not self._alpha_is_unique():
            self.notes.append("α is not compared: on these rows it is not unique, or nearly so.")
            return None
        check = self._multiplier_check(first, second, 1.0)
        factor = common_factor(first, second)
        if not check.ok and (scaled := self._multiplier_check(first, second, factor)).ok:
            how = "in sign" if abs(factor + 1) <= self.tol else "by a common factor"
            self.notes.append(
                f"The multipliers differ only {how}: {scaled.formula}. Exchanging the sides of an "
                "equality negates its multiplier, and scaling a constraint or the objective "
                "scales it."
            )
            # Each side's are then right for its own statement of the same problem.
            if all(s.report.ok for s in self.both) and all(c.ok for c in self.checks):
                check = scaled
        elif (
            not check.ok
            and self.checks[0].ok
            and multipliers_are_optimal(self.both, self.proof_tol)
        ):
            self.notes.append(
                f"The multipliers differ by {check.residual:.1e}, but one solution's pass the "
                "other's certificate, so the optimum does not determine them that closely."
            )
            return None
        self.checks.append(check)
        return check.residual

    def _multiplier_check(self, first: Floats, second: Floats, factor: float) -> Condition:
        size = max(np.abs(first).max(), np.abs(factor * second).max(), TINY)
        found = np.abs(first - factor * second).reshape(self.data.n, -1).max(axis=1) / size
        times = "−" * (factor < 0) + ("" if (k := f"{abs(factor):.6g} ") == "1 " else k)
        return self._worst_row("multipliers", f"α₁ = {times}α₂", found, self.tol + self.floor)

    def _alpha_is_unique(self) -> bool:
        from cvxclass.engine.uniqueness import alpha_is_unique

        solution: Any = max(self.both, key=lambda s: (s.data is not None, s.report.ok))
        if not is_built_in_svm(solution.formulation):
            return False
        problem = solution.formulation.problem_on(solution.data)
        return alpha_is_unique(problem, point_of(solution, problem))

    def _worst_row(self, name: str, formula: str, found: Floats, allowed: float) -> Condition:
        rows = self.data.rows
        return worst_of(name, formula, found, np.full(len(found), allowed), lambda k: int(rows[k]))

    def _before_finish(self) -> dict[str, float] | None:
        if all(s.proposal is None for s in self.both):
            return None
        raw = [s.proposal or s for s in self.both]
        objectives = [side.objective / k for side, k in zip(raw, self.scales, strict=True)]
        before = {"objective": apart(*objectives)}
        if (scores := self._scores(*(side.function for side in raw))) is None:
            return before
        found = scores.difference((-self.b_width, self.b_width), self.floor)
        return before | {"decision values": float(found.max())}
