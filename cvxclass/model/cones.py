"""The cones of a conic form, and how far a vector lies outside them or their duals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices


@dataclass(frozen=True)
class ConeProduct:
    """A product of cones, in the order and under the names that CVXPY gives to Clarabel."""

    zero: int
    nonneg: int
    soc: tuple[int, ...] = ()
    psd: tuple[int, ...] = ()
    exp: int = 0
    p3d: tuple[float, ...] = ()
    pnd: tuple[Any, ...] = ()

    @property
    def linear(self) -> int:
        """The number of rows, all at the top, that are plain equalities and inequalities."""
        return self.zero + self.nonneg

    @property
    def polyhedral(self) -> bool:
        return not (self.soc or self.psd or self.exp or self.p3d or self.pnd)

    def nonlinear(self) -> Iterator[tuple[str, Indices, Any]]:
        """Each batch of like cones: its kind, a line of row numbers per cone, and its parameter."""
        if self.polyhedral:
            return
        start = self.linear
        ends = start + np.cumsum(self.soc, dtype=int)
        for size in sorted(set(self.soc)):
            yield "soc", ends[np.equal(self.soc, size)][:, None] + np.arange(-size, 0), None
        start += sum(self.soc)
        batches = [("psd", 1, side * (side + 1) // 2, side) for side in self.psd]
        rest: list[Any] = [("exp", self.exp, 3, None)]
        rest += [("power", len(self.p3d), 3, np.c_[self.p3d, np.subtract(1, self.p3d)])]
        rest += [("power", 1, len(powers) + 1, np.array([powers])) for powers in self.pnd]
        for kind, count, size, parameter in batches + rest:
            if count:
                yield kind, start + np.arange(count * size).reshape(count, size), parameter
            start += count * size

    @cached_property
    def _batches(self) -> list[Indices]:
        return [rows for _, rows, _ in self.nonlinear()]

    def shared(self, values: Floats) -> Floats:
        """The values, with each nonlinear cone's rows all given the largest among them."""
        values = values.copy()
        for rows in self._batches:
            values[rows] = values[rows].max(axis=1, keepdims=True)
        return values

    def violation(self, v: Floats, *, dual: bool = False) -> Floats:
        """For each row, a change of one entry (or eigenvalue) that puts v in that row's cone."""
        found = np.maximum(-v, 0)
        found[: self.zero] = 0 if dual else np.abs(v[: self.zero])
        for kind, rows, parameter in self.nonlinear():
            part = v[rows]
            if kind == "soc":
                excess = np.linalg.norm(part[:, 1:], axis=1) - part[:, 0]
            elif kind == "psd":
                matrix = (unpacking(parameter) @ part[0]).reshape(parameter, parameter)
                excess = -np.linalg.eigvalsh(matrix)[:1]
            elif kind == "exp":
                x, y, z = part.T
                excess = _outside_exp(-y, -x, np.e * z) if dual else _outside_exp(x, y, z)
            else:
                base = part[:, :-1] / parameter if dual else part[:, :-1]
                mean = np.prod(np.maximum(base, 0) ** parameter, axis=1)
                excess = np.maximum(np.abs(part[:, -1]) - mean, -base.min(axis=1))
            found[rows] = np.maximum(excess, 0)[:, None]
        return found


def _outside_exp(x: Floats, y: Floats, z: Floats) -> Floats:
    """A bound on the distance to the closure of y exp(x/y) ≤ z, y > 0."""
    to_face = np.maximum(x, 0) + np.abs(y) + np.maximum(-z, 0)
    with np.errstate(all="ignore"):
        by_z, by_x = y * np.exp(x / y) - z, x - y * (np.log(z) - np.log(y))
    return np.fmin(to_face, np.where(y > 0, np.fmin(by_z, by_x), np.inf))


def unpacking(side: int) -> Any:
    """The matrix that turns a scaled upper triangle into all entries of its symmetric matrix."""
    i, j = np.indices((side, side)).reshape(2, -1)
    low, high = np.minimum(i, j), np.maximum(i, j)
    packed = high * (high + 1) // 2 + low
    return sp.csr_array((np.where(i == j, 1, 0.5**0.5), (np.arange(side**2), packed)))
