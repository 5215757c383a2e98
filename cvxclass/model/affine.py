"""Affine expressions as the reader holds them: flat, and with large products left unmultiplied."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices
from cvxclass.model.uniform import (
    compact,
    counting,
    every,
    filled,
    is_counting,
    picked,
    plus,
    some,
    times,
)


@dataclass(frozen=True, eq=False)
class Source:
    """A vector that expressions are built from. A plain one is a variable, flattened by rows."""

    size: int
    name: str

    def at(self, point: "Valuation") -> Floats:
        """The value of a source that follows from others."""
        raise KeyError(self.name)


@dataclass(frozen=True, eq=False)
class Product(Source):
    """``matrix`` times ``inner``, which is a matrix of that many ``columns``."""

    inner: "Affine"
    columns: int
    matrix: Any = None

    def factor(self, X: Any) -> Any:
        return self.matrix

    def at(self, point: "Valuation") -> Floats:
        return (self.factor(point.X) @ self.inner.at(point).reshape(-1, self.columns)).ravel()


class Scores(Product):
    """X times ``inner``."""

    def factor(self, X: Any) -> Any:
        return X


class Combination(Product):
    """X′ times ``inner``."""

    def factor(self, X: Any) -> Any:
        return X.T


#: For each of m entries, the places in a source that it reads and their factors. Both are m x J.
Part = tuple[Indices, Floats]


@dataclass(eq=False, slots=True)
class Affine:
    """Entry i is constant[i] + Σ over the sources of Σⱼ factor[i, j] source[place[i, j]]."""

    parts: dict[Source, Part]
    constant: Floats

    @classmethod
    def of(cls, source: Source) -> "Affine":
        part = counting(source.size)[:, None], filled(1, source.size, 1)
        return cls({source: part}, filled(0, source.size))

    def __len__(self) -> int:
        return len(self.constant)

    def __getitem__(self, entries: Any) -> "Affine":
        at = np.asarray(entries)
        at = at if at.dtype == np.intp else counting(len(self))[entries]
        if is_counting(at, len(self)):
            return self
        widest = max((places.shape[1] for places, _ in self.parts.values()), default=0)
        if widest > 64 and len(at) > 8 * len(self):
            # A long sum, such as a mean over the rows, is not written out for every copy.
            return Affine.of(Product(len(self), "a sum", self, 1, sp.eye_array(len(self))))[at]
        parts = {k: (picked(places, at), picked(by, at)) for k, (places, by) in self.parts.items()}
        return Affine(parts, picked(self.constant, at))

    def __mul__(self, factor: Any) -> "Affine":
        column = factor = compact(factor)
        if isinstance(factor, np.ndarray):
            column = factor[:, None]
        elif factor == 1:
            return self
        parts = {k: (places, times(by, column)) for k, (places, by) in self.parts.items()}
        return Affine(parts, times(self.constant, factor))

    def __add__(self, other: Any) -> "Affine":
        if not isinstance(other, Affine):
            return Affine(self.parts, plus(self.constant, other))
        parts = dict(self.parts)
        for source, (places, by) in other.parts.items():
            if source not in parts:
                parts[source] = places, by
            elif _same_places(parts[source][0], places):
                parts[source] = places, plus(parts[source][1], by)
            else:
                parts[source] = np.c_[parts[source][0], places], np.c_[parts[source][1], by]
        return Affine(parts, plus(self.constant, other.constant))

    def __neg__(self) -> "Affine":
        return self * -1.0

    def __sub__(self, other: Any) -> "Affine":
        return self + -other

    def summed(self, groups: int) -> "Affine":
        """The sums of that many equal stretches."""
        if groups == len(self):
            return self
        parts = {
            source: _without_zeros(places.reshape(groups, -1), by.reshape(groups, -1))
            for source, (places, by) in self.parts.items()
        }
        return Affine(parts, self.constant.reshape(groups, -1).sum(axis=1))

    def without(self, source: Source) -> "Affine":
        return Affine({k: part for k, part in self.parts.items() if k is not source}, self.constant)

    def trimmed(self) -> "Affine":
        """The same, without the sources whose factors are all zero."""
        return Affine({k: part for k, part in self.parts.items() if some(part[1])}, self.constant)

    def single(self, source: Source) -> tuple[Indices, Floats] | None:
        """Each entry's one place in the source and its factor, if it has just one."""
        places, by = self.parts[source]
        if places.shape[1] > 1:
            places, by = _without_zeros(places, by)
        return (places[:, 0], by[:, 0]) if places.shape[1] == 1 and every(by) else None

    def selection(self) -> tuple[Source, Indices, Floats] | None:
        """The source, places and factors, if these are multiples of distinct entries of one."""
        if len(self.parts) != 1 or some(self.constant):
            return None
        if (found := self.single(source := next(iter(self.parts)))) is None:
            return None
        distinct = is_counting(found[0], source.size) or np.bincount(found[0]).max() == 1
        return (source, *found) if distinct else None

    def multiple_of(self, other: "Affine") -> Floats | None:
        """The k for which this is k times the other plus a constant, entry by entry."""
        if not self.parts or self.parts.keys() != other.parts.keys():
            return None
        if not all(_same_places(self.parts[k][0], other.parts[k][0]) for k in self.parts):
            return None
        ours, theirs = (np.hstack([e.parts[k][1] for k in self.parts]) for e in (self, other))
        largest = np.arange(len(self)), np.abs(theirs).argmax(axis=1)
        with np.errstate(all="ignore"):
            ratio = ours[largest] / theirs[largest]
            return ratio if same(ours, ratio[:, None] * theirs) else None

    def matrix(self, source: Source) -> Any:
        """The factors of one source, as a CSR array."""
        places, by = self.parts[source]
        starts = np.arange(0, places.size + 1, places.shape[1])
        matrix = sp.csr_array((by.flatten(), places.flatten(), starts), (len(self), source.size))
        matrix.has_canonical_format = places.shape[1] == 1
        matrix.sum_duplicates()
        if not matrix.data.all():
            matrix.eliminate_zeros()
        return matrix

    def total(self, source: Source) -> Floats:
        """The factors of one source, summed over the entries."""
        if source not in self.parts:
            return filled(0, source.size)
        places, by = self.parts[source]
        if is_counting(places, source.size):
            return by.reshape(-1)
        return np.bincount(places.ravel(), by.ravel(), source.size)

    def effect(self, source: Source, change: Floats) -> Floats:
        """How each entry follows a change of one source."""
        if source not in self.parts:
            return filled(0, len(self))
        return _row_sums(_terms(self.parts[source], change))

    def sources(self) -> Iterator[Source]:
        """Every source, those inside products too."""
        for source in self.parts:
            yield source
            if isinstance(source, Product):
                yield from source.inner.sources()

    def at(self, point: Any) -> Floats:
        """The value, where ``point[source]`` is that of each source."""
        value = self.constant
        for source, part in self.parts.items():
            value = plus(value, _row_sums(_terms(part, point[source])))
        return value

    def size_at(self, point: Any) -> Floats:
        """The summed size of each entry's terms, which its rounding error is in proportion to."""
        size = abs(compact(self.constant))
        for source, part in self.parts.items():
            terms = _terms(part, point[source])
            size = size + _row_sums(filled(abs(compact(terms)), *terms.shape))
        return filled(size, len(self))


