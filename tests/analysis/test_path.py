import pickle

import bank
import numpy as np
import pytest
import scipy.sparse as sp
from reference_data import load, shuffled_part
from sklearn.preprocessing import scale
from sweep_samples import awkward, blobs

import cvxclass as cc
from cvxclass.solvers import homotopy


def assert_agrees(path, C, X, y, weight=None, solver="native"):
    """The path's own point is the optimum: nothing may have had to mend it."""
    found = path.at(C)
    direct = found.formulation.solve(X, y, weight, solver=solver)
    assert found.kkt().ok
    assert found.objective == pytest.approx(direct.objective, rel=2e-9)
    assert found.decision_function(X) == pytest.approx(direct.decision_function(X), abs=1e-6)
    assert found.alpha == pytest.approx(path.alpha(C), abs=1e-7 * found.alpha.max())


def test_breakpoints_worked_by_hand():
    # w is 6C until the outer rows meet the margin, 1/2 until they let go, then 2C up to 1.
    path = cc.path([[0], [1], [3], [4]], ["a", "a", "b", "b"], C_max=10)
    table = path.to_frame()
    assert path.breakpoints == pytest.approx([1 / 12, 1 / 4, 1 / 2])
    assert table["enters"].tolist() == [(), (0, 3), (), (1, 2), ()]
    assert table["leaves"].tolist() == [(), (), (0, 3), (), ()]
    assert table["bounded"].tolist() == [4, 2, 2, 0, 0]
    assert table["margin"][1:].tolist() == pytest.approx([4, 4, 2, 2])
    assert table["b"][1:].tolist() == pytest.approx([-1, -1, -2, -2])
    assert path.events.iloc[0].tolist()[1:] == [0, "bounded", "free"]
    for C, w in [(1e-9, 6e-9), (0.05, 0.3), (0.2, 0.5), (0.4, 0.8), (10, 1)]:
        assert path.at(C).w == pytest.approx([w])


@pytest.mark.parametrize("name", [name for name, case in bank.CASES.items() if case.C < bank.INF])
def test_known_answers_lie_on_the_path(name):
    case = bank.CASES[name]
    path = cc.path(case.X, case.y, case.weight, C_max=2 * case.C, fit_intercept=case.fit_intercept)
    solution = path.at(case.C)
    assert solution.objective == pytest.approx(case.objective, rel=1e-8)
    assert solution.b == pytest.approx(np.mean(case.b), rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_ties_repeats_and_singular_kernels(seed):
    X, y, weight, kernel, fit_intercept = awkward(seed)
    path = cc.path(X, y, weight, kernel=kernel, fit_intercept=fit_intercept)
    assert (np.diff(path.breakpoints) > 0).all()
    for C in [*10 ** np.random.default_rng(seed).uniform(-4, 3, 4), *path.breakpoints[:2]]:
        assert_agrees(path, C, X, y, weight)


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.3)])
def test_the_table_describes_the_solutions(kernel):
    X, y = blobs(40)
    X, weight = X + 50, np.r_[0, np.ones(39)]
    path = cc.path(X, y, weight, kernel=kernel, C_min=0.01, C_max=100)
    table, on_margin = path.to_frame(), None
    assert table["C"].iloc[[0, -1]].tolist() == [0.01, 100]
    for line, following in zip(table.itertuples(), table["C"][1:], strict=False):
        here, between = path.at(line.C), path.at((line.C + following) / 2).kkt()
        assert (line.objective, line.margin) == pytest.approx((here.objective, here.margin))
        assert line.b == pytest.approx(here.b, abs=1e-6)
        assert line.errors == (here.predict(X) != y) @ weight
        assert (line.free, line.bounded) == (between.counts["free"], between.counts["bounded"])
        free = set(between.points.query("status == 'free'").index)
        assert on_margin is None or free == on_margin - set(line.leaves) | set(line.enters)
        on_margin = free


def test_lam_gives_the_rkhs_solution_of_an_independent_solver():
    X, y = blobs(40)
    path = pickle.loads(pickle.dumps(cc.path(X, y, kernel=cc.RBF(0.3))))
    direct = cc.RKHS(0.01, kernel=cc.RBF(0.3)).solve(X, y, solver="CLARABEL")
    assert path.at(lam=0.01).objective == pytest.approx(direct.objective, rel=1e-8)
    assert path.at(lam=0.01)["beta"] == pytest.approx(direct["beta"], abs=1e-8)


