"""The condition u ∈ ∂g(t) of each function in the table, as a piecewise smooth equation.

Where g has kinks the equation is  u = Π(u + σt),  with Π the proximal map of σg*. The signs of
some ``switches`` say which smooth piece holds: that is the active set. A switch is zero where
strict complementarity fails. On one piece, in a suitable orthonormal basis V,

    V′ d(residual) = q ∘ V′du − p ∘ V′dt,    p, q ≥ 0.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import softmax

from cvxclass.core.arrays import Floats
from cvxclass.model.functions import PLQ, Cones, LogSumExp, Maximum, Smooth

Signs = NDArray[np.bool_]
#: An eigenvalue of a projection's Jacobian that is this near 0 or 1 is that number.
ROUNDING = 1e-12


class Linearised(NamedTuple):
    """p, q and V, where None is the identity."""

    p: Floats
    q: Floats
    basis: Any = None


@dataclass(frozen=True)
class Equation:
    """``unit`` is the size of a multiplier, and σ that over the size of an argument."""

    unit: float
    sigma: float

    def switches(self, g: Any, t: Floats, u: Floats) -> Floats:
        raise NotImplementedError

    def residual(self, g: Any, t: Floats, u: Floats, on: Signs) -> Floats:
        raise NotImplementedError

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        raise NotImplementedError

    def value(self, g: Any, t: Floats, u: Floats) -> float:
        return float(g.value(t).sum())

    def _of_projection(self, jacobians: Any) -> Linearised:
        j, basis = _eigen(jacobians)
        j = np.where(j < ROUNDING, 0, np.where(j > 1 - ROUNDING, 1, j))
        return Linearised(self.sigma * j, 1 - j, basis)


def _eigen(blocks: Any) -> tuple[Floats, Any]:
    values, vectors = zip(*map(np.linalg.eigh, blocks), strict=True)
    return np.concatenate(values), sp.csr_array(sp.block_diag(vectors))


class OfPLQ(Equation):
    """t = rho u, or else u is at a bound. A switch is on while its bound is slack."""

    def switches(self, g: Any, t: Floats, u: Floats) -> Floats:
        s = u + self.sigma * (t - g.rho * u)
        return np.where(g.low < g.high, [s - g.low, g.high - s], -np.inf).ravel()

    def residual(self, g: Any, t: Floats, u: Floats, on: Signs) -> Floats:
        above, below = on.reshape(2, -1)
        return np.where(above & below, self._free(g, t, u), u - np.where(above, g.high, g.low))

    def _free(self, g: Any, t: Floats, u: Floats) -> Floats:
        return self.sigma * (g.rho * u - t)

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        free = on.reshape(2, -1).all(axis=0)
        return Linearised(np.where(free, self.sigma, 0.0), np.where(free, self.sigma * g.rho, 1))


class OfSmooth(OfPLQ):
    """u = weight ℓ′(t), or else u is at a bound that cuts the range of ℓ′ short."""

    def switches(self, g: Any, t: Floats, u: Floats) -> Floats:
        s, (least, most) = g.weight * g.loss.derivatives(t)[0], g.loss.slopes
        above = np.where(g.low > g.weight * least, s - g.low, np.inf)
        return np.concatenate([above, np.where(g.high < g.weight * most, g.high - s, np.inf)])

    def _free(self, g: Any, t: Floats, u: Floats) -> Floats:
        return u - g.weight * g.loss.derivatives(t)[0]

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        free = on.reshape(2, -1).all(axis=0)
        return Linearised(np.where(free, g.weight * g.loss.derivatives(t)[1], 0), np.ones(len(t)))


class OfBarrier(OfSmooth):
    """The same, solved for t. Near the end of the domain, t is only rounding and u is known."""

    def _free(self, g: Any, t: Floats, u: Floats) -> Floats:
        return self.sigma * (g.argument(u) - t)

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        free = on.reshape(2, -1).all(axis=0)
        q = self.sigma / (g.weight * g.loss.derivatives(g.argument(u))[1])
        return Linearised(np.where(free, self.sigma, 0.0), np.where(free, q * (q > ROUNDING), 1))

    def value(self, g: Any, t: Floats, u: Floats) -> float:
        return super().value(g, np.maximum(t, 0), u)


class OfCones(Equation):
    """Π projects on the polar cones. The first switch is on where t = 0, the second while u ≠ 0."""

    def switches(self, g: Any, t: Floats, u: Floats) -> Floats:
        s = u + self.sigma * t
        return np.concatenate([-s[g.starts] - g.norms(s), g.norms(s) - s[g.starts]])

    def _jacobians(self, g: Any, s: Floats, on: Signs) -> list[Floats]:
        blocks = []
        for part, apex, binds in zip(np.split(s, g.starts[1:]), *on.reshape(2, -1), strict=True):
            J = np.eye(len(part))
            if apex or not binds:
                blocks.append(J * apex)
                continue
            norm = np.linalg.norm(part[1:]) or 1.0
            ray, ratio = np.r_[-1, part[1:] / norm], part[0] / norm
            J[0, 0] = 0
            J[1:, 1:] -= np.outer(ray[1:], ray[1:])
            blocks.append((np.outer(ray, ray) + (1 - ratio) * J) / 2)
        return blocks

    def residual(self, g: Any, t: Floats, u: Floats, on: Signs) -> Floats:
        s = u + self.sigma * t
        # Π is positively homogeneous, so Π(s) = Π′(s) s.
        pairs = zip(self._jacobians(g, s, on), np.split(s, g.starts[1:]), strict=True)
        return u - np.concatenate([J @ part for J, part in pairs])

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        return self._of_projection(self._jacobians(g, u + self.sigma * t, on))


class OfMaximum(Equation):
    """Π projects each row on a simplex. A switch is on where its entry attains the maximum."""

    def switches(self, g: Any, t: Floats, u: Floats) -> Floats:
        s = g.rows(u + self.sigma * t)
        sums = np.cumsum(-np.sort(-s, axis=1), axis=1) - g.weight[:, None]
        return (s - (sums / np.arange(1, s.shape[1] + 1)).max(axis=1, keepdims=True)).ravel()

    def residual(self, g: Any, t: Floats, u: Floats, on: Signs) -> Floats:
        s, on = g.rows(u + self.sigma * t), g.rows(on)
        level = ((s * on).sum(axis=1) - g.weight) / on.sum(axis=1)
        return u - (on * (s - level[:, None])).ravel()

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        return self._of_projection(np.diag(a) - np.outer(a, a) / a.sum() for a in g.rows(on * 1.0))


class OfLogSumExp(Equation):
    """u = weight softmax(t), which is smooth."""

    def switches(self, g: Any, t: Floats, u: Floats) -> Floats:
        return np.zeros(0)

    def residual(self, g: Any, t: Floats, u: Floats, on: Signs) -> Floats:
        return u - (g.weight[:, None] * softmax(g.rows(t), axis=1)).ravel()

    def linearised(self, g: Any, t: Floats, u: Floats, on: Signs) -> Linearised:
        shares = softmax(g.rows(t), axis=1)
        p, basis = _eigen(np.diag(a) - np.outer(a, a) for a in shares)
        p = np.where(p > 1e-15, p, 0) * np.repeat(g.weight, shares.shape[1])
        return Linearised(p, np.ones(len(t)), basis)


EQUATIONS: dict[type, type[Equation]] = {
    PLQ: OfPLQ,
    Smooth: OfSmooth,
    Cones: OfCones,
    Maximum: OfMaximum,
    LogSumExp: OfLogSumExp,
}


def equation_of(g: Any, unit: float, sigma: float) -> Equation:
    kind = OfBarrier if isinstance(g, Smooth) and g.is_barrier else EQUATIONS[type(g)]
    return kind(unit, sigma)
