"""Judging a solution that may have been found on another machine.

With a kernel, w is given in the coordinates of a factor of the Gram matrix. Rounding decides the
order and even the number of that factor's columns, so only f and the rows' values travel.
"""

import dataclasses
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cvxclass.engine.answer import Answer
from cvxclass.engine.formulated import primal_of
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.verify.report import KKTReport

CARRIED = (
    "The solution was judged by its coefficients c and its rows' values, on the primal statement. "
    "Values in the kernel's coordinates depend on the machine, and were not checked."
)


def judged_here(judge: Callable[[Answer], KKTReport], solution: Answer) -> KKTReport:
    """The report on the values as they are, or else on the same point in our own coordinates."""
    data, form, values = solution.training_data(), solution.formulation, solution.values
    space, primal = data.space, primal_of(form) or form
    in_coordinates = "w" in values or primal is not form
    if not (isinstance(space, KernelSpace) and in_coordinates and "c" in values):
        return judge(solution)
    with suppress(ValueError):  # The shapes may not fit.
        if (report := judge(solution)).ok:
            return report
    if np.shape(values["c"])[:1] != (data.n,):
        return judge(solution)
    if "w" in values:
        w = data.X.T @ values["c"]
        # Any factor gives w the same length, which is what ``margin`` shows.
        if not np.isclose(np.linalg.norm(values["w"]), np.linalg.norm(w), rtol=1e-5, atol=0):
            return judge(solution)
        values = {**values, "w": w, "c": space.coefficients(w)}
    report = judge(dataclasses.replace(solution, formulation=primal, values=values, witness={}))
    return dataclasses.replace(report, notes=(*report.notes, CARRIED))
