"""The report on a candidate for a composite problem: its gap and conditions, as computed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite
from cvxclass.verify.composite_conditions import conditions
from cvxclass.verify.composite_gap import CompositeGap
from cvxclass.verify.duality_gap import DEFAULT_TOL
from cvxclass.verify.report import KKTReport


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
    names = [
        name + f" {names[: k + 1].count(name)}" * (names.count(name) > 1)
        for k, name in enumerate(names)
    ]
    # A wild point may overflow. That makes its residuals infinite or NaN, and those fail.
    with np.errstate(all="ignore"):
        found = CompositeGap(problem, candidate)
        gap, floor = float(found.gap / found.scale), float(found.floor / found.scale)
        checks = tuple(conditions(problem, candidate, found, names, tol))
        excess = max(found.primal - found.dual, 0) + found.floor
    report = CompositeReport(
        title=title,
        checks=checks,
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
