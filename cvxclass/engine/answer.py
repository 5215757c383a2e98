"""A judged point: its values, its classifier and its report."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, as_labels, as_weights, frozen
from cvxclass.core.data import Data
from cvxclass.engine.provenance import Provenance
from cvxclass.engine.standardization import Standardization
from cvxclass.kernels.functions import Expansion, Hyperplane, compact
from cvxclass.kernels.standard import Linear, Polynomial
from cvxclass.verify.constant import is_constant
from cvxclass.verify.report import KKTReport


@dataclass(frozen=True, eq=False)
class Proposal:
    """A solver's own answer, before the exact finish."""

    function: Callable[[Any], Floats]
    objective: float


class _HandedOutAsCopy:
    """A field whose readers get a copy, so that ``set_params`` on it cannot reach the owner."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            raise AttributeError(self.name)  # Tells the dataclass that there is no default.
        return copy.copy(vars(instance)[self.name])

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Answer:
    """What a route makes of a candidate. ``Solution`` adds what needs the data again."""

    formulation: _HandedOutAsCopy = _HandedOutAsCopy()
    objective: float
    solver: str
    function: Callable[[Any], Floats]
    #: By name, for the rows of ``provenance`` only. Those named in ``per_row`` have one per row.
    values: Mapping[str, Any]
    per_row: frozenset[str]
    report: KKTReport
    provenance: Provenance
    data: Data | None
    tol: float
    proposal: Proposal | None = None
    #: What else its route needs to judge the point again.
    witness: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for value in (*self.values.values(), *vars(self.function).values()):
            if isinstance(value, np.ndarray):
                frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __getitem__(self, name: str) -> Any:
        values = self.values if name in self.values else self._stated_values(name)
        if name not in values:
            raise KeyError(f"This problem has no {name!r}. It has {', '.join(values)}.")
        value = values[name]
        if name in self.per_row and len(value) < self.provenance.n_samples:
            value = np.zeros((self.provenance.n_samples, *value.shape[1:]))
            value[self.provenance.rows] = values[name]
            return frozen(value)
        return float(value) if np.ndim(value) == 0 else value

    def _stated_values(self, name: str) -> Mapping[str, Any]:
        return self.values

    def _attribute(self, name: str, reason: str = "") -> Any:
        if name not in self.values:
            reason = reason or f"It has {', '.join(self.values)}."
            raise AttributeError(f"A solution of {self.formulation!r} has no {name}. {reason}")
        return self[name]

    @property
    def w(self) -> Floats:
        """The normal of the separating plane, for a linear or a polynomial kernel.

        A polynomial kernel's has an entry per column of ``cc.theory.polynomial_features``.
        """
        kernel, f = self.provenance.format.kernel, self.function
        if type(kernel) is not Linear and not (type(kernel) is Polynomial and kernel.definite):
            raise AttributeError(
                f"With {kernel!r}, w lies in the kernel's feature space. "
                "Use .c, the coefficients of f = Σ c K(x, ·) + b, or decision_function."
            )
        if isinstance(kernel, Polynomial) and isinstance(f, Expansion):
            kernel.require_explicit(*f.support.values.shape)
            return frozen(kernel.monomials(f.support.values).T @ f.c)
        # A dual may have a constraint named w or b, whose multiplier is not the classifier's.
        if not isinstance(self.function, Hyperplane):
            raise self._no_plane("w")
        return self.function.w

    @property
    def b(self) -> float:
        """The intercept: the midpoint of ``b_interval``, or 0 if none is fitted."""
        if not isinstance(self.function, Hyperplane | Expansion):
            raise self._no_plane("b")
        b: Any = self.function.b + 0.0
        return b if np.ndim(b) else float(b)

    def _no_plane(self, name: str) -> AttributeError:
        return AttributeError(
            f"The classifier of {self.formulation!r} is not x·w + b, so it has no {name}. Use "
            f"solution[name] for its values: {', '.join(self.values)}."
        )

    @property
    def alpha(self) -> Floats:
        """The multiplier of each row's margin constraint, on the C scale in every hinge form."""
        return self._attribute("alpha")

    @property
    def c(self) -> Floats:
        """The coefficients of f = Σ c K(x, ·) + b."""
        return self._attribute("c")

    @property
    def xi(self) -> Floats:
        """Each row's slack, max(0, 1 - y f)."""
        return self._attribute("xi")

    @property
    def support(self) -> Indices:
        """The sorted rows whose multiplier is positive."""
        self._attribute("alpha", "Without margin multipliers there are no support vectors.")
        alpha = self.alpha
        return np.flatnonzero((alpha > 0).reshape(len(alpha), -1).any(axis=1))

    @property
    def margin(self) -> float:
        """The width 2/|w| of the band between f = -1 and f = 1, in feature space."""
        norm = getattr(self.report, "norm", None)
        if is_constant(self.function):
            return np.inf
        if norm is None:
            w = self.function.w if isinstance(self.function, Hyperplane) else self._attribute("w")
            norm = float(np.linalg.norm(w))
        return 2 / norm if norm else np.inf

    @property
    def b_interval(self) -> tuple[float, float]:
        """The least and the greatest optimal intercept."""
        if (interval := getattr(self.report, "b_interval", None)) is None:
            raise AttributeError(
                f"A solution of {self.formulation!r} has no b_interval. Only the standard SVM "
                "with an intercept reports one."
            )
        return interval

    @property
    def classes(self) -> NDArray[Any]:
        """The labels, sorted. Of two, the later is +1."""
        return self.provenance.classes

    def decision_function(self, X: Any) -> Floats:
        """f(x) for each row of X."""
        with threads.cores():
            inputs, scaling = self.provenance.format.validate(X), self.provenance.standardization
            return scaling.evaluate(self.function, inputs) if scaling else self.function(inputs)

    def predict(self, X: Any) -> NDArray[Any]:
        """The later class where f > 0, else the earlier; with many classes, the best scoring.

        It follows ``decision_function`` exactly, so rounding decides a row on the boundary.
        """
        scores = self.decision_function(X)
        return self.classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, or of their weight, whose label is predicted."""
        predicted = self.predict(X)
        classes, labels = as_labels(y, len(predicted))
        if not set(classes.tolist()) & set(self.classes.tolist()):
            raise ValueError(
                f"y has the labels {classes[:10].tolist()}, but the classes are "
                f"{self.classes[:10].tolist()}. Pass labels of the same kind as in training."
            )
        right = predicted.astype(object) == classes.astype(object)[labels]
        return float(np.average(right, weights=as_weights(sample_weight, len(right))))

    def training_data(self) -> Data:
        """``data``, or an error that says how to supply it."""
        if self.data is None:
            raise ValueError(
                "This solution was stored without its training data. "
                "Call solution.attached(X, y) to supply it."
            )
        return self.data

    def detached(self, function: Any = None) -> Self:
        """The solution with only what predicts, its values and the summary of its report."""
        if self.data is None:
            return self
        return dataclasses.replace(
            self,
            function=compact([self.function])[0] if function is None else function,
            report=self.report.summary(),
            provenance=dataclasses.replace(
                self.provenance, fingerprint=self.data.samples.fingerprint
            ),
            data=None,
            proposal=None,
        )

    def trained_after(self, scaling: Standardization | None) -> Self:
        """The solution with a record of how its training rows were scaled."""
        source = dataclasses.replace(self.provenance, standardization=scaling)
        return dataclasses.replace(self, provenance=source)

    def __repr__(self) -> str:
        return (
            f"<Solution of {self.formulation!r}: objective {self.objective:.9g}, "
            f"gap {self.report.gap:.1e}, {self.report.verdict.lower()}>"
        )
