"""The Laplacian SVM (Belkin, Niyogi and Sindhwani, 2006): f is smooth along the data's graph."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

import cvxclass as cc


@dataclass
class LaplacianSVM(cc.Formulation):
    unlabelled: object
    kernel: object
    C: float = 10.0
    gamma: float = 0.1

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        rows = cc.named("A", np.vstack([data.X, data.U]))
        L = cc.named("L", laplacian(rbf_kernel(rows, gamma=5.0)))
        loss = data.weight @ cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
        roughness = cp.quad_form(rows @ w, L, assume_PSD=True)
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss + self.gamma * roughness / 2)
        )


# Threes against eights, of which 30 have labels and 60 do not.
images, digits = load_digits(return_X_y=True)
rows = np.flatnonzero(np.isin(digits, [3, 8]))
X, y = images[rows[:30]] / 16, digits[rows[:30]]
form = LaplacianSVM(images[rows[30:90]] / 16, cc.RBF(0.1))
print(form.derivation(X, y).dual)
assert cc.compare(form.solve(X, y), form.dual().solve(X, y)).ok

print(f"cross-validated accuracy {cross_val_score(cc.Classifier(form), X, y).mean():.3f}")
