"""The CVXPY statements are the problems that are solved, and can be read, solved and switched."""

import inspect
import textwrap
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from bank import ALPHA_OVERLAPPING, INF, OVERLAPPING, SEPARABLE, W_OVERLAPPING, X, forms, on_C_scale
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import cvxclass as cc

RNG = np.random.default_rng(0)
Y = np.repeat([-1, 1], 15)
ROWS, WEIGHT = RNG.normal(size=(30, 3)) + 0.6 * Y[:, None], RNG.integers(1, 4, 30)
APART = ROWS + 3 * Y[:, None]
KERNELS = {"linear": None, "polynomial": cc.Polynomial(2), "rbf": cc.RBF(0.5)}


def faults_against_statement(solution):
    """What is wrong with a solution as an answer to the problem that CVXPY was given."""
    problem, faults = solution.problem, []
    if max((np.max(c.violation()) for c in problem.constraints), default=0) > 1e-8:
        faults.append("infeasible")
    if problem.objective.value != pytest.approx(solution.objective, rel=1e-8):
        faults.append("value")
    if problem.solve(solver="CLARABEL") != pytest.approx(solution.objective, rel=1e-5):
        faults.append("optimum")
    return faults


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("rows", "C"), [(ROWS, 0.7), (APART, INF)], ids=["soft", "hard"])
def test_native_answers_solve_the_stated_problem(rows, C, kernel, fit_intercept):
    squared = cc.RKHS(0.03, "squared", KERNELS[kernel], fit_intercept)
    for form in [*forms(C, KERNELS[kernel], fit_intercept).values(), squared]:
        assert faults_against_statement(form.solve(rows, Y, WEIGHT, solver="native")) == []


MUTATIONS = [
    (cc.HardMarginPrimal(), "sum_squares(w) / 2", "sum_squares(w) / 2.1"),
    (cc.HardMarginPrimal(), ">= 1", ">= 0.99"),
    (cc.SoftMarginPrimal(), "sum_squares(w) / 2", "sum_squares(w)"),
    (cc.SoftMarginPrimal(), "self.C * data.weight", "1.01 * self.C * data.weight"),
    (cc.SoftMarginPrimal(), ">= 1 - xi", ">= 1.01 - xi"),
    (cc.SoftMarginPrimal(), "xi >= 0", "xi >= -0.01"),
    (cc.WolfeDual(), "norm_squared / 2", "norm_squared / 2.1"),
    (cc.WolfeDual(), "alpha == 0", "alpha == 0.01"),
    (cc.WolfeDual(), "<= self.C * data.weight", "<= 1.01 * self.C * data.weight"),
    (cc.WolfeDual(kernel=cc.RBF()), "data.K", "1.01 * data.K"),
    (cc.RKHS(), "xi + self.lam", "xi + 2 * self.lam"),
    (cc.RKHS(), "data.weight.sum()", "data.n"),
    (cc.RKHS(loss="squared"), "share**0.5", "share"),
]


def mutate(monkeypatch, form, old, new):
    """Change one coefficient in a built-in statement, as a slip in the library would."""
    source = textwrap.dedent(inspect.getsource(type(form).state))
    assert old in source
    names = dict(vars(inspect.getmodule(type(form))))
    exec(source.replace(old, new), names)
    monkeypatch.setattr(type(form), "state", names["state"])


@pytest.mark.parametrize(("form", "old", "new"), MUTATIONS)
def test_a_changed_coefficient_is_noticed(monkeypatch, form, old, new):
    mutate(monkeypatch, form, old, new)
    rows = APART if isinstance(form, cc.HardMarginPrimal) else ROWS
    solution = form.solve(rows, Y, WEIGHT, solver="native")
    assert solution.kkt().ok
    assert faults_against_statement(solution)


