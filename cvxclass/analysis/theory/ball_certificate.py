"""Whether weights describe the smallest ball, judged from the rows alone."""

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.kernels.spaces import Space, summation_error
from cvxclass.verify.report import Condition, KKTReport
from cvxclass.verify.svm import DEFAULT_TOL
from cvxclass.verify.svm_report import gap_conditions, worst_of


def ball_report(space: Space, beta: Floats, title: str, stage: str) -> KKTReport:
    """The report on β. Both values are taken at its non-negative part, scaled to sum to 1.

    The farthest squared distance from that centre is then attained by a ball, and the weighted
    mean of the squared distances is the dual value, below which there is none.
    """
    feasible = np.maximum(beta, 0) if beta.max() > 0 else np.ones(len(beta))
    feasible /= feasible.sum()
    product = space.times(feasible)
    squared = np.maximum(space.diagonal - 2 * product + feasible @ product, 0)
    primal, dual = float(squared.max()), float(feasible @ squared)
    growth = float(np.max(getattr(space, "error_growth", 2.0)))
    terms = np.count_nonzero(feasible) + space.points.width
    error = 4 * float(summation_error(terms) + EPS * growth) * float(space.diagonal.max())
    # Rows that coincide have a ball of radius 0, and nothing to be relative to.
    size = primal or np.inf
    allowed, floor = np.full(len(beta), 10 * DEFAULT_TOL), error / size
    depth = (primal - squared) / size
    return KKTReport(
        title=title,
        checks=(
            worst_of("sign", "β ≥ 0", -beta, allowed, int),
            Condition("sum", "Σ β = 1", abs(float(beta.sum()) - 1), 10 * DEFAULT_TOL),
            worst_of(
                "slackness", "β > 0 ⇒ on the sphere", np.minimum(beta, depth), allowed + floor, int
            ),
            *gap_conditions((primal - dual) / size, floor, DEFAULT_TOL),
        ),
        notes=space.notes,
        primal=primal,
        dual=dual,
        gap=(primal - dual) / size,
        stages=(stage,),
        point_columns={"beta": beta, "distance": np.sqrt(squared)}.copy,
    )
