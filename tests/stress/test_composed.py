"""A sample of the randomly composed formulations, and proof that their judge can say no."""

import dataclasses

import numpy as np
import pytest
from composed_cases import Case, Composed, make_case, reference
from composed_judge import FAILURES, trial

import cvxclass as cc

X = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])
Y = np.array([-1, -1, 1, -1, 1, 1.0])


def test_no_random_formulation_gets_a_false_verdict():
    outcomes = {seed: trial(make_case(seed), seed) for seed in range(36)}
    assert not {seed: found for seed, found in outcomes.items() if found.name in FAILURES}
    # Refusing everything would give no false verdict either.
    assert sum(found.name == "confirmed" for found in outcomes.values()) >= 27


@pytest.mark.parametrize("seed", [5083, 5263, 91347])
def test_branch_and_bound_does_not_stall_on_the_last_digits_of_a_square(seed):
    case = make_case(seed)
    solution = Composed(case).solve(case.X, case.y, max_iter=200)
    assert solution.report.ok
    assert solution.objective == pytest.approx(reference(case)[0], rel=1e-6)


def test_an_unbounded_problem_whose_root_has_no_point_is_refused_before_branching():
    case = make_case(92191)
    with pytest.raises(cc.Unbounded):
        Composed(case).solve(case.X, case.y)


@pytest.mark.parametrize("seed", [20571, 30889])
def test_seeds_whose_verdict_once_depended_on_the_spelling(seed):
    assert trial(make_case(seed), seed).name == "confirmed"


def test_an_unbounded_problem_is_refused_before_branch_and_bound_runs_on():
    case = make_case(21840)
    with pytest.raises(cc.Unbounded):
        Composed(case).solve(case.X, case.y)


@pytest.mark.parametrize(
    "parts",
    [
        {"penalty": "norm1", "selects": True},
        {"loss": "slack", "w": "FiniteSet"},
        {"penalty": "quad_form", "w": "capped integer"},
        {"spare": "parameter bounds"},
        {"spare": "complex equality"},
        {"spare": "nonneg symmetric"},
        {"rules": ("infinite cap",)},
    ],
    ids=str,
)
def test_statements_that_are_easily_misread(parts):
    assert trial(Case(X, Y, **parts)).name == "confirmed"


@pytest.mark.parametrize(
    ("parts", "optimum"),
    [
        ({}, 372 / 121),
        ({"loss": "hard"}, np.inf),
        ({"penalty": "reward", "C": 0.1}, -np.inf),
        # ½w² + 2 max(0, 1 − w) on x = ∓1 is least at w = 1, and of −1, 0.5 and 2 at 0.5.
        ({"X": np.array([[-1.0, 0], [1, 0]]), "y": Y[1:3], "w": "FiniteSet"}, 1.125 + 0.125),
    ],
)
def test_the_reference_finds_known_optima(parts, optimum):
    assert reference(Case(**{"X": X, "y": Y} | parts))[0] == pytest.approx(optimum)


def stating(**changes):
    state = Composed.state
    return "state", lambda self, data: state(
        Composed(dataclasses.replace(self.case, **changes)), data
    )


def raising(error):
    def solve(*arguments, **options):
        raise error

    return "solve", solve


def passing(when):
    """A check that gives the optimum's report for any point, at some tolerances."""
    check = Composed.check
    return (
        "check",
        lambda self, X, y, tol, **point: (
            self.solve(X, y).report if when(tol) else check(self, X, y, tol=tol, **point)
        ),
    )


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (stating(w="free"), "solve passes an infeasible point"),
        (stating(C=0.1), "solve passes a point that is not optimal"),
        (raising(cc.Infeasible("")), "wrongly Infeasible"),
        (raising(cc.Unbounded("")), "wrongly Unbounded"),
        (raising(ValueError("not the library's own")), "ValueError"),
        (passing(lambda tol: True), "check passes"),
        (passing(lambda tol: tol), "a loose check passes"),
    ],
)
def test_the_judge_catches_an_injected_fault(monkeypatch, fault, kind):
    monkeypatch.setattr(Composed, *fault)
    outcomes = (trial(Case(X, Y, w="nonneg"), seed) for seed in range(8))
    assert any(found.name in FAILURES and found.kind.startswith(kind) for found in outcomes)


def test_the_judge_catches_a_verdict_that_depends_on_names(monkeypatch):
    def solve(self, X, y, **options):
        if self.case.names:
            return cc.Formulation.solve(self, X, y, **options)
        raise cc.NotCertified("")

    monkeypatch.setattr(Composed, "solve", solve)
    kinds = (trial(Case(X, Y), seed).kind for seed in range(8))
    assert "restating changes solve's verdict" in kinds


def test_an_unbounded_problem_is_not_optimal_on_the_word_of_branch_and_bound():
    # With this setting SCIP calls a point optimal.
    case, coarse = make_case(5337), {"numerics/epsilon": 1e-9, "numerics/sumepsilon": 1e-6}
    assert reference(case)[0] == -np.inf
    with pytest.raises(cc.Unbounded):
        Composed(case).solve(case.X, case.y, solver="SCIP", solver_options=coarse)
