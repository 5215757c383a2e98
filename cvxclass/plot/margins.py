"""The primal picture: boundary, margins and slacks."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from cvxclass.core.arrays import Floats
from cvxclass.plot import style
from cvxclass.plot.solved import ACROSS_W, Solved

#: By default, multipliers and slacks are written out for up to this many support vectors.
MAX_ANNOTATED = 8
#: They also need this share of the view's height between each other, or twice that of its width.
MIN_ROOM = 0.05
_LINES: dict[int, dict[str, Any]] = {
    level: {"color": style.INK, "linestyle": "--", "linewidth": 0.9} for level in (-1, 1)
} | {0: {"color": style.INK, "linestyle": "-", "linewidth": 1.8}}
_SHADES = [
    style.tint(shade, strength)
    for shade, strength in [
        (style.BLUE, 0.15), (style.BLUE, 0.05), (style.ORANGE, 0.06), (style.ORANGE, 0.2),
    ]
]  # fmt: skip


def boundary(
    solution: Any,
    *,
    project: bool = False,
    annotate: bool | None = None,
    view: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the boundary and the margins, with each row's multiplier and slack.

    Rows with α = 0 are hollow, free support vectors are ringed, and a solid mark grows with α.
    Where the margins are straight, a stroke joins each row that falls short to its own margin.
    More than two features are projected on w and the main direction at right angles to it, so
    every row still appears on its true side of the boundary and of the margins.

    Parameters
    ----------
    solution
        A two-class ``Solution``, or a fitted ``SVC`` or ``Classifier`` of two classes.
    project
        Project even one or two features. With a kernel, this shows its feature space.
    annotate
        Write α and ξ beside each support vector. By default, for up to eight that have room.
    view
        Points, such as two corners, to fit the view to in place of the rows.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.HardMarginPrimal().solve([[0, 0], [1, 2], [3, 1]], ["no", "no", "yes"])
    >>> cc.plot.boundary(solution).get_title()
    'HardMarginPrimal()'
    """
    solved = Solved.of(solution, "boundary")
    if view is not None and np.shape(view)[1:] != (2,):
        raise ValueError("view must hold points of two coordinates, as in [[-1, -1], [1, 1]].")
    ax, rows, title = style.axes(ax), solved.features, solved.title
    # A margin of no width leaves nothing to scale by.
    level = solved.level if solved.level > 1e-9 * np.abs(solved.f).max() else 1.0
    y, f = solved.data.y, solved.f / level
    name = "f(x)" if level == 1 else f"f(x) / {style.number(level)}"
    if rows is None or project:
        points, feet = np.c_[f, solved.across], np.c_[y, solved.across]
        style.frame(ax, np.r_[points, feet] if view is None else view, true_angles=False)
        scale = style.squeeze_far_values(ax, np.r_[f, y]) if view is None else ""
        _draw_levels(ax, mesh := style.grid(ax, 2), mesh[..., 0])
        title += f"\n{solved.projected}"
        titles = [f"{name}, the position along w{scale}", ACROSS_W]
    elif rows.shape[1] == 1:
        points, feet = np.c_[rows, f], np.c_[rows, y]
        style.frame(ax, np.r_[points, feet] if view is None else view, true_angles=False)
        _draw_levels(ax, mesh := style.grid(ax, 2), mesh[..., 1])
        x = np.linspace(*ax.get_xlim(), 400)
        ax.plot(x, solved.function(x[:, None]) / level, color=style.GREY, linewidth=1)
        titles = [*solved.feature_titles, name]
    else:
        style.frame(ax, rows if view is None else view)
        points, feet = rows, _feet(ax, solved, rows)
        mesh = style.grid(ax, 2 if solved.data.linear else 150)
        values = solved.function(mesh.reshape(-1, 2)) / level
        _draw_levels(ax, mesh, values.reshape(mesh.shape[:2]))
        titles = solved.feature_titles
    keys = solved.draw_rows(ax, points)
    lines = [
        style.key("boundary, f = 0", **_LINES[0]),
        style.key(f"margins, f = ±{style.number(level)}", **_LINES[1]),
    ]
    slacks = []
    if solved.table is not None:
        slacks = _draw_slacks(ax, points, feet, solved.column("xi") > 0)
        support = solved.column("status") != "zero"
        if annotate or (annotate is None and support.sum() <= MAX_ANNOTATED):
            sides, room = _places(ax, points[support])
            if annotate or room >= MIN_ROOM:
                _write_values(ax, points[support], sides, solved.table[support])
    keys = style.in_columns(keys[:2], keys[2:], lines + slacks) if keys[2:] else keys + lines
    return style.label(ax, title, titles[0], titles[1], keys, 3 if len(keys) > 4 else 2)


