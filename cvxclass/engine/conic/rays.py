"""From a solver's approximate ray to one that proves infeasibility or unboundedness."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.conic import Conic, Pair
from cvxclass.solvers.conic.polish import balanced
from cvxclass.solvers.conic.run import by_default
from cvxclass.solvers.conic.saddle import solve_saddle
from cvxclass.verify.rays import proves_infeasible, proves_unbounded

#: Entries of a ray below these shares of the largest are tried as zeros.
NEGLIGIBLE = (0.0, 1e-10, 1e-7, 1e-4)


def infeasibility_proof(conic: Conic, z: Floats) -> Floats | None:
    """A checked combination of the rows that is a contradiction, if z is close to one."""
    rows = _homogeneous(conic)
    weight = conic.cones.shared(np.abs(z) * np.sqrt(conic.squares[0]))
    for share in NEGLIGIBLE:
        kept = np.where(weight > share * weight.max(initial=0), z, 0)
        if proves_infeasible(conic, ray := balanced(rows, Pair(rows.q, kept))):
            return ray / -(conic.b @ ray)
    return None


def unboundedness_proof(conic: Conic, x: Floats) -> tuple[Floats, Floats] | None:
    """A checked feasible point and direction of endless descent, if x is close to such a one."""
    start, weight = by_default(_homogeneous(conic)).pair.x, np.abs(x) * np.sqrt(conic.squares[1])
    start = np.where(np.abs(start) > 1e-12 * conic.scales(start), start, 0)
    for share in NEGLIGIBLE:
        ray = np.where(weight > share * weight.max(), x, 0)
        # The rows that the direction barely moves, and the squares, must not move at all.
        size = conic.magnitudes @ np.abs(ray)
        still = (-(conic.A @ ray) <= share * size) | (np.arange(len(size)) < conic.cones.zero)
        still[conic.cones.linear :] = False
        B = sp.vstack([sp.csr_array(conic.A)[still], conic.P]) @ sp.diags_array(ray)
        B = sp.diags_array(1 / np.maximum(abs(B).sum(axis=1), 1e-300)) @ B
        ray *= 1 + solve_saddle(sp.eye_array(len(x)), B, np.zeros(len(x)), -B.sum(axis=1))[0]
        if proves_unbounded(conic, start, ray):
            return start, ray / -(conic.q @ ray)
    return None


def _homogeneous(conic: Conic) -> Conic:
    """The same constraints with nothing to minimise."""
    return dataclasses.replace(
        conic, P=sp.csc_array(conic.P.shape), q=np.zeros(len(conic.q)), r=0.0
    )
