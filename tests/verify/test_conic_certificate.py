import dataclasses
import pickle

import cvxpy as cp
import numpy as np
import pytest
import stated_problems as bank
from scipy.optimize import linprog
from stated_problems import OVERLAPPING, SEPARABLE, Stated, X, blobs, cancer, restated

import cvxclass as cc
from cvxclass.engine.conic.answers import ConicStatement
from cvxclass.engine.formulated import read_data
from cvxclass.engine.statement import Statement
from cvxclass.model.cones import ConeProduct
from cvxclass.model.conic import Pair
from cvxclass.verify.rays import proves_infeasible, proves_unbounded

SOFT = restated(cc.SoftMarginPrimal())
OPTIMUM = {
    "w": np.array([6, -2]) / 11,
    "b": -1.0,
    "xi": np.array([0, 0, 12, 20, 0, 0]) / 11,
    "alpha": np.array([8, 67, 121, 121, 75, 0]) / 121,
    "mu": np.array([113, 54, 0, 0, 46, 121]) / 121,
}


def nudged(name, index, by):
    value = np.array(OPTIMUM[name])
    value[index] += by
    return OPTIMUM | {name: value}


def test_the_exact_optimum_passes_in_any_subset():
    for names in (OPTIMUM, ["w", "b"], ["w"], ["alpha"], ["w", "b", "alpha"]):
        report = SOFT.check(X, OVERLAPPING, **{name: OPTIMUM[name] for name in names})
        assert report.ok
        assert report.primal == pytest.approx(372 / 121, rel=1e-9)


@pytest.mark.parametrize(
    ("point", "condition", "worst"),
    [
        (nudged("xi", 3, -1e-4), "alpha feasibility", 3),
        (nudged("xi", 5, -1e-4), "mu feasibility", 5),
        (nudged("alpha", 5, -1e-4), "alpha sign", 5),
        (nudged("mu", 2, -1e-4), "mu sign", 2),
        (nudged("alpha", 5, 1e-4), "alpha slackness", 5),
        (nudged("mu", 3, 1e-4), "mu slackness", 3),
        (nudged("mu", 4, 1e-4), "xi stationarity", 4),
        (nudged("alpha", 0, 1e-4), "b stationarity", None),
        (nudged("xi", 5, 1e-4), "gap", None),
    ],
)
def test_each_condition_catches_its_fault(point, condition, worst):
    report = SOFT.check(X, OVERLAPPING, **point)
    assert condition in report.failed
    assert report.conditions.loc[condition, "worst"] == worst


@pytest.mark.parametrize(
    ("point", "condition"),
    [
        (nudged("alpha", 5, -1e-4), "alpha sign"),
        (nudged("mu", 2, -1e-4), "mu sign"),
        (nudged("mu", 4, 1e-4), "xi stationarity"),
    ],
)
def test_a_fault_that_the_gap_cannot_see_fails_alone(point, condition):
    assert SOFT.check(X, OVERLAPPING, **point).failed == [condition]


def judged(form, change, y=OVERLAPPING):
    solution = form.solve(X, y)
    statement = ConicStatement.of(Statement(form, solution.data))
    x, z = (np.array(solution.witness[key]) for key in "xz")
    values = dict(solution.values)
    change(statement.compiled, values, z)
    return statement.judge(values, Pair(x, z), 1e-7).failed


def test_the_witness_is_checked_too():
    def added(compiled):
        return np.flatnonzero(~compiled.covered(compiled.rows)[1])

    def tilt(compiled, values, z):
        z[added(compiled)] = z[added(compiled)][::-1]

    def inflate(compiled, values, z):
        z[added(compiled)] += 0.1

    def leave_cone(compiled, values, z):
        z[added(compiled)[1:]] *= 2

    assert "w stationarity" in judged(cc.L1SVM(), tilt, SEPARABLE)
    assert "atoms' stationarity" in judged(cc.L1SVM(), inflate)
    assert "subgradients" in judged(cc.RobustSVM(), leave_cone)


@pytest.mark.parametrize(
    ("build", "name", "factor", "condition"),
    [
        (bank.semidefinite, "S", 0.9, "schur feasibility"),
        (bank.semidefinite, "schur", -1, "schur sign"),
        (bank.second_order, "t", 0.9, "ball feasibility"),
        (bank.second_order, "ball", -1, "ball sign"),
        (bank.second_order, "xi", -1, "xi domain"),
        (bank.power_cone, "t", 0.9, "square feasibility"),
        (bank.power_cone, "square", -1, "square sign"),
        (bank.exponential_cone, "loss", 0.9, "cone feasibility"),
        (bank.exponential_cone, "cone", -1, "cone sign"),
    ],
)
def test_each_cone_catches_a_point_outside(build, name, factor, condition):
    def change(compiled, values, z):
        values[name] = factor * values[name]

    assert condition in judged(Stated(build), change)


def test_rounding_that_swamps_the_gap_fails_on_precision():
    shift = 2.0**40
    point = {"w": [1.0], "b": -shift, "alpha": [0.5, 0.5]}
    rows, free = ([[shift - 1], [shift + 1]], [-1, 1]), restated(cc.HardMarginPrimal())
    # A bound on b ties the problem to its origin, so it cannot be judged on centred rows.
    bounded = free.subject_to(top=lambda v: v["b"] <= 0)
    assert bounded.check(*rows, top=0, **point).failed == ["precision"]
    assert free.check(*rows, **point).ok