def _feet(ax: Axes, solved: Solved, rows: Floats) -> Any:
    """The nearest point, as drawn, of each row's own margin, if the margins are straight lines."""
    if not (solved.data.linear and solved.table is not None and solved.norm):
        return None
    # At unequal scales, a stroke along w itself can run beside the margin and out of the view.
    toward = solved.w * (style.extent(ax) ** 2 if ax.get_aspect() == "auto" else 1)
    return rows + np.outer(solved.data.y - solved.f, toward / (toward @ solved.w))


def _draw_levels(ax: Axes, mesh: Floats, f: Floats) -> None:
    x, y, reach = mesh[..., 0], mesh[..., 1], np.abs(f).max() + 2
    ax.contourf(x, y, f, [-reach, -1, 0, 1, reach], colors=_SHADES, zorder=0)
    # A function that is constant up to rounding has no lines to draw.
    for level in (level for level in _LINES if f.min() + 1e-9 < level < f.max() - 1e-9):
        look = {f"{name}s": value for name, value in _LINES[level].items()}
        ax.contour(x, y, f, [level], zorder=2, **look)


def _draw_slacks(ax: Axes, points: Floats, feet: Any, short: Any) -> list[Artist]:
    if feet is None or not short.any():
        return []
    count = int(short.sum())
    strokes = LineCollection(
        list(np.stack([points[short], feet[short]], axis=1)),
        colors=style.GREY,
        linewidths=float(np.clip(6 / np.sqrt(count), 0.15, 1)),
        zorder=1,
        rasterized=count > style.MAX_VECTOR_MARKS,
    )
    ax.add_collection(strokes, autolim=False)
    return [style.key("slack, ξ > 0", color=style.GREY, linewidth=1)]


def _places(ax: Axes, points: Floats) -> tuple[list[Any], float]:
    """The side of each row on which a note is farthest from all else, and the least such room."""
    spots = (ax.transScale + ax.transLimits).transform(points)
    sides = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])
    taken, chosen, least = spots.copy(), [], np.inf
    for spot in spots:
        centres = spot + sides * (0.08, 0.055)
        room = np.abs((centres[:, None] - taken) / (2, 1)).max(axis=2).min(axis=1)
        best = int(np.argmax(room - (np.abs(centres - 0.5) > (0.44, 0.47)).any(axis=1)))
        taken, least = np.r_[taken, centres[[best]]], min(least, room[best])
        chosen.append(sides[best])
    return chosen, least


def _write_values(ax: Axes, points: Floats, sides: list[Any], table: Any) -> None:
    for point, side, alpha, xi in zip(points, sides, table["alpha"], table["xi"], strict=True):
        ax.annotate(
            f"α = {style.number(alpha)}" + f"\nξ = {style.number(xi)}" * bool(xi > 0),
            point,
            xytext=7 * side,
            textcoords="offset points",
            ha="left" if side[0] > 0 else "right",
            va="bottom" if side[1] > 0 else "top",
            fontsize="small",
            bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8},
            zorder=6,
            in_layout=False,
            **style.AS_TEXT,
        )
