"""A Pipeline is audited on the rows that its last step was trained on, or not at all."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import NMF, PCA, KernelPCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC

import cvxclass as cc

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 30))
y = (X[:, 0] + rng.normal(size=200) > 0).astype(int)
CODES = rng.integers(25, size=(200, 2))


def logistic():
    return LogisticRegression(solver="newton-cholesky", tol=1e-12)


def seeded_encoder():
    return TargetEncoder(cv=KFold(5, shuffle=True, random_state=0))


@pytest.mark.parametrize(
    "step",
    [
        PCA(5),
        PCA(5, svd_solver="randomized", random_state=0),
        KernelPCA(5, kernel="rbf", random_state=0),
        TruncatedSVD(5),
        make_pipeline("passthrough", PCA(5, copy=False)),
    ],
    ids=["exact", "randomized", "kernel", "unseeded", "nested"],
)
def test_a_fingerprint_is_matched_after_a_decomposition(step):
    model = make_pipeline(StandardScaler(), step, cc.SVC()).fit(X, y)
    before = model.decision_function(X)
    assert cc.audit(model, X, y).verdict == "CERTIFIED OPTIMAL"
    assert np.array_equal(model.decision_function(X), before)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("step", "rows"),
    [(seeded_encoder(), CODES), (NMF(3, max_iter=20, random_state=0), abs(X))],
    ids=["TargetEncoder", "NMF"],
)
def test_the_objective_is_that_on_the_rows_of_training(step, rows):
    seen = []
    record = FunctionTransformer(lambda Z: seen.append(Z) or Z)
    model = make_pipeline(step, record, logistic()).fit(rows, y)
    w, f = model[-1].coef_[0], model[-1].decision_function(seen[0])
    report = cc.audit(model, rows, y)
    assert report.ok
    assert report.objective == pytest.approx(w @ w / 2 + np.logaddexp(0, (1 - 2 * y) * f).sum())


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_table_with_text_and_missing_values(output):
    table = pd.DataFrame({"town": CODES[:, 0].astype(str), "kind": list("ab") * 100, "x": X[:, 0]})
    table.loc[::9, "x"] = np.nan
    first = make_column_transformer((seeded_encoder(), [0]), remainder="passthrough")
    second = make_column_transformer((SimpleImputer(), [0, 2]), (OneHotEncoder(), [1]))
    model = make_pipeline(first.set_output(transform=output), second, logistic())
    assert cc.audit(model.fit(table, y), table, y).ok


def test_texts():
    texts = [f"word{a} word{b}" for a, b in CODES]
    model = make_pipeline(FunctionTransformer(list), TfidfVectorizer(), cc.SVC(kernel="linear"))
    assert cc.audit(model.fit(texts, y), texts, y).ok


def test_each_class_against_the_rest_has_its_own_encoding():
    labels = y + (X[:, 1] > 1)
    model = OneVsRestClassifier(make_pipeline(seeded_encoder(), logistic()))
    assert cc.audit(model.fit(CODES, labels), CODES, labels).ok


def test_a_model_that_stopped_early_still_fails():
    model = make_pipeline(seeded_encoder(), LogisticRegression(tol=0.1)).fit(CODES, y)
    assert not cc.audit(model, CODES, y).ok


class Noise(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X + rng.normal(size=X.shape)


class Resampler(Noise):
    def fit_resample(self, X, y):
        return X[::2], y[::2]


@pytest.mark.parametrize("last", [logistic(), SVC(), cc.SVC()], ids=["logistic", "SVC", "own"])
@pytest.mark.parametrize(
    ("step", "rows", "cause"),
    [
        (TargetEncoder(), CODES, "random_state"),
        (TargetEncoder(cv=KFold(shuffle=True, random_state=np.random.RandomState(0))), CODES, "cv"),
        (PCA(5, svd_solver="randomized"), X, "random_state"),
        (Noise(), X, "is random"),
        (Resampler(), X, "resamples"),
    ],
    ids=["folds", "generator", "randomized", "noise", "resampler"],
)
def test_a_step_that_cannot_be_repeated_is_named(step, rows, cause, last):
    model = make_pipeline(step, StandardScaler(), last).fit(rows, y)
    with pytest.raises(ValueError, match=f"step '{type(step).__name__.lower()}'.*{cause}"):
        cc.audit(model, rows, y)


def test_a_step_that_repeats_only_to_rounding_is_named_where_bits_matter():
    step = PCA(5, svd_solver="arpack")
    assert cc.audit(make_pipeline(step, logistic()).fit(X, y), X, y).ok
    with pytest.raises(ValueError, match=r"step 'pca'.*other bits"):
        cc.audit(make_pipeline(step, cc.SVC()).fit(X, y), X, y)


def test_the_callers_rows_and_random_numbers_are_left_alone():
    steps = StandardScaler(copy=False), TruncatedSVD(5), logistic()
    model, rows = make_pipeline(*steps).fit(X.copy(), y), X.copy()
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002
    assert cc.audit(model, rows, y).ok
    assert np.array_equal(rows, X)
    np.testing.assert_equal(np.random.get_state()[1:3], (key, position))  # noqa: NPY002
