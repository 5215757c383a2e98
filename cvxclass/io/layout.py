"""Where a table starts, and the names of its columns."""

import re
from collections import Counter
from typing import NamedTuple

from cvxclass.io.numerals import is_numeral
from cvxclass.io.text import clean, folded

# The number that an editor or a spreadsheet shows for a row, and its cells.
Row = tuple[int, list[str]]


class Layout(NamedTuple):
    """``names`` has an entry per column, empty where there is no name."""

    names: list[str]
    header_row: int | None = None
    first_row: int = 1
    #: Whether the header was found, and so may be mistaken, rather than stated.
    guessed: bool = False
    #: Whether the header has no cell above the first column, as R writes it.
    short_header: bool = False


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def find_layout(head: list[Row], header: int | None, label: str | int | None) -> Layout:
    """The layout that the first rows of a table show."""
    filled = [row for row in head if row[0] >= (header or 0) and extent(row[1])]
    heading, body = _split(filled, header, label)
    if not body:
        raise ValueError("The file has no rows of data. Give it a row per sample.")
    width, first_row = _usual_width(body), body[0][0]
    if heading is None:
        if header is None and width > 1 and _counts_from_zero(body[0][1][:width]):
            raise names_or_data(first_row, "counts from 0, as pandas' column names do")
        return Layout([""] * width, None, first_row, header is None)
    names = [clean(cell) for cell in heading[1][: extent(heading[1])]]
    if names[0].startswith("#"):
        # numpy.savetxt writes the header as a comment.
        bare = names[0] == "#" and len(names) > width
        names = names[1:] if bare else [names[0].removeprefix("# "), *names[1:]]
    short_header = len(names) == width - 1 and all(names) and len(names) > 1
    if len(names) + short_header < width:
        row = next(number for number, cells in body if extent(cells) == width)
        raise ValueError(
            f"Row {row} has {width} cells, but row {heading[0]} names only {len(names)}. "
            "Name every column, put quotes around cells that hold the delimiter, or delete "
            f"row {heading[0]} if it is a title."
        )
    return Layout([""] * short_header + names, heading[0], first_row, header is None, short_header)


def names_or_data(row: int, cause: str) -> ValueError:
    """The refusal of a row that may be the header."""
    return ValueError(
        f"Row {row} {cause}, so it may hold column names or data. "
        f"Pass header={row} for names or header=False for data."
    )


def _usual_width(rows: list[Row]) -> int:
    """The commonest extent among rows with numbers in them; of equally common ones, the largest."""
    widths = Counter(extent(cells) for _, cells in rows if any(map(is_numeral, cells)))
    widths = widths or Counter(extent(cells) for _, cells in rows)
    return max(widths, key=lambda width: (width > 1, widths[width], width))


def _split(
    head: list[Row], header: int | None, label: str | int | None
) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows below it. Rows above it are titles."""
    if not head:
        return None, []
    if header:
        if header is not True and head[0][0] != header:
            raise ValueError(f"header={header} is an empty row. Rows count from 1.")
        return head[0], head[1:]
    width = _usual_width(head)
    start = next((at for at, (_, cells) in enumerate(head) if _is_table_row(cells, width)), 0)
    if header is None and _holds_names(head[start][1], head[start + 1 :], label):
        return head[start], head[start + 1 :]
    # With no header of the table's width, only what is plainly a title can be passed over.
    for at in reversed(range(start)):
        cells = head[at][1]
        commented_names = header is None and cells[0] == "#" and extent(cells) == width + 1
        if commented_names or not _is_title(cells):
            if header is None and not any(map(is_numeral, cells)):
                return head[at], head[at + 1 :]
            start = at
    return None, head[start:]


def _is_table_row(cells: list[str], width: int) -> bool:
    if cells[0] == "#" and any(map(is_numeral, cells)):
        return False
    # A row of numbers is never a title, whatever its length.
    return extent(cells) == width or sum(map(is_numeral, cells)) > max(2, extent(cells) / 2)


def _is_title(cells: list[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    comment = filled[0] == "#" or filled[0].startswith("# ")
    return comment or (len(filled) == 1 and not is_numeral(re.split("[,;\t|]", filled[0])[0]))


def _holds_names(cells: list[str], below: list[Row], label: str | int | None) -> bool:
    def stands_alone(at: int) -> bool:
        return all(cells[at : at + 1] != other[at : at + 1] for _, other in below)

    numbers = [cell.strip() for cell in cells if is_numeral(cell)]
    if not numbers:
        # In a table of words, a row of data is one whose words all come again.
        return any(map(stands_alone, range(extent(cells)))) or any(
            any(map(is_numeral, other)) for _, other in below
        )
    words = [at for at, cell in enumerate(cells) if cell.strip() and not is_numeral(cell)]
    wanted = folded(label) if isinstance(label, str) else None
    if any(folded(cells[at]) == wanted and stands_alone(at) for at in words):
        return True
    counting = _counts_from_zero(numbers)
    enough = len(numbers) >= (2 if not cells[0].strip() else 4 - bool(words))
    return counting and enough and all(map(stands_alone, words or [extent(cells) - 1]))


def _counts_from_zero(cells: list[str]) -> bool:
    """Whether these are the names that pandas gives the columns of an array."""
    return cells == [str(count) for count in range(len(cells))]
