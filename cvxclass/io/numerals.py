"""What a cell's text means as a number, under one decimal mark for the whole file."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from cvxclass.io.text import shown

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u2009\u202f'’"
#: Its mark starts the decimals in one country and separates thousands in the next.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _pattern(decimal: str, separators: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{separators}])\d{{3}}(?:\1\d{{3}})*|\d+"
    return re.compile(rf"[+−-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+−-]?\d+)?")


_PLAIN = {mark: _pattern(mark, _SPACERS) for mark in ".,"}
_GROUPED = {mark: _pattern(mark, _SPACERS + _OTHER_MARK[mark]) for mark in ".,"}


def _marks(cell: str) -> list[str]:
    return [mark for mark in ".," if _GROUPED[mark].fullmatch(cell.strip())]


def is_numeral(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return bool(_GROUPED["."].fullmatch(cell := cell.strip()) or _GROUPED[","].fullmatch(cell))


class Numerals(NamedTuple):
    """A file's decimal mark, if it is known, and whether the other mark separates thousands."""

    decimal: str | None
    grouped: bool = False

    @classmethod
    def shown_by(cls, cells: Iterable[str], decimal: str | None = None) -> "Numerals":
        """What the cells that can be read in only one way show."""
        for cell in cells:
            # Once the decimal mark is known, only the other mark can show more.
            telling = _OTHER_MARK[decimal] in cell if decimal else "." in cell or "," in cell
            if telling and len(marks := _marks(cell)) == 1:
                decimal = decimal or marks[0]
                if marks == [decimal] and _OTHER_MARK[decimal] in cell:
                    return cls(decimal, True)
        return cls(decimal)

    def value(self, cell: str) -> float:
        """The number in a cell, or NaN."""
        if self.decimal is None and AMBIGUOUS.fullmatch(cell):
            return math.nan
        decimal = self.decimal or "."
        if not (match := (_GROUPED if self.grouped else _PLAIN)[decimal].fullmatch(cell)):
            return math.nan
        return float(cell.replace(match[1] or " ", "").replace(decimal, ".").replace("−", "-"))

    def fault(self, cell: str) -> str:
        """Why the cell has no value, with the remedy if its mark is the cause."""
        marks = _marks(cell)
        if not marks or math.isinf(self.value(cell)):
            return f"{shown(cell)} is not a {'finite ' * bool(marks)}number."
        if self.decimal is None or (self.decimal == "." and len(marks) == 2):
            return (
                f"the mark in {shown(cell)} may start the decimals or separate thousands. "
                "Name the file's decimal mark: decimal='.' or decimal=','."
            )
        remedy = f", or pass decimal={self.decimal!r}" if self.decimal in marks else ""
        return f"{shown(cell)} lacks the file's decimal mark {self.decimal!r}. Correct it{remedy}."
