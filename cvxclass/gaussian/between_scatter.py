"""Other measures of the scatter between classes, each as a factor F with B = F'F."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Indices, squared_norms
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.summaries import Moments

#: Squared distances this close count as equal, so that rounding never picks a neighbour.
TIE = 1e-6


def cost_weighted(moments: Moments, cost: Floats) -> Floats:
    """B = ½ Σ P_j P_k cost_jk (m_j - m_k)(m_j - m_k)'."""
    pairs = np.outer(moments.shares, moments.shares) * (cost + cost.T) / 2
    np.fill_diagonal(pairs, 0)
    return _factor(np.diag(pairs.sum(axis=1)) - pairs) @ moments.means


def nonparametric(Y: Floats, labels: Indices, weight: Floats, W: Floats, k: int) -> Floats:
    """B = the average of v (x - m)(x - m)' over the rows x of Y and the other classes.

    m is the mean of x's k nearest neighbours in the other class, and v = min(p, q) / (p + q) for
    the distances p, q to the k-th neighbour in x's own class and in that one. Distances are
    measured after the whitening W.
    """
    Z, classes = Y @ W, range(labels.max() + 1)
    members = [np.flatnonzero(labels == label) for label in classes]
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
        lengths = squared_norms(queries[rows])
        partial = queries[rows] @ doubled
        partial += norms
        rounding = 64 * EPS * (lengths + norms.max())
        near, complete = candidates, False
        # Look a little beyond the k-th point, and further only if the ties go on.
        while not complete:
            near = min(2 * near + 8, len(points))
            nearest = np.argpartition(partial, near - 1, axis=1)[:, :near]
            order = np.take_along_axis(partial, nearest, axis=1).argsort(axis=1)
            nearest = np.take_along_axis(nearest, order, axis=1)
            squares = np.take_along_axis(partial, nearest, axis=1) + lengths[:, None]
            tie_limit = squares[:, candidates - 1] * (1 + TIE) + 2 * rounding
            complete = near == len(points) or bool((squares[:, -1] > tie_limit).all())
        counts = weight[nearest]
        last = np.minimum((counts.cumsum(axis=1) < k).sum(axis=1), near - 1)
        radius = squares[np.arange(len(last)), last]
        beyond, slack = squares - radius[:, None], (TIE * radius + rounding)[:, None]
        inside, tied = counts * (beyond < -slack), counts * (np.abs(beyond) <= slack)
        share = inside + tied * ((k - inside.sum(axis=1)) * reciprocal(tied.sum(axis=1)))[:, None]
        starts = np.arange(len(share) + 1) * near
        means = (
            csr_array((share.ravel() / k, nearest.ravel(), starts), (len(share), len(points)))
            @ values
        )
        return np.sqrt(np.where(radius > rounding, radius, 0)), means

    parts = threads.each(search, threads.spans(len(queries), max(131_072 // len(points), 16)))
    return np.concatenate([part[0] for part in parts]), np.vstack([part[1] for part in parts])


def _factor(matrix: Floats) -> Floats:
    """F with F'F = matrix, accurate whatever the units of its rows."""
    scale = np.sqrt(np.diag(matrix))
    values, vectors = eigh(matrix * reciprocal(scale) * reciprocal(scale)[:, None], driver="evd")
    values[values < 8 * EPS * values[-1]] = 0
    return np.sqrt(values)[:, None] * vectors.T * scale
