"""Everything that ``cvxclass check`` found, as one HTML page that needs no other file."""

import math
from collections.abc import Callable
from html import escape
from typing import Any

import cvxclass
from cvxclass.analysis.all_forms import AllForms
from cvxclass.engine.plan import work_for_cvxpy
from cvxclass.engine.solution import Solution
from cvxclass.plot import style
from cvxclass.plot.convex_hulls import hulls
from cvxclass.plot.embedding import figure_address, statement
from cvxclass.plot.iterations import convergence
from cvxclass.plot.margins import boundary
from cvxclass.plot.optimality import intercept, multipliers
from cvxclass.verify.render import as_html

#: Iterates take some twenty more solves, so they are drawn only for problems this small, as a
#: share of the largest that goes to CVXPY by default.
MAX_WORK_FOR_ITERATES = 0.35
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 64em; margin: 2em auto; padding: 0 1.2em; }
h1 { font-size: 1.7em; margin-bottom: .6em; overflow-wrap: anywhere; }
h2 { font-size: 1.25em; margin: 1.8em 0 .6em; border-bottom: 1px solid #ccc; break-after: avoid; }
.statement { margin: .4em 0 1.2em 1.2em; }
.statement code, figcaption, footer { color: #555; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24em, 100%), 1fr));
           gap: 1.5em 2em; }
pre { overflow-x: auto; line-height: 1.35; }
figure { margin: 0; }
figure img { width: 100%; }
figcaption, footer { font-size: .9em; }
footer { margin-top: 3em; padding-top: .6em; border-top: 1px solid #ccc; overflow-wrap: anywhere; }
figure, .statement, .cvxclass-report { break-inside: avoid; }
@media print {
  body { margin: 0; zoom: .78; max-width: none; print-color-adjust: exact; }
  .figures { grid-template-columns: 1fr 1fr; }
}
"""
# The page runs no script and may load nothing, whatever the labels in it say.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def report_page(result: AllForms) -> str:
    """The summary, the figures, each problem with its certificate, and the comparisons."""
    reports, title = result.reports, escape(result.title)
    rkhs = None if result.equivalence is None else result.equivalence.rkhs
    problems = {"The primal": result.primal, "The dual": result.dual, "The RKHS problem": rkhs}
    standard, form = result.standard, result.primal.formulation
    sections = {"The solution in pictures": _figures(result.primal)} if standard else {}
    for heading, solution in problems.items():
        if solution is not None:
            # matplotlib typesets too little of LaTeX for every formulation.
            shown = (statement if standard else _as_text)(solution.formulation)
            sections[heading] = shown + as_html(solution.kkt().page())
        if solution is result.primal:
            sections["From the primal to the dual"] = _as_text(form.derivation())
    for heading, name in [
        ("The dual against the primal", "comparison"),
        ("The RKHS problem against the SVM", "equivalence"),
        ("Fisher's direction", "fisher"),
    ]:
        if name in reports:
            sections[heading] = as_html(reports[name].page())
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items())
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>cvxclass check: {title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{"One SVM in every form" if standard else escape(type(form).__name__)}</h1>
{as_html(result.page())}
{body}
<footer>Made by cvxclass {cvxclass.__version__}. Every verdict is computed from the data, not taken
from a solver. The data's SHA-256 fingerprint is
{result.primal.training_data().samples.fingerprint}.</footer>
</body>
</html>
"""


def _as_text(mathematics: Any) -> str:
    return f"<pre>{escape(str(mathematics))}</pre>"


def _figures(solution: Solution) -> str:
    form: Any = solution.formulation
    samples = (data := solution.training_data()).samples
    primal = "The primal picture. Only rows on the margin or short of it have α&nbsp;&gt;&nbsp;0."
    conditions = "The KKT conditions. At the optimum every row lies on the grey step."
    figures = [_figure(primal, boundary, solution), _figure(conditions, multipliers, solution)]
    if all(solution.alpha[data.rows][data.labels == k].sum() > 0 for k in (0, 1)):
        caption = "The dual picture. The multipliers pick the nearest points of the two hulls."
        figures.append(_figure(caption, hulls, solution))
    if work_for_cvxpy(data) <= MAX_WORK_FOR_ITERATES and solution.solver == "CLARABEL":
        caption = "The solver's own iterates, from a second run. The optimum lies between P and D."
        figures.append(_figure(caption, convergence, form, samples.inputs, samples.labels))
    elif math.isfinite(form.C):
        caption = "The objective against the intercept. Where it is flat, b is not unique."
        figures.append(_figure(caption, intercept, solution))
    return f'<div class="figures">{"".join(figures)}</div>'


def _figure(caption: str, draw: Callable[..., Any], *arguments: Any) -> str:
    try:
        ax = draw(*arguments, ax=style.private_axes())
    except cvxclass.NotCertified as failure:
        return f"<p>{escape(str(failure))}</p>"
    image = f'<img src="{figure_address(ax)}" alt="{escape(ax.get_title())}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
