import json
import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from audit_samples import OVERLAPPING, X6, blobs

import cvxclass as cc
from cvxclass.formulations.variants.penalised import PenalisedLinear, PenalisedMulticlass
from cvxclass.io import archive

FIXTURES = Path(__file__).parent / "fixtures"
X, Y = blobs(24, seed=4)
NEW = blobs(9, seed=1)[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "solution.cvxclass"


def round_trip(solution, path, new, training, **code):
    cc.save(solution, path)
    loaded = cc.load(path, **code)
    assert np.array_equal(loaded.decision_function(new), solution.decision_function(new))
    assert np.array_equal(loaded.predict(new), solution.predict(new))
    assert loaded.classes.dtype == solution.classes.dtype
    assert loaded.objective == solution.objective
    assert loaded.formulation == solution.formulation
    for name in solution.values:
        np.testing.assert_equal(loaded[name], solution[name])
    assert not loaded.kkt().ok
    assert (report := cc.audit(loaded, *training)).ok, report
    content = path.read_bytes()
    cc.save(loaded, path)
    assert path.read_bytes() == content
    return loaded


FORMS = [
    cc.HardMarginPrimal(cc.RBF(2.0)),
    cc.SoftMarginPrimal(0.3),
    cc.SoftMarginPrimal(kernel=cc.Polynomial(2), fit_intercept=False),
    cc.WolfeDual(np.inf, cc.Polynomial(12, 0.1)),
    cc.WolfeDual(kernel=cc.Tanh(0.5).clipped()),
    cc.SoftMarginPrimal(2, cc.RBF(0.5)).rkhs(),
    cc.RKHS(loss="squared"),
    cc.RKHS(loss="squared", kernel=cc.RBF()),
    cc.MaxMargin(cc.RBF()),
    cc.NearestPoints(kernel=cc.RBF()),
    cc.NuSVM(),
    cc.SquaredHinge(kernel=cc.RBF()),
    cc.Logistic(kernel=cc.Polynomial(2)),
    cc.L1SVM(),
    cc.L1SVM().dual(),
    cc.RobustSVM(),
    cc.RobustSVM().dual(),
    cc.CrammerSinger(),
    cc.CrammerSinger(kernel=cc.RBF()),
    cc.ZeroOneSVM(),
    PenalisedLinear(l1_ratio=0.5, intercept_scaling=2.0),
    PenalisedMulticlass(),
]


@pytest.mark.parametrize("form", FORMS, ids=repr)
def test_every_built_in_formulation(form, path):
    if isinstance(form, cc.ZeroOneSVM):
        pytest.importorskip("pyscipopt")
    rows = (X, np.arange(24) % 3 if form.multiclass else Y, np.arange(24) % 5)
    round_trip(form.solve(*rows), path, NEW, rows)


@pytest.mark.parametrize("solver", ["native", "CLARABEL"])
@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.2), cc.Polynomial(2)], ids=repr)
@pytest.mark.parametrize("layout", ["offset", "sparse"])
def test_offsets_and_sparse_rows(layout, kernel, solver, path):
    if layout == "sparse":
        rows = sp.csr_array(np.maximum(np.random.default_rng(0).normal(size=(33, 200)) - 2, 0))
    else:
        rows = np.vstack([X, NEW]) + (5 if isinstance(kernel, cc.Polynomial) else 1e6)
    solution = cc.WolfeDual(1, kernel).solve(rows[:24], Y, solver=solver)
    round_trip(solution, path, rows[24:], (rows[:24], Y))


@pytest.mark.parametrize("clip", [False, True])
def test_precomputed_kernels(clip, path):
    kernel = cc.Tanh(0.5) if clip else cc.RBF()
    form = cc.WolfeDual(kernel=cc.Precomputed().clipped() if clip else cc.Precomputed())
    rows = kernel(X), Y, np.arange(24) % 4
    round_trip(form.solve(*rows), path, kernel(NEW, X), rows)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["né", "<b>"]),
        np.array(["a", "b"], object),
        np.array([False, True]),
        np.array([0.5, 2], np.float32),
        np.array([2**63, 2**63 + 1], np.uint64),
        np.array([b"x", b"y"]),
    ],
    ids=str,
)
def test_labels_and_column_names_keep_their_type(labels, path):
    frame = pd.DataFrame(X, columns=["α", "b c", "=1"])
    loaded = round_trip(cc.WolfeDual().solve(frame, labels[Y]), path, frame, (frame, labels[Y]))
    with pytest.raises(ValueError, match="columns"):
        loaded.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_the_solutions_of_an_estimator(scheme, path):
    rows = blobs(40, classes=3)
    for solution in cc.SVC(multiclass=scheme).fit(*rows).solutions_:
        round_trip(solution, path, NEW, rows)


@dataclass
class Ridge(cc.Formulation):
    C: float = 1.0

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        errors = data.X @ w + b - data.y
        return cc.Program(cp.Minimize(cp.sum_squares(w) + self.C * cp.sum_squares(errors)))


@dataclass
class Cauchy(cc.Kernel):
    width: float = 1.0

    def evaluate(self, A, B):
        return 1 / (1 + ((A[:, None] - B) ** 2).sum(axis=2) / self.width)


