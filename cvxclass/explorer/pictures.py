"""The explorer's figures, as data addresses."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cvxclass import plot
from cvxclass.core.arrays import Floats
from cvxclass.core.errors import CvxclassError
from cvxclass.engine.solution import Solution
from cvxclass.explorer.samples import VIEW, LabelledPoints
from cvxclass.plot import style
from cvxclass.plot.convex_hulls import reduced_hull
from cvxclass.plot.embedding import DRAWING, figure_address
from cvxclass.plot.labels import class_keys, label

#: In inches. Two of these fill a window 1280 wide, with text at its own size.
SIZE = (6.5, 3.7)
MARK_AREA = 48


@dataclass(frozen=True)
class Picture:
    """An image, the coordinates of its lower left and upper right corners, and its axes' limits."""

    address: str
    corners: list[list[float]]
    limits: list[list[float]]


def boundary(solution: Solution) -> Picture:
    """The classifier among the points."""
    with DRAWING:
        return _clickable(plot.boundary(solution, view=VIEW, ax=style.private_axes(SIZE)))


def unsolved(points: LabelledPoints, witness: Floats | None = None) -> Picture:
    """The points alone or, with a ``NotSeparable``'s weights, their hulls and a common point."""
    with DRAWING:
        ax, keys = style.private_axes(SIZE), class_keys([-1, 1], signed=True)
        style.frame(ax, VIEW)
        style.scatter_classes(ax, points.X, points.y > 0, MARK_AREA)
        if witness is None:
            return _clickable(label(ax, "", "x₁", "x₂", keys))
        for k, (sign, name) in enumerate(((-1, "hull of −1"), (1, "hull of +1"))):
            own, shade = points.X[points.y == sign], style.colour(k)
            hull = reduced_hull(own, np.ones(len(own)))
            keys += ax.fill(*hull.T, fc=(shade, 0.2), ec=shade, linewidth=1.6, label=name)
        common, used = common_point(points, witness), points.X[witness > 0]
        for point in used:
            style.plot(ax, *np.c_[point, common], color=style.ink(), linewidth=0.8, linestyle=":")
        look: dict[str, Any] = {"linestyle": "none", "color": style.ink(), "markersize": 12}
        keys += style.plot(ax, *used.T, marker="o", mfc="none", label="weight > 0", **look)
        keys += style.plot(ax, *common, marker="*", zorder=5, label="common point", **look)
        return _clickable(label(ax, "", "x₁", "x₂", keys))


def common_point(points: LabelledPoints, witness: Floats) -> Floats:
    """The weighted mean of either class, which is the same for both."""
    return witness @ points.X / 2


def beside(name: str, solution: Solution, points: LabelledPoints) -> str:
    """The figure of ``cc.plot`` with this name, or why there is none, as HTML."""
    given = (solution.formulation, points.X, points.y) if name == "convergence" else (solution,)
    with DRAWING:
        try:
            ax = getattr(plot, name)(*given, ax=style.private_axes(SIZE))
        except (ValueError, CvxclassError) as refusal:
            return f"<p>{escape(str(refusal).partition('. ')[0])}.</p>"
        return f'<img src="{figure_address(ax)}" alt="{name}">'


def multipliers(solution: Solution, points: LabelledPoints) -> str:
    """Each row's α against its margin, under any loss, as HTML."""
    margins = points.y * solution.decision_function(points.X)
    with DRAWING:
        ax = style.private_axes(SIZE)
        style.scatter_classes(ax, np.c_[margins, solution["alpha"]], points.y > 0, MARK_AREA)
        ax.set_ylim(style.limits(np.r_[solution["alpha"], 0]))
        title, keys = "α is −C times a slope of the loss", class_keys([-1, 1], signed=True)
        label(ax, title, "y f(x)", "multiplier α", keys)
        return f'<img src="{figure_address(ax)}" alt="multipliers">'


def _clickable(ax: Axes) -> Picture:
    # A fixed place keeps the points still under the pointer while the legend changes.
    figure: Any = ax.figure
    figure.set_layout_engine("none")
    ax.set_position((0.085, 0.125, 0.675, 0.86))
    ax.set_title("")
    address = figure_address(ax)
    corners = (figure.transFigure + ax.transData.inverted()).transform([[0, 0], [1, 1]])
    return Picture(address, corners.tolist(), np.array([ax.get_xlim(), ax.get_ylim()]).tolist())
