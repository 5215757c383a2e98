"""Any composite solves natively to its statement's optimum, and only if it was read rightly."""

import dataclasses
import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from model.composites import sample
from model.spellings import MANY_CLASSES, MODELS, OPTIMA, WITH_KERNELS, Spelled
from reference_data import load

import cvxclass as cc
from cvxclass.model import expressions, reader, slacks
from cvxclass.model.functions import PLQ

SPELLINGS = [(name, k) for name, states in MODELS.items() for k in range(len(states))]
CASES = [(*case, cc.Linear()) for case in SPELLINGS]
CASES += [(*case, cc.RBF(0.3)) for case in SPELLINGS if case[0] in WITH_KERNELS]


@pytest.mark.parametrize(("name", "spelling", "kernel"), CASES)
def test_native_and_conic_routes_agree(name, spelling, kernel):
    X, y, weight = sample(name)
    weight[3] = 0
    form = Spelled(name, spelling, kernel)
    ours, theirs = (form.solve(X, y, weight, solver=solver) for solver in ("native", "CLARABEL"))
    assert ours.report.certified
    assert abs(ours.report.gap) <= 1e-9
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-6)
    assert ours.kkt(X, y, weight).ok
    # The conic certificate knows nothing of the reader, and accepts its variables and multipliers.
    if name not in ("wolfe", "hulls", "rkhs") and kernel == cc.Linear():
        names = form.program(X, y, weight)
        point = {k: ours[k] for k in (*names.variables, *names.constraints)}
        assert form.check(X, y, weight, **point).ok
    if name not in ("wolfe", "hulls", "l1", "l1 ball", *MANY_CLASSES):
        new = sample(name, seed=1)[0]
        assert np.ptp(ours.decision_function(new) - theirs.decision_function(new)) < 1e-3


@pytest.mark.parametrize(("name", "spelling"), [case for case in SPELLINGS if case[0] in OPTIMA])
def test_published_optima_on_heart_scale(name, spelling):
    X, y = load("heart_scale")[:2]
    solution = Spelled(name, spelling).solve(sp.csr_array(X).toarray(), y, solver="native")
    assert solution.objective == pytest.approx(OPTIMA[name], abs=6e-8, rel=3e-9)


@pytest.mark.parametrize("name", ["hinge", "huber", "logistic", "elastic net", "nu"])
def test_sparse_and_far_rows_give_the_same_function(name):
    X, y, weight = sample(name)
    X = np.round(X * 64) / 64 * (np.abs(X) > 0.5)
    form = Spelled(name)
    expected = form.solve(X, y, weight, solver="native").decision_function(X)
    for rows in (sp.csr_array(X), X + 2.0**24):
        found = form.solve(rows, y, weight, solver="native").decision_function(rows)
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.3)])
@pytest.mark.parametrize("name", ["hinge", "logistic", "nu", "hulls"])
def test_a_native_solution_is_saved_pickled_and_audited(name, kernel, tmp_path):
    X, y, _ = sample(name)
    form = cc.NearestPoints(0.1, kernel) if name == "hulls" else Spelled(name, 0, kernel)
    solution = form.solve(X, y, solver="native")
    cc.save(solution, tmp_path / "saved")
    loaded = cc.load(tmp_path / "saved", formulation=form)
    assert np.array_equal(loaded.decision_function(X), solution.decision_function(X))
    assert cc.audit(loaded, X, y).ok
    assert pickle.loads(pickle.dumps(solution)).kkt(X, y).ok
    altered = dataclasses.replace(loaded, values={**loaded.values, "b": loaded.values["b"] + 0.1})
    assert not cc.audit(altered, X, y).ok


def test_coordinates_in_a_kernels_space_are_computed_on_request():
    X, y, _ = sample("logistic")
    solution = cc.Logistic(kernel=cc.RBF(0.3)).solve(X, y, solver="native")
    assert "w" not in solution.values
    assert np.linalg.norm(solution["w"]) == pytest.approx(2 / solution.margin)
    assert solution.problem.objective.value == pytest.approx(solution.objective)
    assert max(np.max(c.violation()) for c in solution.problem.constraints) < 1e-9


