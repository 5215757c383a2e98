"""Where a table starts, and the names of its columns."""

import re
from collections import Counter
from itertools import chain, compress, takewhile
from typing import NamedTuple

from cvxclass.io.numerals import is_numeral
from cvxclass.io.text import clean, folded

NO_ROWS = "The file has no rows of data. Give it a row per sample."


class TableLayout(NamedTuple):
    """``names`` has an entry per column, empty where there is no name. Rows count from 1."""

    names: list[str]
    header_row: int | None = None
    first_row: int = 1
    #: Whether the header was found, and so may be mistaken, rather than stated.
    guessed: bool = False
    #: Whether the header has no cell above the first column, as R writes it.
    short_header: bool = False


def find_layout(
    head: dict[int, list[str]], header: int | None, label: str | int | None
) -> TableLayout:
    """The layout that the first rows of a table show. Rows above the header are titles."""
    numbers, rows = list(head), [list(map(clean, row)) for row in head.values()]
    if header and header is not True and numbers[:1] != [header]:
        raise ValueError(f"header={header} is an empty row. Rows count from 1.")
    if not rows:
        raise ValueError(NO_ROWS)
    widths = Counter(map(len, [row for row in rows if any(map(is_numeral, row))] or rows))
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    at, named = (0, True) if header else _start(rows, width, header is None, label)
    if named and at + 1 == len(rows):
        raise ValueError(NO_ROWS)
    if not named:
        if header is None and width > 1 and _counts_from_zero(rows[at]):
            raise names_or_data(numbers[at], "counts from 0, as pandas' column names do")
        return TableLayout([""] * width, None, numbers[at], header is None)
    if header is None and (count := _count_notes(rows[at + 1 :])):
        raise ValueError(
            f"Row {numbers[at + 1]} is unlike the rows below it in every column, so it may hold "
            f"units or types. Pass ignore_rows={numbers[at + 1 : at + 1 + count]} if so, or "
            f"header={numbers[at]} if it is data."
        )
    # numpy.savetxt writes the header as a comment.
    first, *names = rows[at]
    names = names if first == "#" and len(names) >= width else [first.removeprefix("# "), *names]
    short = len(names) == width - 1 > 1 and all(names)
    return TableLayout([""] * short + names, numbers[at], numbers[at + 1], header is None, short)


def names_or_data(row: int, cause: str) -> ValueError:
    """The refusal of a row that may be the header."""
    return ValueError(
        f"Row {row} {cause}, so it may hold column names or data. Pass header={row} for names, "
        f"header=False for data, or ignore_rows={row} for neither."
    )


def _count_notes(body: list[list[str]]) -> int:
    """How many rows at the top have no number, and no cell that comes again in its column."""

    def is_note(at: int) -> bool:
        row = body[at]
        return not any(map(is_numeral, row)) and all(compress(_unique(row, body[at + 1 :]), row))

    count = len(list(takewhile(is_note, range(4 if len(body) >= 10 else 0))))
    # If every row is so, the table is one of free text.
    return count if count < 4 else 0


def _unique(row: list[str], below: list[list[str]]) -> list[bool]:
    """For each cell, whether it differs from all those below it."""
    return [all(other[at : at + 1] != [cell] for other in below) for at, cell in enumerate(row)]


def _start(rows: list[list[str]], width: int, seek: bool, label: object) -> tuple[int, bool]:
    """The position of the table's first row, and whether that holds names."""
    full = (at for at, row in enumerate(rows) if _is_table_row(row, width))
    start = next(full, 0)
    if seek and _holds_names(rows[start], rows[start + 1 :], label):
        return start, True
    # With no header of the table's width, only what is plainly a title can be passed over.
    for at, row in reversed(list(enumerate(rows[:start]))):
        first, *others = list(filter(None, row)) or [""]
        comment = re.match("#( |$)", first) and (first, len(others)) != ("#", width)
        if not comment and (others or is_numeral(re.split("[,;\t|]", first)[0])):
            if seek and not any(map(is_numeral, row)):
                return at, True
            start = at
    return start, False


def _is_table_row(row: list[str], width: int) -> bool:
    if row[0] == "#" and any(map(is_numeral, row)):
        return False
    # A row of numbers is never a title, whatever its length.
    return len(row) == width or sum(map(is_numeral, row)) > max(2, len(row) / 2)


def _holds_names(row: list[str], below: list[list[str]], label: object) -> bool:
    if not (numbers := list(filter(is_numeral, row))):
        # In a table of words, a row of data is one whose words all come again.
        return any(map(is_numeral, chain(*below))) or any(_unique(row, below))
    unique = _unique(row, below)
    words = [at for at, cell in enumerate(row) if cell and not is_numeral(cell)]
    if any(unique[at] and folded(row[at]) == folded(str(label or "")) for at in words):
        return True
    enough = len(numbers) >= (4 - bool(words) if row[0] else 2)
    return enough and _counts_from_zero(numbers) and all(unique[at] for at in words or [-1])


def _counts_from_zero(cells: list[str]) -> bool:
    return cells == [str(count) for count in range(len(cells))]
