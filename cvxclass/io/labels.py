"""The label column: numbers stay numbers, text stays text, and no two spellings merge."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxclass.io.numerals import SHEET_ERROR, Numerals, is_missing, is_numeral, tidy
from cvxclass.io.text import shown

# Whole numbers from here on share a float with their neighbours.
EXACT_WHOLE = 2.0**53
_LEADING_ZERO = re.compile(r"[+-]?0\d")
_KEEP = "or pass text_labels=True to take every label as written"


def clean(cell: str) -> str:
    """A name or a label without padding, and with its accents in one encoding."""
    return unicodedata.normalize("NFC", cell.strip().strip("\0\ufeff\u200b").strip())


def folded(text: str) -> str:
    """What is left of a text without letter case, letter width, spacing and a final period."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, words)).removesuffix(".")


def label_values(
    spellings: list[str], numerals: Numerals, as_text: bool, place: Callable[[int], str]
) -> NDArray[Any]:
    """The value of each distinct, cleaned spelling. ``place`` says where one first stands."""
    if "" in spellings:
        raise ValueError(
            f"{place(spellings.index(''))}: the label is empty. Fill it in or delete the row, or "
            "choose another column with label=COLUMN."
        )
    text = np.array(spellings, dtype=object)
    if as_text:
        return text
    numeric = [is_numeral(spelling) for spelling in spellings]
    missing = [is_missing(spelling) for spelling in spellings]
    among_numbers = any(numeric) and all(map(max, numeric, missing))
    for at, spelling in enumerate(spellings):
        if (among_numbers and missing[at]) or SHEET_ERROR.fullmatch(spelling):
            raise ValueError(
                f"{place(at)}: {shown(spelling)} looks like a missing label. Fill it in, {_KEEP}."
            )
    # A code such as 01 or 007 is text.
    if all(numeric) and not any(map(_LEADING_ZERO.match, spellings)):
        values = [numerals.value(spelling) for spelling in spellings]
        if all(math.isfinite(value) and abs(value) < EXACT_WHOLE for value in values):
            _require_distinct(values, spellings, place)
            whole = all(tidy(spelling).lstrip("+-").isdecimal() for spelling in spellings)
            return np.array(values, dtype=np.int64 if whole else float)
    _require_distinct([folded(spelling) for spelling in spellings], spellings, place)
    return text


def _require_distinct(
    meanings: Sequence[Hashable], spellings: list[str], place: Callable[[int], str]
) -> None:
    first: dict[Hashable, int] = {}
    for at, meaning in enumerate(meanings):
        if (earlier := first.setdefault(meaning, at)) != at:
            raise ValueError(
                f"{place(at)}: the label {shown(spellings[at])} may be the same class as "
                f"{shown(spellings[earlier])} above. Spell them alike, {_KEEP}."
            )
