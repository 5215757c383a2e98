"""Which column holds the labels, and which only tell the rows apart."""

import re
from itertools import islice

import numpy as np

from cvxclass.io.columns import Column
from cvxclass.io.layout import Layout
from cvxclass.io.text import listed

_LABEL = re.compile(r"((class|target) )?(class|label|target)(e?s)?|y|outcome|diagnosis|species")
_IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|guid|identifier)|id .*|(row|user|customer|patient|sample|subject|passenger)id"
    r"|row ?(names?|number|no)?|unnamed 0( \d+)?|(serial|sample code|sl|sr) (no|number)"
)
# Names that identifiers and measurements share, such as "refractive index".
_PERHAPS_IDENTIFIER = re.compile(
    r"(.* )?(index|idx|no|nr|num|number|code|key|name|case|record|sample|subject|patient)|.*id|"
)
#: With fewer rows than this, a feature can count them by chance.
_LEAST_COUNTED = 5
#: With fewer rows than this, distinct whole numbers are no sign of an identifier.
_LEAST_DISTINCT = 10


def _words(column: Column) -> str:
    """The name in lower case, with a space for each break, as in PassengerId or user_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", column.name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def plainly_named(column: Column) -> bool:
    """Whether the column has a name, and not one that an identifier might have."""
    name = _words(column)
    return not (_IDENTIFIER.fullmatch(name) or _PERHAPS_IDENTIFIER.fullmatch(name))


def identifier(column: Column, layout: Layout) -> str | None:
    """Why the column is surely no feature."""
    name, n, unnamed = _words(column), len(column.rows), _before_the_names(column, layout)
    if _IDENTIFIER.fullmatch(name):
        return "named like an identifier"
    if not (column.categorical or column.whole) or len(column.counts) < n:
        return None
    if _is_run(column) and column.values.min() in (0, 1):
        rising = (np.diff(column.values) == 1).all()
        if unnamed or n >= (_LEAST_COUNTED if rising else _LEAST_DISTINCT):
            return "counts the rows"
    if column.categorical:
        names_rows = unnamed or name in ("name", "index") or (not name and column.at == 0 and n > 3)
    else:
        # Under a short header, the column without a name could as well be the last.
        names_rows = name == "index" or (unnamed and not layout.short_header)
    return "names the rows" if names_rows else None


def doubt(column: Column, layout: Layout) -> str | None:
    """Why a column of numbers may be no feature."""
    if _before_the_names(column, layout):
        return "has no name" + " (the header is one cell short)" * layout.short_header
    n, first = len(column.rows), column.at == 0
    # Published identifiers do repeat, where a subject was measured twice.
    if n < _LEAST_COUNTED or not column.whole or len(column.counts) < 0.9 * n:
        return None
    many, run = n >= _LEAST_DISTINCT, len(column.counts) == n and _is_run(column)
    if (np.diff(column.values) > 0).all() and (run or (first and many)):
        return "holds whole numbers that rise from row to row"
    if many and (run or (not plainly_named(column) if column.name else first)):
        return "holds whole numbers that hardly repeat"
    return None


def _before_the_names(column: Column, layout: Layout) -> bool:
    """Whether it stands where pandas and R write row names."""
    return layout.header_row is not None and not any(islice(layout.names, column.at + 1))


def _is_run(column: Column) -> bool:
    """Whether distinct whole numbers leave no gap."""
    return bool(np.ptp(column.values) == len(column.rows) - 1)


def choose_label(columns: list[Column]) -> Column:
    """The last column if it can be the label and no other is named like one; else the only one."""
    last = columns[-1]
    named = [
        column
        for before, column in zip([last, *columns], columns, strict=False)
        # Between x and another column, y is a coordinate.
        if _LABEL.fullmatch(name := _words(column))
        and not (name == "y" and column is not last and (_words(before) == "x" or _is_named(last)))
    ]
    if len(columns) == 1 or (set(named) <= {last} and _can_be_label(last)):
        return last
    candidates = [column for column in columns if _can_be_label(column)]
    if len(likely := [column for column in candidates if column in named] or candidates) == 1:
        return likely[0]
    if not candidates and (
        last.categorical or last in named or 2 * len(last.counts) <= len(last.rows)
    ):
        return last
    if not candidates:
        raise ValueError(
            f"No column has the few, repeated values of a label; the last has {len(last.counts):,} "
            f"in {len(last.rows):,} rows. Add the labels, or name their column with label=COLUMN."
        )
    choices = listed(likely, lambda column: f"{column} with {len(column.counts):,} values")
    raise ValueError(f"Several columns can be the label: {choices}. Choose one with label=COLUMN.")


def _is_named(column: Column) -> bool:
    return bool(_LABEL.fullmatch(_words(column)))


def _can_be_label(column: Column) -> bool:
    """Whether its values are few for the number of rows."""
    k, n, named = len(column.counts), len(column.rows), _is_named(column)
    if k <= 2:
        return k == 2 or named
    if named or np.isnan(column.values).all():
        return k <= max(n / 2, min(3, n - 1))
    fractions = (column.values > np.floor(column.values)).any()
    return not fractions and (k <= max(np.sqrt(n), min(3, n - 1)) or column.counts.min() >= 5)


def precedes_label(columns: list[Column], label: Column) -> bool:
    """Whether a table without names runs: identifier, label, measurements."""
    first, n = columns[0], len(label.rows)
    shape = len(columns) > 2 and columns[1] is label and first.at == 0 and not first.name
    return shape and first.whole and len(first.counts) == n > 2
