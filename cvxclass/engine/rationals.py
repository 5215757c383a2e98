"""The numbers of a problem as Fractions, and a record of how its floats were read.

A float stands either for its binary value, or for the shortest decimal that rounds to it: 0.1 is
3602879701896397/2⁵⁵ or 1/10. The two give different problems, so a proof says which it is about.
"""

from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.parameters import as_given


class RationalReader:
    """Takes Fractions, Decimals and integers as they are, and floats in binary or in decimal."""

    def __init__(self, decimal: bool) -> None:
        self.decimal = decimal
        #: By the name of the input, its first float whose two readings differ.
        self.ambiguous: dict[str, float] = {}

    def number(self, name: str, value: Any) -> Fraction:
        """One number, of the input with this name."""
        value = as_given(value)
        if isinstance(value, Rational):
            return Fraction(int(value.numerator), int(value.denominator))
        if isinstance(value, Decimal):
            return Fraction(value)
        value = float(value)
        if name not in self.ambiguous and _in_decimal(value) != value:
            self.ambiguous[name] = value
        return _in_decimal(value) if self.decimal else Fraction(value)

    def array(self, name: str, floats: Floats, given: Any = None) -> Any:
        """An array of Fractions. ``given`` has the numbers that were rounded to ``floats``."""
        if given is None:
            distinct, places = np.unique(floats, return_inverse=True)
            return np.array([self.number(name, v) for v in distinct.tolist()], object)[places]
        # An entry that has changed since, as a weight does under class_weight, is only a float.
        entries = np.where(given.astype(float) == floats, given, floats)
        return np.array([self.number(name, v) for v in entries.flat], object).reshape(floats.shape)

    @property
    def reading(self) -> str | None:
        """Which reading was used, or None if both give the same problem."""
        return None if not self.ambiguous else "decimal" if self.decimal else "binary"

    def notes(self) -> tuple[str, ...]:
        """Which problem was proved, and how to get the other."""
        if not self.ambiguous:
            return ()
        names, value = ", ".join(self.ambiguous), next(iter(self.ambiguous.values()))
        if self.decimal:
            return (
                f"Proved with the floats in {names} read as decimals: {value!r} is "
                f"{_in_decimal(value)}. exact() takes their binary values.",
            )
        above, below = value.as_integer_ratio()
        return (
            f"Proved with the floats in {names} at their binary values: {value!r} is "
            f"{above}/2^{below.bit_length() - 1}. exact(decimal=True) reads it as "
            f"{_in_decimal(value)}.",
        )


def _in_decimal(value: float) -> Fraction:
    return Fraction(Decimal(repr(value)))
