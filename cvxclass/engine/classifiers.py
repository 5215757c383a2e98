"""From the values of a solved problem to its decision function."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.engine.statement import Statement
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.affine import Combination, Valuation
from cvxclass.model.score import Score, Unclear


class NamedValues(dict[str, Any]):
    """Variables and multipliers by name. ``variables`` says which are which.

    ``statement`` is the one that has the score, and ``function`` is that score if a route has it
    already. ``deferred`` gives, by name, a value that is too costly to compute unasked.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        variables: Iterable[str],
        statement: Statement | None = None,
    ) -> None:
        super().__init__(values)
        self.variables, self.statement = frozenset(variables), statement
        self.function: Any = None
        self.deferred: Callable[[str], Mapping[str, Any]] = lambda name: {}

    def __missing__(self, name: str) -> Any:
        return self.deferred(name)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.function = None
        super().__setitem__(name, value)


@dataclass(frozen=True)
class Undefined:
    """Stands in for the classifier of a problem that defines none. Its optimum is still of use."""

    name: str
    reason: str = "it applies no score data.X @ w + b to the rows"

    def __call__(self, X: Any) -> Floats:
        raise ValueError(
            f"{self.name} defines no classifier, because {self.reason}. Override "
            "classifier(self, data, values), and return cc.hyperplane(data, w, b) or any function "
            "of X."
        )


def stated_classifier(form: Any, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
    """The score in the statement. Only if it has none do the names w, b and c decide."""
    if (function := getattr(values, "function", None)) is not None:
        return function
    statement = getattr(values, "statement", None) or Statement(form, data)
    found = statement.primal.read_already()
    if found.data.symbolic and isinstance(found.score, Score):
        found = statement.primal.explicit
    if isinstance(score := found.score, Unclear):
        return Undefined(type(form).__name__, score.reason)
    if score is not None:
        sources = {*score.weights.sources(), *score.intercept.sources()}
        named = found.reading.variables.items()
        point = Valuation({s: np.ravel(values[name]) for name, s in named if s in sources}, data.X)
        return _of_score(score, point, data)
    # A multiplier named w does not count: that of |g| ≤ 1, for one, has lost w's signs.
    variables = getattr(values, "variables", values)
    if "w" in variables:
        return hyperplane(data, values["w"], values["b"] if "b" in variables else 0.0)
    if "c" in variables and np.shape(values["c"])[:1] == (data.n,):
        return expansion(data, values["c"], values.get("b", 0.0))
    return Undefined(type(form).__name__)


def _of_score(score: Score, point: Valuation, data: Data) -> Hyperplane | Expansion:
    shape, b = (-1, score.columns) if score.columns > 1 else -1, score.intercept.at(point)
    span, *others = score.weights.parts
    if isinstance(span, Combination) and not others:
        return expansion(data, score.factor * span.inner.at(point).reshape(shape), b)
    return hyperplane(data, score.weights.at(point).reshape(shape) + 0.0, b + 0.0)


def hyperplane(data: Data, w: Any, b: Any = 0.0) -> Hyperplane | Expansion:
    """The function whose training values are ``data.X @ w + b``; a matrix w scores each class."""
    w = np.array(w, dtype=float)
    if w.shape not in [(data.d,), (data.d, len(data.classes))]:
        raise ValueError(
            f"w has shape {w.shape}, but a classifier needs one value per column of data.X "
            f"({data.d}), or a column of them per class. Reshape it, or override classifier."
        )
    return data.joint_space.from_coordinates(w, _intercept(b, w))


def expansion(data: Data, c: Any, b: Any = 0.0) -> Hyperplane | Expansion:
    """The function Σ c K(x, ·) + b, with an entry of c for each row of ``data``."""
    c = np.array(c, dtype=float)
    if isinstance(data.space, FeatureSpace):
        return hyperplane(data, data.X.T @ c, b)
    return data.space.expansion(c, _intercept(b, c))


def _intercept(b: Any, coefficients: Floats) -> Any:
    b = np.array(b, dtype=float).ravel()
    if b.size not in (1, coefficients[0].size):
        raise ValueError(f"b has {b.size} entries, but a classifier needs one, or one per class.")
    return float(b[0]) if coefficients.ndim == 1 else b + np.zeros(coefficients.shape[1])


def parts_of(function: Any, data: Data) -> Mapping[str, Any]:
    """What a decision function adds to the values of a solution: b, and w or c."""
    if isinstance(function, Hyperplane):
        return {"w": function.w, "b": function.b}
    if not isinstance(function, Expansion):
        return {}
    c = np.zeros((len(data.samples.space), *function.c.shape[1:]))
    c[function.columns] = function.c
    elsewhere = np.delete(c, data.positions, axis=0).any()
    return {"b": function.b} | ({} if elsewhere else {"c": c[data.positions]})
