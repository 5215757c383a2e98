import itertools
import pickle

import numpy as np
import pytest
from gaussian_problems import (
    assert_close,
    assert_close_up_to_signs,
    blobs,
    class_statistics,
    scatters,
)
from scipy.linalg import eigh, null_space
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_iris, make_circles
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import cvxclass as cc

SHAPES = [{"k": 4}, {"n": 25, "d": 40, "k": 4}]


def assert_solves(fisher, B, S):
    values, vectors = eigh(B, S)
    count = len(fisher.eigenvalues_)
    assert_close(fisher.eigenvalues_, values[::-1][:count])
    assert_close_up_to_signs(fisher.components_.T, vectors[:, ::-1][:, :count], 1e-8)
    assert fisher.kkt().ok


def test_the_leading_ratio_of_iris():
    fisher = cc.Fisher().fit(*load_iris(return_X_y=True))
    assert fisher.eigenvalues_[0] == pytest.approx(32.19, abs=0.005)
    assert fisher.components_.shape == (2, 4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shrinkage", [None, 0.2])
def test_whitening_and_the_eigenproblem_agree(shape, shrinkage):
    X, y = blobs(0, **shape)
    routes = [cc.Fisher(solver=s, shrinkage=shrinkage).fit(X, y) for s in ("whitening", "eigen")]
    for fisher in routes:
        assert_solves(fisher, *scatters(X, y, fisher.shrinkage_))
    assert_close(routes[0].transform(X), routes[1].transform(X))
    assert_close(routes[0].transform(X), (X - X.mean(axis=0)) @ routes[0].components_.T)


def test_two_classes_give_the_direction_of_lda():
    X, y = load_breast_cancer(return_X_y=True)
    direction, w = cc.Fisher().fit(X, y).components_[0], cc.LDA().fit(X, y).w_
    assert_close(direction / np.linalg.norm(direction), w / np.linalg.norm(w))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["whitening", "eigen"])
def test_each_orthonormal_direction_is_the_best_one_left(shape, solver):
    X, y = blobs(1, **shape)
    X *= np.linspace(1, 5, X.shape[1])
    fisher = cc.Fisher(4, orthonormal=True, solver=solver).fit(X, y)
    (B, S), U = scatters(X, y, fisher.shrinkage_), fisher.components_
    assert_close(U @ U.T, np.eye(4))
    for j, u in enumerate(U):
        Q = null_space(U[:j]) if j else np.eye(len(S))
        best = eigh(Q.T @ B @ Q, Q.T @ S @ Q)[0][-1]
        assert [fisher.eigenvalues_[j], u @ B @ u / (u @ S @ u)] == pytest.approx([best] * 2, 1e-9)
    assert fisher.kkt(X, y).ok


@pytest.mark.parametrize("seed", range(3))
def test_orthonormal_directions_are_certified_in_any_units(seed):
    X, y = blobs(seed, d=6)
    X *= 10.0 ** np.random.default_rng(seed).permutation(np.linspace(-8, 8, 6))
    assert (report := cc.Fisher(4, orthonormal=True).fit(X, y).kkt(X, y)).ok, report


@pytest.mark.parametrize("shape", SHAPES)
def test_costs_weight_each_pair(shape):
    (X, y), cost = blobs(2, **shape), np.random.default_rng(2).uniform(0, 5, (4, 4))
    P, m, _ = class_statistics(X, y)
    pairs = itertools.product(range(4), repeat=2)
    B = sum(P[j] * P[k] * cost[j, k] * np.outer(m[j] - m[k], m[j] - m[k]) for j, k in pairs) / 2
    fisher = cc.Fisher(cost=cost).fit(X, y)
    assert_solves(fisher, B, scatters(X, y, fisher.shrinkage_)[1])
    assert_solves(cc.Fisher(cost=1 - np.eye(4)).fit(X, y), *scatters(X, y, fisher.shrinkage_))


@pytest.mark.parametrize("shape", [{}, {"n": 25, "d": 40}])
def test_nonparametric_scatter_by_brute_force(shape):
    X, y = blobs(3, **shape)
    fisher = cc.Fisher(4, n_neighbors=3).fit(X, y)
    S = scatters(X, y, fisher.shrinkage_)[1]
    distances = cdist(X, X, "mahalanobis", VI=np.linalg.inv(S)) + np.diag(np.full(len(y), np.inf))
    terms = []
    for x, label, row in zip(X, y, distances, strict=True):
        for other in {0, 1, 2} - {label}:
            p, q = np.sort(row[y == label])[2], np.sort(row[y == other])[2]
            step = x - X[y == other][np.argsort(row[y == other])[:3]].mean(axis=0)
            terms.append(min(p, q) / (p + q) * np.outer(step, step))
    assert_solves(fisher, np.mean(terms, axis=0), S)
    assert fisher.kkt(X, y).ok


