"""Each row's decision value in the standard SVM trained without it."""

from collections.abc import Iterator
from math import isqrt
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.analysis.left_out.row_sums import NEAR_TIE, left_out_optima, pays
from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Data
from cvxclass.engine.svm_sweep import Fit, PathSolver, WarmPath
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ
from cvxclass.solvers import workers
from cvxclass.solvers.options import Options
from cvxclass.verify.svm import optimal_offsets

#: A decision value this close to zero is a tie, which no solver's rounding is allowed to decide.
TIE = 1e-8
#: The most problems times rows that are held at once.
HELD_CELLS = 2_000_000
#: With explicit features, a tableau has at most this many rows to leave out, and as many others.
NEAR_ROWS = 500


def svm_outcomes(
    data: Data, costs: Floats, fit_intercept: bool, options: Options, wanted: Indices
) -> dict[str, np.ndarray]:
    """Columns for the rows ``wanted``, each left out of the problem at its own entry of ``costs``.

    ``low`` and ``high`` are the decision values at the ends of the interval of optimal b, and
    ``error`` says how far a plain refit's may lie from them.
    """
    shares = [wanted[k :: workers.count()] for k in range(min(workers.count(), len(wanted)))]
    parts = workers.spread(_share, [(data, costs, fit_intercept, options, s) for s in shares])
    columns = _blank(data.n)
    for share, part in zip(shares, parts, strict=True):
        for name, column in columns.items():
            column[share] = part[name][share]
    return columns


def _blank(n: int) -> dict[str, np.ndarray]:
    numbers = {name: np.full(n, np.nan) for name in ("low", "high", "gap", "error")}
    return numbers | {"support": np.ones(n, bool), "method": np.full(n, "", object)}


def _share(
    data: Data, costs: Floats, fit_intercept: bool, options: Options, wanted: Indices
) -> dict[str, np.ndarray]:
    sweep, columns, y = PathSolver(data, fit_intercept, options), _blank(data.n), data.y
    levels = np.unique(costs[wanted]).tolist()
    for C, whole in _whole_fits(sweep, levels):
        rows = wanted[costs[wanted] == C]
        low, high = _offsets(sweep, WarmPath(y, data.weight, [C]), whole)
        f, support = whole.f[rows], whole.a[rows] != 0
        columns["support"][rows], columns["gap"][rows] = support, whole.gap
        columns["low"][rows], columns["high"][rows] = f + low, f + high
        columns["error"][rows] = error = whole.rounding_error + clipping_error(data, whole.a)
        # Without a row whose multiplier is zero w stays optimal. So does the interval of b,
        # unless the row is what ends it.
        worst = np.minimum(y[rows] * (f + low), y[rows] * (f + high))
        columns["method"][rows[~support]] = "not a support vector"
        if fit_intercept and not _has_free_row(whole, C * data.weight):
            for row in rows[~support & (worst < 1 + TIE)]:
                ends = _offsets(
                    sweep, WarmPath(y, data.weight * (np.arange(data.n) != row), [C]), whole
                )
                columns["low"][row], columns["high"][row] = whole.f[row] + np.array(ends)
        # Leaving a row out cannot lower its own loss, so a training error stays one.
        lost = rows[support & (worst < -TIE - error)]
        columns["method"][lost] = "wrong in training"
        columns["low"][lost] = columns["high"][lost] = np.nan
        again = rows[support & (worst >= -TIE - error)]
        for part, gap, f in _by_tableau(sweep, C, whole, again):
            # A value that is near zero is left to the method that bounds its rounding.
            done = ~np.isnan(gap) & (np.abs(f) > NEAR_TIE * np.abs(whole.f).max() + error)
            columns["low"][part[done]] = columns["high"][part[done]] = f[done]
            columns["gap"][part[done]], columns["method"][part[done]] = gap[done], "warm refit"
            again = np.setdiff1d(again, part[done])
        for span in threads.spans(len(again), HELD_CELLS // data.n):
            refits = sweep.without_each(again[span], C, whole)
            for row, (path, fit) in zip(again[span], refits, strict=True):
                ends = _offsets(sweep, path, fit)
                columns["low"][row], columns["high"][row] = fit.f[row] + np.array(ends)
                columns["gap"][row], columns["method"][row] = fit.gap, "warm refit"
                columns["error"][row] = fit.rounding_error + clipping_error(data, fit.a)
    return columns


def _by_tableau(
    sweep: PathSolver, C: float, whole: Fit, rows: Indices
) -> Iterator[tuple[Any, ...]]:
    """Runs of the rows, with the gap and f without each, from the SVM as a composite."""
    y, n, b = sweep.data.y, sweep.data.n, np.full(int(sweep.fit_intercept), whole.offset)
    W, hinge = whole.a if whole.w is None else whole.w, PLQ(0 * y, C * sweep.data.weight, 0 * y)
    side = min(n, 2 * NEAR_ROWS + 4 * len(W))
    if not pays(max(side, len(W), isqrt(n * len(W))), len(rows), sweep.options):
        return
    direct = sp.hstack([sp.csr_array((n, len(W))), -y[:, None][:, : len(b)]], format="csr")
    term = Term(hinge, sp.diags_array(-y).tocsr(), direct, np.ones(n))
    ridge = np.r_[np.ones(len(W)), np.zeros(len(b))]
    problem = Composite(sweep.space, 1, ridge, 0 * ridge, 0.0, (term,), np.flatnonzero(ridge == 0))
    optimum = Candidate(np.r_[W, b], (np.abs(whole.a),))
    for span in threads.spans(len(rows), NEAR_ROWS if side < n else n):
        gap, F, z = left_out_optima(problem, optimum, rows[span], sweep.options, side)
        yield rows[span], gap, F + z[:, -1] if sweep.fit_intercept else F


def clipping_error(data: Data, c: Floats) -> float:
    """How far K c can move in a refit, which clips a rounded Gram matrix on its own rows."""
    if getattr(data.space, "projector", None) is None:
        return 0.0
    rounding = float(np.finfo(np.float32).eps) * data.space.diagonal.max()
    return float(4 * rounding * np.linalg.norm(c))


def _whole_fits(sweep: PathSolver, Cs: list[float]) -> Iterator[tuple[float, Fit]]:
    """The fit on all rows at each C. There are several if λ is fixed and the weights differ."""
    data = sweep.data
    for span in threads.spans(len(Cs), HELD_CELLS // data.n):
        path = WarmPath(data.y, data.weight, Cs[span])
        yield from zip(Cs[span], sweep.solve([path], exact_zeros=True)[0], strict=True)


def _has_free_row(fit: Fit, upper: Floats) -> bool:
    return bool(((fit.a != 0) & (np.abs(fit.a) < upper)).any())


def _offsets(sweep: PathSolver, path: WarmPath, fit: Fit) -> tuple[float, float]:
    """The least and the greatest optimal offset."""
    if not sweep.fit_intercept or _has_free_row(fit, path.upper(path.Cs[0])):
        return fit.offset, fit.offset
    kept = path.weight > 0
    return optimal_offsets(path.y[kept], path.weight[kept], fit.f[kept])
