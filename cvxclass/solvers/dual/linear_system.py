"""The Newton system of a kernel problem, by preconditioned conjugate gradients.

    (I + A K A′) x − B y = b,    B′x = d

A is sparse and B has few columns. The preconditioner keeps the second equation exact, and replaces
K by a Nyström approximation L L′ with K's own diagonal. A small system is factorised instead.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, cho_factor, cho_solve, lapack, solve_triangular

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace, Space
from cvxclass.solvers.options import Budget

#: Multiplications that a matrix product does in a nanosecond, roughly.
RATE = 20
MAX_STEPS = 300


class Gram:
    """Products with K, which is stored if it fits in the memory allowed and that saves time."""

    def __init__(self, space: Space, megabytes: float) -> None:
        n, width = len(space), space.points.width
        self.space, self.entries = space, megabytes * 2**20 / 8
        explicit = isinstance(space, FeatureSpace)
        stored = n * n <= self.entries and not (explicit and n > 4 * width)
        self.K = space.block(np.arange(n)) if stored else None
        #: The nanoseconds that one product takes, roughly.
        self.cost = n * (n / 4 if stored else 2 * width if explicit else n * (2 + width / RATE))

    def times(self, c: Floats, rows: Indices | None = None) -> Floats:
        """K c, on all rows or some."""
        if self.K is None:
            count = len(c) if rows is None else len(rows)
            dense = 2 * np.count_nonzero(c) * count > len(c) ** 2
            if not (dense and isinstance(self.space, KernelSpace) and self.space.kernel.arithmetic):
                return self.space.times(c, rows)
            return self._by_symmetry(c)[slice(None) if rows is None else rows]
        K, used = self.K, np.flatnonzero(c)
        if 6 * len(used) < len(c):
            product = c[used] @ K[used]
        elif len(K) > 1_500 and threads.available() > 1:
            product = np.concatenate(threads.each(lambda part: K[part] @ c, threads.shares(len(K))))
        else:
            product = blas.dsymv(1.0, K.T, c)
        return product if rows is None else product[rows]

    def _by_symmetry(self, c: Floats) -> Floats:
        """K c from the tiles on and below the diagonal."""
        points, spans = self.space.points, threads.spans(len(c), 384)

        def strip(k: int) -> Floats:
            rows, part = spans[k], np.zeros(spans[k].stop)
            for columns in spans[: k + 1]:
                tile = self.space.kernel.tile(points[rows], points[columns])
                part[rows] += tile @ c[columns]
                if columns != rows:
                    part[columns] += c[rows] @ tile
            return part

        total = np.zeros(len(c))
        for group in threads.spans(len(spans), 64):
            for part in threads.each(strip, range(group.start, group.stop)[::-1]):
                total[: len(part)] += part
        return total

    def block(self, rows: Indices, columns: Indices) -> Floats:
        if self.K is not None:
            return self.K.take(rows, axis=0).take(columns, axis=1)
        points = self.space.points
        return self.space.kernel.matrix(points[rows], points[columns]).astype(float, copy=False)

    @cached_property
    def nystrom(self) -> Floats:
        """L, from evenly spread rows. Using it costs a Newton step about two products with K."""
        n = len(self.space)
        rank = int(min(n / 2, np.sqrt(4 * RATE * self.cost / n), self.entries / (2 * n))) + 1
        rows = np.arange(rank) * n // rank
        inner = self.block(rows, rows)
        R, order, rank, _ = lapack.dpstrf(inner, tol=1e-10 * inner.diagonal().max())
        if not rank:
            return np.zeros((n, 1))
        columns = self.block(rows[order[:rank] - 1], np.arange(n))
        return solve_triangular(R[:rank, :rank], columns, trans="T", check_finite=False).T


class NewtonSystem:
    """Solves one system after another, and factorises them once that is quicker than iterating."""

    def __init__(self, gram: Gram, budget: Budget) -> None:
        self.gram, self.budget, self.last_steps = gram, budget, 3
        #: How many systems conjugate gradients have failed to solve.
        self.failures = 0

    def solve(
        self, A: Any, B: Floats, b: Floats, d: Floats, damping: Floats, accuracy: float
    ) -> tuple[Floats, Floats]:
        """x and y, with a residual under ``accuracy`` |x|. B′x + damping y = d keeps y finite."""
        if not len(b):
            return b, d / damping
        rows, size = np.unique(A.indices), len(b)
        work = size**3 / (3 * RATE) + 10 * size**2
        direct = size**2 <= self.gram.entries and work < self.last_steps * self.gram.cost + 3e5
        inverse = self._factorised(A) if direct else self._approximate(A)
        through = inverse(B)
        schur = B.T @ through
        damping = damping + 1e-13 * schur.diagonal()
        schur, c, transposed = np.linalg.inv(schur + np.diag(damping)), np.zeros(A.shape[1]), A.T

        def times(x: Floats) -> Floats:
            c[rows] = self.gram.times(transposed @ x, rows)
            return x + A @ c

        y = schur @ (d - b @ through)
        x, step, previous = inverse(b + B @ y), np.zeros(size), np.inf
        residual = b + B @ y - times(x)
        for count in range(MAX_STEPS):  # noqa: B007
            # Moving the part in B's range into y keeps the projection from losing digits.
            shift = schur @ (residual @ through)
            y, residual = y - shift, residual - B @ shift
            if residual @ residual <= accuracy**2 * (x @ x) or self.budget.exhausted:
                break
            z = inverse(residual)
            if not (along := residual @ z) > 0:
                break
            step, previous = z + along / previous * step, along
            effect = times(step)
            length = along / (step @ effect)
            x, residual = x + length * step, residual - length * effect
            self.budget.spend(0)
        if not direct:
            self.last_steps, self.failures = count + 2, self.failures + (count == MAX_STEPS - 1)
        return x, y

    def _factorised(self, A: Any) -> Callable[[Floats], Floats]:
        lengths = np.diff(A.indptr)
        single, rows = np.flatnonzero(lengths == 1), np.zeros(len(lengths), np.intp)
        scale = np.zeros(len(lengths))
        rows[single], scale[single] = A.indices[A.indptr[single]], A.data[A.indptr[single]]
        H = self.gram.block(rows, rows)
        H *= scale
        H *= scale[:, None]
        for k in np.flatnonzero(lengths > 1):
            H[k] = H[:, k] = A @ self.gram.times(A[[k]].toarray().ravel())
        H.flat[:: len(H) + 1] += 1 + 4 * EPS * len(H) * H.diagonal()
        factor = cho_factor(H.T, overwrite_a=True, check_finite=False)
        return partial(cho_solve, factor, check_finite=False)

    def _approximate(self, A: Any) -> Callable[[Floats], Floats]:
        """Woodbury's formula for the inverse of a diagonal plus (A L)(A L)′."""
        L = self.gram.nystrom
        missed = np.maximum(self.gram.space.diagonal - np.einsum("ij,ij->i", L, L), 0)
        root = 1 / np.sqrt(1 + A.multiply(A) @ missed)
        U = sp.diags_array(root) @ A @ L
        inner = U.T @ U
        inner.flat[:: len(inner) + 1] += 1 + 4 * EPS * len(inner) * inner.diagonal()
        factor = cho_factor(inner, overwrite_a=True, check_finite=False)

        def inverse(r: Floats) -> Floats:
            r = (root * r.T).T
            return (root * (r - U @ cho_solve(factor, U.T @ r, check_finite=False)).T).T

        return inverse
