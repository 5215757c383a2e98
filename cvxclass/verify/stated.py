"""Reading a program as it was stated: its values at a point, and the rows that it is about."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data
from cvxclass.core.program import Program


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
    from cvxclass.core.cvxpy_internals import assign

    for name, variable in program.variables.items():
        assign(variable, values[name])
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
    kind = type(constraint).__name__
    if kind not in ("Inequality", "Equality", "NonNeg", "NonPos", "Zero"):
        return None
    with np.errstate(all="ignore"):
        sides = [np.asarray(dense(side.value), dtype=float) for side in constraint.args]
        pair = sides if len(sides) > 1 else [*sides, 0.0] if kind == "NonPos" else [0.0, *sides]
        low, high = np.broadcast_arrays(*pair)
        size = np.nan_to_num(np.maximum(np.abs(low), np.abs(high)), posinf=0.0)
        return np.ravel(high - low, order="F"), np.ravel(size, order="F")


def implied_constraints(expression: Any) -> Iterator[tuple[Any, bool]]:
    """The atoms' domains, each with whether its atom divides by what the domain keeps positive.

    CVXPY evaluates an atom outside its domain too: ``inv_pos(-3)`` is -1/3, not infinity.
    """
    from cvxclass.core.cvxpy_internals import own_domain

    kind = type(expression).__name__
    if not (kind == "quad_over_lin" and expression.args[1].is_constant()):
        own = expression.args if kind == "indicator" else own_domain(expression)
        for constraint in (c for c in own if c.variables()):
            exponent = getattr(expression, "p", 1)
            negative = bool(np.any(np.less(getattr(exponent, "value", exponent), 0)))
            yield constraint, negative or kind in ("quad_over_lin", "MatrixFrac", "tr_inv")
    for part in expression.args:
        yield from implied_constraints(part)


def declared(variable: Any) -> list[str]:
    """What a variable was declared to be, such as nonneg or boolean."""
    from cvxclass.core.cvxpy_internals import attributes

    return list(attributes(variable))


def outside_domain(variable: Any, value: Any) -> Floats:
    """For each entry, the largest violation of anything that the variable was declared to be."""
    value = np.reshape(np.asarray(dense(value), dtype=float), variable.shape)
    found = np.zeros(variable.shape)
    for attribute in declared(variable):
        found = np.maximum(found, ATTRIBUTES[attribute](value, variable))
    return np.ravel(found, order="F")


def _marked(variable: Any, attribute: str) -> Any:
    from cvxclass.core.cvxpy_internals import marked

    return marked(variable, attribute)


def _asymmetry(v: Floats) -> Floats:
    return np.abs(v - v.mT) / 2


def _outside_psd(v: Floats) -> Floats:
    least = np.linalg.eigvalsh((v + v.mT) / 2)[..., :1, None]
    return np.maximum(_asymmetry(v), -least)


def _outside_bounds(v: Floats, variable: Any) -> Floats:
    low, high = (dense(getattr(bound, "value", bound)) for bound in variable.bounds)
    return np.maximum(low - v, v - high)


#: The violation of each attribute at a value v. As in CVXPY, pos and neg allow zero.
ATTRIBUTES: dict[str, Callable[[Floats, Any], Floats]] = {
    "nonneg": lambda v, _: -v,
    "pos": lambda v, _: -v,
    "nonpos": lambda v, _: v,
    "neg": lambda v, _: v,
    "bounds": _outside_bounds,
    "symmetric": lambda v, _: _asymmetry(v),
    "PSD": lambda v, _: _outside_psd(v),
    "NSD": lambda v, _: _outside_psd(-v),
    "diag": lambda v, _: np.abs(v) * (1 - np.eye(v.shape[-1])),
    "sparsity": lambda v, x: np.abs(v) * ~_marked(x, "sparsity"),
    "integer": lambda v, x: np.abs(v - np.round(v)) * _marked(x, "integer"),
    "boolean": lambda v, x: np.minimum(np.abs(v), np.abs(v - 1)) * _marked(x, "boolean"),
}
