"""What each kind of function g adds to the augmented Lagrangian: its Moreau envelope.

    G(t) = max u·t − g*(u) − ‖u − anchor‖² / 2κ

The slope of G is the maximising u, which is the next multiplier. Its curvature is a diagonal, plus
outer products within each piece of g. A smooth function is left as it is, unless it is a barrier.

A step adds to v = anchor + κ t and never recomputes it, so that κ does not magnify rounding in t.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import FUSE, REORDER, compiled
from cvxclass.kernels.exponential import LOG2_E, _exp2_row
from cvxclass.model.functions import PLQ, Cones, LogSumExp, Maximum, Smooth
from cvxclass.model.losses import Logistic
from cvxclass.solvers.explicit import row_maxima


class Outer(NamedTuple):
    """Σᵢ weightᵢ vᵢ vᵢ′, where vᵢ is ``vector`` on piece i and zero elsewhere."""

    weight: Floats
    vector: Floats


class Envelope:
    """G along the path of one minimisation, which starts at t.

    Attributes
    ----------
    slope, curvature, outers
        G′, and G″ = diag(curvature) + Σ outers, at the current point.
    starts, ends
        Where each piece of g begins and ends, if it is not separable.
    """

    outers: tuple[Outer, ...] = ()
    starts: Indices
    slope: Floats
    curvature: Floats

    def __init__(self, g: Any, t: Floats, anchor: Floats, kappa: Floats) -> None:
        self.g, self.anchor, self.kappa, self.slope = g, anchor, kappa, anchor
        self.start(t)
        self.probe(t, 0.0)
        self.advance(t, 0.0)

    @cached_property
    def ends(self) -> Indices:
        return np.append(self.starts[1:], len(self.anchor))

    def start(self, t: Floats) -> None:
        raise NotImplementedError

    def probe(self, change: Floats, length: float) -> tuple[float, float]:
        """At t + length change: how far change·G′ has risen, and change·G″ change."""
        raise NotImplementedError

    def advance(self, change: Floats, length: float) -> Floats:
        """Move to the point last probed. Returns the change in slope."""
        raise NotImplementedError

    def progress(self) -> float:
        """‖u − anchor‖² / κ, which is how far this round moves the multipliers."""
        shift = self.slope - self.anchor
        return float(shift.dot(shift / self.kappa))

    def times(self, change: Floats) -> Floats:
        """G″ change."""
        product = self.curvature * change
        for weight, v in self.outers:
            product += v * self.spread(weight * np.add.reduceat(v * change, self.starts))
        return product

    def spread(self, values: Floats) -> Floats:
        """Each piece's value, for each of its entries."""
        return values.repeat(self.ends - self.starts)

    def violation(self) -> Floats:
        """How far t is from where the slope is a subgradient of g."""
        return np.abs(self.slope - self.anchor) / self.kappa


class PLQEnvelope(Envelope):
    """u = clip(anchor + κ (t − ρ anchor)). With κ = 1/ρ, that is the slope of g itself."""

    def start(self, t: Floats) -> None:
        self.state = np.empty((8, len(t)))
        self.slope, self.curvature, self.shift = self.state[5], self.state[6], self.state[7]
        _start_clipped(self.g.low, self.g.high, self.g.rho, t, self.anchor, self.kappa, self.state)

    def probe(self, change: Floats, length: float) -> tuple[float, float]:
        return _probe_clipped(self.state, change, length)

    def advance(self, change: Floats, length: float) -> Floats:
        self.moved = _advance_clipped(self.state, change, length)
        return self.shift

    def progress(self) -> float:
        return self.moved


@compiled(fastmath=REORDER)
def _start_clipped(
    low: Floats, high: Floats, rho: Floats, t: Floats, anchor: Floats, kappa: Floats, state: Floats
) -> None:
    """The rows of ``state`` are v, κ, low, high, the anchor, u, the curvature and u's change."""
    for k in range(len(t)):
        state[1, k] = kappa[k] if kappa[k] * rho[k] < 1 else 1 / rho[k]
    for k in range(len(t)):
        state[0, k] = anchor[k] + state[1, k] * (t[k] - rho[k] * anchor[k])
    for k in range(len(t)):
        state[2, k], state[3, k] = low[k], high[k]
    for k in range(len(t)):
        state[4, k] = state[5, k] = anchor[k]


@compiled(fastmath=REORDER)
def _probe_clipped(state: Floats, change: Floats, length: float) -> tuple[float, float]:
    rise = second = 0.0
    for k in range(len(change)):
        rate = state[1, k] * change[k]
        v = state[0, k] + length * rate
        u = v if v > state[2, k] else state[2, k]
        u = u if u < state[3, k] else state[3, k]
        rise += (u - state[5, k]) * change[k]
        second += rate * change[k] if u == v else 0.0
    return rise, second


