"""The report on two solutions."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from cvxclass.analysis.differences import apart
from cvxclass.engine.conic.proposals import FROM_PRIMAL
from cvxclass.engine.solution import Solution
from cvxclass.verify.render import Page, Table
from cvxclass.verify.report import Report, plain

#: How near a solver's own objective must come to the optimum to count as having solved the problem.
NEAR_ENOUGH = 1e-2


class Side(NamedTuple):
    """What a comparison shows of one solution."""

    formulation: str
    solver: str
    objective: float
    gap: float
    certified: bool

    @classmethod
    def of(cls, solution: Solution) -> "Side":
        report = solution.report
        name = repr(solution.formulation)
        return cls(name, solution.solver, solution.objective, report.gap, report.ok)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Report):
    """What ``compare`` returns. A difference is None where it was not compared.

    Attributes
    ----------
    independent
        Whether each side was solved from its own statement. Only then is agreement evidence that
        the two statements are the same problem.
    objective_ratio
        The first objective over the second, if they agree: 1, unless one is on the RKHS scale.
    objective_difference
        Relative, on a common scale.
    decision_difference
        The largest over the training rows, relative to the median |f|, or to the row's own if
        that is larger.
    alpha_difference
        The largest, relative to the largest multiplier, after any factor that the report shows.
    before_finish
        The first two differences between the solvers' own answers, since the finish is shared.
    """

    sides: tuple[Side, Side] = dataclasses.field(repr=False)
    independent: bool
    objective_ratio: float
    objective_difference: float
    decision_difference: float | None
    alpha_difference: float | None
    before_finish: dict[str, float] | None

    place = "row {}"

    @property
    def verdict(self) -> str:
        return "AGREE" if self.ok else "DISAGREE"

    def facts(self) -> list[tuple[str, str]]:
        facts = []
        for side, number, symbol in zip(self.sides, "12", ("J₁", "J₂"), strict=True):
            outcome = f"{'' if side.certified else 'NOT '}certified (gap {abs(side.gap):.1e})"
            found = f"{side.objective:.12g}, found by {side.solver}, {outcome}"
            facts += [(f"problem {number}", side.formulation), (f"objective {symbol}", found)]
        return facts

    def tables(self) -> list[Table]:
        (table,) = super().tables()
        if self.before_finish is None:
            return [table]
        before = {name: f"{value:.1e}" for name, value in self.before_finish.items()}
        header = (*table.header[:2], "before finish", *table.header[2:])
        rows = [(*row[:2], before.get(row[0], ""), *row[2:]) for row in table.rows]
        return [Table(header, rows, numeric=(2, 3, 4, 5))]

    def page(self) -> Page:
        page = super().page()
        return page._replace(title=page.title + ", solved independently" * self.independent)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"solutions": plain([side._asdict() for side in self.sides])}


def dependence(a: Solution, b: Solution) -> str | None:
    """Why the two were not each found from a statement of their own, if they were not."""
    if "native" in (a.solver, b.solver):
        return (
            "the native solvers can turn both statements into one problem, so agreement says "
            "little about them. A CVXPY solver, such as CLARABEL, solves a problem as it is stated."
        )
    for s in (a, b):
        # The stage of a solver that is a function is its bare name; CVXPY's add a status.
        if s.report.stages[:1] == (s.solver,):
            return f"the function {s.solver} was given the problem's numbers, not a statement."
        if FROM_PRIMAL in s.report.stages:
            return "the solver could not solve the dual alone, and started from the primal."
    if a.solver == b.solver and repr(a.formulation) == repr(b.formulation):
        return "one solver solved the same statement twice."
    for s in (a, b):
        if s.proposal and apart(s.proposal.objective, s.objective) > NEAR_ENOUGH:
            return (
                f"{s.solver} reached {s.proposal.objective:.6g} on {s.formulation!r}, far from "
                "the optimum, so it was the shared finish that found the answer."
            )
    return None
