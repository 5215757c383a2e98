"""Random tiny problems, full of ties, against the exact solver. CVXCLASS_LONG=1 runs many more."""

import os
from fractions import Fraction

import numpy as np
import pytest
from bank import INF, OVERLAPPING, SEPARABLE, SOLVERS, X, forms, on_C_scale
from numpy.testing import assert_allclose
from rational_svm import solve_exactly

import cvxclass as cc

SEEDS = range(400 if os.environ.get("CVXCLASS_LONG") else 24)


def test_the_exact_solver_knows_the_worked_answers():
    overlapping = solve_exactly(X, OVERLAPPING, 1)
    assert overlapping.objective == Fraction(372, 121)
    assert list(121 * overlapping.alpha) == [8, 67, 121, 121, 75, 0]
    assert overlapping.b_interval == (-1, -1)
    assert solve_exactly(X, SEPARABLE, INF).objective == Fraction(2, 5)
    assert solve_exactly(X, OVERLAPPING, INF) is None


def random_problem(rng):
    n, d = rng.integers(3, 8), rng.integers(1, 4)
    y = rng.permutation(np.r_[-1, 1, rng.choice([-1, 1], n - 2)])
    rows = rng.integers(-3, 4, (n, d)).astype(float)
    return rows, y, rng.choice([1 / 1024, 1 / 8, 1, 5, 1e4, INF]), bool(rng.random() < 0.75)


def variants(rng, rows, y, C, fit_intercept):
    """Changes that keep f: the rows, where each came from, C and the objective's factor."""
    same, order = np.arange(len(y)), rng.permutation(len(y))
    yield rows, same, C, 1
    yield rows[order], order, C, 1
    yield rows[np.r_[same, order]], np.r_[same, order], C / 2, 1
    unit = rng.choice([2.0**-20, 2.0**-7, 1e3, 1e6])
    yield rows * unit, same, C / unit**2, unit**-2
    if fit_intercept:
        yield rows + rng.choice([-7, 1e4, -1e8], rows.shape[1]), same, C, 1


def assert_matches(solution, rows, exact, origin=slice(None), factor=1):
    low, high = exact.b_interval
    assert on_C_scale(solution) == pytest.approx(factor * float(exact.objective), rel=1e-8, abs=0)
    expected = (exact.f + (low + high) / 2).astype(float)[origin]
    assert_allclose(solution.decision_function(rows), expected, rtol=1e-7, atol=1e-7)
    if solution.formulation.fit_intercept:
        assert np.diff(solution.b_interval)[0] == pytest.approx(float(high - low), abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_shifts_units_order_and_repeats(seed):
    rng = np.random.default_rng(seed)
    rows, y, C, fit_intercept = random_problem(rng)
    exact = solve_exactly(rows, y, C, None, fit_intercept)
    for k, (moved, origin, cost, factor) in enumerate(variants(rng, rows, y, C, fit_intercept)):
        for j, form in enumerate(forms(cost, None, fit_intercept).values()):
            solver = SOLVERS[(seed + k + j) % len(SOLVERS)]
            if exact is None:
                with pytest.raises(cc.NotSeparable):
                    form.solve(moved, y[origin], solver=solver)
            else:
                solution = form.solve(moved, y[origin], solver=solver)
                assert_matches(solution, moved, exact, origin, factor)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_weight_acts_like_repeating_the_row(seed):
    rng = np.random.default_rng(1000 + seed)
    rows, y, C, fit_intercept = random_problem(rng)
    C, degree = min(C, 100), [None, 2][seed % 2]
    weight = rng.integers(0, 4, len(y))
    weight[[y.argmin(), y.argmax()]] += 1
    origin = np.repeat(np.arange(len(y)), weight)
    kept = weight > 0
    exact = solve_exactly(rows[kept], y[kept], C, weight[kept], fit_intercept, degree)
    kernel = degree and cc.Polynomial(degree)
    for j, form in enumerate(forms(C, kernel, fit_intercept).values()):
        solver = SOLVERS[(seed // 2 + j) % len(SOLVERS)]
        weighted = form.solve(rows, y, weight, solver=solver)
        repeated = form.solve(rows[origin], y[origin], solver=solver)
        assert_matches(weighted, rows[kept], exact)
        assert_matches(repeated, rows[kept], exact)
        assert weighted.objective == pytest.approx(repeated.objective, rel=1e-8)
        assert not weighted.alpha[~kept].any()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_known_only_by_its_values(seed):
    rows, y, C, fit_intercept = random_problem(np.random.default_rng(2000 + seed))
    C, gram = min(C, 100), (rows @ rows.T + 1) ** 2
    exact = solve_exactly(rows, y, C, None, fit_intercept, degree=2)
    for j, form in enumerate(forms(C, cc.Precomputed(), fit_intercept).values()):
        assert_matches(form.solve(gram, y, solver=SOLVERS[(seed + j) % len(SOLVERS)]), gram, exact)
