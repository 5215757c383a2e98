"""The standard SVM in its four forms, and the maps between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cvxclass.core.data import Data
from cvxclass.core.parameters import require_choice, require_positive
from cvxclass.core.program import Program
from cvxclass.engine.classifiers import expansion
from cvxclass.engine.formulated import is_built_in_form, is_built_in_svm
from cvxclass.engine.scales import AwaitingN, lam_from_C, other_scale, same_scale
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.variants.base import Variant
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import as_kernel
from cvxclass.model.svm import SVM


@dataclass(repr=False)
class StandardForm(Variant):
    """Base of the four forms. Their problem is known, and any subclass's is read from ``state``."""

    maximises: ClassVar[bool] = False

    if TYPE_CHECKING:
        # Fields of every subclass, which each puts in its own order.
        @property
        def kernel(self) -> Any: ...
        @property
        def fit_intercept(self) -> bool: ...

    def _validate_cost(self, C: Any) -> None:
        if not isinstance(C, AwaitingN):
            require_positive("C", C, infinite=True)

    def primal(self, n: float | None = None) -> Formulation:
        """The primal problem. From RKHS, C = 1/(2λn); without n, N comes from the data."""
        C = self._cost_for("primal", n)
        if math.inf == C:
            return HardMarginPrimal(self.kernel, self.fit_intercept)
        return SoftMarginPrimal(C, self.kernel, self.fit_intercept)

    def dual(self, n: float | None = None) -> Formulation:
        """The Wolfe dual. From RKHS, C = 1/(2λn); without n, N comes from the data."""
        if not is_built_in_svm(self):
            return super().dual(n)
        return WolfeDual(self._cost_for("dual", n), self.kernel, self.fit_intercept)

    def rkhs(self, n: float | None = None) -> Formulation:
        """The RKHS problem at λ = 1/(2Cn); without n, N comes from the data."""
        if is_built_in_form(self) and isinstance(self, RKHS):
            return replace(self, lam=same_scale(self.lam, n))
        if math.inf == (C := self._cost_for("RKHS", None)):
            raise ValueError(
                "A hard margin has no RKHS form: C = inf means lam = 0, at which any separating "
                "function is optimal. Use a finite C."
            )
        return RKHS(other_scale(C, n), "hinge", self.kernel, self.fit_intercept)

    def _cost_for(self, form: str, n: float | None) -> Any:
        if not is_built_in_form(self):
            raise ValueError(
                f"{type(self).__name__} states its own problem, so the standard {form} form is not "
                "the same problem. Use .dual() for its automatic dual."
            )
        if not self.hinge:
            raise ValueError(
                f'The squared loss has no {form} SVM form; only loss="hinge" is an SVM. '
                "Use .dual() for its automatic dual."
            )
        return self.cost(n)

    @property
    def hinge(self) -> bool:
        """Whether the loss is the hinge."""
        return True

    @property
    def is_linear(self) -> bool:
        return type(as_kernel(self.kernel)) is Linear

    def cost(self, n: float | None) -> Any:
        """C, for n rows."""
        return same_scale(self.C, n)  # type: ignore[attr-defined]

    def with_cost(self, C: float, n: float) -> Self:
        """The same form at another C."""
        return self if math.inf == C else replace(self, C=C)  # type: ignore[call-arg]

    def objective_scale(self) -> float:
        """This form's objective and multipliers, over those on the C scale."""
        return 1.0

    def problem_on(self, data: Data) -> SVM:
        """The problem as numbers, for the solvers and the certificate."""
        return SVM(data, self.cost(float(data.weight.sum())), bool(self.fit_intercept))

    def __repr__(self) -> str:
        quiet = {"kernel": self.is_linear, "fit_intercept": self.fit_intercept, "loss": self.hinge}
        shown = {k: v for k, v in self.get_params(deep=False).items() if not quiet.get(k)}
        if "kernel" in shown:
            shown["kernel"] = as_kernel(self.kernel)
        texts = [
            f"{k}={v:.12g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in shown.items()
        ]
        return f"{type(self).__name__}({', '.join(texts)})"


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

    _is_known = True

    C: ClassVar[float] = math.inf

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1,
        )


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

    _is_known = True

    def validate(self) -> None:
        super().validate()
        if math.inf == self.C:
            raise ValueError("C must be finite in the soft margin. Use cc.HardMarginPrimal().")

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b = cp.Variable(data.d, name="w"), self.intercept()
        xi = cp.Variable(data.n, name="xi")
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - xi,
            mu=xi >= 0,
        )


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

    _is_known = True

    maximises: ClassVar[bool] = True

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


@dataclass(repr=False)
class RKHS(StandardForm):
    """The mean loss plus λ‖w‖², over f = Σ cⱼ K(xⱼ, ·) + b, as the representer theorem allows.

    ::

        minimize    (1/N) Σ ξᵢ + λ c′Kc
        subject to  yᵢf(xᵢ) ≥ 1 − ξᵢ    [beta]
                    ξᵢ ≥ 0                    [mu]

    With the hinge loss this is the SVM at C = 1/(2λN), with objective and multipliers 2λ times
    the SVM's. The squared loss (y − f)² has no constraints.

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

    _is_known = True

    def validate(self) -> None:
        if not isinstance(self.lam, AwaitingN):
            require_positive("lam", self.lam)
        require_choice("loss", self.loss, ("hinge", "squared"))
        super().validate()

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

    @property
    def hinge(self) -> bool:
        return self.loss == "hinge"

    def cost(self, n: float | None) -> Any:
        return other_scale(self.lam, n)

    def with_cost(self, C: float, n: float) -> Self:
        return replace(self, lam=lam_from_C(C, n))

    def objective_scale(self) -> float:
        return 2 * self.lam
