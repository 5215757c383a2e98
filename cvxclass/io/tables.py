"""From a table's cells to features and labels, with a summary of what was used."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cvxclass.io import limits, roles
from cvxclass.io.columns import Cells, Column, find_columns
from cvxclass.io.layout import Layout, names_or_data
from cvxclass.io.numerals import Numerals, is_numeral
from cvxclass.io.text import listed, shown

#: A text column with more values than this is more likely free text than categories.
MAX_CATEGORIES = 50


class Table(NamedTuple):
    """``choices`` are the options that select the same label and features again."""

    X: Any
    y: Any
    summary: list[str]
    choices: dict[str, Any]


def read_table(
    cells: Cells,
    trained_on: Collection[str] | int = (),
    *,
    label: str | int | None = None,
    ignore: Sequence[str | int] = (),
    keep: Sequence[str | int] = (),
    drop_missing: bool = False,
    text_labels: bool = False,
) -> Table:
    """Give each column its role. ``trained_on`` names, or counts, a saved solution's features."""
    layout, numerals, everything = cells.layout, cells.numerals, cells.columns()
    ignored = set(find_columns("ignore", ignore, layout.names))
    kept = set(find_columns("keep", keep, layout.names))
    columns = [column for column in everything if column.at not in ignored]
    known = set() if isinstance(trained_on, int) else set(trained_on)
    chosen = {column for column in columns if column.at in kept or column.title in known}
    # In a table of x and y, x may well count the rows.
    only = {column for column in columns if len(columns) == 2 and roles.plainly_named(column)}
    trusted = set(columns) if len(columns) - 1 == trained_on else chosen | only
    target = None if label is None else _given_label(label, columns, layout)

    left_out = {column: "ignored" for column in everything if column.at in ignored}
    for column in set(columns) - trusted - {target}:
        if reason := roles.identifier(column, layout):
            left_out[column] = reason
    columns = [column for column in columns if column not in left_out]
    if len(columns) < 2:
        raise ValueError(
            f"Row {layout.first_row} has fewer than two columns to read, and a table needs a "
            "feature and a label. Add the column, keep an identifier with keep=COLUMN, or name "
            "the separator of a text file: delimiter=';'."
        )
    if layout.guessed and layout.header_row is None:
        _confirm_no_names(layout, columns)
    target = target or roles.choose_label([c for c in columns if c not in chosen] or columns)
    if columns[0] not in trusted and roles.precedes_label(columns, target):
        left_out[columns.pop(0)] = "names the rows"
    target.spell(cells.written([target.at]).loc[target.rows, target.at], numerals, text_labels)
    if layout.guessed:
        _confirm_header(layout, target)

    features, faults = [column for column in columns if column is not target], {}
    for column in features:
        if column.at in kept and (column.categorical or column.unread.any()):
            column.spell(cells.frame.loc[column.rows, column.at], numerals, as_written=True)
        doubt = None if column in trusted else roles.doubt(column, layout)
        if fault := _fault(column, column.at in kept, doubt, numerals):
            faults[column] = fault
    gaps = [column for column in columns if column.missing.any() and column not in faults]
    if faults or (gaps and not drop_missing):
        parts = [_faults_message(faults, ignored, layout)] if faults else []
        parts += [_gaps_message(gaps, target)] if gaps and not drop_missing else []
        raise ValueError(" ".join(parts))

    complete = ~np.logical_or.reduce([column.missing for column in columns])
    if not complete.any():
        raise ValueError("Every row has a missing cell. Leave columns out with ignore=COLUMN.")
    dropped = target.rows[~complete]
    for column in everything:
        column.select(complete)
    left_out = {column: left_out[column] for column in everything if column in left_out}
    X = _features(features, _index(left_out))
    y = pd.Series(_labels(target, numerals, text_labels), X.index, name=target.title)
    choices = {"label": target.at + 1, "ignore": [column.at + 1 for column in left_out]}
    return Table(X, y, _summary(target, features, left_out, dropped), choices)


def _given_label(label: str | int, columns: list[Column], layout: Layout) -> Column:
    (at,) = find_columns("label", [label], layout.names)
    for column in columns:
        if column.at == at:
            return column
    raise ValueError(f"label={label!r} is an empty or ignored column. Choose another.")


def _confirm_no_names(layout: Layout, columns: list[Column]) -> None:
    for column in columns:
        if len(column.rows) > 2 and column.unread[0] and not column.unread[1:].any():
            raise names_or_data(layout.first_row, f"has {shown(column.cell(0))} above numbers")


def _confirm_header(layout: Layout, target: Column) -> None:
    """Refuse a first row that the labels show could be either names or data."""
    if layout.header_row is None:
        first, others = target.cell(0), len(target.counts) - 1
        alone = not target.missing[0] and np.count_nonzero(target.codes) == len(target.rows) - 1
        # A number stands out only where the other labels repeat; a word does so sooner.
        many = len(target.rows) > 2 * max(others, 2)
        if alone and (many or (others > 1 and not is_numeral(first))):
            raise names_or_data(layout.first_row, f"alone has the label {shown(first)}")
    elif target.name and target.name in target.words:
        raise names_or_data(layout.header_row, f"has {shown(target.name)}, which is also a label")


