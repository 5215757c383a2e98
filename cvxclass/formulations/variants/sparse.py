"""The SVM with an L1 penalty, which selects features."""

from dataclasses import dataclass

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.formulations.variants.base import Variant


@dataclass(repr=False)
class L1SVM(Variant):
    """The soft margin with ‖w‖₁ in place of ½‖w‖²: a linear program whose w has exact zeros.

    ::

        minimize    ‖w‖₁ + C Σ ξᵢ
        subject to  yᵢ(xᵢ·w + b) ≥ 1 − ξᵢ    [alpha]
                    ξᵢ ≥ 0                   [mu]

    It takes no kernel, because ‖w‖₁ depends on the choice of coordinates.

    Parameters
    ----------
    C
        The price of slack. A row's weight multiplies it.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> L1SVM(C=1).solve([[-2, -1], [2, 1]], [-1, 1]).w.round(9).tolist()
    [0.5, 0.0]
    """

    C: float = 1.0
    fit_intercept: bool = True

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        xi = cp.Variable(data.n, name="xi")
        return Program(
            cp.Minimize(cp.norm1(w) + self.C * data.weight @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - xi,
            mu=xi >= 0,
        )
