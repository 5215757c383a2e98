"""The report on which parts of an SVM's solution are the only optimal ones."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.verify.render import Page, Table, in_margins
from cvxclass.verify.report import Report

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 10


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class UniquenessReport(Report):
    """The set of all optimal solutions. ``ok`` is True if it is a single point.

    Attributes
    ----------
    w_unique
        Always True: the objective is strictly convex in w. With a kernel, this is f without b.
    b_unique, b_interval
        Whether one intercept is optimal, and the least and greatest that are.
    alpha_unique, alpha_range
        Whether one set of multipliers is optimal, and for each row of X the least and greatest
        value that its multiplier takes in any.
    on_margin
        The rows with y f = 1. No other multiplier can move.
    always_support, sometimes_support
        The rows whose multiplier is positive in every optimal solution, and in some but not all.
    """

    w_unique: bool = True
    b_unique: bool
    alpha_unique: bool
    b_interval: tuple[float, float]
    alpha_range: Floats
    on_margin: Indices
    alpha: Floats = field(repr=False)

    @property
    def always_support(self) -> Indices:
        return np.flatnonzero(self.alpha_range[:, 0] > 0)

    @property
    def sometimes_support(self) -> Indices:
        return np.flatnonzero((self.alpha_range[:, 0] == 0) & (self.alpha_range[:, 1] > 0))

    @cached_property
    def points(self) -> "pd.DataFrame":
        """A row per sample: its multiplier in this solution, and that multiplier's range."""
        import pandas as pd

        low, high = self.alpha_range.T
        columns = {"alpha": self.alpha, "low": low, "high": high, "unique": low == high}
        return pd.DataFrame(columns).rename_axis("row")

    @property
    def verdict(self) -> str:
        return "UNIQUE" if self.ok else "NOT UNIQUE"

    def _moving(self) -> Any:
        width = self.alpha_range[:, 1] - self.alpha_range[:, 0]
        return np.argsort(-width, kind="stable")[: np.count_nonzero(width)]

    def facts(self) -> list[tuple[str, str]]:
        (low, high), moving = map(in_margins, self.b_interval), len(self._moving())
        alpha = f"{moving:,} of the {len(self.on_margin):,} multipliers on the margin can move"
        always, sometimes = len(self.always_support), len(self.sometimes_support)
        return [
            ("w", "unique"),
            ("b", "unique" if self.b_unique else f"anywhere in [{low:.9g}, {high:.9g}]"),
            ("alpha", "unique" if self.alpha_unique else alpha),
            ("support vectors", f"{always:,} in every solution, {sometimes:,} more in some"),
        ]

    def tables(self) -> list[Table]:
        rows = [
            (str(row), *(f"{value:.6g}" for value in (self.alpha[row], *self.alpha_range[row])))
            for row in self._moving()[:SHOWN_ROWS]
        ]
        return [Table(("row", "alpha", "least", "greatest"), rows, (0, 1, 2, 3))] if rows else []

    def page(self) -> Page:
        return super().page()._replace(facts=self.facts())
