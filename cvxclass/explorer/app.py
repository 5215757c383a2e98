"""The explorer's controls and layout, as a marimo app. A cell reruns when its arguments change."""

# marimo reads the cells from this file's text and passes the arguments itself.
# mypy: ignore-errors

import marimo

app = marimo.App(width="full", app_title="cvxclass explorer", css_file="app.css")

with app.setup:
    import math
    from html import escape

    import marimo as mo

    import cvxclass as cc
    from cvxclass.explorer.canvas import Canvas
    from cvxclass.explorer.edits import replay
    from cvxclass.explorer.problems import FORMS, LOSSES, PENALTIES, Choice
    from cvxclass.explorer.scene import scene
    from cvxclass.plot.words import number
    from cvxclass.symbolic.markup import Sheet


@app.cell
def _():
    def _choice(label, options):
        return mo.ui.dropdown(options, next(iter(options)), allow_select_none=False, label=label)

    def _decades(label, least, most, value):
        steps = [float(f"{m}e{power}") for power in range(least, most) for m in (1, 2, 5)]
        return mo.ui.slider(steps=[*steps, 10.0**most], value=value, label=label)

    loss, penalty = _choice("Loss", LOSSES), _choice("Penalty", PENALTIES)
    kernel = _choice("Kernel", ["linear", "Gaussian", "polynomial"])
    form = _choice("Solve", FORMS)
    scale = _choice("Price", ["C", "λ", "hard margin"])
    second = _choice(
        "Show",
        {
            "multipliers": "multipliers",
            "convex hulls": "hulls",
            "objective against b": "intercept",
            "solver's iterates": "convergence",
            "KKT report": "report",
        },
    )
    C, lam = _decades("C", -3, 3, 1.0), _decades("λ", -5, 1, 0.01)
    gamma = _decades("γ", -2, 1, 0.5)
    degree = mo.ui.slider(1, 5, value=2, label="degree")
    derive = mo.ui.switch(label="Derivation of the dual")
    return C, degree, derive, form, gamma, kernel, lam, loss, penalty, scale, second


@app.cell
def _():
    get_edits, set_edits = mo.state([])
    canvas = Canvas()
    canvas.observe(lambda change: set_edits(change["new"]), "edits")
    clickable = mo.ui.anywidget(canvas)
    return canvas, clickable, get_edits


@app.cell
def _(C, degree, form, gamma, kernel, lam, loss, penalty, scale):
    def _valued(slider):
        if slider is None:
            return ""
        return f"<div>{slider}<output>{number(slider.value)}</output></div>"

    _shape = {"Gaussian": gamma, "polynomial": degree}.get(kernel.value)
    _price = {"C": C, "λ": lam}.get(scale.value)
    mo.Html(f"""
        <div id="controls">{form}{loss}{penalty}{scale}{_valued(_price)}{kernel}{_valued(_shape)}
        </div>
    """)


@app.cell
def _(C, degree, form, gamma, get_edits, kernel, lam, loss, penalty, scale):
    sample, points = replay(get_edits())
    _kernels = {"Gaussian": cc.RBF(gamma.value), "polynomial": cc.Polynomial(degree.value)}
    _costs = {"C": C.value, "λ": cc.C_from_lam(lam.value, max(len(points.y), 1))}
    _kernel, _cost = _kernels.get(kernel.value, cc.Linear()), _costs.get(scale.value, math.inf)
    choice = Choice(_cost, _kernel, form.value, loss.value, penalty.value)
    return choice, points, sample


@app.cell
def _(canvas, choice, get_edits, points, sample, second):
    shown = scene(points, choice, second.value)
    canvas.picture = vars(shown.picture) | {"sample": sample, "seen": len(get_edits())}
    return (shown,)


@app.cell
def _(choice, points):
    derivation = None if choice.obstacle else choice.derivation(max(len(points.y), 1))
    return (derivation,)


@app.cell
def _(choice, clickable, derivation, derive, second, shown):
    def _typeset(sheet):
        return mo.md(f"$${sheet.latex()}$$").text

    _problems = ""
    if derivation is not None:
        for _side, _optimum in zip(("primal", "dual"), shown.optima, strict=True):
            _solved = (_side == "dual") == (choice.form == "dual")
            _problems += f"""<section id="{_side}" class="{"solved" * _solved}">
                <header>{_side.title()} <span>{_optimum}</span></header>
                {_typeset(getattr(derivation, _side))}</section>"""

    _beside = f'<div id="second">{shown.second}</div>'
    if derive.value and derivation is not None:
        # The first block is the formulation's name in Python.
        _steps = [
            f"<p>{escape(block)}</p>" if isinstance(block, str) else _typeset(Sheet(block))
            for block in derivation.blocks[1:]
        ]
        _beside += f'<div id="derivation">{"".join(_steps)}</div>'

    mo.Html(f"""
        <div id="panels">
            <div>{clickable}</div>
            <div><nav>{second}{derive}</nav>{_beside}</div>
            <div id="summary">{shown.summary}</div>
            {_problems}
        </div>
    """)
