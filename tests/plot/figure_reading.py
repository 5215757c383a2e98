"""Reading back what a figure drew."""

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet

from cvxclass.plot.style import private_axes

X6 = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])
SEPARABLE = np.array([-1, -1, -1, 1, 1, 1])
# At C = 1: w = (6/11, -2/11), b = -1, alpha = (8, 67, 121, 121, 75, 0)/121, objective 372/121.
OVERLAPPING = np.array([-1, -1, 1, -1, 1, 1])


def draw(figure, *arguments, **options):
    ax = private_axes()
    if figure.__name__ == "lift":
        ax.figure.clear()
        ax = ax.figure.add_subplot(projection="3d")
    assert figure(*arguments, ax=ax, **options) is ax
    return ax


def clouds(n, d, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + 2 * y[:, None] / d**0.5, y


def marks(ax, kind="all"):
    """The places of the "hollow", "solid" or "ring" marks, or of "all" but the rings, sorted."""
    found = [np.zeros((0, 2))]
    for each in (c for c in ax.collections if isinstance(c, PathCollection)):
        faces = each.get_facecolors()
        its = "ring" if not len(faces) else "hollow" if (faces == 1).all() else "solid"
        if its == kind or (kind == "all" and its != "ring"):
            found.append(np.asarray(each.get_offsets()))
    return in_order(np.vstack(found))


def in_order(points):
    return points[np.lexsort(np.round(points, 6).T[::-1])]


def contours(ax):
    """Each contour line's level and vertices."""
    lines = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return [(c.levels[0], c.get_paths()[0].vertices) for c in lines]


def line(ax, label):
    (found,) = [each for each in ax.lines if label in each.get_label()]
    return found.get_xydata()


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]
