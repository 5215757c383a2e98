"""Spectra, projections, regions and tuning."""

import numpy as np
import pytest
import scipy.sparse as sp
from figure_reading import clouds, contours, draw, legend, line
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxclass as cc

IRIS = load_iris(return_X_y=True)
SQUARES = np.array([[0, 0], [2, 0], [0, 2], [2, 2], [4, 1], [6, 1], [4, 3], [6, 3.0]])
SIDES = np.repeat([0, 1], 4)


def test_a_spectrum_marks_negative_eigenvalues():
    ax = draw(cc.plot.spectrum, [[0], [1]], cc.Polynomial(2, coef0=-1))
    assert_allclose(line(ax, "negative"), [[2, (5**0.5 - 1) / 4]])


def test_a_spectrum_stops_at_the_rank_and_owns_up_to_sampling():
    X = clouds(90, 2)[0]
    ax = draw(cc.plot.spectrum, X, cc.Polynomial(2), max_rows=50)
    assert len(line(ax, "polynomial")) == 6
    assert "a sample of 50 of 90 rows" in ax.get_title()
    table = draw(cc.plot.spectrum, cc.Polynomial(2)(X), cc.Precomputed(), max_rows=50)
    assert_allclose(line(table, "precomputed"), line(ax, "polynomial"))


def test_the_scree_plot():
    ax = draw(cc.plot.scree, np.array([[2, 0], [-2, 0], [0, 1], [0, -1]]))
    assert_allclose([bar.get_height() for bar in ax.patches], [0.8, 0.2])
    assert_allclose(line(ax, "running total")[:, 1], [0.8, 1])


def test_fisher_s_line_points_along_w():
    (step,) = np.diff(line(draw(cc.plot.fisher_vs_pca, SQUARES, SIDES), "Fisher"), axis=0)
    assert step[0] / step[1] == pytest.approx(4)


def test_the_boundary_of_lda_is_its_plane():
    ax = draw(cc.plot.gaussians, cc.LDA().fit(SQUARES, SIDES), SQUARES, SIDES)
    assert len(contours(ax)) == 2
    for _, vertices in contours(ax):
        assert np.abs(vertices @ [4, 1] - 13.5).max() < 0.06


def test_ellipses_are_at_one_and_two_deviations():
    X, y = IRIS[0][:, :2], IRIS[1]
    ax = draw(cc.plot.gaussians, cc.QDA().fit(X, y), X, y)
    for k, ellipse in enumerate(ax.lines[:6]):
        rows = X[y == k // 2]
        step, precision = ellipse.get_xydata() - rows.mean(0), np.linalg.inv(np.cov(rows.T, ddof=0))
        assert_allclose(np.einsum("ij,jk,ik->i", step, precision, step), (1 + k % 2) ** 2)


def test_one_feature_has_densities_that_cross_at_the_threshold():
    X, y = [[-2], [0], [0], [2]], [0, 0, 1, 1]
    ax = draw(cc.plot.gaussians, cc.LDA(priors=[0.9, 0.1]).fit(X, y), X, y)
    assert_allclose(contours(ax)[0][1][:, 0], np.log(9) / 2, atol=0.02)
    first, second = (np.interp(np.log(9) / 2, *curve.get_xydata().T) for curve in ax.lines)
    assert first == pytest.approx(second, rel=1e-3)


def test_the_slice_of_three_class_lda_is_exact():
    ax = draw(cc.plot.regions, cc.LDA().fit(*IRIS), *IRIS)
    assert "from 4 features\nthis slice matches 150 of 150" in ax.get_title()


def test_regions_find_an_island_smaller_than_a_coarse_cell():
    ring = 0.02 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) + 0.31
    X, y = np.r_[[[0.31, 0.31]], ring, [[-1, -1], [1, 1]]], [1, 0, 0, 0, 0, 0, 0]
    ax = draw(cc.plot.regions, KNeighborsClassifier(1).fit(X, y), X, y)
    assert_allclose(contours(ax)[-1][1].mean(axis=0), 0.31, atol=0.01)


def test_regions_take_wide_sparse_rows():
    X, y = sp.csr_array(np.maximum(clouds(30, 1100)[0] - 1.7, 0)), np.arange(30) % 2
    assert draw(cc.plot.regions, cc.NearestMean().fit(X, y), X, y).get_xlabel().startswith("princ")


def test_tuning_draws_a_line_per_other_setting():
    search = cc.SVCCV(Cs=[0.1, 1, 10], gammas=[0.01, 1.0], cv=3).fit(*IRIS)
    ax = draw(cc.plot.tuning, search)
    scores = zip(search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True)
    assert_allclose(line(ax, "gamma = 0.01"), [(p["C"], s) for p, s in scores if p["gamma"] < 1])
    assert_allclose(line(ax, "best"), [[search.best_params_["C"], search.best_score_]])
    assert "C = 10" in legend(draw(cc.plot.tuning, search, parameter="gamma"))


def test_tuning_reads_a_pipeline_s_search():
    model = make_pipeline(StandardScaler(), cc.QDA())
    search = GridSearchCV(model, {"qda__pooling": [0, 0.5, 1]}, cv=2).fit(*IRIS)
    assert draw(cc.plot.tuning, search).get_xlabel() == "pooling"


@pytest.mark.parametrize("width", [1, 2, 4])
def test_a_region_has_no_classes_and_no_margins(width):
    region = cc.OneClassSVM(0.2, cc.RBF(0.5)).solve(IRIS[0][:, :width])
    ax = draw(cc.plot.boundary, region)
    assert legend(ax) == ["boundary, f = 0"]
    assert {level for level, _ in contours(ax)} == {0}


def test_the_kernels_of_a_sweep_can_be_told_apart():
    found = cc.sweep(cc.SoftMarginPrimal(), SQUARES, SIDES, kernel=[cc.RBF(1.0), cc.RBF(5.0)])
    ticks = [tick.get_text() for tick in draw(cc.plot.sweep, found).get_xticklabels()]
    assert ticks == ["Gaussian kernel (γ = 1)", "Gaussian kernel (γ = 5)"]


def test_convergence_takes_side_data():
    form = cc.SoftMarginPrimal().subject_to(fixed=lambda v, data: v["b"] == data.side.mean())
    ax = draw(cc.plot.convergence, form, SQUARES, SIDES, side=np.arange(8.0))
    optimum = form.solve(SQUARES, SIDES, side=np.arange(8.0)).objective
    assert line(ax, "primal value P")[-1, 1] == pytest.approx(optimum, rel=1e-6)
