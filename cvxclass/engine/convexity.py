"""Refusing a program that is not convex, by naming the term at fault."""

from collections.abc import Iterator
from typing import Any

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.verify.scope import require_checkable


def require_convex(program: Program, data: Data) -> None:
    """Raise ``ValueError`` unless CVXPY's rules prove the program convex, integers aside.

    It must also hold nothing that the certificates cannot check.
    """
    if not program.variables:
        raise ValueError("The stated problem has no variables. Use cp.Variable in state.")
    for parameter in (p for p in program.problem.parameters() if p.value is None):
        raise ValueError(f"The cp.Parameter {parameter.name()} has no value. Set it in state.")
    require_checkable(program)
    if program.problem.is_dcp():
        return
    from cvxclass.symbolic.blackboard import quoted

    for place, expression, wanted in _requirements(program):
        if (fault := _fault(expression, wanted)) is not None:
            term, wanted = fault
            found = term.curvature.lower()
            reason = f"is {found} where a {wanted} term is needed".replace("a affine", "an affine")
            if not term.is_dcp():
                reason = "is neither convex nor concave by CVXPY's rules of composition"
            if type(term).__name__ in ("MulExpression", "multiply") and not term.is_dcp():
                reason += " (a square is cp.square(x), cp.sum_squares(x) or cp.quad_form(x, P))"
            raise ValueError(
                f"The problem is not convex: in {place}, {quoted(program, data, term)} "
                f"{reason}. Rewrite that term with CVXPY's convex atoms, or replace it with a "
                "convex bound."
            )


def _requirements(program: Program) -> Iterator[tuple[str, Any, str]]:
    minimises = type(program.objective).__name__ == "Minimize"
    yield "the objective", program.objective.expr, "convex" if minimises else "concave"
    for name, constraint in program.constraints.items():
        kinds = {"Inequality": ["convex", "concave"], "NonNeg": ["concave"], "NonPos": ["convex"]}
        wanted = kinds.get(type(constraint).__name__, ["affine"] * len(constraint.args))
        for side, curvature in zip(constraint.args, wanted, strict=True):
            yield f"the constraint {name!r}", side, curvature


def _fault(expression: Any, wanted: str) -> tuple[Any, str] | None:
    """The smallest term that spoils the wanted curvature, and the curvature wanted of it."""
    if getattr(expression, f"is_{wanted}")():
        return None
    summed = type(expression).__name__ == "AddExpression"
    for part in expression.args:
        if (summed or not part.is_dcp()) and (fault := _fault(part, wanted)) is not None:
            return fault
    return expression, wanted
