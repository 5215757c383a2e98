"""Proof that the judges of the further families, and of saved files, can say no."""

import signal
from dataclasses import replace

import numpy as np
import pytest

if np.finfo(np.longdouble).eps > 1e-18 or not hasattr(signal, "SIGPROF"):
    pytest.skip("needs an extended long double and a processor timer", allow_module_level=True)

import stress_trials as trials
from stress_cases import FURTHER, Case, family_of
from stress_judge import Fault
from stress_saving import judge_loaded

import cvxclass as cc

X = np.random.default_rng(0).normal(size=(8, 2)) + np.arange(8)[:, None] % 2 * 1.5
Y, MOVED = np.arange(8) % 2, X + 1e-3 * np.random.default_rng(1).normal(size=(8, 2))
RBF = {"name": "rbf", "gamma": 0.5}
EARLY, LATE = np.arange(4), np.arange(4, 8)
SEARCH = {
    "plan": {"Cs": [1.0, 10.0], "folds": [(EARLY, LATE), (LATE, EARLY)]},
    "options": {"multiclass": "ovo"},
}


def plain(family, model="", **fields):
    return Case(0, family, X, X, Y, None, model, **fields)


def verdict(case, result):
    return trials.judge_model(case, result, trials.outputs(case, result)).name


def test_the_suite_meets_every_further_family():
    assert {family_of(seed)[0] for seed in range(600)} >= FURTHER.keys()


@pytest.mark.parametrize(
    "case",
    [
        plain("SVCCV", **SEARCH),
        plain("path", options={"C_min": 0.0}),
        plain("leave_one_out", "dual", kernel=RBF),
        plain("leave_one_out", "RKHS squared", kernel=RBF),
        plain("leave_one_out", "LDA", options={"priors": None}),
        plain("Fisher", "kernel", kernel=RBF),
        plain("Fisher", "neighbours", options={"n_neighbors": 2}),
        plain("Fisher", "kernel, cost", kernel=RBF, options={"cost": [[0, 1], [5, 0]]}),
        plain("ZeroOneSVM", C=10.0),
    ],
    ids=lambda case: f"{case.family} {case.model}",
)
def test_the_judge_refuses_the_answer_for_other_rows(case):
    assert verdict(case, trials.fit(case)) == "certified"
    other = trials.fit(replace(case, X=MOVED))
    if case.family == "Fisher":
        report = other.kkt()
        other.kkt = lambda *_: report
    with pytest.raises(Fault):
        verdict(case, other)


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda values, predicted: (values + 1e-4, predicted), "fold's decision values"),
        (lambda values, predicted: (values, np.zeros_like(predicted) - 1), "mean score"),
    ],
)
def test_the_judge_refuses_a_spoilt_fold(spoil, kind):
    search = trials.fit(case := plain("SVCCV", **SEARCH))
    records = search.scoring["record"].records
    records[:] = [spoil(*record) for record in records]
    with pytest.raises(Fault, match=kind):
        verdict(case, search)


def test_the_judge_refuses_a_path_without_its_breakpoints():
    path = trials.fit(case := plain("path", C=10.0, options={"C_min": 0.0}))
    path._knots = [path._knots[0], path._knots[-1]]
    path._costs = path._costs[[0, -1]]
    with pytest.raises(Fault, match="dual value"):
        verdict(case, path)


@pytest.mark.parametrize(
    ("column", "kind"), [("predicted", "left-out prediction"), ("certain", "false doubt")]
)
def test_the_judge_refuses_spoilt_outcomes_of_left_out_rows(column, kind):
    report = trials.fit(case := plain("leave_one_out", "dual", kernel=RBF, C=10.0))
    columns = dict(report.columns)
    columns[column] = (columns[column] == 0).astype(columns[column].dtype)
    wrong = columns["error"] = columns["predicted"] != Y
    interval = (wrong & columns["certain"]).sum(), (wrong | ~columns["certain"]).sum()
    with pytest.raises(Fault, match=kind):
        verdict(case, replace(report, columns=columns, errors=wrong.sum(), interval=interval))


def test_the_judge_refuses_a_feasible_point_that_counts_too_many_errors():
    case = plain("ZeroOneSVM", C=10.0)
    with pytest.warns(UserWarning, match="max_iter"):
        early = cc.ZeroOneSVM(10.0).solve(X, Y, max_iter=1)
    with pytest.raises(Fault, match="0/1 optimum"):
        verdict(case, replace(early, report=trials.fit(case).report))


@pytest.mark.parametrize(
    "case",
    [
        plain("SVCCV", **SEARCH),
        plain("path"),
        plain("leave_one_out", "dual"),
        plain("leave_one_out", "RKHS squared"),
        plain("ZeroOneSVM"),
    ],
    ids=lambda case: f"{case.family} {case.model}",
)
def test_a_refusal_of_an_easy_problem_is_giving_up(case):
    assert trials.judge_refusal(case, cc.NotCertified("")).name == "gave up"


def test_the_judge_refuses_a_file_that_differs_or_fails_its_audit():
    case, form = plain("form"), cc.WolfeDual(1.0)
    solution = form.solve(X, Y)
    judge_loaded(case, solution, solution)
    with pytest.raises(Fault, match="differs"):
        judge_loaded(case, solution, form.solve(MOVED, Y))
    rough = form.solve(X, Y, solver="SCS", finish=False)
    with pytest.raises(Fault, match="audit"):
        judge_loaded(case, rough, rough)
