"""The Lagrange dual of a compiled program, as a program under the same names."""

from collections.abc import Container
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.program import Program
from cvxclass.model.conic import Compiled, Pair
from cvxclass.solvers.conic.run import cone_constraints
from cvxclass.solvers.conic.saddle import solve_saddle


def dual_program(compiled: Compiled) -> Program:
    """maximize r − ½ u′Pu − b′z subject to Pu + q + A′z = 0, with z in the dual cones.

    Each constraint gives its name to its part of z, and each variable to its rows of the equality.
    ``subgradient`` is the part of z for the rows that CVXPY added, ``epigraph`` names the
    equalities of the variables that it added, and ``quadratic`` is u, where P involves it.
    """
    import cvxpy as cp

    conic, cones, taken = compiled.conic, compiled.conic.cones, {*compiled.columns, *compiled.rows}

    def fresh(name: str) -> str:
        taken.add(name := _unused(name, taken))
        return name

    def placed(rows: Any) -> Any:
        return sp.eye_array(len(conic.b), format="csc")[:, rows]

    z, signs = cp.Constant(np.zeros(len(conic.b))), {}
    for name, rows in compiled.rows.items():
        shape, unpack = compiled.multiplier_layout(name)
        variable = cp.Variable(shape, name=name, symmetric=unpack is not None)
        into = placed(rows) if unpack is None else placed(rows) @ unpack.T
        z += into @ cp.vec(variable, order="F")
        if cones.zero <= rows.start < cones.linear:
            signs[fresh(f"{name}_slack")] = variable >= 0
    named_columns, named_rows = compiled.covered(taken)
    if len(added := np.flatnonzero(~named_rows)):
        variable = cp.Variable(len(added), name=fresh("subgradient"))
        z += placed(added) @ variable
        if (signed := (cones.zero <= added) & (added < cones.linear)).any():
            signs[fresh("subgradient_slack")] = variable[np.flatnonzero(signed)] >= 0
    for constraint, _ in cone_constraints(cones, z, dual=True):
        signs[fresh("cone")] = constraint

    value, gradient = conic.r - conic.b @ z, conic.A.T @ z + conic.q
    if len(squared := np.flatnonzero(conic.P.diagonal())):
        u = cp.Variable(len(squared), name=fresh("quadratic"))
        value -= cp.quad_form(u, cp.psd_wrap(conic.P[:, squared][squared])) / 2
        gradient += conic.P[:, squared] @ u

    # With this sign, the multiplier of each equality is the variable that it is named after.
    equalities = {}
    for name, columns in compiled.columns.items():
        at = np.ravel(columns, order="F")
        used = np.flatnonzero(at >= 0)
        shares = 1 / np.bincount(at[used])[at[used]]
        pick = sp.csr_array((-shares, (used, at[used])), (len(at), len(conic.q)))
        equalities[name] = cp.reshape(pick @ gradient, columns.shape, order="F") == 0
    if not named_columns.all():
        equalities[fresh("epigraph")] = -gradient[np.flatnonzero(~named_columns)] == 0
    objective = cp.Maximize(value) if compiled.sign > 0 else cp.Minimize(-value)
    return Program(objective, **equalities, **signs)


def carried_over(primal: Compiled, pair: Pair, dual: Compiled) -> Pair:
    """A pair of the primal as one of its dual program: variables and multipliers change places."""
    values, conic = primal.values(pair), dual.conic
    named_columns, named_rows = primal.covered(values)
    added = {
        "subgradient": pair.z[~named_rows],
        "quadratic": pair.x[primal.conic.P.diagonal() != 0],
        "epigraph": pair.x[~named_columns],
    }
    values |= {_unused(name, values): value for name, value in added.items() if len(value)}
    x, z = dual.overwritten(dual.zeros(), values)
    # The other multipliers are the primal's slacks, which stationarity determines.
    rest = np.flatnonzero(~dual.covered(values)[1])
    B, residual = sp.csr_array(conic.by_rows[rest].T), conic.gradient(Pair(x, z))
    used = np.flatnonzero(np.diff(B.indptr))
    z[rest] = solve_saddle(sp.eye_array(len(rest)), B[used], 0 * z[rest], -residual[used])[0]
    return Pair(x, z)


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
