"""The eigenvalues and eigenvectors of a covariance, each accurate on its own scale."""

import numpy as np
from scipy.linalg import qr

from cvxclass.core.arrays import EPS, Floats, Matrix
from cvxclass.gaussian.frame import AffineFrame, product
from cvxclass.gaussian.moments import Moments


def summarise(X: Matrix, frame: AffineFrame | None = None) -> Moments:
    """The statistics of rows as one class, in their own units."""
    n = X.shape[0]
    return Moments.of(X, np.zeros(n, np.intp), np.ones(n), frame, standardize=False)


def resolved_axes(
    X: Matrix, moments: Moments, count: int, single: bool
) -> tuple[Floats, Floats, Floats]:
    """The principal variances and axes, and the variance that rounding alone can give each axis.

    The rows are read again if any of the first ``count`` axes is near-null. ``single`` says that
    they were given in float32, and so hold its rounding.
    """
    values, vectors = principal_axes(moments.within)
    terms = (np.sqrt(np.diag(moments.within)) @ np.abs(vectors)) ** 2
    rounding = 64 * EPS * terms + moments.noise**2 @ vectors**2
    near_null = values < 1e-10 * terms
    if moments.frame.basis is None and near_null[:count].any():
        Y = product(X, vectors[:, near_null])
        spread = summarise(Y).within
        values[near_null], rotation = principal_axes(spread)
        V = vectors[:, near_null] = vectors[:, near_null] @ rotation
        # The covariance's rounding turns a near-null axis toward the others, most to weak ones.
        others = ~near_null & (values > 0)
        turned = (16 * EPS) ** 2 * (terms[others] / values[others]).sum()
        rounding[near_null] = moments.row_rounding(V) ** 2 + turned * terms[near_null] @ rotation**2
        if single:
            sizes = np.hypot(moments.frame.origin, np.sqrt(np.diag(moments.within)))
            rounding[near_null] += (np.finfo(np.float32).eps / 2 * sizes @ np.abs(V)) ** 2
        order = np.argsort(-values, kind="stable")
        return values[order], vectors[:, order], rounding[order]
    return values, vectors, rounding


def principal_axes(C: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of a covariance, largest first, and its eigenvectors."""
    order = np.argsort(-np.diag(C), kind="stable")
    rank = np.count_nonzero(np.diag(C))
    varying = C[order[:rank]][:, order[:rank]]
    values, vectors = np.zeros(len(C)), np.eye(len(C))
    start = 0
    # An eigenvalue is found only to within rounding of the largest. Solving again on the weak axes
    # alone keeps the variances of features in small units.
    while start < rank:
        weak = vectors[:rank, start:rank]
        block = weak.T @ varying @ weak if start else varying
        found, rotation = np.linalg.eigh(block)
        values[start:rank] = found[::-1]
        vectors[:rank, start:rank] = weak @ rotation[:, ::-1] if start else rotation[:, ::-1]
        start += int(np.count_nonzero(found > 1e-5 * found[-1]) or rank)
    largest_first = np.argsort(-values, kind="stable")
    return np.maximum(values[largest_first], 0), vectors[np.argsort(order)][:, largest_first]


def completed(V: Floats, count: int) -> Floats:
    """Orthonormal columns, with arbitrary further ones up to ``count``."""
    if V.shape[1] >= count:
        return V
    extra = np.random.default_rng(0).random((len(V), count - V.shape[1])) - 0.5
    for _ in range(2):
        extra = qr(extra - V @ (V.T @ extra), mode="economic", check_finite=False)[0]
    return np.vstack([V.T, extra.T]).T
