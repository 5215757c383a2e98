"""A user's function as the solver: it proposes, and the certificate decides."""

import numpy as np
import pytest

import cvxclass as cc

X, y = [[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0]], [-1, -1, 1, -1, 1, 1]


def half_way(problem):
    return problem.upper / 2


def test_a_poor_proposal_is_judged_as_it_is_and_finished_exactly():
    raw = cc.WolfeDual().solve(X, y, solver=half_way, finish=False)
    assert (raw.solver, raw.alpha.tolist(), raw.kkt().ok) == ("half_way", [0.5] * 6, False)
    finished = cc.WolfeDual().solve(X, y, solver=half_way)
    assert finished.objective == pytest.approx(372 / 121, rel=1e-12)
    assert finished.kkt().stages == ("half_way", "exact finish: moved 3 of 6 rows")


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        cc.WolfeDual().solve(X, y, solver=lambda problem: np.full(6, np.nan))
    for form in (cc.RKHS(loss="squared"), cc.L1SVM()):
        with pytest.raises(ValueError, match="function as solver"):
            form.solve(X, y, solver=half_way)
