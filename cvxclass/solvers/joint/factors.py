"""Three factorisations of  H = P + V′V,  which precondition the conjugate gradients.

P is the curvature of the penalties. Row r of V is (xᵣ ⊗ vᵣ, restᵣ), where xᵣ is a row of
the data and vᵣ involves few classes. Each factorisation gives the map  r ↦ H⁻¹ r.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack, qr

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix, dense
from cvxclass.kernels.compiling import compiled
from cvxclass.solvers.joint.score_matrix import by_runs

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
            factors = shares[both].take(classes[there] if step > 1 else [first], axis=1)
            right = _columns(X[both], features[there]) * factors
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


class RowFactor:
    """Woodbury's identity on W, through Cholesky's factor L of  I + V P⁻¹ V′.

    Between the steps of a round few rows of V change, so L is kept. New rows extend it by a block.
    A row that has gone is given a free variable of its own, which cancels it.
    """

    def __init__(self) -> None:
        self._restart(np.zeros(0))

    def _restart(self, diagonal: Floats) -> None:
        self.diagonal, self.dropped, self.Z = diagonal, np.zeros(0, np.intp), np.zeros((0, 0))
        #: Where each row of L is, by the bytes of its row of V.
        self.places: dict[bytes, int] = {}
        #: For each block of L's rows, its part left of the diagonal, transposed, and that on it.
        self.blocks: list[tuple[Floats, Floats]] = []

    def inverse(self, V: HessianRoot, diagonal: Floats, P: Floats) -> Inverse:
        """The penalties are ``diagonal`` on W, and P on the rest."""
        k, d = V.classes.shape[1], V.X.shape[1]
        table, compliance = np.c_[V.owners, V.classes, V.rest], 1 / diagonal.reshape(d, k)
        keys = dict.fromkeys(np.frombuffer(table.tobytes(), f"V{table[0].nbytes}").tolist())
        gone = [place for key, place in self.places.items() if key not in keys]
        if len(gone) > len(keys) / 6 or not np.array_equal(diagonal, self.diagonal):
            self._restart(diagonal)
            gone = []
        old, new = len(self.places), [key for key in keys if key not in self.places]
        table = np.frombuffer(b"".join([*self.places, *new])).reshape(-1, table.shape[1])
        X, (classes, others) = V.X[table[:, 0].astype(np.intp)], np.hsplit(table[:, 1:], [k])
        if new:
            self._extend(X, classes, compliance, old)
            self.places.update(zip(new, range(old, len(table)), strict=True))
        Y = np.c_[_forward(self.blocks, others), self._inverse_columns(np.array(gone, np.intp))]
        solve_rest = _cholesky(np.pad(P, (0, len(gone))) + Y.T @ Y)

        def inverse(residual: Floats) -> Floats:
            W = compliance * residual[: d * k].reshape(d, k)
            F = np.concatenate(by_runs(lambda x, _: x @ W, X, k))
            t = _forward(self.blocks, np.einsum("rj,rj->r", F, classes))
            rest = solve_rest(np.append(residual[d * k :], np.zeros(len(gone))) - t @ Y)
            U = _backward(self.blocks, t + Y @ rest)[:, None] * classes
            W -= compliance * sum(by_runs(lambda x, rows: x.T @ U[rows], X, k))
            return np.concatenate([W.ravel(), rest[: len(P)]])

        return inverse

    def _extend(self, X: Matrix, classes: Floats, compliance: Floats, old: int) -> None:
        """Add to L the rows from ``old`` on."""
        if old and compliance.min() == (each := compliance.max()):
            K = dense(X @ X[old:].T) * (classes @ (each * classes[old:].T))
        else:
            K = np.zeros((len(classes), len(classes) - old))
            for v, scale in zip(classes.T, np.sqrt(compliance.T), strict=True):
                root = X[rows := np.flatnonzero(v)] * scale
                _add_block(K, rows, v[rows], dense(root @ root[rows.searchsorted(old) :].T))
        left, H = _forward(self.blocks, K[:old]), K[old:]
        H.flat[:: len(H) + 1] += 1 + 1e-13 * H.diagonal()
        self.blocks.append((left, _factor(H - left.T @ left if old else H)))
        self.Z = _forward(self.blocks[-1:], np.pad(self.Z, [(0, len(H)), (0, 0)]))

    def _inverse_columns(self, places: Indices) -> Floats:
        """Some columns of L⁻¹. ``Z`` keeps those that have been ``dropped``."""
        if len(new := places[np.isin(places, self.dropped, invert=True)]):
            units = 1.0 * (np.arange(len(self.Z))[:, None] == new)
            self.Z = np.c_[self.Z, _forward(self.blocks, units)]
            self.dropped = np.r_[self.dropped, new]
        return self.Z[:, np.isin(self.dropped, places)]


def _forward(blocks: list[tuple[Floats, Floats]], R: Floats) -> Floats:
    """Forward substitution through these blocks of a lower triangular matrix."""
    R = R.copy()
    for left, L in blocks if R.size else ():
        own = R[len(left) : len(left) + len(L)]
        own -= left.T @ R[: len(left)]
        if R.ndim == 1:
            own[:] = blas.dtrsv(L, own, lower=1)
        else:
            own[:] = blas.dtrsm(1.0, L, own.T, side=1, lower=1, trans_a=1).T
    return R


def _backward(blocks: list[tuple[Floats, Floats]], r: Floats) -> Floats:
    """Back substitution through their transpose, in place."""
    for left, L in blocks[::-1]:
        own = slice(len(left), len(left) + len(L))
        r[own] = blas.dtrsv(L, r[own], lower=1, trans=1)
        r[: len(left)] -= left @ r[own]
    return r


def _columns(X: Matrix, columns: Indices) -> Floats:
    if np.array_equal(columns, np.arange(X.shape[1])):
        return dense(X)
    return X[:, columns].toarray() if sp.issparse(X) else X.take(columns, axis=1)


@compiled()
def _add_block(K: Floats, rows: Indices, v: Floats, gram: Floats) -> None:
    """K += v v′ ∘ gram, on and above the diagonal. Both have only the last of their columns."""
    first, old = len(rows) - gram.shape[1], len(K) - K.shape[1]
    for a in range(len(rows)):
        for b in range(max(a, first), len(rows)):
            K[rows[a], rows[b] - old] += v[a] * v[b] * gram[a, b - first]


def _factor(H: Floats) -> Floats:
    """Overwrites H, of which it reads the upper triangle. Raises LinAlgError if not definite."""
    L, failed = lapack.get_lapack_funcs("potrf", [H])(H.T, lower=1, clean=0, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError
    return L


def _cholesky(H: Floats) -> Inverse:
    if not len(H):
        return lambda r: r
    single = H.dtype == np.float32
    # Without this, rounding in the sums could outweigh a small ridge.
    H.ravel()[:: len(H) + 1] *= 1 + (1e-5 if single else 1e-13)
    L, substitute = _factor(H), blas.strsv if single else blas.dtrsv
    return lambda r: substitute(L, substitute(L, r, lower=1), lower=1, trans=1)
