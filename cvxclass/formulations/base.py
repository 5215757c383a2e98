"""The base of every formulation: parameters in, a stated problem and its solution out."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data, Samples
from cvxclass.core.errors import TooLarge
from cvxclass.core.parameters import Parameters
from cvxclass.core.program import Program
from cvxclass.engine.classifiers import Undefined, expansion, hyperplane
from cvxclass.engine.conic import checks, solving
from cvxclass.engine.conic.answers import accepted
from cvxclass.engine.conic.centring import Slopes
from cvxclass.engine.solution import Solution
from cvxclass.formulations.mathematics import Mathematics
from cvxclass.formulations.printing import describe
from cvxclass.kernels.standard import Linear
from cvxclass.solvers.cvxpy_route import MAX_ENTRIES, require_statable, stated_entries
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.report import KKTReport


@dataclass(repr=False)
class Formulation(Parameters):
    """A classifier as an optimization problem. A subclass is a dataclass that defines ``state``.

    It holds parameters only. If one of them is named ``kernel``, ``data.X`` holds coordinates in
    that kernel's feature space.

    Examples
    --------
    >>> import cvxpy as cp
    >>> @dataclass
    ... class Widest(Formulation):
    ...     def state(self, data):
    ...         w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
    ...         margins = cp.multiply(data.y, data.X @ w + b)
    ...         return Program(cp.Minimize(cp.norm1(w)), alpha=margins >= 1)
    >>> solution = Widest().solve([[0, 0], [4, 1]], ["no", "yes"])
    >>> solution.w.round(9).tolist(), solution.kkt().ok
    ([0.5, 0.0], True)
    """

    #: Whether the problem takes any number of classes, as ``data.labels``, in place of ``data.y``.
    multiclass: ClassVar[bool] = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        _require_fields(cast(Hashable, cls))
        return super().__new__(cls)

    def state(self, data: Data) -> Program:
        """The problem on these rows, in CVXPY."""
        raise NotImplementedError(f"{type(self).__name__} must define state(self, data).")

    def program(self, X: Any, y: Any, sample_weight: Any = None) -> Program:
        """The unsolved problem, in your units. ``program.solution()`` certifies what you get."""
        data = self.read(X, y, sample_weight)
        settled = self.settled(data)
        program = settled.stated(data)
        program.certify = partial(settled.adopt, data)
        return program

    def solve(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        solver: str | Callable[[Any], Any] | None = None,
        solver_options: dict[str, Any] | None = None,
        tol: float | None = None,
        finish: bool = True,
        warm_start: Any = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        cache_size: float = 200.0,
        progress: bool | None = None,
    ) -> Solution:
        """Solve the problem and certify the answer.

        Parameters
        ----------
        X, y
            Samples (an array, data frame or sparse matrix) and their labels.
        sample_weight
            How many times each row counts. A row of weight zero is left out.
        solver
            The name of an installed CVXPY solver. For the standard SVM, also ``"native"`` or your
            own function from a problem to its multipliers. By default the size decides.
        solver_options
            Passed to the named CVXPY solver.
        tol
            The relative gap to certify: by default 1e-9 for the standard SVM, else 1e-7.
        finish
            If False, return the solver's raw answer with its report, certified or not.
        warm_start
            An earlier Solution on the same rows, or its multipliers, for the native solvers.
        max_iter, time_limit
            Stop after this many iterations or seconds, with a ``ConvergenceWarning``.
        n_jobs
            The most threads to use. By default, all cores.
        cache_size
            Megabytes of kernel values that the native solver may keep.
        progress
            Whether to show a bar. By default one appears after 2 seconds in a terminal or notebook.

        Raises
        ------
        NotCertified
            If no answer passes the certificate.
        NotSeparable
            If a hard margin does not exist.
        Infeasible
            If no point meets the constraints.
        Unbounded
            If the objective has no finite optimum.
        IndefiniteKernel
            If the Gram matrix is not positive semidefinite; with a free intercept, where Σ c = 0.
        TooLarge
            If the problem is past the size limit of its route.
        """
        options = Options(
            solver, solver_options, tol, finish, warm_start, max_iter, time_limit, n_jobs,
            cache_size, progress,
        )  # fmt: skip
        with threads.cores(n_jobs):
            data = self.read(X, y, sample_weight)
            return self.settled(data).solve_data(data, options)

    def check(
        self, X: Any, y: Any, sample_weight: Any = None, *, tol: float | None = None, **point: Any
    ) -> KKTReport:
        """A report on a point from anywhere, given by name: ``w=``, ``b=``, ``alpha=``, ``c=``.

        Any subset that determines a classifier will do, and a problem of your own takes any of its
        variables and multipliers. The point is judged as given.
        """
        options = Options(tol=tol)
        with threads.cores():
            data = self.read(X, y, sample_weight)
            given = {name: value for name, value in point.items() if value is not None}
            return self.settled(data).check_data(data, given, options)

    def samples(self, X: Any, y: Any, sample_weight: Any = None) -> Samples:
        """The user's arrays, validated and copied."""
        self.validate()
        kernel = getattr(self, "kernel", None)
        return Samples.read(X, y, sample_weight, kernel, self.has_free_intercept())

    def has_free_intercept(self) -> bool:
        """Whether an intercept is known to absorb any move of the feature space's origin.

        The rows may then be centred, and the kernel need only be conditionally positive definite.
        Nothing is assumed of a statement of your own.
        """
        primal = self.dualized()
        return primal is not None and primal.has_free_intercept()

    def read(self, X: Any, y: Any, sample_weight: Any = None) -> Data:
        """The rows that ``state`` receives."""
        return Data.of(self.samples(X, y, sample_weight), multiclass=self.multiclass)

    def settled(self, data: Data) -> Self:
        """A private copy for solving on these rows, with any parameter that awaits N filled in."""
        settled = copy.copy(self)
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Formulation):
                setattr(settled, field.name, value.settled(data))
            elif hasattr(value, "given_n"):
                setattr(settled, field.name, value.given_n(float(data.weight.sum())))
            elif isinstance(value, Parameters):
                setattr(settled, field.name, copy.copy(value))
        return settled

    def stated(self, data: Data) -> Program:
        """``state``, after checking that the problem is small enough."""
        require_statable(data)
        # Each row is compared with every class, in a difference of two scores.
        if self.multiclass and 2 * len(data.classes) * stated_entries(data) > MAX_ENTRIES:
            raise TooLarge(
                f"One problem for {len(data.classes):,} classes on {data.n:,} rows is past the "
                f"limit of {MAX_ENTRIES:,} coefficients. Use fewer rows, or cc.SVC, which solves "
                "two classes at a time."
            )
        program = self.state(data)
        if not isinstance(program, Program):
            raise ValueError(
                f"{type(self).__name__}.state returned a {type(program).__name__}. Return "
                "cc.Program(objective, name=constraint, ...)."
            )
        return program

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
        """The decision function that the variables and multipliers in ``values`` define.

        By default it is x·w + b, or Σ c K(x, ·) + b, from variables of those names. Override it
        for any other problem, and return ``cc.hyperplane(data, w, b)`` or
        ``cc.expansion(data, c, b)``. Any function of X will do, but only those two can be saved.
        """
        # A multiplier named w does not count: that of |g| ≤ 1, for one, has lost w's signs.
        variables = getattr(values, "variables", values)
        if "w" in variables:
            return hyperplane(data, values["w"], values.get("b", 0.0))
        if "c" in variables and np.shape(values["c"])[:1] == (data.n,):
            return expansion(data, values["c"], values.get("b", 0.0))
        return Undefined(type(self).__name__)

    def solve_data(self, data: Data, options: Options) -> Solution:
        """``solve``, for a settled formulation on rows that have been read."""
        budget = Budget(options)
        return accepted(solving.solve(self, data, options, budget), options, budget)

    def check_data(self, data: Data, given: dict[str, Any], options: Options) -> KKTReport:
        """``check``, for a settled formulation on rows that have been read."""
        return checks.check(self, data, given, options)

    def adopt(self, data: Data, program: Program) -> Solution:
        """The values in a program that the user solved, judged as they stand."""
        return checks.adopt(self, data, program)

    def judge_again(self, solution: Solution) -> KKTReport:
        """A new report on a solution, from its data."""
        return checks.judge_again(self, solution)

    def stated_values(self, solution: Solution, name: str | None = None) -> Mapping[str, Any]:
        """A solution's values for every name in ``state``, or at least for the one named."""
        return solution.values

    def origin_slopes(self) -> Slopes | None:
        """How the values follow the origin, if the problem is the same wherever that lies.

        With None, the compiled problem is examined: only b may change.
        """
        return None

    def dualized(self) -> "Formulation | None":
        """The problem whose conic form this one was derived from, if it is an automatic dual."""
        return None

    def dual(self, n: float | None = None) -> "Formulation":
        """The Lagrange dual, whose variables are named after this problem's constraints."""
        from cvxclass.formulations.derived import AutomaticDual

        if n is not None:
            raise ValueError("The automatic dual takes N from the data. Call dual() without n.")
        return AutomaticDual(self)

    def subject_to(self, **constraints: Callable[..., Any]) -> "Formulation":
        """The same problem with more constraints, each named after its multiplier.

        Each is a function of the variables by name, and may take the ``Data`` as well.

        Examples
        --------
        >>> import cvxclass as cc
        >>> capped = cc.SoftMarginPrimal(C=10).subject_to(cap=lambda v: v["w"] <= 0.5)
        >>> solution = capped.solve([[-1], [1]], [-1, 1])
        >>> solution.w.tolist(), solution["cap"].round(9).tolist()
        ([0.5], [19.5])
        """
        from cvxclass.formulations.derived import Constrained

        return Constrained(self, constraints)

    def mathematics(self) -> Mathematics | None:
        """The problem as it would stand on a slide. By default it is read from ``state``."""
        return describe(self)

    def __repr__(self) -> str:
        shown = self.get_params(deep=False)
        if type(shown.get("kernel")) is Linear:
            del shown["kernel"]
        if shown.get("fit_intercept") is True:
            del shown["fit_intercept"]
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"

    def __str__(self) -> str:
        if (mathematics := self.mathematics()) is None:
            return (
                f"{self!r}\n  It can be stated only on real data: print(formulation.program(X, y))."
            )
        return mathematics.text(repr(self))

    def _repr_latex_(self) -> str | None:
        mathematics = self.mathematics()
        return None if mathematics is None else mathematics.latex(repr(self))


@cache
def _require_fields(cls: Any) -> None:
    """Make a dataclass of a subclass that was written like one, and refuse hidden parameters."""
    for parent in reversed(cls.__mro__):
        undecorated = issubclass(parent, Formulation) and "__dataclass_fields__" not in vars(parent)
        if undecorated and inspect.get_annotations(parent) and "__init__" not in vars(parent):
            dataclass(parent, repr=False)
    arguments = list(inspect.signature(cls.__init__).parameters)[1:]
    if hidden := [name for name in arguments if name not in cls.__dataclass_fields__]:
        raise ValueError(
            f"{cls.__name__}.__init__ takes {hidden[0]!r}, which is not a field, so copies and "
            "grid searches would lose it. Remove __init__, and list parameters under @dataclass."
        )
