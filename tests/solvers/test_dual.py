"""The solver of composite problems with a ridge, against Clarabel and against weak duality."""

import dataclasses
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from model.composites import by_clarabel, composite, sample
from model.spellings import WITH_KERNELS

import cvxclass as cc
from cvxclass.core.arrays import frozen
from cvxclass.model.composite import Term
from cvxclass.model.functions import PLQ, Smooth
from cvxclass.model.losses import Logarithm, Power
from cvxclass.solvers.active_set import Block
from cvxclass.solvers.dual.method import candidates, refusal
from cvxclass.solvers.native.box_qp import rescaled
from cvxclass.solvers.native.pivoting import solve_by_pivots
from cvxclass.solvers.options import Budget, Options

RBF = cc.RBF(0.3)


def solved(problem, start=None, **settings):
    """The first candidate, and the iterations that it took."""
    options = Options(**settings)
    budget = Budget(options)
    assert refusal(problem) is None
    return next(candidates(problem, options, budget, start), None), budget.iterations


def certified_objective(problem, found):
    """The objective, once the candidate is shown to be feasible and within 1e-10 of its dual."""
    F, size = problem.scores(found.z), problem.shape[0]
    c, rest = problem.coefficients(found.multipliers).ravel(), found.z[size:]
    dual = problem.constant - c @ problem.space.times(c) / (2 * problem.ridge[0])
    dual -= problem.ridge[size:] @ rest**2 / 2
    balance = problem.linear[size:] + problem.ridge[size:] * rest
    for term, u in zip(problem.terms, found.multipliers, strict=True):
        assert np.array_equal(term.function.feasible(u), u)
        assert term.function.violation(term.argument(found.z, F)).max() < 1e-9
        dual += u @ term.offset - term.function.conjugate(u).sum()
        balance = balance + (0 if term.direct is None else (u @ term.direct)[size:])
    assert np.abs(balance).max(initial=0) < 1e-11 * max(np.abs(c).sum(), 1)
    objective = problem.objective(found.z, F)
    assert objective == pytest.approx(dual, rel=1e-10, abs=0)
    return objective


def model(name, n=40, spelling=0, kernel=RBF):
    return composite(name, *sample(name, n), spelling, kernel)


def with_terms(problem, *terms):
    return dataclasses.replace(problem, terms=problem.terms + terms)


def bound_on_a_mean(problem, limit):
    """The mean score of the first ten rows is at most the limit."""
    n, size = len(problem.space), len(problem.ridge)
    scores = sp.csr_array(0.1 * (np.arange(n) < 10)[None])
    direct = np.eye(size)[problem.intercept]
    return Term(PLQ.uniform(1, 0, np.inf), scores, direct, np.array([-limit]))


@pytest.mark.parametrize("name", WITH_KERNELS)
def test_reaches_clarabels_optimum(name):
    problem = model(name)
    objective = certified_objective(problem, solved(problem)[0])
    assert objective == pytest.approx(by_clarabel(problem)[0], rel=1e-6)


@pytest.mark.parametrize("name", ["nu", "hulls", "huber", "logistic", "insensitive", "two losses"])
def test_a_cache_too_small_for_the_gram_matrix(name):
    problem = model(name, n=700)
    certified_objective(problem, solved(problem, cache_size=2)[0])


@pytest.mark.parametrize("name", ["hinge", "nu", "squared hinge", "logistic"])
def test_wide_sparse_features(name):
    X = sp.random_array((90, 400), density=0.03, rng=0, format="csr")
    problem = composite(name, X, np.arange(90) % 2)
    certified_objective(problem, solved(problem)[0])


@pytest.mark.parametrize("name", ["hinge", "nu", "logistic"])
@pytest.mark.parametrize("limit", [-2.0, 50.0])
def test_a_constraint_that_sums_over_rows(name, limit):
    problem = model(name)
    problem = with_terms(problem, bound_on_a_mean(problem, limit))
    found = solved(problem)[0]
    assert certified_objective(problem, found) == pytest.approx(by_clarabel(problem)[0], rel=1e-6)
    assert (found.multipliers[-1][0] == 0) == (limit > 0)


