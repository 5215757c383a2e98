"""The RKHS problem with the squared loss, against scikit-learn's ridge regressions."""

import numpy as np
import pytest
import scipy.sparse as sp
from bank import OVERLAPPING, SOLVERS, X
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

import cvxclass as cc

RNG = np.random.default_rng(0)
Y = np.repeat([-1, 1], [18, 12])
ROWS, WEIGHT = RNG.normal(size=(30, 400)) + 0.3 * Y[:, None], RNG.integers(0, 4, 30)
every_solver = pytest.mark.parametrize("solver", SOLVERS)


@every_solver
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("d", [3, 60, 400])
def test_linear(d, fit_intercept, solver):
    rows, lam = ROWS[:, :d], 0.05
    peer = Ridge(lam * WEIGHT.sum(), fit_intercept=fit_intercept).fit(rows, Y, WEIGHT)
    solution = cc.RKHS(lam, "squared", None, fit_intercept).solve(rows, Y, WEIGHT, solver=solver)
    assert_allclose(solution.w, peer.coef_, atol=1e-10)
    assert solution.b == pytest.approx(peer.intercept_, abs=1e-10)
    risk = np.average((Y - peer.predict(rows)) ** 2, weights=WEIGHT)
    assert solution.objective == pytest.approx(risk + lam * peer.coef_ @ peer.coef_, rel=1e-9)
    if solver != "native":
        assert solution.proposal.objective == pytest.approx(solution.objective, rel=1e-4)


@every_solver
@pytest.mark.parametrize("lam", [1e-6, 0.01, 100])
def test_gaussian(lam, solver):
    rows = ROWS[:, :3]
    peer = KernelRidge(30 * lam, kernel="rbf", gamma=0.5).fit(rows, Y)
    solution = cc.RKHS(lam, "squared", cc.RBF(0.5), False).solve(rows, Y, solver=solver)
    assert_allclose(solution.c, peer.dual_coef_, rtol=1e-7)
    assert_allclose(solution.decision_function(rows + 0.1), peer.predict(rows + 0.1), atol=1e-8)


@every_solver
@pytest.mark.parametrize(("unit", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e8)])
def test_units_and_offsets(unit, shift, solver):
    expected = Ridge(6 * 0.1).fit(X, OVERLAPPING).predict(X)
    for rows in (X * unit + shift, sp.csr_array(X * unit + shift)):
        solution = cc.RKHS(0.1 * unit**2, "squared").solve(rows, OVERLAPPING, solver=solver)
        assert_allclose(solution.decision_function(rows), expected, atol=1e-9)


@pytest.mark.parametrize("lam", [1e-12, 1e-8, 1e6])
@pytest.mark.parametrize("d", [3, 60, 400])
def test_extreme_regularisation(d, lam):
    rows = ROWS[:, :d]
    peer = Ridge(30 * lam, solver="svd").fit(rows, Y)
    assert_allclose(cc.RKHS(lam, "squared").solve(rows, Y).w, peer.coef_, rtol=1e-6)


def test_each_condition_has_a_point_that_fails_it():
    form = cc.RKHS(0.1, "squared", cc.RBF(0.3))
    best = form.solve(X, OVERLAPPING)
    assert form.check(X, OVERLAPPING, c=best.c).ok
    assert form.check(X, OVERLAPPING, c=best.c, b=best.b + 1e-6).failed == ["residual"]
    assert "stationarity" in form.check(X, OVERLAPPING, c=best.c * (1 + 1e-6)).failed
    assert "gap" in form.check(X, OVERLAPPING, c=best.c * 1.01).failed
    with pytest.raises(ValueError, match="not alpha"):
        form.check(X, OVERLAPPING, alpha=best.c)


def test_a_solver_that_ignores_the_intercept_fails_the_balance():
    program = cc.RKHS(0.1, "squared", cc.RBF(0.3)).program(X, [0, 0, 0, 0, 1, 1])
    without_b = cc.RKHS(0.1, "squared", cc.RBF(0.3), False).solve(X, [0, 0, 0, 0, 1, 1])
    program.variables["c"].value, program.variables["b"].value = without_b.c, 0.0
    assert program.solution().kkt().failed == ["balance", "gap", "precision"]
