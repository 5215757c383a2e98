"""The native search for the 0/1 cost."""

import cvxpy as cp
import numpy as np
import pytest

import cvxclass as cc
from cvxclass.solvers import kept_rows


def overlapping(n, d, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + y[:, None], y


@pytest.mark.parametrize(("C", "fit_intercept"), [(0.5, True), (20, True), (3, False)])
def test_scip_finds_the_same_optimum(C, fit_intercept):
    pytest.importorskip("pyscipopt")
    form, data = cc.ZeroOneSVM(C, fit_intercept=fit_intercept), overlapping(14, 2)
    ours, theirs = form.solve(*data), form.solve(*data, solver="SCIP")
    assert (ours.solver, theirs.solver) == ("native", "SCIP")
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e8)])
def test_units_and_offsets_change_no_error(unit, offset):
    X, y = overlapping(20, 3)
    plain, far = (
        cc.ZeroOneSVM(5).solve(X, y),
        cc.ZeroOneSVM(5 / unit**2).solve(X * unit + offset, y),
    )
    assert far["z"].tolist() == plain["z"].tolist()
    assert far.objective * unit**2 == pytest.approx(plain.objective, rel=1e-6)


def test_factorisations_that_are_made_again_give_the_same_optimum(monkeypatch):
    form, data = cc.ZeroOneSVM(2, cc.RBF(1.0)), overlapping(12, 2)
    expected = form.solve(*data).objective
    monkeypatch.setattr(kept_rows, "MAX_HELD", 0)
    assert form.solve(*data).objective == pytest.approx(expected, rel=1e-9)


def test_a_subclass_with_another_statement_is_solved_as_stated():
    pytest.importorskip("pyscipopt")

    class Short(cc.ZeroOneSVM):
        def state(self, data):
            program = super().state(data)
            short = cp.abs(program.variables["w"]) <= 0.5
            return cc.Program(program.objective, **program.constraints, short=short)

    # The margin needs w = 1, so one of the two rows is given up.
    solution = Short(10).solve([[-1], [1]], [-1, 1])
    assert (solution.solver, solution.objective) == ("SCIP", pytest.approx(10))


def test_scip_keeps_the_optimum_of_tied_rows():
    pytest.importorskip("pyscipopt")
    X = np.c_[[-1, 0, 1, 1, 3, 0, 1, -1, 1, 0, 1, 0, 1], [1, 3, 0, 2, -1, 1, 2, 0, 1, -1, 1, 0, 0]]
    y, weight = [0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1, 0, 1], [1, 1, 1, 1, 1, 1, 2, 2, 1, 1, 2, 2, 2]
    ours, theirs = (cc.ZeroOneSVM().solve(X, y, weight, solver=name) for name in (None, "SCIP"))
    assert theirs.objective == pytest.approx(ours.objective, rel=1e-6)
