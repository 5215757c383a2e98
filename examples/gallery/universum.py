"""The Universum SVM (Weston and others, 2006) keeps rows of neither class near its boundary."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

import cvxclass as cc


@dataclass
class Universum(cc.Formulation):
    unlabelled: object
    kernel: object
    C: float = 10.0
    D: float = 1.0
    epsilon: float = 0.1

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        loss = data.weight @ cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
        contradiction = cp.sum(cp.pos(cp.abs(data.U @ w + b) - self.epsilon))
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss + self.D * contradiction)
        )


# Fives against eights, with threes as the Universum.
images, digits = load_digits(return_X_y=True)
rows = np.flatnonzero(np.isin(digits, [5, 8]))[::6]
X, y = images[rows] / 16, digits[rows]
form = Universum(images[digits == 3][:30] / 16, cc.RBF(0.1))
print(form.dual())
assert cc.compare(form.solve(X, y), form.dual().solve(X, y)).ok

print(f"cross-validated accuracy {cross_val_score(cc.Classifier(form), X, y).mean():.3f}")
