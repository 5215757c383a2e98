"""The cases of Fisher's discriminant with a kernel, neighbours or costs."""

import numpy as np
import stress_svm as svm
from stress_judge import Outcome, require
from stress_judge_fisher import Problem
from stress_reference import runs_out

import cvxclass as cc


def fit(case):
    return cc.Fisher(kernel=svm.kernel_of(case), **case.options).fit(case.X, case.y, case.weight)


def outputs(case, model):
    return model.transform(case.X)


def judge_answer(case, model, coordinates):
    require(np.isfinite(coordinates).all(), "coordinates that are not finite")
    problem = Problem(case, svm.geometry_of(case, model), model.shrinkage_)
    kind = f"Fisher, {case.model}"
    for report in (model.kkt(), model.kkt(case.X, case.y, case.weight)):
        if not report.ok:
            spent = case.kernel["name"] != "linear" and runs_out(problem.rounding)
            name = "NotCertified, float64 runs out in the kernel values" if spent else "gave up"
            return Outcome(name, kind, f"{report.failed}, at {float(problem.rounding):.1e}")
    doubt = problem.judge(model.eigenvalues_, coordinates)
    return Outcome("certified", f"{kind}, {doubt}" if doubt else kind)


def judge_refusal(case, error):
    require(isinstance(error, cc.IndefiniteKernel), "refused a solvable problem", repr(error))
    return svm.judge_refusal(case, error)
