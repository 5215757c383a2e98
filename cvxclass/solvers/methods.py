"""Which native solver takes a composite. Each says what it accepts, and yields arrays only."""

from collections.abc import Iterator
from types import ModuleType

from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ
from cvxclass.solvers.options import Budget, Options


def _methods(problem: Composite) -> list[ModuleType]:
    """The solvers for this kind of space, in order of preference. Importing one loads Numba."""
    from cvxclass.solvers.dual import method as dual

    if problem.implicit:
        return [dual]
    if problem.columns > 1:
        from cvxclass.solvers.joint import method as joint

        return [joint]
    from cvxclass.solvers.explicit import method as explicit

    # With more features than rows, SMO is about twice as quick. Smooth losses have no SMO.
    wide = problem.columns and problem.shape[0] >= len(problem.space)
    if wide and all(isinstance(term.function, PLQ) for term in problem.terms):
        return [dual, explicit]
    return [explicit, dual]


def refusal(problem: Composite) -> str | None:
    """Why no solver takes the problem, or None if one does."""
    first, *others = _methods(problem)
    reason = first.refusal(problem)
    return reason if reason and all(method.refusal(problem) for method in others) else None


def candidates(
    problem: Composite, options: Options, budget: Budget, start: Candidate | None = None
) -> Iterator[Candidate]:
    """The candidates of each solver that takes the problem, for as long as more are asked for."""
    for method in _methods(problem):
        if method.refusal(problem) is None:
            yield from method.candidates(problem, options, budget, start)
