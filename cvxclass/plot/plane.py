"""Labelled rows of any number of features, laid on a plane."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cvxclass.core import arrays
from cvxclass.core.arrays import Floats, Indices, Matrix
from cvxclass.core.errors import TooLarge
from cvxclass.gaussian.fisher import Fisher
from cvxclass.plot import style
from cvxclass.plot.labels import class_keys, feature_titles
from cvxclass.plot.words import distinct

#: Past this many features, the plane is that of the principal components, not Fisher's.
MAX_FISHER_FEATURES = 1_000
#: Past this many classes the colours repeat, so names are written in the picture, not in a legend.
MAX_LISTED_CLASSES = len(style.COLOURS)
MAX_CLASSES = 200
#: Some 20,000 points of the plane are classified, each with a value for every feature in use.
MAX_FEATURES = 500_000


@dataclass(frozen=True)
class Labelled:
    """Checked rows and labels."""

    X: Matrix
    classes: Any
    labels: Indices
    names: tuple[str, ...] | None

    @classmethod
    def read(cls, X: Any, y: Any) -> "Labelled":
        rows = arrays.as_matrix(X)
        classes, labels = arrays.as_labels(y, rows.shape[0])
        if len(classes) > MAX_CLASSES:
            raise TooLarge(
                f"y has {len(classes):,} classes, and a figure can show {MAX_CLASSES}. Select the "
                "rows of a few, or check that y holds classes and not measurements."
            )
        return cls(rows, classes, labels, arrays.feature_names(X))

    def draw(self, ax: Axes, points: Floats, order: Any = None) -> list[Artist]:
        """Mark each row by its class. ``order`` lists the classes, if there are more of them."""
        order = self.classes.tolist() if order is None else order
        names = distinct(order, 12)
        area = 0.75 * style.mark_area(len(points))
        for position, name in enumerate(self.classes.tolist()):
            k, mine = order.index(name), points[self.labels == position]
            look = style.marks(k) | {"rasterized": len(points) > style.MAX_VECTOR_MARKS}
            edge = style.outline(look["color"])
            style.scatter(ax, mine, s=area, edgecolors=edge, linewidths=area / 80, **look)
            if len(order) > MAX_LISTED_CLASSES:
                box = {"ec": look["color"], "lw": 1.5, "alpha": 1}
                style.note(ax, names[k], np.median(mine, axis=0)[:2], bbox=box)
        return class_keys(order) if len(order) <= MAX_LISTED_CLASSES else []


@dataclass(frozen=True)
class Plane:
    """Coordinates (x − origin) V, and the way back: a point z stands for origin + z back.

    If ``used`` is given, it lists the few columns of sparse rows that are not empty.
    """

    origin: Floats
    V: Floats
    back: Floats
    titles: list[str]
    used: Indices | None = None

    @classmethod
    def of(cls, rows: Labelled) -> "Plane":
        """The features themselves, or else the two directions that best separate the classes."""
        X, d = rows.X, rows.X.shape[1]
        if d <= 2:
            titles = [*feature_titles(rows.names, d), ""][:2]
            return cls(np.zeros(d), np.eye(d, 2), np.eye(2, d), titles)
        used = np.unique(X.indices) if sp.issparse(X) else None
        if (width := d if used is None else len(used)) > MAX_FEATURES:
            raise TooLarge(
                f"The rows use {width:,} features, and regions can be drawn for {MAX_FEATURES:,}. "
                "Select features, or use cc.plot.boundary for two classes."
            )
        origin = np.asarray(X.mean(axis=0)).ravel()
        if used is not None and 2 < width < d / 10:
            V = np.zeros((d, 2))
            V[used], titles = _directions(dataclasses.replace(rows, X=X[:, used]), d)
        else:
            used, (V, titles) = None, _directions(rows, d)
        Z = X @ V - origin @ V
        # Regression on the coordinates gives the typical row at each point of the plane.
        size = np.where((size := np.linalg.norm(Z, axis=0)) > 0, size, 1)
        inverse = np.linalg.pinv(Z / size) / size[:, None]
        return cls(origin, V, inverse @ X - np.outer(inverse.sum(axis=1), origin), titles, used)

    @property
    def width(self) -> int:
        """The values that a lifted point holds."""
        return len(self.origin if self.used is None else self.used)

    def place(self, X: Matrix) -> Floats:
        return X @ self.V - self.origin @ self.V

    def lift(self, points: Floats) -> Matrix:
        if (used := self.used) is None:
            return self.origin + points @ self.back
        values, n = self.origin[used] + points @ self.back[:, used], len(points)
        starts = np.arange(n + 1, dtype=used.dtype) * len(used)
        return sp.csr_array((values.ravel(), np.tile(used, n), starts), (n, len(self.origin)))


def _leading_components(X: Matrix) -> Floats:
    """The two leading ones, as columns. X may be wide and sparse, and has three columns or more."""
    from sklearn.decomposition import PCA

    if X.shape[0] < 3:
        raise ValueError("A projection needs at least three rows. Pass more.")
    with np.errstate(invalid="ignore", divide="ignore"):
        return PCA(2, random_state=0).fit(X).components_.T


def _directions(rows: Labelled, features: int) -> tuple[Floats, list[str]]:
    X = rows.X
    if features > MAX_FISHER_FEATURES or len(rows.classes) < 2:
        return _leading_components(X), ["principal component 1", "principal component 2"]
    V = Fisher(min(len(rows.classes) - 1, 2)).fit(X, rows.labels).components_.T
    if V.shape[1] == 2:
        return V, ["Fisher's direction 1", "Fisher's direction 2"]
    # Two classes have one such direction. The principal component that repeats it less joins it.
    P = _leading_components(X)
    with np.errstate(invalid="ignore", divide="ignore"):
        k = int(np.abs(np.nan_to_num(np.corrcoef((X @ np.c_[V, P]).T)[0, 1:], nan=1)).argmin())
    return np.c_[V, P[:, k]], ["Fisher's direction", f"principal component {k + 1}"]
