"""Preconditioned conjugate gradients for  H x = b,  where H is positive semidefinite."""

from collections.abc import Callable

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.solvers.options import Budget

LinearMap = Callable[[Floats], Floats]


def conjugate_gradients(
    times: LinearMap, precondition: LinearMap, x: Floats, residual: Floats, budget: Budget,
    most: int, accuracy: float, converged: Callable[[], bool] | None = None,
) -> int:  # fmt: skip
    """Improve x and its residual r = b − H x in place. Returns the number of products with H.

    That is ``most`` only if it ran out of them. It stops once r′M⁻¹r is under ``accuracy``² times
    its first value, or ``converged`` says so. ``precondition`` gives M⁻¹r, and may first project r.
    """
    direction, before, first = np.zeros(len(x)), np.inf, 0.0
    for count in range(most):
        preconditioned = precondition(residual)
        size = residual.dot(preconditioned)
        first = first or size
        if not size > accuracy**2 * first or (converged and converged()) or budget.exhausted:
            return count
        budget.spend(0)
        direction *= size / before
        direction += preconditioned
        product = times(direction)
        if not (curvature := direction.dot(product)) > 0:
            return count
        x += size / curvature * direction
        residual -= size / curvature * product
        before = size
    return most
