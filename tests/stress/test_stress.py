"""A sample of the stress run, and proof that its judges can say no."""

import signal

import numpy as np
import pytest

if np.finfo(np.longdouble).eps > 1e-18 or not hasattr(signal, "SIGPROF"):
    pytest.skip("needs an extended long double and a processor timer", allow_module_level=True)

import stress_judge as judge
import stress_reference as reference
import stress_trials as trials
from stress_cases import Case, make_case

import cvxclass as cc
from cvxclass.engine.formulated import read_data
from cvxclass.verify.svm import beyond_float64

X = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])
Y = np.array([-1, -1, 1, -1, 1, 1.0])
ROWS, ONES = np.arange(6), np.ones(6)
#: Seeds that once showed a fault.
REGRESSIONS = [
    705142,
    707836,
    601194,
    605378,
    607560,
    608154,
    1012,
    1589,
    1888,
    2090,
    12024,
    12743,
    15590,
]
#: Likewise for a path (two lines), a search, leave-one-out, kernel Fisher and the 0/1 cost.
REGRESSIONS += [444, 519, 2089, 2356, 3983, 4025, 4215, 7586, 35076, 49190, 65447, 68713]
REGRESSIONS += [28984, 91084, 105644, 111144]
REGRESSIONS += [3878, 11343]
REGRESSIONS += [2015, 101327, 108009, 313313]
REGRESSIONS += [54888, 80413, 105742, 107728, 151224]
REGRESSIONS += [93129, 93266, 92262, 2000507, 2000870, 2003378]
REGRESSIONS += [3001271, 3002156, 3002163, 3002313, 3002995, 3003246]
REGRESSIONS += [1362, 2014, 2063, 337482, 3006608, 117404, 2002240, 4206917, 5005008, 4222899]
REGRESSIONS += [4226662, 4227899, 5106671, 5202956, 6008398, 608135, 807338, 7019295]
REGRESSIONS += [7014764, 7023816, 7024246, 6007053, 9000387, 9005765]


def plain(family="form", model="dual", values=X, y=Y, **fields):
    return Case(0, family, values, values, y, None, model, **fields)


@pytest.mark.parametrize("seeds", [REGRESSIONS, *np.arange(600).reshape(6, -1).tolist()])
def test_no_case_breaks_a_promise(seeds):
    outcomes = {seed: trials.trial(make_case(seed)) for seed in seeds}
    assert not {seed: found for seed, found in outcomes.items() if found.name in trials.FAILURES}


def known_answer(**changes):
    alpha, w = np.array([8, 67, 121, 121, 75, 0]) / 121, np.array([6, -2]) / 11
    answer = {"alpha": alpha, "w": w, "b": -1.0, "objective": 372 / 121} | changes
    derived = {"c": Y * answer["alpha"], "f": X @ answer["w"] + answer["b"]}
    return derived | {"floor": 1e-15, "margin_floor": 1e-15} | answer


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"b": -1 + 1e-7}, "margin"),
        ({"b": -1 + 8e-9}, "gap"),
        ({"alpha": np.array([8, 67, 121, 121, 75, 1]) / 121}, "slackness"),
        ({"alpha": np.array([9, 66, 121, 121, 75, 0]) / 121}, "gap"),
        ({"alpha": np.array([8, 67, 122, 121, 75, 0]) / 121}, "outside box"),
        ({"objective": 372 / 121 + 1e-7}, "objective"),
        ({"f": X @ [6, -2] / 11 - 1 + 1e-10 * (ROWS == 0)}, "decision function"),
    ],
)
def test_the_judge_refuses_a_spoilt_answer(changes, kind):
    problem = (judge.Geometry(plain(), ONES), ROWS, Y, ONES, True)
    judge.judge_svm(*problem, known_answer())
    with pytest.raises(judge.Fault, match=kind):
        judge.judge_svm(*problem, known_answer(**changes))


