"""Sparse saddle-point systems, which may be singular."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, gcrotmk

from cvxclass.core.arrays import EPS, Floats, Indices

#: Added to the diagonal so that any order of elimination works. Refinement then removes its effect.
REGULARISATION = 1e-7


def scaled(matrix: Any, rows: Floats, columns: Floats) -> Any:
    """The matrix with its rows and columns multiplied by these factors, as CSR."""
    matrix = matrix.tocsr()
    data = matrix.data * columns.take(matrix.indices) * np.repeat(rows, np.diff(matrix.indptr))
    return sp.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def block(matrix: Any, rows: Indices, columns: Indices) -> Any:
    """Some rows and columns of a CSR matrix, each given in increasing order."""
    matrix = matrix if len(rows) == matrix.shape[0] else matrix[rows]
    return matrix if len(columns) == matrix.shape[1] else matrix[:, columns]


def solve_saddle(H: Any, B: Any, f: Floats, g: Floats) -> tuple[Floats, Floats]:
    """u and v with Hu + B′v = f and Bu = g; small ones, if there is a choice."""
    import qdldl

    H, B = H.tocsr(), B.tocsr()
    n, target, found = len(f), np.concatenate([f, g]), np.zeros(len(f) + len(g))
    if not n or not target.any():
        return found[:n], found[n:]
    try:
        factor = qdldl.Solver(_upper_triangle(H, B), upper=True)
    except (RuntimeError, ValueError):  # A zero pivot. The point then stays where it is.
        return found[:n], found[n:]
    residual, transposed, enough = target, B.T, 1e-10 * np.linalg.norm(target)

    def times(v: Floats) -> Floats:
        return np.concatenate([H @ v[:n] + transposed @ v[n:], B @ v[:n]])

    for _ in range(30):
        left = target - times(trial := found + factor.solve(residual))
        if not np.linalg.norm(left) < 0.95 * np.linalg.norm(residual):
            break
        found, residual = trial, left
        if np.linalg.norm(residual) <= min(enough, 1e-18):
            break
    if (size := np.linalg.norm(residual)) > 16 * EPS * (1 + np.linalg.norm(found)):
        # Refinement stalls on eigenvalues below the regularisation. Flexible GMRES does not.
        system, inverse = (
            LinearOperator((len(found),) * 2, product, dtype=float)
            for product in (times, factor.solve)
        )
        trial = found + gcrotmk(system, residual, rtol=1e-6, maxiter=1, M=inverse, m=10)[0]
        # Without a solution, it would buy a small gain with a long step.
        found = trial if np.linalg.norm(target - times(trial)) < size / 100 else found
    return found[:n], found[n:]


def _upper_triangle(H: Any, B: Any) -> Any:
    """The regularised system's upper triangle. B's rows are already its last columns."""
    m, n = B.shape
    below = np.flatnonzero(H.indices < np.repeat(np.arange(n), np.diff(H.indptr)))
    ends = np.concatenate([np.searchsorted(below, H.indptr[1:]), len(below) + B.indptr[1:]])
    diagonal = np.concatenate([H.diagonal() + REGULARISATION, np.full(m, -REGULARISATION)])
    data = np.insert(np.concatenate([H.data[below], B.data]), ends, diagonal)
    indices = np.insert(np.concatenate([H.indices[below], B.indices]), ends, np.arange(n + m))
    starts = np.append(0, ends + np.arange(1, n + m + 1))
    return sp.csc_matrix((data, indices, starts), (n + m, n + m))
