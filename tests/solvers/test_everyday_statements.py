"""Penalties and losses that researchers write, solved natively and by CVXPY alone."""

import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from reference_data import load
from scipy.special import xlogy
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

import cvxclass as cc

D = 12
PRIOR = np.linspace(1, 2, D) / 18


def hinge(m):
    return cp.sum(cp.pos(1 - m))


def logistic(m):
    return cp.sum(cp.logistic(-m))


#: The objective and the constraints, from the weights and the margins.
STATEMENTS = {
    "entropy": lambda w, m: (logistic(m) - cp.sum(cp.entr(w)), []),
    "entropy on the simplex": lambda w, m: (hinge(m) - cp.sum(cp.entr(w)), [cp.sum(w) == 1]),
    "log barrier": lambda w, m: (hinge(m) - cp.sum(cp.log(w)) / 100, [cp.sum(w) == 1]),
    "root": lambda w, m: (hinge(m) + cp.sum_squares(w) - cp.sum(cp.sqrt(w)), [cp.sum(w) == 1]),
    "kl_div": lambda w, m: (hinge(m) + cp.sum(cp.kl_div(w, PRIOR)), []),
    "rel_entr": lambda w, m: (logistic(m) + cp.sum(cp.rel_entr(w, 0.1)), []),
    "double hinge": lambda w, m: (cp.sum_squares(w) + cp.sum(cp.maximum(0, 1 - m, 1 - 3 * m)), []),
    "four lines": lambda w, m: (
        cp.sum_squares(w) + cp.sum(cp.maximum(m - 3, 0.5 - 2 * m, 0.4 - m / 9, 0.7 - m / 2)),
        [],
    ),
    "a line that is never the highest": lambda w, m: (
        cp.sum_squares(w) + cp.sum(cp.maximum(0, 1 - m, -m / 2)),
        [],
    ),
    "cumsum": lambda w, m: (hinge(m) + cp.sum_squares(w), [cp.cumsum(w) <= 0]),
    "CVaR": lambda w, m: (cp.sum_squares(w) + cp.cvar(-m, 0.2777), []),
    "top hinges": lambda w, m: (cp.sum_squares(w) + cp.sum_largest(cp.pos(1 - m), 150.5), []),
    "top weighted hinges, some zero": lambda w, m: (
        cp.sum_squares(w) + cp.sum_largest(cp.multiply(np.linspace(1, 2, 300), cp.pos(1 - m)), 290),
        [],
    ),
    "worst margins": lambda w, m: (cp.sum_squares(w) - cp.sum_smallest(m, 240) / 100, []),
    "largest weight": lambda w, m: (hinge(m) + 9 * cp.sum_largest(cp.abs(w), 1), []),
    "ordered L1": lambda w, m: (hinge(m) + 9 * cp.sum_largest(cp.abs(w), 2.5), []),
}


@dataclass
class Stated(cc.Formulation):
    pieces: object

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        objective, constraints = self.pieces(w, cp.multiply(data.y, data.X @ w + b))
        return cc.Program(cp.Minimize(objective), constraints)


def rows(n):
    X, labels = make_classification(n, D, n_informative=5, flip_y=0.05, random_state=3)
    return X, 2 * labels - 1


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_native_optimum_is_that_of_cvxpy(name):
    X, y = rows(300)
    w, b = cp.Variable(D), cp.Variable()
    objective, constraints = STATEMENTS[name](w, cp.multiply(y, X @ w + b))
    (problem := cp.Problem(cp.Minimize(objective), constraints)).solve(solver="CLARABEL")
    solution = Stated(STATEMENTS[name]).solve(X, y, solver="native")
    assert solution.kkt(X, y).certified
    # The solver's own value, since CVXPY's is infinite where it leaves a weight at −1e-10.
    assert solution.objective == pytest.approx(problem.solution.opt_val, rel=1e-6)
    np.testing.assert_allclose(solution.decision_function(X), X @ w.value + b.value, atol=2e-3)


@pytest.mark.parametrize("price", [1e-2, 1.0])
def test_entropy_gives_the_gibbs_distribution_even_where_it_underflows(price):
    X, y = rows(4_000)
    form = Stated(lambda w, m: (logistic(m) - price * cp.sum(cp.entr(w)), [cp.sum(w) == 1]))
    solution = form.solve(X, y)
    energy = X.T @ (y / (1 + np.exp(y * solution.decision_function(X)))) / price
    gibbs = np.exp(energy - energy.max())
    assert solution.solver == "native"
    assert solution.w.min() < 1e-30
    np.testing.assert_allclose(solution.w, gibbs / gibbs.sum(), atol=1e-6)


@pytest.mark.parametrize("loss", [hinge, logistic])
def test_the_derivative_under_an_entropy_whose_weights_underflow(loss):
    @dataclass
    class Entropic(cc.Formulation):
        price: float

        def state(self, data):
            return Stated(lambda w, m: (loss(m) - self.price * cp.sum(cp.entr(w)), [])).state(data)

    X, y = rows(300)
    solution, after, before = (
        Entropic(0.02 + h).solve(X, y, solver="native") for h in (0, 1e-6, -1e-6)
    )
    rates = solution.derivative("price")
    assert solution.w.min() < 1e-100
    assert rates["objective"] == pytest.approx(np.sum(xlogy(solution.w, solution.w)), abs=1e-6)
    np.testing.assert_allclose(rates["w"], (after.w - before.w) / 2e-6, atol=1e-5)


