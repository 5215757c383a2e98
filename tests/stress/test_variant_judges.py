"""The judges of the variants can say no."""

import dataclasses

import numpy as np
import pytest
from stress_cases import make_case
from stress_judge import Fault
from test_stress import X, plain, trials

import cvxclass as cc

APART = np.array([-1, -1, -1, 1, 1, 1.0])


def judged(case, solution):
    return trials.judge_model(case, solution, solution.decision_function(X))


@pytest.mark.parametrize("model", ["MaxMargin", "NuSVM", "L1SVM", "RobustSVM", "Logistic"])
@pytest.mark.parametrize("multiple", [0, 0.5])
def test_wrong_multipliers_are_refused(model, multiple):
    case = plain("variant", model, y=APART)
    solution = trials.fit(case)
    assert judged(case, solution).name == "certified"
    values = {**solution.values, "alpha": multiple * np.roll(solution.alpha, 1)}
    with pytest.raises(Fault, match="gap"):
        judged(case, dataclasses.replace(solution, values=values))


@pytest.mark.parametrize("model", ["MaxMargin", "NearestPoints"])
def test_an_optimum_of_zero_excuses_neither_an_objective_nor_a_refusal(model):
    case = plain("variant", model)
    solution = trials.fit(case)
    with pytest.raises(Fault, match="objective"):
        judged(case, dataclasses.replace(solution, objective=1e-3))
    assert trials.judge_refusal(case, cc.NotCertified("", solution)).name == "gave up"


@pytest.mark.parametrize("seed", [19992, 129544, 219877, 305647, 559618])
def test_a_case_that_once_showed_a_fault(seed):
    assert trials.trial(make_case(seed)).name not in trials.FAILURES


@pytest.mark.parametrize(
    ("seed", "optimum"),
    [(117404, 4.100769951244e-05), (164135, 0.093399642822), (206294, 213487649661.428)],
)
def test_an_extreme_case_is_refused_or_reaches_the_optimum_found_in_150_digits(seed, optimum):
    try:
        report = trials.fit(make_case(seed)).report
    except cc.NotCertified as refusal:
        report = refusal.solution.report
    assert not report.ok or report.primal == pytest.approx(optimum, rel=1e-7, abs=0)


def test_nearly_parallel_columns_hide_no_better_point_from_clarabel():
    case = make_case(206294)
    with pytest.raises(cc.NotCertified):
        cc.L1SVM(case.C, fit_intercept=False).solve(case.X, case.y, case.weight, solver="CLARABEL")
