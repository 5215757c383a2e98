"""Wrong answers, made as students make them, are told their mistake. Others are told nothing."""

import pickle
import re
from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC, LinearSVC

import cvxclass as cc


def blobs(apart, n=40, seed=0):
    y = np.where(np.arange(n) < 0.6 * n, 1, -1)
    return np.random.default_rng(seed).normal(size=(n, 3)) + apart * y[:, None] + 1.5, y


X, Y = blobs(0.6)
FAR, _ = blobs(1.6)
N, RBF = len(Y), cc.RBF(0.5)
SOFT, HARD, DUAL = cc.SoftMarginPrimal(2.0), cc.HardMarginPrimal(), cc.WolfeDual(2.0, RBF)
RKHS = cc.RKHS(0.01, kernel=RBF)


def primal(X=X, y=Y, C=2.0, half=0.5, minus_b=False, penalty_on_b=0.0, square=False):
    """With CVXPY's own choice of solver, at its own accuracy."""
    w, b, xi = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    margins = cp.multiply(y, X @ w + (-b if minus_b else b)) >= 1 - (0 if C is None else xi)
    loss = 0 if C is None else C * (cp.sum_squares(xi) if square else cp.sum(xi))
    objective = half * cp.sum_squares(w) + penalty_on_b * cp.square(b) + loss
    cp.Problem(cp.Minimize(objective), [margins, xi >= 0]).solve()
    point = {"w": w.value, "b": b.value, "alpha": margins.dual_value}
    return point if C is None else point | {"xi": xi.value}


def dual(K, C=2.0, equality=True, half=0.5):
    alpha = cp.Variable(N)
    constraints = [alpha >= 0] + [Y @ alpha == 0] * equality + ([] if C is None else [alpha <= C])
    quadratic = cp.quad_form(alpha, cp.psd_wrap(np.outer(Y, Y) * K))
    cp.Problem(cp.Maximize(cp.sum(alpha) - half * quadratic), constraints).solve()
    return {"alpha": alpha.value}


def rkhs(lam=0.01, mean=True, penalty_on_b=False, y=Y, squared=False):
    K, c, b = RBF(X), cp.Variable(N), cp.Variable()
    loss = cp.square(y - K @ c - b) if squared else cp.pos(1 - cp.multiply(y, K @ c + b))
    norm = cp.quad_form(c, cp.psd_wrap(K)) + penalty_on_b * cp.square(b)
    cp.Problem(cp.Minimize(cp.sum(loss) / (N if mean else 1) + lam * norm)).solve("CLARABEL")
    return {"c": c.value, "b": b.value}


def libsvm(signed=True, **settings):
    model, alpha = SVC(**{"C": 2.0, "gamma": 0.5} | settings).fit(X, Y), np.zeros(N)
    alpha[model.support_] = model.dual_coef_[0]
    return {"alpha": alpha if signed else np.abs(alpha), "b": model.intercept_}


def liblinear(**settings):
    model = LinearSVC(C=2.0, max_iter=10**6, random_state=0, **settings).fit(X, Y)
    return {"w": model.coef_, "b": model.intercept_}


def only(point, *names):
    return {name: point[name] for name in names}


def rounded(point, places):
    return {name: np.round(value, places) for name, value in point.items()}


def unit_length(point):
    return {name: point[name] / np.linalg.norm(point["w"]) for name in ("w", "b")}


