"""The one pass over the rows, which gives the classes' means and their scatter about them.

Rows are taken class by class, in blocks that stay in the cache. Each class is measured from a point
near its own mean, so no large sums are ever subtracted.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import LARGEST_VALUE, Floats, Indices, Matrix, as_matrix, dense

#: How many rows of a class place the point from which it is measured.
SAMPLE = 256


@np.errstate(all="ignore")
def accumulate(
    X: Matrix, labels: Indices, weight: Floats, per_class: bool = False, diagonal: bool = False
) -> tuple[Floats, Floats, Floats]:
    """The class means as centres + drifts, and the scatters: the pool's, or each class's.

    NaN and infinity show in the sums, which saves a pass to look for them.
    """
    if diagonal and sp.issparse(X):
        return _sparse_diagonal(as_matrix(X), labels, weight)
    counts, d, weighted = np.bincount(labels, weight), X.shape[1], (weight != 1).any()
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    order = order[weight[order] > 0] if weighted else order
    members = np.split(order, np.searchsorted(labels[order], np.arange(1, len(counts))))
    centres = np.array([_near_mean(X, rows, weight, weighted) for rows in members])
    shape = (d,) if diagonal else (d, d)
    height = max(131_072 // d, 256 if diagonal else min(4 * d, 4096))
    pieces = [rows[span] for rows in members for span in threads.spans(len(rows), height)]

    def add_up(lane: slice) -> tuple[Floats, dict[int, Floats]]:
        sums, scatters = np.zeros_like(centres), defaultdict[int, Floats](lambda: np.zeros(shape))
        runs, waiting, own = [], 0, pieces[lane]
        for rows in own:
            threads.stop_if_abandoned()
            label, w, waiting = labels[rows[0]], weight[rows], waiting + len(rows)
            run = _centred(X, rows, centres[label])
            sums[label] += w @ run
            runs.append(np.sqrt(w)[:, None] * run if weighted else run)
            # Small classes that are pooled share one product.
            if per_class or 2 * waiting >= height or rows is own[-1]:
                _add_square(scatters[label * per_class], np.vstack(runs) if runs[1:] else runs[0])
                runs, waiting = [], 0
        return sums, scatters

    lanes = threads.each(add_up, threads.shares(len(pieces), len(order) > 2 * height))
    drifts = sum(sums for sums, _ in lanes) / counts[:, None]
    excess = (np.sqrt(counts)[:, None] * drifts).reshape(len(counts) if per_class else 1, -1, d)
    scatters = np.zeros((len(excess), *shape))
    for k, rows in enumerate(excess):
        _add_square(scatters[k], rows)
        np.subtract(sum(own.pop(k, 0) for _, own in lanes), scatters[k], out=scatters[k])
    size = np.abs(centres).max() + np.sqrt(scatters.max())
    if len(order) < len(labels) or not size < LARGEST_VALUE:
        as_matrix(X)
    return centres, drifts, scatters


def _near_mean(X: Matrix, rows: Indices, weight: Floats, weighted: bool) -> Floats:
    """The mean of a sample of the rows. It is exact in a feature that is constant among them."""
    step = -(-len(rows) // SAMPLE)
    rows = np.sort(rows[np.argsort(-weight[rows])[:SAMPLE]]) if weighted else rows[::step]
    first, w = dense(X[rows[:1]])[0], weight[rows]
    return first + w @ _centred(X, rows, first) / w.sum()


def _centred(X: Matrix, rows: Indices, centre: Floats) -> Floats:
    """Some rows, given in ascending order, less the centre."""
    if not sp.issparse(X) and rows[-1] - rows[0] == len(rows) - 1:
        return X[rows[0] : rows[-1] + 1] - centre
    block = X[rows].toarray() if sp.issparse(X) else X.take(rows, axis=0)
    block -= centre
    return block


def _add_square(total: Floats, rows: Floats) -> None:
    """Add rows'rows to the total, or its diagonal."""
    if total.ndim == 1:
        total += np.einsum("ij,ij->j", rows, rows)
    # Images and indicators have many columns that are constant in a class, and add nothing.
    elif min(rows.shape) > 256 and not rows[0].all() and (used := rows.any(axis=0)).mean() < 0.9:
        rows = rows.take(columns := np.flatnonzero(used), axis=1)
        total[np.ix_(columns, columns)] += rows.T @ rows
    else:
        total += rows.T @ rows


def _sparse_diagonal(X: Matrix, labels: Indices, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The same for the pool's diagonal, at a cost set by the stored entries."""
    counts, entries, d = np.bincount(labels, weight)[:, None], X.tocoo(), X.shape[1]
    w, cells = weight[entries.row], labels[entries.row] * d + entries.col

    def total(values: Any) -> Floats:
        return np.bincount(cells, values, len(counts) * d).astype(float).reshape(-1, d)

    # The weight of the zeros is a difference, so it is set to exactly 0 where there are none.
    has_zeros = total(w > 0) < np.bincount(labels, weight > 0)[:, None]
    zeros = np.maximum(counts - total(w), 0) * has_zeros
    means = total(w * entries.data) / counts
    means += (total(w * (entries.data - means.flat[cells])) - zeros * means) / counts
    scatters = total(w * (entries.data - means.flat[cells]) ** 2) + zeros * means**2
    return means, np.zeros((len(means), 1)), scatters.sum(axis=0, keepdims=True)
