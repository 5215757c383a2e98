"""Wide rows, centred and scaled, with the few products that their span needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix, dense, squared_norms
from cvxclass.gaussian.accumulation import accumulate_sparse_diagonal
from cvxclass.kernels.base import PARALLEL_WORK
from cvxclass.kernels.functions import shifted

#: Above this share of stored entries, dense products are the faster.
MAX_DENSITY = 0.03


def product(A: Matrix, B: Floats) -> Floats:
    """A @ B, with the rows of a large product spread over the threads."""
    if sp.issparse(A) or A.size * B.shape[1] < 10 * PARALLEL_WORK:
        return A @ B
    result = np.empty((len(A), B.shape[1]))
    parts = threads.spans(len(A), -(-len(A) // threads.available()))
    threads.each(lambda rows: np.matmul(A[rows], B, out=result[rows]), parts)
    return result


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """The rows Z = ``values`` - ``shift``. Only sparse values have a shift left to subtract."""

    values: Matrix
    shift: Any = None

    def scaled(self, unit: Floats) -> "ScaledRows":
        """Each column times its unit. Dense values are overwritten."""
        if self.shift is None:
            return ScaledRows(np.multiply(self.values, unit, out=self.values))
        return ScaledRows(sp.csr_array(self.values.multiply(unit)), self.shift * unit)

    def minus(self, row: Floats) -> "ScaledRows":
        if self.shift is None:
            return ScaledRows(self.values - row)
        return ScaledRows(self.values, self.shift + row)

    def dense(self) -> Floats:
        return self.values if self.shift is None else dense(self.values) - self.shift

    def squared_norms(self) -> Floats:
        norms = squared_norms(self.values)
        if self.shift is None:
            return norms
        return norms - 2 * (self.values @ self.shift) + self.shift @ self.shift

    def gram(self) -> Floats:
        """ZZ'."""
        gram = dense(self.values @ self.values.T)
        if self.shift is not None:
            along = self.values @ self.shift - self.shift @ self.shift / 2
            gram -= along + along[:, None]
        return gram

    def times(self, B: Floats) -> Floats:
        """ZB."""
        if self.shift is None:
            return product(self.values, B)
        return self.values @ B - self.shift @ B

    def combined(self, M: Floats) -> Floats:
        """MZ."""
        if self.shift is None:
            return product(M, self.values)
        columns = self.values.T @ M.T
        columns -= np.outer(self.shift, M.sum(axis=1))
        return columns.T


def centred(
    X: Matrix, share: Floats, origin: Floats | None
) -> tuple[ScaledRows, Floats, Floats, Floats]:
    """X - origin, the origin (by default the mean), the mean from there, and the variances."""
    if not sp.issparse(X) or X.nnz > MAX_DENSITY * X.shape[0] * X.shape[1]:
        X = dense(X)
        origin = X[0] + share @ (X - X[0]) if origin is None else origin
        Z = X - origin
        drift = share @ Z
        return ScaledRows(Z), origin, drift, np.einsum("i,ij,ij->j", share, Z, Z) - drift**2
    _, mean, _, (variances,) = accumulate_sparse_diagonal(X, np.zeros(len(share), np.intp), share)
    origin = mean if origin is None else origin
    # Subtracting after a product would cancel digits in a column that is far from zero.
    early = np.where(origin**2 >= variances, origin, 0.0)
    return ScaledRows(shifted(X, early), origin - early), origin, mean - origin, variances
