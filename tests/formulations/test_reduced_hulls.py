"""The limits that the smaller class puts on nu and on the cap."""

import pytest

import cvxclass as cc

X, Y = [[0], [1], [2], [3], [9]], [0, 0, 0, 0, 1]


@pytest.mark.parametrize(("weight", "most"), [(None, "0.4"), ([1, 1, 1, 2, 1], "0.333333")])
def test_too_large_a_nu_is_told_its_limit(weight, most):
    with pytest.raises(cc.Unbounded, match=f"nu can be at most {most},"):
        cc.NuSVM(0.5).solve(X, Y, weight)
    with pytest.raises(cc.Infeasible, match=f"nu can be at most {most},"):
        cc.NuSVM(0.5).dual().solve(X, Y, weight)
    assert cc.NuSVM(float(most)).solve(X, Y, weight).report.certified


def test_a_constraint_may_lift_the_limit_on_nu():
    assert cc.NuSVM(0.5).subject_to(top=lambda v: v["rho"] <= 1).solve(X, Y).report.certified


@pytest.mark.parametrize(("weight", "least"), [(None, "1"), ([1, 1, 1, 1, 3], "0.333334")])
def test_too_small_a_cap_is_told_its_limit(weight, least):
    with pytest.raises(cc.Infeasible, match=f"cap must be at least {least},"):
        cc.NearestPoints(0.3).solve(X, Y, weight)
    assert cc.NearestPoints(float(least)).solve(X, Y, weight).report.certified
