"""An optimum of w = 0 is returned exactly, and a small w is not mistaken for it."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris

import cvxclass as cc
from cvxclass.verify.constant import NOTE, is_constant

#: The second class lies between rows of the first, so no slope pays.
LINE, NESTED = np.array([[0.1], [0.7], [1.3], [2.2], [2.9], [1.1], [1.7]]), [0, 0, 0, 0, 0, 1, 1]
#: Both classes have the mean 0.7.
LEVEL, HALVES = np.array([[0.1], [0.7], [1.3], [0.3], [0.6], [1.2]]), [0, 0, 0, 1, 1, 1]
IRIS, SPECIES = (part[50:] for part in load_iris(return_X_y=True))
GRAM = cc.Precomputed()


class HandDual(cc.Formulation):
    def state(self, data):
        lam = cp.Variable(data.n, name="lam")
        value = cp.sum(lam) - cp.sum_squares(data.X.T @ cp.multiply(data.y, lam)) / 2
        return cc.Program(cp.Maximize(value), low=lam >= 0, high=lam <= 1, level=data.y @ lam == 0)

    def classifier(self, data, values):
        return cc.hyperplane(data, data.X.T @ (data.y * values["lam"]), values["level"])


def with_duals(*forms):
    return [form for primal in forms for form in (primal, primal.dual())]


def assert_constant(solution, X, y, objective, b):
    assert is_constant(solution.function)
    assert solution.objective == pytest.approx(objective, abs=1e-9)
    assert np.unique(solution.decision_function(X)) == pytest.approx([b], rel=1e-9, abs=0)
    assert NOTE in solution.report.notes
    assert solution.kkt(X, y).certified


@pytest.mark.parametrize(
    ("form", "solver"),
    [(form, None) for form in with_duals(cc.SoftMarginPrimal(), cc.L1SVM(), HandDual())]
    + [(form, "native") for form in (*with_duals(cc.SoftMarginPrimal()), cc.L1SVM(), HandDual())],
    ids=repr,
)
def test_a_class_inside_another_gets_the_majority_label(form, solver):
    # At f = −1 the two inner rows lose 2 each.
    solution = form.solve(LINE, NESTED, solver=solver)
    assert_constant(solution, LINE, NESTED, 4, -1)
    assert solution.margin == np.inf


@pytest.mark.parametrize("kernel", [cc.Linear(), GRAM], ids=repr)
@pytest.mark.parametrize("dual", [False, True])
@pytest.mark.parametrize("kind", [cc.NuSVM, cc.MaxMargin, cc.NearestPoints])
def test_overlapping_hulls_give_zero(kind, dual, kernel):
    form, X = kind(kernel=kernel), LINE @ LINE.T if kernel is GRAM else LINE
    assert_constant((form.dual() if dual else form).solve(X, NESTED), X, NESTED, 0, 0)


@pytest.mark.parametrize(
    "form",
    with_duals(cc.Logistic(), cc.SquaredHinge(), cc.L1SVM(), cc.RobustSVM(), HandDual()),
    ids=repr,
)
def test_equal_means_favour_neither_class(form):
    loss = np.log(2) if "Logistic" in repr(form) else 1
    assert_constant(form.solve(LEVEL, HALVES), LEVEL, HALVES, 6 * loss, 0)


def test_the_order_of_the_rows_decides_no_prediction():
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(100)
        model = cc.Classifier(cc.NearestPoints()).fit(IRIS[order], SPECIES[order])
        assert not model.decision_function(IRIS).any()
        assert (model.predict(IRIS) == 1).all()


def test_a_zero_optimum_agrees_with_its_dual():
    X, y = load_breast_cancer(return_X_y=True)
    X, form = X[:, :2], cc.NuSVM(0.1)
    primal = form.solve(X, y)
    assert cc.compare(primal, form.dual().solve(X, y)).verdict == "AGREE"
    assert form.dual().check(X, y, w=primal.w, b=primal.b, alpha=primal.alpha).certified


@pytest.mark.parametrize(
    "form", with_duals(cc.SoftMarginPrimal(kernel=GRAM), cc.NearestPoints(kernel=GRAM)), ids=repr
)
def test_a_conditionally_definite_kernel_and_its_saved_file(form, tmp_path):
    # Where Σ α y = 0, −½(x − z)² acts as xz does.
    K = -((LINE - LINE.T) ** 2) / 2
    objective, b = (0, 0) if "Nearest" in repr(form) else (4, -1)
    assert_constant(solution := form.solve(K, NESTED), K, NESTED, objective, b)
    cc.save(solution, tmp_path / "constant")
    loaded = cc.load(tmp_path / "constant")
    assert np.array_equal(loaded.decision_function(K), solution.decision_function(K))
    assert cc.audit(loaded, K, NESTED).certified


def test_many_classes_with_equal_means_tie_exactly():
    X, y = np.r_[LEVEL, [[0.2], [0.8], [1.1]]], np.repeat([0, 1, 2], 3)
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(9)
        model = cc.SVC(kernel="linear").fit(X[order], y[order])
        assert not model.coef_.any()
        assert (model.predict(X) == 0).all()


def test_whole_valued_variables_leave_an_exact_zero():
    class Selecting(cc.Formulation):
        def state(self, data):
            w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
            used = cp.Variable(data.d, boolean=True, name="used")
            losses = cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
            cost = cp.norm1(w) + cp.sum(losses)
            return cc.Program(
                cp.Minimize(cost), bound=cp.abs(w) <= 100 * used, one=cp.sum(used) == 1
            )

    assert_constant(Selecting().solve(LINE, NESTED), LINE, NESTED, 4, -1)


@pytest.mark.parametrize(
    ("form", "slope"),
    [
        (cc.SoftMarginPrimal(1e-15), 1),
        (cc.Logistic(1e-10), 0.5),
        (cc.SquaredHinge(1e-12), 2),
        (cc.SquaredHinge(1e-12).dual(), 2),
    ],
    ids=repr,
)
def test_a_tiny_w_is_kept(form, slope):
    # As C → 0 every margin is about 0, so w = C × the loss's slope there × Σ y x.
    w = form.C * slope * (2.0 * SPECIES - 3) @ IRIS
    assert form.solve(IRIS, SPECIES).w == pytest.approx(w, rel=1e-5, abs=0)
