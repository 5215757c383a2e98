"""The convex functions g of a composite problem, each given with its conjugate.

    g(t) = max u·t − g*(u),  over the multipliers u in the domain of g*.

A constraint is a function that is ∞ outside a set. ``value`` gives the finite part of g, and
``violation`` the distance from that set.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import entr

from cvxclass.core.arrays import Floats, Indices
from cvxclass.model.losses import Loss
from cvxclass.model.uniform import compact, every, filled, some


class Function:
    """A sum of convex pieces. Its value and its conjugate have a number per piece."""

    @property
    def name(self) -> str:
        raise NotImplementedError

    def value(self, t: Floats) -> Floats:
        raise NotImplementedError

    def violation(self, t: Floats) -> Floats:
        return np.zeros(1)

    def conjugate(self, u: Floats) -> Floats:
        """g*(u), for u in its domain."""
        raise NotImplementedError

    def feasible(self, u: Floats) -> Floats:
        """Multipliers near u that lie in the domain of g*; u itself if it does."""
        raise NotImplementedError

    def per_piece(self, entries: Floats) -> Floats:
        """A number per entry of t, summed over each piece."""
        return entries


@dataclass(frozen=True, eq=False)
class Separable(Function):
    """A piece for each entry of t, whose multiplier lies in [low, high]."""

    low: Floats
    high: Floats

    def feasible(self, u: Floats) -> Floats:
        return np.minimum(np.maximum(u, compact(self.low)), compact(self.high))

    def slope(self, t: Floats) -> Floats:
        """A subgradient; infinite outside the domain."""
        raise NotImplementedError

    def excess(self, t: Floats) -> Floats:
        """How far t lies beyond the point at which the slope reaches ``low`` or ``high``."""
        raise NotImplementedError

    def take(self, entries: Any) -> Self:
        arrays = {k: v[entries] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class PLQ(Separable):
    """Piecewise linear-quadratic: g(t) = max u t − ½ rho u², over low ≤ u ≤ high.

    ==============  =====  ======  =======
    g(t)            low    high    rho
    ==============  =====  ======  =======
    C max(t, 0)     0      C       0
    C max(t, 0)²    0      ∞       1/(2C)
    C t²            −∞     ∞       1/(2C)
    C huber(t, M)   −2CM   2CM     1/(2C)
    C max(t, −τt)   −τC    C       0
    t ≤ 0           0      ∞       0
    t = 0           −∞     ∞       0
    c t             c      c       0
    ==============  =====  ======  =======

    Any other convex piecewise linear-quadratic function is a sum of these.
    """

    rho: Floats

    @classmethod
    def uniform(cls, size: int, low: float, high: float, rho: float = 0.0) -> "PLQ":
        return cls(np.full(size, low), np.full(size, high), np.full(size, rho))

    @classmethod
    def of(cls, size: int, low: Any, high: Any, rho: Any = 0.0) -> "PLQ":
        """From arrays or single numbers, which are held once."""
        return cls(filled(low, size), filled(high, size), filled(rho, size))

    @property
    def numbers(self) -> tuple[Any, Any, Any]:
        """low, high and rho, each as one number where it is the same for every piece."""
        return compact(self.low), compact(self.high), compact(self.rho)

    @property
    def name(self) -> str:
        low, high, curved = float(self.low[0]), float(self.high[0]), bool(self.rho[0])
        one_sided, bounded = low == 0 or high == 0, np.isfinite(high - low)
        if low == high:
            return "linear"
        if curved:
            names = ("Huber", "Huber hinge") if bounded else ("square", "squared hinge")
        elif bounded:
            names = ("absolute value" if low == -high else "pinball", "hinge")
        else:
            names = ("equality", "inequality")
        return names[one_sided]

    @property
    def is_constraint(self) -> bool:
        """Whether each piece is t ≤ 0 or t = 0."""
        low, high, rho = self.numbers
        return every(high == np.inf) and every((low == -np.inf) | (low == 0)) and not some(rho)

    @property
    def is_square(self) -> bool:
        low, high, rho = self.numbers
        return every(rho) and every(low == -np.inf) and every(high == np.inf)

    def slope(self, t: Floats) -> Floats:
        with np.errstate(all="ignore"):
            ratio = t / compact(self.rho)
        return self.feasible(ratio if every(self.rho) else np.where(t == 0, 0, ratio))

    def value(self, t: Floats) -> Floats:
        low, high, rho = self.numbers
        if not some(rho):
            # Beyond an infinite end the finite part is linear, with the feasible slope nearest 0.
            least = np.minimum(np.maximum(0, low), high)
            low, high = (np.where(np.isinf(end), least, end) for end in (low, high))
            return np.maximum(low * t, high * t)
        u = self.slope(t)
        if not every(rho):
            u = np.where(np.isinf(u), self.feasible(np.zeros(len(u))), u)
        return u * (t - rho / 2 * u)

    def violation(self, t: Floats) -> Floats:
        low, high, rho = self.numbers
        above, below = (rho == 0) & (high == np.inf), (rho == 0) & (low == -np.inf)
        if not some(below):
            return np.maximum(t, 0) * above if some(above) else np.zeros(len(t))
        return np.maximum(t * above, -t * below)

    def conjugate(self, u: Floats) -> Floats:
        return compact(self.rho) / 2 * u * u if some(self.rho) else np.zeros(len(u))

    def excess(self, t: Floats) -> Floats:
        if not some(self.rho):
            return t
        u = np.where(self.rho > 0, self.slope(t), 0)
        return np.where((self.rho > 0) & (self.low < u) & (u < self.high), 0, t - self.rho * u)

    def of_multiple(self, factor: Floats) -> "PLQ":
        """The function t ↦ g(factor t), whose multipliers are ``factor`` times these."""
        (low, high, rho), k = self.numbers, compact(factor)
        ends = low * k, high * k
        return PLQ.of(len(factor), np.minimum(*ends) + 0.0, np.maximum(*ends) + 0.0, rho / k**2)


@dataclass(frozen=True, eq=False)
class Smooth(Separable):
    """weight ℓ(t), continued by its tangent wherever its slope would leave [low, high]."""

    weight: Floats
    loss: Loss

    @property
    def name(self) -> str:
        return self.loss.name

    @property
    def is_barrier(self) -> bool:
        """Whether g is infinite for t < 0, as the entropy is."""
        return bool(np.isinf(self.value(np.full(len(self.weight), -1e9))).any())

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        """g′ and g″."""
        with np.errstate(all="ignore"):
            slope, curvature = self.loss.derivatives(t)
        u = self.feasible(slope := self.weight * slope)
        return u, np.where(u == slope, self.weight * curvature, 0)

    def slope(self, t: Floats) -> Floats:
        return self.derivatives(t)[0]

    def argument(self, u: Floats) -> Floats:
        """The t at which the slope is u, which is also the derivative of g*."""
        return self.loss.argument(u / self.weight)

    def excess(self, t: Floats) -> Floats:
        with np.errstate(all="ignore"):
            u = self.feasible(slope := self.weight * self.loss.derivatives(t)[0])
            return np.where(u == slope, 0, t - self.argument(u))

    def value(self, t: Floats) -> Floats:
        with np.errstate(all="ignore"):
            value, (least, most) = self.weight * self.loss.value(t), self.loss.slopes
            weight = compact(self.weight)
            if every((compact(self.low) == least * weight) & (compact(self.high) == most * weight)):
                return value
            u = self.feasible(slope := self.weight * self.loss.derivatives(t)[0])
            return value if (u == slope).all() else np.where(u == slope, value, self._tangent(u, t))

    def _tangent(self, u: Floats, t: Floats) -> Floats:
        return u * t - self.conjugate(u)

    def conjugate(self, u: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.weight * self.loss.conjugate(u / self.weight)


@dataclass(frozen=True, eq=False)
class Maximum(Function):
    """Σᵢ weightᵢ maxⱼ tᵢⱼ, for t laid out row by row. A row's multipliers sum to its weight."""

    weight: Floats
    name = "maximum"

    def rows(self, entries: Floats) -> Floats:
        return entries.reshape(len(self.weight), -1)

    def per_piece(self, entries: Floats) -> Floats:
        return self.rows(entries).sum(axis=1)

    def value(self, t: Floats) -> Floats:
        return self.weight * self.rows(t).max(axis=1)

    def conjugate(self, u: Floats) -> Floats:
        return np.zeros(len(self.weight))

    def feasible(self, u: Floats) -> Floats:
        u = np.maximum(self.rows(u), 0)
        u[~u.any(axis=1)] = 1
        return (u * (self.weight / u.sum(axis=1))[:, None]).ravel()


