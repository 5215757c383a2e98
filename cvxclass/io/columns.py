"""A table's columns: their numbers, their words and their missing cells."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cvxclass.core.arrays import Floats
from cvxclass.io.layout import Layout
from cvxclass.io.numerals import Numerals, is_numeral
from cvxclass.io.text import clean, folded, listed, shown

Mask = NDArray[np.bool_]
_TRUTH = {"true": 1.0, "false": 0.0}
_MISSING = re.compile(
    r"|\?|n/?a|nan|null|<na>|#(n/a|name\?|(div/0|value|ref|num|null|spill|calc)!)"
)
# Among words, these can be a category.
_NO_NUMBER = {"-", ".", "none", "missing"}
# A date, a time, an amount of money or a number with its unit.
_QUANTITY = re.compile(
    r"\d+([-/.])\w+\1\d+.*|\d+:\d\d.*|"
    r"[+-]?[$€£] ?[+-]?\d.*|[+-]?\d[\d.,]*( ?[%$€£°].*| [a-zA-Z]{1,2})"
)


class Cells(NamedTuple):
    """A parsed table, indexed by row number. ``written`` gives columns as the file spells them."""

    frame: pd.DataFrame
    layout: Layout
    numerals: Numerals
    written: Callable[[list[int]], pd.DataFrame]

    def columns(self) -> list["Column"]:
        """The columns that have a name or a cell, without the rows that are empty."""
        names = self.layout.names
        names = names + [""] * (self.frame.shape[1] - len(names))
        found = [Column(at, names[at], cells, self.numerals) for at, cells in self.frame.items()]
        filled = np.logical_or.reduce([~column.empty for column in found])
        found = [column for column in found if column.name or not column.empty.all()]
        for column in found:
            column.select(filled)
            if column.at >= len(self.layout.names):
                raise ValueError(
                    f"{column.place(~column.empty)}: a cell stands beyond the table's "
                    f"{len(self.layout.names)} columns. Delete it, or put quotes around cells that "
                    "hold the delimiter."
                )
        return found


class Column:
    """``values`` is NaN where a cell is no number. Cell i of a text column is words[codes[i]]."""

    def __init__(self, at: int, name: str, cells: pd.Series, numerals: Numerals) -> None:
        self.at, self.name, self.rows = at, name, cells.index.to_numpy()
        self.nominal = isinstance(cells.dtype, pd.CategoricalDtype)
        self.words: list[str] = []
        self.codes: NDArray[np.intp] | None = None
        self.categorical = False
        self.values: Floats
        if cells.dtype.kind in "iuf":
            self.values = cells.to_numpy(float, na_value=np.nan)
            self.empty = self.missing = np.isnan(self.values)
        else:
            self.spell(cells, numerals)

    def spell(self, cells: pd.Series, numerals: Numerals, as_written: bool = False) -> None:
        """Take the cells as text. ``as_written`` makes every filled cell a category."""
        codes, found = pd.factorize(cells.astype(object).fillna("").astype(str).to_numpy())
        spelled = map(clean, found) if as_written else map(_unquoted, map(clean, found))
        merged, words = pd.factorize(np.array(list(spelled), dtype=object))
        self.codes, self.words = merged[codes], words.tolist()
        lower = [word.lower() for word in self.words]
        missing = np.array([bool(_MISSING.fullmatch(word)) for word in lower])
        numbers = np.array([numerals.value(word) for word in self.words])
        if set(np.array(lower, dtype=object)[~missing]) <= _TRUTH.keys():
            numbers = np.array([_TRUTH.get(word, np.nan) for word in lower])
        elif self.nominal or not any(is_numeral(w) or _QUANTITY.fullmatch(w) for w in self.words):
            self.categorical = True
            # Beside other codes of two capitals, NA is North America or Namibia.
            if sum(bool(re.fullmatch("[A-Z]{2}", word)) for word in set(words) - {"NO"}) > 1:
                missing &= words != "NA"
        else:
            missing |= [word in _NO_NUMBER for word in lower]
        if as_written:
            self.categorical, missing = True, words == ""
        self.values = numbers[self.codes]
        self.empty, self.missing = (words == "")[self.codes], missing[self.codes]
        vars(self).pop("counts", None)

    def select(self, rows: Mask) -> None:
        """Keep only these rows."""
        if not rows.all():
            self.rows, self.values = self.rows[rows], self.values[rows]
            self.empty, self.missing = self.empty[rows], self.missing[rows]
            self.codes = None if self.codes is None else self.codes[rows]
            vars(self).pop("counts", None)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How often each distinct value occurs."""
        cells = self.values if self.codes is None else self.codes
        return np.unique(cells[~self.missing], return_counts=True)[1]

    @property
    def whole(self) -> bool:
        """Whether every cell that is not missing is a whole number."""
        values = self.values[~self.missing]
        return bool((np.isfinite(values) & (values == values.round())).all())

    @property
    def unread(self) -> Mask:
        """The cells that are neither missing nor a finite number."""
        return ~np.isfinite(self.values) & ~self.missing

    @property
    def title(self) -> str:
        """Its name in a data frame."""
        return self.name or f"column {self.at + 1}"

    def __str__(self) -> str:
        return f"column {self.at + 1}" + (f" ({shown(self.name)})" if self.name else "")

    def place(self, where: Mask) -> str:
        """The address of the first such cell."""
        return f"Row {self.rows[where.argmax()]}, {self}"

    def cell(self, at: Any) -> str:
        """The text of a cell."""
        return str(self.values[at]) if self.codes is None else self.words[self.codes[at]]

    def levels(self) -> dict[str, int]:
        """The code of each word that occurs and is not missing, in order of appearance."""
        assert self.codes is not None
        return {self.words[code]: code for code in pd.unique(self.codes[~self.missing])}

    def lookalike(self, meaning: Callable[[str], Any] = folded) -> str | None:
        """The fault, if two spellings may be one value."""
        first: dict[Any, str] = {}
        for word, code in self.levels().items():
            if (earlier := first.setdefault(meaning(word), word)) != word:
                place = self.place(np.equal(self.codes, code))  # type: ignore[arg-type]
                return f"{place}: {shown(word)} may be the same as {shown(earlier)} above."
        return None


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] == "'" else word


