"""The native solvers at sizes where each of their stages runs, against independent solvers."""

import _thread
import itertools
import threading
import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from reference_data import load
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_info

import cvxclass as cc
from cvxclass.core import threads
from cvxclass.kernels.exponential import gaussian_in_place
from cvxclass.solvers import progress


def overlapping(n, d, seed=0, share=0.5):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    return rng.normal(size=(n, d)) + 2 * y[:, None] / np.sqrt(d), y


def gap_by_definition(solution, K, y, upper):
    """The relative duality gap from the public attributes and a Gram matrix computed here."""
    sign, alpha = 2.0 * y - 1, solution.alpha
    assert ((alpha >= 0) & (alpha <= upper)).all()
    if solution.formulation.fit_intercept:
        assert abs(sign @ alpha) <= 1e-12 * alpha.sum()
    f = K @ (sign * alpha)
    norm_squared = (sign * alpha) @ f
    primal = norm_squared / 2 + np.sum(upper * np.maximum(0, 1 - sign * (f + solution.b)))
    return 1 - (alpha.sum() - norm_squared / 2) / primal


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cache_size", [200, 0.5])
@pytest.mark.parametrize(
    ("d", "C", "share"), [(10, 1, 0.5), (2, 10, 0.05), (120, 1e-3, 0.3), (4, 1e3, 0.5)]
)
def test_rbf_gap_by_definition(d, C, share, cache_size, fit_intercept):
    X, y = overlapping(1100, d, share=share)
    weight = np.random.default_rng(1).choice([0, 1, 3.5], len(y), p=[0.1, 0.8, 0.1])
    solution = cc.WolfeDual(C, cc.RBF(1 / d), fit_intercept).solve(
        X, y, weight, solver="native", cache_size=cache_size
    )
    assert "refined" in solution.kkt().stages[0]
    K = np.exp(-cdist(X, X, "sqeuclidean") / d)
    assert abs(gap_by_definition(solution, K, y, C * weight)) < 1e-8


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
@pytest.mark.parametrize("units", [1, np.logspace(-2, 3, 8)])
def test_newton_agrees_with_clarabel(C, units, fit_intercept):
    X, y = overlapping(900, 8)
    form = cc.SoftMarginPrimal(C, fit_intercept=fit_intercept)
    native, stated = (form.solve(X * units, y, solver=name) for name in ("native", "CLARABEL"))
    assert "Newton" in native.kkt().stages[0]
    assert native.objective == pytest.approx(stated.proposal.objective, rel=1e-6)
    np.testing.assert_allclose(
        native.decision_function(X * units), stated.decision_function(X * units), atol=1e-7
    )


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.2), cc.Polynomial(2, 0.5)])
@pytest.mark.parametrize("d", [60, 3000])
def test_sparse_float32_and_dense_inputs_agree(kernel, d):
    X = sp.random_array((700, d), density=min(0.05, 10 / d), rng=0, dtype=np.float32).tocsr()
    y = X @ np.random.default_rng(0).normal(size=d) > 0
    form = cc.WolfeDual(2.0, kernel)
    sparse = form.solve(X, y, solver="native")
    assert abs(gap_by_definition(sparse, kernel(X.toarray()), y, 2.0)) < 1e-8
    dense = form.solve(X.toarray(), y, solver="native")
    np.testing.assert_allclose(
        sparse.decision_function(X.toarray()), dense.decision_function(X), atol=1e-7
    )


def test_unscaled_rbf_is_as_exact_as_differences():
    X, y = overlapping(800, 3)
    X[::2] += 1e5
    solution = cc.WolfeDual(1.0, cc.RBF(0.5)).solve(X, y, solver="native")
    K = np.exp(-cdist(X, X, "sqeuclidean") / 2)
    np.testing.assert_allclose(
        solution.decision_function(X), K @ solution.c + solution.b, atol=1e-9
    )


def test_repeated_rows_share_their_multiplier_among_few():
    X, y = overlapping(400, 5)
    counts = np.random.default_rng(0).integers(1, 6, len(y))
    form = cc.WolfeDual(1.0, cc.RBF(0.3))
    repeated = form.solve(X.repeat(counts, 0), y.repeat(counts), solver="native")
    weighted = form.solve(X, y, counts, solver="CLARABEL")
    sums = np.bincount(np.arange(len(y)).repeat(counts), repeated.alpha)
    np.testing.assert_allclose(sums, weighted.alpha, atol=1e-6)
    assert len(repeated.support) == np.ceil(weighted.alpha).sum()


def test_hard_margin_on_many_rows():
    X, y = overlapping(3000, 5)
    with pytest.raises(cc.NotSeparable) as refusal:
        cc.HardMarginPrimal().solve(X, y, solver="native")
    witness = refusal.value.witness
    np.testing.assert_allclose(witness[y] @ X[y], witness[~y] @ X[~y], atol=1e-12)
    y = X[:, 0] > 0
    X[:, 0] += 0.01 * y
    solution = cc.HardMarginPrimal().solve(X, y, solver="native")
    expected = cc.HardMarginPrimal().solve(X, y, solver="CLARABEL").proposal.objective
    assert solution.objective == pytest.approx(expected, rel=1e-6)