class LogSumExp(Maximum):
    """Σᵢ weightᵢ log Σⱼ exp tᵢⱼ. Its conjugate is minus the entropy of each row's shares."""

    name = "log-sum-exp"

    def value(self, t: Floats) -> Floats:
        # SciPy's logsumexp takes three times as long. log1p keeps a small loss accurate.
        rows = self.rows(t)
        top = np.arange(len(rows)), rows.argmax(axis=1)
        shares = np.exp(rows - rows[top][:, None])
        shares[top] = 0
        return self.weight * (rows[top] + np.log1p(shares @ np.ones(rows.shape[1])))

    def conjugate(self, u: Floats) -> Floats:
        return -self.weight * entr(self.rows(u) / self.weight[:, None]).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Cones(Function):
    """The constraints ‖v‖ ≤ s on consecutive stretches (s, v) of t, which begin at ``starts``.

    The multipliers lie in the polar cones, ‖u_v‖ ≤ −u_s.
    """

    starts: Indices
    name = "2-norm"

    def norms(self, entries: Floats) -> Floats:
        """‖v‖ for each stretch."""
        squares = entries * entries
        squares[self.starts] = 0
        return np.sqrt(self.per_piece(squares))

    def per_piece(self, entries: Floats) -> Floats:
        return np.add.reduceat(entries, self.starts)

    def value(self, t: Floats) -> Floats:
        return np.zeros(len(self.starts))

    def conjugate(self, u: Floats) -> Floats:
        return np.zeros(len(self.starts))

    def violation(self, t: Floats) -> Floats:
        return np.maximum(self.norms(t) - t[self.starts], 0)

    def feasible(self, u: Floats) -> Floats:
        norms, radii = self.norms(u), np.maximum(-u[self.starts], 0)
        if (norms <= -u[self.starts]).all():
            return u
        shrink = np.divide(radii, norms, out=np.ones(len(norms)), where=norms > radii)
        u = u * np.repeat(shrink, np.diff(self.starts, append=len(u)))
        u[self.starts] = -radii
        return u
