"""Whether two solutions of the same data are the same answer."""

import math
from typing import Any

import numpy as np

from cvxclass import threads
from cvxclass.analysis.comparison import Comparison, Side
from cvxclass.arrays import Floats
from cvxclass.certificates.report import Condition
from cvxclass.certificates.svm_report import worst_of
from cvxclass.data import Data
from cvxclass.errors import CvxclassError
from cvxclass.formulations.general.classifiers import Undefined
from cvxclass.formulations.general.proposals import FROM_PRIMAL
from cvxclass.formulations.solution import Solution, only_solution
from cvxclass.formulations.standard import is_standard, is_standard_svm
from cvxclass.formulations.standard_answers import point_of
from cvxclass.parameters import require_positive
from cvxclass.solvers.options import Options

#: How closely objectives, and points that were finished exactly, must agree.
TOLERANCE = 1e-6
#: The same for other points. Near a smooth optimum a point is off by the root of its gap.
UNFINISHED_TOLERANCE = 1e-4
#: How near a solver's own objective must come to the optimum to count as having solved the problem.
NEAR_ENOUGH = 1e-2


def compare(a: Any, b: Any, *, tol: float | None = None) -> Comparison:
    """Compare two solutions of the same data in everything that an optimum determines.

    Objectives and decision values are always compared, b and the multipliers where they are
    unique. The solutions may be of any formulations, so this also verifies a dual that you derived
    by hand: a wrong sign or a missing constraint changes its optimum.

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
        if solution.report.ok and low < high:
            ends = sign * (solution.b - low), sign * (solution.b - high)
            return min(ends), max(ends)
    return 0.0, 0.0


class _Pair:
    """Two solutions, and the conditions and notes that comparing them has produced so far."""

    def __init__(self, a: Solution, b: Solution, tol: float | None) -> None:
        self.data, self.both = _shared_data(a, b), (a, b)
        self.standard = all(is_standard(s.formulation) for s in self.both)
        self.objective_tol = tol or TOLERANCE
        self.tol = tol or (TOLERANCE if self.standard else UNFINISHED_TOLERANCE)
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
        if dependence := self._dependence():
            self.notes.append(f"Not independent: {dependence}")
        return Comparison(
            title=f"two solutions on {self.data.n:,} rows",
            checks=tuple(self.checks),
            notes=tuple(self.notes),
            sides=(Side.of(a), Side.of(b)),
            independent=not dependence,
            objective_ratio=self.scales[0] / self.scales[1],
            objective_difference=objective,
            decision_difference=decision,
            alpha_difference=alpha,
            before_finish=self._before_finish(),
        )

    def _dependence(self) -> str | None:
        """Why the two were not each found from a statement of their own, if they were not."""
        a, b = self.both
        if "native" in (a.solver, b.solver):
            return (
                "the native solver reads no form's statement, so agreement says nothing about the "
                "statements. A CVXPY solver, such as CLARABEL, solves a problem as it is stated."
            )
        for s in self.both:
            # The stage of a solver that is a function is its bare name; CVXPY's add a status.
            if s.report.stages[:1] == (s.solver,):
                return f"the function {s.solver} was given the problem's numbers, not a statement."
            if FROM_PRIMAL in s.report.stages:
                return "the solver could not solve the dual alone, and started from the primal."
        if a.solver == b.solver and repr(a.formulation) == repr(b.formulation):
            return "one solver solved the same statement twice."
        for s in self.both:
            if s.proposal and self._apart(s.proposal.objective, s.objective) > NEAR_ENOUGH:
                return (
                    f"{s.solver} reached {s.proposal.objective:.6g} on {s.formulation!r}, far from "
                    "the optimum, so it was the shared finish that found the answer."
                )
        return None

    def _objective_scales(self) -> tuple[float, float]:
        """What each objective is divided by: 2λ for RKHS, which puts it on the C scale."""
        a, b = self.both
        first, second = (getattr(s.formulation, "objective_scale", lambda: 1.0)() for s in (a, b))
        # A user's counterpart of an RKHS problem may be written on either scale.
        as_stated = self._apart(a.objective, b.objective)
        if not self.standard and as_stated <= self._apart(
            a.objective / first, b.objective / second
        ):
            return 1.0, 1.0
        return first, second

    @staticmethod
    def _apart(first: float, second: float, size: float = 0.0) -> float:
        return abs(first - second) / max(abs(first), abs(second), size, 1e-300)

    def _objectives(self) -> float:
        first, second = (s.objective / k for s, k in zip(self.both, self.scales, strict=True))
        # Where the optimum may be 0, a gap is relative to the size of the problem's terms.
        size = max(
            abs((s.report.primal - s.report.dual) / s.report.gap) / scale
            if s.report.ok and s.report.gap
            else 0.0
            for s, scale in zip(self.both, self.scales, strict=True)
        )
        found = self._apart(first, second, size)
        allowed = self.objective_tol + sum(getattr(s.report, "floor", 0.0) for s in self.both)
        ratio = self.scales[0] / self.scales[1]
        formula = "J₁ = J₂" if ratio == 1 else f"J₁ = {ratio:.6g} J₂"
        self.checks.append(Condition("objective", formula, found, allowed))
        if found > allowed >= self._apart(first, -second):
            self.notes.append(
                "The objectives differ only in sign. A dual that is maximised has the value of its "
                "primal; one written with cp.Minimize has the negative."
            )
        return found

    def _scores(self, function: Any) -> Floats | None:
        """A decision function on the training rows, or None if there is no classifier."""
        if isinstance(function, Undefined):
            return None
        inputs, rows = self.data.samples.inputs, self.data.rows
        scores = function(inputs if len(rows) == inputs.shape[0] else inputs[rows])
        if scores.ndim == 1:
            return scores[:, None]
        # Only differences between the classes' scores mean anything.
        return scores[:, 1:] - scores[:, :1]

    def _differences(self, functions: list[Any], b_room: tuple[float, float]) -> Floats | None:
        """Per row, in units of the margin or of f if that is larger, with a free b taken out."""
        f, g = map(self._scores, functions)
        if f is None or g is None:
            return None
        apart = f - g
        apart -= np.clip(np.median(apart), *b_room)
        return (np.abs(apart) / np.maximum(1, np.minimum(np.abs(f), np.abs(g)))).max(axis=1)

    def _decision_values(self) -> float | None:
        found = self._differences([s.function for s in self.both], self.b_room)
        if found is None:
            self.notes.append("Decision values are not compared: one problem has no classifier.")
            return None
        formula = "f₁ − b₁ = f₂ − b₂" if self.b_width else "f₁ = f₂"
        check = self._worst_row("decision values", formula, found, self.tol + self.floor)
        self._record(check, not self.standard and [("w", "b"), ("c", "b")])
        return float(found.max())

    def _intercepts(self) -> None:
        if self.b_width:
            self.notes.append(f"b is not compared: an interval {self.b_width:.3g} wide is optimal.")
        elif self.standard and any(getattr(s.report, "b_interval", None) for s in self.both):
            # b is f at the origin, so the doubt about w counts by how far the rows are from there.
            space = self.data.space
            centre = getattr(space, "centre", None)
            reach = math.sqrt(space.diagonal.min()) + (0 if centre is None else math.hypot(*centre))
            doubt = sum(getattr(s.report, "distance", 0.0) for s in self.both if s.report.ok)
            found, allowed = abs(self.both[0].b - self.both[1].b), self.tol + self.floor
            self.checks.append(Condition("intercept", "b₁ = b₂", found, allowed + doubt * reach))

    def _multipliers(self) -> float | None:
        if any("alpha" not in s.values for s in self.both):
            return None
        first, second = (np.asarray(s.values["alpha"]) for s in self.both)
        if first.shape != second.shape or first.shape[:1] != (self.data.n,):
            return None
        if self.standard and not self._alpha_is_unique():
            self.notes.append("α is not compared: on these rows it is not unique, or nearly so.")
            return None
        size = max(np.abs(first).max(), np.abs(second).max(), 1e-300)
        found = np.abs(first - second).reshape(self.data.n, -1).max(axis=1) / size
        check = self._worst_row("multipliers", "α₁ = α₂", found, self.tol + self.floor)
        return float(found.max()) if self._record(check, [("alpha",)]) else None

    def _alpha_is_unique(self) -> bool:
        from cvxclass.solvers.uniqueness import alpha_is_unique

        solution: Any = max(self.both, key=lambda s: (s.data is not None, s.report.ok))
        if not is_standard_svm(solution.formulation):
            return False
        problem = solution.formulation.problem_on(solution.data)
        return alpha_is_unique(problem, point_of(solution, problem))

    def _worst_row(self, name: str, formula: str, found: Floats, allowed: float) -> Condition:
        rows = self.data.rows
        return worst_of(name, formula, found, np.full(len(found), allowed), lambda k: int(rows[k]))

    def _record(self, check: Condition, exchanges: Any) -> bool:
        """Keep a condition, unless the values differ only because the optimum is not unique."""
        objectives_agree = self.checks[0].ok
        if not check.ok and objectives_agree and any(map(self._exchangeable, exchanges or ())):
            self.notes.append(
                f"The {check.name} differ by {check.residual:.1e}, but one solution's pass the "
                "other's certificate, so the optimum does not determine them that closely."
            )
            return False
        self.checks.append(check)
        return True

    def _exchangeable(self, names: tuple[str, ...]) -> bool:
        """Whether every problem that can judge the other's values for these names accepts them."""
        verdicts = []
        for host, guest in (self.both, self.both[::-1]):
            if host.data is None or names[0] not in guest.values:
                continue
            point = {name: guest[name] for name in names if name in guest.values}
            # Multipliers are judged beside the host's own classifier, where it takes one.
            own = {k: host[k] for k in ("w", "b") if k in host.values and k not in names}
            for given in (own | point, point):
                try:
                    report = host.formulation.check_data(host.data, given, Options(tol=TOLERANCE))
                except (ValueError, CvxclassError):
                    continue
                verdicts.append(report.ok)
                break
        return bool(verdicts) and all(verdicts)

    def _before_finish(self) -> dict[str, float] | None:
        if all(s.proposal is None for s in self.both):
            return None
        raw = [s.proposal or s for s in self.both]
        objectives = [side.objective / k for side, k in zip(raw, self.scales, strict=True)]
        found = self._differences([side.function for side in raw], (-self.b_width, self.b_width))
        before = {"objective": self._apart(*objectives)}
        return before if found is None else before | {"decision values": float(found.max())}
