"""The one verdict rule, and the rounding of printed bounds."""

from decimal import Decimal

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_iris

import cvxclass as cc
from cvxclass.verify.combined import combine
from cvxclass.verify.render import outward
from cvxclass.verify.report import Condition, KKTReport

CERTIFIED, WEAKER = "CERTIFIED OPTIMAL", "WITHIN THE TOLERANCE ASKED FOR"
X, Y = (part[50:] for part in load_iris(return_X_y=True))


def report(residual=0.0, **fields):
    fields = {"primal": 1.0, "dual": 1.0, "gap": 0.0} | fields
    return KKTReport(title="", checks=(Condition("a", "", residual, 1e-3),), **fields)


@pytest.mark.parametrize(
    ("residual", "looseness", "verdict"),
    [
        (1e-4, 1, CERTIFIED),
        (1e-4, 1e-2, CERTIFIED),
        (1e-4, 1e3, WEAKER),
        (1e-7, 1e3, CERTIFIED),
        (1e-2, 1e-2, "NOT CERTIFIED"),
        (np.nan, 1e3, "NOT CERTIFIED"),
    ],
)
def test_the_words_need_every_condition_at_the_default_tol(residual, looseness, verdict):
    one = report(residual, looseness=looseness)
    for found in (one, combine("", "ab", [report(), one])):
        assert found.verdict == verdict
        assert found.certified == (verdict == CERTIFIED)


def test_a_loose_tol_passes_an_inexact_point_with_the_weaker_verdict():
    form = cc.L1SVM()
    best = form.solve(X, Y)
    assert form.check(X, Y, w=best.w, b=best.b, tol=0.3).verdict == CERTIFIED
    assert form.check(X, Y, w=1.05 * best.w, b=1.05 * best.b, tol=0.3).verdict == WEAKER


def test_a_loose_tol_does_not_certify_an_infeasible_point_at_a_zero_gap():
    class WithSpare(cc.Formulation):
        def state(self, data):
            w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
            spare = cp.Variable(name="spare")
            losses = cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
            return cc.Program(cp.Minimize(cp.norm1(w) + cp.sum(losses)), cap=spare <= 1)

    best = WithSpare().solve(X, Y)
    assert WithSpare().check(X, Y, w=best.w, b=best.b, spare=1.01, tol=0.3).verdict == WEAKER


def test_a_printed_bound_is_a_bound_and_is_tight():
    rng = np.random.default_rng(0)
    for value in rng.normal(size=300) * 10.0 ** rng.integers(-20, 20, 300):
        for spec, step in ((".1e", 0.1), (".12g", 1e-11)):
            low, high = (Decimal(outward(value, spec, upper=up)) for up in (False, True))
            assert low <= Decimal(value) <= high
            assert high - low <= step * 1.01 * abs(value)
    shown = [outward(value) for value in (0.0, 0.1, 0.991, np.inf, np.nan)]
    assert shown == ["0.0e+00", "1.0e-01", "1.0e+00", "inf", "nan"]


def test_the_dual_bound_rounds_away_from_the_optimum():
    assert dict(report(dual=2 / 3).facts())["dual"] == "0.666666666666"
    assert dict(report(dual=1 / 3, maximises=True).facts())["dual"] == "0.333333333334"
