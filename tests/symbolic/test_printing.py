"""A printed problem is the stated one."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import pytest
from textbook_models import Model

import cvxclass as cc
from cvxclass.symbolic.markup import words


def printed(term):
    return str(Model(lambda p, d, w, m, xi: cc.Program(cp.Minimize(term(p, d, w, xi)))))


@pytest.mark.parametrize(
    ("term", "text"),
    [
        (lambda p, d, w, xi: p.C / (d.y > 0).sum() * cp.sum(xi), "(C/N₊) Σᵢ ξᵢ"),
        (lambda p, d, w, xi: 1 / (d.n - 1) * cp.sum(xi), "(1/(N − 1)) Σᵢ ξᵢ"),
        (lambda p, d, w, xi: (1 - p.tau) / 2 * cp.sum_squares(w), "((1 − τ)/2) ‖w‖²"),
        (lambda p, d, w, xi: cp.sum(cp.inv_pos(d.X @ w + xi)), "Σᵢ 1/(xᵢ·w + ξᵢ)"),
        (lambda p, d, w, xi: 2 * (3 * cp.norm1(w)), "6‖w‖₁"),
        (lambda p, d, w, xi: 1e-6 * cp.sum_squares(w), "10⁻⁶ ‖w‖²"),
        (lambda p, d, w, xi: 1 / (2 * p.lam) * cp.sum_squares(w), "‖w‖²/(2λ)"),
        (lambda p, d, w, xi: cp.sum_squares(w) ** 2, "(‖w‖²)²"),
        (lambda p, d, w, xi: 0.5 * cp.norm1(w) + p.C * w[10], "½‖w‖₁ + C w[10]"),
    ],
)
def test_each_number_is_traced_or_literal(term, text):
    assert text in printed(term)


@pytest.mark.parametrize(
    ("form", "parts"),
    [
        (cc.NuSVM(kernel=cc.Precomputed()), ["½‖w‖² − νρ + (1/N) Σᵢ ξᵢ", "φ(xᵢ)·w"]),
        (cc.RobustSVM(1, 1), ["C Σᵢ ξᵢ", "− radius ‖w‖ ≥ 1 − ξᵢ"]),
        (cc.ZeroOneSVM(), ["zᵢ ∈ {0, 1}"]),
        (cc.WolfeDual(1, cc.RBF(1.0)), ["Σᵢ αᵢ − ½ Σᵢⱼ αᵢαⱼ yᵢyⱼ K(xᵢ, xⱼ)", "αᵢ ≤ C"]),
    ],
)
def test_built_in_forms_print_from_their_state(form, parts):
    assert all(part in str(form) for part in parts), str(form)
    assert form.latex().isascii()


def test_the_number_of_classes_and_an_array_field():
    @dataclass
    class Shared(cc.Formulation):
        table: np.ndarray = field(default_factory=lambda: np.arange(480.0).reshape(120, 4))

        multiclass = True

        def state(self, data):
            w = cp.Variable(data.d, name="w")
            return cc.Program(cp.Minimize(1 / (len(data.classes) - 1) * cp.norm1(self.table @ w)))

    assert "‖table w‖₁/(k − 1)" in str(Shared())
    assert repr(Shared()) == "Shared(table=<array of 120 × 4>)"


def test_the_user_s_names_stay_text_in_latex():
    def build(p, data, w, m, xi):
        return cc.Program(cp.Minimize(cp.Variable(name=r"$\evil_{")), **{"a_b}": m >= 1})

    latex = Model(build).latex()
    for name in (r"$\evil_{", "[a_b}]"):
        assert words(name).latex in latex
        assert name not in latex


def test_a_statement_that_needs_the_real_data_says_so():
    assert "only on real data" in printed(lambda p, d, w, xi: w[5000])


def test_a_small_program_is_written_out_and_a_large_one_summarised():
    text = str(cc.HardMarginPrimal().program([[1, 2], [3, -1]], [-1, 1]))
    assert "½w₁² + ½w₂²" in text
    assert "−w₁ − 2w₂ − b ≥ 1" in text
    assert "3w₁ − w₂ + b ≥ 1" in text
    large = str(cc.SoftMarginPrimal().program(np.eye(40), np.arange(40) % 2))
    assert "alpha (40), mu (40)" in large


def test_an_empty_slice_prints():
    form = Model(lambda p, d, w, m, xi: cc.Program(cp.Minimize(cp.norm(w) + cp.norm(w[6:]))))
    assert "on 2 rows" in str(form.program([[1, 2], [3, -1]], [-1, 1]))
