"""A Solution is immutable, can be pickled, and is independent of the caller's objects."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from bank import OVERLAPPING as Y
from bank import W_OVERLAPPING, X, forms
from numpy.testing import assert_allclose, assert_array_equal

import cvxclass as cc

KERNELS = [cc.Linear(), cc.Polynomial(2), cc.RBF(0.3), cc.Tanh(0.1).clipped()]
FORMS = [form for kernel in KERNELS for form in forms(1, kernel).values()]
FORMS += [cc.RKHS(0.1, "squared", kernel) for kernel in KERNELS[::2]]


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_a_copy_is_the_same_solution_and_as_immutable(form):
    solution = form.solve(X, Y)
    assert solution.problem.objective.value == pytest.approx(solution.objective)
    for same in (solution, pickle.loads(pickle.dumps(solution)), copy.deepcopy(solution)):
        assert_array_equal(same.decision_function(X + 0.5), solution.decision_function(X + 0.5))
        assert same.kkt().to_dict() == solution.kkt().to_dict()
        assert same.kkt().points.equals(solution.kkt().points)
        assert same.kkt(X, Y).ok
        assert same.problem.objective.value == pytest.approx(solution.objective)
        assert cc.compare(same, solution).ok
        for array in (same.c, same.classes, same.data.X, same.data.y, same.data.rows):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        with pytest.raises(AttributeError):
            same.objective = 0.0


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_inputs_are_left_alone_and_later_changes_do_not_reach_the_solution(container):
    rows, y, weight = container(X + 1), Y.copy(), np.ones(6)
    values = rows.data if sp.issparse(rows) else rows
    form = cc.SoftMarginPrimal(1.0, cc.RBF(0.3))
    solution = form.solve(rows, y, weight)
    assert_array_equal(values.ravel(), (X + 1).ravel())
    expected = solution.decision_function(X)
    values[:], y[:], weight[:], form.C, form.kernel.gamma = 0, 1, 7, 9.0, 9.0
    assert_array_equal(solution.decision_function(X), expected)
    assert solution.problem.objective.value == pytest.approx(solution.objective)
    assert solution.formulation == cc.SoftMarginPrimal(1.0, cc.RBF(0.3))


def test_a_pickle_holds_no_gram_matrix():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    solution = cc.WolfeDual(1, cc.KernelFunction(cc.RBF())).solve(
        rows, rows[:, 0] > 0, solver="native"
    )
    assert solution.data.K.nbytes > 5 * len(pickle.dumps(solution))


@pytest.mark.parametrize("kind", [cc.SoftMarginPrimal, cc.WolfeDual])
@pytest.mark.parametrize(("n", "coef0"), [(6, 2.0), (6, 0.0), (80, 1.0)])
def test_a_polynomial_kernel_has_the_w_of_its_explicit_map(kind, n, coef0):
    rows, kernel = np.random.default_rng(0).normal(size=(n, 3)), cc.Polynomial(3, 0.5, coef0)
    labels, phi = np.arange(n) % 2, cc.theory.polynomial_features(rows, kernel)
    explicit = cc.SoftMarginPrimal(1.0).solve(phi, labels)
    for solver in ("CLARABEL", "native"):
        found = kind(1.0, kernel).solve(rows, labels, solver=solver)
        np.testing.assert_allclose([*found.w, found.b], [*explicit.w, explicit.b], atol=1e-7)


def test_an_attribute_that_means_nothing_says_so():
    with pytest.raises(AttributeError, match="feature space"):
        _ = cc.WolfeDual(1, cc.RBF()).solve(X, Y).w
    with pytest.raises(AttributeError, match="support vectors"):
        _ = cc.RKHS(loss="squared").solve(X, Y).support


def test_f_of_zero_predicts_the_earlier_class():
    solution = cc.HardMarginPrimal(fit_intercept=False).solve([[-1], [1]], ["b", "a"])
    assert solution.predict([[0], [-1], [1]]).tolist() == ["a", "b", "a"]


def test_one_formulation_serves_many_threads():
    form, units = cc.SoftMarginPrimal(10.0), range(1, 9)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda unit: unit * form.solve(unit * X, Y).w, units)
    assert_allclose(list(found), [W_OVERLAPPING] * 8, rtol=1e-9)


def test_the_score_is_the_weighted_share_of_right_labels():
    solution, rows = cc.HardMarginPrimal().solve([[-1], [1]], ["a", "b"]), [[-2], [2], [3], [4]]
    assert solution.score(rows, ["a", "b", "a", "c"]) == 0.5
    assert solution.score(rows, ["a", "b", "a", "c"], sample_weight=[1, 2, 1, 0]) == 0.75
    with pytest.raises(ValueError, match="same kind"):
        solution.score(rows, [0, 1, 0, 1])
