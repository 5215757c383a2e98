"""A block's multipliers from round to round, and which of its rows a round looks at.

A row of a piecewise linear-quadratic term is left out while its multiplier is on a bound and its
argument is far from the kink. Every row is checked at the end of each round.
"""

from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.model.functions import PLQ, LogSumExp, Maximum, Smooth
from cvxclass.solvers.explicit.envelopes import ENVELOPES, BarrierEnvelope
from cvxclass.solvers.explicit.stacking import StackedTerm

#: A block with fewer rows than this is not worth screening.
FEW_ROWS = 400
#: Rows are kept within this share of the last round's mean change in t.
RADIUS = 0.55
EVERY_ROW: Any = slice(None)


class Screened:
    """A block at the current point. ``rows`` and ``envelope`` cover only its rows ``near``.

    Attributes
    ----------
    anchor, u
        The multipliers at the start of the round, and at its end.
    worst, switched
        The largest violation of t ∈ ∂g*(u), in units, and how many u reached or left a bound.
    size, force
        The mean |t|, and Σ |u| in units.
    """

    envelope: Any

    def __init__(self, block: StackedTerm, z: Floats, u: Floats) -> None:
        self.block, self.near, self.rows = block, EVERY_ROW, block.matrix
        self.anchor, self.u = u, u.copy()
        self.t = self.earlier = block.offset + (block.matrix.times(z) if z.any() else 0)
        self.screens = isinstance(block.g, PLQ) and block.is_loss and len(u) >= FEW_ROWS
        self.violation, self.g = np.empty(len(u)), block.g
        self.worst, self.drift, self.switched = np.inf, 0.0, 0
        self.radius, self.scale = RADIUS, 1.0
        self.size = self.force = 0.0
        #: t less the point at which the anchor is a subgradient, if the next round is to use it.
        self.lag: Floats | None = None
        self.barrier = isinstance(block.g, Smooth) and not block.is_loss and block.g.is_barrier
        self.smooth = isinstance(block.g, Smooth | LogSumExp) and not self.barrier
        self.kinked = not (self.smooth or (isinstance(block.g, PLQ) and block.g.rho[0]))

    def begin(self, sigma: float, total: Floats) -> None:
        """Start a round, and keep ``total``, which is Σ A′u, in step.

        With a ``lag`` the envelope starts that far short of t, and so on the pieces of g where the
        last round ended. ``total`` then counts its linear model at t, until ``catch_up``.
        """
        block, near = self.block, self.near
        if self.smooth and not self.worst:
            return
        t, lag = self.t[near], self.lag
        state = t if lag is None else t - lag, self.anchor[near], sigma * block.penalty[near]
        kind = BarrierEnvelope if self.barrier else ENVELOPES[type(block.g)]
        self.envelope = envelope = kind(self.g, *state)
        self.counted = envelope.slope if lag is None else envelope.slope + envelope.times(lag)
        self.rows.add_combination(total, self.counted - self.u[near])
        if isinstance(block.g, PLQ):
            # The common factor of the curvatures, so that a larger σ alone changes no row's share.
            self.scale = min(sigma * block.penalty[0], 1 / block.g.rho[0])

    def catch_up(self, total: Floats) -> None:
        """Move the envelope to t."""
        if self.lag is not None:
            self.envelope.probe(self.lag, 1.0)
            self.envelope.advance(self.lag, 1.0)
            self.rows.add_combination(total, self.envelope.slope - self.counted)
            self.lag = None

    def end(self, z: Floats) -> None:
        """Check the round's multipliers on every row."""
        block, g = self.block, self.block.g
        self.t = self.envelope.t if self.smooth else block.offset + block.matrix.times(z)
        if not isinstance(g, PLQ):
            self.worst = float((self.envelope.violation() / block.unit).max())
            self.size = float(np.abs(self.t).sum()) / len(self.t)
            self.force = float(np.abs(self.u * block.unit).sum())
            if type(g) is Maximum:
                self.switched = int(np.count_nonzero((self.u > 0) != (self.anchor > 0)))
            return
        state = self.u, self.t, self.anchor, self.earlier, self.violation
        self.size, self.force, self.drift, self.switched = _survey(g.low, g.high, g.rho, *state)
        if not block.is_loss:
            self.violation /= block.unit
            self.force = float(np.abs(self.u).dot(block.unit))
        self.worst = float(self.violation.max())

    def widen(self) -> bool:
        """Take in the rows that were left out and are violated. Returns whether there were any."""
        if self.near is EVERY_ROW:
            return False
        wider = self.violation > 0
        wider[self.near] = True
        if np.count_nonzero(wider) == len(self.near):
            return False
        self._look_at(wider)
        self.radius *= 1.5
        return True

    def accept(self, sigma: float) -> None:
        """Anchor the next round at these multipliers, and choose its rows.

        ``sigma`` is that of the last round, or 0 if the next is not to start on the same pieces.
        """
        if self.screens:
            self._look_at(self.violation >= -self.radius * self.drift * self._spread)
        near, self.lag = self.near, None
        if sigma and self.kinked:
            self.lag = (self.u[near] - self.anchor[near]) / (sigma * self.block.penalty[near])
        self.anchor, self.earlier = self.u.copy(), self.t

    @cached_property
    def _spread(self) -> Floats:
        """How far each row's t moves, beside the mean."""
        length = np.sqrt(self.block.matrix.influence)
        return 0.4 + 0.6 / (length.mean() or 1.0) * length

    def _look_at(self, chosen: Any) -> None:
        near, block = chosen.nonzero()[0], self.block
        if 0 < len(near) < 0.8 * len(chosen):
            g = block.g
            self.near, self.rows = near, block.matrix.take(near)
            self.g = PLQ(g.low.take(near), g.high.take(near), g.rho.take(near))
        else:
            self.near, self.rows, self.g = EVERY_ROW, block.matrix, block.g


@compiled(fastmath=REORDER)
def _survey(
    low: Floats, high: Floats, rho: Floats, u: Floats, t: Floats, earlier_u: Floats,
    earlier_t: Floats, violation: Floats,
) -> tuple[float, float, float, int]:  # fmt: skip
    """Fill in the violations. Returns mean |t|, Σ |u|, the mean change in t, and the switches."""
    size = force = drift = 0.0
    switched = 0
    for k in range(len(u)):
        rises, falls, excess = u[k] < high[k], u[k] > low[k], t[k] - rho[k] * u[k]
        up, down = excess if rises else -np.inf, -excess if falls else -np.inf
        violation[k] = up if up > down else down
        size, force, drift = size + abs(t[k]), force + abs(u[k]), drift + abs(t[k] - earlier_t[k])
        switched += (rises != (earlier_u[k] < high[k])) | (falls != (earlier_u[k] > low[k]))
    return size / len(u), force, drift / len(u), switched
