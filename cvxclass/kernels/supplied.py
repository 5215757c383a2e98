"""Kernels whose values come from the user: a matrix or a function."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import MAX_DENSE_ENTRIES, Floats, as_matrix, as_objects, dense
from cvxclass.core.errors import TooLarge
from cvxclass.kernels.base import Clipped, Kernel, Points
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class Precomputed(Kernel):
    """X is the N x N Gram matrix. To predict, pass each new point's N kernel values as a row."""

    def validate_inputs(self, X: Any, copy: bool = False) -> Floats:
        if sp.issparse(X) and math.prod(X.shape) > MAX_DENSE_ENTRIES:
            raise TooLarge(
                f"A sparse Gram matrix is made dense, and one of shape {X.shape} is past the limit "
                f"of {MAX_DENSE_ENTRIES:,} entries. Pass the features and a kernel object instead."
            )
        # The dtype is kept because it says how much indefiniteness rounding can explain.
        return as_matrix(dense(X), copy=copy, keep_float32=True)

    def __call__(self, A: Any, B: Any = None) -> Floats:
        return self.validate_inputs(A, copy=True)

    def place(self, X: Floats, origin: Floats | None = None) -> Points:
        return Points(np.arange(len(X)), table=X)

    def tile(self, A: Points, B: Points) -> Floats:
        columns = B.values
        if len(columns) > 1 and (np.diff(columns) == 1).all():
            # Copying stretches of rows is many times quicker than picking out entries.
            return A.table[A.values, columns[0] : columns[-1] + 1]
        if 10 * len(columns) < A.table.shape[1]:
            return A.table[np.ix_(A.values, columns)]
        block = np.empty((len(A), len(B)), A.table.dtype)
        for span in threads.spans(len(A), 32):
            block[span] = A.table[A.values[span]].take(columns, axis=1)
        return block

    def diagonal(self, points: Points) -> Floats:
        return points.table[points.values, points.values].astype(float)


@dataclass(repr=False)
class KernelFunction(Kernel):
    """A function k(A, B) that returns the len(A) x len(B) matrix of kernel values.

    Samples can be anything that the function understands, such as strings. A bare function passed
    as ``kernel=`` is wrapped in this class; use it directly to set ``assume_psd`` or to clip.
    """

    function: Callable[[Any, Any], Any]

    def validate_inputs(self, X: Any, copy: bool = False) -> Any:
        return as_objects(X, copy=copy)

    def evaluate(self, A: Any, B: Any) -> Any:
        return self.function(A, B)

    def __repr__(self) -> str:
        return f"KernelFunction({getattr(self.function, '__name__', type(self.function).__name__)})"


def as_kernel(kernel: Any) -> Kernel:
    """What a user passed as ``kernel=``, as a Kernel. None means linear."""
    if isinstance(kernel, Kernel):
        return kernel
    if kernel is None:
        return Linear()
    if callable(kernel) and not isinstance(kernel, type):
        return KernelFunction(kernel)
    raise ValueError(
        "kernel must be an object such as cc.Linear(), cc.RBF(gamma=0.5), cc.Polynomial(degree=2) "
        f"or cc.Precomputed(), or a function k(A, B), not {reprlib.repr(kernel)}."
    )


def is_precomputed(kernel: Any) -> bool:
    """Whether the inputs of this kernel are its own values."""
    return isinstance(kernel.kernel if isinstance(kernel, Clipped) else kernel, Precomputed)
