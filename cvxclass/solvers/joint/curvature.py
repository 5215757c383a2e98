"""A loss's share A′G″A of the Hessian at one point: its products, and rows that approximate it.

A piece of a maximum or of a log-sum-exp is approximated by  Σⱼ G″ⱼⱼ (eⱼ − e₀)(eⱼ − e₀)′,  where 0
is its largest share. That has the same null space, and is exact if only two entries are curved.
"""

from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.joint.factors import Rows
from cvxclass.solvers.joint.score_matrix import by_runs, part


class Curvature:
    """The pieces of a term whose curvature, times ‖x‖², is more than ``negligible``.

    On each piece G″ = diag(``diagonal``) + ``weight`` v v′, where v is its row of ``vector``.
    ``points``, if given, has a row x for each piece, whose entries are x·W up to a common shift.
    """

    def __init__(self, term: Screened, negligible: float, points: Any = None) -> None:
        envelope, A = term.envelope, term.rows
        weight, vector = envelope.outers[0] if envelope.outers else (np.zeros(len(A)),) * 2
        width = len(A) // len(weight)
        diagonal, vector = envelope.curvature.reshape(-1, width), vector.reshape(-1, width)
        traces = _traces(diagonal, weight, vector)
        lengths = A.lengths(width)
        used = np.flatnonzero(
            traces * lengths > min(negligible, 0.02 * traces @ lengths / len(traces))
        )
        if points is not None and len(used) > 0.8 * len(traces):
            used = slice(None)
        self.A, self.first, self.width = A, np.arange(0, len(A), width)[used], width
        self.diagonal, self.weight, self.vector = diagonal[used], weight[used], vector[used]
        self.slope, self.lengths = envelope.slope.reshape(-1, width), lengths[used]
        self.trace, self.points = float(traces.sum()), points
        #: How many rows the approximation has, at most.
        self.count = np.count_nonzero(self.diagonal != 0) - len(self.first) * (width > 1)
        if points is None:
            self.rows = A.take((self.first[:, None] + np.arange(width)).ravel())
            self.cost = 0.2 * self.rows.X.size * A.columns + 8 * len(self.rows)
        else:
            self.points = part(points, used) if isinstance(used, slice) else points[used]
            self.cost = 0.025 * points.dtype.itemsize * self.points.size * width + self.vector.size

    def add_product(self, total: Floats, z: Floats) -> None:
        """total += A′G″A z."""
        X, G = self.points, (self.diagonal, self.weight, self.vector)
        if X is None:
            t = self.rows.times(z)
            _curve(*G, t.reshape(-1, self.width))
            self.rows.add_combination(total, t)
            return
        size = float(np.abs(z).max()) or 1.0  # Keeps it within the range of float32.
        W = (z[: X.shape[1] * self.width] / size).reshape(-1, self.width).astype(X.dtype)

        def product(rows: slice) -> Floats:
            _curve(*(array[rows] for array in G), t := (some := part(X, rows)) @ W)
            return some.T @ t

        total[: W.size] += np.multiply(
            sum(by_runs(product, X, self.width)), size, dtype=float
        ).ravel()

    @cached_property
    def star(self) -> tuple[Floats, Any]:
        """Each entry's weight in the approximation, and the largest share of each piece."""
        weights = self.diagonal + self.weight[:, None] * self.vector**2
        centres = self.slope[self.first // self.width].argmax(axis=1)
        if self.width > 1:
            weights[np.arange(len(weights)), centres] = 0
        return weights, centres

    def sample(self, threshold: float) -> Rows:
        """The approximation's rows. Those of squared length under the threshold are sampled."""
        weights, centres = self.star
        floor, A = threshold / self.lengths[:, None], self.A
        # Multiples of the golden ratio fall evenly, and in no rhythm that the rows could share.
        lots = np.arange(weights.size).reshape(weights.shape) * 0.6180339887498949
        piece, entry = np.nonzero(weights > floor * (lots - np.floor(lots)))
        root = np.sqrt(np.maximum(weights[piece, entry], floor[piece, 0]))
        ends = [(self.first[piece] + entry, root), (self.first[piece] + centres[piece], -root)]
        classes, rest = np.zeros((len(piece), A.columns)), np.zeros((len(piece), A.D.shape[1]))
        owners = np.zeros(len(piece), np.intp)
        for rows, factor in ends[: 1 + (self.width > 1)]:
            _add_rows(A.S.indptr, A.S.indices, A.S.data, rows, factor, classes, owners)
            _add_rows(A.D.indptr, A.D.indices, A.D.data, rows, factor, rest, owners.copy())
        return Rows(A.X, A.origin[owners], classes, rest)


@compiled(fastmath=REORDER)
def _traces(diagonal: Floats, weight: Floats, vector: Floats) -> Floats:
    traces = np.empty(len(weight))
    for i in range(len(weight)):
        total = 0.0
        for j in range(vector.shape[1]):
            total += diagonal[i, j] + weight[i] * vector[i, j] * vector[i, j]
        traces[i] = total
    return traces


@compiled(fastmath=REORDER)
def _curve(diagonal: Floats, weight: Floats, vector: Floats, t: Floats) -> None:
    """t = G″t."""
    for i in range(len(t)):
        along = 0.0
        for j in range(t.shape[1]):
            along += vector[i, j] * t[i, j]
        along *= weight[i]
        for j in range(t.shape[1]):
            t[i, j] = diagonal[i, j] * t[i, j] + along * vector[i, j]


@compiled()
def _add_rows(
    starts: Any, columns: Any, values: Floats, rows: Any, factor: Floats, out: Floats, owners: Any
) -> None:
    """Add multiples of rows of a CSR matrix to ``out``, splitting each column as (owner, place)."""
    for r in range(len(rows)):
        for m in range(starts[rows[r]], starts[rows[r] + 1]):
            owners[r], place = divmod(columns[m], out.shape[1])
            out[r, place] += factor[r] * values[m]
