"""What holds for every figure: text stays text, nothing global changes, bad input is named."""

import io
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from figure_reading import OVERLAPPING, SEPARABLE, X6, draw
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV

import cvxclass as cc

# Each of these would be set as mathematics, or would stop matplotlib's parser.
X = pd.DataFrame(X6, columns=[r"$\nope{$ a", "_cost in $ or $"])
Y = np.where(OVERLAPPING > 0, "$5 to $9", r"_$\frac$")
FORM = cc.SoftMarginPrimal()
CALLS = {
    "boundary": lambda: [FORM.solve(X, Y)],
    "multipliers": lambda: [FORM.solve(X, Y)],
    "hulls": lambda: [FORM.solve(X, Y)],
    "intercept": lambda: [FORM.solve(X, Y)],
    "convergence": lambda: [FORM, X, Y],
    "path": lambda: [cc.path(X, Y)],
    "sweep": lambda: [cc.sweep(FORM, X, Y, C=[0.1, 1, 10])],
    "tuning": lambda: [GridSearchCV(cc.LDA(), {"shrinkage": [0.1, 0.9]}, cv=2).fit(X, Y)],
    "dual_objective": lambda: [FORM.solve(X, Y)],
    "whitening": lambda: [X, Y],
    "lift": lambda: [X, Y],
    "shattering": lambda: [X[:2]],
    "losses": list,
    "spectrum": lambda: [X, cc.RBF(1.0)],
    "scree": lambda: [X],
    "fisher_vs_pca": lambda: [X, Y],
    "gaussians": lambda: [cc.LDA().fit(X, Y), X, Y],
    "regions": lambda: [cc.LDA().fit(X, Y), X, Y],
}
WITH_COLUMNS = {"boundary", "hulls", "fisher_vs_pca", "gaussians", "regions", "whitening"}


@pytest.mark.parametrize("name", cc.plot.__all__)
def test_text_stays_text_and_fits_and_nothing_global_changes(name):
    settings, figures = dict.copy(matplotlib.rcParams), plt.get_fignums()
    ax = draw(getattr(cc.plot, name), *CALLS[name]())
    assert (dict.copy(matplotlib.rcParams), plt.get_fignums()) == (settings, figures)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    expected = [*X.columns] * (name in WITH_COLUMNS)
    expected += [*set(Y)] * (name in {*WITH_COLUMNS, "multipliers", "path", "lift"})
    for text in expected:
        assert text in svg.getvalue()
    drawn, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.02


@pytest.mark.parametrize("name", ["boundary", "multipliers", "whitening", "lift", "spectrum"])
def test_on_a_dark_slide_all_is_in_view_and_the_legend_is_clear(name):
    with plt.style.context(["dark_background", {"font.size": 20}]):
        ax = getattr(cc.plot, name)(*CALLS[name]())
        plt.close(ax.figure)
        ax.figure.draw_without_rendering()
    drawn, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.02
    box = ax.get_legend().get_window_extent()
    for other in (ax.patch, ax.title, *(each.xaxis.label for each in (ax, *ax.child_axes))):
        assert not box.overlaps(other.get_window_extent()) or not other.get_window_extent().width
    for key in ax.get_legend().get_lines():
        assert max(to_rgb(key.get_color())) > 0.3


def test_without_axes_a_new_figure_is_made():
    first, second = cc.plot.losses(), cc.plot.losses()
    assert first.figure is not second.figure
    plt.close(first.figure)
    plt.close(second.figure)


def test_without_a_layout_engine_the_legend_stays_inside():
    ax = cc.plot.boundary(FORM.solve(X, Y), ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y0 >= ax.bbox.y0


def test_the_report_s_figures_load_no_compiler():
    code = "import sys, cvxclass.plot.page; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


def test_matplotlib_loads_only_with_the_figures():
    code = "import sys, cvxclass as cc; cc.SoftMarginPrimal; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


@pytest.mark.parametrize(
    "rows",
    [np.ones((6, 2)), np.ones((6, 4)), X6 + 1e8, X6 * [1e6, 1e-6], np.c_[X6[:, 0], np.ones(6)]],
    ids=["constant", "constant and wide", "offset", "units", "constant column"],
)
def test_degenerate_rows_are_all_in_view(rows):
    solution = FORM.solve(rows, OVERLAPPING)
    for figure in (cc.plot.boundary, cc.plot.hulls, cc.plot.multipliers):
        ax = draw(figure, solution)
        points = np.vstack([c.get_offsets() for c in ax.collections if hasattr(c, "get_sizes")])
        spots = (ax.transScale + ax.transLimits).transform(points)
        assert len(spots) >= 6
        assert (np.abs(spots - 0.5) < 0.5).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cc.plot.boundary(FORM), "takes a Solution"),
        (lambda: cc.plot.boundary(cc.SVC()), "Solve or fit first"),
        (lambda: cc.plot.boundary(cc.SVC().fit(X6, [0, 0, 1, 1, 2, 2])), "model.solutions_"),
        (lambda: cc.plot.boundary(FORM.solve(X, Y).detached()), "attached"),
        (lambda: cc.plot.multipliers(cc.RKHS(loss="squared").solve(X, Y)), "standard SVM"),
        (lambda: cc.plot.intercept(cc.HardMarginPrimal().solve(X6, SEPARABLE)), "finite C"),
        (lambda: cc.plot.hulls(cc.WolfeDual(fit_intercept=False).solve(X, Y)), "intercept"),
        (lambda: cc.plot.convergence(FORM.solve(X, Y), X, Y), "takes a formulation"),
        (lambda: cc.plot.regions(cc.LDA(), X, Y), "not a fitted"),
        (lambda: cc.plot.regions(cc.LDA().fit(X, Y), X, SEPARABLE), "not trained on"),
        (lambda: cc.plot.gaussians(cc.SVC().fit(X, Y), X, Y), "cc.plot.regions"),
        (lambda: cc.plot.boundary(FORM.solve(X, Y), point=[1, 0]), "report from check"),
        (lambda: cc.plot.boundary(FORM.solve(X, Y), point={"w": [1]}), "w must"),
        (lambda: cc.plot.boundary(cc.SVC().fit(X, Y), normal=True), "project=True"),
        (lambda: cc.plot.dual_objective(FORM.solve(X, Y), (1, 1)), "two different rows"),
        (lambda: cc.plot.whitening(np.c_[X6, X6], Y), "two columns"),
        (lambda: cc.plot.lift(X, Y, ax=Figure().add_subplot()), 'projection="3d"'),
        (lambda: cc.plot.tuning(cc.SVCCV()), "cv_results_"),
        (lambda: cc.plot.path(FORM), r"cc.path\(X, y\)"),
        (lambda: cc.plot.scree(cc.PCA()), "fitted"),
        (lambda: cc.plot.spectrum(cc.RBF(), X), "^The samples come first"),
        (lambda: cc.plot.spectrum([cc.RBF(), cc.Linear()], X6), "^The samples come first"),
        (lambda: cc.plot.regions(X, Y, cc.LDA().fit(X, Y)), "not a fitted"),
        (lambda: cc.plot.losses(ax=Figure().subplots(1, 2)), "one matplotlib Axes"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, words):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=words):
        call()
    assert plt.get_fignums() == before
