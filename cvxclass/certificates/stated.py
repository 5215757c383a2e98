"""Reading a program as it was stated: its values at a point, and the rows that it is about."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.arrays import Floats, dense
from cvxclass.data import Data
from cvxclass.program import Program


@dataclass(frozen=True)
class Places:
    """The rows of a problem, and the names of the arrays that have an entry for each."""

    data: Data
    per_row: frozenset[str]

    def of(self, name: str, shape: tuple[int, ...]) -> Callable[[int], Any]:
        """Says which entry of an array is meant: a row of the user's X where that applies."""

        def place(k: int) -> int | str | None:
            index = [int(i) for i in np.unravel_index(k, shape, order="F")]
            if name in self.per_row and shape[:1] == (self.data.n,):
                return int(self.data.rows[index[0]])
            return str(index) if index else None

        return place

    def columns(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The table of samples."""
        table = {"row": self.data.rows, "label": self.data.classes[self.data.labels]}
        for name in (name for name in values if name in self.per_row):
            if np.ndim(values[name]) == 1:
                table.setdefault(name, values[name])
            else:
                parts = values[name].reshape(self.data.n, -1).T
                table |= {f"{name}[{k}]": part for k, part in enumerate(parts)}
        return table


def stated_objective(program: Program, values: Mapping[str, Any]) -> float:
    """Put the variables' values in the program, and evaluate its objective."""
    for name, variable in program.variables.items():
        variable.save_value(np.asarray(values[name], dtype=float))
    with np.errstate(all="ignore"):
        return float(np.asarray(program.objective.value).item())


def addends(expression: Any) -> list[Any]:
    """The terms of a scalar sum, with constant factors multiplied out."""
    kind, args = type(expression).__name__, expression.args
    varying = [k for k, part in enumerate(args) if not part.is_constant()]
    if kind == "AddExpression":
        return [term for part in args for term in addends(part)]
    scaling = kind in ("multiply", "MulExpression", "DivExpression", "NegExpression")
    if not (scaling and len(varying) == 1 and args[k := varying[0]].shape == ()):
        return [expression]
    return [expression.copy([*args[:k], term, *args[k + 1 :]]) for term in addends(args[k])]


def stated_sides(constraint: Any) -> tuple[Floats, Floats] | None:
    """The room left in an equality or inequality, and the size of its sides. None for a cone."""
    from cvxpy import constraints as kinds

    if not isinstance(constraint, kinds.Inequality | kinds.Equality | kinds.NonNeg | kinds.Zero):
        return None
    with np.errstate(all="ignore"):
        sides = [np.asarray(dense(side.value), dtype=float) for side in constraint.args]
        low, high = np.broadcast_arrays(sides[0] if len(sides) > 1 else 0.0, sides[-1])
        size = np.nan_to_num(np.maximum(np.abs(low), np.abs(high)), posinf=0.0)
        return np.ravel(high - low, order="F"), np.ravel(size, order="F")


def implied_constraints(expression: Any) -> Iterator[tuple[Any, bool]]:
    """The atoms' domains, each with whether its atom divides by what the domain keeps positive.

    CVXPY evaluates an atom outside its domain too: ``inv_pos(-3)`` is -1/3, not infinity.
    """
    kind = type(expression).__name__
    if not (kind == "quad_over_lin" and expression.args[1].is_constant()):
        own = expression.args if kind == "indicator" else getattr(expression, "_domain", list)()
        for constraint in (c for c in own if c.variables()):
            exponent = getattr(expression, "p", 1)
            negative = bool(np.any(np.less(getattr(exponent, "value", exponent), 0)))
            yield constraint, negative or kind in ("quad_over_lin", "MatrixFrac", "tr_inv")
    for part in expression.args:
        yield from implied_constraints(part)


def declared(variable: Any) -> list[str]:
    """What a variable was declared to be, such as nonneg or boolean."""
    return [k for k, flag in variable.attributes.items() if flag is not None and flag is not False]


def outside_domain(variable: Any, value: Any) -> Floats:
    """How far each entry is from what the variable was declared to be."""
    value = np.asarray(value)
    return np.ravel(np.abs(value - dense(variable.project(value))), order="F")
