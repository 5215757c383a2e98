"""The explorer's controls and layout, as a marimo app. A cell reruns when its arguments change."""

# marimo reads the cells from this file's text and passes the arguments itself.
# mypy: ignore-errors

import marimo

app = marimo.App(width="full", app_title="cvxclass explorer")

with app.setup:
    import math

    import marimo as mo

    import cvxclass as cc
    from cvxclass.explorer.canvas import Canvas
    from cvxclass.explorer.samples import SETS
    from cvxclass.explorer.scene import scene


@app.cell
def _():
    def _choice(label, options):
        return mo.ui.dropdown(options, next(iter(options)), allow_select_none=False, label=label)

    def _decades(label, least, most, value):
        steps = [float(f"{m}e{power}") for power in range(least, most) for m in (1, 2, 5)]
        return mo.ui.slider(steps=[*steps, 10.0**most], value=value, label=label, show_value=True)

    data = _choice("Data", list(SETS))
    kernel = _choice("Kernel", ["linear", "Gaussian", "polynomial"])
    form = _choice("Form", {"primal": "primal", "dual": "dual", "RKHS": "rkhs"})
    scale = _choice("Slack priced by", ["C", "λ", "hard margin"])
    second = _choice(
        "Second figure",
        {
            "multipliers": "multipliers",
            "convex hulls": "hulls",
            "objective against b": "intercept",
            "solver's iterates": "convergence",
        },
    )
    C, lam = _decades("C", -3, 3, 1.0), _decades("λ", -5, 1, 0.01)
    gamma = _decades("γ", -2, 1, 0.5)
    degree = mo.ui.slider(1, 5, value=2, label="degree", show_value=True)
    label = mo.ui.radio({"● −1": -1, "▲ +1": 1}, "▲ +1", inline=True)
    reset = mo.ui.button(label="Reset points")
    return C, data, degree, form, gamma, kernel, label, lam, reset, scale, second


@app.cell
def _(data, reset):
    _ = reset.value
    get_points, set_points = mo.state(SETS[data.value]())
    return get_points, set_points


@app.cell
def _():
    canvas = Canvas()
    clickable = mo.ui.anywidget(canvas)
    return canvas, clickable


@app.cell
def _(canvas, label, set_points):
    canvas.on_click = lambda spot: set_points(lambda points: points.clicked(spot, label.value))


@app.cell
def _(C, data, degree, form, gamma, kernel, label, lam, reset, scale, second):
    def _row(*items):
        shown = [item for item in items if item is not None]
        return mo.hstack(shown, justify="start", align="center", gap=1.5, wrap=True)

    _shape = {"Gaussian": gamma, "polynomial": degree}.get(kernel.value)
    _price = {"C": C, "λ": lam}.get(scale.value)
    mo.vstack(
        [
            mo.md("### The SVM, primal and dual"),
            _row(data, form, kernel, _shape, scale, _price),
            _row(mo.md("Click a point to remove it, or empty space to add"), label, reset, second),
        ]
    )


@app.cell
def _(C, canvas, degree, form, gamma, get_points, kernel, lam, scale, second):
    _points = get_points()
    _kernels = {"Gaussian": cc.RBF(gamma.value), "polynomial": cc.Polynomial(degree.value)}
    _costs = {"C": C.value, "λ": cc.C_from_lam(lam.value, max(len(_points.y), 1))}
    _kernel, _cost = _kernels.get(kernel.value, cc.Linear()), _costs.get(scale.value, math.inf)
    shown = scene(_points, _kernel, form.value, _cost, second.value)
    canvas.picture, canvas.box = shown.picture, shown.box
    return (shown,)


@app.cell
def _(clickable, shown):
    # Three panels abreast on a wide screen, and two on a narrow one.
    _columns = "repeat(auto-fill, minmax(min(28em, 100%), 1fr))"
    mo.Html(f"""
        <div id="summary">{shown.summary}</div>
        <div style="display:grid; gap:1em; grid-template-columns:{_columns}; margin-top:.6em">
            <div>{clickable}</div>
            <div>{shown.second}</div>
            <div style="zoom:.88; min-width:0">{shown.report}</div>
            <div style="min-width:0">{shown.problem}</div>
        </div>
    """)