def test_the_shared_finish_does_not_pass_for_independent_evidence(monkeypatch):
    mutate(monkeypatch, cc.WolfeDual(), "norm_squared / 2", "norm_squared")
    report = cc.compare(*(form.solve(ROWS, Y) for form in (cc.SoftMarginPrimal(), cc.WolfeDual())))
    assert report.before_finish["objective"] > 1e-2
    assert not report.independent


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", forms(1))
def test_filled_in_multipliers_are_those_that_cvxpy_finds(name, kernel):
    solution = forms(0.7, KERNELS[kernel])[name].solve(ROWS, Y, WEIGHT, solver="native")
    filled, solved = solution.problem, solution.problem
    solved.solve(solver="CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    for ours, theirs in zip(filled.constraints, solved.constraints, strict=True):
        assert_allclose(ours.dual_value, theirs.dual_value, atol=1e-5)


def test_the_shared_names_map_between_the_forms():
    primal, dual, rkhs = (form.solve(X, OVERLAPPING) for form in forms(1).values())
    for name in ("alpha", "b", "xi", "w"):
        assert_allclose(primal[name], dual[name], atol=1e-12)
    assert_allclose(primal["mu"], 1 - ALPHA_OVERLAPPING, atol=1e-12)
    assert_allclose(dual["surplus"], [0, 0, 0, 0, 0, 8 / 11], atol=1e-12)
    assert_allclose(rkhs["beta"], ALPHA_OVERLAPPING / 6, atol=1e-12)
    assert rkhs.objective == pytest.approx(372 / 121 / 6)
    with pytest.raises(KeyError, match="alpha"):
        primal["gamma"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", forms(1))
def test_a_program_that_the_user_solves_is_judged_as_it_stands(name, kernel):
    form = forms(0.7, KERNELS[kernel])[name]
    program = form.program(ROWS, Y, WEIGHT)
    assert isinstance(program.problem, cp.Problem)
    assert program.problem.is_dcp()
    with pytest.raises(ValueError, match="solve"):
        program.solution()
    program.problem.solve(solver="SCS", eps=1e-2)
    rough = program.solution()
    assert (rough.solver, rough.kkt().ok) == ("SCS", False)
    program.problem.solve(solver="CLARABEL")
    close, exact = program.solution(), form.solve(ROWS, Y, WEIGHT)
    assert abs(close.kkt().gap) < 1e-6 < abs(rough.kkt().gap)
    assert cc.compare(close, exact, tol=1e-2).ok


def test_a_program_that_the_user_solves_exactly_is_certified():
    program = cc.SoftMarginPrimal().program(X, OVERLAPPING)
    program.problem.solve(solver="OSQP", eps_abs=1e-12, eps_rel=1e-12, polishing=True)
    assert program.solution().kkt().ok


@pytest.mark.parametrize("name", forms(1))
def test_without_the_finish_the_raw_answer_is_returned_with_its_honest_report(name):
    form = forms(1)[name]
    raw = form.solve(X, OVERLAPPING, solver="CLARABEL", finish=False)
    program = form.program(X, OVERLAPPING)
    program.problem.solve(solver="CLARABEL")
    for variable, value in program.values().items():
        assert_allclose(raw[variable], value, rtol=1e-12, atol=1e-15)
    assert raw.alpha[5] != 0
    loose = {"eps_abs": 0.1, "eps_rel": 0.1, "polishing": False}
    rough = form.solve(ROWS, Y, solver="OSQP", solver_options=loose, finish=False)
    assert not rough.kkt().ok
    assert form.solve(ROWS, Y, solver="OSQP", solver_options=loose).kkt().ok


def test_without_the_finish_a_solver_that_gives_up_is_reported_not_raised():
    raw = cc.HardMarginPrimal().solve(X * 1e-6, SEPARABLE, solver="OSQP", finish=False)
    assert not raw.kkt().ok
    assert "infeasible" in raw.kkt().stages[0]
    with pytest.raises(cc.NotSeparable):
        cc.HardMarginPrimal().solve(X, OVERLAPPING, solver="OSQP", finish=False)


@pytest.mark.parametrize("solver", sorted({"SCS", "HIGHS", "PIQP"} & set(cp.installed_solvers())))
def test_any_installed_solver(solver):
    for form in forms(1).values():
        solution = form.solve(X, OVERLAPPING, solver=solver.lower())
        assert solution.solver == solver
        assert_allclose(solution.w, W_OVERLAPPING, rtol=1e-9)


@pytest.mark.parametrize("solver", [None, "CLARABEL", "OSQP"])
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}], ids=str)
@pytest.mark.parametrize("finish", [True, False])
def test_a_run_cut_short_warns_and_returns_what_it_has(solver, limit, finish):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))) as caught:
        solution = cc.WolfeDual(kernel=cc.RBF()).solve(
            ROWS, Y, solver=solver, finish=finish, **limit
        )
    assert not solution.kkt().ok
    assert caught[0].filename == __file__


