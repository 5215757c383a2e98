"""Fisher's discriminant and principal components as convex problems."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.program import Program


def two_class_program(S: Floats, difference: Floats) -> Program:
    """Minimise w'Sw subject to w·(m₁ - m₀) = 1. The optimum is P₀P₁ over Fisher's ratio."""
    w = cp.Variable(len(S), name="w")
    return Program(cp.Minimize(cp.quad_form(w, cp.psd_wrap(S))), lam=difference @ w == 1)


def subspace_program(B: Floats, S: Floats, count: int) -> Program:
    """Maximise tr(BZ) subject to tr(SZ) = count and 0 ⪯ Z ⪯ S⁻¹.

    Z stands for VV', where the columns of V are the directions. The relaxation is exact: its
    optimum is the sum of the ``count`` largest eigenvalues. With S = I and B the covariance, this
    is PCA. For one direction, the trace implies the upper bound.
    """
    Z = cp.Variable(B.shape, symmetric=True, name="Z")
    constraints = {"lam": cp.trace(S @ Z) == count, "slack": Z >> 0}
    if count > 1:
        root = np.linalg.cholesky(S)
        constraints["surplus"] = root.T @ Z @ root << np.eye(len(S))
    return Program(cp.Maximize(cp.trace(B @ Z)), **constraints)


def sequential_program(pencils: Sequence[tuple[Floats, Floats]]) -> Program:
    """Maximise Σ tr(B_j Z_j) subject to tr(S_j Z_j) = 1 and Z_j ⪰ 0.

    (B_j, S_j) are the scatters on the directions orthogonal to the first j.
    """
    ratios = []
    constraints: dict[str, cp.Constraint] = {}
    for j, (B, S) in enumerate(pencils):
        Z = cp.Variable(B.shape, symmetric=True, name=f"Z{j}")
        ratios.append(cp.trace(B @ Z))
        constraints |= {f"lam{j}": cp.trace(S @ Z) == 1, f"slack{j}": Z >> 0}
    return Program(cp.Maximize(cp.sum(cp.hstack(ratios))), **constraints)