@pytest.mark.parametrize("least", [0.0, 0.5])
def test_a_bound_on_the_margin_variable(least):
    problem = model("nu")
    rho = np.eye(len(problem.ridge))[problem.linear < 0]
    problem = with_terms(problem, Term(PLQ.uniform(1, 0, np.inf), None, -rho, np.array([least])))
    objective = certified_objective(problem, solved(problem)[0])
    assert objective == pytest.approx(by_clarabel(problem)[0], rel=1e-6)


@pytest.mark.parametrize("name", ["hinge", "logistic"])
def test_a_ridge_on_the_intercept(name):
    problem = model(name)
    problem = dataclasses.replace(problem, ridge=np.ones(len(problem.ridge)))
    objective = certified_objective(problem, solved(problem)[0])
    assert objective == pytest.approx(by_clarabel(problem)[0], rel=1e-6)


@pytest.mark.parametrize("loss", [Logarithm(), Power(-1.0)])
def test_a_loss_that_is_infinite_at_the_start(loss):
    problem = model("hinge")
    (hinge,), n = problem.terms, len(problem.space)
    g = Smooth(np.full(n, -np.inf), np.zeros(n), np.ones(n), loss)
    margins = Term(g, -hinge.scores, -hinge.direct, np.zeros(n))
    problem = dataclasses.replace(problem, terms=(margins,))
    certified_objective(problem, solved(problem)[0])


@pytest.mark.parametrize("name", ["hinge", "huber", "nu"])
def test_multipliers_are_exactly_on_their_bounds(name):
    problem = model(name, n=120)
    found, (term,) = solved(problem)[0], problem.terms
    t, (u,) = term.argument(found.z, problem.scores(found.z)), found.multipliers
    g, clear = term.function, 1e-6 * np.abs(t).max()
    below, above = t < -clear, t > g.rho * g.high + clear
    assert below.any()
    assert above.any()
    assert not u[below].any()
    assert not found.z[:120][below].any()
    assert np.array_equal(u[above], g.high[above])


@pytest.mark.parametrize("name", ["nu", "huber", "logistic"])
def test_a_warm_start_saves_iterations(name):
    problem = model(name, n=200)
    found, cold = solved(problem)
    again, warm = solved(problem, found)
    certified_objective(problem, again)
    assert warm <= cold / 2


@pytest.mark.parametrize("growth", [0.5, 2.0])
def test_a_warm_start_keeps_bounded_rows_on_their_new_bounds(growth):
    low, high = np.array([0, 0, -3, -1, 0.0]), np.array([1, 2, 0, 0, 1.0])
    a = np.array([1, 0.5, -3, -0.25, 0])
    assert np.array_equal(rescaled(a, growth * low, growth * high), growth * a)


@pytest.mark.parametrize("name", ["nu", "huber", "logistic"])
def test_a_tabulated_space_is_read_in_place(name):
    problem = model(name, n=1_200)
    gram = problem.space.gram()
    tabulated = dataclasses.replace(problem, space=problem.space.tabulated(gram))
    solved(tabulated)  # Compiling allocates too.
    tracemalloc.start()
    found, peak = solved(tabulated)[0], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    certified_objective(problem, found)
    assert peak < gram.nbytes


@pytest.mark.parametrize(("weight", "megabytes"), [(1.0, 200), (1.0, 2), (1e4, 200)])
def test_float32_steps_reach_the_float64_optimum(weight, megabytes):
    X, y = sample("logistic", 1_100)[:2]
    problem = composite("logistic", X, y, np.full(len(y), weight), kernel=RBF)
    certified_objective(problem, solved(problem, cache_size=megabytes)[0])


