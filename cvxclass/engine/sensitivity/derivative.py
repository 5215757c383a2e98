"""The derivative of a solution with respect to a parameter, or to each row's weight."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import frozen
from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.engine import native, neighbours
from cvxclass.engine.answer import Answer
from cvxclass.engine.formulated import primal_of
from cvxclass.engine.sensitivity.tangent import Kink, NoDerivative, Optimum, Rates
from cvxclass.engine.statement import Statement

#: The most rows for "sample_weight". The statement is read twice for each, and ξ gets n² entries.
MAX_WEIGHTS = 3_000


class Derivative(dict[str, Any]):
    """Derivatives by name. A name whose optimal value is not unique has none."""

    def __init__(self, rates: Any = (), undetermined: Any = ()) -> None:
        super().__init__(rates)
        self.undetermined = frozenset(undetermined)

    def __missing__(self, name: str) -> Any:
        cause = "This problem has no such name."
        if name in self.undetermined:
            cause = "The optimality conditions do not determine its value."
        raise KeyError(f"{name!r} has no derivative. {cause} These have one: {', '.join(self)}.")


def derivative(answer: Answer, name: str, direction: int | None) -> Derivative:
    """See ``Solution.derivative``."""
    if isinstance(direction, bool) or direction not in (None, 1, -1):
        raise ValueError(f"direction must be 1, -1 or None, not {direction!r}.")
    form, data = answer.formulation, answer.training_data()
    if name != "sample_weight" and not np.isfinite(neighbours.numeric_parameter(form, name)):
        raise ValueError(f"{name} is infinite in {form!r}. Solve at a finite value.")
    if name == "sample_weight" and data.n > MAX_WEIGHTS:
        raise TooLarge(
            f"{data.n:,} rows are past the limit of {MAX_WEIGHTS:,} for a derivative with respect "
            "to every weight. Use fewer rows, or give the rows of interest a parameter."
        )
    if not answer.report.ok:
        raise ValueError("This point is not certified as optimal. Solve the problem first.")
    # A derived dual has the names and the optimum of its primal.
    statement = Statement(
        form, neighbours.with_gram(data) if name == "sample_weight" else data
    ).primal
    try:
        optimum = _optimum(statement, answer)
        if name == "sample_weight":
            rates = _by_weights(optimum, direction)
        else:
            rates = _by_parameter(optimum, name, direction)
    except NoDerivative as cause:
        remedy = "Use cc.sweep to solve at nearby values."
        if isinstance(cause, Kink):
            remedy = "Pass direction=1 or direction=-1 for the derivative from one side."
        raise ValueError(
            f"The solution of {form!r} has no derivative with respect to {name}, because {cause}. "
            + remedy
        ) from None
    undetermined = optimum.undetermined | optimum.other_than(answer.values)
    per_row = answer.per_row | statement.places(statement.recognised).per_row
    found = {
        key: data.spread(rate) if key in per_row else frozen(rate) if np.ndim(rate) else float(rate)
        for key, rate in rates.items()
        if key not in undetermined
    }
    return Derivative(found, undetermined)


def _optimum(statement: Statement, answer: Answer) -> Optimum:
    if (obstacle := native.refusal(statement)) is not None:
        raise NoDerivative(f"that needs a problem that the native solvers take, and {obstacle}")
    own = answer if primal_of(answer.formulation) is None else None
    if (candidate := neighbours.composite_optimum(statement, own)) is None:
        raise NoDerivative("the native solvers could not certify its multipliers")
    return Optimum(statement, candidate)


def _by_parameter(optimum: Optimum, name: str, direction: int | None) -> Rates:
    form, data = optimum.statement.formulation, optimum.statement.data
    value = neighbours.numeric_parameter(form, name)
    unit = abs(value) or 1.0

    def curve(change: float) -> Statement:
        try:
            nearby = neighbours.changed(form, name, value + change * unit)
        except ValueError as error:
            side = "above" if change > 0 else "below"
            cause = f"a value just {side} {value:g} is refused ({error})"
            raise (Kink if direction is None else NoDerivative)(cause) from None
        return Statement(nearby, neighbours.for_kernel_of(nearby, form, data))

    return {key: rate / unit + 0.0 for key, rate in optimum.rates(curve, direction).items()}


def _by_weights(optimum: Optimum, direction: int | None) -> Rates:
    form, data = optimum.statement.formulation, optimum.statement.data
    rates = {
        k: np.full((*np.shape(v), len(data.samples)), np.nan) for k, v in optimum.values.items()
    }

    def curve(row: int, change: float) -> Statement:
        return Statement(form, _reweighted(data, row, 1 + change))

    for row, weight in zip(data.rows, data.weight, strict=True):
        found = optimum.rates(partial(curve, row), direction)
        rates = {key: rate for key, rate in rates.items() if key in found}
        for key, rate in rates.items():
            rate[..., row] = found[key] / weight + 0.0
    return rates


def _reweighted(data: Data, row: int, factor: float) -> Data:
    weight = data.samples.weight.copy()
    weight[row] *= factor
    samples = dataclasses.replace(data.samples, weight=frozen(weight), given_weight=None)
    # Only a clipped Gram matrix depends on the weights.
    if getattr(data.samples.space, "projector", None) is None:
        vars(samples)["space"] = data.samples.space
    return dataclasses.replace(data, samples=samples)
