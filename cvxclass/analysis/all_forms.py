"""One problem solved in every form, with all the evidence: what ``cvxclass check`` reports."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxclass.analysis.compare import compare
from cvxclass.analysis.comparison import Comparison
from cvxclass.analysis.equivalence import Equivalence, equivalence_of, solve_each
from cvxclass.core import threads
from cvxclass.core.data import Data
from cvxclass.core.errors import TooLarge
from cvxclass.engine.classifiers import Undefined
from cvxclass.engine.formulated import read_data
from cvxclass.engine.plan import native_refusal
from cvxclass.engine.solution import Solution
from cvxclass.engine.statement import Statement
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.standard import WolfeDual
from cvxclass.gaussian.fisher import Fisher
from cvxclass.verify.integer import IntegerReport
from cvxclass.verify.render import Table, as_html, as_text, escape, heading
from cvxclass.verify.report import Report, plain

#: The largest eigenproblem that is solved beside the SVM; it takes a few seconds.
MAX_FISHER_ORDER = 1_500


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AllForms(Report):
    """A summary, with the solutions and reports behind it.

    Attributes
    ----------
    standard
        Whether the forms are the standard SVM's. Otherwise they are a statement and its dual.
    primal, dual
        Their solutions; ``dual`` is None if there is none, or it is too large.
    equivalence
        The report on the RKHS form, which only the standard soft margin has.
    fisher
        The fitted ``Fisher``, for the standard SVM on data that is not too large for it.
    """

    n_samples: int
    n_features: int
    training_errors: int | None
    primal: Solution = field(repr=False)
    dual: Solution | None = field(repr=False)
    comparison: Comparison | None = field(repr=False)
    standard: bool = field(default=False, repr=False)
    equivalence: Equivalence | None = field(default=None, repr=False)
    fisher: Fisher | None = field(default=None, repr=False)

    @property
    def reports(self) -> dict[str, Any]:
        """Every report by name, in reading order."""
        found = {"primal": self.primal.kkt()} | ({"dual": self.dual.kkt()} if self.dual else {})
        found |= {"rkhs": self.equivalence.rkhs.kkt()} if self.equivalence is not None else {}
        others: dict[str, Any] = {"comparison": self.comparison, "equivalence": self.equivalence}
        others["fisher"] = None if self.fisher is None else self.fisher.kkt()
        return found | {name: report for name, report in others.items() if report is not None}

    @property
    def failed(self) -> list[str]:
        return [name for name, report in self.reports.items() if not report.ok]

    @property
    def ok(self) -> bool:
        return not self.failed

    @property
    def verdict(self) -> str:
        return "ALL CHECKS PASSED" if self.ok else "A CHECK FAILED"

    def facts(self) -> list[tuple[str, str]]:
        solution: Any = self.primal
        classes = [repr(label) for label in solution.classes.tolist()]
        facts = {
            "data": f"{self.n_samples:,} rows, {self.n_features:,} features",
            "classes": ", ".join(classes),
            "problem": repr(solution.formulation),
            "objective": f"{solution.objective:.12g}",
        }
        if self.standard:
            sides = zip(classes, np.bincount(solution.provenance.labels), "−+", strict=True)
            facts["classes"] = ", ".join(f"{k} ({n:,} rows, y = {sign}1)" for k, n, sign in sides)
            facts["margin"], bounded = f"{solution.margin:.6g}", solution.report.counts["bounded"]
            facts["support vectors"] = f"{len(solution.support):,}, of which {bounded:,} at C"
        if (wrong := self.training_errors) is not None:
            facts["training errors"] = f"{wrong:,} ({wrong / self.n_samples:.1%})"
        if self.fisher is not None:
            shrunk = f", with shrinkage {self.fisher.shrinkage_:.3g}" * (self.fisher.shrinkage_ > 0)
            facts["Fisher's ratio"] = f"{self.fisher.eigenvalues_[0]:.6g}{shrunk}"
        return list(facts.items())

    def tables(self) -> list[Table]:
        rows = []
        for name, report in self.reports.items():
            if isinstance(report, Comparison):
                evidence = f"decision values differ by {report.decision_difference:.1e}"
            else:
                evidence = f"gap {abs(report.gap):.1e}"
            outcome = "ok" if report.ok else "FAILS"
            rows.append((_CLAIMS[name], report.verdict.lower(), evidence, outcome))
        return [Table(("check", "verdict", "evidence", ""), rows)]

    def sections(self) -> list[tuple[str, list[Any]]]:
        """The headings that follow the summary, each with its formulations and reports."""
        sections: list[tuple[str, list[Any]]] = [
            ("The primal", [self.primal.formulation, self.primal.kkt()])
        ]
        if self.dual is not None:
            parts: list[Any] = [self.dual.formulation, self.comparison]
            sections.append(("The dual, against the primal", parts))
        if self.equivalence is not None:
            parts = [self.equivalence.rkhs.formulation, self.equivalence]
            sections.append(("The RKHS problem, against the SVM", parts))
        # The other certificates are summed up above, and spelled out only if they fail.
        failing = [self.reports[name] for name in self.failed if name in ("dual", "rkhs", "fisher")]
        return sections + [("A certificate that fails", [report]) for report in failing]

    def __repr__(self) -> str:
        blocks = [as_text(self.page())]
        for title, parts in self.sections():
            blocks += [heading(title), *map(str, parts)]
        return "\n\n".join([*blocks, heading(self.verdict)])

    def _repr_html_(self) -> str:
        blocks = [as_html(self.page())]
        for title, parts in self.sections():
            blocks.append(f"<h4>{title}</h4>")
            blocks += [
                part._repr_html_()
                if isinstance(part, Report)
                else f"<pre>{'<br/>'.join(map(escape, str(part).splitlines()))}</pre>"
                for part in parts
            ]
        return "".join(blocks)

    def to_dict(self) -> dict[str, Any]:
        summary = super().to_dict()
        del summary["conditions"]
        values = {"classes": self.primal.classes, "objective": self.primal.objective}
        if self.standard:
            pairs = (self.comparison, self.equivalence)
            values |= {
                "n_support": len(self.primal.support),
                "margin": self.primal.margin,
                "b": self.primal.b,
                "fisher_ratio": None if self.fisher is None else self.fisher.eigenvalues_[0],
                "independent": all(pair.independent for pair in pairs if pair is not None),
            }
        return summary | plain(values | self.reports)


_CLAIMS = {
    "primal": "primal",
    "dual": "dual",
    "rkhs": "RKHS",
    "comparison": "primal = dual",
    "equivalence": "RKHS = SVM",
    "fisher": "Fisher's direction",
}


def _fisher(data: Data) -> Fisher:
    X = data.samples.inputs
    if min(X.shape) > MAX_FISHER_ORDER:
        raise TooLarge(
            f"With more than {MAX_FISHER_ORDER:,} of both rows and features it can take minutes; "
            "cc.Fisher will find it."
        )
    return Fisher(1).fit(X, data.classes[data.labels])


def check_all_forms(
    X: Any,
    y: Any,
    C: float = 1.0,
    kernel: Any = None,
    *,
    solver: str | None = None,
    source: str = "an SVM in every form",
) -> AllForms:
    """Solve the primal, the dual and the RKHS problem, compare them, and find Fisher's ratio.

    ``solver`` is as for ``check_equivalence``. ``source`` names the data in the report's title.

    Examples
    --------
    >>> result = check_all_forms([[-3], [-1], [1], [3]], [0, 0, 1, 1])
    >>> result.ok, round(result.primal.objective, 9), round(result.to_dict()["fisher_ratio"], 9)
    (True, 0.5, 4.0)
    """
    dual, notes = WolfeDual(C, kernel), []
    forms = [dual.primal(), dual]
    if math.isfinite(C):
        forms.append(dual.rkhs())
    else:
        notes.append("A hard margin has no RKHS form.")
    with threads.cores():
        data = read_data(dual, X, y)
        solutions = solve_each(forms, data, solver)
        wrong = np.count_nonzero((solutions[0].function(data.samples.inputs) > 0) != (data.y > 0))
    if any(solution.solver == "native" for solution in solutions):
        notes.append(
            "Not independent: the native solver stood in for CVXPY, as it does by default where "
            "solving each statement is slow. Its answer is certified for each form. Name CLARABEL "
            "as the solver to solve each statement regardless."
        )
    try:
        fisher = _fisher(data)
    except TooLarge as limit:
        fisher = None
        notes.append(f"Fisher's ratio is left out. {limit}")
    return AllForms(
        title=source,
        checks=(),
        notes=tuple(notes),
        n_samples=data.n,
        n_features=data.samples.inputs.shape[1],
        training_errors=int(wrong),
        standard=True,
        primal=solutions[0],
        dual=solutions[1],
        comparison=compare(*solutions[:2]),
        equivalence=equivalence_of(solutions[2], solutions[0]) if solutions[2:] else None,
        fisher=fisher,
    )


def check_form(form: Formulation, X: Any, y: Any, solver: str | None, source: str) -> AllForms:
    """Solve a formulation and its dual, each from its own statement, and compare them."""
    primal, dual, notes = form.solve(X, y, solver=solver), None, []
    unsolved = "The dual is not solved, but the certificate's bound holds."
    if isinstance(primal.report, IntegerReport):
        notes.append("A mixed-integer problem has no dual with the same optimum.")
    elif solver == "native" and native_refusal(Statement(form.dual(), primal.training_data())):
        notes.append(f"{unsolved} No native solver takes it.")
    else:
        try:
            dual = form.dual().solve(X, y, solver=solver)
        except TooLarge as limit:
            notes.append(f"{unsolved} {limit}")
    predicts = not isinstance(primal.function, Undefined)
    return AllForms(
        title=source,
        checks=(),
        notes=tuple(notes),
        n_samples=X.shape[0],
        n_features=X.shape[1],
        training_errors=int(np.count_nonzero(primal.predict(X) != y)) if predicts else None,
        primal=primal,
        dual=dual,
        comparison=None if dual is None else compare(primal, dual),
    )
