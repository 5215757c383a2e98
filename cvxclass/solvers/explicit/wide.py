"""Newton steps for many variables:  (D + V′ S V) step = −gradient,  with S = ±1.

V has a row for each curved entry of a term. Those that read one variable are counted in D. With
few rows the system is solved in their space (Woodbury's identity). With many it is solved by
conjugate gradients, until the residual has shrunk by the factor ``accuracy``.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from cvxclass.core.arrays import Floats, Matrix
from cvxclass.solvers.explicit.hessian import outer_rows
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.options import Budget

#: The most rows and unpenalised variables for which the system in their space is factorised.
MOST_ROWS = 1_500
MOST_CONJUGATE_STEPS = 400


class Wide:
    """Solves for Newton steps without a matrix in the variables."""

    def __init__(self, terms: Sequence[Screened], ridge: Floats, budget: Budget) -> None:
        self.ridge, self.budget = ridge, budget
        self.diagonal_terms = [term for term in terms if _reads_one_variable(term)]
        self.row_terms = [term for term in terms if term not in self.diagonal_terms]
        self.outer_terms = [term for term in terms if term.envelope.outers]
        self.iterations = 0

    def solve(self, diagonal: Floats, descent: Floats, accuracy: float) -> Floats:
        own = self.ridge.copy()
        for term in self.diagonal_terms:
            A = term.rows.storage.Z
            curvature = term.envelope.curvature[A.indptr[1:] > A.indptr[:-1]]
            own += np.bincount(A.indices, curvature * A.data**2, len(own))
        diagonal, curved = diagonal + own - self.ridge, []
        for term in self.row_terms:
            used = (term.envelope.curvature != 0).nonzero()[0]
            if len(used):
                rows = term.rows.take(used)
                curved.append((rows, term.envelope.curvature[used]))
        outers = [outer_rows(term) for term in self.outer_terms]
        count = sum(len(rows) for rows, _ in curved) + sum(len(weight) for weight, _ in outers)
        weak = (own == 0).nonzero()[0]
        size = count + min(len(weak), MOST_ROWS // 2)
        work = sum(len(rows) * rows.storage.cost for rows, _ in curved) + 10 * len(own) + 50_000
        if (
            count
            and size <= MOST_ROWS
            and size**3 / 20 + 2e6 * (work < count * len(own)) < 2 * work * max(self.iterations, 10)
        ):
            parts = [(weight, rows.explicit(len(own))) for rows, weight in curved] + outers
            return _in_row_space(diagonal, weak[: MOST_ROWS // 2], parts, descent)
        return self._by_conjugate_gradients(diagonal, weak, curved, outers, descent, accuracy)

    def _by_conjugate_gradients(self, diagonal, weak, curved, outers, descent, accuracy) -> Floats:
        data = np.zeros(len(diagonal))
        for rows, weight in curved:
            data[: rows.width] += (
                rows.column_squares(weight)
                if self.iterations < 0 or len(weak) > 8
                else np.r_[np.zeros(rows.storage.width), rows.factors[1:]**2 @ weight] * 0.01
            )
        inverse = 1 / (diagonal + data)
        step, residual = np.zeros(len(descent)), descent.copy()
        direction = inverse * residual
        size = first = residual.dot(direction)
        for self.iterations in range(1, MOST_CONJUGATE_STEPS + 1):
            product = diagonal * direction
            for rows, weight in curved:
                rows.add_combination(product, weight * rows.times(direction))
            for weight, V in outers:
                product += (weight * (V @ direction)) @ V
            if not (curvature := direction.dot(product)) > 0:
                break
            step += size / curvature * direction
            residual -= size / curvature * product
            preconditioned = inverse * residual
            size, before = residual.dot(preconditioned), size
            if size <= accuracy**2 * first or self.budget.exhausted:
                break
            direction *= size / before
            direction += preconditioned
        return step


def _reads_one_variable(term: Screened) -> bool:
    A = term.rows.storage.Z
    return not term.block.is_loss and sp.issparse(A) and np.diff(A.indptr).max() <= 1


def _in_row_space(
    diagonal: Floats, weak: Floats, parts: list[tuple[Floats, Matrix]], descent: Floats
) -> Floats:
    """Eliminate the variables with curvature of their own; solve for the ``weak`` and V step."""
    weight, blocks = np.concatenate([part[0] for part in parts]), [part[1] for part in parts]
    inverse = 1 / diagonal
    inverse[weak] = 0
    if any(map(sp.issparse, blocks)):
        V = sp.vstack(list(map(sp.csr_array, blocks)), "csr")
        gram, W = ((V * inverse).tocsr() @ V.T).toarray(), V[:, weak].toarray()
    else:
        V = np.vstack(blocks) if len(blocks) > 1 else blocks[0]
        root = V * np.sqrt(inverse)
        gram, W = root @ root.T, V[:, weak]
    gram[np.diag_indices_from(gram)] *= 1 + 1e-14
    gram[np.diag_indices_from(gram)] += 1 / weight
    system = np.block([[gram, -W], [W.T, np.diag(diagonal[weak])]])
    right = np.concatenate([V @ (inverse * descent), descent[weak]])
    solution = lapack.dgesv(system, right)[2]
    step = inverse * (descent - solution[: len(weight)] @ V)
    step[weak] = solution[len(weight) :]
    return step
