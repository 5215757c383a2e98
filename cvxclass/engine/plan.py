"""Which solvers are tried, in which order, and why."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.engine import native
from cvxclass.engine.statement import Statement
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.transposition import Transposition
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.cvxpy_route import DEFAULT_SOLVER
from cvxclass.solvers.options import Options

#: The largest problems that go to CVXPY by default. It takes up to about a second for each.
AUTOMATIC_KERNEL_ROWS = 400
AUTOMATIC_LINEAR_ROWS = 1_000
AUTOMATIC_LINEAR_WORK = 50_000_000
#: How many times more work CVXPY may have when it matters that a problem is solved as stated.
PRACTICAL_WORK = 30


def work_for_cvxpy(data: Data) -> float:
    """About how many seconds CVXPY would take."""
    space, scores = data.samples.space, len(data.classes) ** 2 if len(data.classes) > 2 else 1
    if not isinstance(space, FeatureSpace):
        return scores * (data.n / AUTOMATIC_KERNEL_ROWS) ** 3
    if cvxpy_route.stated_entries(data) > cvxpy_route.MAX_ENTRIES:
        return np.inf
    if data.wide:
        # The problem is stated on n axes, and finding them is quick beside solving it.
        return scores * data.n**2 * (data.n + 100 + space.Z.shape[1] / 200) / AUTOMATIC_LINEAR_WORK
    inner = min(data.n, space.Z.shape[1])
    return scores * cvxpy_route.stated_entries(data) * (inner + 100) / AUTOMATIC_LINEAR_WORK


def practical_for_cvxpy(data: Data) -> bool:
    """Whether CVXPY would solve each form in about half a minute or less."""
    return work_for_cvxpy(data) <= PRACTICAL_WORK


def is_small(statement: Statement) -> bool:
    """Whether CVXPY solves the statement itself, which is the better evidence, quickly enough."""
    data = statement.data
    if data.n > AUTOMATIC_LINEAR_ROWS or work_for_cvxpy(data) > 1:
        return False
    # Only a standard form is restated on fewer axes.
    return statement.known or not data.wide or data.d <= AUTOMATIC_LINEAR_ROWS


def native_refusal(statement: Statement) -> str | None:
    return None if statement.known else native.refusal(statement)


def solvers(statement: Statement, options: Options) -> Iterator[Any]:
    """The named solver alone. Otherwise the one that suits the size, and then the other."""
    _require_applicable(statement, options)
    if options.solver is not None:
        yield options.solver
    elif is_small(statement) and options.warm_start is None:
        yield DEFAULT_SOLVER
        if native_refusal(statement) is None:
            yield "native"
    elif native_refusal(statement) is not None:
        yield DEFAULT_SOLVER
    else:
        yield "native"
        if practical_for_cvxpy(statement.data) or (not statement.known and _statable(statement)):
            yield DEFAULT_SOLVER


def _statable(statement: Statement) -> bool:
    try:
        return statement.explicit is not None
    except TooLarge:
        return False


def _require_applicable(statement: Statement, options: Options) -> None:
    solver = options.solver
    if callable(solver) and not statement.known:
        raise ValueError(
            "A function as solver is for the built-in forms of the standard SVM, not "
            f"{statement.formulation!r}. Leave it out."
        )
    if solver not in (None, "native"):
        if not callable(solver):
            cvxpy_route.require_installed(solver)
        if options.warm_start is not None:
            raise ValueError('Only the native solvers take a warm start. Use solver="native".')
    native_only = {
        'solver="native"': solver == "native",
        "warm_start": options.warm_start is not None,
        "cache_size": options.cache_size != Options.cache_size,
    }
    for name in (name for name, given in native_only.items() if given):
        if (reason := native_refusal(statement)) is not None:
            raise ValueError(
                f"{name} is for the native solvers, which do not take {statement.formulation!r} "
                f"because {reason}. Leave it out."
            )


def explanation(statement: Statement) -> str:
    """The solver that comes first and the reason, then what the statement was read as."""
    if (reason := native_refusal(statement)) is not None:
        integer = statement.recognised.program.problem.is_mixed_integer()
        return f"{'Branch and bound' if integer else DEFAULT_SOLVER}, because {reason}."
    if is_small(statement):
        first = f"{DEFAULT_SOLVER}, because the stated problem is small enough to solve quickly."
    else:
        first = "native, because CVXPY would be much slower at this size."
    return first if statement.known else f"{first} It reads as {_description(statement)}."


def _description(statement: Statement) -> str:
    form = statement.recognised.form
    assert form is not None
    problem, lead = form.composite, "the dual of " * isinstance(form, Transposition)
    if (standard := statement.standard) is not None:
        intercept = "" if standard.fit_intercept else ", without an intercept"
        return f"{lead}the standard SVM at C = {standard.C:.6g}{intercept}"
    parts = [f"{term.function.name} ({len(term.offset):,})" for term in problem.terms]
    parts = [*dict.fromkeys(parts)] + [f"ridge ({np.count_nonzero(problem.ridge):,})"] * bool(
        problem.ridge.any()
    )
    return f"{lead}a composite of {', '.join(parts)}"
