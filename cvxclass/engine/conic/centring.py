"""Rows far from zero: many problems are the same on centred rows, where no digit is lost."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from operator import mul
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.data import Data
from cvxclass.engine.formulated import shortcut
from cvxclass.kernels.functions import Hyperplane
from cvxclass.model.conic import Compiled, Conic
from cvxclass.model.score import Score, Unclear

#: For each value that depends on the origin, its slope: on rows less o it is greater by o·slope.
#: The slope is None if the values at hand do not determine it.
Slopes = Callable[[Data, Mapping[str, Any]], Mapping[str, Floats | None]]


@dataclass(frozen=True, eq=False)
class Centring:
    """The map between values on the user's rows, ``far``, and on the centred ones, ``near``."""

    far: Data
    near: Data
    slopes: Slopes
    #: The names of the weights and of the intercept.
    w: str = "w"
    b: str = "b"

    @property
    def origin(self) -> Floats:
        return cast(Floats, self.near.origin)

    def carries(self, values: Mapping[str, Any]) -> bool:
        """Whether these values, which may be only some, say what each of them becomes."""
        slopes = self.slopes(self.near, values)
        return all(slope is not None for name, slope in slopes.items() if name in values)

    def outward(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**values, **self._moved(values, -1)}

    def inward(
        self, values: Mapping[str, Any], finer: Iterable[Mapping[str, Any]]
    ) -> dict[str, Any]:
        """The values on centred rows. One of ``finer`` replaces a value that is its rounding."""
        moved = self._moved(values, 1)
        for name in moved:
            for better in (source[name] for source in finer if name in source):
                if np.array_equal(self.outward({**values, name: better})[name], values[name]):
                    moved[name] = better
                    break
        return {**values, **moved}

    def _moved(self, values: Mapping[str, Any], way: int) -> dict[str, Any]:
        return {
            name: _plus_product(values[name], way * self.origin, slope)
            for name, slope in self.slopes(self.near, values).items()
            if name in values and slope is not None
        }

    def from_centre(self, function: Any, values: Mapping[str, Any]) -> Any:
        """If the function is x·w + b, the same plane measured from the centre."""
        slope = self.slopes(self.near, values).get(self.b)
        plain = isinstance(function, Hyperplane) and function.centre is None
        if not plain or slope is None or self.b not in values:
            return function
        stated = [values[self.w], np.ravel(self.outward(values)[self.b])]
        if not all(map(np.array_equal, [function.w, np.ravel(function.offset)], stated)):
            return function
        offset = np.reshape(values[self.b], np.shape(function.offset)) + self._common(function.w)
        return dataclasses.replace(function, offset=offset, centre=self.origin)

    def intercept_of(self, function: Any) -> dict[str, Any]:
        """The b that ``from_centre`` put in a function, if it did."""
        centre: Any = function.centre if isinstance(function, Hyperplane) else None
        if not np.array_equal(centre, self.origin):
            return {}
        return {self.b: np.asarray(function.offset - self._common(function.w))}

    def _common(self, w: Floats) -> Any:
        """What centring adds to every class's score, and leaves out of b."""
        slope = self.slopes(self.near, {self.w: w}).get(self.b)
        return 0.0 if slope is None else self.origin @ (w - slope)


def centring_of(
    primal: Any, score: Score | Unclear | None, rows: Data, centred: Data
) -> Centring | None:
    """How the values follow the origin, or None if the problem depends on where that lies."""
    if (declared := shortcut(primal, "_origin_slopes")) is not None:
        return Centring(rows, centred, declared)
    if not isinstance(score, Score):
        return None
    if len(score.weights.parts) != 1 or len(score.intercept.parts) != 1:
        return None
    w, b = (next(iter(part.parts)).name for part in (score.weights, score.intercept))
    try:
        with np.errstate(all="ignore"):
            far, near = (Compiled.of(primal.state(data)) for data in (rows, centred))
    except Exception:  # A user's statement need not exist on centred rows: it may take logarithms.
        return None
    moved = _through_intercept(far, w, b, cast(Floats, centred.origin))
    if moved is None or not _same_problem(moved, far, near):
        return None
    return Centring(rows, centred, lambda _, values: {b: values.get(w)}, w, b)


def _through_intercept(far: Compiled, weights: str, intercept: str, origin: Floats) -> Conic | None:
    """The conic form in w and b + origin·w, if their shapes go with the origin."""
    conic, w, b = far.conic, far.columns.get(weights), far.columns.get(intercept)
    if w is None or b is None or w.shape[:1] != origin.shape or w.size != len(w) * b.size:
        return None
    used = np.flatnonzero(origin)
    parts = w.reshape(len(w), -1)[used], b.reshape(1, -1), origin[used, None]
    columns, rows, centre = np.broadcast_arrays(*parts)
    present, size = (columns >= 0) & (rows >= 0), len(conic.q)
    shift = sp.csc_array((centre[present], (rows[present], columns[present])), (size, size))
    T = sp.eye_array(size, format="csc") - shift
    return Conic(T.T @ conic.P @ T, conic.q @ T, conic.r, conic.A @ T, conic.b, conic.cones)


def _same_problem(ours: Conic, far: Compiled, near: Compiled) -> bool:
    """Whether ``far``, in the variables that make it ``ours``, is ``near`` to rounding."""
    layouts = [(c.rows, c.conic.cones, c.conic.A.shape, list(c.columns)) for c in (far, near)]
    if layouts[0] != layouts[1]:
        return False
    theirs, stated = near.conic, far.conic
    matrices = [(ours.A, theirs.A, stated.A), (ours.P, theirs.P, stated.P)]
    vectors: Any = [(ours.q, theirs.q, stated.q), (ours.b, theirs.b, 0), (ours.r, theirs.r, 0)]
    return (
        all(np.array_equal(far.columns[name], near.columns[name]) for name in far.columns)
        and all((abs(a - b) - 4 * EPS * abs(c)).data.max(initial=0) <= 0 for a, b, c in matrices)
        and all(np.all(np.abs(a - b) <= 4 * EPS * np.abs(c)) for a, b, c in vectors)
    )


def _plus_product(value: Any, origin: Floats, slope: Floats) -> Floats:
    """value + origin·slope, with a single rounding."""
    used = np.flatnonzero(origin)
    factors, columns = list(map(Fraction, origin[used])), np.reshape(slope[used], (len(used), -1)).T
    if not (np.isfinite(value).all() and np.isfinite(columns).all()):
        return np.asarray(value + origin @ slope)
    sums = [
        float(sum(map(mul, factors, map(Fraction, column)), Fraction(start)))
        for start, column in zip(np.ravel(value), columns, strict=True)
    ]
    return np.reshape(sums, np.shape(value))
