"""From weights on the two classes' hulls to the plane between them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import lstsq

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.verify.render import outward
from cvxclass.verify.report import PRECISION_LIMIT


def plane_between(data: Data, values: Mapping[str, Any], cap: float) -> Hyperplane | Expansion:
    """The plane with normal Σ aᵢyᵢxᵢ that lies midway between the two levels."""
    c, space = data.y * values["a"], data.space
    if isinstance(space, KernelSpace):
        return space.expansion(c, -sum(hull_levels(data, space.times(c), cap)) / 2)
    near = data.centred()
    w = _normal(near, values)
    plane = space.from_coordinates(w, -sum(hull_levels(data, near.X @ w, cap)) / 2)
    return dataclasses.replace(plane, centre=near.origin)


def _normal(data: Data, values: Mapping[str, Any]) -> Floats:
    """w = Σ aᵢyᵢxᵢ, refined by least squares on yᵢ(xᵢ·w − level) = surplusᵢ − ξᵢ.

    That is stationarity in a. A feature of large scale would magnify the rounding of a in x·w.
    """
    w = data.X.T @ (data.y * values["a"])
    if "surplus" not in values:
        return w
    # Each row is measured from the heaviest of its class, which takes the level out.
    heaviest = np.array([np.where(data.labels == k, values["a"], -1).argmax() for k in (0, 1)])
    misfit = data.y * (values["surplus"] - values.get("xi", 0)) - data.X @ w
    misfit -= misfit[heaviest[data.labels]]
    if np.abs(misfit).max() <= 1e-9 * (w @ w):
        return w
    steps = dense(data.X - data.X[heaviest[data.labels]])
    lengths = np.linalg.norm(steps, axis=1)
    lengths[lengths == 0] = np.inf
    change = lstsq(steps / lengths[:, None], misfit / lengths)[0]
    # Certified weights put w this close to the optimum's. Others are taken as they are.
    return w + change if change @ change <= 4 * PRECISION_LIMIT * (w @ w) else w


def hull_levels(data: Data, f: Floats, cap: float) -> tuple[float, float]:
    """The value of f, given for each row, at which each class's capped weights have summed to 1.

    The positive class comes first. If the sum reaches 1 between two rows, their midpoint is used.
    """
    levels = []
    for sign in (1, -1):
        heights, weight = sign * f[data.y == sign], data.weight[data.y == sign]
        order = np.argsort(heights)
        ends = np.searchsorted(np.cumsum(cap * weight[order]), [1 - 1e-12, 1 + 1e-12])
        levels.append(sign * float(heights[order[np.minimum(ends, len(order) - 1)]].mean()))
    return levels[0], levels[1]


def lighter_class_weight(data: Data) -> float:
    """The least total weight of a class, which limits how far the hulls can be reduced."""
    return float(np.bincount(data.labels, data.weight).min())


def cap_remedy(data: Data, cap: float) -> str | None:
    """What to do if the capped weights of a class cannot add up to 1."""
    if cap >= (least := 1 / lighter_class_weight(data)):
        return None
    return f"Here cap must be at least {outward(least, '.6g')}, 1 over the smaller class's weight."


def level_slopes(data: Data, values: Mapping[str, Any]) -> Mapping[str, Floats | None]:
    """A move of the origin goes into the multipliers of the two sums."""
    w = data.X.T @ (data.y * values["a"]) if "a" in values else None
    return {"positive": w, "negative": None if w is None else -w}
