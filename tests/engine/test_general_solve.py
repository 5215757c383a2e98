import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import stated_problems as bank
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from stated_problems import OVERLAPPING, SEPARABLE, PosHinge, Stated, X, blobs, cancer, restated

import cvxclass as cc
from cvxclass.engine.formulated import is_built_in_form

HARD_CASES = {
    "large units": (X * 1e6, SEPARABLE, np.inf, 4e-13),
    "large units, soft": (X * 1e6, SEPARABLE, 1, 4e-13),
    "small units": (X * 1e-6, SEPARABLE, np.inf, 4e11),
    "mixed units": (X * [1e6, 1e-6], OVERLAPPING, 1, 3),
    "offset": (X + 1e4, OVERLAPPING, 1, 372 / 121),
    "constant column": (np.c_[X, np.full(6, 1e6)], OVERLAPPING, 1, 372 / 121),
    "huge C": (X, SEPARABLE, 1e10, 0.4),
    "thin margin": (bank.thin(1e-6), SEPARABLE, np.inf, 2e12),
    "no signal": (np.ones((6, 2)), [0, 0, 0, 0, 1, 1], 1, 4),
    "conflicting rows": ([[0], [0], [-2], [2]], [-1, 1, -1, 1], 1, 2.125),
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_hard_inputs_reach_their_known_optimum(case):
    features, y, C, optimum = HARD_CASES[case]
    primal = restated(cc.WolfeDual(C).primal())
    for form in (primal, primal.dual(), restated(cc.WolfeDual(C))):
        try:
            assert form.solve(features, y).objective == pytest.approx(optimum, rel=1e-7, abs=0)
        except cc.NotCertified:
            # A dual on features 1e12 apart is past what Clarabel resolves.
            assert case == "mixed units"
            assert form is not primal


@pytest.mark.parametrize("offset", [1e8, 1e10, 1e13])
@pytest.mark.parametrize(
    "form", [cc.L1SVM(), cc.MaxMargin(), cc.NearestPoints(), restated(cc.HardMarginPrimal())]
)
def test_an_offset_never_yields_a_wrong_claim(form, offset):
    expected = form.solve(X, SEPARABLE).objective
    try:
        assert form.solve(X + offset, SEPARABLE).objective == pytest.approx(expected, rel=1e-6)
    except cc.NotCertified as error:
        assert "Centre" in str(error)  # noqa: PT017


@pytest.mark.parametrize("form", [cc.L1SVM(), cc.L1SVM().dual()])
def test_a_feature_of_zeros_changes_nothing(form):
    features, y = blobs()
    solution = form.solve(np.c_[features, np.zeros(60)], y)
    np.testing.assert_allclose(solution.w, [*form.solve(features, y).w, 0], atol=1e-12)


def test_raw_cancer_matches_the_standard_solver():
    features, y = cancer(standardised=False)
    for form in (cc.SoftMarginPrimal(1), cc.HardMarginPrimal()):
        general, standard = restated(form).solve(features, y), form.solve(features, y)
        assert general.objective == pytest.approx(standard.objective, rel=1e-7)
        assert general.support.tolist() == standard.support.tolist()


@pytest.mark.parametrize("build", [bank.semidefinite, bank.second_order, bank.power_cone])
def test_each_cone_and_its_dual_reach_the_svm(build):
    for form in (Stated(build), Stated(build).dual()):
        solution = form.solve(X, OVERLAPPING)
        assert solution.objective == pytest.approx(372 / 121, rel=1e-7)
        np.testing.assert_allclose(solution.w, [6 / 11, -2 / 11], atol=1e-4)
        assert solution.problem.objective.value == pytest.approx(solution.objective)


def test_the_exponential_cone_agrees_with_a_smooth_method():
    from scipy.optimize import minimize

    def objective(v):
        return v[:2] @ v[:2] / 2 + np.exp(-OVERLAPPING * (X @ v[:2] + v[2])).sum()

    form, expected = Stated(bank.exponential_cone), minimize(objective, np.zeros(3)).fun
    assert form.solve(X, OVERLAPPING).objective == pytest.approx(expected, rel=1e-7)
    assert form.dual().solve(X, OVERLAPPING).objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("solver", "form"),
    [(solver, form) for solver in ("OSQP", "SCS", "HIGHS") for form in (cc.L1SVM(), PosHinge())]
    + [("SCIPY", cc.L1SVM()), ("SCS", Stated(bank.semidefinite)), ("SCS", cc.Logistic())]
    + [("SCS", cc.RobustSVM()), ("SCS", Stated(bank.power_cone))],
)
def test_a_named_solver_is_the_one_that_runs(solver, form):
    solution = form.solve(X, OVERLAPPING, solver=solver)
    assert solution.solver == solver
    assert "CLARABEL" not in " ".join(solution.kkt().stages)
    assert solution.objective == pytest.approx(form.solve(X, OVERLAPPING).objective, rel=2e-7)