def test_a_true_l1_optimum_passes_and_a_near_one_fails():
    features, labels = cancer()
    rows = (2 * labels[:, None] - 1) * np.c_[features, -features, np.ones(400), -np.ones(400)]
    cost = np.r_[np.ones(60), 0, 0, np.ones(400)]
    v = linprog(cost, np.c_[-rows, -np.eye(400)], -np.ones(400)).x
    w, b = v[:30] - v[30:60], v[60] - v[61]
    assert cc.L1SVM().check(features, labels, w=w, b=b).ok
    for k in (np.flatnonzero(w)[0], np.flatnonzero(w == 0)[0]):
        near = w + 1e-3 * np.eye(30)[k]
        report = cc.L1SVM().check(features, labels, w=near, b=b)
        hinge = np.maximum(1 - (2 * labels - 1) * (features @ near + b), 0)
        excess = np.abs(near).sum() + hinge.sum() - cost @ v
        assert not report.ok
        assert report.suboptimality == pytest.approx(excess, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", [cc.RobustSVM(), cc.Logistic(), cc.NuSVM(0.7), cc.L1SVM().dual()])
def test_the_bound_is_a_bound(form, seed):
    features, y = blobs(30, seed=seed)
    solution = form.solve(features, y)
    assert form.check(features, y, w=solution.w, b=solution.b).ok
    report = form.check(features, y, w=solution.w + 0.05, b=solution.b)
    assert not report.ok
    excess = abs(report.primal - solution.objective)
    assert report.suboptimality + solution.kkt().suboptimality >= excess


@pytest.mark.parametrize("t", [0, 0.1, 0.5])
def test_any_optimal_multipliers_pass(t):
    square, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1]
    form = Stated(lambda data, w, b, m: cc.Program(cp.Minimize(cp.norm1(w)), alpha=m >= 1))
    assert form.check(square, y, w=[1, 0], b=0, alpha=[t, 0.5 - t, 0.5 - t, t]).ok
    assert not form.check(square, y, w=[1, 0], b=0, alpha=[t, 0.6 - t, 0.6 - t, t]).ok


def test_a_point_outside_an_added_constraint_is_named():
    form = SOFT.subject_to(short=lambda v: cp.norm(v["w"]) <= 0.1)
    assert "short feasibility" in form.check(X, OVERLAPPING, w=OPTIMUM["w"], b=-1).failed


def test_a_kernel_point_is_given_by_its_coefficients():
    form = cc.SquaredHinge(kernel=cc.RBF(0.5))
    solution = form.solve(X, OVERLAPPING)
    assert form.check(X, OVERLAPPING, c=solution.c, b=solution.b).ok
    assert not form.check(X, OVERLAPPING, c=1.01 * solution.c, b=solution.b).ok


@pytest.mark.parametrize(
    ("point", "message"),
    [({}, "no point"), ({"v": 1}, "not v"), ({"w": [1]}, "shape"), ({"b": np.nan}, "NaN")],
)
def test_a_bad_point_is_refused(point, message):
    with pytest.raises(ValueError, match=message):
        SOFT.check(X, OVERLAPPING, **point)


@pytest.mark.parametrize("form", [cc.L1SVM(), cc.RobustSVM().dual(), cc.Logistic()])
@pytest.mark.parametrize("keep_witness", [True, False])
def test_a_stored_solution_is_judged_afresh(form, keep_witness):
    features, y = blobs()
    stored = pickle.loads(pickle.dumps(form.solve(features, y).detached()))
    stored = stored if keep_witness else dataclasses.replace(stored, witness={})
    assert stored.kkt(features, y).ok
    forged = dataclasses.replace(stored, values=stored.values | {"alpha": 1.01 * stored["alpha"]})
    assert not forged.kkt(features, y).ok


def test_a_false_ray_proves_nothing():
    def conic(form, y):
        return ConicStatement.of(
            Statement(form, read_data(form, [[0], [1], [2]], y))
        ).compiled.conic

    hard, dual = restated(cc.HardMarginPrimal()), restated(cc.WolfeDual(np.inf))
    ray = np.array([1.0, 2, 1])
    assert proves_infeasible(conic(hard, [1, 0, 1]), ray)
    for wrong in (-ray, 0 * ray, ray + np.array([0, 1e-9, 1e-9])):
        assert not proves_infeasible(conic(hard, [1, 0, 1]), wrong)
    assert not proves_infeasible(conic(hard, [0, 0, 1]), ray)
    compiled = ConicStatement.of(
        Statement(dual, read_data(dual, [[0], [1], [2]], [1, 0, 1]))
    ).compiled
    start = compiled.zeros().x

    def along(alpha):
        return compiled.overwritten(compiled.zeros(), {"alpha": alpha}).x

    assert proves_unbounded(compiled.conic, start, along(ray))
    assert not proves_unbounded(compiled.conic, -along(ray), along(ray))
    for wrong in (-ray, 0 * ray, [1, 1, 0]):
        assert not proves_unbounded(compiled.conic, start, along(wrong))


@pytest.mark.parametrize(
    "cones",
    [
        ConeProduct(0, 0, soc=(3,)),
        ConeProduct(0, 0, psd=(2,)),
        ConeProduct(0, 0, exp=1),
        ConeProduct(0, 0, p3d=(0.3,)),
        ConeProduct(0, 0, pnd=([0.3, 0.7],)),
    ],
)
def test_a_dual_cone_holds_just_the_vectors_that_agree_with_the_cone(cones):
    points = np.random.default_rng(0).normal(size=(1500, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    inside = points[[not cones.violation(v).any() for v in points]]
    in_dual = np.array([not cones.violation(v, dual=True).any() for v in points[:300]])
    least = (points[:300] @ inside.T).min(axis=1)
    assert least[in_dual].min() >= 0
    assert least[~in_dual].max() < 0.15
