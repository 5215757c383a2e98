"""Statements with no entries in a constraint, with very many norms, or that keep part of X."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from model.composites import sample

import cvxclass as cc
from cvxclass.engine.formulated import read_data
from cvxclass.engine.statement import Statement
from cvxclass.model import translation
from cvxclass.model.functions import Cones

X, Y, _ = sample("hinge", n=20, d=10)


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.1)], ids=repr)
def test_constraints_on_a_group_that_has_no_rows_change_nothing(kernel):
    def scores(v, data):
        return (data.X @ v["w"] + v["b"])[data.side == 1]

    plain = cc.SquaredHinge(0.1, kernel)
    form = plain.subject_to(
        above=lambda v, data: scores(v, data) >= 1, on=lambda v, data: scores(v, data) == 1
    )
    found, expected = form.solve(X, Y, side=0 * Y, solver="native"), plain.solve(X, Y)
    assert found.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-6)
    assert found["above"].shape == found["on"].shape == (0,)
    assert found.derivative("C")["b"] == pytest.approx(expected.derivative("C")["b"], rel=1e-5)


class GroupLasso(cc.Formulation):
    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        norms = sum(cp.norm(w[j : j + 2]) for j in range(0, data.d, 2))
        loss = cp.sum(cp.logistic(-cp.multiply(data.y, data.X @ w + b)))
        return cc.Program(cp.Minimize(norms + loss))


def test_many_norms_are_joined_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(translation, "MOST_JOINED", 2)
    form = GroupLasso()
    terms = Statement(form, read_data(form, X, Y)).recognised.form.composite.terms
    assert [len(t.function.starts) for t in terms if isinstance(t.function, Cones)] == [1, 2, 2]
    native, stated = (form.solve(X, Y, solver=solver) for solver in ("native", "CLARABEL"))
    assert native.objective == pytest.approx(stated.objective, rel=1e-8)


@dataclass
class Keeping(cc.SquaredHinge):
    first: object = None

    def state(self, data):
        self.first = data.X[0]
        return super().state(data)


def test_a_kept_slice_of_the_rows_is_pickled_as_a_plain_array():
    kept = pickle.loads(pickle.dumps(Keeping().solve(X, Y))).formulation.first
    assert type(kept) is np.ndarray
    assert kept.tolist() == X[0].tolist()