@pytest.mark.parametrize("max_iter", [1, None])
def test_sums_that_are_reached_in_parts_hold_wherever_smo_stops(max_iter):
    X = np.random.default_rng(0).normal(size=(2_600, 40))
    problem = composite("nu", X, X[:, 0] > X[:, 1] ** 2, kernel=cc.RBF(0.02))
    found = solved(problem, max_iter=max_iter)[0]
    pairs = zip(problem.terms, found.multipliers, strict=True)
    balance = problem.linear + sum(u @ term.direct for term, u in pairs)
    assert np.abs(balance).max() < 1e-13
    if max_iter is None:
        certified_objective(problem, found)


@pytest.mark.parametrize("name", ["nu", "logistic"])
def test_stops_at_max_iter_with_what_it_has(name):
    problem = model(name, n=200)
    found, iterations = solved(problem, max_iter=2)
    assert iterations == 2
    assert np.isfinite(found.z).all()


@pytest.mark.parametrize("name", ["hinge", "logistic"])
def test_gives_up_on_an_infeasible_problem(name):
    problem = model(name)
    upper = bound_on_a_mean(problem, -1.0)
    lower = Term(upper.function, -upper.scores, -upper.direct, upper.offset)
    budget = Budget(Options())
    assert len(list(candidates(with_terms(problem, upper, lower), Options(), budget))) <= 1
    assert budget.iterations < 20_000


def test_gives_up_on_an_unbounded_problem():
    problem = model("nu")
    found, iterations = solved(dataclasses.replace(problem, linear=4 * problem.linear))
    assert found is None
    assert iterations < 50


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("l1", "no multiple"),
        ("elastic net", "acts on the weights"),
        ("robust", "2-norm"),
        ("multinomial", "each class"),
    ],
)
def test_says_why_it_refuses(name, cause):
    assert cause in refusal(model(name, kernel=None))


def test_long_rows_leave_no_rounding_in_the_scores():
    X = 1e4 * (1 + np.random.default_rng(0).normal(size=(20, 3_000)))
    problem = composite("logistic", X, np.arange(20) % 2, np.full(20, 100.0))
    certified_objective(problem, solved(problem)[0])


@pytest.mark.parametrize("name", ["hinge", "nu", "hulls", "pinball", "insensitive", "two losses"])
def test_smo_alone_solves_a_box_qp_by_working_sets(name):
    problem = model(name, n=700)
    found = solved(problem)[0]
    certified_objective(problem, found)
    assert [stage[:3] for stage in found.stages] == ["SMO"]


def test_smo_alone_keeps_a_bound_that_sums_over_rows():
    problem = model("hinge", n=700)
    balanced = sp.csr_array(problem.terms[0].scores.diagonal()[None] / -700)
    bound = Term(PLQ.uniform(1, 0, np.inf), balanced, None, np.array([-0.3]))
    found = solved(with_terms(problem, bound))[0]
    certified_objective(with_terms(problem, bound), found)
    assert found.multipliers[-1][0] > 0
    assert [stage[:3] for stage in found.stages] == ["SMO"]


@pytest.mark.parametrize("d", [2, 80])
def test_pivots_keep_the_sum_of_each_group(d):
    Z, y = np.random.default_rng(d).normal(size=(60, d)), np.sin(np.arange(60.0))
    K, a, ends = frozen(Z @ Z.T), 1.0 * (np.arange(60) % 3 == 0), np.array([10, 35, 60])
    member = np.searchsorted(ends, np.arange(60), "right") == np.arange(3)[:, None]
    x, sums = cp.Variable(60), member @ a
    objective = cp.Maximize(y @ x - cp.sum_squares(x @ Z) / 2)
    best = cp.Problem(objective, [x >= 0, x <= 1, member @ x == sums]).solve("CLARABEL")
    block = Block(a, y - K @ a, np.zeros(60), np.ones(60), np.array([1e-10]))
    assert solve_by_pivots(K, block, ends, Budget(Options()))
    assert y @ a - a @ K @ a / 2 == pytest.approx(best, rel=1e-7)
    assert member @ a == pytest.approx(sums, abs=1e-10)
