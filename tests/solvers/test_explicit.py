"""The augmented Lagrangian solver, against Clarabel, closed forms and the optimality conditions."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
from model.composites import by_clarabel, composite, sample
from model.spellings import MANY_CLASSES, MODELS
from scipy.special import expit
from solvers.optimality import first_candidate, residuals

from cvxclass.core import threads
from cvxclass.model.composite import Term
from cvxclass.model.functions import PLQ, Cones, LogSumExp, Maximum, Smooth
from cvxclass.model.losses import Logarithm, Logistic
from cvxclass.solvers.explicit import design_matrix, wide
from cvxclass.solvers.explicit.envelopes import ENVELOPES
from cvxclass.solvers.explicit.features import WorkingSet
from cvxclass.solvers.explicit.method import candidates
from cvxclass.solvers.options import Budget, Options

ONE_SCORE = [name for name in MODELS if name not in MANY_CLASSES]


def rows(n, d, seed=0, filled=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d)) * (random.random((n, d)) < filled)
    score = X[:, : max(d // 10, 3)].sum(axis=1)
    return X, score + score.std() / 2 * random.normal(size=n) > 0


def optimum(problem, **options):
    """The first candidate, which must satisfy the optimality conditions."""
    candidate = first_candidate(problem, **options)
    assert residuals(problem, candidate)[1] < 1e-10
    return candidate


def steps_taken(problem, start=None, **options):
    budget = Budget(options := Options(**options))
    return next(candidates(problem, options, budget, start), None), budget.iterations


def with_term(problem, g, direct, offset):
    return dataclasses.replace(problem, terms=(*problem.terms, Term(g, None, direct, offset)))


@pytest.mark.parametrize("name", ONE_SCORE)
def test_each_model_reaches_clarabels_optimum(name):
    problem = composite(name, *sample(name))
    objective, error = residuals(problem, first_candidate(problem))
    assert error < 1e-11
    assert np.isclose(objective, by_clarabel(problem)[0], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", ["pinball", "huber", "l1 logistic", "fair", "groups", "robust"])
@pytest.mark.parametrize("shape", ["screened", "sampled", "wide", "sparse", "raw"])
def test_every_shape_of_data(name, shape):
    n, d = {"sampled": (2500, 50), "wide": (30, 600), "sparse": (900, 70)}.get(shape, (1200, 6))
    X, y = rows(n, d, filled=0.05 if shape == "sparse" else 1)
    X = (X + 2) * np.logspace(-2, 3, d) if shape == "raw" else X
    optimum(composite(name, sp.csr_array(X) if shape == "sparse" else X, y))


@pytest.mark.parametrize("name", ["hinge", "logistic", "fair", "robust"])
def test_conjugate_gradients_agree_with_the_space_of_rows(name, monkeypatch):
    X, y = rows(60, 500, filled=0.03)
    problem = composite(name, sp.csr_array(X), y)
    expected = optimum(problem).z
    monkeypatch.setattr(wide, "MOST_SPARSE_ROWS", 1)
    assert np.allclose(optimum(problem).z[:500], expected[:500], rtol=0, atol=1e-9)


def test_threads_change_nothing_but_rounding(monkeypatch):
    problem = composite("huber", *rows(2500, 50))
    with threads.cores(1):
        expected = optimum(problem).z
    monkeypatch.setattr(design_matrix, "WORTH_SHARING", 1)
    with threads.cores():
        assert np.allclose(optimum(problem).z, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", ["l1", "l1 logistic", "elastic net", "l1 ball", "signs"])
@pytest.mark.parametrize("d", [30, 500])
def test_weights_are_zero_or_clear_of_it(name, d):
    w = np.abs(optimum(composite(name, *rows(80, d))).z[:d])
    assert 0 < np.count_nonzero(w) < d
    assert w[w > 0].min() > 1e-6


def test_a_whole_group_is_exactly_zero():
    X, y = rows(100, 12)
    X[:, 6:] /= 100
    w = optimum(composite("groups", X, y)).z[:12]
    assert w[:6].all()
    assert not w[6:].any()


def test_multipliers_off_the_margin_are_exactly_on_their_bounds():
    problem = composite("hinge", *rows(1200, 6))
    z, (u,), _ = optimum(problem)
    t = problem.terms[0].argument(z, problem.scores(z))
    assert (u[t > 1e-9] == 0.5).all()
    assert not u[t < -1e-9].any()


def test_least_squares_has_its_closed_form():
    X, y = rows(300, 5)
    A = np.c_[X, np.ones(300)]
    expected = np.linalg.solve(A.T @ A + np.diag([1.0] * 5 + [0]), A.T @ (2.0 * y - 1))
    assert np.allclose(optimum(composite("least squares", X, y)).z, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "g",
    [
        Maximum(np.array([1.0, 2.0])),
        LogSumExp(np.array([1.0, 2.0])),
        Cones(np.array([0, 2])),
        Smooth(np.full(6, -np.inf), np.zeros(6), np.ones(6), Logarithm()),
        PLQ(np.array([-1, 0, 2, -np.inf, 0, 0.0]), np.array([1, 3, 2, np.inf, 1, 1]), np.eye(6)[4]),
    ],
    ids=["maximum", "log-sum-exp", "cones", "logarithm from outside its domain", "mixed"],
)
def test_a_dense_term_of_each_kind(g):
    direct = np.random.default_rng(3).normal(size=(6, 9))
    problem = with_term(composite("hinge", *rows(60, 8)), g, direct, np.linspace(-1, 1, 6))
    objective = residuals(problem, optimum(problem))[0]
    assert np.isclose(objective, by_clarabel(problem)[0], rtol=1e-7)


@pytest.mark.parametrize(
    "g",
    [
        PLQ.uniform(12, -1, 2, 0.1),
        Smooth(np.zeros(12), np.ones(12), np.ones(12), Logistic()),
        Cones(np.arange(0, 12, 3)),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_an_envelopes_curvature_is_the_derivative_of_its_slope(g, seed):
    t, anchor, change = np.random.default_rng(seed).normal(size=(3, 12))
    envelope = ENVELOPES[type(g)](g, t, g.feasible(anchor), np.full(12, 2.0))
    second = envelope.curvature @ change**2
    for weight, vector in envelope.outers:
        second += weight @ np.add.reduceat(vector * change, envelope.starts) ** 2
    rise, bend = envelope.probe(change, 1e-7)
    assert np.allclose([rise / 1e-7, bend], second, rtol=1e-5)


@pytest.mark.parametrize(("name", "d"), [("hinge", 6), ("l1 logistic", 6), ("elastic net", 500)])
def test_a_warm_start_at_the_optimum_saves_most_steps(name, d):
    problem = composite(name, *rows(600 if d < 100 else 40, d))
    found, cold = steps_taken(problem)
    again, warm = steps_taken(problem, found)
    assert warm <= cold / 3
    assert np.allclose(again.z, found.z, rtol=0, atol=1e-9)


@pytest.mark.parametrize("d", [6, 500])
@pytest.mark.parametrize("limit", [{"max_iter": 3}, {"time_limit": 1e-9}])
def test_a_limit_ends_with_the_last_point(d, limit):
    problem = composite("elastic net", *rows(500, d))
    candidate, steps = steps_taken(problem, **limit)
    assert steps == limit.get("max_iter", 0)
    assert np.isfinite(residuals(problem, candidate)).all()


def test_it_gives_up_soon_on_an_infeasible_or_unbounded_problem():
    X, y = rows(500, 6)
    contrary = sp.csr_array(np.outer([1, -1], np.eye(7)[0]))
    infeasible = with_term(
        composite("hinge", X, y), PLQ.uniform(2, 0, np.inf), contrary, np.ones(2)
    )
    unbounded = composite("nu", X, np.arange(500) < 50)
    for problem in infeasible, unbounded:
        candidate, steps = steps_taken(problem)
        assert candidate is None
        assert steps < 200


def test_an_l1_ball_on_wide_rows_is_solved_on_few_features():
    X, y = rows(60, 3000)
    ball = composite("l1 ball", X, y)
    z = optimum(ball).z
    assert 0 < np.count_nonzero(z[:3000]) <= 60
    assert len(WorkingSet(ball, None).restricted().ridge) < 200


def test_a_large_smooth_problem_stops_at_a_safe_gap_and_goes_on_if_asked():
    problem, options = composite("logistic", *rows(2500, 50)), Options()
    first, *_, last = candidates(problem, options, Budget(options))
    objective, error = residuals(problem, last)
    assert error < 1e-13
    assert residuals(problem, first)[0] == pytest.approx(objective, rel=1e-12)


def test_the_compiled_logistic_agrees_with_the_table():
    t = np.array([-500, -40, -1, -1e-9, 0, 0.3, 20])
    envelope = ENVELOPES[Smooth](
        Smooth(np.zeros(7), np.ones(7), np.ones(7), Logistic()), t, 0 * t, 1
    )
    assert np.allclose(envelope.slope, expit(t), rtol=1e-13, atol=0)
    assert np.allclose(envelope.curvature, expit(t) * expit(-t), rtol=1e-13, atol=0)
