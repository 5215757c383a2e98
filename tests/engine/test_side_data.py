"""Side data, unlabelled rows and problems without labels."""

import pickle
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn import svm
from sklearn.datasets import load_iris, make_classification, make_moons
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxclass as cc

RANDOM = np.random.default_rng(0)
X, y = make_classification(90, 4, random_state=0)
GROUP = 1.0 * (X[:, 0] + RANDOM.normal(size=90) > 0)
SOLVERS = ["CLARABEL", "native"]


@dataclass
class Fair(cc.Formulation):
    bound: float = 0.01
    kernel: object = field(default_factory=cc.Linear)

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        f, z = (
            data.X @ w + b,
            np.asarray(data.side["z"] if hasattr(data.side, "loc") else data.side),
        )
        loss = data.weight @ cp.pos(1 - cp.multiply(data.y, f))
        fair = cp.abs((z - z.mean()) @ f / data.n) <= self.bound
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + loss), fair=fair)


def covariance(f, z):
    return abs(np.mean((z - z.mean()) * f))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.2)])
def test_side_data_follows_zero_weights(kernel, solver):
    kept = np.arange(90) % 4 > 0
    solution = Fair(kernel=kernel).solve(X, y, kept, side=GROUP, solver=solver)
    assert covariance(solution.decision_function(X[kept]), GROUP[kept]) == pytest.approx(0.01)
    fewer = Fair(kernel=kernel).solve(X[kept], y[kept], side=pd.DataFrame({"z": GROUP[kept]}))
    assert solution.objective == pytest.approx(fewer.objective)


@pytest.mark.parametrize("routing", [False, True])
def test_side_data_follows_folds(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model = cc.Classifier(Fair())
        model = make_pipeline(
            StandardScaler(), model.set_fit_request(side=True) if routing else model
        )
        params = {"side" if routing else "classifier__side": GROUP}
        found = cross_validate(
            model, X, y, params=params, return_estimator=True, return_indices=True
        )
        search = GridSearchCV(model, {"classifier__formulation__bound": [0.01, 1]}).fit(
            X, y, **params
        )
    for fitted, rows in zip(found["estimator"], found["indices"]["train"], strict=True):
        assert covariance(fitted.decision_function(X[rows]), GROUP[rows]) == pytest.approx(0.01)
    assert cc.audit(search, X, y, side=GROUP).ok


def test_side_data_follows_class_pairs():
    rows, labels = load_iris(return_X_y=True)
    z = 1.0 * (rows[:, 1] > 3)
    model = cc.Classifier(Fair()).fit(rows, labels, side=z)
    for solution in model.solutions_:
        own = np.isin(labels, solution.classes)
        assert covariance(solution.decision_function(rows[own]), z[own]) == pytest.approx(0.01)
    assert pickle.loads(pickle.dumps(model)).kkt(rows, labels, side=z).ok


@pytest.mark.parametrize("solver", SOLVERS)
def test_side_data_is_part_of_the_fingerprint(solver, tmp_path):
    solution = Fair().solve(X, y, side=GROUP, solver=solver)
    cc.save(solution, tmp_path / "fair")
    loaded = cc.load(tmp_path / "fair", formulation=Fair())
    assert cc.audit(loaded, X, y, side=GROUP.astype(int)).ok
    assert Fair().check(X, y, side=GROUP, w=solution.w, b=solution.b).ok
    for other in (None, 1 - GROUP):
        with pytest.raises(ValueError, match="fingerprints differ"):
            cc.audit(loaded, X, y, side=other)


def test_faulty_side_data_is_refused():
    with pytest.raises(ValueError, match=r"reads data\.side, but none was given"):
        Fair().solve(X, y)
    with pytest.raises(ValueError, match="a row for each of the 90 rows"):
        Fair().solve(X, y, side=GROUP[:80])
    frame, side = pd.DataFrame(X), pd.DataFrame({"z": GROUP})
    with pytest.raises(ValueError, match="in another order"):
        cc.Classifier(Fair()).fit(frame, y, side=side[::-1])
    with pytest.raises(ValueError, match="in another order"):
        cc.Classifier(Fair()).fit(frame, y, side=side).kkt(frame, y, side=side[::-1])
    for fit in (cc.L1SVM().solve, cc.CrammerSinger().solve, cc.Classifier(cc.L1SVM()).fit):
        with pytest.raises(ValueError, match="side="):
            fit(X, X[:, 0])


@dataclass
class Universum(cc.Formulation):
    unlabelled: object
    kernel: object = field(default_factory=cc.Linear)

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        loss = data.weight @ cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) / 2 + loss + cp.sum_squares(data.U @ w + b))
        )


