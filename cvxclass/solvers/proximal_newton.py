"""Newton's method for a smooth loss with an elastic-net penalty.

Each step minimises the quadratic model plus the L1 term over the coefficients in use and those
that most want to enter. Coefficients are flattened class by class.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.verify.penalised import PenalisedProblem

#: The most unknowns whose Hessian is formed. Beyond, conjugate gradients solve with its products.
MAX_FACTORED = 1_500
MAX_STEPS = 300


def minimise(problem: PenalisedProblem, start: Floats) -> tuple[Floats, Floats]:
    """Coefficients, improved until rounding stops all progress, and their multipliers."""
    W = min(start, np.zeros(start.shape), key=problem.objective)
    l1, previous = np.tile(problem.l1[:, 0], W.shape[1]), np.inf
    unpenalised = not (problem.l1.any() or problem.l2.any())
    for _ in range(MAX_STEPS):
        threads.stop_if_abandoned()
        F, value = problem.A @ W, problem.objective(W)
        theta = problem.loss.multipliers(F)
        if unpenalised and problem.loss.separates(F):
            break
        pull = problem.A.T @ (problem.cost[:, None] * theta)
        x, gradient = W.T.ravel(), (problem.l2 * W - pull).T.ravel()
        working, step = _working_set(x, gradient, l1), np.zeros(len(x))
        if not len(working):
            break
        hessian = _Hessian(problem, F, working)
        step[working] = _model_step(hessian, x[working], gradient[working], l1[working])
        # Written by cases, since |x + step| - |x| would lose a small step to rounding.
        growth = np.where(x * (x + step) > 0, np.sign(x) * step, np.abs(x + step) - np.abs(x))
        decrease, length = -float(gradient @ step + l1 @ growth), 1.0
        change = step.reshape(W.T.shape).T
        if decrease <= 1e-30 * value or previous / 2 < decrease < 1e-13 * value:
            # The last step is lost in the rounding of F, but the multipliers can still take it.
            return W, theta - hessian.by_row(change)
        previous, allowed = decrease, value * (1 + 1e-12)
        while length and not problem.objective(W + length * change) <= (
            allowed - 1e-4 * length * decrease
        ):
            length /= 2
        W = W + length * change
    return W, theta


def _working_set(x: Floats, gradient: Floats, l1: Floats) -> Indices:
    used = (x != 0) | (l1 == 0)
    urge = np.where(used, 0, np.abs(gradient) - l1)
    keenest = np.argsort(-urge, kind="stable")[: max(32, np.count_nonzero(used) // 2)]
    return np.union1d(np.flatnonzero(used), keenest[urge[keenest] > 0])


def _model_step(hessian: "_Hessian", x: Floats, gradient: Floats, l1: Floats) -> Floats:
    """Descend the model with each sign held, dropping the coefficients that reach zero."""
    sign = np.where(x != 0, np.sign(x), -np.sign(gradient)) * (l1 > 0)
    slope, step, free = gradient + l1 * sign, np.zeros(len(x)), np.ones(len(x), bool)

    def model(step: Floats) -> float:
        return float(step @ (slope + hessian.times(step) / 2))

    def projected(step: Floats) -> Floats:
        return np.where(sign * (x + step) < 0, -x, step)

    while free.any():
        direction = hessian.solve(free, -slope - (hessian.times(step) if step.any() else 0))
        crossing = np.flatnonzero(sign * (x + step + direction) < 0)
        if not len(crossing):
            return step + direction
        lengths = -(x + step)[crossing] / direction[crossing]
        first = crossing[lengths <= lengths.min()]
        best = projected(step + lengths.min() * direction)
        best[first] = -x[first]
        # Going on past the first zero often does better, and drops many at once.
        longer = [projected(step + t * direction) for t in (1, 0.3, 0.1) if t > lengths.min()]
        step = min([best, *longer], key=model)
        free[crossing[(x + step)[crossing] == 0]] = False
    return step


class _Hessian:
    """The Hessian of the smooth part, on the working coefficients."""

    def __init__(self, problem: PenalisedProblem, F: Floats, working: Indices) -> None:
        self.A, self.cost, self.working = problem.A, problem.cost[:, None], working
        self.D, self.P = problem.loss.curvature(F)
        self.shape = F.shape[1], self.A.shape[1]
        self.ridge = np.tile(problem.l2[:, 0], F.shape[1])[working]
        self.matrix = self._formed() if len(working) <= MAX_FACTORED else None
        if self.matrix is None:
            squares = (self.A * self.A).T @ (self.cost * self.D)
            diagonal = squares.T.ravel()[working] + self.ridge
        else:
            diagonal = self.matrix.diagonal()
        self.scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5

    def _formed(self) -> Floats:
        classes, width = self.shape
        bounds = np.searchsorted(self.working, width * np.arange(classes + 1))
        spans = [slice(bounds[m], bounds[m + 1]) for m in range(classes)]
        columns = [self.working[span] % width for span in spans]
        parts = [self.A if len(used) == width else self.A[:, used] for used in columns]
        matrix = np.zeros((len(self.working),) * 2)
        for m in range(classes):
            for k in range(m + 1):
                weight = self.cost * (
                    self.D[:, [m]] if m == k else -self.P[:, [m]] * self.P[:, [k]]
                )
                weighted = parts[k].multiply(weight) if sp.issparse(self.A) else parts[k] * weight
                matrix[spans[m], spans[k]] = block = dense(parts[m].T @ weighted)
                matrix[spans[k], spans[m]] = block.T
        return matrix + np.diag(self.ridge)

    def times(self, vector: Floats) -> Floats:
        if self.matrix is not None:
            return self.matrix @ vector
        whole = np.zeros(self.shape)
        whole.ravel()[self.working] = vector
        product = self.A.T @ (self.cost * self.by_row(whole.T))
        return product.T.ravel()[self.working] + self.ridge * vector

    def by_row(self, change: Floats) -> Floats:
        """What a change of the coefficients does to the derivative of each row's loss."""
        V = self.A @ change
        if V.shape[1] == 1:
            return self.D * V
        # Measured from the likeliest class, nothing cancels when its probability is nearly 1.
        V = V - np.take_along_axis(V, self.P.argmax(axis=1)[:, None], axis=1)
        return self.P * (V - (self.P * V).sum(axis=1, keepdims=True))

    def solve(self, free: Any, right: Floats) -> Floats:
        """The Newton direction on the free coefficients. A trace of damping covers singularity."""
        scale, result, damping = self.scale[free], np.zeros(len(right)), 1e-13
        if self.matrix is not None:
            scaled, failed = scale[:, None] * self.matrix[np.ix_(free, free)] * scale, True
            while failed:
                factor, failed = lapack.dpotrf(scaled + damping * np.eye(len(scale)))
                damping *= 100
            result[free] = scale * lapack.dpotrs(factor, scale * right[free])[0]
            return result

        def product(vector: Floats) -> Floats:
            result[free] = scale * vector
            return scale * self.times(result)[free] + 1e-10 * vector

        operator = LinearOperator((len(scale),) * 2, product, dtype=float)
        result[free] = scale * cg(operator, scale * right[free], rtol=1e-3, maxiter=2_000)[0]
        return result
