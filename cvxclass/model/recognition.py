"""From a statement to its reading and, where every term is in the table, its composite form."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.model.reader import read
from cvxclass.model.reading import Reading, Unreadable
from cvxclass.model.score import Score, Unclear, find_score
from cvxclass.model.translation import Translation, translate
from cvxclass.model.transposition import Transposition, is_transposed, transpose


@dataclass(frozen=True, eq=False)
class Recognised:
    """A convex program and the rows that it was stated on, whose space may be centred."""

    program: Program
    data: Data

    @cached_property
    def reading(self) -> Reading:
        with np.errstate(all="ignore"):
            return read(self.program, self.data)

    @cached_property
    def _translated(self) -> Translation | Transposition | str:
        try:
            with np.errstate(all="ignore"):
                rewrite = transpose if is_transposed(self.reading) else translate
                return rewrite(self.reading, self.data)
        except Unreadable as obstacle:
            return str(obstacle)

    @property
    def form(self) -> Translation | Transposition | None:
        """The composite form, with the way back from it."""
        return None if isinstance(self._translated, str) else self._translated

    @property
    def obstacle(self) -> str | None:
        """Why there is no composite form."""
        return self._translated if isinstance(self._translated, str) else None

    @cached_property
    def score(self) -> Score | Unclear | None:
        return find_score(self.reading, self.data)


def recognise_on_symbol(state: Callable[[Data], Program], data: Data) -> Recognised | None:
    """Read a kernel problem without computing coordinates. None if the statement needs them."""
    from cvxclass.model.coordinates import Coordinates

    # Any number of coordinates will do that leaves room for a direction per score.
    symbolic = data.unread(Coordinates(data.n, len(data.classes) + 1))
    try:
        with warnings.catch_warnings(action="error"):
            program = state(symbolic)
        found = Recognised(program, symbolic)
        return found if found.reading else None
    except Exception:  # Whatever the fault, the statement on real coordinates will meet it again.
        return None
