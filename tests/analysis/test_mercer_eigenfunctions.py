"""Mercer's eigenfunctions, and the Gaussian kernel by its width."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import cvxclass as cc


def test_those_of_a_trigonometric_kernel_are_its_terms():
    def kernel(A, B):
        return 3 * np.cos(A) @ np.cos(B).T + np.cos(2 * A) @ np.cos(2 * B).T

    x = np.linspace(0, np.pi, 9)
    found = cc.theory.mercer_eigenfunctions(kernel, x, (0, np.pi), count=2)
    assert_allclose(found, np.c_[-np.cos(x), np.cos(2 * x)] * np.sqrt(2 / np.pi), atol=1e-9)
    with pytest.raises(ValueError, match="count=2"):
        cc.theory.mercer_eigenfunctions(kernel, x, (0, np.pi), count=3)


def test_the_expansion_gives_the_gaussian_of_width_sigma_back():
    x, kernel = np.linspace(-1, 2, 11), clone(cc.RBF(sigma=0.8))
    phi = cc.theory.mercer_eigenfunctions(kernel, x, (-1, 2), count=14)
    values = cc.theory.mercer_spectrum(kernel, (-1, 2), count=14)
    assert_allclose(phi * values @ phi.T, np.exp(-((x - x[:, None]) ** 2) / 0.64), atol=1e-6)


@pytest.mark.parametrize("given", [{"sigma": 0}, {"sigma": 2, "gamma": 1.0}])
def test_a_bad_width_is_refused(given):
    with pytest.raises(ValueError, match="sigma"):
        cc.RBF(**given)
