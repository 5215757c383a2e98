"""The solved binary problems of one fit."""

import dataclasses
import time
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Indices
from cvxclass.core.data import Data, Samples
from cvxclass.engine.formulated import is_built_in_svm
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import not_certified, solve, warn_cut_short
from cvxclass.engine.svm_answers import Proposed, answer_from
from cvxclass.engine.svm_routes import warm_alpha
from cvxclass.estimators.prediction import Predictor, build_predictor
from cvxclass.estimators.schemes import Scheme
from cvxclass.formulations.base import Formulation
from cvxclass.kernels.functions import Expansion, compact
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.solvers import workers
from cvxclass.solvers.options import Options
from cvxclass.solvers.progress import progress_bar
from cvxclass.verify.combined import combine
from cvxclass.verify.report import KKTReport
from cvxclass.verify.svm import DEFAULT_TOL

if TYPE_CHECKING:
    from cvxclass.engine.svm_batches import BinaryFit


class Ensemble:
    """A scheme and a Solution for each of its problems. Pickling drops the training rows."""

    def __init__(self, formulation: Formulation, data: Data, scheme: Scheme) -> None:
        self.formulation, self.scheme, self.classes = formulation, scheme, data.classes
        self.format = data.samples.format
        self.data: Data | None = data
        #: The class of each anchor that the functions share.
        self.groups: Indices | None = data.labels
        self.solutions: Sequence[Solution]
        self.iterations = np.zeros(len(scheme.sides), np.intp)
        self.certified = True

    @cached_property
    def functions(self) -> list[Any]:
        return [solution.function for solution in self.solutions]

    @cached_property
    def predictor(self) -> Predictor:
        return build_predictor(self.functions, self.scheme, self.groups)

    def multipliers(self) -> list[tuple[Indices, Any]]:
        """For each standard SVM, its rows in the user's X and their signed multipliers."""
        return [(solution.provenance.rows, solution.values["c"]) for solution in self.solutions]

    def report(self, samples: Samples | None = None) -> KKTReport:
        """The combined certificate; computed again if the training data is given."""
        solutions = self.solutions
        if samples is not None:
            solutions = [solution.attached_to(samples) for solution in solutions]
        names = [self.scheme.describe(self.classes, p) for p in range(len(solutions))]
        title = f"{self.formulation!r} on {len(self.classes)} classes ({self.scheme.name})"
        return combine(title, names, [solution.kkt() for solution in solutions])

    def __reduce__(self) -> tuple[Any, ...]:
        functions, groups = self.functions, self.groups
        if all(isinstance(f, Expansion) for f in functions) and groups is not None:
            used = np.unique(np.concatenate([f.columns for f in functions]))
            functions, groups = compact(functions), groups[used]
        state = {
            name: getattr(self, name)
            for name in ("formulation", "scheme", "classes", "format", "iterations", "certified")
        }
        solutions = [s.detached(f) for s, f in zip(self.solutions, functions, strict=True)]
        return (
            object.__new__,
            (Ensemble,),
            state | {"solutions": solutions, "groups": groups, "data": None},
        )


