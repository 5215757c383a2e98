"""Every labelling of a few points, and which of them a classifier achieves."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from cvxclass.core.arrays import as_matrix, dense
from cvxclass.core.errors import NotSeparable, TooLarge
from cvxclass.formulations.standard import HardMarginPrimal
from cvxclass.kernels.supplied import as_kernel
from cvxclass.plot import style
from cvxclass.plot.labels import class_keys, label
from cvxclass.plot.words import name_of

#: The most points, whose 32 labellings still have room.
MAX_POINTS = 5
#: The distance between the corners of two neighbouring panels, each of side 1.
PITCH = 1.08


def shattering(X: Any, kernel: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw all 2^N labellings of up to five points, each with its hard margin's boundary.

    A labelling that no boundary achieves is hatched. ``cc.theory.shatter`` gives the proof.

    Parameters
    ----------
    X
        The points, of two features.
    kernel
        A kernel or a function k(A, B). By default, linear.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> cc.plot.shattering([[0, 0], [0, 1], [1, 0], [1, 1]]).get_title()
    'Not shattered: 14 of 16 labellings, linear kernel'
    """
    points, kernel = dense(as_matrix(X)), as_kernel(kernel)
    n, d = points.shape
    if d != 2:
        raise ValueError(f"shattering shows two features, not {d:,}. Use cc.theory.shatter.")
    if n > MAX_POINTS:
        raise TooLarge(
            f"{n:,} points are past the {MAX_POINTS} whose labellings fit in a figure. Use "
            "cc.theory.shatter."
        )
    low, high = np.array([style.limits(column, 0.35) for column in points.T]).T
    mesh = np.stack(np.meshgrid(*[np.linspace(0, 1, 41)] * 2), axis=-1)
    labellings = np.array(list(product((-1, 1), repeat=n)))
    inputs = low + mesh.reshape(-1, 2) * (high - low)
    # Negating a labelling negates f, and the second half of the list is the first negated.
    values = [_decision(kernel, points, y, inputs) for y in labellings[: 2 ** (n - 1)]]
    values += [None if f is None else -f for f in reversed(values)]
    ax, columns = style.axes(ax), min(2**n, 4 if n < 4 else 6 if n == 4 else 8)
    failed = style.sized(facecolor="none", edgecolor=style.RED, linewidth=1.6, hatch="//")
    for k, (y, f) in enumerate(zip(labellings, values, strict=True)):
        corner = PITCH * np.array([k % columns, -(k // columns)])
        look = style.sized(fill=False, edgecolor=style.GREY, linewidth=0.6)
        ax.add_patch(Rectangle(tuple(corner), 1, 1, **(failed if f is None else look)))
        if f is not None:
            grid, f, bound = mesh + corner, f.reshape(mesh.shape[:2]), np.abs(f).max() + 1
            shades = [style.tint(style.colour(side), 0.17) for side in (0, 1)]
            ax.contourf(grid[..., 0], grid[..., 1], f, [-bound, 0, bound], colors=shades, zorder=0)
            style.contour(ax, grid, f, 0, color=style.ink(), linewidth=1.2)
        spots, edges = corner + (points - low) / (high - low), style.ink()
        style.scatter_classes(ax, spots, y > 0, 280 / columns, edgecolors=edges, linewidths=0.5)
    ax.set(xlim=(-0.04, PITCH * columns - 0.04), ylim=(corner[1] - 0.04, 1.04), aspect="equal")
    ax.set_axis_off()
    count, keys = sum(f is not None for f in values), class_keys([-1, 1], signed=True)
    keys += [Patch(label="no boundary exists", **failed)] * (count < 2**n)
    verdict = "Shattered" if count == 2**n else "Not shattered"
    title = f"{verdict}: {count} of {2**n} labellings, {name_of(kernel)}"
    return label(ax, title, "", "", keys, beside=False)


def _decision(kernel: Any, points: Any, y: Any, inputs: Any) -> Any:
    """The hard margin's f at the inputs, or None if there is none."""
    if (y == y[0]).all():
        return np.full(len(inputs), float(y[0]))
    try:
        solution = HardMarginPrimal(kernel).solve(points, y, solver="native", progress=False)
    except NotSeparable:
        return None
    return solution.decision_function(inputs)
