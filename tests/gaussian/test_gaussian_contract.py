"""The estimators as scikit-learn's users meet them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from gaussian_problems import assert_close, blobs, outputs
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxclass as cc

MODELS = [cc.NearestMean(), cc.LDA(), cc.QDA(), cc.Fisher(), cc.PCA()]
X, y = blobs(0)


@parametrize_with_checks(
    [*MODELS, cc.Fisher(orthonormal=True, n_neighbors=2), cc.Fisher(kernel=cc.RBF(0.5))]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(cc.PCA(), cc.Fisher(kernel=cc.RBF()), cc.QDA())
    grid = {"fisher__kernel__gamma": [0.1, 1e4], "qda__pooling": [0, 0.5]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(
        *load_iris(return_X_y=True)
    )
    assert search.best_params_["fisher__kernel__gamma"] == 0.1
    assert search.best_score_ > 0.94


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_frames_sparse_rows_and_text_labels(model):
    expected = outputs(clone(model).fit(X, y), X)
    frame, labels = pd.DataFrame(X, columns=[*"abcd"]), pd.Series([*"pqr"], dtype="category")[y]
    assert_close(outputs(clone(model).fit(sp.csc_matrix(X), y), sp.coo_array(X)), expected)
    model = clone(model).fit(frame, labels)
    assert_close(outputs(model, frame), expected)
    assert model.kkt(frame, labels).ok
    with pytest.raises(ValueError, match="feature names"):
        outputs(model, frame[[*"badc"]])
    if hasattr(model, "transform"):
        columns = model.set_output(transform="pandas").transform(frame).columns
        assert columns[0] == f"{type(model).__name__.lower()}0"
        assert model.kkt(frame, labels).points.shape[0] == len(X)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_large_inputs_are_computed_in_blocks(model):
    many = np.tile(np.round(X * 10), (1600, 1))
    model = clone(model).fit(many.astype(np.int8), np.tile(y, 1600))
    expected = outputs(clone(model).fit(many[: len(X)], y), many[: len(X)])
    assert_close(outputs(model, many.astype(np.float32)), np.tile(expected, (1600, 1)))
    many[100_000, 2] = np.nan
    for call in (lambda: outputs(model, many), lambda: model.fit(many, np.tile(y, 1600))):
        with pytest.raises(ValueError, match="NaN at row 100000, column 2"):
            call()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [*MODELS[:4], cc.PCA(1)], ids=str)
def test_a_bad_value_is_named_even_in_a_column_without_weight(model, classes, bad):
    rows = np.c_[X, np.zeros(len(X))]
    model = clone(model).fit(rows, y % classes)
    rows[5, 4] = bad
    with pytest.raises(ValueError, match="row 5, column 4"):
        outputs(model, rows)


@pytest.mark.parametrize("shape", [{"n": 3000}, {"n": 20, "d": 200}])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_pickle_holds_no_training_row(model, shape):
    X, y = blobs(1, **shape)
    model = clone(model).fit(X, y)
    assert model.kkt(X, y).ok
    stored = pickle.dumps(model)
    assert not any(value.tobytes() in stored for value in np.r_[X[:20, 0], (X - X.mean(0))[:20, 0]])
    assert len(stored) < X.nbytes / 10 or X.shape[1] > len(X)
    copy = pickle.loads(stored)
    assert_close(outputs(copy, X), outputs(model, X), 1e-13)
    assert copy.kkt().ok


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_wide_data_builds_no_square_matrix(model):
    X = np.random.default_rng(0).normal(size=(12, 20_000))
    tracemalloc.start()
    assert clone(model).fit(X, y[:12]).kkt(X, y[:12]).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * X.nbytes


def test_nearest_mean_keeps_sparse_rows_sparse():
    X, y = sp.eye_array(300, 100_000, format="csr"), np.arange(300) % 2
    tracemalloc.start()
    assert cc.NearestMean().fit(X, y).score(X, y) == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


def test_size_limits():
    huge, labels = sp.eye_array(9000, 9000, format="csr"), np.arange(9000) % 2
    wide = np.random.default_rng(0).normal(size=(6, 20_000))
    refused = [
        lambda: cc.LDA().fit(huge, labels),
        lambda: cc.PCA().fit(huge),
        lambda: cc.LDA().fit(sp.eye_array(1000, 1_000_000, format="csr"), labels[:1000]),
        lambda: cc.QDA().fit(huge[:, :3000], np.arange(9000) % 100),
        lambda: cc.Fisher(kernel=cc.RBF()).fit(np.arange(9000)[:, None], labels),
        lambda: cc.Fisher(n_neighbors=1).fit(np.arange(90_000)[:, None], np.tile(labels, 10)),
        lambda: cc.LDA().fit(wide, labels[:6]).covariance_,
        lambda: cc.QDA().fit(wide, labels[:6]).A_,
        lambda: cc.PCA().fit(wide.reshape(600, 200)).program(),
    ]
    for call in refused:
        with pytest.raises(cc.TooLarge, match=r"limit|at most"):
            call()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cc.LDA(priors=[0.5, 0.5]), "one value per class"),
        (cc.LDA(priors=[1, 1, 1]), "sum to 1"),
        (cc.QDA(priors=[1.5, -0.25, -0.25]), "positive"),
        (cc.LDA(cost=[[0, 1], [1, 0]]), "3 x 3"),
        (cc.NearestMean(cost=np.full((3, 3), np.nan)), "NaN"),
        (cc.LDA(shrinkage=1.5), "from 0 to 1"),
        (cc.QDA(shrinkage="oas"), "auto"),
        (cc.QDA(pooling=-1), "pooling"),
        (cc.LDA(3), "at most 2"),
        (cc.Fisher(3), "at most 2"),
        (cc.Fisher(5, orthonormal=True), "at most 4"),
        (cc.Fisher(0), "at least 1"),
        (cc.Fisher(solver="svd"), "solver"),
        (cc.Fisher(cost=-np.ones((3, 3))), "negative"),
        (cc.Fisher(cost=np.ones((3, 3)), n_neighbors=2), "only one"),
        (cc.Fisher(kernel="rbf"), "cc.RBF"),
        (cc.PCA(5), "from 1 to 4"),
        (cc.PCA(1.0), "share"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.kkt()


@pytest.mark.parametrize("model", MODELS[:4], ids=str)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, 0 * y), "one class"),
        ((X, y[1:]), "one label per row"),
        ((X, y, -np.ones(len(y))), "negative"),
        ((np.where(X > 2, np.inf, X), y), "infinity"),
        ((np.ma.masked_greater(X, 2), y), "masked"),
        ((X * 1e-170, y), "too small"),
        ((X * 1e170, y), "too large"),
    ],
)
def test_bad_data_is_named_and_the_earlier_fit_survives(model, data, message):
    model = clone(model).fit(X[:, :2], y)
    before = outputs(model, X[:, :2])
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert (outputs(model, X[:, :2]) == before).all()
