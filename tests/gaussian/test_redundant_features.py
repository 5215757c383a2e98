import numpy as np
import pytest

import cvxclass as cc


@pytest.mark.parametrize("seed", range(10))
def test_a_redundant_feature_beside_an_outlier_changes_no_score(seed):
    rng, y = np.random.default_rng(seed), np.arange(90) % 3
    X = np.round(30 * (rng.normal(size=(90, 6)) + 3 * rng.normal(size=(3, 6))[y]))
    X[0] *= 10_000
    more = np.c_[X, 3 * X[:, 0] - 2 * X[:, 1]]
    model, plain = cc.LDA().fit(more, y), cc.LDA().fit(X, y)
    assert model.kkt(more, y).ok
    assert cc.Fisher().fit(more, y).kkt(more, y).ok
    assert np.abs(model.coef_).max() < 10 * np.abs(plain.coef_).max()
    assert model.predict_proba(more) == pytest.approx(plain.predict_proba(X), abs=1e-6)
