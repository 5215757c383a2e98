"""Raw scales, rare classes, one feature and other problems than the SVM still read truly."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from figure_reading import clouds, draw, legend, line
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose

import cvxclass as cc

X, Y = clouds(80, 2)
RAW = X * [3e4, 0.01] + [1e5, 0.03]


def on_screen(ax, points):
    return (ax.transScale + ax.transLimits).transform(points)


def test_at_raw_scales_slacks_reach_their_margins_in_view():
    solution = cc.SoftMarginPrimal().solve(RAW, Y)
    ax = draw(cc.plot.boundary, solution)
    (strokes,) = [each for each in ax.collections if isinstance(each, LineCollection)]
    feet = np.array(strokes.get_segments())[:, 1]
    assert_allclose(np.abs(solution.decision_function(feet)), 1)
    assert (np.abs(on_screen(ax, feet) - 0.5) < 0.5).all()


def test_at_raw_scales_the_hulls_keep_their_boundary():
    solution = cc.SoftMarginPrimal().solve(RAW * [100, 1], Y)
    ax = draw(cc.plot.hulls, solution)
    assert "boundary, f = 0" in legend(ax)
    assert "unequal scales" in ax.get_title()


def test_long_tick_labels_do_not_touch():
    ax = draw(cc.plot.regions, cc.LDA().fit(RAW, Y), RAW, Y)
    ax.figure.set_figwidth(4.5)
    ax.figure.draw_without_rendering()
    assert max(len(text.get_text()) for text in ax.get_xticklabels()) <= 5
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))


def test_at_raw_scales_fisher_s_direction_shows():
    ax = draw(cc.plot.fisher_vs_pca, RAW, Y)
    assert "unequal scales" in ax.get_title()
    assert np.linalg.norm(np.diff(on_screen(ax, line(ax, "Fisher")), axis=0)) > 0.3
    assert f"Fisher: ratio {cc.Fisher().fit(X, Y).eigenvalues_[0]:.3g}" in legend(ax)


def test_a_rare_class_has_as_large_a_histogram():
    ax = draw(cc.plot.fisher_vs_pca, X, np.arange(80) < 4)
    corners = [patch.get_xy().T for patch in ax.patches[:2]]
    areas = [abs(x[:-1] @ y[1:] - y[:-1] @ x[1:]) for x, y in corners]
    assert areas[0] == pytest.approx(areas[1])


def test_hulls_of_one_feature_are_intervals_on_its_own_axis():
    ax = draw(cc.plot.hulls, cc.HardMarginPrimal().solve([[10], [11], [13], [15]], [0, 0, 1, 1]))
    assert ax.get_xlabel() == "x"
    assert_allclose(line(ax, "nearest"), [[13, 0], [11, 0]])
    assert_allclose([np.unique(bar.get_xy()[:, 0]) for bar in ax.patches], [[10, 11], [13, 15]])
    assert ax.lines[-1].get_xy1()[0] == pytest.approx(12)


def test_crowded_values_are_written_only_on_request():
    close = np.array([[0, 0], [0, 0.1], [0.1, 0.05], [0.1, 0.15], [0.1, -0.1], [0, -0.15]])
    solution = cc.SoftMarginPrimal().solve([*close, [-9, -6], [9, 6]], [0, 0, 1, 1, 1, 0, 0, 1])
    assert len(solution.support) <= 8
    assert not draw(cc.plot.boundary, solution).texts
    assert len(draw(cc.plot.boundary, solution, annotate=True).texts) == len(solution.support)


@pytest.mark.parametrize("form", [cc.SoftMarginPrimal(), cc.L1SVM()], ids=repr)
def test_only_true_bounds_are_shaded(form):
    ax = draw(cc.plot.convergence, form, X[:, :1], Y)
    optimum = form.solve(X[:, :1], Y).objective
    primal, dual = line(ax, "primal")[:, 1], line(ax, "dual")[:, 1]
    bounds = bool((dual - 1e-7 <= optimum).all() and (optimum <= primal + 1e-7).all())
    assert bool(ax.collections) == bounds
    assert ("no bounds" in ax.get_title()) != bounds


def test_ellipses_of_wide_data_need_no_whole_covariance():
    wide = sp.random(12, 20_000, 0.01, "csr", None, np.random.default_rng(0))
    model = cc.LDA().fit(wide, Y[:12])
    with pytest.raises(cc.TooLarge):
        _ = model.covariance_
    assert draw(cc.plot.gaussians, model, wide, Y[:12]).lines


@pytest.mark.parametrize("d", [3, 40])
def test_the_covariance_along_directions_is_that_of_the_whole_matrix(d):
    rng = np.random.default_rng(0)
    X, V = rng.normal(size=(12, d)) * np.arange(1, d + 1), rng.normal(size=(d, 2))
    for model in (cc.NearestMean(), cc.LDA(), cc.QDA()):
        model.fit(X, np.arange(12) % 2)
        S = model.covariances_ if isinstance(model, cc.QDA) else model.covariance_
        np.testing.assert_allclose(model.covariance_along(V), V.T @ S @ V, rtol=1e-10)
