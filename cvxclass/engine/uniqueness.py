"""The polytope of optimal multipliers: whether it is one point, and how far each can move.

All optimal multipliers give the same w. So they differ only on the rows that lie on the margin,
and only along linear dependences among those rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, qr, solve_triangular

from cvxclass.core.arrays import EPS, Floats, Indices, dense, first_equal_rows
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.model.svm import SVM, Point
from cvxclass.verify.svm import Assessment

#: The most distinct rows on the margin whose dependences are sought through their Gram matrix.
MAX_MARGIN_ROWS = 6_000
#: Rows closer to dependence than this leave their multipliers at the mercy of rounding.
WELL_DETERMINED = 3e-4
#: A range narrower than this, relative to the largest multiplier, is one value.
RESOLUTION = 1e-8


class Dependences(NamedTuple):
    """Equations A s = 0 that hold for exactly the changes s which keep w and Σ α y."""

    equations: Any
    #: The least relative distance of an independent row from the span of the others, estimated.
    separation: float


@dataclass(frozen=True)
class Face:
    """The rows on the margin, and the room below and above each one's y α.

    Lengths are in units of ``scale``. Duplicate rows share a ``group``, which moves as one.
    """

    problem: SVM
    rows: Indices
    group: Indices
    below: Floats
    above: Floats
    scale: float

    @classmethod
    def of(cls, problem: SVM, point: Point) -> "Face":
        found = Assessment(problem, point)
        broken = max(found.by_row.conditions[name][0].max() for name in ("margin", "slackness"))
        tight = np.abs(found.margin - 1) <= 8 * (found.error + max(broken, 0))
        rows = np.flatnonzero(tight | ~(found.by_row.zero | found.by_row.bounded))
        alpha, scale = point.alpha[rows], float(point.alpha.max()) or 1.0
        # Σ α is the same at every optimum, which bounds the multipliers of a hard margin too.
        room = np.maximum(np.minimum(problem.upper[rows], point.alpha.sum()) - alpha, 0)
        below, above = np.where(problem.y[rows] > 0, [alpha, room], [room, alpha]) / scale
        equal = first_equal_rows(problem.data.samples.inputs)[problem.data.rows[rows]]
        return cls(problem, rows, np.unique(equal, return_inverse=True)[1], below, above, scale)

    @property
    def distinct(self) -> Indices:
        """One row of each group."""
        return self.rows[np.unique(self.group, return_index=True)[1]]

    def total(self, values: Floats) -> Floats:
        """The sum over each group."""
        return np.bincount(self.group, values)

    def shared_out(self, down: Floats, up: Floats) -> tuple[Floats, Floats]:
        """How far each row can move down and up, given how far the sum of its group can."""
        others_up = self.total(self.above)[self.group] - self.above
        others_down = self.total(self.below)[self.group] - self.below
        down = np.minimum(self.below, down[self.group] + others_up)
        up = np.minimum(self.above, up[self.group] + others_down)
        return np.where(down > RESOLUTION, down, 0), np.where(up > RESOLUTION, up, 0)


def dependences(problem: SVM, rows: Indices) -> Dependences:
    """The linear dependences among some rows, affine ones if there is an intercept."""
    triangle, order, cutoff = _pivoted_factor(problem, rows)
    pivots = np.abs(np.diag(triangle))
    rank = int(np.count_nonzero(pivots > cutoff))
    if rank == 0:
        return Dependences(sp.csc_array((0, len(rows))), 1.0)
    lead = np.asfortranarray(np.triu(triangle[:rank, :rank]))
    shares = solve_triangular(lead, triangle[:rank, rank:])
    shares[np.abs(shares) < min(cutoff / pivots[rank - 1], 1e-7)] = 0
    equations = sp.hstack([sp.eye_array(rank), sp.csc_array(shares)], format="csc")
    # LAPACK estimates the 1-norm of the inverse, which is at least the 2-norm.
    inverse_norm = 1 / max(lapack.dpocon(lead, 1.0)[0], 1e-300)
    return Dependences(equations[:, np.argsort(order)], float(inverse_norm**-0.5))


def _pivoted_factor(problem: SVM, rows: Indices) -> tuple[Floats, Indices, float]:
    """R with R'R the scaled Gram matrix of the reordered rows, and the size of its noise."""
    space, m = problem.space, len(rows)
    if isinstance(space, FeatureSpace):
        Z = space.Z[rows]
        extent = dense(abs(Z).max(axis=0)).ravel()
        used = np.flatnonzero(extent)
        if m * len(used) * min(m, len(used)) <= 2e10 and m * len(used) <= 50_000_000:
            constant = np.full((1, m), float(problem.fit_intercept))
            columns = np.vstack([(dense(Z[:, used]) / extent[used]).T, constant])
            columns /= np.linalg.norm(columns, axis=0).max() or 1.0
            triangle, order = qr(columns, mode="r", pivoting=True)
            return triangle, order, 1e4 * EPS
    if m > MAX_MARGIN_ROWS:
        raise TooLarge(
            f"{m:,} distinct rows lie on the margin, past the limit of {MAX_MARGIN_ROWS:,} for "
            "finding their dependences. Use fewer rows."
        )
    gram = space.block(rows)
    gram = gram / (gram.diagonal().max() or 1.0) + problem.fit_intercept
    noise = 32 * EPS * np.sqrt(m)
    triangle, order, rank, _ = lapack.dpstrf(gram, tol=noise)
    return triangle[:rank], order - 1, float(np.sqrt(noise))


