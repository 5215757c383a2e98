"""Reading a matrix product. One with X, X′ or K is marked as such, and any other is kept lazy."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.model.affine import Affine, Combination, Product, Scores, Source, same
from cvxclass.model.matching import Matcher
from cvxclass.model.reading import Unreadable
from cvxclass.model.uniform import compressed, counting


class Products:
    """Equal products get one source. ``basis`` stands for X where that is only a symbol."""

    def __init__(self, data: Data, shapes: dict[Source, tuple[int, ...]], signed: list[Affine]):
        self.data, self.shapes, self.signed = data, shapes, signed
        self.matcher, self.known = Matcher(data), dict[Any, Product]()
        self.basis = Source(data.n * data.d, "X") if data.symbolic else None

    def of(self, left: Any, right: Any, left_shape: Any, right_shape: Any) -> Affine | None:
        """left @ right, or None if both hold variables."""
        (*rows, inner), columns = left_shape, right_shape[1] if len(right_shape) > 1 else 1
        height = rows[0] if rows else 1
        if self._rank(left) < self._rank(right):
            return self._times(left, (height, inner), right, columns, bool(rows))
        if self._rank(left) == self._rank(right):
            return None
        if isinstance(right, Affine):
            right = transposed(right, inner)
        else:
            right = right.T if len(right_shape) > 1 else right
        whole = len(right_shape) > 1
        product = self._times(right, (columns, inner), transposed(left, height), height, whole)
        return transposed(product, columns)

    def scaled(self, v: Affine, factor: Floats) -> Affine:
        """factor∘v. If the factor has the labels' signs, v is noted as what a margin is made of."""
        data = self.data
        binary = len(factor) == data.n and len(data.classes) == 2 and data.samples.labelled
        if binary and any(isinstance(source, Product) for source in v.parts):
            self.signed.extend([v] if abs(np.sign(factor) @ data.y) == data.n else [])
        return v * compressed(factor)

    def _rank(self, value: Any) -> int:
        """0 for numbers, 1 for an expression of the symbol X, and 2 for one of variables."""
        if not isinstance(value, Affine):
            return 0
        if self.basis is None or self.basis not in (sources := set(value.sources())):
            return 2
        if sources != {self.basis} or value.constant.any():
            raise Unreadable("the kernel's coordinates are used other than in a product")
        return 1

    def _times(self, matrix: Any, shape: tuple[int, int], v: Affine, k: int, whole: bool) -> Affine:
        """The matrix times v, which has k columns. It is ``whole`` unless it was a vector."""
        if isinstance(matrix, Affine):
            return self._symbol_times(matrix, shape, v, k)
        if whole and self._rank(v) == 2 and (found := self._data_times(matrix, v, k)) is not None:
            return found
        if whole and shape[0] == shape[1] and _is_diagonal(matrix):
            return self.scaled(v, np.repeat(matrix.diagonal(), k))
        if shape[0] == k == 1:
            return (v * compressed(np.ravel(dense(matrix)))).summed(1)
        if shape[0] == 1 or (shape[1] == 1 and not sp.issparse(matrix)):
            # Entry (i, c) adds up matrix[i, j] v[j, c] over j.
            rows, columns, inner = np.indices((shape[0], k, shape[1])).reshape(3, -1)
            factors = dense(matrix).reshape(shape)[rows, inner]
            return (v[inner * k + columns] * factors).summed(shape[0] * k)
        return Affine.of(Product(shape[0] * k, "a product", v, k, matrix))

    def _data_times(self, matrix: Any, v: Affine, k: int) -> Affine | None:
        if self.basis is None and (match := self.matcher.features(matrix)) is not None:
            own = v if match.extra is None else v[np.arange(len(v)) // k != match.extra]
            scores = self._scores(own, k)[_cells(match.rows, k)]
            if len(match.rows) == self.data.n and not same(match.factor, match.factor[0]):
                self.signed.append(scores)
            scores *= match.factor if k == 1 else compressed(np.repeat(match.factor, k))
            if match.extra is None:
                return scores
            column = np.repeat(np.ravel(dense(matrix[:, [match.extra]])), k)
            return scores + v[match.extra * k + np.arange(len(scores)) % k] * column
        match = self.matcher.features(matrix.T) if self.basis is None else None
        if match is not None and match.extra is None and len(match.rows) == self.data.n:
            return self._source(Combination, v * np.repeat(match.factor, k), k)
        if k == 1 and (sides := self.matcher.gram(matrix)) is not None:
            return self._scores(self._source(Combination, v * sides[1], 1), 1) * sides[0]
        return None

    def gram_root(self, matrix: Any, v: Affine) -> tuple[float, Affine] | None:
        """If v′ matrix v is a ‖X′u‖², then a and X′u."""
        if (sides := self.matcher.gram(matrix)) is None or np.ptp(factor := sides[0] * sides[1]):
            return None
        return float(factor[0]), self._source(Combination, v * sides[1], 1)

    def _symbol_times(self, matrix: Affine, shape: tuple[int, int], v: Affine, k: int) -> Affine:
        """L X v or X′ L v, for any L that the statement has applied to the symbol X."""
        assert self.basis is not None
        d, (places, by) = self.data.d, matrix.parts[self.basis]
        places, by = places.reshape(*shape, -1), by.reshape(*shape, -1)
        if shape[1] == d and _alike_in_each_coordinate(places, by, d):
            rows = Source(self.data.n, "rows")
            spread = Affine({rows: (places[:, 0] // d, by[:, 0])}, np.zeros(shape[0]))
            places, by = spread[np.arange(shape[0] * k) // k].parts[rows]
            cells = places * k + (np.arange(len(places)) % k)[:, None]
            scores = self._scores(v, k)[cells.ravel()] * by.ravel()
            if by.shape == (self.data.n, 1) and same(np.abs(by), abs(by[0, 0])) and np.ptp(by):
                self.signed.append(self._scores(v, k))
            return scores.summed(len(places))
        places, by = places.swapaxes(0, 1), by.swapaxes(0, 1)
        in_order = np.array_equal(places[:, 0].ravel() // d, np.arange(self.data.n))
        if shape[0] == d and in_order and _alike_in_each_coordinate(places, by, d):
            return self._source(Combination, v * np.repeat(by[:, 0, 0], k), k)
        raise Unreadable("some of the kernel's coordinates are treated unlike the others")

    def _scores(self, w: Affine, k: int) -> Affine:
        """X w. One column of a matrix of weights gives that column of its scores."""
        if k == 1 and (found := w.selection()) is not None and same(found[2], 1.0):
            source, places, _ = found
            grid = counting(source.size).reshape(self.shapes.get(source, -1))
            for table in (grid, grid.T) if grid.ndim == 2 and len(self.data.classes) > 1 else ():
                if table.shape == (len(w), len(self.data.classes)):
                    for column in np.flatnonzero((table == places[:, None]).all(axis=0)):
                        whole = self._source(Scores, Affine.of(source)[table.ravel()], len(table.T))
                        return whole[column :: len(table.T)]
        return self._source(Scores, w, k)

    def _source(self, kind: type[Product], inner: Affine, k: int) -> Affine:
        parts = [(s, places.tobytes(), by.tobytes()) for s, (places, by) in inner.parts.items()]
        key = kind, k, inner.constant.tobytes(), *parts
        if key not in self.known:
            height = self.data.n if kind is Scores else self.data.d
            self.known[key] = kind(height * k, "X w" if kind is Scores else "X′u", inner, k)
        return Affine.of(self.known[key])


def transposed(matrix: Affine, height: int) -> Affine:
    if height in (1, len(matrix)):
        return matrix
    return matrix[np.arange(len(matrix)).reshape(height, -1).T.ravel()]


def _is_diagonal(matrix: Any) -> bool:
    filled = matrix.count_nonzero() if sp.issparse(matrix) else np.count_nonzero(matrix)
    return bool(filled == np.count_nonzero(matrix.diagonal()))


def _cells(rows: Indices, k: int) -> Indices:
    return rows if k == 1 else (rows[:, None] * k + np.arange(k)).ravel()


def _alike_in_each_coordinate(places: Indices, by: Any, d: int) -> bool:
    """Whether column j combines the same rows of X as every other, and reads their column j."""
    expected = places[:, :1] // d * d + np.arange(d)[:, None]
    return bool(np.all((places == expected) | (by == 0)) and np.all(by == by[:, :1]))
