"""The conditions on a composite's candidate: each residual, and its tolerance."""

from collections.abc import Iterator, Sequence

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.kernels.rounding import absolute
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ, Cones
from cvxclass.verify.composite_gap import CompositeGap
from cvxclass.verify.duality_gap import TermAtPoint
from cvxclass.verify.verdict import Condition, gap_conditions

#: The given multipliers may lie this many times ``tol`` from those that prove the bound.
REPAIR_SLACK = 1e3
YOUNG = "each multiplier is a slope of its term"
BALANCE = "∂L = 0 where unpenalised, in rounding errors"
STATIONARITY = "∂L = 0 where penalised (L: the Lagrangian)"


def conditions(
    problem: Composite, candidate: Candidate, found: CompositeGap, names: Sequence[str], tol: float
) -> Iterator[Condition]:
    """``names`` has a name for each term."""
    scale, floor = found.scale, found.floor / found.scale
    size = sum(np.abs(at.u).sum() for at in found.terms) or 1.0
    for k, (term, at, name) in enumerate(zip(problem.terms, found.terms, names, strict=True)):
        if (beyond := _infeasibility(term, at, candidate.z, found.F.ravel())) is not None:
            yield _condition(f"feasibility of {name}", "it holds", beyond, beyond.max(), 10 * tol)
        moved, young = np.abs(candidate.multipliers[k] - at.u), found.complementarity[k]
        total, allowed = moved.sum() / size, REPAIR_SLACK * tol
        yield _condition(f"multipliers of {name}", "they are dual feasible", moved, total, allowed)
        total = young.sum() / scale
        yield _condition(f"complementarity of {name}", YOUNG, young, total, tol + floor)
    if not problem.ridge.all():
        yield _condition("balance", BALANCE, found.imbalance, found.imbalance.max(), 1.0)
    if problem.ridge.any():
        total = found.stationarity / scale
        yield _condition("stationarity", STATIONARITY, found.shares, total, tol + floor)
    yield from gap_conditions(float(found.gap / scale), floor, tol)


def _condition(name: str, formula: str, parts: Floats, total: float, allowed: float) -> Condition:
    worst = int(parts.argmax()) if len(parts) > 1 and parts.any() else None
    return Condition(name, formula, float(total), float(allowed), worst)


def _infeasibility(term: Term, at: TermAtPoint, z: Floats, F: Floats) -> Floats | None:
    """Each piece's violation beyond rounding, relative to its bound. None if g is finite."""
    g = at.g
    if isinstance(g, Cones):
        bound = np.abs(term.offset[g.starts])
    elif isinstance(g, PLQ) and ((g.rho == 0) & np.isinf(g.high - g.low)).any():
        bound = np.abs(term.offset)
    else:
        return None
    # A bound of zero has no size of its own, so the largest entries lend theirs.
    parts = (term.direct, z), (term.scores, F)
    sizes = [absolute(A) @ np.abs(x) for A, x in parts if A is not None]
    borrowed = np.max(sizes, initial=0) + 1e-4 * np.abs(z).max() + 1e-300
    excess = np.maximum(g.violation(at.t) - g.per_piece(at.error), 0)
    return excess / np.where(bound > 0, bound, borrowed)
