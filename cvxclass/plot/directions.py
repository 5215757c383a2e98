"""Fisher's direction beside the first principal component."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.gaussian.fisher import Fisher
from cvxclass.gaussian.pca import PCA
from cvxclass.plot import style
from cvxclass.plot.labels import feature_titles, label
from cvxclass.plot.plane import Labelled
from cvxclass.plot.words import number

#: Rows that spread this many times more along one axis than the other are drawn at unequal scales.
MAX_FLATNESS = 8


def fisher_vs_pca(X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw Fisher's direction and the first principal component, with the classes along each.

    PCA finds the most variance and ignores the labels. Fisher finds the greatest ratio of
    between-class to within-class variance; the legend gives that ratio for both. More than two
    features are projected on the plane that holds both directions. Each class's histogram has the
    same area. Rows too flat to see at equal scales are stretched, and the title says so; each line
    then stands at right angles to the way in which the rows fall on it.

    Parameters
    ----------
    X, y
        Samples of two features or more, and their labels.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> ax = cc.plot.fisher_vs_pca(*load_iris(return_X_y=True))
    >>> [line.get_label() for line in ax.lines if "ratio" in line.get_label()]
    ['Fisher: ratio 32.2', 'PCA: ratio 13.2']
    """
    rows = Labelled.read(X, y)
    if (d := rows.X.shape[1]) < 2:
        raise ValueError("One feature has only one direction. Pass two features or more.")
    fisher = Fisher(1).fit(rows.X, rows.labels).components_[0]
    principal = PCA(1).fit(rows.X).components_[0]
    if not fisher.any():
        raise ValueError("All rows are the same, so there is no direction. Pass rows that differ.")
    fisher = fisher / np.linalg.norm(fisher)
    title, titles = "Fisher's direction against PCA", feature_titles(rows.names, 2)
    if d == 2:
        basis, points = np.eye(2), dense(rows.X)
    else:
        basis = np.linalg.qr(np.c_[principal, fisher])[0]
        basis *= np.sign(basis[:, 0] @ principal)
        points = rows.X @ basis
        points -= points.mean(axis=0)
        title += f"\nprojected from {d:,} features on the plane of the two"
        titles = ["principal component 1", "the rest of Fisher's direction"]
    ax, unit = style.axes(ax), _units(points)
    keys, points = rows.draw(ax, points), points / unit
    centre, extent = points.mean(axis=0), [points]
    radius = np.linalg.norm(points - centre, axis=1).max()
    lines = np.array([fisher, principal]) @ basis * unit
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    # The histograms stand clear of the rows, on sides that face apart.
    normals = lines[:, ::-1] * (-1, 1)
    normals[0] *= 1 if normals[0, 1] >= 0 else -1
    normals[1] *= 1 if normals[0] @ normals[1] <= 0 else -1
    for name, dashes, line, outward in zip(
        ("Fisher", "PCA"), ("-", "--"), lines, normals, strict=True
    ):
        along = (points - centre) @ line
        base = centre + outward * (((points - centre) @ outward).max() + 0.08 * radius)
        ends = np.outer(style.limits(along, 0.05), line)
        look: dict[str, Any] = {"color": style.ink(), "linestyle": dashes, "zorder": 5}
        ratio = number(_ratio(along, rows.labels))
        text = f"{name}: ratio {ratio}"
        keys += style.plot(ax, *((base + ends) * unit).T, linewidth=1.6, label=text, **look)
        style.plot(ax, *((centre + ends) * unit).T, linewidth=0.8, **look)
        for k, outline in enumerate(_histograms(along, rows.labels)):
            corners = base + outline @ np.array([line, 0.4 * radius * outward])
            shade = style.colour(k)
            hatch = ("", "////", "....", "\\\\\\\\")[k % 4]
            ax.fill(*(corners * unit).T, facecolor=(shade, 0.35), edgecolor=shade, hatch=hatch)
            extent.append(corners)
    everything = np.vstack(extent)
    # The corners of a square keep the scales equal, without which right angles would not show.
    half = np.ptp(everything, axis=0).max() / 4
    middle = (everything.min(axis=0) + everything.max(axis=0)) / 2
    style.frame(ax, np.vstack([everything, middle - half, middle + half]))
    if unit[0] != unit[1]:
        left_right, low_high = np.array([ax.get_xlim(), ax.get_ylim()]) * unit[:, None]
        ax.set(xlim=left_right, ylim=low_high, aspect=unit[0] / unit[1])
        title += f"\n{style.STRETCHED}"
    return label(ax, title, titles[0], titles[1], keys[:-2], keys[-2:])


def _units(points: Floats) -> Floats:
    """Each axis's unit: 1 for equal scales, or the points' ranges if those differ too much."""
    spread = np.ptp(points, axis=0)
    flat = 1e-12 * spread.max() < spread.min() < spread.max() / MAX_FLATNESS
    return spread if flat else np.ones(2)


def _ratio(along: Floats, labels: Indices) -> float:
    """Between-class over within-class variance."""
    means = (np.bincount(labels, along) / np.bincount(labels))[labels]
    within = np.var(along - means)
    return float(np.var(means) / within) if within > 1e-24 * np.var(along) else np.inf


def _histograms(along: Floats, labels: Indices) -> list[Floats]:
    """Each class's outline, as positions and heights of at most 1."""
    edges = np.histogram_bin_edges(along, int(np.clip(1.5 * np.sqrt(len(along)), 6, 40)))
    counts = np.array([np.histogram(along[labels == k], edges)[0] for k in np.unique(labels)])
    # Counts would flatten a rare class to nothing.
    shares = counts / counts.sum(axis=1, keepdims=True)
    return [np.c_[edges.repeat(2), np.r_[0, each.repeat(2), 0] / shares.max()] for each in shares]
