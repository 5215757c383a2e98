"""Newton steps by Cholesky's method:  (D + Σ A′ G″ A) step = −gradient,  for few variables.

The matrix only steers, so it may be approximate. A row's share is updated only when its curvature
has changed by much. Long rows are summed in float32, and from a sample while they are many.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from cvxclass.core.arrays import Floats
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.solvers.explicit.screening import EVERY_ROW, Screened

#: From this many variables on, the Hessian is most of the work.
LONG_ROWS = 48
#: A sample has at least this many rows for each variable.
SAMPLE = 6
#: A row's share is updated once its curvature has changed by this fraction.
STALE = 0.2


class Scatter:
    """Σ heldₖ aₖ aₖ′ over a block's rows aₖ, where ``held`` follows their curvature."""

    def __init__(self, term: Screened, dtype: Any) -> None:
        self.term, matrix = term, term.block.matrix
        self.total = np.zeros((matrix.width,) * 2, dtype)
        self.near, self.held, self.updates = EVERY_ROW, np.zeros(len(matrix)), 0
        self.rough = matrix.width >= LONG_ROWS and not matrix.storage.scatters_by_entry
        self.sample_size, self.threshold = SAMPLE * matrix.width + 600, 0.0
        #: The largest diagonal since the last recount, which bounds the rounding in the sum.
        self.peak = np.zeros(matrix.width)

    @cached_property
    def lottery(self) -> tuple[Floats, Floats]:
        """Each row's squared length, and a number in [0, 1) that decides if it is sampled."""
        matrix = self.term.block.matrix
        lengths = matrix.storage.squares[matrix.index] * matrix.scale**2
        # Multiples of the golden ratio fall evenly, and in no rhythm that the rows could share.
        lots = np.arange(len(matrix)) * 0.6180339887498949
        return lengths + (0.2 * lengths.mean() or 1.0), lots - np.floor(lots)

    def update(self) -> bool:
        """Follow the current curvature. Returns whether the sum has changed."""
        term = self.term
        moved = term.near is not self.near and self._follow_screening()
        wanted = term.envelope.curvature / term.scale
        count = np.count_nonzero(wanted != 0)
        if self.rough and count > 1.5 * self.sample_size:
            wanted = self._sampled(wanted)
            count = np.count_nonzero(wanted != 0)
        difference = wanted - self.held
        changed = (np.abs(difference) > STALE * self.held).nonzero()[0]
        if self.threshold and 5 * len(changed) < count:
            self.sample_size *= 2  # The curvature has settled, so the sample is the larger error.
        self.updates += len(changed)
        if len(changed) > 0.8 * count or self.updates > 20 * count:
            self.held = wanted
            self.recount()
        elif len(changed):
            rising = difference[changed] > 0
            term.rows.add_scatter(self.total, changed[rising], difference)
            term.rows.add_scatter(self.total, changed[~rising], difference)
            self.held[changed] = wanted[changed]
        return moved or bool(len(changed))

    def recount(self, dtype: Any = None) -> None:
        self.total = np.zeros(self.total.shape, dtype or self.total.dtype)
        self.term.rows.add_scatter(self.total, (self.held != 0).nonzero()[0], self.held)
        self.updates, self.peak[:] = 0, 0

    def _sampled(self, curvature: Floats) -> Floats:
        """An unbiased sample, in which long and curved rows are likelier to be chosen."""
        lengths, lots = (array[self.near] for array in self.lottery)
        threshold = float(curvature.dot(lengths)) / self.sample_size
        if not 0.6 * threshold < self.threshold < 1.5 * threshold:
            self.threshold = threshold
        floor = self.threshold / lengths
        return np.maximum(curvature, floor) * (curvature > lots * floor)

    def _follow_screening(self) -> bool:
        matrix, held = self.term.block.matrix, np.zeros(len(self.term.u))
        held[self.near], self.near = self.held, self.term.near
        self.held = held[self.near].copy()
        held[self.near] = 0
        dropped = (held != 0).nonzero()[0]
        if len(dropped):
            matrix.add_scatter(self.total, dropped, -held)
        return bool(len(dropped))