def test_leaving_out_rows_passes_on_no_warning_of_cvxpy():
    random = np.random.default_rng(1)
    X = random.normal(size=(60, 4))
    y = np.sign(X @ [1, 0.5, -0.5, 0] + 0.3 + 0.7 * random.normal(size=60))
    X, form = X + 0.5, Stated(lambda w, m: (logistic(m), [cp.sum_largest(cp.abs(w), 2) <= 1]))
    refits = [form.solve(X[k], y[k], solver="native") for k in ~np.eye(60, dtype=bool)]
    with warnings.catch_warnings(action="error"):
        report = cc.leave_one_out(form, X, y)
    assert report.errors == sum(s.predict(X[[i]])[0] != y[i] for i, s in enumerate(refits))


def test_slacks_that_stay_on_the_rows_of_one_class_go_to_cvxpy():
    X, y = rows(1_200)
    form = Stated(lambda w, m: (cp.sum_squares(w) + hinge(m[y > 0]), [hinge(m[y < 0]) <= 200]))
    assert form.route(X, y).startswith("CLARABEL, because maximum in the constraint")
    assert f"has {np.sum(y < 0)} entries" in form.route(X, y)


def test_a_loss_of_several_lines_is_a_sum_of_hinges_and_takes_a_kernel():
    @dataclass
    class WithReject(cc.Formulation):
        kernel: object

        def state(self, data):
            w, b, xi = cp.Variable(data.d, name="w"), cp.Variable(), cp.Variable(data.n, name="xi")
            m = cp.multiply(data.y, data.X @ w + b)
            objective = cp.Minimize(cp.sum_squares(w) / 2 + data.weight @ xi)
            return cc.Program(objective, steep=xi >= 1 - 3 * m, flat=xi >= 0, mild=xi >= 1 - m)

    form, (X, y), weight = WithReject(cc.RBF(0.1)), rows(120), np.linspace(0.2, 1, 120)
    ours, theirs = (form.solve(X, y, weight, solver=name) for name in ("native", "CLARABEL"))
    for name in ("xi", "steep", "flat", "mild"):
        assert theirs[name].any()
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5)


def test_a_round_that_is_done_again_restarts_its_smooth_penalty():
    X, y = load("spam")
    form = Stated(lambda w, m: (hinge(m) + cp.sum(cp.power(cp.abs(w), 1.5)), []))
    assert form.solve(X, y, solver="native").kkt().certified


def test_stopping_at_any_step_while_features_are_taken_in_gives_a_point():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(150, 900)), random.integers(0, 2, 150)
    form = Stated(lambda w, m: (hinge(m) + cp.norm1(w), []))
    best = form.solve(X, y, solver="native").objective
    for steps in range(1, 40):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            assert form.solve(X, y, solver="native", max_iter=steps).objective > best


def test_a_bound_that_the_dual_leaves_out_can_be_what_makes_a_kernel_problem_finite():
    @dataclass
    class TopHalf(cc.Formulation):
        kernel: object

        def state(self, data):
            w, b, t = cp.Variable(data.d, name="w"), cp.Variable(), cp.Variable(nonneg=True)
            m = cp.multiply(data.y, data.X @ w + b)
            return cc.Program(cp.Minimize(cp.sum_squares(w) + data.n / 2 * t + hinge(m + t)))

    X, y = rows(200)
    X, y = X[kept := (y > 0) | (np.arange(200) % 4 == 0)], y[kept]
    ours, theirs = (TopHalf(cc.RBF(0.1)).solve(X, y, solver=s) for s in ("native", "CLARABEL"))
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-7)


LOSSES = [
    hinge,
    logistic,
    lambda m: cp.sum(cp.exp(-m)),
    lambda m: cp.sum(cp.huber(cp.pos(1 - m), 0.5)),
    lambda m: cp.sum(cp.power(cp.pos(1 - m), 1.5)),
    lambda m: cp.sum(cp.pos(cp.abs(1 - m) - 0.2)),
]
PENALTIES = [
    cp.sum_squares,
    cp.norm1,
    cp.norm,
    cp.norm_inf,
    lambda w: cp.norm1(w) + cp.tv(w),
    lambda w: cp.sum(cp.power(cp.abs(w), 1.5)),
]
CONSTRAINTS = [
    lambda w: [],
    lambda w: [w >= 0],
    lambda w: [cp.norm(w) <= 1],
    lambda w: [cp.sum(w) == 1],
]


@pytest.mark.parametrize("seed", range(40))
def test_any_composition_is_certified_natively_where_rows_are_screened(seed):
    random, (X, y) = np.random.default_rng(seed), rows(1_500)
    loss, penalty, constraints = map(random.choice, (LOSSES, PENALTIES, CONSTRAINTS))
    C, X = 10 ** random.uniform(-2, 1), X * 10 ** random.uniform(-1, 1, D) + random.normal(size=D)
    form = Stated(lambda w, m: (penalty(w) + C * loss(m), constraints(w)))
    assert form.solve(X, y, solver="native").kkt(X, y).certified
