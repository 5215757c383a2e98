"""Rows without labels, as a feature space or as a Gram matrix."""

from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.errors import TooLarge
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.definiteness import symmetric
from cvxclass.kernels.spaces import MAX_TESTED_ROWS, FeatureSpace, KernelSpace, build_space
from cvxclass.kernels.supplied import as_kernel


def validated(X: Any, kernel: Any) -> tuple[Any, Kernel]:
    """A private copy of the rows in the form that the kernel accepts, and the kernel."""
    kernel = as_kernel(kernel)
    kernel.validate()
    return kernel.validate_inputs(X, copy=True), kernel


def space_of(inputs: Any, kernel: Kernel, centred: bool) -> FeatureSpace | KernelSpace:
    """The feature space of validated rows. An indefinite kernel has none, and raises."""
    return build_space(kernel, inputs, np.ones(inputs.shape[0]), centred)


def require_decomposable(order: int) -> None:
    """Refuse a matrix whose eigenvalues would take minutes."""
    if order > MAX_TESTED_ROWS:
        raise TooLarge(
            f"A Gram matrix of {order:,} rows is past the limit of {MAX_TESTED_ROWS:,} for "
            "eigenvalues. Use a sample of the rows."
        )


def gram_of(inputs: Any, kernel: Kernel) -> tuple[Floats, float]:
    """The Gram matrix, definite or not, and the machine epsilon of the values it came from."""
    require_decomposable(inputs.shape[0])
    given = kernel(inputs)
    return symmetric(given), float(np.finfo(given.dtype).eps)
