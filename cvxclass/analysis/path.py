"""The SVM's solution at every C at once."""

from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, frozen
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.core.parameters import require_positive
from cvxclass.engine import svm_native, svm_path
from cvxclass.engine.formulated import read_data
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import not_certified
from cvxclass.engine.svm_answers import Proposed, answer_from
from cvxclass.formulations.restated import standard_form
from cvxclass.formulations.standard import RKHS, SoftMarginPrimal, StandardForm
from cvxclass.kernels.spaces import MAX_GRAM_ROWS
from cvxclass.model.svm import SVM
from cvxclass.solvers.finish import Iterate
from cvxclass.solvers.native import route
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.svm import DEFAULT_TOL

if TYPE_CHECKING:
    import pandas as pd

STATUSES = np.array(["zero", "free", "bounded"])
FREE = 1


def path(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    formulation: Any = None,
    kernel: Any = None,
    C_min: float = 0.0,
    C_max: float = 1000.0,
    fit_intercept: bool = True,
    tol: float | None = None,
) -> "Path":
    """The exact solution of the soft-margin SVM for every C in a range.

    The multipliers are piecewise linear in C. The path follows them from one breakpoint to the
    next, and restarts from the native solver wherever an update fails its certificate.

    Parameters
    ----------
    X, y, sample_weight
        As in ``Formulation.solve``: two classes, and at most 12,000 rows.
    formulation
        Any statement of the standard SVM, your own included. It sets the kernel and intercept.
    kernel
        A kernel object or a function k(A, B). The default is linear.
    C_min, C_max
        The range of C. By default it starts below the first breakpoint.
    fit_intercept
        False fixes b at 0.
    tol
        The relative gap to certify, by default 1e-9.

    Examples
    --------
    >>> whole = path([[0], [1], [3], [4]], [-1, -1, 1, 1])
    >>> whole.breakpoints.round(6).tolist()
    [0.083333, 0.25, 0.5]
    >>> whole.at(C=0.4).w.round(9).tolist()
    [0.8]
    """
    require_positive("C_max", C_max)
    if C_min != 0:
        require_positive("C_min", C_min)
    if C_min >= C_max:
        raise ValueError(f"C_min must be below C_max, but they are {C_min:g} and {C_max:g}.")
    options = Options(tol=tol)
    with threads.cores():
        if formulation is not None:
            if kernel is not None or not fit_intercept:
                raise ValueError("formulation sets the kernel and the intercept. Leave those out.")
            kernel, fit_intercept = _kernel_and_intercept(formulation, X, y, sample_weight)
        form = SoftMarginPrimal(C_max, kernel, fit_intercept)
        data = read_data(form, X, y, sample_weight)
        if data.n > MAX_GRAM_ROWS:
            raise TooLarge(
                f"A path has a breakpoint or more per row, and {data.n:,} rows are past the limit "
                f"of {MAX_GRAM_ROWS:,}. Use fewer rows, or cc.SVCCV for a grid of values of C."
            )
        return Path(data, bool(fit_intercept), float(C_min), float(C_max), options)


def _kernel_and_intercept(formulation: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, bool]:
    form = standard_form(formulation, read_data(formulation, X, y, sample_weight))
    if form is None:
        raise ValueError(
            f"The exact path is for the standard SVM, and {formulation!r} is another problem. "
            "Solve it at the values that you want, with warm_start."
        )
    return form.kernel, form.fit_intercept


