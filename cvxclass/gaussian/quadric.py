"""The name of a quadric Σ aᵢzᵢ² + w·z + c = 0, from the signs of its canonical form."""

from typing import NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats

#: In whitened coordinates, a coefficient below this share of the others is rounding.
ZERO = 1e-9


class Quadric(NamedTuple):
    """The surface x'Ax + w·x + w0 = 0 on which two posteriors are equal.

    ``name`` is its kind, such as ``"ellipse"``, ``"hyperbola"`` or ``"parabola"``. It is
    ``"empty"`` if the posteriors never cross, so that one class is chosen everywhere.
    """

    A: Floats
    w: Floats
    w0: float
    name: str


def flat_name(d: int) -> str:
    """What w·x + b = 0 is called in d dimensions."""
    return {1: "point", 2: "line", 3: "plane"}.get(d, "hyperplane")


def quadric_name(a: Floats, w: Floats, c: float, d: int, isotropic: bool) -> str:
    """The kind of surface in d dimensions. ``isotropic`` says that A is a multiple of I."""
    squared, flat = np.abs(a) > ZERO, flat_name(d)
    rank, definite = int(squared.sum()), abs(np.sign(a[squared]).sum()) == squared.sum()
    if (np.abs(w[~squared]) > ZERO * (1 + np.abs(w).max(initial=0))).any():
        if not rank:
            return flat
        kind = "elliptic paraboloid" if definite else "hyperbolic paraboloid"
        return _extruded("parabola" if rank == 1 else kind, rank + 1, d)
    # Completing the squares leaves Σ aᵢuᵢ² = level.
    terms = np.append(w[squared] ** 2 / (4 * a[squared]), -c)
    level = terms.sum() if abs(terms.sum()) > ZERO * (1 + np.abs(terms).sum()) else 0.0
    agreeing = int((a[squared] * level > 0).sum())
    if definite and not agreeing:
        return "empty"
    if rank == 1:
        return f"pair of {'parallel ' * (d > 1)}{flat}s"
    if not level:
        return f"pair of crossing {flat}s" if rank == 2 else _extruded("cone", rank, d)
    if definite:
        names = ("circle", "sphere") if isotropic else ("ellipse", "ellipsoid")
        return _extruded(names[rank > 2], rank, d)
    sheets = "two sheets" if agreeing == 1 else "one sheet"
    return _extruded("hyperbola" if rank == 2 else f"hyperboloid of {sheets}", rank, d)


def _extruded(name: str, used: int, d: int) -> str:
    """The name of a surface whose equation holds only ``used`` of the d coordinates."""
    cylinders = {"ellipse": "elliptic", "hyperbola": "hyperbolic", "parabola": "parabolic"}
    if used == d:
        return name
    if name in cylinders:
        return f"{cylinders[name]} cylinder"
    return f"cylinder over a{'n' * name.startswith('e')} {name}"
