from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from stated_problems import OVERLAPPING, X, blobs, cancer

import cvxclass as cc
from cvxclass.engine.duals import with_primal
from cvxclass.engine.statement import Statement


@dataclass
class HandDual(cc.Formulation):
    """Σ α less a penalty on g = Σ α y x, over the box and the equality."""

    kind: str
    mistake: str = ""

    def state(self, data):
        alpha = cp.Variable(data.n, name="alpha")
        g, total = data.X.T @ cp.multiply(data.y, alpha), cp.sum(alpha)
        g = -g if self.mistake == "sign" else g
        constraints = {"b": data.y @ alpha == 0, "xi": alpha <= 1, "surplus": alpha >= 0}
        constraints.pop(self.mistake, None)
        if self.kind == "l1":
            return cc.Program(cp.Maximize(total), up=g <= 1, down=-g <= 1, **constraints)
        excess = cp.pos(cp.norm(g) - 0.1 * total) if self.kind == "robust" else cp.neg(g)
        return cc.Program(cp.Maximize(total - cp.sum_squares(excess) / 2), **constraints)

    def classifier(self, data, values):
        g = data.X.T @ (data.y * values["alpha"])
        if self.kind == "l1":
            w = values["up"] - values["down"]
        elif self.kind == "robust":
            w = g * (1 - 0.1 * values["alpha"].sum() / np.linalg.norm(g))
        else:
            w = np.minimum(g, 0)
        return cc.hyperplane(data, w, values.get("b", 0.0))


PRIMALS = {
    "l1": (cc.L1SVM(C=1), 27.607203),
    "robust": (cc.RobustSVM(C=1, radius=0.1), 27.434964),
    "signed": (cc.SoftMarginPrimal(C=1).subject_to(sign=lambda v: v["w"] <= 0), 25.329166),
}


@pytest.mark.parametrize("kind", PRIMALS)
def test_primal_automatic_dual_and_hand_dual_reach_the_worked_optimum(kind):
    form, optimum = PRIMALS[kind]
    primal = form.solve(*cancer())
    assert primal.objective == pytest.approx(optimum, abs=5e-7)
    for other in (form.dual(), HandDual(kind)):
        dual = other.solve(*cancer())
        assert dual.objective == pytest.approx(optimum, abs=5e-7)
        assert cc.compare(primal, dual).ok


@pytest.mark.parametrize(
    ("kind", "mistake"),
    [("signed", "sign"), ("signed", "b"), ("l1", "b"), ("robust", "b"), ("l1", "xi")],
)
def test_a_mistake_in_a_hand_dual_is_caught(kind, mistake):
    primal = PRIMALS[kind][0].solve(*cancer())
    assert not cc.compare(primal, HandDual(kind, mistake).solve(*cancer())).ok


def test_the_dual_is_a_cvxpy_problem_under_the_primal_s_names():
    dual = cc.L1SVM().dual()
    program = dual.program(X, OVERLAPPING)
    assert {"alpha"} == program.variables.keys()
    assert {"b", "xi"} <= program.constraints.keys()
    assert program.problem.solve(solver="HIGHS") == pytest.approx(3.5)
    assert program.solution().kkt().ok
    assert dual.dual() == dual.primal() == cc.L1SVM()
    with pytest.raises(ValueError, match="without n"):
        cc.L1SVM().dual(n=6)


def test_the_squared_loss_has_an_automatic_dual():
    form = cc.RKHS(0.1, "squared", cc.RBF(0.5))
    assert cc.compare(form.solve(X, OVERLAPPING), form.dual().solve(X, OVERLAPPING)).ok


@pytest.mark.parametrize("offset", [0, 1e8])
def test_the_estimator_solves_a_dual_as_solve_does(offset):
    form, rows = cc.L1SVM().dual(), np.add(X, offset)
    (fitted,) = cc.Classifier(form).fit(rows, OVERLAPPING).solutions_
    assert fitted.objective == pytest.approx(3.5)
    assert fitted["alpha"] + fitted["mu"] == pytest.approx(np.ones(6))
    assert fitted.formulation == form.solve(rows, OVERLAPPING).formulation


def test_a_dual_on_a_far_feature_takes_the_native_route_that_it_announces():
    rows, y = blobs(1100)
    form, far = cc.SquaredHinge(), rows + np.array([1e3, 0, 0, 0])
    solution = form.dual().solve(far, y)
    assert form.dual().route(far, y).startswith("native")
    assert solution.solver == "native"
    # The intercept absorbs the shift.
    assert solution.objective == pytest.approx(form.solve(rows, y).objective, rel=1e-8)


@pytest.mark.parametrize("name", ["b", "xi", "upper"])
def test_a_recovered_point_that_misses_the_primal_s_optimum_fails(name):
    solution = cc.L1SVM().dual().solve(X, OVERLAPPING)
    statement = Statement(solution.formulation, solution.data)
    moved = replace(solution, values={**solution.values, name: solution[name] + 1e-4})
    assert with_primal(statement, solution).report.ok
    assert with_primal(statement, moved).report.failed == ["recovery"]


def test_a_derived_dual_with_an_optimum_of_zero_keeps_its_statement():
    dual, rows = cc.NuSVM(0.5).dual(), np.random.default_rng(0).normal(size=(60, 2))
    solution = dual.solve(rows, np.arange(60) % 2)
    assert type(solution.formulation) is type(dual)
    assert not solution.w.any()


def test_an_audit_covers_the_recovered_values():
    solution = cc.L1SVM().dual().solve(X, OVERLAPPING)
    samples = solution.training_data().samples
    assert solution.attached_to(samples, distrust=True).report.ok
    forged = replace(solution, values={**solution.values, "mu": solution["mu"] + 1})
    assert forged.attached_to(samples, distrust=True).report.failed == ["values"]


@pytest.mark.parametrize("solver", ["native", "CLARABEL"])
def test_each_route_refuses_a_problem_without_an_optimum_alike(solver):
    y = [0, 0, 0, 0, 1, 1]
    with pytest.raises(cc.Unbounded, match=r"nu can be at most 0\.66666"):
        cc.NuSVM(0.9).solve(X, y, solver=solver)
    with pytest.raises(cc.Infeasible, match=r"cap must be at least 0\.5,"):
        cc.NearestPoints(0.3).solve(X, y, solver=solver)


def test_the_remedy_is_named_past_the_size_that_cvxpy_can_prove():
    with pytest.raises(cc.NotCertified, match=r"no optimum\. Here nu can be at most 0\.5,"):
        cc.NuSVM(0.9, cc.RBF(1.0)).solve(np.arange(6000.0)[:, None], np.arange(6000) % 4 == 0)
