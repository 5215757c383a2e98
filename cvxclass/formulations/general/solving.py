"""Solving any formulation: a solver proposes, in other units if need be, until one passes."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cvxclass.certificates.conic import DEFAULT_TOL, ConicReport
from cvxclass.certificates.conic_form import Pair
from cvxclass.certificates.rays import RAY_TOL
from cvxclass.data import Data
from cvxclass.errors import Infeasible, NotCertified, Unbounded
from cvxclass.formulations.general import integer as general_integer
from cvxclass.formulations.general.answers import Statement
from cvxclass.formulations.solution import Solution
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic import search as conic_search
from cvxclass.solvers.conic.centre import FAR, Frame, centred
from cvxclass.solvers.conic.dualize import carried_over
from cvxclass.solvers.conic.finish import finish
from cvxclass.solvers.conic.newton import newton_finish
from cvxclass.solvers.conic.run import Outcome, limits, run
from cvxclass.solvers.options import Budget, Options
from cvxclass.solvers.progress import progress_bar

if TYPE_CHECKING:
    from cvxclass.formulations.base import Formulation

FROM_PRIMAL = "started again from the primal's answer"
NOT_INDEPENDENT = (
    "The solver could not solve this dual alone, so the answer comes from the primal's. It is "
    "certified on the dual's own statement, but its agreement with the primal is no second opinion."
)


class Answer(NamedTuple):
    """Values by name, the witness that goes with them, and the report on both."""

    values: Mapping[str, Any]
    witness: Pair
    report: ConicReport

    def solution(self, statement: Statement, solver: str, tol: float) -> Solution:
        return statement.solution(self.values, self.report, solver, tol, **self.witness._asdict())


def solve(formulation: "Formulation", data: Data, options: Options, budget: Budget) -> Solution:
    """The first answer that is certified, or else the closest."""
    _require_applicable(formulation, options)
    statement, tol = Statement.of(formulation, data), options.tol or DEFAULT_TOL
    if statement.integer:
        return general_integer.solve(statement, options, budget)
    solver = options.solver or cvxpy_route.DEFAULT_SOLVER
    with progress_bar(options.progress, tol) as bar:
        budget.watcher = bar.watcher(0)
        budget.report(lambda: 1.0)
        if options.finish or solver == "CLARABEL":
            best = best_answer(statement, options, budget)
        else:
            best = _raw_answer(statement, options, budget)
    if best is None:
        cause = f" before {budget.exhausted} stopped it" if budget.exhausted else ""
        raise NotCertified(
            f"{solver} gave no point{cause}, and no proof that there is none. Centre and scale the "
            "features, allow it more, or choose another solver."
        )
    return best.solution(statement, solver, tol)


def _require_applicable(formulation: "Formulation", options: Options) -> None:
    native_only = {
        'solver="native"': options.solver == "native",
        "A function as solver": callable(options.solver),
        "warm_start": options.warm_start is not None,
        "cache_size": options.cache_size != Options.cache_size,
    }
    for name in (name for name, given in native_only.items() if given):
        raise ValueError(
            f"{name} is for the native solvers, which take only the standard SVM, not "
            f"{formulation!r}. Leave it out."
        )
    if options.solver is not None:
        cvxpy_route.require_installed(options.solver)


def best_answer(statement: Statement, options: Options, budget: Budget) -> Answer | None:
    """The first answer to pass, or else the closest. Raises with proof that there is none."""
    best = None
    for answer in _answers(statement, options, budget):
        budget.report(lambda: answer.report.gap)  # noqa: B023
        if answer.report.ok or not options.finish:
            return answer
        best = min(best or answer, answer, key=lambda a: (len(a.report.failed), a.report.gap))
    return best


def _answers(statement: Statement, options: Options, budget: Budget) -> Iterator[Answer]:
    compiled, tol = statement.compiled, options.tol or DEFAULT_TOL
    solver = options.solver or cvxpy_route.DEFAULT_SOLVER
    stages: tuple[str, ...] = ()

    def judged(pair: Pair, *last: str) -> Answer:
        values = compiled.values(pair)
        notes = (NOT_INDEPENDENT,) if FROM_PRIMAL in stages else ()
        return Answer(values, pair, statement.judge(values, pair, tol, (*stages, *last), notes))

    def finished(frame: Frame, start: Pair) -> Iterator[Answer]:
        conic, restore = frame.conic, frame.restore
        if options.finish and not budget.exhausted:
            if not conic.cones.polyhedral and (pair := newton_finish(conic, start)) is not None:
                yield judged(restore(pair), "finished by Newton's method on the active set")
            yield judged(restore(finish(conic, start)), "finished on the active set")
        yield judged(restore(start))

    def at_zero(frame: Frame, start: Pair | None) -> Iterator[Answer]:
        for pair in conic_search.zero_optima(frame.conic, start) if start else ():
            answer = judged(frame.restore(pair), "finished at an objective of zero")
            if answer.report.ok:
                yield answer

    for frame in _frames(statement, options):
        settings, first = options.solver_options or {}, None
        for outcome in conic_search.attempts(frame.conic, solver, settings, budget):
            stages += (outcome.stage + ", centred" * (frame.change is not None),)
            if outcome.claim == "point":
                yield from finished(frame, outcome.pair)
                first = first or outcome.pair
            if budget.exhausted:
                return
            if outcome.claim != "nothing" and solver == "CLARABEL":
                _refuse_with_proof(statement, outcome._replace(pair=frame.restore(outcome.pair)))
            elif outcome.claim == "nothing":
                _refuse_if_hopeless(statement)
            if not options.finish:
                return
        yield from at_zero(frame, first)
    if options.solver is None and (start := _from_primal(statement, budget)) is not None:
        stages += (FROM_PRIMAL,)
        yield from finished(Frame(compiled.conic), start)
        yield from at_zero(Frame(compiled.conic), start)


def _frames(statement: Statement, options: Options) -> Iterator[Frame]:
    """The variables to solve in: centred ones first, if some feature lies far from zero."""
    far = options.finish and statement.places.offset > FAR
    if far and (frame := centred(statement.compiled, statement.data.X)) is not None:
        yield frame
    yield Frame(statement.compiled.conic)


def _from_primal(statement: Statement, budget: Budget) -> Pair | None:
    """For an automatic dual, the primal's answer. That is often far better conditioned."""
    if (base := statement.formulation.dualized()) is None:
        return None
    primal = Statement.of(base, statement.data)
    try:
        best = best_answer(primal, Options(), budget)
    except (Infeasible, Unbounded):
        return None
    return None if best is None else carried_over(primal.compiled, best.witness, statement.compiled)


