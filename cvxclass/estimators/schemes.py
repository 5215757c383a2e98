"""Ways to make one classifier of many classes out of binary ones.

A scheme names the binary problems and turns their decision values into a score per class. The
prediction is always the class with the highest score.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import MAX_DENSE_ENTRIES, Floats, Indices
from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.core.parameters import require_choice
from cvxclass.kernels.standard import Linear


class OneAgainstOne:
    """A problem per pair of classes. The score is the votes won, with ties broken by confidence."""

    name = "ovo"

    def __init__(self, k: int) -> None:
        self.k = k

    @cached_property
    def pairs(self) -> tuple[Indices, Indices]:
        """The earlier and the later class of each problem, in scikit-learn's order."""
        first, second = np.nonzero(np.arange(self.k)[:, None] < np.arange(self.k))
        return first, second

    @cached_property
    def sides(self) -> Any:
        """For each problem and class: -1, +1, or 0 if the class takes no part."""
        unit = np.eye(self.k, dtype=np.int8)
        return unit[self.pairs[1]] - unit[self.pairs[0]]

    def rows_of(self, data: Data, p: int) -> Data:
        """The rows of one problem."""
        return data if self.k == 2 else data.pair(self.pairs[0][p], self.pairs[1][p])

    def describe(self, classes: Any, p: int) -> str:
        return f"{classes[self.pairs[0][p]]} against {classes[self.pairs[1][p]]}"

    def scores(self, values: Floats) -> Floats:
        sides = self._sparse_sides
        confidence = values @ sides
        # Class c is the earlier of k - 1 - c pairs, each of which it wins unless f > 0.
        votes = (values > 0).astype(float) @ sides + np.arange(self.k)[::-1]
        return votes + confidence / (3 * (np.abs(confidence) + 1))

    def clear_winner(self, values: Floats, error: Floats) -> Indices:
        """The class that wins whatever errors of this size do, or -1."""
        if self.k == 2:
            return np.where(np.abs(values) > error, values > 0, -1)[:, 0]
        won = (np.sign(values) * (np.abs(values) > error)) @ self._sparse_sides
        return np.where(won.max(axis=1) == self.k - 1, won.argmax(axis=1), -1)

    @cached_property
    def _sparse_sides(self) -> Any:
        return sp.csr_array(self.sides, dtype=float) if self.k > 50 else self.sides.astype(float)


class Tournament(OneAgainstOne):
    """The same problems, played bottom-up, so that a row needs k - 1 evaluations.

    Classes enter in sorted order. In each round the first meets the second, the third the fourth,
    and so on; an odd one out goes through. A class's score is the rounds that it survives.
    """

    name = "tournament"

    def play(self, evaluate: Callable[[int, Indices], Floats], n: int) -> Floats:
        """The scores of n rows. ``evaluate(p, rows)`` gives one problem's f on some of them."""
        problem = np.zeros((self.k, self.k), np.intp)
        problem[self.pairs] = np.arange(len(self.sides))
        scores, every_row = np.zeros((n, self.k)), np.arange(n)
        survivors = [np.full(n, c) for c in range(self.k)]
        while len(survivors) > 1:
            winners = []
            for left, right in zip(survivors[::2], survivors[1::2], strict=False):
                winner = left.copy()
                for first, second in product(np.unique(left), np.unique(right)):
                    if len(rows := np.flatnonzero((left == first) & (right == second))):
                        winner[rows[evaluate(problem[first, second], rows) > 0]] = second
                winners.append(winner)
            survivors = winners + survivors[2 * len(winners) :]
            for survivor in survivors:
                scores[every_row, survivor] += 1
        return scores


class OneAgainstRest(OneAgainstOne):
    """A problem per class, against all the others. The score is its decision value."""

    name = "ovr"

    @cached_property
    def sides(self) -> Any:
        return 2 * np.eye(self.k, dtype=np.int8) - 1

    def rows_of(self, data: Data, p: int) -> Data:
        return data.against_rest(p)

    def describe(self, classes: Any, p: int) -> str:
        return f"the rest against {classes[p]}"

    def scores(self, values: Floats) -> Floats:
        return values

    def clear_winner(self, values: Floats, error: Floats) -> Indices:
        contenders = values + error >= (values - error).max(axis=1, keepdims=True)
        return np.where(contenders.sum(axis=1) == 1, contenders.argmax(axis=1), -1)


class Jointly(OneAgainstRest):
    """One problem that takes all classes and scores each itself."""

    name = "joint"

    @cached_property
    def sides(self) -> Any:
        return np.ones((1, self.k), np.int8)

    def rows_of(self, data: Data, p: int) -> Data:
        return data


Scheme = OneAgainstOne
SCHEMES = {scheme.name: scheme for scheme in (OneAgainstOne, OneAgainstRest, Tournament)}
#: The most binary problems in one fit: all pairs of 500 classes.
MAX_PROBLEMS = 124_750
#: The most rows, summed over a fit's problems. Each takes about 150 bytes.
MAX_PROBLEM_ROWS = 50_000_000


def choose_scheme(name: str, data: Data) -> Scheme:
    """The scheme of this name for the data's classes. Two make one problem in any scheme."""
    require_choice("multiclass", name, tuple(SCHEMES))
    k, rest = len(data.classes), name == "ovr"
    if k == 2:
        return OneAgainstOne(2)
    problems, rows = (k, k * data.n) if rest else (k * (k - 1) // 2, (k - 1) * data.n)
    other = "Use fewer classes" if rest else 'Use multiclass="ovr" or fewer classes'
    if problems > MAX_PROBLEMS:
        raise TooLarge(
            f"{k:,} classes make {problems:,} problems, past the limit of {MAX_PROBLEMS:,}. "
            f"{other}, and check that y holds classes and not measurements."
        )
    if rows > MAX_PROBLEM_ROWS:
        raise TooLarge(
            f"The {problems:,} problems have {rows:,} rows between them, past the limit of "
            f"{MAX_PROBLEM_ROWS:,}. Use fewer rows or fewer classes."
        )
    if (
        type(data.kernel) is Linear
        and problems * (d := data.samples.inputs.shape[1]) > MAX_DENSE_ENTRIES
    ):
        raise TooLarge(
            f"A w for each of {problems:,} problems takes {problems * d:,} numbers, past the "
            f"limit of {MAX_DENSE_ENTRIES:,}. {other}, or drop the empty columns."
        )
    return SCHEMES[name](k)
