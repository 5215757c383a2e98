"""What the certificates can check. Any other constraint, attribute or atom is refused."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxclass.core.program import Program
from cvxclass.verify.stated import ATTRIBUTES, declared, implied_constraints

CONSTRAINTS = frozenset({
    "Equality", "Inequality", "Zero", "NonNeg", "NonPos", "SOC", "RSOC", "PSD", "ExpCone",
    "PowCone3D", "PowConeND", "FiniteSet",
})  # fmt: skip
#: For each of CVXPY's other constraints, and each atom that is refused: why, and what to write.
REMEDIES = {
    "PowCone3DApprox": "is compiled to an approximation. Use cp.PowCone3D.",
    "RelEntrConeQuad": "is compiled to an approximation. Use cp.rel_entr(x, y) <= z.",
    "OpRelEntrConeQuad": "is compiled to an approximation. State the problem without it.",
    "SvecPSD": "is CVXPY's internal form of a matrix inequality. Write A >> 0.",
    "quantum_rel_entr": "is compiled to an approximation. State the problem without it.",
    "PartialProblem": "takes its value from a solver. Make its variables the problem's own.",
    "SuppFuncAtom": "takes its value from a solver. Write the support function out.",
}
#: A matrix declared semidefinite may have eigenvalues this share of its norm on the wrong side.
DECLARED_DEFINITE = 1e-10


def require_checkable(program: Program) -> None:
    """Raise ``ValueError`` for the first part of a program that no certificate would cover."""
    for name, variable in program.variables.items():
        if variable.is_complex():
            raise ValueError(
                "A variable is complex. State its real and imaginary parts separately."
            )
        for attribute in (k for k in declared(variable) if k not in ATTRIBUTES):
            raise ValueError(
                f"{name} is declared {attribute}, which cannot be checked. State that as a "
                "constraint."
            )
    parts = {f"the constraint {name!r}": part for name, part in program.constraints.items()}
    seen: set[int] = set()
    for place, whole in {"the objective": program.objective.expr, **parts}.items():
        for part in _descendants(whole, seen):
            if (reason := _objection(part, whole)) is not None:
                raise ValueError(
                    f"The answer could not be certified: in {place}, {type(part).__name__} {reason}"
                )


def _descendants(part: Any, seen: set[int]) -> Iterator[Any]:
    if part.args and id(part) not in seen:
        seen.add(id(part))
        yield part
        for arg in part.args:
            yield from _descendants(arg, seen)


def _objection(part: Any, whole: Any) -> str | None:
    import cvxpy as cp

    kind = type(part).__name__
    if not type(part).__module__.startswith("cvxpy."):
        return "is not CVXPY's own. Write it with CVXPY's atoms and constraints."
    if kind in REMEDIES:
        return REMEDIES[kind]
    if isinstance(part, cp.Constraint):
        if kind not in CONSTRAINTS:
            return "is a kind of constraint that cannot be checked. Write it with <=, == or >>."
        if any(side.is_complex() for side in part.args):
            return "has a complex side. State its real and imaginary parts separately."
        if kind == "PSD" and part.args[0].ndim > 2:
            return "holds a batch of matrices. Give each its own constraint."
        if kind == "FiniteSet" and part is not whole:
            return "is inside an indicator. State it as a constraint."
    if kind == "von_neumann_entr" and part.quad_approx:
        return "is compiled to an approximation. Leave quad_approx out."
    if kind == "PerspectiveAtom" and any(implied_constraints(part.f)):
        return "hides the domain of its function. Write it with cp.quad_over_lin or cp.rel_entr."
    if kind == "quad_over_lin" and part.args[1].is_constant() and np.min(part.args[1].value) <= 0:
        return "divides by a constant that is not positive. Correct its sign."
    if kind == "QuadForm" and not _as_declared(part.args[1]):
        return (
            "has a matrix that is not symmetric and semidefinite, so the problem is not convex. "
            "Correct the matrix: psd_wrap only skips CVXPY's test."
        )
    return None


def _as_declared(matrix: Any) -> bool:
    """Whether a matrix is as definite as CVXPY takes it to be, by declaration or by its test."""
    from cvxclass.core.rewriting import semidefinite

    sign, value = 1 if matrix.is_psd() else -1 if matrix.is_nsd() else 0, matrix.value
    if matrix.is_complex():
        value = np.block([[value.real, -value.imag], [value.imag, value.real]])
    return not sign or semidefinite(sign * value, DECLARED_DEFINITE)
