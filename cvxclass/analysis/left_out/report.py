"""The result of leave-one-out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cvxclass.verify.report import Report

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LeaveOneOutReport(Report):
    """How a model does on each row when it is trained without that row.

    Attributes
    ----------
    errors
        How many rows are predicted wrongly. Where b is not unique, the one that a solve gives
        decides, which for the standard SVM is the midpoint.
    interval
        The fewest and the most errors over every optimal b, and either side of an exact tie.
    n, rate
        The number of rows, and ``errors / n``.
    bound
        For the standard SVM, the number of support vectors, which bounds the errors wherever b is
        unique. Otherwise None.
    methods
        How many rows were settled in each way.
    gap
        The largest relative duality gap among the fits, or None for a model that reports none.
    """

    errors: int
    interval: tuple[int, int]
    n: int
    rate: float
    bound: int | None
    methods: dict[str, int]
    gap: float | None
    columns: Mapping[str, Any] = field(repr=False)

    @property
    def verdict(self) -> str:
        return f"{self.errors:,} WRONG OF {self.n:,}"

    def facts(self) -> list[tuple[str, str]]:
        facts = [("error rate", f"{self.rate:.2%}")]
        if self.interval[0] != self.interval[1]:
            facts.append(("interval", "{:,} to {:,}, by the choice of b".format(*self.interval)))
        if self.bound is not None:
            facts.append(("bound", f"{self.bound:,} support vectors, {self.bound / self.n:.2%}"))
        facts.append(("rows", "; ".join(f"{name}: {k:,}" for name, k in self.methods.items())))
        return facts + ([] if self.gap is None else [("largest gap", f"{self.gap:.1e}")])

    @cached_property
    def points(self) -> "pd.DataFrame":
        """A line per row: ``label``, ``predicted``, ``error``, ``certain``, ``f`` and ``method``.

        ``f`` is the decision value without the row, for two classes, unless the row was settled
        without computing it. ``certain`` is False where another optimal b changes the outcome.
        """
        import pandas as pd

        return pd.DataFrame(self.columns).set_index("row")
