"""Products with the data, each with the rounding error to expect in it.

A sum of m terms is given the error ε (2 + √m / 8) Σ |term|. That is an estimate for independent
roundings, not a worst case.
"""

import copy
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats, dense, squared_norms
from cvxclass.core.blocks import Blocks
from cvxclass.core.errors import NotCertified
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace, Space, summation_error
from cvxclass.kernels.standard import RBF, Polynomial

#: A product this many rounding errors from the plain formula's is a fault, not rounding.
FAULT = 1e3


def absolute(A: Any) -> Any:
    """|A|. SciPy's own would check a sparse matrix's indices again, which costs more."""
    if isinstance(A, np.ndarray):
        return np.abs(A)
    A = copy.copy(A)
    A.data = np.abs(A.data)
    return A


class RoundedMatrix:
    """A dense or CSR matrix on its ``columns``. A small one is held dense, as is an intercept's."""

    def __init__(self, A: Any) -> None:
        self.entries, self.columns, (height, width) = A.size, slice(None), A.shape
        if isinstance(A, np.ndarray) or height * width <= 4096:
            A = dense(A)
        elif width - (first := A.indices.min(initial=width)) <= 4:
            self.columns, A = slice(first, None), A @ np.eye(width, width - first, -first)
        self.A, self.size = A, absolute(A)

    def error_at(self, z: Floats) -> Floats:
        """The error in each entry of A z, less that of adding it to something else."""
        unit = summation_error(self.entries / self.A.shape[0]) - EPS
        return self.size.dot(unit * np.abs(z[self.columns]))

    def combine(self, u: Floats) -> tuple[Floats, Floats]:
        """A′u on the ``columns``, and its error."""
        # Equal multipliers would all round the same way. The leading parts add exactly.
        A, grid = self.A.T, 4 * (size := np.abs(u)).sum()
        leading, unit = (u + grid) - grid, 4 * summation_error(min(len(u), self.entries))
        return A @ leading + A @ (u - leading), unit * (size @ self.size)


def centre_error(space: Any) -> Floats | None:
    """The rounding of each monomial at the centre, which the centred coordinates do not show."""
    if not isinstance(space, FeatureSpace) or space.lift is None or space.centre is None:
        return None
    return EPS * space.lift.degree * np.abs(space.centre)


def score_error(space: FeatureSpace, w: Floats) -> Floats:
    """The error in each entry of Z w."""
    # A monomial has been rounded once for each of its factors.
    error = space.value_error(w) * (1 if space.lift is None else 1 + space.lift.degree / 4)
    return error if (shift := centre_error(space)) is None else error + shift @ np.abs(w)


def combination(space: FeatureSpace, c: Floats, negligible: Any = 0.0) -> tuple[Floats, Floats]:
    """Z′c and its error, for each column of c.

    A cruder bound on the error saves a pass over Z, and is used if it is below ``negligible``.
    """
    error = np.outer(space.extent, 2 * summation_error(len(c)) * np.abs(c).sum(axis=0))
    if (error <= negligible).all():
        total = space.Z.T @ c
    else:
        total, error = np.stack([space.combine(column) for column in c.T], axis=-1)
    if (shift := centre_error(space)) is not None:
        error = error + np.outer(shift, np.linalg.norm(c, axis=0))
    return total, error


def product_error(space: Space, c: Floats, blocks: Blocks, diagonal: Floats, growth: Any) -> Floats:
    """The error in each entry of K c. ``growth`` is that of a row's kernel values, in ε."""
    # |K(x, z)| is at most the product of the two lengths.
    length = np.sqrt(diagonal)
    size = np.abs(c) * length
    summing = summation_error(blocks.sum(c != 0)) * blocks.sum(size)
    # The errors of the entries are independent, so they add in squares.
    entries = EPS * np.sqrt(blocks.sum(size * size))
    error = length * (blocks.spread(summing) + growth * blocks.spread(entries))
    if isinstance(space, KernelSpace) and space.entry_error:
        error += space.entry_error * blocks.spread(blocks.sum(np.abs(c)))
    return error


def spot_check(space: Space, rows: Any, c: Floats, product: Floats, error: Floats) -> None:
    """Raise unless K c on these rows agrees with the plain formula, where c is largest."""
    kernel = space.kernel
    if not isinstance(kernel, RBF | Polynomial):
        return
    X, k = space.points.values, int(np.abs(c).argmax())
    gamma, allowed = float(kernel.gamma), error[k]
    inner = gamma * (X @ dense(X[rows[k] : rows[k] + 1]).ravel())[rows]
    if type(kernel) is RBF:
        sizes = gamma * squared_norms(X)[rows]
        sizes += sizes[k]
        # The plain formula loses digits on rows that lie far from the origin.
        values = np.exp(np.minimum(2 * inner - sizes, 0))
        allowed += EPS * (sizes @ np.abs(c))
    elif type(kernel) is Polynomial:
        values = (inner + float(kernel.coef0)) ** kernel.degree
    else:
        return
    if abs((plain := values @ c) - product[k]) > FAULT * allowed:
        raise NotCertified(
            f"The fast code for {kernel!r} gives {product[k]:.17g} for a sum over rows, where "
            f"NumPy gives {plain:.17g}. This is a fault in cvxclass: please report it. Meanwhile, "
            "pass the Gram matrix with kernel=cc.Precomputed()."
        )
