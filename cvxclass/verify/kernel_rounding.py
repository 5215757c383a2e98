"""What the rounding of a kernel leaves open in a problem that is stated on its coordinates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats, squared_norms
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.verify.conic_form import Compiled, Pair


def kernel_floor(compiled: Compiled, data: Data, values: Mapping[str, Any], pair: Pair) -> float:
    """How far the objective could move if the kernel were rounded otherwise."""
    if isinstance(data.space, KernelSpace):
        return _of_gram(compiled, data, data.space, values)
    if data.linear or data.origin is None:
        return 0.0
    # Monomials are rounded before they are centred. That moves f as an error in b would.
    conic, w = compiled.conic, values.get("w")
    if w is None:
        pull, w = np.abs(values["a"]).sum(), data.X.T @ (data.y * values["a"])
    elif "b" in compiled.columns:
        pull = conic.column_terms(pair)[compiled.columns["b"]].sum()
    else:
        pull = conic.row_terms(pair.x)[compiled.rows["b"]].sum()
    return float(8 * EPS * pull * np.max(np.abs(data.origin) @ np.abs(w)))


def lost_in_factor(data: Data) -> float:
    """The most of a row's squared length that its coordinates leave out, beyond its rounding."""
    if not isinstance(space := data.space, KernelSpace):
        return 0.0
    rounding = 64 * (EPS * space.diagonal + space.entry_error)
    return float((_left_out(space) - rounding).max(initial=0))


def _left_out(space: KernelSpace) -> Floats:
    return np.maximum(space.diagonal - squared_norms(space.coordinates()), 0)


def _of_gram(
    compiled: Compiled, data: Data, space: KernelSpace, values: Mapping[str, Any]
) -> float:
    """An error E in K changes f by Ec, and the objective by α′Ec.

    Here c are the coefficients of f, and α the margin multipliers. In a problem without w, the
    rows' own variable stands for both.
    """

    def per_row(array: Any) -> Any:
        return np.abs(array).reshape(data.n, -1).sum(axis=1)

    named = (values[name] for name in ("alpha", "a", "c") if name in values)
    alpha = next((per_row(v) for v in named if np.shape(v)[:1] == (data.n,)), None)
    if np.shape(values.get("w", 0))[:1] != (data.d,):
        return 0.0 if alpha is None else _product(space, alpha, alpha)
    c = per_row(space.coefficients(values["w"]))
    if alpha is None:
        return _product(space, c, c)
    # Rows too close to tell apart cancel in w, but their coefficients would be α over its penalty.
    curvature = compiled.conic.diagonal
    curvature = curvature[compiled.columns["w"]] if "w" in compiled.columns else curvature
    hidden = alpha / curvature[curvature > 0].min(initial=np.inf)
    return max(_product(space, alpha, c), _product(space, alpha, hidden))


def _product(space: KernelSpace, left: Floats, right: Floats) -> float:
    """The error to expect in left′ K right, from the entries and from the factor's cut-off."""
    length = np.sqrt(space.diagonal)
    summed = 4 * EPS * (left @ length) * (right @ length)
    # The errors of the entries are independent, so they add in squares.
    entries = EPS * (left @ (length * space.error_growth)) * np.linalg.norm(right * length)
    dropped = np.sqrt(_left_out(space))
    cut_off = (left @ dropped) * (right @ dropped)
    return float(summed + entries + cut_off + space.entry_error * left.sum() * right.sum())
