"""Recognising the data among a statement's constants. A match is an equality, not a likeness."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.uniform import counting, filled


def generic(size: int, start: int = 0) -> Floats:
    """Numbers in [½, 1) with no simple relation among them, and the same on every call."""
    numbers = np.sqrt(np.arange(start + np.pi, start + size + 3)) * 1e3
    return 0.5 + (numbers - np.floor(numbers)) / 2


def stand_in(c: Floats, F: Floats, d: int) -> tuple[Floats, Floats]:
    """An X and a W with d coordinates, such that X W = F = K c and ‖W‖² = c′Kc."""
    length, X = np.sqrt(max(np.vdot(c, F), 0) / c.shape[1]), np.zeros((len(F), d))
    X[:, : c.shape[1]] = F / (length or 1)
    return X, length * np.eye(d, c.shape[1])


class ScaledRows(NamedTuple):
    """A matrix that is factor∘X[rows], with one more column at ``extra`` if that is not None."""

    rows: Indices
    factor: Floats
    extra: int | None = None


class Matcher:
    """Compares matrices by their products with a generic vector, in which every column counts."""

    def __init__(self, data: Data) -> None:
        self.data = data

    @cached_property
    def probe(self) -> tuple[Floats, Floats]:
        """A vector whose terms in X r are at most 1, and that product."""
        space, r = self.data.space, generic(self.data.d)
        if isinstance(space, FeatureSpace):
            extent = space.extent + (0 if space.centre is None else np.abs(space.centre))
            r = r / np.where(extent > 1e-290, extent, 1)
        return r, self.data.X @ r

    def _signs(self) -> list[Floats]:
        return [np.ones(self.data.n)] + ([self.data.y] if len(self.data.classes) == 2 else [])

    def _subsets(self, count: int) -> Iterator[Indices]:
        if count == self.data.n:
            yield counting(count)
        for k in np.flatnonzero(np.bincount(self.data.labels) == count):
            yield np.flatnonzero(self.data.labels == k)

    def features(self, matrix: Any) -> ScaledRows | None:
        """Matches a multiple of X or y∘X: all rows or one class's, with a column more or not."""
        if matrix is self.data.X:
            return ScaledRows(counting(self.data.n), filled(1, self.data.n))
        if matrix.shape[1] == 1 and np.all(dense(matrix) == 1):
            return None  # CVXPY repeats a row this way, whatever X may equal.
        spare = matrix.shape[1] - self.data.d
        if spare not in (0, 1) or not (subsets := list(self._subsets(matrix.shape[0]))):
            return None
        r, product = self.probe
        for extra in (len(r), 0) if spare else (None,):
            found = matrix @ (r if extra is None else np.insert(r, extra, 0))
            for rows in subsets:
                for signs in self._signs():
                    factor = _factor(found, signs[rows] * product[rows], 4 * EPS * len(r))
                    if factor is not None:
                        return ScaledRows(rows, factor * signs[rows], extra)
        return None

    def gram(self, matrix: Any) -> tuple[Floats, Floats] | None:
        """Matches a multiple of K with y on either side, as the factors on its left and right."""
        # Only a statement that has asked for K can hold it.
        if matrix.shape != (self.data.n,) * 2 or not self.data.has_given_out("K"):
            return None
        K, r = self.data.K, generic(self.data.n)
        found, error = matrix @ r, 4 * EPS * len(r) * K.diagonal().max()
        for right in self._signs():
            product = K @ (right * r)
            for left in self._signs():
                if (factor := _factor(found, left * product, error)) is not None:
                    return factor * left, right
        return None


def _factor(found: Floats, known: Floats, error: float) -> float | None:
    """The k ≠ 0 for which found = k known, to the rounding of known."""
    largest = np.abs(known).argmax()
    estimate = found[largest] / known[largest] if known[largest] else 0.0
    for k in (1.0, -1.0, float(estimate)):
        if k and np.abs(found - k * known).max() <= abs(k) * error:
            return k
    return None
