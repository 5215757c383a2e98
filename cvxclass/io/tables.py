"""Rows of cells, from a text file or a sheet, as a data frame and its labels."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, dropwhile, islice

import numpy as np
import pandas as pd

from cvxclass.core.arrays import Floats
from cvxclass.io.labels import clean, label_values
from cvxclass.io.layout import Column, Layout, Row, extent, find_layout
from cvxclass.io.numerals import SPLIT_NUMBER, Numerals, is_missing, is_numeral, is_truth
from cvxclass.io.rows import Block, TextRows
from cvxclass.io.text import shown

_HEAD_ROWS = 200
_BLOCK_CELLS = 50_000
_LEAST_BATCH = 8
_ROW_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


def read_table(
    source: Iterable[Row],
    numerals: Numerals,
    *,
    label: Column | None = None,
    ignore: Sequence[Column] = (),
    header: int | None = None,
    text_labels: bool = False,
) -> tuple[pd.DataFrame, pd.Series]:
    """The features and labels of a table. Only a block of its cells is held as text at a time."""
    rows = dropwhile(lambda row: row[0] < (header or 0), source)
    head = _take_head(rows)
    layout = find_layout(head, header, label, ignore)
    table = _Table(layout, numerals)
    table.add_rows([row for row in head if row[0] >= layout.first_row])
    step = max(1, _BLOCK_CELLS // len(layout.names))
    while True:
        # Plain lines are read several times faster. Whatever is unusual takes the careful route.
        if isinstance(source, TextRows) and (
            block := source.take_plain(max(step, _LEAST_BATCH), layout, numerals.decimal)
        ):
            table.add(block)
        elif batch := list(islice(rows, step)):
            table.add_rows(batch)
        else:
            break
    if header is None:
        table.confirm_header()
    index = table.index()
    values = np.frombuffer(table.values).reshape(-1, len(layout.features))
    X = pd.DataFrame(values, index=index, columns=_feature_names(layout), copy=False)
    name = _name(layout, layout.label)
    return X, pd.Series(table.labels(text_labels), index=index, name=name)


def _take_head(rows: Iterator[Row]) -> list[Row]:
    head, cells = [], 0
    for row in rows:
        if width := extent(row[1]):
            head.append(row)
            cells += width
            if len(head) >= (_HEAD_ROWS if cells < _BLOCK_CELLS else 5):
                break
    return head


def _name(layout: Layout, column: int) -> str:
    return layout.names[column] or f"column {column + 1}"


def _feature_names(layout: Layout) -> list[str]:
    return [_name(layout, column) for column in layout.features]


class _Table:
    """Collects the rows below the header."""

    def __init__(self, layout: Layout, numerals: Numerals) -> None:
        self.layout, self.numerals = layout, numerals
        self.width = len(layout.names)
        self.others = sorted(set(range(self.width)) - set(layout.features), reverse=True)
        self.values, self.numbers, self.codes = array("d"), array("q"), array("q")
        self.spellings: defaultdict[str, int] = defaultdict(count().__next__)
        self.row_names: list[str] = []

    def add_rows(self, rows: list[Row]) -> None:
        layout, width = self.layout, self.width
        numbers, cells = [], []
        for number, row in rows:
            if len(row) != width or not row[layout.label].strip():
                if not extent(row):
                    continue
                row = self._fitted(number, row)
            numbers.append(number)
            cells += row
        texts = {column: cells[column::width] for column in self.others}
        for removed, column in enumerate(self.others):
            del cells[column :: width - removed]
        self.add(Block(numbers, self._features(numbers, cells), texts))

    def add(self, block: Block) -> None:
        layout = self.layout
        for column in layout.blank:
            for number, cell in zip(block.numbers, block.texts[column], strict=True):
                if cell.strip():
                    raise ValueError(
                        f"{layout.place(number, column)}: {shown(cell)} stands in a column that "
                        f"is empty above. Delete it, or pass ignore={column + 1}."
                    )
        if layout.row_names is not None:
            self.row_names += block.texts[layout.row_names]
        self.codes.extend(map(self.spellings.__getitem__, block.texts[layout.label]))
        self.values.frombytes(block.values.tobytes())
        self.numbers.extend(block.numbers)

    def _fitted(self, number: int, row: list[str]) -> list[str]:
        """The row at the table's width, where that loses and invents nothing."""
        needed = max(self.layout.label, self.layout.features[-1]) + 1
        if len(row) >= needed and extent(row) <= self.width:
            return (row + [""] * self.width)[: self.width]
        if len(row) < needed:
            column = min(at for at in (self.layout.label, *self.layout.features) if at >= len(row))
            fault = f"the row ends early, after {shown(row[-1])}. Complete the row or delete it."
        else:
            column = extent(row) - 1
            fault = (
                f"{shown(row[column])} stands beyond the table's {self.width} columns. Delete it, "
                "or put quotes around cells that hold the delimiter."
            )
        raise ValueError(f"{self.layout.place(number, column)}: {fault}{self._hint(number, row)}")

    def _hint(self, number: int, cells: list[str]) -> str:
        """A further remedy, where the first row of data may not be data at all."""
        under_header = self.layout.header_row and any(map(is_numeral, cells))
        if number != self.layout.first_row or under_header:
            return ""
        return " If the column names are in this row or a later one, pass header=ROW."

    def _features(self, numbers: list[int], cells: list[str]) -> Floats:
        layout, d = self.layout, len(self.layout.features)

        def place(at: int) -> str:
            return layout.place(numbers[at // d], layout.features[at % d])

        values = self.numerals.convert(cells, place)
        unread = ~np.isfinite(values)
        if not unread.any():
            return values
        at = int(unread.argmax())
        cell, column = cells[at], layout.features[at % d] + 1
        if fault := self.numerals.fault(cell):
            raise ValueError(f"{place(at)}: {fault}")
        leave_out = f"leave the column out with ignore={column}"
        if is_missing(cell):
            found = f"{shown(cell)} is a missing value" if cell.strip() else "the cell is empty"
            fault = f"{found}. Fill in a number, delete the row, or {leave_out}."
        elif layout.header_row is None and SPLIT_NUMBER.match(cell):
            fault = (
                f"{shown(cell)} is not a number. Correct it or, if a text file was split at the "
                "wrong places, name its separator, such as delimiter=' '."
            )
        elif unread[at % d :: d].all():
            fault = (
                f"{shown(cell)} is not a number. Pass label={column} if this column holds the "
                f"labels; otherwise write plain numbers, or {leave_out}."
            )
        else:
            fault = f"{shown(cell)} is not a number. Correct it, delete the row, or {leave_out}."
        raise ValueError(f"{place(at)}: {fault}{self._hint(numbers[at // d], cells[:d])}")

    def confirm_header(self) -> None:
        """Refuse a first row that the labels show could be either names or data."""
        layout = self.layout
        classes = Counter(map(clean, self.spellings))
        if layout.header_row is None:
            row, first = layout.first_row, next(iter(classes))
            alone = classes[first] == 1 and np.count_nonzero(self.codes) == len(self.codes) - 1
            n, others = len(self.codes), len(classes) - 1
            # A number stands out only where the other labels repeat; a word does so sooner.
            doubtful = alone and (n > 2 * max(others, 2) or (others > 1 and not is_numeral(first)))
            cause = "occurs in no other row"
            if layout.first_row_counts:
                doubtful, cause = True, "stands in a row that counts from 0, as pandas' names do"
        else:
            row, first = layout.header_row, layout.names[layout.label]
            names = [layout.names[column] for column in layout.features]
            doubtful = first in classes and (len(names) == 1 or all(map(_could_be_value, names)))
            cause = "is also a label further down"
        # An empty label is a fault either way, and has its own message.
        if doubtful and first:
            raise ValueError(
                f"Row {row}, column {layout.label + 1}: {shown(first)} {cause}, so the row may "
                f"hold column names or data. Pass header={row} for names or header=False for data."
            )

    def index(self) -> pd.Index | None:
        """The row names that pandas and R write in a first column without a name."""
        layout, names = self.layout, [name.strip() for name in self.row_names]
        if layout.row_names is None:
            return None
        whole = all(map(_ROW_NUMBER.fullmatch, names))
        index = pd.Index([int(name) for name in names] if whole else names)
        # Under a short header the column without a name could as well be the last.
        counting = whole and (not layout.short_header or _counts_rows(index))
        if index.is_unique and (counting or not any(map(is_numeral, names))):
            return index
        if layout.short_header:
            fault = f"Row {layout.header_row} names one column fewer than the rows below have"
        else:
            fault = f"Row {layout.header_row}, column {layout.row_names + 1} has no name"
        raise ValueError(
            f"{fault}, and the first column does not look like row names. Name every column, "
            f"or leave that one out with ignore={layout.row_names + 1}."
        )

    def labels(self, as_text: bool) -> np.ndarray:
        """A label per row."""
        merged: defaultdict[str, int] = defaultdict(count().__next__)
        codes = np.array([merged[clean(spelling)] for spelling in self.spellings])[self.codes]

        def place(code: int) -> str:
            return self.layout.place(self.numbers[int((codes == code).argmax())], self.layout.label)

        return label_values(list(merged), self.numerals, as_text, place)[codes]


def _counts_rows(index: pd.Index) -> bool:
    return bool(index[0] <= 1 and (np.diff(index) == 1).all())


def _could_be_value(name: str) -> bool:
    return is_missing(name) or is_truth(name) or not name[0].isalpha() or name.lower() == "inf"
