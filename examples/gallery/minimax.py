"""The minimax probability machine (Lanckriet and others, 2002) needs only means and covariances."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

import cvxclass as cc


def moments(data, sign):
    """A class's mean, and an R for which R′R is its covariance."""
    rows = data.X[data.y == sign]
    return rows.mean(axis=0), np.linalg.cholesky(np.cov(rows.T)).T


@dataclass
class Minimax(cc.Formulation):
    def state(self, data):
        w = cp.Variable(data.d, name="w")
        (plus, P), (minus, Q) = moments(data, 1), moments(data, -1)
        spread = cp.norm(cc.named("P", P) @ w) + cp.norm(cc.named("Q", Q) @ w)
        return cc.Program(cp.Minimize(spread), kappa=cc.named("delta", plus - minus) @ w == 1)

    def classifier(self, data, values):
        (plus, P), (_, Q), w = moments(data, 1), moments(data, -1), values["w"]
        p, q = np.linalg.norm(P @ w), np.linalg.norm(Q @ w)
        return cc.hyperplane(data, w, p / (p + q) - plus @ w)


X, y = load_breast_cancer(return_X_y=True)
X, form = scale(X), Minimax()
print(form.derivation(X, y).dual)
solution = form.solve(X, y)
assert cc.compare(solution, form.dual().solve(X, y)).ok

print(
    f"accuracy for the worst distribution with these moments {1 / (1 + solution.objective**2):.3f}"
)
print(f"cross-validated accuracy {cross_val_score(cc.Classifier(form), X, y).mean():.3f}")