class NativeEnsemble(Ensemble):
    """Standard SVMs from the native solvers. Their reports are put into words on first use."""

    def __init__(
        self, form: Any, data: Data, scheme: Scheme, options: Options, earlier: Ensemble | None
    ) -> None:
        from cvxclass.engine.svm_batches import BatchSolver

        super().__init__(form, data, scheme)
        self.tol = options.tol or DEFAULT_TOL
        rows_of = partial(scheme.rows_of, data)
        count = len(scheme.sides)
        self.training, starts = data, None
        if earlier is not None:
            problems = (form.problem_on(rows_of(p)) for p in range(count))
            starts = list(map(warm_alpha, earlier.solutions, problems))
        with progress_bar(options.progress, self.tol, count) as progress:
            solver = BatchSolver(
                data, scheme.sides, rows_of, form.C, form.fit_intercept, options, progress,
                self._refusal, starts,
            )  # fmt: skip
            self.space = solver.space
            self.outcomes = solver.solve()
        self.iterations[:] = [outcome.iterations for outcome in self.outcomes]
        failed = [p for p, o in enumerate(self.outcomes) if not o.assessment.ok[o.part]]
        self.certified = not failed
        if failed:
            gap = max(self.outcomes[p].assessment.gap[self.outcomes[p].part] for p in failed)
            warn_cut_short(str(self.outcomes[failed[0]].cut_short), gap)

    @cached_property
    def solutions(self) -> list[Solution]:  # type: ignore[override]
        return list(map(self._solution, range(len(self.outcomes)), self.outcomes, self.functions))

    @cached_property
    def functions(self) -> list[Any]:
        return [self._function(outcome) for outcome in self.outcomes]

    def multipliers(self) -> list[tuple[Indices, Any]]:
        points = (outcome.point() for outcome in self.outcomes)
        return [(self.training.rows[rows], y * point.alpha) for point, rows, y in points]

    def _function(self, outcome: "BinaryFit") -> Any:
        space: Any = self.space
        point, rows, y = outcome.point()
        if isinstance(space, KernelSpace):
            c = y * point.alpha if point.c is None else point.c
            return space.expansion(c, float(point.offset), rows)
        return space.hyperplane(point.w, float(point.offset))

    def _refusal(self, p: int, outcome: "BinaryFit") -> Exception:
        best = self._solution(p, outcome, self._function(outcome))
        return not_certified(best, "native")

    def _solution(self, p: int, outcome: "BinaryFit", function: Any) -> Solution:
        form: Any = self.formulation
        problem = form.problem_on(self.scheme.rows_of(self.training, p))
        # A batch is judged through the Gram matrix; the report on a w is made from the features.
        batched_w = outcome.w is not None and outcome.assessment.values.w is None
        answer = Proposed(
            outcome.point()[0],
            "native",
            outcome.stages,
            assessment=None if batched_w else outcome.assessment,
            index=0 if batched_w else outcome.part,
        )
        solution = Solution.of(answer_from(form, problem, answer, self.tol))
        # A pair's own copy of its rows is rebuilt on demand, not kept.
        vars(problem.data).pop("space", None)
        return dataclasses.replace(solution, function=function)


def solve_ensemble(
    formulation: Formulation,
    data: Data,
    scheme: Scheme,
    options: Options,
    earlier: Ensemble | None = None,
) -> Ensemble:
    """Solve every problem of the scheme. ``earlier`` is a fit on the same rows to start from."""
    count = len(scheme.sides)
    away = count > 1 and threads.on_cluster()
    plain_C = isinstance(getattr(formulation, "C", None), int | float | np.number)
    if is_built_in_svm(formulation) and options.solver == "native" and plain_C and not away:
        return NativeEnsemble(formulation, data, scheme, options, earlier)
    ensemble = Ensemble(formulation, data, scheme)
    parts = [scheme.rows_of(data, p) for p in range(count)]
    starts = earlier.solutions if earlier else [None] * count
    deadline = time.time() + float(options.time_limit or np.inf)
    tasks = [
        (formulation, part, options, start, deadline)
        for part, start in zip(parts, starts, strict=True)
    ]
    if away:
        solved = workers.spread(_solve_elsewhere, tasks)
        ensemble.solutions = [s.attached_to(data.samples) for s in solved]
        ensemble.groups = None
    else:
        ensemble.solutions = [_solve_one(*task) for task in tasks]
    ensemble.certified = all(solution.report.ok for solution in ensemble.solutions)
    return ensemble


def _solve_one(
    formulation: Formulation, data: Data, options: Options, start: Any, deadline: float
) -> Solution:
    left = options.time_limit and max(deadline - time.time(), 1e-9)
    options = dataclasses.replace(options, warm_start=start, time_limit=left)
    return solve(formulation, data, options)


def _solve_elsewhere(
    formulation: Formulation, data: Data, options: Options, *rest: Any
) -> Solution:
    with threads.cores(options.n_jobs):
        return _solve_one(formulation, data, options, *rest).detached()
