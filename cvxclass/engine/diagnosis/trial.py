"""A problem that a point is tried on, and how nearly the point solves it.

Answers come from solvers that stop early, or are copied to a few decimals. So a repaired point is
not expected to pass at the default ``tol``. Its error is about the least ``tol`` at which it does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.errors import CvxclassError
from cvxclass.engine import svm_answers
from cvxclass.engine.formulated import is_built_in_form
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.engine.statement import Statement
from cvxclass.solvers.options import Options
from cvxclass.verify.report import KKTReport

#: A point by name, with an entry for each row that the user passed.
ByName = dict[str, Floats]
#: The certificate of any formulation, without a diagnosis.
Judge = Callable[[Statement, ByName, Options], KKTReport]

#: The largest error of a point that counts as solving a problem. LIBSVM's default stays within it.
LOOSE = 1e-3
#: The gap may be this much larger, since it is C times the errors in the margins.
GAP_FACTOR = 50
TOLS = (0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9)


def without_zero(name: str, values: ByName) -> ByName | None:
    """A point for a problem that fixes b or ξ at 0, if it has them at 0."""
    if np.abs(values.get(name, 0)).max() > 10 * LOOSE:
        return None
    return {key: value for key, value in values.items() if key != name}


@dataclass(eq=False)
class Trial:
    """``convert`` writes a point in this problem's variables, or gives None if it cannot."""

    form: Any
    data: Data
    judge: Judge | None = None
    convert: Callable[[ByName], ByName | None] = dict
    #: Whether the optimum may be computed. Without it, only a point with multipliers is judged.
    solvable: bool = True
    #: The optimum, if the caller has it already.
    known: Solution | None = None

    @cached_property
    def optimum(self) -> Solution | None:
        if self.known is not None or not self.solvable:
            return self.known
        try:
            return solve(self.form, self.data, Options(progress=False))
        except CvxclassError:
            return None

    @property
    def standard(self) -> bool:
        return is_built_in_form(self.form)

    def report(self, values: ByName, tol: float | None) -> KKTReport | None:
        """The certificate of a point in this problem's variables, if it has one."""
        options, best = Options(tol=tol), None if "alpha" in values else self.optimum
        if best is None and "alpha" not in values:
            return None

        def best_alpha() -> tuple[Floats, str]:
            assert best is not None
            return self.data.y * best.values["c"], "optimal ones"

        try:
            if not self.standard and self.judge is not None:
                return self.judge(Statement(self.form, self.data), values, options)
            return svm_answers.check(self.form, self.data, values, options, best_alpha)
        except (ValueError, CvxclassError):  # A repair may give a point that ``check`` refuses.
            return None

    def error(self, given: ByName) -> float:
        """The lesser of the certificate's largest residual and the entries' relative error."""
        if (values := self.convert(given)) is None:
            return math.inf
        error = math.inf
        # Any other certificate costs a solve, so there it only confirms what the entries show.
        if self.standard and (report := self.report(values, LOOSE)) is not None:
            shares = [
                check.residual / check.tolerance / (GAP_FACTOR if check.name == "gap" else 1)
                for check in report.checks
                if check.name != "precision"
            ]
            error = float(np.nan_to_num(LOOSE * np.max(shares), nan=math.inf))
        return min(error, self.relative_difference(values) / 2)

    def least_tol(self, given: ByName) -> float | None:
        """The least of ``TOLS`` at which the certificate passes the point; 0 for its default."""
        values = self.convert(given)
        assert values is not None
        least = None
        for tol in TOLS if self.standard else TOLS[1::2]:
            if (report := self.report(values, tol)) is None or not report.ok:
                break
            if report.certified:
                return 0.0
            least = tol
        return least

    def paired_with_optimum(self, values: ByName) -> dict[str, tuple[Floats, Floats]]:
        """Each part and its optimal value. Empty if the optimum lacks one of them."""
        if (best := self.optimum) is None:
            return {}
        try:
            pairs = {k: (v, np.reshape(best[k], v.shape)) for k, v in values.items()}
        except (KeyError, ValueError):
            return {}
        if "b" in pairs and (interval := getattr(best.report, "b_interval", None)):
            pairs["b"] = values["b"], np.clip(values["b"], *interval)
        if "c" in pairs and self.standard and self.data.linear:
            # Many c give the same w = X′c, and only that is unique.
            own, optimal = pairs["c"]
            if np.abs(own - optimal).max() > 0.1 * np.abs(optimal).max():
                pairs["c"] = self.data.X.T @ own[self.data.rows], best.w
        return pairs

    def relative_difference(self, values: ByName) -> float:
        """The largest error of an entry, over the largest optimal entry of its part."""
        shares = [
            # b and ξ are in units of the margin, and may well be zero.
            np.abs(own - best).max() / max(np.abs(best).max(), name in ("b", "xi"), 1e-300)
            for name, (own, best) in self.paired_with_optimum(values).items()
        ]
        return float(max(shares, default=math.inf))


class Repair(NamedTuple):
    """The point and the problem that it solves, if the mistakes that ``words`` name were made."""

    trial: Trial
    values: ByName
    words: tuple[str, ...] = ()
    #: How many numbers were chosen to make it fit.
    fitted: int = 0

    def then(self, sentence: str, change: ByName | Trial, fitted: int = 0) -> "Repair":
        """With a further mistake, which changes the point or the problem."""
        trial, values = (change, self.values) if isinstance(change, Trial) else (self.trial, change)
        return Repair(trial, values, (*self.words, sentence), self.fitted + fitted)
