"""SVM+ (Vapnik and Vashist, 2009): features known only in training explain each row's slack."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

import cvxclass as cc


@dataclass
class SVMPlus(cc.Formulation):
    kernel: object
    C: float = 10.0
    gamma: float = 1.0

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        v, d = cp.Variable(data.side.shape[1], name="v"), cp.Variable(name="d")
        slack = data.side @ v + d
        ridge = cp.sum_squares(w) / 2 + self.gamma * cp.sum_squares(v) / 2
        return cc.Program(
            cp.Minimize(ridge + self.C * data.weight @ slack),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - slack,
            beta=slack >= 0,
        )


# Fives against eights at 4 x 4 pixels. The images at 8 x 8 are privileged.
images, digits = load_digits(return_X_y=True)
rows = np.flatnonzero(np.isin(digits, [5, 8]))[::3]
sharp, y = images[rows] / 16, digits[rows]
X = sharp.reshape(-1, 4, 2, 4, 2).mean(axis=(2, 4)).reshape(-1, 16)
form = SVMPlus(cc.RBF(1.0))
print(form.derivation(X, y, side=sharp).dual)
assert cc.compare(form.solve(X, y, side=sharp), form.dual().solve(X, y, side=sharp)).ok

scores = cross_val_score(cc.Classifier(form), X, y, params={"side": sharp})
print(f"cross-validated accuracy {scores.mean():.3f}")
