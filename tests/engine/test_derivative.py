import copy
import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from research_forms import Balanced, Ball, Fair, Hinge, margins, rows

import cvxclass as cc

X, Y = rows()
RBF = cc.RBF(0.3)


def value(solution, name):
    return solution.objective if name == "objective" else np.asarray(solution[name])


def assert_rates(rates, after, before, step, index=...):
    for name, rate in rates.items():
        expected = (value(after, name) - value(before, name)) / step
        size = max(np.abs(expected).max(), 1e-2)
        assert np.asarray(rate)[index] == pytest.approx(expected, abs=2e-4 * size), name


def moved(form, name, step):
    return copy.copy(form).set_params(**{name: form.get_params()[name] + step})


@pytest.mark.parametrize(
    ("form", "name", "names"),
    [
        (cc.SoftMarginPrimal(0.7), "C", "w b xi alpha mu"),
        (cc.WolfeDual(0.7, RBF), "kernel__gamma", "alpha b c"),
        (cc.RKHS(0.02, kernel=RBF), "lam", "c b beta"),
        (cc.RKHS(0.02, "squared"), "lam", "w b"),
        (cc.SoftMarginPrimal(0.7, cc.Polynomial(2)), "kernel__coef0", "b alpha"),
        (cc.NuSVM(0.63), "nu", "w b rho"),
        (cc.NearestPoints(0.085), "cap", "a w b"),
        (cc.Logistic(kernel=RBF), "C", "c b"),
        (cc.SquaredHinge(), "C", "w b xi"),
        (cc.L1SVM(0.4), "C", "w b"),
        (cc.RobustSVM(), "radius", "w b alpha"),
        (Ball(0.8), "radius", "w b ball"),
    ],
    ids=repr,
)
def test_against_finite_differences(form, name, names):
    rates = form.solve(X, Y).derivative(name)
    assert {"objective", *names.split()} <= set(rates)
    ends = (moved(form, name, h).solve(X, Y, solver="native") for h in (1e-6, -1e-6))
    assert_rates(rates, *ends, 2e-6)


@pytest.mark.parametrize("form", [cc.SoftMarginPrimal(0.7), cc.Logistic(kernel=RBF), Balanced()])
def test_each_rows_influence(form):
    X, y = rows(14, seed=1)
    weight = np.r_[0, np.linspace(0.5, 2, 13)]
    rates = form.solve(X, y, weight).derivative("sample_weight")
    assert rates["b"].shape == (14,)
    assert np.isnan(rates["objective"]).tolist() == (weight == 0).tolist()
    for row in (1, 6, 13):
        step = 1e-5 * (np.arange(14) == row)
        ends = (form.solve(X, y, weight + k * step, solver="native") for k in (1, -1))
        assert_rates(rates, *ends, 2e-5, np.s_[..., row])


@dataclass
class Multinomial(cc.Formulation):
    C: float = 1.0
    multiclass = True

    def state(self, data):
        W = cp.Variable((data.d, 3), name="w")
        F = data.X @ W
        own = cp.sum(cp.multiply(np.eye(3)[data.labels], F), axis=1)
        loss = data.weight @ (cp.log_sum_exp(F, axis=1) - own)
        return cc.Program(cp.Minimize(cp.sum_squares(W) / 2 + self.C * loss))


@pytest.mark.parametrize("form", [cc.CrammerSinger(0.2), Multinomial()], ids=repr)
def test_many_classes(form):
    y = np.where(X[:, 1] > 0.5, 0, Y)
    rates = form.solve(X, y).derivative("C")
    assert np.abs(rates["w"]).max() > 0.1
    ends = (moved(form, "C", h).solve(X, y, solver="native") for h in (3e-4, -3e-4))
    assert_rates(rates, *ends, 6e-4)


def test_the_price_of_a_weight_is_that_rows_loss():
    X, y = rows(15)
    solution = cc.SoftMarginPrimal(2.0).solve(sp.csr_array(X), y)
    assert solution.derivative("sample_weight")["objective"] == pytest.approx(
        2 * solution.xi, abs=1e-7
    )


def test_the_shadow_price_is_the_multiplier():
    solution = Fair().solve(X, Y, side=X[:, 0] > 0)
    assert solution["fair"] > 1
    assert solution.derivative("bound")["objective"] == pytest.approx(-solution["fair"], rel=1e-6)


def test_a_derived_dual_moves_with_its_primal():
    form = cc.SquaredHinge().dual()
    rates = form.solve(X, Y).derivative("C")
    ends = (moved(form, "C", h).solve(X, Y) for h in (1e-3, -1e-3))
    assert_rates({k: rates[k] for k in ("objective", "alpha")}, *ends, 2e-3)


@pytest.mark.parametrize("form", [cc.SoftMarginPrimal, cc.WolfeDual, Hinge])
def test_a_kink_needs_a_direction(form):
    # On these two rows w = min(2C, 1).
    solution = form(0.5).solve([[-1], [1]], [-1, 1])
    with pytest.raises(ValueError, match=r"kink.*direction=1"):
        solution.derivative("C")
    assert solution.derivative("C", direction=-1)["w"] == pytest.approx([2])
    assert solution.derivative("C", direction=1)["w"] == pytest.approx([0], abs=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_both_sides_of_the_exact_paths_breakpoints(seed):
    X, y = rows(16, 2, seed)
    path = cc.path(X, y, C_max=20)
    for C in path.breakpoints[-3:]:
        solution = cc.SoftMarginPrimal(C).solve(X, y)
        for side in (1, -1):
            expected = (path.at(C=C * (1 + side * 1e-5)).w - solution.w) / (side * C * 1e-5)
            assert solution.derivative("C", direction=side)["w"] == pytest.approx(
                expected, abs=1e-5
            )


def test_a_corner_in_the_statement_is_a_kink_too():
    @dataclass
    class Capped(cc.Formulation):
        C: float = 1.0

        def state(self, data):
            return cc.Logistic(min(self.C, 1.0)).state(data)

    with pytest.raises(ValueError, match="kink"):
        Capped().solve(X, Y).derivative("C")


def test_what_is_not_unique_has_no_derivative():
    rates = cc.SoftMarginPrimal(0.1).solve([[-1], [1]], [-1, 1]).derivative("C")
    assert rates["w"] == pytest.approx([2])
    with pytest.raises(KeyError, match="do not determine"):
        rates["b"]
    twice = cc.SoftMarginPrimal(0.35).solve(np.r_[X, X], np.r_[Y, Y]).derivative("C")
    once = pickle.loads(pickle.dumps(cc.SoftMarginPrimal(0.7).solve(X, Y).derivative("C")))
    assert twice["w"] == pytest.approx(2 * once["w"], abs=1e-7)
    assert "alpha" not in twice


def test_refusals():
    @dataclass
    class Spectral(cc.Formulation):
        C: float = 1.0

        def state(self, data):
            w, _, m = margins(data)
            return cc.Program(cp.Minimize(cp.sum_largest(cp.exp(-m), 3) + self.C * cp.norm(w, 3)))

    solution = cc.SoftMarginPrimal().solve(X, Y)
    for call, message in [
        (lambda: solution.derivative("lam"), "Choose from C"),
        (lambda: solution.derivative("fit_intercept"), "that is a number"),
        (lambda: solution.derivative("C", direction=2), "direction must be"),
        (lambda: solution.detached().derivative("C"), "attached"),
        (lambda: Spectral().solve(X, Y).derivative("C"), "native solvers"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
