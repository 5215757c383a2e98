"""The last resort: an interior-point method in so many digits that conditioning does not matter.

It takes linear, quadratic and second-order problems, and follows the central path of their
homogeneous embedding by predictor and corrector steps in the Nesterov-Todd scaling.
"""

from collections.abc import Iterator
from decimal import Context, Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.solvers.conic.decimal_ldl import Elimination, Factor, Sparse, as_decimal, zeros
from cvxclass.solvers.conic.run import Units
from cvxclass.solvers.options import Budget
from cvxclass.verify.conic_form import Conic, Pair

NAME, DIGITS = "decimal", 150
STAGE = f"solved again by an interior-point method in {DIGITS} digits"
#: The most multiplications in one iteration, which then takes about a second, and in all.
MAX_WORK, MAX_TOTAL_WORK = 1_200_000, 50_000_000
MAX_ITERATIONS = 200
#: Keeps every pivot away from zero. It shortens a step, and does not move the optimum.
DAMPING = Decimal("1e-80")
#: The path is sampled each time that μ has fallen by this factor, until it is below ``END``.
STRIDE, END = Decimal("1e-8"), Decimal("1e-100")
#: It also ends at this relative gap, where even what converges as its square root has settled.
CLOSED = Decimal("1e-36")


class Iterate(NamedTuple):
    """A point of the embedding, or a step in it. It stands for x/τ, s/τ and z/τ."""

    x: Any
    s: Any
    z: Any
    tau: Decimal
    kappa: Decimal


def optima(conic: Conic, budget: Budget, units: Units | None = None) -> Iterator[Pair]:
    """The optimum in float64, again whenever it may be better; nothing if the work is too much."""
    cones = conic.cones
    if cones.psd or cones.exp or cones.p3d or cones.pnd:
        return
    if 10 * (conic.A.nnz + conic.P.nnz) + sum(size**2 for size in cones.soc) > MAX_WORK:
        return
    units = units or Units.near(conic, np.zeros(len(conic.q)))
    # The context is entered anew for each stretch, so that it never reaches the caller.
    with localcontext(Context(DIGITS)):
        path = _Path(units.apply(conic))
    if path.elimination.work > MAX_WORK:
        return
    for values in _limits(path, budget):
        if np.abs(values).max() < 1e100:
            yield units.restore(Pair(values[: len(conic.q)], values[len(conic.q) :]))


def _limits(path: "_Path", budget: Budget) -> Iterator[Floats]:
    """x and z wherever the path has settled."""
    last, going_on = None, True
    while going_on:
        with localcontext(Context(DIGITS)):
            going_on = path.advance(budget)
            now = np.concatenate([path.point.x, path.point.z]) / path.point.tau
            change = np.abs(0 * now if last is None else now - last).astype(float)
        values = now.astype(float)
        # An entry that is still shrinking as fast as this tends to zero.
        vanishing = change > 30 * np.abs(values)
        settled = last is not None and np.all(vanishing | (change <= 1e-7 * np.abs(values)))
        if settled or path.closed:
            yield np.where(vanishing, 0, values)
        last = now


