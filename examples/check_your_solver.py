"""Has my own solver converged? A dozen lines of SMO, judged as they run."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import cvxclass as cc

X, labels = make_moons(80, noise=0.25, random_state=0)
y, C, kernel = 2.0 * labels - 1, 5.0, cc.RBF(gamma=1.0)


def my_smo(K, steps):
    """Move the pair of multipliers that violates the KKT conditions most."""
    c = np.zeros(len(y))  # y alpha
    low, high = np.minimum(C * y, 0), np.maximum(C * y, 0)
    for _ in range(steps):
        slope = y - K @ c
        i = np.where(c < high, slope, -np.inf).argmax()
        j = np.where(c > low, slope, np.inf).argmin()
        if slope[i] <= slope[j]:
            break
        best = (slope[i] - slope[j]) / (K[i, i] + K[j, j] - 2 * K[i, j])
        step = min(best, high[i] - c[i], c[j] - low[j])
        c[i], c[j] = c[i] + step, c[j] - step
    return y * c


dual = cc.WolfeDual(C, kernel)
optimum = dual.solve(X, y).objective
print("steps  dual value  primal value  gap      fails")
for steps in (10, 100, 1000, 10_000):
    report = dual.check(X, y, alpha=my_smo(kernel(X), steps))
    failed = ", ".join(report.failed) or "nothing"
    print(f"{steps:5}  {report.dual:10.6f}  {report.primal:12.6f}  {report.gap:.1e}  {failed}")
    # Converged or not, the two values bracket the optimum.
    assert report.dual - 1e-9 <= optimum <= report.primal + 1e-9
assert report.ok

print("\nA common bug is to drop the equality, which solves the problem without b:\n")
buggy = cc.WolfeDual(C, kernel, fit_intercept=False).solve(X, y).alpha
print(report := dual.check(X, y, alpha=buggy))
assert "balance" in report.failed

# Ten steps of the solver, beside the optimum.
cc.plot.boundary(dual.solve(X, y), point={"alpha": my_smo(kernel(X), 10)})
plt.show()
