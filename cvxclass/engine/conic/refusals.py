"""Refusing an infeasible or unbounded problem, which takes a proof that has been checked."""

from typing import Any

from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.solvers.conic import search as conic_search
from cvxclass.solvers.conic.run import Outcome, run
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic_form import Pair
from cvxclass.verify.rays import RAY_TOL


def refuse_if_hopeless(statement: ConicStatement) -> None:
    """Other solvers' rays do not survive CVXPY's reductions, so Clarabel is asked for one."""
    refuse_with_proof(statement, run(statement.compiled.conic, "CLARABEL", {}, Budget(Options())))


def refuse_with_proof(statement: ConicStatement, outcome: Outcome) -> None:
    compiled, (x, z), name = statement.compiled, outcome.pair, repr(statement.formulation)
    checked = f"checked to a relative {RAY_TOL:g}"

    if RAY_TOL * statement.data.offset > 1e-5:
        return  # A change that small could erase the differences between the rows.

    def named(pair: Pair, names: Any) -> dict[str, Any]:
        values = {k: v for k, v in statement.outward(compiled.values(pair)).items() if k in names}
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