@pytest.mark.parametrize(
    ("form", "name", "other"),
    [
        (Ridge(2.0), "Ridge", Ridge(3.0)),
        (cc.WolfeDual(kernel=Cauchy(2.0)), "Cauchy", cc.WolfeDual(kernel=Cauchy())),
        (
            cc.WolfeDual(1, lambda A, B: A @ B.T),
            "lambda",
            cc.WolfeDual(1, lambda A, B: 2 * A @ B.T),
        ),
        (cc.L1SVM().subject_to(cap=lambda v: v["w"] <= 0.1), "lambda", cc.L1SVM()),
    ],
    ids=["class", "kernel class", "kernel function", "constraint"],
)
def test_your_own_code_must_be_passed_back(form, name, other, path):
    round_trip(form.solve(X, Y), path, NEW, (X, Y), formulation=form)
    with pytest.raises(ValueError, match=f"{name}.*formulation="):
        cc.load(path)
    with pytest.raises(ValueError, match="is not the"):
        cc.load(path, formulation=other)


@pytest.mark.parametrize("kind", [str, frozenset, tuple])
def test_samples_that_are_not_numbers(kind, path):
    def shared(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    words, y = [kind(word) for word in ("cat", "cart", "dog", "god", "coat")], [1, 1, 0, 0, 1]
    form = cc.WolfeDual(kernel=shared)
    round_trip(form.solve(words, y), path, words[::-1], (words, y), formulation=form)


def test_version_1_files_still_load():
    y = np.where(OVERLAPPING > 0, "yes", "no")
    linear, rbf, many = (
        cc.load(FIXTURES / f"version1_{name}.cvxclass") for name in ("linear", "rbf", "multiclass")
    )
    np.testing.assert_allclose(linear.decision_function(X6 + 100), X6 @ [6 / 11, -2 / 11] - 1)
    assert linear.objective == pytest.approx(372 / 121)
    assert cc.audit(linear, X6 + 100, y).ok
    assert linear.exact(X6 + 100, y).alpha[2] == 1
    assert cc.audit(rbf, X6, y).ok
    assert many.predict([[0.9], [1.1], [3.1]]).tolist() == [1, 2, 3]
    assert cc.audit(many, [[0], [2], [4]], [1, 2, 3]).ok


def test_a_stored_answer_of_the_native_solvers_still_passes_its_audit():
    y, stored = np.where(OVERLAPPING > 0, "yes", "no"), FIXTURES / "version1_composite.cvxclass"
    fresh = cc.SquaredHinge(2.0, cc.RBF(0.5)).solve(X6, y, solver="CLARABEL")
    loaded = cc.load(stored)
    np.testing.assert_allclose(loaded.decision_function(X6), fresh.decision_function(X6), atol=1e-7)
    assert cc.audit(loaded, X6, y).ok


def test_the_documented_formula_needs_only_numpy():
    with np.load(FIXTURES / "version1_rbf.cvxclass") as file:
        offset = json.loads(file["solution.json"])["function"]["offset"]
        distances = (((X6 - file["origin"])[:, None] - file["support_vectors"]) ** 2).sum(axis=2)
        f = np.exp(-0.5 * distances) @ file["coefficients"] + offset
    np.testing.assert_allclose(f, cc.load(FIXTURES / "version1_rbf.cvxclass").decision_function(X6))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    solution = cc.WolfeDual().solve(X, Y)
    cc.save(cc.WolfeDual(C=2).solve(X, Y), path)
    old = path.read_bytes()
    path.chmod(0o600)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
        with pytest.raises(OSError, match="disk full"):
            cc.save(solution, path)
    with monkeypatch.context() as patch:
        patch.setattr(archive.limits, "FILE_BYTES", 100)
        with pytest.raises(cc.TooLarge):
            cc.save(solution, path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [old]
    cc.save(solution, path)
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_what_cannot_be_saved_is_refused(path):
    with pytest.raises(ValueError, match="solutions_"):
        cc.save(cc.SVC().fit(X, np.arange(24) % 3), path)
    with pytest.raises(ValueError, match="fitted"):
        cc.save(cc.SVC(), path)
    form = cc.WolfeDual(kernel=lambda A, B: [[a.start * b.start for b in B] for a in A])
    with pytest.raises(ValueError, match="only pickle"):
        cc.save(form.solve([slice(-1, 0), slice(1, 0)], [0, 1]), path)
    with pytest.raises(ValueError, match="regular file"):
        cc.save(cc.WolfeDual().solve(X, Y), path.parent)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("model", [cc.SVC(), cc.Classifier(cc.L1SVM())], ids=repr)
def test_an_estimator_of_one_problem_is_saved_as_its_solution(model, path):
    cc.save(model.fit(X, Y), path)
    np.testing.assert_allclose(cc.load(path).decision_function(NEW), model.decision_function(NEW))
    assert cc.audit(cc.load(path), X, Y).ok


def test_a_fraction_is_saved_exactly_and_matches_a_file_that_holds_its_float(path):
    form = cc.WolfeDual(C=Fraction(1, 3))
    cc.save(form.solve([[0], [1]], [0, 1]), path)
    assert cc.load(path).exact([[0], [1]], [0, 1]).w == (Fraction(1, 3),)
    cc.save(cc.WolfeDual(C=1 / 3).solve(X, Y), path)
    assert cc.audit(cc.load(path, formulation=form), X, Y).ok
