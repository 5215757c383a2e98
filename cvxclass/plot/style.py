"""The look that all figures share. Every setting is made on an artist, never on matplotlib.

Colours follow the style's text and background. Marks and lines grow with its font size.
"""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cvxclass.plot.words import number

Colour = tuple[float, float, float]
# The first six are Okabe and Ito's, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#56b4e9", RED, "#808080", "#7e4fc4", "#a5b818", "#8c5a3c")
MARKERS = "o^sDvP<X*>p"
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":", (0, (5, 1.5, 1, 1.5, 1, 1.5)))
GREY = "#808080"
SIZE = (6.4, 5.0)
#: Past this many marks, a vector file holds them as one bitmap.
MAX_VECTOR_MARKS = 400
#: Keywords under which matplotlib shows text as it is written.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
STRETCHED = "at unequal scales, which change the angles"
_LENGTHS = ("linewidth", "linewidths", "markersize", "markeredgewidth", "mutation_scale")


def points(setting: Any) -> float:
    """One of matplotlib's font sizes, such as ``"axes.labelsize"``."""
    return FontProperties(size=matplotlib.rcParams[setting]).get_size_in_points()


def scale() -> float:
    """The factor on marks and lines: 1 at 10 pt, and 1.7 at 20 pt."""
    return float((points("font.size") / 10) ** 0.75)


def sized(**look: Any) -> dict[str, Any]:
    """An artist's keywords, with the lengths and the area ``s`` grown to suit the font."""
    factors = dict.fromkeys(_LENGTHS, scale()) | {"s": scale() ** 2}
    return {k: v * factors[k] if k in factors else v for k, v in look.items()}


def axes(ax: Axes | None, projection: str = "rectilinear", panels: int = 1) -> Axes:
    """The given axes, or those of a new pyplot figure, which at 20 pt has a slide's shape."""
    if ax is None:
        import matplotlib.pyplot as plt

        size = SIZE[0] * max(scale() ** 1.25, panels**0.7), SIZE[1] * scale() ** 0.6
        return plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one matplotlib Axes or None, not {type(ax).__name__}.")
    if (ax.name == "3d") != (projection == "3d"):
        raise ValueError(f'This figure needs axes from add_subplot(projection="{projection}").')
    return ax


def private_axes(size: tuple[float, float] = SIZE) -> Axes:
    """The axes of a figure that pyplot does not know of, so that no window or backend is needed."""
    return Figure(figsize=size, layout="constrained").add_subplot()


def _mixed(shade: Any, other: Any, share: float) -> Colour:
    red, green, blue = share * np.array(to_rgb(shade)) + (1 - share) * np.array(to_rgb(other))
    return float(red), float(green), float(blue)


def _dark() -> bool:
    return sum(to_rgb(matplotlib.rcParams["text.color"])) > 1.5


def paper() -> Colour:
    """The colour of the background. A transparent one is taken to contrast with the text."""
    face = matplotlib.rcParams["axes.facecolor"]
    return to_rgb(face if to_rgba(face)[3] else "black" if _dark() else "white")


def ink() -> Colour:
    """The colour of lines and edges: nearly that of the text."""
    return _mixed(matplotlib.rcParams["text.color"], paper(), 0.87)


def colour(k: int) -> Colour:
    """The k-th colour, lightened on a dark style."""
    return _mixed(COLOURS[k % len(COLOURS)], "white", 0.8 if _dark() else 1)


def marks(k: int) -> dict[str, Any]:
    """The shape and the colour of the k-th class or series."""
    return {"marker": MARKERS[k % len(MARKERS)], "color": colour(k)}


def series(k: int, **look: Any) -> dict[str, Any]:
    """The colour and the dashes of the k-th line, with any further keywords."""
    return {"color": colour(k), "linestyle": DASHES[k % len(DASHES)]} | look


def tint(shade: Any, strength: float) -> Colour:
    """A colour mixed with the background. Unlike transparency, this prints the same everywhere."""
    # On black, a weak tint is lost.
    return _mixed(shade, paper(), strength**0.7 if _dark() else strength)


def outline(shade: Any) -> Colour:
    """A colour nearer the text's, for edges that must show on its own tint and in grey print."""
    return _mixed(shade, matplotlib.rcParams["text.color"], 0.72)


def mark_area(count: int) -> float:
    """The area of an ordinary mark among this many, in square points at 10 pt."""
    return float(np.clip(420 / np.sqrt(count), 6, 48))


