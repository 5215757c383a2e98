"""Checking at every solve that the composite is the stated problem. Each residual is relative.

Let P be the composite's objective at the answer, and D the bound that its multipliers prove.

1. At the answer, CVXPY finds the stated constraints met and the stated objective equal to P.
2. At another point, CVXPY's values of the objective and constraints are those of the reading, and
   the constraints that the reading added for atoms hold. So it asks no more than the statement.
3. There the reading's Lagrangian, at feasible multipliers, equals the composite's. Both are affine
   in the slacks, so D bounds the reading too, however the slacks were minimised out.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.program import Program
from cvxclass.model.affine import Source, Valuation
from cvxclass.model.composite import Candidate
from cvxclass.model.functions import Cones
from cvxclass.model.matching import generic, stand_in
from cvxclass.model.reading import Reading
from cvxclass.model.translation import Translation
from cvxclass.model.transposition import Transposition
from cvxclass.model.uniform import some, times

#: The other point lies this far from the answer: near enough to stay in each atom's domain.
STEP = 1e-3
TINY = 1e-300
EQUALITIES = ("Equality", "Zero")


class Faithfulness(NamedTuple):
    """The residuals of the three checks, the first split into its parts."""

    objective: float
    constraints: dict[str, Floats]
    reading: float
    lagrangian: float


def faithfulness(
    form: Translation | Transposition,
    program: Program,
    candidate: Candidate,
    F: Floats,
    answer: Valuation,
) -> Faithfulness:
    """``answer`` is the candidate in the reading's terms."""
    reading = form.reading
    with np.errstate(all="ignore"):
        objective = form.composite.objective(candidate.z, F)
        if isinstance(form, Transposition):
            objective = expected = -objective
            other = _moved_dual(form, answer)
        else:
            other, expected = _moved(form, candidate, F, answer)
        if isinstance(form, Transposition):
            lagrangian, size = _lagrangian(reading, Valuation(other, answer.X), answer, [])
        else:
            lagrangian, size = _lagrangian(reading, other, answer, form.squares)
        misread = _misreading(reading, program, other.without(reading.auxiliaries))
        # The answer comes last, so that it is what the program's variables are left holding.
        stated = _Stated(reading, program, answer)
        violations = _violations(stated, answer)
    return Faithfulness(
        abs(stated.objective - objective) / size,
        violations,
        misread,
        abs(lagrangian - expected) / size,
    )


def _moved(
    form: Translation, candidate: Candidate, F: Floats, answer: Valuation
) -> tuple[Valuation, float]:
    """Another point, and the composite's Lagrangian there."""
    composite, (z, multipliers, _) = form.composite, candidate
    moved = z + STEP * generic(len(z)) * (np.abs(z) + np.abs(z).min(where=z != 0, initial=1))
    if composite.implicit or form.spans:
        # A multiple of W has known scores and coefficients.
        composite.weights(moved)[:], F = (1 + STEP) * composite.weights(z), (1 + STEP) * F
    elif composite.columns:
        F = composite.scores(moved)
    point = form.variables(Candidate(moved, tuple((1 + STEP) * u for u in multipliers)), F)
    for slack, _ in form.reduced.minimisers:
        if slack not in form.spans:
            value = answer[slack]
            point[slack] = value + STEP * (np.abs(value).max() or 1) * generic(slack.size)
    terms = zip(composite.terms, multipliers, strict=True)
    priced = sum(u @ t.argument(moved, F) - t.function.conjugate(u).sum() for t, u in terms)
    return point, composite.penalty(moved, F) + float(priced)


def _moved_dual(form: Transposition, answer: Valuation) -> Valuation:
    a = answer[form.variable]
    a, data = a + STEP * generic(len(a)) * (np.abs(a).max() or 1), form.data
    if not (data.symbolic and form.uses_gram):
        return Valuation({form.variable: a}, answer.X)
    c = form.signs * a
    return Valuation({form.variable: a}, stand_in(c[:, None], (data.K @ c)[:, None], data.d)[0])


class _Stated:
    """CVXPY's own values of the statement at a point, which it puts in the program."""

    def __init__(self, reading: Reading, program: Program, point: Valuation) -> None:
        from cvxclass.core.cvxpy_internals import assign, evaluated

        for name, variable in program.variables.items():
            assign(variable, point[reading.variables[name]].reshape(variable.shape))
        if reading.symbol is not None:
            assign(reading.symbol, point.X)
        self.reading, self.value = reading, partial(evaluated, known={})
        #: A constraint on a group of rows has no entries if the group is absent.
        self.constraints = {k: c for k, c in program.constraints.items() if c.size}
        #: What the program minimises.
        self.objective = reading.sign * np.asarray(self.value(program.objective.expr), float).item()

    def auxiliaries(self) -> dict[Source, Floats]:
        atoms = self.reading.auxiliaries.items()
        return {s: times(np.ravel(dense(self.value(e))), sign) for s, (sign, e) in atoms}

    def residual(self, constraint: Any) -> Floats:
        """lhs − rhs. For a cone, ‖v‖ − s."""
        first, *second = (dense(self.value(side)) for side in constraint.args)
        if (kind := type(constraint).__name__) == "SOC":
            return np.linalg.norm(np.atleast_1d(second[0]), axis=constraint.axis) - first
        value = first - second[0] if second else first * (-1 if kind == "NonNeg" else 1)
        return np.broadcast_to(value, constraint.shape)