def test_a_kernel_problem_has_no_limit_on_rows():
    X, y, _ = sample("nu", n=5_200, d=2)
    solution = cc.NuSVM(0.7, cc.RBF(0.5)).solve(X, y)
    assert solution.solver == "native"
    assert solution["alpha"].sum() == pytest.approx(0.7)
    point = {"c": solution.c, "b": solution.b, "rho": solution["rho"]}
    assert solution.formulation.check(X, y, **point).ok
    assert not solution.formulation.check(X, y, **point | {"c": 1.01 * solution.c}).ok


@pytest.mark.parametrize("name", ["logistic", "robust", "l1"])
def test_a_large_problem_is_checked_on_its_composite(name):
    X, y, _ = sample(name, n=1_200)
    form = Spelled(name)
    solution = form.solve(X, y)
    assert form.check(X, y, w=solution.w, b=solution.b).ok
    report = form.check(X, y, w=1.05 * solution.w, b=solution.b)
    assert not report.ok
    assert report.suboptimality == pytest.approx(report.primal - solution.objective, rel=1e-4)


@dataclasses.dataclass
class Stated(cc.Formulation):
    build: object

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        return cc.Program(cp.Minimize(self.build(w, b, cp.multiply(data.y, data.X @ w + b))))


@pytest.mark.parametrize(
    "build",
    [
        lambda w, b, m: cp.sum_squares(cp.hstack([w, b])) + cp.sum(cp.pos(1 - m)),
        lambda w, b, m: cp.sum_squares(w - 1) + (np.arange(m.size) % 3) @ cp.pos(1 - m) ** 2,
        lambda w, b, m: cp.square(cp.norm(w, "inf")) + cp.sum(cp.logistic(-m)),
        lambda w, b, m: cp.sum_squares(w) - cp.mean(m) + cp.sum_squares(m - cp.mean(m)),
        lambda w, b, m: cp.sum_squares(w) + cp.tv(w) + cp.tv(w[:1]) + cp.sum(cp.exp(-m)),
    ],
)
def test_other_sums_of_the_tables_functions(build):
    X, y, _ = sample("hinge", n=100)
    ours, theirs = (Stated(build).solve(X, y, solver=s) for s in ("native", "CLARABEL"))
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-7)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


def test_a_warm_start_takes_fewer_steps():
    X, y, _ = sample("logistic", n=300)
    first = cc.Logistic(C=100).solve(X, y, solver="native")
    cold, warm = (
        cc.Logistic(C=101).solve(X, y, solver="native", warm_start=start) for start in (None, first)
    )
    steps = [int(s.report.stages[0].split(": ")[1].split()[0]) for s in (cold, warm)]
    assert warm.objective == pytest.approx(cold.objective, rel=1e-9)
    assert steps[1] < steps[0]


def test_route_says_what_was_read_or_what_stood_in_the_way():
    X, y, _ = sample("hinge", n=1_200)
    assert Spelled("hinge", 1).route(X, y) == (
        "native, because CVXPY would be much slower at this size. "
        "It reads as the standard SVM at C = 0.5."
    )
    assert "dual of the standard SVM" in Spelled("wolfe").route(X, y)
    assert cc.L1SVM().route(X[:50], y[:50]).startswith("CLARABEL, because the stated problem is")
    assert "a composite of absolute value (4), hinge (1,200)." in cc.L1SVM().route(X, y)
    cubic = cc.L1SVM().subject_to(size=lambda v: cp.pnorm(v["w"], 3) <= 1)
    reason = "Pnorm in the constraint 'size' is not in the table of functions"
    assert cubic.route(X, y) == f"CLARABEL, because {reason}."
    with pytest.raises(ValueError, match=reason):
        cubic.solve(X, y, solver="native")


