"""Products with K for Newton's method: stored if that fits and pays, in float32 if that is safe.

A step needs only a few digits of K Δc. The scores K c need all, so they are one float64 product at
a nearby c₀, plus K (c − c₀).
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.spaces import FeatureSpace, Space
from cvxclass.kernels.standard import FAR, RBF
from cvxclass.kernels.supplied import Precomputed

#: Multiplications that a matrix product does in a nanosecond, roughly.
RATE = 20
#: With fewer rows, float32 saves less than its float64 product costs.
SINGLE_ROWS = 1_000
#: How far c may be from c₀, relative to its length. Float32's error shrinks by this factor.
NEARBY = 0.03


class Gram:
    """K on a space, within some megabytes. ``single`` allows float32."""

    def __init__(self, space: Space, megabytes: float, single: bool) -> None:
        n, points, explicit = len(space), space.points, isinstance(space, FeatureSpace)
        single = single and n > SINGLE_ROWS and type(space.kernel) is RBF
        self.single = single and points.norms.mean() < FAR
        self.space = self.quick = space
        self.entries, share = megabytes * 2**20 / 8, 0.5 if self.single else 1.0
        if self.single:
            points = points.single()
            self.quick = Space(space.kernel, points, ())
        fits = share * n * n <= self.entries and not (explicit and n > 4 * points.width)
        if fits and not space.tabular:
            table = Precomputed().place(space.kernel.matrix(points, points))
            self.quick = Space(Precomputed(), table, ())
            self.space = space if self.single else self.quick
        each = 1 / 8 if self.quick.tabular else 2 + points.width / RATE
        #: The nanoseconds that one product takes, roughly.
        self.cost = (
            2 * n * points.width if self.quick is space and explicit else share * each * n**2
        )
        self._anchor = np.zeros(n), np.zeros(n)
        self.kept = kept if (kept := getattr(space, "kept", None)) is not None else {}

    def times(self, c: Floats, rows: Indices | None = None) -> Floats:
        """K c on all rows or some, to the digits that a step needs."""
        if not self.single:
            return self.quick.times(c, rows)
        scale = np.abs(c).max() + 1e-300
        return scale * self.quick.times((c / scale).astype(np.float32), rows).astype(float)

    def scores(self, c: Floats) -> Floats:
        """K c, to nearly all digits."""
        origin, scores = self._anchor
        if self.single and np.linalg.norm(c - origin) <= NEARBY * np.linalg.norm(c):
            return scores + self.times(c - origin)
        self._anchor = c, self.space.times(c)
        return self._anchor[1]

    @property
    def nystrom(self) -> tuple[Floats, Floats]:
        """L with L L′ ≈ K, from evenly spread rows; and the part of K's diagonal that it misses."""
        if "nystrom" not in self.kept:
            self.kept["nystrom"] = self._nystrom()
        return self.kept["nystrom"]

    def _nystrom(self) -> tuple[Floats, Floats]:
        space, n = self.space, len(self.space)
        # Using it costs a Newton step about one product with K.
        rank = int(min(n / 2, np.sqrt(2 * RATE * self.cost / n), self.entries / (2 * n))) + 1
        inner = space.block(rows := np.arange(rank) * n // rank)
        R, order, rank, _ = lapack.dpstrf(inner, tol=1e-10 * inner.diagonal().max())
        if not rank:
            return np.zeros((n, 1)), space.diagonal
        columns = space.kernel.matrix(space.points, space.points[rows[order[:rank] - 1]])
        L = solve_triangular(R[:rank, :rank], columns.T, trans="T", check_finite=False).T
        return L, np.maximum(space.diagonal - np.einsum("ij,ij->i", L, L), 0)