def scatter(ax: Axes, points: Any, **look: Any) -> None:
    """Marks at the rows of an n x 2 array, or n x 3 on such axes."""
    look = {"zorder": 3, "rasterized": len(points) > MAX_VECTOR_MARKS} | look
    ax.scatter(*points.T, **sized(**look))


def scatter_classes(ax: Axes, points: Any, labels: Any, area: float, **look: Any) -> None:
    """Mark each row by its class, which is 0 or 1."""
    for k in (0, 1):
        scatter(ax, points[labels == k], s=area, **marks(k) | {"linewidths": 0} | look)


def strokes(ax: Axes, starts: Any, ends: Any, **look: Any) -> None:
    """A straight stroke from each start to its end, which leaves the view as it is."""
    look = sized(rasterized=len(starts) > MAX_VECTOR_MARKS, **look)
    ax.add_collection(LineCollection(list(np.stack([starts, ends], 1)), **look), autolim=False)


def contour(ax: Axes, mesh: Any, f: Any, level: float, zorder: float = 2, **look: Any) -> None:
    """The line on which f, given at the points of a ``grid``, has this level."""
    # A function that is constant up to rounding has no lines to draw.
    if f.min() + 1e-9 < level < f.max() - 1e-9:
        look = {f"{name}s": [value] for name, value in sized(**look).items()}
        ax.contour(mesh[..., 0], mesh[..., 1], f, [level], zorder=zorder, **look)


def note(ax: Axes, text: str, at: Any, offset: Any = (0, 0), **look: Any) -> None:
    """Text among the marks, on a backing, ``offset`` points from a place in the data."""
    box = {"boxstyle": "round,pad=0.15", "fc": paper(), "ec": "none", "alpha": 0.8}
    usual: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small", "zorder": 7}
    look = usual | AS_TEXT | look | {"bbox": box | look.get("bbox", {}), "in_layout": False}
    ax.annotate(text, tuple(at), tuple(offset), textcoords="offset points", **look)


def letter(ax: Axes, name: str, at: Any, direction: Any) -> None:
    """The name of a point or an arrow, a little way from it in this direction."""
    offset = points("font.size") * direction / np.linalg.norm(direction)
    box = {"boxstyle": "circle,pad=0.15"}
    note(ax, name, at, offset, fontsize="medium", fontweight="bold", bbox=box)


def _line(look: dict[str, Any]) -> dict[str, Any]:
    return sized(**{"linewidth": 1.5, "markersize": 6, "markeredgewidth": 1} | look)


def plot(ax: Axes, *data: Any, **look: Any) -> list[Any]:
    """``ax.plot``, grown to suit the font."""
    return list(ax.plot(*data, **_line(look)))


def key(label: str, **look: Any) -> Line2D:
    """A legend entry: a mark if the look has a marker, else a line."""
    usual: dict[str, Any] = {"color": ink(), "linestyle": "none" if "marker" in look else "-"}
    return Line2D([], [], label=label, **_line(usual | look))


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
        shape = ax.bbox.width / ax.bbox.height / 1.5
        ax.set_position((left, bottom, width / max(1, shape), height * min(1, shape)))
        ax.set_in_layout(True)
    ax.set_aspect("equal", adjustable="box")


def squeeze_far_values(ax: Axes, values: Any) -> str:
    """If the margin would be a sliver, make the x axis logarithmic past ±2, and say so."""
    if (largest := np.abs(values).max()) < 12:
        return ""
    ax.set_xscale("symlog", linthresh=2, linscale=np.log10(largest) / 2)
    far = 10 ** np.arange(1.0, np.log10(largest) + 1, np.ceil(np.log10(largest) / 3))
    ticks = np.r_[-far[::-1], -2, -1, 0, 1, 2, far]
    ax.set_xticks(ticks, [number(tick, 4) for tick in ticks])
    ax.set_xlim(min(1.3 * np.min(values), -0.3), max(1.3 * np.max(values), 2))
    return " (logarithmic past ±2)"


def count_along_x(ax: Axes, most: int) -> None:
    """Give the x axis whole ticks, or a logarithmic scale if it counts far."""
    if most > 60:
        ax.set_xscale("log")
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def fractions(ax: Axes, points: Any) -> Any:
    """Where points lie in the view, from 0 to 1 along each axis."""
    return (ax.transScale + ax.transLimits).transform(points)


def extent(ax: Axes) -> Any:
    """The width and height of the view, in the data's units."""
    return np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)


def grid(ax: Axes, steps: int) -> Any:
    """A steps x steps x 2 array of points that covers the view."""
    sides = np.linspace(*ax.get_xlim(), steps), np.linspace(*ax.get_ylim(), steps)
    return np.stack(np.meshgrid(*sides), axis=-1)
