"""Excel workbooks, streamed through openpyxl."""

import functools
import warnings
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any

import openpyxl
import pandas as pd

from cvxclass.io import limits
from cvxclass.io.labels import folded
from cvxclass.io.layout import Row, extent
from cvxclass.io.numerals import AMBIGUOUS, Numerals
from cvxclass.io.tables import read_table
from cvxclass.io.text import listed, shown

_KIND = ".xlsx workbook"


def read_workbook(
    content: bytes, *, sheet: str | None = None, decimal: str | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """The features and labels on the named sheet, or on the only one that is filled."""
    size = limits.unpacked_size(limits.open_archive(content))
    limits.require_within(limits.WORKBOOK_BYTES, size, "The workbook unpacks to {} bytes")

    @functools.cache
    def sheets(computed: bool) -> dict[str, Any]:
        book = openpyxl.load_workbook(
            BytesIO(content), read_only=True, data_only=computed, keep_links=False
        )
        for each in book.worksheets:
            # Some writers state a wrong size, which would cut off rows or columns.
            each.reset_dimensions()
        return {each.title: each for each in book.worksheets}

    def rows(name: str) -> Iterator[Row]:
        return _rows(sheets(False)[name], lambda: sheets(True)[name], decimal or ".")

    with warnings.catch_warnings():
        # They concern styles and extensions, which are not read.
        warnings.filterwarnings("ignore", module="openpyxl")
        with limits.unpacking(_KIND):
            names = list(sheets(False))
        if sheet is None:
            found = [name for name in names if any(extent(cells) for _, cells in rows(name))]
        else:
            found = [name for name in names if folded(name) == folded(sheet)]
        if sheet is not None and not found:
            raise ValueError(f"No sheet is named {shown(sheet)}. Choose from {listed(names)}.")
        if len(found) > 1 and sheet not in found:
            raise ValueError(
                f"The workbook has several sheets: {listed(found)}. Choose one with sheet=NAME."
            )
        chosen = rows(sheet if sheet in found else found[0]) if found else ()
        return read_table(chosen, Numerals(decimal, False), **options)


def _rows(sheet: Any, computed: Callable[[], Any], decimal: str) -> Iterator[Row]:
    """The rows as text. The view with the formulas' results is opened only if there are any."""
    results, size = None, 0
    with limits.unpacking(_KIND):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            size += max(len(values), 10)
            limits.require_within(limits.SHEET_CELLS, size, "The sheet spans at least {} cells")
            if results is None and any(map(_is_formula, filter(None, values))):
                results = computed().iter_rows(min_row=number)
            if results is not None:
                values = list(map(_result, values, next(results)))
            yield number, ["" if value is None else _spelled(value, decimal) for value in values]


def _is_formula(value: Any) -> bool:
    return value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")


def _result(written: Any, cell: Any) -> Any:
    # A formula that no spreadsheet has computed must not pass for an empty cell.
    never_computed = written is not None and cell.value is None and cell.data_type == "n"
    return getattr(written, "text", written) or "=" if never_computed else cell.value


def _spelled(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0").replace(".", decimal)
        # A fourth decimal keeps a stored 1.234 from passing for 1234 beside numbers typed as text.
        return text + "0" if AMBIGUOUS.fullmatch(text) else text
    return str(value)
