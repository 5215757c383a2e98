"""Delimited text, parsed by pandas. CleverCSV finds the delimiter."""

import re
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
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _SAMPLE_CELLS = 60, 30_000, 50_000
# The sniffer's patterns take minutes on very long words.
_LONG_WORD = re.compile(r'([^,;\t| \n"]{30})[^,;\t| \n"]+')
# What is left of "1,5;a" when it is split at the decimal comma.
_SPLIT_NUMBER = re.compile(r"\d+[;\t| ]")
_AS_WRITTEN = {"skip_blank_lines": False, "keep_default_na": False, "na_values": [""]}
# Earlier versions of pandas round the last digit wrongly by default.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def read_delimited(
    text: str,
    label: str | int | None,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> Cells:
    """The cells of a CSV, TSV or space-separated file."""
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    if "\0" in text:
        raise ValueError("The file is not plain text. Name its encoding: encoding='utf-16'.")
    mark = delimiter or _sniff(text)
    counts = (len(line.split()) if mark == " " else line.count(mark) + 1 for line in lines(text))
    width = max(max(counts, default=0), 2)
    limits.require_table(text.count("\n"), width)
    # Under a numbered header as wide as the longest row, no cell is cut off.
    content = (mark.join(f'"{at}"' for at in range(width)) + "\n" + text).encode()
    top = (header or 0) + len(text) - len(text.lstrip()) + min(200, max(20, _SAMPLE_CELLS // width))
    head = _parse(content, mark, 1, nrows=top, dtype=object).to_numpy(na_value="").tolist()
    layout = find_layout(head, header, label)
    names, body = layout.names, head[layout.first_row - 1 :]
    last = [row[len(names) - 1] for row in body if row[len(names) - 1]]
    if not (delimiter or layout.header_row) and mark == "," and all(map(_SPLIT_NUMBER.match, last)):
        raise ValueError(
            f"The last cells, such as {shown(last[0])}, may be the rest of a number with a "
            "decimal comma. Name the separator, such as delimiter=',' or delimiter=' '."
        )

    def written(columns: list[int]) -> pd.DataFrame:
        return _parse(content, mark, layout.first_row, usecols=columns, dtype=object)

    sample = islice(chain(*body), _SAMPLE_CELLS)
    numerals = Numerals(decimal, True) if decimal else Numerals.shown_by(sample)
    # Reading in parts saves memory, but repeats the work for each column.
    options = _EXACT | {"decimal": numerals.decimal or ".", "low_memory": width < 2_000}
    # The copy joins the columns into one block, which is much faster on a wide table.
    frame = _parse(content, mark, layout.first_row, **options).copy()
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    unsure = numerals.decimal is None and mark == ";"
    numeric = "iu" if unsure else "iuf"
    if again := [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in numeric]:
        frame = frame.drop(columns=again).join(texts := written(again)).sort_index(axis=1)
        words = pd.Series(texts.to_numpy().ravel()).dropna().unique()
        numerals = numerals if numerals.grouped else Numerals.shown_by(words, numerals.decimal)
        if spanning := [w for w in words if "\n" in w and w.count(mark) >= max(len(names) - 1, 1)]:
            row, at = (texts == spanning[0]).stack().idxmax()
            raise ValueError(f"Row {row}, column {at + 1}: a quote takes in rows below. Close it.")
    filled = frame.notna()
    if (long := filled.iloc[:, len(names) :].any(axis=1)).any():
        raise ValueError(
            f"Row {long.idxmax()} has more cells than the table's {len(names)} columns. Name every "
            "column, put quotes around cells that hold the delimiter, or delete a title above it."
        )
    columns = [at for at, used in enumerate(filled.any()[: len(names)]) if used or names[at]]
    numerals = numerals if numerals.decimal or unsure else Numerals(".")
    return Cells(frame.loc[filled.any(axis=1), columns], layout, numerals, written)


def _parse(content: bytes, mark: str, first_row: int, **options: Any) -> pd.DataFrame:
    """The rows from ``first_row`` on, indexed by their numbers. Only an empty cell is NaN."""
    options |= {"sep": r"\s+" if mark == " " else mark, "skiprows": range(1, first_row)}
    remedy = "Close each quote at the end of its cell, or name the separator, such as delimiter=';'"
    with limits.unpacking(f"table split at {mark!r}", remedy):
        frame = pd.read_csv(BytesIO(content), **_AS_WRITTEN, skipinitialspace=True, **options)
        if not isinstance(frame.index, pd.RangeIndex):
            raise ValueError("a quoted cell spans several lines")
    frame.index, frame.columns = frame.index + first_row, list(map(int, frame.columns))
    return frame


def _sniff(text: str) -> str:
    sample = ""
    for number, line in enumerate(islice(filter(str.strip, lines(text)), _SAMPLE_LINES)):
        sample += line[:_SAMPLE_CHARACTERS].strip(" \n") + "\n"
        if number > 3 and len(sample) > _SAMPLE_CHARACTERS:
            break
    with suppress(clevercsv.Error):
        dialect = clevercsv.Detector().detect(_LONG_WORD.sub(r"\1", sample), _DELIMITERS)
        return (dialect and dialect.delimiter) or ","
    return ","
