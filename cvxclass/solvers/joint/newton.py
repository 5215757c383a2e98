"""Newton steps  (D + Σ A′G″A) step = descent,  by preconditioned conjugate gradients.

The first preconditioner is diagonal. Once the iterations have cost as much as a factorisation
would, the Hessian is factorised, so an easy problem never pays for one. If the problem is smooth,
that factor serves until the same happens again. Otherwise every later step has its own.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices
from cvxclass.model.functions import LogSumExp
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Stacked
from cvxclass.solvers.joint import factors
from cvxclass.solvers.joint.curvature import Curvature
from cvxclass.solvers.options import Budget

#: The largest order of a matrix that is factorised. It takes 290 MB.
MOST_ORDER = 6_000
#: A sample of the curved rows has about this many for each variable.
SAMPLE = 8
MOST_ITERATIONS = 1_000
#: float32 is enough while no variable's curvature is more than this many times its own penalty's.
SINGLE = 1e4
MIX = 0.01
ETA = 0.2, 0.25, 1e-3


class ConjugateGradients:
    """Solves for Newton steps. Costs are rough counts of nanoseconds, never read from a clock.

    ``level`` lists variables whose common shift changes nothing. Steps leave their sum alone.
    """

    def __init__(
        self, terms: Sequence[Screened], problem: Stacked, level: Indices, budget: Budget
    ) -> None:
        self.level, self.budget = level, budget
        self.losses = [term for term in terms if term.block.is_loss]
        self.penalties = [term for term in terms if not term.block.is_loss]
        self.smooth = all(isinstance(term.block.g, LogSumExp) for term in terms)
        self.A = self.losses[0].block.matrix
        self.has_ridge = bool(problem.ridge[: self.A.weights].all())
        self.squares = np.maximum(problem.scale**2 - problem.ridge / problem.stiffness, 0)
        self.inverse: factors.Inverse | None = None
        self.spent, self.inverse_cost, self.first = 0.0, 0.0, 0.0
        self.points = [_points(term) for term in self.losses]

    def solve(self, diagonal: Floats, descent: Floats, accuracy: float) -> Floats:
        self._look(diagonal)
        cost, factorise = self._cheapest_factor()
        each = 5e4 + 10 * len(descent) + sum(loss.cost for loss in self.curvatures)
        step, residual = np.zeros(len(descent)), descent.copy()
        size = float(descent @ (descent / self.jacobi))
        self.first = self.first or size
        if self.smooth and size:
            accuracy = float(np.clip((size / self.first) ** ETA[1], ETA[2], ETA[0]))
        if self.inverse is None or self.smooth:
            each += self.inverse_cost
            allowed = int(min((cost - self.spent) / each, MOST_ITERATIONS))
            count = self._iterate(step, residual, accuracy, allowed)
            self.spent = self.spent * self.smooth + count * each
            if count < allowed or allowed == MOST_ITERATIONS or self.budget.exhausted:
                return step
        self.inverse = None  # Frees the old factor first.
        try:
            self.inverse, self.inverse_cost = factorise()
        except np.linalg.LinAlgError:
            self.inverse_cost = 0.0
        self.spent = 0.0
        self._iterate(step, residual, accuracy, MOST_ITERATIONS, descent)
        return step

    def _look(self, diagonal: Floats) -> None:
        """Take the current curvature, and estimate its diagonal."""
        self.diagonal, self.own, shared = diagonal, diagonal.copy(), np.zeros(len(diagonal))
        for term in self.penalties:
            A, envelope = term.rows.storage.Z, term.envelope
            alone = np.diff(A.indptr) == 1 if sp.issparse(A) else np.zeros(len(A), bool)
            outer = sum(
                np.repeat(weight, np.diff(envelope.starts, append=len(v))) * v * v
                for weight, v in envelope.outers
            )
            self.own += (envelope.curvature * alone) @ (squares := A * A)
            shared += (envelope.curvature * ~alone + outer) @ squares
        least = float(self.own[: self.A.weights].min())
        self.curvatures = [
            Curvature(term, 0.05 * least * isinstance(term.block.g, LogSumExp), points)
            for term, points in zip(self.losses, self.points, strict=True)
        ]
        data = self.squares * sum(loss.trace for loss in self.curvatures)
        self.ratio = (data + np.abs(shared)) / self.own
        self.jacobi = self.own + np.maximum(shared, 0) + data * (MIX if self.smooth else 1)
        self.dtype = (
            np.float32
            if self.smooth and self.ratio[: self.A.weights].max() < SINGLE
            else np.float64
        )

    def _cheapest_factor(self) -> tuple[float, Callable[[], tuple[factors.Inverse, float]]]:
        """The cost of a factorisation, and a function that makes it and gives the cost of a use."""
        k, weights = self.A.columns, self.A.weights
        free = self.ratio > (0.5 if self.penalties else 0)
        if np.count_nonzero(free) > MOST_ORDER:
            free = self.ratio > np.sort(self.ratio)[-MOST_ORDER]
        order, speed = np.count_nonzero(free), 400 / np.dtype(self.dtype).itemsize
        rows = sum(loss.count for loss in self.curvatures)
        sampled = min(rows, SAMPLE * order)
        cost = (order**3 / 3 + 6 * sampled * (order / k) ** 2) / speed + 3 * order**2
        cost += 1e6 + 6e4 * k + 1e4 * min(k * k, sampled) + 8 * sampled * self.A.X.shape[1]
        if not order or np.count_nonzero(self.ratio > 0.5) > 2 * MOST_ORDER:
            cost = np.inf
        if self.has_ridge and 0 < rows <= MOST_ORDER and len(free) - weights <= 20 * k:
            per_row = self.A.X.size / self.A.X.shape[0]
            other = rows**3 / 150 + 4 * rows**2 / k * (per_row / 40 + 8) + 1e6 + 6e4 * k
            if other < cost and not any(term.envelope.outers for term in self.penalties):
                return other, partial(self._in_rows)
        return cost, partial(self._in_variables, free)

    def _in_rows(self) -> tuple[factors.Inverse, float]:
        V = self._rows(MOST_ORDER)
        return factors.in_rows(V, self._penalty(np.ones(len(self.own)))), len(V.owners) ** 2 / 3

    def _in_variables(self, free: Any) -> tuple[factors.Inverse, float]:
        order = np.count_nonzero(free)
        V, P = self._rows(SAMPLE * order + 500), self._penalty(1.0 * free)
        inverse = factors.in_variables(V, P, free, self.own * (1 + self.ratio), self.dtype)
        return inverse, order**2 * np.dtype(self.dtype).itemsize / 24

    def _rows(self, most: int) -> factors.Rows:
        threshold = 0.0
        if sum(loss.count for loss in self.curvatures) > most:
            sizes = np.concatenate(
                [(c.star[0] * c.lengths[:, None]).ravel() for c in self.curvatures]
            )
            threshold = sizes.sum() / most
            for _ in range(3):
                threshold *= np.minimum(sizes, threshold).sum() / (threshold * most)
        _, *parts = zip(*(loss.sample(threshold) for loss in self.curvatures), strict=True)
        return factors.Rows(self.A.X, *map(np.concatenate, parts))

    def _penalty(self, mask: Floats) -> Any:
        """D and the curvature of the penalties, on the variables where the mask is 1."""
        P = sp.diags_array(self.diagonal, format="csr")
        for term in self.penalties:
            A, envelope = term.rows.storage.Z * mask, term.envelope
            P += sp.csr_array((A.T * envelope.curvature) @ A)
            for weight, v in envelope.outers:
                pieces = sp.csr_array((v, np.arange(len(v)), np.append(envelope.starts, len(v))))
                P += sp.csr_array(((V := pieces @ A).T * weight) @ V)
        return P

    def _times(self, z: Floats) -> Floats:
        total = self.diagonal * z
        for loss in self.curvatures:
            loss.add_product(total, z)
        for term in self.penalties:
            t, envelope = term.rows.times(z), term.envelope
            curved = envelope.curvature * t
            for weight, v in envelope.outers:
                along = weight * np.add.reduceat(v * t, envelope.starts)
                curved += np.repeat(along, np.diff(envelope.starts, append=len(t))) * v
            term.rows.add_combination(total, curved)
        return total

    def _precondition(self, residual: Floats) -> Floats:
        residual[self.level] -= residual[self.level].sum() / max(len(self.level), 1)
        step = self.inverse(residual) if self.inverse else residual / self.jacobi
        step[self.level] -= step[self.level].sum() / max(len(self.level), 1)
        return step

    def _iterate(
        self, step: Floats, residual: Floats, accuracy: float, most: int, descent: Any = None
    ) -> int:
        """Improve the step in place, and return the number of iterations."""
        if most <= 0:
            return most
        direction = self._precondition(residual)
        size = residual @ direction
        enough = accuracy**2 * (size if descent is None else size + step @ descent)
        for count in range(most):
            if not size > enough or self.budget.exhausted:
                return count
            self.budget.spend(0)
            product = self._times(direction)
            if not (curvature := direction @ product) > 0:
                return count
            step += size / curvature * direction
            residual -= size / curvature * product
            preconditioned = self._precondition(residual)
            size, before = residual @ preconditioned, size
            direction = preconditioned + size / before * direction
        return most


def _points(term: Screened) -> Any:
    """[X, 1] or X in float32, if piece i of a log-sum-exp is row i's scores up to a common shift.

    The products only steer, so one probe is evidence enough.
    """
    A, g = term.block.matrix, term.block.g
    (n, d), k = A.X.shape, A.columns
    if not isinstance(g, LogSumExp) or (len(g.weight), len(A)) != (n, n * k):
        return None
    F, rest = (
        np.sin(np.arange(k) + 0.5) * np.arange(1, n + 1)[:, None],
        np.cos(np.arange(A.D.shape[1])),
    )
    shift = (A.S @ F.ravel() + A.D @ rest).reshape(n, k) - F
    biased = len(rest) >= k and A.D.nnz > 0
    shift -= rest[:k] if biased else 0
    if np.abs(shift - shift[:, :1]).max() > 1e-12 * n:
        return None
    if sp.issparse(A.X):
        return sp.hstack([A.X, np.ones((n, 1))], "csr") if biased else A.X
    points = np.ones((n, d + biased), np.float32)
    points[:, :d] = A.X
    return points
