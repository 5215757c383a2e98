"""The classifier is the score in the statement, and a statement that cannot be meant is refused."""

from dataclasses import dataclass, field, make_dataclass

import cvxpy as cp
import numpy as np
import pytest
from model.spellings import Spelled
from sklearn.datasets import load_breast_cancer, load_iris

import cvxclass as cc

CANCER = load_breast_cancer(return_X_y=True)
X, y = CANCER[0][:200, :10], CANCER[1][:200]
SOLVERS = ["CLARABEL", "native"]


@dataclass
class Stated(cc.Formulation):
    build: object
    kernel: object = field(default_factory=cc.Linear)

    def state(self, data):
        return self.build(data)


class ManyClasses(Stated):
    multiclass = True


def soft_margin(data, w, scores, **constraints):
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, scores)))
    return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + loss), **constraints)


def scored(score, *names):
    def build(data):
        w, b = cp.Variable(data.d, name=names[0]), cp.Variable(name=names[1])
        return soft_margin(data, w, score(data.X, w, b))

    return Stated(build)


def by_rows(data):
    w, b = cp.Variable(data.d, name="v"), cp.Variable(name="t")
    losses = [cp.pos(1 - label * (row @ w - b)) for row, label in zip(data.X, data.y, strict=True)]
    return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.hstack(losses))))


def augmented(data):
    theta = cp.Variable(data.d + 1)
    return soft_margin(data, theta[1:], np.c_[np.ones(data.n), data.X] @ theta)


def packed(data):
    theta = cp.Variable(data.d + 1)
    return soft_margin(data, theta[:-1], data.X @ theta[:-1] + theta[-1])


def split(data):
    u, v, b = cp.Variable(data.d), cp.Variable(data.d), cp.Variable()
    return soft_margin(data, cp.hstack([u, v]) * 2**0.5, data.X @ u - data.X @ v + b)


def diagonal(data):
    w, b = cp.Variable(data.d), cp.Variable()
    loss = cp.sum(cp.pos(1 - np.diag(data.y) @ (data.X @ w - b)))
    return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + loss))


def negated_inside(data):
    w, b = cp.Variable(data.d), cp.Variable()
    loss = cp.sum(cp.pos(1 + cp.multiply(data.y, -(data.X @ w + b))))
    return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + loss))