def _fault(column: Column, kept: bool, doubt: str | None, numerals: Numerals) -> str | None:
    """What keeps the column from being a feature, apart from missing cells."""
    k, n = len(column.counts), len(column.rows)
    few = k <= 2 or k <= min(MAX_CATEGORIES, max(n / 2, min(5, n - 1)))
    keep = f"keep={column.at + 1}"
    if column.categorical and not (kept or few):
        return f"C{str(column)[1:]} has {k:,} different texts; {keep} makes each a feature."
    if column.categorical:
        alike = None if kept else column.lookalike()
        return alike and f"{alike} Spell them alike, or pass {keep} to tell them apart."
    if (unread := column.unread).any():
        cell = column.cell(unread.argmax())
        offer = f" With {keep}, each value is a category." * (few and not is_numeral(cell))
        return f"{column.place(unread)}: {numerals.fault(cell)}{offer}"
    return doubt and f"C{str(column)[1:]} {doubt}, so it may be an identifier; {keep} uses it."


def _faults_message(faults: dict[Column, str], ignored: set[int], layout: Layout) -> str:
    numbers = sorted(at + 1 for at in ignored | {column.at for column in faults})
    columns = numbers[0] if len(numbers) == 1 else numbers if len(numbers) < 100 else "COLUMNS"
    these = "this column" if len(faults) == 1 else "these columns"
    message = f"{listed(faults.values(), str, ' ')} To leave {these} out, pass ignore={columns}."
    if layout.guessed and any(not column.categorical and column.unread[0] for column in faults):
        message += " If the column names are in that row or a later one, pass header=ROW."
    return message


def _gaps_message(gaps: list[Column], target: Column) -> str:
    missing = np.logical_or.reduce([column.missing for column in gaps])
    places = listed(
        gaps,
        lambda c: f"{c.missing.sum():,} in {c}, first in row {c.rows[c.missing.argmax()]}",
        "; ",
    )
    return (
        f"Cells are missing in {missing.sum():,} of {len(missing):,} rows: {places}. Fill them in, "
        "drop those rows with drop_missing=True, or leave columns out with ignore=COLUMN."
    ) + " With text_labels=True, NA or ? is a class." * bool((target.missing > target.empty).any())


def _categories(column: Column) -> dict[str, int]:
    """The values that get an indicator. Of two, the second says it all."""
    levels = sorted(column.levels().items())
    return dict(levels[1:] if len(levels) == 2 else levels)


def _features(features: list[Column], index: pd.Index | None) -> pd.DataFrame:
    names, parts = [], []
    coded = {column: _categories(column) for column in features if column.categorical}
    width = len(features) + sum(len(categories) - 1 for categories in coded.values())
    limits.require_table(len(features[0].rows), width)
    for column in features:
        if column in coded:
            names += [f"{column.title}={word}" for word in coded[column]]
            parts += [column.codes == code for code in coded[column].values()]
        else:
            names.append(column.title)
            parts.append(column.values)
    return pd.DataFrame(np.stack(parts, axis=1, dtype=float), index, names, copy=False)


def _index(left_out: dict[Column, str]) -> pd.Index | None:
    """The row names that pandas and R write in a first column without a name."""
    for column, reason in left_out.items():
        if reason != "ignored" and re.fullmatch("(Unnamed: 0)?", column.name):
            if column.whole and (abs(column.values) < limits.EXACT_WHOLE).all():
                return pd.Index(column.values.astype(np.int64))
            return pd.Index(map(column.cell, range(len(column.rows))))
    return None


def _labels(column: Column, numerals: Numerals, as_text: bool) -> np.ndarray:
    """Numbers stay numbers, text stays text, and no two spellings merge."""
    words = list(column.levels())
    exact = all(abs(numerals.value(word)) < limits.EXACT_WHOLE for word in words)
    # A code such as 01 or 007 is text.
    numeric = exact and not as_text and not any(re.match(r"[+-]?0\d", word) for word in words)
    if not as_text and (alike := column.lookalike(*[numerals.value] * numeric)):
        raise ValueError(
            f"{alike} Spell them alike, or pass text_labels=True to take every label as written."
        )
    if not numeric:
        return np.array(column.words, dtype=object)[column.codes]
    whole = all(word.lstrip("+-−").isdecimal() for word in words)
    return column.values.astype(np.int64 if whole else float)


def _described(column: Column) -> str:
    name = shown(column.name) if column.name else column.title
    if not column.categorical:
        return name
    first, *others = _categories(column)
    return f"{name} ({len(others) + 1} indicators)" if others else f"{name} (1 for {shown(first)})"


def _summary(
    target: Column, features: list[Column], left_out: dict[Column, str], dropped: Any
) -> list[str]:
    n, others = len(target.rows), [f"{column}, {reason}" for column, reason in left_out.items()]
    if len(dropped):
        others.append(f"row{'s' * (len(dropped) > 1)} {listed(dropped, str)}, with missing cells")
    return [
        f"Label: {target}.",
        f"Features: {listed(features, _described)}.",
        f"Rows: {n:,} of {n + len(dropped):,}.",
        f"Left out: {'; '.join(others) or 'nothing'}.",
    ]
