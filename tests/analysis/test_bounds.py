"""Risks, the VC bound and the margin bound."""

import json
import math

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import hinge_loss, mean_squared_error, zero_one_loss

import cvxclass as cc
from cvxclass import theory

X, y = load_iris(return_X_y=True)


def test_risks_agree_with_scikit_learn_under_weights_and_text_labels():
    names = np.where(y[50:] == 1, "versicolor", "virginica")
    weight = np.random.default_rng(0).integers(0, 4, 100)
    signs = 2 * y[50:] - 3
    for model in (cc.SoftMarginPrimal(0.1).solve(X[50:], names), cc.LDA().fit(X[50:], names)):
        f = model.decision_function(X[50:])
        expected = {
            "zero_one": zero_one_loss(signs, np.sign(f), sample_weight=weight),
            "hinge": hinge_loss(signs, f, sample_weight=weight),
            "squared": mean_squared_error(signs, f, sample_weight=weight),
        }
        for loss, value in expected.items():
            assert theory.empirical_risk(model, X[50:], names, loss, weight) == pytest.approx(value)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_the_rkhs_objective_is_risk_plus_squared_norm(loss):
    solution = cc.RKHS(0.01, loss, cc.RBF(0.5)).solve(X[50:], y[50:])
    risk = theory.empirical_risk(solution, X[50:], y[50:], loss)
    assert risk + 0.01 * theory.rkhs_norm(solution) ** 2 == pytest.approx(solution.objective)


def test_a_sample_of_one_class_keeps_the_models_signs():
    solution = cc.HardMarginPrimal().solve([[-1], [1]], [3, 7])
    assert theory.empirical_risk(solution, [[1]], [3], "hinge") == pytest.approx(2)
    assert theory.empirical_risk(solution, [[1]], [7], "hinge") == pytest.approx(0)


def test_risk_refuses_what_it_cannot_mean():
    model = cc.LDA().fit(X, y)
    assert theory.empirical_risk(model, X, y) == pytest.approx(3 / 150)
    for arguments, message in [
        ((model, X, y, "hinge"), "two classes"),
        ((model, X, y + 1), "not among"),
        ((cc.LDA(), X, y), "fit it first"),
        ((model, X, y, "log"), "loss must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            theory.empirical_risk(*arguments)


def test_vc_term_of_a_line_in_the_plane():
    bound = theory.vc_bound(0.1, h=3, n=1000, eta=0.05)
    assert bound.terms["VC term"] == pytest.approx(0.163978, abs=5e-7)
    assert bound.value == pytest.approx(0.263978, abs=5e-7)
    assert (bound.ok, bound.applies, bound.vacuous) == (True, True, False)


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ((0.0, 785, 1000), "VACUOUS"),
        ((0.9, 3, 1000), "VACUOUS"),
        ((0.0, 2000, 1000), "DOES NOT APPLY"),
        ((0.0, math.inf, 1000), "DOES NOT APPLY"),
        ((0.1, 3, 1000, 0.05, "hinge"), "DOES NOT APPLY"),
    ],
)
def test_a_useless_vc_bound_says_so(arguments, verdict):
    bound = theory.vc_bound(*arguments)
    assert not bound.ok
    assert bound.value >= 1
    assert str(bound).startswith(verdict)
    assert json.loads(json.dumps(bound.to_dict(), allow_nan=False))["verdict"] == verdict


@pytest.mark.parametrize("bad", [(-0.1, 3, 9), (2, 3, 9), (0, 0, 9), (0, 3, 0), (0, 3, 9, 1)])
def test_vc_bound_refuses_bad_numbers(bad):
    with pytest.raises(ValueError, match="must be"):
        theory.vc_bound(*bad)


@pytest.mark.parametrize("kernel", [None, cc.Polynomial(2), cc.Polynomial(2, coef0=0)])
def test_vc_dimension_is_the_most_points_that_are_shattered(kernel):
    h = theory.vc_dimension(2, kernel)
    points = np.random.default_rng(1).normal(size=(h + 1, 2))
    assert theory.shatter(points[:h], kernel).ok
    assert not theory.shatter(points, kernel).ok


def test_margin_bound_by_hand_and_in_any_units():
    line, labels = np.array([[-2.0], [-1], [1], [1.5], [2]]), [0, 0, 1, 1, 1]
    for rows in (line, line * 1e-6, line + 1e6):
        bound = theory.margin_bound(cc.SoftMarginPrimal(1e13).solve(rows, labels))
        assert bound.terms["D^2/M^2"] == pytest.approx(4)
        assert bound.value == pytest.approx(0.8)
    weighted = cc.HardMarginPrimal().solve([*line, [9]], [*labels, 1], [2, 2, 2, 2, 2, 0])
    assert theory.margin_bound(weighted).value == pytest.approx(0.4)


def test_margin_bound_needs_a_hard_margin_with_an_intercept():
    for form in (cc.SoftMarginPrimal(0.01), cc.HardMarginPrimal(fit_intercept=False)):
        assert theory.margin_bound(form.solve(X[:100], y[:100])).verdict == "DOES NOT APPLY"
    with pytest.raises(ValueError, match="standard SVM"):
        theory.margin_bound(cc.RKHS(loss="squared").solve(X[:100], y[:100]))
