"""Coordinates for rows that are known only by their inner products."""

import numpy as np
from scipy.linalg import lapack

from cvxclass.core.arrays import EPS, Floats, Indices


def factorise(gram: Floats, *, rounds_by_row: bool, noise: float = 0.0) -> tuple[Floats, Indices]:
    """The pivoted Cholesky factor and its pivots. The matrix is overwritten.

    ``rounds_by_row`` says that an entry's error is in proportion to its own two rows' lengths. One
    long row then does not decide where the factor is cut off. ``noise`` is an error that any entry
    may have besides.
    """
    unit = np.ones(len(gram))
    if rounds_by_row:
        unit = np.ldexp(0.5, np.frexp(np.sqrt(np.abs(gram.diagonal())))[1])
        gram /= unit[:, None]
        gram /= unit
    cutoff = max(8 * EPS * gram.diagonal().max(), noise)
    # Rounding would otherwise set duplicate rows apart by the root of the cut-off.
    distinct, place = np.unique(_first_duplicates(gram, cutoff), return_inverse=True)
    if len(distinct) < len(gram):
        gram = gram[np.ix_(distinct, distinct)]
    lower, order, rank, _ = lapack.dpstrf(gram.T, tol=cutoff, lower=True, overwrite_a=True)
    factor = np.tril(lower[:, :rank]) if rank else np.zeros((len(gram), 1))
    return factor[np.argsort(order)[place]] * unit[:, None], distinct[order[:rank] - 1]


def _first_duplicates(gram: Floats, cutoff: float) -> Indices:
    """For each row, the first whose inner products are all the same to within the cut-off."""
    diagonal, first = gram.diagonal(), np.arange(len(gram))
    for row in range(1, len(gram)):
        close = np.flatnonzero(diagonal[:row] + diagonal[row] - 2 * gram[row, :row] <= 2 * cutoff)
        if len(close) and np.abs(gram[row] - gram[first[close[0]]]).max() <= cutoff:
            first[row] = first[close[0]]
    return first
