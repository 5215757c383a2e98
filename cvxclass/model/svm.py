"""The standard SVM as numbers: a problem, and a point to judge."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, row_bytes
from cvxclass.core.data import Data
from cvxclass.kernels.conditional import Centre
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace, summation_error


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


class Blocks:
    """Reductions over the consecutive stretches of an array that belong to different problems."""

    def __init__(self, bounds: Any) -> None:
        self.bounds = np.asarray(bounds, np.intp)
        self.starts = self.bounds[:-1]
        self.lengths = self.bounds[1:] - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, k: int) -> slice:
        return slice(self.bounds[k], self.bounds[k + 1])

    def sum(self, values: Any) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=float)

    def max(self, values: Any) -> Any:
        return np.maximum.reduceat(values, self.starts)

    def min(self, values: Any) -> Any:
        return np.minimum.reduceat(values, self.starts)

    def spread(self, values: Any) -> Any:
        """A value per problem, in a shape that broadcasts against a value per row."""
        return values if len(self) == 1 else np.repeat(values, self.lengths)


class Rows:
    """What the certificate reads: labels y, the bounds on alpha, and products with the kernel."""

    y: Floats
    upper: Floats
    blocks: Blocks
    fit_intercept: bool
    diagonal: Floats
    error_growth: Any
    #: The space that the rows lie in.
    shared: Any

    def times(self, c: Floats) -> Floats:
        """K c."""
        raise NotImplementedError

    def product_error(self, c: Floats) -> Floats:
        """The rounding error to expect in each entry of K c."""
        blocks, length = self.blocks, np.sqrt(self.diagonal)
        # |K(x, z)| is at most the product of the two lengths.
        size = np.abs(c) * length
        summing = summation_error(blocks.sum(c != 0)) * blocks.sum(size)
        # The errors of the entries are independent, so they add in squares.
        entries = np.finfo(float).eps * np.sqrt(blocks.sum(size * size))
        error = length * (blocks.spread(summing) + self.error_growth * blocks.spread(entries))
        if isinstance(self.shared, KernelSpace) and self.shared.entry_error:
            error += self.shared.entry_error * blocks.spread(blocks.sum(np.abs(c)))
        return error

    @cached_property
    def box(self) -> tuple[Floats, Floats]:
        """The bounds on the signed multipliers y alpha."""
        signed = self.y * self.upper
        return np.minimum(signed, 0), np.maximum(signed, 0)


class SVM(Rows):
    """min ½|w|² + Σ C weight ξ subject to y f ≥ 1 - ξ and ξ ≥ 0. C may be infinite."""

    def __init__(self, data: Data, C: float, fit_intercept: bool) -> None:
        self.data, self.C, self.fit_intercept = data, float(C), fit_intercept
        self.y, self.upper = data.y, self.C * data.weight
        self.blocks = Blocks([0, data.n])
        self.hard = math.isinf(self.C)
        #: Some or all of the rows, in order, and their Gram matrix, if it was computed anyway.
        self.known: tuple[Any, Floats] | None = None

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

    @cached_property
    def conflicting_twins(self) -> tuple[int, int] | None:
        """Two equal rows with different labels, if there are any."""
        inputs = self.data.samples.inputs
        if inputs.dtype == object:
            return None
        first_seen: dict[bytes, int] = {}
        for k, row in enumerate(self.data.rows):
            twin = first_seen.setdefault(row_bytes(inputs, row), k)
            if self.y[twin] != self.y[k]:
                return twin, k
        return None

    def times(self, c: Floats) -> Floats:
        if self.known is None:
            return self.space.times(c)
        rows, K = self.known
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
