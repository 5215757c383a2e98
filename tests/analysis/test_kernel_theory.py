"""Mercer's condition, spectra, the RKHS norm and the explicit polynomial map."""

import numpy as np
import pandas as pd
import pytest

import cvxclass as cc
from cvxclass import theory

X = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize(
    ("rows", "kernel", "least"),
    [([[0], [1]], cc.Polynomial(2, coef0=-1), -0.618), ([[1], [2]], cc.Tanh(2, 1), -0.00238)],
)
def test_the_two_kernels_that_are_not_kernels(rows, kernel, least):
    result = theory.mercer_test(rows, kernel)
    assert not result.ok
    assert result.least_eigenvalue == pytest.approx(least, rel=3e-3)
    assert result.witness @ kernel(rows) @ result.witness == pytest.approx(result.least_eigenvalue)
    assert theory.gram_spectrum(rows, kernel)[-1] == pytest.approx(result.least_eigenvalue)
    assert theory.mercer_test(rows, kernel.clipped()).ok


def test_rounding_is_not_taken_for_indefiniteness():
    gram = X @ X.T
    for rows, kernel in [
        (X * 1e7, cc.Linear()),
        (X + 1e5, cc.RBF(1e-3)),
        (gram.astype(np.float32), cc.Precomputed()),
        (np.zeros((3, 2)), cc.Linear()),
    ]:
        result = theory.mercer_test(rows, kernel)
        assert result.ok
        assert result.witness is None
    assert not theory.mercer_test(gram - 1e-9 * np.eye(30), cc.Precomputed()).ok


def test_gram_spectrum_of_a_linear_kernel_is_the_squared_singular_values():
    squares = np.linalg.svd(X, compute_uv=False) ** 2
    assert theory.gram_spectrum(X) == pytest.approx([*squares, *[0] * 27])
    assert theory.gram_spectrum(X.T) == pytest.approx(squares)


def test_the_gaussian_on_the_unit_interval():
    values = theory.mercer_spectrum(cc.RBF(1), (0, 1), 3)
    assert (np.abs(values - [0.865, 0.126, 0.0086]) <= [5e-4, 5e-4, 5e-5]).all()
    midpoints = (np.arange(300)[:, None] + 0.5) / 300
    assert theory.gram_spectrum(midpoints, cc.RBF(1))[:3] / 300 == pytest.approx(values, rel=1e-3)


def test_brownian_motion_has_its_known_eigenvalues():
    values = theory.mercer_spectrum(lambda A, B: np.minimum(A, B.T), (0, 2), 4)
    assert values == pytest.approx((2 / (np.pi * (np.arange(4) + 0.5))) ** 2, abs=2e-6)


def test_fourier_coefficients_of_the_gaussian_sum_to_the_periodised_kernel():
    n = np.arange(4)
    expected = np.pi**0.5 * np.exp(-(np.pi**2) * n**2)
    assert theory.fourier_spectrum(cc.RBF(1), count=4) == pytest.approx(expected, rel=1e-12, abs=0)
    values, t = theory.fourier_spectrum(cc.RBF(3), period=2.5, count=20), 0.4
    series = 2 * values @ np.cos(2 * np.pi * np.arange(20) * t / 2.5) - values[0]
    assert series == pytest.approx(np.exp(-3 * (t + 2.5 * np.arange(-9, 10)) ** 2).sum())


@pytest.mark.parametrize("gamma", [2.0, 1e5])
def test_fourier_coefficients_of_the_laplace_kernel(gamma):
    values = theory.fourier_spectrum(lambda A, B: np.exp(-gamma * np.abs(A - B.T)), 2.0, 5)
    assert values == pytest.approx(gamma / (gamma**2 + (np.pi * np.arange(5)) ** 2), rel=1e-6)


def test_spectra_refuse_what_they_cannot_compute():
    with pytest.raises(ValueError, match="no Fourier form"):
        theory.fourier_spectrum(cc.Polynomial(2))
    with pytest.raises(cc.NotCertified, match="decays"):
        theory.fourier_spectrum(lambda A, B: np.cos(A - B.T))
    with pytest.raises(ValueError, match="sample only"):
        theory.mercer_spectrum(cc.Precomputed())
    with pytest.raises(ValueError, match="low < high"):
        theory.mercer_spectrum(cc.RBF(), (1, 0))
    for function in (theory.gram_spectrum, theory.mercer_test):
        with pytest.raises(cc.TooLarge):
            function(np.zeros((8001, 1)), cc.RBF())


def test_the_norm_is_not_its_square():
    assert theory.rkhs_norm([2], [[0.7]], cc.RBF()) == pytest.approx(2)


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.Polynomial(3), cc.RBF(0.5)], ids=repr)
def test_norm_from_coefficients_and_from_a_solution(kernel):
    solution = cc.WolfeDual(1.0, kernel).solve(X + 2, X[:, 0] * X[:, 1] + X[:, 2] > 0)
    expected = (solution.c @ kernel(X + 2) @ solution.c) ** 0.5
    assert theory.rkhs_norm(solution.c, X + 2, kernel) == pytest.approx(expected)
    assert theory.rkhs_norm(solution) == pytest.approx(expected)


def test_the_linear_terms_of_the_degree_two_map_carry_root_two():
    phi = theory.polynomial_features([[1, 0]], cc.Polynomial(2)).iloc[0]
    assert phi @ phi == pytest.approx(4)
    assert phi["x1"] == pytest.approx(2**0.5)


@pytest.mark.parametrize("coef0", [0, 1.5])
@pytest.mark.parametrize("degree", range(5))
def test_the_map_reproduces_the_kernel(degree, coef0):
    phi = theory.polynomial_features(X, cc.Polynomial(degree, 0.7, coef0)).to_numpy()
    assert phi @ phi.T == pytest.approx((0.7 * X @ X.T + coef0) ** degree)


def test_columns_are_named_after_the_frame():
    frame = pd.DataFrame({"a": [2.0], "b": [3.0]}, index=["row"])
    phi = theory.polynomial_features(frame, cc.Polynomial(3))
    assert phi.loc["row", "a^2 b"] == pytest.approx(3**0.5 * 12)


def test_maps_that_do_not_exist_or_fit():
    for kernel in (cc.RBF(), cc.Polynomial(2, coef0=-1)):
        with pytest.raises(ValueError, match="no explicit"):
            theory.polynomial_features(X, kernel)
    with pytest.raises(cc.TooLarge):
        theory.polynomial_features(np.zeros((2, 784)), cc.Polynomial(4))
