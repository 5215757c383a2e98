"""Which composite problems are solved through their dual, and by which method.

SMO goes first where the dual is a box QP, unless most of its variables will be free. Newton's
method takes the rest, and goes on from where SMO stopped short.
"""

from collections.abc import Iterator

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ, Separable
from cvxclass.solvers.dual import newton
from cvxclass.solvers.dual.quadratic import Quadratic
from cvxclass.solvers.dual.representer import RepresenterForm
from cvxclass.solvers.native import working_set
from cvxclass.solvers.options import Budget, Options

#: The most variables beside the weights.
MAX_VARIABLES = 200
#: The relative gap that is aimed for, as a share of the one that is asked for.
SAFETY = 0.01
#: Up to this curvature of a squared loss, relative to the ridge, few multipliers are zero.
GENTLE = 0.1


def refusal(problem: Composite) -> str | None:
    """Why the problem is not taken, in words that can follow "because"; None if it is."""
    size = problem.shape[0]
    if problem.columns != 1:
        return "it has a score for each class" if problem.columns else "no term reads a score"
    if not problem.ridge[0] > 0 or (problem.ridge[:size] != problem.ridge[0]).any():
        return "its objective has no multiple of ‖w‖²"
    if len(problem.ridge) - size > MAX_VARIABLES:
        return f"it has more than {MAX_VARIABLES} variables beside the weights"
    if problem.linear[:size].any():
        return "its objective has a linear term in the weights"
    if not problem.terms:
        return "it has no loss and no constraint"
    for term in problem.terms:
        if not isinstance(term.function, Separable):
            return f"its {term.function.name} term is not a sum over single entries"
        # With a kernel, a composite has no such term.
        if not problem.implicit and term.direct is not None and abs(term.direct[:, :size]).sum():
            return f"its {term.function.name} term acts on the weights, not on the scores"
    return None


def candidates(
    problem: Composite, options: Options, budget: Budget, start: Candidate | None = None
) -> Iterator[Candidate]:
    """Answers to verify, each better than the last. There are none if the problem is unbounded."""
    found = _candidates(RepresenterForm(problem), options, budget, start)
    while True:
        # Entered anew for each, so that it is not in force while the caller verifies.
        with np.errstate(all="ignore"):
            candidate = next(found, None)
        if candidate is None:
            return
        yield candidate


def _candidates(
    problem: RepresenterForm, options: Options, budget: Budget, start: Candidate | None
) -> Iterator[Candidate]:
    target, before = SAFETY * min(options.tol or 1e-9, 1e-9), budget.iterations
    (u, v), stages = problem.multipliers(start), []
    dual = None if _is_gentle(problem, u, options) else Quadratic.of(problem)
    # If the QP has no feasible point, only an entry that it left out can bound the problem.
    if dual and (a := dual.start(u)) is None and len(dual.kept) == len(u):
        return
    if dual and a is not None:
        reached = working_set.solve(dual.qp, a, dual.violation_for(target), options, budget)
        for offsets, solved, _ in reached:
            (u, v), stages = dual.answer(a, offsets), [f"SMO: {budget.iterations - before:,} steps"]
            if (solved and dual.rest_is_slack(u, v)) or budget.exhausted:
                yield problem.candidate(u, v, stages)
        if stages and budget.exhausted:
            return
        before = budget.iterations
    for answer in newton.solve(problem, u, v, target, options.cache_size, budget):
        stage = f"Newton's method on the kernel: {budget.iterations - before:,} steps"
        yield problem.candidate(*answer, [*stages, stage])


def _is_gentle(problem: RepresenterForm, u: Floats, options: Options) -> bool:
    """Whether the loss is a weak square, on a K that can be stored.

    SMO would take several steps for each row, where conjugate gradients take a few products.
    """
    # A start shows how many multipliers are zero, which the curvature only suggests.
    most = GENTLE * (10 if np.count_nonzero(u) > 0.7 * len(u) else 1)
    n, least = len(problem.space), problem.space.diagonal.mean() / problem.ridge / most
    return (
        problem.composite.implicit
        and working_set.SMALL < n <= np.sqrt(options.cache_size * 2**20 / 8)
        and bool(np.isinf(problem.high - problem.low).all())
        and all(isinstance(g, PLQ) and g.rho.min() > least for g in problem.functions)
    )
