"""The ``duality_gap`` of a composite problem at a candidate, computed from the data in float64.

The multipliers are first made dual feasible. Whatever ``repair`` returns is put in the domain of g*
again, and r is computed again: it must be zero to rounding on the variables that have no ridge.
"""

from functools import partial

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.blocks import Blocks
from cvxclass.kernels import rounding
from cvxclass.kernels.columns import column_ranges
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace, summation_error
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ
from cvxclass.verify.duality_gap import DEFAULT_TOL, DualityGap, TermAtPoint, squared_length
from cvxclass.verify.repair import repaired

#: How often the multipliers are moved towards dual feasibility.
REPAIRS = 6
#: An optimum counts as zero only if P and D are within this many rounding errors of zero.
ZERO = 8
#: Past this many rows the native solvers are the default, so Numba is loaded anyway.
COMPILED_ROWS = 400

Maps = list[rounding.RoundedMatrix | None]


class Gradient:
    """r = linear + Σ A′u and its rounding error, at multipliers put in the domain of g*."""

    def __init__(self, problem: Composite, directs: Maps, given: tuple[Floats, ...]) -> None:
        pairs = zip(problem.terms, given, strict=True)
        self.problem, self.multipliers = problem, tuple(t.function.feasible(u) for t, u in pairs)
        self.r, self.error = problem.linear.copy(), 4 * EPS * np.abs(problem.linear)
        for direct, u in zip(directs, self.multipliers, strict=True):
            if direct is not None:
                total, error = direct.combine(u)
                self.r[direct.columns] += total
                self.error[direct.columns] += error

    def add_features(self, negligible: Floats | float = 0.0) -> None:
        """Add the part of r that passes through explicit features."""
        problem, space = self.problem, self.problem.space
        assert isinstance(space, FeatureSpace)
        c = problem.coefficients(self.multipliers)
        total, error = rounding.combination(space, c, negligible)
        pairs = zip(problem.terms, self.multipliers, strict=True)
        on_scores = [(term.scores, u) for term, u in pairs if term.scores is not None]
        if sum(A.nnz for A, _ in on_scores) > c.size:
            # Multipliers that cancel within a row, as the multinomial's do, leave their rounding.
            sizes = sum(np.abs(u) @ abs(A) for A, u in on_scores)
            cancelled = np.reshape(sizes, c.shape) - abs(c)
            error += np.outer(space.extent, 4 * EPS * np.linalg.norm(cancelled, axis=0))
        self.r[: total.size] -= total.ravel()
        self.error[: total.size] += error.ravel()

    @property
    def imbalance(self) -> Floats:
        """|r| in units of its rounding error, on the variables that have no ridge."""
        error = self.error + EPS * self.error.max() + 1e-300
        return np.where(self.problem.ridge == 0, np.abs(self.r) / error, 0)


class CompositeGap:
    """Numbers only. ``gap`` and ``floor`` are absolute; ``scale`` is their yardstick."""

    def __init__(self, problem: Composite, candidate: Candidate) -> None:
        z, ridge, W = candidate.z, problem.ridge, problem.weights(candidate.z)
        F, F_error = _scores(problem, W)
        self.F, self.norm = F, float(np.sqrt(abs(np.vdot(W, F if problem.implicit else W))))
        # Only weights with no ridge bring the features into the repair.
        unridged = not ridge[: W.size].all()
        directs = [
            None if t.direct is None else rounding.RoundedMatrix(t.direct) for t in problem.terms
        ]
        gradient = _dual_feasible(problem, directs, candidate.multipliers, unridged)
        self.imbalance = gradient.imbalance
        parts = zip(problem.terms, directs, gradient.multipliers, strict=True)
        self.terms = [_at_point(*part, z, F, F_error) for part in parts]
        bound = DualityGap(problem.penalty(z, F), self.terms, 0.0)
        self.primal, self.complementarity = float(bound.primal), bound.complementarity
        negligible = EPS * abs(self.primal)
        if W.size and not problem.implicit and not unridged:
            gradient.add_features(problem.weights(np.sqrt(negligible * ridge / len(z))))

        inverse = np.divide(0.5, ridge, out=np.zeros(len(z)), where=ridge > 0)
        inverse[: W.size * problem.implicit] = 0
        residual, error = np.abs(ridge * z + gradient.r), gradient.error
        kernel, kernel_error = _kernel_stationarity(problem, W, gradient, 1e3 * negligible)
        self.shares = inverse * residual**2
        self.stationarity = float(self.shares.sum() + kernel)
        young = float(sum(pieces.sum() for pieces in self.complementarity))
        proved = (self.imbalance <= 1).all()
        self.gap = young + self.stationarity if proved else np.inf
        self.dual = float(bound.dual - self.stationarity) if proved else -np.inf

        self.floor = float(
            (bound.floor + bound.cancellation + 4 * negligible)
            + (inverse @ (error * (error + 2 * residual)) + kernel_error)
            # What is left of r where it should be zero is priced at this point.
            + (residual + error) @ np.where(ridge == 0, np.abs(z), 0)
        )

        # Zero has no relative error. If P is zero to rounding, and each entry of r cancels to the
        # default tolerance, the yardstick is the size that the sums had before they cancelled.
        scale = abs(self.primal)
        near_zero = max(scale, young) <= ZERO * self.floor < np.inf
        if near_zero and _is_zero(problem, z, self.terms, max(scale, young, float(bound.floor))):
            size = error / (2 * summation_error(len(F)))
            if W.size and isinstance(space := problem.space, FeatureSpace):
                # An offset cancels whatever the optimum is, so only a feature's range counts.
                low, high = column_ranges(space.Z)
                problem.weights(size)[:] *= np.fmin((high - low) / space.extent, 1)[:, None]
            uncancelled = kernel + inverse @ np.maximum(residual - DEFAULT_TOL * size, 0) ** 2
            if young + uncancelled <= ZERO * self.floor:
                scale = self.floor / EPS + inverse @ size**2
        self.scale = max(float(scale), 1e-300)