@compiled(fastmath=REORDER)
def _advance_clipped(state: Floats, change: Floats, length: float) -> float:
    # Short loops, because LLVM vectorises only where it has few arrays to tell apart.
    for k in range(len(change)):
        state[0, k] += length * state[1, k] * change[k]
    for k in range(len(change)):
        u = state[0, k] if state[0, k] > state[2, k] else state[2, k]
        u = u if u < state[3, k] else state[3, k]
        state[7, k], state[5, k] = u - state[5, k], u
    moved = 0.0
    for k in range(len(change)):
        state[6, k] = state[1, k] if state[5, k] == state[0, k] else 0.0
        moved += (state[5, k] - state[4, k]) ** 2 / state[1, k]
    return moved


class SmoothEnvelope(Envelope):
    """g itself. An unbounded slope is cut off far beyond the anchor, so that G is finite."""

    def start(self, t: Floats) -> None:
        g, limit = self.g, 100 * np.maximum(self.g.weight, np.abs(self.anchor))
        self.box = np.maximum(g.low, -limit), np.minimum(g.high, limit)
        self.t = t

    def probe(self, change: Floats, length: float) -> tuple[float, float]:
        t, g = self.t + length * change, self.g
        if type(g.loss) is Logistic:
            _logistic(t, *(derivatives := np.empty((2, len(t)))))
        else:
            derivatives = np.array(g.loss.derivatives(t))
        self.trial: Any = t, *derivatives
        return _probe_smooth(*derivatives, g.weight, *self.box, self.slope, change)

    def advance(self, change: Floats, length: float) -> Floats:
        before = self.slope
        self.t, self.slope, self.curvature = self.trial
        return self.slope - before

    def progress(self) -> float:
        return 0.0

    def violation(self) -> Floats:
        (low, high), u, g = self.box, self.slope, self.g
        return 1.0 * (((u == low) & (u > g.low)) | ((u == high) & (u < g.high))).any(keepdims=True)


@compiled(fastmath=FUSE, allocates=False)
def _logistic(t: Floats, slope: Floats, curvature: Floats) -> None:
    """``Logistic.derivatives`` in vector instructions, which makes it five times as quick."""
    for k in range(len(t)):
        slope[k] = -LOG2_E * abs(t[k])
    _exp2_row(slope, curvature)
    for k in range(len(t)):
        larger = 1 / (1 + slope[k])
        smaller = slope[k] * larger
        slope[k], curvature[k] = larger if t[k] > 0 else smaller, larger * smaller


