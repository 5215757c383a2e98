"""The Jacobian of the KKT conditions on one active set, factorised.

Multipliers with p = 0 are known at once. The others, y, solve a symmetric system with dz:

    ridge dz + A′y = a,    A dz − E y = b,    E = q/p.

Either the variables under a ridge or the entries with E > 0 are eliminated, whichever are more.
What is left is diagonalised, since an optimum that is not unique makes it singular.
"""

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.errors import TooLarge
from cvxclass.engine.sensitivity.complementarity import Signs
from cvxclass.engine.sensitivity.conditions import Conditions, score_matrix
from cvxclass.model.matching import generic

#: The most unknowns after elimination. Diagonalising takes several seconds at this size.
MAX_UNKNOWNS = 3_000
#: An eigenvalue of the equilibrated matrix that is this small beside the largest is zero.
SINGULAR = 1e-13


class Jacobian:
    def __init__(self, conditions: Conditions, F: Floats, on: Signs) -> None:
        problem = self.problem = conditions.problem
        parts, size = conditions.linearised(F, on), len(problem.ridge)
        bases = [sp.eye_array(len(p)) if basis is None else basis for p, _, basis in parts]
        self.V = sp.csr_array(sp.block_diag(bases))
        p, self.q = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
        self.active = p > 1e-30 * p.max() * (self.q > 0)
        self.p, self.E = p[self.active], self.q[self.active] / p[self.active]

        def stacked(name: str, width: int) -> sp.csr_array:
            found = [(getattr(term, name), len(term.offset)) for term in problem.terms]
            blocks = [sp.csr_array((n, width) if m is None else m) for m, n in found]
            return sp.csr_array(self.V.T @ sp.vstack(blocks))

        self.S, self.D = stacked("scores", F.size), stacked("direct", size)
        self.ridged, self.curved = problem.ridge > 0, self.E > 0
        self.in_multipliers = problem.implicit or self.ridged.sum() > self.curved.sum()
        gone = self.ridged if self.in_multipliers else self.curved
        if (count := size + len(self.E) - gone.sum()) > MAX_UNKNOWNS:
            raise TooLarge(
                f"The KKT system has {count:,} unknowns, past the limit of {MAX_UNKNOWNS:,} for a "
                "derivative. Use fewer rows, or cc.sweep at nearby values."
            )
        self._factorise(self._matrix())

    def _matrix(self) -> Floats:
        problem, S, A = self.problem, self.S[self.active], self.D[self.active]
        if problem.columns and not problem.implicit:
            on_weights = sp.csr_array(S @ score_matrix(problem))
            on_weights.resize(A.shape)
            A = A + on_weights
        A = self.A = A.toarray() if A.nnz > 0.1 * np.prod(A.shape) else A
        if self.in_multipliers:
            root = A[:, self.ridged] / np.sqrt(problem.ridge[self.ridged])
            block, border = -dense(root @ root.T) - np.diag(self.E), dense(A[:, ~self.ridged])
            for k in range(problem.columns * problem.implicit):
                own = S[:, k :: problem.columns]
                if len(rows := np.unique(own.indices)):
                    own = own[:, rows]
                    block -= own @ (own @ problem.space.block(rows)).T / problem.ridge[0]
        else:
            root = A[self.curved] / np.sqrt(self.E[self.curved])[:, None]
            block, border = dense(root.T @ root) + np.diag(problem.ridge), dense(A[~self.curved]).T
        return np.block([[block, border], [border.T, np.zeros(2 * border.shape[1:])]])

    def _factorise(self, M: Floats) -> None:
        self.scale = np.ones(len(M))
        for _ in range(8):  # Ruiz's equilibration.
            largest = np.sqrt(np.abs(M).max(axis=1, initial=0))
            largest[largest == 0] = 1
            M, self.scale = M / largest / largest[:, None], self.scale / largest
        values, self.vectors = np.linalg.eigh(M)
        self.null = np.abs(values) <= SINGULAR * np.abs(values).max(initial=0)
        self.inverse = np.divide(1, values, out=np.zeros(len(M)), where=~self.null)

    def step(self, residual: Floats) -> tuple[Floats, float]:
        """The dx that cancels a residual, and the share of it that no dx can cancel."""
        size = len(self.problem.ridge)
        r = self.V.T @ residual[size:]
        du = np.divide(-r, self.q, out=np.zeros(len(r)), where=~self.active)
        a, b = -residual[:size] - self._adjoint(du), r[self.active] / self.p
        if self.in_multipliers:
            right = np.r_[b - self._arguments(self._over_ridge(a)), a[~self.ridged]]
        else:
            right = np.r_[a + self._over_curvature(b) @ self.A, b[~self.curved]]
        along = (self.scale * right) @ self.vectors
        missed = np.linalg.norm(along[self.null]) / (np.linalg.norm(along) or 1)
        return self._expanded(along * self.inverse, a, b, du), float(missed)

    def null_direction(self) -> Floats | None:
        """A generic dx that leaves the conditions as they are, if there is one."""
        if not self.null.any():
            return None
        a, b, du = (np.zeros(len(v)) for v in (self.problem.ridge, self.E, self.q))
        return self._expanded(self.null * generic(len(self.null)), a, b, du)

    def _expanded(self, along: Floats, a: Floats, b: Floats, du: Floats) -> Floats:
        found = self.scale * (self.vectors @ along)
        if self.in_multipliers:
            y, free = np.split(found, [len(b)])
            moved = np.zeros(len(du))
            moved[self.active] = y
            dz = self._over_ridge(a - self._adjoint(moved))
            dz[~self.ridged] = free
        else:
            dz, pinned = np.split(found, [len(a)])
            y = self._over_curvature(self.A @ dz - b)
            y[~self.curved] = pinned
        du[self.active] = y
        return np.r_[dz, self.V @ du]

    def _over_ridge(self, a: Floats) -> Floats:
        return np.divide(a, self.problem.ridge, out=np.zeros(len(a)), where=self.ridged)

    def _over_curvature(self, b: Floats) -> Floats:
        return np.divide(b, self.E, out=np.zeros(len(b)), where=self.curved)

    def _arguments(self, dz: Floats) -> Floats:
        """A dz, on the active entries."""
        return (self.D @ dz + self.S @ self.problem.scores(dz).ravel())[self.active]

    def _adjoint(self, du: Floats) -> Floats:
        """What multipliers add to the stationarity equation."""
        problem, total = self.problem, du @ self.D
        c = (du @ self.S).reshape(len(problem.space), problem.columns)
        c = c if problem.implicit else problem.space.points.values.T @ c
        total[: c.size] += c.ravel()
        return total
