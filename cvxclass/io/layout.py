"""Where a table starts, and which part each of its columns plays."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from numbers import Integral

from cvxclass.io.labels import clean, folded
from cvxclass.io.numerals import is_numeral
from cvxclass.io.text import listed, shown

# The number that an editor or a spreadsheet shows for a row, and its cells.
Row = tuple[int, list[str]]
Column = str | int
# What pandas writes above row names, and above those of a file that it read and saved again.
_NO_NAME = re.compile(r"(Unnamed: 0(\.\d+)?)?")


@dataclass(frozen=True)
class Layout:
    """Positions count from 0. ``names`` has an entry per column, empty where there is no name."""

    header_row: int | None
    first_row: int
    names: list[str]
    label: int
    features: list[int]
    blank: list[int]
    row_names: int | None
    short_header: bool
    #: Whether a first row that was taken for data reads 0, 1, 2, ...
    first_row_counts: bool

    def place(self, row: int, column: int) -> str:
        """A cell's address, for the start of a message."""
        name = self.names[column] if column < len(self.names) else ""
        return f"Row {row}, column {column + 1}" + (f" ({shown(name)})" if name else "")


def extent(cells: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    # A sheet can be formatted out to its last column on thousands of empty rows.
    width = len(cells) if any(cells) else 0
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def find_layout(
    head: list[Row], header: int | None, label: Column | None, ignore: Sequence[Column]
) -> Layout:
    """The layout that the first filled rows of a table show."""
    heading, body = _split(head, header, label)
    if not body:
        raise ValueError("The file has no rows of data. Give it a row per sample.")
    names = [clean(cell) for cell in heading[1][: extent(heading[1])]] if heading else []
    width = _usual_width(body)
    if names and names[0].startswith("#"):
        # numpy.savetxt writes the header as a comment.
        bare = names[0] == "#" and len(names) > width
        names = names[1:] if bare else [names[0].removeprefix("# "), *names[1:]]
    # R writes no cell above its row names.
    short_header = len(names) == width - 1 and all(names) and len(names) > 1
    names = [""] * short_header + names
    if heading and len(names) < width:
        row = next(number for number, cells in body if extent(cells) == width)
        raise ValueError(
            f"Row {row} has {width} cells, but row {heading[0]} names only {len(names)}. "
            "Name every column, put quotes around cells that hold the delimiter, or delete "
            f"row {heading[0]} if it is a title."
        )
    names = names or [""] * width
    filled = {at for _, cells in body for at, cell in enumerate(cells) if cell.strip()}
    blank = {at for at, name in enumerate(names) if not name and at not in filled}
    ignored = {_find_column("ignore", column, names) for column in ignore}
    used = [at for at in range(len(names)) if at not in blank and at not in ignored]
    if len(used) < 2:
        raise ValueError(
            f"Row {body[0][0]} has fewer than two columns to read, and a table needs a feature "
            "and a label. Add the column, or name the separator of a text file: delimiter=';'."
        )
    chosen = used[-1] if label is None else _find_column("label", label, names)
    if chosen not in used:
        raise ValueError(f"label={label!r} is an empty or ignored column. Choose another.")
    features = [at for at in used if at != chosen]
    row_names = _row_names(heading[0], names, features) if heading else None
    features = [at for at in features if at != row_names]
    if not features:
        raise ValueError("The only column besides the labels has no name. Name it in the header.")
    return Layout(
        heading[0] if heading else None,
        body[0][0],
        names,
        chosen,
        features,
        sorted(blank - ignored),
        row_names,
        short_header,
        not heading and _counts_from_zero([cell.strip() for cell in body[0][1][:width]]),
    )


def _row_names(header_row: int, names: list[str], features: list[int]) -> int | None:
    """The column without a name that stands before all those with one."""
    margin = len(list(takewhile(_NO_NAME.fullmatch, names)))
    found = [at for at in features if at < margin]
    if len(found) > 1:
        raise ValueError(
            f"Row {header_row}, column {found[1] + 1} is a second column without a name, so it may "
            f"number the rows. Name it, or leave it out with ignore={found[1] + 1}."
        )
    return found[0] if found else None


def _usual_width(rows: list[Row]) -> int:
    """The commonest extent among rows with numbers in them; of equally common ones, the largest."""
    widths = Counter(extent(cells) for _, cells in rows if any(map(is_numeral, cells)))
    widths = widths or Counter(extent(cells) for _, cells in rows)
    return max(widths, key=lambda width: (width > 1, widths[width], width))


def _split(
    head: list[Row], header: int | None, label: Column | None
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


def _holds_names(cells: list[str], below: list[Row], label: Column | None) -> bool:
    numbers = [cell.strip() for cell in cells if is_numeral(cell)]
    if not numbers:
        return True

    def stands_alone(at: int) -> bool:
        return all(cells[at : at + 1] != other[at : at + 1] for _, other in below)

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


def _find_column(option: str, column: Column, names: list[str]) -> int:
    if isinstance(column, str):
        for spelling in (clean, folded):
            wanted = spelling(column)
            found = [at for at, name in enumerate(names) if name and spelling(name) == wanted]
            if len(found) == 1:
                return found[0]
            if found:
                raise ValueError(
                    f"Columns {found[0] + 1} and {found[1] + 1} are both named {shown(column)}. "
                    f"Pass the number of one: {option}={found[0] + 1}."
                )
        if not column.strip().removeprefix("-").isdecimal():
            known = f"The columns are {listed(names)}" if any(names) else "No header was found"
            raise ValueError(
                f"No column is named {shown(column)}. {known}. "
                f"Pass a name or a number from 1 to {len(names)} as {option}=COLUMN."
            )
    elif not isinstance(column, Integral) or isinstance(column, bool):
        raise ValueError(f"{option} takes a column's name or number, not {type(column).__name__}.")
    number = int(column)
    if not 1 <= abs(number) <= len(names):
        raise ValueError(
            f"{option}={number} is not a column. Columns count from 1 to {len(names)}, "
            "or from -1 for the last."
        )
    return number - 1 if number > 0 else len(names) + number
