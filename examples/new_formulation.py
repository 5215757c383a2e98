"""Is the dual that I derived by hand right? State both problems, and compare their optima."""

from dataclasses import dataclass

import cvxpy as cp
import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import cvxclass as cc


@dataclass
class NonPositiveSVM(cc.Formulation):
    """An SVM in which no feature may raise the score."""

    C: float = 1.0

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - xi,
            mu=xi >= 0,
            price=w <= 0,
        )


@dataclass
class MyDual(cc.Formulation):
    """Only the negative part of g = sum(alpha y x) becomes w."""

    C: float = 1.0

    def state(self, data):
        alpha = cp.Variable(data.n, name="alpha")
        g = data.X.T @ cp.multiply(data.y, alpha)
        return cc.Program(
            cp.Maximize(cp.sum(alpha) - cp.sum_squares(cp.neg(g)) / 2),
            b=data.y @ alpha == 0,
            xi=alpha <= self.C * data.weight,
            surplus=alpha >= 0,
        )


X, y = load_breast_cancer(return_X_y=True)
X, y = scale(X[:400]), y[:400]

primal = NonPositiveSVM().solve(X, y)
print(primal.kkt(), comparison := cc.compare(primal, MyDual().solve(X, y)), sep="\n\n")
assert comparison.ok
assert abs(primal.objective - 25.329166) < 1e-6

# The ordinary dual, which forgets the sign constraint, is caught.
assert not cc.compare(primal, cc.WolfeDual().solve(X, y)).ok

ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
ax.plot(cc.SoftMarginPrimal().solve(X, y).w, "o", fillstyle="none", label="the usual SVM")
ax.plot(primal.w, "v", label="with w ≤ 0")
ax.axhline(0, color="grey", linewidth=0.8)
ax.set(xlabel="feature", ylabel="w")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
plt.show()
