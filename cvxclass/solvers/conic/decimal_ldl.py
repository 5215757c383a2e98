"""Sparse products and LDL′ factors in decimal arithmetic, to as many digits as the context has."""

from decimal import Decimal
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Indices

#: The conversion is exact.
as_decimal: Any = np.frompyfunc(Decimal, 1, 1)


def zeros(shape: Any) -> Any:
    return np.full(shape, Decimal(0))


class Sparse:
    """A SciPy matrix that multiplies vectors of decimals."""

    def __init__(self, matrix: Any) -> None:
        entries = sp.coo_array(matrix)
        self.rows, self.columns, self.height = entries.row, entries.col, entries.shape[0]
        self.values = as_decimal(entries.data)

    def __matmul__(self, vector: Any) -> Any:
        product = zeros(self.height)
        np.add.at(product, self.rows, self.values * vector[self.columns])
        return product


class Elimination:
    """An order of pivots for symmetric matrices with entries at these places of the lower triangle.

    Any order suits a quasi-definite matrix, given enough digits, so this one only limits the fill.
    """

    def __init__(self, rows: Indices, columns: Indices, size: int) -> None:
        import qdldl

        ones = sp.csc_array((np.ones(len(rows)), (columns, rows)), (size, size))
        dominant = sp.csc_matrix((len(rows) + 1) * sp.eye_array(size) - ones)
        lower, _, self.order = qdldl.Solver(dominant, upper=True).factors()
        self.lower, self.size = sp.csc_array(lower + sp.eye_array(size)).sorted_indices(), size
        heights = np.diff(self.lower.indptr).astype(np.int64)
        self.keys = np.repeat(np.arange(size), heights) * size + self.lower.indices
        i, j = (np.argsort(self.order)[part] for part in (rows, columns))
        self.places = self._place(np.maximum(i, j), np.minimum(i, j))
        #: The multiplications in a factorisation and three solves.
        self.work = int(heights @ (heights + 11) // 2)
        self._updates: list[tuple[Any, ...]] = []

    def _place(self, rows: Indices, columns: Indices) -> Indices:
        return np.searchsorted(self.keys, columns.astype(np.int64) * self.size + rows)

    def updates(self) -> list[tuple[Any, ...]]:
        """For each pivot: its column's span and rows, and the pairs of them that it changes."""
        for k in range(len(self._updates), self.size):
            span = slice(self.lower.indptr[k] + 1, self.lower.indptr[k + 1])
            below = self.lower.indices[span]
            i, j = np.tril_indices(len(below))
            self._updates.append((span, below, i, j, self._place(below[i], below[j])))
        return self._updates


class Factor:
    """The factors of the matrix with these entries. Those at the same place are added."""

    def __init__(self, elimination: Elimination, entries: Any) -> None:
        values = zeros(len(elimination.keys))
        np.add.at(values, elimination.places, entries)
        self.columns, self.order = [], elimination.order
        for span, below, i, j, changed in elimination.updates():
            threads.stop_if_abandoned()
            column = values[span]
            multiples = column * (1 / values[span.start - 1])
            values[changed] -= column[i] * multiples[j]
            self.columns.append((below, multiples))
        self.pivots = values[elimination.lower.indptr[:-1]]

    def solve(self, right: Any) -> Any:
        u = right[self.order]
        for k, (below, multiples) in enumerate(self.columns):
            u[below] -= multiples * u[k]
        u /= self.pivots
        for k, (below, multiples) in reversed(list(enumerate(self.columns))):
            u[k] -= multiples @ u[below]
        return u[np.argsort(self.order)]
