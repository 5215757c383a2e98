"""The SVM dual in rational arithmetic: an active-set method started from a float64 solution.

The float64 solution usually has the right active set, and then one linear system gives the answer.
Rows that are on the margin only up to rounding take a few exact pivots more.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.model.rational import RationalSVM, over_common_denominator
from cvxclass.solvers.lifting import independent_columns, solve_integers

#: The most free multipliers whose rows may be independent.
MAX_FREE_ROWS = 1_000
#: The work allowed for all linear systems together, each counted as unknowns × (bits of the
#: solution)². It is about a minute's worth.
MAX_WORK = 5e12


def solve_rational(
    problem: RationalSVM, alpha: Floats, bounded: Any
) -> tuple[list[Fraction], Fraction]:
    """Exactly optimal multipliers and the middle intercept, from nearly optimal multipliers."""
    method = _ActiveSet(problem, alpha, bounded)
    while True:
        if not method.solve_on_basis():
            continue
        residual, unit = method.residual()
        level = residual[method.basis[0]] if problem.fit_intercept else 0
        if problem.fit_intercept:
            at_least = residual[method.movable(1)].max()
            at_most = residual[method.movable(-1)].min()
            if at_least <= at_most:
                return list(map(abs, method.a)), Fraction(at_least + at_most, 2 * unit)
        # Always taking the first row that can improve is Bland's rule, which cannot cycle.
        wrong = [(k, s) for s in (1, -1) for k in method.movable(s) if s * residual[k] > s * level]
        if not wrong:
            return list(map(abs, method.a)), Fraction(0)
        row, sign = min(wrong)
        method.enter(row, sign, Fraction(abs(residual[row] - level), unit))


class _ActiveSet:
    """Feasible signed multipliers a = y α, and a ``basis`` of independent rows that may move."""

    def __init__(self, problem: RationalSVM, alpha: Floats, bounded: Any) -> None:
        self.problem, self.work, self.bits = problem, 0.0, problem.entry_bits() + 64
        y, upper = problem.y, problem.upper
        free = np.flatnonzero((alpha > 0) & ~bounded).tolist()
        if min(len(free), problem.X.shape[1] if problem.linear else len(y)) > MAX_FREE_ROWS:
            raise TooLarge(
                f"{len(free):,} multipliers are strictly between their bounds, past the limit of "
                f"{MAX_FREE_ROWS:,} for an exact solution. Use fewer rows, or kkt()."
            )
        self.a = [
            y[k] * (upper[k] if upper and bounded[k] else _simple(value))
            for k, value in enumerate(alpha)
        ]
        self.a = [self._within_box(k, value) for k, value in enumerate(self.a)]
        if problem.fit_intercept:
            excess = sum(self.a)
            for k in [*free, *np.flatnonzero(alpha), *range(len(y))]:
                if excess:
                    moved = self._within_box(k, self.a[k] - excess)
                    excess, self.a[k] = excess + moved - self.a[k], moved
        if problem.linear:
            columns = np.vstack([problem.X[free].T, np.full(len(free), int(problem.fit_intercept))])
        else:
            columns = problem.gram(free, free) + problem.fit_intercept * problem.denominator
        self.basis: list[int] = [free[k] for k in independent_columns(columns)]
        if problem.fit_intercept and not self.basis:
            self.basis = [0]

    def _limit(self, k: int, sign: int) -> Fraction | None:
        """The bound that a row meets when its a moves up (1) or down (-1), if it has one."""
        if sign != self.problem.y[k]:
            return Fraction(0)
        return None if self.problem.upper is None else sign * self.problem.upper[k]

    def _within_box(self, k: int, value: Fraction) -> Fraction:
        low, high = self._limit(k, -1), self._limit(k, 1)
        value = value if low is None else max(value, low)
        return value if high is None else min(value, high)

    def movable(self, sign: int) -> list[int]:
        return [k for k, value in enumerate(self.a) if value != self._limit(k, sign)]

    def residual(self) -> tuple[Any, int]:
        """y - K a, as integers and their denominator."""
        f, unit = self.problem.times(self.a)
        return np.array(self.problem.y, dtype=object) * unit - f, unit

    def _solve(self, targets: Any, unit: int, total: Any) -> list[Fraction]:
        """The x on the basis with K x + b = targets / unit and, given an intercept, Σ x = total."""
        problem, m = self.problem, len(self.basis)
        if not m:
            return []
        self.work += m * float(m * self.bits) ** 2 + 2e6 * len(self.a) + 1e9
        if self.work > MAX_WORK:
            raise TooLarge(
                f"An exact solution is past the limit of work: it takes systems of {m} unknowns, "
                f"whose solutions have up to {m * self.bits * 3 // 10:,} digits. Use fewer rows, a "
                "lower degree or features with fewer binary digits, such as integers; or kkt()."
            )
        matrix = problem.gram(self.basis, self.basis)
        right = [Fraction(value * problem.denominator, unit) for value in targets]
        if problem.fit_intercept:
            border = np.ones((1, m), int)
            matrix = np.block([[matrix, border.T], [border, np.zeros((1, 1), int)]])
            right.append(Fraction(total))
        whole, below = over_common_denominator(right)
        solution, denominator = solve_integers(matrix, whole)
        return [Fraction(value, denominator * below) for value in solution[:m]]

    def _advance(self, direction: dict[int, Fraction], longest: Fraction | None) -> int | None:
        """Step along a direction, and return the row whose bound cut the step short, if any."""
        blocker = None
        for k, rate in sorted(direction.items()):
            if rate and (limit := self._limit(k, 1 if rate > 0 else -1)) is not None:
                step = (limit - self.a[k]) / rate
                if longest is None or step < longest:
                    longest, blocker = step, k
        if longest is None:
            raise NotCertified(
                "In exact arithmetic, no hard margin exists: the classes are apart "
                "only by rounding. Use a finite C."
            )
        for k, rate in direction.items():
            self.a[k] += longest * rate
        return blocker

    def solve_on_basis(self) -> bool:
        """Move the basis towards its optimum. False if a row met a bound first, and left it."""
        problem, inside = self.problem, set(self.basis)
        held = [Fraction(0) if k in inside else value for k, value in enumerate(self.a)]
        f, unit = problem.times(held)
        goal = self._solve([problem.y[k] * unit - f[k] for k in self.basis], unit, -sum(held))
        goals = dict(zip(self.basis, goal, strict=True))
        if all(self._within_box(k, value) == value for k, value in goals.items()):
            self.a = [goals.get(k, value) for k, value in enumerate(held)]
            return True
        blocker = self._advance({k: value - self.a[k] for k, value in goals.items()}, Fraction(1))
        self.basis = [k for k in self.basis if k != blocker]
        return False

    def enter(self, row: int, sign: int, gain: Fraction) -> None:
        """Move a row whose condition fails by ``gain``, while the basis stays on the margin."""
        problem, rows = self.problem, [*self.basis, row]
        column = problem.gram(self.basis, [row])[:, 0]
        rates = [*self._solve(-sign * column, problem.denominator, -sign), Fraction(sign)]
        whole, unit = over_common_denominator(rates)
        curvature = Fraction(
            whole @ problem.gram(rows, rows) @ whole, unit**2 * problem.denominator
        )
        direction = dict(zip(rows, rates, strict=True))
        blocker = self._advance(direction, gain / curvature if curvature else None)
        self.basis = [k for k in rows if k != blocker]


def _simple(value: float) -> Fraction:
    """A start for a multiplier. Where many are optimal it may be kept, so short ones are better."""
    short = Fraction(value).limit_denominator(1000)
    return short if abs(short - value) <= 1e-7 * value else Fraction(value)
