"""Figures from the LIBSVM guide and FAQ, and from The Elements of Statistical Learning."""

import numpy as np
import pytest
from reference_data import data_path, load
from sklearn.preprocessing import MinMaxScaler

import cvxclass as cc


def right(model, X, y):
    return int((model.predict(X) == y).sum())


def test_heart_scale():
    X, y = load("heart_scale")
    model = cc.SVC(gamma=1 / 13).fit(X, y)
    assert model.kkt().dual == pytest.approx(100.877286, abs=1e-4)
    assert model.intercept_[0] == pytest.approx(-0.424632, abs=1e-3)
    assert (len(model.support_), model.kkt().counts["bounded"], right(model, X, y)) == (
        132,
        107,
        234,
    )


@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "correct", "objective"),
    [
        (False, 1, 0.25, 2677, 1061.528918),
        (True, 1, 0.25, 3846, 507.307046),
        (True, 2, 2, 3875, None),
    ],
)
def test_svmguide1(scaled, C, gamma, correct, objective):
    (X, y), (new, truth) = load("svmguide1"), load("svmguide1.t")
    if scaled:
        X, new = map(MinMaxScaler((-1, 1)).fit(X).transform, (X, new))
    model = cc.SVC(C=C, gamma=gamma).fit(X, y)
    assert abs(right(model, new, truth) - correct) <= 2
    assert objective is None or model.kkt().dual == pytest.approx(objective, rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "support", "test_error"),
    [
        ({"kernel": "linear", "C": 1e4}, 124, 0.288),
        ({"kernel": "linear", "C": 0.01}, 170, 0.30),
        ({"kernel": "poly", "degree": 4, "gamma": 1, "coef0": 1}, 110, 0.245),
        ({"gamma": 1}, 116, 0.218),
    ],
)
def test_mixture(settings, support, test_error):
    model, grid = cc.SVC(**settings).fit(*load("mixture")), np.load(data_path("mixture.npz"))
    assert abs(len(model.support_) - support) <= 2
    wrong = np.where(model.predict(grid["xnew"]) == 1, 1 - grid["prob"], grid["prob"])
    assert grid["marginal"] @ wrong == pytest.approx(test_error, abs=2e-3)


def test_a9a():
    model = cc.SVC(C=5, gamma=1 / 123).fit(*load("a9a"))
    assert abs(right(model, *load("a9a.t")) - 13834) <= 2


def test_satellite_and_dna():
    (X, y), (new, truth) = load("satellite"), load("satellite", "_test")
    X, new = map(MinMaxScaler((-1, 1)).fit(X).transform, (X, new))
    assert abs(right(cc.SVC(C=16, gamma=1).fit(X, y), new, truth) - 1826) <= 2
    assert abs(right(cc.SVC(C=8, gamma=2**-6).fit(*load("dna")), *load("dna", "_test")) - 1132) <= 2


@pytest.mark.parametrize(
    ("settings", "errors"), [({"kernel": "poly", "gamma": 1 / 256}, 88), ({"gamma": 1 / 128}, 87)]
)
def test_usps_against_the_rest(settings, errors):
    model = cc.SVC(C=10, multiclass="ovr", **settings).fit(*load("usps"))
    assert abs(2007 - right(model, *load("usps", "_test")) - errors) <= 2
