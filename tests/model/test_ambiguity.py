"""Where no margin y∘f marks the score, it is read whole or not at all."""

import cvxpy as cp
import numpy as np
import pytest

import cvxclass as cc

rng = np.random.default_rng(0)
X = rng.normal(size=(24, 3)) + 1
y = np.where(X[:, 0] + rng.normal(size=24) > 1.5, 1, -1)
LOSSES = {
    "hinge": lambda f, y: cp.sum(cp.pos(1 - cp.multiply(y, f))),
    "squares": lambda f, y: cp.sum_squares(f - y),
    "likelihood": lambda f, y: cp.sum(cp.logistic(f) - cp.multiply(y > 0, f)),
    "by class": lambda f, y: cp.sum(cp.pos(1 - f[y > 0])) + cp.sum(cp.pos(1 + f[y < 0])),
}


def stating(score, loss):
    class Stated(cc.Formulation):
        def state(self, data):
            w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
            f, constraints = score(data.X, w, b)
            objective = cp.sum_squares(w) + LOSSES[loss](f, data.y)
            return cc.Program(cp.Minimize(objective), constraints)

    return Stated()


@pytest.mark.parametrize("loss", LOSSES)
def test_an_intercept_added_to_a_variable_for_the_scores_is_kept(loss):
    def through_a_variable(X, w, b):
        f = cp.Variable(X.shape[0])
        return f - b, [f == X @ w]

    solution = stating(through_a_variable, loss).solve(X, y)
    assert abs(solution["b"]) > 0.1
    assert solution.decision_function(X) == pytest.approx(X @ solution["w"] - solution["b"])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "score",
    [
        lambda X, w, b: X @ w + X**2 @ cp.Variable(3) + b,
        lambda X, w, b: X @ w + X[:, 0] ** 2 * cp.Variable() + b,
        lambda X, w, b: X @ w - X.mean(axis=0) @ w + b,
        lambda X, w, b: X @ w - cp.sum(X @ w) / len(X) + b,
    ],
)
def test_a_score_with_further_terms_is_not_cut_short(score, loss):
    solution = stating(lambda *args: (score(*args), []), loss).solve(X, y)
    with pytest.raises(ValueError, match="defines no classifier"):
        solution.predict(X)


@pytest.mark.parametrize("loss", ["squares", "likelihood", "by class"])
def test_a_negated_score_does_not_predict_the_opposite(loss):
    solution = stating(lambda X, w, b: (b - X @ w, []), loss).solve(X, y)
    with pytest.raises(ValueError, match="lower on the later class"):
        solution.predict(X)


def test_further_terms_in_the_scores_of_many_classes_are_not_dropped():
    class Quadratic(cc.Formulation):
        multiclass = True

        def state(self, data):
            W, V = cp.Variable((data.d, 4)), cp.Variable((data.d, 4))
            errors = data.X @ W + data.X**2 @ V - np.eye(4)[data.labels]
            return cc.Program(cp.Minimize(cp.sum_squares(errors)))

    with pytest.raises(ValueError, match="defines no classifier"):
        Quadratic().solve(X, np.arange(24) % 4).predict(X)


@pytest.mark.parametrize(
    "margins",
    [
        lambda X, y, w, v, b: [(y[:, None] * X) @ w + (y[:, None] * X**2) @ v + y * b],
        lambda X, y, w, v, b: [t * (x @ w + x**2 @ v + b) for x, t in zip(X, y, strict=True)],
        lambda X, y, w, v, b: [t * (x @ w + b) for x, t in zip(X - X.mean(0), y, strict=True)],
    ],
)
def test_margins_multiplied_out_or_in_a_loop_are_not_read_by_their_names(margins):
    class Stated(cc.Formulation):
        def state(self, data):
            w, v, b = cp.Variable(3, name="w"), cp.Variable(3), cp.Variable(name="b")
            loss = sum(cp.sum(cp.pos(1 - m)) for m in margins(data.X, data.y, w, v, b))
            return cc.Program(cp.Minimize(cp.sum_squares(w) + cp.sum_squares(v) + loss))

    solution = Stated().solve(X, y)
    with pytest.raises(ValueError, match="defines no classifier"):
        solution.predict(X)
