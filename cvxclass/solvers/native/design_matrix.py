"""Products with rows of the matrix [Z, 1] of a linear problem, on threads when they are large."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk, ssyrk

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix
from cvxclass.kernels.base import filled_share
from cvxclass.kernels.skipping_zeros import compress, read_only
from cvxclass.solvers.native import row_products as products

#: The least work, in multiplications of a dense product, that is shared among threads.
WORTH_SHARING = 1_000_000
#: Dense rows are compressed if at most this share of their entries is filled.
MOSTLY_ZERO = 0.22


class DesignMatrix:
    """The rows of Z, each with a 1 appended for the intercept."""

    def __init__(self, Z: Matrix) -> None:
        Z = Z if sp.issparse(Z) else read_only(Z)
        self.Z, self.width, self.compressed = Z, Z.shape[1], _compressed(Z)
        #: What one row's inner product costs, in multiplications of a dense one.
        self.cost = self.width + 10.0
        self.source, self._values, self._combine = Z, products.dense_values, products.dense_combine
        self.scatters_by_entry = False
        if self.compressed is not None:
            filled = int(self.compressed[0][-1]) / Z.shape[0]
            self.source, self.cost = self.compressed, 3 * filled + 10
            self._values, self._combine = products.compressed_values, products.compressed_combine
            self.scatters_by_entry = sp.issparse(Z) or filled < 0.16 * self.width

    def values(self, rows: Indices, v: Floats) -> Floats:
        """[Z[rows], 1] v."""
        out = np.empty(len(rows))
        if len(rows) * self.cost < WORTH_SHARING:
            self._values(self.source, rows, v, out)
        else:
            threads.each(
                lambda part: self._values(self.source, rows[part], v, out[part]),
                threads.shares(len(rows)),
            )
        return out

    def combination(self, c: Floats) -> Floats:
        """[Z, 1]' c."""
        total, used = np.zeros(self.width + 1), np.flatnonzero(c != 0)
        self.add_combination(total, used, c[used])
        return total

    def add_combination(self, total: Floats, rows: Indices, c: Floats) -> None:
        """total += [Z[rows], 1]' c."""
        if len(rows) * self.cost < WORTH_SHARING:
            self._combine(self.source, rows, c, total)
        else:
            _add_shares(
                total,
                len(rows),
                lambda part, out: self._combine(self.source, rows[part], c[part], out),
            )

    def add_scatter(self, total: Floats, rows: Indices, weight: Floats, sign: float) -> None:
        """The upper triangle of total += sign Σ weight [z, 1][z, 1]' over some rows."""
        large = len(rows) > 400 and len(rows) * self.cost**2 > 40 * WORTH_SHARING
        if large and threads.available() > 1:
            _add_shares(
                total,
                len(rows),
                lambda part, out: self._scatter(out, rows[part], weight, sign, True),
            )
        else:
            self._scatter(total, rows, weight, sign, False)

    def _scatter(
        self, total: Floats, rows: Indices, weight: Floats, sign: float, shared: bool
    ) -> None:
        height = max(50_000 // self.width, 2048 if shared else 512)
        for start in range(0, len(rows), height):
            threads.stop_if_abandoned()
            some = rows[start : start + height]
            if self.scatters_by_entry:
                products.compressed_scatter(self.source, some, weight, sign, total)
                continue
            block = np.empty((len(some), self.width + 1), total.dtype)
            products.dense_gather(self.Z, some, weight, block)
            if shared:
                # SciPy adds in place, which is quicker, but only NumPy lets other threads run.
                (np.add if sign > 0 else np.subtract)(total, block.T @ block, out=total)
            else:
                update = dsyrk if total.dtype == float else ssyrk
                update(sign, block.T, 1.0, total.T, lower=True, overwrite_c=True)


def _add_shares(total: Floats, length: int, add: Callable[[slice, Floats], None]) -> None:
    """Have each thread add its share of the length, the first straight into the total."""
    shares = threads.shares(length)
    sums = [total, *(np.zeros_like(total) for _ in shares[1:])]
    threads.each(lambda k: add(shares[k], sums[k]), range(len(shares)))
    for part in sums[1:]:
        total += part


def _compressed(Z: Matrix) -> Any:
    """Z as ``row_products`` reads a compressed matrix, unless too few of its entries are zero."""
    if sp.issparse(Z):
        Z = Z if Z.has_sorted_indices else Z.sorted_indices()
        return Z.indptr.astype(np.uintp), Z.indices.astype(np.uint16), Z.data.copy()
    if Z.shape[1] < 32 or filled_share(Z) > MOSTLY_ZERO:
        return None
    # The operating system provides these pages only as they are written.
    room = int(1.3 * MOSTLY_ZERO * Z.size) + Z.shape[1]
    arrays = np.empty(len(Z) + 1, np.uintp), np.empty(room, np.uint16), np.empty(room)
    return arrays if compress(Z, Z.shape[1], *arrays) else None
