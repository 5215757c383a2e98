"""Newton's method on a program with logistic terms: a quadratic program for each step."""

from collections.abc import Callable, Iterator

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.solvers.conic import precise
from cvxclass.solvers.conic.finish import finish
from cvxclass.solvers.conic.run import Units, run
from cvxclass.solvers.options import Budget
from cvxclass.verify.conic_form import Conic, Pair
from cvxclass.verify.smooth_form import SmoothForm

MAX_STEPS = 100
STAGE = "solved again by Newton's method on the logistic terms"

ModelSolver = Callable[[Conic, Units, Budget], Pair | None]


def by_clarabel(model: Conic, units: Units, budget: Budget) -> Pair | None:
    outcome = run(model, "CLARABEL", {}, budget, units)
    return finish(model, outcome.pair, units.objective) if outcome.claim == "point" else None


def in_many_digits(model: Conic, units: Units, budget: Budget) -> Pair | None:
    return next(precise.optima(model, budget, units), None)


def methods(form: SmoothForm) -> Iterator[tuple[str, ModelSolver]]:
    """The ways to solve the models, each with its stage for the report."""
    yield STAGE, by_clarabel
    if _only_equalities(form):  # Otherwise each step would take seconds.
        yield f"{STAGE}, in {precise.DIGITS} digits", in_many_digits


def minimise(form: SmoothForm, solve: ModelSolver, budget: Budget) -> Pair | None:
    """The optimum, if every model could be solved."""
    x, pair, previous = np.zeros(len(form.rest.conic.q)), None, np.inf
    for step in range(MAX_STEPS):
        model, size = form.model(x), form.tangent(x).conic.objective_terms(x)
        if size < 1e-90:  # The objective keeps falling, and no point attains its limit.
            return None
        if budget.exhausted or (found := solve(model, Units.near(model, x, size), budget)) is None:
            break
        pair, change = found, found.x - x
        decrease = float(change @ (model.P @ change)) / size
        if step and (decrease < 1e-20 or previous / 4 < decrease < 1e-12):
            break
        # The first step leads to a feasible point, and the others stay between two such.
        x, previous = x + change * (_length(form, x, change, size) if step else 1), decrease
    return pair


def _length(form: SmoothForm, x: Floats, change: Floats, size: float) -> float:
    length, allowed = 1.0, form.value(x) + 1e-9 * size
    while length > 1e-30 and form.value(x + length * change) > allowed:
        length /= 2
    # On separable rows a full step adds only 1 to margins that may have to reach 100.
    while _only_equalities(form) and 1 <= length < 32:
        if form.value(x + 2 * length * change) > 0.9 * form.value(x + length * change):
            break
        length *= 2
    return length


def _only_equalities(form: SmoothForm) -> bool:
    return form.rest.conic.cones.zero == len(form.rest.conic.b)
