import json
from fractions import Fraction as F

import numpy as np
import pytest
import reference_data
from audit_samples import OVERLAPPING, SEPARABLE, SQUARE, X6, blobs, lattice

import cvxclass as cc
from cvxclass.model.rational import RationalSVM
from cvxclass.solvers import rational
from cvxclass.solvers.lifting import PRIMES, solve_integers
from cvxclass.verify.exact import prove


def assert_optimal(proof, X, y, upper, kernel=lambda product: product, intercept=True):
    """Weak duality in plain Fractions: a feasible pair with equal objectives is optimal."""
    X = np.array([[F(value) for value in row] for row in np.asarray(X, float).tolist()])
    y, alpha = np.array([1 if label > 0 else -1 for label in y], object), np.array(proof.alpha)
    f = kernel(X @ X.T) @ (y * alpha)
    half_norm = (y * alpha) @ f / 2
    assert all(0 <= a <= most for a, most in zip(alpha, upper, strict=True))
    assert (y @ alpha if intercept else proof.b) == 0
    losses = np.array(upper) @ np.maximum(1 - y * (f + proof.b), 0)
    assert half_norm + losses == alpha.sum() - half_norm == proof.objective


@pytest.mark.parametrize("form", [cc.SoftMarginPrimal(), cc.WolfeDual()], ids=repr)
@pytest.mark.parametrize("finish", [True, False])
def test_the_overlapping_case(form, finish):
    proof = form.solve(X6, OVERLAPPING, finish=finish).exact()
    assert (proof.objective, proof.w, proof.b) == (F(372, 121), (F(6, 11), F(-2, 11)), -1)
    assert proof.alpha == tuple(F(k, 121) for k in (8, 67, 121, 121, 75, 0))
    assert "PROVED OPTIMAL" in str(proof)
    assert json.loads(json.dumps(proof.to_dict()))["objective"] == "372/121"


def test_a_hard_margin_with_degenerate_rows_and_one_of_weight_zero():
    proof = cc.HardMarginPrimal().solve(X6, SEPARABLE, [0, 1, 1, 1, 1, 1]).exact()
    assert (proof.objective, proof.w, proof.b) == (F(2, 5), (F(4, 5), F(2, 5)), -3)
    assert proof.alpha == (0, 0, F(2, 5), F(2, 5), 0, 0)


def test_the_rkhs_form_uses_the_exact_cost():
    # lam = 1/8 on six rows is C = 2/3, which no float holds.
    proof = cc.RKHS(0.125).solve(X6, OVERLAPPING).exact()
    assert max(proof.alpha) == F(2, 3)
    assert proof.objective == (sum(proof.alpha) - sum(w * w for w in proof.w) / 2) / 4


def test_floats_count_at_their_exact_values_and_b_is_the_midpoint():
    proof = cc.SoftMarginPrimal(0.01).solve([[0], [1], [2], [7]], [-1, -1, 1, 1]).exact()
    assert proof.w == (8 * F(0.01),) != (F(8, 100),)
    assert proof.b == -28 * F(0.01)


@pytest.mark.parametrize("seed", range(40))
def test_degenerate_and_repeated_rows(seed):
    X, y, weight = lattice(seed, 18)
    # In tenths, rows that look collinear are so only up to rounding, which forces exact pivots.
    X = X / 10 + 0.3 if seed % 2 else X
    C, intercept, quadratic = [0.1, 1.0, 300.0][seed % 3], bool(seed % 5), seed % 4 > 1
    kernel = cc.Polynomial(2, 0.7, 1.0) if quadratic else cc.Linear()
    solution = cc.WolfeDual(C, kernel, intercept).solve(X, y, weight)
    proof = solution.exact()
    exact_kernel = (lambda p: (F(0.7) * p + 1) ** 2) if quadratic else (lambda p: p)
    assert_optimal(proof, X, y, [F(C) * F(k) for k in weight], exact_kernel, intercept)
    assert float(proof.objective) == pytest.approx(solution.objective, rel=1e-9)
    assert (proof.w is None) == quadratic


@pytest.mark.parametrize("intercept", [True, False])
def test_the_pivots_reach_the_optimum_from_zero(intercept):
    X, y = blobs(20)
    problem = RationalSVM(X, 2 * y - 1, [F(1)] * 20, intercept)
    alpha, b = rational.solve_rational(problem, np.zeros(20), np.zeros(20, bool))
    assert_optimal(prove(problem, alpha, b), X, y, [1] * 20, intercept=intercept)


def test_a_whole_class_on_the_margin():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 2)), rng.random(1500) < 0.1
    proof = cc.WolfeDual().solve(X, y).exact()
    assert (proof.w, proof.b, proof.objective) == ((0, 0), -1, 2 * y.sum())


def test_heart_scale():
    X, y = reference_data.load("heart_scale")
    solution = cc.SoftMarginPrimal().solve(X, y)
    proof = solution.exact()
    assert proof.ok
    np.testing.assert_allclose(np.array(proof.w, float), solution.w, atol=1e-9)


TINY = F(1, 10**40)


@pytest.mark.parametrize(
    ("alpha", "b", "failing"),
    [
        ([F(1, 4)] * 4, 0, set()),
        ([F(1, 4)] * 4, TINY, {"margin", "slackness", "gap"}),
        ([F(1, 4) + TINY] * 4, 0, {"slackness", "gap"}),
        ([F(1, 4) - TINY] * 4, 0, {"margin", "gap"}),
        ([-TINY, F(1, 2) + TINY] * 2, 0, {"sign"}),
        ([F(2), F(-3, 2)] * 2, 0, {"sign", "bound"}),
        ([F(1, 2), F(1, 2), F(0), F(0)], 0, {"balance"}),
    ],
)
def test_the_verifier_has_no_tolerance(alpha, b, failing):
    assert set(prove(RationalSVM(*SQUARE, [F(1)] * 4, True), alpha, F(b)).failed) == failing


def test_the_verifier_refuses_an_intercept_that_the_problem_lacks():
    problem = RationalSVM(np.array([[-1.0], [1.0]]), [-1, 1], [F(1, 10)] * 2, False)
    assert prove(problem, [F(1, 10)] * 2, F(1, 2)).failed == ["intercept"]


def test_lifting_solves_long_systems_and_survives_an_unlucky_prime():
    rng = np.random.default_rng(0)
    matrix = rng.integers(-(2**60), 2**60, (12, 12)).astype(object) ** 3
    matrix[0] *= PRIMES[0]
    right = rng.integers(-9, 9, 12).astype(object)
    solution, denominator = solve_integers(matrix, right)
    assert denominator > 0
    assert (matrix @ solution == right * denominator).all()


def test_it_says_why_it_cannot(monkeypatch):
    with pytest.raises(ValueError, match="rational"):
        cc.WolfeDual(kernel=cc.RBF()).solve(X6, OVERLAPPING).exact()
    with pytest.raises(ValueError, match="hinge"):
        cc.RKHS(loss="squared").solve(X6, OVERLAPPING).exact()
    monkeypatch.setattr(rational, "MAX_WORK", 1e6)
    with pytest.raises(cc.TooLarge, match="fewer rows"):
        cc.WolfeDual().solve(X6, OVERLAPPING).exact()
