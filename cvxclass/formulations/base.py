"""The base of every formulation: parameters in, a stated problem and its solution out."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

from cvxclass import threads
from cvxclass.certificates.report import KKTReport
from cvxclass.data import Data, Samples
from cvxclass.formulations.mathematics import Mathematics
from cvxclass.formulations.solution import Solution
from cvxclass.parameters import Parameters
from cvxclass.program import Program
from cvxclass.solvers.cvxpy_route import require_statable
from cvxclass.solvers.options import Options


@dataclass
class Formulation(Parameters):
    """A classifier as an optimization problem. A subclass is a dataclass that defines ``state``.

    It holds parameters only. If one of them is named ``kernel``, ``data.X`` holds coordinates in
    that kernel's feature space.
    """

    #: Whether the problem takes any number of classes, as ``data.labels``, in place of ``data.y``.
    multiclass: ClassVar[bool] = False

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
        solver: str | None = None,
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
            The name of an installed CVXPY solver, or ``"native"`` for the standard SVM. By default
            the size of the problem decides; see ``route``.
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
            Whether to show a bar. By default it appears after two seconds in a terminal or notebook.

        Raises
        ------
        NotCertified, NotSeparable, IndefiniteKernel, TooLarge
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

        Any subset that determines a classifier will do. The point is judged as given.
        """
        options = Options(tol=tol)
        with threads.cores():
            data = self.read(X, y, sample_weight)
            given = {name: value for name, value in point.items() if value is not None}
            return self.settled(data).check_data(data, given, options)

    def samples(self, X: Any, y: Any, sample_weight: Any = None) -> Samples:
        """The user's arrays, validated and copied."""
        self.validate()
        return Samples.read(X, y, sample_weight, getattr(self, "kernel", None))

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
        return self.state(data)

    def solve_data(self, data: Data, options: Options) -> Solution:
        """``solve``, for a settled formulation on rows that have been read."""
        raise NotImplementedError

    def check_data(self, data: Data, given: dict[str, Any], options: Options) -> KKTReport:
        """``check``, for a settled formulation on rows that have been read."""
        raise NotImplementedError

    def adopt(self, data: Data, program: Program) -> Solution:
        """The values in a program that the user solved, judged as they stand."""
        raise NotImplementedError

    def judge_again(self, solution: Solution) -> KKTReport:
        """A new report on a solution, from its data."""
        raise NotImplementedError

    def stated_values(self, solution: Solution, name: str | None = None) -> Mapping[str, Any]:
        """A solution's values for every name in ``state``, or at least for the one named."""
        return solution.values

    def dual(self, n: float | None = None) -> "Formulation":
        """The dual problem."""
        raise NotImplementedError

    def mathematics(self) -> Mathematics | None:
        """The problem as it would stand on a slide, if that has been written down."""
        return None

    def __str__(self) -> str:
        mathematics = self.mathematics()
        return repr(self) if mathematics is None else mathematics.text(repr(self))

    def _repr_latex_(self) -> str | None:
        mathematics = self.mathematics()
        return None if mathematics is None else mathematics.latex(repr(self))
