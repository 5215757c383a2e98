"""The native solver for problems with a score for each class."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from model.composites import by_clarabel, composite, sample
from model.spellings import MANY_CLASSES, Spelled
from reference_data import load
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import cvxclass as cc
from cvxclass.formulations.variants.penalised import PenalisedMulticlass
from cvxclass.model.functions import LogSumExp, Maximum
from cvxclass.solvers.explicit.envelopes import ENVELOPES
from cvxclass.solvers.joint import factors, method
from cvxclass.solvers.joint.hessian import Hessian
from cvxclass.solvers.options import Budget, Options


def classes(n=120, d=6, k=4, seed=0):
    random = np.random.default_rng(seed)
    y = random.permutation(n) % k
    return random.normal(size=(n, d)) + 1.5 * np.eye(k, d)[y], y


def grouped(F, own, Y, W, b):
    return cp.sum(cp.log_sum_exp(F, axis=1) - own) + 8 * cp.sum(cp.norm(W, 2, axis=1)), {}


def ball(F, own, Y, W, b):
    return cp.sum(cp.max(F + 1 - Y, axis=1) - own), {"ball": cp.norm(W, "fro") <= 1}


def squared(F, own, Y, W, b):
    return cp.sum_squares(W) + cp.sum_squares(cp.pos(1 - Y + F - own[:, None])), {"sign": W >= 0}


def lee_lin_wahba(F, own, Y, W, b):
    sums = {"weights": cp.sum(W, axis=1) == 0, "intercepts": cp.sum(b) == 0}
    return cp.sum_squares(W) + cp.sum(cp.multiply(1 - Y, cp.pos(F + 1 / 3))), sums


def fair(F, own, Y, W, b):
    difference = (Y[:, 0] - Y[:, 1]) @ F / len(Y)
    loss = cp.sum(cp.log_sum_exp(F - own[:, None], axis=1))
    return cp.sum_squares(W) + loss, {"fair": cp.abs(difference) <= 0.1}


def free_margin(F, own, Y, W, b):
    rho = cp.Variable(name="rho")
    loss = cp.sum(cp.max(F + rho * (1 - Y) - own[:, None], axis=1)) / len(Y)
    return cp.sum_squares(W) - 0.8 * rho + loss, {}


def two_losses(F, own, Y, W, b):
    losses = cp.max(F + 1 - Y, axis=1) + cp.log_sum_exp(F, axis=1) - 2 * own
    return cp.sum_squares(W) + cp.sum(losses), {}


@dataclass
class Stated(cc.Formulation):
    build: object
    multiclass = True

    def state(self, data):
        Y = np.eye(len(data.classes))[data.labels]
        W, b = cp.Variable((data.d, Y.shape[1]), name="w"), cp.Variable(Y.shape[1], name="b")
        F = data.X @ W + cp.outer(np.ones(data.n), b)
        objective, constraints = self.build(F, cp.sum(cp.multiply(Y, F), axis=1), Y, W, b)
        return cc.Program(cp.Minimize(objective), **constraints)


@pytest.mark.parametrize("spelling", range(3))
@pytest.mark.parametrize("name", MANY_CLASSES)
def test_a_candidate_is_optimal_and_balances_the_intercepts(name, spelling):
    X, y, weight = sample(name, seed=spelling)
    problem = composite(
        name, sp.csr_array(X * (X > 0)) if spelling == 1 else X, y, weight, spelling
    )
    z, multipliers, _ = next(method.candidates(problem, Options(), Budget(Options())))
    assert problem.objective(z, problem.scores(z)) == pytest.approx(by_clarabel(problem)[0], 1e-8)
    assert np.abs(problem.coefficients(multipliers).sum(axis=0)).max() < 1e-12 * weight.sum()
    assert abs(z[problem.intercept].sum()) < 1e-12


@pytest.mark.parametrize(
    "form",
    [
        *map(Stated, [grouped, ball, squared, lee_lin_wahba, fair, free_margin, two_losses]),
        cc.CrammerSinger(C=3),
        PenalisedMulticlass(loss="crammer_singer", l1_ratio=1),
        PenalisedMulticlass(l1_ratio=0.5, intercept_scaling=2),
    ],
    ids=lambda form: getattr(form, "build", type(form)).__name__,
)
@pytest.mark.parametrize("shape", [(60, 6), (24, 40)], ids=["tall", "wide"])
def test_penalties_and_constraints_agree_with_clarabel(form, shape):
    X, y = classes(*shape)
    ours = form.solve(X, y, solver="native")
    assert ours.report.certified
    assert ours.objective == pytest.approx(form.solve(X, y, solver="CLARABEL").objective, 1e-6)


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
def test_weights_agree_with_liblinear_and_logistic_regression():
    X, y = classes(1200)
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-7, random_state=0)
    ours = cc.CrammerSinger(C=0.1, fit_intercept=False).solve(X, y)
    assert ours.solver == "native"
    np.testing.assert_allclose(ours["w"].T, peer.set_params(C=0.1).fit(X, y).coef_, atol=1e-5)
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    ours = PenalisedMulticlass().solve(X, y)
    np.testing.assert_allclose(ours["w"].T, peer.coef_, atol=1e-8)
    np.testing.assert_allclose(ours["b"], peer.intercept_, atol=1e-8)


@pytest.mark.parametrize("form", [Stated(grouped), PenalisedMulticlass(C=0.1, l1_ratio=1)])
def test_features_that_are_left_out_have_weights_of_exactly_zero(form):
    X, y = classes(d=12)
    ours, theirs = (form.solve(X, y, solver=name)["w"] for name in ("native", "CLARABEL"))
    assert 0 < np.count_nonzero(ours) < ours.size
    np.testing.assert_array_equal(ours == 0, np.abs(theirs) < 1e-6)


@pytest.mark.parametrize("name", MANY_CLASSES)
def test_features_in_very_different_units_are_certified(name):
    X, y = classes(300)
    solution = Spelled(name).solve((X + 3) * np.logspace(-2, 3, 6), y, solver="native")
    assert solution.report.certified


@pytest.mark.parametrize("name", MANY_CLASSES)
def test_a_warm_start_saves_steps_and_a_limit_is_kept(name):
    problem = composite(name, *classes())

    def solved(start=None, **limits):
        budget = Budget(options := Options(**limits))
        return next(method.candidates(problem, options, budget, start)), budget.iterations

    optimum, steps = solved()
    assert solved(optimum)[1] <= steps / 3
    assert solved(max_iter=2)[1] == 2
    assert solved(time_limit=1e-9)[1] == 0


@pytest.mark.parametrize("kind", [Maximum, LogSumExp])
def test_an_envelope_has_the_slope_and_curvature_of_its_definition(kind):
    random = np.random.default_rng(0)
    g, (t, change, anchor) = kind(random.uniform(1, 3, 30)), random.normal(size=(3, 150))
    envelope = ENVELOPES[kind](g, t, anchor := g.feasible(anchor), np.full(150, 2.0))
    before, (rise, second) = envelope.slope.copy(), envelope.probe(change, 0.4)
    shift, u = envelope.advance(change, 0.4).copy(), envelope.slope.copy()
    if kind is LogSumExp:
        expected = g.weight[:, None] * softmax(g.rows(t + 0.4 * change), axis=1)
        np.testing.assert_allclose(g.rows(u), expected, rtol=1e-13)
    else:
        # u is the projection of v if it is feasible and maximises (v − u)·u over the simplex.
        normal = anchor + 2 * (t + 0.4 * change) - u
        np.testing.assert_allclose(u, g.feasible(u), atol=1e-14)
        assert g.value(normal).sum() == pytest.approx(normal @ u)
    np.testing.assert_allclose(shift, u - before, atol=1e-15)
    assert rise == pytest.approx(shift @ change)
    assert second == pytest.approx(envelope.probe(change, 1e-7)[0] / 1e-7, 1e-5)


@pytest.mark.parametrize("stored", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("spread", [0, 1])
def test_the_factors_in_rows_and_in_variables_invert_the_hessian(stored, spread):
    random = np.random.default_rng(0)
    X, owners = random.normal(size=(9, 4)), random.integers(9, size=20)
    v = random.normal(size=(20, 3)) * (random.random((20, 3)) < 0.6)
    V = factors.HessianRoot(stored(X), owners, v, random.normal(size=(20, 2)))
    A = np.hstack([[np.kron(X[i], row) for i, row in zip(owners, v, strict=True)], V.rest])
    P, r = np.diag(own := np.r_[1.5 + spread * np.arange(12), 1, 2]), random.normal(size=14)
    H = P + A.T @ A
    factor = factors.RowFactor()
    # Rows come, go and return, and the last set is too different for the factor to be kept.
    for rows in np.r_[:12], np.r_[1:15], np.r_[2:17], np.r_[0, 3:20], np.r_[:20], np.r_[4:9]:
        some = factors.HessianRoot(V.X, *(part[rows] for part in V[1:]))
        step = factor.inverse(some, own[:12], P[12:, 12:])(r)
        np.testing.assert_allclose((P + A[rows].T @ A[rows]) @ step, r, atol=1e-9)
        assert (len(factor.blocks) > 1) == (len(rows) > 12)
    free = np.arange(14) % 5 > 0
    step = factors.in_variables(V, lambda some: P[some][:, some], free, H.diagonal())(r)
    np.testing.assert_allclose(H[free][:, free] @ step[free], r[free], atol=1e-9)
    np.testing.assert_allclose((H.diagonal() * step)[~free], r[~free])


@pytest.mark.parametrize("form", [cc.CrammerSinger(), cc.CrammerSinger(10, fit_intercept=False)])
def test_the_exact_root_gives_the_hessian(form, monkeypatch):
    roots, root = [], Hessian.root

    def checked(H):
        V, z = root(H), np.cos(np.arange(len(H.D)))
        A = np.c_[[np.kron(V.X[i], v) for i, v in zip(V.owners, V.classes, strict=True)], V.rest]
        expected, P = H.times(z), H.penalty(np.arange(len(z)))
        np.testing.assert_allclose(P @ z + A @ z @ A, expected, atol=1e-10 * abs(expected).max())
        roots.append(np.count_nonzero(V.classes, axis=1).max())
        return V

    monkeypatch.setattr(Hessian, "root", checked)
    assert form.solve(*classes(120, 150), solver="native").report.ok
    assert max(roots) > 2


def test_the_factor_on_a_subspace_is_exact_if_the_rows_lie_in_it():
    random = np.random.default_rng(0)
    X, v = random.normal(size=(20, 2)) @ random.normal(size=(2, 5)), random.normal(size=(20, 3))
    Q, rest, r = (
        factors.leading_directions(X, 2),
        random.normal(size=(20, 1)),
        random.normal(size=16),
    )
    A = np.hstack([list(map(np.kron, X, v)), rest])
    step = factors.in_subspace(
        factors.HessianRoot(X @ Q, np.arange(20), v, rest), Q, np.ones(16), 1.0
    )(r)
    np.testing.assert_allclose(step + A.T @ (A @ step), r, atol=1e-3)


@pytest.mark.parametrize("stored", [np.asarray, lambda X: sp.csr_array(X * (X > 1))])
def test_a_multinomial_loss_on_many_features_agrees_with_logistic_regression(stored):
    X, y = classes(400, 150, 8)
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(stored(X), y)
    ours = PenalisedMulticlass().solve(stored(X), y, solver="native")
    assert ours.report.certified
    np.testing.assert_allclose(ours["w"].T, peer.coef_, atol=1e-5)


def test_one_against_the_rest_with_an_l1_penalty_settles():
    def pieces(F, own, Y, W, b):
        return cp.sum(cp.abs(W)) + cp.sum(cp.pos(1 - cp.multiply(2 * Y - 1, F))) / 10, {}

    X, y = load("vowel")
    assert Stated(pieces).solve(scale(X), y, solver="native").kkt().certified


def test_intercepts_of_raw_features_are_not_held_back_by_the_proximal_term():
    def with_margin(F, own, Y, W, b):
        loss = cp.log_sum_exp(F + 1 - Y - own[:, None], axis=1)
        return cp.sum_squares(W) + cp.sum(loss) / 10, {}

    X, y = classes(1200, 16, 8)
    assert Stated(with_margin).solve(2 * X + 7, y, solver="native").kkt().certified
