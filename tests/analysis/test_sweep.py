import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from research_forms import Balanced, Fair, Hinge, rows

import cvxclass as cc
from cvxclass.kernels.spaces import KernelSpace

X, Y = rows()
RBF = cc.RBF(0.3)


@pytest.mark.parametrize(
    ("form", "name", "values"),
    [
        (cc.RKHS(kernel=RBF), "lam", [0.1, 0.001, 0.01]),
        (cc.WolfeDual(1, RBF, False), "C", [3, np.inf, 1e-3, 3]),
        (cc.WolfeDual(1, cc.Tanh(0.5, 0).clipped()), "C", [0.1, 1]),
        (cc.SoftMarginPrimal(kernel=RBF), "kernel__gamma", [0.1, 1]),
        (cc.SquaredHinge(kernel=RBF), "kernel__gamma", [0.1, 1]),
        (cc.NuSVM(kernel=RBF), "nu", [0.3, 0.4, 0.6]),
        (cc.L1SVM(), "C", [0.3, 1, 3]),
        (Hinge(), "C", [10, 1, 0.3]),
        (Hinge(), "on_b", [0, 1, 0]),
        (cc.SoftMarginPrimal(), "fit_intercept", [True, False]),
        (cc.Logistic(), "kernel", [cc.Linear(), RBF]),
        (cc.CrammerSinger(), "C", [0.1, 1]),
        (cc.SquaredHinge().dual(), "C", [0.1, 1]),
    ],
    ids=repr,
)
def test_each_solution_is_that_of_a_single_solve(form, name, values):
    before, weight = repr(form), np.r_[0, np.linspace(1, 2, 39)]
    found = pickle.loads(pickle.dumps(cc.sweep(form, X, Y, weight, **{name: values})))
    assert (repr(form), list(found.table.index)) == (before, values)
    for solution, value in zip(found, values, strict=True):
        assert solution.formulation.get_params()[name] == value
        alone = solution.formulation.solve(X, Y, weight)
        assert solution.kkt(X, Y, weight).ok
        assert solution.objective == pytest.approx(alone.objective, rel=1e-6)
        assert solution.decision_function(X) == pytest.approx(alone.decision_function(X), abs=1e-3)


def test_the_table_and_the_figure():
    frame = pd.DataFrame(X, columns=["age", "dose", "mass"])
    found = cc.sweep(Fair(), frame, Y, side=X[:, 0], bound=[0.3, 0.1, 0.2])
    table = found.table
    assert table["w[mass]"].tolist() == [solution.w[2] for solution in found]
    assert table["errors"].tolist() == [(solution.predict(frame) != Y).sum() for solution in found]
    assert found[1:].values == (0.1, 0.2)
    left, right = cc.plot.sweep(found, ax=Figure().add_subplot()).figure.axes
    assert left.lines[0].get_ydata().tolist() == table["w[age]"].sort_index().tolist()
    assert right.lines[0].get_ydata().tolist() == table["objective"].sort_index().tolist()


def test_mistakes():
    form = cc.SoftMarginPrimal()
    for given, message in [
        ({}, "one parameter"),
        ({"C": [1], "kernel": [RBF]}, "one parameter"),
        ({"C": 1.0}, "must be a list"),
        ({"C": []}, "must be a list"),
        ({"C": [1, -1]}, "positive"),
        ({"lam": [1]}, "no parameter 'lam'"),
    ]:
        with pytest.raises(ValueError, match=message):
            cc.sweep(form, X, Y, **given)
    with pytest.raises(ValueError, match="takes a formulation"):
        cc.sweep(cc.SVC(), X, Y, C=[1])
    with pytest.raises(cc.Unbounded, match="stopped at nu=1"):
        cc.sweep(cc.NuSVM(), X[1:], Y[1:], nu=[0.6, 1])


