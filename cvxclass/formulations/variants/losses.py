"""The SVM's penalty with a smooth loss in place of the hinge."""

from dataclasses import dataclass, field
from typing import Any

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.formulations.variants.base import Variant
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class SquaredHinge(Variant):
    """The soft margin with squared slacks: ``LinearSVC``'s default, but with b unpenalised.

    ::

        minimize    ½‖w‖² + C Σ ξᵢ²
        subject to  yᵢ(xᵢ·w + b) ≥ 1 − ξᵢ    [alpha]

    A negative slack never pays, so ξ ≥ 0 is not needed. At the optimum α = 2Cξ.

    Parameters
    ----------
    C
        The price of squared slack. A row's weight multiplies it.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> SquaredHinge(C=1).solve([[-1], [1]], [-1, 1]).w.round(9).tolist()
    [0.8]
    """

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        xi = cp.Variable(data.n, name="xi")
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ cp.square(xi)),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - xi,
        )


@dataclass(repr=False)
class Logistic(Variant):
    """Logistic regression, as in ``LogisticRegression``. The decision function is the log-odds.

    ::

        minimize    ½‖w‖² + C Σ log(1 + exp(−mᵢ))
        subject to  mᵢ = yᵢ(xᵢ·w + b)    [alpha]

    Naming the margins m gives each row a multiplier: α = C / (1 + exp(m)).

    Parameters
    ----------
    C
        The weight of the loss. A row's weight multiplies it.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> Logistic(C=1).solve([[-1], [1]], [-1, 1]).w.round(4).tolist()
    [0.6748]
    """

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        m = cp.Variable(data.n, name="m")
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ cp.logistic(-m)),
            alpha=m == cp.multiply(data.y, data.X @ w + b),
        )
