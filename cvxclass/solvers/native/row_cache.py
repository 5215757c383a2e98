"""Rows of the kernel matrix in float32, kept within a memory limit for as long as they are used."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.base import PARALLEL_WORK
from cvxclass.kernels.spaces import FeatureSpace, Space
from cvxclass.kernels.standard import FAR, RBF
from cvxclass.solvers.native import smo

#: Points of this many values fit the processor's cache, so SMO can compute rows as it visits them.
CACHED_VALUES = 100_000


class RowCache:
    """Single-precision products with one space's kernel. Problems on the same rows can share it."""

    def __init__(self, space: Space, megabytes: float) -> None:
        n = len(space)
        self.space, self.kernel = space, space.kernel
        self.points = dataclasses.replace(space.points, compiled=True)
        # Rows many kernel widths from the origin need float64 to tell their distances.
        near = self.points.norms is None or self.points.norms.mean() < 1e4
        # The products of huge monomials would overflow float32.
        huge = isinstance(space, FeatureSpace) and space.extent.max() > 1e15
        if self.kernel.arithmetic and near and not huge:
            self.points = self.points.single()
        # With coordinates, a whole update through w costs no more than computing one row.
        self.direct = isinstance(space, FeatureSpace)
        self.table = space.points.table if space.tabular else None
        #: Whether a kernel value costs much more to compute than to store.
        self.expensive = not space.tabular and (
            self.points.width > 100 or not self.kernel.arithmetic
        )
        capacity = 0 if self.direct or space.tabular else min(n, int(megabytes * 2**20 / (4 * n)))
        self.slot_of = np.full(n, -1, np.intp)
        self.row_in = np.full(capacity, -1, np.intp)
        self.last_used, self.clock = np.zeros(capacity, np.intp), 0

    @cached_property
    def store(self) -> Floats:
        # The operating system provides these pages only as they are written.
        return np.empty((len(self.row_in), len(self.space)), np.float32)

    def block(self, rows: Indices) -> Floats:
        """The Gram matrix of some rows."""
        slots, table = self.slot_of[rows], self.table
        points = (
            self.points if np.array_equal(rows, np.arange(len(self.space))) else self.points[rows]
        )
        slots, columns = (slots, rows) if table is None else (points.values, points.values.copy())
        known, unknown = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        if not len(known) or (table is None and self.kernel.arithmetic):
            return self.kernel.matrix(points, points).astype(np.float32, copy=False)
        block = np.empty((len(rows), len(rows)), np.float32)
        source = self.store if table is None else table
        smo.gather(source, slots[known], columns, block, known)
        if len(unknown):
            block[unknown] = self.kernel.matrix(points[unknown], points)
        return block

    def gaussian(self, rows: Indices) -> tuple[Floats, float, Floats] | None:
        """What ``gaussian_row`` needs for these rows' Gram matrix, if it suits them."""
        kernel, values = self.kernel, self.points.values
        if type(kernel) is not RBF or sp.issparse(values) or values.dtype != np.float32:
            return None
        if len(rows) * self.points.width > CACHED_VALUES or self.points.norms[rows].max() > 8 * FAR:
            return None
        return values[rows].T.copy(), 2.0 * kernel.gamma, self.points.norms[rows]

    def subtract(self, rows: Indices, change: Floats, residual: Floats, free: Any) -> None:
        """residual -= change @ K[rows]. The rows marked ``free`` are likely to move again."""
        if self.direct:
            Z = self.space.points.values
            residual -= Z @ (change @ Z[rows])
            return
        if self.table is not None:
            effect, places = np.zeros(len(self.table)), self.points.values
            smo.subtract_rows(self.table, places[rows], change, effect, 0, len(effect))
            residual += effect[places]
            return
        self.clock += 1
        slots = self.slot_of[rows]
        known = slots >= 0
        old_slots, old_change = slots[known], change[known]
        self.last_used[old_slots] = self.clock
        reused = free | self.expensive
        new = np.concatenate([np.flatnonzero(~known & mark) for mark in (reused, ~reused)])
        new_slots = self._claim(rows[~known & reused])
        # Fresh memory is slow to touch, so slots that are probably done with go first next time.
        self.last_used[slots[known & ~reused]] = -1
        points, new_change = self.points[rows[new]], change[new].astype(np.float32)
        store = self.store  # Allocated before the threads start.

        def update(columns: slice) -> None:
            smo.subtract_rows(store, old_slots, old_change, residual, columns.start, columns.stop)
            if not len(new):
                return
            width = max(2048 if points.width > 100 else 256, 200_000 // len(new))
            for span in threads.spans(columns.stop - columns.start, width):
                threads.stop_if_abandoned()
                span = slice(columns.start + span.start, columns.start + span.stop)
                tile = self.kernel.tile(points, self.points[span])
                residual[span] -= new_change @ tile
                store[new_slots, span] = tile[: len(new_slots)]

        work = len(residual) * (len(new) * (points.width + 40) + 8 * len(rows))
        threads.each(
            update, threads.shares(len(residual), self.kernel.arithmetic and work > PARALLEL_WORK)
        )

    def _claim(self, rows: Indices) -> Indices:
        """Slots for as many of the rows as fit, taken from those unused for longest."""
        slots = np.argsort(self.last_used, kind="stable")[: len(rows)]
        slots = slots[self.last_used[slots] < self.clock]
        evicted = self.row_in[slots]
        self.slot_of[evicted[evicted >= 0]] = -1
        self.row_in[slots], self.last_used[slots] = rows[: len(slots)], self.clock
        self.slot_of[rows[: len(slots)]] = slots
        return slots