@pytest.mark.parametrize(
    ("form", "skips"),
    [
        (cc.SquaredHinge(), True),
        (cc.SquaredHinge(5, RBF), True),
        (cc.L1SVM(), True),
        (cc.Logistic(), False),
        (cc.NuSVM(0.45), None),
        (Balanced(), False),
        (Fair(), None),
    ],
    ids=repr,
)
def test_leave_one_out_of_a_composite_is_that_of_refits(form, skips):
    X, y = rows(21, 2, seed=2)
    X[:, 0] += 0.4 * y
    weight, side = np.r_[0, np.linspace(1, 2, 20)], X[:, 0] > 0
    found, expected = cc.leave_one_out(form, X, y, weight, side=side), []
    for row in range(1, 21):
        fewer = form.solve(X, y, weight * (np.arange(21) != row), side=side, solver="native")
        expected.append(fewer.decision_function(X[[row]])[0])
    assert found.points["f"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert found.methods["warm refit"] > 3
    assert skips is None or ("zero multiplier" in found.methods) == skips


def test_leave_one_out_of_a_composite_reports_the_choice_of_b():
    X, y = np.array([[-2, -1.5, -1, 1, 1.5, 2, 2.5]]).T, np.array([-1, -1, -1, 1, 1, 1, 1])
    found = cc.leave_one_out(cc.L1SVM(0.01), X, y)
    # Without one of the larger class, w = 0 and every b in [-1, 1] is optimal.
    assert found.points["certain"].tolist() == (y < 0).tolist()
    assert found.interval == (3, 7)


def test_leave_one_out_with_many_classes():
    X, y = rows(15, 2, seed=4)
    y, form = np.where(X[:, 1] > 0.5, 0, y), cc.CrammerSinger(3.0)
    found = cc.leave_one_out(form, X, y)
    expected = [form.solve(X, y, np.arange(15) != k).predict(X[[k]])[0] for k in range(15)]
    assert found.points["predicted"].tolist() == expected
    assert found.methods["warm refit"] > 3


def test_a_stored_gram_matrix_changes_nothing():
    X, y = rows(20, 70)
    form = cc.SquaredHinge(kernel=cc.RBF(0.01))
    swept = cc.sweep(form, X, y, C=[3, 1])[1]
    assert swept.decision_function(-X) == pytest.approx(
        form.solve(X, y).decision_function(-X), abs=1e-5
    )
    alone = form.solve(X[1:], y[1:]).decision_function(X[:1])[0]
    assert cc.leave_one_out(form, X, y).points["f"][0] == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("kind", [cc.Logistic, cc.SquaredHinge])
@pytest.mark.parametrize("order", [range(12), [5, 0, 11, 11, 2, 7, 1, 1, 9]])
def test_starts_from_earlier_optima_reach_the_same_answers(kind, order):
    (X, y), values = rows(700, 5), np.geomspace(0.003, 1, 12)[list(order)]
    for solution in cc.sweep(kind(kernel=RBF), X, y, C=values):
        alone = solution.formulation.solve(X, y)
        assert solution.kkt(X, y).ok
        assert solution.objective == pytest.approx(alone.objective, rel=2e-9)


def test_a_smooth_loss_needs_one_step_from_earlier_optima():
    found = cc.sweep(cc.Logistic(kernel=RBF), *rows(700, 5), C=np.geomspace(0.1, 3, 12))
    assert found[-1].report.stages == ("Newton's method on the kernel: 1 steps",)


def test_a_sweep_checks_the_fast_code_behind_its_gram_matrix(monkeypatch):
    whole = KernelSpace.gram
    monkeypatch.setattr(KernelSpace, "gram", lambda space: 1.001 * whole(space))
    with pytest.raises(cc.NotCertified, match="fast code"):
        cc.sweep(cc.Logistic(kernel=RBF), X, Y, C=[1, 2])


def test_side_data_follows_an_estimators_refits():
    X, y = rows(10, 2, seed=3)
    direct = cc.leave_one_out(Fair(0.0), X, y, side=X[:, 0])
    fitted = cc.leave_one_out(cc.Classifier(Fair(0.0)), X, y, side=X[:, 0])
    certain = direct.points["certain"]
    assert certain.sum() > 4
    assert fitted.points["predicted"][certain].equals(direct.points["predicted"][certain])
    with pytest.raises(ValueError, match="takes no side"):
        cc.leave_one_out(cc.LDA(), X, y, side=X[:, 0])


def test_a_sweep_of_a_derived_dual_recovers_and_checks_the_primal_as_solve_does():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    y, dual = np.sign(X[:, 0] + rng.normal(size=30)), cc.SquaredHinge().dual()
    name = next(key for key in dual.get_params() if key.endswith("C"))
    for C, solution in zip((0.5, 2), cc.sweep(dual, X, y, **{name: [0.5, 2]}), strict=True):
        assert solution["xi"] == pytest.approx(cc.SquaredHinge(C).solve(X, y).xi, abs=1e-7)
        assert "recovery" in str(solution.kkt())
