"""Rows that are left out together give what plain refits give, whatever the statement does."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from sweep_samples import awkward, blobs

import cvxclass as cc
from cvxclass.analysis.left_out import row_sums, svm
from cvxclass.analysis.left_out.symmetry import alike
from cvxclass.engine.formulated import read_data
from cvxclass.engine.sensitivity.tableau import Tableau
from cvxclass.formulations.variants.penalised import PenalisedLinear
from cvxclass.solvers.options import Options

X, Y = blobs(16, d=2, seed=3)
X, SIDE = X + Y[:, None] * [1.0, -0.5], np.r_[np.ones(15), 4.0]


def batched(form, X, y, weight=None, side=None):
    """The decision value of each row that the batches settle."""
    data = read_data(form, X, y, weight, side)
    found = row_sums.batched_outcomes(form, data, Options(), np.arange(data.n))
    return {data.rows[row]: outcome.ends[0] for row, outcome in found}


def assert_as_refits(found, form, X, y, weight=None, side=None):
    for row, f in found.items():
        fewer = (1 if weight is None else weight) * (np.arange(len(y)) != row)
        solution = form.solve(X, y, fewer, side=side, solver="native")
        assert f == pytest.approx(solution.decision_function(X[[row]])[0], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_ready_made_forms_on_awkward_rows(seed):
    X, y, weight, kernel, fit_intercept = awkward(seed, most=16)
    form = [
        cc.SquaredHinge(2.0, kernel, fit_intercept),
        cc.Logistic(0.5, kernel, fit_intercept),
        cc.L1SVM(1.7, fit_intercept),
        PenalisedLinear(0.7, "hinge", 0.3, intercept_scaling=2.0),
    ][seed % 4]
    X = sp.csr_array(X) if seed == 10 else X + 300 * (seed == 0)
    weight = None if seed % 4 == 3 else weight
    assert_as_refits(found := batched(form, X, y, weight), form, X, y, weight)
    assert found


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.5)])
def test_the_nu_svm_with_repeated_rows_and_two_weights(kernel):
    form, rows = cc.NuSVM(0.47, kernel), np.r_[0:16, 0:4]
    problem = X[rows], Y[rows], 1.0 + (rows % 2)
    assert_as_refits(found := batched(form, *problem), form, *problem)
    assert len(found) > 15


#: Each row's price and margin, a further cost and constraints; and how many rows may be batched.
STATEMENTS = {
    "mean loss": (lambda data, v: {"price": data.weight / data.n}, 16),
    "class counts": (lambda data, v: {"price": 3 / np.bincount(data.labels)[data.labels]}, 16),
    "if on the counts": (lambda data, v: {"price": 1 + 4 * (data.y.sum() > 2 * Y.sum() - 16)}, 16),
    "signs": (lambda data, v: {"constraints": [v["w"] >= 0.1]}, 16),
    "labels summed by CVXPY": (lambda data, v: {"cost": cp.sum(data.y) * v["b"] / 9}, 16),
    "largest entry": (lambda data, v: {"price": abs(data.X).max()}, 15),
    "if on one row": (lambda data, v: {"margin": 1 + (5 in data.rows)}, 15),
    "side data": (lambda data, v: {"price": data.side}, 15),
    "side data in a sum": (lambda data, v: {"cost": cp.sum(data.side * v["b"]) / 20}, 15),
    "spread": (lambda data, v: {"price": data.X.std()}, 0),
    "mean row": (lambda data, v: {"cost": data.X.mean(axis=0) @ v["w"]}, 0),
    "mean row by CVXPY": (lambda data, v: {"cost": cp.mean(data.X, axis=0) @ v["w"]}, 0),
    "mean score": (lambda data, v: {"cost": cp.mean(data.X @ v["w"])}, 0),
    "price by position": (lambda data, v: {"price": 1 + np.arange(data.n)}, 4),
    "first rows": (lambda data, v: {"cost": 3 * cp.sum_squares(v["xi"][:5])}, 0),
}


@dataclass(repr=False)
class Varied(cc.Formulation):
    name: str
    kernel: object = field(default_factory=cc.Linear)

    def state(self, data):
        w, b, xi = cp.Variable(data.d), cp.Variable(), cp.Variable(data.n)
        given = STATEMENTS[self.name][0](data, {"w": w, "b": b, "xi": xi})
        loss = cp.sum(cp.multiply(given.get("price", 1), cp.square(xi)))
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) + loss + given.get("cost", 0)),
            cp.multiply(data.y, data.X @ w - 3 * b + 1) >= given.get("margin", 1) - xi,
            given.get("constraints", []),
        )


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements_that_depend_on_the_other_rows(name):
    found, most = batched(Varied(name), X, Y, side=SIDE), STATEMENTS[name][1]
    assert_as_refits(found, Varied(name), X, Y, side=SIDE)
    assert most - 4 <= len(found) <= most


def test_a_users_statement_with_a_kernel():
    form = Varied("class counts", cc.RBF(0.5))
    assert_as_refits(found := batched(form, X, Y), form, X, Y)
    assert len(found) == 16


def test_an_exponent_or_a_threshold_tells_statements_apart():
    class Huber(cc.Formulation):
        def state(self, data):
            w = cp.Variable(data.d)
            loss = cp.huber(1 - cp.multiply(data.y, data.X @ w), 1 + (5 in data.rows))
            return cc.Program(cp.Minimize(cp.sum_squares(w) + cp.sum(loss)))

    groups = alike(Huber(), read_data(Huber(), X, Y), np.arange(16))
    assert len(groups) == 3
    assert [5] in [group.tolist() for group in groups]


def test_a_subclass_and_its_classifier_are_not_taken_for_the_built_in():
    class Mean(cc.SquaredHinge):
        def state(self, data):
            return cc.SquaredHinge(self.C / data.n).state(data)

    class Wary(cc.SquaredHinge):
        def classifier(self, data, values):
            return cc.hyperplane(data, values["w"], values["b"] - 100)

    assert_as_refits(found := batched(Mean(), X, Y), Mean(), X, Y)
    assert len(found) == 16
    assert not batched(Wary(), X, Y)


@pytest.mark.parametrize("form", [cc.SquaredHinge(), cc.Logistic(), cc.L1SVM(2.0)], ids=repr)
def test_the_certificate_refuses_the_optimum_on_all_rows(monkeypatch, form):
    def unmoved(self, rows):
        return np.split(np.tile(self.x, (len(rows), 1)), [len(self.rho)], axis=1)

    monkeypatch.setattr(Tableau, "without", unmoved)
    assert_as_refits(found := batched(form, X, Y), form, X, Y)
    assert len(found) < 14


def test_the_tableau_of_many_features_must_fit_the_cache_too():
    form, wide = cc.L1SVM(2.0), np.random.default_rng(0).normal(size=(16, 12))
    data = read_data(form, wide, Y)
    for side, fits in [(16, False), (16 + 12 + 13, True)]:
        options = Options(cache_size=41e-6 * side**2)
        assert bool(list(row_sums.batched_outcomes(form, data, options, np.arange(16)))) == fits


def test_a_refusal_names_the_row_that_was_left_out():
    # On all the rows ν may be as large as 2 × 2/6, but without row 4 only 2 × 1/5.
    with pytest.raises(cc.Unbounded, match="without row 4"):
        cc.leave_one_out(cc.NuSVM(0.5), np.arange(6.0)[:, None], [0, 0, 0, 0, 1, 1], n_jobs=1)


@pytest.mark.parametrize("seed", range(3))
def test_an_svm_on_unscaled_and_repeated_rows_needs_only_those_near_the_margin(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 6))
    y, rows = X.sum(axis=1) + rng.normal(size=200) > 0, np.r_[0:200, 0:100]
    X, y, form = X[rows] * [1e4, 1e3, 1, 1, 1, 1], y[rows], cc.SoftMarginPrimal()
    data, wanted, settled = read_data(form, X, y), np.arange(300), {}
    by_tableau = svm._by_tableau

    def recorded(*given):
        for part, gap, f in by_tableau(*given):
            settled.update(zip(part[gap <= 1e-9], f[gap <= 1e-9], strict=True))
            yield part, gap, f

    monkeypatch.setattr(svm, "_by_tableau", recorded)
    monkeypatch.setattr(svm, "NEAR_ROWS", 40)
    methods = svm.svm_outcomes(data, np.ones(300), True, Options(), wanted)["method"]
    assert len(settled) > 0.8 * np.count_nonzero(methods == "warm refit")
    assert_as_refits(dict(list(settled.items())[::5]), form, X, y)


def test_the_tableau_cannot_write_to_what_the_certificate_reads(monkeypatch):
    seen = []
    monkeypatch.setattr(row_sums, "Tableau", lambda *given: seen.append(given) or Tableau(*given))
    batched(cc.SquaredHinge(), X, Y)
    assert not any(a.flags.writeable for a in vars(seen[0][0]).values() if type(a) is np.ndarray)
