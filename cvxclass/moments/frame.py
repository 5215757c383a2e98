"""Coordinates for statistics: the features themselves, or the span of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh, svd

from cvxclass.arrays import EPS, Floats, Matrix, dense


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where a value is 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates in which statistics are held.

    They are x - origin, unless there are more features than rows. Then they are
    ((x - origin) / scale) @ basis, where the orthonormal ``basis`` spans the scaled rows.
    """

    origin: Floats
    scale: Any = None
    basis: Any = None

    def coordinates(self, X: Matrix) -> Floats:
        """Rows of features as rows of coordinates."""
        return self.along(dense(X) - self.origin)

    def along(self, D: Floats) -> Floats:
        """Rows of differences between points, as rows of coordinates."""
        return D if self.basis is None else (D * reciprocal(self.scale)) @ self.basis

    def directions(self, V: Floats) -> Floats:
        """Columns of weights on the coordinates, as weights on the features."""
        return V if self.basis is None else (self.basis @ V) * reciprocal(self.scale)[:, None]

    def weights(self, V: Floats) -> Floats:
        """Columns of weights on the features, as weights on the coordinates."""
        return V if self.basis is None else self.basis.T @ (V * self.scale[:, None])

    def displacements(self, Y: Floats) -> Floats:
        """Rows of coordinates, as differences from the origin."""
        return Y if self.basis is None else (Y @ self.basis.T) * self.scale


def span_of(Z: Floats) -> Floats:
    """Orthonormal columns that span centred rows."""
    values, vectors = eigh(Z @ Z.T, driver="evd", check_finite=False)
    # Centring takes one dimension. If the others are all strong, their Gram matrix is accurate.
    if len(Z) > 1 and values[1] > 1e-4 * values[-1]:
        return ((vectors[:, :0:-1] / np.sqrt(values[:0:-1])).T @ Z).T
    basis, lengths, _ = svd(Z.T, full_matrices=False, check_finite=False)
    return basis[:, : max(1, np.count_nonzero(lengths > 16 * EPS * lengths[0]))]
