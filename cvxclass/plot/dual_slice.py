"""The Wolfe dual's objective over two multipliers."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.base import Clipped
from cvxclass.kernels.supplied import is_precomputed
from cvxclass.plot import style
from cvxclass.plot.labels import label
from cvxclass.plot.solved import Solved
from cvxclass.plot.words import number


def dual_objective(solution: Any, rows: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the contours of D(α) = Σα − ½ ΣΣ α α y y K over two multipliers, with the rest fixed.

    The box 0 ≤ α ≤ C and the line Σ α y = 0 leave a segment, and the optimum is its highest point.
    One step of sequential minimal optimisation (SMO) searches such a segment.

    Parameters
    ----------
    solution
        A ``Solution`` of the standard SVM in any form, or a fitted two-class ``SVC``.
    rows
        The numbers of two rows of X. By default a support vector of each class, a free one if any.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.WolfeDual(C=1.0).solve([[-1], [1]], [-1, 1])
    >>> cc.plot.dual_objective(solution).get_legend().get_texts()[-1].get_text()
    'optimum, D = 0.5'
    """
    solved = Solved.of(solution, "dual_objective", standard=True)
    pair, form = _pair(solved, rows), solved.solution.formulation
    alpha, y, upper = solved.column("alpha")[pair], solved.data.y[pair], solved.column("C")[pair]
    slope, Q = 1 - y * (solved.f[pair] - solved.solution.b), np.outer(y, y) * _gram(solved, pair)
    best = solved.column("alpha").sum() - solved.norm**2 / 2
    # A bound far above both multipliers would leave them in a corner.
    usual = 2 * (alpha.max() or solved.column("alpha").max() or 1)
    top = np.where(upper <= 2.5 * usual, upper, usual)
    ax = style.axes(ax)
    ax.set(xlim=top[0] * np.array([-0.12, 1.12]), ylim=top[1] * np.array([-0.12, 1.12]))
    step = (mesh := style.grid(ax, 121)) - alpha
    D = best + step @ slope - np.einsum("ija,ab,ijb->ij", step, Q, step) / 2
    # A quadratic's equal steps crowd far from its top, so the levels are quantiles.
    levels = np.unique([float(f"{q:.3g}") for q in np.quantile(D, [0.1, 0.3, 0.55, 0.78, 0.92])])
    grid = mesh[..., 0], mesh[..., 1], D
    look = style.sized(colors=[style.GREY], linewidths=0.9, linestyles="-", zorder=1)
    lines = ax.contour(*grid, levels[np.abs(levels - best) > 0.01 * np.ptp(D)], **look)
    for text in ax.clabel(lines, fmt=number, fontsize="x-small", colors=[style.ink()]):
        text.set(in_layout=False, **style.AS_TEXT)
    look["colors"] = [style.RED]
    ax.contour(*grid, [best], **look)
    box = style.sized(facecolor=style.tint(style.BLUE, 0.1), edgecolor=style.BLUE, linewidth=1)
    ax.add_patch(Rectangle((0, 0), *np.minimum(upper, 2 * top), zorder=0, **box))
    keys: list[Any] = [Patch(label="0 ≤ α ≤ C" if np.isfinite(upper[0]) else "α ≥ 0", **box)]
    if getattr(form, "fit_intercept", True):
        ends = alpha + np.outer([-2, 2], y * (1, -1)) * top.max()
        keys += style.plot(ax, *ends.T, "--", color=style.ink(), label="Σ α y = 0")
    name = f"{'optimum' if solved.solution.report.ok else 'this point'}, D = {number(best, 4)}"
    star = {"marker": "*", "markersize": 14, "color": style.RED, "markeredgecolor": style.ink()}
    style.plot(ax, *alpha, markeredgewidth=0.6, zorder=5, **star)
    keys += [style.key("contours of D", color=style.GREY, linewidth=0.9)]
    keys += [style.key(name, markeredgewidth=0.6, **star)]
    x_name, y_name = (
        f"α of row {row} (y = {'+1' if sign > 0 else '−1'})"
        for row, sign in zip(solved.data.rows[pair], y, strict=True)
    )
    rest = "\nthe other multipliers held fixed" * (solved.data.n > 2)
    return label(ax, solved.title + rest, x_name, y_name, keys[:-2], keys[-2:])


def _pair(solved: Solved, rows: Any) -> Indices:
    """The two rows' positions among those that took part."""
    known = solved.data.rows.tolist()
    if rows is None:
        order = np.lexsort((solved.column("alpha"), solved.column("status") == "free"))
        return np.array([order[solved.data.labels[order] == k][-1] for k in (0, 1)])
    if np.shape(rows) != (2,) or len({*rows} & {*known}) < 2:
        raise ValueError(
            f"rows must be the numbers of two different rows of positive weight, from {known[0]} "
            f"to {known[-1]}, not {rows!r}."
        )
    return np.array([known.index(row) for row in rows])


def _gram(solved: Solved, pair: Indices) -> Floats:
    """K on the two rows as the user gave them: off the line Σ α y = 0, centring would change D."""
    data, rows = solved.data, solved.data.rows[pair]
    if isinstance(data.kernel, Clipped):
        return data.space.block(pair)
    inputs = data.samples.inputs
    return inputs[np.ix_(rows, rows)] if is_precomputed(data.kernel) else data.kernel(inputs[rows])
