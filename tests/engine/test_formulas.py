"""A report shows the derived KKT conditions, and only beside the residuals that measure them."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import cvxclass as cc

y = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 3)) + y[:, None]


@dataclass
class Mine(cc.Formulation):
    C: float = 1.0
    penalty: str = "square"

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        margins = cp.multiply(data.y, data.X @ w + b)
        penalty = cp.norm1(w) if self.penalty == "l1" else cp.sum_squares(w) / 2
        target = 2 if self.penalty == "branch" and data.n == 40 else 1
        objective = cp.Minimize(penalty + self.C * data.weight @ xi**2)
        return cc.Program(objective, alpha=margins >= target - xi)


def line(report, name):
    return next(text for text in str(report).splitlines() if text.startswith(f"  {name}  "))


def test_the_conic_route_names_each_condition():
    report = Mine().solve(X, y, solver="CLARABEL").kkt()
    assert "w = Σᵢ αᵢyᵢxᵢ" in line(report, "w stationarity")
    assert "αᵢ(yᵢ(xᵢ·w + b) − 1 + ξᵢ) = 0" in line(report, "alpha slackness")
    assert line(report, "row").split() == ["row", "label", "xi", "alpha"]
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_the_residual_is_that_of_the_formula():
    best = Mine().solve(X, y, solver="CLARABEL")
    alpha = best["alpha"] + 0.25 * (np.arange(40) == 1)
    report = Mine().check(X, y, w=best.w, b=best.b, xi=best["xi"], alpha=alpha)
    assert line(report, "b stationarity").split()[2:7] == ["Σᵢ", "αᵢyᵢ", "=", "0", "0.25"]


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.5)])
def test_the_native_route(kernel):
    report = cc.SquaredHinge(kernel=kernel).solve(X, y, solver="native").kkt()
    assert "w = Σᵢ αᵢyᵢ" in line(report, "stationarity")
    assert "Σᵢ αᵢyᵢ = 0" in line(report, "balance")
    assert "ξᵢ = αᵢ/(2C)" in report._repr_html_()


def test_a_subgradient_is_not_what_the_balance_measures():
    report = Mine(penalty="l1").solve(X, y, solver="native").kkt()
    assert "∂L = 0" in line(report, "balance")
    assert "Σᵢ αᵢyᵢxᵢ ∈ ∂" in str(report)


def test_a_number_that_differs_on_these_rows_is_not_shown_as_a_literal():
    report = Mine(penalty="branch").solve(X, y, solver="CLARABEL").kkt()
    assert "≥ c − ξᵢ" in line(report, "alpha feasibility")
    assert "c is a number that depends on the data" in str(report)


def test_weights_appear_and_nothing_is_derived_until_it_is_shown():
    report = Mine().solve(X, y, 1.0 + y, solver="CLARABEL").kkt()
    assert report.ok
    assert "formulas" not in vars(report)
    assert "ξᵢ = αᵢ/(2Csᵢ)" in str(report)


def test_with_no_closed_dual_the_wording_is_general():
    form = Mine().subject_to(cone=lambda v: cp.diag(v["w"]) >> 0)
    assert "∂L/∂b ∋ 0" in line(form.solve(X, y).kkt(), "b stationarity")


def test_a_solution_in_a_notebook_keeps_labels_as_text():
    solution = Mine().solve(X, np.where(y, "<b>", "no"), solver="CLARABEL")
    html = solution._repr_html_()
    assert f"{solution.b:.6g}" in html
    assert "&lt;b&gt;" in html
    assert "<b>" not in html
