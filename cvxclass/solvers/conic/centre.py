"""A change of variables that takes the features' offsets into b, and keeps the problem."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.verify.conic_form import Compiled, Conic, Pair


class Frame(NamedTuple):
    """A conic form in variables u, with x = ``change`` u. The multipliers stay the same."""

    conic: Conic
    change: Any = None

    def restore(self, pair: Pair) -> Pair:
        return pair if self.change is None else Pair(self.change @ pair.x, pair.z)


def through_intercept(compiled: Compiled, origin: Any) -> Frame | None:
    """The problem in w and b + origin·w, if it has a w and a b that could go with the origin."""
    conic, w, b = compiled.conic, compiled.columns.get("w"), compiled.columns.get("b")
    if w is None or b is None or w.shape[:1] != origin.shape or w.size != len(w) * b.size:
        return None
    far = np.flatnonzero(origin)
    parts = w.reshape(len(w), -1)[far], b.reshape(1, -1), origin[far, None]
    columns, rows, centre = np.broadcast_arrays(*parts)
    present, size = (columns >= 0) & (rows >= 0), len(conic.q)
    shift = sp.csc_array((centre[present], (rows[present], columns[present])), (size, size))
    T = sp.eye_array(size, format="csc") - shift
    P, A = sp.csc_array(T.T @ conic.P @ T), sp.csc_array(conic.A @ T)
    return Frame(Conic(P, conic.q @ T, conic.r, A.sorted_indices(), conic.b, conic.cones), T)
