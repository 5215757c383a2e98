"""Names and the order of rows do not change what a conic certificate allows."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_moons

import cvxclass as cc

X, Y = make_moons(60, noise=0.2, random_state=0)


@dataclass(repr=False)
class Named(cc.Formulation):
    C: float
    kernel: Any
    spelling: str
    names: tuple = ("w", "b", "alpha")

    def state(self, data):
        w, b = cp.Variable(data.d, name=self.names[0]), cp.Variable(name=self.names[1])
        margins, ridge = cp.multiply(data.y, data.X @ w + b), cp.sum_squares(w) / 2
        if self.spelling == "hinge":
            return cc.Program(cp.Minimize(ridge + self.C * cp.sum(cp.pos(1 - margins))))
        if self.spelling == "slack":
            xi = cp.Variable(data.n, name="xi", nonneg=True)
            rule = {self.names[2]: margins >= 1 - xi}
            return cc.Program(cp.Minimize(ridge + self.C * cp.sum(xi)), **rule)
        a = cp.Variable(data.n, name=self.names[2])
        value = cp.sum(a) - cp.sum_squares(data.X.T @ cp.multiply(data.y, a)) / 2
        return cc.Program(cp.Maximize(value), low=a >= 0, high=a <= self.C, level=data.y @ a == 0)


def report(form, X, y):
    try:
        return form.solve(X, y, solver="CLARABEL").report
    except cc.NotCertified as error:
        return error.solution.report


OTHER = ("theta", "bias", "lam")


@pytest.mark.parametrize("spelling", ["hinge", "slack", "dual"])
def test_the_kernels_rounding_floor_follows_no_name(spelling):
    usual = report(Named(1e10, cc.RBF(0.01), spelling), X, Y)
    renamed = report(Named(1e10, cc.RBF(0.01), spelling, OTHER), X, Y)
    assert (renamed.verdict, renamed.floor) == (usual.verdict, usual.floor)
    # The last bit of K moves α′Kα by about ε (Σ α)², with Σ α near the objective.
    assert renamed.floor > 1e-8
    order = np.random.default_rng(0).permutation(60)
    reordered = report(Named(1e10, cc.RBF(0.01), spelling, OTHER), X[order], Y[order])
    assert 0.2 < reordered.floor / usual.floor < 5


def test_far_rows_are_centred_under_any_names():
    rows = np.round(X * 1024) / 1024
    form = Named(1.0, cc.Linear(), "hinge", OTHER)
    near, far = report(form, rows, Y), report(form, rows + 2.0**36, Y)
    assert far.certified
    assert far.primal == pytest.approx(near.primal, rel=1e-9)


def test_a_sum_of_logarithms_may_have_the_optimum_zero():
    class Logs(cc.Formulation):
        def state(self, data):
            w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
            margins = cp.multiply(data.y, data.X @ w + b)
            return cc.Program(cp.Maximize(cp.sum(cp.log(margins))), total=cp.sum(margins) == 4)

    # By the inequality of the means, every margin is 1.
    rows, labels = [[1], [1], [5], [5]], [0, 0, 1, 1]
    solution = Logs().solve(rows, labels)
    assert [solution.objective, *solution.w, solution.b] == pytest.approx([0, 0.5, -1.5], abs=1e-9)
    assert "gap" in Logs().check(rows, labels, w=[0.5], b=-1.4999).failed
