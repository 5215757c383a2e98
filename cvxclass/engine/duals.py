"""What the answer to a derived dual says of its primal."""

import dataclasses
from collections.abc import Container
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.engine.answer import Answer
from cvxclass.engine.classifiers import NamedValues, parts_of
from cvxclass.engine.conic.constant import without_cancellation
from cvxclass.engine.formulated import shortcut
from cvxclass.engine.native import CANCELLED
from cvxclass.engine.statement import Statement
from cvxclass.verify.constant import is_constant
from cvxclass.verify.report import PRECISION_LIMIT, Condition

if TYPE_CHECKING:
    from cvxclass.symbolic.duality import Duality


def conic_dual_of(form: Any) -> Any:
    """For a derived dual, the dual of its primal's conic form. None for any other problem."""
    return shortcut(form, "_conic_dual")


def duality_of(statement: Statement) -> "Duality | None":
    """The derivation of a statement's program, if it is a dual in closed form."""
    if conic_dual_of(statement.formulation) is None:
        return None
    return getattr(statement.read_already().program, "duality", None)


def with_primal(statement: Statement, answer: Answer, only: Container[str] | None = None) -> Answer:
    """The answer with the primal's variables and multipliers, or ``only`` some of them.

    The dual's certificate does not cover them, as a small error in α can be a large one in
    w = Σ α y x. So the primal's objective there, with each violation at its price, must match.
    """
    if (duality := duality_of(statement)) is None:
        return answer
    report, data = answer.report, answer.training_data()
    # No relative error can be measured at an optimum of zero.
    if (size := abs(answer.objective)) > (bound := 2 * getattr(report, "suboptimality", 0.0)):
        objective, violation = duality.primal_value(answer.values)
        excess = abs(objective - answer.objective) + violation
        allowed = max(answer.tol, PRECISION_LIMIT) * size + bound
        recovery = Condition("recovery", "the primal's objective is the same", excess, allowed)
        report = dataclasses.replace(report, checks=(*report.checks, recovery))
    # The classifier has added a w, b or c. A variable of the primal that only shares the name
    # replaces it.
    parts = parts_of(_classifier(statement, answer)(answer.values), data)
    added = {
        name: value
        for name, value in duality.recover(answer.values).items()
        if name not in [symbol.name for symbol in duality.dual.unknowns]
        and not np.array_equal(value, parts.get(name, ()))
        and (only is None or name in only)
    }
    rows = {k for k, v in added.items() if v.shape[:1] == (data.n,) and duality.per_row(k)}
    values = {**answer.values, **added}
    return dataclasses.replace(answer, values=values, per_row=answer.per_row | rows, report=report)


def nearly_cancels(statement: Statement, answer: Answer) -> bool:
    """Whether the recovered w is only the error of a CVXPY solver, where w = 0 is meant."""
    if duality_of(statement) is None or answer.solver == "native" or is_constant(answer.function):
        return False
    classifier, data = _classifier(statement, answer), answer.training_data()
    return is_constant(without_cancellation(classifier, answer.values, data, CANCELLED))


def _classifier(statement: Statement, answer: Answer) -> Any:
    data = answer.training_data()
    return lambda values: statement.formulation.classifier(data, NamedValues(values, (), statement))
