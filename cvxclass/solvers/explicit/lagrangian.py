"""The proximal augmented Lagrangian method, with semismooth Newton steps.

    minimize  ½ z′Rz + q′z + Σ g(A z + c)

Each round minimises  ½ z′Rz + q′z + Σ G(A z + c) + ½ ‖z − z₀‖²_δ,  where G is the envelope of g
about the current multipliers, with penalties κ ∝ σ and δ ∝ 1/σ. The slopes of G become the next
multipliers, and σ grows. A round ends when a Newton step gains a tenth of ‖u − u₀‖²/κ or less.

The method stops when both  R z + q + Σ A′u = 0  and  A z + c ∈ ∂g*(u)  hold to rounding, relative
to the sizes of their terms. It gives up when σ has grown by 10¹⁴ without that.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Stacked
from cvxclass.solvers.options import Budget

MAX_ROUNDS = 80
#: The most Newton steps in a round.
MAX_STEPS = 50
MAX_SIGMA = 1e14
#: A relative residual of this size is rounding, and one below ``NEAR`` is if it stops shrinking.
TARGET, NEAR = 3e-13, 1e-10
#: The first δ, beside the curvature that all the losses could give a variable.
DAMPING = 1e-5


class NewtonSystem(Protocol):
    def solve(self, diagonal: Floats, descent: Floats, accuracy: float) -> Floats:
        """Solve (diag(diagonal) + Σ A′G″A) step = descent, at the terms' current envelopes."""


class Lagrangian:
    """The iteration. ``error`` is the larger relative residual after the last round."""

    def __init__(
        self,
        problem: Stacked,
        z: Floats,
        multipliers: Sequence[Floats],
        system: Callable[[Sequence[Screened]], NewtonSystem],
        budget: Budget,
    ) -> None:
        self.problem, self.z, self.budget, self.make_system = problem, z, budget, system
        self.terms = [Screened(b, z, u) for b, u in zip(problem.blocks, multipliers, strict=True)]
        self.losses = [term for term in self.terms if term.block.is_loss]
        self.system: NewtonSystem | None = None
        # An intercept or two need no more damping than keeps the Hessian definite.
        free = problem.ridge == 0
        self.proximal = np.count_nonzero(free) > 2 or problem.linear[free].any()
        self.damping = (
            (DAMPING if self.proximal else 1e-12) * problem.stiffness * problem.scale**2 * free
        )
        self.sigma, self.rounds, self.error, self.worst = 1.0, 0, np.inf, np.inf
        self.size, self.last_size, self.force = 0.0, 0.0, 0.0
        self._recount()

    def run(self, target: float = TARGET) -> bool:
        """Go on until the error is at most ``target``, or is rounding. Returns whether it is."""
        stuck = receding = 0
        while self.rounds < MAX_ROUNDS and self.sigma < MAX_SIGMA and not self.budget.exhausted:
            before, size, steps = self.error, self.size, self._round(target)
            if self.error <= target or before / 3 < self.error < NEAR:
                return True
            stuck += steps == MAX_STEPS
            receding = receding + 1 if self.size > 2 * size and self.error > before / 2 else 0
            if stuck > 5 or receding > 7 or not self.error < np.inf:
                break
            self.budget.report(lambda: self.error)
            if steps == MAX_STEPS:
                self.sigma /= 2
            elif self.error > before / 1000 or before == np.inf:
                settled = steps <= 4 and not any(term.switched for term in self.terms)
                self.sigma *= 30 if settled else 5 if steps <= 2 else 3.5 if steps < 15 else 2
        return False

    def _recount(self) -> None:
        """Compute q + Σ A′u afresh. Between times it is updated, and so gathers rounding."""
        self.total, self.recounted = self.problem.linear.copy(), self.error < np.inf
        for term in self.terms:
            term.block.matrix.add_combination(self.total, term.u)

    def _round(self, target: float) -> int:
        centre, steps = self.z, 0
        while True:
            start = self.z, [term.t for term in self.terms]
            for term in self.terms:
                term.begin(self.sigma, self.total)
            steps = self._minimise(centre, target)
            for term in self.terms:
                term.end(self.z)
            size = max(float(np.abs(term.t).sum()) / len(term.t) for term in self.losses)
            size = max(size, 1e-4 * self.size) or 1.0
            worst = max(max(term.worst for term in self.terms), 0.0) / size
            if worst <= max(self.worst, 0.03) or self.budget.exhausted:
                break
            if not sum(term.widen() for term in self.terms):
                break
            # A row that was left out was needed, so the round is done again with it.
            if not worst * size < 3 * self.last_size:
                self.z = start[0]
                for term, t in zip(self.terms, start[1], strict=True):
                    term.t = t
        self.rounds, self.worst, self.size = self.rounds + 1, worst, max(self.size, size)
        self.last_size = size
        if worst < 1e-7 and not self.recounted:
            self.error = worst
            self._recount()
        self.force = self._force()
        self.error = max(worst, self._stationarity(self.problem.ridge * self.z + self.total))
        for term in self.terms:
            term.accept()
        return steps

    def _force(self) -> float:
        """The size of the terms of the stationarity equation, for variables of unit scale."""
        problem = self.problem
        own = float(
            ((np.abs(problem.linear) + np.abs(problem.ridge * self.z)) / problem.scale).max()
        )
        return own + sum(float(np.abs(term.u * term.block.unit).sum()) for term in self.terms)

    def _stationarity(self, gradient: Floats) -> float:
        return float(np.abs(gradient / self.problem.scale).max()) / (self.force or 1e-300)

    def _minimise(self, centre: Floats, target: float) -> int:
        """Newton's method on this round's function. Returns the number of steps."""
        terms, total, damping = self.terms, self.total, self.damping / self.sigma
        diagonal, envelopes = self.problem.ridge + damping, [term.envelope for term in terms]
        self.system = self.system or self.make_system(terms)
        own, earlier = damping * centre - diagonal * self.z, np.inf
        force = self.force or sum(float(np.abs(e.slope).sum()) for e in envelopes)
        descent, small = own - total, 1e-16 * force * (self.last_size or 1.0)
        for steps in range(1, MAX_STEPS + 1):
            step = self.system.solve(diagonal, descent, 0.05)
            decrease = float(descent.dot(step))
            if not decrease > 0 or self.budget.exhausted:
                break
            self.budget.spend()
            changes, bend = [term.rows.times(step) for term in terms], diagonal * step
            length = _line_search(envelopes, changes, decrease, float(step.dot(bend)))
            self.z, own, progress = self.z + length * step, own - length * bend, 0.0
            for term, envelope, change in zip(terms, envelopes, changes, strict=True):
                term.rows.add_combination(total, envelope.advance(change, length))
                progress += envelope.progress()
            if self.proximal:
                progress += float(damping.dot((self.z - centre) ** 2))
            if decrease * max(length, 1) <= 0.15 * progress:
                break
            descent = own - total
            if decrease < small:
                residual = float(np.abs(descent / self.problem.scale).max()) / force
                if residual < target / 3 or earlier / 2 < residual < NEAR / 100:
                    break
                earlier = residual
        return steps


def _line_search(envelopes, changes, decrease: float, curvature: float) -> float:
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
        elif below < guess < above:
            length = guess
        else:
            length = (below + above) / 2 if below else above / 8
    return length
