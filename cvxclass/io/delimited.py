"""Delimited text, parsed by pandas. CleverCSV finds the delimiter."""

import csv
import re
from collections.abc import Collection
from contextlib import suppress
from io import BytesIO
from itertools import chain, islice
from typing import Any

import clevercsv
import pandas as pd

from cvxclass.io import limits
from cvxclass.io.columns import Cells
from cvxclass.io.layout import find_layout
from cvxclass.io.numerals import Numerals
from cvxclass.io.text import lines, shown

_DELIMITERS = [",", ";", "\t", "|", " "]
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?[,;\t]*(?=\n)', re.IGNORECASE)
#: The delimiter is found from the first 50 cells, quoted or not, of the first 60 lines.
_SNIFFED_LINES = 60
_SNIFFED_CELLS = re.compile(r'(?:[,;\t| ]*+(?:"[^"\n]{0,999}"|[^,;\t| \n])*+){0,50}')
#: The layout is found from this many rows, or from fewer that have this many cells.
_HEAD_ROWS, _HEAD_CELLS = 200, 20_000
# The sniffer's patterns take minutes on very long words.
_LONG_WORD = re.compile(r'([^,;\t| \n"]{30})[^,;\t| \n"]+')
# What is left of "1,5;a" when it is split at the decimal comma.
_SPLIT_NUMBER = re.compile(r"\d+[;\t| ]")
_AS_WRITTEN = {"skip_blank_lines": False, "keep_default_na": False, "na_values": [""]}
_REMEDY = "Close each quote at the end of its cell, or name the separator, such as delimiter=';'"
# Earlier versions of pandas round the last digit wrongly by default.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def read_delimited(
    text: str,
    label: str | int | None,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    ignore_rows: Collection[int] = (),
) -> Cells:
    """The cells of a CSV, TSV or space-separated file."""
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    if "\0" in text:
        raise ValueError("The file is not plain text. Name its encoding: encoding='utf-16'.")
    mark = delimiter or _sniff(text)
    content, byte = text.encode(), mark.encode()
    counts = (len(row.split()) if mark == " " else row.count(byte) + 1 for row in BytesIO(content))
    width = max(max(counts, default=0), 2)
    limits.require_table(text.count("\n"), width)
    # Under a numbered header as wide as the longest row, no cell is cut off.
    content = byte.join(b'"%d"' % at for at in range(width)) + b"\n" + content
    head = _head(text, mark, header or 1, ignore_rows)
    layout = find_layout(head, header, label)
    names, body = layout.names, [row for number, row in head.items() if number >= layout.first_row]
    last = [row[-1] for row in body if len(row) == len(names)]
    if not (delimiter or layout.header_row) and mark == "," and all(map(_SPLIT_NUMBER.match, last)):
        raise ValueError(
            f"The last cells, such as {shown(last[0])}, may be the rest of a number with a "
            "decimal comma. Name the separator, such as delimiter=',' or delimiter=' '."
        )

    def parse(**options: Any) -> pd.DataFrame:
        frame = _parse(content, mark, layout.first_row, **options)
        if (beyond := max(ignore_rows, default=0)) > (end := frame.index.max()):
            raise ValueError(f"ignore_rows={beyond} is past the last row, which is row {end}.")
        return frame.drop(ignore_rows, errors="ignore") if ignore_rows else frame

    def written(columns: list[int]) -> pd.DataFrame:
        return parse(usecols=columns, dtype=object)

    sample = islice(chain(*body), _HEAD_CELLS)
    numerals = Numerals(decimal, True) if decimal else Numerals.shown_by(sample)
    # Reading in parts saves memory, but repeats the work for each column. The copy joins the
    # columns into one block, which is much faster on a wide table.
    frame = parse(decimal=numerals.decimal or ".", low_memory=width < 2_000, **_EXACT).copy()
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    unsure = numerals.decimal is None and mark == ";"
    texts = frame.select_dtypes(exclude="integer" if unsure else "number")
    # pandas converts True and False, and numbers in the parts of a column that hold no word.
    if again := [at for at in texts if pd.api.types.infer_dtype(texts[at]) != "string"]:
        texts = texts.drop(columns=again).join(written(again))
        frame = frame.drop(columns=again).join(texts[again]).sort_index(axis=1)
    words = pd.Series(texts.to_numpy().ravel()).dropna().unique()
    numerals = numerals if numerals.grouped else Numerals.shown_by(words, numerals.decimal)
    if spanning := [w for w in words if "\n" in w and w.count(mark) >= max(len(names) - 1, 1)]:
        row, at = (texts == spanning[0]).stack().idxmax()
        raise ValueError(f"Row {row}, column {at + 1}: a quote takes in rows below. Close it.")
    filled = frame.notna()
    if (long := filled.iloc[:, len(names) :].any(axis=1)).any():
        raise ValueError(
            f"Row {long.idxmax()} has more cells than the table's {len(names)} columns. Name every "
            "column, put quotes around cells that hold the delimiter, or leave out a title above "
            "it with ignore_rows=ROW."
        )
    columns = [at for at, used in enumerate(filled.any()[: len(names)]) if used or names[at]]
    numerals = numerals if numerals.decimal or unsure else Numerals(".")
    return Cells(frame.loc[filled.any(axis=1), columns], layout, numerals, written)


def _head(text: str, mark: str, first: int, ignored: Collection[int]) -> dict[int, list[str]]:
    """Enough rows from ``first`` on to show the layout, by number, without empty last cells."""
    source = (line.replace("\t", " ") for line in lines(text)) if mark == " " else lines(text)
    head: dict[int, list[str]] = {}
    with limits.unpacking(f"table split at {mark!r}", _REMEDY):
        for number, row in enumerate(csv.reader(source, delimiter=mark, skipinitialspace=True), 1):
            while row and not row[-1].strip():
                row.pop()
            if row and number >= first and number not in ignored:
                head[number] = row
            if len(head) >= _HEAD_ROWS or (
                len(head) > 4 and sum(map(len, head.values())) > _HEAD_CELLS
            ):
                break
    return head


def _parse(content: bytes, mark: str, first_row: int, **options: Any) -> pd.DataFrame:
    """The rows from ``first_row`` on, indexed by their numbers. Only an empty cell is NaN."""
    options |= {"sep": r"\s+" if mark == " " else mark, "skiprows": range(1, first_row)}
    with limits.unpacking(f"table split at {mark!r}", _REMEDY):
        frame = pd.read_csv(BytesIO(content), **_AS_WRITTEN, skipinitialspace=True, **options)
        if not isinstance(frame.index, pd.RangeIndex):
            raise ValueError("a quoted cell spans several lines")
    frame.index, frame.columns = frame.index + first_row, list(map(int, frame.columns))
    return frame


def _first_cells(line: str) -> str:
    return next(_SNIFFED_CELLS.finditer(line.strip(" \n")))[0]


def _sniff(text: str) -> str:
    first = islice(filter(str.strip, lines(text)), _SNIFFED_LINES)
    sample = "".join(_first_cells(line) + "\n" for line in first)
    with suppress(clevercsv.Error):
        dialect = clevercsv.Detector().detect(_LONG_WORD.sub(r"\1", sample), _DELIMITERS)
        return (dialect and dialect.delimiter) or ","
    return ","