def test_wide_sparse_rows():
    X = sp.csr_array(np.maximum(np.random.default_rng(0).normal(size=(30, 900)) - 2, 0))
    y = np.arange(30) % 3 == 0
    path = cc.path(X, y)
    for C in (0.01, 0.2, 5):
        assert_agrees(path, C, X, y)


def test_a_faulty_update_is_caught_and_the_path_restarts(monkeypatch):
    X, y = blobs(60)
    sound = cc.path(X, y, kernel=cc.RBF(0.3))
    victim, enter = sound.events["row"].iloc[30], homotopy.Tracker._enter

    def overlook(tracker, row, drift):
        tracker.dependent[row] = row == victim
        if row != victim:
            enter(tracker, row, drift)

    monkeypatch.setattr(homotopy.Tracker, "_enter", overlook)
    path = cc.path(X, y, kernel=cc.RBF(0.3))
    assert len(path.restarts) > len(sound.restarts) == 0
    for C in [*path.restarts, *(0.999 * path.restarts), 1000]:
        assert path.at(C).objective == pytest.approx(sound.at(C).objective, rel=2e-9)
    # The line to a restart is optimal too, without the finish that `at` adds.
    between = np.outer(path.restarts, [0.9, 0.99, 0.999]).ravel()
    assert np.allclose(path.alpha(between), sound.alpha(between), rtol=0, atol=1e-4 * between.max())


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["mixture", "heart_scale", "spam"])
def test_real_data_at_fifty_values_of_C(name, kernel):
    X, y = shuffled_part(*load(name), 1000)
    if name == "spam":
        X = scale(X)
        assert len(np.unique(X, axis=0)) < len(X)
    path = cc.path(X, y, kernel=cc.RBF(1 / X.shape[1]) if kernel == "rbf" else None)
    for C in 10 ** np.random.default_rng(1).uniform(-3, 3, 50):
        assert_agrees(path, C, X, y)


def test_bad_arguments():
    X, y = blobs(20)
    path = cc.path(X, y, C_min=0.1, C_max=10)
    for call, message in [
        (lambda: path.at(11), "outside this path"),
        (lambda: path.at(0.09), "outside this path"),
        (lambda: path.at(1, lam=1), "either C or lam"),
        (lambda: path.at(-1), "positive"),
        (lambda: cc.path(X, y, C_min=2, C_max=1), "below C_max"),
        (lambda: cc.path(X, y, C_max=np.inf), "finite"),
        (lambda: cc.path(X, np.arange(20) % 3), "3 classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(cc.TooLarge, match="12,000"):
        cc.path(*blobs(12_001))


def test_features_of_very_different_sizes_need_no_restart():
    assert not len(cc.path(*shuffled_part(*load("spam"), 1000)).restarts)


@pytest.mark.parametrize("seed", range(12))
def test_rows_on_the_boundary_count_as_the_earlier_class(seed):
    rng = np.random.default_rng(seed)
    X, y = 0.1 * rng.integers(0, 4, (30, 2)), rng.integers(0, 2, 30)
    whole = cc.path(X, y)
    for C, errors in whole.to_frame()[["C", "errors"]].to_numpy():
        assert errors == ((whole.at(C).decision_function(X) > 1e-9) != y).sum()


@pytest.mark.parametrize("precomputed", [False, True])
def test_the_frame_keeps_its_digits_where_every_f_is_tiny(precomputed):
    X, y = 1e-9 * np.array([[-2.0], [-1], [1], [3]]), [0, 0, 1, 1]
    rows, kernel = (X @ X.T, cc.Precomputed()) if precomputed else (X, None)
    end = cc.path(rows, y, kernel=kernel, C_max=1, fit_intercept=False).to_frame().iloc[-1]
    # Every multiplier is at C = 1, so w is the sum of y x.
    assert (end["errors"], end["margin"]) == (0, pytest.approx(2 / 7e-9, rel=1e-12))


def test_an_overshot_breakpoint_is_caught_although_later_updates_undo_it():
    X = [[-23363820, -0.99278271], [-24084994, -0.96097195], [-90251336, -0.38193023]]
    X, y, weight = np.float32([*X, [-84865696, -0.34402561]]), [0, 0, 1, 1], [2, 1, 3, 2]
    path = cc.path(X, y, weight, C_max=41.5, fit_intercept=False)
    for C in path.breakpoints:
        direct = cc.WolfeDual(C, fit_intercept=False).solve(X, y, weight)
        assert path.alpha(C) == pytest.approx(direct.alpha, rel=1e-4, abs=1e-9 * C)
