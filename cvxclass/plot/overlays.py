"""What ``boundary`` adds on request: w with the margin's width, and a checked point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data
from cvxclass.plot import style
from cvxclass.plot.solved import Solved
from cvxclass.plot.words import number
from cvxclass.verify.report import KKTReport

#: Two functions are the same if they differ by less than this share of their size.
SAME = 1e-7


def draw_normal(ax: Axes, solved: Solved, points: Floats, projected: bool) -> list[Artist]:
    """An arrow along w from the boundary, and one across the margin, both clear of the rows."""
    if projected:
        step, foot = np.array([1.0, 0.0]), np.zeros(2)
    else:
        step = solved.level * solved.w / solved.norm**2
        foot = points[0] - solved.f[0] / solved.level * step
    size = style.extent(ax)
    # Places along the boundary, on both sides of the one nearest to the middle of the view.
    along = step[::-1] * (-1, 1)
    along /= np.linalg.norm(along / size)
    middle = np.mean([ax.get_xlim(), ax.get_ylim()], axis=1)
    places = foot + np.outer(
        (middle - foot) / size @ (along / size) + np.linspace(-0.6, 0.6, 49), along
    )
    # The arrow's length says nothing, since w is not in the units of x.
    tip = step * (1.8 if projected else 0.22 / np.linalg.norm(step / size))
    taken = style.fractions(ax, points[:: len(points) // 2000 + 1])
    for name, start, end, heads in (("width", -step, step, "<|-|>"), ("w", 0 * tip, tip, "-|>")):
        strokes = places[:, None] + np.linspace(start, end, 7)
        spots = style.fractions(ax, strokes.reshape(-1, 2)).reshape(strokes.shape)
        room = np.linalg.norm(spots[:, :, None] - taken, axis=3).min(axis=(1, 2))
        outside = (np.abs(spots - 0.5) - 0.44).clip(0).max(axis=(1, 2))
        best = int(np.argmax(room - 10 * outside))
        taken = np.r_[taken, spots[best]]
        shade = style.ink() if name == "w" else style.GREEN
        look = style.sized(color=shade, linewidth=1.8, mutation_scale=11, shrinkA=0, shrinkB=0)
        ends = tuple(strokes[best, -1]), tuple(strokes[best, 0])
        arrow = ax.annotate(
            "", *ends, arrowprops=look | {"arrowstyle": heads}, annotation_clip=False
        )
        arrow.set(gid=name, zorder=6, in_layout=False)
        if arrow.arrow_patch:
            arrow.arrow_patch.set_clip_box(ax.bbox)
        if name == "w":
            style.letter(ax, name, ends[0], spots[best, -1] - spots[best, 0])
    width = number(2 * solved.level / solved.norm)
    return [style.key(f"margin's width {width}", color=style.GREEN, linewidth=1.8)]


@dataclass(frozen=True)
class Checked:
    """A point that ``check`` judged: its f on the rows and, where it is drawn, as a function."""

    name: str
    f: Floats
    function: Any

    @classmethod
    def of(cls, point: Any, solved: Solved, plane: bool) -> "Checked":
        """Read a report, or the values that ``check`` takes. ``plane`` asks for the function."""
        data, given = solved.data, {}
        if isinstance(point, Mapping):
            given, samples = {k: v for k, v in point.items() if v is not None}, data.samples
            labels = samples.classes[samples.labels]
            point = solved.solution.formulation.check(
                samples.inputs, labels, samples.weight, **given
            )
        if not isinstance(point, KKTReport):
            raise ValueError(
                f"point must be the report from check, or a dict such as {{'w': [1, 0], 'b': 0}}, "
                f"not this {type(point).__name__}."
            )
        name, table = "checked point" + ", optimal" * point.ok, point.points
        if not np.array_equal(table.index, data.rows) or (
            "y" in table and not np.array_equal(table["y"], data.y)
        ):
            raise ValueError("The report is on other rows. Check the point on the solution's own.")
        if "w" in given and data.linear:
            w, rows = np.ravel(given["w"]).astype(float), data.samples.inputs[data.rows]
            b = given.get("b", np.mean(table["f"] - rows @ w) if "f" in table else 0.0)
            return cls(name, rows @ w + b, lambda X: X @ w + b)
        if "f" not in table or not np.isfinite(f := table["f"].to_numpy()).all():
            raise ValueError("This point's decision values are not known. Pass a dict of w and b.")
        return cls(name, f, _function(f, point, data, given.get("c")) if plane else None)

    def _key(self, **look: Any) -> list[Artist]:
        return [style.key(self.name, color=style.RED, **look)]

    def draw_lines(self, ax: Axes, level: float) -> list[Artist]:
        """Its boundary and margins, over two features."""
        mesh = style.grid(ax, 150)
        f = self.function(mesh.reshape(-1, 2)).reshape(mesh.shape[:2]) / level
        for value, line, width in ((-1, ":", 1.1), (1, ":", 1.1), (0, "-.", 1.8)):
            style.contour(ax, mesh, f, value, 2.5, color=style.RED, linestyle=line, linewidth=width)
        keys = self._key(linestyle="-.", linewidth=1.8)
        if not f.min() < 0 < f.max():
            keys[0].set_label(f"{self.name}: no boundary in view")
        return keys

    def draw_curve(self, ax: Axes, x: Floats, level: float) -> list[Artist]:
        """Its f, over one feature."""
        style.plot(ax, x, self.function(x[:, None]) / level, "-.", color=style.RED)
        return self._key(linestyle="-.")

    def draw_shifts(self, ax: Axes, points: Floats, level: float) -> list[Artist]:
        """A stroke from each projected row to its f at this point."""
        moved = np.c_[self.f / level, points[:, 1]]
        style.strokes(ax, points, moved, colors=style.RED, linewidths=0.5, alpha=0.6, zorder=1.5)
        style.scatter(ax, moved, marker="|", color=style.RED, s=24, linewidths=1)
        return self._key(marker="|")


def _function(f: Floats, report: KKTReport, data: Data, c: Any) -> Callable[[Floats], Floats]:
    """The function that has these values on the rows, if the report or a given c determines it."""
    rows = dense(data.samples.inputs[data.rows])
    centre = rows.mean(axis=0)
    if data.linear:
        w, _, rank, _ = np.linalg.lstsq(rows - centre, f - f.mean())
        if rank == rows.shape[1]:
            return lambda X: (X - centre) @ w + f.mean()
    if c is not None or ("alpha" in report.points and "stationarity" not in report.failed):
        c = report.points["alpha"].to_numpy() * data.y if c is None else np.ravel(c)[data.rows]
        used = np.union1d(np.flatnonzero(c), [0])

        def expansion(X: Floats) -> Floats:
            parts = threads.spans(len(X), 1000)
            return np.concatenate([data.kernel(X[part], rows[used]) @ c[used] for part in parts])

        if np.ptp(b := f - expansion(rows)) <= SAME * (1 + np.abs(f).max()):
            return lambda X: expansion(X) + b.mean()
    raise ValueError(
        "The report does not determine this point's f away from the rows. Pass a dict of the "
        "values, or project=True."
    )
