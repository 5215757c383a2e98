"""Limits, interrupts and warnings, whichever solver runs."""

import io
import sys
import warnings

import cvxpy as cp
import osqp
import pyscipopt
import pytest
import scs
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS
from sklearn.svm import LinearSVC
from stated_problems import OVERLAPPING, PosHinge, Stated, X, blobs

import cvxclass as cc

FORMS = [cc.SoftMarginPrimal(), PosHinge()]
OPTIMUM = cc.SoftMarginPrimal().solve(X, OVERLAPPING).objective


@pytest.mark.parametrize("solver", [None, "CLARABEL", "OSQP", "SCS", "HIGHS", "SCIP"])
@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_limits_that_are_never_reached_change_nothing(form, solver):
    solution = form.solve(X, OVERLAPPING, solver=solver, max_iter=10**10, time_limit=60)
    assert solution.objective == pytest.approx(OPTIMUM)


@pytest.mark.parametrize("max_iter", [10**10, 10**30])
def test_huge_limits_for_the_native_solvers_and_branch_and_bound(max_iter):
    limits = {"max_iter": max_iter, "time_limit": 1e30}
    for form in (cc.SoftMarginPrimal(), cc.SoftMarginPrimal(kernel=cc.RBF(1.0))):
        assert form.solve(*blobs(), solver="native", **limits).report.ok
    assert cc.ZeroOneSVM().solve(X, OVERLAPPING, solver="SCIP", **limits).report.ok


def test_scip_stops_once_its_gap_is_within_the_certificates(monkeypatch):
    gaps = []

    class Model(pyscipopt.Model):
        def optimize(self):
            gaps.append(self.getParam("limits/gap"))
            super().optimize()

    monkeypatch.setattr(pyscipopt.scip, "Model", Model)
    assert cc.ZeroOneSVM().solve(X, OVERLAPPING, solver="SCIP", tol=1e-8).report.ok
    assert 0 < gaps[0] < 1e-8


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_ctrl_c_inside_scs_is_an_interrupt(form, monkeypatch):
    real, calls = scs.solve, []

    def interrupted(*args, **options):
        calls.append(answer := real(*args, **options))
        answer["info"]["status_val"] = scs.SIGINT
        return answer

    monkeypatch.setattr(scs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        form.solve(X, OVERLAPPING, solver="SCS")
    assert len(calls) == 1


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_ctrl_c_inside_osqp_is_an_interrupt(form, monkeypatch):
    real = osqp.OSQP.solve

    def interrupted(*args, **options):
        answer = real(*args, **options)
        answer.info.status = "interrupted"
        return answer

    monkeypatch.setattr(osqp.OSQP, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        form.solve(X, OVERLAPPING, solver="OSQP")


@pytest.mark.parametrize("form", [*FORMS, cc.ZeroOneSVM()], ids=repr)
def test_ctrl_c_inside_scip_is_an_interrupt(form, monkeypatch):
    class Interrupter(pyscipopt.Eventhdlr):
        def eventinit(self):
            self.model.interruptSolve()  # What SCIP's handler of the signal does.

    class Model(pyscipopt.Model):
        def optimize(self):
            self.includeEventhdlr(Interrupter(), "interrupter", "")
            super().optimize()

    monkeypatch.setattr(pyscipopt.scip, "Model", Model)
    with pytest.raises(KeyboardInterrupt):
        form.solve(X, OVERLAPPING, solver="SCIP")


def test_an_inaccurate_answer_is_named_in_the_report_and_fails_it():
    """This is why CVXPY's warning that a solution may be inaccurate is not repeated."""
    options = {"solver": "SCS", "solver_options": {"max_iters": 10}, "finish": False}
    report = PosHinge().solve(*blobs(), **options).report
    assert "inaccurate" in report.stages[0]
    assert not report.ok


def test_a_raw_answer_outside_the_objectives_domain_fails(monkeypatch):
    """This is why NumPy may not warn while CVXPY evaluates the objective at a solver's answer."""
    real = scs.solve

    def negated(*args, **options):
        answer = real(*args, **options)
        return answer | {"x": -answer["x"]}

    monkeypatch.setattr(scs, "solve", negated)
    form = Stated(lambda _, w, b, m: cc.Program(cp.Maximize(cp.sum(cp.log(w) - w))))
    assert "atoms' domains" in form.solve(X, OVERLAPPING, solver="SCS", finish=False).report.failed


def test_cvxpys_other_warnings_reach_the_user(monkeypatch):
    real = SCS.invert

    def invert(*args):
        warnings.warn("from CVXPY", UserWarning, stacklevel=1)
        return real(*args)

    monkeypatch.setattr(SCS, "invert", invert)
    with pytest.warns(UserWarning, match="from CVXPY"):
        PosHinge().solve(X, OVERLAPPING, solver="SCS")


def test_the_audited_problem_prints_on_a_western_console(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    print(cc.audit(LinearSVC().fit(X, OVERLAPPING), X, OVERLAPPING).problem, flush=True)
    assert b"^2" in console.buffer.getvalue()
