"""Maximum likelihood for Gaussian classes, which is convex in the natural parameters.

With the precision Θ = Σ⁻¹ and η = Θμ, the mean negative log-likelihood of rows with mean m and
covariance S is

    ½ [d ln 2π - log det Θ + tr(Θ (S + m m')) - 2 η·m + η'Θ⁻¹η].

Each class counts in proportion to its share of the rows.
"""

import math
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.program import Program

LOG_2PI = math.log(2 * math.pi)


def _loss(Theta: Any, eta: Any, shares: Floats, means: Floats, S: Floats) -> Any:
    """The loss of the classes that share Θ, each with a row in ``eta`` and ``means``."""
    root = np.diag(np.sqrt(shares))
    second_moment = S + means.T @ np.diag(shares) @ means
    return 0.5 * (
        len(S) * LOG_2PI
        - cp.log_det(Theta)
        + cp.trace(second_moment @ Theta)
        - 2 * shares @ cp.sum(cp.multiply(eta, means), axis=1)
        + cp.matrix_frac((root @ eta).T, Theta)
    )


def shared_program(shares: Floats, means: Floats, S: Floats) -> Program:
    """LDA: one precision ``Theta``, and a row of ``eta`` per class."""
    Theta = cp.Variable(S.shape, symmetric=True, name="Theta")
    eta = cp.Variable(means.shape, name="eta")
    return Program(cp.Minimize(_loss(Theta, eta, shares, means, S)))


def per_class_program(shares: Floats, means: Floats, covariances: Sequence[Floats]) -> Program:
    """QDA: precisions ``Theta0``, ``Theta1``, ..., and a row of ``eta`` per class."""
    eta = cp.Variable(means.shape, name="eta")
    losses = []
    for k, S in enumerate(covariances):
        Theta = cp.Variable(S.shape, symmetric=True, name=f"Theta{k}")
        losses.append(_loss(Theta, eta[k : k + 1], np.ones(1), means[k : k + 1], S))
    return Program(cp.Minimize(shares @ cp.hstack(losses)))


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
