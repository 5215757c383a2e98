"""The SVM whose rows may each be anywhere in a ball."""

from dataclasses import dataclass, field
from typing import Any

from cvxclass.core.data import Data
from cvxclass.core.parameters import require_finite
from cvxclass.core.program import Program
from cvxclass.formulations.variants.base import Variant
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class RobustSVM(Variant):
    """The soft margin for the worst shift of each row by at most ``radius``: a cone program.

    ::

        minimize    ½‖w‖² + C Σ ξᵢ
        subject to  yᵢ(xᵢ·w + b) − radius ‖w‖ ≥ 1 − ξᵢ    [alpha]
                    ξᵢ ≥ 0                                [mu]

    Parameters
    ----------
    C
        The price of slack. A row's weight multiplies it.
    radius
        The length of the noise; with a kernel, in its feature space.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> RobustSVM(C=10, radius=0.5).solve([[-1], [1]], [-1, 1]).w.round(6).tolist()
    [2.0]
    """

    C: float = 1.0
    radius: float = 0.1
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    def validate(self) -> None:
        super().validate()
        require_finite("radius", self.radius)
        if self.radius < 0:
            raise ValueError(f"radius must be at least 0, not {self.radius!r}.")

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        xi = cp.Variable(data.n, name="xi")
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) - self.radius * cp.norm(w) >= 1 - xi,
            mu=xi >= 0,
        )