def find_columns(option: str, wanted: Sequence[Any], names: list[str]) -> list[int]:
    """The positions, from 0, of columns given by name or number, or as a list with commas."""
    found: list[int] = []
    for column in wanted:
        if isinstance(column, str):
            same = [at for at, name in enumerate(names) if name and name == clean(column)]
            same = same or [at for at, n in enumerate(names) if n and folded(n) == folded(column)]
            if len(same) > 1:
                raise ValueError(
                    f"Columns {same[0] + 1} and {same[1] + 1} are both named {shown(column)}. "
                    f"Pass the number of one: {option}={same[0] + 1}."
                )
            if same or ("," in column and option != "label"):
                found += same or find_columns(option, column.split(","), names)
                continue
            if not column.strip().removeprefix("-").isdecimal():
                known = f"The columns are {listed(names)}" if any(names) else "No header was found"
                raise ValueError(
                    f"No column is named {shown(column)}. {known}. "
                    f"Pass a name or a number from 1 to {len(names)} as {option}=COLUMN."
                )
        elif not isinstance(column, Integral) or isinstance(column, bool):
            kind = type(column).__name__
            raise ValueError(f"{option} takes a column's name or number, not {kind}.")
        if not 1 <= abs(number := int(column)) <= len(names):
            raise ValueError(
                f"{option}={number} is not a column. Columns count from 1 to {len(names)}, "
                "or from -1 for the last."
            )
        found.append(number - 1 if number > 0 else len(names) + number)
    return found
