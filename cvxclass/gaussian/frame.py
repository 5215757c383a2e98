"""Coordinates for statistics: the features themselves, or the span of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky, eigh, lapack, svd

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Matrix, dense, squared_norms
from cvxclass.kernels.base import PARALLEL_WORK


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where a value is 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def product(A: Matrix, B: Matrix) -> Floats:
    """A @ B, with the rows of a large product spread over the threads."""
    if sp.issparse(A) or sp.issparse(B) or A.size * B.shape[1] < 10 * PARALLEL_WORK:
        return A @ B
    result = np.empty((len(A), B.shape[1]))
    threads.each(lambda rows: np.matmul(A[rows], B, out=result[rows]), threads.shares(len(A)))
    return result


@dataclass(frozen=True, eq=False)
class AffineFrame:
    """The coordinates in which statistics are held.

    They are x - origin, unless the features outnumber the rows or are nearly collinear. Then they
    are ((x - origin) / scale) @ basis, where the orthonormal ``basis`` spans the scaled rows. A
    spread below ``resolution`` times the size of a scaled row counts as rounding.
    """

    origin: Floats
    scale: Any = None
    basis: Any = None
    resolution: float = 1e-12

    def along(self, D: Floats) -> Floats:
        """Rows of differences between points, as rows of coordinates."""
        return D if self.basis is None else (D * reciprocal(self.scale)) @ self.basis

    def directions(self, V: Floats) -> Floats:
        """Columns of weights on the coordinates, as weights on the features."""
        return V if self.basis is None else product(self.basis, V) * reciprocal(self.scale)[:, None]

    def weights(self, V: Floats) -> Floats:
        """Columns of weights on the features, as weights on the coordinates."""
        return V if self.basis is None else self.basis.T @ (V * self.scale[:, None])

    def displacements(self, Y: Floats) -> Floats:
        """Rows of coordinates, as differences from the origin."""
        return Y if self.basis is None else (Y @ self.basis.T) * self.scale


def span_of(Z: Matrix, share: Floats) -> Floats:
    """Orthonormal columns that span the rows, less their mean under these shares."""

    def combined(M: Floats) -> Floats:
        # Centring the coefficients, and not the rows, keeps those sparse.
        return product(M - np.outer(M.sum(axis=1), share), Z)

    gram = dense(Z @ Z.T)
    along = gram @ share - share @ gram @ share / 2
    gram -= along + along[:, None]
    values, vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
    values, vectors, top = values[::-1], vectors[:, ::-1], max(values[-1], 0)
    # The Gram matrix is many times faster than an SVD, but resolves only the strong directions.
    if (strong := values > 1e-10 * top).any():
        rows = combined((vectors[:, strong] / np.sqrt(values[strong])).T)
        if values[strong][-1] < 1e-4 * top:
            lower = cholesky(rows @ rows.T, lower=True, check_finite=False)
            rows = product(lapack.dtrtri(lower, lower=True)[0], rows)
        rest = combined(vectors[:, ~strong].T)
        if squared_norms(rest - rest @ rows.T @ rows).max(initial=0) <= (16 * EPS) ** 2 * top:
            return rows.T
    basis, lengths, _ = svd((dense(Z) - share @ Z).T, full_matrices=False, check_finite=False)
    return basis[:, : max(1, np.count_nonzero(lengths > 16 * EPS * lengths[0]))]
