import itertools

import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC, NuSVC
from stated_problems import OVERLAPPING, SEPARABLE, Stated, X, blobs, cancer

import cvxclass as cc

RBF = cc.RBF(0.3)
CONVEX = [
    cc.MaxMargin(), cc.NearestPoints(0.02), cc.NuSVM(0.3), cc.SquaredHinge(), cc.L1SVM(),
    cc.RobustSVM(), cc.Logistic(), cc.CrammerSinger(),
]  # fmt: skip


@pytest.mark.parametrize("standardised", [True, False])
@pytest.mark.parametrize("form", CONVEX, ids=repr)
def test_each_variant_agrees_with_its_automatic_dual(form, standardised):
    features, y = cancer(standardised)
    primal, dual = form.solve(features, y), form.dual().solve(features, y)
    assert dual.objective == pytest.approx(primal.objective, rel=1e-7)
    assert dual.predict(features).tolist() == primal.predict(features).tolist()
    assert cc.compare(primal, dual).ok


@pytest.mark.parametrize("kernel", [RBF, cc.Polynomial(3)], ids=repr)
@pytest.mark.parametrize("form", [f for f in CONVEX if hasattr(f, "kernel")], ids=repr)
def test_each_variant_takes_a_kernel(form, kernel):
    features, y = blobs(24, classes=3 if form.multiclass else 2)
    form = type(form)(kernel=kernel)
    primal, dual = form.solve(features, y), form.dual().solve(features, y)
    assert cc.compare(primal, dual).ok
    gram = type(form)(kernel=cc.Precomputed()).solve(kernel(features, features), y)
    expected = gram.decision_function(kernel(features + 0.1, features))
    found = primal.decision_function(features + 0.1)
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_logistic_is_scikit_learn_s(fit_intercept):
    features, y = blobs()
    peer = LogisticRegression(C=2, fit_intercept=fit_intercept, solver="newton-cholesky", tol=1e-12)
    expected = peer.fit(features, y).decision_function(features)
    solution = cc.Logistic(2, fit_intercept=fit_intercept).solve(features, y)
    np.testing.assert_allclose(solution.decision_function(features), expected, atol=1e-8)
    np.testing.assert_allclose(solution.alpha, 2 / (1 + np.exp((2 * y - 1) * expected)), atol=1e-8)


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        (cc.SquaredHinge(2, fit_intercept=False), {"fit_intercept": False}),
        (
            cc.CrammerSinger(2, fit_intercept=False),
            {"multi_class": "crammer_singer", "fit_intercept": False},
        ),
    ],
)
def test_liblinear_s_problems_agree(form, settings):
    features, y = blobs(classes=3 if form.multiclass else 2)
    peer = LinearSVC(C=2, tol=1e-10, random_state=0, **settings).fit(features, y)
    np.testing.assert_allclose(form.solve(features, y).w, peer.coef_.T.squeeze(), atol=1e-6)


def test_the_squared_hinge_is_a_hard_margin_on_a_ridged_kernel():
    features, y = blobs()
    gram = features @ features.T
    peer = SVC(C=1e6, kernel="precomputed", tol=1e-10).fit(gram + np.eye(60) / 4, y)
    solution = cc.SquaredHinge(2).solve(features, y)
    np.testing.assert_allclose(
        solution.decision_function(features), peer.decision_function(gram), atol=1e-4
    )
    np.testing.assert_allclose(solution.alpha, 4 * solution.xi, atol=1e-10)


def test_crammer_singer_on_two_classes_is_the_svm_at_twice_the_price():
    features, y = blobs()
    solution, svm = (
        cc.CrammerSinger(1).solve(features, y),
        cc.SoftMarginPrimal(2).solve(features, y),
    )
    np.testing.assert_allclose(solution.w[:, 1] - solution.w[:, 0], svm.w, atol=1e-9)
    assert solution.support.tolist() == svm.support.tolist()


