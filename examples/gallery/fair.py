"""The fair SVM (Zafar and others, 2017), whose score barely covaries with a protected attribute."""

from dataclasses import dataclass

import cvxpy as cp
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_predict

import cvxclass as cc


@dataclass
class FairSVM(cc.Formulation):
    C: float = 100.0
    bound: float = 0.0

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        z = cc.named("z", (data.side - data.side.mean()) / data.n)
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) >= 1 - xi,
            mu=xi >= 0,
            price=cp.abs(z @ (data.X @ w)) <= self.bound,
        )


# Does diabetes progress by more than the median? The protected attribute is being older than most.
table, progress = load_diabetes(return_X_y=True)
X, y, older = table[:, 1:], progress > 140, 1.0 * (table[:, 0] > 0)
form = FairSVM(bound=0.01)
print(form.derivation(X, y, side=older).dual)
assert cc.compare(form.solve(X, y, side=older), form.dual().solve(X, y, side=older)).ok

for bound in (1.0, 0.01):
    guess = cross_val_predict(cc.Classifier(FairSVM(bound=bound)), X, y, params={"side": older})
    gap = guess[older == 1].mean() - guess[older == 0].mean()
    print(f"bound {bound}: accuracy {(guess == y).mean():.2f}, gap in positive rates {gap:.2f}")
