"""The compiled products and pivots against NumPy and Clarabel, and the routes that use them."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxclass as cc
from cvxclass.core import threads
from cvxclass.kernels import base, skipping_zeros
from cvxclass.kernels.definiteness import symmetric
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.explicit import design_matrix
from cvxclass.solvers.native.box_qp import group_ends
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.options import Budget, Options


def mostly_zero(n, d, filled, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < filled)
    score = X @ rng.normal(size=d)
    return X, score + score.std() / 3 * rng.normal(size=n) > 0


def gap_by_definition(model, X, y, upper):
    solution, sign = model.solutions_[0], 2.0 * y - 1
    alpha, w = solution.alpha, solution.w
    assert ((alpha >= 0) & (alpha <= upper)).all()
    assert not model.fit_intercept or abs(sign @ alpha) <= 1e-12 * alpha.sum()
    primal = w @ w / 2 + np.sum(upper * np.maximum(0, 1 - sign * (X @ w + solution.b)))
    return 1 - (alpha.sum() - np.sum((sign * alpha @ X) ** 2) / 2) / primal


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("m", "n", "d"), [(1, 64, 1), (50, 65, 128), (33, 191, 129), (70, 128, 401)]
)
def test_products_that_skip_zeros(m, n, d, dtype):
    # Small whole numbers, so that every sum is exact in any order.
    A = np.round(4 * mostly_zero(m, d, 0.3)[0]).astype(dtype)
    B = np.round(4 * mostly_zero(n, d, 0.8, seed=1)[0]).astype(dtype)
    A[0], A[-1] = 0, 1
    assert np.array_equal(skipping_zeros.products_skipping_zeros(A, B), A @ B.T)
    with pytest.raises(ValueError, match="do not fit"):
        skipping_zeros.products_skipping_zeros(A, B[:31])


def test_a_kernel_fit_skips_zeros_and_gives_the_same_answer(monkeypatch):
    (X, y), calls, products = mostly_zero(2600, 60, 0.1), [], skipping_zeros.products_skipping_zeros
    monkeypatch.setattr(
        skipping_zeros, "products_skipping_zeros", lambda A, B: calls.append(1) or products(A, B)
    )
    f = cc.SVC().fit(X, y).decision_function(X)
    assert calls
    monkeypatch.setattr(base, "_worth_skipping_zeros", lambda A, B: False)
    assert np.allclose(f, cc.SVC().fit(X, y).decision_function(X), rtol=0, atol=1e-7)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("kind", ["dense", "compressed", "by entry", "sparse", "misleading"])
def test_the_design_matrix_in_every_storage(kind, shared, monkeypatch):
    X = mostly_zero(1003, 50, {"dense": 1, "compressed": 0.19, "misleading": 1}.get(kind, 0.05))[0]
    if kind == "misleading":
        X[:: len(X) // 16 + 1] = 0  # The very rows that are sampled.
    if shared:
        monkeypatch.setattr(design_matrix, "WORTH_SHARING", 1)
    storage = design_matrix.Storage(sp.csr_array(X) if kind == "sparse" else X)
    assert (storage.compressed is None) == (kind in ("dense", "misleading"))
    assert storage.scatters_by_entry == (kind in ("by entry", "sparse"))
    rng = np.random.default_rng(1)
    index, factors = rng.integers(len(X), size=903), rng.normal(size=(3, 903))
    matrix = design_matrix.DesignMatrix(storage, index.astype(np.uintp), factors)
    A = np.c_[factors[0, :, None] * X[index], factors[1:].T]
    rows, z, weight = rng.permutation(903)[:701], rng.normal(size=52), rng.random(903)
    u, total, scatter = weight * (weight > 0.3), np.zeros(52), np.zeros((52, 52))
    with threads.cores():
        assert np.allclose(matrix.take(rows).times(z), A[rows] @ z)
        matrix.add_combination(total, u)
        matrix.add_scatter(scatter, rows, -weight)
    assert np.allclose(total, u @ A)
    assert np.allclose(np.triu(scatter), np.triu(-(A[rows].T * weight[rows]) @ A[rows]))


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("start", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("d", [1, 5, 80])
def test_pivots_solve_singular_and_regular_blocks(d, start, paired):
    y = (-1.0) ** np.arange(60)
    Z = np.random.default_rng(d).normal(size=(60, d)) + y[:, None] / 4
    Z[40:] = Z[:20]
    K, a, low, high = Z @ Z.T, start * y, np.minimum(y, 0), np.maximum(y, 0)
    block = Block(a, y - K @ a, low, high, np.array([1e-11]))
    assert solve_by_pivots(K, block, group_ends(paired, 60), Budget(Options()))
    x = cp.Variable(60)
    constraints = [x >= low, x <= high] + [cp.sum(x) == 0] * paired
    best = cp.Problem(cp.Maximize(y @ x - cp.sum_squares(x @ Z) / 2), constraints).solve("CLARABEL")
    assert y @ a - a @ K @ a / 2 == pytest.approx(best, rel=1e-7)
    assert np.allclose(block.residual, y - K @ a, rtol=0, atol=1e-10)
    assert not paired or abs(a.sum()) < 1e-10


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("n", "d", "filled", "C", "method"),
    [
        (3000, 4, 1, 1, "Newton"),
        (6000, 60, 1, 1, "Newton"),
        (3000, 80, 0.1, 10, "Newton"),
        (1500, 210, 1, 1, "Newton"),
        (700, 300, 0.2, 0.01, "SMO"),
    ],
)
def test_well_scaled_linear_problems_need_no_finish(n, d, filled, C, method, fit_intercept):
    X, y = mostly_zero(n, d, filled)
    weight = np.random.default_rng(1).choice([1, 2.5], n)
    model = cc.SVC(kernel="linear", C=C, fit_intercept=fit_intercept).fit(X, y, weight)
    (stage,) = model.solutions_[0].kkt().stages
    assert stage.startswith(method)
    assert abs(gap_by_definition(model, X, y, C * weight)) < 1e-9


def test_pivots_keep_to_the_budget_and_never_lower_the_dual():
    y = (-1.0) ** np.arange(60)
    Z = np.random.default_rng(0).normal(size=(60, 5))
    K, duals = Z @ Z.T, []
    for limit in range(1, 30):
        a, budget = y / 2, Budget(Options(max_iter=limit))
        block = Block(a, y - K @ a, np.minimum(y, 0), np.maximum(y, 0), np.array([1e-11]))
        assert not solve_by_pivots(K, block, np.array([60]), budget)
        assert budget.iterations == limit
        duals.append(y @ a - a @ K @ a / 2)
    assert np.diff(duals).min() > 0


def test_a_huge_cost_on_one_hot_rows_does_not_wander():
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(8)[rng.geometric(0.4, 5000).clip(1, 8) - 1] for _ in range(10)])
    y = X @ rng.normal(size=80) + 2 * rng.normal(size=5000) > 0
    model = cc.SVC(kernel="linear", C=1e4, max_iter=5000).fit(X, y)
    assert abs(gap_by_definition(model, X, y, 1e4)) < 1e-9


def test_a_matrix_of_several_tiles_is_averaged_or_its_worst_entry_named():
    rng = np.random.default_rng(0)
    K = rng.random((450, 450))
    K = K + K.T + 1e-14 * rng.random((450, 450))
    assert np.array_equal(symmetric(K), (K + K.T) / 2)
    K[17, 430] += 1e-3
    with pytest.raises(ValueError, match=r"K\[17, 430\]"):
        symmetric(K)


def test_a_check_without_b_passes_over_the_kernel_once(monkeypatch):
    X, y = mostly_zero(200, 5, 1)
    form, passes, times = cc.WolfeDual(1.0, cc.RBF(0.2)), [], base.Kernel.times
    alpha = form.solve(X, y, solver="native").alpha
    monkeypatch.setattr(base.Kernel, "times", lambda *given: passes.append(1) or times(*given))
    assert form.check(X, y, alpha=alpha).ok
    assert len(passes) == 1
