"""The standard SVM as numbers: a problem, and a point to judge."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.core.blocks import Blocks
from cvxclass.core.data import Data
from cvxclass.kernels.conditional import Centre
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.kernels.rounding import product_error
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace


@dataclass(frozen=True, eq=False)
class Point:
    """Multipliers, and the function f that goes with them.

    f is Z w + offset if w is given, else K c + offset, where c is y alpha unless given. The offset
    is the intercept in the space's centred coordinates, known to within ``offset_error``.
    """

    alpha: Floats
    offset: Any
    w: Floats | None = None
    c: Floats | None = None
    offset_error: float = 0.0


class Rows:
    """What the certificate reads: labels y, the bounds on alpha, and products with the kernel.

    Solvers read it too, so nothing that a verdict rests on can be written to or replaced.
    """

    blocks: Blocks
    fit_intercept: bool
    diagonal: Floats
    error_growth: Any
    #: The space that the rows lie in, and where they stand in it.
    shared: Any
    positions: Indices

    def __init__(self, y: Floats, upper: Floats, blocks: Blocks, fit_intercept: bool) -> None:
        self._y, self._upper = frozen(y), frozen(upper)
        self.blocks, self.fit_intercept = blocks, fit_intercept

    @property
    def y(self) -> Floats:
        return self._y

    @property
    def upper(self) -> Floats:
        return self._upper

    def times(self, c: Floats) -> Floats:
        """K c."""
        raise NotImplementedError

    def product_error(self, c: Floats) -> Floats:
        """The rounding error to expect in each entry of K c."""
        return product_error(self.shared, c, self.blocks, self.diagonal, self.error_growth)

    @cached_property
    def box(self) -> tuple[Floats, Floats]:
        """The bounds on the signed multipliers y alpha, for solvers."""
        signed = self.y * self.upper
        return np.minimum(signed, 0), np.maximum(signed, 0)


class SVM(Rows):
    """min ½|w|² + Σ C weight ξ subject to y f ≥ 1 - ξ and ξ ≥ 0. C may be infinite.

    ``upper`` takes the place of C weight, if it is given.
    """

    def __init__(
        self, data: Data, C: float, fit_intercept: bool, upper: Floats | None = None
    ) -> None:
        self.data, self.C, self.hard = data, float(C), math.isinf(C)
        upper = self.C * data.weight if upper is None else upper
        super().__init__(data.y, upper, Blocks([0, data.n]), fit_intercept)
        self._lent: tuple[Any, Floats] | None = None

    def at(self, C: float) -> "SVM":
        """The problem at another C, which shares this one's space and kernel block."""
        other = SVM(self.data, C, self.fit_intercept)
        other.space, other._lent = self.space, self._lent
        return other

    def restricted(self, kept: Indices, upper: Floats) -> "SVM":
        """The problem on some of the rows, with other bounds."""
        other = SVM(self.data.subset(kept), self.C, self.fit_intercept, upper)
        other.space = self.space.take(kept)
        return other

    def lend(self, rows: Indices | None = None) -> Floats:
        """The Gram matrix of some rows, in order, or of all. It is kept for ``times``."""
        K = self.space.gram() if rows is None else self.space.block(rows)
        if isinstance(self.space, KernelSpace):
            self._lent = frozen(np.arange(len(K)) if rows is None else rows.copy()), K
        return K.view()  # A view of a read-only array cannot be made writable.

    def release(self) -> None:
        """Free the block that was lent."""
        self._lent = None

    @property
    def positions(self) -> Indices:  # type: ignore[override]
        return np.arange(len(self.y))

    @cached_property
    def space(self) -> FeatureSpace | KernelSpace:
        return self.data.space

    @property
    def shared(self) -> Any:
        return self.space

    @property
    def diagonal(self) -> Floats:  # type: ignore[override]
        return self.space.diagonal

    @property
    def error_growth(self) -> Any:
        return self.space.error_growth if isinstance(self.space, KernelSpace) else 2.0

    def times(self, c: Floats) -> Floats:
        if self._lent is None:
            return self.space.times(c)
        rows, K = self._lent
        if len(K) == len(c):
            return K @ c
        outside = np.ones(len(c), bool)
        outside[rows] = False
        product = np.empty(len(c))
        product[outside] = self.space.times(c, np.flatnonzero(outside))
        product[rows] = K @ c[rows] + self.space.times(c * outside, rows)
        return product

    @property
    def centred_on(self) -> Centre | None:
        """The row on which the Gram matrix was centred, if it was."""
        whole = self.data.samples.space
        return whole.centred_on if isinstance(whole, KernelSpace) else None

    def kernel_shift(self, alpha: Floats, c: Floats | None = None) -> float:
        """A point's offset with the centred Gram matrix, less its b with the kernel as given."""
        if self.centred_on is None:
            return 0.0
        return -float(self.function(Point(alpha, 0.0, None, c)).b)

    def function(self, point: Point) -> Hyperplane | Expansion:
        """The decision function of a point."""
        c, offset = self.y * point.alpha if point.c is None else point.c, float(point.offset)
        if isinstance(self.space, KernelSpace):
            return self.space.expansion(c, offset)
        w = self.space.combine(c)[0] if point.w is None else point.w
        return self.space.hyperplane(w, offset)
