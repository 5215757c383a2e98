"""Between the standard SVM and the problems whose solutions are multiples of its own."""

import math
from typing import Any, NamedTuple

from cvxclass.arrays import Floats
from cvxclass.formulations.derived import AutomaticDual
from cvxclass.formulations.solution import Solution
from cvxclass.formulations.standard import is_standard_svm


class SVMPoint(NamedTuple):
    """A solution of the standard SVM at ``C``. With a kernel, ``w`` is None."""

    C: float
    w: Floats | None
    b: float
    alpha: Floats


def divided(
    solution: Solution, kind: Any, margin: float, alpha: Floats, unit: float, cap: float
) -> SVMPoint:
    """The solution rescaled so that its margin is 1. ``alpha / unit`` gives its w, up to ``cap``."""
    form, data = solution.formulation, solution.training_data()
    form = form.base if isinstance(form, AutomaticDual) else form
    if type(form).state is not kind.state:
        raise ValueError(f"This map is for a solution of {kind.__name__}, not of {form!r}.")
    # The margin is a difference of terms of this size, and means nothing if it is lost among them.
    terms = float(abs(alpha).sum() / 2 * data.space.diagonal.max()) if unit == 1.0 else 0.0
    if not (margin > 1e-12 * terms and solution.objective):
        raise ValueError(
            f"{form!r} has a margin of zero on these rows, because its hulls overlap, and no SVM "
            "corresponds to it. Use a smaller cap, a larger nu, or cc.SoftMarginPrimal."
        )
    w = solution.w / margin if data.linear else None
    C = cap / margin if math.isfinite(cap) else cap
    return SVMPoint(C, w, solution.b / margin, alpha / (unit * margin))


def svm_parts(solution: Solution) -> tuple[float, Any, Floats, float]:
    """C, the kernel, α and N of a standard SVM with an intercept."""
    form: Any = solution.formulation
    if not (is_standard_svm(form) and form.fit_intercept):
        raise ValueError(f"This map is for the standard SVM with an intercept, not {form!r}.")
    total = float(solution.training_data().weight.sum())
    return form.cost(total), form.kernel, solution.alpha, total
