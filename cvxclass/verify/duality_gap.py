"""Weak duality in Fenchel's form. Every native certificate is a use of this bound.

The problem is  min ½ Σ ridge z² + linear·z + constant + Σ g(t),  with each t = A z + c.
Take any u in the domain of g*, and r = linear + Σ A′u. Since g(t) ≥ u·t − g*(u), if r = 0 wherever
the ridge is 0, then the objective is nowhere below

    D = constant + Σ (u·c − g*(u)) − ½ Σ r²/ridge.

The objective P at z exceeds D by two sums of terms that are never negative at a feasible z:

    P − D = Σ [g(t) + g*(u) − u·t]  +  ½ Σ (ridge z + r)²/ridge
              complementarity              stationarity

An error δ in t moves either side by about |u| δ. The sum of those is the rounding floor.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.model.functions import Function

#: The relative gap that certifies a point, unless another is asked for.
DEFAULT_TOL = 1e-9


class TermAtPoint(NamedTuple):
    """A function, its argument t with the rounding error of each entry, and dual feasible u."""

    g: Function
    t: Floats
    error: Floats
    u: Floats


class DualityGap:
    """P, D and the absolute floor, from the objective without its terms and the stationarity sum.

    ``total`` sums over the pieces of a term. For a batch it gives a sum per problem.
    """

    def __init__(
        self,
        penalty: Any,
        terms: Iterable[TermAtPoint],
        stationarity: Any,
        total: Callable[[Floats], Any] = np.sum,
    ) -> None:
        self.primal, self.dual, self.floor = penalty, penalty - stationarity, np.zeros_like(penalty)
        self._sides = []
        for g, t, error, u in terms:
            value, tangent = g.value(t), g.per_piece(u * t) - g.conjugate(u)
            self.primal, self.dual = self.primal + total(value), self.dual + total(tangent)
            self.floor = self.floor + total(np.abs(u) * error)
            self._sides.append((value, tangent))

    @property
    def complementarity(self) -> list[Floats]:
        """The size of each piece's Fenchel-Young gap, term by term.

        A piece is negative only where a constraint is broken, so a violation counts at the price
        of its multiplier.
        """
        return [np.abs(value - tangent) for value, tangent in self._sides]

    @property
    def cancellation(self) -> float:
        """The rounding error of the sums, if their pieces may have either sign."""
        return 2 * EPS * float(sum(np.abs(side).sum() for pair in self._sides for side in pair))


def squared_length(
    e: Floats,
    lengths: Floats,
    times: Callable[[Floats], Floats],
    total: Callable[[Floats], Any],
    negligible: Any,
) -> Floats:
    """e′Ke, or the triangle inequality's bound on it if that is negligible and spares a product."""
    bound = total(np.abs(e) * lengths) ** 2
    return np.abs(total(e * times(e))) if (bound > negligible).any() else bound
