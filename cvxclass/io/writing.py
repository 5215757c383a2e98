"""Writing a file: whole or not at all, and never over a file of another kind."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

#: Enough of a file's start to tell its kind.
START_BYTES = 1000


class FileKind(NamedTuple):
    """A kind of file that this library writes, and a pattern for how every such file starts."""

    name: str
    start: bytes


def require_replaceable(path: str | os.PathLike[str], kind: FileKind) -> None:
    """Refuse a path unless it can be written and is free, empty or a file of this kind."""
    target, name = Path(os.path.realpath(path)), os.fspath(path)
    if target.exists():
        if not target.is_file():
            raise ValueError(f"{name!r} is not a regular file. Give the path of a file.")
        with open(path, "rb") as file:
            start = file.read(START_BYTES)
        if start and not re.match(kind.start, start, re.DOTALL):
            raise ValueError(
                f"{name!r} exists and is not {kind.name}, so its content would be lost. Name "
                "another file to write, or remove that one first."
            )
    if not target.parent.is_dir():
        raise FileNotFoundError(2, "The folder does not exist", os.fspath(target.parent))
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(13, "The folder is read-only", os.fspath(target.parent))


@contextmanager
def replacing(path: str | os.PathLike[str], kind: FileKind) -> Iterator[IO[bytes]]:
    """A new file that takes the path's place once it is complete, and otherwise vanishes."""
    require_replaceable(path, kind)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".cvxclass-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                # Support vectors are training rows, so a private file must stay private.
                temporary.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
