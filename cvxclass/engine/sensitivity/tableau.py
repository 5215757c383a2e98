"""From the optimum of a sum over rows to the optimum without each row, on one factorisation.

With the variables under a ridge eliminated, the KKT conditions in x = (u, v) are a linear
complementarity problem: y = G x + constant is ≥ 0 where x = low, ≤ 0 where x = high, else 0.

    G = [[A ridge⁻¹ A′ + diag(rho), −E], [−E′, 0]],    E = the columns of A that have no ridge.

The tableau T is G's principal pivot transform on the free x. Lemke's complementary pivots then take
a row's multiplier to zero, as in the decremental SVM of Cauwenberghs and Poggio. A smooth loss has
rho = 1/g″ and takes chord steps instead, each corrected by rank one for the missing row.
"""

import numpy as np
from scipy.linalg import lapack

from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.model.composite import Candidate
from cvxclass.model.functions import Smooth
from cvxclass.verify.left_out import RowSum

#: A rate or a pivot this small beside the largest is rounding.
NEGLIGIBLE = 1e-11
#: A row that needs more pivots or chord steps is better solved anew.
MAX_PIVOTS, MAX_STEPS = 400, 25


class Tableau:
    """Line k of T is the rate of the basic variables in whichever of xₖ and yₖ is not basic.

    It covers ``side`` entries: the ``rows`` to be left out, and those nearest to a change of state.
    """

    def __init__(self, whole: RowSum, optimum: Candidate, rows: Indices, side: int) -> None:
        problem, u, n = whole.problem, np.concatenate(optimum.multipliers), whole.n
        self.whole, m, E = whole, len(u), whole.A[:, ~whole.ridged]
        v = optimum.z[n * problem.implicit :][~whole.ridged]
        t, unbounded = (
            whole.point(u[None], optimum.z[None, n * problem.implicit :])[2][0],
            np.full(len(v), np.inf),
        )
        self.x, self.rho, self.smooth = np.r_[u, v], np.zeros(m), np.zeros(m + len(v), bool)
        self.low, self.high = np.r_[whole.low, -unbounded], np.r_[whole.high, unbounded]
        for g, part in whole.parts:
            if isinstance(g, Smooth):
                curvature, self.smooth[part] = g.derivatives(t[part])[1], True
                self.rho[part] = 1 / np.maximum(curvature, 1e-8 * curvature.max())
            else:
                self.rho[part] = g.rho
        self.basic = self.smooth | ((self.low < self.x) & (self.x < self.high))
        y = self._residual(self.x[None])[0]
        distance = np.where(self.basic, -1, np.abs(y))[:m]
        distance[rows] = -np.inf
        entries = np.sort(np.argsort(distance)[:side])
        self.moving, m = np.r_[entries, m : len(y)], len(entries)
        G, E, self.basic = self._matrix(entries), E[entries], self.basic[self.moving]
        if len(flat := np.flatnonzero(self.basic[:m] & (self.rho[entries] == 0))):
            # Of dependent rows on the margin, such as duplicates, a basis can hold only some.
            block = G[np.ix_(flat, flat)] + E[flat] @ E[flat].T
            _, order, rank, _ = lapack.dpstrf(block, tol=NEGLIGIBLE * block.max())
            self.basic[flat[order[rank:] - 1]] = False
        S, N = np.flatnonzero(self.basic), np.flatnonzero(~self.basic)
        block, border = G[np.ix_(S, S)], G[np.ix_(S, N)]
        # A product with the inverse would lose all its digits on unscaled features.
        inverse, H = np.hsplit(np.linalg.solve(block, np.c_[np.eye(len(S)), border]), [len(S)])
        G[np.ix_(N, N)] -= border.T @ H
        G[np.ix_(S, S)], G[np.ix_(S, N)], G[np.ix_(N, S)] = inverse, H, -H.T
        # One Newton step gives the solver's optimum its last digits.
        step = -y[self.moving[S]] @ G[S]
        self.x[self.moving[S]] += step[S]
        self.T, self.y = G, np.where(self.basic, 0, y[self.moving] + step)
        size = np.abs(whole.A[:, whole.ridged])
        self.error = EPS * (size @ (np.abs(u) @ size * whole.inverse[whole.ridged])).max()
        #: Whether A′u cancels so far that the z which it gives misses the kinks.
        self.cancels = self.error > NEGLIGIBLE and not (problem.implicit or self.smooth.any())

    def _matrix(self, entries: Indices) -> Floats:
        """G on some entries, which with a kernel are all of them, and on v."""
        whole, A, m, n = self.whole, self.whole.A[entries], len(entries), self.whole.n
        E = A[:, ~whole.ridged]
        G = np.zeros((m + E.shape[1],) * 2)
        if whole.problem.implicit:
            np.multiply(whole.gram, whole.sign / whole.problem.ridge[0], out=G[:n, :n])
            G[:n, :n] *= whole.sign[:, None]
        if whole.ridged.any():
            G[:m, :m] += A * whole.inverse @ A.T
        G[np.diag_indices(m)] += self.rho[entries]
        G[:m, m:], G[m:, :m] = -E, -E.T
        return G

    def _residual(self, x: Floats) -> Floats:
        whole, (u, v) = self.whole, np.split(x, [len(self.rho)], axis=1)
        t = whole.point(u, whole.minimiser(u, v))[2]
        y = np.c_[t, -(whole.linear + u @ whole.A)[:, ~whole.ridged]]
        for g, part in whole.parts:
            t, rho = y[:, part], self.rho[part]
            y[:, part] = rho * u[:, part] - (rho * g.slope(t) if isinstance(g, Smooth) else t)
        return y

    def without(self, rows: Indices) -> list[Floats]:
        """u and v, with a line for each left-out row. They are only proposals."""
        x, moving = np.tile(self.x, (len(rows), 1)), self.moving
        if self.smooth.any():
            self._chord(x, rows)
        else:
            etas, box = np.empty((MAX_PIVOTS, len(moving))), (self.low[moving], self.high[moving])
            for line, row in zip(x, np.searchsorted(moving, rows), strict=True):
                _lemke(self.T, self.basic, *box, own := line[moving], self.y, row, etas, self.error)
                line[moving] = own
        return np.split(x, [len(self.rho)], axis=1)

    def refine(self, u: Floats, z: Floats, free: Indices) -> None:
        """A Newton step on one line's free entries, in place, with z held apart from A′u."""
        whole, A, G, m = self.whole, self.whole.A[free], self._matrix(free), len(free)
        G[np.diag_indices(m)] *= 1 + 16 * EPS  # Duplicate rows would make it singular.
        excess = A @ z + whole.offset[free] - self.rho[free] * u[free]
        step = lapack.dgesv(G, np.concatenate([excess, np.zeros(len(G) - m)]))[2]
        u[free] += step[:m]
        z -= step[:m] @ A * whole.inverse
        z[~whole.ridged] += step[m:]

    def _chord(self, x: Floats, rows: Indices) -> None:
        T, moving = self.T, np.arange(len(rows))
        for _ in range(MAX_STEPS):
            own = rows[moving]
            at, y = (np.arange(len(own)), own), self._residual(x[moving]) * self.basic
            y[at] = 0
            step = y @ T
            step += T[own] * ((x[moving, own] - step[at]) / T[own, own])[:, None]
            step *= self.basic
            x[moving] -= step
            if not len(moving := moving[np.abs(step).max(axis=1) > 1e-8 * np.abs(self.x).max()]):
                break


