"""Derived duals reach the primal's optimum, and give back its solution."""

import os
import sys
import types
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from reference_data import load
from textbook_models import MODELS, ManyClasses, Model, groups, ridge

import cvxclass as cc
from cvxclass.engine.formulated import read_data


def rows(seed, n=40, d=12, classes=2):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return rng.normal(size=(n, d)) + 0.3 * y[:, None], y


def from_source(text):
    module = sys.modules["derived"] = types.ModuleType("derived")
    exec(text, vars(module))
    return next(kind for name, kind in vars(module).items() if name.endswith("Dual"))


def optimum(form, X, y, weight=None):
    program = form.program(X, y, weight)
    return program.problem.solve(solver="CLARABEL"), program


def check_source(form, seed, d=9, weighted=False, given=(), **changes):
    """The source, on other rows and at other parameters, against the primal."""
    dual = from_source(form.derivation(*given).source())(**changes)
    form = replace(form, **changes)
    X, y = rows(seed, 45, d, 4 if form.multiclass else 2)
    weight = np.random.default_rng(seed).uniform(0.5, 2, len(y)) if weighted else None
    best, primal = optimum(form, X, y, weight)
    bound, program = optimum(dual, X, y, weight)
    assert bound == pytest.approx(best, rel=1e-5, abs=1e-6)
    recovered = dual.recover(read_data(dual, X, y, weight), program.values())
    for name, variable in primal.variables.items():
        variable.save_value(np.reshape(recovered[name], variable.shape))
    assert primal.objective.value == pytest.approx(best, rel=2e-3, abs=1e-4)
    assert all(np.max(c.violation()) < 2e-3 for c in primal.constraints.values())


@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name][1]])
def test_published_optima(name):
    (form, expected), (X, y) = MODELS[name], load("heart_scale")
    X = X[:, :12] if name == "nuclear" else X
    assert optimum(form.dual(), X, y)[0] == pytest.approx(expected, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_source_solves_the_same_problem(name):
    given = rows(0) if name == "nuclear" else ()
    check_source(MODELS[name][0], 1, 12 if given else 9, given=given, C=0.8)


@pytest.mark.parametrize(
    "form",
    [
        *(ManyClasses(slack=slack) for slack in ("row", "each", "softmax")),
        cc.CrammerSinger(),
        cc.WolfeDual(),
        cc.RKHS(kernel=cc.RBF(0.1)),
        cc.RobustSVM(kernel=cc.RBF(0.1)),
    ],
    ids=repr,
)
def test_source_for_classes_kernels_and_stated_duals(form):
    check_source(form, 2, d=4, **({"kernel": form.kernel} if hasattr(form, "kernel") else {}))


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("squared hinge", ["Σᵢ αᵢ − ½ Σᵢⱼ αᵢαⱼ yᵢyⱼ xᵢ·xⱼ − Σᵢ αᵢ²/(4C)", "αᵢ ≥ 0"]),
        ("huber", ["0 ≤ αᵢ ≤ 2CM"]),
        ("logistic", ["C Σᵢ H(αᵢ/C)"]),
        ("l1", ["‖Σᵢ αᵢyᵢxᵢ‖∞ ≤ 1"]),
        ("nu", ["Σᵢ αᵢ = ν", "0 ≤ αᵢ ≤ 1/N"]),
        ("distance-weighted", ["2 Σᵢ √αᵢ − ‖g‖", "g = Σᵢ αᵢyᵢxᵢ"]),
        ("multiple kernels", ["½ max(‖g₁‖, ‖g₂‖)²"]),
    ],
)
def test_the_dual_prints_as_in_a_textbook(name, parts):
    text = str(MODELS[name][0].dual())
    assert all(part in text for part in parts), text


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.5)], ids=repr)
def test_the_soft_margin_derives_the_wolfe_dual(kernel):
    derived, (X, y) = cc.Formulation.dual(cc.SoftMarginPrimal(2, kernel)), rows(3, d=3)
    wolfe = cc.WolfeDual(2, kernel)
    assert str(derived).splitlines()[1].split() == str(wolfe).splitlines()[1].split()
    ours, theirs = derived.solve(X, y), wolfe.solve(X, y)
    assert derived.program(X, y).constraints.keys() == wolfe.program(X, y).constraints.keys()
    for name in ("alpha", "b", "xi"):
        assert np.allclose(ours[name], theirs[name], atol=1e-6)
    assert np.allclose(ours["mu"], 2 - ours["alpha"])
    assert np.allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)


