"""Priors and costs that carry their classes' names, and attributes that are handed out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import cvxclass as cc

X, codes = load_wine(return_X_y=True)
y = pd.Series(np.array(["a", "b", "c"])[codes])
COST = np.array([[0, 1, 9], [2, 0, 3], [50, 4, 0]])


@pytest.mark.parametrize("labels", [y, pd.Series(codes)])
def test_priors_from_value_counts_go_to_their_own_classes(labels):
    model = cc.LDA(priors=labels.value_counts(normalize=True)).fit(X, labels)
    np.testing.assert_allclose(model.priors_, np.array([59, 71, 48]) / 178)


def test_a_series_without_the_classes_is_read_in_order():
    model = cc.QDA(priors=pd.Series([0.5, 0.2, 0.3])).fit(X, y)
    np.testing.assert_allclose(model.priors_, [0.5, 0.2, 0.3])


@pytest.mark.parametrize(
    ("kind", "method"), [(cc.LDA, "decision_function"), (cc.Fisher, "transform")]
)
def test_a_frame_of_costs_is_read_by_label(kind, method):
    frame = pd.DataFrame(COST, list("abc"), list("abc")).loc[list("cab"), list("bca")]
    found, expected = (getattr(kind(cost=cost).fit(X, y), method)(X) for cost in (frame, COST))
    np.testing.assert_array_equal(found, expected)


def test_changing_the_coefficients_handed_out_leaves_the_certified_model():
    lda, fisher = cc.LDA().fit(X, y), cc.Fisher().fit(X, y)
    scores, coordinates = lda.decision_function(X), fisher.transform(X)
    with pytest.raises(ValueError, match="read-only"):
        lda.coef_[:] = 0
    for array in (fisher.components_, fisher.mean_):
        array *= 2
    np.testing.assert_array_equal(lda.decision_function(X), scores)
    np.testing.assert_array_equal(fisher.transform(X), coordinates)
