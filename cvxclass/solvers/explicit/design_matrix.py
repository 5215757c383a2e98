"""The matrix A of a term g(A z + c), held as references to rows of the data, and its products.

Row k of A is (factors₀ₖ Z[indexₖ], factors₁ₖ, factors₂ₖ, ..., 0, ..., 0). Large products are shared
among threads.
"""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk, ssyrk

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix, dense, squared_norms
from cvxclass.kernels.base import filled_share
from cvxclass.kernels.skipping_zeros import compress, read_only
from cvxclass.solvers.explicit import row_products as products

#: The least work, in multiplications of a dense product, that is shared among threads.
WORTH_SHARING = 1_000_000
#: Dense rows are compressed if at most this share of their entries is filled.
MOSTLY_ZERO = 0.22
#: The sizes of dense columns are estimated from about this many rows.
SAMPLED_ROWS = 200


class Storage:
    """A dense or CSR matrix Z, in the form that its products are quickest in.

    ``lengths`` gives the rows' squared lengths, where the caller may have them already.
    """

    def __init__(self, Z: Matrix, lengths: Callable[[], Floats] | None = None) -> None:
        self.lengths = lengths
        self.sparse, self.width = sp.issparse(Z), Z.shape[1]
        self.Z: Any = Z if self.sparse else read_only(Z)
        self.compressed = C = _compressed(self.Z)
        filled = int(C[0][-1]) / Z.shape[0] if C else self.width
        #: What one row's inner product costs, in multiplications of a dense one.
        self.cost = (3 if C else 1) * filled + 10.0
        self.scatters_by_entry = self.sparse or filled < 0.16 * self.width

    @cached_property
    def squares(self) -> Floats:
        """Each row's squared length."""
        if self.compressed:
            return self.squared.times(np.ones(self.width))
        return self.lengths() if self.lengths else squared_norms(self.Z)

    @cached_property
    def squared(self) -> "DesignMatrix":
        """A compressed Z with its entries squared."""
        other, (starts, columns, values) = copy.copy(self), self.compressed
        other.compressed = starts, columns, values[: int(starts[-1])] ** 2
        return DesignMatrix.of(other)


