"""Kernels that are positive semidefinite only where Σ c = 0.

The reference is LIBSVM on the kernel as given: its steps keep Σ α y = 0, so it needs no centring.
"""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import KFold, cross_val_score

import cvxclass as cc


def minus_distance(A, B):
    return -cdist(A, B)


def minus_squared_distance(A, B):
    """Of low rank once centred, and not made definite by adding any constant."""
    return -cdist(A, B, "sqeuclidean")


@dataclass
class Power(cc.Kernel):
    beta: float = 1.5

    def evaluate(self, A, B):
        return -7 - cdist(A, B) ** self.beta


KERNELS = [minus_distance, minus_squared_distance, additive_chi2_kernel, Power()]
LINE, LINE_Y = np.array([[0.0], [1], [2], [3], [9]]), [0, 1, 0, 1, 1]


def rows(seed=0, n=36, classes=2):
    """Overlapping classes with positive features, and new points beyond them."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return rng.uniform(0.1, 3, (n, 3)) + 0.7 * y[:, None], y, rng.uniform(0.1, 6, (12, 3))


def libsvm(kernel, X, y, weight=None, **parameters):
    model = svm.SVC(kernel=kernel, tol=1e-10, decision_function_shape="ovo", **parameters)
    return model.fit(X, y, weight)


def assert_close(found, expected, atol=1e-4):
    # LIBSVM keeps its kernel values in float32.
    np.testing.assert_allclose(found, expected, atol=atol, rtol=0)


def test_five_points_on_a_line():
    scores = [-1, 1 / 3, -1 / 3, 1, 1]
    model = cc.SVC(kernel=minus_distance).fit(LINE, LINE_Y)
    assert_close(model.decision_function(LINE), scores, 1e-12)
    assert model.kkt().ok
    assert "Σ c = 0" in model.kkt().notes[0]
    K = minus_distance(LINE, LINE)
    assert_close(cc.SVC(kernel="precomputed").fit(K, LINE_Y).decision_function(K), scores, 1e-12)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("solver", ["native", "CLARABEL"])
def test_every_form_predicts_with_the_kernel_as_given(kernel, solver):
    X, y, new = rows()
    expected, dual = libsvm(kernel, X, y).decision_function(new), cc.WolfeDual(1.0, kernel)
    solutions = [form.solve(X, y, solver=solver) for form in (dual, dual.primal(), dual.rkhs())]
    for s in solutions:
        assert_close(s.decision_function(new), expected)
        assert_close(kernel(new, X) @ s.c + s.b, s.decision_function(new), 1e-9)
        assert_close(s.b_interval, [s.b, s.b], 1e-9)
        assert s.kkt(X, y).ok
        assert cc.compare(s, solutions[0]).ok
        stated = s.problem
        assert stated.objective.value == pytest.approx(s.objective)
        assert max(np.max(constraint.violation()) for constraint in stated.constraints) < 1e-7


@pytest.mark.parametrize("seed", range(8))
def test_many_classes_and_weights(seed):
    X, y, new = rows(seed, 48, classes=3 + seed % 2)
    kernel, weight = KERNELS[seed // 2], np.random.default_rng(seed).integers(0, 4, 48) * 1.0
    parameters = {"C": 0.5, "class_weight": {0: 2.0}}
    kept = weight > 0
    reference = libsvm(kernel, X[kept], y[kept], weight[kept], **parameters)
    model = cc.SVC(kernel=kernel, decision_function_shape="ovo", **parameters).fit(X, y, weight)
    assert_close(model.decision_function(new), reference.decision_function(new), 1e-3)
    assert_close(
        [s.b_interval[0] - 1e-9 <= s.b <= s.b_interval[1] + 1e-9 for s in model.solutions_], 1
    )
    assert model.kkt(X, y, weight).ok
    assert cc.audit(model, X, y, weight).ok
    assert_close(
        pickle.loads(pickle.dumps(model)).decision_function(new),
        model.decision_function(new),
        1e-12,
    )


def test_a_float32_matrix_is_repaired_after_centring():
    X, y, new = rows()
    K, K_new = (minus_squared_distance(A, X).astype(np.float32) for A in (X, new))
    solution = cc.WolfeDual(kernel=cc.Precomputed()).solve(K, y)
    expected = libsvm(minus_squared_distance, X, y).decision_function(new)
    assert_close(solution.decision_function(K_new), expected, 1e-3)
    assert solution.kkt(K, y).ok


@pytest.mark.parametrize("form", ["dual", "primal", "rkhs"])
def test_a_solvers_raw_answer_is_carried_over_too(form):
    X, y, new = rows()
    form = getattr(cc.WolfeDual(1.0, minus_distance), form)()
    raw = form.solve(X, y, solver="CLARABEL", finish=False, tol=1e-5)
    assert_close(
        raw.decision_function(new), libsvm(minus_distance, X, y).decision_function(new), 1e-3
    )
    assert_close(minus_distance(new, X) @ raw.c + raw["b"], raw.decision_function(new), 1e-9)
    assert raw.kkt(X, y).gap == pytest.approx(raw.kkt().gap, abs=1e-10)


def test_check_takes_b_and_c_of_the_kernel_as_given():
    X, y, _ = rows()
    form = cc.WolfeDual(1.0, minus_distance)
    s = form.solve(X, y)
    assert_close(s.b, libsvm(minus_distance, X, y).intercept_[0])
    assert form.check(X, y, alpha=s.alpha, b=s.b).ok
    assert form.check(X, y, c=s.c, b=s.b).ok
    assert not form.check(X, y, alpha=s.alpha, b=s.b + 0.01).ok
    # The centred matrix cannot see the coefficient of the row that it is centred on.
    for extra in np.eye(len(y)):
        with pytest.raises(ValueError, match="sum to 0"):
            form.check(X, y, c=s.c + extra, alpha=s.alpha, b=s.b)


@pytest.mark.parametrize("kind", [cc.SquaredHinge, cc.CrammerSinger])
def test_so_does_the_check_of_a_variant(kind):
    X, y, _ = rows(n=18, classes=3 if kind.multiclass else 2)
    form = kind(kernel=minus_distance)
    s = form.solve(X, y)
    assert_close(minus_distance(X, X) @ s.c + s.b, s.decision_function(X), 1e-9)
    assert form.check(X, y, c=s.c, b=s.b).ok
    with pytest.raises(ValueError, match="sum to 0"):
        form.check(X, y, c=s.c + 0.01, b=s.b)


def test_compare_judges_functions_where_b_moves_with_c():
    X, y = np.array([[1, 0], [1, -2], [1, 3], [-1, 1], [-1, -1], [-1, 4]]), [1, 1, 1, 0, 0, 0]
    dual = cc.WolfeDual(5.0, minus_squared_distance)
    first, second = dual.solve(X, y, solver="native"), dual.primal().solve(X, y, solver="CLARABEL")
    assert_close([s.decision_function([[3, 7]]) for s in (first, second)], 3, 1e-8)
    assert cc.compare(first, second).ok
    assert "another b" in first.uniqueness().notes[0]


def test_the_squared_loss_solves_the_bordered_system():
    X, y, new = rows()
    n, K = len(y), minus_distance(X, X)
    system = np.block([[K + 0.01 * n * np.eye(n), np.ones((n, 1))], [np.ones(n), 0]])
    *c, b = np.linalg.solve(system, np.r_[2.0 * y - 1, 0])
    solution = cc.RKHS(0.01, "squared", minus_distance).solve(X, y)
    assert_close(solution.decision_function(new), minus_distance(new, X) @ c + b, 1e-9)
    assert solution.kkt(X, y).ok


VARIANTS = [
    cc.SquaredHinge(),
    cc.Logistic(),
    cc.NuSVM(0.7),
    cc.NearestPoints(0.08),
    cc.RobustSVM(),
    cc.CrammerSinger(),
    cc.NuSVM(0.7).dual(),
]


@pytest.mark.parametrize("form", VARIANTS, ids=repr)
def test_variants_match_the_linear_problem_that_the_kernel_stands_for(form):
    # −‖x − z‖² is 2x·z, but for terms that depend on one point only.
    X, y, new = rows(classes=3 if form.multiclass else 2)
    linear = form.solve(X * 2**0.5, y)
    form = pickle.loads(pickle.dumps(form)).set_params(kernel=minus_squared_distance)
    solution = form.solve(X, y)
    assert solution.objective == pytest.approx(linear.objective, rel=1e-6)
    assert_close(solution.decision_function(new), linear.decision_function(new * 2**0.5), 1e-5)
    assert solution.kkt(X, y).ok


def test_the_path_and_its_intercepts():
    X, y, new = rows(n=16)
    path = cc.path(X, y, kernel=minus_distance)
    for line in path.to_frame().iloc[[2, -3]].itertuples():
        reference = libsvm(minus_distance, X, y, C=line.C)
        solution = path.at(line.C)
        assert solution.b_interval[0] - 1e-7 <= line.b <= solution.b_interval[1] + 1e-7
        assert_close(
            solution.decision_function(new) - solution.b,
            reference.decision_function(new) - reference.intercept_,
        )


def test_cross_validation_and_leave_one_out_match_refits():
    X, y, _ = rows(n=30)
    Cs, folds = [0.3, 3.0], KFold(3)
    search = cc.SVCCV(Cs=Cs, kernel=minus_distance, cv=folds).fit(X, y)
    models = [svm.SVC(kernel=minus_distance, C=C, tol=1e-10) for C in Cs]
    expected = [cross_val_score(model, X, y, cv=folds).mean() for model in models]
    assert_close(search.cv_results_["mean_test_score"], expected, 1e-12)
    wrong = 1 - cross_val_score(models[1], X, y, cv=KFold(len(y)))
    assert cc.leave_one_out(cc.WolfeDual(3.0, minus_distance), X, y).errors == wrong.sum()


def test_audit_of_scikit_learn():
    X, y, _ = rows(classes=3)
    model = libsvm(minus_distance, X, y)
    assert cc.audit(model, X, y, tol=1e-5).ok
    model._intercept_ += 0.05
    model.intercept_ = model._intercept_.copy()
    assert not cc.audit(model, X, y, tol=1e-5).ok


@pytest.mark.parametrize("kind", [cc.WolfeDual, cc.SquaredHinge])
def test_saved_solutions_predict_and_verify(kind, tmp_path):
    X, y, new = rows()
    K, file = minus_distance(X, X), tmp_path / "solution.npz"
    for kernel, train, test in [
        (minus_distance, X, new),
        (cc.Precomputed(), K, minus_distance(new, X)),
    ]:
        solution = kind(kernel=kernel).solve(train, y)
        cc.save(solution, file)
        loaded = cc.load(file, formulation=solution.formulation)
        assert_close(loaded.decision_function(test), solution.decision_function(test), 1e-12)
        assert loaded.kkt(train, y).ok


@dataclass
class Restated(cc.SquaredHinge):
    def intercept(self, shape=()):
        return cp.Variable(name="b", nonpos=True)


@pytest.mark.parametrize(
    "form",
    [
        cc.WolfeDual(kernel=minus_distance, fit_intercept=False),
        cc.SquaredHinge(kernel=minus_distance, fit_intercept=False),
        cc.SoftMarginPrimal(kernel=minus_distance).subject_to(low=lambda v: v["b"] <= 0),
        Restated(kernel=minus_distance),
    ],
    ids=repr,
)
def test_without_a_free_intercept_the_kernel_is_indefinite(form):
    with pytest.raises(cc.IndefiniteKernel, match="free intercept") as caught:
        form.solve(LINE, LINE_Y)
    v = caught.value.witness
    assert v @ minus_distance(LINE, LINE) @ v < 0


@pytest.mark.parametrize("kernel", [Power(2.01), Power(3.0), cc.Tanh(0.1, 0), cdist])
def test_the_witness_of_a_truly_indefinite_kernel_balances(kernel):
    X, y, _ = rows()
    with pytest.raises(cc.IndefiniteKernel, match="sum to 0") as caught:
        cc.SVC(kernel=kernel).fit(X, y, np.arange(len(y)) % 5)
    v = caught.value.witness
    assert_close([v.sum(), v @ v, *v[::5]], [0, 1, *[0] * 8], 1e-12)
    assert v @ kernel(X, X) @ v < 0
    assert f"v'Kv = {v @ kernel(X, X) @ v:.3g} " in str(caught.value)


def test_tied_intercepts_take_a_conditional_kernel_on_any_number_of_rows():
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) % 3
    shifted = cc.CrammerSinger(kernel=cc.Polynomial(1, 1.0, -5.0)).solve(X, y)
    assert shifted.objective == pytest.approx(cc.CrammerSinger().solve(X, y).objective, rel=1e-7)
