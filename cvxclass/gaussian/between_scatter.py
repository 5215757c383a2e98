"""Other measures of the scatter between classes, each as a factor F with B = F'F."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Matrix, dense, squared_norms
from cvxclass.core.errors import TooLarge
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments, require_room
from cvxclass.gaussian.statistics import Labels

#: Squared distances this close count as equal, so that rounding never picks a neighbour.
TIE = 1e-6
#: The most rows among which neighbours are searched for.
MAX_ROWS = 60_000


def cost_weighted(moments: Moments, cost: Floats) -> Floats:
    """B = ½ Σ P_j P_k cost_jk (m_j - m_k)(m_j - m_k)'."""
    pairs = np.outer(moments.shares, moments.shares) * (cost + cost.T) / 2
    np.fill_diagonal(pairs, 0)
    return _factor(np.diag(pairs.sum(axis=1)) - pairs) @ moments.means


def nonparametric(X: Matrix, data: Labels, estimate: Estimate, k: int) -> Floats:
    """B = the average of v (x - m)(x - m)' over the rows x and the other classes.

    m is the mean of x's k nearest neighbours in the other class, and v = min(p, q) / (p + q) for
    the distances p, q to the k-th neighbour in x's own class and in that one. Distances are
    measured after whitening.
    """
    kept, frame = np.flatnonzero(data.weight), estimate.moments.frame
    if len(kept) > MAX_ROWS:
        raise TooLarge(
            f"{len(kept):,} rows are too many to search for neighbours (the limit is "
            f"{MAX_ROWS:,}). Use fewer rows, or leave n_neighbors as None."
        )
    require_room(len(kept) * len(estimate.W), "The whitened rows", "Use fewer rows.")
    Y, labels, weight = (
        frame.along(dense(X[kept]) - frame.origin),
        data.labels[kept],
        data.weight[kept],
    )
    Z = Y @ estimate.W
    members = [np.flatnonzero(labels == label) for label in range(len(data.classes))]
    own = np.empty(len(Y))
    for rows in members:
        # A row is its own nearest neighbour, and does not count.
        own[rows] = _neighbourhoods(Z[rows], Z[rows], Y[rows, :0], weight[rows], k + 1)[0]
    B = np.zeros((Y.shape[1], Y.shape[1]))
    for label, rows in enumerate(members):
        others = np.flatnonzero(labels != label)
        q, local_means = _neighbourhoods(Z[others], Z[rows], Y[rows], weight[rows], k)
        v = np.minimum(own[others], q) * reciprocal(own[others] + q)
        differences = np.sqrt(weight[others] * v)[:, None] * (Y[others] - local_means)
        B += differences.T @ differences
    return _factor(B / (weight.sum() * (len(members) - 1)))


def _neighbourhoods(
    queries: Floats, points: Floats, values: Floats, weight: Floats, k: float
) -> tuple[Floats, Floats]:
    """Each query's distance to its k-th nearest point, and the mean value of those k points.

    A weight counts repeats, and points tied for the last places share them.
    """
    k = min(k, float(weight.sum())) * (1 - 1e-12)
    candidates = min(int(np.searchsorted(np.cumsum(np.sort(weight)), k)) + 1, len(points))
    centre = points.mean(axis=0)
    queries, points = queries - centre, points - centre
    norms, doubled = squared_norms(points), -2 * points.T

    def search(rows: slice) -> tuple[Floats, Floats]:
        # These squared distances lack the query's own squared length, which changes no order.
        lengths, partial = squared_norms(queries[rows]), queries[rows] @ doubled
        partial += norms
        each = np.arange(len(partial))
        nearest = np.argpartition(partial, candidates - 1, axis=1)[:, :candidates]
        nearest = nearest[each[:, None], partial[each[:, None], nearest].argsort(axis=1)]
        last = np.minimum((weight[nearest].cumsum(axis=1) < k).sum(axis=1), candidates - 1)
        edge, rounding = partial[each, nearest[each, last]], 64 * EPS * (lengths + norms.max())
        radius = np.where(edge + lengths > rounding, edge + lengths, 0)
        slack = TIE * radius + rounding
        i, j = np.divmod(np.flatnonzero(partial <= (edge + slack)[:, None]), len(points))
        inside, w = partial[i, j] < (edge - slack)[i], weight[j]
        tied = (k - np.bincount(i, w * inside)) / np.bincount(i, w * ~inside)
        shares = csr_array((w * np.where(inside, 1, tied[i]) / k, (i, j)), partial.shape)
        return np.sqrt(radius), shares @ values

    parts = threads.each(search, threads.spans(len(queries), max(131_072 // len(points), 16)))
    return np.concatenate([part[0] for part in parts]), np.vstack([part[1] for part in parts])


def _factor(matrix: Floats) -> Floats:
    """F with F'F = matrix, accurate whatever the units of its rows."""
    scale = np.sqrt(np.diag(matrix))
    values, vectors = eigh(matrix * reciprocal(scale) * reciprocal(scale)[:, None], driver="evd")
    values[values < 8 * EPS * values[-1]] = 0
    return np.sqrt(values)[:, None] * vectors.T * scale
