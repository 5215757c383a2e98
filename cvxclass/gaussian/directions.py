"""The best directions: Fisher's by two routes, their orthonormal variant, and principal axes.

The between-class scatter comes as a factor F, with B = F'F. Directions are columns.
"""

import numpy as np
from scipy.linalg import eigh, qr, svd

from cvxclass.core.arrays import Floats
from cvxclass.gaussian.whitening import standard_axes


def by_whitening(F: Floats, W: Floats, count: int) -> tuple[Floats, Floats]:
    """Ratios and directions: whiten S, then take the principal axes of the whitened means."""
    if not count:
        return np.zeros(0), W[:, :0]
    whitened = np.pad(F @ W, ((0, max(count - len(F), 0)), (0, 0)))
    axes, lengths, _ = svd(whitened.T, full_matrices=False, check_finite=False)
    return lengths[:count] ** 2, W @ axes[:, :count]


def by_eigenproblem(F: Floats, S: Floats, W: Floats, count: int) -> tuple[Floats, Floats]:
    """Ratios and directions from B w = λ S w. Only the range of W is used."""
    if not count:
        return np.zeros(0), W[:, :0]
    axes = standard_axes(W, np.diag(S))
    reduced = F @ axes
    vectors = eigh(reduced.T @ reduced, axes.T @ S @ axes, check_finite=False)[1]
    best = vectors[:, ::-1][:, :count]
    # eigh's own values carry the rounding of the largest, times the conditioning of S.
    return ((reduced @ best) ** 2).sum(axis=0), axes @ best


def allowed_axes(W: Floats, normals: Floats) -> Floats:
    """The part of the whitening W whose directions are orthogonal to the rows of ``normals``."""
    if not len(normals):
        return W
    constraints = (normals @ W).T
    # Householder's method keeps small rows accurate if the large ones come first.
    order = np.argsort(-np.abs(constraints).max(axis=1))
    return W[:, order] @ qr(constraints[order])[0][:, len(normals) :]


def toward_later_classes(V: Floats, means: Floats) -> Floats:
    """Each direction signed so that the last class to stand clear of the centre is positive."""
    projected = (means @ V)[::-1]
    clear = np.abs(projected) > 1e-3 * np.abs(projected).max(axis=0)
    return np.where(projected[clear.argmax(axis=0), np.arange(V.shape[1])] < 0, -V, V)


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
        found, rotation = eigh(block, driver="evd", check_finite=False)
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
