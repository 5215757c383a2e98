"""The certificate of a composite problem: its ``composite_gap``, put into conditions and words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ, Cones
from cvxclass.verify.composite_gap import CompositeGap
from cvxclass.verify.duality_gap import DEFAULT_TOL, TermAtPoint
from cvxclass.verify.report import PRECISION_LIMIT, Condition, KKTReport

#: The given multipliers may lie this many times ``tol`` from those that prove the bound.
REPAIR_SLACK = 1e3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CompositeReport(KKTReport):
    """A weak-duality certificate.

    Attributes
    ----------
    floor
        The part of the relative gap that rounding leaves undecided.
    suboptimality
        The most by which the objective can exceed the optimum; infinite if no bound was proved.
    norm
        The norm of the weights, in feature space.
    """

    floor: float
    suboptimality: float
    norm: float

    place = "entry {}"

    def facts(self) -> list[tuple[str, str]]:
        return [*super().facts(), ("rounding floor", f"{self.floor:.1e} in the gap")]


def gap_conditions(gap: float, floor: float, tol: float) -> list[Condition]:
    """The gap must be small, and so must the rounding that could hide a larger one."""
    return [
        Condition("gap", "(P − D) / P = 0", abs(gap), tol + floor),
        Condition("precision", "gap + floor ≈ 0", abs(gap) + floor, max(PRECISION_LIMIT, tol)),
    ]


def composite_report(
    problem: Composite,
    candidate: Candidate,
    tol: float,
    *,
    names: Sequence[str],
    title: str,
    stages: Sequence[str] = (),
) -> tuple[CompositeReport, Floats]:
    """The report on a candidate, and its scores F as computed from the data."""
    # A wild point may overflow. That makes its residuals infinite or NaN, and those fail.
    with np.errstate(all="ignore"):
        found = CompositeGap(problem, candidate)
        gap, floor = float(found.gap / found.scale), float(found.floor / found.scale)
        checks = _conditions(problem, candidate, found, names, tol, floor)
        excess = max(found.primal - found.dual, 0) + found.floor
    report = CompositeReport(
        title=title,
        checks=(*checks, *gap_conditions(gap, floor, tol)),
        notes=tuple(dict.fromkeys(problem.space.notes)),
        stages=tuple(stages),
        primal=found.primal,
        dual=float(found.dual),
        gap=gap,
        floor=floor,
        suboptimality=float(excess) if math.isfinite(found.primal - found.dual) else math.inf,
        norm=found.norm,
        looseness=tol / DEFAULT_TOL,
    )
    return report, found.F


def _conditions(
    problem: Composite,
    candidate: Candidate,
    found: CompositeGap,
    names: Sequence[str],
    tol: float,
    floor: float,
) -> list[Condition]:
    checks = []

    def add(name: str, formula: str, parts: Floats, total: float, allowed: float) -> None:
        worst = int(np.argmax(parts)) if len(parts) > 1 and parts.any() else None
        checks.append(Condition(name, formula, float(total), float(allowed), worst))

    size = sum(float(np.abs(at.u).sum()) for at in found.terms) or 1.0
    for k, (term, at) in enumerate(zip(problem.terms, found.terms, strict=True)):
        name = names[k] + f" {names[: k + 1].count(names[k])}" * (names.count(names[k]) > 1)
        if (beyond := _infeasibility(term, at, candidate.z, found.F.ravel())) is not None:
            add(f"feasibility of {name}", "it holds", beyond, beyond.max(), 10 * tol)
        moved = np.abs(candidate.multipliers[k] - at.u) / size
        add(
            f"multipliers of {name}",
            "they are dual feasible",
            moved,
            moved.sum(),
            REPAIR_SLACK * tol,
        )
        young = found.complementarity[k] / found.scale
        add(
            f"complementarity of {name}",
            "each multiplier is a slope of its term",
            young,
            young.sum(),
            tol + floor,
        )
    if not problem.ridge.all():
        formula = "∂L = 0 where unpenalised, in rounding errors"
        add("balance", formula, found.imbalance, found.imbalance.max(), 1.0)
    if problem.ridge.any():
        total = found.stationarity / found.scale
        add(
            "stationarity",
            "∂L = 0 where penalised (L: the Lagrangian)",
            found.shares,
            total,
            tol + floor,
        )
    return checks


def _infeasibility(term: Term, at: TermAtPoint, z: Floats, F: Floats) -> Floats | None:
    """Each piece's violation beyond rounding, relative to its bound. None if g is finite."""
    g, bound = at.g, np.abs(term.offset)
    if isinstance(g, Cones):
        bound = bound[g.starts]
    elif not (isinstance(g, PLQ) and ((g.rho == 0) & np.isinf(g.high - g.low)).any()):
        return None
    # A bound of zero has no size of its own, so the largest entries lend theirs.
    sizes = [abs(A) @ np.abs(x) for A, x in ((term.direct, z), (term.scores, F)) if A is not None]
    borrowed = np.max(sizes, initial=0) + 1e-4 * np.abs(z).max() + 1e-300
    excess = np.maximum(g.violation(at.t) - g.per_piece(at.error), 0)
    return excess / np.where(bound > 0, bound, borrowed)