def auxiliary_values(reading: Reading, program: Program, point: Valuation) -> dict[Source, Floats]:
    """The value of each atom that has a variable of its own, as CVXPY evaluates it."""
    return _Stated(reading, program, point).auxiliaries()


def _violations(stated: _Stated, point: Valuation) -> dict[str, Floats]:
    """By how much each entry of each constraint fails, beside the largest terms and variables."""
    found, reading = {}, stated.reading
    for name, constraint in stated.constraints.items():
        residual = stated.residual(constraint).ravel(order="F")
        if type(constraint).__name__ in EQUALITIES:
            residual = np.abs(residual)
        size = 1.0
        if residual.max() > 0:
            largest = max(np.abs(point[source]).max() for source in reading.variables.values())
            sizes = reading.residuals[name].size_at(point)
            size = sizes.max(where=np.isfinite(sizes), initial=0) + 1e-4 * largest + TINY
        found[name] = np.maximum(residual, 0) / size
    return found


def _misreading(reading: Reading, program: Program, point: Valuation) -> float:
    """The largest difference between the reading and CVXPY's values. Sets the auxiliaries."""
    stated = _Stated(reading, program, point)
    point.update(stated.auxiliaries())
    named = {term for multiplier in reading.multipliers.values() for term in multiplier.parts}
    value, size, worst = reading.linear.at(point)[0], reading.linear.size_at(point)[0], []
    for term in (term for term in reading.summands if term not in named):
        t = term.argument.at(point)
        if not getattr(g := term.function, "is_constraint", False) and some(values := g.value(t)):
            value += values.sum()
            size += np.abs(values).sum() + _rounding(term, point, t)
        of_atom = not reading.auxiliaries.keys().isdisjoint(term.argument.parts)
        if of_atom and (violation := g.violation(t).max()):
            worst.append(violation / (term.argument.size_at(point).max() + TINY))
    worst += [_misread(stated, k, c, point) for k, c in stated.constraints.items()]
    return float(np.max([abs(value - stated.objective) / (size + TINY), *worst]))


def _misread(stated: _Stated, name: str, constraint: Any, point: Valuation) -> float:
    """How far a constraint's summand is from what CVXPY makes of the constraint."""
    multiplier, found = stated.reading.multipliers[name], stated.residual(constraint).ravel()
    term: Any = next(iter(multiplier.parts), None)
    if term is None:
        return 0.0
    g, t, sizes = term.function, term.argument.at(point), term.argument.size_at(point)
    if isinstance(g, Cones):
        ours, norms = g.norms(t) - t[g.starts], g.norms(t) + t[g.starts]
        # A bound on a sum of squares was read as one on its root.
        found = found if type(constraint).__name__ == "SOC" else found / norms
        return float(np.abs(ours - found).max() / (sizes.max() + TINY))
    if not g.is_constraint or (some(g.low) and type(constraint).__name__ not in EQUALITIES):
        return np.inf
    prices = multiplier.at({term: (u := generic(term.size))})
    return float(abs(prices @ np.where(prices == 0, 0, found) - u @ t) / (u @ sizes + TINY))


def _rounding(term: Any, point: Valuation, t: Floats) -> float:
    """The size that the rounding of a term's argument is magnified to in its value."""
    g = term.function
    slopes = np.abs(g.slope(t)) if hasattr(g, "slope") else g.weight.max()
    sizes = term.argument.size_at(point)
    return float(np.sum(slopes * sizes, where=sizes > 0))  # At 0, the entropy's slope is infinite.


def _lagrangian(
    reading: Reading, point: Valuation, answer: Valuation, ridge: list[Any]
) -> tuple[float, float]:
    """The Lagrangian at a point with the answer's multipliers, and the size of its terms.

    The summands in ``ridge`` are kept as they are.
    """
    value, size = reading.linear.at(point)[0], reading.linear.size_at(point)[0]
    for term in reading.summands:
        g, t = term.function, term.argument.at(point)
        if term in ridge:
            value, size = value + (own := g.value(t).sum()), size + own
        else:
            u = g.feasible(answer[term])
            value += u @ t - (conjugate := g.conjugate(u).sum())
            size += np.abs(u) @ term.argument.size_at(point) + abs(conjugate)
    return float(value), float(size) + TINY
