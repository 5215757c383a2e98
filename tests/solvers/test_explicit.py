"""The augmented Lagrangian solver, against Clarabel and the optimality conditions."""

import numpy as np
import pytest
from model.composites import by_clarabel, composite, sample
from model.spellings import MANY_CLASSES, MODELS
from solvers.optimality import first_candidate, residuals

ONE_SCORE = [name for name in MODELS if name not in MANY_CLASSES]


@pytest.mark.parametrize("name", ONE_SCORE)
def test_each_model_reaches_clarabels_optimum(name):
    problem = composite(name, *sample(name))
    objective, error = residuals(problem, first_candidate(problem))
    assert error < 1e-11
    assert np.isclose(objective, by_clarabel(problem)[0], rtol=1e-7, atol=1e-9)
