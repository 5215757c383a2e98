"""Are the multipliers unique? On the corners of a square they fill a line segment."""

import matplotlib.pyplot as plt
import numpy as np

import cvxclass as cc

X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1]
primal = cc.HardMarginPrimal()

for t in (0, 0.25, 0.5, 0.6):
    alpha = [t, 0.5 - t, t, 0.5 - t]
    report = primal.check(X, y, w=[1, 0], b=0, alpha=alpha)
    print(f"alpha = {np.round(alpha, 2)!s:22} {report.verdict}", *report.failed)
    assert report.ok == (t <= 0.5)

print("", uniqueness := primal.solve(X, y).uniqueness(), sep="\n")
assert uniqueness.b_unique
assert np.allclose(uniqueness.alpha_range, [0, 0.5])

cc.plot.boundary(primal.solve(X, y), normal=True)
plt.show()
