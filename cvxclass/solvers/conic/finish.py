"""Finishing a general solver's answer on its active set, so that zeros are zeros."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.solvers.conic.run import Units
from cvxclass.solvers.conic.saddle import block, scaled, solve_saddle
from cvxclass.verify.conic_form import Conic, Pair

#: A value this far below its natural size is what rounding left of a zero.
DUST = 1e-13


def finish(conic: Conic, pair: Pair, objective: float | None = None) -> Pair:
    """A nearby pair whose active rows hold exactly, and whose other multipliers are zero.

    Without curved cones it solves the optimality conditions on that set. The result is a proposal
    like any other: the active set may have been misjudged. ``objective`` is the size of the
    objective, where its own terms do not tell.
    """
    x, z, cones = pair.x, pair.z, conic.cones
    units = Units.near(conic, x, objective or conic.objective_terms(x))
    inequality = np.zeros(len(z), bool)
    inequality[cones.zero : cones.linear] = True
    slack, natural = (conic.b - conic.A @ x) / units.rows, conic.dual_reach(pair)
    A, active = conic.by_rows, np.arange(len(z)) < cones.linear
    # A part of the problem that is cut off, as by a feature of zeros, has no natural size at all.
    unclear = (slack > 1e-3) & (z > 1e-3 * natural)
    active[inequality] = (slack * np.where(unclear, units.rows, natural) <= z)[inequality]
    if not cones.polyhedral:
        # An interior point leaves both numbers near 1e-5 on a degenerate row. That one stays as is.
        idle = inequality & ~active & (z <= 1e-7 * natural)
        x = _on_active_set(
            conic,
            A,
            pair,
            active & ((slack <= 1e-7) | unclear | ~inequality),
            units,
            optimise=False,
        ).x
        return Pair(x, balanced(conic, Pair(x, np.where(idle, 0, z))) if idle.any() else z)
    for _ in range(5):
        x, z = _on_active_set(conic, A, pair, active, units, optimise=True)
        entering = inequality & ~active & (A @ x - conic.b > 1e-11 * units.rows)
        leaving = inequality & (z < -1e-11 * natural)
        if not (entering.any() or leaving.any()):
            if _rough(conic, Pair(x, z), units):
                x, z = _on_active_set(conic, A, Pair(x, z), active, units, optimise=True)
            break
        active = (active | entering) & ~leaving
    z[
        (np.abs(z) <= DUST * np.minimum(natural, np.abs(z).max(initial=0))) | inequality & (z < 0)
    ] = 0
    return Pair(x, z)


def _rough(conic: Conic, pair: Pair, units: Units) -> bool:
    """Whether a long step has left its own rounding in the equations, which a short one removes."""
    shortfall = (np.abs(conic.b - conic.A @ pair.x) / units.rows)[: conic.cones.zero]
    slope, terms = (
        part * units.columns for part in (conic.gradient(pair), conic.column_terms(pair))
    )
    return bool(shortfall.max(initial=0) > 1e-14 or np.abs(slope).max() > 1e-14 * terms.max())


def _on_active_set(
    conic: Conic, A: Any, pair: Pair, active: Any, units: Units, *, optimise: bool
) -> Pair:
    """The optimum, or else the nearest point, at which the active rows are equalities."""
    x, z, entries = pair.x.copy(), np.where(active, pair.z, 0), conic.magnitudes
    # A row with one entry fixes its variable, which then leaves the system.
    single = active & (np.diff(entries.indptr) == 1)
    bounds = np.flatnonzero(single)
    bounds = bounds[np.argsort(-np.abs(z[bounds]), kind="stable")]
    fixed, first = np.unique(entries.indices[entries.indptr[bounds]], return_index=True)
    bounds = bounds[first]
    slopes = A.data[A.indptr[bounds]]
    x[fixed], z[single] = conic.b[bounds] / slopes, 0
    free, rows = np.delete(np.arange(len(x)), fixed), np.flatnonzero(active & ~single)
    columns = units.columns[free]
    B = scaled(block(A, rows, free), 1 / units.rows[rows], columns)
    shortfall = (conic.b - A @ x)[rows] / units.rows[rows]
    if optimise:
        H = scaled(block(conic.P.tocsr(), free, free), columns / units.objective, columns)
        descent = -conic.gradient(Pair(x, z))[free] * columns / units.objective
    else:
        H, descent = sp.eye_array(len(free)), np.zeros(len(free))
    step, change = solve_saddle(H, B, descent, shortfall)
    x[free] += step * units.columns[free]
    x[free[np.abs(x[free]) <= DUST * units.columns[free]]] = 0
    z[rows] += change * units.objective / units.rows[rows]
    z[bounds] = -conic.gradient(Pair(x, z))[fixed] / slopes
    return Pair(x, z)


def balanced(conic: Conic, pair: Pair) -> Floats:
    """z after the least relative change that makes it stationary where P plays no part."""
    used, size = np.flatnonzero(pair.z), conic.column_terms(pair)
    columns = np.flatnonzero((size > 0) & (conic.P.diagonal() == 0))
    B = scaled(conic.by_rows[used][:, columns].T, 1 / size[columns], pair.z[used])
    residual, z = (conic.q + pair.z @ conic.A)[columns] / size[columns], pair.z.copy()
    z[used] *= 1 + solve_saddle(sp.eye_array(len(used)), B, np.zeros(len(used)), -residual)[0]
    return z


def firmly_stationary(conic: Conic, pair: Pair) -> bool:
    """Whether the sums that no square holds in check cancel down to their rounding.

    If two such columns are nearly parallel, any more than that can hide a better point far away.
    """
    sums = (conic.diagonal == 0) & (np.diff(conic.transposed.indptr) > 3)
    if np.count_nonzero(sums) < 2:
        return True
    return bool(np.all((np.abs(conic.gradient(pair)) <= 1e-14 * conic.column_terms(pair))[sums]))


def homogeneous(conic: Conic) -> Conic:
    """The same constraints with nothing to minimise."""
    return dataclasses.replace(
        conic, P=sp.csc_array(conic.P.shape), q=np.zeros(len(conic.q)), r=0.0
    )
