"""Whitening a covariance on its range, and measuring what that leaves out.

Every decision is made on correlations, so none depends on the features' units.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack, qr

from cvxclass.core.arrays import EPS, Floats
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments

TOLERANCE = 1e-9
#: Rounding is allowed for up to this tolerance. Beyond it, nothing is called optimal.
LOOSEST = 1e-6


class Whitening(NamedTuple):
    """A p x r matrix W with W'CW = I, where r is the rank of the covariance C.

    ``log_volume`` is -log det(C) / 2. ``null`` has the directions left out, beside constant
    coordinates, if any are.
    """

    W: Floats
    log_volume: float = 0.0
    null: Floats | None = None

    @property
    def rank(self) -> int:
        return int(self.W.shape[1])


def whiten(C: Floats, noise: Floats) -> Whitening:
    """Whiten C where it exceeds its own rounding, and the ``noise`` in each coordinate."""
    if not (varies := C.diagonal() > noise**2).any():
        return Whitening(np.zeros((len(C), 0)))
    deviations = np.sqrt(C.diagonal()[varies])
    R = (C if varies.all() else C[varies][:, varies]) / deviations
    R /= deviations[:, None]
    rounding, noise_variance = EPS * (64 + 8 * len(R)), (noise[varies] / deviations) ** 2

    def on_coordinates(axes: Floats) -> Floats:
        result = np.zeros((len(C), axes.shape[1]))
        result[varies] = axes / deviations[:, None]
        return result

    upper, failed = lapack.dpotrf(R.T)
    if not failed:
        root = lapack.dtrtri(upper, overwrite_c=True)[0]
        # The inverse's trace bounds the least eigenvalue, which decides the usual case cheaply.
        if np.einsum("ij,ij->", root, root) * (rounding + noise_variance.max()) < 1:
            return Whitening(on_coordinates(root), np.log(root.diagonal() / deviations).sum())
    values, vectors = eigh(R.T, driver="evd", overwrite_a=True, check_finite=False)
    kept = values > rounding + noise_variance @ vectors**2
    return Whitening(
        on_coordinates(vectors[:, kept] / np.sqrt(values[kept])),
        -np.log(values[kept]).sum() / 2 - np.log(deviations).sum(),
        None if kept.all() else on_coordinates(vectors[:, ~kept]),
    )


def rounding_floor(moments: Moments, variances: Floats, W: Floats) -> float:
    """The error in W'CW from the rounding of C, which has these variances, and of the frame."""
    growth = (np.sqrt(variances.clip(0)) @ np.abs(W)).max(initial=1) ** 2
    if moments.frame.basis is not None:
        growth += np.linalg.norm(W, axis=0).max(initial=0)
    return 16 * EPS * float(growth)


def variance_floor(moments: Moments) -> Floats:
    """For each coordinate, the variance of which the inputs' rounding is a tolerable share."""
    return 64 * moments.noise**2 / TOLERANCE


def means_left_out(moments: Moments, C: Floats, W: Floats, F: Floats) -> float:
    """The largest share of a coordinate's variance that is in F'F, and outside the range of C."""
    whitened = F @ W
    unseen = ((F - whitened @ W.T @ C) ** 2).sum(axis=0)
    # Rounding tilts W's range, which moves a mean in proportion to its distance.
    floor = variance_floor(moments) * (1 + (whitened**2).sum() / 64)
    return float((unseen * reciprocal(C.diagonal() + (F**2).sum(axis=0) + floor)).max())


def covers_means(moments: Moments, C: Floats, W: Floats) -> bool:
    """Whether the class means differ only within the range of C, which W whitens."""
    if W.shape[1] == np.count_nonzero(moments.target):
        return True
    allowed = TOLERANCE + rounding_floor(moments, C.diagonal(), W) ** 2
    return means_left_out(moments, C, W, moments.between()) <= allowed


def standard_axes(W: Floats, variances: Floats) -> Floats:
    """Axes of W's range that are orthonormal once the coordinates have these variances.

    If no feature is redundant, they are the standardised features themselves.
    """
    used, deviations = W.any(axis=1), np.sqrt(variances)[:, None]
    if used.sum() == W.shape[1]:
        return np.eye(len(W))[:, used] * reciprocal(deviations)
    axes = np.zeros_like(W)
    axes[used] = qr((W * deviations)[used], mode="economic")[0] / deviations[used]
    return axes
