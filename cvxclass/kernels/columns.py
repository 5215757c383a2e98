"""Reductions down the columns of a matrix of coordinates, dense or sparse."""

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, Matrix, dense


def sum_without_rounding(Z: Matrix, c: Floats, pieces: list[Indices], size: Floats) -> Floats:
    """Z'c over some pieces of the rows, where ``size`` is |Z|'|c|. Only the products are rounded.

    Each is split into a multiple of a coarse unit and a remainder. The multiples add exactly, and
    the remainders are too small for their rounding to count.
    """
    coarse, (multiples, remainders) = np.ldexp(4.0, np.frexp(size)[1]), np.zeros((2, len(size)))
    for rows in pieces:
        block = sp.coo_array(Z[rows])
        terms, shift = c[rows][block.row] * block.data, coarse[block.col]
        leading = (terms + shift) - shift
        np.add.at(multiples, block.col, leading)
        np.add.at(remainders, block.col, terms - leading)
    return multiples + remainders


def column_ranges(Z: Matrix) -> tuple[Floats, Floats]:
    """The least and the greatest entry of each column."""
    if sp.issparse(Z):
        columns = Z.tocsc()
        return dense(columns.min(axis=0)).ravel(), dense(columns.max(axis=0)).ravel()
    n, d = Z.shape
    # NumPy reduces long rows far faster than many short ones, so rows are laid side by side.
    abreast = max(1, min(2048 // d, n // 16))
    folded, rest = Z[: n - n % abreast].reshape(-1, abreast * d), Z[n - n % abreast :]
    low = np.vstack([folded.min(axis=0).reshape(-1, d), rest]).min(axis=0)
    return low, np.vstack([folded.max(axis=0).reshape(-1, d), rest]).max(axis=0)
