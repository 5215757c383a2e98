"""Titles and legends that fit their share of the figure, at any font size."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from cvxclass.plot import style, words

#: The mean width of a character, in units of the font size.
CHARACTER = 0.56
#: A legend stands beside axes whose share of the figure is this many times as wide as high.
WIDE = 1.5
#: The most of that share's width that a legend beside takes, and of its height one below.
MAX_BESIDE, MAX_BELOW = 0.36, 0.27
#: The sizes that a legend tries in turn, relative to the font's.
LEGEND_SIZES = (0.833, 0.75, 0.67, 0.6, 0.54)


def class_keys(classes: Sequence[Any], signed: bool = False) -> list[Artist]:
    """A legend entry per class."""
    names = [name if len(name) > 3 else f"class {name}" for name in words.distinct(classes, 22)]
    if signed and list(classes) == [-1, 1]:
        names = ["y = −1", "y = +1"]
    elif signed:
        names = [f"{names[0]} (y = −1)", f"{names[1]} (y = +1)"]
    return [style.key(name, **style.marks(k)) for k, name in enumerate(names)]


def feature_titles(names: Sequence[str] | None, count: int) -> list[str]:
    """Axis titles for one or two features."""
    return words.distinct(names[:2], 48) if names else ["x"] if count == 1 else ["x₁", "x₂"]


def label(
    ax: Axes, title: str, x: str, y: str, *groups: Sequence[Artist], beside: bool = True
) -> Axes:
    """Add the title, the axes' names and a legend of these groups, all as plain text."""
    em, (width, height) = style.points("font.size"), _room(ax)
    # The ticks and the name of the vertical axis take about this much.
    width -= 3.5 * em
    beside &= width + 3.5 * em > WIDE * height
    taken = _legend(ax, [list(group) for group in groups if group], width, height, beside)
    # A title is centred on the axes, and may overhang them by as much as those ticks.
    title = _wrapped(title, width - taken[0] + 6 * em * bool(taken[0]), em)
    ax.set_title(title, fontsize="medium", **style.AS_TEXT)
    size = style.points("axes.labelsize")
    ax.set_xlabel(_wrapped(x, width - taken[0], size), **style.AS_TEXT)
    ax.set_ylabel(_wrapped(y, height - taken[1] - 4 * em, size), **style.AS_TEXT)
    if (legend := ax.get_legend()) and taken[1]:
        drop = 1.2 * (style.points("xtick.labelsize") + size * (ax.get_xlabel().count("\n") + 1))
        figure: Any = ax.figure.figure
        legend.set_bbox_to_anchor(
            (0.5, 0), offset_copy(ax.transAxes, figure, y=-drop - 8, units="points")
        )
    return ax


def _room(ax: Axes) -> tuple[float, float]:
    """The width and height, in points, that these axes have with their labels."""
    figure: Any = ax.figure
    size = figure.bbox.size * 72 / figure.dpi
    if (cell := ax.get_subplotspec()) is None:
        width, height = size * ax.get_position().size
        return width, height
    rows, columns = cell.get_gridspec().get_geometry()
    return size[0] * len(cell.colspan) / columns, size[1] * len(cell.rowspan) / rows


def _wrapped(text: str, room: float, size: float) -> str:
    """Lines that fit, broken between words but not inside an equation."""
    most = max(int(room / (CHARACTER * size)), 16)
    lines = (line.replace(" = ", "\0=\0") for line in text.splitlines())
    filled = (textwrap.fill(line, most, break_on_hyphens=False) for line in lines)
    return "\n".join(filled).replace("\0", " ")


def _legend(
    ax: Axes, groups: list[list[Artist]], width: float, height: float, beside: bool
) -> tuple[float, float]:
    """Draw the largest legend that fits, and return the width and the height that it takes."""
    if not groups:
        return 0, 0
    figure: Any = ax.figure.figure
    keys, em = [key for group in groups for key in group], matplotlib.rcParams["font.size"]
    # Only a layout engine makes room outside the axes. Without one, a legend there is cut off.
    if figure.get_layout_engine() is None:
        _draw(ax, [keys], loc="best", fontsize="x-small")
        return 0, 0
    tallest = range(-(-len(keys) // 5), len(keys) + 1)
    layouts = [groups] * (len(groups) > 1)
    layouts += [[keys[k : k + rows] for k in range(0, len(keys), rows)] for rows in tallest]
    for size in (share * em for share in LEGEND_SIZES):
        wide, high = _size([keys], size)
        if beside and wide < MAX_BESIDE * width and high < 0.8 * height:
            _draw(
                ax, [keys], loc="center left", bbox_to_anchor=(1, 0.5), fontsize=size, frameon=False
            )
            return wide, 0
        columns = next((each for each in layouts if _size(each, size)[0] <= width), [keys])
        if (high := _size(columns, size)[1]) <= MAX_BELOW * height:
            break
    _draw(ax, columns, loc="upper center", fontsize=size, frameon=False)
    return 0, high


def _size(columns: list[list[Artist]], size: float) -> tuple[float, float]:
    lengths = [max(len(str(key.get_label())) for key in column) for column in columns]
    return size * sum(CHARACTER * n + 3.2 for n in lengths), 1.5 * size * max(map(len, columns))


def _draw(ax: Axes, columns: list[list[Artist]], **place: Any) -> None:
    rows, blank = max(map(len, columns)), style.key(" ", linestyle="none")
    keys = [key for column in columns for key in [*column, *[blank] * (rows - len(column))]]
    # Marks grow with the font, so they shrink with the legend's.
    if not isinstance(size := place["fontsize"], str):
        place["markerscale"] = size / (LEGEND_SIZES[0] * style.points("font.size"))
    legend = ax.legend(
        handles=keys, ncols=len(columns), columnspacing=1, handletextpad=0.5, **place
    )
    for text in legend.get_texts():
        text.set(**style.AS_TEXT)
