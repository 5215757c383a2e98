"""The certificate of a composite problem: weak duality, in Fenchel's form.

Write each term's argument as t = A z + c. Take any u in the domain of g*, and r = linear + Σ A′u.
Since g(t) ≥ u·t − g*(u), if r = 0 wherever the ridge is 0, then every objective value is at least

    D = constant + Σ (u·c − g*(u)) − ½ Σ r²/ridge.

The objective P at z exceeds D by a sum in which nothing cancels, and that is what is computed:

    P − D = Σ [g(t) + g*(u) − u·t]  +  ½ Σ (ridge z + r)²/ridge
              complementarity              stationarity

A piece of the first sum is negative only where z breaks a constraint. It then counts by its size,
which is the violation at its multiplier's price.
"""

from typing import NamedTuple

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.kernels.spaces import KernelSpace, summation_error
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ, Cones, Maximum
from cvxclass.verify import rounding
from cvxclass.verify.repair import repaired

DEFAULT_TOL = 1e-9
#: How often the multipliers are moved towards dual feasibility.
REPAIRS = 5
#: An optimum counts as zero only if P and D are within this many rounding errors of zero.
ZERO = 8


class Pieces(NamedTuple):
    """One term at the point. The arrays have an entry per piece."""

    value: float
    young: Floats
    violation: Floats
    #: What a violation is measured against, and its rounding error.
    unit: Floats
    error: Floats
    #: The rounding error of the term's share of the gap.
    floor: float


def _pieces(term: Term, u: Floats, z: Floats, F: Floats, F_error: Floats) -> Pieces:
    g, t = term.function, term.argument(z, F)
    size, error = np.abs(term.offset), np.zeros(len(t))
    for matrix, x, x_error in (term.direct, z, None), (term.scores, F, F_error):
        if matrix is not None:
            part = (matrix := abs(matrix)) @ np.abs(x).ravel()
            size, error = size + part, error + (summation_error(_width(matrix, 0)) - EPS) * part
            error += 0 if x_error is None else matrix @ x_error.ravel()
    error += EPS * np.abs(term.offset)
    floor = np.abs(u) @ error
    if isinstance(g, PLQ):
        # A steep side of a kink would magnify rounding, which ``floor`` has priced already.
        t = np.where((g.rho == 0) & (np.abs(t) <= error), 0, t)
    value, conjugate, product, violation = g.value(t), g.conjugate(u), u * t, g.violation(t)
    floor += 2 * EPS * (np.abs(value).sum() + np.abs(conjugate).sum() + np.abs(product).sum())
    unit = np.ones(1)
    if violation.any():
        # A bound of zero has no size of its own, so the largest entries lend theirs.
        unit = np.where(term.offset != 0, np.abs(term.offset), size.max() + 1e-4 * np.abs(z).max())
    if isinstance(g, Cones):
        product, error = np.add.reduceat(product, g.starts), np.add.reduceat(error, g.starts)
        unit = unit[g.starts] if violation.any() else unit
    elif isinstance(g, Maximum):
        product = g.rows(product).sum(axis=1)
    return Pieces(value.sum(), value + conjugate - product, violation, unit, error, floor)


def _width(matrix: Floats, axis: int) -> float:
    """The mean number of entries in a row (axis 0) or a column."""
    return matrix.size / matrix.shape[axis]


class Gradient:
    """r = linear + Σ A′u and its rounding error. With a kernel, r on W is −``coefficients``."""

    def __init__(self, problem: Composite, multipliers: tuple[Floats, ...]) -> None:
        self.problem, self.multipliers = problem, multipliers
        self.r, self.error = problem.linear.copy(), 4 * EPS * np.abs(problem.linear)
        for term, u in zip(problem.terms, multipliers, strict=True):
            if term.direct is not None:
                A = term.direct.T
                self.r += A @ u
                self.error += 4 * summation_error(min(len(u), A.size)) * (abs(A) @ np.abs(u))

    def add_scores(self, negligible: Floats | float = 0.0) -> "Gradient":
        """Add the part that passes through X."""
        c = self.problem.coefficients(self.multipliers)
        total, error = rounding.combination(self.problem.space, c, negligible)  # type: ignore[arg-type]
        self.r[: total.size] -= total.ravel()
        self.error[: total.size] += error.ravel()
        return self

    def imbalance(self) -> Floats:
        """|r| in units of its rounding error, on the variables that have no ridge."""
        error = self.error + EPS * self.error.max() + 1e-300
        return np.where(self.problem.ridge == 0, np.abs(self.r) / error, 0)


