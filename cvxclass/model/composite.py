"""A problem as numbers, for the native solvers and the Fenchel certificate.

    minimize  ½ Σⱼ ridgeⱼ zⱼ² + linear·z + constant + Σ g(t),  over the terms g

The variables are z = (W, rest). The weights W have a column per score, and are laid out row by row.
The rest are few: intercepts, a margin ρ, the bound of a norm. Slacks have been minimised out. Each
term's argument is affine in the scores F = Z W of the rows, and in z:

    t = scores @ F.ravel() + direct @ z + offset

In a ``KernelSpace``, W holds the coefficients c of each score, F = K c, and the ridge is one number
that multiplies ½ c′Kc. Then ``linear`` and ``direct`` are zero on W.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.functions import Function


@dataclass(frozen=True, eq=False)
class Term:
    """g(t). ``scores`` is a CSR array; ``direct`` is one too, or dense. None stands for zero."""

    function: Function
    scores: Any
    direct: Any
    offset: Floats

    def argument(self, z: Floats, F: Floats) -> Floats:
        t = self.offset if self.direct is None else self.offset + self.direct @ z
        return t if self.scores is None else t + self.scores @ F.ravel()


class Candidate(NamedTuple):
    """All that a solver hands over: z, each term's multipliers u, and a line per stage.

    At the optimum u is a subgradient of g at t, and ridge z + linear + Σ (∂t/∂z)′u = 0.
    """

    z: Floats
    multipliers: tuple[Floats, ...]
    stages: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Composite:
    """The problem above. All its arrays are read-only.

    Attributes
    ----------
    columns
        The number of scores: 1, or one per class, or 0 if no term reads the rows through ``space``.
    intercept
        If each score has a free intercept, their places in z: adding 1 to such an entry does just
        what adding 1 to that score on every row does. Otherwise empty.
    """

    space: FeatureSpace | KernelSpace
    columns: int
    ridge: Floats
    linear: Floats
    constant: float
    terms: tuple[Term, ...]
    intercept: Indices

    @property
    def implicit(self) -> bool:
        """Whether W holds coefficients of rows, not weights of features."""
        return isinstance(self.space, KernelSpace)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of W."""
        return len(self.space) if self.implicit else self.space.points.values.shape[1], self.columns

    def weights(self, z: Floats) -> Floats:
        """W."""
        return z[: self.shape[0] * self.columns].reshape(self.shape)

    def scores(self, z: Floats) -> Floats:
        """F, with a row per sample and a column per score."""
        W = self.weights(z)
        return self.space.times(W) if self.implicit else self.space.points.values @ W

    def coefficients(self, multipliers: tuple[Floats, ...]) -> Floats:
        """−Σ scores′u, in the shape of F. For the SVM it is y α; under a ridge, ridge times c."""
        total = np.zeros(len(self.space) * self.columns)
        for term, u in zip(self.terms, multipliers, strict=True):
            if term.scores is not None:
                total -= u @ term.scores
        return total.reshape(len(self.space), self.columns)

    def penalty(self, z: Floats, F: Floats) -> float:
        """The objective without its terms."""
        squares = z * z
        if self.implicit:
            squares[: F.size] = z[: F.size] * F.ravel()
        return float(self.ridge @ squares / 2 + self.linear @ z + self.constant)

    def objective(self, z: Floats, F: Floats) -> float:
        """The objective, not counting constraints."""
        values = (term.function.value(term.argument(z, F)).sum() for term in self.terms)
        return self.penalty(z, F) + float(sum(values))
