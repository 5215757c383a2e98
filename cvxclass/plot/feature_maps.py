"""Two changes of coordinates that make a classifier simple: whitening, and the quadratic lift."""

from itertools import combinations, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy.linalg import polar

from cvxclass.core.arrays import Floats, dense
from cvxclass.formulations.standard import SoftMarginPrimal
from cvxclass.gaussian.lda import LDA
from cvxclass.kernels.standard import Polynomial
from cvxclass.plot import style
from cvxclass.plot.class_regions import draw_ellipses, draw_regions
from cvxclass.plot.labels import feature_titles, label
from cvxclass.plot.plane import Labelled

#: The lifted rows are seen from this many degrees above, and this many off the plane's edge.
ELEVATION, OFF_EDGE = 18, 12


def _two_features(X: Any, y: Any, figure: str) -> tuple[Labelled, Floats]:
    rows = Labelled.read(X, y)
    if (d := rows.X.shape[1]) != 2:
        raise ValueError(f"{figure} shows two features, and X has {d:,}. Pass two columns.")
    return rows, dense(rows.X)


def whitening(X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the rows before and after z = Σ^(−1/2) x, where Σ is the pooled covariance.

    The ellipses become circles, and LDA with equal priors becomes the nearest mean: each boundary
    is the perpendicular bisector of two means. The two panels are in ``ax.child_axes``.

    Parameters
    ----------
    X, y
        Samples of two features, and their labels.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> [panel.get_xlabel() for panel in cc.plot.whitening(X[:, :2], y).child_axes]
    ['x₁', 'z₁']
    """
    rows, points = _two_features(X, y, "whitening")
    model = LDA(priors="uniform").fit(points, rows.labels)
    if model.shrinkage_ or model.whitening_.shape[1] < 2:
        raise ValueError("The pooled covariance is singular. Pass rows that spread in both ways.")
    # Of all whitenings, the symmetric one turns the picture least.
    W = polar(model.whitening_, side="left")[1]
    ax = style.axes(ax, panels=2)
    ax.set_axis_off()
    panels = [
        (0.0, np.eye(2), "as given", feature_titles(rows.names, 2)),
        (0.58, W, "whitened", ["z₁", "z₂"]),
    ]
    for left, T, title, titles in panels:
        panel, Z, means = ax.inset_axes((left, 0, 0.42, 0.92)), points @ T, model.means_ @ T
        lines, extent = draw_ellipses(panel, means, [T.T @ model.covariance_ @ T] * len(means))
        for pair in combinations(means, 2) if len(means) <= 3 else ():
            style.plot(panel, *np.transpose(pair), ":", color=style.ink(), zorder=5)
        box = np.array([style.limits(column) for column in np.r_[Z, extent].T])
        if (sides := np.ptp(box, axis=1)).max() < 8 * sides.min() or T is W:
            box = box.mean(axis=1, keepdims=True) + sides.max() * np.array([-0.5, 0.5])
        panel.set(xlim=box[0], ylim=box[1], box_aspect=1)
        panel.locator_params(nbins=4)
        back = np.linalg.inv(T)
        draw_regions(panel, lambda z, back=back: model.predict(z @ back), Z)  # type: ignore[misc]
        keys = rows.draw(panel, Z)
        panel.set_title(title, fontsize="medium")
        panel.set_xlabel(titles[0], **style.AS_TEXT)
        panel.set_ylabel(titles[1], **style.AS_TEXT)
    return label(
        ax, "Whitening turns LDA into the nearest mean", "", "", keys + lines, beside=False
    )


def lift(X: Any, y: Any, *, C: float = 10.0, ax: Axes | None = None) -> Axes:
    """Draw the rows at φ(x) = (x₁², x₂², √2 x₁x₂), with the plane of a linear SVM there.

    That is the feature space of K(x, z) = (x·z)². A circle or an ellipse around the origin becomes
    a plane, so a ring and its inside come apart.

    Parameters
    ----------
    X, y
        Samples of two features, and labels of two classes.
    C
        The SVM's price of slack.
    ax
        Axes made with ``projection="3d"``. By default, those of a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> ax = cc.plot.lift([[0, 0], [2, 0], [0, 2], [-2, 1]], ["in", "out", "out", "out"])
    >>> ax.get_title()
    'Lifted by (x·z)²: a plane puts 4 of 4 rows on their side'
    """
    rows, points = _two_features(X, y, "lift")
    phi = Polynomial(2, coef0=0).monomials(points)[:, [0, 2, 1]]
    solution = SoftMarginPrimal(C).solve(phi, rows.labels)
    space: Any = style.axes(ax, "3d")
    box = np.array([style.limits(column, 0.03) for column in phi.T])
    keys = rows.draw(space, phi)
    if len(corners := _section(box, solution.w, solution.b)):
        look = style.sized(facecolor=(style.GREY, 0.3), edgecolor=style.ink(), linewidth=1)
        space.add_collection3d(Poly3DCollection([corners], **look))
        keys.append(Patch(label="w·φ(x) + b = 0", **look))
    space.set(xlim=box[0], ylim=box[1], zlim=box[2])
    space.set_box_aspect((1, 1, 1), zoom=0.88)
    space.view_init(ELEVATION, _azimuth(solution.w * np.ptp(box, axis=1)))
    for axis in (space.xaxis, space.yaxis, space.zaxis):
        axis.set_pane_color(style.tint(style.GREY, 0.04))
        axis.set_major_locator(MaxNLocator(3))
        axis.labelpad = 6 * style.scale() ** 2
        axis.set_tick_params(labelsize="small")
    space.grid(False)
    space.set_zlabel("√2 x₁x₂")
    right = np.count_nonzero(solution.predict(phi) == rows.labels)
    title = f"Lifted by (x·z)²: a plane puts {right:,} of {len(phi):,} rows on their side"
    return label(space, title, "x₁²", "x₂²", keys)


def _section(box: Floats, w: Floats, b: float) -> Floats:
    """The corners, in order, of the polygon in which the plane w·z + b = 0 cuts a box."""
    found = [
        p + (w @ p + b) / (w @ (p - q)) * (q - p)
        for p, q in combinations(np.array(list(product(*box))), 2)
        if np.count_nonzero(p != q) == 1 and (w @ p + b > 0) != (w @ q + b > 0)
    ]
    if not found:
        return np.zeros((0, 3))
    centred = (found - np.mean(found, axis=0)) / np.ptp(box, axis=1)
    u, v = np.linalg.svd(centred)[2][:2] @ centred.T
    return np.array(found)[np.argsort(np.arctan2(v, u))]


def _azimuth(normal: Floats) -> float:
    """A view from which the plane is nearly edge on, so that the classes show on its two sides."""
    angles, up = np.radians(np.arange(-90, 0)), np.radians(ELEVATION)
    angles = np.r_[angles, angles + np.pi / 2]
    views = np.c_[np.cos(angles) * np.cos(up), np.sin(angles) * np.cos(up), 0 * angles + np.sin(up)]
    sines = np.abs(views @ normal) / (np.linalg.norm(normal) or 1)
    return float(np.degrees(angles[np.abs(sines - np.sin(np.radians(OFF_EDGE))).argmin()]))
