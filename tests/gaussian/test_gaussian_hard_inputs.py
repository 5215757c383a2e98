"""Units, offsets, redundant columns and singular data."""

import numpy as np
import pytest
from gaussian_problems import SQUARE_LABELS, SQUARES, assert_close, blobs, outputs
from sklearn.base import clone

import cvxclass as cc

UNIT_FREE = [
    cc.LDA(),
    cc.LDA(1),
    cc.QDA(),
    cc.QDA(pooling=0.3),
    cc.Fisher(),
    cc.Fisher(solver="eigen"),
    cc.Fisher(n_neighbors=3),
    cc.Fisher(cost=[[0, 1, 5], [1, 0, 2], [3, 1, 0]]),
]
SHRUNK = [cc.LDA(shrinkage="auto"), cc.QDA(shrinkage=0.2), cc.Fisher(shrinkage="auto")]
EVERY_KIND = [cc.NearestMean(), cc.LDA(), cc.QDA(), cc.Fisher()]


def fitted_outputs(model, X, y, **options):
    model = clone(model).fit(X, y, **options)
    assert model.kkt().ok, model.kkt()
    assert (report := model.kkt(X, y, **options)).ok, report
    return outputs(model, X)


def hard_problem(name, seed):
    X, y = blobs(seed, **({"n": 20, "d": 35} if name == "wide" else {}))
    # On this grid, adding an offset of 1e8 changes no digit.
    X = np.round(X * 4096) / 4096
    extra = {
        "perfect feature": y == 1,
        "perfect combination": X[:, 0] - X[:, 1] + y,
        "singular class": X[:, 0] * X[:, 1] // 0.125 * (y > 0),
        "redundant": X[:, :2] @ [[1, 0], [-2, 0]],
    }
    return (np.c_[X, extra[name]] if name in extra else X), y


PROBLEMS = [
    "plain",
    "wide",
    "perfect feature",
    "perfect combination",
    "singular class",
    "redundant",
]


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("model", UNIT_FREE + SHRUNK, ids=str)
def test_units_offsets_and_row_order_change_nothing(model, name):
    for seed in range(2):
        (X, y), rng = hard_problem(name, seed), np.random.default_rng(seed)
        expected, d = fitted_outputs(model, X, y), X.shape[1]
        units = 10.0 ** rng.permutation(np.linspace(-8, 8, d)) * rng.choice([-1, 1], d)
        order = rng.permutation(len(y))
        assert_close(fitted_outputs(model, (X * units)[order], y[order]), expected[order], 1e-8)
        assert_close(fitted_outputs(model, X + rng.choice([-1e8, 1e8], d), y), expected, 1e-8)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_a_common_unit_and_offset_change_no_nearest_mean(scale):
    X, y = hard_problem("plain", 0)
    expected = fitted_outputs(cc.NearestMean(), X, y)
    assert_close(fitted_outputs(cc.NearestMean(), X * scale, y), expected)
    assert_close(fitted_outputs(cc.NearestMean(), X + 1e8, y), expected, 1e-8)


@pytest.mark.parametrize("copies", [3, 120])
@pytest.mark.parametrize("model", UNIT_FREE, ids=str)
def test_redundant_columns_change_no_score(model, copies):
    for seed in range(3):
        (X, y), rng = blobs(seed), np.random.default_rng(seed)
        more = np.c_[X @ rng.normal(size=(4, copies)), np.full(len(y), 0.1), X]
        expected = fitted_outputs(model, X, y)
        assert_close(fitted_outputs(model, more, y), expected, 1e-8)
        # The offset rounds each value by 1e-8, so the columns are redundant only that nearly.
        assert_close(fitted_outputs(model, more + 1e8, y), expected, 1e-6)


@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA(), cc.Fisher()], ids=str)
@pytest.mark.parametrize(
    "X",
    [
        SQUARES * [1, 1e-9],
        SQUARES + 1e8,
        SQUARES * 0.009,
        SQUARES[:, [0, 0, 1]],
        np.c_[SQUARES, np.ones(8)],
    ],
)
def test_the_squares_in_disguise(model, X):
    expected = (SQUARES @ [4, 1] - 13.5) / (1 if hasattr(model, "predict") else np.sqrt(17))
    assert_close(fitted_outputs(model, X, SQUARE_LABELS).ravel(), expected)