def test_the_source_predicts_and_refuses_what_it_was_not_derived_for():
    form, (X, y) = cc.SquaredHinge(), rows(4)
    dual = from_source(form.derivation().source())
    scores = dual(C=3).solve(X, y).decision_function(X)
    assert np.allclose(scores, cc.SquaredHinge(3).solve(X, y).decision_function(X), atol=1e-6)
    with pytest.raises(ValueError, match="fit_intercept is True"):
        dual(fit_intercept=False).solve(X, y)


def test_the_kernel_trick_is_explained():
    assert "any kernel" in cc.RobustSVM().derivation().kernel_trick
    assert "does not apply: ‖w‖₁" in cc.L1SVM().derivation().kernel_trick
    assert "does not apply" in MODELS["fair"][0].derivation().kernel_trick


def test_a_term_with_no_conjugate_is_named_and_the_conic_dual_remains():
    def build(p, data, w, m, xi):
        reward = cp.geo_mean(1 + w[:2])
        return cc.Program(cp.Minimize(ridge(w) + cp.sum(cp.pos(1 - m)) - reward))

    form, (X, y) = Model(build), rows(5, d=3)
    assert "no conjugate is known for GeoMean" in " ".join(str(form.dual()).split())
    assert form.dual().solve(X, y).objective == pytest.approx(form.solve(X, y).objective, rel=1e-6)


LOSSES = [
    lambda p, s, m: s @ cp.pos(1 - m),
    lambda p, s, m: s @ cp.square(cp.pos(1 - m)),
    lambda p, s, m: s @ cp.huber(cp.pos(1 - m), p.M),
    lambda p, s, m: s @ (cp.pos(1 - m) + p.tau * cp.neg(1 - m)),
    lambda p, s, m: s @ cp.pos(cp.abs(1 - m) - p.r),
    lambda p, s, m: s @ cp.logistic(-2 * m) / 2,
    lambda p, s, m: s @ cp.exp(1 - m),
    lambda p, s, m: s @ cp.power(cp.pos(1 - m), 1.5),
    lambda p, s, m: s @ cp.maximum(0, 1 - m, 1 - 3 * m),
    lambda p, s, m: cp.sum_largest(cp.multiply(s, cp.pos(1 - m)), 30),
    lambda p, s, m: cp.log_sum_exp(cp.multiply(s, 1 - m)),
    lambda p, s, m: cp.norm(cp.multiply(s, 1 - m)),
]
PENALTIES = [
    lambda p, w: ridge(w),
    lambda p, w: p.nu * cp.norm1(w),
    lambda p, w: (1 - p.tau) * cp.norm(w),
    lambda p, w: cp.norm(w, 3),
    lambda p, w: cp.norm_inf(w),
    lambda p, w: cp.square(cp.norm1(w)) / p.lam,
    lambda p, w: groups(w),
    lambda p, w: cp.sum(cp.huber(w, p.M)),
    lambda p, w: cp.tv(w) + ridge(w - 1),
]
LIMITS = [
    lambda p, w: {},
    lambda p, w: {"ball": cp.norm(w) <= p.nu},
    lambda p, w: {"ball": cp.sum_squares(w) <= p.nu},
    lambda p, w: {"budget": cp.norm1(w) <= p.lam},
    lambda p, w: {"sign": w >= 0},
    lambda p, w: {"low": w >= -p.r, "high": w <= p.tau},
    lambda p, w: {"total": cp.sum(w) == 1},
    lambda p, w: {"order": w[0] <= w[1]},
]


def composed(seed):
    rng = np.random.default_rng(seed)
    loss, limit = (parts[rng.integers(len(parts))] for parts in (LOSSES, LIMITS))
    penalties = [PENALTIES[k] for k in rng.choice(len(PENALTIES), rng.integers(1, 3), False)]

    def build(p, data, w, m, xi):
        penalty = sum(penalty(p, w) for penalty in penalties)
        return cc.Program(cp.Minimize(penalty + p.C * loss(p, data.weight, m)), **limit(p, w))

    return Model(build)


