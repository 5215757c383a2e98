"""The half of ``Formulation`` that solves: parameters in, a stated problem and its solution out."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Self, cast

from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.parameters import Parameters
from cvxclass.core.program import Program
from cvxclass.engine import plan
from cvxclass.engine.check import adopt, check
from cvxclass.engine.classifiers import stated_classifier
from cvxclass.engine.formulated import read_data
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.engine.statement import Statement
from cvxclass.solvers.options import Options
from cvxclass.verify.report import KKTReport


@dataclass(repr=False)
class Solvable(Parameters):
    """A problem that can be stated, solved and checked."""

    #: Whether the problem takes any number of classes, as ``data.labels``, in place of ``data.y``.
    multiclass: ClassVar[bool] = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        _require_fields(cast(Hashable, cls))
        return super().__new__(cls)

    def state(self, data: Data) -> Program:
        """The problem on these rows, in CVXPY."""
        raise NotImplementedError(f"{type(self).__name__} must define state(self, data).")

    def program(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, side: Any = None
    ) -> Program:
        """The unsolved problem, in your units. ``program.solution()`` certifies what you get."""
        from cvxclass.symbolic.blackboard import written_out

        statement = Statement(self, read_data(self, X, y, sample_weight, side))
        program = statement.explicit.program
        program.certify = partial(adopt, statement)
        program.display = partial(written_out, program, statement.explicit.data, statement.title)
        return program

    def solve(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        side: Any = None,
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
            Samples (an array, data frame or sparse matrix) and their labels, if the statement
            reads any.
        sample_weight
            How many times each row counts. A row of weight zero is left out.
        side
            An array or data frame with a row per sample, which ``state`` reads as ``data.side``.
        solver
            The name of an installed CVXPY solver, or ``"native"``. For the standard SVM, also your
            own function from a problem to its multipliers. By default the size decides.
        solver_options
            Passed to the named CVXPY solver.
        tol
            The relative gap to certify: by default 1e-9, or 1e-7 for a CVXPY solver on a problem
            other than the standard forms.
        finish
            If False, return the solver's raw answer with its report, certified or not.
        warm_start
            An earlier native Solution on the same rows. The standard forms take any, or its α.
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
            return solve(self, read_data(self, X, y, sample_weight, side), options)

    def check(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        side: Any = None,
        tol: float | None = None,
        **point: Any,
    ) -> KKTReport:
        """A report on a point from anywhere, given by name: ``w``, ``b``, ``alpha``, ``xi``, ``c``.

        Any subset that determines a classifier will do, and a problem of your own takes any of its
        variables and multipliers. The point is judged as given. If it fails, the report's
        ``diagnosis`` names the mistake.
        """
        options = Options(tol=tol)
        with threads.cores():
            given = {name: value for name, value in point.items() if value is not None}
            return check(self, read_data(self, X, y, sample_weight, side), given, options)

    def route(self, X: Any, y: Any = None, sample_weight: Any = None, *, side: Any = None) -> str:
        """The solver that ``solve`` would try first and why: what was read, or what was not."""
        with threads.cores():
            return plan.explanation(Statement(self, read_data(self, X, y, sample_weight, side)))

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
        """The decision function that the variables and multipliers in ``values`` define.

        By default it is the score that ``state`` applies to the rows. Override it for a problem
        that has none, such as a dual, and return ``cc.hyperplane(data, w, b)`` or
        ``cc.expansion(data, c, b)``. Any function of X will do, but only those two can be saved.
        """
        return stated_classifier(self, data, values)


@cache
def _require_fields(cls: Any) -> None:
    """Make a dataclass of a subclass that was written like one, and refuse hidden parameters."""
    for parent in reversed(cls.__mro__):
        undecorated = issubclass(parent, Solvable) and "__dataclass_fields__" not in vars(parent)
        if undecorated and inspect.get_annotations(parent) and "__init__" not in vars(parent):
            dataclass(parent, repr=False)
    arguments = list(inspect.signature(cls.__init__).parameters)[1:]
    if hidden := [name for name in arguments if name not in cls.__dataclass_fields__]:
        raise ValueError(
            f"{cls.__name__}.__init__ takes {hidden[0]!r}, which is not a field, so copies and "
            "grid searches would lose it. Remove __init__, and list parameters under @dataclass."
        )
