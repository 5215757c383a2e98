"""The one pass over the rows.

Rows are taken class by class, in blocks that stay in the cache. Each run of one class is measured
from a point near its own mean, so no large sums are ever subtracted.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import LARGEST_VALUE, Floats, Indices, Matrix, as_matrix, dense


class Run(NamedTuple):
    """Rows of one class, measured from the pivot plus ``shift``. Their mean is then ``drift``."""

    label: int
    weight: float
    shift: Floats
    drift: Floats


def accumulate(
    X: Matrix, labels: Indices, weight: Floats, per_class: bool = False, diagonal: bool = False
) -> tuple[Floats, Floats, Floats, Floats]:
    """Counts, overall mean, class means relative to it, and scatters: the pool's or each class's.

    NaN and infinity show in the sums, which saves a pass to look for them.
    """
    counts, d = np.bincount(labels, weight).astype(float), X.shape[1]
    k, weighted = len(counts), bool((weight != 1).any())
    order = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
    order = order[weight[order] > 0] if weighted else order
    starts = np.searchsorted(labels[order], np.arange(k))
    # Measured from one of its own rows, a feature that is constant in a class is exactly zero.
    pivots = dense(X[order[starts]])

    def summarise(blocks: list[slice]) -> _Sums:
        sums = _Sums(pivots, per_class, diagonal)
        for span in blocks:
            threads.stop_if_abandoned()
            rows = order[span]
            inner = starts[(starts > span.start) & (starts < span.stop)] - span.start
            sums.add(X, rows, labels[rows[[0, *inner]]], inner, weight[rows] if weighted else None)
        return sums

    blocks = threads.spans(len(order), max(131_072 // d, 256 if diagonal else min(4 * d, 4096)))
    lanes = threads.spans(len(blocks), max(-(-len(blocks) // threads.available()), 2))
    with np.errstate(all="ignore"):
        parts = threads.each(summarise, [blocks[lane] for lane in lanes])
        means, scatters = _merge(parts, counts)
        sizes = [np.abs(pivots).max(), np.sqrt(scatters.max()), np.abs(means).max()]
    if len(order) < len(labels) or not np.max(sizes) < LARGEST_VALUE:
        as_matrix(X)
    origin = pivots[0] + counts @ (pivots - pivots[0] + means) / counts.sum()
    return counts, origin, pivots - origin + means, scatters


def accumulate_sparse_diagonal(
    X: Matrix, labels: Indices, weight: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """What ``accumulate`` gives with ``diagonal``, at a cost set by the stored entries."""
    counts, d = np.bincount(labels, weight).astype(float), X.shape[1]
    entries, k = as_matrix(X).tocoo(), len(counts)
    w, cells = weight[entries.row], labels[entries.row] * d + entries.col

    def total(values: Any) -> Floats:
        return np.bincount(cells, values, k * d).astype(float).reshape(k, d)

    # The weight of the zeros is a difference, so it is set to exactly 0 where there are none.
    has_zeros = total(w > 0) < np.bincount(labels, weight > 0)[:, None]
    zeros = np.maximum(counts[:, None] - total(w), 0) * has_zeros
    means = total(w * entries.data) / counts[:, None]
    means += (total(w * (entries.data - means.flat[cells])) - zeros * means) / counts[:, None]
    scatters = total(w * (entries.data - means.flat[cells]) ** 2) + zeros * means**2
    origin = means[0] + counts @ (means - means[0]) / counts.sum()
    return counts, origin, means - origin, scatters.sum(axis=0, keepdims=True)


@dataclass
class _Sums:
    """What one thread has added up."""

    pivots: Floats
    per_class: bool
    diagonal: bool
    scatters: dict[int, Floats] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)

    def product(self, rows: Floats) -> Floats:
        return np.einsum("ij,ij->j", rows, rows) if self.diagonal else rows.T @ rows

    def add(self, X: Matrix, rows: Indices, labels: Indices, cuts: Indices, weight: Any) -> None:
        """Add some rows, whose class changes at each of the ``cuts``."""
        if sp.issparse(X):
            source = block = X[rows].toarray()
        elif not len(cuts) and rows[-1] - rows[0] == len(rows) - 1:
            source = X[rows[0] : rows[-1] + 1]
            block = np.empty_like(source)
        else:
            source = block = X.take(rows, axis=0)
        for label, (start, stop) in zip(labels, pairwise([0, *cuts, len(rows)]), strict=True):
            part = slice(start, stop)
            self._centre(source[part], block[part], label, None if weight is None else weight[part])
            if self.per_class:
                self._add_product(label, block[part], self.runs[-1].drift)
        if not self.per_class:
            self._add_product(0, block, self.runs[-1].drift)

    def _centre(self, source: Floats, run: Floats, label: int, weight: Any) -> None:
        # The mean of every 16th row is within 4 standard deviations of the mean, whatever the rows.
        pivot, step = self.pivots[label], 16 if weight is None and len(run) > 64 else 1
        w = np.ones(len(run)) if weight is None else weight
        near = pivot + w[::step] @ (source[::step] - pivot) / w[::step].sum()
        np.subtract(source, near, out=run)
        self.runs.append(Run(label, w.sum(), near - pivot, w @ run / w.sum()))
        if weight is not None:
            run *= np.sqrt(w)[:, None]

    def _add_product(self, label: int, rows: Floats, drift: Floats) -> None:
        d = rows.shape[1]
        if label not in self.scatters:
            self.scatters[label] = np.zeros(d if self.diagonal else (d, d))
        # Images and indicators have many columns that are constant in a class, and add nothing.
        if not self.diagonal and min(rows.shape) > 256 and np.count_nonzero(drift) < 0.9 * d:
            used, unsure = drift != 0, np.flatnonzero(drift == 0)
            used[unsure] = rows.take(unsure, axis=1).any(axis=0)
            columns = np.flatnonzero(used)
            product = self.product(rows.take(columns, axis=1))
            self.scatters[label][np.ix_(columns, columns)] += product
        else:
            self.scatters[label] += self.product(rows)


def _merge(parts: list[_Sums], counts: Floats) -> tuple[Floats, Floats]:
    """The class means relative to the pivots, and the scatters about them."""
    first, runs = parts[0], [run for part in parts for run in part.runs]
    labels, weights, shifts, drifts = map(np.array, zip(*runs, strict=True))
    starts, root = np.searchsorted(labels, np.arange(len(counts))), np.sqrt(weights)[:, None]
    means = np.add.reduceat(weights[:, None] * (shifts + drifts), starts) / counts[:, None]
    spread, excess = root * (shifts + drifts - means[labels]), root * drifts
    groups = list(pairwise([*starts, None])) if first.per_class else [(0, None)]
    scatters = np.empty((len(groups), *first.scatters[0].shape))
    for label, (start, stop) in enumerate(groups):
        scatters[label] = first.product(spread[start:stop])
        scatters[label] -= first.product(excess[start:stop])
        for part in parts:
            if label in part.scatters:
                scatters[label] += part.scatters.pop(label)
    return means, scatters
