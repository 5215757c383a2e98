"""A general solver, given only the convex statement, reaches the closed form's optimum."""

import numpy as np
import pytest
from gaussian_problems import assert_close, blobs, class_statistics, scatters
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris

import cvxclass as cc

X, y = blobs(0, d=3)
PROBLEMS = {
    "plain": (X, y),
    "units": (X * [1e-8, 1, 1e8] + [0, 1e6, 0], y),
    "redundant": (np.c_[X, X.sum(axis=1), np.ones(len(y))], y),
    "wide": blobs(1, n=8, d=12),
}


def solved(program):
    assert program.problem.value is None
    program.problem.solve(solver="CLARABEL")
    return program.problem.value


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(
    "model", [cc.NearestMean(), cc.LDA(), cc.QDA(), cc.QDA(pooling=0.5)], ids=str
)
def test_the_likelihood_is_the_greatest(model, name):
    model.fit(*PROBLEMS[name])
    assert solved(model.program()) == pytest.approx(model.kkt().primal, rel=1e-6, abs=1e-6)


def test_the_natural_parameters_are_those_of_the_standardised_rows():
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    _, means, covariances = class_statistics(Z, y)
    program = cc.QDA().fit(X, y).program()
    densities = [multivariate_normal(means[k], covariances[k]).logpdf(Z[y == k]) for k in range(3)]
    assert solved(program) == pytest.approx(-np.concatenate(densities).mean(), rel=1e-6)
    values = program.values()
    assert_close(values["Theta1"], np.linalg.inv(covariances[1]), 1e-3)
    assert_close(values["eta"][1], np.linalg.solve(covariances[1], means[1]), 1e-3)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(
    "options",
    [{"n_components": 1}, {}, {"orthonormal": True}, {"n_neighbors": 2}, {"cost": np.tri(3)}],
    ids=str,
)
def test_the_semidefinite_relaxation_of_fisher_is_exact(options, name):
    fisher = cc.Fisher(**options).fit(*PROBLEMS[name])
    assert solved(fisher.program()) == pytest.approx(fisher.eigenvalues_.sum(), rel=1e-6)


def test_the_relaxation_of_kernel_fisher_is_exact():
    fisher = cc.Fisher(kernel=cc.RBF(0.5)).fit(X[:12], y[:12])
    assert solved(fisher.program()) == pytest.approx(fisher.eigenvalues_.sum(), rel=1e-6)


def test_the_relaxation_has_rank_one_and_the_ratio_for_multiplier():
    X, y = load_iris(return_X_y=True)
    fisher = cc.Fisher(1).fit(X, y)
    program, w = fisher.program(), fisher.components_[0] * X.std(axis=0)
    assert solved(program) == pytest.approx(32.19, abs=0.005)
    assert program.values()["lam"] == pytest.approx(32.19, abs=0.005)
    assert_close(program.values()["Z"], np.outer(w, w), 1e-4)


def test_the_two_class_qp_gives_the_direction_and_the_ratio():
    fisher, share = cc.Fisher().fit(X, y > 0), (y > 0).mean()
    program, (B, S) = fisher.program("qp"), scatters(X, y > 0)
    assert share * (1 - share) / solved(program) == pytest.approx(fisher.eigenvalues_[0], rel=1e-7)
    w = program.values()["w"] / X.std(axis=0)
    assert_close(w / np.sqrt(w @ S @ w), fisher.components_[0], 1e-6)
    assert w @ B @ w / (w @ S @ w) == pytest.approx(fisher.eigenvalues_[0])
    with pytest.raises(ValueError, match="two classes"):
        cc.Fisher().fit(X, y).program("qp")


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("count", [1, 2])
def test_the_semidefinite_relaxation_of_pca_is_exact(name, count):
    pca = cc.PCA(count).fit(PROBLEMS[name][0])
    program = pca.program()
    assert solved(program) == pytest.approx(pca.explained_variance_ratio_.sum(), rel=1e-6)
    if name == "plain":
        assert_close(program.values()["Z"], pca.components_.T @ pca.components_, 1e-3)
