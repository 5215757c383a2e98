"""The explorer's sets of points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_iris, make_circles, make_moons

from cvxclass.core.arrays import Floats

#: The corners of the picture. They stay put, so that only the classifier moves.
VIEW = np.array([[-4.2, -2.8], [4.2, 2.8]])


@dataclass(frozen=True, eq=False)
class LabelledPoints:
    """Rows of two coordinates, with labels −1 and +1."""

    X: Floats
    y: Floats


def _clouds(apart: float, spread: float) -> LabelledPoints:
    y = np.repeat([-1, 1], 20)
    noise = np.random.default_rng(3).normal(size=(40, 2))
    return _inside(spread * noise + np.outer(y, [apart, apart / 3]), y)


def _inside(X: Floats, y: Floats) -> LabelledPoints:
    """The same rows, centred, scaled to fill the view, and rounded."""
    X = X - (X.min(axis=0) + X.max(axis=0)) / 2
    return LabelledPoints(
        np.round(0.88 * X / (X.max(axis=0) / VIEW[1]).max(), 2), np.where(y > 0, 1, -1)
    )


def _iris() -> LabelledPoints:
    X, y = load_iris(return_X_y=True)
    return _inside(X[50:, 2:], y[50:] - 1)


SETS: dict[str, Callable[[], LabelledPoints]] = {
    "Overlapping clouds": lambda: _clouds(1.25, 0.9),
    "Separable clouds": lambda: _clouds(2.0, 0.65),
    "Two moons": lambda: _inside(*make_moons(60, noise=0.18, random_state=0)),
    "Ring and centre": lambda: _inside(*make_circles(60, noise=0.1, factor=0.4, random_state=0)),
    "Iris petals, two species": _iris,
    "The square": lambda: LabelledPoints(
        np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]), np.array([1, 1, -1, -1])
    ),
    "Exclusive or": lambda: LabelledPoints(
        np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]]), np.array([1, 1, -1, -1])
    ),
    "Empty": lambda: LabelledPoints(np.zeros((0, 2)), np.zeros(0, int)),
}
