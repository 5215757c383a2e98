"""Newton's method on ½ λ c′Kc + q·v + g(t), inside the method of multipliers.

With u = g′(t) and h = g″(t), a step changes the multipliers by δ = h Δt, where

    λ (c + Δc) = −S′(u + δ),    D′(u + δ) + q = 0,    Δt = S K Δc + D Δv.

Only entries with h > 0 enter that system. A kink or a constraint is smoothed: its multiplier is
u = clip(u₀ + σ t), and the centre u₀ follows u from round to round while σ grows. It stops when
the duality gap is under the target.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq

from cvxclass.core.arrays import Floats
from cvxclass.model.functions import PLQ
from cvxclass.solvers.dual.gram import Gram
from cvxclass.solvers.dual.linear_system import KernelSystem
from cvxclass.solvers.dual.representer import RepresenterForm
from cvxclass.solvers.options import Budget

MAX_STEPS = 400
#: The least relative residual that a Newton system is solved to.
ACCURACY = 3e-3
FEW_ROWS = 500
#: How many earlier optima on the same rows a start is made from.
HISTORY = 8
#: The most curvature, relative to the ridge, at which float32's error in K does not spoil a step.
SINGLE_CURVATURE = 300
#: The factor by which σ grows in a round, and the most that it grows in all.
GROWTH, MAX_GROWTH = 5.0, 1e9


class Smoothed:
    """g with its kinks smoothed, and each smooth loss continued by its tangent past a steep slope.

    The tangent gives a loss such as −log t a value at any starting point.
    """

    def __init__(self, problem: RepresenterForm, centre: Floats) -> None:
        self.problem, self.centre, self.growth = problem, centre, 1.0
        diagonal = problem.space.diagonal
        curvature = problem.S.multiply(problem.S) @ diagonal
        curvature += (problem.D**2).sum(axis=1) * diagonal.mean() * (curvature == 0)
        #: The σ at which an entry is as curved as the ridge.
        self.unit = problem.ridge / np.where(curvature > 0, curvature, 1)
        self.kinked = problem.each(lambda g, u: getattr(g, "rho", u + np.inf) == 0, centre)
        self.steepest = 1e3
        self._limit_slopes()

    def _limit_slopes(self) -> None:
        self.functions = [
            g if isinstance(g, PLQ) else replace(
                g, low=np.clip(-self.steepest * g.weight, g.low, g.high),
                high=np.clip(self.steepest * g.weight, g.low, g.high),
            )
            for g in self.problem.functions
        ]  # fmt: skip

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        u, h = np.empty((2, len(t)))
        for g, part in zip(self.functions, self.problem.parts, strict=True):
            if isinstance(g, PLQ):
                kinked = self.kinked[part]
                slope = np.where(kinked, self.growth * self.unit[part], 1 / g.rho)
                free = kinked * self.centre[part] + slope * t[part]
                u[part], h[part] = g.feasible(free), slope * ((g.low < free) & (free < g.high))
            else:
                u[part], h[part] = g.derivatives(t[part])
        return u, np.minimum(h, 10 * MAX_GROWTH * self.unit)

    def distance(self, u: Floats) -> float:
        """|u − u₀|²/σ over the kinks, which is the size of what smoothing changes."""
        return float(self.kinked * (u - self.centre) ** 2 @ (1 / self.unit)) / self.growth

    def next_round(self, u: Floats, grow: bool) -> None:
        self.centre, self.growth = u, min(self.growth * GROWTH**grow, MAX_GROWTH)
        self.steepest *= 10
        self._limit_slopes()


def solve(
    problem: RepresenterForm, u: Floats, v: Floats, target: float, megabytes: float, budget: Budget
) -> Iterator[tuple[Floats, Floats]]:
    """Ever better u and v, from the first whose relative gap is under the target.

    The last is the best that was found, whatever its gap.
    """
    u, accuracy = np.clip(u, problem.low, problem.high), 0.03 if u.any() else 0.3
    g, S, D, ridge = Smoothed(problem, u), problem.S, problem.D, problem.ridge
    system = KernelSystem(gram := Gram(problem.space, megabytes, not g.kinked.any()), budget)
    damping = 1e-12 * np.maximum(g.unit @ D**2, 1e-100)
    best, least, idle, steps = (u, v), np.inf, 0, 0
    if (earlier := gram.kept.setdefault("optima", deque(maxlen=HISTORY))) and not g.kinked.any():
        (c, F, v), accuracy = _best_combination(g, earlier, v, damping), ACCURACY
    else:
        F = gram.scores(c := problem.coefficients(u))
    for _ in range(MAX_STEPS):
        if budget.exhausted or idle > 8 or system.failures > 3:
            break
        t = problem.argument(F, v)
        u, h = g.derivatives(t)
        if gram.single and (h / g.unit).max() > SINGLE_CURVATURE:
            system.gram = gram = Gram(problem.space, megabytes, single=False)
        active = np.flatnonzero(h != 0)
        root, dc = np.sqrt(h[active]), problem.coefficients(u) - c
        A, dF = S[active], gram.times(dc)
        A.data = A.data * np.repeat(root / np.sqrt(ridge), np.diff(A.indptr))
        x, dv = system.solve(
            A, root[:, None] * D[active], np.sqrt(ridge) * (A @ dF), -(problem.q + u @ D),
            damping, accuracy,
        )  # fmt: skip
        u[active] += root * x
        correction = -(x @ A) / np.sqrt(ridge)
        dc, dF = dc + correction, dF + gram.times(correction)
        dt = S @ dF + D @ dv
        linear, square = ridge * (dc @ F) + problem.q @ dv, ridge * (dc @ dF)
        decrement, size = square + h @ dt**2 + damping @ dv**2, problem.size(c, F, v, t)
        length = _line_search(g, t, dt, linear, square) if decrement > 1e-14 * size else 1.0
        if not np.isfinite(length * decrement):
            return
        c, F, v, steps = c + length * dc, F + length * dF, v + length * dv, steps + 1
        u = np.clip(u, problem.low, problem.high)
        accuracy = float(np.clip(np.sqrt(decrement / size), ACCURACY, 0.3))
        if gram.single and decrement < 1e-4 * size:
            F = gram.scores(c)
        if least == np.inf:
            best = u, v
        budget.report(lambda: min(1.0, least, decrement / size))  # noqa: B023
        budget.spend()
        # Where g is smooth, a step leaves well under ACCURACY² of its decrement. A small problem
        # takes one more, which gives it every digit.
        left = decrement * (1 if len(c) <= FEW_ROWS or g.kinked.any() else ACCURACY**2 / 10)
        if left > max(0.1 * g.distance(u), 0.01 * target * size):
            continue
        scores = gram.scores(implied := problem.coefficients(u))
        t = problem.argument(scores, v)
        gap = (problem.gap(u, t) + np.abs(problem.q + u @ D) @ np.abs(v)) / size
        idle = 0 if gap < least / 1.5 or (g.growth < MAX_GROWTH and gap > 1e-6) else idle + 1
        if gap < least:
            best, least = (u, v), gap
        if gap <= target:
            earlier.append((implied, scores))
            yield best
            target, best = gap / 100, None  # type: ignore[assignment]
            if target < 1e-17:
                return
        g.next_round(u, grow=steps < 8)
        # F carries the rounding of every c that it has passed through.
        F, steps = gram.scores(c), 0
    if best is not None:
        yield best


def _best_combination(
    g: Smoothed, optima: Sequence[tuple[Floats, Floats]], v: Floats, damping: Floats
) -> tuple[Floats, Floats, Floats]:
    """The best c in the span of earlier optima, which come with their scores; K c; and v.

    This is Newton's method in coordinates x on orthonormal axes, and takes no product with K.
    """
    problem, (C, F) = g.problem, np.array(optima).transpose(1, 2, 0)
    sizes, axes = np.linalg.eigh(C.T @ F)
    clear = sizes > 1e-14 * abs(sizes[-1])
    axes, m = axes[:, clear] / np.sqrt(sizes[clear]), int(clear.sum())
    x, T = np.r_[F[:, -1] @ C @ axes, v], np.c_[problem.S @ (F @ axes), problem.D]
    ridge, q = np.r_[np.full(m, problem.ridge), damping], np.r_[np.zeros(m), problem.q]
    for _ in range(8):
        u, h = g.derivatives(t := T @ x + problem.offset)
        H, own = T.T * h @ T + np.diag(ridge), ridge * x + q
        dx = -np.linalg.solve(H + 1e-13 * np.diag(H.diagonal()), own + u @ T)
        length = _line_search(g, t, T @ dx, own @ dx, ridge @ dx**2)
        x += (length if np.isfinite(length) else 0) * dx
        if not dx @ H @ dx > 1e-5 * (ridge @ x**2):
            break
    return C @ (axes @ x[:m]), F @ (axes @ x[:m]), x[m:]


def _line_search(g: Smoothed, t: Floats, dt: Floats, linear: float, square: float) -> float:
    """About where linear s + ½ square s² + g(t + s dt) is least; infinite if it has no least."""
    slope = cache(lambda s: linear + s * square + g.derivatives(t + s * dt)[0] @ dt)
    first, low, high = slope(0.0), 0.0, 1.0
    if not first < 0:
        return 1.0
    while (last := slope(high)) < first / 10:
        if high > 1e6:
            return np.inf
        low, high = high, 4 * high
    if last <= -first / 1000:
        return high
    return (
        float(brentq(slope, low, high, xtol=1e-300, rtol=1e-3, disp=False)) if last > 0 else np.nan
    )
