"""One formulation, solved at each of several values of a parameter."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.errors import CvxclassError
from cvxclass.core.parameters import is_number, unboxed
from cvxclass.engine import neighbours
from cvxclass.engine.classifiers import Undefined
from cvxclass.engine.formulated import is_built_in_svm, read_data, settled
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.engine.statement import Statement
from cvxclass.engine.svm_answers import Proposed, answer_from
from cvxclass.formulations.base import Formulation
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model.svm import Point
from cvxclass.solvers.options import Options

if TYPE_CHECKING:
    import pandas as pd

STAGE = "SMO on the Gram matrix, from the next smaller C"


def sweep(
    formulation: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    side: Any = None,
    tol: float | None = None,
    n_jobs: int | None = None,
    **parameter: Any,
) -> "Sweep":
    """Certified solutions at each value of one parameter, in the order given.

    Where the native solvers apply, each solve starts from the one before.

    Parameters
    ----------
    formulation
        Any formulation. It is not changed.
    X, y, sample_weight, side, tol, n_jobs
        As in ``Formulation.solve``.
    **parameter
        One name with its values, such as ``C=[0.1, 1, 10]`` or ``kernel__gamma=[0.5, 1]``.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solutions = sweep(cc.SoftMarginPrimal(), [[-1], [1]], [-1, 1], C=[0.1, 0.2, 1])
    >>> [round(float(solution.w[0]), 9) for solution in solutions]
    [0.2, 0.4, 1.0]
    """
    require_formulation("sweep", formulation)
    if len(parameter) != 1:
        raise ValueError(
            f"sweep takes one parameter with its values, as in C=[0.1, 1, 10], but got "
            f"{', '.join(parameter) or 'none'}. Set any others in the formulation."
        )
    ((name, given),) = parameter.items()
    listed = (
        isinstance(given, Iterable)
        and not isinstance(given, str)
        and getattr(given, "shape", None) != ()
    )
    if not (values := tuple(map(unboxed, given)) if listed else ()):
        raise ValueError(f"{name} must be a list of one value or more, not {given!r}.")
    forms = [neighbours.changed(formulation, name, value) for value in values]
    options, solutions = Options(tol=tol), list[Solution]()
    with threads.cores(n_jobs):
        solver = WarmStarts(forms[0], read_data(forms[0], X, y, sample_weight, side), options)
        numbers = all(map(is_number, values))
        together = _on_one_gram_matrix(forms, solver.data, options) if numbers else {}
        for k, (form, value) in enumerate(zip(forms, values, strict=True)):
            # Anything but a number may change how the rows are read.
            if k and not is_number(value):
                solver = WarmStarts(form, read_data(form, X, y, sample_weight, side), options)
            try:
                solutions.append(together.get(k) or solver.solve(form))
            except CvxclassError as error:
                error.add_note(f"The sweep stopped at {name}={value!r}.")
                raise
    return Sweep(name, values, solutions)


def _on_one_gram_matrix(forms: list[Any], data: Data, options: Options) -> dict[int, Solution]:
    """By position, the solutions of built-in SVMs that differ only in C, certified in one pass."""
    if not all(is_built_in_svm(form) and form.kernel is forms[0].kernel for form in forms):
        return {}
    from cvxclass.engine import svm_native, svm_sweep

    forms = [settled(form, data) for form in forms]
    problems = [form.problem_on(data) for form in forms]
    order = sorted((k for k, p in enumerate(problems) if not p.hard), key=lambda k: problems[k].C)
    shared = svm_sweep.PathSolver(data, problems[0].fit_intercept, options)
    # One path holds the matrix in float64, and at most all of it again in float32.
    if not (order and isinstance(shared.space, KernelSpace) and shared.fits(12)):
        return {}
    path = svm_sweep.WarmPath(data.y, data.weight, [problems[k].C for k in order])
    entries, found = shared.proposed(path), {}
    family, assessment = shared.judged(entries)
    for j in np.flatnonzero(svm_native.is_final(family, assessment)).tolist():
        k, point = order[j], Point(np.abs(entries[j].a), entries[j].offset)
        proposed = Proposed(point, "native", (STAGE,), assessment=assessment, index=j)
        found[k] = Solution.of(answer_from(forms[k], problems[k], proposed, shared.tol))
    return found


def require_formulation(taker: str, given: Any) -> None:
    if not isinstance(given, Formulation):
        raise ValueError(
            f"{taker} takes a formulation, such as cc.SoftMarginPrimal(C=1.0), not {given!r}."
        )


class WarmStarts:
    """Solves variants of a formulation on its rows, each from the last solution."""

    def __init__(self, form: Any, data: Data, options: Options) -> None:
        self.form, self.data, self.options = form, data, options
        self.last: Solution | None = None

    @cached_property
    def _with_gram(self) -> Data:
        return neighbours.with_gram(self.data, in_turn=True)

    def solve(self, form: Any) -> Solution:
        data = neighbours.for_kernel_of(form, self.form, self.data)
        shared = self._with_gram if data is self.data and self.last is not None else data
        answer = neighbours.native_answer(Statement(form, shared), self.options, self.last)
        if answer is None:
            return solve(form, data, self.options)
        self.last = Solution.of(dataclasses.replace(answer, data=data))
        return self.last


class Sweep(Sequence[Solution]):
    """What ``sweep`` returns: a sequence of solutions. ``cc.plot.sweep`` draws it.

    Attributes
    ----------
    parameter, values
        The parameter's name, and its value in each solution.
    """

    def __init__(
        self, parameter: str, values: Sequence[Any], solutions: Sequence[Solution]
    ) -> None:
        self.parameter, self.values, self._solutions = parameter, tuple(values), tuple(solutions)

    def __len__(self) -> int:
        return len(self._solutions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Sweep(self.parameter, self.values[index], self._solutions[index])
        return self._solutions[index]

    @cached_property
    def coefficients(self) -> tuple[list[str], Floats]:
        """The names of the entries of w, or with a kernel of c, and a row of them per solution."""
        for name in "wc":
            found: list[Any] = [getattr(solution, name, None) for solution in self]
            if all(each is not None for each in found) and len(set(map(np.shape, found))) == 1:
                features = self[0].provenance.format.names if name == "w" else None
                axes = features or range(len(found[0])), self[0].classes.tolist()
                places = (zip(axes, at, strict=False) for at in np.ndindex(np.shape(found[0])))
                names = [", ".join(str(axis[k]) for axis, k in place) for place in places]
                return [f"{name}[{k}]" for k in names], np.reshape(found, (len(self), -1))
        return [], np.zeros((len(self), 0))

    @property
    def table(self) -> "pd.DataFrame":
        """A line per value: the objective, the gap, training errors, b and, without a kernel, w."""
        import pandas as pd

        index = pd.Index(self.values, name=self.parameter, tupleize_cols=False)
        table = pd.DataFrame([_summary(solution) for solution in self], index)
        names, values = self.coefficients
        if not names or not names[0].startswith("w"):
            return table
        return pd.concat([table, pd.DataFrame(values, index, names)], axis=1)

    def __repr__(self) -> str:
        return (
            f"<Sweep of {self.parameter}: {len(self):,} certified solution{'s' * (len(self) != 1)}>"
        )


def _summary(solution: Solution) -> dict[str, Any]:
    line: dict[str, Any] = {"objective": solution.objective, "gap": solution.report.gap}
    data = solution.training_data()
    if data.samples.labelled and not isinstance(solution.function, Undefined):
        predicted = solution.predict(data.samples.inputs)[data.rows]
        line["errors"] = int(np.count_nonzero(predicted != data.classes[data.labels]))
    if isinstance(b := getattr(solution, "b", None), float):
        line["b"] = b
    return line
