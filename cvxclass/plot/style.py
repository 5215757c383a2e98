"""The look that all figures share. Every setting is made on an artist, never on matplotlib."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#56b4e9", RED, "#555555")
MARKERS = "o^sDvP<X>p*"
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":", (0, (5, 1.5, 1, 1.5, 1, 1.5)))
INK, GREY = "#222222", "#777777"
SIZE = (6.4, 5.0)
#: Past this many marks, a vector file holds them as one bitmap.
MAX_VECTOR_MARKS = 400
#: Keywords under which matplotlib shows text as it is written.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
STRETCHED = "at unequal scales, which change the angles"


def axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(figsize=SIZE, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one matplotlib Axes or None, not {type(ax).__name__}.")
    return ax


def private_axes(size: tuple[float, float] = SIZE) -> Axes:
    """The axes of a figure that pyplot does not know of, so that no window or backend is needed."""
    return Figure(figsize=size, layout="constrained").add_subplot()


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def marker(k: int) -> str:
    return MARKERS[k % len(MARKERS)]


def dashes(k: int) -> Any:
    return DASHES[k % len(DASHES)]


def tint(shade: str, strength: float) -> tuple[float, ...]:
    """A colour mixed with white. Unlike transparency, this prints the same everywhere."""
    return tuple(1 - strength * (1 - np.array(to_rgb(shade))))


def outline(shade: str) -> tuple[float, ...]:
    """A darker colour, for edges that must show on the colour's own tint and in grey print."""
    return tuple(0.72 * np.array(to_rgb(shade)))


def short(text: Any, limit: int = 28) -> str:
    """A user's label on one line of bounded length."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def name_of(thing: Any, limit: int = 64) -> str:
    """A model or kernel as it prints, with long decimals cut to four digits."""
    text = " ".join(repr(thing).split())
    return short(
        re.sub(r"\d+\.\d{7,}(e-?\d+)?", lambda found: f"{float(found[0]):.4g}", text), limit
    )


def number(value: float, digits: int = 3) -> str:
    return f"{value + 0.0:.{digits}g}".replace("-", "−")


def mark_area(count: int) -> float:
    """The area of an ordinary mark among this many, in square points."""
    return float(np.clip(420 / np.sqrt(count), 6, 48))


def scatter(ax: Axes, points: Any, **style: Any) -> None:
    """Marks at the rows of an n x 2 array."""
    style = {"zorder": 3, "rasterized": len(points) > MAX_VECTOR_MARKS} | style
    ax.scatter(points[:, 0], points[:, 1], **style)


def key(label: str, **style: Any) -> Line2D:
    """A legend entry: a mark if the style has a marker, else a line."""
    line: dict[str, Any] = {"linestyle": "none"} if "marker" in style else {}
    line["color"] = INK
    return Line2D([], [], label=label, **line | style)


def class_keys(classes: Sequence[Any], signed: bool = False) -> list[Artist]:
    """A legend entry per class."""
    names = [f"class {short(label, 16)}" for label in classes]
    if signed:
        signs = ["y = −1", "y = +1"]
        named = list(classes) != [-1, 1]
        names = [
            f"{name} ({sign})" if named else sign for name, sign in zip(names, signs, strict=True)
        ]
    return [key(name, marker=marker(k), color=colour(k)) for k, name in enumerate(names)]


def in_columns(*groups: Sequence[Artist]) -> list[Artist]:
    """Legend entries, padded so that each group has a column to itself."""
    height, blank = max(map(len, groups)), key(" ", linestyle="none")
    return [entry for group in groups for entry in [*group, *[blank] * (height - len(group))]]


def label(
    ax: Axes, title: str, x: str, y: str, keys: Sequence[Artist] = (), columns: int = 3
) -> Axes:
    """Add the title, the axes' names and the legend, all as plain text."""
    ax.set_title(title, fontsize="medium", **AS_TEXT)
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(y, **AS_TEXT)
    if not keys:
        return ax
    figure: Any = ax.figure.figure
    # Only a layout engine makes room under the axes. Without one, a legend there is cut off.
    inside = figure.get_layout_engine() is None
    place: dict[str, Any] = {"loc": "best", "fontsize": "x-small"}
    if not inside:
        place = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": offset_copy(ax.transAxes, figure, y=-32, units="points"),
            "ncols": columns,
            "frameon": False,
            "fontsize": "small",
        }
    if inside or ax.get_position(original=True).width * figure.get_figwidth() < 3.6:
        keys, place["ncols"] = [entry for entry in keys if entry.get_label() != " "], 1
    for text in ax.legend(handles=keys, columnspacing=1.4, **place).get_texts():
        text.set(**AS_TEXT)
    return ax


def limits(values: Any, pad: float = 0.08) -> tuple[float, float]:
    """An interval that holds the values with room to spare, and is never empty."""
    low, high = float(np.min(values)), float(np.max(values))
    flat = high - low <= 1e-13 * max(abs(low), abs(high))
    room = max(1.0, 1e-6 * abs(low)) if flat else pad * (high - low)
    return low - room, high + room


def frame(ax: Axes, points: Any, true_angles: bool = True) -> None:
    """Fit the view to the points, with equal scales if that leaves them a fair share of it."""
    box = np.array([limits(column) for column in np.asarray(points).T])
    width, height = box[:, 1] - box[:, 0]
    if true_angles and 1 / 3 < width / height < 8:
        half = np.array([max(width, 1.5 * height), max(height, width / 1.5)]) / 2
        box = box.mean(axis=1, keepdims=True) + np.outer(half, [-1, 1])
        _equal_scales(ax)
    ax.set(xlim=box[0], ylim=box[1])
    # Numbers of five digits would run into each other.
    ax.ticklabel_format(scilimits=(-3, 4))


def _equal_scales(ax: Axes) -> None:
    figure: Any = ax.figure.figure
    if isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine) and ax.get_in_layout():
        # That layout measures the room for titles from the box as it stands, and cuts them off if
        # equal scales leave the box part empty. So it starts from a box that they fill.
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position(
            (left, bottom, width, height * min(1, ax.bbox.width / ax.bbox.height / 1.5))
        )
        ax.set_in_layout(True)
    ax.set_aspect("equal", adjustable="box")


def squeeze_far_values(ax: Axes, values: Any) -> str:
    """If the margin would be a sliver, make the x axis logarithmic past ±2, and say so."""
    if (reach := np.abs(values).max()) < 12:
        return ""
    ax.set_xscale("symlog", linthresh=2, linscale=np.log10(reach) / 2)
    far = 10 ** np.arange(1.0, np.log10(reach) + 1, np.ceil(np.log10(reach) / 3))
    ticks = np.r_[-far[::-1], -2, -1, 0, 1, 2, far]
    ax.set_xticks(ticks, [number(tick, 4) for tick in ticks])
    ax.set_xlim(min(1.3 * np.min(values), -0.3), max(1.3 * np.max(values), 2))
    return " (logarithmic past ±2)"


def extent(ax: Axes) -> Any:
    """The width and height of the view, in the data's units."""
    return np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)


def grid(ax: Axes, steps: int) -> Any:
    """A steps x steps x 2 array of points that covers the view."""
    sides = np.linspace(*ax.get_xlim(), steps), np.linspace(*ax.get_ylim(), steps)
    return np.stack(np.meshgrid(*sides), axis=-1)


def feature_titles(names: Sequence[str] | None, count: int) -> list[str]:
    """Axis titles for one or two features."""
    return [short(name, 48) for name in names] if names else ["x"] if count == 1 else ["x₁", "x₂"]