MISTAKES = {
    "minus b": (SOFT, X, lambda: primal(minus_b=True), "b has the wrong sign"),
    "minus b, rounded": (SOFT, X, lambda: rounded(primal(minus_b=True), 4), "b has the wrong sign"),
    "minus b, hard": (HARD, FAR, lambda: primal(FAR, C=None, minus_b=True), "b has the wrong sign"),
    "swapped": (SOFT, X, lambda: primal(y=-Y), "labels are swapped"),
    "swapped, RKHS": (RKHS, X, lambda: rkhs(y=-Y), "labels are swapped"),
    "dual_coef_": (DUAL, X, libsvm, "holds yα"),
    "dual_coef_, linear": (SOFT, X, lambda: libsvm(kernel="linear"), "holds yα"),
    "dual_coef_ at another C": (DUAL, X, lambda: libsvm(C=0.7), "holds yα.*C = 0.7, not 2"),
    "no box": (DUAL, X, lambda: dual(RBF(X), C=None), "α ≤ C was left out"),
    "no slacks": (cc.SoftMarginPrimal(0.05), FAR, lambda: primal(FAR, C=None), "hard-margin"),
    "no equality": (DUAL, X, lambda: dual(RBF(X), equality=False), "Σ α y = 0 was left out"),
    "no equality, linear": (SOFT, X, lambda: dual(X @ X.T, equality=False), "Σ α y = 0 was left"),
    "no half in the dual": (HARD, FAR, lambda: dual(FAR @ FAR.T, None, half=1), "α is 0.5 times"),
    "no half, hard": (HARD, FAR, lambda: primal(FAR, C=None, half=1), "α is 2 times"),
    "no half": (SOFT, X, lambda: primal(half=1), "C = 1, not 2: the factor is the 2.*α is 2 times"),
    "unit w": (HARD, FAR, lambda: unit_length(primal(FAR, C=None)), "w and b are .*‖w‖ = 1"),
    "mean loss": (SOFT, X, lambda: primal(C=2 / N), "C = 0.05, not 2: the factor is N = 40"),
    "another C": (SOFT, X, lambda: only(primal(C=0.13), "w", "b"), "C = 0.13, not 2"),
    "soft for hard": (
        HARD, FAR, lambda: only(primal(FAR, C=0.03), "w", "b"), "C = 0.03, not the hard margin",
    ),
    "half lambda": (RKHS, X, lambda: rkhs(0.005), "λ = 0.005, not 0.01: the factor is the 2"),
    "summed loss": (RKHS, X, lambda: rkhs(mean=False), "λ = 0.00025, not 0.01: the factor is N"),
    "another lambda": (RKHS, X, lambda: rkhs(0.003), "λ = 0.003, not 0.01"),
    "least squares": (
        cc.RKHS(0.01, "squared", RBF), X, lambda: rkhs(mean=False, squared=True), "factor is N",
    ),
    "penalised b": (SOFT, X, lambda: primal(penalty_on_b=0.5), "^b was penalised"),
    "penalised b, dual": (DUAL, X, lambda: dual(RBF(X) + 1, equality=False), "^b was penalised"),
    "penalised b, RKHS": (RKHS, X, lambda: rkhs(penalty_on_b=True), "^b was penalised"),
    "LinearSVC, hinge": (SOFT, X, lambda: liblinear(loss="hinge"), "^b was penalised"),
    "LinearSVC": (SOFT, X, liblinear, "squared and b was penalised"),
    "squared slacks": (SOFT, X, lambda: primal(square=True), "squared: "),
    "some other b": (SOFT, X, lambda: only(primal(), "w", "alpha") | {"b": 0.3}, "^b does not go"),
    "four decimals": (SOFT, X, lambda: rounded(primal(), 4), "^The answer is right to 4 decimals"),
    "w alone rounded": (SOFT, X, lambda: (p := primal()) | {"w": p["w"].round(2)}, "to 2 decimals"),
    "two decimals": (RKHS, X, lambda: rounded(rkhs(), 2), "^The answer is right to 2 decimals"),
    "LIBSVM's tol": (DUAL, X, lambda: libsvm(signed=False), "^The answer is right to [12] dec"),
    "stated, minus b": (
        cc.SquaredHinge(2.0), X, lambda: only(primal(square=True, minus_b=True), "w", "b"),
        "b has the wrong sign",
    ),
    "stated, mean loss": (
        cc.SquaredHinge(2.0), X, lambda: only(primal(square=True, C=2 / N), "w", "b"),
        "C = 0.05, not 2: the factor is N",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MISTAKES)
def test_the_mistake_is_named(name):
    form, rows, answer, words = MISTAKES[name]
    report = form.check(rows, Y, **answer())
    assert not report.ok
    assert re.search(words, report.diagnosis or ""), report.diagnosis
    # No further mistake is invented beside it.
    assert ("does not go" in report.diagnosis) == ("does not go" in words)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("form", "rows"), [(SOFT, X), (HARD, FAR), (DUAL, X), (RKHS, X)])
def test_random_points_get_no_diagnosis(form, rows, seed):
    rng, best = np.random.default_rng(seed), form.solve(rows, Y)
    names = ["w", "b"] if form.is_linear else ["c", "b"] if form is RKHS else ["alpha"]
    # From the optimum with a fifth of its size in noise, to nothing but noise.
    keep, noise = [(1, 0.2), (-1, 0.5), (0, 1)][seed]
    point = {
        k: keep * best[k] + noise * np.abs(best[k]).max() * rng.normal(size=np.shape(best[k]))
        for k in names
    }
    assert form.check(rows, Y, **point).diagnosis is None