def test_cvxpy_s_wrong_optimum_for_pos_is_never_certified():
    raw = PosHinge().solve(X, OVERLAPPING, solver="HIGHS", finish=False)
    program = PosHinge().program(X, OVERLAPPING)
    with np.errstate(invalid="ignore"):
        program.problem.solve(solver="HIGHS", time_limit=10.0)
    for solution in (raw, program.solution()):
        assert solution.kkt().ok == (solution.objective == pytest.approx(372 / 121, rel=1e-7))
    assert not PosHinge().check(X, OVERLAPPING, w=[0, 0], b=0)


def test_a_raw_answer_comes_with_its_honest_report():
    loose = {"eps_abs": 1e-2, "eps_rel": 1e-2, "polishing": False}
    raw = cc.L1SVM().solve(*blobs(), solver="OSQP", solver_options=loose, finish=False)
    assert not raw.kkt().ok
    assert np.all(cc.L1SVM().solve(*blobs(), finish=False).alpha > 0)


def test_a_program_solved_by_the_user_is_certified():
    program = cc.RobustSVM().program(*blobs())
    program.problem.solve(solver="CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=1e-10, tol_feas=1e-10)
    assert program.solution().kkt().ok
    program.variables["b"].value = program.variables["b"].value + 0.01
    assert "alpha feasibility" in program.solution().kkt().failed


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"time_limit": 1e-9}])
@pytest.mark.parametrize("solver", [None, "OSQP", "HIGHS"])
def test_the_user_s_limit_warns(limit, solver):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))) as caught:
        assert not cc.L1SVM().solve(*blobs(), solver=solver, **limit).kkt().ok
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "native"}, "Pnorm in the constraint 'size' is not in the table"),
        ({"warm_start": np.zeros(6)}, "warm_start"),
        ({"cache_size": 10}, "cache_size"),
        ({"solver": "OSQP"}, "cannot solve this kind"),
        ({"solver": "NONESUCH"}, "not installed"),
        ({"solver": "CLARABEL", "solver_options": {"nonesuch": 1}}, "nonesuch"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    form = cc.RobustSVM().subject_to(size=lambda v: cp.pnorm(v["w"], 3) <= 9)
    with pytest.raises(ValueError, match=message):
        form.solve(X, OVERLAPPING, **options)


def test_an_unreachable_tolerance_raises_with_the_best_answer():
    # Newton's method, which can leave only rounding, does not finish power cones.
    form = cc.Logistic().subject_to(ball=lambda v: cp.pnorm(v["w"], 3, approx=False) <= 0.1)
    with pytest.raises(cc.NotCertified) as caught:
        form.solve(X, OVERLAPPING, tol=1e-18, solver="CLARABEL")
    assert caught.value.solution.kkt().gap < 1e-6


@pytest.mark.parametrize("solver", [None, "OSQP"])
@pytest.mark.parametrize(("features", "y"), [(X, OVERLAPPING), (bank.thin(-1e-3), SEPARABLE)])
def test_infeasibility_comes_with_a_point_in_both_hulls(features, y, solver):
    with pytest.raises(cc.Infeasible, match="alpha") as caught:
        restated(cc.HardMarginPrimal()).solve(features, y, solver=solver)
    alpha = caught.value.witness["alpha"]
    assert alpha.min() >= 0
    assert alpha.sum() == pytest.approx(1)
    np.testing.assert_allclose((alpha * y) @ np.c_[features, np.ones(6)], 0, atol=1e-12)


def test_infeasibility_in_a_curved_cone():
    form = cc.HardMarginPrimal().subject_to(short=lambda v: cp.norm(v["w"]) <= 0.5)
    with pytest.raises(cc.Infeasible, match="alpha, short"):
        form.solve(X, SEPARABLE)
    with pytest.raises(cc.Unbounded):
        form.dual().solve(X, SEPARABLE)


def test_unboundedness_comes_with_a_ray():
    y = np.array([-1, -1, -1, -1, 1, 1])
    with pytest.raises(cc.Unbounded, match="rho") as caught:
        cc.NuSVM(0.9).solve(X, y)
    point, direction = caught.value.witness.values()
    far = {name: point[name] + 1e3 * direction[name] for name in point}
    assert np.all(y * (X @ far["w"] + far["b"]) >= far["rho"] - far["xi"] - 1e-6)
    assert far["xi"].min() >= 0
    assert far["w"] @ far["w"] / 2 - 0.9 * far["rho"] + far["xi"].mean() < -900


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda data, w, b, m: cc.Program(cp.Minimize(cp.norm1(w) + cp.sum(cp.sqrt(m)))),
            r"in the objective, Σᵢ √\(yᵢ\(xᵢ·w \+ b\)\) is concave",
        ),
        (
            lambda data, w, b, m: cc.Program(cp.Maximize(b), unit=cp.norm(w) == 1),
            "in the constraint 'unit', ‖w‖ is convex where an affine",
        ),
        (
            lambda data, w, b, m: cc.Program(cp.Minimize(cp.sum(m) + cp.log(cp.norm(w)))),
            r"log\(‖w‖\) is neither",
        ),
        (lambda data, w, b, m: cp.Problem(cp.Minimize(b)), "returned a Problem"),
    ],
)
def test_a_bad_statement_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        Stated(build).solve(X, OVERLAPPING)


