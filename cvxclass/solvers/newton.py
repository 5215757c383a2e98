"""The linear solver for more rows than features: an augmented Lagrangian with Newton steps.

Each outer round minimises, over v = (w, b), ½|w|² plus a hinge whose corner is rounded over a band
of width C/σ. Its multipliers are clip(α + σ(1 - y f), 0, C). Only rows inside the band enter the
Hessian, and only rows near it are looked at.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from cvxclass import threads
from cvxclass.arrays import Floats, Indices, Matrix, dense
from cvxclass.certificates.svm_problem import SVM
from cvxclass.solvers import multipliers
from cvxclass.solvers.options import Budget
from cvxclass.solvers.smo import exact

MAX_FEATURES = 1_500


def suits_newton(n: int, d: int) -> bool:
    """Whether a system in the features is the cheaper way."""
    return d <= MAX_FEATURES and n > 2 * d


class Rows:
    """Products with [Z, 1], in parts that the threads share."""

    def __init__(self, Z: Matrix) -> None:
        self.Z, self.width = Z, Z.shape[1]
        spans = threads.spans(Z.shape[0], max(400_000 // self.width, 256))
        self.parts = [(span, Z[span]) for span in spans] if len(spans) > 1 else [(spans[0], Z)]

    def values(self, v: Floats) -> Floats:
        return np.concatenate(threads.each(lambda part: part[1] @ v[:-1], self.parts)) + v[-1]

    def combine(self, c: Floats) -> Floats:
        total = np.empty(self.width + 1)
        total[:-1] = sum(threads.each(lambda part: c[part[0]] @ part[1], self.parts))
        total[-1] = c.sum()
        return total

    def scatter(self, rows: Indices, weight: Floats) -> Any:
        """Σ weight [z, 1][z, 1]' over some rows."""

        def partial_sum(spans: list[slice]) -> Any:
            total: Any = 0.0
            for span in spans:
                threads.stop_if_abandoned()
                root = np.sqrt(weight[rows[span]])
                block = np.empty((len(root), self.width + 1))
                np.multiply(dense(self.Z[rows[span]]), root[:, None], out=block[:, :-1])
                block[:, -1] = root
                total = total + block.T @ block
            return total

        work = len(rows) * self.width**2
        count = threads.available() if work > 10_000_000 else 1
        spans = threads.spans(
            len(rows), min(max(100_000 // self.width, 1024), -(-len(rows) // count))
        )
        return sum(threads.each(partial_sum, [spans[k::count] for k in range(count)]))


@exact
def _line_search(
    u: Floats, rate: Floats, change: Floats, low: Floats, high: Floats, start: float, curve: float
) -> float:
    """Where the slope start + t curve - clip(u - t rate)·change crosses zero; moves u there."""
    t, below, above, first = 0.0, 0.0, np.inf, 0.0
    for trial in range(60):
        slope, second = start + t * curve, curve
        for k in range(len(u)):
            value = u[k] - t * rate[k]
            slope -= min(max(value, low[k]), high[k]) * change[k]
            second += rate[k] * change[k] if low[k] < value < high[k] else 0.0
        if not trial:
            first, t = slope, 1.0
            continue
        if abs(slope) <= 0.02 * abs(first) or not first < 0:
            break
        below, above = (below, t) if slope > 0 else (t, above)
        guess = t - slope / second if second > 0 else np.inf
        if above == np.inf:
            t = min(guess, 10 * t)
        else:
            t = (
                guess
                if below < guess < above
                else max((below + above) / 2 if below else above / 8, 0)
            )
    for k in range(len(u)):
        u[k] -= t * rate[k]
    return t


def _minimise(
    rows: Rows, problem: SVM, index: Any, a: Floats, r: Floats, v: Floats, pull: Floats,
    sigma: float, budget: Budget,
) -> tuple[Floats, Floats, int]:  # fmt: skip
    """One outer round on some rows; ``pull`` is Σ a [z, 1] over the rest. Returns a, v and steps."""
    low, high, weight = (array[index] for array in (*problem.box, problem.data.weight))
    size = len(v) if problem.fit_intercept else len(v) - 1
    penalty, stiffness = np.append(np.ones(len(v) - 1), 0.0), sigma * weight
    u, inside, scatter = a + stiffness * r, np.zeros(len(a), bool), np.zeros((len(v), len(v)))
    for steps in range(1, 41):
        budget.spend()
        new = np.minimum(np.maximum(u, low), high)
        gradient, band = penalty * v - pull - rows.combine(new), new == u
        switched = np.flatnonzero(band != inside)
        if (
            steps == 1
            or len(switched) >= np.count_nonzero(band)
            or len(switched) * len(v) ** 2 < 1e6 > np.count_nonzero(band) * len(v) ** 2
        ):
            scatter = 0 * scatter + rows.scatter(np.flatnonzero(band), weight)
        else:
            scatter += rows.scatter(switched[band[switched]], weight)
            scatter -= rows.scatter(switched[inside[switched]], weight)
        inside, hessian = band, sigma * scatter[:size, :size]
        diagonal = np.abs(hessian.diagonal()) * (1 + 1e-12) + penalty[:size]
        diagonal[len(v) - 1 :] += 1e-9 * sigma
        hessian.flat[:: size + 1] = diagonal
        step = np.zeros(len(v))
        _, step[:size], failed = lapack.dposv(hessian.T, -gradient[:size], overwrite_a=True)
        if failed:
            step[:size] = -gradient[:size] / diagonal
        change = rows.values(step)
        slope, curve = float((penalty * v - pull) @ step), float(step[:-1] @ step[:-1])
        t = _line_search(u, stiffness * change, change, low, high, slope, curve)
        v = v + t * step
        shift = new - a
        if (
            -gradient @ step <= INNER * (shift @ (shift / stiffness))
            or (t == 1 and not len(switched))
            or budget.exhausted
        ):
            break
    return np.minimum(np.maximum(u, low), high), v, steps


INNER, GROW, STOP, REACH = 0.03, 5, 1e-8, 3


def solve_by_newton(problem: SVM, a: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """Signed multipliers and w that are near enough for the exact finish."""
    Z, y, n = problem.space.points.values, problem.y, len(a)
    everything, (low, high) = Rows(Z), problem.box
    weight, length = problem.data.weight, np.sqrt(problem.diagonal)
    typical = float(length.mean()) or 1.0
    sigma = min(problem.C / 2, 1e3 / (typical**2 * float(weight.mean())))
    v, residual, near = np.zeros(Z.shape[1] + 1), y.copy(), None
    spread = (1 + length / typical) / 2
    for _ in range(60):
        if near is None or len(near) > 0.6 * n:
            index, rows, pull = slice(None), everything, np.zeros(len(v))
        else:
            index, rows, rest = near, Rows(Z[near]), a.copy()
            rest[near] = 0
            pull = everything.combine(rest)
        before = a[index].copy()
        a[index], v, steps = _minimise(
            rows, problem, index, before, residual[index], v, pull, sigma, budget
        )
        previous, residual = residual, y - everything.values(v)
        violation = multipliers.violations(problem, a, residual)
        worst = float(violation.max())
        if DEBUG:
            print(
                f"{sigma:.1e} steps {steps} rows {len(before)} worst {worst:.1e} free {((a > low) & (a < high)).sum()}"
            )
        if not worst > STOP or budget.exhausted or sigma * typical**2 > 1e18:
            break
        budget.report(partial(multipliers.estimated_gap, problem, a, residual))
        drift = float(np.abs(residual - previous).mean())
        near = np.flatnonzero(violation > -REACH * drift * spread)
        sigma = min(sigma * (GROW if steps > 2 else 2 * GROW), 1e7 * problem.C)
    return a, v[:-1]


DEBUG = False