def test_a_fit_that_could_not_have_failed_is_no_diagnosis():
    # With one feature, any small w is optimal for some C, and b is then free in [-0.8, 0.8].
    assert SOFT.check([[-1], [1]], [-1, 1], w=[0.1234], b=0.3).diagnosis is None


def test_a_kernel_that_needs_the_intercept():
    form = cc.WolfeDual(2.0, lambda A, B: -np.linalg.norm(A[:, None] - B, axis=2))
    assert form.check(X, Y, alpha=np.linspace(0, 1, N)).diagnosis is None
    assert "holds yα" in form.check(X, Y, alpha=Y * form.solve(X, Y).alpha).diagnosis


def test_it_is_printed_first_and_survives_copying():
    w, b = np.array((best := SOFT.solve(X, Y)).w), best.b
    report = SOFT.check(X, Y, w=w, b=-b)
    w[:] = 7
    assert str(report).splitlines()[2].startswith("  diagnosis       b has the wrong sign")
    assert 0 < (html := report._repr_html_()).index("b has the wrong sign") < html.index("fails")
    assert pickle.loads(pickle.dumps(report)).diagnosis == report.to_dict()["diagnosis"]
    assert cc.plot.boundary(best, point=report, project=True).get_legend() is not None


def test_nothing_is_searched_until_it_is_wanted():
    best = SOFT.solve(X, Y)
    with mock.patch("cvxclass.engine.check.diagnose") as search:
        assert SOFT.check(X, Y, w=best.w, b=best.b).diagnosis is None
        report = SOFT.check(X, Y, w=best.w, b=-best.b)
        assert not search.called
        assert report.diagnosis is report.diagnosis
        assert search.call_count == 1


def test_weights_and_names_of_classes():
    weight, labels = np.r_[0, 3, np.ones(N - 2)], np.where(Y > 0, "ham", "spam")
    wrong = cc.SoftMarginPrimal(2 / weight.sum()).solve(X, labels, weight)
    point = {name: wrong[name] for name in ("w", "b", "alpha", "xi")}
    assert "the factor is N = 41" in SOFT.check(X, labels, weight, **point).diagnosis
    best = SOFT.solve(X, labels, weight)
    assert "'spam' is +1" in SOFT.check(X, labels, weight, w=-best.w, b=-best.b).diagnosis


def test_audit_names_the_mistake():
    model = SVC(C=0.05, gamma=0.5).fit(X, Y).set_params(C=2.0)
    assert "C = 0.05, not 2: the factor is N" in cc.audit(model, X, Y).diagnosis
    assert "right to" in cc.audit(SVC(C=2.0).fit(X, Y), X, Y).diagnosis
    model = LinearSVC().fit(X, Y)
    model.intercept_ = -model.intercept_
    assert "b has the wrong sign" in str(cc.audit(model, X, Y))
    three = np.where(X[:, 0] > 2.5, 2, Y)
    assert cc.audit(SVC().fit(X, three), X, three).diagnosis.startswith("In the worst problem")


def test_dual_coef_itself_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"alpha\[model.support_\]"):
        DUAL.check(X, Y, alpha=SVC().fit(X, Y).dual_coef_)


@pytest.mark.parametrize(
    ("w", "b", "words"),
    [
        ([0.55, -0.18], 1, "b has the wrong sign.*right to 2 decimals"),
        ([-0.55, 0.18], 1, "labels are swapped.*right to 2 decimals"),
        ([1.09, -0.36], -2, "w and b are 2 times.*right to 2 decimals"),
        ([0.5294, -0.1176], -1.1765, r"optimum for C = 0\.(5|49)"),
        ([0.3, -0.1], -1.2, "^None$"),
    ],
)
def test_rounding_neither_hides_a_mistake_nor_adds_one(w, b, words):
    # The optimum is w = (6, −2) / 11, b = −1. For C = 0.5 it is w = (9, −2) / 17, b = −20/17.
    rows, y = [[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0]], [-1, -1, 1, -1, 1, 1]
    diagnosis = str(cc.SoftMarginPrimal(1.0).check(rows, y, w=w, b=b).diagnosis)
    assert re.search(words, diagnosis)
    assert "does not go" not in diagnosis
