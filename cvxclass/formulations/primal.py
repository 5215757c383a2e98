"""The primal SVM, with a hard margin and with a soft one."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.formulations.mathematics import Mathematics
from cvxclass.formulations.standard import StandardForm, as_stated
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class HardMarginPrimal(StandardForm):
    """The widest margin that no row enters.

    ::

        minimize    ½‖w‖²
        subject to  yᵢ(xᵢ·w + b) ≥ 1    [alpha]

    Parameters
    ----------
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> solution = HardMarginPrimal().solve([[-4], [4]], ["no", "yes"])
    >>> solution.w.round(9).tolist(), round(solution.margin, 9)
    ([0.25], 8.0)
    """

    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    C: ClassVar[float] = math.inf

    @as_stated
    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1,
        )

    def slide(self) -> Mathematics:
        margin = ("alpha", f"{_margin(self)} ≥ 1")
        return Mathematics("minimize", self.with_b("w"), "½‖w‖²", [margin], _where(self))


@dataclass(repr=False)
class SoftMarginPrimal(StandardForm):
    """A wide margin, at a price of C for each unit by which a row falls short of it.

    ::

        minimize    ½‖w‖² + C Σ ξᵢ
        subject to  yᵢ(xᵢ·w + b) ≥ 1 − ξᵢ    [alpha]
                    ξᵢ ≥ 0                   [mu]

    Parameters
    ----------
    C
        The price of slack. A row's weight multiplies it.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> solution = SoftMarginPrimal(C=0.1).solve([[-1], [1]], [-1, 1])
    >>> solution.w.round(9).tolist(), [round(b, 9) for b in solution.b_interval]
    ([0.2], [-0.8, 0.8])
    """

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    def validate(self) -> None:
        super().validate()
        if math.inf == self.C:
            raise ValueError("C must be finite in the soft margin. Use cc.HardMarginPrimal().")

    @as_stated
    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        xi = cp.Variable(data.n, name="xi")
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - xi,
            mu=xi >= 0,
        )

    def slide(self) -> Mathematics:
        constraints = [("alpha", f"{_margin(self)} ≥ 1 − ξᵢ"), ("mu", "ξᵢ ≥ 0")]
        variables = self.with_b("w") + ", ξ"
        return Mathematics("minimize", variables, "½‖w‖² + C Σᵢ ξᵢ", constraints, _where(self))


def _margin(form: StandardForm) -> str:
    product = "xᵢ·w" if form.is_linear else "φ(xᵢ)·w"
    return f"yᵢ({product} + b)" if form.fit_intercept else f"yᵢ {product}"


def _where(form: StandardForm) -> list[str]:
    return [] if form.is_linear else ["φ(x)·φ(z) = K(x, z)"]
