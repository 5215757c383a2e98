"""Newton steps  H step = descent,  by preconditioned conjugate gradients.

The first preconditioner is diagonal. Once the iterations have cost as much as the cheapest of the
``factors`` would, that is made, so an easy problem never pays for one. In a smooth problem a factor
serves until its extra iterations have cost as much again. Otherwise each later step has its own,
unless it is expected to be quicker with none.

Costs are rough counts of nanoseconds. No clock is read, so a solve can be repeated exactly.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.model.functions import LogSumExp
from cvxclass.solvers.conjugate_gradients import conjugate_gradients
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Equilibrated
from cvxclass.solvers.explicit.wide import ACCURACY
from cvxclass.solvers.joint import factors
from cvxclass.solvers.joint.hessian import Hessian
from cvxclass.solvers.joint.score_matrix import ScoreMatrix
from cvxclass.solvers.options import Budget

#: The largest order of a matrix that is factorised. It takes 290 MB.
MOST_ORDER = 6_000
#: The order of the factor on a subspace.
SUBSPACE = 700
#: A sample of the curved rows has about this many for each variable.
SAMPLE = 7
MOST_ITERATIONS = 1_000


class Preconditioner(NamedTuple):
    """A factor: what it costs to make and to use, and its iterations per e-fold of the residual."""

    make: Callable[[], factors.Inverse | None]
    cost: float
    use: float = 0.0
    pace: float = 1.2


DIAGONAL = Preconditioner(lambda: None, 0, 0, 0)


class TruncatedNewton:
    """Solves for Newton steps.

    ``level`` lists variables whose common shift changes nothing, and steps leave their sum alone.
    A smooth problem's gradient, over ``problem.scale``, need not be made smaller than ``goal``.
    """

    def __init__(self, problem: Equilibrated, level: Indices, goal: float, budget: Budget) -> None:
        self.problem, self.level, self.goal, self.budget = problem, level, goal, budget
        self.smooth = all(isinstance(block.g, LogSumExp) for block in problem.blocks)
        self.A = next(cast(ScoreMatrix, b.matrix) for b in problem.blocks if b.is_loss)
        self.has_ridge = bool(problem.ridge[: self.A.weights].all())
        #: The losses' diagonal is about these times the trace of their G″.
        self.squares = np.maximum(problem.scale**2 - problem.ridge / problem.stiffness, 0)
        self.trace = problem.stiffness / self.A.columns
        self.inverse: factors.Inverse | None = None
        self.choice = DIAGONAL
        self.row_factor = factors.RowFactor()
        self.wasted = self.spent = self.first = 0.0
        #: Without a factor, a step takes about this many iterations times the root of ``trace``.
        self.plain = 0.0

    def bound(self, terms: Sequence[Screened]) -> "TruncatedNewton":
        """This system, which from now on follows these terms."""
        self.terms = terms
        return self

    def solve(self, diagonal: Floats, descent: Floats) -> Floats:
        step, residual = np.zeros(len(descent)), descent.copy()
        if not (size := float(np.abs(descent / self.problem.scale).max())) > self.goal:
            return step
        self.H = H = Hessian(self.terms, diagonal, self.trace * self.squares, self.smooth)
        self.trace = sum(loss.trace for loss in H.losses)
        data, self.first = self.trace * self.squares, self.first or size
        # Under a ridge, the whole diagonal would spread the eigenvalues that the ridge clusters.
        self.jacobi = H.own + np.maximum(H.shared, 0) + data * (0.01 if self.has_ridge else 1)
        # Inexact Newton: the nearer a smooth problem's optimum, the more accurate the step.
        forcing = min(max((size / self.first) ** 0.5, 0.3 * self.goal / size, 1e-3), 0.2)
        accuracy = forcing if self.smooth else ACCURACY
        choice = self._cheapest((data + np.abs(H.shared)) / H.own)
        each = 5e4 + 10 * len(step) + sum(loss.cost for loss in H.losses)
        if not self.smooth and self.plain * np.sqrt(self.trace) * each < choice.cost / 1.5:
            self.inverse, self.choice = None, DIAGONAL
        each += self.choice.use
        if self.smooth or self.inverse is None:
            usual = int(1 - self.choice.pace * np.log(accuracy))
            allowed = int(
                min(usual + 1 + max(choice.cost - self.wasted, 0) / each, MOST_ITERATIONS)
            )
            count = self._iterate(descent, step, residual, accuracy, allowed)
            self.wasted += self.smooth * max(count - usual, 0) * each
            self.spent += count * each
            self.plain = count / np.sqrt(self.trace) if self.trace else self.plain
            if count < allowed or choice.cost == np.inf or self.budget.exhausted:
                return step
        self.inverse, self.choice, self.wasted = None, choice, 0.0  # Frees the old factor first.
        with suppress(np.linalg.LinAlgError):
            self.inverse = choice.make()
        self.spent += each * self._iterate(descent, step, residual, accuracy, MOST_ITERATIONS)
        return step

    def _cheapest(self, ratio: Floats) -> Preconditioner:
        """``ratio`` is the rest of each variable's diagonal over its own part."""
        H, k, weights = self.H, self.A.columns, self.A.weights
        ridge, size = self.problem.ridge[:weights], H.dtype.itemsize

        def price(order: int) -> float:
            rows = min(H.count, SAMPLE * order)
            work = order**3 / 3 + 4 * rows * (order / k) ** 2
            return work * size / 400 + 3 * order**2 + 6 * rows * order / k + 1e5 * (10 + k)

        # A weight that a penalty holds in place is left to the diagonal.
        free = ratio > (0.5 if H.penalties else 0)
        if np.count_nonzero(free) > MOST_ORDER:
            free = ratio > np.sort(ratio)[-MOST_ORDER]
        order = int(np.count_nonzero(free))

        def in_variables() -> factors.Inverse:
            V = H.rows(SAMPLE * order + 500)
            return factors.in_variables(V, H.penalty, free, H.own * (1 + ratio))

        def in_rows() -> factors.Inverse:
            P = H.penalty(np.arange(weights, len(ratio)))
            # A smooth piece has many curved entries, which would fill the exact root's rows.
            V = H.rows(MOST_ORDER) if self.smooth else H.root()
            return self.row_factor.inverse(V, (H.own + H.shared)[:weights], P)

        def in_subspace() -> factors.Inverse:
            Q, X, remainder = self._subspace
            # The curvature across the subspace reaches several times its mean.
            across = 1 + 8 * remainder * ratio[:weights].sum() / (weights - SUBSPACE)
            return factors.in_subspace(H.rows(SAMPLE * SUBSPACE)._replace(X=X), Q, H.D, across)

        best = Preconditioner(in_variables, price(order), order**2 * size / 24)
        if not order or np.count_nonzero(ratio > 0.5) > 2 * MOST_ORDER:
            best = Preconditioner(lambda: None, np.inf)
        basis = weights * SUBSPACE / k**2
        is_large = min(order, weights) > 1.5 * SUBSPACE > 3 * k and self.A.X.size > basis
        if size == 4 and is_large and self.spent < best.cost and ridge.min() == ridge.max() > 0:
            return Preconditioner(in_subspace, price(SUBSPACE), SUBSPACE**2 / 6 + basis, 3.5)
        m, per_row = H.count, self.A.X.size / self.A.X.shape[0]
        cost = m**3 / 150 + m**2 / k * (per_row / 10 + 32) + 6e4 * (16 + k)
        suits = self.has_ridge and 0 < m <= MOST_ORDER and len(ratio) - weights <= 20 * k
        if suits and cost < best.cost and not any(term.envelope.outers for term in H.penalties):
            return Preconditioner(in_rows, cost, m**2 / 3)
        return best

    @cached_property
    def _subspace(self) -> tuple[Floats, Floats, float]:
        """The leading directions Q of the rows, X Q, and the share of ‖X‖² that lies across Q."""
        Q = factors.leading_directions(self.A.X, SUBSPACE // self.A.columns)
        X = self.A.single[:, : len(Q)] @ Q.astype(np.float32)
        return Q, X, max(1 - float((X * X).sum()) / self.A.squares.sum(), 0)

    def _preconditioned(self, residual: Floats) -> Floats:
        level = self.level
        residual[level] -= residual[level].sum() / max(len(level), 1)
        step = self.inverse(residual) if self.inverse else residual / self.jacobi
        step[level] -= step[level].sum() / max(len(level), 1)
        return step

    def _iterate(
        self, descent: Floats, step: Floats, residual: Floats, accuracy: float, most: int
    ) -> int:
        """Improve the step and its residual in place. Returns the number of iterations."""
        if gained := step @ descent:  # The accuracy is relative to the whole step.
            accuracy *= np.sqrt(1 + gained / (residual @ self._preconditioned(residual)))
        system = self.H.times, self._preconditioned
        return conjugate_gradients(*system, step, residual, self.budget, most, accuracy)