class Cholesky:
    """Solves for Newton steps with a dense factor, which is kept while nothing changes."""

    def __init__(self, terms: Sequence[Screened], size: int) -> None:
        matrices = [term.block.matrix for term in terms]
        single = any(A.width >= LONG_ROWS and not A.storage.scatters_by_entry for A in matrices)
        self.factor = np.zeros((size, size), np.float32 if single else float)
        #: Terms whose share is cheap, or must match their outer products, are summed at each step.
        self.fresh = [
            term
            for term in terms
            if (not term.block.is_loss and term.rows.storage.sparse) or term.envelope.outers
        ]
        self.sums = [Scatter(term, self.factor.dtype) for term in terms if term not in self.fresh]
        self.diagonal, self.curvatures = None, [np.zeros(0)] * len(self.fresh)

    def solve(self, diagonal: Floats, descent: Floats, accuracy: float) -> Floats:
        """The step. ``diagonal`` is D, and is a new array whenever σ has changed."""
        changed = [scatter.update() for scatter in self.sums]
        if any(changed) or self.fresh or diagonal is not self.diagonal:
            self.diagonal = diagonal
            if not self._factorise() and not self._factorise_again():
                return descent / self.sizes
        size = float(np.abs(descent).max()) or 1.0  # Keeps it within the range of float32.
        substitute = lapack.dpotrs if self.factor.itemsize == 8 else lapack.spotrs
        return np.multiply(substitute(self.factor.T, descent / size, lower=1)[0], size, dtype=float)

    def _factorise(self, perturbation: float = 1e-14) -> bool:
        """Returns whether every pivot stands clear of the rounding in the sums."""
        H, single = self.factor, self.factor.itemsize == 4
        H.fill(0)
        self.sizes = self.diagonal.copy()
        for term in self.fresh:
            _add_curvature(H, term)
        self.sizes += np.abs(H.diagonal())
        for scatter in self.sums:
            _add_upper(H, scatter.total, scatter.term.scale, scatter.peak, self.sizes)
        H.ravel()[:: len(H) + 1] += self.diagonal + perturbation * self.sizes
        failed = (lapack.spotrf if single else lapack.dpotrf)(H.T, lower=1, clean=0, overwrite_a=1)[
            1
        ]
        return not failed and (not single or (H.diagonal() ** 2 / self.sizes).min() > 1e-5)

    def _factorise_again(self) -> bool:
        """From fresh sums, then in float64, then with a diagonal that is a little larger."""
        for dtype, perturbation in (self.factor.dtype, 1e-14), (float, 1e-14), (float, 1e-11):
            for scatter in self.sums:
                if scatter.updates or scatter.total.dtype != dtype:
                    scatter.recount(dtype)
            self.factor = self.factor.astype(dtype, copy=False)
            if self._factorise(perturbation):
                return True
        self.diagonal = None
        return False


def _add_curvature(H: Floats, term: Screened) -> None:
    envelope = term.envelope
    term.rows.add_scatter(H, (envelope.curvature != 0).nonzero()[0], envelope.curvature)
    if envelope.outers:
        weight, V = outer_rows(term)
        H += (V.T * weight) @ V


def outer_rows(term: Screened) -> tuple[Floats, Floats]:
    """The weights and the rows A′vᵢ of a term's outer products, without those of weight zero."""
    envelope, A = term.envelope, term.rows.storage.Z
    weight = np.concatenate([outer.weight for outer in envelope.outers])
    if not sp.issparse(A):
        sums = [np.add.reduceat(v[:, None] * A, envelope.starts) for _, v in envelope.outers]
    else:
        counts, pieces = A.indptr[1:] - A.indptr[:-1], len(envelope.starts)
        piece = envelope.starts.searchsorted(np.arange(len(counts)), "right") - 1
        places, size = (piece * A.shape[1]).repeat(counts) + A.indices, pieces * A.shape[1]
        sums = [np.bincount(places, v.repeat(counts) * A.data, size) for _, v in envelope.outers]
    return weight[weight != 0], np.concatenate(sums).reshape(len(weight), -1)[weight != 0]


@compiled(fastmath=REORDER)
def _add_upper(H: Floats, total: Floats, scale: float, peak: Floats, sizes: Floats) -> None:
    """The upper triangle of H += scale total. Adds the peak of that diagonal to ``sizes``."""
    for i in range(len(total)):
        source, target = total[i, i:], H[i, i:]
        for j in range(len(source)):
            target[j] += scale * source[j]
        peak[i] = source[0] if source[0] > peak[i] else peak[i]
        sizes[i] += scale * peak[i]
