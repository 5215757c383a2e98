"""Where a classifier predicts each class, and the Gaussians behind a Bayes rule."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy import ndimage

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.engine.solution import Solution
from cvxclass.gaussian.bayes import GaussianClassifier
from cvxclass.plot import style
from cvxclass.plot.labels import class_keys, label
from cvxclass.plot.plane import Labelled, Plane
from cvxclass.plot.words import name_of

COARSE_STEPS, HALVINGS = 57, 3


def regions(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the region in which a classifier predicts each class, with the rows on top.

    More than two features are projected on Fisher's directions. The regions are then a slice
    through the model, and the title says for how many rows the slice shows the true prediction.

    Parameters
    ----------
    model
        A ``Solution``, or any fitted classifier or pipeline with ``predict`` and ``classes_``.
    X, y
        The rows to show, from training or not.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> cc.plot.regions(cc.SVC().fit(X, y), X, y).get_xlabel()
    "Fisher's direction 1"
    """
    picture = _Picture(model, X, y)
    ax, points = style.axes(ax), picture.points
    if picture.rows.X.shape[1] == 1:
        points = np.c_[points[:, 0], picture.rows.labels]
        ax.set_yticks([])
    style.frame(ax, points, true_angles=False)
    return picture.draw(ax, points, [])


def gaussians(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw each class's fitted Gaussian, at one and two standard deviations, and the boundaries.

    One feature shows the densities times their priors. More than two are projected as in
    ``regions``, and the ellipses are those of the projected Gaussians.

    Parameters
    ----------
    model
        A ``NearestMean``, ``LDA`` or ``QDA``, fitted or from given parameters.
    X, y
        The rows to show. A model of one or two features needs none.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> cc.plot.gaussians(cc.QDA().fit(X[:, :2], y), X[:, :2], y).get_title()
    'QDA'
    """
    if not isinstance(model, GaussianClassifier):
        raise ValueError(
            f"gaussians takes a fitted cc.NearestMean, cc.LDA or cc.QDA, not this "
            f"{type(model).__name__}. cc.plot.regions takes any classifier."
        )
    if X is None and y is None and hasattr(model, "means_"):
        if model.means_.shape[1] > 2:
            raise ValueError("More than two features are projected by their rows. Pass X and y.")
        picture = _Picture(model, _named(model.means_, model), model.classes_, marked=False)
    else:
        picture = _Picture(model, X, y)
    means = picture.plane.place(picture.model.means_)
    spreads = np.broadcast_to(picture.model.covariance_along(picture.plane.V), (len(means), 2, 2))
    ax, points, d = style.axes(ax), picture.points, picture.rows.X.shape[1]
    if d == 1:
        _draw_densities(ax, points[:, 0], means[:, 0], np.sqrt(spreads[:, 0, 0]), model.priors_)
        picture.plane.titles[1] = "prior × density"
        return picture.draw(ax, points, [])
    keys, extent = draw_ellipses(ax, means, spreads)
    # The nearest mean's circles must look round, and a model without rows has one unit.
    true_angles = d == 2 and (X is None or hasattr(model, "variance_"))
    style.frame(ax, np.r_[points, extent], true_angles)
    return picture.draw(ax, points, keys)


def draw_ellipses(ax: Axes, means: Floats, covariances: Any) -> tuple[list[Artist], Floats]:
    """Draw each Gaussian. Return the legend's entries, and points that the view must hold."""
    turn = np.linspace(0, 2 * np.pi, 121)
    circle, extent = np.c_[np.cos(turn), np.sin(turn)], []
    for k, (mean, spread) in enumerate(zip(means, covariances, strict=True)):
        variances, axes = np.linalg.eigh(spread)
        ellipse = circle * np.sqrt(np.maximum(variances, 0)) @ axes.T
        for radius, line in ((1, "-"), (2, "--")):
            look: dict[str, Any] = {"color": style.colour(k), "linestyle": line, "zorder": 4}
            style.plot(ax, *(mean + radius * ellipse).T, linewidth=2 / radius**0.7, **look)
        extent.append(mean + 2 * ellipse)
    centre: dict[str, Any] = {"marker": "P", "color": style.ink(), "markeredgecolor": style.paper()}
    style.plot(ax, *means.T, linestyle="none", markersize=9, zorder=6, **centre)
    keys: list[Artist] = [
        style.key("mean", markersize=9, **centre),
        style.key("1 standard deviation", color=style.GREY, linewidth=2),
        style.key("2 standard deviations", color=style.GREY, linewidth=1.2, linestyle="--"),
    ]
    return keys, np.vstack(extent)


def _draw_densities(ax: Axes, x: Floats, means: Floats, deviations: Floats, priors: Floats) -> None:
    x = np.linspace(*style.limits(np.r_[x, means - 3 * deviations, means + 3 * deviations]), 600)
    z = (x[:, None] - means) / deviations
    densities = priors / deviations * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    for k, density in enumerate(densities.T):
        style.plot(ax, x, density, **style.series(k, linewidth=2))
    ax.set(xlim=(x[0], x[-1]), ylim=style.limits(np.r_[0, densities.max()]))


class _Picture:
    """A fitted classifier seen on the plane of some rows."""

    def __init__(self, model: Any, X: Any, y: Any, marked: bool = True) -> None:
        self.marked = marked
        classes = model.classes if isinstance(model, Solution) else getattr(model, "classes_", None)
        if classes is None or not hasattr(model, "predict"):
            raise ValueError(
                f"This {type(model).__name__} is not a fitted classifier or a Solution. Fit or "
                "solve first."
            )
        self.model, self.classes, self.rows = model, np.asarray(classes), Labelled.read(X, y)
        if unknown := [c for c in self.rows.classes.tolist() if c not in self.classes.tolist()]:
            raise ValueError(
                f"y has the label {unknown[0]!r}, which the model was not trained on. Pass labels "
                "of the same kind as in training."
            )
        self.plane = Plane.of(self.rows)
        self.predicted = self._indices(model.predict(X))
        self.points = self.plane.place(self.rows.X)

    def _indices(self, predictions: Any) -> Indices:
        order = np.argsort(self.classes)
        return order[np.searchsorted(self.classes, np.asarray(predictions), sorter=order)]

    def classify(self, points: Floats) -> Indices:
        """The class at each point of the plane."""
        found = []
        for span in threads.spans(len(points), max(4_000_000 // self.plane.width, 1)):
            inputs: Any = self.plane.lift(points[span])
            inputs = _named(inputs, self.model) if self.rows.names else inputs
            found.append(self._indices(self.model.predict(inputs)))
        return np.concatenate(found)

    def draw(self, ax: Axes, points: Floats, more_keys: list[Artist]) -> Axes:
        """Fill the view with the regions, then add the rows and the labels."""
        draw_regions(ax, self.classify, points)
        order = self.classes.tolist()
        keys = self.rows.draw(ax, points, order) if self.marked else _class_patches(order)
        name = self.model.formulation if isinstance(self.model, Solution) else self.model
        title, d = name_of(name), self.rows.X.shape[1]
        if d <= 2 and len(self.classes) == 2 and isinstance(self.model, GaussianClassifier):
            # Costs move the boundary that is drawn off the one that has this name.
            model: Any = self.model
            title += f"\nboundary: {model.boundary().name}" if model.cost is None else ""
        if d > 2:
            agree = np.count_nonzero(self.classify(points) == self.predicted)
            title += (
                f"\nprojected from {d:,} features\nthis slice matches {agree:,} of "
                f"{len(points):,} predictions"
            )
        groups = [keys, more_keys] if len(keys) <= 4 else [keys + more_keys]
        return label(ax, title, self.plane.titles[0], self.plane.titles[1], *groups)


def _named(X: Any, model: Any) -> Any:
    """The rows under the model's column names, if it was trained with any."""
    if not hasattr(model, "feature_names_in_"):
        return X
    import pandas as pd

    return pd.DataFrame(dense(X), columns=model.feature_names_in_)


def _class_patches(classes: list[Any]) -> list[Artist]:
    keys = class_keys(classes[: len(style.COLOURS)])
    shades = {key.get_label(): style.colour(k) for k, key in enumerate(keys)}
    return [Patch(label=name, fc=style.tint(c, 0.17), ec=c) for name, c in shades.items()]


def draw_regions(ax: Axes, classify: Callable[[Floats], Indices], rows: Floats) -> None:
    """Fill the view with each class's tint, and outline the regions."""
    mesh, winners = _winners(ax, classify, rows)
    boxes = ndimage.find_objects(winners + 1)
    for k in np.unique(winners):
        # Each contour keeps its grid, so it gets only the part around its class.
        box = tuple(slice(max(side.start - 6, 0), side.stop + 6) for side in boxes[k])
        x, y = mesh[0, box[1], 0], mesh[box[0], 0, 1]
        # A blur of one cell takes the steps out of the outline.
        inside = ndimage.gaussian_filter((winners[box] == k).astype(np.float32), 1.2, truncate=3)
        ax.contourf(x, y, inside, [0.45, 2], colors=[style.tint(style.colour(k), 0.17)], zorder=0)
        style.contour(ax, mesh[box], inside, 0.5, color=style.ink(), linewidth=1)


def _winners(ax: Axes, classify: Callable[[Floats], Indices], rows: Floats) -> tuple[Floats, Any]:
    """A fine grid and the class at each of its points, asked for only near borders."""
    mesh = style.grid(ax, COARSE_STEPS)
    winners = classify(mesh.reshape(-1, 2)).reshape(mesh.shape[:2])
    # A kernel can make an island around one row, smaller than a coarse cell.
    rows = rows[:: max(len(rows) // 2000, 1)]
    at_rows, spots = classify(rows), style.fractions(ax, rows)
    for _ in range(HALVINGS):
        mesh = style.grid(ax, steps := 2 * len(winners) - 1)
        winners = winners.repeat(2, axis=0).repeat(2, axis=1)[:steps, :steps]
        column, row = np.rint(spots * (steps - 1)).astype(int).T
        winners[row, column] = at_rows
        unsure = ndimage.maximum_filter(winners, 5) != ndimage.minimum_filter(winners, 5)
        if unsure.any():
            winners[unsure] = classify(mesh[unsure])
    return mesh, winners
