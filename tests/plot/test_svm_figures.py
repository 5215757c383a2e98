"""The SVM's figures put each thing where the mathematics says it is."""

import numpy as np
import pytest
from figure_reading import (
    OVERLAPPING,
    SEPARABLE,
    X6,
    clouds,
    contours,
    draw,
    in_order,
    legend,
    line,
    marks,
)
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.spatial.distance import pdist

import cvxclass as cc
from cvxclass.plot.convex_hulls import reduced_hull

W, ALPHA = np.array([6, -2]) / 11, np.array([8, 67, 121, 121, 75, 0]) / 121
PRIMAL = cc.SoftMarginPrimal(C=1.0)


@pytest.mark.parametrize("form", [PRIMAL, PRIMAL.dual(), PRIMAL.rkhs()], ids=repr)
def test_boundary_shows_the_known_answer(form):
    ax = draw(cc.plot.boundary, form.solve(X6, OVERLAPPING))
    assert [level for level, _ in contours(ax)] == [-1, 1, 0]
    for level, vertices in contours(ax):
        assert_allclose(vertices @ W - 1, level, atol=1e-9)
    assert_allclose(marks(ax, "hollow"), X6[[5]])
    assert_allclose(marks(ax, "ring"), X6[[0, 1, 4]])
    (strokes,) = [c.get_segments() for c in ax.collections if isinstance(c, LineCollection)]
    lengths = [np.linalg.norm(end - start) for start, end in strokes]
    assert_allclose(lengths, np.array([12, 20]) / 11 / np.linalg.norm(W))
    assert {"α = 0.0661", "α = 1\nξ = 1.82"} <= {text.get_text() for text in ax.texts}


def test_a_kernel_s_contours_lie_on_its_levels():
    solution = cc.WolfeDual(5.0, cc.RBF(0.5)).solve(*clouds(40, 2))
    found = contours(draw(cc.plot.boundary, solution))
    assert len(found) == 3
    for level, vertices in found:
        assert_allclose(solution.decision_function(vertices), level, atol=0.01)


def test_a_unit_normal_has_its_margins_at_d():
    ax = draw(cc.plot.boundary, cc.MaxMargin().solve(X6, SEPARABLE))
    assert len(contours(ax)) == 3
    for level, vertices in contours(ax):
        assert_allclose(vertices @ [0.8, 0.4] - 3, level, atol=1e-5)


@pytest.mark.parametrize("d", [1, 7])
def test_other_dimensions_keep_each_row_at_its_decision_value(d):
    X, y = clouds(60, d)
    solution = cc.WolfeDual(1.0, cc.RBF(0.2)).solve(X, y)
    ax = draw(cc.plot.boundary, solution)
    shown = marks(ax)[:, 1 if d == 1 else 0]
    assert_allclose(np.sort(shown), np.sort(solution.decision_function(X)), atol=1e-9)
    assert ("projected" in ax.get_title()) == (d > 1)


@pytest.mark.parametrize("precomputed", [False, True])
def test_the_projection_of_a_plane_keeps_its_distances(precomputed):
    X = X6 @ np.linalg.qr(np.random.default_rng(1).normal(size=(5, 2)))[0].T + 3
    form = cc.WolfeDual(1.0, cc.Precomputed()) if precomputed else PRIMAL
    ax = draw(cc.plot.hulls, form.solve(X @ X.T if precomputed else X, OVERLAPPING))
    assert_allclose(np.sort(pdist(marks(ax))), np.sort(pdist(X6)), atol=1e-7)


def test_multipliers_stand_against_their_margins_per_unit_of_weight():
    solution = cc.WolfeDual(0.5).solve(np.r_[X6, [[9, 9]]], [*OVERLAPPING, 1], [2] * 6 + [0])
    expected = np.c_[OVERLAPPING * (X6 @ W - 1), ALPHA / 2]
    assert_allclose(marks(draw(cc.plot.multipliers, solution)), in_order(expected), atol=1e-9)


