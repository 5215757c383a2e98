"""Three factorisations of  H = P + V′V,  which precondition the conjugate gradients.

P is the curvature of the penalties. Row r of V is (xᵣ ⊗ vᵣ, restᵣ), where xᵣ is a row of
the data and vᵣ involves few classes. Each factorisation returns the map  r ↦ H⁻¹ r.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack, qr

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix, dense
from cvxclass.kernels.compiling import compiled

Inverse = Callable[[Floats], Floats]
#: Classes are multiplied in groups of about this many variables.
BLOCK = 128


class HessianRoot(NamedTuple):
    """V. Its xᵣ is X[owners[r]], and ``classes`` has the rows vᵣ."""

    X: Matrix
    owners: Indices
    classes: Floats
    rest: Floats


def in_variables(
    V: HessianRoot, P: Callable[[Indices], Floats], free: Any, diagonal: Floats
) -> Inverse:
    """Cholesky's factor of H on the ``free`` variables, and ``diagonal`` on the others.

    ``P`` gives its block on some variables, in the precision that the factor is to have.
    """
    d, k = V.X.shape[1], V.classes.shape[1]
    classes, features = free[: d * k].reshape(d, k).T.nonzero()
    others, size = np.flatnonzero(free[d * k :]), len(classes)
    order = np.append(features * k + classes, d * k + others)
    ends = classes.searchsorted(range(k + 1))
    H = P(order)
    dtype = H.dtype
    v, rest = V.classes.astype(dtype), V.rest[:, others].astype(dtype)
    H[size:, size:] += rest.T @ rest
    step = max(BLOCK * k // max(size, 1), 1)

    def add_class(j: int) -> None:
        rows, here = np.flatnonzero(v[:, j]), slice(ends[j], ends[j + 1])
        X, shares = V.X[V.owners[rows]].astype(dtype, copy=False), v[rows]
        left = _columns(X, features[here]) * shares[:, j, None]
        H[here, size:] += left.T @ rest[rows]
        H[here, here] += left.T @ left
        for first in range(j + 1, k, step):
            both = np.flatnonzero(shares[:, first : first + step].any(axis=1))
            there = slice(ends[first], ends[min(first + step, k)])
            right = _columns(X[both], features[there]) * shares[both].take(classes[there], axis=1)
            H[here, there] += left[both].T @ right

    with threads.cores(None if size > 1_000 else 1):
        threads.each(add_class, range(k))
    solve = _cholesky(H)

    def inverse(residual: Floats) -> Floats:
        step = residual / diagonal
        step[order] = solve(residual[order])
        return step

    return inverse


def in_subspace(V: HessianRoot, Q: Floats, diagonal: Floats, across: float) -> Inverse:
    """Cholesky's factor of H on the weights Q C, and ``across`` times P on the others.

    The columns of Q are orthonormal, ``V.X`` is X Q, and P is ``diagonal``, which is the
    same for all weights.
    """
    (d, rank), k = Q.shape, V.classes.shape[1]
    own = diagonal[(d - rank) * k :]
    solve = in_variables(V, lambda order: np.diag(own[order].astype(np.float32)), own > 0, own)

    def inverse(residual: Floats) -> Floats:
        R = residual[: d * k].reshape(d, k)
        C = Q.T @ R
        inner = solve(np.append(C, residual[d * k :]))
        W = R / (across * own[0]) + Q @ (inner[: C.size].reshape(C.shape) - C / (across * own[0]))
        return np.append(W, inner[C.size :])

    return inverse


def leading_directions(X: Matrix, rank: int) -> Floats:
    """An orthonormal basis near the leading right singular vectors, by a power step on a sample."""
    sample = X[:: max(X.shape[0] // (20 * rank), 1)].astype(np.float32)
    Q = sample.T @ np.random.default_rng(0).standard_normal((sample.shape[0], rank), np.float32)
    return qr((sample.T @ (sample @ Q)).astype(float), mode="economic", check_finite=False)[0]


def in_rows(V: HessianRoot, diagonal: Floats, P: Floats) -> Inverse:
    """Woodbury's identity on W, where the penalties are ``diagonal``. P is theirs on the rest."""
    k, d, m = V.classes.shape[1], V.X.shape[1], len(V.owners)
    X, compliance = V.X[V.owners], 1 / diagonal.reshape(d, k)
    K = np.eye(m)
    for v, scale in zip(V.classes.T, np.sqrt(compliance.T), strict=True):
        rows = np.flatnonzero(v)
        root = X[rows] * scale
        _add_block(K, rows, v[rows], dense(root @ root.T))
    solve = _cholesky(K)
    solved = np.array([solve(column) for column in V.rest.T]).reshape(-1, m)
    solve_rest = _cholesky(P + solved @ V.rest)

    def inverse(residual: Floats) -> Floats:
        W = compliance * residual[: d * k].reshape(d, k)
        y = solve(np.einsum("rj,rj->r", X @ W, V.classes))
        rest = solve_rest(residual[d * k :] - y @ V.rest)
        W -= compliance * (X.T @ ((y + rest @ solved)[:, None] * V.classes))
        return np.concatenate([W.ravel(), rest])

    return inverse


def _columns(X: Matrix, columns: Indices) -> Floats:
    return X[:, columns].toarray() if sp.issparse(X) else X.take(columns, axis=1)


@compiled()
def _add_block(K: Floats, rows: Indices, v: Floats, gram: Floats) -> None:
    """The upper triangle of K[rows, rows] += v v′ ∘ gram."""
    for a in range(len(rows)):
        for b in range(a, len(rows)):
            K[rows[a], rows[b]] += v[a] * v[b] * gram[a, b]


def _cholesky(H: Floats) -> Inverse:
    """Overwrites H, of which it reads the upper triangle. Raises LinAlgError if not definite."""
    if not len(H):
        return lambda r: r
    single = H.dtype == np.float32
    # Without this, rounding in the sums could outweigh a small ridge.
    H.ravel()[:: len(H) + 1] *= 1 + (1e-5 if single else 1e-13)
    L, failed = (lapack.spotrf if single else lapack.dpotrf)(H.T, lower=1, clean=0, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError
    substitute = blas.strsv if single else blas.dtrsv
    return lambda r: substitute(L, substitute(L, r, lower=1), lower=1, trans=1)
