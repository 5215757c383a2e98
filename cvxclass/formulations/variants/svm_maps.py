"""Between the standard SVM and the problems whose solutions are multiples of its own."""

from typing import Any, NamedTuple

from cvxclass.core.arrays import Floats
from cvxclass.engine.solution import Solution
from cvxclass.formulations.base import AutomaticDual
from cvxclass.formulations.restated import standard_solution


class SVMPoint(NamedTuple):
    """A solution of the standard SVM at ``C``. With a kernel, ``w`` is None."""

    C: float
    w: Floats | None
    b: float
    alpha: Floats


def divided(solution: Solution, margin: float, alpha: Floats, cap: float) -> SVMPoint:
    """The SVM whose w, b, α and C are the solution's w and b, alpha and cap, over the margin."""
    w = solution.w / margin if solution.training_data().linear else None
    return SVMPoint(cap / margin, w, solution.b / margin, alpha / margin)


def require_margin(solution: Solution, kind: Any) -> None:
    """Refuse a solution of another kind of problem, or one whose optimum may be zero."""
    form = solution.formulation
    form = form.base if isinstance(form, AutomaticDual) else form
    if type(form).state is not kind.state:
        raise ValueError(f"This map is for a solution of {kind.__name__}, not of {form!r}.")
    if not abs(solution.objective) > 2 * getattr(solution.report, "suboptimality", 0.0):
        raise ValueError(
            f"{form!r} has a margin of zero on these rows, because its hulls overlap, and no SVM "
            "corresponds to it. Use a smaller cap, a larger nu, or cc.SoftMarginPrimal."
        )


def svm_parts(solution: Solution) -> tuple[float, Any, Floats, float]:
    """C, the kernel, α and N of a standard SVM with an intercept."""
    standard = standard_solution(solution)
    if standard is None or not (form := standard.formulation).fit_intercept:
        raise ValueError(
            f"This map is for the standard SVM with an intercept, not {solution.formulation!r}."
        )
    total = float(standard.training_data().weight.sum())
    return form.cost(total), form.kernel, standard.alpha, total