class DesignMatrix:
    """A, which acts on the first ``width`` variables."""

    def __init__(self, storage: Storage, index: Any, factors: Floats) -> None:
        self.storage, self.index, self.factors = storage, index, factors
        self.width, C = storage.width + len(factors) - 1, storage.compressed
        self.arrays = None if C else storage.Z, C, storage.width, index, factors
        self.large, self.room = len(index) * storage.cost > WORTH_SHARING, np.empty_like(index)

    @classmethod
    def of(cls, matrix: Matrix | Storage) -> "DesignMatrix":
        storage = matrix if isinstance(matrix, Storage) else Storage(matrix)
        m = storage.Z.shape[0]
        return cls(storage, np.arange(m, dtype=np.uintp), np.ones((1, m)))

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Indices) -> "DesignMatrix":
        return DesignMatrix(self.storage, self.index.take(rows), self.factors.take(rows, axis=1))

    def explicit(self, width: int, sparse: bool) -> Matrix:
        """A as a CSR or dense array with this many columns."""
        Z = sp.diags_array(self.factors[0]) @ self.storage.Z[self.index.view(np.intp)]
        parts = Z, self.factors[1:].T, sp.csr_array((len(self), width - self.width))
        return (
            sp.hstack(list(map(sp.csr_array, parts)), "csr")
            if sparse
            else np.hstack(list(map(dense, parts)))
        )

    @cached_property
    def influence(self) -> Floats:
        """The squared length of each row's part in Z, raised so that none counts for nothing."""
        squares = self.storage.squares.take(self.index.view(np.intp)) * self.factors[0] ** 2
        return squares + (0.2 * squares.mean() or 1.0)

    def column_squares(self, weight: Floats) -> Floats:
        """An estimate of Σₖ weightₖ Aₖⱼ², for each column j."""
        storage, index, squares = self.storage, self.index.view(np.intp), self.factors**2
        Z, weights = storage.Z, weight * squares[0]
        if storage.compressed:
            total = np.zeros(storage.width)
            storage.squared.add_combination(total, np.bincount(index, weights, Z.shape[0]))
        else:
            stride = len(self) // SAMPLED_ROWS | 1
            total = stride * np.einsum("i,ij,ij->j", weights[::stride], *[Z[index[::stride]]] * 2)
            if stride > 1 and len(unseen := np.flatnonzero(total == 0)):
                total[unseen] = np.bincount(index, weights, len(Z)) @ Z.take(unseen, axis=1) ** 2
        return np.concatenate([total, squares[1:] @ weight])

    def times(self, z: Floats) -> Floats:
        """A z."""
        times, out = products.times, np.empty(length := len(self.index))
        if self.large:
            shares = threads.shares(length)
            threads.each(lambda part: times(*self.arrays, part.start, part.stop, z, out), shares)
        else:
            times(*self.arrays, 0, length, z, out)
        return out

    def add_combination(self, total: Floats, u: Floats) -> None:
        """total += A′u. Rows where u is zero cost next to nothing."""
        combine, arrays, room = products.combine, self.arrays, self.room
        if self.large and np.count_nonzero(u[::64]) * 64 * self.storage.cost > WORTH_SHARING:
            _add_shares(
                total, len(u), lambda k, out: combine(*arrays, k.start, k.stop, u, room, out)
            )
        else:
            combine(*arrays, 0, len(u), u, room, total)

    def add_scatter(self, total: Floats, used: Indices, weight: Floats) -> None:
        """The upper triangle of total += Σ weight a a′ over some rows, with weights of one sign."""
        large = len(used) > 400 and len(used) * self.storage.cost**2 > 40 * WORTH_SHARING
        if large and threads.available() > 1:
            _add_shares(total, len(used), lambda k, out: self._scatter(out, used[k], weight, True))
        else:
            self._scatter(total, used, weight, False)

    def _scatter(self, total: Floats, used: Indices, weight: Floats, shared: bool) -> None:
        height = 2048 if shared or self.width < 24 else 512
        for start in range(0, len(used), height):
            some = used[start : start + height]
            threads.stop_if_abandoned()
            if self.storage.scatters_by_entry:
                products.compressed_scatter(*self.arrays[1:], some, weight, total)
                continue
            block, adding = np.empty((len(some), self.width), total.dtype), weight[some[0]] > 0
            products.dense_gather(self.storage.Z, self.index, self.factors, some, weight, block)
            if shared:
                # SciPy adds in place, which is quicker, but only NumPy lets other threads run.
                (np.add if adding else np.subtract)(total, block.T @ block, out=total)
            else:
                update = dsyrk if total.itemsize == 8 else ssyrk
                update(1.0 if adding else -1.0, block.T, 1.0, total.T, 0, 1, 1)


def _add_shares(total: Floats, length: int, add: Callable[[slice, Floats], None]) -> None:
    """Have each thread add its share of the length, the first straight into the total."""
    shares = threads.shares(length)
    sums = [total, *(np.zeros_like(total) for _ in shares[1:])]
    threads.each(lambda k: add(shares[k], sums[k]), range(len(shares)))
    for part in sums[1:]:
        total += part


def _compressed(Z: Matrix) -> Any:
    """Z as ``row_products`` reads a compressed matrix, unless too few of its entries are zero."""
    column = np.uint16 if Z.shape[1] <= 2**16 else np.uint32
    if sp.issparse(Z):
        if not Z.has_canonical_format:
            (Z := Z.copy()).sum_duplicates()
        return Z.indptr.astype(np.uintp), Z.indices.astype(column), Z.data.astype(float)
    if Z.shape[1] < 32 or Z.size < 50_000 or filled_share(Z) > MOSTLY_ZERO:
        return None
    # The operating system provides these pages only as they are written.
    room = int(1.3 * MOSTLY_ZERO * Z.size) + Z.shape[1]
    arrays = np.empty(len(Z) + 1, np.uintp), np.empty(room, column), np.empty(room)
    return arrays if compress(Z, Z.shape[1], *arrays) else None
