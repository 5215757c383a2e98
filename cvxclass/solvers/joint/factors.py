"""Two factorisations of  H = P + V′V,  which precondition the conjugate gradients.

P is the sparse curvature of the penalties. Row r of V is (xᵣ ⊗ vᵣ, restᵣ), where xᵣ is a row of
the data and vᵣ involves few classes. Each factorisation returns the map  r ↦ H⁻¹ r.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix

Inverse = Callable[[Floats], Floats]


class Rows(NamedTuple):
    """V. Its xᵣ is X[owners[r]], and ``classes`` has the rows vᵣ."""

    X: Matrix
    owners: Indices
    classes: Floats
    rest: Floats


def in_variables(V: Rows, P: Any, free: Any, diagonal: Floats, dtype: Any) -> Inverse:
    """Cholesky's factor of H on the ``free`` variables, and ``diagonal`` on the others."""
    k, d = V.classes.shape[1], V.X.shape[1]
    features = [np.flatnonzero(free[j : d * k : k]) for j in range(k)]
    others = np.flatnonzero(free[d * k :])
    order = np.concatenate([*(f * k + j for j, f in enumerate(features)), d * k + others])
    ends = np.cumsum([0, *map(len, features)])
    alike = all(np.array_equal(f, features[0]) for f in features)
    H = P[order][:, order].astype(dtype).toarray()
    rest = V.rest[:, others].astype(dtype)
    H[ends[-1] :, ends[-1] :] += rest.T @ rest

    def add_class(j: int) -> None:
        rows, here = np.flatnonzero(V.classes[:, j]), slice(ends[j], ends[j + 1])
        X, v = V.X[V.owners[rows]].astype(dtype, copy=False), V.classes[rows].T.astype(dtype)
        X = X[:, features[j]] if alike else X
        left = _dense(X if alike else X[:, features[j]]) * v[j][:, None]
        H[here, ends[-1] :] += left.T @ rest[rows]
        H[here, here] += left.T @ left
        for other in np.flatnonzero(v[j + 1 :].any(axis=1)) + j + 1:
            both = v[other].nonzero()[0]
            right = _dense(X[both] if alike else X[both][:, features[other]])
            H[here, ends[other] : ends[other + 1]] += left[both].T @ (right * v[other, both, None])

    if len(order) > 1_000:
        threads.each(add_class, range(k))
    else:
        list(map(add_class, range(k)))
    solve = _cholesky(H)

    def inverse(residual: Floats) -> Floats:
        step = residual / diagonal
        step[order] = solve(residual[order])
        return step

    return inverse


def in_rows(V: Rows, P: Any) -> Inverse:
    """Woodbury's identity on W, with only the diagonal of P there; the rest by elimination."""
    k, d, m = V.classes.shape[1], V.X.shape[1], len(V.owners)
    X, compliance = V.X[V.owners], 1 / P.diagonal()[: d * k].reshape(d, k)
    K = np.eye(m)
    for v, scale in zip(V.classes.T, np.sqrt(compliance.T), strict=True):
        rows = np.flatnonzero(v)
        root = X[rows] * scale * v[rows, None]
        K[np.ix_(rows, rows)] += _dense(root @ root.T)
    solve = _cholesky(K)
    solved = np.array([solve(column) for column in V.rest.T]).reshape(-1, m)
    solve_rest = _cholesky(P[d * k :, d * k :].toarray() + solved @ V.rest)

    def inverse(residual: Floats) -> Floats:
        W = compliance * residual[: d * k].reshape(d, k)
        y = solve(np.einsum("rj,rj->r", X @ W, V.classes))
        rest = solve_rest(residual[d * k :] - y @ V.rest)
        W -= compliance * (X.T @ ((y + rest @ solved)[:, None] * V.classes))
        return np.concatenate([W.ravel(), rest])

    return inverse


def _dense(A: Matrix) -> Floats:
    return A.toarray() if sp.issparse(A) else A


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
