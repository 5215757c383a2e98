"""Each condition of the certificate, with a wrong point that fails it.

The gap is zero only if every other condition holds, so it fails beside a condition that is broken
by much. Where a condition is to fail alone, it is broken by a few tolerances.
"""

from itertools import combinations

import numpy as np
import pytest
from bank import (
    ALPHA_OVERLAPPING,
    CASES,
    INF,
    OVERLAPPING,
    SEPARABLE,
    SQUARE,
    W_OVERLAPPING,
    W_SEPARABLE,
    X,
    column,
    forms,
)
from rational_svm import solve_exactly

import cvxclass as cc

OPTIMUM = {"w": W_OVERLAPPING, "b": -1.0, "alpha": ALPHA_OVERLAPPING}
SUBSETS = [s for k in (1, 2, 3) for s in combinations(OPTIMUM, k) if s != ("b",)]
every_form = pytest.mark.parametrize("form", forms(1.0).values(), ids=forms(1.0))
SOFT = cc.SoftMarginPrimal(1.0)


def with_heavy_pair(rows, y, alpha):
    """Add two conflicting rows at the origin. They add 2000 C to both objectives and change nothing
    else while |b| ≤ 1, so that the relative gap hides what a single row's condition shows."""
    rows = np.r_[rows, np.zeros((2, rows.shape[1]))]
    weight = np.r_[np.ones(len(y)), 1000, 1000]
    return {
        "X": rows,
        "y": np.r_[y, -1, 1],
        "sample_weight": weight,
        "alpha": np.r_[alpha, 1e3, 1e3],
    }


def test_margin_alone():
    # The third row is 1e-6 inside the margin, with no multiplier to pay for it.
    point = with_heavy_pair(column(-1, 1, 1 - 1e-6), [-1, 1, 1], [0.5, 0.5, 0])
    report = SOFT.check(**point, w=[1], b=0)
    assert report.failed == ["margin"]
    assert report.conditions.loc["margin", "worst"] == 2
    assert report.conditions.loc["margin", "residual"] == pytest.approx(1e-6, rel=1e-6)


def test_slackness_alone():
    # The third row is 1e-6 beyond the margin, and yet carries a multiplier.
    point = with_heavy_pair(column(-1, 1, 1 + 1e-6), [-1, 1, 1], [0.5, 0.499, 0.001])
    report = SOFT.check(**point, w=[1], b=0)
    assert report.failed == ["slackness"]
    assert report.conditions.loc["slackness", "worst"] == 2


def test_sign_alone():
    t = -1e-6  # Just past the end of the square's segment of optimal multipliers.
    point = with_heavy_pair(*SQUARE, [t, 0.5 - t, t, 0.5 - t])
    report = SOFT.check(**point, w=[1, 0], b=0)
    assert report.failed == ["sign"]
    assert report.conditions.loc["sign", "worst"] in (0, 2)


def test_bound_alone():
    t = 0.3 + 1e-6
    report = cc.SoftMarginPrimal(0.3).check(*SQUARE, w=[1, 0], b=0, alpha=[t, 0.5 - t, t, 0.5 - t])
    assert report.failed == ["bound"]
    assert report.conditions.loc["bound", "worst"] in (0, 2)


def test_balance_alone():
    report = SOFT.check(column(-1, 1), [-1, 1], w=[1], b=0, alpha=[0.5 - 1e-6, 0.5 + 1e-6])
    assert report.failed == ["balance"]


def test_stationarity_alone():
    report = SOFT.check(column(-1, 1), [-1, 1], w=[1], b=0, alpha=[0.5 + 1e-6] * 2)
    assert report.failed == ["stationarity"]
    assert report.conditions.loc["stationarity", "worst"] == "feature 0"


def test_stationarity_alone_with_a_kernel():
    form, gram = cc.RKHS(0.25, kernel=cc.Precomputed()), [[1, -1], [-1, 1]]
    report = form.check(gram, [-1, 1], c=[-0.5, 0.5], b=0, alpha=[0.5 + 1e-6] * 2)
    assert report.failed == ["stationarity"]


def test_gap_alone():
    # Every margin is within its tolerance of 1e-8, but C = 100 makes the sum of them count.
    report = cc.SoftMarginPrimal(100).check(
        column(-1, 1), [-1, 1], w=[1 + 5e-9], b=0, alpha=[0.5] * 2
    )
    assert report.failed == ["gap"]
    assert report.gap == pytest.approx(1e-8, rel=1e-3)


def test_precision_alone():
    # The point is exactly optimal, but b is so large that float64 knows it only to 1e-4.
    rows = column(-1, 1) + 1e12
    report = SOFT.check(rows, [-1, 1], w=[1], b=-1e12, alpha=[0.5, 0.5])
    assert report.failed == ["precision"]
    assert report.verdict == "NOT CERTIFIED"


