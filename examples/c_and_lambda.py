"""Is the regularised hinge risk really the SVM at C = 1/(2 lambda N)? With b, or without?"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import cvxclass as cc

X, y = make_moons(60, noise=0.2, random_state=0)
print(report := cc.check_equivalence(X, y, lam=0.01, kernel=cc.RBF(gamma=1.0)), end="\n\n")
assert report.ok
assert report.independent

whole = cc.path(X, y, kernel=cc.RBF(gamma=1.0))

X, y, C = [[1], [3]], [-1, 1], 10.0
lam = cc.lam_from_C(C, len(y))
print(f"x = (1, 3), y = (-, +), C = {C:g}, lambda = {lam:g}")
for fit_intercept, w in [(True, 1), (False, 1 / 3)]:
    svm = cc.SoftMarginPrimal(C, fit_intercept=fit_intercept).solve(X, y)
    rkhs = cc.RKHS(lam, fit_intercept=fit_intercept).solve(X, y)
    name = "with b" if fit_intercept else "without b"
    print(f"  {name:9}  SVM w = {svm.w[0]:.6f}  RKHS w = {rkhs.w[0]:.6f}")
    assert np.allclose([svm.w, rkhs.w], w)
    assert np.isclose(rkhs.objective, 2 * lam * svm.objective)

print("\nThey are one problem if both have b or neither has, and not if only one has.")

cc.plot.path(whole)
plt.show()
