"""How far apart two numbers or two decision functions are, on the scale of their own values."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.data import Data
from cvxclass.kernels.columns import column_ranges
from cvxclass.kernels.functions import Hyperplane

#: The least divisor, so that two exact zeros differ by zero.
TINY = 1e-300


def apart(first: float, second: float, size: float = 0.0) -> float:
    """The difference, relative to the larger number or to ``size``."""
    return abs(first - second) / max(abs(first), abs(second), size, TINY)


@dataclass(frozen=True, eq=False)
class ScorePair:
    """Two functions on the training rows: each class's score less that of the first class."""

    f: Floats
    g: Floats

    @classmethod
    def of(cls, data: Data, first: Any, second: Any) -> "ScorePair":
        return cls(_scores(data, first), _scores(data, second))

    @cached_property
    def unit(self) -> float:
        """The typical size of a value: the median, so that no outlier hides the other rows."""
        sizes = np.maximum(np.abs(self.f), np.abs(self.g)).max(axis=1)
        sizes = np.nan_to_num(sizes, nan=0.0, posinf=0.0)
        # If most rows lie on the boundary, the median is only rounding error.
        return max(float(np.median(sizes)), math.sqrt(EPS) * float(sizes.max()), TINY)

    def difference(self, shifts: tuple[float, float] = (0, 0), least: float = 0.0) -> Floats:
        """|f − g − t| / max(unit, least, min(|f|, |g|)) by row, at the best t within ``shifts``."""
        with np.errstate(all="ignore"):
            gap = self.f - self.g
            gap -= np.clip(np.median(gap), *shifts)
            size = np.maximum(max(self.unit, least), np.minimum(np.abs(self.f), np.abs(self.g)))
            return (np.abs(gap) / size).max(axis=1)

    def predictions_that_differ(self) -> int:
        first, second = (np.pad(s, ((0, 0), (1, 0))).argmax(axis=1) for s in (self.f, self.g))
        return int(np.count_nonzero(first != second))

    def pattern(self, tol: float) -> str:
        """A sentence that names the difference, if it is only a constant or a factor."""
        if not self.difference().max() > tol:
            return ""
        if self.difference((-np.inf, np.inf)).max() <= tol:
            return f"They differ only in the intercept, by {np.median(self.f - self.g):.6g}. "
        factor = common_factor(self.f, self.g)
        if ScorePair(self.f, factor * self.g).difference().max() <= tol:
            return f"They differ only by a factor: f₁ = {factor:.6g} f₂. "
        return ""


def _scores(data: Data, function: Any) -> Floats:
    inputs, rows, k = data.samples.inputs, data.rows, len(data.classes)
    scores = np.asarray(function(inputs if len(rows) == inputs.shape[0] else inputs[rows]), float)
    if scores.shape == (data.n, k):
        return scores[:, 1:] - scores[:, :1]
    if scores.shape == (data.n,) and k == 2:
        return scores[:, None]
    raise ValueError(
        f"A classifier gave scores of shape {scores.shape} for {data.n:,} rows of {k} classes. "
        "Return a function with a column per class or, for two classes, one value per row."
    )


def slope_difference(data: Data, first: Any, second: Any, unit: float) -> float:
    """The most that one feature, over its range, moves two planes apart. 0 for other functions."""
    if not all(isinstance(f, Hyperplane) and f.lift is None for f in (first, second)):
        return 0.0
    low, high = column_ranges(data.samples.inputs)
    u, v = (f.w[:, None] if f.w.ndim == 1 else f.w[:, 1:] - f.w[:, :1] for f in (first, second))
    u, v = u * (high - low)[:, None], v * (high - low)[:, None]
    return float(np.abs(u - v).max() / max(unit, np.abs(u).max(), np.abs(v).max()))


def common_factor(first: Floats, second: Floats) -> float:
    """The k that brings k·second nearest to first, or 1 if that is zero or undefined."""
    with np.errstate(all="ignore"):
        factor = float(np.vdot(first, second) / np.vdot(second, second))
    return factor if factor and math.isfinite(factor) else 1.0
