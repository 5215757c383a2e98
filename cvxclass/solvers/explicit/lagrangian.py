"""The proximal augmented Lagrangian method, with semismooth Newton steps.

    minimize  ½ z′Rz + q′z + Σ g(A z + c)

Each round minimises  ½ z′Rz + q′z + Σ G(A z + c) + ½ ‖z − z₀‖²_δ,  where G is the envelope of g
about the current multipliers, with penalties κ ∝ σ and δ ∝ 1/σ. The slopes of G become the next
multipliers, and σ grows. A round ends when a Newton step gains little beside ‖u − u₀‖²/κ. Its
first step is a predictor: it takes each entry to stay on the piece of g where the last round ended.

The method stops when both  R z + q + Σ A′u = 0  and  A z + c ∈ ∂g*(u)  hold to rounding, relative
to the sizes of their terms. It gives up when σ has grown by 10¹⁴ without that.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.functions import Cones
from cvxclass.solvers.explicit.envelopes import Envelope
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Equilibrated
from cvxclass.solvers.options import Budget

MAX_ROUNDS = 80
#: The most Newton steps in a round.
MAX_STEPS = 50
MAX_SIGMA = 1e14
#: A relative residual below this is rounding if it has stopped shrinking.
NEAR = 1e-10
#: The first δ, beside the curvature that all the losses could give a variable.
DAMPING = 1e-5
#: The first σ from a warm start, which has no need of the rounds that only get near.
WARM_SIGMA = 8.0


class StepSolver(Protocol):
    def solve(self, diagonal: Floats, descent: Floats) -> Floats:
        """Solve (diag(diagonal) + Σ A′G″A) step = descent, at the terms' current envelopes."""


