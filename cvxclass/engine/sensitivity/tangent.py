"""The tangent to a curve of optima, by the implicit function theorem.

If Φ(x, θ) = 0 are the KKT conditions on the active set, then  ∂Φ/∂x · dx/dθ = −∂Φ/∂θ.  The
Jacobian ∂Φ/∂x is exact. A statement is any Python code, so ∂Φ/∂θ is a difference quotient of
second order between statements that are read, and not solved, at nearby θ.

Where strict complementarity fails, the active set depends on the side from which θ is left. It
is found by pivoting until each switch at zero moves the way that was assumed.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.engine import native
from cvxclass.engine.classifiers import parts_of
from cvxclass.engine.sensitivity.complementarity import Signs
from cvxclass.engine.sensitivity.conditions import Conditions
from cvxclass.engine.sensitivity.newton import Jacobian
from cvxclass.engine.statement import Statement
from cvxclass.model.composite import Candidate
from cvxclass.model.transposition import Transposition

#: The relative change in θ, at which truncation and rounding both leave about ten digits.
STEP = 1e-5
#: A switch this near zero at the polished optimum is at zero.
DEGENERATE = 1e-10
#: Rates that differ by less, relative to the values or to each other, are the same.
SAME_RATE = 1e-6
MAX_PIVOTS = 60
#: Multiples of the step, and their weights in a first derivative.
CENTRAL, FORWARD = {-1: -0.5, 1: 0.5}, {0: -1.5, 1: 2.0, 2: -0.5}

#: The statement after a relative change in θ.
Curve = Callable[[float], Statement]
Rates = dict[str, Any]


class NoDerivative(Exception):
    """Why there is none, in words that can follow "because"."""


class Kink(NoDerivative):
    """The two one-sided derivatives differ."""


class Optimum:
    """An optimum of a statement's composite, polished by Newton's method."""

    def __init__(self, statement: Statement, candidate: Candidate) -> None:
        self.statement, self.problem = statement, _form(statement).composite
        problem, self.F = self.problem, self.problem.scores(candidate.z)
        kkt = self.conditions = Conditions(problem, candidate, self.F)
        self._jacobian = lru_cache(4)(self._factorised)
        for _ in range(6):
            on = kkt.switches(problem, kkt.x, self.F) > DEGENERATE
            self._jacobian.cache_clear()
            dx = self.jacobian(on).step(kkt.residual(problem, kkt.x, self.F, on))[0]
            kkt.x = kkt.x + dx
            self.F = problem.scores(kkt.candidate(kkt.x).z)
            self.switches = kkt.switches(problem, kkt.x, self.F)
            self.on, self.degenerate = self.switches > 0, np.abs(self.switches) <= DEGENERATE
            if (on == self.on)[~self.degenerate].all() and self._size(dx) < 1e-8:
                break
        else:
            raise NoDerivative("its KKT system is too near singular to solve in float64")
        self.on &= ~self.degenerate
        self.values = self._values(statement, kkt.x, self.F)
        #: The names that another optimum may give other values.
        self.undetermined: set[str] = set()
        self._tested: set[bytes] = set()

    def _factorised(self, on: bytes) -> Jacobian:
        return Jacobian(self.conditions, self.F, np.frombuffer(on, bool))

    def jacobian(self, on: Signs) -> Jacobian:
        return self._jacobian(on.tobytes())

    def _size(self, dx: Floats) -> float:
        """The size of a change, relative to z and to each term's multipliers."""
        kkt = self.conditions
        (dz, du, _), z = kkt.candidate(dx), kkt.candidate(kkt.x).z
        sizes = (np.abs(d).max() / e.unit for d, e in zip(du, kkt.equations, strict=True))
        return float(max(np.abs(dz).max() / max(np.abs(z).max(), 1e-6), *sizes))

    def _values(self, statement: Statement, x: Floats, F: Floats) -> Rates:
        """The objective, the stated names and the classifier's parts at any point."""
        form, candidate = _form(statement), self.conditions.candidate(x)
        with np.errstate(all="ignore"):
            values = native.named_values(statement, candidate, form.point(candidate, F))
        function = statement.formulation.classifier(form.data.without_symbol(), values)
        sign = form.reading.sign * (-1 if isinstance(form, Transposition) else 1)
        objective = sign * self.conditions.objective(form.composite, x, F)
        parts = parts_of(function, statement.data)
        return {"objective": objective, **values, **{k: parts[k] for k in parts if k not in values}}

    def other_than(self, values: Mapping[str, Any]) -> set[str]:
        """The names to which a solver gave other values, beyond what its gap accounts for."""
        return {
            name
            for name, own in self.values.items()
            if np.shape(given := values.get(name, own)) != np.shape(own)
            or _largest(given - own) > 1e-2 * max(_largest(own), self._floor)
        }

    def rates(self, curve: Curve, direction: int | None) -> Rates:
        """Each value's derivative along the curve, from one side or from both."""
        curve = lru_cache(None)(curve)
        if direction is not None:
            return self._rates(curve, direction * STEP, FORWARD)
        if not self.degenerate.any() and self._is_smooth(curve):
            return self._rates(curve, STEP, CENTRAL)
        right, left = (self._rates(curve, step, FORWARD) for step in (STEP, -STEP))
        for name in (name for name in right if name in left and name not in self.undetermined):
            size = max(map(_largest, (right[name], left[name], self.values[name])))
            if _largest(right[name] - left[name]) > SAME_RATE * max(size, self._floor):
                raise Kink(f"{name} has a kink there")
        return {name: (right[name] + left[name]) / 2 for name in right if name in left}

    @property
    def _floor(self) -> float:
        """The size beside which a value that should be zero is rounding."""
        return 1e-3 * float(np.abs(self.conditions.x).max())

    def _at(self, curve: Curve, change: float) -> Statement:
        statement = curve(change) if change else self.statement
        form = statement.recognised.form
        if form is None or not self.conditions.fits(form.composite):
            raise NoDerivative("the problem has other terms or variables at nearby values")
        return statement

    def _residual(self, curve: Curve, change: float, on: Signs) -> Floats:
        problem, kkt = _form(self._at(curve, change)).composite, self.conditions
        same = problem.space is self.problem.space
        return kkt.residual(
            problem, kkt.x, self.F if same else problem.scores(kkt.candidate(kkt.x).z), on
        )

    def _is_smooth(self, curve: Curve) -> bool:
        """Whether the statement's own numbers pass through θ without a corner."""
        before, here, after = (self._residual(curve, k * STEP, self.on) for k in (-1, 0, 1))
        bend, change = np.abs(before - 2 * here + after).max(), np.abs(after - before).max()
        return bool(bend <= 100 * STEP * change)

    def _rates(self, curve: Curve, step: float, stencil: dict[int, float]) -> Rates:
        for h in (step, step / 30, step / 900):
            on, moves, points = self._tangent(curve, h, stencil)
            # The named values are differenced along the tangent, so it must not pass a kink.
            if all(((s > 0) == self.on)[~self.degenerate].all() for *_, s in points):
                break
        else:
            raise NoDerivative("it is within 1e-8 of a kink, where rounding decides the side")
        undecided = self.degenerate & (np.abs(moves) <= SAME_RATE * abs(h))
        for each in (on & ~undecided, on | undecided):
            self._note_undetermined(each)
        values = [self._values(statement, x, F) for statement, x, F, _ in points]
        shapes = {name: {np.shape(v.get(name, ())) for v in values} for name in self.values}
        return {
            name: sum(k * v[name] for k, v in zip(stencil.values(), values, strict=True)) / h
            for name, value in self.values.items()
            if shapes[name] == {np.shape(value)}
        }

    def _tangent(self, curve: Curve, h: float, stencil: dict[int, float]) -> Any:
        """The active set, the change in the switches over one step, and the stencil's points."""
        on = self.on.copy()
        for pivots in range(MAX_PIVOTS):
            change = sum(k * self._residual(curve, at * h, on) for at, k in stencil.items())
            jacobian = self.jacobian(on)
            dx, missed = jacobian.step(np.asarray(change))
            points = list(self._points(curve, h, stencil, dx))
            moves = sum(k * s for k, (*_, s) in zip(stencil.values(), points, strict=True))
            wrong = self.degenerate & (np.where(on, -moves, moves) > SAME_RATE * abs(h))
            solved = missed < SAME_RATE or np.abs(change).max() < 1e-10 * self._floor
            if solved and not wrong.any():
                return on, moves, points
            if not self.degenerate.any():
                break
            if not wrong.any():
                # The system has no solution, and nothing says which switch is at fault.
                wrong = self.degenerate & (np.random.default_rng(pivots).random(len(on)) < 0.5)
            # Murty's least-index rule ends the cycles that changing all at once can fall into.
            on[np.flatnonzero(wrong)[: None if pivots < 5 or not solved else 1]] ^= True
        raise NoDerivative("the optimum or its multipliers are not unique, and jump there")

    def _points(self, curve: Curve, h: float, stencil: Any, dx: Floats) -> Iterator[Any]:
        kkt = self.conditions
        for at in stencil:
            statement, x = self._at(curve, at * h), kkt.x + at * dx
            problem = _form(statement).composite
            F = problem.scores(kkt.candidate(x).z)
            yield statement, x, F, kkt.switches(problem, x, F)

    def _note_undetermined(self, on: Signs) -> None:
        if on.tobytes() in self._tested:
            return
        self._tested.add(on.tobytes())
        if (dx := self.jacobian(on).null_direction()) is None:
            return
        kkt = self.conditions
        x = kkt.x + STEP * dx / self._size(dx)
        moved = self._values(self.statement, x, self.problem.scores(kkt.candidate(x).z))
        for name in self.values.keys() - {"objective"}:
            size = max(_largest(self.values[name]), self._floor)
            if _largest(moved[name] - self.values[name]) > 1e-4 * STEP * size:
                self.undetermined.add(name)


def _largest(values: Any) -> float:
    return float(np.abs(values).max(initial=0))


def _form(statement: Statement) -> Any:
    return statement.recognised.form
