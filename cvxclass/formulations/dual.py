"""The Wolfe dual of the SVM."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.classifiers import expansion
from cvxclass.formulations.mathematics import Mathematics
from cvxclass.formulations.standard import StandardForm, as_stated
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class WolfeDual(StandardForm):
    """The SVM in its multipliers, where the rows appear only through their inner products.

    ::

        maximize    Σ αᵢ − ½ Σ αᵢαⱼ yᵢyⱼ K(xᵢ, xⱼ)
        subject to  Σ αᵢyᵢ = 0    [b]
                    αᵢ ≤ C        [xi]
                    αᵢ ≥ 0        [surplus]

    Each constraint's multiplier is the primal quantity that it is named after.

    Parameters
    ----------
    C
        The bound on the multipliers, times a row's weight. ``np.inf`` is the hard margin.
    kernel
        A kernel object or a function k(A, B).
    fit_intercept
        False drops b, and with it the equality.

    Examples
    --------
    >>> solution = WolfeDual(C=10).solve([[-1, 0], [1, 0], [1, 1]], [-1, 1, 1])
    >>> solution.alpha.round(9).tolist()
    [0.5, 0.5, 0.0]
    """

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    maximises: ClassVar[bool] = True

    @as_stated
    def state(self, data: Data) -> Program:
        import cvxpy as cp

        alpha = cp.Variable(data.n, name="alpha")
        c = cp.multiply(data.y, alpha)
        if isinstance(data.space, FeatureSpace):
            norm_squared = cp.sum_squares(data.X.T @ c)
        else:
            norm_squared = cp.quad_form(alpha, cp.psd_wrap(data.y[:, None] * data.K * data.y))
        constraints = {"b": data.y @ alpha == 0} if self.fit_intercept else {}
        if math.inf > self.C:
            constraints["xi"] = alpha <= self.C * data.weight
        return Program(
            cp.Maximize(cp.sum(alpha) - norm_squared / 2), **constraints, surplus=alpha >= 0
        )

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Any:
        return expansion(data, data.y * values["alpha"], values.get("b", 0.0))

    def slide(self) -> Mathematics:
        product = "xᵢ·xⱼ" if self.is_linear else "K(xᵢ, xⱼ)"
        constraints = [("b", "Σᵢ αᵢyᵢ = 0")] * self.fit_intercept
        constraints += [("xi", "αᵢ ≤ C")] * (math.inf != self.C) + [("surplus", "αᵢ ≥ 0")]
        return Mathematics("maximize", "α", f"Σᵢ αᵢ − ½ Σᵢⱼ αᵢαⱼ yᵢyⱼ {product}", constraints)
