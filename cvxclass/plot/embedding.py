"""Figures and statements as HTML that carries its own images."""

import base64
import functools
import io
import re
import threading
import warnings
from html import escape
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import math_to_image

from cvxclass.formulations.base import Formulation
from cvxclass.symbolic.markup import Math

#: matplotlib's parser of formulas and its settings are shared by all threads.
DRAWING = threading.RLock()
# matplotlib's TeX lacks some short forms, and leaves no space around a sum.
_SPELLINGS = {
    r"\\tfrac": r"\\frac",
    r"\\operatorname\{\\text": r"{\\mathrm",
    r"\\([gl]e)\b": r"\\\1q",
    r"\\sum(_\{\w+\})?": r"\\,\g<0>\\,",
}


def _address(svg: io.BytesIO) -> str:
    # The metadata holds the time of drawing, and with it no two pages would be equal.
    content = re.sub(rb"<metadata>.*?</metadata>", b"", svg.getvalue(), flags=re.DOTALL)
    return "data:image/svg+xml;base64," + base64.b64encode(content).decode()


def figure_address(ax: Axes) -> str:
    """The axes' figure as a data address. Its text is left to the browser, which has more fonts."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "cvxclass", "savefig.bbox": None}
    svg, figure = io.BytesIO(), ax.figure.figure
    with DRAWING, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", dpi=150)
    return _address(svg)


@functools.lru_cache(maxsize=128)
def _formula(formula: Math) -> str:
    source = formula.latex
    for short, full in _SPELLINGS.items():
        source = re.sub(short, full, source)
    svg, font = io.BytesIO(), FontProperties(size=15, math_fontfamily="cm")
    settings: Any = {"svg.fonttype": "path", "svg.hashsalt": "cvxclass", "savefig.bbox": None}
    settings |= {"text.usetex": False, "text.parse_math": True, "savefig.transparent": True}
    with DRAWING, matplotlib.rc_context(settings):
        depth = math_to_image(f"${source}$", svg, font, format="svg")
    place = f"vertical-align:{-depth:.1f}pt;display:inline;max-width:none;margin:0"
    return f'<img src="{_address(svg)}" alt="{escape(formula.text)}" style="{place}">'


def statement(formulation: Formulation) -> str:
    """A problem, typeset. Each formula is an image whose alternative text is the formula."""
    table = formulation.mathematics().blocks[-1]
    if isinstance(table, str):
        return f"<pre>{escape(str(formulation))}</pre>"
    rows = []
    for lead, formula, *notes in table:
        note = notes[0].text if notes else ""
        named = f"multiplier <code>{escape(note[1:-1])}</code>"
        rows.append((lead.text, formula, named if note.startswith("[") else escape(note)))
    cell = 'style="padding:.2em 1.2em .2em 0;vertical-align:baseline;white-space:nowrap"'
    body = "".join(
        f"<tr><td {cell}>{lead}</td><td {cell}>{_formula(formula)}</td><td {cell}>{note}</td></tr>"
        for lead, formula, note in rows
    )
    frame = "overflow-x:auto;background:#fff;color:#222"
    return f'<div style="{frame}"><table class="statement">{body}</table></div>'
