"""Checking at every solve that the composite is the stated problem. Each residual is relative.

Let P be the composite's objective at the answer, and D the bound that its multipliers prove.

1. At the answer, CVXPY finds the stated constraints met and the stated objective equal to P.
2. At another point, CVXPY's values of the objective and constraints are those of the reading, and
   the constraints that the reading added for atoms hold. So it asks no more than the statement.
3. There the reading's Lagrangian, at feasible multipliers, equals the composite's. Both are affine
   in the slacks, so D bounds the reading too, however the slacks were minimised out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.program import Program
from cvxclass.model.affine import Point
from cvxclass.model.composite import Candidate
from cvxclass.model.matching import generic, stand_in
from cvxclass.model.reading import Reading
from cvxclass.model.translation import Translation
from cvxclass.model.transposition import Transposition

#: The other point lies this far from the answer: near enough to stay in each atom's domain.
STEP = 1e-3
TINY = 1e-300


class Faithfulness(NamedTuple):
    """The residuals of the three checks, the first split into its parts."""

    stated_objective: float
    objective: float
    constraints: dict[str, Floats]
    reading: float
    lagrangian: float


def faithfulness(
    form: Translation | Transposition,
    programs: Sequence[Program],
    candidate: Candidate,
    F: Floats,
    answer: Point,
) -> Faithfulness:
    """``answer`` is the candidate in the reading's terms, and the first program is the one read.

    Where X is a symbol, a second program has one coordinate more, so that data.d cannot matter.
    """
    reading, program = form.reading, programs[0]
    with np.errstate(all="ignore"):
        objective = form.composite.objective(candidate.z, F)
        if isinstance(form, Transposition):
            objective = expected = -objective
            other = _moved_dual(form, answer)
        else:
            other, expected = _moved(form, candidate, F, answer)
        stated = _fill(reading, program, answer)
        violations = _violations(reading, program, answer)
        misread = np.max([_misreading(reading, each, other, each is program) for each in programs])
        if isinstance(form, Transposition):
            other = Point({form.variable: other[form.variable]}, answer.X)
        curved = form.squares if isinstance(form, Translation) else []
        lagrangian, size = _lagrangian(reading, other, answer, curved)
    return Faithfulness(
        reading.sign * stated,
        abs(stated - objective) / size,
        violations,
        float(misread),
        abs(lagrangian - expected) / size,
    )


def _moved(
    form: Translation, candidate: Candidate, F: Floats, answer: Point
) -> tuple[Point, float]:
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
            point[slack] = value + STEP * generic(slack.size) * (np.abs(value).max() or 1)
    terms = zip(composite.terms, multipliers, strict=True)
    priced = sum(u @ t.argument(moved, F) - t.function.conjugate(u).sum() for t, u in terms)
    return point, composite.penalty(moved, F) + float(priced)


def _moved_dual(form: Transposition, answer: Point) -> Point:
    a = answer[form.variable]
    a, data = a + STEP * generic(len(a)) * (np.abs(a).max() or 1), form.data
    if not (data.symbolic and form.uses_gram):
        return Point({form.variable: a}, answer.X)
    c = form.signs * a
    return Point({form.variable: a}, stand_in(c[:, None], (data.K @ c)[:, None], data.d)[0])


def _fill(reading: Reading, program: Program, point: Point) -> float:
    """Put the point in the program, and return the value of what that minimises."""
    from cvxclass.core.cvxpy_internals import assign
    from cvxclass.model.coordinates import Coordinates

    for name, variable in program.variables.items():
        source = reading.variables[name]
        assign(variable, _padded(point[source].reshape(reading.shapes[source]), variable.shape))
    for symbol in (p for p in program.problem.parameters() if isinstance(p, Coordinates)):
        assign(symbol, _padded(point.X, symbol.shape))
    return reading.sign * float(np.asarray(program.objective.value).item())


def _padded(value: Any, shape: tuple[int, ...]) -> Floats:
    if value.shape == shape:
        return value
    padded = np.zeros(shape)
    padded[tuple(map(slice, value.shape))] = value
    return padded


def _residual(constraint: Any) -> Floats:
    """lhs − rhs, as CVXPY evaluates it. For a cone, ‖v‖ − s."""
    sides = [dense(side.value) for side in constraint.args]
    if (kind := type(constraint).__name__) == "SOC":
        return np.linalg.norm(np.atleast_1d(sides[1]), axis=constraint.axis) - sides[0]
    value = sides[0] - sides[1] if len(sides) > 1 else sides[0] * (-1 if kind == "NonNeg" else 1)
    return np.broadcast_to(value, constraint.shape)


def _violations(reading: Reading, program: Program, point: Point) -> dict[str, Floats]:
    """By how much each entry of each constraint fails, beside the largest terms and variables."""
    found = {}
    largest = max(float(np.abs(point[source]).max()) for source in reading.variables.values())
    for name, constraint in program.constraints.items():
        residual = _residual(constraint).ravel()
        if type(constraint).__name__ in ("Equality", "Zero"):
            residual = np.abs(residual)
        size = 1.0
        if residual.max() > 0:
            sizes = reading.residuals[name].size_at(point)
            size = sizes.max(where=np.isfinite(sizes), initial=0) + 1e-4 * largest + TINY
        found[name] = np.maximum(residual, 0) / size
    return found


def _misreading(reading: Reading, program: Program, point: Point, is_read: bool) -> float:
    """The largest difference between the reading and CVXPY's values. Sets the auxiliaries."""
    stated = _fill(reading, program, point)
    if is_read:
        point.update((s, k * np.ravel(dense(e.value))) for s, (k, e) in reading.auxiliaries.items())
    named = {term for multiplier in reading.multipliers.values() for term in multiplier.parts}
    value, size, worst = reading.linear.at(point)[0], reading.linear.size_at(point)[0], []
    for term in (term for term in reading.summands if term not in named):
        t = term.argument.at(point)
        value += (values := term.function.value(t)).sum()
        if (sizes := np.abs(values)).any():
            size += sizes.sum() + _rounding(term, point, t)
        if not reading.auxiliaries.keys().isdisjoint(term.argument.parts):
            worst.append(
                term.function.violation(t).max() / (term.argument.size_at(point).max() + TINY)
            )
    for name, constraint in program.constraints.items():
        read, found = reading.residuals[name], _residual(constraint)
        if type(constraint).__name__ == "SOC":
            (cones,) = reading.multipliers[name].parts
            t = read.at(point)
            ours = cones.function.norms(t) - t[cones.function.starts]  # type: ignore[attr-defined]
            worst.append(np.abs(ours - found).max() / (read.size_at(point).max() + TINY))
        elif found.size == len(read):
            apart = np.where(
                found.ravel() == (ours := read.at(point)), 0, np.abs(found.ravel() - ours)
            )
            worst.append(np.max(apart / (read.size_at(point) + TINY)) if apart.any() else 0.0)
    return float(np.max([abs(value - stated) / (size + TINY), *worst]))


def _rounding(term: Any, point: Point, t: Floats) -> float:
    """The size that the rounding of a term's argument is magnified to in its value."""
    g = term.function
    slopes = np.abs(g.slope(t)) if hasattr(g, "slope") else g.weight.max()
    return float(np.sum(slopes * term.argument.size_at(point)))


def _lagrangian(
    reading: Reading, point: Point, answer: Point, curved: list[Any]
) -> tuple[float, float]:
    """The Lagrangian at a point with the answer's multipliers, and the size of its terms.

    The summands in ``curved`` are the ridge, which is kept as it is.
    """
    value, size = reading.linear.at(point)[0], reading.linear.size_at(point)[0]
    for term in reading.summands:
        g, t = term.function, term.argument.at(point)
        if term in curved:
            value, size = value + (own := g.value(t).sum()), size + own
        else:
            u = g.feasible(answer[term])
            value += u @ t - (conjugate := g.conjugate(u).sum())
            size += np.abs(u) @ term.argument.size_at(point) + abs(conjugate)
    return float(value), float(size) + TINY