@compiled(fastmath=REORDER, allocates=False)
def _probe_smooth(
    slope: Floats, curvature: Floats, weight: Floats, low: Floats, high: Floats, u: Floats,
    change: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Turn ℓ′ and ℓ″ into G′ and G″ in place. ``u`` is the slope before the change."""
    for k in range(len(u)):
        free = weight[k] * slope[k]
        clipped = free if free > low[k] else low[k]
        slope[k] = clipped = clipped if clipped < high[k] else high[k]
        curvature[k] = weight[k] * curvature[k] if clipped == free else 0.0
    rise = second = 0.0
    for k in range(len(u)):
        rise += (slope[k] - u[k]) * change[k]
        second += curvature[k] * change[k] * change[k]
    return rise, second


class BarrierEnvelope(Envelope):
    """A smooth penalty with a domain, such as the entropy, whose optimum may all but touch its end.

    u is the root of κ g*′(u) + u = v, found by Newton's method within a bracket.
    """

    def start(self, t: Floats) -> None:
        self.v = self.anchor + self.kappa * t

    def probe(self, change: Floats, length: float) -> tuple[float, float]:
        g, kappa, v = self.g, self.kappa, self.v + length * self.kappa * change
        inside = np.isfinite(g.argument(self.slope))
        u = np.where(inside, self.slope, g.feasible(self.slope - g.weight))
        low, high, last = g.low, g.high, np.inf
        for _ in range(200):
            point = g.argument(u)
            excess = kappa * point + u - v
            rate = 1 + kappa / (g.weight * g.loss.derivatives(point)[1])
            # The left side rises at least as fast as u, so the root lies within the excess of it.
            low = np.maximum(low, np.minimum(u, u - excess))
            high = np.minimum(high, np.maximum(u, u - excess))
            newton, rounding = u - excess / rate, 1e-14 * (np.abs(u) + g.weight)
            quick = (low <= newton) & (newton <= high) & (rate < np.inf)
            quick &= np.abs(newton - u) <= last / 2 + rounding
            u, before = np.where(quick, newton, (low + high) / 2), u
            if ((last := np.abs(u - before)) <= rounding).all():
                break
        self.trial = v, u, kappa / rate
        return (u - self.slope) @ change, kappa / rate @ change**2

    def advance(self, change: Floats, length: float) -> Floats:
        before, (self.v, self.slope, self.curvature) = self.slope, self.trial
        return self.slope - before


class MaximumEnvelope(Envelope):
    """Each row's u is the projection of v on a simplex."""

    def start(self, t: Floats) -> None:
        rows, weight = self.g.rows, self.g.weight
        self.state, self.outer = np.zeros((5, *rows(t).shape)), np.empty(len(weight))
        self.state[0] = rows(self.anchor + self.kappa * t)
        self.starts = np.arange(0, len(t), rows(t).shape[1])
        _, self.slope, self.curvature, shared, self.shift = self.state.reshape(5, -1)
        self.outers, self.rates = (Outer(self.outer, shared),), self.kappa[self.starts]

    def probe(self, change: Floats, length: float, moves: bool = False) -> tuple[float, float]:
        state = self.state, self.rates, self.g.weight
        return row_maxima.probe_simplex(*state, self.g.rows(change), length, moves, self.outer)

    def advance(self, change: Floats, length: float) -> Floats:
        self.probe(change, length, moves=True)
        return self.shift


class LogSumExpEnvelope(SmoothEnvelope):
    """g itself, whose slope is the softmax p and whose curvature is diag(p) − p p′."""

    def start(self, t: Floats) -> None:
        self.t, self.starts = t.copy(), np.arange(0, len(t), len(t) // len(self.g.weight))

    def probe(self, change: Floats, length: float) -> tuple[float, float]:
        t, u, change = map(self.g.rows, (self.t, self.slope, change))
        self.trial, tops = np.empty(t.shape), np.empty(len(t))
        row_maxima.exponentials(t, change, length, self.trial, tops)
        return row_maxima.probe_softmax(self.trial, self.g.weight, u, change, tops)

    def advance(self, change: Floats, length: float) -> Floats:
        self.t += length * change
        before, self.slope = self.slope, self.trial.ravel()
        self.curvature, self.outers = self.slope, (Outer(-1 / self.g.weight, self.slope),)
        return self.slope - before

    def violation(self) -> Floats:
        return np.zeros(1)


class ConesEnvelope(Envelope):
    """u is the projection of v = (s, x) on the polar cone: 0, v, or ½ (‖x‖ − s) (−1, x/‖x‖).

    ‖x‖ − s is a small difference of large numbers, so it too is updated and not recomputed.
    """

    def start(self, t: Floats) -> None:
        self.starts, self.v = self.g.starts, self.anchor + self.kappa * t
        self.excess = self.g.norms(self.v) - self.v[self.starts]

    def probe(self, change: Floats, length: float) -> tuple[float, float]:
        self.trial = np.empty((5, len(change))), np.empty((3, len(self.starts)))
        state = self.v, self.excess, self.kappa, self.slope, self.ends
        return _probe_cones(*state, change, length, *self.trial)

    def advance(self, change: Floats, length: float) -> Floats:
        before, (entries, cones) = self.slope, self.trial
        self.v, self.slope, self.curvature, self.excess = *entries[:3], cones[0]
        self.outers = Outer(cones[1], entries[3]), Outer(cones[2], entries[4])
        return self.slope - before


@compiled()
def _probe_cones(
    v: Floats, excess: Floats, kappa: Floats, u: Floats, ends: Indices, change: Floats,
    length: float, entries: Floats, cones: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Writes v, u, the diagonal, p and q to ``entries``; ‖x‖ − s and their weights to ``cones``.

    On the boundary G″ = κ (β I + ½ (1 − β) p p′ − ½ β q q′), with p, q = (∓1, x/‖x‖).
    """
    rise = second = 0.0
    first = 0
    for i in range(len(ends)):
        rate, before, after, growth = length * kappa[first], 0.0, 0.0, 0.0
        for k in range(first + 1, ends[i]):
            moved = v[k] + rate * change[k]
            before, after = before + v[k] * v[k], after + moved * moved
            growth += rate * change[k] * (v[k] + moved)
        norm = np.sqrt(after)
        gap = excess[i] - rate * change[first]
        gap += growth / (norm + np.sqrt(before)) if growth else 0.0
        inside, boundary = gap >= 2 * norm, 0 < gap < 2 * norm
        beta = gap / (2 * norm) if boundary else 1.0 * inside
        along = 0.0
        for k in range(first, ends[i]):
            moved = v[k] + rate * change[k]
            p = -1.0 if k == first else moved / norm if boundary else 0.0
            slope = moved if inside else gap / 2 * p if boundary else 0.0
            entries[0, k], entries[1, k], entries[2, k] = moved, slope, kappa[k] * beta
            entries[3, k], entries[4, k] = p, 1.0 if k == first else p
            rise += (slope - u[k]) * change[k]
            second += kappa[k] * beta * change[k] * change[k]
            along += p * change[k]
        half = kappa[first] / 2 * boundary
        cones[0, i], cones[1, i], cones[2, i] = gap, half * (1 - beta), -half * beta
        across = along + 2 * change[first]
        second += cones[1, i] * along * along + cones[2, i] * across * across
        first = ends[i]
    return rise, second


ENVELOPES: dict[type, type[Envelope]] = {
    PLQ: PLQEnvelope,
    Smooth: SmoothEnvelope,
    Maximum: MaximumEnvelope,
    LogSumExp: LogSumExpEnvelope,
    Cones: ConesEnvelope,
}
