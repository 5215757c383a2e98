import dataclasses
import pickle

import cvxpy as cp
import numpy as np
import pytest
from audit_samples import blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxclass as cc


@pytest.mark.parametrize(
    "model",
    [
        cc.SVC(),
        cc.SVC(kernel="linear", multiclass="ovr", class_weight="balanced"),
        cc.SVC(multiclass="tournament"),
        cc.Classifier(cc.L1SVM()),
        cc.Classifier(cc.CrammerSinger()),
        make_pipeline(StandardScaler(), cc.SVC()),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 4])
def test_own_estimators_pass_also_after_pickling(model, classes):
    X, y = blobs(50, 3, classes)
    for copy in (model.fit(X, y), pickle.loads(pickle.dumps(model))):
        report = cc.audit(copy, X, y)
        assert report.ok, report
        assert (report.suboptimality, report.changed_predictions) == (0, 0)
        assert (report.points["predicted"] == model.predict(X)).all()
    with pytest.raises(ValueError, match="not the data"):
        cc.audit(model, X + 1e-9, y)


@pytest.mark.parametrize(
    "form", [cc.WolfeDual(kernel=cc.RBF()), cc.RKHS(0.01), cc.SquaredHinge()], ids=repr
)
def test_a_run_that_was_cut_short_is_measured_against_the_optimum(form):
    X, y = blobs()
    with pytest.warns(ConvergenceWarning):
        rough = form.solve(X, y, solver="CLARABEL", max_iter=3)
    best, report = form.solve(X, y), cc.audit(rough, X, y)
    assert not report.ok
    assert report.optimum == pytest.approx(best.objective)
    assert report.suboptimality > 1e-6
    assert report.distance > 0
    assert report.changed_predictions == (rough.predict(X) != best.predict(X)).sum()


def test_the_auditor_sets_the_tolerance():
    X, y = blobs()
    settings = {"eps_abs": 1e-4, "eps_rel": 1e-4, "polishing": False}
    loose = cc.WolfeDual().solve(
        X, y, solver="OSQP", solver_options=settings, finish=False, tol=0.1
    )
    assert loose.kkt().ok
    assert not cc.audit(loose, X, y).ok
    assert cc.audit(loose, X, y, tol=0.1).verdict == "WITHIN THE TOLERANCE ASKED FOR"


def test_a_function_that_was_swapped_fails():
    X, y = blobs()
    solution = cc.WolfeDual(kernel=cc.RBF()).solve(X, y)
    other = dataclasses.replace(solution.function, c=np.roll(solution.function.c, 1))
    assert cc.audit(dataclasses.replace(solution, function=other), X, y).failed == ["function"]


def test_closed_form_estimators_are_sent_to_kkt():
    with pytest.raises(ValueError, match=r"kkt\(X, y\)"):
        cc.audit(cc.LDA().fit(*blobs()), *blobs())


@dataclasses.dataclass(repr=False)
class MisleadingNames(cc.Formulation):
    """The squared hinge, with weights named v and slacks named w."""

    kernel: object = None

    def state(self, data):
        v, b, w = (
            cp.Variable(data.d, name="v"),
            cp.Variable(name="b"),
            cp.Variable(data.n, name="w"),
        )
        margins = cp.multiply(data.y, data.X @ v + b)
        objective = cp.sum_squares(v) / 2 + data.weight @ cp.square(w)
        return cc.Program(cp.Minimize(objective), alpha=margins >= 1 - w)


@pytest.mark.parametrize("precomputed", [False, True])
def test_the_distance_is_between_the_classifiers_whatever_the_names(precomputed):
    X, y = blobs()
    K = cc.RBF()(X)
    form, rows = (
        (MisleadingNames(cc.Precomputed()), K) if precomputed else (MisleadingNames(cc.RBF()), X)
    )
    with pytest.warns(ConvergenceWarning):
        rough = form.solve(rows, y, solver="CLARABEL", max_iter=2)
    change = rough["c"] - form.solve(rows, y)["c"]
    for model in (rough, pickle.loads(pickle.dumps(rough))):
        assert cc.audit(model, rows, y).distance == pytest.approx((change @ K @ change) ** 0.5)