class Valuation(dict[Source, Floats]):
    """Values of sources. That of a product is computed when it is first asked for."""

    def __init__(self, values: Any, X: Any) -> None:
        super().__init__(values)
        self.X = X

    def without(self, changed: Collection[Source]) -> "Valuation":
        """A copy without these sources, and without the products that follow from them."""

        def stale(source: Source) -> bool:
            inside = source.inner.sources() if isinstance(source, Product) else ()
            return source in changed or any(s in changed for s in inside)

        return Valuation({s: value for s, value in self.items() if not stale(s)}, self.X)

    def __missing__(self, source: Source) -> Floats:
        self[source] = source.at(self)
        return self[source]


def constant(value: Any) -> Affine:
    return Affine({}, np.asarray(value, float).reshape(-1))


def stacked(pieces: Sequence[Affine]) -> Affine:
    """The entries of each in turn."""
    if len(pieces) == 1:
        return pieces[0]
    size, widths, parts, start = sum(map(len, pieces)), dict[Source, int](), {}, 0
    for piece in pieces:
        widths |= {k: max(by.shape[1], widths.get(k, 0)) for k, (_, by) in piece.parts.items()}
    for source, width in widths.items():
        parts[source] = np.zeros((size, width), np.intp), np.zeros((size, width))
    for piece in pieces:
        rows = slice(start, start := start + len(piece))
        for source, (places, by) in piece.parts.items():
            block = rows, slice(by.shape[1])
            parts[source][0][block], parts[source][1][block] = places, by
    return Affine(parts, np.concatenate([piece.constant for piece in pieces]))


def same(first: Any, second: Any) -> bool:
    """Whether two arrays are equal, entry by entry, up to the rounding of a few operations."""
    if every(compact(first) == compact(second)):
        return True
    with np.errstate(invalid="ignore"):
        close = np.abs(first - second) <= 1e-14 * np.minimum(np.abs(first), np.abs(second))
    return bool(np.all(close | (first == second)))


def _same_places(first: Indices, second: Indices) -> bool:
    if first.shape != second.shape:
        return False
    in_order = is_counting(first, first.size) and is_counting(second, first.size)
    return first is second or in_order or every(compact(first) == compact(second))


def _terms(part: Part, values: Floats) -> Floats:
    places, by = part
    if (value := compact(values)) is not values:
        return times(by, value)
    whole = is_counting(places, len(values))
    return times(by, values.reshape(places.shape) if whole else values.take(places))


def _row_sums(terms: Floats) -> Floats:
    return terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1)


def _without_zeros(places: Indices, by: Floats) -> Part:
    """The part, in as few columns as its fullest entry needs."""
    if every(by):
        return places, by
    if len(by) == 1 and len(kept := np.flatnonzero(by)):
        return places[:, kept], by[:, kept]
    order = np.argsort(by == 0, axis=1, kind="stable")[:, : max(np.count_nonzero(by, 1).max(), 1)]
    return np.take_along_axis(places, order, 1), np.take_along_axis(by, order, 1)
