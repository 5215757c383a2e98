"""The matrix A = [S (X ⊗ I), D] of a term that reads the scores F = X W, and its products.

Each row of S reads the scores of one row of X, and D reads the variables that follow W.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix, squared_norms

#: The least number of multiplications that is shared among threads.
WORTH_SHARING = 4_000_000
#: Dense rows are multiplied in runs of about this many numbers, which stay in the cache.
RUN = 40_000


def by_runs(task: Callable[[Matrix, slice], Any], X: Matrix, columns: int) -> list[Any]:
    """``task(X[rows], rows)`` for runs that cover the rows of X, on all threads if that pays."""
    if sp.issparse(X):
        return [task(X, slice(None))]
    runs = threads.spans(len(X), max(RUN // max(X.shape[1], columns), 256)) or [slice(0)]
    if X.size * columns < WORTH_SHARING:
        return [task(X[rows], rows) for rows in runs]
    return threads.each(lambda rows: task(X[rows], rows), runs)


class ScoreMatrix:
    """A, with ``columns`` scores for each row of X. S and D are CSR arrays.

    ``origin`` lists where the rows of X lie in the data.
    """

    def __init__(self, X: Matrix, columns: int, S: Any, D: Any, origin: Indices) -> None:
        self.origin = origin
        self.X, self.columns, self.S, self.D = X, columns, S, D
        self.weights = X.shape[1] * columns
        self.width = self.weights + D.shape[1]
        self._lengths: dict[int, Floats] = {}

    def __len__(self) -> int:
        return int(self.S.shape[0])

    @cached_property
    def squares(self) -> Floats:
        """The squared length of each row of X."""
        return squared_norms(self.X)

    @cached_property
    def influence(self) -> Floats:
        """The squared length of each row of A."""
        own = _squared(self.S) @ self.squares.repeat(self.columns)
        return own + _squared(self.D) @ np.ones(self.D.shape[1])

    def lengths(self, width: int) -> Floats:
        """The mean of ``influence`` over each stretch of this width."""
        if width not in self._lengths:
            self._lengths[width] = self.influence.reshape(-1, width) @ np.full(width, 1 / width)
        return self._lengths[width]

    @cached_property
    def arrays(self) -> tuple[Any, ...]:
        """S and D for compiled code, which is then compiled for one type of index only."""
        return tuple(
            (A.indptr.astype(np.uint32), A.indices.astype(np.uint32), A.data.astype(float))
            for A in (self.S, self.D)
        )

    @cached_property
    def single(self) -> Matrix:
        """X in float32, with a column of ones if there are variables besides W."""
        if sp.issparse(self.X):
            ones = np.ones((self.X.shape[0], min(self.D.shape[1], 1)))
            return sp.hstack([self.X, sp.csr_array(ones)], "csr", np.float32)
        X = np.ones((len(self.X), self.X.shape[1] + (self.D.shape[1] > 0)), np.float32)
        X[:, : self.X.shape[1]] = self.X
        return X

    @cached_property
    def _departure(self) -> Floats:
        """A z − (X W + b) at generic scores and b, or I if A has not that shape. There may be no b.

        One probe is evidence enough, since no verdict rests on a solver.
        """
        n, k, others = self.X.shape[0], self.columns, self.D.shape[1]
        if len(self) != n * k or others not in (0, k):
            return np.eye(2)
        F, b = np.outer(1 + np.arange(n) / n, np.sin(np.arange(k) + 0.5)), np.cos(np.arange(others))
        return (self.S @ F.ravel() + self.D @ b).reshape(n, k) - (F + b if others else F)

    @cached_property
    def is_identity(self) -> bool:
        """Whether A z is X W + b."""
        return not self._departure.any()

    @cached_property
    def is_plain(self) -> bool:
        """Whether A z is X W + b up to a shift of each row, as when its own score is subtracted."""
        return self.is_identity or np.abs(self._departure - self._departure[:, :1]).max() < 1e-14

    def take(self, rows: Indices) -> "ScoreMatrix":
        """Some rows of A, with only the rows of X that they read, unless that is most of them."""
        S, k, used = self.S[rows], self.columns, np.zeros(self.X.shape[0], bool)
        used[S.indices // k] = True
        if not 0 < np.count_nonzero(used) < 0.7 * len(used):
            return ScoreMatrix(self.X, k, S, self.D[rows], self.origin)
        X, places = self.X[used], (used.cumsum() - 1)[S.indices // k] * k + S.indices % k
        S = sp.csr_array((S.data, places, S.indptr), (len(rows), X.shape[0] * k))
        return ScoreMatrix(X, k, S, self.D[rows], self.origin[used])

    def times(self, z: Floats) -> Floats:
        """A z."""
        X, W = self.X, z[: self.weights].reshape(-1, self.columns)
        F = np.concatenate(by_runs(lambda x, _: x @ W, X, self.columns))
        if self.is_identity:
            return (np.add(F, z[self.weights :], out=F) if self.width > self.weights else F).ravel()
        t = self.S @ F.ravel()
        t += self.D @ z[self.weights :]
        return t

    def add_combination(self, total: Floats, u: Floats) -> None:
        """total += A′u."""
        U = (u if self.is_identity else u @ self.S).reshape(-1, self.columns)
        sums = by_runs(lambda x, rows: x.T @ U[rows], self.X, self.columns)
        total[: self.weights] += np.ravel(sum(sums))
        if self.width > self.weights:
            total[self.weights :] += np.ones(len(U)) @ U if self.is_identity else u @ self.D

    def column_squares(self, weight: Floats) -> Floats:
        """Σᵢ weightᵢ Aᵢⱼ² for each column j, averaged over the classes of each feature."""
        X, k = self.X, self.columns
        rows = (weight @ _squared(self.S)).reshape(-1, k) @ np.full(k, 1 / k)
        own = rows @ (X * X) if sp.issparse(X) else np.einsum("i,ij,ij->j", rows, X, X)
        return np.concatenate([own.repeat(k), weight @ _squared(self.D)])


def _squared(A: Any) -> Any:
    return sp.csr_array((A.data**2, A.indices, A.indptr), A.shape)