def test_a_subclass_that_forgot_its_decorator_still_has_parameters():
    class Forgetful(cc.L1SVM):
        limit: float = 1.0

    form = clone(Forgetful(C=2, limit=3)).set_params(limit=4)
    assert form.get_params() == {"C": 2, "fit_intercept": True, "limit": 4}
    assert form.solve(X, OVERLAPPING).formulation.limit == 4


def test_parameters_hidden_in_an_init_are_refused():
    class Hidden(cc.Formulation):
        def __init__(self, C=1.0):
            self.C = C

    with pytest.raises(ValueError, match="'C', which is not a field"):
        Hidden(2)


@pytest.mark.parametrize(
    "form", [cc.SoftMarginPrimal(), cc.RKHS(1 / 12), cc.WolfeDual(), cc.WolfeDual(9, cc.RBF(0.5))]
)
def test_an_idle_constraint_leaves_a_built_in_form_s_classifier(form):
    name = "alpha" if isinstance(form, cc.WolfeDual) else "xi"
    changed = form.subject_to(idle=lambda v: v[name] <= 100)
    assert not is_built_in_form(changed)
    expected = form.solve(X, OVERLAPPING).decision_function(X + 0.3)
    for variant in (changed, changed.dual(), pickle.loads(pickle.dumps(changed))):
        found = variant.solve(X, OVERLAPPING).decision_function(X + 0.3)
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_added_constraints_keep_the_parameters():
    base = cc.SoftMarginPrimal(kernel=cc.RBF(1.0))
    form = base.subject_to(one=lambda v: v["b"] == 0).subject_to(
        two=lambda v, data: v["xi"] <= 5 * data.weight
    )
    other = clone(form).set_params(C=7, kernel__gamma=0.5)
    assert (other.C, other.kernel.gamma, form.C, base.C, base.kernel.gamma) == (7, 0.5, 1, 1, 1)
    expected = cc.SoftMarginPrimal(7, cc.RBF(0.5), fit_intercept=False).solve(X, OVERLAPPING)
    assert other.solve(X, OVERLAPPING).objective == pytest.approx(expected.objective, rel=1e-7)
    with pytest.raises(ValueError, match="no parameter 'D'"):
        form.set_params(D=1)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"alpha": lambda v: v["w"] >= 0}, "has a constraint 'alpha'"),
        ({"sign": lambda v: v["v"] >= 0}, "no variable 'v'"),
        ({"sign": True}, "as a function"),
    ],
)
def test_a_bad_added_constraint_is_named(constraints, message):
    with pytest.raises(ValueError, match=message):
        cc.L1SVM().subject_to(**constraints).solve(X, OVERLAPPING)


