"""Newton steps for many variables:  (D + V′ diag(c) V) step = −gradient.

V has a row for each entry of a term, except that entries which read one variable are counted in D.
With few rows the system is solved in their space, by Woodbury's identity. With many it is solved
by conjugate gradients, until the residual has shrunk by the factor ``ACCURACY``.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgesv

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.solvers.conjugate_gradients import conjugate_gradients
from cvxclass.solvers.explicit.hessian import Cholesky, outer_rows
from cvxclass.solvers.explicit.lagrangian import StepSolver
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Equilibrated
from cvxclass.solvers.options import Budget

#: The most variables whose Hessian is factorised.
MOST_VARIABLES = 2_000
#: The most dense rows, and sparse ones, in whose space the system is solved.
MOST_ROWS, MOST_SPARSE_ROWS = 4_000, 1_000
#: The most variables without curvature of their own that are kept out of Woodbury's identity.
MOST_FLAT = 1_000
MOST_CONJUGATE_STEPS, ACCURACY = 500, 0.05
#: The share of the diagonal of V′cV in the preconditioner.
SHARE = 0.03


class Wide:
    """What both methods share: the split of the terms into D and V."""

    def __init__(self, terms: Sequence[Screened], ridge: Floats, budget: Budget) -> None:
        self.terms, self.ridge, self.budget = terms, ridge, budget
        self.row_terms = [term for term in terms if not _reads_one_variable(term)]

    def split(self, diagonal: Floats) -> tuple[Floats, Indices, Floats, Floats]:
        """D, the variables in which it is only damping, and the outer products' c and V."""
        singles = [term for term in self.terms if term not in self.row_terms]
        added = sum(term.rows.column_squares(term.envelope.curvature) for term in singles)
        outers = [outer_rows(term) for term in self.terms if term.envelope.outers]
        outers.append((np.empty(0), np.empty((0, len(diagonal)))))
        weights, rows = map(np.concatenate, zip(*outers, strict=True))
        flat = (self.ridge + added == 0).nonzero()[0]
        return diagonal + added, flat, weights[weights != 0], rows[weights != 0]


class RowSpace(Wide):
    """Eliminates the variables that D holds, and solves for c V step and the flat variables."""

    def __init__(self, terms: Sequence[Screened], ridge: Floats, budget: Budget) -> None:
        super().__init__(terms, ridge, budget)
        sparse = max(self.row_terms, key=lambda term: len(term.u)).rows.storage.sparse
        parts = [term.block.matrix.explicit(len(ridge), sparse) for term in self.row_terms]
        self.V, self.inverse = sp.vstack(parts, "csr") if sparse else np.vstack(parts), np.empty(0)

    def solve(self, diagonal: Floats, descent: Floats) -> Floats:
        diagonal, flat, weight, extra = self.split(diagonal)
        V, inverse, flat = self.V, 1 / diagonal, flat[:MOST_FLAT]
        inverse[flat] = 0
        if not np.array_equal(inverse, self.inverse):
            root = V * np.sqrt(inverse)
            self.inverse, self.gram, self.flat = inverse, dense(root @ root.T), dense(V[:, flat])
        curvatures = [np.zeros(len(term.u)) for term in self.row_terms]
        for term, curvature in zip(self.row_terms, curvatures, strict=True):
            curvature[term.near] = term.envelope.curvature
        curvature = np.concatenate(curvatures)
        used = curvature.nonzero()[0]
        weight, cross = np.concatenate([curvature[used], weight]), (V @ (extra * inverse).T)[used]
        m, k, scaled = len(used), len(weight), inverse * descent
        system = np.zeros((k + len(flat),) * 2)
        system[:m, :m], system[m:k, m:k] = self.gram[used][:, used], (extra * inverse) @ extra.T
        system[:m, m:k], system[m:k, :m] = cross, cross.T
        system[:m, k:], system[m:k, k:] = -self.flat[used], -extra[:, flat]
        system[k:, :k] = -system[:k, k:].T
        own = system.diagonal() * (1 + 1e-14) + np.concatenate([1 / weight, diagonal[flat]])
        np.fill_diagonal(system, own)
        right = np.concatenate([(V @ scaled)[used], extra @ scaled, descent[flat]])
        solution = dgesv(system, right)[2] if len(right) else right
        curvature[used] = solution[:m]
        step = scaled - inverse * (curvature @ V + solution[m:k] @ extra)
        step[flat] = solution[k:]
        return step


class ConjugateGradients(Wide):
    """Preconditioned mostly by D, which leaves all but rank(V) eigenvalues near 1."""

    def solve(self, diagonal: Floats, descent: Floats) -> Floats:
        diagonal, flat, weights, extra = self.split(diagonal)
        curved, scaling = [], np.zeros(len(diagonal))
        for term in self.row_terms:
            if len(used := (term.envelope.curvature != 0).nonzero()[0]):
                rows, weight = term.rows.take(used), term.envelope.curvature[used]
                curved.append((rows, weight))
                scaling[: rows.width] += rows.column_squares(weight)
        share = np.full(len(diagonal), SHARE)
        share[flat] = 1 if len(flat) > 2 else SHARE
        inverse = 1 / (diagonal + share * scaling)

        def times(direction: Floats) -> Floats:
            product = diagonal * direction
            for rows, weight in curved:
                rows.add_combination(product, weight * rows.times(direction))
            if len(weights):
                product += (weights * (extra @ direction)) @ extra
            return product

        step, limits = np.zeros(len(descent)), (self.budget, MOST_CONJUGATE_STEPS, ACCURACY)
        conjugate_gradients(times, inverse.__mul__, step, descent.copy(), *limits)
        return step


def step_solver(problem: Equilibrated, budget: Budget, terms: Sequence[Screened]) -> StepSolver:
    """The linear algebra that suits the problem's shape."""
    rows, size = [term for term in terms if not _reads_one_variable(term)], len(problem.ridge)
    most = min(MOST_VARIABLES, 250 + 2 * sum(len(term.u) for term in rows))
    if all(term.rows.storage.sparse and not term.kinked for term in rows):
        # Without kinks, conjugate gradients need few products.
        most = min(most, max(300, (1e4 * rows[0].rows.storage.Z.nnz) ** (1 / 3)))
    if size <= most:
        return Cholesky(terms, size)
    load = sum(len(t.u) / (MOST_SPARSE_ROWS if t.rows.storage.sparse else MOST_ROWS) for t in rows)
    return (RowSpace if load <= 1 else ConjugateGradients)(terms, problem.ridge, budget)


def _reads_one_variable(term: Screened) -> bool:
    A = term.rows.storage.Z
    return not term.block.is_loss and sp.issparse(A) and np.diff(A.indptr).max() <= 1