def alpha_is_unique(problem: SVM, point: Point) -> bool:
    """Whether an optimal point's multipliers are the only ones, and float64 determines them.

    Where rounding leaves it open, the answer is False.
    """
    face = Face.of(problem, point)
    if not len(face.rows):
        return True
    still = np.zeros(face.group.max() + 1)
    if np.any(face.shared_out(still, still)):
        return False
    below, above = face.total(face.below), face.total(face.above)
    try:
        equations, separation = dependences(problem, face.distinct)
        if separation < WELL_DETERMINED or equations.shape[0] == len(still):
            return separation >= WELL_DETERMINED
        free = np.minimum(below, above) > RESOLUTION
        if free.any():
            among_free, separation = dependences(problem, face.distinct[free])
            if among_free.shape[0] < free.sum() or separation < WELL_DETERMINED:
                return False
        # The free rows cannot move alone, so any move takes some row off its bound.
        inwards = np.where(free, 0, np.sign(above - below))
        return bool(inwards @ _furthest(inwards, equations, below, above) <= RESOLUTION)
    except (TooLarge, NotCertified):
        return False


class Ranges(NamedTuple):
    """The least and greatest optimal value of each multiplier."""

    low: Floats
    high: Floats
    on_margin: Indices


def alpha_ranges(problem: SVM, point: Point) -> Ranges:
    """Each multiplier's range over all optimal solutions, by linear programs."""
    face = Face.of(problem, point)
    low, high = point.alpha.copy(), point.alpha.copy()
    if not len(face.rows):
        return Ranges(low, high, face.rows)
    below, above = face.total(face.below), face.total(face.above)
    down, up = np.zeros((2, len(below)))
    if not problem.data.kernel.separates_distinct_points:
        equations = dependences(problem, face.distinct).equations
        for part in _linked(equations):
            block = sp.csr_array(equations[:, part])
            block = block[np.flatnonzero(np.diff(block.indptr))]
            down[part], up[part] = _extents(block, below[part], above[part])
    down, up = face.shared_out(down, up)
    less, more = face.scale * np.where(problem.y[face.rows] > 0, [down, up], [up, down])
    low[face.rows] -= less
    high[face.rows] += more
    low[(low < high) & (low <= RESOLUTION * face.scale)] = 0
    return Ranges(low, np.minimum(high, problem.upper), face.rows)


def _linked(equations: Any) -> list[Indices]:
    """The sets of unknowns that equations tie together, without those that one alone fixes."""
    from scipy.sparse.csgraph import connected_components

    rank = equations.shape[0]
    graph = sp.block_array([[None, equations], [equations.T, None]], format="csr")
    label = connected_components(graph, directed=False)[1]
    sizes, fixed = np.bincount(label[rank:]), np.bincount(label[:rank], minlength=label.max() + 1)
    return [np.flatnonzero(label[rank:] == k) for k in np.flatnonzero(sizes > fixed)]


def _extents(equations: Any, below: Floats, above: Floats) -> Floats:
    """How far down and up each unknown can go."""
    room, signs = np.array([below, above]), np.array([[-1.0], [1.0]])
    reached, settled = np.zeros(room.shape), room <= RESOLUTION

    def push(direction: Floats) -> int:
        np.maximum(reached, signs * _furthest(direction, equations, below, above), out=reached)
        arrived = ~settled & (reached >= room - RESOLUTION / 10)
        settled[arrived] = True
        return int(arrived.sum())

    # Most unknowns reach their own bounds, and one program can take many of them there at once.
    for side in (0, 1):
        while not settled[side].all() and push(signs[side] * ~settled[side]) > 1:
            pass
    for side, k in zip(*np.nonzero(~settled), strict=True):
        if not settled[side, k]:
            push(signs[side] * (np.arange(len(below)) == k))
    return reached


def _furthest(direction: Floats, equations: Any, below: Floats, above: Floats) -> Floats:
    """The allowed change that goes furthest in a direction."""
    from scipy.optimize import linprog

    exact = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    result = linprog(
        -direction,
        A_eq=equations,
        b_eq=np.zeros(equations.shape[0]),
        bounds=np.column_stack([-below, above]),
        method="highs-ds",
        options=exact | {"presolve": False},
    )
    if not result.success:
        raise NotCertified(
            f"The range of the multipliers could not be found ({result.message}). "
            "Scale the features."
        )
    return result.x
