"""From the values of a solved problem to its decision function."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.kernels.spaces import FeatureSpace


class Values(dict[str, Any]):
    """Variables and multipliers by name. ``variables`` says which are which."""

    def __init__(self, values: Mapping[str, Any], variables: Iterable[str]) -> None:
        super().__init__(values)
        self.variables = frozenset(variables)


@dataclass(frozen=True)
class Undefined:
    """Stands in for the classifier of a problem that defines none. Its optimum is still of use."""

    name: str

    def __call__(self, X: Any) -> Floats:
        raise ValueError(
            f"{self.name} defines no classifier. Name the variables of f(x) = x·w + b w and b, or "
            "override classifier(self, data, values)."
        )


def hyperplane(data: Data, w: Any, b: Any = 0.0) -> Hyperplane | Expansion:
    """The function whose training values are ``data.X @ w + b``; a matrix w scores each class."""
    w = np.array(w, dtype=float)
    if w.shape not in [(data.d,), (data.d, len(data.classes))]:
        raise ValueError(
            f"w has shape {w.shape}, but a classifier needs one value per column of data.X "
            f"({data.d}), or a column of them per class. Reshape it, or override classifier."
        )
    return data.space.from_coordinates(w, _intercept(b, w))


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
    c = np.zeros((len(data.samples.kept), *function.c.shape[1:]))
    c[function.columns] = function.c
    elsewhere = np.delete(c, data.positions, axis=0).any()
    return {"b": function.b} | ({} if elsewhere else {"c": c[data.positions]})
