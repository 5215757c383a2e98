"""One SVM, stated three ways, solved three times, and shown to be one classifier.

cheaper_form.py shows when each form is the cheaper one to solve.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris

import cvxclass as cc

# Versicolor against virginica. The two species overlap, so the margin must be soft.
X, y = load_iris(return_X_y=True, as_frame=True)
X, y = X[y > 0], y[y > 0]

primal = cc.SoftMarginPrimal(C=10.0)
dual = primal.dual()
print(primal, dual, sep="\n\n", end="\n\n")

p, d = primal.solve(X, y), dual.solve(X, y)
print(p.kkt(), comparison := cc.compare(p, d), sep="\n\n", end="\n\n")
assert comparison.ok
assert comparison.independent

# Each problem's multipliers are the other's variables.
np.testing.assert_allclose(p["alpha"], d["alpha"], atol=1e-9)
np.testing.assert_allclose(p["xi"], d["xi"], atol=1e-9)

print("The support vectors. Free ones lie on the margin, bounded ones on it or short of it:\n")
print(p.kkt().points.loc[p.support, ["label", "alpha", "margin", "xi", "status"]], end="\n\n")

# A point from anywhere can be judged. Rounding w to one decimal is enough to lose optimality.
print(primal.check(X, y, w=p.w.round(1), b=p.b, alpha=p.alpha), end="\n\n")

# The regularised risk is the same problem at C = 1/(2 lam N), with any kernel.
print(cc.check_equivalence(X, y, lam=0.01, kernel=cc.RBF(gamma=0.5)))

left, right = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")[1]
cc.plot.boundary(p, ax=left)
cc.plot.multipliers(d, ax=right)
plt.show()
