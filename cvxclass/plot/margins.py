"""The primal picture: boundary, margins and slacks."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cvxclass.core.arrays import Floats
from cvxclass.plot import style
from cvxclass.plot.labels import label
from cvxclass.plot.overlays import Checked, draw_normal
from cvxclass.plot.solved import ACROSS_W, Solved
from cvxclass.plot.words import number

#: By default, multipliers and slacks are written out for up to this many support vectors.
MAX_ANNOTATED = 8
#: They also need this share of the view's height between each other, or twice that of its width.
MIN_ROOM = 0.05
_SHADES = [(style.BLUE, 0.15), (style.BLUE, 0.05), (style.ORANGE, 0.06), (style.ORANGE, 0.2)]


def boundary(
    solution: Any,
    *,
    project: bool = False,
    annotate: bool | None = None,
    normal: bool = False,
    point: Any = None,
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
    normal
        Draw w as an arrow, and the margin's width. The boundary must be straight as drawn, so a
        kernel or a single feature needs ``project=True``.
    point
        Another answer to draw beside this one: the report from ``check``, or what it was given,
        as in ``{"w": [1, 0], "b": 0}`` or ``{"alpha": ...}``.
    view
        Points, such as two corners, to fit the view to in place of the rows.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.HardMarginPrimal().solve([[0, 0], [1, 2], [3, 1]], ["no", "no", "yes"])
    >>> cc.plot.boundary(solution).get_title()
    'Hard margin primal'
    """
    solved = Solved.of(solution, "boundary")
    if view is not None and np.shape(view)[1:] != (2,):
        raise ValueError("view must hold points of two coordinates, as in [[-1, -1], [1, 1]].")
    rows, title, extras = solved.features, solved.title, []
    projected = rows is None or project
    if normal and not (projected or (solved.data.linear and len(solved.feature_titles) == 2)):
        raise ValueError("Here w is no direction in the picture. Add project=True to see it.")
    if normal and not (solved.norm and solved.level > 0):
        raise ValueError("This solution has no margin of finite width to draw. Leave out normal=.")
    checked = None if point is None else Checked.of(point, solved, plane=not projected)
    ax = style.axes(ax)
    # A margin of no width leaves nothing to scale by.
    level = solved.level if solved.level > 1e-9 * np.abs(solved.f).max() else 1.0
    margins = solved.data.samples.labelled
    y, f = solved.data.y * margins, solved.f / level
    name = "f(x)" if level == 1 else f"f(x) / {number(level)}"
    if rows is None or project:
        points, feet = np.c_[f, solved.across], np.c_[y, solved.across]
        style.frame(ax, np.r_[points, feet] if view is None else view, true_angles=False)
        scale = style.squeeze_far_values(ax, np.r_[f, y]) if view is None else ""
        _draw_levels(ax, mesh := style.grid(ax, 2), mesh[..., 0], margins)
        title += f"\n{solved.projected}"
        titles = [f"{name}, the position along w{scale}", ACROSS_W]
        extras += checked.draw_shifts(ax, points, level) if checked else []
    elif rows.shape[1] == 1:
        points, feet = np.c_[rows, f], np.c_[rows, y]
        style.frame(ax, np.r_[points, feet] if view is None else view, true_angles=False)
        _draw_levels(ax, mesh := style.grid(ax, 2), mesh[..., 1], margins)
        x = np.linspace(*ax.get_xlim(), 400)
        style.plot(ax, x, solved.function(x[:, None]) / level, color=style.GREY, linewidth=1)
        titles = [*solved.feature_titles, name]
        extras += checked.draw_curve(ax, x, level) if checked else []
    else:
        style.frame(ax, rows if view is None else view)
        points, feet = rows, _feet(ax, solved, rows)
        mesh = style.grid(ax, 2 if solved.data.linear else 150)
        values = solved.function(mesh.reshape(-1, 2)) / level
        _draw_levels(ax, mesh, values.reshape(mesh.shape[:2]), margins)
        titles = solved.feature_titles
        extras += checked.draw_lines(ax, level) if checked else []
    if normal:
        extras += draw_normal(ax, solved, points, projected)
    keys = solved.draw_rows(ax, points)
    lines = [
        style.key("boundary, f = 0", **_line(0)),
        style.key(f"margins, f = ±{number(level)}", **_line(1)),
    ]
    slacks = []
    if solved.table is not None:
        slacks = _draw_slacks(ax, points, feet, solved.column("xi") > 0)
        support = solved.column("status") != "zero"
        if annotate or (annotate is None and support.sum() <= MAX_ANNOTATED):
            sides, room = _places(ax, points[support])
            if annotate or room >= MIN_ROOM * style.scale():
                _write_values(ax, points[support], sides, solved.table[support])
    if not margins:
        return label(ax, title, titles[0], titles[1], extras + lines[:1])
    return label(ax, title, titles[0], titles[1], keys[:2] + extras, keys[2:], lines + slacks)


