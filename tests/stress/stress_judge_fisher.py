"""Fisher's variants in long double. Nothing here imports the library.

Each B is F'F, where the rows of F = A Z are weighted differences of the rows Z. So the coordinates
T = Z V give B V = F'(A T), and the eigenproblem can be tested without knowing V.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np
from stress_judge import EPS, LONG, require_within
from stress_judge_statistics import WORST_CONDITION, Statistics, whitening

#: Squared distances within this share of each other tie.
TIE = 1e-6


def feature_rows(geometry, rows):
    """Coordinates in feature space, and the rounding of a kernel value that they inherit."""
    if geometry.Z is not None:
        return geometry.Z[rows] + geometry.origin, 0.0
    K, columns = geometry.block(rows, rows), []
    size = K.diagonal().max()
    while K.diagonal().max() > 32 * EPS * size + geometry.noise:
        j = K.diagonal().argmax()
        columns.append(K[j] / np.sqrt(K[j, j]))
        K = K - np.outer(columns[-1], columns[-1])
    return np.column_stack(columns or [0 * K[0]]), EPS * size + geometry.noise


def nearest(squares, weight, k):
    """For each query, its distance to the k-th point and each point's share in the first k."""
    k, order = min(k, weight.sum()) * (1 - 1e-12), squares.argsort(axis=1)
    last = (weight[order].cumsum(axis=1) < k).sum(axis=1)
    radius = np.sort(squares, axis=1)[np.arange(len(last)), last][:, None]
    inside = weight * (squares < radius * (1 - TIE))
    tied = weight * (np.abs(squares - radius) <= TIE * radius)
    share = inside + tied * ((k - inside.sum(axis=1)) / tied.sum(axis=1))[:, None]
    return np.sqrt(radius[:, 0]), share / k


def differences(case, labels, weight, whitened):
    """The matrix A."""
    members = [labels == k for k in range(labels.max() + 1)]
    share, means = weight / weight.sum(), [m * weight / weight[m].sum() for m in members]
    if (k := case.options.get("n_neighbors")) is None:
        cost = np.array(case.options.get("cost", np.ones((len(means),) * 2)))
        P, cost = [share[m].sum() for m in members], (cost + cost.T) / 2
        pairs = combinations(range(len(means)), 2)
        return np.array(
            [np.sqrt(P[i] * P[j] * cost[i, j]) * (means[i] - means[j]) for i, j in pairs]
        )
    squares = np.array([((whitened - row) ** 2).sum(axis=1) for row in whitened])
    own, blocks = np.empty(len(labels), LONG), []
    for m in members:
        own[m] = nearest(squares[np.ix_(m, m)], weight[m], k + 1)[0]
    for m in members:
        other, shares = nearest(squares[np.ix_(~m, m)], weight[m], k)
        v = np.minimum(own[~m], other) / np.where(own[~m] + other, own[~m] + other, 1)
        block = np.eye(len(labels), dtype=LONG)[~m]
        block[:, m] = -shares
        blocks.append(np.sqrt(share[~m] * v / (len(members) - 1))[:, None] * block)
    return np.vstack(blocks)


class Problem:
    """The whitened rows of a case, and how far rounding leaves them in doubt."""

    def __init__(self, case, geometry, shrinkage):
        self.case, self.rows = case, np.flatnonzero(case.weights)
        Z, blur = feature_rows(geometry, self.rows)
        y, self.weight = case.y[self.rows], case.weights[self.rows]
        # Weights count neighbours, and together never count for fewer rows than there are.
        self.weight = self.weight * max(len(y) / self.weight.sum(), 1)
        self.labels = np.unique(y, return_inverse=True)[1]
        # With a kernel, shrinkage is toward a multiple of the identity, whatever the units.
        spherical = bool(shrinkage) and geometry.name != "linear"
        stats = Statistics(replace(case, values=Z, y=y, weight=self.weight), not spherical)
        S, unit = stats.shrunk(stats.within, shrinkage), LONG(1)
        if spherical:
            unit = np.sqrt(np.trace(stats.total)) or unit
            S = (1 - shrinkage) * stats.within / unit**2 + shrinkage * np.eye(len(S))
        rank = None if shrinkage else len(whitening(stats.total)[1])
        W, pivots = whitening(S, rank)
        condition = 1 / shrinkage if spherical else (W * W).sum()
        self.whitened, self.complete = stats.Z / unit @ W, len(pivots) >= (rank or 0)
        #: The share of the least variance that one rounding of each stored number leaves open.
        self.rounding = EPS * condition + stats.grain / unit * np.sqrt(condition)
        self.rounding += blur * ((W / stats.scale[:, None] / unit) ** 2).sum(axis=0).max(initial=0)
        if blur and not stats.total.any():
            self.rounding = np.inf

    def judge(self, values, coordinates):
        """Compare the ratios and the training rows' coordinates. Returns any doubt."""
        if self.rounding > EPS * WORST_CONDITION or not self.complete:
            return "too ill-conditioned to compare"
        A = differences(self.case, self.labels, self.weight.astype(LONG), self.whitened)
        T = coordinates[self.rows].astype(LONG)
        F, images = A @ self.whitened, A @ T
        best = np.linalg.svd(F.astype(float), compute_uv=False) ** 2
        best = np.pad(best, (0, len(values)))[: len(values)]
        allowed = (1e-9 + 256 * self.rounding) * (1 + best[0])
        require_within(np.abs(values - best), allowed, "ratios")
        require_within(np.abs(images.T @ images - np.diag(best)), allowed, "directions")
        residual = np.abs(self.whitened @ (F.T @ images) - T * best)
        require_within(residual, allowed * (1 + np.abs(T).max()), "transform")
        return ""
