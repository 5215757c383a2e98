from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from stated_problems import OVERLAPPING, X, cancer

import cvxclass as cc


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
