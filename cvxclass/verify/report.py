"""What every report has: a verdict, facts, a table of conditions and notes."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from cvxclass.verify.meanings import explained, meaning_of
from cvxclass.verify.render import WIDTH, Page, Table, as_html, as_text, outward
from cvxclass.verify.verdict import PRECISION_LIMIT as PRECISION_LIMIT
from cvxclass.verify.verdict import Condition, is_certified

if TYPE_CHECKING:
    import pandas as pd

#: The longest formula that fits beside a residual, and the most rows and columns of points shown.
FORMULA_WIDTH, SHOWN_POINTS = 42, 6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    """A verdict with its evidence. Print it, show it in a notebook, or call ``to_dict()``.

    Subclasses add fields, which ``to_dict`` includes unless they have ``repr=False``, and
    describe them to readers in ``facts``.
    """

    title: str
    checks: tuple[Condition, ...]
    notes: tuple[str, ...] = ()

    #: How a condition's worst place is shown when it is a number.
    place: ClassVar[str] = "{}"

    @property
    def ok(self) -> bool:
        """Whether every condition holds."""
        return all(check.ok for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def failed(self) -> list[str]:
        """The names of the conditions that do not hold."""
        return [check.name for check in self.checks if not check.ok]

    @property
    def verdict(self) -> str:
        """The outcome in a few words."""
        return "PASSED" if self.ok else "FAILED"

    def facts(self) -> list[tuple[str, str]]:
        """Labelled values, shown under the verdict."""
        return []

    def tables(self) -> list[Table]:
        """Tables, shown under the facts."""
        rows, places = [], [self._shown(check) for check in self.checks]
        # A long name of a feature leaves no room for the meanings beside the formulas.
        beside = max(map(len, places), default=0) <= 15
        for check, place in zip(self.checks, places, strict=True):
            formula, meaning = check.formula, meaning_of(check.name, check.formula)
            if meaning and beside:
                formula = f"{formula:<15} ({meaning})"
            numbers = _number(check.sign * check.residual), f"{check.tolerance:.1e}"
            rows.append((check.name, formula, *numbers, place, "ok" if check.ok else "FAILS"))
            if meaning and not beside:
                rows.append(("", f"({meaning})", "", "", "", ""))
        header = ("condition", "formula", "residual", "tolerance", "worst", "")
        return [Table(header, rows, numeric=(2, 3, 4))] if rows else []

    def _shown(self, check: Condition) -> str:
        if (worst := check.worst) is None:
            return ""
        return worst if isinstance(worst, str) else self.place.format(worst)

    @property
    def conditions(self) -> "pd.DataFrame":
        """A row per condition: formula, residual, tolerance, worst sample and ok."""
        import pandas as pd

        columns = ["name", "formula", "residual", "tolerance", "worst", "ok"]
        frame = pd.DataFrame(self._condition_records(), columns=columns)
        frame["worst"] = pd.Series([check.worst for check in self.checks], dtype=object)
        return frame.set_index("name").rename_axis("condition")

    def _condition_records(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(check) | {"ok": check.ok} for check in self.checks]

    def to_dict(self) -> dict[str, Any]:
        """The report in plain values that are valid JSON. Numbers that are not finite are None."""
        shown = [f.name for f in dataclasses.fields(self) if f.repr and f.name != "checks"]
        return plain(
            {"ok": self.ok, "verdict": self.verdict}
            | {name: getattr(self, name) for name in shown}
            | {"conditions": self._condition_records()}
        )

    def _failures(self) -> str:
        return ", ".join(self.failed)

    def page(self) -> Page:
        """Everything that a reader is shown."""
        facts = [("fails", self._failures())] if self.failed else []
        return Page(
            self.ok, self.verdict, self.title, facts + self.facts(), self.tables(), self.notes
        )

    def __repr__(self) -> str:
        return as_text(self.page())

    def _repr_html_(self) -> str:
        return as_html(self.page())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OptimalityReport(Report):
    """A report on whether a point is optimal.

    ``gap`` is relative. ``looseness`` is the ``tol`` that the conditions were made at, divided by
    their certificate's default. ``diagnose`` finds the ``diagnosis`` when it is first wanted.
    """

    gap: float
    looseness: float = field(default=1.0, repr=False)
    diagnose: Callable[[], str | None] | None = field(default=None, repr=False)

    #: The verdicts on a point that is shown to be optimal, and on one that fails a condition.
    words: ClassVar[tuple[str, str]] = ("CERTIFIED OPTIMAL", "NOT CERTIFIED")

    @property
    def certified(self) -> bool:
        """Whether every condition holds, and would hold at the default ``tol`` too."""
        return self.ok and is_certified(self.checks, self.gap, self.looseness)

    @property
    def verdict(self) -> str:
        if self.certified:
            return self.words[0]
        return "WITHIN THE TOLERANCE ASKED FOR" if self.ok else self.words[1]

    @cached_property
    def diagnosis(self) -> str | None:
        """For a point that fails, sentences that name the mistake; None if none was verified.

        Each has been verified by making the repair and checking the answer again.
        """
        return None if self.ok or self.diagnose is None else self.diagnose()

    def page(self) -> Page:
        page = super().page()
        first = [("diagnosis", self.diagnosis)] if self.diagnosis else []
        return page._replace(facts=[*first, *page.facts])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"diagnosis": self.diagnosis}

    def __getstate__(self) -> dict[str, Any]:
        # The search holds the rows and the formulation, which a copy of its result can do without.
        return {"diagnosis": self.diagnosis} | vars(self) | {"diagnose": None}


class Formulas(NamedTuple):
    """A problem's KKT system under headings, and by name, the formula that a condition measures."""

    system: list[tuple[str, str]]
    measured: dict[str, str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class KKTReport(OptimalityReport):
    """A report on whether a point solves an optimization problem.

    ``dual`` bounds the optimum: from below, or from above if the problem ``maximises``. ``stages``
    lists what produced the point. ``point_columns`` builds the table of samples when it is first
    wanted; its column ``row``, if it has one, becomes the index. If a point had to be repaired to
    give ``primal`` or ``dual``, its own objective is ``given_primal`` or ``given_dual``.
    ``derive`` finds the ``formulas`` when the report is first shown.
    """

    primal: float
    dual: float
    given_primal: float | None = None
    given_dual: float | None = None
    maximises: bool = field(default=False, repr=False)
    stages: tuple[str, ...] = ()
    point_columns: Callable[[], Mapping[str, Any]] | None = field(default=None, repr=False)
    derive: Callable[[], Formulas | None] | None = field(default=None, repr=False)

    @cached_property
    def formulas(self) -> Formulas | None:
        """The derived conditions, if the problem has a dual in closed form."""
        return None if self.derive is None else self.derive()

    def __getstate__(self) -> dict[str, Any]:
        return {"formulas": self.formulas} | super().__getstate__() | {"derive": None}

    def tables(self) -> list[Table]:
        if self.formulas is None:
            return super().tables()
        fitting = {k: f for k, f in self.formulas.measured.items() if len(f) <= FORMULA_WIDTH}
        checks = [
            dataclasses.replace(c, formula=fitting.get(c.name, c.formula)) for c in self.checks
        ]
        named = dataclasses.replace(self, checks=tuple(checks), derive=None)
        system = Table(("KKT system", "formula"), self.formulas.system)
        return [*named.tables(), system, *self._first_points()]

    def _first_points(self) -> list[Table]:
        """The top of ``points``, if it has more than the rows' numbers and labels."""
        columns = list(self.point_columns().items()) if self.point_columns else []
        if len(columns) <= 2:
            return []
        names, values = zip(*columns[:SHOWN_POINTS], strict=True)
        rows = [
            [str(row), str(label), *map(_number, numbers)]
            for row, label, *numbers in zip(*(v[:SHOWN_POINTS] for v in values), strict=True)
        ]
        if len(values[0]) > SHOWN_POINTS:
            rows.append(["…"] * len(names))
        return [Table(names, rows, numeric=(0, *range(2, len(names))))]

    def _failures(self) -> str:
        # An answer that was only rounded fails more conditions than most wrong ones do.
        most = np.max([check.residual for check in self.checks if not check.ok])
        return super()._failures() + (f"; none by more than {outward(most)}" if most < 0.01 else "")

    def _dual_text(self) -> str:
        return outward(self.dual, ".12g", upper=self.maximises)

    def facts(self) -> list[tuple[str, str]]:
        primal, dual = f"{self.primal:.12g}", self._dual_text()
        if self.given_primal is not None and math.isinf(self.primal):
            primal = f"{self.given_primal:.12g} as given, but the point is not feasible"
        elif self.given_primal is not None:
            primal = f"{self.given_primal:.12g} as given; {primal} with the margins or ξ repaired"
        if self.given_dual is not None:
            given = f"{self.given_dual:.12g} as given, but " * (not math.isnan(self.given_dual))
            dual = f"{given}α is not feasible; {dual} with α repaired"
        return [("primal", primal), ("dual", dual), ("relative gap", f"{self.gap:.1e}")]

    def page(self) -> Page:
        page = super().page()
        stages = [("" if k else "found by", stage) for k, stage in enumerate(self.stages)]
        facts = [line for fact in (*page.facts, *stages) for line in explained(*fact, WIDTH - 18)]
        return page._replace(facts=facts)

    @cached_property
    def points(self) -> "pd.DataFrame":
        """A row per sample."""
        import pandas as pd

        if self.point_columns is None:
            raise ValueError(
                "This report was made without the training rows. Call kkt(X, y) to list them."
            )
        frame = pd.DataFrame(self.point_columns())
        return frame.set_index("row") if "row" in frame else frame.rename_axis("row")

    def summary(self) -> Self:
        """The same report, without any reference to the training rows."""
        return dataclasses.replace(self, point_columns=None, diagnose=None, derive=None)


def _number(value: float) -> str:
    """As one would write it by hand, unless it is tiny or huge."""
    return f"{value + 0.0:.3g}" if not value or 1e-3 <= abs(value) < 1e3 else f"{value:.1e}"


def plain(value: Any) -> Any:
    """Nested values as the Python types that strict JSON allows."""
    if isinstance(value, Report):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
