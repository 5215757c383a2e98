"""Regularised risk in a reproducing kernel Hilbert space."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from cvxclass.core.data import Data
from cvxclass.core.parameters import require_choice, require_positive
from cvxclass.core.program import Program
from cvxclass.engine.scales import AwaitingN, lam_from_C, other_scale
from cvxclass.formulations.mathematics import Mathematics
from cvxclass.formulations.standard import StandardForm, as_stated
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class RKHS(StandardForm):
    """The mean loss plus λ‖f‖², over f = Σ cⱼ K(xⱼ, ·), as the representer theorem allows.

    ::

        minimize    (1/N) Σ ξᵢ + λ c′Kc
        subject to  yᵢ(f(xᵢ) + b) ≥ 1 − ξᵢ    [beta]
                    ξᵢ ≥ 0                    [mu]

    With the hinge loss this is the SVM at C = 1/(2λN), with objective and multipliers 2λ times
    the SVM's. The squared loss (y − f − b)² has no constraints.

    Parameters
    ----------
    lam
        The weight λ of the norm.
    loss
        ``"hinge"`` or ``"squared"``.
    kernel
        A kernel object or a function k(A, B).
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> RKHS(lam=0.01).dual(n=100)
    WolfeDual(C=0.5)
    """

    lam: float = 0.01
    loss: str = "hinge"
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    def validate(self) -> None:
        if not isinstance(self.lam, AwaitingN):
            require_positive("lam", self.lam)
        require_choice("loss", self.loss, ("hinge", "squared"))
        super().validate()

    @as_stated
    def state(self, data: Data) -> Program:
        import cvxpy as cp

        c, b = cp.Variable(data.n, name="c"), self.intercept()
        if isinstance(data.space, FeatureSpace):
            # K = XX′ has low rank here, so naming w = X′c saves forming it.
            w = cp.Variable(data.d, name="w")
            f, norm_squared, link = data.X @ w, cp.sum_squares(w), {"link": w == data.X.T @ c}
        else:
            f, norm_squared, link = data.K @ c, cp.quad_form(c, cp.psd_wrap(data.K)), {}
        share = data.weight / data.weight.sum()
        if self.loss == "squared":
            risk = cp.sum_squares(cp.multiply(share**0.5, data.y - f - b))
            return Program(cp.Minimize(risk + self.lam * norm_squared), **link)
        xi = cp.Variable(data.n, name="xi")
        return Program(
            cp.Minimize(share @ xi + self.lam * norm_squared),
            beta=cp.multiply(data.y, f + b) >= 1 - xi,
            mu=xi >= 0,
            **link,
        )

    def slide(self) -> Mathematics:
        where = ["f(x) = Σⱼ cⱼ K(xⱼ, x)" + " + b" * self.fit_intercept, "‖f‖² = Σᵢⱼ cᵢcⱼ K(xᵢ, xⱼ)"]
        if self.loss == "squared":
            objective = "(1/N) Σᵢ (yᵢ − f(xᵢ))² + λ‖f‖²"
            return Mathematics("minimize", self.with_b("c"), objective, (), where)
        constraints = [("beta", "yᵢ f(xᵢ) ≥ 1 − ξᵢ"), ("mu", "ξᵢ ≥ 0")]
        variables = self.with_b("c") + ", ξ"
        return Mathematics("minimize", variables, "(1/N) Σᵢ ξᵢ + λ‖f‖²", constraints, where)

    @property
    def hinge(self) -> bool:
        return self.loss == "hinge"

    def cost(self, n: float | None) -> Any:
        return other_scale(self.lam, n)

    def with_cost(self, C: float, n: float) -> Self:
        return replace(self, lam=lam_from_C(C, n))

    def objective_scale(self) -> float:
        return 2 * self.lam