@pytest.mark.parametrize("model", [cc.LDA(), cc.QDA(), cc.Fisher()], ids=str)
def test_a_perfect_feature_gets_every_row_right(model):
    X, y = blobs(0, n=200, d=40, k=2)
    for features, labels in [(SQUARES[:, 1], SQUARE_LABELS), (X / 50 + X[::-1], y)]:
        rows = np.c_[features, labels]
        assert ((fitted_outputs(model, rows, labels).ravel() > 0) == labels).all()
        report = clone(model).fit(rows, labels).kkt()
        assert "unbounded" in " ".join(report.notes)
        assert "shrunk" in report.title


def test_a_faint_difference_between_two_features_is_kept():
    X, y = blobs(1)
    mixed = np.c_[X[:, 0], X[:, 0] + 1e-3 * X[:, 1], X[:, 2:]]
    assert_close(fitted_outputs(cc.LDA(), mixed, y), fitted_outputs(cc.LDA(), X, y), 1e-8)


def test_distant_classes_need_no_shrinkage():
    X, y = hard_problem("plain", 0)
    far = cc.QDA().fit(X + 1e9 * y[:, None], y)
    assert far.shrinkage_ == 0
    assert_close(far.covariances_, cc.QDA().fit(X, y).covariances_)


@pytest.mark.parametrize("kind", [cc.LDA, cc.NearestMean])
def test_zero_covariance(kind):
    X, y = [[0], [1], [1]], [0, 1, 1]
    assert kind(priors=[0.5, 0.5]).fit(X, y).x0_ == pytest.approx([0.5], abs=1e-12)
    model = kind().fit(X, y)
    v = model.covariance_[0, 0]
    assert v == pytest.approx(model.kkt().shrinkage * 2 / 9)
    assert 0.5 - model.x0_[0] == pytest.approx(v * np.log(2))
    assert model.kkt().ok


@pytest.mark.parametrize("model", EVERY_KIND, ids=str)
@pytest.mark.parametrize("d", [2, 9])
def test_constant_rows_leave_the_priors(model, d):
    scores = fitted_outputs(model, np.full((6, d), 0.1), [0, 0, 0, 0, 1, 1])
    assert scores == pytest.approx(np.log(0.5) if hasattr(model, "predict") else 0)


@pytest.mark.parametrize("model", EVERY_KIND[:3], ids=str)
@pytest.mark.parametrize("d", [1, 7])
def test_one_row_per_class(model, d):
    X = np.random.default_rng(0).normal(size=(3, d))
    assert fitted_outputs(model, X, [0, 1, 2]).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", EVERY_KIND, ids=str)
def test_no_shrinkage_is_refused_where_no_estimate_exists(model):
    with pytest.raises(ValueError, match="no maximum-likelihood estimate"):
        clone(model).set_params(shrinkage=0).fit([[0], [0], [1], [1]], [0, 0, 1, 1])


@pytest.mark.parametrize("name", ["plain", "wide", "singular class"])
@pytest.mark.parametrize(
    "model", [cc.NearestMean(), cc.Fisher(kernel=cc.RBF(0.05)), *UNIT_FREE, *SHRUNK], ids=str
)
def test_a_weight_repeats_its_row(model, name):
    X, y = hard_problem(name, 3)
    weight = np.random.default_rng(3).integers(0, 5, len(y))
    repeated = clone(model).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_close(fitted_outputs(model, X, y, sample_weight=weight), outputs(repeated, X), 1e-8)


def test_a_class_without_weight_is_left_out():
    X, y = blobs(0)
    model = cc.QDA().fit(X, y, sample_weight=y != 0)
    assert model.classes_.tolist() == [1, 2]
    assert_close(outputs(model, X), outputs(cc.QDA().fit(X[y != 0], y[y != 0]), X))
