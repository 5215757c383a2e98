"""Leave-one-out in closed form, where dropping a row changes one matrix by rank one.

Each function gives NaN for a row on which its formula would lose its digits.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack, qr
from scipy.special import softmax

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix, dense, squared_norms
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM

#: A row whose leverage is this close to 1 is the only one to span some direction.
LEVERAGE_GAP = 1e-6


def squared_loss_values(problem: SVM, c: Floats) -> Floats:
    """Each row's f without it, from the optimal coefficients c: y - c / (M⁻¹)ᵢᵢ.

    M is the matrix of the optimality conditions, K + diag(1 / 2C) with a border for b.
    """
    space, n, price = problem.space, len(c), 2 * problem.upper
    if isinstance(space, FeatureSpace) and space.Z.shape[1] < n:
        Z, share = dense(space.Z), price / price.sum() * problem.fit_intercept
        stacked = np.vstack([np.sqrt(price)[:, None] * (Z - share @ Z), np.eye(Z.shape[1])])
        rest = 1 - share - squared_norms(qr(stacked, mode="economic", overwrite_a=True)[0][:n])
        return problem.y - c / np.where(rest > LEVERAGE_GAP, price * rest, np.nan)
    system = space.writable_gram()
    system.flat[:: n + 1] += 1 / price
    size = system.diagonal().copy()
    factor, failed = lapack.dpotrf(system.T, overwrite_a=True)
    if failed:
        return np.full(n, np.nan)
    root = lapack.dtrtri(factor, overwrite_c=True)[0]
    plain, ones = squared_norms(root), root @ root.sum(axis=0)
    diagonal = plain - problem.fit_intercept * ones**2 / ones.sum()
    reliable = (diagonal > LEVERAGE_GAP * plain) & ((plain * size).max() < 1e9)
    return problem.y - c / np.where(reliable, diagonal, np.nan)


def lda_has_formula(model: Any) -> bool:
    """Whether a fitted LDA uses the pooled covariance as it is, in all its directions."""
    whole = model.n_components in (None, len(model.classes_) - 1)
    return whole and not model.shrinkage_ and not isinstance(model.shrinkage, str)


def lda_utilities(model: Any, X: Matrix, labels: Indices, weight: Floats) -> Floats:
    """Each row's score for each class under the LDA fitted without it, by Sherman and Morrison."""
    counts, W = np.bincount(labels, weight), model.whitening_
    total, origin = counts.sum(), model.means_[0]
    means, result = (model.means_ - origin) @ W, np.empty((len(labels), len(counts)))

    def fill(rows: slice) -> None:
        own, w = labels[rows], weight[rows]
        u = (dense(X[rows]) - origin) @ W - means[own]
        is_own, length = own[:, None] == np.arange(len(counts)), squared_norms(u)
        left = counts - w[:, None] * is_own
        with np.errstate(all="ignore"):
            # The row's own mean moves away from it, which stretches u by this factor.
            stretch = counts[own] / left[is_own]
            rest = 1 - w * stretch * length / total
            lean = u @ means.T
            lean = lean[is_own][:, None] - lean
            along = np.where(is_own, (stretch * length)[:, None], length[:, None] + lean)
            plain = length[:, None] + 2 * lean + between[own]
            plain = np.where(is_own, (stretch**2 * length)[:, None], plain)
            distance = plain + along**2 * (w * stretch / (total * rest))[:, None]
            priors = left if model.priors is None else model.priors_
            scores = np.log(priors) - distance * ((total - w) / (2 * total))[:, None]
            if model.cost is not None:
                scores = -softmax(scores, axis=1) @ np.asarray(model.cost, float)
        result[rows] = np.where((rest > LEVERAGE_GAP)[:, None], scores, np.nan)

    between = np.array([squared_norms(means - mean) for mean in means])
    threads.each(fill, threads.spans(len(labels), max(262_144 // X.shape[1], 256)))
    return result
