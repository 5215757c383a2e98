"""Which column holds the labels, and which only tell the rows apart."""

import re
from collections import Counter
from itertools import compress, islice

import numpy as np

from cvxclass.io.columns import Column
from cvxclass.io.layout import TableLayout
from cvxclass.io.text import listed

_LABEL = re.compile(
    r"((class|target) )?(class|label|target)(e?s)?|y|outcome|diagnosis|species|survived"
)
_IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|id .*|(row|user|customer|patient|sample|subject|passenger)id"
    r"|row ?(names?|number|no)?|unnamed 0( \d+)?|"
    r"(serial|sample|sample code|case|patient|subject|record|sl|sr) (no|number)"
)
# Names that identifiers and measurements share, such as "refractive index".
_SHARED = re.compile(
    r"(.* )?(index|idx|no|nr|num|number|code|key|case|sample|subject|patient|\w*id\d*)"
)
# These number groups of rows, such as the visits of one patient.
_GROUPS = {"index", "individual", "subject", "patient", "participant"}
#: The least rows in which it is no chance that whole numbers count them, or never repeat.
_COUNTED, _DISTINCT = 5, 10
#: The least rows for each class in which it is no chance that a column matches the label.
_PAIRED = 10


def identifier(column: Column, layout: TableLayout, alone: bool) -> tuple[str, bool]:
    """Why the column may be an identifier, if at all, and whether that is certain."""
    name, n, first = column.words, len(column.rows), column.at == 0
    if _IDENTIFIER.fullmatch(name):
        return "is named like an identifier", True
    # This is where pandas and R write row names.
    unnamed = layout.header_row is not None and not any(islice(layout.names, column.at + 1))
    suspect = unnamed or (bool(_SHARED.fullmatch(name)) if name else first)
    # A table's only feature may well count the rows.
    if alone and not suspect:
        return "", False
    spans_rows = column.values.max() - (n - 1) == column.values.min()
    rising = (column.values[1:] > column.values[:-1]).all()
    possible = (rising or suspect or spans_rows or name in _GROUPS) and column.whole
    if not (possible or unnamed or column.categorical):
        return "", False
    unique = len(column.distinct) == n and (column.categorical or column.whole)
    if column.categorical:
        named = unnamed or (n > 3 and (suspect or name == "name"))
        return "names the rows" if unique and named else "", True
    if unique and spans_rows and (unnamed or n >= (_COUNTED if rising else _DISTINCT)):
        counts = column.values.min() in (0, 1)
        if counts or not unnamed:
            return ("counts the rows", True) if counts else ("holds consecutive numbers", False)
    # Under a short header, the column without a name could as well be the last.
    if unique and (name == "index" or (unnamed and not layout.short_header)):
        return "names the rows", True
    if unnamed:
        return "has no name" + " (the header is one cell short)" * layout.short_header, False
    if name in _GROUPS and len(column.distinct) >= _DISTINCT:
        return "numbers groups of rows", False
    # Published identifiers do repeat, where a subject was measured twice.
    scattered = suspect and len(column.distinct) >= 0.9 * n
    likely = n >= _DISTINCT and (scattered or rising)
    return "holds whole numbers that hardly repeat" if likely else "", False


def repeats_label(column: Column, label: Column) -> bool:
    """Whether it is the label in another coding, as a class's name is beside its number."""
    if not (column.categorical or label.categorical) or len(column.distinct) != len(label.distinct):
        return False
    pairs = Counter(compress(zip(column.cells, label.cells, strict=True), ~label.missing))
    return 1 < len(pairs) == len(label.distinct) and min(pairs.values()) >= _PAIRED


def choose_label(columns: list[Column]) -> Column:
    """The last column if it can be the label and no other is named like one; else the only one."""
    last, names = columns[-1], [column.words for column in columns]
    # After x, or beside a last column that is named like a label, y is a coordinate.
    coordinate = "x" in names[: names.index("y")] if "y" in names else False
    skipped = "y" if coordinate or _LABEL.fullmatch(names[-1]) else None
    others = [c for c in columns[:-1] if _LABEL.fullmatch(c.words) and c.words != skipped]
    named = others + [last] * bool(_LABEL.fullmatch(names[-1]))
    if len(columns) == 1 or (not others and _can_be_label(last, last in named)):
        return last
    likely = [column for column in named if _can_be_label(column, True)]
    likely = likely or [c for c in columns if c not in named and _can_be_label(c, False)]
    if len(likely) == 1:
        return likely[0]
    if likely:
        choices = listed(likely, lambda column: f"{column} with {len(column.distinct):,} values")
        raise ValueError(f"Several columns can be the label: {choices}. Choose with label=COLUMN.")
    if last.categorical or last in named or _can_be_label(last, True):
        return last
    raise ValueError("No column has the few values of a label. Name one with label=COLUMN.")


def _can_be_label(column: Column, named: bool) -> bool:
    """Whether its values are few for the number of rows, or each fills several."""
    k, n = len(column.distinct), len(column.rows)
    if named or np.isnan(column.values).all():
        return k <= max(2, n / 2, min(3, n - 1)) and (named or k > 1)
    if k <= 2 or (column.values > np.floor(column.values)).any():
        return k == 2
    return k <= max(n**0.5, min(3, n - 1)) or np.unique_counts(column.values).counts.min() >= 5
