"""A formulation stated on some rows, and the Solution that a set of values makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.certificates.conic import ConicReport, conic_report
from cvxclass.certificates.conic_form import Compiled, Pair
from cvxclass.certificates.report import KKTReport
from cvxclass.certificates.stated import Places
from cvxclass.data import Data
from cvxclass.errors import NotCertified
from cvxclass.formulations.general.classifiers import Values, parts_of
from cvxclass.formulations.general.convexity import require_convex
from cvxclass.formulations.general.notation import Notation
from cvxclass.formulations.solution import Provenance, Solution
from cvxclass.formulations.standard_routes import warn_cut_short
from cvxclass.program import Program
from cvxclass.solvers.options import Budget, Options

if TYPE_CHECKING:
    from cvxclass.formulations.base import Formulation

#: Names that are about features or the conic form, even where there are as many of those as rows.
NEVER_PER_ROW = {"w", "b", "quadratic", "epigraph", "subgradient", "subgradient_slack"}


@dataclass(frozen=True, eq=False)
class Statement:
    """A settled formulation, its rows and its program."""

    formulation: "Formulation"
    data: Data
    program: Program

    @classmethod
    def of(cls, formulation: "Formulation", data: Data) -> "Statement":
        program = formulation.stated(data)
        require_convex(program, Notation(data, formulation.get_params()))
        return cls(formulation, data, program)

    @cached_property
    def compiled(self) -> Compiled:
        return Compiled.of(self.program)

    @property
    def integer(self) -> bool:
        """Whether some variable takes whole values only."""
        return bool(self.program.problem.is_mixed_integer())

    @cached_property
    def places(self) -> Places:
        """Knows which variables and multipliers have an entry per row."""
        data = self.data
        names = _as_long_as(self.program, data.n) - NEVER_PER_ROW
        # The length alone cannot tell rows from features if there are as many of each.
        if data.n < len(data.samples) and data.linear and data.n == data.d > len(data.classes):
            spare = np.flatnonzero(data.labels == np.bincount(data.labels).argmax())[0]
            fewer = data.subset(np.arange(data.n) != spare)
            names &= _as_long_as(self.formulation.state(fewer), fewer.n)
        return Places(data, frozenset(names))

    def labels(self, stages: tuple[str, ...], notes: tuple[str, ...]) -> dict[str, Any]:
        """The words of a report."""
        title = f"{self.formulation!r} on {self.data.n:,} rows"
        return {"title": title, "stages": stages, "notes": (*self.data.samples.space.notes, *notes)}

    def judge(
        self,
        values: Mapping[str, Any],
        witness: Pair,
        tol: float,
        stages: tuple[str, ...] = (),
        notes: tuple[str, ...] = (),
    ) -> ConicReport:
        """The report on a full set of values."""
        labels = self.labels(stages, notes)
        return conic_report(self.compiled, values, witness, tol, self.places, **labels)

    def solution(
        self, values: Mapping[str, Any], report: KKTReport, solver: str, tol: float, **witness: Any
    ) -> Solution:
        """The values with their classifier and report."""
        function = self.formulation.classifier(self.data, Values(values, self.program.variables))
        added = {k: v for k, v in parts_of(function, self.data).items() if k not in values}
        return Solution(
            formulation=self.formulation,
            objective=report.primal,
            solver=solver,
            function=function,
            values={**values, **added},
            per_row=self.places.per_row | (added.keys() & {"c"}),
            report=report,
            provenance=Provenance.of(self.data),
            data=self.data,
            tol=tol,
            witness=witness,
        )


def accepted(solution: Solution, options: Options, budget: Budget) -> Solution:
    """The solution, if it passes or the user asked for it as it is."""
    report = solution.report
    if not report.ok and budget.exhausted:
        warn_cut_short(budget.exhausted, report.gap)
    elif not report.ok and options.finish:
        raise NotCertified(
            f"No answer to {report.title} could be certified: the best one fails on "
            f"{', '.join(report.failed)}, at a gap of {report.gap:.1e}. Centre and scale the "
            "features, choose another solver or accept a larger tol. If the objective can keep "
            "improving as w grows, add a penalty. The best is in .solution.",
            solution,
        )
    return solution


def _as_long_as(program: Program, n: int) -> set[str]:
    from cvxpy.constraints.cones import Cone

    named = program.variables | program.constraints
    return {k for k, part in named.items() if part.shape[:1] == (n,) and not isinstance(part, Cone)}