def test_a_function_kernel_on_many_rows():
    X, y = overlapping(900, 3)

    def laplace(A, B):
        return np.exp(-cdist(A, B))

    ours, theirs = cc.SVC(kernel=laplace).fit(X, y), svm.SVC(kernel=laplace, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


def test_the_route_depends_on_size_alone():
    form = cc.WolfeDual(kernel=cc.RBF(0.5))
    for n, solver in [(60, "CLARABEL"), (3000, "native")]:
        X, y = overlapping(n, 3)
        assert form.solve(X, y).solver == solver
        assert form.route(X, y).startswith(solver)


@pytest.mark.parametrize(("kernel", "n"), [("rbf", 300), ("rbf", 1500), ("linear", 1500)])
@pytest.mark.parametrize("k", [2, 3])
def test_a_warm_start_saves_steps_and_changes_no_answer(kernel, n, k):
    X, y = overlapping(n, 6)
    y = y + (k - 2) * (X[:, 0] > 1)
    model = cc.SVC(kernel=kernel, warm_start=True).fit(X, y)
    cold = model.n_iter_.sum()
    assert model.fit(X, y).n_iter_.sum() < cold / 2
    expected = cc.SVC(kernel=kernel, C=3).fit(X, y).decision_function(X)
    np.testing.assert_allclose(
        model.set_params(C=3).fit(X, y).decision_function(X), expected, atol=1e-7
    )
    assert model.fit(X[:200], y[:200]).kkt().ok


@pytest.mark.parametrize(("kernel", "n"), [("rbf", 300), ("rbf", 1500), ("linear", 1500)])
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"time_limit": 1e-9}])
def test_a_limit_warns_and_gives_an_honest_report(kernel, n, k, limit):
    X, _ = overlapping(n, 6)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = cc.SVC(kernel=kernel, **limit).fit(X, np.arange(n) % k)
    assert not model.kkt().ok
    assert model.n_iter_.max() <= 2
    assert model.predict(X).shape == (n,)


def test_memory_stays_near_the_cache():
    X, y = overlapping(6000, 4)
    cc.SVC().fit(X[:900], y[:900])
    tracemalloc.start()
    cc.SVC(cache_size=5).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6 < 4 * len(y) ** 2 / 8


def test_same_bits_at_the_same_n_jobs_and_the_same_f_at_any():
    X, y = overlapping(2500, 30)
    one, two, again = (cc.SVC(n_jobs=j).fit(X, y).decision_function(X) for j in (1, 2, 2))
    assert np.array_equal(two, again)
    np.testing.assert_allclose(one, two, atol=1e-8)


def test_n_jobs_limits_the_threads_and_blas_is_restored():
    before = [library["num_threads"] for library in threadpool_info()]
    with threads.cores(1):
        assert set(threads.each(lambda _: threading.get_ident(), range(50))) == {
            threading.get_ident()
        }
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.parametrize("k", [2, 5])
def test_ctrl_c_stops_the_fit_and_its_threads(k):
    X, y = np.random.default_rng(0).normal(size=(40_000, 20)), np.arange(40_000) % k
    model = cc.SVC(C=1e3).fit(X[:1500], y[:1500])
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.shape_fit_ == (1500, 20)
    assert model.fit(X[:100], y[:100]).kkt().ok


def test_the_bar_shows_a_shrinking_gap_only_to_someone_watching(capsys, monkeypatch):
    X, y = overlapping(3000, 5)
    ticks = itertools.count(time.monotonic())
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    cc.SVC().fit(X, y)
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "someone_is_watching", lambda: True)
    cc.SVC().fit(X, y)
    gaps = [float(part.split()[0]) for part in capsys.readouterr().err.split("gap ")[1:]]
    assert gaps[0] > 1e-3 > 1e-9 > gaps[-1]


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float64, -500), (np.float32, -45)])
def test_the_compiled_exponential_is_exact_to_rounding(dtype, lowest):
    x = np.linspace(lowest, 0, 20_001).astype(dtype)
    result, zeros = x[None].copy(), np.zeros_like(x)
    gaussian_in_place(result, 1.0, zeros[:1], zeros)
    error = np.abs(result[0] / np.exp(x.astype(np.longdouble)) - 1)
    assert (error <= np.finfo(dtype).eps * (3 + np.abs(x))).all()


def test_rare_features_do_not_leave_the_work_to_the_finish():
    X, y = load("spam")
    for C in (0.1, 1, 30):
        solution = cc.SoftMarginPrimal(C).solve(scale(X), y, solver="native")
        (stage,) = solution.kkt().stages
        assert int(stage.split()[-2].replace(",", "")) < 5 * X.shape[1]