class Lagrangian:
    """The iteration.

    Attributes
    ----------
    total
        q + Σ A′u, at the current slopes u.
    size, force
        The mean |t| of the losses, and the size of the terms of the stationarity equation.
    worst, error
        The largest violation of t ∈ ∂g*(u) over ``size``, and the larger relative residual.
    outer
        The error that an exact minimisation would have left.
    """

    def __init__(
        self,
        problem: Equilibrated,
        z: Floats,
        multipliers: Sequence[Floats],
        make_system: Callable[[Sequence[Screened]], StepSolver],
        budget: Budget,
    ) -> None:
        self.problem, self.z, self.budget, self.make_system = problem, z, budget, make_system
        self.terms = [Screened(b, z, u) for b, u in zip(problem.blocks, multipliers, strict=True)]
        self.system: StepSolver | None = None
        # An intercept or two need no more damping than keeps the Hessian definite.
        free = problem.ridge == 0
        self.proximal = np.count_nonzero(free) > 2 or problem.linear[free].any()
        share = DAMPING if self.proximal else 1e-12
        self.damping = share * problem.stiffness * problem.scale**2 * free
        self.smooth = all(term.smooth for term in self.terms if term.block.is_loss)
        self.sigma = WARM_SIGMA if z.any() else 1.0
        self.count, self.steps, self.converged = 0, 0, False
        self.error = self.worst = self.outer = self.target = np.inf
        self.size = self.largest_size = self.force = 0.0
        self.total, self.recounted = self._total(), False

    @property
    def inexact(self) -> bool:
        """Whether the last round's minimisation left most of the error.

        A larger σ would then only do harm, and the next round is minimised further.
        """
        return self.outer < self.error / 10

    def rounds(self, target: float) -> Iterator[None]:
        """Yields after each round, until the error is at most ``target`` or is only rounding."""
        self.target, self.converged, stuck, receding = target, self.error <= target, 0, 1.0
        while not (self.converged or self.budget.exhausted) and self.count < MAX_ROUNDS:
            before, size = self.error, self.largest_size
            self._round()
            if self.size > 1e12 * size > 0:
                self.error = np.inf  # Residuals relative to such a size would say nothing.
            self.converged = self.error <= target or before / 3 < self.error < NEAR
            stuck += self.steps == MAX_STEPS
            # On an unbounded problem z runs away, and on an infeasible one σ does.
            if not self.size > 2 * size > 0:
                receding = 1.0
            elif self.error > before / 2:
                receding *= self.size / size
            if stuck > 5 or receding > 1e6 or self.sigma > MAX_SIGMA or not self.error < np.inf:
                return
            self.budget.report(lambda: self.error)
            yield
            if self.steps == MAX_STEPS:
                self.sigma /= 2
            elif not self.inexact and (self.error > before / 1000 or before == np.inf):
                self.sigma *= (growth := self._growth())
                for term in self.terms:
                    # A stiff cone is a curved valley, along which Newton's steps are short.
                    if isinstance(term.g, Cones) and term.worst < 0.1 * self.error * self.size:
                        term.block.penalty /= growth

    def _growth(self) -> float:
        """σ grows faster, the fewer Newton steps the last round took."""
        if self.steps <= 4 and not any(term.switched for term in self.terms):
            return 30
        return 6 if self.steps <= 2 else 4 if self.steps < 15 else 2

    def _total(self) -> Floats:
        total = self.problem.linear.copy()
        for term in self.terms:
            term.block.matrix.add_combination(total, term.u)
        return total

    def _round(self) -> None:
        problem, terms, centre = self.problem, self.terms, self.z
        while True:
            start = self.z, [term.t for term in terms]
            self._minimise(centre)
            for term in terms:
                term.end(self.z)
            size = max(term.size for term in terms if term.block.is_loss)
            # Where every row is on its kink, t is only the rounding of these.
            parts = problem.margin, 0.1 * float(np.abs(self.z * problem.scale).max())
            size = max(size, *parts, 1e-4 * self.largest_size) or 1.0
            worst = max(*(term.worst for term in terms), 0.0) / size
            if worst <= max(self.worst, 0.03) or self.budget.exhausted:
                break
            # If a row that was left out was needed, the round is done again with it.
            if not sum(term.widen() for term in terms):
                break
            if not worst * size < 3 * self.size:
                self.z = start[0]
                for term, t in zip(terms, start[1], strict=True):
                    term.t, term.worst = t, np.inf  # So that a smooth term, too, starts again.
        self.count, self.worst, self.size = self.count + 1, worst, size
        self.largest_size = max(self.largest_size, size)
        if worst < 1e-7 and not self.recounted and self.target < NEAR:
            self.total, self.recounted = self._total(), True  # Updates have gathered rounding.
        Rz = problem.ridge * self.z
        self.force = float(((np.abs(problem.linear) + np.abs(Rz)) / problem.scale).max())
        self.force += sum(term.force for term in terms)
        gradients = Rz + self.total, self.damping / self.sigma * (self.z - centre)
        force = self.force or 1e-300
        self.error, self.outer = (max(worst, self._largest(g) / force) for g in gradients)
        # While many rows switch, the predictor would only mislead.
        settled = sum(term.switched for term in terms) < 1000
        for term in terms:
            term.accept(self.sigma * settled)

    def _largest(self, gradient: Floats) -> float:
        return float(np.abs(gradient / self.problem.scale).max())

    def _minimise(self, centre: Floats) -> None:
        """Newton's method on this round's function."""
        terms, total, damping = self.terms, self.total, self.damping / self.sigma
        for term in terms:
            term.begin(self.sigma, total)
        diagonal, envelopes = self.problem.ridge + damping, [term.envelope for term in terms]
        self.system = self.system or self.make_system(terms)
        own, earlier, self.steps = damping * centre - diagonal * self.z, np.inf, 0
        force = self.force or sum(float(np.abs(e.slope).sum()) for e in envelopes)
        descent, small = own - total, 1e-16 * force * (self.size or 1.0)
        while self.steps < MAX_STEPS:
            step = self.system.solve(diagonal, descent)
            if predicts := any(term.lag is not None for term in terms):
                for term in terms:
                    term.catch_up(total)
                descent = own - total
            decrease = float(descent.dot(step))
            if self.budget.exhausted or not (decrease > 0 or predicts):
                break
            if not decrease > 0:
                continue
            self.steps += 1
            self.budget.spend()
            changes, bend = [term.rows.times(step) for term in terms], diagonal * step
            length = _line_search(envelopes, changes, decrease, float(step.dot(bend)))
            self.z, own, progress = self.z + length * step, own - length * bend, 0.0
            for term, envelope, change in zip(terms, envelopes, changes, strict=True):
                term.rows.add_combination(total, envelope.advance(change, length))
                progress += envelope.progress()
            if self.proximal:
                progress += float(damping.dot((self.z - centre) ** 2))
            # A predicted step says little of what is left, unless its model has held.
            trusted = not predicts or (self.smooth and abs(length - 1) < 0.3)
            if trusted and self.inexact:
                trusted = self._largest(own - total) <= max(self.outer, self.target / 3) * force
            if trusted and decrease * max(length, 1) <= (1 if self.smooth else 0.15) * progress:
                break
            descent = own - total
            if decrease < small or (self.smooth and self.target > NEAR):
                residual = self._largest(descent) / force
                if residual < self.target / 3 or earlier / 2 < residual < NEAR / 100:
                    break
                earlier = residual
        for term in terms:
            term.u[term.near] = term.envelope.slope


def _line_search(
    envelopes: Sequence[Envelope], changes: Sequence[Floats], decrease: float, curvature: float
) -> float:
    """A length at which the slope, which is −decrease at 0, nearly vanishes. It is probed last."""
    length, below, above = 1.0, 0.0, np.inf
    for trial in range(60):
        slope, second = length * curvature - decrease, curvature
        for envelope, change in zip(envelopes, changes, strict=True):
            rise, bend = envelope.probe(change, length)
            slope, second = slope + rise, second + bend
        if abs(slope) <= 0.05 * decrease or trial == 59 or above - below < 1e-9 * below:
            break
        below, above = (length, above) if slope < 0 else (below, length)
        guess = length - slope / second if second > 0 else np.inf
        if above == np.inf:
            length = min(guess, 10 * length)
        elif below < guess < above and (trial < 3 or abs(guess - length) < 0.6 * (above - below)):
            # On an S-shaped slope, longer moves would bounce between the ends.
            length = guess
        else:
            length = (below + above) / 2 if below else above / 8
    return length
