import copy
import pickle
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pandas as pd
import pytest
from audit_samples import OVERLAPPING, X6
from sklearn.base import clone

import cvxclass as cc

LINE, SIDES = [[0], [1], [2], [7]], [-1, -1, 1, 1]


def assert_optimal(proof, X, y, upper, kernel=lambda product: product):
    """Weak duality in plain Fractions: a feasible pair with equal objectives is optimal."""
    X, y, alpha = np.array(X, object), np.array(y, object), np.array(proof.alpha)
    f = kernel(X @ X.T) @ (y * alpha)
    half_norm = (y * alpha) @ f / 2
    assert all(0 <= a <= most for a, most in zip(alpha, upper, strict=True))
    assert y @ alpha == 0
    losses = np.array(upper) @ np.maximum(1 - y * (f + proof.b), 0)
    assert half_norm + losses == alpha.sum() - half_norm


@pytest.mark.parametrize("container", [list, np.array, pd.DataFrame])
def test_fractions_in_the_data_count_as_they_are(container):
    proof = cc.HardMarginPrimal().solve(container([[F(1, 3)], [F(2, 3)]]), [0, 1]).exact()
    assert (proof.w, proof.b, proof.reading, proof.notes) == ((6,), -3, None, ())


def test_so_do_decimals_and_long_integers():
    solution = cc.HardMarginPrimal().solve([[Decimal("0.1")], [Decimal("0.3")]], [0, 1])
    assert solution.exact().w == (10,)
    assert cc.HardMarginPrimal().solve([[0], [2**53 + 1]], [0, 1]).exact().w == (F(2, 2**53 + 1),)


def test_a_fraction_as_the_cost():
    # On this line every multiplier is C while C is small, so that w = (2 + 7 - 0 - 1) C.
    assert cc.SoftMarginPrimal(F(1, 300)).solve(LINE, SIDES).exact().w == (F(8, 300),)
    assert max(cc.WolfeDual(F(1, 3)).solve(X6, OVERLAPPING).exact().alpha) == F(1, 3)
    assert cc.WolfeDual(1).solve(LINE, SIDES, F(1, 300)).exact().w == (F(8, 300),)


@pytest.mark.parametrize("seed", range(12))
def test_fractions_everywhere_in_every_form(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 9, (10, 2)).astype(object) * F(1, 7)
    weight, y = rng.integers(0, 4, 10).astype(object) * F(1, 3) + F(1, 11), [-1, 1] * 5
    weight[seed % 10] = 0
    C, n = F(5, 3), sum(weight)
    kernel = cc.Polynomial(2, F(1, 3), F(2, 7)) if seed % 2 else cc.Linear()
    primal, rkhs = cc.SoftMarginPrimal(C, kernel), cc.RKHS(1 / (2 * C * n), kernel=kernel)
    form = [primal, primal.dual(), primal.rkhs(), rkhs, rkhs.dual(), rkhs.primal(n)][seed // 2]
    proof = pickle.loads(pickle.dumps(form.solve(X, y, weight))).exact()
    products = (lambda p: (p / 3 + F(2, 7)) ** 2) if seed % 2 else (lambda p: p)
    assert_optimal(proof, X, y, C * weight, products)
    assert proof.reading is None


def test_a_float_has_two_readings_and_the_proof_says_which():
    solution = cc.SoftMarginPrimal(0.01).solve(LINE, SIDES)
    binary, decimal = solution.exact(), solution.exact(decimal=True)
    assert (binary.w, binary.reading) == ((8 * F(0.01),), "binary")
    assert (decimal.w, decimal.reading) == ((F(8, 100),), "decimal")
    assert "binary" in binary.notes[0]
    assert "decimal=True" in str(binary)
    assert "in C read as decimals: 0.01 is 1/100" in decimal.notes[0]
    assert decimal.to_dict()["reading"] == "decimal"
    assert cc.SoftMarginPrimal(0.25).solve(LINE, SIDES).exact(decimal=True).reading is None


def test_the_decimal_reading_covers_every_float_and_spares_fractions():
    X, weight = [[0.1, F(1, 3)], [0.7, 0], [0.2, 1.1], [0.9, F(0.1)]], [0.3, 1, 0.7, 1.1]
    form = cc.RKHS(0.1, kernel=cc.Polynomial(2, 0.3, 0.7)).dual()
    proof = form.solve(X, SIDES, weight).exact(decimal=True)
    X = [[F(1, 10), F(1, 3)], [F(7, 10), 0], [F(2, 10), F(11, 10)], [F(9, 10), F(0.1)]]
    weight = np.array([3, 10, 7, 11], object) * F(1, 10)
    assert_optimal(proof, X, SIDES, 5 * weight / sum(weight), lambda p: ((3 * p + 7) / 10) ** 2)


def test_a_converted_cost_stays_what_it_is_on_other_rows():
    settled = cc.RKHS(16).dual().solve(LINE, SIDES).formulation
    assert max(settled.solve(LINE[1:3], SIDES[1:3]).exact().alpha) == F(1, 128)


def test_a_fraction_survives_copies_and_assignment():
    form = cc.WolfeDual()
    form.C = F(1, 300)
    for same in (form, clone(form), copy.deepcopy(form), form.set_params(fit_intercept=True)):
        assert same.solve(LINE, SIDES).exact().w == (F(8, 300),)


def test_fractions_have_the_fingerprint_of_their_floats():
    X, form = np.array([[F(1, 3)], [F(2, 3)]]), cc.HardMarginPrimal()
    stored = form.solve(X.astype(float), [0, 1]).detached()
    assert stored.exact(X, [0, 1]).w == (6,)


@pytest.mark.parametrize(
    "model", [cc.SVC(C=F(1, 3), kernel="linear"), cc.Classifier(cc.WolfeDual(F(1, 3)))], ids=repr
)
def test_an_estimator_keeps_fractions_too(model):
    # Both multipliers are C, so that w = (2/3 - 1/3) C.
    assert model.fit([[F(1, 3)], [F(2, 3)]], [0, 1]).solutions_[0].exact().w == (F(1, 9),)


def test_class_weights_replace_the_weights_that_were_given():
    model = cc.SVC(kernel="linear", class_weight={0: 0.5, 1: 0.5})
    assert model.fit([[0], [1]], [0, 1], [F(1, 4)] * 2).solutions_[0].exact().w == (F(1, 8),)