def test_l1_zeros_are_zeros():
    w = cc.L1SVM(0.1).solve(*cancer()).w
    assert 0 < np.count_nonzero(w) == np.count_nonzero(np.abs(w) > 1e-4) < 20


def test_the_widest_band_is_the_hard_margin():
    solution = cc.MaxMargin().solve(X, SEPARABLE)
    assert solution.objective == pytest.approx(5**0.5)
    point = cc.MaxMargin.to_svm(solution)
    np.testing.assert_allclose(
        [*point.w, point.b, point.alpha.sum()], [0.8, 0.4, -3, 0.8], atol=1e-4
    )
    assert np.inf == point.C


@pytest.mark.parametrize("form", [cc.MaxMargin(), cc.NearestPoints(), cc.NuSVM(0.2)], ids=repr)
def test_overlapping_hulls_give_zero_and_no_svm(form):
    for variant in (form, form.dual()):
        solution = variant.solve(X, OVERLAPPING)
        assert solution.objective == pytest.approx(0, abs=1e-18)
        with pytest.raises(ValueError, match="hulls overlap"):
            form.to_svm(solution)


def test_the_hard_margin_bisects_the_nearest_points():
    solution = cc.NearestPoints().solve(X, SEPARABLE)
    u, v = (solution["a"][side] @ X[side] for side in (SEPARABLE > 0, SEPARABLE < 0))
    point = cc.NearestPoints.to_svm(solution)
    np.testing.assert_allclose(point.w, 2 * (u - v) / ((u - v) @ (u - v)))
    np.testing.assert_allclose([*point.w, point.b], [0.8, 0.4, -3])
    assert solution.decision_function([(u + v) / 2]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("kernel", [cc.Linear(), RBF], ids=repr)
def test_the_maps_lead_to_the_svm_and_back(kernel):
    features, y = blobs(40)
    weight = 1.0 + np.arange(40) % 3
    svm = cc.SoftMarginPrimal(0.7, kernel).solve(features, y, weight)
    hulls, a = cc.NearestPoints.from_svm(svm)
    assert hulls.check(features, y, weight, a=a).ok
    for form in (hulls, cc.NuSVM.from_svm(svm)):
        point = form.to_svm(form.solve(features, y, weight))
        assert pytest.approx(0.7) == point.C
        assert svm.formulation.check(features, y, weight, w=point.w, b=point.b, alpha=point.alpha)
    with pytest.raises(ValueError, match="solution of NuSVM"):
        cc.NuSVM.to_svm(svm)


def test_the_soft_margin_does_not_bisect_the_reduced_hulls():
    features, y = blobs(40)
    svm, signs = cc.SoftMarginPrimal(0.7).solve(features, y), 2 * y - 1
    hulls, a = cc.NearestPoints.from_svm(svm)
    u, v = (a[y == k] @ features[y == k] for k in (1, 0))
    np.testing.assert_allclose(svm.w, svm.alpha.sum() / 2 * (u - v))
    shift = hulls.cap / 2 * signs @ svm.xi
    assert abs(shift) > 1e-3
    assert svm.b == pytest.approx(-svm.w @ (u + v) / 2 - shift)


def test_nu_is_scikit_learn_s_and_bounds_both_shares():
    features, y = blobs()
    solution = cc.NuSVM(0.5, RBF).solve(features, y)
    expected = NuSVC(nu=0.5, gamma=0.3, tol=1e-10).fit(features, y).decision_function(features)
    found = solution.decision_function(features) / solution["rho"]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.count_nonzero(solution.xi) <= 30 <= len(solution.support)


def test_the_zero_one_cost_ignores_the_outlier_that_defeats_the_hinge():
    pytest.importorskip("pyscipopt")
    x, y = [[-1], [-1], [1], [1], [-10]], [-1, -1, 1, 1, 1]
    solution, hinge = cc.ZeroOneSVM(1).solve(x, y), cc.SoftMarginPrimal(1).solve(x, y)
    assert [*solution.w, solution.objective] == pytest.approx([1, 1.5])
    assert [*hinge.w, hinge.objective] == pytest.approx([0, 4])
    report = solution.kkt(x, y)
    assert report.ok
    assert report.dual == pytest.approx(1.5)
    assert "no KKT conditions are claimed" in str(report).replace("\n", "")
    assert cc.ZeroOneSVM(1).check(x, y, w=[1], b=0).ok
    assert cc.ZeroOneSVM(1).check(x, y, w=[2], b=0).failed == ["gap"]
    assert "margin feasibility" in cc.ZeroOneSVM(1).check(x, y, w=[1], b=0, z=np.zeros(5)).failed
    assert "z domain" in cc.ZeroOneSVM(1).check(x, y, w=[1], b=0, z=np.full(5, 0.9)).failed


@pytest.mark.parametrize(
    ("seed", "C", "fit_intercept"), [(0, 0.1, True), (1, 9, True), (2, 2, False)]
)
def test_the_big_m_cuts_off_no_optimum(seed, C, fit_intercept):
    pytest.importorskip("pyscipopt")
    random = np.random.default_rng(seed)
    features, y = random.standard_cauchy((6, 2)) + 3, np.array([1, 1, 1, 1, -1, -1])
    weight, best = random.uniform(0.5, 2, 6), np.inf
    w, b, kept = cp.Variable(2), cp.Variable() * fit_intercept, cp.Parameter(6)
    rows = cp.multiply(kept, cp.multiply(y, features @ w + b) - 1) >= 0
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [rows])
    for pattern in itertools.product([0.0, 1.0], repeat=6):
        kept.value = np.array(pattern)
        best = min(best, problem.solve(solver="CLARABEL") + C * weight @ (1 - kept.value))
    solution = cc.ZeroOneSVM(C, fit_intercept=fit_intercept).solve(features, y, weight)
    assert solution.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(("rows", "limit"), [(50, {"max_iter": 1}), (150, {"time_limit": 2})])
