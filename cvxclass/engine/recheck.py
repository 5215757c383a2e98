"""The one recheck: an earlier answer is judged again from its data, by the route that found it."""

from collections.abc import Mapping
from typing import Any

from cvxclass.engine import native, svm_answers
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic import checks as conic
from cvxclass.engine.conic.portable import judged_here
from cvxclass.engine.duals import with_primal
from cvxclass.engine.formulated import is_built_in_form
from cvxclass.engine.statement import Statement
from cvxclass.engine.stored import verified
from cvxclass.verify.constant import noting_constant
from cvxclass.verify.report import KKTReport


def recheck(answer: Answer, distrust: bool) -> KKTReport:
    """A new report. With ``distrust`` it also ties the stored parts to the ones it certifies."""

    def judge(answer: Answer) -> KKTReport:
        statement = Statement(answer.formulation, answer.training_data())
        rebuilt = with_primal(statement, _rebuilt(statement, answer, distrust), answer.values)
        return verified(answer, rebuilt) if distrust else rebuilt.report

    portable = is_built_in_form(answer.formulation) or _is_native(answer)
    return noting_constant(
        judge(answer) if portable else judged_here(judge, answer), answer.function
    )


def _is_native(answer: Answer) -> bool:
    return "point" in answer.witness


def _rebuilt(statement: Statement, answer: Answer, distrust: bool) -> Answer:
    if statement.known:
        return svm_answers.again(statement.formulation, answer)
    if not _is_native(answer):
        return conic.again(statement, answer, distrust)
    form = statement.recognised.form
    if form is None or (candidate := native.candidate_of(form.composite, answer)) is None:
        raise ValueError(
            f"The solution does not have the variables that {answer.formulation!r} has on this "
            "data. It belongs to another statement of the problem; solve it again."
        )
    return native.judged(statement, candidate, answer.tol)


def stated_values(answer: Answer, name: str | None = None) -> Mapping[str, Any]:
    """An answer's values for every name in ``state``, or at least for the one named."""
    if is_built_in_form(answer.formulation):
        return svm_answers.stated_values(answer.formulation, answer, name)
    if not _is_native(answer) or (answer.data is None and name is not None):
        return answer.values
    statement = Statement(answer.formulation, answer.training_data())
    return {**answer.values, **native.coordinates(statement, answer.witness["point"], name)}
