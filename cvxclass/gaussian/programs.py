"""The convex statements of the Gaussian models and the projections.

With the precision Θ = Σ⁻¹ and η = Θμ, the mean negative log-likelihood of rows with mean m and
covariance S is

    ½ [d ln 2π - log det Θ + tr(Θ (S + m m')) - 2 η·m + η'Θ⁻¹η].

Each class counts in proportion to its share of the rows.
"""

import math
from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.program import Program

LOG_2PI = math.log(2 * math.pi)


def likelihood_program(shares: Floats, means: Floats, covariances: Sequence[Floats]) -> Program:
    """A row of ``eta`` per class, with LDA's ``Theta`` or QDA's ``Theta0``, ``Theta1``, ..."""
    eta, root = cp.Variable(means.shape, name="eta"), np.diag(np.sqrt(shares))
    loss = means.shape[1] * LOG_2PI - 2 * shares @ cp.sum(cp.multiply(eta, means), axis=1)
    groups = np.split(np.arange(len(shares)), len(covariances))
    for k, (S, rows) in enumerate(zip(covariances, groups, strict=True)):
        Theta = cp.Variable(S.shape, symmetric=True, name=f"Theta{k if groups[1:] else ''}")
        share, m = shares[rows].sum(), root[rows] @ means
        loss += cp.trace((share * S + m.T @ m) @ Theta) - share * cp.log_det(Theta)
        loss += cp.matrix_frac((root[rows] @ eta).T, Theta)
    return Program(cp.Minimize(loss / 2))


def spherical_program(shares: Floats, means: Floats, variance: float) -> Program:
    """Nearest mean: Θ = ``theta`` I. ``variance`` is the features' mean pooled variance."""
    theta, eta = cp.Variable(name="theta"), cp.Variable(means.shape, name="eta")
    d = means.shape[1]
    loss = 0.5 * (
        d * (LOG_2PI - cp.log(theta))
        + theta * (d * variance + shares @ (means**2).sum(axis=1))
        - 2 * shares @ cp.sum(cp.multiply(eta, means), axis=1)
        + cp.quad_over_lin(np.diag(np.sqrt(shares)) @ eta, theta)
    )
    return Program(cp.Minimize(loss))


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