def laplace(A, B):
    return np.exp(-np.abs(A[:, None] - B[None]).sum(axis=2))


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.Polynomial(2), cc.RBF(1.0), laplace])
def test_unlabelled_rows_share_the_feature_space(kernel, tmp_path):
    rows, labels = make_moons(30, noise=0.2, random_state=0)
    U, new = RANDOM.normal(size=(2, 8, 2))
    weight = np.arange(30) % 3
    solution = Universum(U, kernel).solve(rows, labels, weight)

    # The same problem by the representer theorem, over all the rows.
    both, c, b = np.r_[rows, U], cp.Variable(38), cp.Variable()
    K = kernel(both, both)
    f = K @ c + b
    loss = weight @ cp.pos(1 - cp.multiply(2 * labels - 1, f[:30])) + cp.sum_squares(f[30:])
    expected = cp.Problem(cp.Minimize(cp.quad_form(c, cp.psd_wrap(K)) / 2 + loss)).solve("CLARABEL")
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    values = kernel(new, both) @ c.value + b.value
    assert solution.decision_function(new) == pytest.approx(values, abs=1e-3)
    cc.save(solution, tmp_path / "saved")
    assert cc.audit(
        cc.load(tmp_path / "saved", formulation=solution.formulation), rows, labels, weight
    ).ok


def test_unlabelled_rows_may_be_sparse_far_or_solved_natively():
    U = RANDOM.normal(size=(7, 4))
    expected = Universum(U).solve(X, y).objective
    for rows, extra in [(sp.csr_array(X), U), (X, sp.csr_array(U)), (X + 1e5, U + 1e5)]:
        for solver in SOLVERS:
            assert Universum(extra).solve(rows, y, solver=solver).objective == pytest.approx(
                expected
            )
    with pytest.raises(ValueError, match="unlabelled must be rows like those of X"):
        Universum(U[:, :3]).solve(X, y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("nu", [0.12, 0.55])
def test_the_one_class_svm_is_scikit_learns(nu, solver, tmp_path):
    weight = RANDOM.integers(1, 4, 90)
    solution = cc.OneClassSVM(nu, cc.RBF(0.2)).solve(X, sample_weight=weight, solver=solver)
    peer, new = svm.OneClassSVM(nu=nu, gamma=0.2, tol=1e-9).fit(X, sample_weight=weight), 1.5 * X
    scaled = nu * weight.sum() * solution.decision_function(new)
    assert scaled == pytest.approx(peer.decision_function(new), abs=1e-4)
    assert np.array_equal(solution.predict(new), peer.predict(new))
    cc.save(solution, tmp_path / "saved")
    assert cc.audit(cc.load(tmp_path / "saved"), X, sample_weight=weight).ok


def test_labels_are_asked_for_exactly_where_they_are_read():
    for form in (
        cc.SoftMarginPrimal(),
        cc.L1SVM(),
        cc.Logistic(kernel=cc.RBF()),
        cc.CrammerSinger(),
    ):
        with pytest.raises(ValueError, match="y is missing"):
            form.solve(X)
    with pytest.raises(ValueError, match="takes no labels"):
        cc.OneClassSVM().solve(X, y)


def test_a_ball_around_the_rows_is_not_taken_for_a_plane():
    class Ball(cc.Formulation):
        def state(self, data):
            a, t = cp.Variable(data.d), cp.Variable()
            inside = (data.X**2).sum(axis=1) - 2 * data.X @ a <= t
            return cc.Program(cp.Minimize(t + cp.sum_squares(a)), inside=inside)

    solution = Ball().solve([[0, 0], [6, 8], [3, 3]])
    assert solution.objective == pytest.approx(25)
    with pytest.raises(ValueError, match="defines no classifier"):
        solution.predict([[3, 4]])


@pytest.mark.parametrize("form", [cc.L1SVM(0.1), cc.CrammerSinger()])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_classifier_has_coefficients(form, classes):
    rows, labels = (part[: 50 * classes] for part in load_iris(return_X_y=True))
    model = cc.Classifier(form, multiclass="ovr").fit(rows, labels)
    scores = rows @ model.coef_.T + model.intercept_
    assert np.squeeze(scores) == pytest.approx(model.decision_function(rows))
    assert not hasattr(cc.Classifier(cc.Logistic(kernel=cc.RBF())).fit(X[:20], y[:20]), "coef_")


def test_features_are_selected_by_the_l1_svm():
    rows = np.c_[RANDOM.normal(size=(90, 3)), 4 * y + RANDOM.uniform(size=90)]
    model = cc.Classifier(cc.L1SVM())
    assert SelectFromModel(model).fit(rows, y).get_support().tolist() == [False] * 3 + [True]
    assert RFECV(model, cv=2).fit(rows, y).support_.tolist() == [False] * 3 + [True]
