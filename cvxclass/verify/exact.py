"""The SVM's optimality conditions, verified in rational arithmetic with no tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from cvxclass.model.rational import RationalSVM, over_common_denominator
from cvxclass.verify.render import Table
from cvxclass.verify.report import Condition, Report


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExactSolution(Report):
    """A solution in ``fractions.Fraction``, and the proof that it is optimal.

    Each condition's residual counts the places where it does not hold exactly.

    Attributes
    ----------
    w
        The weights, for a linear kernel; otherwise None.
    b
        The intercept.
    alpha
        A multiplier for each row of X, on the C scale.
    objective
        The optimal value of the form that was solved.
    reading
        How floats were read: ``"binary"`` or ``"decimal"``. None if both give the same problem.
    """

    w: tuple[Fraction, ...] | None = field(repr=False)
    b: Fraction = field(repr=False)
    alpha: tuple[Fraction, ...] = field(repr=False)
    objective: Fraction = field(repr=False)
    reading: str | None = None

    @property
    def verdict(self) -> str:
        return "PROVED OPTIMAL" if self.ok else "NOT PROVED"

    def facts(self) -> list[tuple[str, str]]:
        vectors = {"w": self.w, "alpha": self.alpha}
        return [("objective", _short(self.objective)), ("b", _short(self.b))] + [
            (name, ", ".join([*map(_short, values[:8]), *["…"] * (len(values) > 8)]))
            for name, values in vectors.items()
            if values is not None
        ]

    def tables(self) -> list[Table]:
        rows = [
            (check.name, check.formula, "holds exactly" if check.ok else "FAILS")
            for check in self.checks
        ]
        return [Table(("condition", "formula", ""), rows)]

    def to_dict(self) -> dict[str, Any]:
        """The report in plain values, with each fraction as text such as ``"372/121"``."""
        return super().to_dict() | {
            "objective": _text(self.objective),
            "b": _text(self.b),
            "w": None if self.w is None else list(map(_text, self.w)),
            "alpha": list(map(_text, self.alpha)),
        }


def _text(value: Fraction) -> str:
    from decimal import Decimal

    # str() of an int refuses more than 4,300 digits; Decimal has no such limit.
    above, below = (str(Decimal(part)) for part in value.as_integer_ratio())
    return above if below == "1" else f"{above}/{below}"


def _short(value: Fraction) -> str:
    if value.numerator.bit_length() + value.denominator.bit_length() <= 100:
        return str(value)
    return f"≈{float(value):.12g}"


def prove(
    problem: RationalSVM,
    alpha: Sequence[Fraction],
    b: Fraction,
    title: str = "the point",
    scale: Fraction = Fraction(1),
) -> ExactSolution:
    """Check every KKT condition of a point, and that its two objectives are equal.

    w is Σ α y x by definition, so stationarity needs no check. ``scale`` multiplies the objective.
    """
    y, upper, n = np.array(problem.y, dtype=object), problem.upper, len(alpha)
    f, below = problem.times(y * np.array(alpha, dtype=object))
    whole, unit = over_common_denominator(alpha)
    norm_squared = Fraction((y * whole) @ f, unit * below)
    # y (f + b) - 1 over one positive denominator, which spares a greatest common divisor per row.
    margin_unit = below * b.denominator
    beyond = y * (f * b.denominator + b.numerator * below) - margin_unit
    primal = norm_squared / 2
    if upper is not None:
        cost, cost_unit = over_common_denominator(upper)
        primal += Fraction(cost @ np.maximum(-beyond, 0), cost_unit * margin_unit)
    dual = Fraction(whole.sum(), unit) - norm_squared / 2
    has_room = np.array([upper is None or alpha[k] < upper[k] for k in range(n)])
    broken: dict[tuple[str, str], Any] = {
        ("margin", "y f ≥ 1" if upper is None else "α < C ⇒ y f ≥ 1"): has_room & (beyond < 0),
        ("slackness", "α > 0 ⇒ y f ≤ 1"): (whole > 0) & (beyond > 0),
        ("sign", "α ≥ 0"): whole < 0,
    }
    if upper is not None:
        broken["bound", "α ≤ C"] = [alpha[k] > upper[k] for k in range(n)]
    if problem.fit_intercept:
        broken["balance", "Σ α y = 0"] = y @ whole != 0
    else:
        broken["intercept", "b = 0"] = b != 0
    broken["gap", "P = D"] = primal != dual
    w = None
    if problem.linear:
        w = tuple(Fraction(value, unit * problem.unit) for value in (y * whole) @ problem.X)
    return ExactSolution(
        title=title,
        checks=tuple(Condition(*key, int(np.sum(at)), 0) for key, at in broken.items()),
        w=w,
        b=b,
        alpha=tuple(alpha),
        objective=scale * primal,
    )
