import numpy as np
import pytest
import scipy.sparse as sp

from cvxclass.core.arrays import first_equal_rows


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("d", [1, 7, 130])
def test_each_row_gets_the_first_that_equals_it(container, d):
    rng = np.random.default_rng(d)
    X = (rng.normal(size=(20, d)) * rng.integers(-1, 2, (20, d)))[rng.integers(0, 20, 61)]
    expected = (X[:, None] == X).all(axis=2).argmax(axis=1)
    assert first_equal_rows(container(X)).tolist() == expected.tolist()


def test_a_huge_feature_does_not_hide_the_others():
    X = np.c_[np.full(5, 1e30), [1, 2, 1, -0.0, 0.0]]
    assert first_equal_rows(X).tolist() == [0, 1, 0, 3, 3]
