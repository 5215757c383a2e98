"""What the certificates of Gaussian models and projections share: checks of a whitening."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.summaries import Moments
from cvxclass.verify.report import Condition, KKTReport

TOLERANCE = 1e-9
#: Rounding is allowed for up to this tolerance. Beyond it, nothing is called optimal.
LOOSEST = 1e-6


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


def rounding_floor(moments: Moments, C: Floats, W: Floats) -> float:
    """The error in W'CW that the rounding of C, and of the frame's coordinates, can cause."""
    growth = (np.sqrt(np.diag(C)) @ np.abs(W)).max(initial=1) ** 2
    if moments.frame.basis is not None:
        growth += np.linalg.norm(W, axis=0).max(initial=0)
    return 16 * EPS * float(growth)


def variance_floor(moments: Moments) -> Floats:
    """For each coordinate, the variance of which the inputs' rounding is a tolerable share."""
    return 64 * moments.noise**2 / TOLERANCE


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
    image, size = C @ W, np.diag(C) + variance_floor(moments)
    within = np.abs(np.diag(C) - np.einsum("ij,ij->i", image, image))
    whitened = F @ W
    between = ((F - whitened @ image.T) ** 2).sum(axis=0)
    # Rounding tilts W's range, which moves a mean in proportion to its distance.
    total = size + (F**2).sum(axis=0) + moments.noise**2 / TOLERANCE * (whitened**2).sum()
    return float(np.max([within * reciprocal(size), between * reciprocal(total)]))


def span_conditions(moments: Moments) -> list[Condition]:
    """For statistics held in the span of the rows, the condition that this loses nothing."""
    if (basis := moments.frame.basis) is None:
        return []
    residuals = [basis.T @ basis - np.eye(basis.shape[1]), moments.misfit]
    return [largest("span", "Q'Q = I, x = QQ'x for each scaled row", residuals, TOLERANCE)]


def shrinkage_notes(shrinkage: float, reason: str | None, target: str, floor: float) -> list[str]:
    """What a reader must know about the problem that was certified."""
    notes = []
    if shrinkage:
        cause = f"Shrinkage was applied automatically: {reason}. " if reason else ""
        notes.append(
            f"{cause}The certified problem is the shrunk one, with (1 - γ) S + γ D in place of "
            f"each covariance S, where γ = {shrinkage:.6g} and D is {target}."
        )
    if floor > LOOSEST:
        notes.append(
            "The features are so nearly collinear that rounding may exceed the tolerance. "
            "Drop some of them, or pass a shrinkage."
        )
    return notes
