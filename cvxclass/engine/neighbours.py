"""Problems that differ from a solved one in a parameter: what they share, and their warm start."""

import copy
import dataclasses
from typing import Any

import numpy as np

from cvxclass.core.blocks import Blocks
from cvxclass.core.data import Data
from cvxclass.core.parameters import is_number
from cvxclass.engine import native, plan, svm_routes
from cvxclass.engine.answer import Answer
from cvxclass.engine.duals import with_primal
from cvxclass.engine.sensitivity.conditions import Conditions
from cvxclass.engine.statement import Statement
from cvxclass.kernels.rounding import product_error, spot_check
from cvxclass.kernels.spaces import MAX_GRAM_ROWS, KernelSpace
from cvxclass.kernels.supplied import Precomputed, as_kernel
from cvxclass.model.composite import Candidate
from cvxclass.solvers import methods
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.svm import DEFAULT_TOL

#: With fewer features, computing a kernel value is as quick as picking it out of a matrix.
CHEAP_WIDTH = 64


def changed(form: Any, name: str, value: Any) -> Any:
    """A copy of the formulation with one parameter set."""
    return copy.copy(form).set_params(**{name: value})


def numeric_parameter(form: Any, name: str) -> float:
    """The value of a parameter that is a real number."""
    numbers = {k: v for k, v in form.get_params().items() if is_number(v)}
    if not isinstance(name, str) or name not in numbers:
        choice = f"Choose from {', '.join(numbers)}." if numbers else "It has none."
        raise ValueError(f"{form!r} has no parameter {name!r} that is a number. {choice}")
    return float(numbers[name])


def for_kernel_of(form: Any, earlier: Any, data: Data) -> Data:
    """The rows that were read for ``earlier``, in the feature space of ``form``."""
    if (kernel := getattr(form, "kernel", None)) is getattr(earlier, "kernel", None):
        return data
    inputs = dataclasses.replace(data.samples.format, kernel=copy.copy(as_kernel(kernel)))
    return dataclasses.replace(data, samples=dataclasses.replace(data.samples, format=inputs))


def with_gram(data: Data, megabytes: float = Options.cache_size, in_turn: bool = False) -> Data:
    """The same rows with their kernel values computed once, if that is quicker and they fit.

    Problems that are solved ``in_turn``, on all the rows, also leave their work to the next.
    """
    if not isinstance(space := data.samples.space, KernelSpace):
        return data
    cheap = space.kernel.arithmetic and space.points.width < CHEAP_WIDTH and not in_turn
    fits = 8e-6 * len(space) ** 2 <= megabytes and len(space) <= MAX_GRAM_ROWS
    if fits and not (cheap or isinstance(space.kernel, Precomputed)):
        gram, n, ones = space.compiled().gram(), len(space), np.ones(len(space))
        # A certificate that reads a table cannot check the kernel's fast code itself.
        error = product_error(space, ones, Blocks([0, n]), space.diagonal, space.error_growth)
        spot_check(space, np.arange(n), ones, gram[:1] @ ones, error)
        space = space.tabulated(gram)
    samples = dataclasses.replace(data.samples)
    vars(samples)["space"] = dataclasses.replace(space, kept={} if in_turn else None)
    return dataclasses.replace(data, samples=samples)


def native_answer(statement: Statement, options: Options, start: Answer | None) -> Answer | None:
    """A certified answer of the native solvers from this start, if they give one."""
    if plan.native_refusal(statement) is not None:
        return None
    warm, budget = dataclasses.replace(options, warm_start=start), Budget(options)
    if statement.known:
        answers = svm_routes.answers(statement, "native", warm, budget)
    else:
        answers = (with_primal(statement, a) for a in native.answers(statement, warm, budget))
    return next((answer for answer in answers if answer.report.ok), None)


def composite_optimum(statement: Statement, answer: Answer | None = None) -> Candidate | None:
    """A certified optimum in the terms of the statement's composite, if a solver gives one.

    An answer of the native route holds it already. That of any other route does not.
    """
    if (form := statement.recognised.form) is None:
        return None
    if answer is not None and (found := native.candidate_of(form.composite, answer)) is not None:
        return found
    options = Options()
    candidates = methods.candidates(form.composite, options, Budget(options))
    return next((c for c in candidates if native.judged(statement, c, DEFAULT_TOL).report.ok), None)


def is_unique(statement: Statement, answer: Answer | None) -> bool:
    """Whether the statement is shown to have one optimal classifier only."""
    if (optimum := composite_optimum(statement, answer)) is None:
        return False
    problem = statement.recognised.form.composite  # type: ignore[union-attr]
    F = problem.scores(optimum.z)
    return Conditions(problem, optimum, F).has_one_minimiser(F)