class _Path:
    """The central path of a conic form. A plain inequality is a second-order cone of size 1."""

    def __init__(self, conic: Conic) -> None:
        n, m, cones = len(conic.q), len(conic.b), conic.cones
        self.P, self.A, self.transposed = Sparse(conic.P), Sparse(conic.A), Sparse(conic.A.T)
        self.q, self.b, self.equalities = as_decimal(conic.q), as_decimal(conic.b), cones.zero
        self.batches = [np.arange(cones.zero, cones.linear)[:, None]]
        self.batches += [rows for _, rows, _ in cones.curved()]
        self.degree, self.iterations = cones.nonneg + len(cones.soc) + 1, 0
        self.closed = False
        square = Sparse(sp.tril(conic.P))
        damping = np.array([DAMPING] * n + [-DAMPING] * m)
        self.fixed = np.concatenate([square.values, self.A.values, damping])
        places = [(square.rows, square.columns), (n + self.A.rows, self.A.columns)]
        places.append((np.arange(n + m), np.arange(n + m)))
        self.unit = zeros(m)
        for rows in self.batches:
            i, j = np.tril_indices(rows.shape[1])
            places.append((n + rows[:, i].ravel(), n + rows[:, j].ravel()))
            self.unit[rows[:, 0]] = Decimal(1)
        i, j = map(np.concatenate, zip(*places, strict=True))
        self.elimination = Elimination(i, j, n + m)
        self.point = Iterate(zeros(n), self.unit, self.unit, Decimal(1), Decimal(1))

    def mu(self) -> Decimal:
        _, s, z, tau, kappa = self.point
        return Decimal(s @ z + tau * kappa) / self.degree

    def advance(self, budget: Budget) -> bool:
        """Go one stride along the path. Says whether it goes on from there."""
        target = self.mu() * STRIDE
        while self.mu() > target:
            allowed = min(MAX_ITERATIONS, MAX_TOTAL_WORK // self.elimination.work)
            if self.iterations == allowed or budget.exhausted:
                return False
            self.iterations += 1
            budget.spend()
            try:
                self.point = self._stepped()
            except ArithmeticError:  # Even these digits have run out.
                return False
        x, _, _, tau, _ = self.point
        objective = abs(x @ (self.P @ x)) / tau**2 + np.abs(self.q) @ np.abs(x) / tau
        self.closed = self.mu() / tau**2 <= CLOSED * objective
        return self.mu() > END and not self.closed

    def _stepped(self) -> Iterate:
        (x, s, z, tau, kappa), n = self.point, len(self.q)
        scalings = [_Scaling(s[rows], z[rows]) for rows in self.batches]
        blocks = (-scaling.squared() for scaling in scalings)
        factor = Factor(self.elimination, np.concatenate([self.fixed, *blocks]))
        Px = self.P @ x
        dual, primal = Px + self.transposed @ z + self.q * tau, self.A @ x + s - self.b * tau
        gap = self.q @ x + self.b @ z + kappa + x @ Px / tau
        along_tau = factor.solve(np.concatenate([-self.q, self.b]))
        gap_slope = np.concatenate([self.q + 2 * Px / tau, self.b])
        if self.degree == 1:  # Without inequalities, that is the optimum.
            return Iterate(along_tau[:n], s, along_tau[n:], Decimal(1), Decimal(0))
        pivot = kappa / tau + x @ Px / tau**2 - gap_slope @ along_tau

        def direction(sigma: Decimal, guess: Iterate) -> Iterate:
            """The step towards σμ, corrected for the second-order terms of a guess at it."""
            mu, share, right = sigma * self.mu(), 1 - sigma, zeros(len(s))
            for rows, scaling in zip(self.batches, scalings, strict=True):
                right[rows] = scaling.excess(mu, guess.s[rows], guess.z[rows])
            u = factor.solve(np.concatenate([-share * dual, right - share * primal]))
            excess = tau * kappa + guess.tau * guess.kappa - mu
            d_tau = (share * gap - excess / tau + gap_slope @ u) / pivot
            u += d_tau * along_tau
            d_s = self.b * d_tau - share * primal - self.A @ u[:n]
            d_s[: self.equalities] = Decimal(0)
            return Iterate(u[:n], d_s, u[n:], d_tau, -(excess + kappa * d_tau) / tau)

        nothing = Decimal(0)
        predicted = direction(nothing, Iterate(0 * x, 0 * s, 0 * z, nothing, nothing))
        shortfall = 1 - 1 / self._overshoot(predicted)
        step = direction(shortfall**3, predicted)
        caution = min(max(shortfall, Decimal("1e-3")), Decimal("0.05"))
        length = (1 - caution) / self._overshoot(step)
        return Iterate(*(now + length * d for now, d in zip(self.point, step, strict=True)))

    def _overshoot(self, step: Iterate) -> Decimal:
        """The least divisor, from 1 up, that keeps the step inside the cones."""
        point = self.point
        found = [Decimal(1), -step.tau / point.tau, -step.kappa / point.kappa]
        for rows in self.batches:
            for v, d in ((point.s[rows], step.s[rows]), (point.z[rows], step.z[rows])):
                if rows.shape[1] == 1:
                    found.extend((-d / v).ravel())
                    continue
                a, b, c = _form(d, d), _form(v, d), _form(v, v)
                found.extend(((np.sqrt(np.abs(b * b - a * c)) - b) / c).ravel())
        return max(found)


def _mirrored(v: Any) -> Any:
    return np.hstack([v[:, :1], -v[:, 1:]])


def _dot(u: Any, v: Any) -> Any:
    return (u * v).sum(axis=1, keepdims=True)


def _form(u: Any, v: Any) -> Any:
    """u₀v₀ − u₁·v₁, which is positive for u = v inside the cone."""
    return _dot(u, _mirrored(v))


def _product(u: Any, v: Any) -> Any:
    """The Jordan product, in which complementarity reads s∘z = 0."""
    return np.hstack([_dot(u, v), u[:, :1] * v[:, 1:] + v[:, :1] * u[:, 1:]])


class _Scaling:
    """For a line of s and z per cone, the map W with Wz = W⁻¹s = λ."""

    def __init__(self, s: Any, z: Any) -> None:
        if s.shape[1] == 1:
            self.w, self.eta = 0 * s + 1, np.sqrt(s / z)
        else:
            s_size, z_size = np.sqrt(_form(s, s)), np.sqrt(_form(z, z))
            w = s / s_size + _mirrored(z) / z_size
            self.w, self.eta = w / np.sqrt(_form(w, w)), np.sqrt(s_size / z_size)
        self.lam = self._times(z)

    def _times(self, v: Any) -> Any:
        first = _dot(self.w, v)
        rest = v[:, 1:] + (v[:, :1] + first) / (1 + self.w[:, :1]) * self.w[:, 1:]
        return self.eta * np.hstack([first, rest])

    def squared(self) -> Any:
        """The lower triangles of W², one after another."""
        i, j = np.tril_indices(self.w.shape[1])
        mirror = np.where(i == 0, 1, -1) * (i == j)
        return (self.eta**2 * (2 * self.w[:, i] * self.w[:, j] - mirror.astype(object))).ravel()

    def excess(self, mu: Decimal, ds: Any, dz: Any) -> Any:
        """−(Δs + W²Δz) for the step that brings s∘z to μ, given a guess at that step."""
        lam, scaled_ds = self.lam, _mirrored(self._times(_mirrored(ds))) / self.eta**2
        d = _product(lam, lam) + _product(scaled_ds, self._times(dz))
        d[:, 0] -= mu
        first = _form(lam, d) / _form(lam, lam)
        return self._times(np.hstack([first, (d[:, 1:] - first * lam[:, 1:]) / lam[:, :1]]))
