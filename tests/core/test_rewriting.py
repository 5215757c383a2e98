"""Statements that are plainly convex solve as they are written."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from sklearn.datasets import load_wine
from stated_problems import OVERLAPPING, Stated, X, blobs

import cvxclass as cc
from cvxclass.core.rewriting import ROUNDING, semidefinite

P = np.array([[2.0, 1.0, 0.0], [0.0, 2.0, 1.0], [0.5, 0.0, 3.0]])
A = np.arange(12.0).reshape(4, 3)
# Each works on NumPy's arrays as well as on CVXPY's variables.
SQUARES = [
    lambda w: 0.5 * w.T @ w,
    lambda w: w.T @ w / 2,
    lambda w: (w / 3).T @ (2 * w),
    lambda w: -w.T @ -w,
    lambda w: 0.5 * w.T @ P @ w,
    lambda w: w.T @ (P @ w),
    lambda w: 2 * (w.T @ P) @ w,
    lambda w: w.T @ (3 * (P @ w)),
    lambda w: (A @ w).T @ (A @ w),
    lambda w: (A @ w - 1).T @ (A @ w - 1),
]


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
@pytest.mark.parametrize("k", range(len(SQUARES)))
def test_a_square_written_as_a_product_is_convex_and_keeps_its_value(k, shape):
    w, square = cp.Variable(shape), SQUARES[k]
    program = cc.Program(cp.Minimize(square(w)))
    w.value = np.random.default_rng(k).normal(size=w.shape)
    assert program.problem.is_dcp()
    assert program.objective.value == pytest.approx(square(w.value).item())


@pytest.mark.parametrize(
    "product",
    [
        lambda w, b: w @ (w + 1),
        lambda w, b: w[:1] @ w[1:],
        lambda w, b: -w @ w,
        lambda w, b: 0.5 * w @ np.diag([1.0, -1.0]) @ w,
        lambda w, b: (X @ w) @ (X[::-1] @ w),
        lambda w, b: (b * w) @ w,
    ],
)
def test_other_products_are_refused(product):
    form = Stated(lambda _, w, b, m: cc.Program(cp.Minimize(product(w, b)), alpha=m >= 1))
    with pytest.raises(ValueError, match="not convex"):
        form.solve(X, OVERLAPPING)


def test_the_textbook_svm_with_a_list_of_constraints():
    def build(data, w, b, m):
        xi = cp.Variable(data.n, name="xi")
        return cc.Program(cp.Minimize(0.5 * w.T @ w + cp.sum(xi)), [m >= 1 - xi, xi >= 0])

    ours, theirs = Stated(build).solve(*blobs()), cc.SoftMarginPrimal().solve(*blobs())
    assert ours.objective == pytest.approx(theirs.objective)
    assert ours["constraint1"] == pytest.approx(theirs["alpha"], abs=1e-6)


def test_constraints_without_names_leave_the_given_names_alone():
    x = cp.Variable()
    low, high = x >= 0, x <= 1
    found = cc.Program(cp.Minimize(x), low, constraint1=high).constraints
    assert found["constraint1"] is high
    assert found["constraint2"] is low
    with pytest.raises(ValueError, match="not a CVXPY constraint"):
        cc.Program(cp.Minimize(x), [True])


def test_quad_form_of_the_gram_matrix_of_raw_wine():
    features, y = (part[:130] for part in load_wine(return_X_y=True))

    def build(data, *_):
        a = cp.Variable(data.n, name="a")
        value = cp.sum(a) - cp.quad_form(cp.multiply(a, data.y), data.K) / 2
        return cc.Program(cp.Maximize(value), low=a >= 0, high=a <= 1, balance=data.y @ a == 0)

    optimum = cc.SoftMarginPrimal().solve(features, y).objective
    assert Stated(build).solve(features, y).objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_definiteness_is_judged_on_the_matrixs_own_scale(kind, scale):
    steps = np.diff(np.eye(80), axis=0)
    laplacian = scale * steps.T @ steps  # Its least eigenvalue is exactly zero.
    assert semidefinite(kind(laplacian), ROUNDING)
    assert not semidefinite(kind(laplacian - 1e-9 * scale * np.eye(80)), ROUNDING)


def test_a_variable_that_is_symmetric_and_non_negative():
    def build(*_):
        S = cp.Variable((2, 2), name="S", symmetric=True, nonneg=True)
        return cc.Program(cp.Minimize(cp.sum_squares(S - np.array([[-1, 1], [3, 2]]))))

    found = Stated(build).solve(X, OVERLAPPING)["S"]
    assert found == pytest.approx(np.array([[0, 2], [2, 2]]), abs=1e-7)


def test_a_power_keeps_its_exponent():
    def build(data, w, b, m):
        return cc.Program(cp.Minimize(cp.sum(cp.power(cp.abs(w), 1.3333)) - 9 * cp.sum(w)))

    best = minimize_scalar(lambda t: abs(t) ** 1.3333 - 9 * t).fun
    assert Stated(build).solve(X, OVERLAPPING).objective == pytest.approx(2 * best, rel=1e-7)


def test_a_norm_keeps_its_exponent():
    def build(data, w, b, m):
        return cc.Program(cp.Minimize(cp.pnorm(w, 1.3333)), total=cp.sum(w) == 2)

    found = Stated(build).solve(X, OVERLAPPING).objective
    assert found == pytest.approx(2 ** (1 / 1.3333), rel=1e-7)


@pytest.mark.parametrize("dual", [False, True])
def test_an_infinite_bound_binds_nothing(dual):
    form = cc.SoftMarginPrimal().subject_to(cap=lambda v: v["w"] <= [0.1, np.inf])
    single = cc.SoftMarginPrimal().subject_to(cap=lambda v: v["w"][0] <= 0.1).solve(X, OVERLAPPING)
    solution = (form.dual() if dual else form).solve(X, OVERLAPPING)
    assert solution.objective == pytest.approx(single.objective)
    assert solution["cap"] == pytest.approx([single["cap"], 0], abs=1e-7)


def test_an_infinite_bound_that_nothing_meets_is_refused():
    form = cc.SoftMarginPrimal().subject_to(cap=lambda v: v["w"] >= [0.1, np.inf])
    with pytest.raises(ValueError, match="infinity"):
        form.solve(X, OVERLAPPING)
