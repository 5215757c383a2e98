"""The figures for slides: overlays on a boundary, the dual's contours, maps and labellings."""

import matplotlib
import numpy as np
import pytest
from figure_reading import OVERLAPPING, SEPARABLE, X6, clouds, contours, draw, legend, line, marks
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxclass as cc
from cvxclass.plot.feature_maps import _section
from cvxclass.plot.words import distinct, name_of, number

PRIMAL = cc.SoftMarginPrimal(C=1.0)


@pytest.mark.parametrize("form", [cc.HardMarginPrimal(), cc.MaxMargin()], ids=repr)
def test_the_arrows_are_w_and_the_margin_s_width(form):
    ax = draw(cc.plot.boundary, form.solve(X6, SEPARABLE), normal=True)
    ends = {text.get_gid(): np.array([text.xyann, text.xy]) for text in ax.texts if text.get_gid()}
    assert_allclose(ends["width"] @ [0.8, 0.4] - 3, [-1, 1], atol=1e-5)
    assert_allclose(np.diff(ends["width"], axis=0), [[2, 1]], atol=1e-5)
    (step,) = np.diff(ends["w"], axis=0)
    assert_allclose(step / step[0], [1, 0.5], atol=1e-5)
    assert step[0] > 0
    assert "margin's width 2.24" in legend(ax)


@pytest.mark.parametrize("as_report", [False, True])
def test_a_checked_plane_is_drawn_as_given(as_report):
    point = {"w": [0.7, 0.1], "b": -2}
    point = PRIMAL.check(X6, OVERLAPPING, **point) if as_report else point
    found = contours(draw(cc.plot.boundary, PRIMAL.solve(X6, OVERLAPPING), point=point))[3:]
    assert len(found) == 3
    for level, vertices in found:
        assert_allclose(vertices @ [0.7, 0.1] - 2, level, atol=1e-9)


@pytest.mark.parametrize("name", ["alpha", "c"])
def test_checked_multipliers_are_drawn_with_their_kernel(name):
    X, y = clouds(30, 2)
    form, other = cc.WolfeDual(5.0, cc.RBF(0.5)), cc.WolfeDual(0.5, cc.RBF(0.5)).solve(X, y)
    form = form.rkhs() if name == "c" else form
    ax = draw(cc.plot.boundary, form.solve(X, y), point={name: getattr(other, name), "b": other.b})
    level, vertices = contours(ax)[-1]
    assert_allclose(other.decision_function(vertices), level, atol=0.01)


def test_a_report_that_does_not_fit_or_fix_the_plane_is_refused():
    with pytest.raises(ValueError, match="other rows"):
        cc.plot.boundary(PRIMAL.solve(X6, OVERLAPPING), point=PRIMAL.solve(X6, SEPARABLE).kkt())
    X, y = [[0, 0], [2, 0]], [-1, 1]
    with pytest.raises(ValueError, match="dict of the values"):
        cc.plot.boundary(PRIMAL.solve(X, y), point=PRIMAL.check(X, y, w=[1, 1], b=-1))


@pytest.mark.parametrize("form", [PRIMAL, PRIMAL.rkhs(), cc.WolfeDual(1, cc.RBF(0.3))], ids=repr)
def test_the_contours_are_those_of_the_wolfe_dual(form):
    solution, y = form.solve(X6, OVERLAPPING), OVERLAPPING
    ax = draw(cc.plot.dual_objective, solution, (1, 4))
    Q = np.outer(y, y) * (form.kernel or cc.Linear())(X6)

    def moved(points):
        alpha = np.tile(solution.alpha, (len(points), 1))
        alpha[:, [1, 4]] = points
        return alpha

    for level, vertices in contours(ax):
        alpha = moved(vertices)
        assert_allclose(alpha.sum(1) - (alpha @ Q * alpha).sum(1) / 2, level, atol=2e-3)
    assert_allclose(moved(line(ax, "Σ α y")) @ y, 0, atol=1e-9)


def test_whitened_rows_have_the_identity_for_pooled_covariance():
    X, y = clouds(40, 2)
    after = draw(cc.plot.whitening, X @ [[3, 1], [0, 0.5]], y).child_axes[1]
    parts = [c.get_offsets().data for c in after.collections if hasattr(c, "get_sizes")]
    assert_allclose(np.mean([np.cov(Z.T, ddof=0) for Z in parts], axis=0), np.eye(2), atol=1e-9)


def test_a_lifted_ring_comes_apart():
    turn = np.arange(16.0)
    X = np.c_[np.cos(turn), np.sin(turn)] * (1 + turn % 2)[:, None]
    ax = draw(cc.plot.lift, X, turn % 2)
    assert "16 of 16" in ax.get_title()
    assert_allclose(np.sort(marks(ax).sum(axis=1)), [1] * 8 + [4] * 8)
    hexagon = _section(np.array([[-1.0, 1]] * 3), np.ones(3), 0)
    assert_allclose(np.linalg.norm(hexagon - np.roll(hexagon, 1, axis=0), axis=1), [2**0.5] * 6)


@pytest.mark.parametrize(("kernel", "count"), [(None, 6), (cc.Polynomial(2), 8)])
def test_the_labellings_of_three_points_on_a_line(kernel, count):
    ax = draw(cc.plot.shattering, [[0, 0], [1, 1], [2, 2]], kernel)
    assert f"{count} of 8" in ax.get_title()
    assert [k for k, panel in enumerate(ax.patches) if panel.get_hatch()] == [2, 5][: 8 - count]


def test_given_gaussians_need_no_rows():
    ax = draw(cc.plot.gaussians, cc.QDA.from_parameters([[0, 0], [0, 0]], [1, 4]))
    assert ax.get_title().endswith("circle")
    radii = np.linalg.norm(contours(ax)[0][1], axis=1)
    assert_allclose(radii, np.sqrt(8 / 3 * np.log(4)), atol=0.03)


def test_ten_classes_have_ten_marks_that_grow_with_the_font():
    X, y = np.c_[np.arange(20) // 2, np.arange(20) % 2], np.arange(20) // 2
    model, areas = cc.NearestMean().fit(X, y), []
    for size in (10, 20):
        with matplotlib.rc_context({"font.size": size}):
            ax = draw(cc.plot.regions, model, X, y)
        areas.append(ax.collections[-1].get_sizes()[0])
    keys = ax.get_legend().get_lines()[:10]
    assert len({key.get_marker() for key in keys}) == len({key.get_color() for key in keys}) == 10
    assert areas[1] > 2 * areas[0]


@pytest.mark.parametrize(
    ("thing", "words"),
    [
        (cc.WolfeDual(1000.0, cc.RBF(1 / 3)), "Wolfe dual, C = 1000, Gaussian kernel (γ = 0.3333)"),
        (cc.L1SVM(2, fit_intercept=False), "L1 SVM, C = 2, no intercept"),
        (
            make_pipeline(StandardScaler(), cc.QDA(pooling=0.5)),
            "Standard scaler → QDA, pooling = 0.5",
        ),
    ],
)
def test_titles_are_words(thing, words):
    assert name_of(thing) == words


def test_long_names_stay_distinct():
    stem = "patients with a diagnosis of type "
    assert distinct([stem + "1", stem + "2", "well"], 21) == [
        "patient…type 1",
        "patient…type 2",
        "well",
    ]
    assert len(set(distinct([a * 50 + b * 50 + c for a in "ab" for b in "cd" for c in "ef"]))) == 8
    assert [number(v) for v in (1234.5, -2e-7, np.inf)] == ["1230", "−2e−7", "∞"]
