"""The ``duality_gap`` of a composite without one of its rows, for many such rows at once.

The left-out row's piece of g is dropped, and its multiplier with it. A kernel's coefficients are
computed here from the other multipliers, so only the explicit variables can fail stationarity.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices, frozen
from cvxclass.core.blocks import Blocks
from cvxclass.kernels.rounding import product_error
from cvxclass.kernels.spaces import summation_error
from cvxclass.model.composite import Composite
from cvxclass.verify.duality_gap import DualityGap, TermAtPoint
from cvxclass.verify.report import PRECISION_LIMIT


class RowSum:
    """A composite of separable terms, with all their entries laid end to end.

    Entry i of the first term reads row i's score and no other, and no other term reads any. Here z
    lacks a kernel's coefficients, and A is ∂t/∂z. Methods take a line of u or z per problem.
    """

    def __init__(self, problem: Composite, A: Floats) -> None:
        terms: Any = problem.terms
        self.problem, self.A, self.n = problem, A, len(problem.space)
        self.ridge, self.linear = (
            v[self.n * problem.implicit :] for v in (problem.ridge, problem.linear)
        )
        self.ridged, self.sign = self.ridge > 0, terms[0].scores.diagonal()
        self.inverse = np.divide(1, self.ridge, out=np.zeros(len(self.ridge)), where=self.ridged)
        self.gram: Any = problem.space.gram() if problem.implicit else None
        self.offset = np.concatenate([term.offset for term in terms])
        self.low = np.concatenate([term.function.low for term in terms])
        self.high = np.concatenate([term.function.high for term in terms])
        ends = pairwise(np.cumsum([0, *(len(term.offset) for term in terms)]))
        self.parts = [(term.function, slice(*pair)) for term, pair in zip(terms, ends, strict=True)]
        # The tableau reads these too, and the certificate must find them as they were.
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                frozen(array)

    def minimiser(self, u: Floats, v: Floats) -> Floats:
        """The z at which the Lagrangian is least, with v for the variables that have no ridge."""
        z = -(self.linear + u @ self.A) * self.inverse
        z[:, ~self.ridged] = v
        return z

    def point(self, u: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
        """A kernel's c and K c, and t."""
        c, F, t = u[:, :0], u[:, :0], z @ self.A.T + self.offset
        if self.problem.implicit:
            c = u[:, : self.n] * (-self.sign / self.problem.ridge[0])
            F = c @ self.gram
            t[:, : self.n] += self.sign * F
        return c, F, t


def left_out_gaps(
    whole: RowSum, rows: Indices, u: Floats, z: Floats, tol: float
) -> tuple[Floats, Floats]:
    """For each left-out row: the relative gap, or NaN if that is not certified; and its K c."""
    count, at = len(rows), (np.arange(len(rows)), rows)
    u, kept = np.clip(u, whole.low, whole.high), np.ones(u.shape, bool)
    u[at] = kept[at] = 0
    (c, F, t), r = whole.point(u, z), np.abs(whole.ridge * z + whole.linear + u @ whole.A)
    unit, size = 4 * summation_error(max(whole.A.shape)), np.abs(whole.A)
    r_error = unit * (np.abs(whole.linear) + np.abs(u) @ size)
    r_error += EPS * r_error.max(axis=1, initial=0)[:, None]
    ok = (r <= r_error)[:, ~whole.ridged].all(axis=1)
    error = unit * (np.abs(whole.offset) + np.abs(z) @ size.T)
    if c.size:
        space: Any = whole.problem.space
        per_entry = (np.tile(each, count) for each in (space.diagonal, space.error_growth))
        found = product_error(space, c.ravel(), Blocks(np.arange(count + 1) * whole.n), *per_entry)
        error[:, : whole.n] += np.abs(whole.sign) * found.reshape(c.shape)

    terms, by_problem = [], partial(np.reshape, shape=(count, -1))
    for g, part in whole.parts:
        entries = np.nonzero(own := kept[:, part])[1]
        terms.append(
            term := TermAtPoint(g.take(entries), *(a[:, part][own] for a in (t, error, u)))
        )
        if np.isinf(g.high - g.low).any():
            # A constraint's bound gives the scale of its violation, or else z lends its own.
            bound = by_problem(np.abs(whole.offset[part])[entries])
            bound = np.where(bound > 0, bound, 1e-4 * np.abs(z).max(axis=1, initial=0)[:, None])
            excess = by_problem(term.g.violation(term.t) - term.error)
            ok &= (excess <= 10 * tol * bound).all(axis=1)
    penalty = z**2 @ whole.ridge / 2 + z @ whole.linear + whole.problem.constant
    penalty += whole.problem.ridge[0] / 2 * np.einsum("ij,ij->i", c, F)
    sums = DualityGap(penalty, terms, 0.0, lambda pieces: by_problem(pieces).sum(axis=1))
    gap = sum(by_problem(pieces).sum(axis=1) for pieces in sums.complementarity)
    gap, effect = gap + r**2 @ whole.inverse / 2, (r + r_error) * whole.inverse
    floor = sums.floor + (r_error * np.where(whole.ridged, effect, abs(z))).sum(axis=1)
    gap, floor = gap / np.abs(sums.primal), floor / np.abs(sums.primal)
    ok &= np.isfinite(sums.primal) & (gap <= tol) & (gap + floor <= max(PRECISION_LIMIT, tol))
    return np.where(ok, gap, np.nan), F[at] if c.size else np.zeros(count)