@pytest.mark.parametrize("spelling", range(len(MODELS["hinge"])))
def test_a_restated_svm_has_the_analyses_of_the_standard_one(spelling):
    X, y, _ = sample("hinge", n=16, d=2)
    form, standard = Spelled("hinge", spelling), cc.SoftMarginPrimal(0.5)
    solution, expected = form.solve(X, y), standard.solve(X, y)
    assert solution.exact().w == expected.exact().w
    assert solution.uniqueness().alpha_range == pytest.approx(expected.uniqueness().alpha_range)
    assert cc.path(X, y, formulation=form).at(C=0.5).w == pytest.approx(np.ravel(solution.w))
    ours, theirs = (cc.leave_one_out(each, X, y) for each in (form, standard))
    assert (ours.errors, ours.methods) == (theirs.errors, theirs.methods)
    assert cc.plot.multipliers(solution) is not None


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", [cc.Linear(), cc.RBF(0.3), cc.Polynomial(2)])
@pytest.mark.parametrize("kind", [cc.SoftMarginPrimal, cc.WolfeDual, cc.RKHS, cc.HardMarginPrimal])
def test_a_standard_forms_known_problem_is_the_one_that_it_states(kind, kernel, fit_intercept):
    from cvxclass.engine.formulated import read_data
    from cvxclass.engine.statement import Statement

    X, y, weight = sample("hinge", n=12)
    known = kind(kernel=kernel, fit_intercept=fit_intercept)
    read = type("Read", (kind,), {})(kernel=kernel, fit_intercept=fit_intercept)
    found = Statement(read, read_data(read, X, y, weight)).standard
    expected = known.problem_on(read_data(known, X, y, weight))
    assert (found.C, found.scale) == pytest.approx((expected.C, known.objective_scale()))
    assert found.fit_intercept == fit_intercept


def misread_constant(patch):
    original = expressions.ExpressionReader._constant
    patch.setattr(expressions.ExpressionReader, "_constant", lambda s, e: original(s, e) * 1.001)


def misread_bound(patch):
    original = expressions.ExpressionReader.bound
    patch.setattr(expressions.ExpressionReader, "bound", lambda s, k, r: original(s, k, r + 0.01))


def misread_weight(patch):
    original = expressions._huber
    patch.setattr(expressions, "_huber", lambda width, weight: original(width, 1.01 * weight))


def dropped_constraint(patch):
    original = reader._constrain

    def constrain(expression_reader, name, constraint):
        original(expression_reader, name, constraint)
        term = expression_reader.reading.summands[-1]
        vars(term.function)["high"] = np.where(np.arange(term.size) < 3, 0.01, term.function.high)

    patch.setattr(reader, "_constrain", constrain)


def wrong_elimination(patch):
    original = slacks._convolved
    patch.setattr(slacks, "_convolved", lambda s, g, h, cost: original(s, g, h, cost * 1.01))


def wrong_box(patch):
    original = PLQ.of_multiple
    patch.setattr(PLQ, "of_multiple", lambda self, factor: original(self, factor * 1.01))


@pytest.mark.parametrize(
    ("fault", "name", "spelling"),
    [
        *((misread_constant, name, 1) for name in ("hinge", "logistic", "elastic net", "nu")),
        *((misread_bound, name, k) for name in ("hinge", "huber", "signs") for k in (0, 1)),
        *((misread_weight, name, 0) for name in ("hinge", "squared hinge", "wolfe")),
        *((dropped_constraint, name, 0) for name in ("hinge", "signs")),
        *((wrong_elimination, name, 0) for name in ("hinge", "pinball", "distance weighted")),
        (wrong_box, "pinball", 0),
    ],
)
def test_a_misreading_is_never_certified(fault, name, spelling, monkeypatch):
    X, y, weight = sample(name)
    fault(monkeypatch)
    with pytest.raises((cc.NotCertified, ValueError), match=r"fails on|no point|do not take"):
        Spelled(name, spelling).solve(X, y, weight, solver="native")


def test_a_classifier_that_reads_the_variables_finds_the_answer_in_them():
    class Kept(cc.Formulation):
        def state(self, data):
            self.w = cp.Variable(data.d, name="w")
            loss = cp.sum(cp.logistic(-cp.multiply(data.y, data.X @ self.w)))
            return cc.Program(cp.Minimize(cp.sum_squares(self.w) + loss))

        def classifier(self, data, values):
            return cc.hyperplane(data, self.w.value)

    X, y, _ = sample("logistic")
    solution = Kept().solve(X, y, solver="native")
    assert solution.w.tolist() == solution["w"].tolist()


def test_a_statement_on_many_rows_computes_with_x_as_with_any_array():
    class Centred(cc.Formulation):
        def state(self, data):
            w, X = cp.Variable(data.d, name="w"), data.X
            residual = X @ w - data.y
            tilt = (X - X.mean(axis=0))[:, 0] @ X / data.n
            return cc.Program(cp.Minimize(cp.sum_squares(residual) + tilt @ w))

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 20)), rng.choice([-1, 1], 3000)
    tilt = (X[:, 0] - X[:, 0].mean()) @ X / 3000
    assert Centred().solve(X, y).w == pytest.approx(np.linalg.solve(X.T @ X, X.T @ y - tilt / 2))