def test_a_search_that_is_cut_short_reports_its_bound(rows, limit):
    pytest.importorskip("pyscipopt")
    with pytest.warns(UserWarning, match=next(iter(limit))):
        report = cc.ZeroOneSVM(1).solve(*blobs(rows), **limit).kkt()
    assert report.failed == ["gap"]
    assert -1e-6 <= report.dual < report.primal


def test_problems_past_the_limits_are_refused():
    with pytest.raises(cc.TooLarge, match="SVC"):
        cc.CrammerSinger().dual().solve(np.ones((10_000, 1)), np.arange(10_000) % 200)
    with pytest.raises(cc.TooLarge, match="fewer"):
        cc.ZeroOneSVM().solve(*blobs(2001))


def test_a_linear_integer_problem_needs_no_extra():
    def fewest_features(data, w, b, margins):
        used = cp.Variable(data.d, name="used", boolean=True)
        return cc.Program(
            cp.Maximize(5 - cp.sum(used)), margin=margins >= 1, link=cp.abs(w) <= 9 * used
        )

    solution = Stated(fewest_features).solve(X, SEPARABLE)
    assert (solution.solver, solution.objective, solution.kkt().dual) == ("HIGHS", 4, 4)
    assert solution.predict(X).tolist() == SEPARABLE.tolist()
    with pytest.raises(ValueError, match="mixed-integer"):
        Stated(fewest_features).dual().solve(X, SEPARABLE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cc.ZeroOneSVM().dual(), "mixed-integer"),
        (lambda: cc.ZeroOneSVM().subject_to(big=lambda v: v["w"] >= 9), "bound M"),
        (lambda: cc.ZeroOneSVM().solve(X, SEPARABLE, solver="OSQP"), "gives no bound"),
        (lambda: cc.NuSVM(1.5), "nu"),
        (lambda: cc.RobustSVM(radius=-1), "radius"),
        (lambda: cc.NearestPoints(0), "cap"),
        (lambda: cc.Logistic(C=np.inf), "C"),
        (lambda: cc.L1SVM(fit_intercept="no"), "fit_intercept"),
    ],
)
def test_what_makes_no_sense_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
