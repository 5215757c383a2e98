"""A small set of whole numbers on which two formulations give different classifiers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cvxclass.analysis.same_classifier import ScoredSolution, difference
from cvxclass.analysis.sweep import WarmStarts, require_formulation
from cvxclass.core import threads
from cvxclass.core.errors import CvxclassError
from cvxclass.core.parameters import require_count
from cvxclass.engine.formulated import read_data
from cvxclass.solvers.options import Options

#: The least relative difference in decision values, and loss of objective, that count. A certified
#: gap is at most 1e-7, and a point lies within about its root of the optimum.
APART, WORSE = 1e-2, 1e-5
#: The most smaller cases that are tried.
MAX_SHRINKS = 200

Case = tuple[NDArray[np.int64], NDArray[np.int64]]


def counterexample(a: Any, b: Any, *, trials: int = 120, random_state: int = 0) -> Case | None:
    """A small ``(X, y)`` on which two formulations differ, or None if the search finds none.

    They differ if no positive multiple of either's classifier is optimal for the other, by far
    more than the certified gaps. A choice among equally good optima does not count, nor do rows on
    which one of them has no solution. The case is then shrunk: rows and features are dropped, and
    entries moved towards zero.

    Parameters
    ----------
    a, b
        Formulations that need only X and y.
    trials
        How many random cases to try, of up to 12 rows and 3 features.
    random_state
        The seed. The same seed gives the same answer.

    Examples
    --------
    >>> import cvxclass as cc
    >>> X, y = counterexample(cc.SoftMarginPrimal(), cc.SquaredHinge())
    >>> X.shape, cc.equivalent(cc.SoftMarginPrimal(), cc.SquaredHinge(), X, y).ok
    ((3, 1), False)
    """
    require_formulation("counterexample", a)
    require_formulation("counterexample", b)
    require_count("trials", trials)
    require_count("random_state", random_state, 0)
    pair, random = _Contenders(a, b), np.random.default_rng(random_state)
    with threads.cores(1):
        cases = (_drawn(random, k / trials, a.multiclass and b.multiclass) for k in range(trials))
        if (case := next(filter(pair.differ, cases), None)) is None:
            pair.require_compared()
            return None
        limit = len(pair.seen) + MAX_SHRINKS
        while smaller := next(
            (c for c in _smaller(*case) if len(pair.seen) < limit and pair.differ(c)), None
        ):
            case = smaller
    order = np.lexsort((*case[0].T[::-1], case[1]))
    return case[0][order], case[1][order]


class _Contenders:
    def __init__(self, a: Any, b: Any) -> None:
        self.forms, self.compared = (a, b), False
        self.seen: dict[tuple[bytes, bytes], bool] = {}
        self.obstacle = ""

    def differ(self, case: Case) -> bool:
        if (key := (case[0].tobytes(), case[1].tobytes())) not in self.seen:
            self.seen[key] = self._differ(*case)
        return self.seen[key]

    def _differ(self, X: Any, y: Any) -> bool:
        try:
            a, b = (
                ScoredSolution(WarmStarts(f, read_data(f, X, y), Options()).solve(f))
                for f in self.forms
            )
        except (CvxclassError, ValueError, IndexError) as error:
            # A statement may need more rows or features than this case has.
            self.obstacle = self.obstacle or str(error)
            return False
        # Where a function vanishes, rounding alone gives it a direction.
        if difference(a, b)[0] < APART or min(np.abs(s.f).max() for s in (a, b)) < 1e-6:
            self.compared = True
            return False
        for own, other in (a, b), (b, a):
            if (cost := own.cost_of(other.f)) is None and not own.unique:
                self.obstacle = (
                    f"The optimum of {own.solution.formulation!r} was not shown to be unique."
                )
                return False
            if cost is not None and cost[0] < WORSE:
                self.compared = True
                return False
        return True

    def require_compared(self) -> None:
        if not self.compared:
            raise ValueError(
                "The two formulations could be compared on none of the small cases. "
                f"{self.obstacle} Use cc.equivalent on data that suits them."
            )


def _drawn(random: np.random.Generator, progress: float, multiclass: bool) -> Case:
    """A case that tends to be larger, and to have larger entries, as the search goes on."""
    n, d = random.integers(3, 6 + int(8 * progress)), random.integers(1, 3 + (progress > 0.3))
    largest = random.choice([2, 3, 5, 9, 30][: 2 + int(4 * progress)])
    X = random.integers(-largest, largest + 1, (n, d))
    classes = np.array([0, 1, 2] if multiclass and random.random() < 0.5 else [-1, 1])
    y = np.r_[classes, random.choice(classes, n - len(classes))]
    if random.random() < 0.5:  # Separable, but for ties.
        y[np.argsort(X @ random.normal(size=d), kind="stable")] = np.sort(y)
    return X, y


def _smaller(X: Any, y: Any) -> Iterator[Case]:
    """Cases with fewer features, fewer rows, or smaller entries."""
    n, d = X.shape
    for column in range(d if d > 1 else 0):
        yield np.delete(X, column, axis=1), y
    for row in range(n):
        if len(set(labels := np.delete(y, row))) > 1:
            yield np.delete(X, row, axis=0), labels
    whole = [X - np.median(X, axis=0).astype(int), np.fix(X / 2).astype(int)]
    yield from ((Z, y) for Z in whole if np.abs(Z).sum() < np.abs(X).sum())
    for place in zip(*np.nonzero(X), strict=True):
        for value in 0, int(X[place] / 2), X[place] - np.sign(X[place]):
            Z = X.copy()
            Z[place] = value
            yield Z, y
