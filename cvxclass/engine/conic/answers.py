"""A statement in conic form, and the answer that a set of values makes of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.answer import Answer
from cvxclass.engine.classifiers import NamedValues, parts_of
from cvxclass.engine.conic.centring import Centring, centring_of
from cvxclass.engine.conic.constant import without_cancellation
from cvxclass.engine.formulated import primal_of, settled, stated
from cvxclass.engine.provenance import Provenance
from cvxclass.engine.statement import Statement
from cvxclass.model.conic import Compiled, Pair
from cvxclass.solvers.conic.polish import balanced, imbalance
from cvxclass.verify.conic import DEFAULT_TOL, ConicReport, conic_report
from cvxclass.verify.constant import noting_constant
from cvxclass.verify.report import Condition, KKTReport
from cvxclass.verify.stated import Places

#: The relative rounding error of a long sum.
BALANCED = 1e-14


@dataclass(frozen=True, eq=False)
class ConicStatement:
    """A statement's program on numbers, with its conic form."""

    source: Statement
    data: Data
    program: Program
    #: Set if the rows have been centred. Values here are then not yet the user's.
    centring: Centring | None = None

    @classmethod
    def of(cls, source: Statement) -> "ConicStatement":
        return cls(source, source.explicit.data, source.explicit.program)

    @property
    def formulation(self) -> Any:
        return self.source.formulation

    @cached_property
    def compiled(self) -> Compiled:
        return Compiled.of(self.program)

    def centred(self) -> "ConicStatement":
        """The problem on centred rows, if they need that and it is the same problem there."""
        if self.integer or (near := self.data.centred()).origin is None:
            return self
        # A copy is stated, because ``state`` may keep what it has seen.
        form = settled(self.formulation, near)
        score = self.source.primal.explicit.score
        if (centring := centring_of(primal_of(form) or form, score, self.data, near)) is None:
            return self
        return ConicStatement(self.source, near, stated(form, near), centring)

    def inward(self, values: Mapping[str, Any], *finer: Mapping[str, Any]) -> dict[str, Any]:
        """The user's values as values of this statement. See ``Centring.inward``."""
        return dict(values) if self.centring is None else self.centring.inward(values, finer)

    def outward(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values of this statement as the user's."""
        return dict(values) if self.centring is None else self.centring.outward(values)

    def unrounded(self, solution: Answer) -> dict[str, Any]:
        """The intercept on centred rows, which a solution's function knows better than its b."""
        return {} if self.centring is None else self.centring.intercept_of(solution.function)

    @property
    def integer(self) -> bool:
        """Whether some variable takes whole values only."""
        return bool(self.program.problem.is_mixed_integer())

    @cached_property
    def places(self) -> Places:
        """Knows which variables and multipliers have an entry per row."""
        return Places(self.data, self.source.places(self.source.explicit).per_row)

    def labels(self, stages: tuple[str, ...], notes: tuple[str, ...]) -> dict[str, Any]:
        """The words of a report."""
        notes = (*self.data.samples.space.notes, *notes)
        return {"title": self.source.title, "stages": stages, "notes": notes}

    def judge(
        self,
        values: Mapping[str, Any],
        pair: Pair,
        tol: float,
        stages: tuple[str, ...] = (),
        notes: tuple[str, ...] = (),
    ) -> ConicReport:
        """The report on a full set of values."""
        labels = self.labels(stages, notes)
        report = conic_report(self.compiled, values, pair, tol, self.places, **labels)
        pair = Pair(pair.x, self.compiled.overwritten(pair, values).z)
        if not report.certified or self.stationary(values, pair) is not None:
            return report
        residual = imbalance(self.compiled.conic, pair)
        allowed = BALANCED * max(report.looseness, 1)
        balance = Condition("balance", "A′z + q = 0 off the squares", residual, allowed)
        return replace(report, checks=(*report.checks, balance), suboptimality=math.inf)

    def stationary(self, values: Mapping[str, Any], pair: Pair) -> Pair | None:
        """The pair if A′z + q = 0, where alone its bound is exact; or one nearby that passes."""
        compiled, conic = self.compiled, self.compiled.conic
        if imbalance(conic, pair) <= BALANCED:
            return pair
        variables = {name: values[name] for name in compiled.columns}
        for z in (pair.z, np.where(np.abs(pair.z) > 1e-9 * conic.dual_scales(pair), pair.z, 0)):
            near = Pair(pair.x, balanced(conic, Pair(pair.x, z)))
            if imbalance(conic, near) <= BALANCED:
                point = compiled.values(near) | variables
                if conic_report(compiled, point, near, DEFAULT_TOL, self.places, title="").ok:
                    return near
        return None

    @property
    def given_data(self) -> Data:
        """The rows as the user gave them."""
        return self.data if self.centring is None else self.centring.far

    def function(self, values: Mapping[str, Any]) -> Any:
        """The classifier that values of this statement define."""

        def classifier(centred: Mapping[str, Any]) -> Any:
            named = NamedValues(self.outward(centred), self.program.variables, self.source)
            function = self.formulation.classifier(self.given_data, named)
            return (
                function if self.centring is None else self.centring.from_centre(function, centred)
            )

        return without_cancellation(classifier, values, self.given_data)

    def solution(
        self, values: Mapping[str, Any], report: KKTReport, solver: str, tol: float, **witness: Any
    ) -> Answer:
        """The values with their classifier and report."""
        data, function, values = self.given_data, self.function(values), self.outward(values)
        added = {k: v for k, v in parts_of(function, data).items() if k not in values}
        return Answer(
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
