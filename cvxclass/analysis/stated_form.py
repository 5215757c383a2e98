"""Any formulation against its derived dual: what ``cvxclass check --form`` reports."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.analysis.all_forms import AllForms
from cvxclass.analysis.compare import compare
from cvxclass.core.errors import TooLarge
from cvxclass.engine.classifiers import Undefined
from cvxclass.formulations.base import Formulation
from cvxclass.verify.integer import IntegerReport
from cvxclass.verify.report import Report, plain


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StatedForm(AllForms):
    """``dual`` and ``comparison`` are None for a problem that has no dual, or too large a one."""

    def facts(self) -> list[tuple[str, str]]:
        facts = [
            ("data", f"{self.n_samples:,} rows, {self.n_features:,} features"),
            ("classes", ", ".join(map(repr, self.primal.classes.tolist()))),
            ("problem", repr(self.primal.formulation)),
            ("objective", f"{self.primal.objective:.12g}"),
        ]
        if (wrong := self.training_errors) is not None:
            facts.append(("training errors", f"{wrong:,} ({wrong / self.n_samples:.1%})"))
        return facts

    def to_dict(self) -> dict[str, Any]:
        summary = Report.to_dict(self)
        del summary["conditions"]
        values = {"classes": self.primal.classes, "objective": self.primal.objective}
        return summary | plain(values | self.reports)


def check_form(form: Formulation, X: Any, y: Any, solver: str | None, source: str) -> StatedForm:
    """Solve a formulation and its dual, each from its own statement, and compare them."""
    primal, dual, notes = form.solve(X, y, solver=solver), None, []
    if isinstance(primal.report, IntegerReport):
        notes.append("A mixed-integer problem has no dual with the same optimum.")
    else:
        try:
            dual = form.dual().solve(X, y, solver=solver)
        except TooLarge as limit:
            notes.append(f"The dual is not solved, but the certificate's bound holds. {limit}")
    predicts = not isinstance(primal.function, Undefined)
    return StatedForm(
        title=source,
        checks=(),
        notes=tuple(notes),
        n_samples=X.shape[0],
        n_features=X.shape[1],
        training_errors=int(np.count_nonzero(primal.predict(X) != y)) if predicts else None,
        primal=primal,
        dual=dual,
        comparison=None if dual is None else compare(primal, dual),
        equivalence=None,
        fisher=None,
    )
