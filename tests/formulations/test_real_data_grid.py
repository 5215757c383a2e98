"""Every form through CVXPY on real data. CVXCLASS_LONG=1 runs the whole grid, not a tenth of it."""

import os
from itertools import product

import numpy as np
import pytest
from bank import SOLVERS, forms, on_C_scale
from reference_data import load, shuffled_part
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cvxclass as cc

LONG = bool(os.environ.get("CVXCLASS_LONG"))
SETS = ["heart_scale", "sonar", "ionosphere", "colon", "spam"]
COSTS = [1e-3, 1e-2, 0.1, 1, 10, 100, 1e3]
GRID = list(product(SETS, ["raw", "standardised"], ["linear", "rbf"], COSTS))
# A stride that shares no factor with the grid's sides visits every set, scaling, kernel and C.
PART = [case for case in GRID[::9] if (case[0], case[2]) != ("spam", "rbf")]
PART += [("spam", "raw", "linear", 1e3), ("ionosphere", "raw", "rbf", 1e3)]


@pytest.mark.parametrize(("name", "scaling", "kernel", "C"), GRID if LONG else sorted(set(PART)))
def test_every_form_is_certified_through_cvxpy_and_all_agree(name, scaling, kernel, C):
    X, y = load(name)
    X, y = shuffled_part(X, y, 1000) if name == "spam" else (X, y)
    X = StandardScaler().fit_transform(X) if scaling == "standardised" else X
    kernel = cc.RBF(1 / (X.shape[1] * X.var())) if kernel == "rbf" else None
    primal, *others = (form.solve(X, y, solver="CLARABEL") for form in forms(C, kernel).values())
    assert primal.kkt().ok
    for other in others:
        assert other.kkt().ok
        floor = primal.kkt().margin_floor + other.kkt().margin_floor
        apart = np.abs(primal.decision_function(X) - other.decision_function(X)).max()
        assert apart <= max(1e-6, floor)
        comparison = cc.compare(primal, other)
        assert comparison.ok
        assert comparison.independent
        # The finish could reach the optimum from anywhere, so this is what shows that CVXPY did.
        assert comparison.before_finish["objective"] < 1e-3


@pytest.mark.skipif(not LONG, reason="set CVXCLASS_LONG=1")
def test_features_that_depend_on_each_other_do_not_stop_clarabel():
    X, y = load("mnist5k")
    X, y = X[(y == 3) | (y == 8)], y[(y == 3) | (y == 8)]
    report = cc.check_equivalence(X, y, lam=1 / 2000)
    assert (report.ok, report.independent) == (True, True)


@pytest.mark.parametrize("solver", SOLVERS)
def test_heart_scale_gives_the_published_figures(solver):
    X, y = load("heart_scale")
    peer = SVC(C=1, gamma=1 / 13, tol=1e-10).fit(X, y)
    for form in forms(1, cc.RBF(1 / 13)).values():
        solution = form.solve(X, y, solver=solver)
        assert on_C_scale(solution) == pytest.approx(100.87729, abs=5e-6)
        assert len(solution.support) == 132
        assert solution.kkt().counts["bounded"] == np.count_nonzero(solution.alpha == 1) == 107
        assert (solution.predict(X) == y).sum() == 234
        assert solution.support.tolist() == sorted(peer.support_)
        np.testing.assert_allclose(
            solution.decision_function(X), peer.decision_function(X), atol=1e-5
        )
