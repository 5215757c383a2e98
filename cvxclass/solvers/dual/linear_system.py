"""The Newton system of a kernel problem, by preconditioned conjugate gradients.

    (I + A K A′) x − B y = b,    B′x = d

A is sparse and B has few columns. The preconditioner keeps the second equation exact, and replaces
K by a Nyström approximation L L′ with K's own diagonal. A small system is factorised instead.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cvxclass.core.arrays import EPS, Floats
from cvxclass.solvers.conjugate_gradients import LinearMap, conjugate_gradients
from cvxclass.solvers.dual.gram import RATE, Gram
from cvxclass.solvers.options import Budget

MAX_STEPS = 300


class KernelSystem:
    """Solves one system after another, and factorises them once that is quicker than iterating."""

    def __init__(self, gram: Gram, budget: Budget) -> None:
        self.gram, self.budget = gram, budget
        #: How many systems conjugate gradients have failed to solve, and their latest steps.
        self.failures, self.last_steps = 0, 3

    def solve(
        self, A: Any, B: Floats, b: Floats, d: Floats, damping: Floats, accuracy: float
    ) -> tuple[Floats, Floats]:
        """x and y, with a residual under ``accuracy`` |x|. B′x + damping y = d keeps y finite."""
        if not (size := len(b)):
            return b, d / damping
        work = size**3 / (3 * RATE) + 10 * size**2
        direct = size**2 <= self.gram.entries and work < self.last_steps * self.gram.cost + 3e5
        inverse = self._factorised(A) if direct else self._approximate(A)
        through = inverse(B)
        schur = B.T @ through
        damping = damping + 1e-13 * schur.diagonal()
        schur, c, transposed = np.linalg.inv(schur + np.diag(damping)), np.zeros(A.shape[1]), A.T
        rows = np.flatnonzero(np.bincount(A.indices))

        def times(x: Floats) -> Floats:
            c[rows] = self.gram.times(transposed @ x, rows)
            return x + A @ c

        def projected(residual: Floats) -> Floats:
            # Moving the part in B's range into y keeps the projection from losing digits.
            shift = schur @ (residual @ through)
            y[:] -= shift
            residual -= B @ shift
            return inverse(residual)

        y = schur @ (d - b @ through)
        x = inverse(b + B @ y)
        residual = b + B @ y - times(x)
        steps = conjugate_gradients(
            times, projected, x, residual, self.budget, MAX_STEPS, 0.0,
            lambda: residual @ residual <= accuracy**2 * (x @ x),
        )  # fmt: skip
        if not direct:
            self.last_steps, self.failures = steps + 2, self.failures + (steps == MAX_STEPS)
        return x, y

    def _factorised(self, A: Any) -> LinearMap:
        lengths = np.diff(A.indptr)
        single, rows = np.flatnonzero(lengths == 1), np.zeros(len(lengths), np.intp)
        scale = np.zeros(len(lengths))
        rows[single], scale[single] = A.indices[A.indptr[single]], A.data[A.indptr[single]]
        H = self.gram.space.block(rows) * scale
        H *= scale[:, None]
        for k in np.flatnonzero(lengths > 1):
            H[k] = H[:, k] = A @ self.gram.times(A[[k]].toarray().ravel())
        H.flat[:: len(H) + 1] += 1 + 4 * EPS * len(H) * H.diagonal()
        factor = cho_factor(H.T, overwrite_a=True, check_finite=False)
        return partial(cho_solve, factor, check_finite=False)

    def _approximate(self, A: Any) -> LinearMap:
        """Woodbury's formula for the inverse of a diagonal plus (A L)(A L)′."""
        L, missed = self.gram.nystrom
        root, U = 1 / np.sqrt(1 + A.power(2) @ missed), A @ L
        U *= root[:, None]
        inner = U.T @ U
        inner.flat[:: len(inner) + 1] += 1 + 4 * EPS * len(inner) * inner.diagonal()
        factor = cho_factor(inner, overwrite_a=True, check_finite=False)

        def inverse(r: Floats) -> Floats:
            r = (root * r.T).T
            return (root * (r - U @ cho_solve(factor, U.T @ r, check_finite=False)).T).T

        return inverse
