"""The optimality conditions of the SVM as pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cvxclass.core.arrays import Floats
from cvxclass.plot import style
from cvxclass.plot.labels import label
from cvxclass.plot.solved import Solved
from cvxclass.plot.words import number
from cvxclass.verify.render import in_margins


def multipliers(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each row's α against its y f(x): the KKT conditions as a picture.

    At the optimum every row lies on one step: α = C short of the margin, α = 0 beyond it, and
    anything between only on it. With weights, α is shown per unit of weight.

    Parameters
    ----------
    solution
        A ``Solution`` of the standard SVM in any form, or a fitted two-class ``SVC``. An answer
        from ``solve(finish=False, max_iter=k)`` shows how far off the step a solver still is.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.WolfeDual(C=1.0).solve([[-1], [1], [3]], [-1, 1, 1])
    >>> cc.plot.multipliers(solution).get_xlabel()
    'y f(x)'
    """
    solved = Solved.of(solution, "multipliers", standard=True)
    ax, weight = style.axes(ax), solved.data.weight
    margin, alpha = solved.column("margin"), solved.column("alpha") / weight
    C = float(solved.column("C")[0] / weight[0])
    # A bound far above every multiplier would flatten them all against zero.
    top = C if 5 * alpha.max() >= C else 1.15 * alpha.max() or 1.0
    left, right = style.limits(np.r_[margin, -0.3, 2])
    low, high = style.limits(np.r_[alpha, 0, top])
    step = ([2 * left, 1, 1, 2 * right], np.minimum([C, C, 0, 0], 2 * high))
    look: dict[str, Any] = {"color": style.tint(style.GREY, 0.55), "linewidth": 5}
    style.plot(ax, *step, zorder=1, **look)
    ax.axvline(0, color=style.GREY, linewidth=0.8 * style.scale(), linestyle=":", zorder=0)
    keys = solved.draw_rows(ax, np.c_[margin, alpha], sized=False)
    lines = [
        style.key("KKT conditions hold", **look),
        style.key("boundary, f = 0", color=style.GREY, linewidth=0.8, linestyle=":"),
    ]
    ax.set(xlim=(left, right), ylim=(low, high))
    scale = style.squeeze_far_values(ax, margin)
    name = "multiplier α" if (weight == 1).all() else "multiplier α per unit of weight"
    return label(ax, solved.title, f"y f(x){scale}", name, keys[:2], keys[2:], lines)


def intercept(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the primal objective against b, with w held at the solution's.

    The curve is piecewise linear, with a kink wherever a row crosses its margin. If it has a flat
    bottom, every b along it is optimal, and the solution takes the midpoint.

    Parameters
    ----------
    solution
        A ``Solution`` of the standard SVM with a finite C and an intercept.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.SoftMarginPrimal(C=0.1).solve([[-1], [1]], [-1, 1])
    >>> cc.plot.intercept(solution).get_legend().get_texts()[-1].get_text()
    'best b: anywhere in [−0.8, 0.8]'
    """
    solved = Solved.of(solution, "intercept", standard=True)
    form: Any = solved.solution.formulation
    upper, y, b = solved.column("C"), solved.data.y, solved.solution.b
    if not form.fit_intercept or np.isinf(upper).any():
        raise ValueError(
            "The objective varies with b only in a soft margin with an intercept. Solve with a "
            "finite C and fit_intercept=True."
        )
    ax, (low, high) = style.axes(ax), solved.solution.b_interval
    kinks = b + y - solved.f
    left, right = min(low, b) - 1, max(high, b) + 1
    shown = np.unique(kinks[(left < kinks) & (kinks < right)])

    def objective(at: Any) -> Floats:
        at = np.asarray(at)
        loss = _ramps(-kinks[y > 0], upper[y > 0], -at) + _ramps(kinks[y < 0], upper[y < 0], at)
        return form.objective_scale() * (solved.norm**2 / 2 + loss)

    corners = np.r_[left, shown, right]
    blue = {"color": style.BLUE, "markerfacecolor": style.paper(), "markersize": 4}
    keys = style.plot(ax, corners, objective(corners), label="objective at this w", **blue)
    if len(shown) <= 60:
        keys += style.plot(ax, shown, objective(shown), "o", label="a row meets its margin", **blue)
    look: dict[str, Any] = {"color": style.ink(), "zorder": 4}
    keys += style.plot(ax, b, objective([b]), "D", label="the solution's b", **look)
    least, most = (number(in_margins(end), 4) for end in (low, high))
    text = f"best b: anywhere in [{least}, {most}]" if low < high else f"best b: {least} only"
    look = {"color": style.ORANGE, "linewidth": 7, "solid_capstyle": "butt", "zorder": 1}
    look |= {} if low < high else {"marker": "o", "markersize": 13, "linestyle": "none"}
    keys += style.plot(ax, [low, high], objective([low, high]), label=text, **look)
    return label(ax, solved.title, "intercept b", "primal objective", keys[:2], keys[2:])


def _ramps(starts: Floats, slopes: Floats, at: Floats) -> Floats:
    """Σ slope · max(0, at − start), for every value of ``at``."""
    order = np.argsort(starts)
    origin = starts[order[0]]
    starts, slopes, at = starts[order] - origin, slopes[order], at - origin
    begun = np.searchsorted(starts, at)
    return at * np.r_[0, slopes.cumsum()][begun] - np.r_[0, (slopes * starts).cumsum()][begun]


def losses(*, ax: Axes | None = None) -> Axes:
    """Draw the 0/1, hinge and squared losses against y f(x).

    Examples
    --------
    >>> import cvxclass as cc
    >>> cc.plot.losses().get_ylabel()
    'loss'
    """
    ax, margin = style.axes(ax), np.linspace(-0.75, 2.75, 141)
    curves: list[tuple[Any, ...]] = [
        ("0/1: [y f ≤ 0]", ([-1.5, 0, 0, 3], [1, 1, 0, 0], ":"), style.ink()),
        ("hinge: max(0, 1 − y f)", ([-1.5, 1, 3], [2.5, 0, 0], "-"), style.BLUE),
        ("squared: (1 − y f)²", (margin, (1 - margin) ** 2, "--"), style.RED),
    ]
    keys = []
    for k, (name, curve, shade) in enumerate(curves):
        keys += style.plot(ax, *curve, color=shade, linewidth=2.2, label=name, zorder=4 - k)
    for left, right, strength, text in [
        (-1.5, 0, 0.2, "wrong\nside"), (0, 1, 0.08, "in the\nmargin"),
        (1, 3, 0, "beyond\nthe margin"),
    ]:  # fmt: skip
        ax.axvspan(left, right, color=style.tint(style.GREY, strength), linewidth=0, zorder=0)
        style.note(ax, text, ((left + right) / 2, 3.5), va="top", bbox={"alpha": 0})
    ax.set(xlim=(-1.5, 3), ylim=(-0.1, 3.6))
    return label(ax, "Three losses", "y f(x)", "loss", keys)
