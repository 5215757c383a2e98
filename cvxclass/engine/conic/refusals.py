"""Refusing an infeasible or unbounded problem, which takes a proof that has been checked."""

from typing import Any

from cvxclass.core.errors import Infeasible, Unbounded
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.conic.rays import infeasibility_proof, unboundedness_proof
from cvxclass.engine.formulated import primal_of, shortcut
from cvxclass.model.conic import Pair
from cvxclass.solvers.conic.run import Outcome, by_default
from cvxclass.verify.rays import RAY_TOL


def refuse_if_hopeless(statement: ConicStatement) -> None:
    """Other solvers' rays do not survive CVXPY's reductions, so Clarabel is asked for one."""
    refuse_with_proof(statement, by_default(statement.compiled.conic))


def refuse_with_proof(statement: ConicStatement, outcome: Outcome) -> None:
    compiled, (x, z), name = statement.compiled, outcome.pair, repr(statement.formulation)
    checked = f"checked to a relative {RAY_TOL:g}"

    if RAY_TOL * statement.data.offset > 1e-5:
        return  # A change that small could erase the differences between the rows.

    def remedy(general: str) -> str:
        form = statement.formulation
        own = shortcut(primal_of(form) or form, "_remedy")
        return (own and own(statement.given_data)) or general

    def named(pair: Pair, names: Any) -> dict[str, Any]:
        values = {k: v for k, v in statement.outward(compiled.values(pair)).items() if k in names}
        rows = statement.places.per_row
        return {k: statement.data.spread(v) if k in rows else v for k, v in values.items()}

    if outcome.claim != "unbounded":
        if (ray := infeasibility_proof(compiled.conic, z)) is not None:
            witness = named(Pair(x, ray), compiled.rows)
            cited = ", ".join(k for k, v in witness.items() if v.any()) or "the variables' domains"
            raise Infeasible(
                f"{name} is infeasible on these rows: no point satisfies {cited}. The multipliers "
                f"in .witness sum these to a contradiction ({checked}). "
                + remedy("Relax one, or add slack."),
                witness,
            )
    elif (proof := unboundedness_proof(compiled.conic, x)) is not None:
        point, direction = (named(Pair(part, z), compiled.columns) for part in proof)
        cited = ", ".join(k for k, v in direction.items() if v.any())
        raise Unbounded(
            f"{name} is unbounded on these rows: the objective improves without end as {cited} "
            f'follow .witness["direction"] from .witness["point"] ({checked}). '
            + remedy("Look for a missing constraint or a wrong sign."),
            {"point": point, "direction": direction},
        )
