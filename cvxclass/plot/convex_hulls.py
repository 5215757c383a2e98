"""The dual picture: the nearest points of two convex hulls."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from cvxclass.core.arrays import Floats
from cvxclass.formulations.variants.geometry import NearestPoints
from cvxclass.plot import style
from cvxclass.plot.labels import class_keys, label
from cvxclass.plot.solved import ACROSS_W, Solved
from cvxclass.plot.words import number


def hulls(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each class's convex hull, its reduced hull, and their nearest points u and v.

    With A = Σα, the weights 2α/A give u and v, and w = (A/2)(u − v). A soft margin caps each weight
    at 2C/A, which shrinks the hulls; its boundary need not bisect u and v. More than two features,
    or a kernel's feature space, are projected on a plane that contains w.

    Parameters
    ----------
    solution
        A ``Solution`` of the standard SVM with an intercept, or of ``NearestPoints``.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solution = cc.HardMarginPrimal().solve([[0, 0], [0, 2], [3, 1]], [-1, -1, 1])
    >>> cc.plot.hulls(solution).get_title().splitlines()[1]
    '‖u − v‖ = 3'
    """
    form = getattr(solution, "formulation", None)
    nearest = getattr(type(form), "state", None) is NearestPoints.state
    solved = Solved.of(solution, "hulls", standard=not nearest)
    weights, caps, distance = _weights(solved)
    labels = solved.data.labels
    ax, points, titles, title = style.axes(ax), solved.features, None, solved.title
    d = points.shape[1] if points is not None and solved.data.linear else None
    if points is not None and d:
        points, titles = points @ np.eye(d, 2), [*solved.feature_titles, ""]
    else:
        points = np.c_[solved.f / (solved.norm or 1), solved.across]
    keys = class_keys(solved.data.classes.tolist(), signed=True)
    reduced = bool(caps.min() < 1)
    for k in (0, 1):
        _draw_hull(ax, points[labels == k], caps[labels == k] if reduced else None, k, d == 1)
    keys.append(style.key("convex hull", color=style.GREY, linestyle=":" if reduced else "-"))
    v, u = (weights[labels == k] @ points[labels == k] for k in (0, 1))
    facts = f"‖u − v‖ = {number(distance, 4)}"
    if reduced:
        shade = style.tint(style.GREY, 0.27)
        keys.append(Patch(facecolor=shade, edgecolor=style.GREY, label="reduced hull"))
        facts += f", weights at most {number((caps / solved.data.weight).max())}"
    style.frame(ax, points, true_angles=d == 2)
    if d == 1:
        ax.set_yticks([])
    elif d and ax.get_aspect() == "auto":
        facts += f"\n{style.STRETCHED}"
    keys += _draw_nearest(ax, u, v)
    # Hulls that meet give no direction.
    if solved.norm and (np.abs(u - v) > 1e-7 * style.extent(ax)).any():
        normal = solved.w @ np.eye(d, 2) / solved.norm if d else np.array([1.0, 0.0])
        on_it = points[0] - solved.f[0] / solved.norm * normal
        along = np.array([-normal[1], normal[0]]) * style.extent(ax).max()
        look = style.sized(color=style.ink(), linewidth=1, label="boundary, f = 0")
        keys.append(ax.axline(tuple(on_it), tuple(on_it + along), **look))
    if titles is None:
        facts += f"\n{solved.projected}"
        titles = ["signed distance from the boundary", ACROSS_W]
    return label(ax, f"{title}\n{facts}", titles[0], titles[1], keys[:2], keys[2:-2], keys[-2:])


def _weights(solved: Solved) -> tuple[Floats, Floats, float]:
    """Each row's weight in u or v, the cap on that weight, and the distance between u and v."""
    form: Any = solved.solution.formulation
    data = solved.data
    if solved.table is None:
        return solved.solution["a"][data.rows], form.cap * data.weight, solved.norm
    if not form.fit_intercept:
        raise ValueError("Only an SVM with an intercept has two hulls. Use fit_intercept=True.")
    totals = np.bincount(data.labels, alpha := solved.column("alpha"))
    if totals.min() <= 0:
        raise ValueError("A class has no positive multiplier. Pass a certified solution.")
    own = totals[data.labels]
    return alpha / own, solved.column("C") / own, solved.norm / totals.mean()


def reduced_hull(points: Floats, caps: Floats) -> Floats:
    """The corners, anticlockwise, of the weighted means whose weights are within the caps."""
    # Directions are spread evenly over the cloud as it is drawn, whatever the two units are.
    scaled = (points - points.mean(axis=0)) / np.where((s := np.ptp(points, axis=0)) > 0, s, 1)
    most = min(len(points), int(np.ceil(1 / caps.min())) + 1)
    corners = []
    for angle in np.linspace(0, 2 * np.pi, 720 if len(points) < 2000 else 180, endpoint=False):
        behind = scaled @ (-np.cos(angle), -np.sin(angle))
        order = np.argpartition(behind, most - 1)[:most]
        order = order[np.argsort(behind[order])]
        # The farthest mean in a direction gives the farthest rows all the weight they can take.
        weights = np.diff(np.minimum(caps[order].cumsum(), 1), prepend=0)
        corners.append(weights @ points[order])
    found = np.array(corners)
    return found[np.r_[True, np.diff(found, axis=0).any(axis=1)]]


def _draw_hull(ax: Axes, points: Floats, caps: Floats | None, k: int, on_a_line: bool) -> None:
    shade, whole = style.colour(k), reduced_hull(points, np.ones(len(points)))
    inner = whole if caps is None else reduced_hull(points, caps)
    if on_a_line:
        # Intervals would hide each other, so one class gets a bar above the line and one below.
        height = 0.4 * (2 * k - 1)
        whole, inner = (
            np.c_[np.repeat([hull[:, 0].min(), hull[:, 0].max()], 2), [0, height, height, 0]]
            for hull in (whole, inner)
        )
        points = points + np.array([0, height / 2])
    if caps is not None:
        ax.fill(*whole.T, fill=False, edgecolor=shade, **style.sized(linestyle=":", linewidth=1.3))
    look = style.sized(facecolor=(shade, 0.25), edgecolor=shade, linewidth=1.6, zorder=3.5)
    ax.fill(*inner.T, **look)
    area = 0.6 * style.mark_area(2 * len(points))
    style.scatter(ax, points, s=area, linewidths=0, **style.marks(k))


def _draw_nearest(ax: Axes, u: Floats, v: Floats) -> list[Artist]:
    away = u - v if (u != v).any() else np.array([1.0, 0.0])
    style.letter(ax, "u", u, away)
    style.letter(ax, "v", v, -away)
    look = {"color": style.ink(), "markerfacecolor": style.paper(), "label": "nearest points"}
    return style.plot(ax, *np.c_[u, v], "o-", linewidth=2, zorder=6, **look)
