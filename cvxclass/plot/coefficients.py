"""The objective and the coefficients of a sweep, against its parameter."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cvxclass.analysis.sweep import Sweep
from cvxclass.core.parameters import is_number
from cvxclass.plot import labels, style, words

#: How many coefficients get a colour and a name, and how many more are drawn in grey.
NAMED, MAX_LINES = 6, 200


def sweep(solutions: Sweep, *, ax: Axes | None = None) -> Axes:
    """Draw the coefficients on the left axis and the objective on the right.

    The coefficients are w, or with a kernel c. The six largest are named, and at most 200 drawn.

    Parameters
    ----------
    solutions
        What ``cc.sweep`` returned.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> solutions = cc.sweep(cc.L1SVM(), [[-1], [1]], [-1, 1], C=[1, 2, 4])
    >>> sweep(solutions).get_title()
    'L1SVM at 3 values of C'
    """
    if not isinstance(solutions, Sweep) or not len(solutions):
        raise ValueError(f"sweep draws the solutions that cc.sweep returns, not {solutions!r}.")
    ax, (names, values) = style.axes(ax), solutions.coefficients
    x = _positions(ax, solutions.values)
    order, keys = np.argsort(x, kind="stable"), list[Artist]()
    largest = np.argsort(-np.abs(values).max(axis=0), kind="stable")[:MAX_LINES]
    x, values = x[order], values[order]
    if len(rest := largest[NAMED:]):
        style.plot(ax, x, values[:, rest], color=style.tint(style.GREY, 0.45), linewidth=0.8)
    named = np.sort(largest[:NAMED])
    for k, name in enumerate(words.distinct(names[j] for j in named)):
        look = style.marks(k) | {"markersize": 3.5, "linewidth": 1.2}
        keys += style.plot(ax, x, values[:, named[k]], label=name, **look)
    if len(rest):
        keys.append(style.key(f"{len(rest):,} more", color=style.tint(style.GREY, 0.45)))
    right: Any = ax.twinx() if names else ax
    objectives = np.array([solution.objective for solution in solutions])[order]
    look = {"color": style.ink(), "linewidth": 1.8}
    keys += style.plot(right, x, objectives, ".--", label="objective", **look)
    if objectives.min() > 0 and objectives.max() > 50 * objectives.min():
        right.set_yscale("log")
    right.set_ylabel("objective (dashed)", **style.AS_TEXT)
    count = f"{len(x):,} value{'s' * (len(x) != 1)}"
    title = f"{type(solutions[0].formulation).__name__} at {count} of {solutions.parameter}"
    shown = f"coefficients {names[0][0]}" if names else "objective"
    return labels.label(ax, title, solutions.parameter, shown, keys)


def _positions(ax: Axes, values: tuple[Any, ...]) -> Any:
    """Numbers stand at their value, on the scale that spreads them best; anything else in order."""
    if not all(is_number(value) and np.isfinite(value) for value in values):
        names = [v if isinstance(v, str | float | int) else words.name_of(v) for v in values]
        ax.set_xticks(range(len(values)), words.distinct(names), **style.AS_TEXT)
        return np.arange(len(values))
    x = np.array(values, float)
    if x.min() > 0 and x.max() > 5 * x.min() and np.median(x) < (x.min() + x.max()) / 3:
        ax.set_xscale("log")
    return x
