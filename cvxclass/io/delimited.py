"""Delimited text, parsed by pandas. CleverCSV finds the delimiter."""

import re
from io import BytesIO
from itertools import islice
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
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 30_000
# The sniffer's patterns take minutes on very long words.
_LONG_WORD = re.compile(r'([^,;\t| \n"]{30})[^,;\t| \n"]+')
# What is left of "1,5;a" when it is split at the decimal comma.
_SPLIT_NUMBER = re.compile(r"\d+[;\t| ]")
# Earlier versions of pandas round the last digit wrongly by default.
_OLD_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT = {"float_precision": "round_trip"} if _OLD_PANDAS else {}


def read_delimited(
    text: str,
    label: str | int | None,
    *,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> Cells:
    """The cells of a CSV, TSV or space-separated file."""
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    if "\0" in text:
        raise ValueError("The file is not plain text. Name its encoding: encoding='utf-16'.")
    source = _Source(text, delimiter or _sniff(text))
    start = (header or 0) + len(text) - len(text.lstrip())
    top = source.read(1, nrows=start + min(200, max(20, 50_000 // source.width)), dtype=object)
    rows = top.to_numpy(na_value="").tolist()
    layout = find_layout(list(enumerate(rows, 1)), header, label)
    body = [cell for row in rows[layout.first_row - 1 :] for cell in row]
    if not delimiter and source.delimiter == "," and layout.header_row is None:
        last = [cell for cell in body[len(layout.names) - 1 :: source.width] if cell]
        if all(map(_SPLIT_NUMBER.match, last)):
            raise ValueError(
                f"The last cells, such as {shown(last[0])}, may be the rest of a number with a "
                "decimal comma. Name the separator, such as delimiter=',' or delimiter=' '."
            )

    def written(columns: list[int]) -> pd.DataFrame:
        return source.read(layout.first_row, usecols=columns, dtype=object)

    numerals = Numerals(decimal, True) if decimal else Numerals.shown_by(body)
    frame = source.read(layout.first_row, decimal=numerals.decimal or ".", **_EXACT)
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    unsure = numerals.decimal is None and source.delimiter == ";"
    kinds = [dtype.kind for dtype in frame.dtypes]
    if again := [at for at, kind in enumerate(kinds) if kind not in ("iu" if unsure else "iuf")]:
        texts = written(again)
        frame = pd.concat([frame.drop(columns=again), texts], axis=1).sort_index(axis=1)
        cells = pd.Series(texts.to_numpy().ravel()).dropna().unique().tolist()
        source.require_closed_quotes(texts, cells, len(layout.names))
        if not numerals.grouped:
            numerals = Numerals.shown_by(cells, numerals.decimal)
    if numerals.decimal is None and not unsure:
        numerals = Numerals(".")
    return Cells(frame, layout, numerals, written)


class _Source:
    """The text under a numbered header as wide as its longest row, so that no cell is cut off."""

    def __init__(self, text: str, delimiter: str) -> None:
        counts = (
            len(s.split()) if delimiter == " " else s.count(delimiter) + 1 for s in lines(text)
        )
        self.delimiter, self.width = delimiter, max(max(counts, default=0), 2)
        limits.require_table(text.count("\n"), self.width)
        numbers = delimiter.join(f'"{at}"' for at in range(self.width))
        self.content = f"{numbers}\n{text}".encode()

    def read(self, first_row: int, **options: Any) -> pd.DataFrame:
        """The rows from ``first_row`` on, indexed by their numbers. Only an empty cell is NaN."""
        try:
            frame = pd.read_csv(
                BytesIO(self.content),
                sep=r"\s+" if self.delimiter == " " else self.delimiter,
                skiprows=range(1, first_row),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                # Reading in parts saves memory, but repeats the work for each column.
                low_memory=self.width < 2_000,
                **options,
            )
            if not isinstance(frame.index, pd.RangeIndex):
                raise pd.errors.ParserError("a quoted cell spans several lines")
        except pd.errors.ParserError as error:
            cause = " ".join(str(error).rpartition("error: ")[2].split())
            raise ValueError(
                f"The text cannot be split at {self.delimiter!r} ({cause}). Close each quote at "
                "the end of its cell, or name the separator, such as delimiter=';'."
            ) from None
        frame.index, frame.columns = frame.index + first_row, list(map(int, frame.columns))
        return frame

    def require_closed_quotes(self, texts: pd.DataFrame, cells: list[str], width: int) -> None:
        """Refuse a quoted cell that has swallowed rows between two stray quotes."""
        for cell in cells:
            if "\n" in cell and cell.count(self.delimiter) >= max(width - 1, 1):
                row, column = (texts == cell).stack().idxmax()
                raise ValueError(
                    f"Row {row}, column {column + 1}: a quote opens here and takes in the next "
                    "row. Close the quote, or remove the line break from the cell."
                )


def _sniff(text: str) -> str:
    sample = ""
    for number, line in enumerate(islice(filter(str.strip, lines(text)), _SAMPLE_LINES)):
        sample += line[:_SAMPLE_CHARACTERS].strip(" \n") + "\n"
        if number > 3 and len(sample) > _SAMPLE_CHARACTERS:
            break
    try:
        dialect = clevercsv.Detector().detect(_LONG_WORD.sub(r"\1", sample), _DELIMITERS)
    except clevercsv.Error:
        dialect = None
    return (dialect and dialect.delimiter) or ","
