"""The table of smooth losses ℓ(t). An entry gives a loss its dual, its solver and its certificate.

The reader finds an entry by its CVXPY atom. The solvers use ℓ′ and ℓ″, the certificate uses ℓ and
its conjugate ℓ*(u) = max u t − ℓ(t), and the derivation prints ``stated_conjugate``.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import entr, expit, logit

from cvxclass.core.arrays import Floats

#: Every subclass of ``Loss``, by the names of its atom's classes.
LOSSES: dict[str, type["Loss"]] = {}


@dataclass(frozen=True)
class Loss:
    """A convex function of one number. Outside its domain it is ∞, with an infinite slope."""

    #: The names of the CVXPY classes that state it.
    atoms: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        LOSSES.update(dict.fromkeys(vars(cls).get("atoms", ()), cls))

    @classmethod
    def of(cls, atom: Any) -> "Loss | None":
        """The entry for one use of the atom, or None if its parameters are not covered."""
        return cls()

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def sign(self) -> int:
        """The atom is ``sign`` times ℓ, so −1 if it is concave."""
        return 1

    @property
    def slopes(self) -> tuple[float, float]:
        """The range of ℓ′, which is the domain of ℓ*."""
        return -math.inf, math.inf

    @property
    def needs_nonnegative(self) -> bool:
        """Whether the atom implies t ≥ 0, although ℓ is continued to the left of 0."""
        return False

    def value(self, t: Floats) -> Floats:
        raise NotImplementedError

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        """ℓ′ and ℓ″."""
        raise NotImplementedError

    def conjugate(self, u: Floats) -> Floats:
        raise NotImplementedError

    def argument(self, u: Floats) -> Floats:
        """The t at which ℓ′ is u, which is also the derivative of ℓ*."""
        raise NotImplementedError

    def stated_conjugate(self, u: Any) -> Any:
        """ℓ*(u) in CVXPY, entry by entry, for u within ``slopes``."""
        raise NotImplementedError


class Logistic(Loss):
    """log(1 + exp t). Its conjugate is minus the binary entropy."""

    atoms = ("logistic",)
    slopes = (0.0, 1.0)

    def value(self, t: Floats) -> Floats:
        return np.maximum(t, 0) + np.log1p(np.exp(-np.abs(t)))

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        p = expit(t)
        return p, p * (1 - p)

    def conjugate(self, u: Floats) -> Floats:
        # The comparisons make 0 log 0 zero. SciPy's xlogy takes three times as long.
        return u * np.log(u + (u == 0)) + (1 - u) * np.log1p((u == 1) - u)

    def argument(self, u: Floats) -> Floats:
        return logit(u)

    def stated_conjugate(self, u: Any) -> Any:
        import cvxpy as cp

        return -cp.entr(u) - cp.entr(1 - u)


class Exponential(Loss):
    """exp t."""

    atoms = ("exp",)
    slopes = (0.0, math.inf)

    def value(self, t: Floats) -> Floats:
        return np.exp(t)

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        return (value := np.exp(t)), value

    def conjugate(self, u: Floats) -> Floats:
        return -entr(u) - u

    def argument(self, u: Floats) -> Floats:
        return np.log(u)

    def stated_conjugate(self, u: Any) -> Any:
        import cvxpy as cp

        return -cp.entr(u) - u


class Entropy(Loss):
    """t log t."""

    atoms = ("entr",)
    sign = -1

    def value(self, t: Floats) -> Floats:
        return -entr(t)

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        return 1 + np.log(t := np.maximum(t, 0)), 1 / t

    def conjugate(self, u: Floats) -> Floats:
        return np.exp(u - 1)

    argument = conjugate

    def stated_conjugate(self, u: Any) -> Any:
        import cvxpy as cp

        return cp.exp(u - 1)


class Logarithm(Loss):
    """−log t."""

    atoms = ("log",)
    sign = -1
    slopes = (-math.inf, 0.0)

    def value(self, t: Floats) -> Floats:
        return -np.log(np.maximum(t, 0))

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        return -(inverse := 1 / np.abs(np.maximum(t, 0))), inverse**2

    def conjugate(self, u: Floats) -> Floats:
        return -1 - np.log(np.abs(u))

    def argument(self, u: Floats) -> Floats:
        return 1 / np.abs(u)

    def stated_conjugate(self, u: Any) -> Any:
        import cvxpy as cp

        return -1 - cp.log(-u)


@dataclass(frozen=True)
class Power(Loss):
    """tᵖ for p > 1 or p < 0, as in ``inv_pos``, and −tᵖ between.

    With 1/p + 1/q = 1, the conjugate is ±|p − 1| |u/p|^q. Only where p is a power of two does CVXPY
    allow t < 0.
    """

    p: float
    atoms = ("Power", "PowerApprox")

    @classmethod
    def of(cls, atom: Any) -> Loss | None:
        p = float(atom.p.value)
        return None if p in (0, 1) else cls(p)

    @property
    def name(self) -> str:
        return f"power {self.p:g}"

    @property
    def _even(self) -> bool:
        return self.p > 1 and math.log2(self.p).is_integer()

    @property
    def sign(self) -> int:
        return -1 if 0 < self.p < 1 else 1

    @property
    def slopes(self) -> tuple[float, float]:
        return (-math.inf, 0.0) if self.p < 1 else (-math.inf if self._even else 0.0, math.inf)

    @property
    def needs_nonnegative(self) -> bool:
        return self.p > 1 and not self._even

    def _base(self, t: Floats) -> Floats:
        return np.abs(t if self._even else np.maximum(t, 0))

    def value(self, t: Floats) -> Floats:
        return np.where((t < 0) & (self.p < 1), np.inf, self.sign * self._base(t) ** self.p)

    def derivatives(self, t: Floats) -> tuple[Floats, Floats]:
        p, base = self.p, self._base(t)
        power = 1 / (base * base) if p == -1 else base ** (p - 1)
        slope = self.sign * p * power
        curvature = abs(p * (p - 1)) * (power / base if p < 1 else base ** (p - 2))
        if self.needs_nonnegative:
            return slope, np.where(t > 0, curvature, 0)
        return np.copysign(slope, t) if self._even else slope, curvature

    def conjugate(self, u: Floats) -> Floats:
        return self.sign * (self.p - 1) * np.abs(u / self.p) ** (self.p / (self.p - 1))

    def argument(self, u: Floats) -> Floats:
        size = np.abs(u / self.p) ** (1 / (self.p - 1))
        return np.copysign(size, u) if self._even else size

    def stated_conjugate(self, u: Any) -> Any:
        import cvxpy as cp

        size = cp.abs(u) if self._even else u if self.p > 1 else -u
        q = self.p / (self.p - 1)
        return self.sign * (self.p - 1) * cp.power(size / abs(self.p), q, approx=False)