def _line(level: int) -> dict[str, Any]:
    dashes, width = ("--", 0.9) if level else ("-", 1.8)
    return {"color": style.ink(), "linestyle": dashes, "linewidth": width}


def _feet(ax: Axes, solved: Solved, rows: Floats) -> Any:
    """The nearest point, as drawn, of each row's own margin, if the margins are straight lines."""
    if not (solved.data.linear and solved.table is not None and solved.norm):
        return None
    # At unequal scales, a stroke along w itself can run beside the margin and out of the view.
    toward = solved.w * (style.extent(ax) ** 2 if ax.get_aspect() == "auto" else 1)
    return rows + np.outer(solved.data.y - solved.f, toward / (toward @ solved.w))


def _draw_levels(ax: Axes, mesh: Floats, f: Floats, margins: bool) -> None:
    bound, shades = np.abs(f).max() + 2, [style.tint(*shade) for shade in _SHADES]
    shades = shades if margins else [shades[1]] * 2 + [shades[2]] * 2
    ax.contourf(mesh[..., 0], mesh[..., 1], f, [-bound, -1, 0, 1, bound], colors=shades, zorder=0)
    for level in (-1, 1, 0) if margins else (0,):
        style.contour(ax, mesh, f, level, **_line(level))


def _draw_slacks(ax: Axes, points: Floats, feet: Any, slack: Any) -> list[Artist]:
    if feet is None or not slack.any():
        return []
    width = float(np.clip(6 / np.sqrt(slack.sum()), 0.15, 1))
    style.strokes(ax, points[slack], feet[slack], colors=style.GREY, linewidths=width, zorder=1)
    return [style.key("slack, ξ > 0", color=style.GREY, linewidth=1)]


def _places(ax: Axes, points: Floats) -> tuple[list[Any], float]:
    """The least crowded corner for each point's annotation, and the smallest clearance."""
    spots = style.fractions(ax, points)
    sides = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])
    taken, chosen, least = spots.copy(), [], np.inf
    for spot in spots:
        centres = spot + sides * (0.08, 0.055) * style.scale()
        room = np.abs((centres[:, None] - taken) / (2, 1)).max(axis=2).min(axis=1)
        outside = np.abs(centres - 0.5) > 0.5 - np.array([0.06, 0.03]) * style.scale()
        best = int(np.argmax(room - outside.any(axis=1)))
        taken, least = np.r_[taken, centres[[best]]], min(least, room[best])
        chosen.append(sides[best])
    return chosen, least


def _write_values(ax: Axes, points: Floats, sides: list[Any], table: Any) -> None:
    for point, side, alpha, xi in zip(points, sides, table["alpha"], table["xi"], strict=True):
        text = f"α = {number(alpha)}" + f"\nξ = {number(xi)}" * bool(xi > 0)
        ha, va = "left" if side[0] > 0 else "right", "bottom" if side[1] > 0 else "top"
        style.note(ax, text, point, 7 * style.scale() * side, ha=ha, va=va)
