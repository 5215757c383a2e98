"""The formulation that a choice of loss, penalty, kernel and form stands for."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.standard import WolfeDual
from cvxclass.kernels.standard import Linear, Polynomial
from cvxclass.symbolic.derivation import Derivation

LOSSES = ("hinge", "squared hinge", "logistic")
PENALTIES = ("L2", "L1", "elastic net")
FORMS = ("primal", "dual", "RKHS")


@dataclass(repr=False)
class Regularised(Formulation):
    """A penalty on w, plus C times the losses. Each row's margin has the multiplier ``alpha``."""

    C: float = 1.0
    loss: str = "hinge"
    penalty: str = "L2"
    kernel: Any = field(default_factory=Linear)

    def state(self, data: Data) -> Program:
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        l1, l2 = cp.norm1(w), cp.sum_squares(w) / 2
        penalty = {"L2": l2, "L1": l1, "elastic net": l1 + l2}[self.penalty]
        margins = cp.multiply(data.y, data.X @ w + b)
        m, xi = cp.Variable(data.n, name="m"), cp.Variable(data.n, name="xi")
        losses, constraints = {
            "hinge": (xi, {"alpha": margins >= 1 - xi, "mu": xi >= 0}),
            "squared hinge": (cp.square(xi), {"alpha": margins >= 1 - xi}),
            "logistic": (cp.logistic(-m), {"alpha": m == margins}),
        }[self.loss]
        return Program(cp.Minimize(penalty + self.C * data.weight @ losses), **constraints)


@dataclass(frozen=True)
class Choice:
    """The controls that state the problem. An infinite C is the hard margin."""

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    form: str = "primal"
    loss: str = "hinge"
    penalty: str = "L2"

    @property
    def standard(self) -> bool:
        """Whether this is the standard SVM."""
        return (self.loss, self.penalty) == ("hinge", "L2")

    @property
    def obstacle(self) -> str:
        """Why there is no such problem, or nothing if there is one."""
        if self.penalty != "L2" and type(self.kernel) is not Linear:
            return (
                "‖w‖₁ depends on the coordinates of the features, and a kernel gives only their "
                "inner products. Choose the linear kernel, or the L2 penalty."
            )
        if math.isinf(self.C) and self.form == "RKHS":
            return "A hard margin has no RKHS form, for λ would be 0. Choose another form, or a C."
        if not self.standard and (math.isinf(self.C) or self.form == "RKHS"):
            what = "RKHS form" if self.form == "RKHS" else "hard margin"
            return f"The explorer's {what} is the standard SVM's. Choose the hinge loss and L2."
        return ""

    def primal(self, n: int) -> Formulation:
        """The problem that minimises, on n points."""
        if not self.standard:
            return Regularised(self.C, self.loss, self.penalty, self.kernel)
        svm = WolfeDual(self.C, self.kernel)
        return svm.rkhs(n) if self.form == "RKHS" else svm.primal()

    def derivation(self, n: int) -> Derivation:
        """From that problem to its dual."""
        # A linear RKHS statement names w to save forming K. On K it is the textbook's.
        on_gram = self.form == "RKHS" and type(self.kernel) is Linear
        same = replace(self, kernel=Polynomial(1, coef0=0.0)) if on_gram else self
        return same.primal(n).derivation()
