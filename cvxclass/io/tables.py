"""From a table's cells to features and labels, with a summary of what was used."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cvxclass.io import limits, roles
from cvxclass.io.columns import Cells, Column, find_columns
from cvxclass.io.layout import TableLayout, names_or_data
from cvxclass.io.numerals import Numerals, is_numeral
from cvxclass.io.text import listed, shown, unquoted

#: A text column with more values than this is more likely free text than categories.
MAX_CATEGORIES = 50
#: X, y, the lines of the summary, and the options that choose the same columns again.
Table = tuple[Any, Any, list[str], dict[str, Any]]


def read_table(
    table: Cells,
    trained_on: Collection[str] | int = (),
    label: str | int | None = None,
    ignore: Sequence[str | int] = (),
    keep: Sequence[str | int] = (),
    drop_missing: bool = False,
    text_labels: bool = False,
    ignore_rows: Sequence[int] = (),
) -> Table:
    """Give each column its role. ``trained_on`` names, or counts, a saved solution's features."""
    known = set() if isinstance(trained_on, int) else set(trained_on)
    names = [name if name in known else unquoted(name) for name in table.layout.names]
    table = table._replace(layout=table.layout._replace(names=names))
    frame, layout, numerals, written = table
    ignored = set(find_columns("ignore", ignore, layout.names))
    kept = set(find_columns("keep", keep, layout.names))
    columns = Column.all_of(table)
    out = {at: "is ignored" for at in columns if at in ignored}
    free = [at for at in columns if at not in ignored]
    chosen = kept | {at for at in free if columns[at].title in known}
    given = [] if label is None else find_columns("label", [label], layout.names)
    if set(given) - set(free):
        raise ValueError(f"label={label!r} is an empty or ignored column. Choose another.")
    doubts: dict[int, str] = {}
    open_to_doubt = set() if len(free) - 1 == trained_on else set(free) - chosen - set(given)
    for at in open_to_doubt:
        reason, certain = roles.identifier(columns[at], layout, alone=len(free) == 2)
        (out if reason and certain else doubts)[at] = reason
    if len(used := [columns[at] for at in free if at not in out]) < 2:
        raise ValueError(
            f"Row {layout.first_row} has fewer than two columns to read, and a table needs a "
            "feature and a label. Add the column, keep an identifier with keep=COLUMN, or name "
            "the separator of a text file: delimiter=';'."
        )
    if layout.guessed and not layout.header_row and len(frame) > 2:
        words = [str(c.cells[0]) for c in used if c.unread[0] and not c.unread[1:].any()]
        if words:
            raise names_or_data(layout.first_row, f"has {shown(words[0])} above numbers")
    (at,) = given or [roles.choose_label([c for c in used if c.at not in chosen] or used).at]
    # The labels 1, 1.0 and 01 differ only as the file spells them.
    labels = written([at]).loc[frame.index] if frame[at].dtype.kind in "iuf" else frame
    target = Column(at, labels[at].astype(object), table, text_labels)
    _confirm_header(layout, target)
    # Published tables without a header often run: identifier, label, measurements.
    first = used[0]
    unnamed = (first.at, first.name, at) == (0, "", 1) and 0 in doubts and len(used) > 2
    if unnamed and first.whole and len(first.distinct) == len(frame) > 2:
        out[used.pop(0).at] = "names the rows"
    features = [
        Column(c.at, frame[c.at], table, as_written=True) if c.at in kept and c.unread.any() else c
        for c in used
        if c.at != at
    ]
    doubts = {at: f"{why}, so it may be an identifier" for at, why in doubts.items() if why}
    for c in features if len(features) > 1 else ():
        if c.at in open_to_doubt and roles.repeats_label(c, target):
            doubts[c.at] = f"gives away the label, {target}"
    faults = {c.at: _fault(c, c.at in kept, doubts.get(c.at), numerals) for c in features}
    faults = {at: fault for at, fault in faults.items() if fault}
    gaps = [c for c in (*features, target) if c.missing.any() and c.at not in faults]
    rows = ~np.logical_or.reduce([target.missing, *(column.missing for column in gaps)])
    message = _faults_message(faults, ignored) if faults else ""
    if gaps and not (drop_missing and rows.any()):
        message += _gaps_message(gaps, rows, target)
    if message:
        raise ValueError(message.strip())
    X = _features(features, rows)
    for column in (columns[at] for at in sorted(out.keys() - ignored)[:1]):
        if column.name in ("", "Unnamed: 0"):
            whole = column.whole and (abs(column.values) < limits.EXACT_WHOLE).all()
            X.index = (column.values.astype(np.int64) if whole else column.cells)[rows]
    y = pd.Series(_labels(target, numerals, text_labels, rows), X.index, name=target.title)
    others = [f"{columns[at]}, which {out[at]}" for at in sorted(out)]
    if ignore_rows:
        others.append(f"as ignored, {listed(ignore_rows, 'row {}'.format)}")
    if gaps:
        others.append(f"for missing cells, {listed(frame.index[~rows], 'row {}'.format)}")
    lines = summary(str(target), listed(X.columns), len(X), len(frame), "; ".join(others))
    return X, y, lines, {"label": at + 1, "ignore": [at + 1 for at in sorted(out)]}


