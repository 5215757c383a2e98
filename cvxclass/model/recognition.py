"""From a statement to its reading and, where every term is in the table, its composite form."""

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from cvxclass.data import Data
from cvxclass.model.meaning import require_rows_aligned
from cvxclass.model.reader import read
from cvxclass.model.reading import Reading, Unreadable
from cvxclass.model.translation import Translation, translate
from cvxclass.model.transposition import Transposition, is_transposed, transpose
from cvxclass.program import Program


@dataclass(frozen=True, eq=False)
class Recognised:
    """A program and its reading, with its composite ``form`` or else the ``obstacle`` to one."""

    program: Program
    data: Data
    reading: Reading
    form: Translation | Transposition | None
    obstacle: str | None


def recognise(program: Program, data: Data) -> Recognised:
    """Read a convex program that was stated on ``data``, whose space may be centred."""
    require_rows_aligned(program, data.n)
    reading = read(program, data)
    try:
        form = (transpose if is_transposed(reading) else translate)(reading, data)
    except Unreadable as obstacle:
        return Recognised(program, data, reading, None, str(obstacle))
    return Recognised(program, data, reading, form, None)


def with_symbol(data: Data, spare: int = 1) -> Data:
    """The rows with a symbol for X, which has that many coordinates more than there are classes."""
    from cvxclass.model.coordinates import Coordinates

    return dataclasses.replace(data, substitute=Coordinates(data.n, len(data.classes) + spare))


def recognise_on_symbol(state: Callable[[Data], Program], data: Data) -> Recognised | None:
    """Read a kernel problem without computing coordinates. None if the statement needs them."""
    try:
        with warnings.catch_warnings(action="error"):
            program = state(symbolic := with_symbol(data))
        return recognise(program, symbolic)
    except Exception:  # Whatever the fault, the statement on real coordinates will meet it again.
        return None