def test_a_warm_start_changes_nothing_but_the_route():
    start = cc.WolfeDual(0.5).solve(ROWS, Y)
    for warm in (start, start.alpha, np.full(30, 9.0)):
        solution = cc.SoftMarginPrimal(1.0).solve(ROWS, Y, warm_start=warm)
        assert cc.compare(solution, cc.WolfeDual(1.0).solve(ROWS, Y)).ok


def test_switching_between_forms():
    kernel = cc.RBF(0.5)
    primal = cc.SoftMarginPrimal(2.0, kernel, False)
    assert primal.dual() == cc.WolfeDual(2.0, kernel, False)
    assert primal.rkhs(25) == cc.RKHS(0.01, "hinge", kernel, False)
    assert primal.dual().primal() == primal.rkhs().primal() == primal.rkhs(25).primal(25) == primal
    assert cc.HardMarginPrimal().dual() == cc.WolfeDual(INF)
    assert cc.WolfeDual(INF).primal() == cc.HardMarginPrimal()
    assert cc.lam_from_C(cc.C_from_lam(0.01, 25), 25) == pytest.approx(0.01)
    with pytest.raises(ValueError, match="hard margin has no RKHS form"):
        cc.HardMarginPrimal().rkhs()
    with pytest.raises(ValueError, match="squared loss"):
        cc.RKHS(loss="squared").primal()


def test_n_is_the_sum_of_the_weights():
    solution = cc.RKHS(0.01).dual().solve(ROWS, Y, WEIGHT)
    assert pytest.approx(1 / (0.02 * WEIGHT.sum())) == solution.formulation.C
    assert on_C_scale(cc.RKHS(0.01).solve(ROWS, Y, WEIGHT)) == pytest.approx(solution.objective)


def test_parameters_change_together_or_not_at_all():
    kernel = cc.RBF(1.0)
    form = cc.SoftMarginPrimal(1.0, kernel).set_params(C=2.0, kernel__gamma=3.0)
    assert (form.C, form.get_params()["kernel__gamma"], kernel.gamma) == (2.0, 3.0, 1.0)
    with pytest.raises(ValueError, match="gamma"):
        form.set_params(C=5.0, kernel__gamma=-1)
    assert form.C == 2.0
    with pytest.raises(ValueError, match="no parameter 'lam'"):
        form.set_params(lam=1)


def test_a_subclass_with_its_own_statement_is_not_taken_for_the_standard_problem():
    @dataclass
    class Doubled(cc.SoftMarginPrimal):
        def state(self, data):
            return cc.SoftMarginPrimal(2 * self.C).state(data)

    assert Doubled(0.5).solve(X, OVERLAPPING).objective == pytest.approx(372 / 121, rel=1e-6)
    assert Doubled(0.5).solve(X, OVERLAPPING, solver="native").objective == pytest.approx(372 / 121)
    with pytest.raises(ValueError, match="its own problem"):
        Doubled().rkhs()


def test_the_route_depends_on_size_and_kernel_alone():
    rows, y = np.zeros((1000, 5)), np.arange(1000) % 2
    assert cc.WolfeDual().route(rows, y).startswith("CLARABEL")
    assert cc.WolfeDual(kernel=cc.RBF()).route(rows, y).startswith("native")
    assert cc.WolfeDual(kernel=cc.RBF()).route(rows[:100], y[:100]).startswith("CLARABEL")


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_features_than_rows(fit_intercept):
    rows = np.random.default_rng(1).normal(size=(30, 200)) + 100
    for form in forms(1, None, fit_intercept).values():
        solution = form.solve(rows, Y, solver="CLARABEL")
        assert_allclose(
            solution.proposal.function(rows), solution.decision_function(rows), atol=1e-3
        )
        assert faults_against_statement(solution) == []
