"""A table's columns: their numbers, their words and their missing cells."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cvxclass.io.layout import TableLayout
from cvxclass.io.numerals import Numerals, is_numeral
from cvxclass.io.text import clean, folded, listed, shown, unquoted

_WORD, _CAPITAL = re.compile(r"[^\W_]+"), re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_TRUTH = {"true": 1.0, "false": 0.0}
_MISSING = re.compile(r"|\?|n/?a|nan|null|<na>|#n/a|#name\?|#[a-z/0]+!", re.IGNORECASE)
# Among words, these can be a category.
_NO_NUMBER = {"-", ".", "none", "missing"}
# A date, a time, an amount of money or a number with its unit.
_QUANTITY = re.compile(r"\d+([-/.])\w+\1\d|\d+:\d\d|-?[$€£] ?-?\d|-?[\d.,]+( ?[%$€£°]| \w\w?$)")


class Cells(NamedTuple):
    """A parsed table, indexed by row number. ``written`` gives columns as the file spells them."""

    frame: pd.DataFrame
    layout: TableLayout
    numerals: Numerals
    written: Callable[[list[int]], pd.DataFrame]


class Column:
    """A column's ``cells``, as numbers or tidied text, and their ``values``, NaN for no number.

    ``missing`` marks the cells that stand for no value, and ``unread`` those that are neither
    missing nor a finite number.
    """

    def __init__(self, at: int, given: Any, table: Cells, as_written: bool = False) -> None:
        self.at, self.rows, self.categorical = at, table.frame.index, as_written
        self.name = table.layout.names[at]
        self.title = self.name or f"column {at + 1}"
        #: The name in lower case, with a space for each break, as in PassengerId or user_id.
        self.words = " ".join(_WORD.findall(_CAPITAL.sub(" ", self.name).lower()))
        if isinstance(given, np.ndarray):
            self.cells = self.values = given
            self.missing, self.unread = np.isnan(given), np.isinf(given)
            return
        codes, found = pd.factorize(given.astype(object).fillna("").astype(str))
        words = [clean(word) if as_written else unquoted(clean(word)) for word in found]
        absent = {""} if as_written else set(filter(_MISSING.fullmatch, words))
        values = list(map(table.numerals.value, words))
        present = set(words) - absent
        if not as_written and all(word.lower() in _TRUTH for word in present):
            values = [_TRUTH.get(word.lower(), np.nan) for word in words]
        elif given.dtype == "category" or not any(map(_is_quantity, present)):
            self.categorical = True
            # Beside other codes of two capitals, NA is North America or Namibia.
            absent -= {"NA" for word in present - {"NO"} if re.fullmatch("[A-Z]{2}", word)}
        elif not as_written:
            absent |= {word for word in present if word.lower() in _NO_NUMBER}
        self.cells, self.values = np.array(words, object)[codes], np.array(values)[codes]
        self.missing = np.array([word in absent for word in words])[codes]
        self.unread = ~np.isfinite(self.values) & ~self.missing

    @classmethod
    def all_of(cls, table: Cells) -> dict[int, "Column"]:
        """Each column by its position. Numeric ones are views of one array, which is quicker."""
        numeric = table.frame.select_dtypes("number", exclude="timedelta")
        arrays = dict(zip(numeric, numeric.to_numpy(float, na_value=np.nan).T, strict=True))
        return {
            at: cls(at, arrays[at] if at in arrays else table.frame[at], table)
            for at in table.frame
        }

    @cached_property
    def distinct(self) -> Any:
        """The cells that are not missing, each once, in order of appearance."""
        return pd.unique(self.cells[~self.missing])

    @property
    def whole(self) -> bool:
        """Whether every cell that is not missing is a whole number."""
        return bool((self.missing | (self.values == self.values.round())).all())

    def __str__(self) -> str:
        return f"column {self.at + 1}" + (f" ({shown(self.name)})" if self.name else "")

    def lookalike(self, meaning: Callable[[str], Any] = folded) -> str | None:
        """The fault, if two spellings may be one value."""
        first: dict[Any, str] = {}
        for word in self.distinct:
            if (earlier := first.setdefault(meaning(word), word)) != word:
                row = self.rows[self.cells == word][0]
                return f"Row {row}, {self}: {shown(word)} may be the same as {shown(earlier)}."
        return None


def _is_quantity(word: str) -> bool:
    return is_numeral(word) or bool(_QUANTITY.match(word))


def find_columns(option: str, wanted: Sequence[Any], names: list[str]) -> list[int]:
    """The positions, from 0, of columns given by name or number, or as a list with commas."""
    found: list[int] = []
    for column in wanted:
        if not isinstance(column, str | Integral) or isinstance(column, bool):
            raise ValueError(f"{option} takes a column's name or number, not {column!r:.40}.")
        text, known = str(column), list(enumerate(names)) if isinstance(column, str) else []
        same = [at for at, name in known if name and name == clean(text)]
        loosely = folded(unquoted(text))
        same = same or [at for at, name in known if name and folded(name) == loosely]
        if len(same) > 1:
            remedy = f"Pass the number of one: {option}={same[0] + 1}."
            raise ValueError(f"{len(same)} columns are named {shown(text)}. {remedy}")
        if same or ("," in text and option != "label"):
            found += same or find_columns(option, text.split(","), names)
        elif re.fullmatch(r" *-?\d+ *", text) and 1 <= abs(int(text)) <= len(names):
            found.append(int(text) - 1 if int(text) > 0 else len(names) + int(text))
        else:
            known_as = f"The columns are {listed(names)}" if any(names) else "There is no header"
            raise ValueError(
                f"{option}={column!r:.40} is not a column. {known_as}. Pass a name or a number: "
                f"they count from 1 to {len(names)}, or from -1 for the last."
            )
    return found
