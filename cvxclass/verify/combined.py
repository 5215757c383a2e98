"""One report on the several problems of a many-class fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxclass.verify.render import Table
from cvxclass.verify.report import Condition, KKTReport

SHOWN = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CombinedReport(KKTReport):
    """The certificates of several problems. It passes only if each of them does.

    Each condition shows the problem that comes closest to failing it. ``gap`` is the largest gap,
    ``primal`` and ``dual`` are sums, and ``reports`` holds each problem's own report.
    """

    names: tuple[str, ...]
    reports: tuple[KKTReport, ...]

    @property
    def ok(self) -> bool:
        return all(report.ok for report in self.reports)

    @property
    def certified(self) -> bool:
        return all(report.certified for report in self.reports)

    @property
    def verdict(self) -> str:
        return min(self.reports, key=lambda report: (report.ok, report.certified)).verdict

    def facts(self) -> list[tuple[str, str]]:
        passed = sum(report.ok for report in self.reports)
        return [
            ("problems", f"{passed} of {len(self.reports)} pass"),
            ("largest gap", f"{self.gap:.1e}"),
        ]

    def tables(self) -> list[Table]:
        order = list(range(len(self.reports)))
        if len(order) > SHOWN:
            order.sort(key=lambda k: (self.reports[k].ok, -abs(self.reports[k].gap)))
        rows = [
            (self.names[k], f"{r.primal:.9g}", f"{r.gap:.1e}", "ok" if r.ok else "FAILS")
            for k in order[:SHOWN]
            for r in [self.reports[k]]
        ]
        heading = "problem" if len(order) <= SHOWN else f"problem (the {SHOWN} worst)"
        return [*super().tables(), Table((heading, "primal", "gap", ""), rows, numeric=(1, 2))]

    def _shown(self, check: Condition) -> str:
        if not check.residual:
            return ""
        k = next(k for k, report in enumerate(self.reports) if check in report.checks)
        return f"{self.reports[k]._shown(check)} in {self.names[k]}".removeprefix(" in ")


def combine(title: str, names: Sequence[str], reports: Sequence[KKTReport]) -> KKTReport:
    """One report for them all; a single report is returned as it is."""
    if len(reports) == 1:
        return reports[0]
    listed = all(report.point_columns is not None for report in reports)
    return CombinedReport(
        title=title,
        checks=worst_checks(report.checks for report in reports),
        notes=tuple(
            dict.fromkeys(n for r in reports for n in r.notes if all(n in s.notes for s in reports))
        ),
        primal=sum(report.primal for report in reports),
        dual=sum(report.dual for report in reports),
        gap=float(np.max([report.gap for report in reports])),
        point_columns=partial(_all_points, tuple(names), tuple(reports)) if listed else None,
        names=tuple(names),
        reports=tuple(reports),
    )


def worst_checks(problems: Iterable[Sequence[Condition]]) -> tuple[Condition, ...]:
    """Of each kind of condition in several problems, the one that fails or comes nearest."""
    worst: dict[str, Condition] = {}
    for check in (check for checks in problems for check in checks):
        worst[check.name] = max(worst.get(check.name, check), check, key=lambda c: c.severity)
    return tuple(worst.values())


def _all_points(names: Sequence[str], reports: Sequence[KKTReport]) -> Any:
    import pandas as pd

    frames = {name: report.points for name, report in zip(names, reports, strict=True)}
    return pd.concat(frames, names=["problem"]).reset_index()
