"""Figures from Hastie, Tibshirani and Friedman, The Elements of Statistical Learning."""

import numpy as np
import pytest
from reference_data import load

import cvxclass as cc


def errors(model, name, part="_test"):
    X, y = load(name, part)
    return int((model.predict(X) != y).sum())


@pytest.mark.parametrize(("kind", "train", "test"), [(cc.LDA, 167, 257), (cc.QDA, 6, 244)])
def test_vowel_table_12_3(kind, train, test):
    model = kind().fit(*load("vowel"))
    assert (errors(model, "vowel", ""), errors(model, "vowel")) == (train, test)


def test_vowel_is_best_in_two_discriminant_coordinates():
    counts = [errors(cc.LDA(k).fit(*load("vowel")), "vowel") for k in range(1, 11)]
    assert (np.argmin(counts) + 1, min(counts)) == (2, 227)


def test_vowel_is_best_with_a_tenth_of_the_pooled_covariance():
    grid = np.linspace(0, 1, 11)
    counts = [errors(cc.QDA(pooling=pooling).fit(*load("vowel")), "vowel") for pooling in grid]
    assert (grid[np.argmin(counts)], min(counts)) == (0.1, 209)


def test_the_variance_of_handwritten_threes():
    X, y = load("usps")
    shares = cc.PCA().fit(X[y == 3]).explained_variance_ratio_.cumsum()
    assert shares[[11, 49]] == pytest.approx([0.6340, 0.8973], abs=5e-5)


@pytest.mark.parametrize(("name", "test"), [("satellite", 343), ("dna", 70)])
def test_lda_makes_the_errors_that_scikit_learn_makes(name, test):
    assert errors(cc.LDA().fit(*load(name)), name) == test


@pytest.mark.parametrize(("name", "least"), [("dna", 0.9), ("usps", 0.9), ("leukemia", 0.75)])
def test_qda_works_by_default_on_singular_classes(name, least):
    model = cc.QDA().fit(*load(name))
    assert model.score(*load(name, "_test")) > least
    report = model.kkt(*load(name))
    assert report.ok
    assert report.shrinkage == model.shrinkage_ > 0
    assert f"{model.shrinkage_:.6g}" in str(report)
