"""Polishing: an interior point's answer, made exact on its active set so that zeros are zeros.

With the active rows B as equalities, the optimum solves Px + q + B′z = 0 and Bx = b.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.conic import Conic, Pair
from cvxclass.solvers.conic.equilibration import Equilibration
from cvxclass.solvers.conic.saddle import block, scaled, solve_saddle

#: A value this far below its natural size is what rounding left of a zero.
ZERO_THRESHOLD = 1e-13


def polish(conic: Conic, pair: Pair, objective: float | None = None) -> Pair:
    """A nearby pair whose active rows hold exactly, and whose other multipliers are zero.

    With linear cones only, it solves the optimality conditions there. The result is a proposal
    like any other: the active set may have been misjudged. ``objective`` is the size of the
    objective, where its own terms do not tell.
    """
    x, z, cones = pair.x, pair.z, conic.cones
    units = Equilibration.near(conic, x, objective or conic.objective_terms(x))
    inequality = np.zeros(len(z), bool)
    inequality[cones.zero : cones.linear] = True
    slack, natural = (conic.b - conic.A @ x) / units.rows, conic.dual_scales(pair)
    A, active = conic.by_rows, np.arange(len(z)) < cones.linear
    # A part of the problem that is cut off, as by a feature of zeros, has no natural size at all.
    unclear = (slack > 1e-3) & (z > 1e-3 * natural)
    active[inequality] = (slack * np.where(unclear, units.rows, natural) <= z)[inequality]
    if not cones.polyhedral:
        # An interior point leaves both numbers near 1e-5 on a degenerate row. That one stays as is.
        idle = inequality & ~active & (z <= 1e-7 * natural)
        tight = active & ((slack <= 1e-7) | unclear | ~inequality)
        x = _on_active_set(conic, pair, tight, units, optimise=False).x
        return Pair(x, balanced(conic, Pair(x, np.where(idle, 0, z))) if idle.any() else z)
    for _ in range(5):
        x, z = _on_active_set(conic, pair, active, units, optimise=True)
        entering = inequality & ~active & (A @ x - conic.b > 1e-11 * units.rows)
        leaving = inequality & (z < -1e-11 * natural)
        if not (entering.any() or leaving.any()):
            break
        active = (active | entering) & ~leaving
    rounding = ZERO_THRESHOLD * np.minimum(natural, np.abs(z).max(initial=0))
    z[(np.abs(z) <= rounding) | inequality & (z < 0)] = 0
    return Pair(x, z)


def _on_active_set(
    conic: Conic, pair: Pair, active: Any, units: Equilibration, *, optimise: bool
) -> Pair:
    """The optimum, or else the nearest point, at which the active rows are equalities."""
    x, z = pair.x.copy(), np.where(active, pair.z, 0)
    A, entries = conic.by_rows, conic.magnitudes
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
    x[free[np.abs(x[free]) <= ZERO_THRESHOLD * units.columns[free]]] = 0
    z[rows] += change * units.objective / units.rows[rows]
    z[bounds] = -conic.gradient(Pair(x, z))[fixed] / slopes
    return Pair(x, z)


def within_bounds(conic: Conic, x: Floats) -> Floats:
    """x clipped to the inequalities on single variables, which a solver may just miss."""
    A, x = conic.by_rows, x.copy()
    # An exponential cone's last two entries are nonnegative, which is the entropy's domain.
    signed = [batch[:, 1:].ravel() for kind, batch, _ in conic.cones.nonlinear() if kind == "exp"]
    rows = np.concatenate([np.arange(conic.cones.zero, conic.cones.linear), *signed])
    rows = rows[np.diff(A.indptr)[rows] == 1]
    columns, slopes = A.indices[A.indptr[rows]], A.data[A.indptr[rows]]
    broken = slopes * x[columns] > conic.b[rows]
    x[columns[broken]] = (conic.b[rows] / slopes)[broken]
    return x


def balanced(conic: Conic, pair: Pair) -> Floats:
    """z after the least relative change that makes it stationary where P plays no part."""
    used, size = np.flatnonzero(pair.z), conic.column_terms(pair)
    columns = np.flatnonzero((size > 0) & (conic.P.diagonal() == 0))
    B = scaled(conic.by_rows[used][:, columns].T, 1 / size[columns], pair.z[used])
    residual, z = (conic.q + pair.z @ conic.A)[columns] / size[columns], pair.z.copy()
    z[used] *= 1 + solve_saddle(sp.eye_array(len(used)), B, np.zeros(len(used)), -residual)[0]
    return z


def imbalance(conic: Conic, pair: Pair) -> float:
    """The largest entry of A′z + q, relative to its terms, on the dense columns where P is zero.

    If two such columns are nearly parallel, any more than rounding can hide a better point far
    away. With fewer than two, it is 0.
    """
    sums = (conic.diagonal == 0) & (np.diff(conic.transposed.indptr) > 3)
    if np.count_nonzero(sums) < 2:
        return 0.0
    terms = np.maximum(conic.column_terms(pair), 1e-300)
    return float((np.abs(conic.gradient(pair)) / terms)[sums].max())


def zero_optima(conic: Conic, pair: Pair) -> Iterator[Pair]:
    """Pairs in which the objective's terms all vanish, which a solver only approaches."""
    rows, costless = dataclasses.replace(conic, P=0 * conic.P), conic.P.diagonal() == 0
    x, z = map(_thresholded, pair)
    z = balanced(rows, Pair(0 * x, np.where(conic.cones.shared(np.abs(conic.b)) > 0, 0, z)))
    if (outside := conic.cones.violation(z, dual=True) > 0).any():
        z = balanced(rows, Pair(0 * x, np.where(outside, 0, z)))
    # Balancing only shrinks a multiplier that has to vanish.
    x, z = np.where(costless & (conic.q == 0), x, 0), _thresholded(z)
    x = x if conic.cones.polyhedral else polish(conic, Pair(x, pair.z)).x
    yield from (Pair(0 * x, z), Pair(x, z), Pair(x, 0 * z))
    if conic.cones.polyhedral:
        yield Pair(_on_equalities(conic, np.where(costless & (conic.q == 0), pair.x, 0)), 0 * z)


def _thresholded(v: Floats) -> Floats:
    return np.where(np.abs(v) > 1e-9 * np.abs(v).max(initial=0), v, 0)


def _on_equalities(conic: Conic, x: Floats) -> Floats:
    """x after the least relative change that satisfies the equalities, which keeps its signs."""
    rows = slice(conic.cones.zero)
    for _ in range(4):
        size = np.maximum(conic.row_terms(x)[rows], 1e-300)
        B = scaled(conic.by_rows[rows], 1 / size, x)
        shortfall = (conic.b - conic.A @ x)[rows] / size
        factor = 1 + solve_saddle(sp.eye_array(len(x)), B, np.zeros(len(x)), shortfall)[0]
        x = np.where(factor > 1e-3, x * factor, 0)
    return x
