"""What an audit finds, problem by problem, and its report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Samples
from cvxclass.estimators.prediction import Predictor, build_predictor
from cvxclass.estimators.schemes import Scheme, Tournament
from cvxclass.kernels.functions import CHUNK_VALUES, Expansion
from cvxclass.verify.combined import worst_checks
from cvxclass.verify.render import Table, outward, printable
from cvxclass.verify.report import Condition, OptimalityReport

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 5
MEASURES = ("objective", "optimum", "suboptimality", "gap", "distance")


@dataclass(frozen=True, eq=False)
class Finding:
    """A model's answer to one problem, beside the certified optimum of that problem."""

    formulation: Any
    rows: Indices
    checks: tuple[Condition, ...]
    objective: float
    optimum: float
    gap: float
    distance: float
    function: Callable[[Any], Floats]
    optimal_function: Callable[[Any], Floats]
    notes: tuple[str, ...] = ()
    looseness: float = 1.0
    diagnose: Callable[[], str | None] | None = None

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def suboptimality(self) -> float:
        excess = abs(self.objective - self.optimum)
        return excess / abs(self.optimum) if self.optimum else math.inf if excess else 0.0


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditReport(OptimalityReport):
    """How far a fitted model is from the optimum of its own problem.

    Where a model is several problems, ``gap``, ``suboptimality`` and ``distance`` are the largest
    among them, and ``objective`` and ``optimum`` are those of the most suboptimal.

    Attributes
    ----------
    problem, formulation
        The problem that the model really solves, in words and as a Formulation.
    objective, optimum
        The problem's objective at the model, and its certified least value.
    suboptimality
        |objective - optimum| / |optimum|.
    gap
        The relative duality gap: at the model's own multipliers if it keeps them, else at optimal
        ones.
    distance
        The norm of w - w*, in feature space.
    changed_predictions
        How many rows of X the optimum would classify differently.
    worst
        The rows whose decision values are furthest from the optimum's, worst first.
    """

    problem: str
    objective: float
    optimum: float
    suboptimality: float
    distance: float
    changed_predictions: int = 0
    worst: tuple[int, ...] = ()
    #: A record per problem.
    parts: tuple[dict[str, Any], ...] = ()
    formulation: Any = field(default=None, repr=False)
    columns: dict[str, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def points(self) -> "pd.DataFrame":
        """A row per sample: both predictions, and the largest ``shift`` in a decision value."""
        import pandas as pd

        return pd.DataFrame(self.columns).rename_axis("row")

    @cached_property
    def problems(self) -> "pd.DataFrame":
        """A row per problem, such as each pair of classes."""
        import pandas as pd

        return pd.DataFrame(self.parts)

    def facts(self) -> list[tuple[str, str]]:
        percent = outward(100 * self.suboptimality, ".3g")
        share = f" ({percent}%)" * (1e-3 <= self.suboptimality < math.inf)
        facts = [
            ("solves", self.problem),
            ("objective", f"{self.objective:.12g}"),
            ("optimum", f"{self.optimum:.12g}"),
            ("suboptimality", outward(self.suboptimality) + share),
            ("relative gap", outward(self.gap)),
        ]
        if not math.isnan(self.distance):
            facts.append(("distance", f"‖w − w*‖ = {outward(self.distance)}"))
        if self.columns:
            changed = f"{self.changed_predictions:,} of {len(self.columns['shift']):,}"
            facts.append(("predictions", f"{changed} would change at the optimum"))
        if len(self.parts) > 1:
            failed = sum(not part["ok"] for part in self.parts)
            facts.append(("problems", f"{failed} of {len(self.parts)} fail; the worst is shown"))
        return facts

    def tables(self) -> list[Table]:
        tables = super().tables()
        if len(self.parts) > 1 and not self.ok:
            worst = sorted(self.parts, key=lambda part: -part["suboptimality"])[:SHOWN_ROWS]
            rows = [(p["classes"], *(outward(p[name]) for name in MEASURES[2:])) for p in worst]
            tables.append(Table(("classes", *MEASURES[2:]), rows, (1, 2, 3)))
        if self.worst and not self.ok:
            rows = [
                (str(k), *(_cell(*pair, k) for pair in self.columns.items())) for k in self.worst
            ]
            header = ("row", *(name.replace("_", " ") for name in self.columns))
            tables.append(Table(header, rows, (0, *range(4, len(header)))))
        return tables


def _cell(name: str, values: Any, row: int) -> str:
    return f"{values[row]:.4g}" if name in ("shift", "f", "optimal_f") else str(values[row])


def report_on(
    name: str,
    problem: str,
    samples: Samples,
    findings: Sequence[Finding],
    scheme: Scheme,
    classes: Any,
    notes: Sequence[str] = (),
    winners: Callable[[Floats], Indices] | None = None,
) -> AuditReport:
    """Gather the findings on a scheme's problems.

    ``winners`` turns their decision values into class indices, if the scheme's rule does not hold.
    """
    columns = _compared(samples, findings, scheme, classes, winners or partial(_winners, scheme))
    titles = [scheme.describe(classes, p) for p in range(len(findings))]
    concerned = np.zeros(len(samples), bool)
    for finding in findings:
        concerned[finding.rows] = True
    return gathered(name, int(concerned.sum()), problem, findings, titles, columns, notes)


def gathered(
    name: str,
    rows: int,
    problem: str,
    findings: Sequence[Finding | AuditReport],
    titles: Sequence[str],
    columns: dict[str, Any],
    notes: Sequence[str] = (),
) -> AuditReport:
    """One report on problems with these titles. ``columns`` compares the predictions by row."""
    worst = max(findings, key=lambda finding: finding.suboptimality)
    furthest = np.argsort(-columns["shift"], kind="stable")[:SHOWN_ROWS]
    return AuditReport(
        title=f"{' '.join(name.split())} on {rows:,} rows",
        checks=worst_checks(finding.checks for finding in findings),
        notes=tuple(dict.fromkeys([*notes, *(note for f in findings for note in f.notes)])),
        problem=printable(problem),
        formulation=worst.formulation,
        objective=worst.objective,
        optimum=worst.optimum,
        suboptimality=worst.suboptimality,
        gap=float(np.max([finding.gap for finding in findings])),
        looseness=max(finding.looseness for finding in findings),
        distance=float(np.max([finding.distance for finding in findings])),
        changed_predictions=int((columns["predicted"] != columns["at_optimum"]).sum()),
        worst=tuple(furthest[columns["shift"][furthest] > 0].tolist()),
        parts=tuple(
            {"classes": title if len(titles) > 1 else "all", "ok": finding.ok}
            | {measure: getattr(finding, measure) for measure in MEASURES}
            for title, finding in zip(titles, findings, strict=True)
        ),
        columns=columns,
        diagnose=_first_diagnosis(findings, titles),
    )


def _first_diagnosis(
    findings: Sequence[Finding | AuditReport], titles: Sequence[str]
) -> Callable[[], str | None] | None:
    """The diagnosis of the most suboptimal problem that fails, named if there are several."""
    failing = [k for k, finding in enumerate(findings) if not finding.ok]
    k = max(failing, key=lambda k: findings[k].suboptimality, default=None)
    if k is None or (diagnose := findings[k].diagnose) is None:
        return None
    lead = f"In the worst problem, {titles[k]}: " * (len(findings) > 1)
    return lambda: None if (words := diagnose()) is None else lead + words


def _compared(
    samples: Samples,
    findings: Sequence[Finding],
    scheme: Scheme,
    classes: Any,
    winners: Callable[[Floats], Indices],
) -> dict[str, Any]:
    """Each row's predictions by the model and by the optimum, and the shift between the two."""
    model = best = _predictor([f.function for f in findings], scheme, samples)
    if any(f.optimal_function is not f.function for f in findings):
        best = _predictor([f.optimal_function for f in findings], scheme, samples)

    def compare(span: slice) -> dict[str, Any]:
        scores = model.values(samples.inputs[span])
        optimal = scores if best is model else best.values(samples.inputs[span])
        shift = np.zeros(len(scores))
        differences = np.hsplit(np.abs(scores - optimal), len(findings))
        for finding, difference in zip(findings, differences, strict=True):
            first, last = np.searchsorted(finding.rows, [span.start, span.stop])
            rows = finding.rows[first:last] - span.start
            shift[rows] = np.maximum(shift[rows], difference[rows].max(axis=1))
        # A Crammer-Singer optimum ties classes on some rows, and rounding must not decide those.
        leeway = 1e-7 * np.abs(optimal).max(axis=1, keepdims=True)
        tied_like_model = optimal + np.clip(scores - optimal, -leeway, leeway)
        found = {
            "label": samples.classes[samples.labels[span]],
            "predicted": classes[winners(scores)],
            "at_optimum": classes[winners(tied_like_model)],
            "shift": shift,
        }
        values = {"f": scores[:, 0], "optimal_f": optimal[:, 0]}
        return found | values if scores.shape[1] == 1 else found

    # With many classes, every problem's value on every row would not fit in memory at once.
    height = max(CHUNK_VALUES // max(len(findings), len(classes)), 1)
    parts = [compare(span) for span in threads.spans(len(samples), height)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _predictor(functions: Sequence[Any], scheme: Scheme, samples: Samples) -> Predictor:
    first, groups = functions[0], None
    if isinstance(first, Expansion):
        groups = samples.labels[samples.kept]
        count = len(first.anchors.points)
        groups = groups if len(groups) == count else np.zeros(count, np.intp)
    return build_predictor(functions, scheme, groups)


def _winners(scheme: Scheme, values: Floats) -> Indices:
    if values.shape[1] == 1:
        return (values[:, 0] > 0).astype(np.intp)
    if isinstance(scheme, Tournament):
        return scheme.play(lambda p, rows: values[rows, p], len(values)).argmax(axis=1)
    return scheme.scores(values).argmax(axis=1)
