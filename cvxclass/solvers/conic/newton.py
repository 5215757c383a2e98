"""Newton's method on nonlinear cones, where an interior point has only half its digits right."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices
from cvxclass.model.cones import ConeProduct
from cvxclass.model.conic import Conic, Pair
from cvxclass.solvers.conic.polish import polish
from cvxclass.solvers.conic.saddle import scaled

#: Where rows are degenerate, the steps converge only linearly.
STEPS = 8


class Surface(NamedTuple):
    """A batch of cones as g(s) ≥ 0 near s, each with a line in every array."""

    rows: Indices
    #: g(s) − ∇g·s.
    constant: Floats
    gradient: Floats
    #: −∇²g is ``curvature`` times vv′, or, without a v, the diagonal matrix of ``curvature``.
    curvature: Floats
    v: Floats | None


def newton_polish(conic: Conic, pair: Pair) -> Pair | None:
    """The optimum on the active set of a second-order or exponential program, or None."""
    cones, A = conic.cones, conic.by_rows
    if cones.psd or cones.p3d or cones.pnd:
        return None
    x, z = pair
    natural = cones.shared(conic.largest_terms(conic.scales(x))) if cones.soc else 0.0
    # A second-order cone has no tangent at its apex. There, all its rows are equalities.
    apex = cones.shared(np.abs(conic.b - A @ x)) <= 1e-8 * natural
    apex[: cones.linear] = apex[len(z) - 3 * cones.exp :] = False
    flat = np.r_[: cones.zero, np.flatnonzero(apex), cones.zero : cones.linear]
    plain = sp.eye_array(len(z), format="csr")[flat]
    with np.errstate(all="ignore"):
        surfaces = _surfaces(conic, conic.b - A @ x, apex)
        prices = [np.sum(z[s.rows] * s.gradient, 1) / np.sum(s.gradient**2, 1) for s in surfaces]
        multipliers = np.concatenate([z[flat], *prices])
        for _ in range(STEPS):
            tangents = sp.vstack([plain, *(_lines(s.rows, s.gradient, len(z)) for s in surfaces)])
            bend = _hessian(surfaces, multipliers[len(flat) :], A)
            if not (np.isfinite(bend.data).all() and np.isfinite(tangents.data).all()):
                return None
            constants = np.concatenate([np.zeros(len(flat)), *(s.constant for s in surfaces)])
            equalities = cones.zero + int(apex.sum())
            model = Conic(
                sp.csc_array(conic.P + bend),
                conic.q - bend @ x,
                0.0,
                tangents @ A,
                tangents @ conic.b + constants,
                ConeProduct(equalities, len(constants) - equalities),
            )
            last = x
            x, multipliers = polish(model, Pair(x, multipliers), conic.objective_terms(x))
            surfaces = _surfaces(conic, conic.b - A @ x, apex)
            step = np.abs(x - last)
            if step @ (abs(bend) @ step) <= 1e-14 * conic.objective_terms(x):
                break
        z = multipliers @ sp.vstack(
            [plain, *(_lines(s.rows, s.gradient, len(z)) for s in surfaces)]
        )
    return Pair(x, z) if np.abs(np.r_[x, z]).max() < 1e100 else None


def _surfaces(conic: Conic, slack: Floats, apex: Any) -> list[Surface]:
    found = []
    for kind, batch, _ in conic.cones.nonlinear():
        rows = batch[~apex[batch[:, 0]]]
        s = slack[rows]
        if kind == "soc":  # g = (t² − ‖u‖²)/2
            signs: Any = np.ones(s.shape)
            signs[:, 0] = -1
            found.append(Surface(rows, np.sum(signs * s**2, axis=1) / 2, -signs * s, signs, None))
            continue
        # Where y is a constant the first form of g is well conditioned, and otherwise the second.
        x, y, z = s.T
        ones, zeros, power = np.ones(len(s)), np.zeros(len(s)), np.exp(x / y)
        fixed = np.diff(conic.magnitudes.indptr)[rows[:, 1:2]] == 0
        by_exp = np.c_[-power, power * (x / y - 1), ones]  # g = z − y exp(x/y)
        by_log = np.c_[-ones, np.log(z / y) - 1, y / z]  # g = y log(z/y) − x
        v: Any = np.where(fixed, np.c_[ones, -x / y, zeros], np.c_[zeros, ones, -y / z])
        curvature = np.where(fixed[:, 0], power, 1) / y
        gradient: Any = np.where(fixed, by_exp, by_log)
        found.append(Surface(rows, zeros, gradient, curvature, v))
    return found


def _lines(rows: Indices, entries: Floats, width: int) -> Any:
    """A matrix with a line per cone, holding its entries in the columns ``rows``."""
    starts = np.arange(len(rows) + 1) * rows.shape[1]
    return sp.csr_array((entries.ravel(), rows.ravel(), starts), (len(rows), width))


def _hessian(surfaces: list[Surface], prices: Floats, A: Any) -> Any:
    """The cones' part in the Hessian of the Lagrangian."""
    total = sp.csr_array((A.shape[1],) * 2)
    for surface in surfaces:
        own, prices = prices[: len(surface.rows)], prices[len(surface.rows) :]
        if surface.v is None:
            lines, weights = A[surface.rows.ravel()], (own[:, None] * surface.curvature).ravel()
        else:
            lines = _lines(surface.rows, surface.v, A.shape[0]) @ A
            weights = own * surface.curvature
        total += lines.T @ scaled(lines, weights, np.ones(A.shape[1]))
    return total