def _raw_answer(statement: Statement, options: Options, budget: Budget) -> Answer | None:
    """The named solver's answer to the problem exactly as it was stated."""
    program, solver = statement.program, str(options.solver)
    settings = limits(solver, budget) | (options.solver_options or {})
    with np.errstate(invalid="ignore"):  # CVXPY multiplies zeros by infinite bounds.
        result = cvxpy_route.run(program, solver, settings, budget)
    if not result.values:
        _refuse_if_hopeless(statement)
        return None
    return witnessed(statement, result.values, options.tol or DEFAULT_TOL, (result.stage,))


def optimum(statement: Statement) -> Pair:
    """Clarabel's best pair. Any pair gives an honest report, so it need not be certified."""
    best = best_answer(statement, Options(), Budget(Options()))
    return statement.compiled.zeros() if best is None else best.witness


def witnessed(
    statement: Statement,
    given: Mapping[str, Any],
    tol: float,
    stages: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    known: Pair | None = None,
) -> Answer:
    """Judge all the variables and any of the multipliers, finding a witness for the rest."""
    compiled = statement.compiled

    def judged(witness: Pair) -> Answer:
        values = compiled.values(compiled.overwritten(witness, given)) | {
            name: np.array(given[name], dtype=float) for name in compiled.columns
        }
        return Answer(values, witness, statement.judge(values, witness, tol, stages, notes))

    if all(mask.all() for mask in compiled.covered(given)):
        return judged(compiled.overwritten(compiled.zeros(), given))
    try:
        known = optimum(statement) if known is None else known
    except (Infeasible, Unbounded) as error:
        notes += (str(error),)
        return judged(compiled.zeros())
    answer, multipliers = judged(known), {k: v for k, v in given.items() if k in compiled.rows}
    if answer.report.ok or not multipliers:
        return answer
    # Multipliers need not be unique, so the given ones may only need other subgradients.
    other = judged(conic_search.witness_near(compiled, multipliers, known))
    return other if len(other.report.failed) < len(answer.report.failed) else answer


def _refuse_if_hopeless(statement: Statement) -> None:
    """Other solvers' rays do not survive CVXPY's reductions, so Clarabel is asked for one."""
    _refuse_with_proof(statement, run(statement.compiled.conic, "CLARABEL", {}, Budget(Options())))


def _refuse_with_proof(statement: Statement, outcome: Outcome) -> None:
    compiled, (x, z), name = statement.compiled, outcome.pair, repr(statement.formulation)
    checked = f"checked to a relative {RAY_TOL:g}"

    if RAY_TOL * statement.places.offset > 1e-5:
        return  # A change that small could erase the differences between the rows.

    def named(pair: Pair, names: Any) -> dict[str, Any]:
        values = {k: v for k, v in compiled.values(pair).items() if k in names}
        rows = statement.places.per_row
        return {k: statement.data.spread(v) if k in rows else v for k, v in values.items()}

    if outcome.claim != "unbounded":
        if (ray := conic_search.infeasibility_proof(compiled.conic, z)) is not None:
            witness = named(Pair(x, ray), compiled.rows)
            guilty = ", ".join(k for k, v in witness.items() if v.any()) or "the variables' domains"
            raise Infeasible(
                f"{name} is infeasible on these rows: no point satisfies {guilty}. The multipliers "
                f"in .witness sum these to a contradiction ({checked}). Relax one, or add slack.",
                witness,
            )
    elif (proof := conic_search.unboundedness_proof(compiled.conic, x)) is not None:
        point, direction = (named(Pair(part, z), compiled.columns) for part in proof)
        guilty = ", ".join(k for k, v in direction.items() if v.any())
        raise Unbounded(
            f"{name} is unbounded on these rows: the objective improves without end as {guilty} "
            f'follow .witness["direction"] from .witness["point"] ({checked}). Look for a missing '
            "constraint or a wrong sign.",
            {"point": point, "direction": direction},
        )
