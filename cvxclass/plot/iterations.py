"""Primal and dual values closing, iterate by iterate."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.errors import NotCertified
from cvxclass.core.parameters import require_count
from cvxclass.formulations.base import Formulation
from cvxclass.plot import style
from cvxclass.plot.labels import label
from cvxclass.plot.words import name_of, number
from cvxclass.verify.report import KKTReport
from cvxclass.verify.svm_report import BoundedReport


def convergence(
    formulation: Formulation,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    side: Any = None,
    solver: str = "CLARABEL",
    solver_options: dict[str, Any] | None = None,
    max_iter: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the primal and dual values of a solver's iterates as they close on the optimum.

    Each mark is a real iterate, from ``solve(finish=False, max_iter=k)``, and its values are the
    certificate's, not the solver's. For the standard SVM the optimum therefore lies between the two
    curves at every k. Another problem's iterates need not be feasible, so their values are no
    bounds, and the title says so. The solver starts afresh for each mark: every k up to 20, then
    ever fewer, so the last mark can stand later than the step at which the solver stopped.

    Parameters
    ----------
    formulation
        The problem to solve.
    X, y, sample_weight, side, solver, solver_options
        As for ``Formulation.solve``.
    max_iter
        The last iteration to show, if the solver has not stopped by then.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> ax = cc.plot.convergence(cc.WolfeDual(C=1.0), [[-1], [0], [1], [3]], [0, 1, 0, 1])
    >>> ax.get_xlabel()
    'iteration of CLARABEL'
    """
    if not isinstance(formulation, Formulation):
        raise ValueError(
            "convergence solves the problem itself, so it takes a formulation such as "
            f"cc.SoftMarginPrimal(C=1.0), not this {type(formulation).__name__}."
        )
    if not isinstance(solver, str):
        raise ValueError(f'Name the solver to watch, such as "OSQP" or "native", not {solver!r}.')
    require_count("max_iter", max_iter)
    options = {"side": side, "solver": solver, "solver_options": solver_options}
    reports = dict(_iterates(formulation, (X, y, sample_weight), options, max_iter))
    if not reports:
        raise NotCertified(f"{solver} gave no point in {max_iter:,} iterations. Raise max_iter.")
    ax, steps = style.axes(ax), np.array(list(reports))
    values = np.array([(r.primal, r.dual, abs(r.gap)) for r in reports.values()])
    # An iterate that cannot be made feasible gives no bound.
    primal, dual, gap = np.where(np.isfinite(values), values, np.nan).T
    last = reports[steps[-1]]
    if bounds := isinstance(last, BoundedReport):
        ax.fill_between(steps, dual, primal, color=style.tint(style.GREY, 0.15), linewidth=0)
    look = {"markersize": 5}
    keys = style.plot(ax, steps, primal, "v-", color=style.RED, label="primal value P", **look)
    keys += style.plot(ax, steps, dual, "^--", color=style.BLUE, label="dual value D", **look)
    style.count_along_x(ax, steps[-1])
    _limit_height(ax, primal, dual)
    _draw_gap(ax, steps, gap)
    ending = f"ends at P = {number(last.primal, 7)}, with a gap of {abs(last.gap):.0e}"
    title = f"{name_of(formulation)}\n{ending}{', certified' * last.ok}"
    title += "\nthe iterates need not be feasible, so P and D are no bounds" * (not bounds)
    name = "the native solver" if solver.lower() == "native" else solver
    return label(ax, title, f"iteration of {name}", "objective", keys)


def _iterates(
    formulation: Formulation, data: tuple[Any, ...], options: dict[str, Any], most: int
) -> Iterator[tuple[int, KKTReport]]:
    from sklearn.exceptions import ConvergenceWarning

    k, before = 0, None
    while k < most:
        k = min(k + 1 if k < 20 else int(1.3 * k), most)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            try:
                solution = formulation.solve(*data, finish=False, max_iter=k, **options)
            except NotCertified:
                continue
        # The same answer under a higher limit means that the solver had stopped by itself.
        if before == (answer := [np.asarray(v).tobytes() for v in solution.values.values()]):
            return
        yield k, solution.report
        if solution.report.ok:
            return
        before = answer


def _limit_height(ax: Axes, primal: Floats, dual: Floats) -> None:
    known = np.r_[primal, dual][np.isfinite(np.r_[primal, dual])]
    if not len(known):
        return
    # Early values can be off by powers of ten. They leave the frame, and only the inset has them.
    last = primal[np.isfinite(primal)][-1] if np.isfinite(primal).any() else known.max()
    low, high = style.limits(np.clip(known, last - 2 * abs(last), last + 7 * abs(last)), 0.05)
    # The upper right corner is left to the inset.
    ax.set_ylim(low, max(high, low + 2.1 * (last - low)))


def _draw_gap(ax: Axes, steps: Any, gap: Floats) -> None:
    if not np.isfinite(gap).any():
        return
    inset = ax.inset_axes((0.62, 0.58, 0.35, 0.28), xscale=ax.get_xscale(), yscale="log")
    gap = np.maximum(gap, EPS)
    style.plot(inset, steps, gap, ".-", color=style.ink(), linewidth=1, markersize=4)
    inset.set_title("gap |P − D|/P", fontsize="small", pad=3, **style.AS_TEXT)
    inset.tick_params(labelsize="x-small", which="both")
    if ax.get_xscale() == "linear":
        inset.xaxis.set_major_locator(MaxNLocator(4, integer=True))