class FenchelGap:
    """Everything that is computed from the data to judge a candidate. Numbers only.

    ``gap`` and ``floor`` are absolute, and ``scale`` is what they are measured against.
    """

    def __init__(self, problem: Composite, candidate: Candidate) -> None:
        z, ridge = candidate.z, problem.ridge
        W = problem.weights(z)
        self.F, self.F_error = F, F_error = _scores(problem, W)
        self.norm = float(np.sqrt(max(np.vdot(W, F if problem.implicit else W), 0)))
        free_weights = not ridge[: W.size].all()
        self.gradient = gradient = _dual_feasible(problem, candidate.multipliers, free_weights)
        self.multipliers = gradient.multipliers
        pairs = zip(problem.terms, self.multipliers, strict=True)
        self.terms = [_pieces(term, u, z, F, F_error) for term, u in pairs]
        self.primal = problem.penalty(z, F) + float(sum(term.value for term in self.terms))
        if W.size and not problem.implicit and not free_weights:
            gradient.add_scores(problem.weights(np.sqrt(EPS * abs(self.primal) * ridge / len(z))))

        # Stationarity, entry by entry. With a kernel, W's share is a norm in feature space.
        inverse = np.divide(0.5, ridge, out=np.zeros(len(z)), where=ridge > 0)
        inverse[: W.size * problem.implicit] = 0
        residual, error = np.abs(ridge * z + gradient.r), gradient.error
        self.shares = inverse * residual**2
        self.stationarity = float(self.shares.sum())
        self.floor = float(inverse @ (error * (error + 2 * residual)))
        # The size that r² would have if nothing cancelled, and the part that no rounding explains.
        uncancelled = error / (2 * summation_error(len(F)))
        size = inverse @ uncancelled**2
        unexplained = inverse @ np.maximum(residual - DEFAULT_TOL * uncancelled, 0) ** 2
        if problem.implicit:
            share, share_error = self._kernel_share(problem, W)
            self.stationarity, self.floor = self.stationarity + share, self.floor + share_error
            unexplained += share

        # What is left of r where it should be zero is priced at this point.
        self.imbalance = gradient.imbalance()
        self.proved = bool((self.imbalance <= 1).all())
        self.floor += float(((np.abs(gradient.r) + error) * (ridge == 0)) @ np.abs(z))
        self.floor += sum(term.floor for term in self.terms) + 4 * EPS * abs(self.primal)
        young = float(sum(np.abs(term.young).sum() for term in self.terms))
        signed = float(sum(term.young.sum() for term in self.terms))
        self.gap = young + self.stationarity if self.proved else np.inf
        self.dual = self.primal - signed - self.stationarity if self.proved else -np.inf

        self.scale = max(abs(self.primal), 1e-300)
        if self.proved and max(abs(self.primal), young + unexplained) <= ZERO * self.floor:
            # Zero has no relative error, so the yardstick is the size of what cancelled to give it.
            self.scale = max(float(self.floor / EPS + size), 1e-300)

    def _kernel_share(self, problem: Composite, W: Floats) -> tuple[float, float]:
        """½ ridge e′Ke for e = c − coefficients/ridge, and its rounding error."""
        space, ridge = problem.space, float(problem.ridge[0])
        assert isinstance(space, KernelSpace)
        e = W - problem.coefficients(self.multipliers) / ridge
        # By the triangle inequality. It nearly always spares a second product with K.
        bound = ridge / 2 * float(((np.sqrt(space.diagonal) @ np.abs(e)) ** 2).sum())
        if bound <= 1e-3 * DEFAULT_TOL * abs(self.primal):
            return bound, 0.0
        error = np.vdot(np.abs(e), rounding.product_error(space, e))
        return ridge / 2 * abs(float(np.vdot(e, space.times(e)))), ridge / 2 * float(error)


def _scores(problem: Composite, W: Floats) -> tuple[Floats, Floats]:
    """F and its rounding error."""
    space = problem.space
    if not W.size:
        return (empty := np.zeros((len(space), problem.columns))), empty
    if isinstance(space, KernelSpace):
        return space.times(W), rounding.product_error(space, W)
    return space.Z @ W, np.stack([rounding.score_error(space, w) for w in W.T], axis=1)


def _dual_feasible(problem: Composite, given: tuple[Floats, ...], free_weights: bool) -> Gradient:
    """r at multipliers near those given, which lie in the domain of g*."""
    for attempt in range(REPAIRS + 1):
        pairs = zip(problem.terms, given, strict=True)
        gradient = Gradient(problem, tuple(term.function.feasible(u) for term, u in pairs))
        worst = (gradient.add_scores() if free_weights else gradient).imbalance().max()
        if not 1 < worst < np.inf or attempt == REPAIRS or not given:
            break
        given = repaired(problem, gradient.multipliers, gradient.r, gradient.error, attempt)
    return gradient