class Path:
    """What ``path`` returns.

    Attributes
    ----------
    breakpoints
        The increasing values of C at which a multiplier changes between zero, free and bounded.
    C_min, C_max
        The range that the path covers.
    restarts
        The values of C at which the native solver had to take over from an update.
    data
        The training rows.
    """

    def __init__(
        self, data: Data, fit_intercept: bool, C_min: float, C_max: float, options: Options
    ) -> None:
        self.data, self.fit_intercept, self._options = data, fit_intercept, options
        self.C_min, self.C_max = C_min, C_max
        trace = svm_path.Trace(SVM(data, C_max, fit_intercept), options, self._refusal)
        trace.follow(C_min)
        self._knots, self.restarts = trace.knots, frozen(np.array(trace.restarts))
        self._costs = np.array([knot.C for knot in self._knots])

    def at(self, C: float | None = None, *, lam: float | None = None) -> Solution:
        """The certified solution: of the primal at C, or of the RKHS problem at lam = 1/(2CN)."""
        if (C is None) == (lam is None):
            raise ValueError("Pass either C or lam, as in path.at(C=1.0) or path.at(lam=0.01).")
        kernel = self.data.kernel
        form = self._form(C) if lam is None else RKHS(lam, "hinge", kernel, self.fit_intercept)
        with threads.cores():
            problem = form.problem_on(self.data)
            alpha, w = self._interpolate(problem.C)
            iterate = Iterate(problem, problem.y * alpha, w)
            stage = "the exact path, between two breakpoints"
            candidate = route.SVMCandidate(iterate.a, (stage,), iterate.offset(), iterate.w)
            found = svm_native.verified(problem, candidate, self._options, Budget(self._options))
            solution = self._solution(form, problem, found)
        if not solution.report.ok:
            raise not_certified(solution, "native")
        return solution

    def alpha(self, C: Any) -> Floats:
        """The multipliers at one C, or a row of them for each of several, without a certificate."""
        rows = [self.data.spread(self._interpolate(value)[0]) for value in np.ravel(C)]
        return np.reshape(rows, (*np.shape(C), len(self.data.samples)))

    @cached_property
    def breakpoints(self) -> Floats:
        return frozen(self._costs[[stretch[0] for stretch in self._stretches[1:]]])

    @property
    def events(self) -> "pd.DataFrame":
        """A line per change: its C, the row, and the multiplier's status before and after."""
        import pandas as pd

        lines = [
            (self._costs[k], row, old, new)
            for k, _, rows, before, after in self._stretches[1:]
            for row, old, new in zip(rows, STATUSES[before], STATUSES[after], strict=True)
        ]
        return pd.DataFrame(lines, columns=["C", "row", "before", "after"])

    def to_frame(self) -> "pd.DataFrame":
        """A line per breakpoint, and one for each end of the path.

        ``enters`` and ``leaves`` hold the rows whose multiplier becomes free, on the margin, or
        stops being so. ``zero``, ``free`` and ``bounded`` count multipliers from that C up to the
        next line's. ``errors`` counts wrong training rows, and ``objective`` is the primal's.
        """
        import pandas as pd

        n, none = float(self.data.weight.sum()), np.zeros(0, np.intp)
        end = (len(self._knots) - 1, self._stretches[-1][1], none, none, none)
        centre, lines = getattr(self.data.space, "centre", None), []
        problem = SVM(self.data, self.C_max, self.fit_intercept)
        for k, counts, rows, before, after in [*self._stretches, end]:
            knot = self._knots[k]
            b = knot.offset - (0.0 if centre is None else float(centre @ self._w(knot)))
            b -= problem.kernel_shift(knot.alpha(self.data.weight))
            margin = 2 / knot.norm_squared**0.5 if knot.norm_squared else np.inf
            changes = tuple(rows[after == FREE].tolist()), tuple(rows[before == FREE].tolist())
            numbers = knot.C, 1 / (2 * knot.C * n), knot.objective, margin, b, knot.errors
            lines.append((*numbers, *counts, *changes))
        columns = ["C", "lam", "objective", "margin", "b", "errors", *STATUSES.tolist()]
        return pd.DataFrame(lines, columns=[*columns, "enters", "leaves"])

    def __repr__(self) -> str:
        return (
            f"<Path of {self.data.kernel!r} on {self.data.n:,} rows: {len(self.breakpoints):,} "
            f"breakpoints for C from {self.C_min:g} to {self.C_max:g}>"
        )

    @cached_property
    def _stretches(self) -> list[tuple[Any, ...]]:
        """For each stretch of fixed statuses: its first knot, their counts, and what changed."""
        n, previous = self.data.n, None
        stretches: list[tuple[Any, ...]] = []
        for k, (left, right) in enumerate(pairwise(self._knots)):
            if left.C * (1 + svm_path.TIE) >= right.C and (stretches or self.C_max > right.C):
                continue
            status = left.bounded(n).astype(np.int8) + right.bounded(n)
            status[left.free] = status[right.free] = FREE
            previous = status if previous is None else previous
            changed = np.flatnonzero(status != previous)
            if len(changed) or not stretches:
                counts, rows = np.bincount(status, minlength=3).tolist(), self.data.rows[changed]
                stretches.append((k, counts, rows, previous[changed], status[changed]))
            previous = status
        return stretches

    def _interpolate(self, C: float) -> tuple[Floats, Any]:
        """The multipliers at C, and w if the path has followed it."""
        require_positive("C", C)
        if not self.C_min * (1 - 1e-12) <= C <= self.C_max * (1 + 1e-12):
            raise ValueError(
                f"C = {C:g} is outside this path, which runs from {self.C_min:g} to "
                f"{self.C_max:g}. Compute a path with a wider C_min or C_max."
            )
        k, weight = int(np.searchsorted(self._costs, C)), self.data.weight
        if 0 < k < len(self._costs):
            left, right = self._knots[k - 1 : k + 1]
            t = (C - left.C) / (right.C - left.C)
            parts = [(1 - t, left), (t, right)]
        else:
            end = self._knots[-1 if k else 0]
            parts = [(C / end.C, end)]
        alpha = sum(share * knot.alpha(weight) for share, knot in parts)
        held = [knot.bounded(len(weight)) for share, knot in parts if share]
        w = None if parts[0][1].w is None else sum(share * knot.w for share, knot in parts)
        return np.where(np.all(held, axis=0), C * weight, np.minimum(alpha, C * weight)), w

    def _w(self, knot: svm_path.Knot) -> Floats:
        space: Any = self.data.space
        if knot.w is not None:
            return knot.w
        return space.combine(self.data.y * knot.alpha(self.data.weight))[0]

    def _form(self, C: Any) -> StandardForm:
        return SoftMarginPrimal(C, self.data.kernel, self.fit_intercept)

    def _solution(self, form: StandardForm, problem: SVM, found: svm_native.Found) -> Solution:
        answer = Proposed(found.point, "native", found.stages, assessment=found.assessment)
        return Solution.of(answer_from(form, problem, answer, self._options.tol or DEFAULT_TOL))

    def _refusal(self, problem: SVM, found: svm_native.Found) -> NotCertified:
        failure = not_certified(self._solution(self._form(problem.C), problem, found), "native")
        message = f"The path stops at C = {problem.C:.3g}; pass a C_max below that. {failure}"
        return NotCertified(message, failure.solution)
