"""What the explorer shows for one setting of its controls. Nothing here knows of marimo."""

import math
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cvxclass import plot
from cvxclass.core.errors import CvxclassError, NotSeparable
from cvxclass.engine.scales import lam_from_C
from cvxclass.engine.solution import Solution
from cvxclass.explorer.samples import VIEW, Points
from cvxclass.formulations.standard import WolfeDual
from cvxclass.plot import style
from cvxclass.plot.embedding import DRAWING, figure_address, statement
from cvxclass.plot.labels import class_keys, label


@dataclass(frozen=True)
class Scene:
    """Two figures as data addresses, and the rest as HTML.

    ``box`` is where ``VIEW`` lies in the first figure: left, bottom, right and top, as fractions.
    """

    picture: str
    box: list[float]
    second: str = ""
    summary: str = ""
    problem: str = ""
    report: str = ""


def scene(points: Points, kernel: Any, form: str, C: float, second: str = "multipliers") -> Scene:
    """Solve the ``"primal"``, ``"dual"`` or ``"rkhs"`` form, and draw it.

    ``second`` names the figure of ``cc.plot`` that stands beside the boundary.
    """
    if len(set(points.y.tolist())) < 2:
        return _unsolved(points, "Click in the picture to add a point of each class.")
    if form == "rkhs" and math.isinf(C):
        return _unsolved(points, "A hard margin has no RKHS form. Choose another form, or a C.")
    formulation = getattr(WolfeDual(C, kernel), form)(n=len(points.y))
    try:
        solution = formulation.solve(points.X, points.y, progress=False)
    except NotSeparable as failure:
        words = "No hard margin exists: the ringed points mix to the same point in both classes."
        return _unsolved(points, words, statement(formulation), failure.witness > 0)
    except CvxclassError as failure:
        return _unsolved(points, str(failure).partition(". ")[0] + ".", statement(formulation))
    with DRAWING:
        ax = plot.boundary(solution, view=VIEW, ax=style.private_axes())
        return Scene(
            *_clickable(ax),
            second=_second(second, solution, points),
            summary=_summary(solution, C, points),
            problem=statement(formulation),
            report=solution.kkt()._repr_html_(),
        )


def _second(name: str, solution: Solution, points: Points) -> str:
    given = (solution.formulation, points.X, points.y) if name == "convergence" else (solution,)
    try:
        ax = getattr(plot, name)(*given, ax=style.private_axes())
    except (ValueError, CvxclassError) as refusal:
        return f"<p>{escape(str(refusal).partition('. ')[0])}.</p>"
    return f'<img src="{figure_address(ax)}" alt="{name}" style="width:100%">'


def _summary(solution: Solution, C: float, points: Points) -> str:
    n, wrong = len(points.y), np.count_nonzero(solution.predict(points.X) != points.y)
    facts = {"N": n, "C": f"{C:.3g}" if math.isfinite(C) else "∞"}
    facts["λ = 1/(2CN)"] = f"{lam_from_C(C, n):.3g}" if math.isfinite(C) else 0
    facts |= {"margin": f"{solution.margin:.3g}", "support vectors": len(solution.support)}
    facts["training errors"] = wrong
    return " &emsp; ".join(f"{name}: <b>{value}</b>" for name, value in facts.items())


def _unsolved(points: Points, words: str, problem: str = "", ringed: Any = None) -> Scene:
    with DRAWING:
        ax = style.private_axes()
        style.frame(ax, VIEW)
        for k, sign in enumerate((-1, 1)):
            look = {"marker": style.marker(k), "color": style.colour(k)}
            style.scatter(ax, points.X[points.y == sign], s=40, **look)
        if ringed is not None:
            style.scatter(ax, points.X[ringed], s=200, facecolors="none", edgecolors=style.ink())
        label(ax, "No classifier", "x₁", "x₂", class_keys([-1, 1], signed=True))
        return Scene(*_clickable(ax), summary=f"<b>{escape(words)}</b>", problem=problem)


def _clickable(ax: Axes) -> tuple[str, list[float]]:
    # A fixed place keeps the points still under the pointer while the legend and title change.
    figure: Any = ax.figure
    figure.set_layout_engine("none")
    ax.set_position((0.09, 0.225, 0.89, 0.715))
    address = figure_address(ax)
    corners = (ax.transData + figure.transFigure.inverted()).transform(VIEW)
    return address, corners.ravel().tolist()
