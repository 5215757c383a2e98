"""The order in which answers are proposed, from the cheapest to the surest, until one passes."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.engine.answer import Answer
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.constant import gives_constant, with_exact_zeros
from cvxclass.engine.conic.refusals import refuse_if_hopeless, refuse_with_proof
from cvxclass.engine.formulated import primal_of
from cvxclass.engine.statement import Statement
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic import precise, smooth
from cvxclass.solvers.conic import search as conic_search
from cvxclass.solvers.conic.centre import Frame, through_intercept
from cvxclass.solvers.conic.dualize import carried_over
from cvxclass.solvers.conic.finish import balanced, finish, firmly_stationary
from cvxclass.solvers.conic.newton import newton_finish
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import DEFAULT_TOL, ConicReport
from cvxclass.verify.conic_form import Pair
from cvxclass.verify.smooth_form import SmoothForm

FROM_PRIMAL = "started again from the primal's answer"
NOT_INDEPENDENT = (
    "The solver could not solve this dual alone, so the answer comes from the primal's. It is "
    "certified on the dual's own statement, but its agreement with the primal is no second opinion."
)
#: A tolerance close to rounding, at which a small w and w = 0 can be told apart.
FINEST_TOL = 1e-11


class Judged(NamedTuple):
    """Values by name, the witness that goes with them, and the report on both."""

    statement: ConicStatement
    values: Mapping[str, Any]
    witness: Pair
    report: ConicReport

    def solution(self, solver: str, tol: float) -> Answer:
        witness = self.witness._asdict()
        return self.statement.solution(self.values, self.report, solver, tol, **witness)


def best_answer(
    statement: ConicStatement, options: Options, budget: Budget, *, tangents: bool = True
) -> Judged | None:
    """The first answer to pass, or else the closest. Raises with proof that there is none.

    Without ``tangents``, the witness is always one of the statement's own conic form.
    """
    best, loose = None, None
    for answer in _answers(statement, options, budget, tangents):
        budget.report(lambda: answer.report.gap)  # noqa: B023
        if not options.finish:
            return answer
        if not answer.report.ok:
            best = min(best or answer, answer, key=_remoteness)
        elif (firm := _firm(answer, options.tol or DEFAULT_TOL)) is not None:
            return _constant_if_optimal(firm, options.tol or DEFAULT_TOL)
        else:
            loose = loose or answer
    if loose is None or (best and _refutes(best, loose)):
        return best
    return _constant_if_optimal(loose, options.tol or DEFAULT_TOL)


def _constant_if_optimal(answer: Judged, tol: float) -> Judged:
    """The answer with w exactly zero, if that passes and is as accurate in every condition."""
    statement, given, pair, report = answer
    compiled, tried = statement.compiled, [pair]
    zero_objective = abs(report.primal) <= 2 * report.suboptimality
    for zeroed in with_exact_zeros(compiled.conic, pair, zero_objective):
        if any(all(map(np.array_equal, zeroed, earlier)) for earlier in tried):
            continue
        tried.append(zeroed)
        if not gives_constant(statement.function, values := compiled.values(zeroed)):
            continue
        if not statement.judge(values, zeroed, min(tol, DEFAULT_TOL)).ok:
            continue
        failed = statement.judge(values, zeroed, FINEST_TOL).failed
        if not failed or set(failed) <= set(statement.judge(given, pair, FINEST_TOL).failed):
            report = statement.judge(values, zeroed, tol, report.stages, _notes(report.stages))
            return Judged(statement, values, zeroed, report)
    return answer


def _refutes(answer: Judged, other: Judged) -> bool:
    """Whether an answer that fails only on precision is plainly better than one that passes."""
    ours, theirs = answer.report, other.report
    lead = answer.statement.compiled.sign * (theirs.primal - ours.primal)
    return ours.failed == ["precision"] and lead > 2 * (ours.suboptimality + theirs.suboptimality)


def _firm(answer: Judged, tol: float) -> Judged | None:
    """The answer, with its multipliers balanced more exactly if need be and if it still passes."""
    statement, _, pair, report = answer
    conic = statement.compiled.conic
    if firmly_stationary(conic, pair):
        return answer
    if not firmly_stationary(conic, pair := Pair(pair.x, balanced(conic, pair))):
        return None
    values, notes = statement.compiled.values(pair), _notes(report.stages)
    report = statement.judge(values, pair, tol, report.stages, notes)
    return Judged(statement, values, pair, report) if report.ok else None


def _notes(stages: tuple[str, ...]) -> tuple[str, ...]:
    return (NOT_INDEPENDENT,) if FROM_PRIMAL in stages else ()


def _remoteness(answer: Judged) -> tuple[bool, int, float]:
    """Nothing in float64 is closer than the optimum that was found in decimals."""
    report = answer.report
    return precise.STAGE not in report.stages, len(report.failed), report.gap


def _answers(
    statement: ConicStatement, options: Options, budget: Budget, tangents: bool
) -> Iterator[Judged]:
    compiled, tol = statement.compiled, options.tol or DEFAULT_TOL
    solver = options.solver or cvxpy_route.DEFAULT_SOLVER
    stages: tuple[str, ...] = ()
    only_rounding_left = False

    def judged(pair: Pair, *last: str, on: ConicStatement = statement) -> Judged:
        nonlocal only_rounding_left
        values = on.compiled.values(pair)
        report = on.judge(values, pair, tol, (*stages, *last), _notes(stages))
        only_rounding_left |= report.failed == ["precision"] and report.gap < report.floor < 1
        return Judged(on, values, pair, report)

    def finished(frame: Frame, start: Pair) -> Iterator[Judged]:
        conic, restore = frame.conic, frame.restore
        if options.finish and not budget.exhausted:
            if not conic.cones.polyhedral and (pair := newton_finish(conic, start)) is not None:
                yield judged(restore(pair), "finished by Newton's method on the active set")
            yield judged(restore(finish(conic, start)), "finished on the active set")
        yield judged(restore(start))
        if options.finish and not budget.exhausted:
            yield from at_zero(frame, start)

    def at_zero(frame: Frame, start: Pair) -> Iterator[Judged]:
        for pair in conic_search.zero_optima(frame.conic, start):
            answer = judged(frame.restore(pair), "finished at an objective of zero")
            if answer.report.ok:
                yield answer

    for frame in _frames(statement, options):
        settings = options.solver_options or {}
        for outcome in conic_search.attempts(frame.conic, solver, settings, budget):
            centred = frame.change is not None or statement.centring is not None
            stages += (outcome.stage + ", centred" * centred,)
            if outcome.claim == "point":
                yield from finished(frame, outcome.pair)
            if budget.exhausted:
                return
            if outcome.claim != "nothing" and solver == "CLARABEL":
                refuse_with_proof(statement, outcome._replace(pair=frame.restore(outcome.pair)))
            elif outcome.claim == "nothing":
                refuse_if_hopeless(statement)
            if not options.finish:
                return
    if options.solver is not None:
        return
    if (start := _from_primal(statement, budget)) is not None:
        stages += (FROM_PRIMAL,)
        yield from finished(Frame(compiled.conic), start)
        stages = stages[:-1]
    if tangents and (form := SmoothForm.of(statement.program)) is not None:
        for stage, solve_model in smooth.methods(form):
            if (pair := smooth.minimise(form, solve_model, budget)) is not None:
                tangent = dataclasses.replace(statement, tangent=form.tangent(pair.x))
                yield judged(pair, stage, on=tangent)
    if only_rounding_left:  # More digits would be rounded to the same answer.
        return
    stages += (precise.STAGE,)
    for start in precise.optima(compiled.conic, budget):
        yield judged(start)
        yield from at_zero(Frame(compiled.conic), start)


def _frames(statement: ConicStatement, options: Options) -> Iterator[Frame]:
    """The variables to solve in: centred ones first, if some feature lies far from zero."""
    origin = statement.data.centred().origin if options.finish and not statement.centring else None
    if origin is not None and (frame := through_intercept(statement.compiled, origin)) is not None:
        yield frame
    yield Frame(statement.compiled.conic)


def _from_primal(statement: ConicStatement, budget: Budget) -> Pair | None:
    """For an automatic dual, the primal's answer. That is often far better conditioned."""
    if (base := primal_of(statement.formulation)) is None:
        return None
    primal = ConicStatement.of(Statement(base, statement.data))
    try:
        best = best_answer(primal, Options(), budget, tangents=False)
    except (Infeasible, Unbounded):
        return None
    return None if best is None else carried_over(primal.compiled, best.witness, statement.compiled)