def test_the_judge_refuses_false_witnesses():
    case = plain(C=np.inf)
    with pytest.raises(cc.NotSeparable) as refusal:
        trials.fit(case)
    assert trials.judge_refusal(case, refusal.value).name == "NotSeparable"
    with pytest.raises(judge.Fault, match="overlap"):
        trials.judge_refusal(case, cc.NotSeparable("", ONES / 3))
    with pytest.raises(judge.Fault, match="indefinite"):
        trials.judge_refusal(case, cc.IndefiniteKernel("", np.eye(6)[0]))


@pytest.mark.parametrize("offset", [10, 1e2, 1e3, 1e4])
def test_a_kernel_whose_constant_cancels_is_still_conditionally_definite(offset):
    """x·z − 1 is the linear kernel wherever Σ c = 0, however little of it is left."""
    rows = np.random.default_rng(0).normal(size=(30, 5)) + offset
    rows /= np.linalg.norm(rows, axis=1)[:, None]
    kernel = {"name": "poly", "degree": 1, "gamma": 1.0, "coef0": -1.0}
    case = plain(values=rows, y=(-1.0) ** np.arange(30), kernel=kernel)
    assert trials.trial(case).name == "certified"


def test_giving_up_is_told_from_the_end_of_float64():
    assert trials.judge_refusal(plain(), cc.NotCertified("")).name == "gave up"
    kernel, signs = {"name": "rbf", "gamma": 0.001}, (-1.0) ** ROWS
    case = plain(values=ROWS[:, None] * 1.0, y=signs, kernel=kernel, C=np.inf)
    assert "runs out" in trials.judge_refusal(case, cc.NotCertified("")).name
    # With a hard margin, the multipliers sum to twice the known objective.
    share = reference.share_at_optimum(judge.Geometry(case, ONES), ROWS, signs, np.inf * ONES, True)
    assert share / judge.EPS == pytest.approx(2 * 1.336679463e14, rel=1e-8)


@pytest.mark.parametrize("C", [1e-8, 0.6, 1e10])
def test_the_reference_solves_rows_that_are_all_the_same(C):
    """K = 0 once centred, so the lighter class is at its bounds and w = 0."""
    same, kernel = np.full((6, 1), 3.0), {"name": "poly", "degree": 1, "gamma": 1.0, "coef0": 0.0}
    geometry, upper = judge.Geometry(plain(values=same, kernel=kernel), ONES), C * (ROWS + 1)
    share = reference.share_at_optimum(geometry, ROWS, Y, upper, True)
    assert share == pytest.approx((3 * judge.EPS) ** 2 * 2 * upper[Y < 0].sum(), rel=1e-9, abs=0)


@pytest.mark.parametrize("model", ["LDA", "QDA", "NearestMean", "Fisher", "PCA"])
def test_the_judge_refuses_statistics_of_other_rows(model):
    options = {"PCA": {"n_components": 2}, "Fisher": {}}.get(model, {"priors": None})
    case = plain("statistics", model, options=options)
    other = trials.fit(plain("statistics", model, X + 1e-6 * np.eye(6, 2), options=options))
    with pytest.raises(judge.Fault):
        trials.judge_model(case, other, trials.outputs(case, other))


@pytest.mark.parametrize(
    "model", ["SquaredHinge", "Logistic", "L1SVM", "RobustSVM", "CrammerSinger"]
)
def test_the_judge_refuses_a_variant_at_another_cost(model):
    other = trials.fit(plain("variant", model, C=0.1))
    with pytest.raises(judge.Fault, match="gap"):
        trials.judge_model(plain("variant", model), other, ONES)


def test_a_dual_value_proves_the_end_of_float64_only_where_the_floor_agrees():
    line, signs = ROWS[:, None] * 1.0, (-1.0) ** ROWS
    proofs = []
    for gamma in np.geomspace(1e-3, 1, 13):
        form = cc.WolfeDual(np.inf, cc.RBF(gamma))
        report = form.solve(line, signs, tol=0.9).kkt()
        proofs.append(beyond_float64(form.problem_on(read_data(form, line, signs)), report.dual))
        assert report.floor > 1e-6 or not proofs[-1]
    assert proofs[0]
    assert not proofs[-1]
