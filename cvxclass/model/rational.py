"""The standard SVM in rational numbers, which are held as integers over one denominator."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats


def over_common_denominator(values: Any) -> tuple[Any, int]:
    """Floats or Fractions at their exact values, as an array of integers and their denominator."""
    ratios = [value.as_integer_ratio() for value in np.ravel(values).tolist()]
    denominator = 1
    for _, below in ratios:
        if denominator % below:
            denominator = math.lcm(denominator, below)
    whole = np.array([above * (denominator // below) for above, below in ratios], dtype=object)
    return whole.reshape(np.shape(values)), denominator


class RationalSVM:
    """An SVM with the kernel (gamma x·z + coef0)^degree. ``upper`` is None for a hard margin."""

    def __init__(
        self,
        X: Floats,
        y: Floats,
        upper: Sequence[Fraction] | None,
        fit_intercept: bool,
        polynomial: tuple[int, Fraction, Fraction] | None = None,
    ) -> None:
        self.X, self.unit = over_common_denominator(X)
        self.y: list[int] = [int(label) for label in y]
        self.upper, self.fit_intercept, self.linear = upper, fit_intercept, polynomial is None
        self.degree, gamma, coef0 = polynomial or (1, Fraction(1), Fraction(0))
        terms = [Fraction(gamma) / self.unit**2, Fraction(coef0)]
        (self._slope, self._constant), base = over_common_denominator(terms)
        #: Kernel values are integers over this.
        self.denominator: int = base**self.degree
        self._columns: dict[int, Any] = {}

    def gram(self, rows: Sequence[int], columns: Sequence[int]) -> Any:
        """Some kernel values, times ``denominator``."""
        products = self.X[list(rows)] @ self.X[list(columns)].T
        return (self._slope * products + self._constant) ** self.degree

    def entry_bits(self) -> int:
        """The length of the largest kernel value's numerator."""
        largest = self._slope * (self.X * self.X).sum(axis=1).max() + self._constant
        return self.degree * largest.bit_length()

    def times(self, c: Sequence[Fraction]) -> tuple[Any, int]:
        """K c, as integers and their denominator."""
        used = [k for k, value in enumerate(c) if value]
        whole, below = over_common_denominator([c[k] for k in used])
        if self.linear or not used:
            return self.X @ (whole @ self.X[used]), below * self.denominator
        if new := [k for k in used if k not in self._columns]:
            self._columns.update(zip(new, self.gram(range(len(c)), new).T, strict=True))
        return whole @ np.array([self._columns[k] for k in used]), below * self.denominator
