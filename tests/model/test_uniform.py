import numpy as np
import pytest

from cvxclass.model import uniform
from cvxclass.model.affine import Affine, Source
from cvxclass.model.functions import PLQ

NUMBERS = [0.0, 1.0, -2.5, np.inf]


def versions(rng, size=5):
    """Vectors, some held as one number."""
    return [rng.normal(size=size), *(uniform.filled(value, size) for value in NUMBERS)]


def test_arithmetic_is_numpys():
    rng = np.random.default_rng(0)
    with np.errstate(invalid="ignore"):
        for a in versions(rng):
            assert (uniform.some(a), uniform.every(a)) == (a.any(), a.all())
            np.testing.assert_array_equal(uniform.picked(a, np.array([4, 0])), a[[4, 0]])
            for b in (*versions(rng), *NUMBERS, np.array([1, np.inf, 0, np.nan, 2])):
                np.testing.assert_array_equal(uniform.times(a, b), a * b, strict=True)
                np.testing.assert_array_equal(uniform.plus(a, b), a + b, strict=True)


def test_only_the_whole_range_in_order_is_known_to_count():
    whole = uniform.counting(6)
    assert all(uniform.is_counting(p, 6) for p in (whole, whole[:, None], whole.reshape(2, 3)))
    assert not any(uniform.is_counting(p, 6) for p in (whole[::-1], whole.reshape(2, 3).T))
    assert not uniform.is_counting(whole[1:], 5)
    assert not uniform.is_counting(np.array([0, 2, 1, 3, 4, 5]), 6)


def test_a_vector_is_compressed_only_if_all_its_entries_are_equal():
    assert uniform.compressed(np.full(9, 2.0)).strides == (0,)
    assert uniform.compressed(np.r_[2.0, 3, np.full(7, 2)])[1] == 3


@pytest.mark.parametrize("seed", range(5))
def test_an_affine_expression_has_the_value_of_its_steps(seed):
    rng = np.random.default_rng(seed)
    v, b = Source(6, "v"), Source(1, "b")
    point = {v: rng.normal(size=6), b: rng.normal(size=1)}
    e, value = Affine.of(v), point[v]
    for _ in range(12):
        k = [rng.normal(size=6), uniform.filled(rng.integers(2), 6), rng.normal()][rng.integers(3)]
        at = [rng.integers(6, size=6), uniform.counting(6)][rng.integers(2)]
        repeated = Affine.of(b)[uniform.filled(np.intp(0), 6)]
        e, value = [
            (e * k + repeated, value * k + point[b]),
            (e[at] - k, value[at] - k),
            (e + Affine.of(v) * k, value + point[v] * k),
        ][rng.integers(3)]
        assert e.at(point) == pytest.approx(value)
        assert e.summed(2).at(point) == pytest.approx(value.reshape(2, 3).sum(axis=1))


@pytest.mark.parametrize("rho", [0.0, 0.5])
@pytest.mark.parametrize("box", [(0, 2), (-1, 3), (0, np.inf), (1, np.inf), (-np.inf, np.inf)])
def test_a_function_is_the_maximum_that_defines_it(box, rho):
    t = np.array([-3.0, -0.2, 0, 0.4, 5])
    u = np.clip(np.linspace(-20, 20, 401), *box)[:, None]
    for g in (PLQ.of(5, *box, rho), PLQ.uniform(5, *box, rho)):
        outside = (rho == 0) & np.isinf(np.where(t > 0, box[1], box[0])) & (t != 0)
        assert g.violation(t).tolist() == (np.abs(t) * outside).tolist()
        assert g.value(t)[~outside] == pytest.approx((u * t - rho * u * u / 2).max(0)[~outside])
