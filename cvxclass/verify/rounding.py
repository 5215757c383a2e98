"""Products with the data, each with the rounding error to expect in it.

A sum of m terms is given the error ε (2 + √m / 8) Σ |term|. That is an estimate for independent
roundings, not a worst case. Columns of c and W belong to different scores or problems.
"""

from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace, summation_error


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
    """Z′c and its error. A cruder bound saves a pass over Z, where that is below ``negligible``."""
    error = np.outer(space.extent, 2 * summation_error(len(c)) * np.abs(c).sum(axis=0))
    if (error <= negligible).all():
        total = space.Z.T @ c
    else:
        total, error = np.stack([space.combine(column) for column in c.T], axis=-1)
    if (shift := centre_error(space)) is not None:
        error = error + np.outer(shift, np.linalg.norm(c, axis=0))
    return total, error


def product_error(space: KernelSpace, c: Floats) -> Floats:
    """The error in each entry of K c."""
    # |K(x, z)| is at most the product of the two lengths.
    length = np.sqrt(space.diagonal)[:, None]
    size = np.abs(c) * length
    summing = summation_error((c != 0).sum(axis=0)) * size.sum(axis=0)
    # The errors of the entries are independent, so they add in squares.
    entries = EPS * space.error_growth[:, None] * np.linalg.norm(size, axis=0)
    return length * (summing + entries) + space.entry_error * np.abs(c).sum(axis=0)
