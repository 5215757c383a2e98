"""Delimited text: CleverCSV finds the delimiter, and the standard library splits the rows."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import clevercsv
import pandas as pd

from cvxclass.io import limits
from cvxclass.io.layout import Row
from cvxclass.io.numerals import Numerals
from cvxclass.io.tables import read_table
from cvxclass.io.text import lines, shown

_DELIMITERS = [",", ";", "\t", "|", " "]
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?[,;\t]*(?=\n)', re.IGNORECASE)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 30_000
# What is left of "1,5;a" when it is split at the decimal comma.
_SPLIT_NUMBER = re.compile(r"\d+[;\t| ]")


def read_delimited(
    text: str, *, delimiter: str | None = None, decimal: str | None = None, **options: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """The features and labels of a CSV, TSV or space-separated file."""
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    chosen = delimiter or _sniff(text)
    if chosen == " ":
        text = text.replace("\t", " ")
    # Semicolons are the habit of the countries that write a thousand as 1.000.
    X, y = read_table(_rows(text, chosen), Numerals(decimal, chosen == ";"), **options)
    guessed = not delimiter and chosen == "," and str(y.name).startswith("column ")
    if guessed and all(_SPLIT_NUMBER.match(str(label)) for label in y.unique()):
        raise ValueError(
            f"The labels, such as {shown(y.iloc[0])}, may be the rest of a number with a decimal "
            "comma. Name the separator, such as delimiter=',' or delimiter=';'."
        )
    return X, y


def _sniff(text: str) -> str:
    sample = ""
    for number, line in enumerate(islice(filter(str.strip, lines(text)), _SAMPLE_LINES)):
        sample += line[:_SAMPLE_CHARACTERS].strip(" \n").replace("\0", "") + "\n"
        if number > 3 and len(sample) > _SAMPLE_CHARACTERS:
            break
    try:
        dialect = clevercsv.Detector().detect(sample, _DELIMITERS)
    except clevercsv.Error:
        dialect = None
    return (dialect and dialect.delimiter) or ","


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    def narrow_enough(line: str) -> str:
        if len(line) > limits.TABLE_COLUMNS:
            limits.require_within(limits.TABLE_COLUMNS, line.count(delimiter), "A row has {} cells")
        return line

    source = map(narrow_enough, lines(text))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number:
                _require_one_row(number, cells, delimiter)
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        cause = str(error).replace("\t", "\\t")
        raise ValueError(
            f"Row {number} cannot be split at {delimiter!r} ({cause}). Close each quote at the "
            "end of its cell, or name the separator, such as delimiter=';'."
        ) from None


def _require_one_row(number: int, cells: list[str], delimiter: str) -> None:
    """Refuse a quoted cell that has swallowed rows between two stray quotes."""
    for column, cell in enumerate(cells):
        if "\n" in cell and cell.count(delimiter) >= max(len(cells) - 1, 1):
            raise ValueError(
                f"Row {number}, column {column + 1}: a quote opens here and takes in the next "
                "row. Close the quote, or remove the line break from the cell."
            )