@pytest.mark.parametrize(
    "form",
    [cc.L1SVM(5).subject_to(sign=lambda v: v["w"] >= -1), cc.L1SVM(5).dual(), cc.CrammerSinger(5)],
)
def test_grid_searches_reach_the_parameters(form):
    features, y = blobs(45, classes=3, seed=1)
    features, y = np.r_[features, features[y == 0]], np.r_[y, y[y == 0]]
    grid = {"formulation__C": [1e-4, 1]}
    search = GridSearchCV(cc.Classifier(form), grid, cv=2, error_score="raise").fit(features, y)
    assert search.best_params_["formulation__C"] == search.best_estimator_.formulation.C == 1
    assert form.C == 5
    assert search.best_estimator_.kkt().ok
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert copy.predict(features).tolist() == search.predict(features).tolist()
    assert copy.kkt(features, y).ok


@pytest.mark.parametrize(
    "form",
    [cc.L1SVM(), cc.Logistic(), cc.NuSVM(), cc.NearestPoints(0.1), cc.CrammerSinger().dual()],
)
def test_weights_act_like_repeats_and_sparse_like_dense(form):
    features, y = blobs(30)
    weight = np.arange(30) % 3
    weighted = form.solve(sp.csr_array(features), y, weight)
    repeated = form.solve(features.repeat(weight, axis=0), y.repeat(weight))
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-7)
    multiplier = weighted["a" if isinstance(form, cc.NearestPoints) else "alpha"]
    assert len(multiplier) == 30
    assert not multiplier[weight == 0].any()
    assert weighted.kkt().points.index.tolist() == np.flatnonzero(weight).tolist()


def test_features_are_not_mistaken_for_rows():
    features, y = blobs(6, 5)
    solution = cc.L1SVM().subject_to(cap=lambda v: v["w"] <= 1).solve(features, y, np.arange(6) > 0)
    assert (len(solution["cap"]), len(solution["xi"])) == (5, 6)


def test_a_problem_without_a_classifier_says_how_to_give_it_one():
    @dataclass
    class Renamed(cc.Formulation):
        def state(self, data):
            v = cp.Variable(data.d, name="v")
            residual = data.X.T @ data.X @ v - data.X.T @ data.y
            return cc.Program(cp.Minimize(cp.sum_squares(residual)), w=cp.abs(v) <= 9)

    class Predicting(Renamed):
        def classifier(self, data, values):
            return cc.hyperplane(data, values["v"])

    with pytest.raises(ValueError, match="Override classifier"):
        Renamed().solve(X, SEPARABLE).predict(X)
    expected = np.linalg.lstsq(X, SEPARABLE)[0]
    found = Predicting().dual().solve(X, SEPARABLE).decision_function(np.eye(2))
    np.testing.assert_allclose(found, expected, atol=1e-8)