@pytest.mark.parametrize("seed", range(int(os.environ.get("COMPOSITIONS", "12"))))
def test_random_compositions(seed):
    check_source(composed(seed), seed, weighted=True, C=1.3, M=0.7, tau=0.4, lam=1.5, r=0.2)


def test_latex_parses():
    converter = pytest.importorskip("latex2mathml.converter")
    for name in ("robust", "groups", "metric", "logistic"):
        latex = MODELS[name][0].derivation().latex()
        assert latex.isascii()
        assert "merror" not in converter.convert(latex)


@pytest.mark.parametrize("name", ["l1", "robust_rbf"])
def test_saved_duals_open_and_pass_their_audit(name, tmp_path):
    X, y = [[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0]], [-1, -1, 1, -1, 1, 1]
    old = cc.load(Path(__file__).parent / "fixtures" / f"{name}_dual_0_2_0.npz")
    assert cc.audit(old, X, y).ok
    cc.save(old.formulation.primal().dual().solve(X, y), tmp_path / "new.npz")
    new = cc.load(tmp_path / "new.npz")
    assert cc.audit(new, X, y).ok
    assert new.objective == pytest.approx(old.objective)


class ByClass(cc.Formulation):
    def state(self, data):
        w, b = cp.Variable((data.d, 1), name="w"), cp.Variable(1, name="b")
        above, below = (data.X[rows] @ w - b for rows in (data.y > 0, data.y < 0))
        loss = cp.sum(cp.pos(1 - above)) + cp.sum(cp.pos(1 + below))
        return cc.Program(cp.Minimize(cp.sum_squares(w) + loss))


def test_the_source_of_a_statement_by_class_predicts_as_it_does():
    X, y = rows(5, 31, 3)
    dual = from_source(ByClass().derivation().source())().solve(X, y)
    assert dual.decision_function(X) == pytest.approx(ByClass().solve(X, y).decision_function(X))


@pytest.mark.parametrize("factor", [1, 2])
def test_a_source_does_not_take_its_multipliers_for_a_classifier(factor):
    class Sparse(cc.Formulation):
        def state(self, data):
            a = cp.Variable(data.n, nonneg=True)
            margins = cp.multiply(data.y, data.K @ cp.multiply(factor * data.y, a))
            return cc.Program(cp.Minimize(cp.sum(a) + cp.sum(cp.pos(1 - margins))))

    X, y = rows(5, 20, 3)
    dual = from_source(Sparse().derivation().source())().solve(X, y)
    if factor == 1:
        assert dual.w == pytest.approx(Sparse().solve(X, y).w, abs=1e-6)
    else:
        with pytest.raises(ValueError, match="edit classifier"):
            dual.predict(X)


def hinge_with(penalty, data, w, b=0.0, X=None, costs=None):
    margins = cp.multiply(data.y, (data.X if X is None else X) @ w + b)
    losses = cp.pos(1 - margins)
    return cc.Program(cp.Minimize(penalty + (cp.sum(losses) if costs is None else costs @ losses)))


class Fused(cc.Formulation):
    def state(self, data):
        w = cp.Variable(data.d, name="w")
        differences = np.diff(np.eye(data.d), axis=0) @ w
        weighted = np.linspace(1, 2, data.d) @ cp.abs(w)
        costs = np.array([1.0, 3.0])[data.labels]
        return hinge_with(cp.norm1(differences) + weighted, data, w, costs=costs)


class Augmented(cc.Formulation):
    def state(self, data):
        w, X = cp.Variable(data.d + 1, name="w"), np.c_[np.asarray(data.X), np.ones(data.n)]
        return hinge_with(ridge(cp.multiply(np.r_[np.ones(data.d), 0.1], w)), data, w, X=X)


class Stacked(cc.Formulation):
    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        return hinge_with(cp.norm(cp.hstack([w, b])), data, w, b)


@pytest.mark.parametrize("kind", [Fused, Augmented, Stacked])
def test_the_source_builds_its_constants_at_any_size(kind):
    check_source(kind(), 3, d=11)


def test_the_source_refuses_a_constant_that_was_changed_in_place():
    class Hollow(cc.Formulation):
        def state(self, data):
            w, A = cp.Variable(data.d, name="w"), np.cov(data.X.T)
            np.fill_diagonal(A, 5)
            return hinge_with(cp.norm(A @ w), data, w)

    with pytest.raises(ValueError, match="no change in place"):
        Hollow().derivation().source()
