"""Decision functions: what is left of a solved problem when only prediction matters."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, Matrix
from cvxclass.kernels.base import Kernel, Points
from cvxclass.kernels.quadratic import QuadraticForm, quadratic_is_cheaper
from cvxclass.kernels.standard import Polynomial

# Inputs are transformed this many values at a time, which bounds the memory of prediction.
CHUNK_VALUES = 4_000_000


def shifted(X: Matrix, centre: Floats | None) -> Matrix:
    """X minus the centre. A sparse matrix fills only the columns that are shifted."""
    if centre is None:
        return X
    if sp.issparse(X):
        return sp.csr_array(X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None]))
    return X - centre


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = (φ(x) - centre)·w + offset, where φ is the identity or the ``lift``'s monomials.

    With a matrix w, f has a column per column of w.
    """

    w: Floats
    offset: Any
    centre: Floats | None = None
    lift: Polynomial | None = None

    @property
    def b(self) -> Any:
        """The intercept in the user's coordinates."""
        return self.offset if self.centre is None else self.offset - self.centre @ self.w

    def __call__(self, X: Matrix) -> Floats:
        if self.lift is None and self.centre is None:
            return X @ self.w + self.offset
        parts = (X[rows] for rows in threads.spans(X.shape[0], CHUNK_VALUES // len(self.w)))
        features = (self.lift.monomials(part) if self.lift else part for part in parts)
        return np.concatenate([shifted(Z, self.centre) @ self.w for Z in features]) + self.offset


@dataclass(frozen=True, eq=False)
class Anchors:
    """Training rows as a kernel sees them, ready to be compared with new points."""

    kernel: Kernel
    origin: Floats | None
    points: Points

    def place(self, X: Any) -> Points:
        """New validated inputs, prepared like the anchors."""
        return self.kernel.place(X, self.origin)


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σ c[k] K(x, anchors[columns[k]]) + b."""

    anchors: Anchors
    columns: Indices
    c: Floats
    b: Any

    @cached_property
    def support(self) -> Points:
        return self.anchors.points[self.columns]

    @cached_property
    def quadratic_form(self) -> QuadraticForm | None:
        """The explicit form of a degree-2 function, where that is the cheaper way to predict."""
        kernel, outputs = self.anchors.kernel, int(np.prod(self.c.shape[1:]))
        if not quadratic_is_cheaper(kernel, self.anchors.points, len(self.columns), outputs):
            return None
        return QuadraticForm(kernel, self.support.values, self.c)

    def on(self, points: Points) -> Floats:
        """f at inputs that the anchors have placed."""
        if self.quadratic_form is not None:
            return self.quadratic_form(points.values) + self.b
        return self.anchors.kernel.times(points, self.support, self.c) + self.b

    def __call__(self, X: Any) -> Floats:
        chunks = threads.spans(X.shape[0], max(CHUNK_VALUES // Points(X).width, 1024))
        return np.concatenate([self.on(self.anchors.place(X[rows])) for rows in chunks])

    def __reduce__(self) -> tuple[Any, ...]:
        return Expansion, (self.anchors, self.columns, self.c, self.b)


def compact(functions: Sequence[Any]) -> list[Any]:
    """The same functions, which share their anchors, holding only the rows that they use."""
    if not all(isinstance(f, Expansion) for f in functions):
        return list(functions)
    used = np.unique(np.concatenate([f.columns for f in functions]))
    anchors = functions[0].anchors
    anchors = dataclasses.replace(
        anchors, points=dataclasses.replace(anchors.points[used], table=None)
    )
    return [Expansion(anchors, np.searchsorted(used, f.columns), f.c, f.b) for f in functions]
