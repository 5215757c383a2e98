"""A solution saved, loaded and audited."""

import tempfile
from pathlib import Path

import numpy as np
from stress_judge import require

import cvxclass as cc


def round_trip(case, solution):
    own_code = solution.formulation if case.kernel["name"] == "laplace" else None
    with tempfile.TemporaryDirectory() as folder:
        cc.save(solution, path := Path(folder, "case.cvxclass"))
        judge_loaded(case, solution, cc.load(path, formulation=own_code))


def judge_loaded(case, solution, loaded):
    for method in ("decision_function", "predict"):
        before, after = (getattr(each, method)(case.X) for each in (solution, loaded))
        require(np.array_equal(before, after), "a loaded solution differs", method)
    require(loaded.objective == solution.objective, "a loaded solution differs", "objective")
    report = cc.audit(loaded, case.X, case.y, case.weight)
    require(report.ok, "a loaded solution fails its audit", report.failed)
