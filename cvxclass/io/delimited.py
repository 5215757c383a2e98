"""Delimited text: the delimiter is given, stated in the file, or found by CleverCSV."""

import re
from itertools import islice
from typing import Any

import clevercsv
import pandas as pd

from cvxclass.io.numerals import SPLIT_NUMBER, Numerals
from cvxclass.io.rows import TextRows
from cvxclass.io.tables import read_table
from cvxclass.io.text import lines, shown

_DELIMITERS = [",", ";", "\t", "|", " "]
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?[,;\t]*(?=\n)', re.IGNORECASE)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 60, 30_000
# The sniffer's patterns take minutes on very long words.
_LONG_WORD = re.compile(r'([^,;\t| \n"]{30})[^,;\t| \n"]+')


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
    X, y = read_table(TextRows(text, chosen), Numerals(decimal, chosen == ";"), **options)
    guessed = not delimiter and chosen == "," and str(y.name).startswith("column ")
    if guessed and all(SPLIT_NUMBER.match(str(label)) for label in y.unique()):
        raise ValueError(
            f"The labels, such as {shown(y.iloc[0])}, may be the rest of a number with a decimal "
            "comma. Name the separator, such as delimiter=',' or delimiter=' '."
        )
    return X, y


def _sniff(text: str) -> str:
    sample = ""
    for number, line in enumerate(islice(filter(str.strip, lines(text)), _SAMPLE_LINES)):
        sample += line[:_SAMPLE_CHARACTERS].strip(" \n").replace("\0", "") + "\n"
        if number > 3 and len(sample) > _SAMPLE_CHARACTERS:
            break
    try:
        dialect = clevercsv.Detector().detect(_LONG_WORD.sub(r"\1", sample), _DELIMITERS)
    except clevercsv.Error:
        dialect = None
    return (dialect and dialect.delimiter) or ","