@compiled(fastmath=REORDER)
def _lemke(
    T: Floats,
    basic: Floats,
    low: Floats,
    high: Floats,
    x: Floats,
    y: Floats,
    row: int,
    etas: Floats,
    error: float,
) -> None:
    """Take x[row] to zero, in place. The pivots are kept in product form, as ``etas``.

    Variable k is xₖ and variable size + k is yₖ. The row's own y is unconstrained. Any other may
    pass zero by ``error``, so that the duplicate of a basic row does not enter on rounding alone.
    """
    size = len(x)
    value, least, most = np.empty(2 * size), np.empty(2 * size), np.empty(2 * size)
    basis, places = np.empty(size, np.intp), np.empty(len(etas), np.intp)
    for k in range(size):
        value[k], least[k], most[k] = x[k], low[k], high[k]
        value[size + k], basis[k] = y[k], k if basic[k] else size + k
    direction, entering = -1.0 if x[row] > 0 else 1.0, size + row if basic[row] else row
    least[row], most[row] = 0.0 if x[row] > 0 else -np.inf, np.inf if x[row] > 0 else 0.0
    count = 0
    for _ in range(len(etas) * (x[row] != 0)):
        own, rate = entering % size, etas[count]
        # A variable that was basic at first has a unit column.
        was_basic, largest = basic[own] == (entering < size), 0.0
        for k in range(size):
            rate[k] = -1.0 * (k == own) if was_basic else T[own, k]
        for j in range(count):
            eta = etas[j]
            share = rate[places[j]] / eta[places[j]]
            for k in range(size):
                rate[k] -= share * eta[k]
            rate[places[j]] = -share
        for k in range(size):
            largest = max(largest, abs(rate[k]))

        bound, place = (most if direction > 0 else least)[own], -1
        length = abs(bound - value[own]) if entering < size else np.inf
        for k in range(size):
            j, slope = basis[k], direction * rate[k]
            if j < size:
                end = most[j] if slope > 0 else least[j]
            else:
                slack = value[j - size] == (least if slope > 0 else most)[j - size]
                end = np.copysign(np.inf if slack or j - size == row else error, slope)
            room = (end - value[j]) / slope
            if room < length and abs(slope) > NEGLIGIBLE * largest:
                length, place, bound = max(room, 0.0), k, end
        if not length < np.inf:
            break
        for k in range(size):
            value[basis[k]] += direction * length * rate[k]
        value[entering] += direction * length
        leaving = entering if place < 0 else basis[place]
        value[leaving] = bound
        if leaving == row:
            break
        if place >= 0:
            direction = direction if rate[place] > 0 else -direction
            basis[place], places[count], count = entering, place, count + 1
        entering, direction = (leaving + size) % (2 * size), -direction
    for k in range(size):
        x[k] = value[k]
