"""Gaussian classifiers and projections, recomputed in long double from their definitions."""

import numpy as np
from stress_judge import EPS, LONG, require, require_within

#: Past this condition number, float64 leaves too few digits of the scores to compare.
WORST_CONDITION = 1e10


def whitening(S, rank=None):
    """W with W'SW = I on S's range, by pivoted Gram-Schmidt; the pivots; and the next pivot."""
    rest, columns, pivots = np.eye(len(S), dtype=LONG), [], []
    for _ in range(len(S) if rank is None else rank):
        j = int(S.diagonal().argmax())
        if S[j, j] < 1e-17:
            break
        pivots.append(S[j, j])
        columns.append(rest[:, j] / np.sqrt(S[j, j]))
        rest, S = rest - np.outer(rest[:, j], S[j] / S[j, j]), S - np.outer(S[j], S[j] / S[j, j])
    return np.array(columns, LONG).reshape(-1, len(S)).T, np.array(pivots, LONG)


class Statistics:
    """Class means and covariances of the rows of positive weight."""

    def __init__(self, case, standardise):
        self.rows = np.flatnonzero(case.weights)
        X, share = case.values[self.rows].astype(LONG), case.weights[self.rows].astype(LONG)
        labels, share = np.unique(case.y, return_inverse=True)[1][self.rows], share / share.sum()
        Z = X - X[0]
        Z -= share @ Z
        self.scale = np.sqrt(share @ Z**2) if standardise else np.ones(Z.shape[1])
        self.scale[self.scale == 0] = 1
        self.Z = Z = Z / self.scale
        #: How far the rounding of a stored feature reaches, in these units.
        self.grain = EPS * (np.abs(X).max(axis=0) / self.scale * Z.any(axis=0)).max()
        members = [share * (labels == k) for k in range(labels.max() + 1)]
        self.shares = np.array([m.sum() for m in members])
        self.means = np.array([m @ Z / m.sum() for m in members])
        self.total = (Z.T * share) @ Z
        self.covariances = [
            ((Z - mean).T * m) @ (Z - mean) / m.sum()
            for m, mean in zip(members, self.means, strict=True)
        ]
        self.within = sum(p * S for p, S in zip(self.shares, self.covariances, strict=True))

    def rank(self, shrinkage):
        """The dimensions of the problem. Any shrinkage gives one to each feature that varies."""
        return int(self.Z.any(axis=0).sum()) if shrinkage else len(whitening(self.total)[1])

    def shrunk(self, S, shrinkage, scale=1):
        return (1 - shrinkage) * S + shrinkage * scale * np.diag(self.total.diagonal())


def judge_gaussian(case, model, scores):
    """Compare the log-odds of the training rows. Returns the kind of confirmation."""
    stats, shrinkage = Statistics(case, case.model != "NearestMean"), model.shrinkage_
    k, d = stats.means.shape
    if case.model == "NearestMean":
        variance = np.trace(stats.shrunk(stats.within, shrinkage)) / d or LONG(1)
        factors = [(np.eye(d) / np.sqrt(variance), np.ones(1))] * k
        least = variance / (np.trace(stats.total) or 1)
        stats.grain /= np.sqrt(np.trace(stats.total)) or 1
    else:
        rank = stats.rank(shrinkage)
        own = stats.covariances if case.model == "QDA" else [stats.within]
        pairs = zip(own, getattr(model, "target_scales_", [1]), strict=True)
        factors = [whitening(stats.shrunk(S, shrinkage, scale), rank) for S, scale in pairs]
        factors *= k // len(own)
        complete = all(len(pivots) == rank for _, pivots in factors)
        least = min(1 / ((W * W).sum() or 1) for W, _ in factors) * complete
    if least * WORST_CONDITION < 1:
        return "too ill-conditioned to compare"
    squares = np.array(
        [
            (((stats.Z - m) @ W) ** 2).sum(axis=1)
            for m, (W, _) in zip(stats.means, factors, strict=True)
        ]
    ).T
    volumes = np.array([np.log(pivots).sum() for _, pivots in factors])
    priors = stats.shares if case.options["priors"] is None else np.ones(k)
    expected = np.log(priors) - (squares + volumes) / 2
    scores = scores[stats.rows]
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    difference = (scores - scores[:, :1]) - (expected - expected[:, :1])
    size = 1 + squares.max(axis=1, keepdims=True)
    allowed = 1e-9 + 256 * (EPS / least + stats.grain / np.sqrt(least))
    require_within(np.abs(difference) / size, allowed, "log-odds")
    return ""


def judge_fisher(case, model, coordinates):
    stats = Statistics(case, True)
    S = stats.shrunk(stats.within, model.shrinkage_)
    rank = stats.rank(model.shrinkage_)
    W, pivots = whitening(S, rank)
    if (condition := (W * W).sum()) > WORST_CONDITION or len(pivots) < rank:
        return "too ill-conditioned to compare"
    V, root = model.components_.T * stats.scale[:, None], np.sqrt(stats.shares)[:, None]
    best = np.linalg.svd((root * stats.means @ W).astype(float), compute_uv=False) ** 2
    best = np.pad(best, (0, V.shape[1]))[: V.shape[1]]
    allowed = 1e-9 + 256 * (EPS * condition + stats.grain * np.sqrt(condition))
    require_within(np.abs(model.eigenvalues_ - best), allowed * (1 + best[0]), "ratios")
    attained = ((root * stats.means @ V) ** 2).sum(axis=0)
    require_within(np.abs(attained - best), allowed * (1 + best[0]), "directions")
    require_within(np.abs(V.T @ S @ V - np.diag(V.any(axis=0))), allowed, "normalisation")
    expected = stats.Z @ V
    error = np.abs(coordinates[stats.rows] - expected)
    require_within(error, allowed * (1 + np.abs(expected).max()), "transform")
    return ""


def judge_pca(case, model, coordinates):
    stats, V, n = Statistics(case, False), model.components_.T.astype(LONG), len(case.y)
    C = stats.total * n / (n - 1)
    best = np.linalg.eigvalsh(C.astype(float))[::-1][: V.shape[1]]
    require(V.shape[1] == case.options["n_components"], "number of axes")
    require_within(np.abs(V.T @ V - np.eye(V.shape[1])), 1e-10, "orthonormality")
    allowed = 1e-11 * best[0] + 16 * stats.grain * (np.sqrt(best[0]) + stats.grain)
    require_within(np.abs(model.explained_variance_ - best), allowed, "variances")
    require_within(np.abs(V.T @ C @ V - np.diag(best)), allowed, "axes")
    allowed = 1e-9 * np.abs(stats.Z).max() + 16 * EPS * np.abs(case.values).max()
    require_within(np.abs(coordinates - stats.Z @ V), allowed, "transform")
    return ""
