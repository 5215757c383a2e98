"""The problems that scikit-learn's linear classifiers solve."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.parameters import is_number, require_choice, require_positive
from cvxclass.core.program import Program
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.standard import SoftMarginPrimal
from cvxclass.formulations.variants.crammer_singer import CrammerSinger
from cvxclass.formulations.variants.losses import Logistic, SquaredHinge


@dataclass(repr=False)
class PenalisedLinear(Formulation):
    """A loss with an elastic-net penalty, as in ``LinearSVC`` and ``LogisticRegression``.

    ::

        minimize    r‖w‖₁ + (1 − r)/2 ‖w‖² + C Σ loss(yᵢ(xᵢ·w + b))

    Parameters
    ----------
    C
        The price of the loss. ``np.inf`` drops the penalty, and leaves the sum of the losses.
    loss
        ``"squared_hinge"``, ``"hinge"`` or ``"logistic"``.
    l1_ratio
        The share r of the L1 norm in the penalty.
    fit_intercept
        False fixes b at 0.
    intercept_scaling
        None leaves b free. With a number s, b/s is penalised like an entry of w, as in LIBLINEAR.

    Examples
    --------
    >>> free, penalised = (PenalisedLinear(loss="hinge", intercept_scaling=s) for s in (None, 1))
    >>> X, y = [[10], [11], [13], [14]], [-1, -1, 1, 1]
    >>> free.solve(X, y).predict(X).tolist(), penalised.solve(X, y).predict(X).tolist()
    ([-1, -1, 1, 1], [1, 1, 1, 1])
    """

    C: float = 1.0
    loss: str = "squared_hinge"
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    intercept_scaling: float | None = None

    #: Each loss, for ``formula``.
    losses: ClassVar[dict[str, str]] = {
        "squared_hinge": "max(0, 1 − yᵢfᵢ)²",
        "hinge": "max(0, 1 − yᵢfᵢ)",
        "logistic": "log(1 + exp(−yᵢfᵢ))",
    }

    def validate(self) -> None:
        require_positive("C", self.C, infinite=True)
        require_choice("loss", self.loss, tuple(self.losses))
        require_choice("fit_intercept", self.fit_intercept, (True, False))
        if not (is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio!r}.")
        if self.intercept_scaling is not None:
            require_positive("intercept_scaling", self.intercept_scaling)

    @property
    def penalises_b(self) -> bool:
        return bool(self.fit_intercept) and self.intercept_scaling is not None

    def shares(self) -> tuple[float, float, float]:
        """What multiplies ‖w‖₁, ½‖w‖² and the sum of the losses."""
        return (0, 0, 1) if math.inf == self.C else (self.l1_ratio, 1 - self.l1_ratio, self.C)

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        columns = (len(data.classes),) if self.multiclass else ()
        w = cp.Variable((data.d, *columns), name="w")
        b = cp.Variable(columns, name="b") if self.fit_intercept else 0.0
        l1, l2, C = self.shares()
        penalised = [w, b / (self.intercept_scaling or 1)] if self.penalises_b else [w]
        penalty = sum(l1 * cp.sum(cp.abs(part)) for part in penalised if l1)
        penalty += sum(l2 / 2 * cp.sum_squares(part) for part in penalised if l2)
        losses, constraints = self.stated_losses(data, data.X @ w, b)
        return Program(cp.Minimize(penalty + C * data.weight @ losses), **constraints)

    def stated_losses(self, data: Data, scores: Any, b: Any) -> tuple[Any, dict[str, Any]]:
        """Each row's loss, and the constraints that define it."""
        import cvxpy as cp

        margin = cp.multiply(data.y, scores + b)
        if self.loss == "logistic":
            return cp.logistic(-margin), {}
        xi = cp.Variable(data.n, name="xi")
        if self.loss == "squared_hinge":
            return cp.square(xi), {"alpha": margin >= 1 - xi}
        return xi, {"alpha": margin >= 1 - xi, "mu": xi >= 0}

    def plainest(self) -> Formulation:
        """The ready-made formulation that is the same problem, if there is one, else this."""
        kinds: dict[str, Any] = {
            "hinge": SoftMarginPrimal,
            "squared_hinge": SquaredHinge,
            "logistic": Logistic,
            "crammer_singer": CrammerSinger,
        }
        if self.loss not in kinds or self.penalises_b or self.l1_ratio or math.inf == self.C:
            return self
        return kinds[self.loss](self.C, fit_intercept=self.fit_intercept)

    def formula(self) -> str:
        """The objective, on one line."""
        l1, l2, _ = self.shares()
        scaled = "b" if self.intercept_scaling == 1 else f"b/{self.intercept_scaling or 1:g}"
        w = f"(w, {scaled})" if self.penalises_b else "w"
        terms = [f"{l1:g} " * (l1 != 1) + f"‖{w}‖₁"] * bool(l1)
        terms += [("½" if l2 == 1 else f"{l2 / 2:g} ") + f"‖{w}‖²"] * bool(l2)
        return " + ".join([*terms, "C " * bool(terms) + f"Σᵢ {self.losses[self.loss]}"])


@dataclass(repr=False)
class PenalisedMulticlass(PenalisedLinear):
    """``PenalisedLinear`` with a column of w for each class.

    ``loss`` is ``"multinomial"`` or ``"crammer_singer"``.
    """

    loss: str = "multinomial"

    multiclass: ClassVar[bool] = True
    losses: ClassVar[dict[str, str]] = {
        "multinomial": "(log Σⱼ exp(fᵢ[j]) − fᵢ[yᵢ])",
        "crammer_singer": "maxⱼ([j ≠ yᵢ] + fᵢ[j] − fᵢ[yᵢ])",
    }

    def stated_losses(self, data: Data, scores: Any, b: Any) -> tuple[Any, dict[str, Any]]:
        import cvxpy as cp

        own = np.eye(len(data.classes))[data.labels]
        if self.fit_intercept:
            scores = scores + cp.outer(np.ones(data.n), b)
        own_score = cp.sum(cp.multiply(own, scores), axis=1)
        if self.loss == "multinomial":
            return cp.log_sum_exp(scores, axis=1) - own_score, {}
        xi = cp.Variable(data.n, name="xi")
        return xi, {"alpha": cp.outer(own_score + xi, np.ones(own.shape[1])) >= scores + 1 - own}
