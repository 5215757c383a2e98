"""The size limits of data files, each checked before the memory is taken."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import IO

from cvxclass.core.arrays import MAX_SPARSE_COLUMNS
from cvxclass.core.errors import TooLarge

MB = 1_000_000
FILE_BYTES = 500 * MB
ARRAY_BYTES = 2000 * MB
WORKBOOK_BYTES = 200 * MB
SHEET_CELLS = 20_000_000
TABLE_COLUMNS = 1_000_000
#: As many as the largest file can hold. Reading takes about 35 bytes a cell.
TABLE_CELLS = FILE_BYTES // 2
SPARSE_COLUMNS = MAX_SPARSE_COLUMNS
#: Whole numbers from here on share a float with their neighbours.
EXACT_WHOLE = 2.0**53
_READ_PART = "Save a part of the data, or load it yourself and pass the arrays."


def require_within(limit: int, size: int, what: str, remedy: str = _READ_PART) -> None:
    """Refuse a size past its limit. ``what`` has a ``{}`` for the size."""
    if size > limit:
        raise TooLarge(f"{what.format(f'{size:,}')}, and the limit is {limit:,}. {remedy}")


def require_table(rows: int, columns: int) -> None:
    """Refuse a table that is too wide, or too large as a matrix of floats."""
    require_within(TABLE_COLUMNS, columns, "A row has {} cells")
    require_within(TABLE_CELLS, rows * columns, "The table spans {} cells")


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The content of a file or a pipe."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        require_within(FILE_BYTES, size, "The file has {} bytes")
        return read_rest(file, size)


def read_rest(file: IO[bytes], size: int = 0) -> bytes:
    """All of a stream. A pipe or a compressed file does not tell its ``size`` in advance."""
    parts = [file.read(size)]
    while part := file.read(MB):
        size += len(part)
        require_within(FILE_BYTES, size, "The input has at least {} bytes")
        parts.append(part)
    return b"".join(parts)


@contextmanager
def unpacking(kind: str, remedy: str = "Save or copy it again") -> Iterator[None]:
    """Report damage in one line. Archive and XML readers raise errors of a dozen types for it."""
    try:
        yield
    except (TooLarge, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        raise ValueError(f"The file is not a readable {kind} ({cause!r}). {remedy}.") from error


def open_archive(content: bytes) -> zipfile.ZipFile:
    """A zip archive whose members can be unpacked a little at a time."""
    with unpacking(".xlsx or .npz archive"):
        archive = zipfile.ZipFile(BytesIO(content))
        methods = {member.compress_type for member in archive.infolist()}
        if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("its compression is not one that Excel or NumPy writes")
    return archive
