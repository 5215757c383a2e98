"""What the rounding of a kernel leaves open in a problem that is stated on its coordinates.

To first order, an error E in K changes f by Ec and the optimum by α′Ec, where c are the
coefficients of f and α the multipliers of its training values. Both are found from where the
coordinates stand in the conic form, so no name plays a part.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from cvxclass.core.arrays import EPS, Floats, Indices, squared_norms
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model.conic import Compiled, Pair

#: Two vectors are parallel if their projections, scaled to length 1, are this close.
PARALLEL = 1e-11


class Unknown(NamedTuple):
    """One column of a stated variable or multiplier."""

    value: Floats
    #: The coefficients of each entry, as a row: of A′ for a variable, and of A for a multiplier.
    lines: Any
    #: What multiplies those coefficients from the other side: z for a variable, or else x.
    partner: Floats
    #: How many coefficients each entry has, in A and P together.
    counts: Indices
    #: The diagonal of P that penalises it.
    curvature: Floats


def kernel_floor(compiled: Compiled, data: Data, pair: Pair) -> float:
    """How far the objective could move if the kernel were rounded otherwise."""
    space = data.joint_space
    if not isinstance(space, KernelSpace) and (data.linear or data.origin is None):
        return 0.0
    floor = 0.0
    for alpha, w, curvature in _weights_and_multipliers(compiled, data, pair):
        if not isinstance(space, KernelSpace):
            assert data.origin is not None
            # Monomials are rounded before they are centred. That moves f as an error in b would.
            w = data.X.T @ (data.y * alpha) if w is None else w
            floor += float(8 * EPS * np.abs(alpha).sum() * (np.abs(data.origin) @ np.abs(w)))
            continue
        alpha = np.pad(alpha, (0, len(space) - data.n))  # For any unlabelled rows.
        c = np.abs(alpha if w is None else space.coefficients(w))
        alpha = np.abs(alpha) if alpha.any() else c
        # Rows too close to tell apart cancel in w, but their coefficients would be α / curvature.
        floor += max(_product(space, alpha, c), _product(space, alpha, alpha / curvature))
    return floor


def lost_in_factor(data: Data) -> float:
    """The most of a row's squared length that its coordinates leave out, beyond its rounding."""
    if not isinstance(space := data.joint_space, KernelSpace):
        return 0.0
    rounding = 64 * (EPS * space.diagonal + space.entry_error)
    return float((_left_out(space) - rounding).max(initial=0))


def _weights_and_multipliers(
    compiled: Compiled, data: Data, pair: Pair
) -> list[tuple[Floats, Floats | None, float]]:
    """α, w and the least curvature in w, for each score that the problem computes.

    An unknown is a w if its coefficients are the rows' coordinates. In a problem without one, the
    rows' own unknown stands for α and c alike.
    """
    unknowns = list(_unknowns(compiled, pair, {data.n, data.d}))
    found: list[tuple[Floats, Floats | None, float]] = []
    for unknown in (u for u in unknowns if len(u.value) == data.d):
        if (alpha := _multipliers_of_scores(unknown, data.X)) is not None:
            least = unknown.curvature[unknown.curvature > 0].min(initial=np.inf)
            found.append((alpha, unknown.value, least))
    if found:
        return found
    # An unknown with fewer coefficients than the coordinates have, or only one, cannot hold them.
    by_row, by_column = (np.maximum((data.X != 0).sum(axis=axis), 2) for axis in (1, 0))
    for value, _, _, counts, _ in unknowns:
        if len(value) == data.n and np.all(counts >= by_row):
            found.append((value, None, np.inf))
        elif len(value) == data.d and np.all(counts >= by_column):
            found.append((np.zeros(data.n), value, np.inf))
    return found


def _unknowns(compiled: Compiled, pair: Pair, lengths: set[int]) -> Iterator[Unknown]:
    """The columns of those variables and multipliers whose first axis has one of these lengths."""
    conic, (x, z) = compiled.conic, pair
    columns, squares = conic.by_rows.T.tocsr(), np.diff(conic.curvatures.tocsr().indptr)
    for places in compiled.columns.values():
        if places.ndim and len(places) in lengths - {0}:
            for at in places.reshape(len(places), -1).T:
                lines = columns[at].multiply((at >= 0)[:, None]).tocsr()
                counts = np.diff(lines.indptr) + squares[at]
                yield Unknown(np.where(at >= 0, x[at], 0), lines, z, counts, conic.diagonal[at])
    for name, rows in compiled.rows.items():
        shape, unpack = compiled.multiplier_layout(name)
        if shape and unpack is None and shape[0] in lengths - {0}:
            for at in np.arange(rows.start, rows.stop).reshape(-1, shape[0]):
                lines = conic.by_rows[at]
                yield Unknown(z[at], lines, x, np.diff(lines.indptr), conic.diagonal)


def _multipliers_of_scores(w: Unknown, X: Any) -> Floats | None:
    """For each row x, the summed size of what multiplies x·w; None if no score x·w occurs."""
    # Parallel vectors have parallel projections, and others almost never do in four dimensions.
    basis = np.cos(np.sqrt([2, 3, 5, 7]) * np.arange(1.0, X.shape[1] + 1)[:, None] ** 2)
    ours, theirs = X @ basis, w.lines.T @ basis
    our_size, their_size = (np.linalg.norm(part, axis=1) for part in (ours, theirs))
    rows, lines = np.flatnonzero(our_size), np.flatnonzero(their_size)
    units = ours[rows] / our_size[rows, None]
    distance, nearest = KDTree(np.vstack([units, -units])).query(
        theirs[lines] / their_size[lines, None], distance_upper_bound=PARALLEL
    )
    lines, nearest = lines[distance < np.inf], nearest[distance < np.inf]
    # The first pivot has one coordinate, so a mere bound on an entry is parallel to it.
    if np.bincount(w.lines.indices)[lines].max(initial=0) < min(2, (X != 0).sum(axis=1).max()):
        return None
    rows = np.tile(rows, 2)[nearest]
    sizes = np.abs(w.partner[lines]) * their_size[lines] / our_size[rows]
    return np.bincount(rows, sizes, minlength=X.shape[0])


def _left_out(space: KernelSpace) -> Floats:
    return np.maximum(space.diagonal - squared_norms(space.coordinates()), 0)


def _product(space: KernelSpace, left: Floats, right: Floats) -> float:
    """The error to expect in left′ K right, from the entries and from the factor's cut-off."""
    length = np.sqrt(space.diagonal)
    summed = 4 * EPS * (left @ length) * (right @ length)
    # The errors of the entries are independent, so they add in squares.
    entries = EPS * (left @ (length * space.error_growth)) * np.linalg.norm(right * length)
    dropped = np.sqrt(_left_out(space))
    cut_off = (left @ dropped) * (right @ dropped)
    return float(summed + entries + cut_off + space.entry_error * left.sum() * right.sum())
