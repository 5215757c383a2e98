"""Every kind of kernel and of input, in every form."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from bank import OVERLAPPING, SOLVERS, X, forms, on_C_scale
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

import cvxclass as cc

RNG = np.random.default_rng(0)
Y = np.repeat([-1, 1], 20)
ROWS = (RNG.normal(size=(40, 30)) + 0.3 * Y[:, None]) * (RNG.random((40, 30)) < 0.07)
DENSE, NEW = RNG.normal(size=(40, 30)) + 0.2 * Y[:, None], RNG.normal(size=(7, 30))
WORDS = ["banana", "bandana", "cabana", "ananas", "string", "strong", "sting", "bring"]
STANDARD = {
    "linear": (cc.Linear(), {}),
    "poly": (cc.Polynomial(3, 0.05, 2), {"degree": 3, "gamma": 0.05, "coef0": 2}),
    "rbf": (cc.RBF(0.03), {"gamma": 0.03}),
}
every_solver = pytest.mark.parametrize("solver", SOLVERS)


def shared_pairs(A, B):
    """How many distinct pairs of adjacent letters two words have in common."""
    pairs = [
        [{word[k : k + 2] for k in range(len(word) - 1)} for word in words] for words in (A, B)
    ]
    return [[len(a & b) for b in pairs[1]] for a in pairs[0]]


@pytest.mark.parametrize("name", [*STANDARD, "sigmoid"])
def test_parameters_mean_what_they_do_in_scikit_learn(name):
    kernel, parameters = STANDARD.get(name, (cc.Tanh(0.1, -1), {"gamma": 0.1, "coef0": -1}))
    expected = pairwise_kernels(NEW, ROWS, name, **parameters)
    assert_allclose(kernel(NEW, ROWS), expected, atol=1e-12)
    assert_allclose(kernel(sp.csr_array(NEW), sp.csc_matrix(ROWS)), expected, atol=1e-12)


@every_solver
@pytest.mark.parametrize("name", STANDARD)
def test_a_kernel_as_object_function_or_matrix_agrees_with_libsvm(name, solver):
    kernel, parameters = STANDARD[name]
    expected = SVC(kernel=name, tol=1e-10, **parameters).fit(DENSE, Y).decision_function(NEW)
    for given, train, new in [
        (kernel, DENSE, NEW),
        (lambda A, B: pairwise_kernels(A, B, name, **parameters), DENSE, NEW),
        (cc.Precomputed(), kernel(DENSE), kernel(NEW, DENSE)),
    ]:
        for form in forms(1, given).values():
            assert_allclose(
                form.solve(train, Y, solver=solver).decision_function(new), expected, atol=1e-5
            )


@pytest.mark.parametrize("solver", [None, "native"])
@pytest.mark.parametrize("name", STANDARD)
def test_every_container_gives_the_same_answer(name, solver):
    containers = [
        sp.csr_array,
        sp.csc_matrix,
        sp.coo_array,
        pd.DataFrame,
        np.asfortranarray,
        np.ndarray.tolist,
    ]
    for k, form in enumerate(forms(1, STANDARD[name][0]).values()):
        expected = form.solve(ROWS, Y).decision_function(NEW)
        for container in containers[k::3]:
            solution = form.solve(container(ROWS), pd.Series(Y), solver=solver)
            assert_allclose(solution.decision_function(container(NEW)), expected, atol=1e-7)
            assert_allclose(solution.decision_function(NEW), expected, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32, "Int64", object])
def test_small_types_do_not_overflow(dtype):
    rows = pd.DataFrame((X * 50).astype(int)).astype(dtype)
    assert_allclose(cc.WolfeDual().solve(rows, OVERLAPPING).w, np.array([6, -2]) / 550, rtol=1e-9)


def test_a_data_frame_is_matched_by_its_columns():
    frame = pd.DataFrame(X, columns=["mass", "width"], index=list("uvwxyz"))
    labels = pd.Series(np.where(OVERLAPPING > 0, "pear", "apple"), dtype="category")
    solution = cc.SoftMarginPrimal().solve(frame, labels)
    assert solution.predict(frame).tolist() == ["apple"] * 3 + ["pear"] * 3
    with pytest.raises(ValueError, match="same columns"):
        solution.predict(frame[["width", "mass"]])


@every_solver
@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_samples_that_are_strings(container, solver):
    y, new = [0, 0, 0, 0, 1, 1, 1, 1], ["savanna", "ring"]
    peer = SVC(kernel="precomputed", tol=1e-10).fit(shared_pairs(WORDS, WORDS), y)
    expected = peer.decision_function(shared_pairs(new, WORDS))
    for form in forms(1, shared_pairs).values():
        solution = form.solve(container(WORDS), y, solver=solver)
        assert_allclose(solution.decision_function(container(new)), expected, atol=1e-6)
        assert solution.predict(new).tolist() == [0, 1]


def test_samples_that_are_sets():
    sets = [{1, 2}, {1, 3}, {7, 8}, {8, 9, 10}]
    form = cc.HardMarginPrimal(lambda A, B: [[len(a & b) for b in B] for a in A])
    assert form.solve(sets, list("aabb")).predict([{1}, {8, 9}]).tolist() == ["a", "b"]


@every_solver
def test_a_float32_gram_matrix_is_clipped_once_for_all_forms(solver):
    rows = DENSE[:, :3] * 10.1
    gram, exact = (rows @ rows.T).astype(np.float32), cc.WolfeDual(0.01).solve(rows, Y)
    assert np.linalg.eigvalsh(gram.astype(float))[0] < -1e-6
    solutions = [
        form.solve(gram, Y, solver=solver) for form in forms(0.01, cc.Precomputed()).values()
    ]
    for solution in solutions:
        assert "clipped" in solution.kkt().notes[0]
        assert on_C_scale(solution) == pytest.approx(exact.objective, rel=1e-5)
        assert cc.compare(solutions[0], solution).ok


@every_solver
@pytest.mark.parametrize(
    ("kernel", "rows", "y", "least"),
    [
        (cc.Tanh(0.1, 0), X, OVERLAPPING, None),
        (cc.Polynomial(2, 1, -1), [[0], [1]], [0, 1], -0.5),
        (cc.Tanh(2, 1), [[1], [2]], [0, 1], -0.00238),
    ],
)
def test_an_indefinite_kernel_is_refused_with_its_witness(kernel, rows, y, least, solver):
    for form in forms(10, kernel).values():
        with pytest.raises(cc.IndefiniteKernel, match=r"clipped\(\)") as caught:
            form.solve(rows, y, solver=solver)
        v = caught.value.witness
        assert v @ kernel(rows) @ v < 0
        assert least is None or float(f"{v @ kernel(rows) @ v:.3g}") == least


@every_solver
def test_a_clipped_kernel_is_the_nearest_definite_one_whatever_the_order(solver):
    tanh, order = cc.Tanh(0.1, 0), [3, 0, 5, 1, 4, 2]
    values, vectors = np.linalg.eigh(tanh(X))
    kept, new = vectors[:, values > -1e-12], NEW[:, :2]
    nearest = vectors * np.maximum(values, 0) @ vectors.T
    assert_allclose(tanh.clipped()(X), nearest, atol=1e-12)
    peer = SVC(kernel="precomputed", C=10, tol=1e-10).fit(nearest, OVERLAPPING)
    for form in forms(10, tanh.clipped()).values():
        solution = form.solve(X[order], OVERLAPPING[order], solver=solver)
        assert_allclose(solution.decision_function(X), peer.decision_function(nearest), atol=1e-5)
        assert_allclose(
            solution.decision_function(X[order]), solution.kkt().points["f"], atol=1e-10
        )
        expected = peer.decision_function(tanh(new, X) @ kept @ kept.T)
        assert_allclose(solution.decision_function(new), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", [cc.Tanh(0.1, 0).clipped(), cc.RBF(0.2)], ids=repr)
def test_with_a_kernel_weights_still_act_like_repeats(kernel):
    weight = np.array([2, 0, 1, 3, 1, 2])
    origin = np.repeat(np.arange(6), weight)
    for form in forms(3, kernel).values():
        weighted, repeated = (
            form.solve(X, OVERLAPPING, weight),
            form.solve(X[origin], OVERLAPPING[origin]),
        )
        assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)


def test_a_precomputed_row_of_weight_zero_keeps_its_column():
    kernel, weight = cc.RBF(0.2), [1, 0, 1, 1, 2, 1]
    expected = cc.WolfeDual(3, kernel).solve(X, OVERLAPPING, weight).decision_function(X)
    solution = cc.WolfeDual(3, cc.Precomputed()).solve(kernel(X), OVERLAPPING, weight)
    assert_allclose(solution.decision_function(kernel(X)), expected, atol=1e-9)


def test_the_gaussian_kernel_ignores_an_offset():
    near, far = (cc.WolfeDual(5, cc.RBF(0.2)).solve(X + by, OVERLAPPING) for by in (0, 1e8))
    assert_allclose(far.decision_function(X + 1e8), near.decision_function(X), atol=1e-7)


def test_the_degree_two_map_has_root_two_in_its_linear_terms():
    features = cc.Polynomial(2).monomials(np.array([[1.0, 0.0]]))
    assert (features @ features.T).item() == pytest.approx(4)


def test_the_rkhs_norm_is_a_square_root():
    # f = 2 K(., x) with K(x, x) = 1.
    form = cc.RKHS(kernel=cc.RBF(), fit_intercept=False)
    assert form.check([[0], [9]], [0, 1], c=[0, 2]).norm == pytest.approx(2)


@pytest.mark.parametrize(
    ("kernel", "rows", "cause"),
    [
        (cc.Precomputed(), X, "square"),
        (cc.Precomputed(), np.triu(np.ones((6, 6))), "not symmetric"),
        (lambda a, b: 1.0, X, "len\\(A\\) x len\\(B\\)"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), X, "NaN"),
        (cc.Polynomial(200), X, "overflows"),
        (cc.Linear(), WORDS[:6], "not numbers"),
    ],
)
def test_a_kernel_that_does_not_fit_its_input(kernel, rows, cause):
    with pytest.raises(ValueError, match=cause):
        cc.WolfeDual(1, kernel).solve(rows, OVERLAPPING)
