"""What the forms of the standard problem share: switching between them, and their own solvers."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.parameters import require_positive
from cvxclass.core.program import Program
from cvxclass.engine import svm_answers as standard_answers
from cvxclass.engine import svm_routes as standard_routes
from cvxclass.engine.scales import AwaitingN, other_scale, same_scale
from cvxclass.engine.solution import Solution
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.mathematics import Mathematics
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import as_kernel
from cvxclass.model.svm import SVM
from cvxclass.solvers.cvxpy_route import require_statable
from cvxclass.solvers.options import Options
from cvxclass.verify.report import KKTReport

Method = TypeVar("Method", bound=Callable[..., Program])
_BUILT_IN_STATEMENTS: set[Callable[..., Program]] = set()


def as_stated(state: Method) -> Method:
    """Record a ``state`` method as one that the native solvers and certificate assume."""
    _BUILT_IN_STATEMENTS.add(state)
    return state


def is_standard(formulation: Any) -> bool:
    """Whether this is a built-in form, unchanged. Only then may anything assume its structure."""
    state = getattr(getattr(formulation, "state", None), "__func__", None)
    return state in _BUILT_IN_STATEMENTS


def is_standard_svm(formulation: Any) -> bool:
    """Whether this is the standard SVM: a built-in form, unchanged, with the hinge loss."""
    return is_standard(formulation) and formulation.hinge


@dataclass(repr=False)
class StandardForm(Formulation):
    """Base of the built-in forms. A subclass that overrides ``state`` is a general problem."""

    maximises: ClassVar[bool] = False

    if TYPE_CHECKING:
        # Fields of every subclass, which each puts in its own order.
        @property
        def kernel(self) -> Any: ...
        @property
        def fit_intercept(self) -> bool: ...

    def validate(self) -> None:
        as_kernel(self.kernel).validate()
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if not isinstance(C := getattr(self, "C", 1.0), AwaitingN):
            require_positive("C", C, infinite=True)

    def primal(self, n: float | None = None) -> Formulation:
        """The primal problem. From RKHS, C = 1/(2λn); without n, N comes from the data."""
        from cvxclass.formulations.primal import HardMarginPrimal, SoftMarginPrimal

        C = self._cost_for("primal", n)
        if math.inf == C:
            return HardMarginPrimal(self.kernel, self.fit_intercept)
        return SoftMarginPrimal(C, self.kernel, self.fit_intercept)

    def dual(self, n: float | None = None) -> Formulation:
        """The Wolfe dual. From RKHS, C = 1/(2λn); without n, N comes from the data."""
        from cvxclass.formulations.dual import WolfeDual

        if not is_standard_svm(self):
            return super().dual(n)
        return WolfeDual(self._cost_for("dual", n), self.kernel, self.fit_intercept)

    def rkhs(self, n: float | None = None) -> Formulation:
        """The RKHS problem at λ = 1/(2Cn); without n, N comes from the data."""
        from cvxclass.formulations.rkhs import RKHS

        if is_standard(self) and isinstance(self, RKHS):
            return dataclasses.replace(self, lam=same_scale(self.lam, n))
        if math.inf == (C := self._cost_for("RKHS", None)):
            raise ValueError(
                "A hard margin has no RKHS form: C = inf means lam = 0, at which any separating "
                "function is optimal. Use a finite C."
            )
        return RKHS(other_scale(C, n), "hinge", self.kernel, self.fit_intercept)

    def route(self, X: Any, y: Any, sample_weight: Any = None) -> str:
        """The solver that ``solve`` would try first on this data, and why."""
        if not is_standard(self):
            return "CLARABEL, because only the unchanged built-in forms have native solvers"
        return ", because ".join(standard_routes.automatic(self, self.read(X, y, sample_weight)))

    def _cost_for(self, form: str, n: float | None) -> Any:
        if not is_standard(self):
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
        return self if math.inf == C else dataclasses.replace(self, C=C)  # type: ignore[call-arg]

    def objective_scale(self) -> float:
        """This form's objective and multipliers, over those on the C scale."""
        return 1.0

    def problem_on(self, data: Data) -> SVM:
        """The problem as numbers, for the solvers and the certificate."""
        return SVM(data, self.cost(float(data.weight.sum())), bool(self.fit_intercept))

    def intercept(self) -> Any:
        """The variable b, or 0."""
        import cvxpy as cp

        return cp.Variable(name="b") if self.fit_intercept else 0.0

    def with_b(self, variables: str) -> str:
        return variables + ", b" * self.fit_intercept

    def slide(self) -> Mathematics:
        """The built-in statement, as mathematics."""
        raise NotImplementedError

    def mathematics(self) -> Mathematics | None:
        return self.slide() if is_standard(self) else super().mathematics()

    def has_free_intercept(self) -> bool:
        return bool(self.fit_intercept) and is_standard(self)

    def stated(self, data: Data) -> Program:
        if is_standard(self):
            require_statable(data, 'Use solver="native", or leave solver out.')
        return super().stated(data)

    def solve_data(self, data: Data, options: Options) -> Solution:
        if is_standard(self):
            return standard_routes.solve(self, data, options)
        return super().solve_data(data, options)

    def check_data(self, data: Data, given: dict[str, Any], options: Options) -> KKTReport:
        if is_standard(self):
            return standard_answers.check(self, data, given, options)
        return super().check_data(data, given, options)

    def adopt(self, data: Data, program: Program) -> Solution:
        if is_standard(self):
            return standard_answers.adopt(self, data, program)
        return super().adopt(data, program)

    def judge_again(self, solution: Solution) -> KKTReport:
        if is_standard(self):
            return standard_answers.judge_again(self, solution)
        return super().judge_again(solution)

    def stated_values(self, solution: Solution, name: str | None = None) -> Mapping[str, Any]:
        if not is_standard(self):
            return super().stated_values(solution, name)
        values = standard_answers.stated_values(self, solution, name)
        if name is None and (problem := self.problem_on(solution.training_data())).centred_on:
            # The statement's b goes with the centred Gram matrix.
            values["b"] = standard_answers.point_of(solution, problem).offset
        return values

    def __repr__(self) -> str:
        quiet = {"kernel": self.is_linear, "fit_intercept": self.fit_intercept, "loss": self.hinge}
        shown = {k: v for k, v in self.get_params(deep=False).items() if not quiet.get(k)}
        if "kernel" in shown:
            shown["kernel"] = as_kernel(self.kernel)
        texts = [
            f"{k}={v:.12g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in shown.items()
        ]
        return f"{type(self).__name__}({', '.join(texts)})"
