"""The value of a parameter at which a curve of unit vectors passes nearest to a target.

The search is on the logarithm of the value. A path of classifiers zigzags and has flat stretches,
so the distance has many local minima. Each interval is rated by how far its chord misses the
target, in lengths of the chord, and the best is split where the chord comes nearest, as in regula
falsi. When none is promising, the range grows, or the edge of the valid values is sought.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats

#: How many powers of ten are tried on each side of the start.
DECADES = 7
#: The distance between unit vectors that ends the search.
FOUND = 1e-10
#: The curve may stray by its chord's length, and over a tenth of a decade by this many more.
STRAY = 3.0
#: The edge of the valid values is located to this many decades.
EDGE = 1e-3
#: A chord is a jump if it spans fewer decades than ``JUMP``, at more than ``STEEP`` per decade.
JUMP, STEEP = 1e-7, 20.0

#: The vector at 10ˣ times the start; None where there is no solution, or zero.
Curve = Callable[[float], Floats | None]
CurveSamples = dict[float, Floats | None]
#: A rating, of which less is better and more than 1 is hopeless, and the x to try.
Trial = tuple[float, float]


def nearest(curve: Curve, target: Floats, trials: int) -> tuple[float, ...]:
    """The best x; or the two sides of a jump that passes over the target; or none at all."""
    points, x, distances = CurveSamples(), 0.0, dict[tuple[float, ...], float]()
    for _ in range(trials):
        if (v := points.setdefault(x, curve(x))) is not None:
            distances[x,] = float(np.linalg.norm(v - target))
        chords = list(_chords(points, target))
        # A split at the middle now and then keeps one end from standing still.
        inside = (c.trial(len(points) % 3 == 0) for c in chords if not c.is_jump)
        found = (t for t in (*inside, *_at_edges(points), *_beyond(points)) if t[1] not in points)
        rating, following = min(found, default=(math.inf, x))
        if distances.get((x,), 1) <= FOUND:
            return (x,)
        for c in chords:
            # Unit vectors lie on an arc, which a chord misses by an eighth of its squared length.
            if c.is_jump and 0 < c.share < 1 and c.miss <= c.length**2 / 4 + JUMP:
                return c.low, c.high
        if rating > 1:
            break
        x = following
    return min(distances, key=distances.__getitem__, default=())


class _Chord(NamedTuple):
    """It misses the target by ``miss``, at that ``share`` of the way from low to high."""

    low: float
    high: float
    length: float
    miss: float
    share: float

    @property
    def is_steep(self) -> bool:
        return self.length > STEEP * (self.high - self.low)

    @property
    def is_jump(self) -> bool:
        return self.high - self.low < JUMP and self.is_steep

    def trial(self, bisect: bool) -> Trial:
        width = self.high - self.low
        rating = self.miss / (self.length * (1 + STRAY * min(1, 10 * width) ** 0.5))
        # Of the chords that could reach the target, those that are near it come first.
        rating *= min(1, 10 * self.miss) if rating <= 1 else 1
        straight = self.miss < self.length / 10 and 0 < self.share < 1
        if straight and self.is_steep:
            return min(rating, 0.1), self.low + width / 2
        return rating, self.low + width * (self.share if straight and not bisect else 0.5)


def _chords(points: CurveSamples, target: Floats) -> Iterator[_Chord]:
    for low, high in pairwise(sorted(points)):
        u, v = points[low], points[high]
        if u is None or v is None or not (u.any() and v.any()):
            continue
        if (length := float(np.linalg.norm(v - u))) > FOUND:
            share = float(np.clip(np.vdot(target - u, v - u) / length**2, 0, 1))
            miss = float(np.linalg.norm(u + share * (v - u) - target))
            yield _Chord(low, high, length, miss, share)


def _at_edges(points: CurveSamples) -> Iterator[Trial]:
    kinds = {x: 0 if v is None else 1 + bool(v.any()) for x, v in points.items()}
    for low, high in pairwise(sorted(points)):
        if kinds[low] != kinds[high]:
            yield math.sqrt(EDGE / (high - low)), (low + high) / 2


def _beyond(points: CurveSamples) -> Iterator[Trial]:
    for x in min(points) - 1, max(points) + 1:
        yield (abs(x) / DECADES) ** 1.5, x
