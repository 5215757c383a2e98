"""The points that a sequence of clicks, resets and undos leaves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.explorer.samples import SETS, LabelledPoints

#: A click this near to a point is on it.
CLICK_RADIUS = 0.16
#: With more points, CVXPY could not keep up with the slider.
MAX_POINTS = 300


def replay(edits: Sequence[Mapping[str, Any]]) -> tuple[str, LabelledPoints]:
    """The name of the sample, and its points, after these edits.

    An edit is ``{"load": name}``, ``{"undo": True}`` or ``{"spot": x, "label": y, "seen": k}``.
    The last is a click on the picture of the first k edits, and acts on what that picture showed.
    """
    first = next(iter(SETS))
    history = [(first, SETS[first]())]
    after, loaded = [history[0][1]], 0
    for count, edit in enumerate(edits, 1):
        name, points = history[-1]
        if "load" in edit:
            history.append((edit["load"], SETS[edit["load"]]()))
            loaded = count
        elif "undo" in edit:
            history = history[:-1] or history
            loaded = loaded if history[-1][0] == name else count
        elif edit["seen"] >= loaded:
            changed = _clicked(points, after[edit["seen"]], np.array(edit["spot"]), edit["label"])
            history += [(name, changed)] * (changed is not points)
        after.append(history[-1][1])
    return history[-1]


def _clicked(
    points: LabelledPoints, seen: LabelledPoints, spot: Floats, label: int
) -> LabelledPoints:
    """Remove the point that was seen at this spot, or else add one. Neither happens twice."""
    if (row := _row_at(seen, spot, CLICK_RADIUS)) is not None:
        if (row := _row_at(points, seen.X[row], 0)) is None:
            return points
        return LabelledPoints(np.delete(points.X, row, axis=0), np.delete(points.y, row))
    if len(points.y) >= MAX_POINTS or _row_at(points, spot, CLICK_RADIUS) is not None:
        return points
    return LabelledPoints(np.vstack([points.X, np.round(spot, 2)]), np.append(points.y, label))


def _row_at(points: LabelledPoints, spot: Floats, radius: float) -> int | None:
    distances = np.linalg.norm(points.X - spot, axis=1)
    return int(distances.argmin()) if (distances <= radius).any() else None
