"""A formulation stated on some rows, and the Solution that a set of values makes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.core.program import Program
from cvxclass.engine.classifiers import Values, parts_of
from cvxclass.engine.conic.centring import Centring, origin_slopes
from cvxclass.engine.conic.constant import without_cancellation
from cvxclass.engine.convexity import require_convex
from cvxclass.engine.solution import Provenance, Solution
from cvxclass.engine.svm_routes import warn_cut_short
from cvxclass.formulations.notation import Notation
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic import ConicReport, conic_report
from cvxclass.verify.conic_form import Compiled, Pair
from cvxclass.verify.constant import noting_constant
from cvxclass.verify.report import KKTReport
from cvxclass.verify.stated import Places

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
    #: Set if the rows have been centred. Values here are then not yet the user's.
    centring: Centring | None = None
    #: Stands in for the conic form, if logistic terms have been replaced by tangents.
    tangent: Compiled | None = None

    @classmethod
    def of(cls, formulation: "Formulation", data: Data) -> "Statement":
        program = formulation.stated(data)
        require_convex(program, Notation(data, formulation.get_params()))
        return cls(formulation, data, program)

    @cached_property
    def compiled(self) -> Compiled:
        return self.tangent or Compiled.of(self.program)

    def centred(self) -> "Statement":
        """The problem on centred rows, if they need that and it is the same problem there."""
        if self.integer or (near := self.data.centred()).origin is None:
            return self
        # A copy is stated, because ``state`` may keep what it has seen.
        form = self.formulation.settled(near)
        if (slopes := origin_slopes(form.dualized() or form, self.data, near)) is None:
            return self
        return Statement(
            self.formulation, near, form.stated(near), Centring(self.data, near, slopes)
        )

    def inward(self, values: Mapping[str, Any], *finer: Mapping[str, Any]) -> dict[str, Any]:
        """The user's values as values of this statement. See ``Centring.inward``."""
        return dict(values) if self.centring is None else self.centring.inward(values, finer)

    def outward(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values of this statement as the user's."""
        return dict(values) if self.centring is None else self.centring.outward(values)

    def unrounded(self, solution: Solution) -> dict[str, Any]:
        """The intercept on centred rows, which a solution's function knows better than its b."""
        return {} if self.centring is None else self.centring.intercept_of(solution.function)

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
            names &= _as_long_as(self.formulation.settled(fewer).state(fewer), fewer.n)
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

    @property
    def given_data(self) -> Data:
        """The rows as the user gave them."""
        return self.data if self.centring is None else self.centring.far

    def function(self, values: Mapping[str, Any]) -> Any:
        """The classifier that values of this statement define."""

        def classifier(centred: Mapping[str, Any]) -> Any:
            named = Values(self.outward(centred), self.program.variables)
            function = self.formulation.classifier(self.given_data, named)
            return function if self.centring is None else self.centring.sharpened(function, centred)

        return without_cancellation(classifier, values, self.given_data)

    def solution(
        self, values: Mapping[str, Any], report: KKTReport, solver: str, tol: float, **witness: Any
    ) -> Solution:
        """The values with their classifier and report."""
        data, function, values = self.given_data, self.function(values), self.outward(values)
        added = {k: v for k, v in parts_of(function, data).items() if k not in values}
        return Solution(
            formulation=self.formulation,
            objective=report.primal,
            solver=solver,
            function=function,
            values={**values, **added},
            per_row=self.places.per_row | (added.keys() & {"c"}),
            report=noting_constant(report, function),
            provenance=Provenance.of(data),
            data=data,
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
