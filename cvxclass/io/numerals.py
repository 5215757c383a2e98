"""Cells as numbers, under one decimal mark for the whole file."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.io.text import shown

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u2009\u202f'’"
_TRUTH = {"true": 1.0, "false": 0.0}
_MISSING = {"", "?", "-", ".", "na", "n/a", "nan", "null", "none", "<na>", "missing"}
SHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)")
# A decimal mark in one country and a thousands mark in the next.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# What is left of "1,5;a" when it is split at the decimal comma.
SPLIT_NUMBER = re.compile(r"\d+[;\t| ]")


def _pattern(decimal: str, separators: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{separators}])\d{{3}}(?:\1\d{{3}})*|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PLAIN = {mark: _pattern(mark, _SPACERS) for mark in ".,"}
_GROUPED = {mark: _pattern(mark, _SPACERS + _OTHER_MARK[mark]) for mark in ".,"}


def tidy(cell: str) -> str:
    """A cell without padding, and with the typographic minus as the plain one."""
    return cell.strip().replace("−", "-")


def is_numeral(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any(pattern.fullmatch(tidy(cell)) for pattern in _GROUPED.values())


def is_missing(cell: str) -> bool:
    """Whether the cell is a usual way to write that there is no value."""
    return cell.strip().lower() in _MISSING or bool(SHEET_ERROR.fullmatch(cell.strip()))


def is_truth(cell: str) -> bool:
    """Whether the cell says true or false."""
    return cell.strip().lower() in _TRUTH


class Numerals:
    """Converts the cells of one file, and remembers the decimal mark that they showed.

    ``points_may_group`` says that 1.234 alone is no evidence of a decimal point.
    """

    def __init__(self, decimal: str | None, points_may_group: bool) -> None:
        self.decimal = decimal
        self.grouped = self.stated = decimal is not None
        self.points_may_group = points_may_group

    def value(self, cell: str) -> float:
        """The number in a cell, or NaN."""
        cell, decimal = tidy(cell), self.decimal or "."
        match = (_GROUPED if self.grouped else _PLAIN)[decimal].fullmatch(cell)
        if not match:
            return _TRUTH.get(cell.lower(), math.nan)
        return float(cell.replace(match[1] or " ", "").replace(decimal, "."))

    def convert(self, cells: list[str], place: Callable[[int], str]) -> Floats:
        """A float per cell, not finite where there is no number. ``place`` names a cell."""
        joined = "\0".join(cells)
        if self.decimal is None and ("." in joined or "," in joined):
            self._learn_mark(cells, place)
        # float() is much the faster, but it would take 1_000, and 1.000 under a decimal comma.
        if "_" not in joined and _OTHER_MARK[self.decimal or "."] not in joined:
            plain = joined.replace(",", ".").split("\0") if self.decimal == "," else cells
            if len(plain) == len(cells):
                with suppress(ValueError):
                    return np.fromiter(map(float, plain), float, len(cells))
        if not self.grouped and self.decimal:
            self.grouped = any(map(self._proves_grouping, set(cells)))
        values = {cell: self.value(cell) for cell in set(cells)}
        return np.fromiter(map(values.__getitem__, cells), float, len(cells))

    def _learn_mark(self, cells: list[str], place: Callable[[int], str]) -> None:
        doubtful: dict[str, int] = {}
        for at, cell in enumerate(cells):
            if "." in cell or "," in cell:
                marks = [mark for mark in ".," if _GROUPED[mark].fullmatch(tidy(cell))]
                if len(marks) == 1:
                    self.decimal = marks[0]
                    return
                if marks:
                    doubtful.setdefault("," if "," in cell else ".", at)
        if "," in doubtful or (doubtful and self.points_may_group):
            at = doubtful.get(",", min(doubtful.values()))
            raise ValueError(
                f"{place(at)}: the mark in {shown(cells[at])} may start the decimals or separate "
                "thousands. Name the file's decimal mark: decimal='.' or decimal=','."
            )
        if doubtful:
            self.decimal = "."

    def _proves_grouping(self, cell: str) -> bool:
        cell, decimal = tidy(cell), self.decimal or "."
        return (
            _OTHER_MARK[decimal] in cell
            and not AMBIGUOUS.fullmatch(cell)
            and bool(_GROUPED[decimal].fullmatch(cell))
        )

    def fault(self, cell: str) -> str | None:
        """Cause and remedy, if the cell stands for a number that could not be read."""
        decimal = self.decimal or "."
        if math.isinf(self.value(cell)) or tidy(cell).lower().lstrip("+-") in ("inf", "infinity"):
            return f"{shown(cell)} is not a finite number. Replace the value or delete the row."
        if cell.startswith("="):
            return f"{shown(cell)} is a formula with no result. Open and save it in a spreadsheet."
        if _GROUPED[decimal].fullmatch(tidy(cell)):
            return (
                f"{shown(cell)} has another mark than the file's decimal {decimal!r}. Correct it, "
                f"or pass decimal={decimal!r} if its mark separates thousands."
            )
        if is_numeral(cell):
            source = f"decimal={decimal!r} says" if self.stated else "earlier numbers show"
            return (
                f"{shown(cell)} does not have the decimal mark {decimal!r}, as {source}. "
                "Use one mark throughout."
            )
        return None
