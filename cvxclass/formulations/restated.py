"""A user's statement of the standard SVM as a built-in form, for the analyses that need one."""

import math
from typing import Any

from cvxclass.core.data import Data
from cvxclass.engine.formulated import is_built_in_svm
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.engine.statement import Statement
from cvxclass.formulations.standard import HardMarginPrimal, SoftMarginPrimal, StandardForm
from cvxclass.solvers.options import Options


def standard_form(formulation: Any, data: Data) -> StandardForm | None:
    """A built-in form of the SVM that the formulation states on these rows, if it states one."""
    statement = Statement(formulation, data)
    if statement.known:
        return formulation if is_built_in_svm(formulation) else None
    if (found := statement.standard) is None:
        return None
    if math.isinf(found.C):
        return HardMarginPrimal(data.kernel, found.fit_intercept)
    return SoftMarginPrimal(found.C, data.kernel, found.fit_intercept)


def standard_solution(solution: Solution) -> Solution | None:
    """The solution as one of a built-in form, if it is the optimum of a standard SVM."""
    if is_built_in_svm(solution.formulation):
        return solution
    data = solution.training_data()
    if not solution.report.ok or (form := standard_form(solution.formulation, data)) is None:
        return None
    return solve(form, data.with_free_intercept(form.fit_intercept), Options("native"))
