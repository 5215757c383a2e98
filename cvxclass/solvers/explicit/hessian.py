"""Newton steps by Cholesky's method:  (D + Σ A′ G″ A) step = −gradient,  for few variables.

The matrix only steers, so it may be approximate. A row's share is updated only when its curvature
has changed by much. Long rows are summed in float32, and many rows from a sample.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dtrsv, strsv
from scipy.linalg.lapack import dpotrf, spotrf

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.explicit.screening import EVERY_ROW, Screened

#: From this many variables on, the Hessian is most of the work.
LONG_ROWS = 48
#: A sample has at least this many rows for each variable.
SAMPLE = 4
#: A row's share is updated at the latest when its curvature has changed by this fraction.
STALEST = 0.2
#: The fractional parts of its multiples are even in [0, 1), with no period.
GOLDEN = 0.6180339887498949


class Scatter:
    """Σ heldₖ aₖ aₖ′ over a block's rows aₖ, where ``held`` follows their curvature."""

    def __init__(self, term: Screened, dtype: Any) -> None:
        self.term, matrix = term, term.block.matrix
        self.total = np.zeros((matrix.width,) * 2, dtype)
        self.near, self.held, self.updates = EVERY_ROW, np.zeros(len(matrix)), 0
        self.difference, self.lists = np.empty(len(matrix)), np.empty((2, len(matrix)), np.intp)
        #: The change in a row's curvature that is worth an update: more, the more that costs.
        self.stale = min(matrix.storage.cost / 3000, STALEST)
        # Summing this many rows takes about as long as the rest of a step.
        affordable = SAMPLE * matrix.width + 400 + 12 * len(matrix) / matrix.width
        self.sample_size = np.inf if matrix.storage.scatters_by_entry else affordable
        self.threshold = 0.0
        #: The largest diagonal since the last recount, which bounds the rounding in the sum.
        self.peak = np.zeros(matrix.width)

    def update(self) -> bool:
        """Follow the current curvature. Returns whether the sum has changed."""
        term, lists = self.term, self.lists
        dropped = term.near is not self.near and self._follow_screening()
        wanted = term.envelope.curvature
        crowd = 1.5 * self.sample_size
        if sampled := len(wanted) > crowd and np.count_nonzero(wanted != 0) > crowd:
            wanted = self._sampled(wanted)
        state = self.held, self.difference, lists
        stale = STALEST if sampled else self.stale
        rising, falling, count = _follow(wanted, 1 / term.scale, stale, *state)
        if sampled and 3 * (rising + falling) < count:
            self.sample_size *= 3  # The curvature has settled, so the sample is the larger error.
        self.updates += rising + falling
        if rising + falling > 0.8 * count or self.updates > 20 * count:
            self.held = wanted / term.scale
            self.recount()
        else:
            for some in lists[0, :rising], lists[1, :falling]:
                term.rows.add_scatter(self.total, some, self.difference)
        return dropped or rising + falling > 0

    def recount(self, dtype: Any = None) -> None:
        self.total = np.zeros(self.total.shape, dtype or self.total.dtype)
        self.term.rows.add_scatter(self.total, (self.held != 0).nonzero()[0], self.held)
        self.updates, self.peak[:] = 0, 0

    def _sampled(self, curvature: Floats) -> Floats:
        """An unbiased sample, in which long and curved rows are likelier to be chosen."""
        rows, scale = self.term.rows, self.term.scale
        threshold = float(curvature.dot(rows.influence)) / self.sample_size / scale
        if not 0.6 * threshold < self.threshold < 1.5 * threshold:
            self.threshold = threshold
        return _sample(curvature, self.threshold * scale, rows.influence, rows.index)

    def _follow_screening(self) -> bool:
        held = np.zeros(len(self.term.u))
        held[self.near], self.near = self.held, self.term.near
        self.held = held[self.near].copy()
        held[self.near] = 0
        dropped = (held != 0).nonzero()[0]
        self.difference[dropped] = -held[dropped]
        self.term.block.matrix.add_scatter(self.total, dropped, self.difference)
        return len(dropped) > 0


@compiled(fastmath=REORDER)
def _sample(curvature: Floats, threshold: float, influence: Floats, index: Any) -> Floats:
    """Each curvature that is under threshold/influence becomes either that or zero."""
    out = np.empty(len(curvature))
    for k in range(len(out)):
        floor, lot = threshold / influence[k], np.int32(index[k]) * GOLDEN
        chosen = curvature[k] > (lot - np.floor(lot)) * floor
        out[k] = (curvature[k] if curvature[k] > floor else floor) * chosen
    return out


@compiled(fastmath=REORDER)
def _follow(
    curvature: Floats, factor: float, stale: float, held: Floats, difference: Floats, lists: Indices
) -> tuple[Any, Any, int]:
    """Update ``held`` where it is stale. Lists and counts the rows that rise and fall."""
    rising = falling = np.uintp(0)
    count = 0
    for k in range(len(held)):
        wanted, before = factor * curvature[k], held[k]
        rises, falls = wanted > (1 + stale) * before, wanted < (1 - stale) * before
        # Every row is written down, and kept only if it belongs: no branch to mispredict.
        lists[0, rising] = lists[1, falling] = k
        difference[k] = wanted - before
        held[k] = before + (wanted - before) * (rises | falls)
        rising, falling = rising + np.uintp(rises), falling + np.uintp(falls)
        count += wanted != 0
    return np.intp(rising), np.intp(falling), count


