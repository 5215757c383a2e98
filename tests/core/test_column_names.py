import pickle

import numpy as np
import pandas as pd
import pytest

import cvxclass as cc

Y = np.arange(12) % 2
X = np.random.default_rng(0).normal(size=(12, 3)) + Y[:, None]
NAMES = [[0, 1, 2], [2, 0, 1], [1990, 2000, 2010], [0.5, 1.5, 2.5], [("a", 1), ("a", 2), ("b", 1)]]


def assert_goes_by_name(method, frame):
    for other in (frame.iloc[:, ::-1], frame.set_axis([7, 8, 9], axis=1)):
        with pytest.raises(ValueError, match="same columns in the same order"):
            method(other)
    np.testing.assert_allclose(method(frame), method(X))


@pytest.mark.parametrize("names", [*NAMES, ["a", 1, 2]], ids=str)
def test_a_solution_refuses_other_columns(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    solution = cc.SoftMarginPrimal().solve(frame, Y)
    cc.save(solution, path := tmp_path / "model.cvxclass")
    for same in (solution, pickle.loads(pickle.dumps(solution.detached())), cc.load(path)):
        assert_goes_by_name(same.decision_function, frame)


ESTIMATORS = [
    cc.SVC(),
    cc.SVCCV(Cs=[1], cv=2),
    cc.Classifier(cc.SoftMarginPrimal()),
    cc.LDA(),
    cc.QDA(),
    cc.NearestMean(),
    cc.PCA(),
    cc.Fisher(),
    cc.Fisher(kernel=cc.RBF()),
    cc.Fisher(kernel=lambda A, B: A @ B.T),
]


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_so_does_an_estimator_until_it_is_fitted_without_names(model):
    frame = pd.DataFrame(X)
    method = getattr(model.fit(frame, Y), "decision_function", None) or model.transform
    assert_goes_by_name(method, frame)
    model.fit(X, Y)
    np.testing.assert_allclose(method(frame.iloc[:, ::-1]), method(X[:, ::-1]))