def _is_zero(problem: Composite, z: Floats, terms: list[TermAtPoint], amount: float) -> bool:
    """Whether an amount is only the objective's rounding, at a point that has lost no digits.

    Neither test reads the floor, which a huge z or u would raise above any optimum.
    """
    offsets = max((np.abs(term.offset).max() for term in problem.terms), default=0)
    own = EPS * (abs(problem.constant) + np.abs(problem.linear) @ np.abs(z))
    for g, t, error, _ in terms:
        value = g.value(t)
        own += (np.abs(g.value(t + error) - value) + EPS * np.abs(value)).sum()
    accurate = all(term.error.max() <= DEFAULT_TOL * offsets for term in terms)
    return bool(accurate and amount <= ZERO**2 * own < np.inf)


def _scores(problem: Composite, W: Floats) -> tuple[Floats, Floats]:
    """F and its rounding error."""
    space = problem.space
    if not W.size:
        return (empty := np.zeros((len(space), problem.columns))), empty
    if isinstance(space, FeatureSpace):
        return space.Z @ W, np.column_stack([rounding.score_error(space, w) for w in W.T])
    if len(space) > COMPILED_ROWS:
        space = space.compiled()
    F, error = space.times(W), _product_error(space, W)
    rounding.spot_check(space, np.arange(len(W)), W[:, 0], F[:, 0], error[:, 0])
    return F, error


def _product_error(space: KernelSpace, W: Floats) -> Floats:
    rows = Blocks([0, len(W)]), space.diagonal, space.error_growth
    return np.column_stack([rounding.product_error(space, c, *rows) for c in W.T])


def _dual_feasible(
    problem: Composite, directs: Maps, given: tuple[Floats, ...], features: bool
) -> Gradient:
    for attempt in range(REPAIRS + 1):
        gradient = Gradient(problem, directs, given)
        if features:
            gradient.add_features()
        if not 1 < gradient.imbalance.max() < np.inf or attempt == REPAIRS or not given:
            break
        given = repaired(problem, gradient.multipliers, gradient.r, gradient.error, attempt)
    return gradient


def _at_point(
    term: Term,
    direct: rounding.RoundedMatrix | None,
    u: Floats,
    z: Floats,
    F: Floats,
    F_error: Floats,
) -> TermAtPoint:
    g, t, error = term.function, term.argument(z, F), EPS * np.abs(term.offset)
    if direct is not None:
        error += direct.error_at(z)
    if (A := term.scores) is not None:
        unit = summation_error(A.size / len(t)) - EPS
        error += rounding.absolute(A) @ (unit * np.abs(F) + F_error).ravel()
    if isinstance(g, PLQ) and not g.rho.all():
        # The steep side of a kink would magnify rounding, which the floor has priced already.
        t = np.where((g.rho == 0) & (np.abs(t) <= error), 0, t)
    return TermAtPoint(g, t, error, u)


def _kernel_stationarity(
    problem: Composite, W: Floats, gradient: Gradient, negligible: float
) -> tuple[float, float]:
    """With a kernel, W's share ½ ridge e′Ke for e = c − coefficients/ridge, and its error."""
    space, ridge = problem.space, float(problem.ridge[0])
    if not isinstance(space, KernelSpace):
        return 0.0, 0.0
    e = W - problem.coefficients(gradient.multipliers) / ridge
    lengths, total = np.sqrt(space.diagonal)[:, None], partial(np.sum, axis=0)
    squared = squared_length(e, lengths, space.times, total, negligible / ridge).sum()
    return ridge / 2 * squared, ridge / 2 * float(np.vdot(np.abs(e), _product_error(space, e)))
