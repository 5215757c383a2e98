"""What the explorer shows for one setting of its controls. Nothing here knows of marimo."""

from dataclasses import dataclass, replace
from html import escape

import numpy as np

from cvxclass.core.errors import CvxclassError, NotSeparable
from cvxclass.engine.solution import Solution
from cvxclass.explorer import pictures
from cvxclass.explorer.edits import MAX_POINTS
from cvxclass.explorer.problems import Choice
from cvxclass.explorer.samples import LabelledPoints
from cvxclass.kernels.standard import Linear
from cvxclass.plot.words import name_of, number


@dataclass(frozen=True)
class Scene:
    """``second`` and ``summary`` are HTML, and ``optima`` the primal's and the dual's, in words."""

    picture: pictures.Picture
    second: str
    summary: str
    optima: tuple[str, str] = ("", "")


def scene(points: LabelledPoints, choice: Choice, second: str = "multipliers") -> Scene:
    """Solve the chosen problem, and draw it.

    ``second`` stands beside the boundary. It is ``"report"``, or names a figure of ``cc.plot``.
    """
    if choice.obstacle:
        return _unsolved(points, "NO SUCH PROBLEM", choice.obstacle)
    if len(set(points.y.tolist())) < 2:
        return _unsolved(points, "NO SOLUTION", "Click the picture to add a point of each class.")
    primal = choice.primal(len(points.y))
    try:
        formulation = primal.dual() if choice.form == "dual" else primal
        solution = formulation.solve(points.X, points.y, progress=False)
    except NotSeparable as failure:
        x1, x2 = map(number, pictures.common_point(points, failure.witness).round(2))
        where = "" if type(choice.kernel) is Linear else ", here and in the kernel's feature space"
        words = (
            f"No hard margin exists. The convex hulls share the point ({x1}, {x2}), which is a "
            f"weighted mean of the ringed points of each class{where}. It would have to lie on "
            "both sides of any hyperplane that separated the classes."
        )
        summary = _summary(False, "NOT SEPARABLE", points)
        picture = pictures.unsolved(points, failure.witness)
        return Scene(picture, f"<p>{words}</p>", summary, ("infeasible", "unbounded"))
    except CvxclassError as failure:
        return _unsolved(points, "NOT SOLVED", str(failure).partition(". ")[0] + ".")
    report = solution.kkt()
    # By weak duality, the greater value is the minimising problem's.
    low, high = sorted([report.primal, report.dual])
    return Scene(
        pictures.boundary(solution),
        _second(second, solution, choice, points),
        _summary(report.certified, report.verdict, points, **_facts(solution, choice, points)),
        (f"objective {number(high, 7)}", f"objective {number(low, 7)}"),
    )


def _second(name: str, solution: Solution, choice: Choice, points: LabelledPoints) -> str:
    if name == "report":
        return replace(solution.kkt(), title=name_of(solution.formulation))._repr_html_()
    if choice.standard:
        return pictures.beside(name, solution, points)
    if name == "multipliers":
        return pictures.multipliers(solution, points)
    return "<p>This figure is of the standard SVM. Choose the hinge loss and L2.</p>"


def _facts(solution: Solution, choice: Choice, points: LabelledPoints) -> dict[str, float]:
    facts = {"C": choice.C, "λ = 1/(2CN)": 1 / (2 * choice.C * len(points.y))}
    if choice.standard:
        facts |= {"margin": solution.margin, "support vectors": len(solution.support)}
    return facts | {"training errors": int(np.sum(solution.predict(points.X) != points.y))}


def _summary(ok: bool, verdict: str, points: LabelledPoints, **facts: float) -> str:
    parts = [f'<b id="verdict" class="{"ok" * ok}">{verdict}</b>']
    for name, value in ({"N": len(points.y)} | facts).items():
        parts.append(f"<span>{name}: <b>{number(value)}</b></span>")
    if len(points.y) >= MAX_POINTS:
        parts.append(f"<mark>The limit is {MAX_POINTS} points. Remove one to add another.</mark>")
    return " ".join(parts)


def _unsolved(points: LabelledPoints, verdict: str, why: str) -> Scene:
    summary = _summary(False, verdict, points)
    return Scene(pictures.unsolved(points), f"<p>{escape(why)}</p>", summary)
