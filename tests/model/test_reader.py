"""Every spelling of a model reads as a composite with the stated optimum and multipliers."""

import numpy as np
import pytest
from model.composites import by_clarabel, recognised, sample
from model.spellings import MANY_CLASSES, MODELS, WITH_KERNELS

import cvxclass as cc
from cvxclass.model.faithfulness import faithfulness

SPELLINGS = [(name, k) for name, states in MODELS.items() for k in range(len(states))]
CASES = [(*case, None) for case in SPELLINGS]
CASES += [(*case, cc.RBF(0.3)) for case in SPELLINGS if case[0] in WITH_KERNELS + MANY_CLASSES]


@pytest.mark.parametrize(("name", "spelling", "kernel"), CASES)
def test_a_spelling_reads_as_a_composite_with_the_same_optimum(name, spelling, kernel):
    X, y, weight = sample(name, n=24)
    found = recognised(name, X, y, weight, spelling, kernel)
    assert found.obstacle is None
    form, data = found.form, found.data
    optimum, candidate = by_clarabel(form.composite)

    stated = MODELS[name][0](type(data)(data.samples, data.rows, data.labels, data.classes))
    expected = stated.problem.solve(solver="CLARABEL")
    assert abs(optimum) == pytest.approx(abs(expected), rel=1e-6)

    F = form.composite.scores(candidate.z)
    checks = faithfulness(form, found.program, candidate, F, form.point(candidate, F))
    assert checks.reading < 1e-9
    assert max(checks.objective, checks.lagrangian) < 1e-6
    assert all(np.max(violation) < 1e-5 for violation in checks.constraints.values())
