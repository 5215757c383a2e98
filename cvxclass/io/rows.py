"""The rows of delimited text: one by one as cells, or many plain ones at once as numbers."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from io import StringIO
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.io import limits
from cvxclass.io.layout import Layout, Row
from cvxclass.io.text import lines


class Block(NamedTuple):
    """Rows of a table: their numbers, their features, and the text of the other columns."""

    numbers: list[int] | range
    values: Floats
    texts: dict[int, list[str]]


class TextRows:
    """Iterating gives rows of cells. Between any two, ``take_plain`` may take rows out."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.delimiter = delimiter
        self.source = map(self._narrow_enough, lines(text))
        self.put_back: deque[str] = deque()
        self.taken = 0

    def _narrow_enough(self, line: str) -> str:
        if len(line) > limits.TABLE_COLUMNS:
            cells = line.count(self.delimiter) + 1
            limits.require_within(limits.TABLE_COLUMNS, cells, "A row has {} cells")
        return line

    def _lines(self) -> Iterator[str]:
        while line := self.put_back.popleft() if self.put_back else next(self.source, ""):
            self.taken += 1
            yield line

    def __iter__(self) -> Iterator[Row]:
        delimiter = self.delimiter
        reader = csv.reader(self._lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            number = self.taken + 1
            try:
                cells = next(reader, None)
            except csv.Error as error:
                cause = str(error).replace("\t", "\\t")
                raise ValueError(
                    f"Row {number} cannot be split at {delimiter!r} ({cause}). Close each quote at "
                    "the end of its cell, or name the separator, such as delimiter=';'."
                ) from None
            if cells is None:
                return
            if self.taken > number:
                _require_one_row(number, cells, delimiter)
            yield number, cells

    def take_plain(self, count: int, layout: Layout, decimal: str | None) -> Block | None:
        """The next lines, if each is one full row of plain numbers. Otherwise none is taken."""
        batch = [*self.put_back, *islice(self.source, max(count - len(self.put_back), 0))]
        numbers = range(self.taken + 1, self.taken + 1 + len(batch))
        block = _parse_plain("".join(batch), numbers, self.delimiter, layout, decimal)
        self.put_back = deque(() if block else batch)
        self.taken += len(batch) if block else 0
        return block


def _require_one_row(number: int, cells: list[str], delimiter: str) -> None:
    """Refuse a quoted cell that has swallowed rows between two stray quotes."""
    for column, cell in enumerate(cells):
        if "\n" in cell and cell.count(delimiter) >= max(len(cells) - 1, 1):
            raise ValueError(
                f"Row {number}, column {column + 1}: a quote opens here and takes in the next "
                "row. Close the quote, or remove the line break from the cell."
            )


def _is_plain(text: str, delimiter: str, decimal: str | None) -> bool:
    """Whether NumPy would split and convert the text exactly as the careful route does."""
    if not text.strip(delimiter + " \n") or delimiter == decimal:
        return False
    if any(mark in text for mark in ".," if mark != delimiter and decimal not in (".", mark)):
        return False
    if delimiter == " ":
        # NumPy splits at every kind of white space.
        return '"' not in text and not re.search(r"[^\S \n]", text)
    inner = rf"[^{re.escape(delimiter)}\n]"
    stray_quote = rf'"(?:"|(?<={inner}"){inner}|(?<= "))'
    return text.count('"') % 2 == 0 and not re.search(stray_quote, text)


def _parse_plain(
    text: str, numbers: range, delimiter: str, layout: Layout, decimal: str | None
) -> Block | None:
    if not _is_plain(text, delimiter, decimal):
        return None
    features = set(layout.features)
    # A field per run of features and per other column, each named by its first position.
    fields: dict[int, Any] = {}
    for numeric, run in groupby(range(len(layout.names)), features.__contains__):
        columns = list(run)
        fields |= {columns[0]: (float, (len(columns),))} if numeric else dict.fromkeys(columns, "O")
    if delimiter != " " and text.count(delimiter) == len(numbers) * len(layout.names):
        text = text.replace(delimiter + "\n", "\n")
    try:
        table = np.loadtxt(
            StringIO(text.replace(",", ".") if decimal == "," else text),
            dtype=[(str(at), kind) for at, kind in fields.items()],
            delimiter=None if delimiter == " " else delimiter,
            comments=None,
            quotechar='"',
            ndmin=1,
        )
    except ValueError:
        return None
    values = np.hstack([table[str(at)] for at in fields if at in features])
    if len(table) != len(numbers) or not np.isfinite(values).all():
        return None
    texts = {at: table[str(at)].tolist() for at in fields if at not in features}
    if any("\n" in cells[-1] for cells in texts.values()):
        return None
    if decimal == ",":
        texts = {at: [cell.replace(".", ",") for cell in cells] for at, cells in texts.items()}
    return Block(numbers, values, texts)