def test_a_hard_margin_has_no_slack_to_hide_in():
    report = cc.HardMarginPrimal().check(X, SEPARABLE, w=0.999 * W_SEPARABLE, b=-3 * 0.999)
    assert "margin" in report.failed
    assert "bound" not in report.conditions.index
    assert not cc.HardMarginPrimal().check(X, OVERLAPPING, w=W_OVERLAPPING, b=-1).ok


@every_form
@pytest.mark.parametrize("names", SUBSETS, ids="+".join)
def test_any_subset_that_determines_a_classifier(form, names):
    point = {name: OPTIMUM[name] for name in names}
    assert form.check(X, OVERLAPPING, **point).ok
    for name in names:
        wrong = point | {name: point[name] * (1 - 1e-4)}
        assert not form.check(X, OVERLAPPING, **wrong).ok


@pytest.mark.parametrize(
    "name", ["offset 1e8", "large units", "C 1e10", "weight zero", "without b"]
)
def test_a_solution_passes_when_handed_back(name):
    case = CASES[name]
    for form in forms(case.C, None, case.fit_intercept).values():
        s = form.solve(case.X, case.y, case.weight)
        assert form.check(case.X, case.y, case.weight, w=s.w, b=s.b, alpha=s.alpha).ok
        assert s.kkt(case.X, case.y, case.weight).ok


def test_a_kernel_point_is_given_by_alpha_or_c():
    form = cc.WolfeDual(10.0, cc.RBF(0.3))
    s = form.solve(X, OVERLAPPING)
    assert form.check(X, OVERLAPPING, alpha=s.alpha).ok
    assert form.check(X, OVERLAPPING, c=s.c, b=s.b).ok
    assert not form.check(X, OVERLAPPING, c=s.c, b=s.b + 1e-3).ok
    with pytest.raises(ValueError, match="feature space"):
        form.check(X, OVERLAPPING, w=[1, 0])


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ({}, "does not determine"),
        ({"b": 1.0}, "does not determine"),
        ({"w": [1, 2, 3]}, "one value per feature"),
        ({"w": [1, np.nan]}, "NaN"),
        ({"alpha": [1, 2]}, "one value per row"),
        ({"w": [1, 0], "c": np.ones(6)}, "one of them"),
        ({"weights": [1, 0]}, "not weights"),
    ],
)
def test_a_point_that_cannot_be_judged(point, cause):
    with pytest.raises(ValueError, match=cause):
        SOFT.check(X, OVERLAPPING, **point)


def test_a_wild_point_fails_without_overflowing():
    assert not SOFT.check(X, OVERLAPPING, w=[1e200, -1e200], b=1e300, alpha=np.full(6, 1e300)).ok


@pytest.mark.parametrize(
    ("y", "C"), [(OVERLAPPING, 1), (OVERLAPPING, 1e4), (SEPARABLE, 1e6), (SEPARABLE, INF)]
)
def test_the_bounds_hold_for_any_point(y, C):
    exact, rng = solve_exactly(X, y, C), np.random.default_rng(0)
    alpha, b, best = exact.alpha.astype(float), float(exact.b_interval[0]), float(exact.objective)
    w = ((y * exact.alpha) @ X.astype(int)).astype(float)
    for size in np.logspace(-7, 0, 40):
        dw = size * rng.normal(size=2)
        moved = {"b": b + size * rng.normal(), "alpha": alpha + size * rng.normal(size=6)}
        report = cc.WolfeDual(C).check(X, y, w=w + dw, **moved)
        assert not report.ok
        assert report.dual <= best * (1 + 1e-12)
        assert report.primal >= best * (1 - 1e-12)
        assert report.distance >= np.linalg.norm(dw)


def test_the_table_of_points():
    report = SOFT.solve(X, OVERLAPPING).kkt()
    points = report.points
    assert points["status"].tolist() == ["free", "free", "bounded", "bounded", "free", "zero"]
    np.testing.assert_allclose(points["f"], X @ W_OVERLAPPING - 1, atol=1e-12)
    np.testing.assert_allclose(points["xi"], np.array([0, 0, 12, 20, 0, 0]) / 11, atol=1e-12)
    assert report.counts == {"zero": 1, "free": 3, "bounded": 2, "degenerate": 0}
    weighted = SOFT.solve(X, SEPARABLE, [0, 1, 1, 1, 1, 1]).kkt().points
    assert weighted.index.tolist() == [1, 2, 3, 4, 5]
    assert weighted.index[weighted["degenerate"]].tolist() == [1, 5]


def test_balanced_weights_leave_b_an_interval():
    y = np.repeat([-1, 1], [70, 30])
    rows = np.random.default_rng(0).normal(size=(100, 1)) + y[:, None]
    solution = cc.SoftMarginPrimal(1e-4).solve(rows, y, np.where(y > 0, 100 / 60, 100 / 140))
    low, high = solution.b_interval
    assert high - low > 1.5
    assert solution.b == pytest.approx((low + high) / 2)
    assert set(solution.predict(rows)) == {-1, 1}