def summary(label: str, features: str, used: int, rows: int, others: str = "") -> list[str]:
    """Which label, features and rows were used, and what was left out."""
    count, others = f"Rows: {used:,} of {rows:,}.", f"Left out: {others or 'nothing'}."
    return [f"Label: {label}.", f"Features: {features}.", count, others]


def _confirm_header(layout: TableLayout, target: Column) -> None:
    """Refuse a first row that the labels show could be either names or data."""
    first, n, others = str(target.cells[0]), len(target.cells), len(target.distinct) - 1
    if layout.guessed and layout.header_row and target.name in list(target.distinct):
        raise names_or_data(layout.header_row, f"has {shown(target.name)}, which is also a label")
    alone = not (layout.header_row or target.missing[0] or first in target.cells[1:])
    # A number stands out only where the other labels repeat; a word does so sooner.
    if (
        layout.guessed
        and alone
        and (n > 2 * max(others, 2) or (others > 1 and not is_numeral(first)))
    ):
        raise names_or_data(layout.first_row, f"alone has the label {shown(first)}")


def _fault(column: Column, kept: bool, doubt: str | None, numerals: Numerals) -> str | None:
    """What keeps the column from being a feature, apart from missing cells."""
    if not (column.categorical or column.unread.any() or doubt):
        return None
    k, n, keep = len(column.distinct), len(column.rows), f"keep={column.at + 1}"
    few, subject = k <= max(2, min(MAX_CATEGORIES, n / 2), min(5, n - 1)), f"C{str(column)[1:]}"
    if column.categorical and not (kept or few):
        return f"{subject} has {k:,} different texts; {keep} makes each a feature."
    if doubt and (column.categorical or not column.unread.any()):
        return f"{subject} {doubt}; {keep} uses it."
    if column.categorical:
        alike = None if kept else column.lookalike()
        return alike and f"{alike} Spell them alike, or pass {keep} to tell them apart."
    unread = column.unread
    row, cell = column.rows[unread][0], str(column.cells[unread][0])
    offer = f" With {keep}, each value is a category." * (few and not is_numeral(cell))
    if unread[0] and not unread[1:].any():
        offer += f" If that row holds names, pass header=ROW; if units, ignore_rows={row}."
    elif unread[-1] and not unread[:-1].any():
        offer += " If that row holds totals or a note, leave it out with ignore_rows=ROW."
    return f"Row {row}, {column}: {numerals.fault(cell)}{offer}"


def _faults_message(faults: dict[int, Any], ignored: set[int]) -> str:
    numbers = sorted(at + 1 for at in ignored | faults.keys())
    columns = numbers[0] if len(numbers) == 1 else numbers if len(numbers) < 100 else "COLUMNS"
    these = "this column" if len(faults) == 1 else "these columns"
    return f"{listed(faults.values(), str, ' ')} To leave {these} out, pass ignore={columns}."


def _gaps_message(gaps: list[Column], complete: Any, target: Column) -> str:
    places = (f"{c.missing.sum():,} in {c}, first in row {c.rows[c.missing][0]}" for c in gaps)
    drop = " drop those rows with drop_missing=True," * bool(complete.any())
    return (
        f" Cells are missing in {(~complete).sum():,} of {len(complete):,} rows: "
        f"{listed(places, str, '; ')}. Fill them in,{drop} or "
        "leave columns out with ignore=COLUMN."
    ) + " With text_labels=True, NA or ? is a class." * any(target.cells[target.missing])


def _features(features: list[Column], rows: Any) -> pd.DataFrame:
    """A text column gives an indicator for each value. Of two values, the second says it all."""
    words = {c: sorted(set(c.cells[rows])) for c in features if c.categorical}
    limits.require_table(len(rows), len(features) + sum(map(len, words.values())))
    parts: list[tuple[str, Any]] = []
    for c in features:
        levels = words[c][len(words[c]) == 2 :] if c.categorical else []
        parts += [(f"{c.title}={w}", c.cells == w) for w in levels] or [(c.title, c.values)]
    values = np.array([part for _, part in parts], dtype=np.float64).T
    names = [name for name, _ in parts]
    return pd.DataFrame(values if rows.all() else values[rows], columns=names, copy=False)


def _labels(column: Column, numerals: Numerals, as_text: bool, rows: Any) -> Any:
    """Numbers stay numbers, text stays text, and no two spellings merge."""
    if as_text:
        return column.cells[rows]
    # A code such as 01 or 007 is text.
    numeric = all(
        abs(numerals.value(word)) < limits.EXACT_WHOLE and not re.match(r"[+-]?0\d", word)
        for word in column.distinct
    )
    if alike := column.lookalike(*[numerals.value] * numeric):
        raise ValueError(f"{alike} Spell them alike, or pass text_labels=True to tell them apart.")
    whole = all(word.lstrip("+-−").isdecimal() for word in column.distinct)
    return (
        column.values[rows].astype(np.int64 if whole else float) if numeric else column.cells[rows]
    )
