"""The certificate of a composite problem, against Clarabel and against optima known by hand."""

import dataclasses
import functools

import numpy as np
import pytest
import scipy.sparse as sp
from model.composites import by_clarabel, composite, sample
from model.spellings import MODELS

import cvxclass as cc
from cvxclass.model.composite import Candidate
from cvxclass.solvers import methods
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify import repair
from cvxclass.verify.fenchel import composite_report

CASES = [(name, None) for name in MODELS] + [(k, 0.3) for k in ("hinge", "logistic", "nu", "hulls")]
every_model = pytest.mark.parametrize(("name", "gamma"), CASES)


def report_on(problem, candidate, tol=1e-9):
    names = [term.function.name for term in problem.terms]
    return composite_report(problem, candidate, tol, names=names, title="a test")[0]


def natively(problem):
    return next(methods.candidates(problem, Options(), Budget(Options())))


@functools.cache
def solved(name, gamma=None):
    problem = composite(name, *sample(name), kernel=gamma and cc.RBF(gamma))
    return problem, by_clarabel(problem)[0], natively(problem)


def noisy(candidate, size, random, z=True):
    def moved(x):
        return x + size * np.abs(x).max() * random.normal(size=len(x))

    point = moved(candidate.z) if z else candidate.z
    return Candidate(point, tuple(map(moved, candidate.multipliers)))


@every_model
def test_the_optimum_is_certified_at_the_value_that_clarabel_finds(name, gamma):
    problem, optimum, candidate = solved(name, gamma)
    report = report_on(problem, candidate)
    assert report.certified, report
    assert (report.primal, report.dual) == pytest.approx((optimum, optimum), rel=1e-7)
    assert report.floor < 1e-11


@every_model
def test_any_multipliers_give_a_true_bound_or_none(name, gamma):
    (problem, optimum, candidate), random = solved(name, gamma), np.random.default_rng(0)
    for size in (1e-4, 1e-2, 1, 100):
        report = report_on(problem, noisy(candidate, size, random))
        assert not report.ok
        assert not report.dual > optimum + 1e-7 * abs(optimum)
        assert not report.primal - report.suboptimality > optimum + 1e-7 * abs(optimum)


@every_model
def test_multipliers_that_are_slightly_off_are_repaired(name, gamma):
    problem, _, candidate = solved(name, gamma)
    report = report_on(problem, noisy(candidate, 1e-12, np.random.default_rng(1), z=False))
    assert report.certified, report


@pytest.mark.parametrize("noise", [1e-11, 1e-9])
def test_many_sparse_features_without_a_ridge_are_repaired(monkeypatch, noise):
    monkeypatch.setattr(repair, "FACTORISED", (100, 300))
    monkeypatch.setattr(repair, "MOST_ENTRIES", 10_000)
    random = np.random.default_rng(0)
    X = sp.csr_array(30 * (random.random((900, 700)) < 0.005))
    problem = composite("l1 logistic", X, np.arange(900) % 2)
    best = natively(problem)
    assert np.count_nonzero(best.z) > 300
    report = report_on(problem, noisy(best, noise, random, z=False), 1e-8)
    assert report.ok, report


@pytest.mark.parametrize("name", ["hinge", "logistic", "l1", "elastic net", "multinomial"])
def test_with_optimal_multipliers_the_gap_is_the_excess_of_the_objective(name):
    problem, _, best = solved(name)
    optimum, other = report_on(problem, best).primal, best._replace(z=1.01 * best.z)
    excess = 1 - optimum / problem.objective(other.z, problem.scores(other.z))
    assert report_on(problem, other).gap == pytest.approx(excess, rel=1e-6)
    assert report_on(problem, other, 1.01 * excess).verdict == "WITHIN THE TOLERANCE ASKED FOR"
    assert not report_on(problem, other, 0.99 * excess).ok


@pytest.mark.parametrize("tol", [1e-9, 1e-12])
def test_the_repair_of_a_lasso_costs_less_than_the_gap_asked_for(tol):
    problem, _, best = solved("l1 logistic")
    for size in (1e-14, 1e-13, 1e-12):
        report = report_on(problem, noisy(best, size, np.random.default_rng(2), z=False), tol)
        assert report.certified, report


def test_a_violation_counts_at_the_price_of_its_multiplier():
    problem, _, best = solved("fair")
    loose = [
        dataclasses.replace(term, offset=1.001 * term.offset) if len(term.offset) < 3 else term
        for term in problem.terms
    ]
    beyond = natively(dataclasses.replace(problem, terms=tuple(loose)))
    report, optimum = report_on(problem, best._replace(z=beyond.z)), report_on(problem, best).primal
    assert any(name.startswith("feasibility") for name in report.failed)
    assert report.gap >= 0.99 * (optimum - report.primal) / optimum > 1e-6


@pytest.mark.parametrize("kernel", [None, cc.Polynomial(1, coef0=0), cc.RBF(1.0)], ids=repr)
def test_zero_is_certified_only_where_it_is_the_optimum(kernel):
    def at_zero(X):
        problem = composite("nu", X, [0, 0, 1, 1], kernel=kernel)
        return report_on(problem, Candidate(np.zeros(len(problem.ridge)), (np.full(4, 1 / 8),)))

    assert at_zero(np.array([[0.1], [0.7], [0.7], [0.1]])).certified
    assert not at_zero(np.array([[0.1], [0.7], [0.7], [0.1 + 1e-5]])).ok


def test_a_small_feature_that_separates_is_not_lost_beside_a_large_one():
    problem = composite("nu", [[-1e9, 0], [1e9, 0], [-1e9, 1e-3], [1e9, 1e-3]], [0, 0, 1, 1])
    assert not report_on(problem, Candidate(np.zeros(4), (np.full(4, 1 / 8),))).ok


def test_a_huge_point_cannot_hide_behind_its_own_rounding():
    X, y, _ = sample("l1 ball")
    problem = composite("hinge", np.c_[X, X[:, 0]], y)
    problem = dataclasses.replace(problem, ridge=0 * problem.ridge)
    best = natively(problem)
    assert report_on(problem, best).certified
    for size in (1e12, 1e17, 1e300, np.inf, np.nan):
        z = np.array([size, 0, 0, 0, -size, 0])
        assert not report_on(problem, best._replace(z=z)).ok


def test_many_equal_multipliers_are_balanced():
    y = np.arange(20_000) // 10_000
    problem = composite("hinge", np.tile([[-1.0], [1.0]], (10_000, 1)), y, np.full(len(y), 0.2))
    report = report_on(problem, Candidate(np.zeros(2), (problem.terms[0].function.high,)))
    assert report.certified
    assert report.primal == pytest.approx(2_000)


@pytest.mark.parametrize("name", ["l1", "l1 logistic", "groups", "signs"])
def test_wide_sparse_rows(name):
    random = np.random.default_rng(0)
    problem = composite(
        name, 5 * sp.random_array((60, 600), density=0.03, rng=random).tocsr(), np.arange(60) % 2
    )
    assert report_on(problem, noisy(natively(problem), 1e-13, random, z=False)).certified


def test_an_offset_that_no_intercept_absorbs_does_not_make_an_optimum_zero():
    X, y = np.array([[0.0], [1], [3], [4]]), [0, 0, 1, 1]
    dual = cc.NearestPoints(0.9).dual()
    assert dual.solve(X, y, solver="native").objective == pytest.approx(2.2**2 / 2)
    with pytest.raises(cc.NotCertified):
        cc.Classifier(dual, solver="native").fit(X + 2.0**40, y)
