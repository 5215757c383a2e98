"""What the certificates of Gaussian models and of projections share."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.whitening import LOOSEST, TOLERANCE, means_left_out, variance_floor
from cvxclass.verify.report import Condition, KKTReport

TOTAL_VARIANCES = "the diagonal of the total covariance"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ScatterReport(KKTReport):
    """A report on a problem that is stated on class statistics.

    ``rank`` is the dimension in which it is stated, ``shrinkage`` the weight of the diagonal
    target in its covariances, and ``floor`` the rounding error to expect in a residual.
    """

    rank: int
    features: int
    floor: float
    shrinkage: float = 0.0

    def facts(self) -> list[tuple[str, str]]:
        return [
            *super().facts(),
            ("rounding floor", f"{self.floor:.1e}"),
            ("dimensions", f"{self.rank}, from {self.features} features"),
            *([("shrinkage", f"{self.shrinkage:.6g}")] if self.shrinkage else []),
        ]

    def extended(self, checks: Iterable[Condition], notes: Iterable[str] = ()) -> Self:
        """The same report, with further conditions and notes."""
        return dataclasses.replace(
            self, checks=(*self.checks, *checks), notes=(*self.notes, *notes)
        )


def allowance(floor: float) -> float:
    """The tolerance of a condition with this rounding floor."""
    return min(TOLERANCE + floor, LOOSEST)


def largest(
    name: str, formula: str, residuals: Iterable[Any], tolerance: float, places: Sequence[str] = ()
) -> Condition:
    """The condition that every residual is zero. ``places`` names them."""
    sizes = np.array([np.max(np.abs(residual), initial=0) for residual in residuals] or [0.0])
    worst = int(sizes.argmax())
    place = places[worst] if len(places) == len(sizes) > 1 else None
    return Condition(name, formula, float(sizes[worst]), tolerance, place)


def left_out(moments: Moments, C: Floats, W: Floats, F: Floats) -> float:
    """The largest share of any coordinate's variance, in C or in F'F, that W does not see."""
    image = C @ W
    unseen = np.abs(C.diagonal() - np.einsum("ij,ij->i", image, image))
    within = unseen * reciprocal(C.diagonal() + variance_floor(moments))
    return float(np.append(within, means_left_out(moments, C, W, F)).max())


def span_conditions(moments: Moments) -> list[Condition]:
    """For statistics held in the span of the rows, the condition that this loses nothing."""
    if (basis := moments.frame.basis) is None:
        return []
    residuals = [basis.T @ basis - np.eye(basis.shape[1]), moments.misfit]
    return [largest("span", "Q'Q = I, x = QQ'x for each scaled row", residuals, TOLERANCE)]


def shrinkage_notes(estimate: Estimate, target: str, floor: float) -> tuple[str, ...]:
    """What a reader must know about the problem that was certified."""
    notes, low, high = [], min(estimate.scales), max(estimate.scales)
    if not low == high == 1:
        target += f" times the class's own scale, from {low:.3g} to {high:.3g}"
    if estimate.shrinkage:
        cause = f"Shrinkage was applied automatically: {estimate.reason}. " * bool(estimate.reason)
        notes.append(
            f"{cause}The certified problem is the shrunk one, with (1 - γ) S + γ D in place of "
            f"each covariance S, where γ = {estimate.shrinkage:.6g} and D is {target}."
        )
    if floor > LOOSEST:
        notes.append(
            "The features are so nearly collinear that rounding may exceed the tolerance. "
            "Drop some of them, or pass a shrinkage."
        )
    return tuple(notes)
