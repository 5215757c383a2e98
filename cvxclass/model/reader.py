"""Reading a program: its objective, its constraints and what its variables were declared to be."""

import math
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.model.affine import Affine, Product, Source, constant
from cvxclass.model.expressions import Applied, ExpressionReader
from cvxclass.model.functions import PLQ
from cvxclass.model.reading import Reading, Unreadable
from cvxclass.model.uniform import compact, every, plus

#: For each kind of linear constraint, the sign of its first side and the least multiplier.
LINEAR_CONSTRAINTS = {
    "Inequality": (1, 0.0),
    "NonPos": (1, 0.0),
    "NonNeg": (-1, 0.0),
    "Equality": (1, -math.inf),
    "Zero": (1, -math.inf),
}


def read(program: Program, data: Data) -> Reading:
    """Read any program. What is not in the table is kept, and named in ``obstacle``."""
    reading = Reading(1 if type(program.objective).__name__ == "Minimize" else -1, constant(0))
    reader = ExpressionReader(reading, program, data)
    for name, variable in program.variables.items():
        _declare(reader, reading.variables[name], variable)
    objective = reader.affine(program.objective.expr) * float(reading.sign)
    for name, constraint in program.constraints.items():
        reader.place = f"the constraint {name!r}"
        _constrain(reader, name, constraint)
    reading.linear = _add_up(reader, objective).trimmed()
    if reader.products.basis in reading.linear.parts:
        raise Unreadable("the kernel's coordinates are used other than in a product")
    for term in reading.summands:
        for source in (s for s in term.argument.sources() if isinstance(s, Applied)):
            reader.refuse(f"{source.name} stands inside {term.name}, not in the objective's sum")
            reader.add(source.name, None, source.argument)
        if not every(np.isfinite(compact(term.argument.constant))):
            reader.refuse(f"{term.name} holds a number that is not finite")
    return reading


def _declare(reader: ExpressionReader, source: Source, variable: Any) -> None:
    from cvxclass.core.cvxpy_internals import attributes

    place, entries = f"the domain of {source.name}", Affine.of(source)
    for attribute, setting in attributes(variable).items():
        if attribute in ("nonneg", "pos", "nonpos", "neg"):
            reader.bound(place, entries * (-1.0 if attribute in ("nonneg", "pos") else 1.0))
        elif attribute == "bounds":
            for sign, end in zip((-1.0, 1.0), setting, strict=True):
                end = np.broadcast_to(dense(getattr(end, "value", end)), variable.shape).ravel()
                reader.bound(place, (entries - end.astype(float)) * sign)
        else:
            reader.refuse(f"{source.name} is declared {attribute}")


def _constrain(reader: ExpressionReader, name: str, constraint: Any) -> None:
    kind, reading = type(constraint).__name__, reader.reading
    if kind in LINEAR_CONSTRAINTS:
        sign, least = LINEAR_CONSTRAINTS[kind]
        first, *second = (reader.affine(side, constraint.shape) for side in constraint.args)
        residual = first - second[0] if second else first * float(sign)
        if least == 0 and (multiplier := _ball(reader, residual)) is not None:
            reading.multipliers[name] = multiplier
        elif least == 0:
            reading.multipliers[name] = reader.bound(reader.place, residual)
        else:
            equality = PLQ.of(len(residual), least, math.inf)
            reading.multipliers[name] = reader.add(reader.place, equality, residual)
        reading.residuals[name] = residual
    elif kind == "SOC" and constraint.args[1].ndim <= 2:
        bound, vectors = constraint.args
        axis = constraint.axis if vectors.ndim == 2 else None
        reading.multipliers[name] = -reader.cones(reader.affine(bound), reader.along(vectors, axis))
        reading.residuals[name] = reading.summands[-1].argument
    else:
        reader.refuse(f"{reader.place} is a {kind}")
        for side in constraint.args:
            reader.add(reader.place, None, reader.affine(side))


def _ball(reader: ExpressionReader, residual: Affine) -> Affine | None:
    """If the constraint is Σ aⱼ vⱼ² ≤ r², states it as a cone and returns its multiplier."""
    square = next(iter(residual.parts), None)
    if len(residual) > 1 or len(residual.parts) != 1 or not isinstance(square, Applied):
        return None
    weight, bound = residual.total(square), -float(residual.constant[0])
    if square.name != "a square" or weight.min() < 0 or not 0 < bound < math.inf:
        return None
    radius, used = math.sqrt(bound), np.flatnonzero(weight)
    multipliers = reader.cones(constant(radius), square.argument[used] * np.sqrt(weight[used]))
    return multipliers[:1] * (-0.5 / radius)


def _is_of_slacks(source: Applied, n: int) -> bool:
    """Whether entries of weight zero must be kept, so that every slack has the same terms."""
    slacks = all(type(s) is Source and s.size >= n for s in source.argument.parts)
    return slacks and isinstance(source.weighted(np.ones(1)), PLQ)


def _add_up(reader: ExpressionReader, objective: Affine) -> Affine:
    """Make a summand of each function in the objective, and return what is linear."""
    weights: dict[Source, Floats] = {}

    def collect(expression: Affine) -> Affine:
        for source in expression.parts:
            if isinstance(source, Applied):
                weights[source] = plus(expression.total(source), weights.get(source, 0))
                expression = expression.without(source)
            elif isinstance(source, Product) and source.matrix is not None:
                back = source.matrix.T @ expression.total(source).reshape(-1, source.columns)
                inner = collect((source.inner * np.ravel(back)).summed(1))
                expression = expression.without(source) + inner
        return expression

    linear = collect(objective)
    for source, weight in weights.items():
        assert isinstance(source, Applied)
        if not every(((k := compact(weight)) >= 0) & (k < np.inf)):
            reader.refuse(f"{source.name} has a weight that is negative or not finite")
        elif not (every(weight) or _is_of_slacks(source, reader.data.n)):
            used = np.repeat(weight > 0, len(source.argument) // source.size)
            if used.any():
                reader.add(source.name, source.weighted(weight[weight > 0]), source.argument[used])
        else:
            reader.add(source.name, source.weighted(weight), source.argument)
    return linear