RESTATEMENTS = {
    "minus b": scored(lambda X, w, b: X @ w - b, "w", "b"),
    "bias": scored(lambda X, w, b: X @ w + b, "w", "bias"),
    "unnamed": scored(lambda X, w, b: X @ w + b, None, None),
    "names swapped": scored(lambda X, w, b: X @ w + b, "b", "w"),
    "scaled b": scored(lambda X, w, b: X @ w + 10 * b, "w", "b"),
    "minus w": scored(lambda X, w, b: b - X @ w, "w", "b"),
    "shifted": scored(lambda X, w, b: X @ w + b - 3, "w", "b"),
    "in blocks": scored(lambda X, w, b: X[:, :4] @ w[:4] + X[:, 4:] @ w[4:] - b, "u", "t"),
    "row by row": Stated(by_rows),
    "augmented": Stated(augmented),
    "split": Stated(split),
    "diagonal": Stated(diagonal),
    "packed": Stated(packed),
    "negated inside": Stated(negated_inside),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", RESTATEMENTS)
def test_the_classifier_is_the_stated_score(name, solver):
    rows = slice(60 if name == "row by row" else None)
    expected = cc.SoftMarginPrimal().solve(X[rows], y[rows]).decision_function(CANCER[0][:, :10])
    found = RESTATEMENTS[name].solve(X[rows], y[rows], solver=solver)
    assert found.decision_function(CANCER[0][:, :10]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_constraint_named_b_is_no_intercept(solver):
    def build(data):
        w = cp.Variable(data.d, name="w")
        return soft_margin(data, w, data.X @ w, b=cp.sum(w) <= -3)

    solution = Stated(build).solve(X, y, solver=solver)
    assert solution["b"] > 0.1
    assert solution.b == 0


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_fixed_intercept_is_part_of_the_score(solver):
    def build(data):
        w = cp.Variable(data.d, name="w")
        return soft_margin(data, w, data.X @ w + 5)

    assert Stated(build).solve(X, y, solver=solver).b == 5


@pytest.mark.parametrize("solver", SOLVERS)
def test_rows_changed_inside_state_do_not_predict(solver):
    form = scored(lambda X, w, b: (X - X.mean(0)) / X.std(0) @ w + b, "w", "b")
    solution = form.solve(X, y, solver=solver)
    assert solution.objective == pytest.approx(
        cc.SoftMarginPrimal().solve((X - X.mean(0)) / X.std(0), y).objective
    )
    with pytest.raises(ValueError, match=r"not x·w \+ b on data.X. Override classifier"):
        solution.predict(X)


@pytest.mark.parametrize("atom", [cp.logistic, lambda t: cp.xexp(cp.pos(t))])
def test_the_score_is_found_inside_what_is_no_composite(atom):
    def build(data):
        v, t, loss = cp.Variable(data.d, name="v"), cp.Variable(name="t"), cp.Variable(data.n)
        above = loss >= atom(1 - cp.multiply(data.y, data.X @ v - t))
        return cc.Program(cp.Minimize(cp.sum_squares(v) + cp.sum(loss)), above=above)

    solution = Stated(build).solve([[3], [4], [6], [7]], [0, 0, 1, 1])
    assert (solution.w, solution.b) == (solution["v"], -solution["t"])


@pytest.mark.parametrize("width", [1, 3])
def test_a_score_with_more_than_the_features_does_not_predict(width):
    def build(data):
        w, u = cp.Variable(data.d, name="w"), cp.Variable(width, name="u")
        return soft_margin(data, w, data.X @ w + data.side @ u)

    solution = Stated(build).solve(X, y, side=CANCER[0][:200, 10 : 10 + width])
    with pytest.raises(ValueError, match="u enters the score differently on different rows"):
        solution.predict(X)


def test_a_matrix_of_classes_by_features_is_read_as_stated():
    rows, labels = load_iris(return_X_y=True)
    rows = rows[:, :3]

    def build(data):
        W, Y = cp.Variable((3, data.d), name="w"), np.eye(3)[data.labels]
        return cc.Program(cp.Minimize(cp.sum_squares(data.X @ W.T - Y)))

    expected = rows @ np.linalg.lstsq(rows, np.eye(3)[labels])[0]
    solution = ManyClasses(build).solve(rows, labels)
    assert solution.decision_function(rows) == pytest.approx(expected, abs=1e-6)


def test_one_score_does_not_predict_three_classes():
    def build(data):
        w = cp.Variable(data.d, name="w")
        return cc.Program(cp.Minimize(cp.sum_squares(data.X @ w - data.labels)))

    with pytest.raises(ValueError, match="1 score for each row, and 3 classes"):
        ManyClasses(build).solve(*load_iris(return_X_y=True)).predict([[1, 2, 3, 4]])


def test_two_thresholds_are_no_intercept():
    def build(data):
        w, high, low = cp.Variable(data.d, name="w"), cp.Variable(name="high"), cp.Variable()
        above, below = data.X[data.y > 0] @ w >= high, data.X[data.y < 0] @ w <= low
        return cc.Program(cp.Minimize(cp.sum_squares(w) - high + low), above=above, below=below)

    with pytest.raises(ValueError, match="added to the score of one class only"):
        Stated(build).solve([[5], [6], [8], [9]], [0, 0, 1, 1]).predict([[5]])


def test_names_decide_where_there_is_no_score():
    def build(data):
        w = cp.Variable(data.d, name="w")
        gap = data.X[data.y > 0].mean(0) - data.X[data.y < 0].mean(0)
        return cc.Program(cp.Minimize(cp.sum_squares(w)), unit=gap @ w == 1)

    solution = Stated(build).solve([[0, 0], [0, 2], [2, 1]], [0, 0, 1])
    assert solution.decision_function([[2, 7]]) == pytest.approx([1])


@pytest.mark.parametrize("solver", SOLVERS)
def test_ignored_weights_are_refused(solver):
    weights = 1 + np.arange(len(y)) % 3
    with pytest.raises(ValueError, match=r"never reads data\.weight"):
        RESTATEMENTS["bias"].solve(X, y, weights, solver=solver)
    assert RESTATEMENTS["bias"].solve(X, y, weights > 1, solver=solver).kkt().ok


@pytest.mark.parametrize("penalty", [cp.sum_squares, cp.norm1, lambda w: cp.pnorm(w, 3)])
def test_weights_do_not_matter_to_a_hard_margin(penalty):
    def build(data):
        w, b = cp.Variable(data.d), cp.Variable()
        return cc.Program(cp.Minimize(penalty(w)), alpha=cp.multiply(data.y, data.X @ w + b) >= 1)

    assert Stated(build).solve([[0], [2], [5]], [0, 1, 1], [3, 1, 2]).w == pytest.approx([1])


@pytest.mark.parametrize("kernel", [cc.RBF(0.5), cc.Polynomial(2)])
@pytest.mark.parametrize(
    ("extra", "place"),
    [
        (lambda w, data: (cp.norm1(w), {}), "the objective"),
        (lambda w, data: (0, {"sign": w >= 0}), "the constraint 'sign'"),
        (lambda w, data: (0, {"total": cp.sum(w) == 1}), "the constraint 'total'"),
        (lambda w, data: (0, {"first": w[0] == 0}), "the constraint 'first'"),
        (lambda w, data: (cp.sum_squares(w) / data.d, {}), "the objective"),
    ],
)
def test_a_kernel_refuses_what_depends_on_its_basis(kernel, extra, place):
    def build(data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        penalty, constraints = extra(w, data)
        program = soft_margin(data, w, data.X @ w + b)
        return cc.Program(cp.Minimize(program.objective.expr + penalty), **constraints)

    rows, labels = (part[50:][::4] for part in load_iris(return_X_y=True))
    for solver in (None, "native"):
        with pytest.raises(ValueError, match=f"{place} depends on the basis"):
            Stated(build, kernel).solve(rows, labels, solver=solver)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "margin",
    [
        lambda data, f, xi: cp.multiply(data.y, f) >= 1 - xi,
        lambda data, f, xi: cp.multiply(data.y, f) + xi >= 1,
        lambda data, f, xi: cp.multiply(data.y[:, None], f) >= 1 - cp.sum(xi),
    ],
)
def test_rows_broadcast_against_rows_are_refused(margin, solver):
    def build(data):
        w, xi = cp.Variable(data.d), cp.Variable((data.n, 1), nonneg=True)
        objective = cp.Minimize(cp.sum_squares(w) + cp.sum(xi))
        return cc.Program(objective, alpha=margin(data, data.X @ w, xi))

    with pytest.raises(ValueError, match=r"'alpha', shapes \(200,\) and \(200, 1\) are broadcast"):
        Stated(build).solve(X, y, solver=solver)


def test_pairs_of_rows_can_be_stated_on_purpose():
    def build(data):
        f = data.X @ (w := cp.Variable(data.d))
        pairs = cp.pos(1 - f[:, None] + f[None, :])
        wrong = cp.sum(cp.multiply(np.outer(data.y > 0, data.y < 0), pairs))
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + wrong))

    assert Stated(build).solve([[0], [1], [3]], [0, 0, 1]).w == pytest.approx([0.5])


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_subclass_of_a_standard_form_is_its_own_problem(solver):
    class Low(cc.SoftMarginPrimal):
        def intercept(self):
            return cp.Variable(name="b", nonpos=True)

    class Contrary(cc.SoftMarginPrimal):
        def classifier(self, data, values):
            return cc.hyperplane(data, -values["w"], -values["b"])

    usual = cc.SoftMarginPrimal().solve(X, y)
    assert usual.b > 1
    assert Low().solve(X, y, solver=solver).b == pytest.approx(0, abs=1e-9)
    assert (Contrary().solve(X, y, solver=solver).predict(X) != usual.predict(X)).all()


@pytest.mark.parametrize("name", ["samples", "read", "stated", "settled", "adopt", "cost"])
def test_a_field_may_have_any_name(name):
    def state(self, data):
        w = cp.Variable(data.d)
        return soft_margin(data, getattr(self, name) * w, data.X @ w)

    form = make_dataclass(
        "Named", [(name, int, 2)], bases=(cc.Formulation,), namespace={"state": state}
    )()
    assert form.solve([[-1], [1]], [0, 1]).w == pytest.approx([0.5])
    assert cc.Classifier(form).fit([[-1], [1]], [0, 1]).kkt([[-1], [1]], [0, 1]).ok


@pytest.mark.parametrize("X", [[[-2.0], [0.0]], [[0.0], [2.0]]])
def test_a_class_at_the_origin_never_loses_the_intercept(X):
    """There y∘X is ±X, so only a statement that applies y to the score shows which it is."""
    assert Spelled("hinge", 0).solve(X, [-1, 1]).decision_function(X) == pytest.approx([-1, 1])
    with pytest.raises(ValueError, match="one class lies at the origin"):
        Spelled("hinge", 1).solve(X, [-1, 1]).predict(X)
