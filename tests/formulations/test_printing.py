from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import pytest
from stated_problems import Stated, restated, variables

import cvxclass as cc
from cvxclass.formulations.mathematics import latex_text


@pytest.mark.parametrize(
    ("form", "parts"),
    [
        (cc.L1SVM(), ["‖w‖₁ + C s·ξ", "y∘(X w + b) ≥ 1 − ξ", "[alpha]", "ξ ≥ 0"]),
        (cc.NuSVM(kernel=cc.Precomputed()), ["½‖w‖² − ν ρ + 1/N s·ξ", "X X′ = K"]),
        (cc.RobustSVM(1, 1), ["C s·ξ", "− radius ‖w‖"]),
        (cc.NearestPoints(0.1), ["½‖X′ (y∘a)‖²", "(y > 0)·a = 1", "a ≤ cap s"]),
        (cc.ZeroOneSVM(), ["z is boolean"]),
        (cc.L1SVM().dual(), ["maximize", "over α, μ", "α ≥ 0", "− α·(y∘(X w + b) − (1 − ξ))"]),
        (restated(cc.WolfeDual(1, cc.RBF(1.0))), ["Σ α − ½α′ (y y′∘K) α", "α ≤ C s"]),
        (cc.RKHS().subject_to(tenth=lambda v: v["w"][10] <= 2.5), ["λ ‖w‖²", "w[10] ≤ 2.5"]),
    ],
)
def test_a_statement_prints_from_its_state(form, parts):
    for part in parts:
        assert part in str(form)
    latex = form._repr_latex_()
    assert latex.isascii()
    assert latex.count("{") == latex.count("}")


def test_numbers_that_stand_for_parameters_are_named():
    @dataclass
    class Mixed(cc.Formulation):
        lam: float = 0.5
        top: int = 2
        prior: np.ndarray = field(default_factory=lambda: np.arange(5.0))

        def state(self, data):
            w, _, margins = variables(data)
            loss = cp.sum_largest(cp.pos(0.5 - margins), self.top) / data.n
            return cc.Program(cp.Minimize(loss + 2 * self.lam * cp.norm1(w - self.prior)))

    assert "sum_largest(max(0.5 − y∘(X w + b), 0), k=2)/n + 2 λ ‖w − prior‖₁" in str(Mixed())


def test_the_user_s_names_stay_text_in_latex():
    def build(data, w, b, margins):
        return cc.Program(cp.Minimize(cp.Variable(name=r"$\evil_{")), **{"a_b}": margins >= 1})

    latex = Stated(build)._repr_latex_()
    for name in (r"$\evil_{", "[a_b}]"):
        assert latex_text(name) in latex
        assert name not in latex


def test_a_statement_that_needs_the_real_data_says_so():
    form = Stated(lambda data, w, b, margins: cc.Program(cp.Minimize(w[5000])))
    assert "only on real data" in str(form)
    assert form._repr_latex_() is None
