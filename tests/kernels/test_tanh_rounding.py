"""Long rows at right angles, whose inner product is only rounding."""

import numpy as np
import pytest

import cvxclass as cc


def test_a_product_that_cancels_inside_tanh_is_not_certified():
    rows, form = np.array([[3.1, 1.7], [-1.7, 3.1]]), cc.WolfeDual(10, cc.Tanh(1, 0))
    assert form.solve(rows * 100, [0, 1]).objective == pytest.approx(1)
    with pytest.raises(cc.NotCertified, match="float64 runs out"):
        form.solve(rows * 1e7, [0, 1])
