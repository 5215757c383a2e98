"""A condition, and the one rule that calls a point optimal. ``report`` only shows these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

#: A point whose gap and rounding floor add up to more than this is never called optimal.
PRECISION_LIMIT = 1e-6


@dataclass(frozen=True)
class Condition:
    """One checked statement. ``worst`` names the sample (or other place) that comes closest."""

    name: str
    formula: str
    residual: float
    tolerance: float
    worst: int | str | None = None
    #: -1 if the residual is the size of a negative quantity, as of a sum that should be 0.
    sign: int = 1

    @property
    def ok(self) -> bool:
        """Whether the residual is within the tolerance. NaN and infinity never are."""
        return bool(self.residual <= self.tolerance < math.inf)

    @property
    def severity(self) -> tuple[bool, float]:
        """A key that sorts conditions by the share of their tolerance that they use."""
        return not self.ok, self.residual / self.tolerance if self.tolerance else self.residual


def gap_conditions(gap: float, floor: float, tol: float) -> list[Condition]:
    """The gap must be small, and so must the rounding that could hide a larger one."""
    return [
        Condition("gap", "(P − D) / P = 0", abs(gap), tol + floor),
        Condition("precision", "gap + floor ≈ 0", abs(gap) + floor, max(PRECISION_LIMIT, tol)),
    ]


def is_certified(checks: Sequence[Condition], gap: float, looseness: float) -> bool:
    """Whether every condition holds, and would hold at the default ``tol`` too.

    ``looseness`` is ``tol`` over its default. A tolerance grows at most in proportion to ``tol``,
    so dividing it by that leaves no more than the default allows.
    """
    factor = max(looseness, 1.0)
    strict = all(check.ok and check.residual <= check.tolerance / factor for check in checks)
    return strict and abs(gap) <= PRECISION_LIMIT