class Cholesky:
    """Solves for Newton steps with a dense factor, which is kept while nothing changes."""

    def __init__(self, terms: Sequence[Screened], size: int) -> None:
        losses = [term.rows for term in terms if term.block.is_loss]
        self.single = any(A.width >= LONG_ROWS and not A.storage.scatters_by_entry for A in losses)
        self.factor = np.zeros((size, size), np.float32 if self.single else float)
        #: Terms whose share is cheap, or must match their outer products, are summed at each step.
        cheap = [t for t in terms if not t.block.is_loss and len(t.u) * t.rows.storage.cost < 2e4]
        self.fresh = [term for term in terms if term.envelope.outers or term in cheap]
        self.sums = [Scatter(term, self.factor.dtype) for term in terms if term not in self.fresh]
        self.diagonal, self.decrease = np.empty(0), np.inf

    def solve(self, diagonal: Floats, descent: Floats) -> Floats:
        """The step. ``diagonal`` is D, and is a new array whenever σ has changed."""
        changed = diagonal is not self.diagonal
        for scatter in self.sums:
            changed |= scatter.update()
        if changed or self.fresh:
            self.diagonal = diagonal
            if not (self._factorise() or self._factorise_again()):
                self.diagonal = np.empty(0)
                return descent / self.sizes
        L = self.factor.T
        if not self.single:
            return dtrsv(L, dtrsv(L, descent, 1, 0, 1), 1, 0, 1, 1)
        size = math.sqrt(descent.dot(descent)) or 1.0  # Keeps it within the range of float32.
        step = strsv(L, strsv(L, descent / size, 1, 0, 1), 1, 0, 1, 1).astype(float) * size
        before, self.decrease = self.decrease, descent.dot(step)
        if not changed and self.decrease > before / 10 and not self.fresh:
            self._refresh(float)  # Nothing has changed, yet the last step gained little.
        return step

    def _factorise(self, perturbation: float = 1e-14) -> bool:
        """Returns whether every pivot stands clear of the rounding in the sums."""
        H = self.factor
        H.fill(0)
        for term in self.fresh:
            envelope = term.envelope
            term.rows.add_scatter(H, envelope.curvature.nonzero()[0], envelope.curvature)
            if envelope.outers:
                _add_outer(H, *outer_rows(term))
        H.ravel()[:: len(H) + 1] = self.sizes = H.diagonal() * (1 + perturbation) + self.diagonal
        for scatter in self.sums:
            _add_upper(H, scatter.total, scatter.term.scale, perturbation, scatter.peak, self.sizes)
        if not self.single:
            return not dpotrf(H.T, 1, 0, 1)[1]
        return not spotrf(H.T, 1, 0, 1)[1] and (H.diagonal() ** 2 / self.sizes).min() > 3e-5

    def _factorise_again(self) -> bool:
        """From fresh sums, then in float64, then with a diagonal that is a little larger."""
        for dtype, perturbation in (self.factor.dtype, 1e-14), (float, 1e-14), (float, 1e-11):
            self._refresh(dtype)
            if self._factorise(perturbation):
                return True
        return False

    def _refresh(self, dtype: Any) -> None:
        for scatter in self.sums:
            if scatter.updates or scatter.total.dtype != dtype:
                scatter.recount(dtype)
        if self.factor.dtype != dtype:
            self.factor, self.single = self.factor.astype(dtype), False
            self.diagonal = np.copy(self.diagonal)  # So that the next step factorises again.


def outer_rows(term: Screened) -> tuple[Floats, Floats]:
    """The weights and the rows A′vᵢ of a term's outer products."""
    G, A = term.envelope, term.rows.storage.Z
    if sp.issparse(A):
        counts, size = A.indptr[1:] - A.indptr[:-1], len(G.starts) * A.shape[1]
        places = G.spread(np.arange(0, size, A.shape[1])).repeat(counts) + A.indices
        sums = [np.bincount(places, v.repeat(counts) * A.data, size) for _, v in G.outers]
    else:
        sums = [np.add.reduceat(v[:, None] * A, G.starts) for _, v in G.outers]
    weight = np.concatenate([outer.weight for outer in G.outers])
    return weight, np.concatenate(sums).reshape(len(weight), -1)


@compiled(fastmath=REORDER)
def _add_outer(H: Floats, weight: Floats, V: Floats) -> None:
    """The upper triangle of H += V′ diag(weight) V, where V is mostly zero."""
    for k in range(len(V)):
        for i in range(np.uintp(len(H) if weight[k] else 0)):
            if V[k, i]:
                factor = weight[k] * V[k, i]
                for j in range(i, np.uintp(len(H))):
                    H[i, j] += factor * V[k, j]


@compiled(fastmath=REORDER)
def _add_upper(
    H: Floats, total: Floats, scale: float, perturbation: float, peak: Floats, sizes: Floats
) -> None:
    """The upper triangle of H += scale total. Adds the peak of that diagonal to ``sizes``."""
    for i in range(np.uintp(len(total))):
        for j in range(i, np.uintp(len(total))):
            H[i, j] += scale * total[i, j]
        peak[i] = total[i, i] if total[i, i] > peak[i] else peak[i]
        sizes[i] += scale * peak[i]
        H[i, i] += perturbation * scale * peak[i]