@pytest.mark.filterwarnings("ignore:Stopped by max_iter")
def test_an_answer_that_is_not_optimal_says_so():
    raw = PRIMAL.solve(X6, OVERLAPPING, solver="CLARABEL", finish=False, max_iter=1)
    assert draw(cc.plot.multipliers, raw).get_title().endswith("not certified")


@pytest.mark.parametrize("form", [cc.HardMarginPrimal(), cc.NearestPoints()], ids=repr)
def test_hulls_join_the_nearest_points(form):
    ax = draw(cc.plot.hulls, form.solve(X6, SEPARABLE))
    assert_allclose(line(ax, "nearest points"), [[4, 2], [2, 1]], atol=1e-6)
    assert "2.236" in ax.get_title()


def test_reduced_hulls_give_w():
    ax = draw(cc.plot.hulls, PRIMAL.solve(X6, OVERLAPPING))
    u, v = line(ax, "nearest points")
    assert_allclose(ALPHA.sum() / 2 * (u - v), W)
    assert "reduced hull" in legend(ax)


@pytest.mark.parametrize("seed", range(3))
def test_a_reduced_hull_reaches_as_far_as_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    points, caps = rng.normal(size=(12, 2)), rng.uniform(0.1, 0.4, 12)
    corners = reduced_hull(points, caps)
    for direction in rng.normal(size=(5, 2)):
        best = linprog(-points @ direction, A_eq=[[1] * 12], b_eq=[1], bounds=np.c_[0 * caps, caps])
        assert (corners @ direction).max() == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.parametrize(("form", "scale"), [(cc.WolfeDual(0.01), 1), (cc.RKHS(12.5), 25)])
def test_the_objective_against_b(form, scale):
    x, y = np.array([0, 1, 2, 7]), np.array([-1, -1, 1, 1])
    ax = draw(cc.plot.intercept, form.solve(x[:, None], y))
    b, objective = line(ax, "objective at this w").T
    hinge = np.maximum(1 - y * (0.08 * x + b[:, None]), 0).sum(axis=1)
    assert_allclose(objective, scale * (0.08**2 / 2 + 0.01 * hinge))
    assert_allclose(line(ax, "best b")[:, 0], [-1, 0.44])


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP"])
@pytest.mark.filterwarnings("ignore:Stopped by max_iter")
def test_real_iterates_enclose_the_optimum_and_close_on_it(solver):
    ax = draw(cc.plot.convergence, PRIMAL, X6, OVERLAPPING, solver=solver)
    (steps, primal), dual = line(ax, "primal value").T, line(ax, "dual value")[:, 1]
    assert (dual - 1e-12 <= 372 / 121).all()
    assert (primal + 1e-12 >= 372 / 121).all()
    assert primal[-1] - dual[-1] < 1e-4 < 0.1 < primal[0] - dual[0]
    third = PRIMAL.solve(X6, OVERLAPPING, solver=solver, finish=False, max_iter=int(steps[2])).kkt()
    assert (primal[2], dual[2]) == (third.primal, third.dual)


def test_the_path_has_both_scales_and_the_known_multipliers():
    whole = cc.path([[-1], [1]], [-1, 1])
    ax = draw(cc.plot.path, whole)
    C, share = ax.lines[0].get_xydata().T
    assert_allclose(share, np.minimum(1, 0.5 / C))
    ax.figure.draw_without_rendering()
    assert_allclose(sorted(ax.child_axes[0].get_xlim()), np.sort(1 / (4 * np.array(ax.get_xlim()))))


def test_a_long_path_counts_errors():
    X, y = clouds(30, 2)
    C, errors = line(draw(cc.plot.path, cc.path(X, y, C_max=10)), "training errors")[-1]
    assert errors == np.count_nonzero(cc.WolfeDual(C).solve(X, y).predict(X) != y)


def test_the_losses():
    ax = draw(cc.plot.losses)
    for name, expected in {
        "0/1": [1, 0, 0],
        "hinge": [1.5, 0.5, 0],
        "squared": [2.25, 0.25, 1],
    }.items():
        assert_allclose(np.interp([-0.5, 0.5, 2], *line(ax, name).T), expected)
