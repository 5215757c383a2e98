"""Eigenvalues of a Gram matrix and of a covariance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cvxclass.analysis.theory.inputs import validated
from cvxclass.analysis.theory.spectra import gram_spectrum
from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.parameters import require_count
from cvxclass.gaussian.pca import PCA
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.supplied import as_kernel, is_precomputed
from cvxclass.plot import style
from cvxclass.plot.labels import label
from cvxclass.plot.words import name_of


def spectrum(X: Any, kernel: Any = None, *, max_rows: int = 1000, ax: Axes | None = None) -> Axes:
    """Draw the eigenvalues of K/N, which estimate those of Mercer's expansion.

    They are ranked by size, down to rounding. A negative one, which shows that the kernel is not
    positive semidefinite, is drawn as a cross at its absolute value.

    Parameters
    ----------
    X
        The samples.
    kernel
        A kernel, a function k(A, B), or a list of them to compare. By default, linear.
    max_rows
        Of more rows than this, a fixed random sample is used, and the title says so.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> ax = cc.plot.spectrum([[1], [2]], cc.Tanh(2, 1))
    >>> ax.get_legend().get_texts()[-1].get_text()
    'negative eigenvalue'
    """
    if any(map(callable, _listed(X)[:1])):
        raise ValueError("The samples come first, then the kernel: cc.plot.spectrum(X, kernel).")
    kernels = [as_kernel(each) for each in _listed(kernel)]
    if not kernels:
        raise ValueError("The list of kernels is empty. Pass at least one, such as cc.RBF(1.0).")
    require_count("max_rows", max_rows)
    spectra = [_eigenvalues(each, X, max_rows) for each in kernels]
    ax, keys, crosses = style.axes(ax), [], []
    for k, (each, (values, _)) in enumerate(zip(kernels, spectra, strict=True)):
        rank, name = np.arange(1, len(values) + 1), name_of(each)
        look = style.series(k, markersize=4, linewidth=1.2) | style.marks(k)
        marked = list(np.flatnonzero((values > 0) & (rank <= 100)))
        keys += style.plot(ax, rank, np.abs(values), label=f" {name}", markevery=marked, **look)
        if (negative := values < 0).any():
            look = {"color": style.ink(), "markersize": 5, "label": "negative eigenvalue"}
            crosses = style.plot(ax, rank[negative], -values[negative], "x", **look)
    ax.set_yscale("log")
    style.count_along_x(ax, max(len(values) for values, _ in spectra))
    n = spectra[0][1]
    rows = f"{n:,} rows" if n <= max_rows else f"a sample of {max_rows:,} of {n:,} rows"
    title = f"Spectrum of the Gram matrix on {rows}"
    return label(ax, title, "rank", "size of the eigenvalue of K/N", keys + crosses)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _eigenvalues(kernel: Kernel, X: Any, max_rows: int) -> tuple[Floats, int]:
    """Those that rounding does not explain, largest in size first, and the number of rows."""
    inputs, kernel = validated(X, kernel)
    n = inputs.shape[0]
    if n > max_rows:
        rows = np.sort(np.random.default_rng(0).permutation(n)[:max_rows])
        inputs = inputs[np.ix_(rows, rows)] if is_precomputed(kernel) else inputs[rows]
    values = gram_spectrum(inputs, kernel) / inputs.shape[0]
    eps = np.finfo(np.float32).eps if inputs.dtype == np.float32 else EPS
    rounding = eps * (8 + len(values)) * np.abs(values).max()
    values = values[(values if kernel.definite else np.abs(values)) > rounding]
    return values[np.argsort(-np.abs(values))], n


def scree(pca: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each principal component's share of the variance, and their running total.

    Parameters
    ----------
    pca
        A fitted ``PCA``, whose kept components are set off from the rest, or samples to fit one to.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> cc.plot.scree(cc.PCA(2).fit(load_iris().data)).get_title()
    '2 of 4 components keep 97.8% of the variance'
    """
    if not hasattr(pca, "fit"):
        pca = PCA().fit(pca)
    if not (isinstance(pca, PCA) and hasattr(pca, "eigenvalues_")):
        raise ValueError("scree takes a fitted cc.PCA, or the samples. Use cc.PCA().fit(X).")
    ax, kept = style.axes(ax), pca.n_components_
    shares = pca.eigenvalues_ / (pca.eigenvalues_.sum() or 1)
    count, total = len(shares), shares.cumsum()
    edges = np.arange(count + 1) + 0.5
    keys: list[Any] = []
    for part, shade, name in [
        (slice(0, kept), style.BLUE, "share of a kept component"),
        (slice(kept, count), style.tint(style.GREY, 0.53), "of a discarded one"),
    ][: 1 + (kept < count)]:
        if count <= 80:
            keys.append(ax.bar(edges[part] + 0.5, shares[part], color=shade, label=name))
        else:
            sides = edges[part.start : part.stop + 1]
            keys.append(ax.stairs(shares[part], sides, fill=True, color=shade, label=name))
    look: dict[str, Any] = {"marker": "o" if count <= 80 else "", "markersize": 3.5}
    keys += style.plot(ax, edges[1:] - 0.5, total, color=style.RED, label="running total", **look)
    title = f"The variance of {count:,} principal components"
    if kept < count:
        corner = [0.5, kept, kept], [total[kept - 1], total[kept - 1], 0]
        style.plot(ax, *corner, color=style.GREY, linestyle=":", linewidth=1, zorder=0)
        title = f"{kept:,} of {count:,} components keep {total[kept - 1]:.1%} of the variance"
    ax.set(xlim=(0.5 - count / 100, count + 0.5), ylim=(0, 1.03))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return label(ax, title, "principal component", "share of the variance", keys)
