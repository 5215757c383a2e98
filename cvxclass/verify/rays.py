"""Evidence that a program has no solution: contradictory constraints, or an endless descent."""

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.conic import Conic
from cvxclass.verify.conic import DEFAULT_TOL
from cvxclass.verify.conic_tolerances import CANCELLING, TINY, row_tolerances

#: A ray proves its claim for a problem whose coefficients differ by at most this, relatively.
RAY_TOL = 1e-13


def proves_infeasible(conic: Conic, z: Floats) -> bool:
    """Whether the rows, weighted by z, add up to 0 ≤ a negative number."""
    size, cones = np.abs(z), conic.cones
    return bool(
        conic.b @ z < -100 * RAY_TOL * (np.abs(conic.b) @ size)
        and np.all(cones.violation(z, dual=True) <= RAY_TOL * cones.shared(size))
        and np.all(np.abs(z @ conic.A) <= RAY_TOL * (size @ conic.magnitudes))
    )


def proves_unbounded(conic: Conic, start: Floats, direction: Floats) -> bool:
    """Whether every point from ``start`` along the direction is feasible, and ever better."""
    size, cones = np.abs(direction), conic.cones
    allowed = row_tolerances(conic, start, conic.scales(start), DEFAULT_TOL, CANCELLING)
    moved = cones.shared(conic.magnitudes @ size)
    return bool(
        conic.q @ direction < -100 * RAY_TOL * (np.abs(conic.q) @ size)
        and np.all(np.abs(conic.P @ direction) <= RAY_TOL * (abs(conic.P) @ size))
        and np.all(cones.violation(-(conic.A @ direction)) <= RAY_TOL * moved + TINY)
        and np.all(cones.violation(conic.b - conic.A @ start) <= allowed)
    )
