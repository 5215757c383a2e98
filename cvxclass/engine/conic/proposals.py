"""The order in which answers are proposed, from the cheapest to the surest, until one passes."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.constant import gives_constant, with_exact_zeros, without_intercept
from cvxclass.engine.conic.refusals import refuse_if_hopeless, refuse_with_proof
from cvxclass.engine.formulated import primal_of
from cvxclass.engine.statement import Statement
from cvxclass.model.conic import Pair
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic.dualize import carried_over
from cvxclass.solvers.conic.newton import newton_polish
from cvxclass.solvers.conic.polish import polish, within_bounds, zero_optima
from cvxclass.solvers.conic.run import attempts
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import DEFAULT_TOL, ConicReport

FROM_PRIMAL = "started again from the primal's answer"
NOT_INDEPENDENT = (
    "The solver could not solve this dual alone, so the answer comes from the primal's. It is "
    "certified on the dual's own statement, but its agreement with the primal is no second opinion."
)
#: From close to rounding, where a small w and w = 0 can be told apart, up to the default.
FINER_TOLS = (1e-11, 1e-9, DEFAULT_TOL)


class Judged(NamedTuple):
    """Values by name, the primal-dual pair that goes with them, and the report on both."""

    statement: ConicStatement
    values: Mapping[str, Any]
    pair: Pair
    report: ConicReport

    def solution(self, solver: str, tol: float) -> Answer:
        return self.statement.solution(self.values, self.report, solver, tol, **self.pair._asdict())


def best_answer(statement: ConicStatement, options: Options, budget: Budget) -> Judged | None:
    """The first answer to pass, or else the closest. Raises with proof that there is none."""
    best = None
    for answer in _answers(statement, options, budget):
        budget.report(lambda: answer.report.gap)  # noqa: B023
        if not options.finish:
            return answer
        if answer.report.ok:
            return _constant_if_optimal(answer, options.tol or DEFAULT_TOL)
        best = min(best or answer, answer, key=lambda a: (len(a.report.failed), a.report.gap))
    return best


def _constant_if_optimal(answer: Judged, tol: float) -> Judged:
    """The answer with w exactly zero if that is optimal, and then with b = 0 if that is too."""
    statement, _, pair, report = answer
    zero_objective = abs(report.primal) <= 2 * report.suboptimality
    pairs = with_exact_zeros(statement.compiled.conic, pair, zero_objective)
    if (constant := _first_constant(answer, pairs, tol)) is None:
        return answer
    # Between classes of equal weight b is often free, and a solver's choice of sign is arbitrary.
    pairs = without_intercept(statement.compiled, constant.pair, statement.function)
    return _first_constant(constant, pairs, tol) or constant


def _first_constant(answer: Judged, pairs: Iterator[Pair], tol: float) -> Judged | None:
    """The first pair with a constant classifier that passes at every tol where the answer does."""
    statement, given, original, report = answer
    for pair in pairs:
        if not gives_constant(statement.function, values := statement.compiled.values(pair)):
            continue
        for finer in FINER_TOLS:
            if statement.judge(values, pair, finer).ok:
                found = statement.judge(values, pair, tol, report.stages, _notes(report.stages))
                if found.ok:
                    return Judged(statement, values, pair, found)
            if statement.judge(given, original, finer).ok:
                break
    return None


def _notes(stages: tuple[str, ...]) -> tuple[str, ...]:
    return (NOT_INDEPENDENT,) if FROM_PRIMAL in stages else ()


def _answers(statement: ConicStatement, options: Options, budget: Budget) -> Iterator[Judged]:
    compiled, tol = statement.compiled, options.tol or DEFAULT_TOL
    conic, solver = compiled.conic, options.solver or cvxpy_route.DEFAULT_SOLVER
    stages: tuple[str, ...] = ()

    def judged(pair: Pair, *last: str) -> Judged:
        values = compiled.values(pair)
        report = statement.judge(values, pair, tol, (*stages, *last), _notes(stages))
        return Judged(statement, values, pair, report)

    def polished(start: Pair) -> Iterator[Judged]:
        if not options.finish or budget.exhausted:
            yield judged(start)
            return
        if not conic.cones.polyhedral and (pair := newton_polish(conic, start)) is not None:
            yield judged(pair, "finished by Newton's method on the active set")
        yield judged(polish(conic, start), "finished on the active set")
        # A feature of large scale magnifies the last digits of x and z alike.
        kept = Pair(within_bounds(conic, start.x), start.z)
        yield judged(statement.stationary(compiled.values(kept), kept) or kept)
        for pair in zero_optima(conic, start):
            if (answer := judged(pair, "finished at an objective of zero")).report.ok:
                yield answer

    for outcome in attempts(conic, solver, options.solver_options or {}, budget):
        stages += (outcome.stage + ", centred" * (statement.centring is not None),)
        if outcome.claim == "point":
            yield from polished(outcome.pair)
        if budget.exhausted:
            return
        if outcome.claim == "nothing":
            refuse_if_hopeless(statement)
        elif solver == "CLARABEL":
            refuse_with_proof(statement, outcome)
        if not options.finish:
            return
    if options.solver is None and (start := _from_primal(statement, budget)) is not None:
        stages += (FROM_PRIMAL,)
        yield from polished(start)


def _from_primal(statement: ConicStatement, budget: Budget) -> Pair | None:
    """For an automatic dual, the primal's answer. That is often far better conditioned."""
    if (base := primal_of(statement.formulation)) is None:
        return None
    primal = ConicStatement.of(Statement(base, statement.data))
    try:
        best = best_answer(primal, Options(), budget)
    except (Infeasible, Unbounded):
        return None
    return None if best is None else carried_over(primal.compiled, best.pair, statement.compiled)
