"""A two-class solution, read into what its figures draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy.linalg import eigh

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data
from cvxclass.engine.formulated import is_built_in_svm
from cvxclass.engine.solution import Solution
from cvxclass.formulations.restated import standard_solution
from cvxclass.formulations.variants.geometry import MaxMargin, NearestPoints
from cvxclass.formulations.variants.nu import NuSVM
from cvxclass.kernels.functions import Expansion
from cvxclass.kernels.supplied import is_precomputed
from cvxclass.plot import style
from cvxclass.plot.labels import class_keys, feature_titles
from cvxclass.plot.words import name_of
from cvxclass.verify.svm_report import SVMReport

#: The second axis of a projection is estimated from at most this many rows.
LANDMARKS = 400
ACROSS_W = "main direction at right angles to w"


@dataclass(frozen=True)
class Solved:
    """A solution with its rows. ``table`` is the certificate's, for the standard SVM only."""

    solution: Solution
    data: Data
    table: Any

    @classmethod
    def of(cls, model: Any, figure: str, standard: bool = False) -> "Solved":
        """Read a Solution or a fitted two-class estimator. ``standard`` demands the usual SVM."""
        if not isinstance(model, Solution):
            if not hasattr(model, "solutions_"):
                raise ValueError(
                    f"{figure} takes a Solution or a fitted cc.SVC or cc.Classifier, not this "
                    f"{type(model).__name__}. Solve or fit first; cc.plot.regions takes any "
                    "fitted classifier."
                )
            if len(model.solutions_) > 1:
                raise ValueError(
                    f"{figure} shows one two-class problem, and this model has "
                    f"{len(model.solutions_)}. Pass one of model.solutions_, or use "
                    "cc.plot.regions."
                )
            (model,) = model.solutions_
        if len(model.classes) > 2:
            raise ValueError(f"{figure} shows two classes. For more, use cc.plot.regions.")
        model = (standard and standard_solution(model)) or model
        data, is_svm = model.training_data(), is_built_in_svm(model.formulation)
        is_svm &= isinstance(model.report, SVMReport)
        if standard and not is_svm:
            raise ValueError(
                f"{figure} is a picture of the standard SVM, which {model.formulation!r} is not. "
                "Use cc.plot.boundary."
            )
        return cls(model, data, model.report.points if is_svm else None)

    def column(self, name: str) -> Any:
        return self.table[name].to_numpy()

    def function(self, inputs: Any) -> Floats:
        with threads.cores():
            f = self.solution.function(inputs)
        return f if f.ndim == 1 else f[:, 1] - f[:, 0]

    @cached_property
    def f(self) -> Floats:
        if self.table is not None:
            return self.column("f")
        return self.function(self.data.samples.inputs[self.data.rows])

    @cached_property
    def features(self) -> Floats | None:
        """The rows themselves, if they are one or two numbers each."""
        inputs = self.data.samples.inputs
        numeric = inputs.dtype != object and not is_precomputed(self.data.kernel)
        if not numeric or inputs.ndim != 2 or inputs.shape[1] > 2:
            return None
        return dense(inputs[self.data.rows])

    @property
    def feature_titles(self) -> list[str]:
        samples = self.data.samples
        return feature_titles(samples.format.names, samples.inputs.shape[1])

    @property
    def w(self) -> Any:
        """The normal in explicit coordinates, or None if f is not given by one."""
        return getattr(self.solution.function, "w", None)

    @cached_property
    def norm(self) -> float:
        """The length of w in feature space, or 0 if f is of a kind that does not say."""
        function: Any = self.solution.function
        if self.table is not None:
            # A w that leaves f constant is rounding, and its direction means nothing.
            return 2 / self.solution.margin if np.ptp(self.f) > 1e-12 else 0.0
        if isinstance(function, Expansion) and function.c.ndim == 1:
            squared = function.c @ (function.on(function.support) - function.b)
            return float(np.sqrt(max(squared, 0)))
        return float(np.linalg.norm(self.w)) if np.ndim(self.w) == 1 else 0.0

    @property
    def level(self) -> float:
        """The value of f on the margin: 1, unless the problem has a variable for it."""
        values, form = self.solution.values, self.solution.formulation
        if isinstance(form, NearestPoints):
            return -float(values["positive"] + values["negative"]) / 2
        name = "d" if isinstance(form, MaxMargin) else "rho" if isinstance(form, NuSVM) else ""
        return float(values[name]) if name in values else 1.0

    @cached_property
    def across(self) -> Floats:
        """Each row's coordinate along the leading principal axis at right angles to w."""
        n, space = self.data.n, self.data.space
        rows = np.sort(np.random.default_rng(0).permutation(n)[:LANDMARKS])
        along = (self.f - self.f[rows].mean()) / self.norm if self.norm else np.zeros(n)
        with threads.cores():
            K = space.block(rows)
            size = np.trace(K)
            K = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()
            last = len(rows) - 1
            values, vectors = eigh(
                K - np.outer(along[rows], along[rows]), subset_by_index=[last] * 2
            )
            if not len(values) or values[0] <= 1e-12 * size:
                return np.zeros(n)
            c = np.zeros(n)
            c[rows] = (vectors[:, 0] - vectors[:, 0].mean()) / np.sqrt(values[0])
            # An eigenvector's sign is arbitrary. Fixing it keeps neighbouring figures alike.
            c *= np.sign(c[np.abs(c).argmax()])
            coordinates = space.times(c) - along * (along @ c)
        return coordinates - coordinates.mean()

    @property
    def title(self) -> str:
        name = name_of(self.solution.formulation)
        return name if self.solution.report.ok else f"{name}: not certified"

    @property
    def projected(self) -> str:
        """Words for what a projection leaves out."""
        if self.data.linear:
            d = self.data.samples.inputs.shape[1]
            return f"projected from {d:,} feature{'s' * (d > 1)}"
        return "projected from the kernel's feature space"

    def draw_rows(self, ax: Axes, points: Floats, sized: bool = True) -> list[Artist]:
        """Mark each row by its class and its multiplier, and return the legend's entries."""
        area, labels = style.mark_area(self.data.n), self.data.labels
        keys = class_keys(self.data.classes.tolist(), signed=True)
        if self.table is None:
            style.scatter_classes(ax, points, labels, area)
            return keys
        alpha, status = self.column("alpha"), self.column("status")
        share = np.clip(alpha / alpha.max(), 0, 1) if sized and alpha.max() > 0 else 0 * alpha + 0.5
        size = area * (0.3 + 1.2 * share)
        for k in (0, 1):
            look, paper = style.marks(k), style.paper()
            zero, used = (labels == k) & (status == "zero"), (labels == k) & (status != "zero")
            hollow = look | {"color": paper, "edgecolors": style.outline(look["color"])}
            style.scatter(ax, points[zero], s=0.55 * area, linewidths=0.8, **hollow)
            solid = look | {"edgecolors": style.ink(), "zorder": 4}
            style.scatter(ax, points[used], s=size[used], linewidths=0.4, **solid)
        ring = {"facecolors": "none", "edgecolors": style.ink(), "linewidths": min(1.1, area / 25)}
        style.scatter(ax, points[status == "free"], s=4.2 * area, zorder=5, **ring)
        return keys + _status_keys(status, hard=bool(np.isinf(self.column("C")).all()))


def _status_keys(status: Any, hard: bool) -> list[Artist]:
    def entry(name: str, rule: str, **look: Any) -> Artist:
        count = np.count_nonzero(status == name)
        return style.key(f"{rule} ({count:,} {name})", marker="o", **look)

    zero = entry("zero", "α = 0", color=style.GREY, markerfacecolor=style.paper(), markersize=4.5)
    free = entry("free", "α > 0" if hard else "0 < α < C", markerfacecolor="none", markersize=11)
    return [zero, free] + [entry("bounded", "α = C", markerfacecolor=style.GREY)] * (not hard)