def test_tied_neighbours_do_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (400, 2)), rng.integers(0, 2, 400)
    forward, backward = (cc.Fisher(2, n_neighbors=15).fit(X[::s], y[::s]) for s in (1, -1))
    assert_close(forward.transform(X), backward.transform(X))


def test_directions_beyond_the_rank_are_zero():
    X, y = blobs(0, d=1)
    fisher = cc.Fisher(2).fit(np.c_[X, 2 * X], y)
    assert not fisher.transform(np.c_[X, 2 * X])[:, 1].any()
    assert fisher.kkt().ok
    assert "rank 1" in fisher.kkt().notes[0]


def test_kernel_fisher_solves_the_problem_on_expansion_coefficients():
    (X, y), new, kernel = blobs(4, n=40), blobs(5)[0], cc.RBF(0.3)
    fisher, K = cc.Fisher(kernel=kernel, shrinkage=0.05).fit(X, y), kernel(X)
    (B, S), total = scatters(K, y), np.trace(K) / len(K) - K.mean()
    values, vectors = eigh(B, 0.95 * S + 0.05 * total * K)
    assert_close(fisher.eigenvalues_, values[:-3:-1])
    expected = (kernel(new, X) - K.mean(axis=0)) @ vectors[:, :-3:-1]
    assert_close_up_to_signs(fisher.transform(new), expected, 1e-8)
    assert fisher.kkt(X, y).ok
    with pytest.raises(AttributeError, match="without a kernel"):
        _ = fisher.components_


def test_a_linear_gram_matrix_gives_plain_fisher():
    (X, y), new = blobs(6), blobs(7)[0]
    expected = cc.Fisher().fit(X, y).transform(new)
    assert_close(cc.Fisher(kernel=cc.Precomputed()).fit(X @ X.T, y).transform(new @ X.T), expected)
    assert_close(cc.Fisher(kernel=lambda A, B: A @ B.T).fit(X, y).transform(new), expected)
    assert_close(cc.Fisher(kernel=cc.Polynomial(1)).fit(X, y).transform(new), expected)


@pytest.mark.parametrize("kernel", [cc.RBF(1.0), cc.Polynomial(2), cc.Precomputed()], ids=repr)
def test_kernels_separate_rings_in_a_pipeline(kernel):
    X, y = make_circles(120, factor=0.4, noise=0.05, random_state=0)
    X = cc.RBF(1.0)(X) if isinstance(kernel, cc.Precomputed) else X
    assert cross_val_score(make_pipeline(cc.Fisher(kernel=kernel), cc.LDA()), X, y).min() == 1
    assert cc.Fisher(kernel=kernel).fit(X, y).kkt(X, y).ok


def test_a_gram_matrix_that_fades_into_rounding_is_shrunk():
    X, y = load_breast_cancer(return_X_y=True)
    report = cc.Fisher(kernel=cc.Polynomial(2)).fit(X[:200], y[:200]).kkt(X[:200], y[:200])
    assert report.ok
    assert report.shrinkage == pytest.approx(1 / 201)


def shared_letters(A, B):
    return [[len(set(a) & set(b)) for b in B] for a in A]


def test_kernel_fisher_on_strings():
    words, y = ["abc", "abd", "acd", "xyz", "xyw", "xzw"], [0, 0, 0, 1, 1, 1]
    fisher = cc.Fisher(kernel=shared_letters).fit(words, y)
    assert np.sign(fisher.transform(["bcd", "yzw"])).ravel().tolist() == [-1, 1]
    assert fisher.kkt(words, y).ok


def test_an_indefinite_kernel_needs_clipping():
    X, y = blobs(0)
    with pytest.raises(cc.IndefiniteKernel):
        cc.Fisher(kernel=cc.Tanh(0.5)).fit(X, y)
    report = cc.Fisher(kernel=cc.Tanh(0.5).clipped()).fit(X, y).kkt(X, y)
    assert report.ok
    assert "clipped" in report.notes[-1]


def test_a_pickled_kernel_model_leaves_its_square_matrices_behind():
    X, y = blobs(0, n=300)
    fisher = cc.Fisher(kernel=cc.RBF(1.0)).fit(X, y)
    stored = pickle.dumps(fisher)
    copy = pickle.loads(stored)
    assert len(stored) < 5 * X.nbytes
    assert (copy.transform(X) == fisher.transform(X)).all()
    assert copy.kkt().ok
    assert copy.kkt(X, y).ok
    assert not copy.kkt(X, np.roll(y, 1)).ok
