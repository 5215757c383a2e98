"""Is the SVM's plane the bisector of the nearest points of two convex hulls?"""

import matplotlib.pyplot as plt
import numpy as np

import cvxclass as cc

X = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])


def nearest_points(hulls, y):
    weights = hulls.solve(X, y)["a"]
    return weights[y > 0] @ X[y > 0], weights[y < 0] @ X[y < 0]


y = np.array([-1, -1, -1, 1, 1, 1])
svm = cc.HardMarginPrimal().solve(X, y)
u, v = nearest_points(cc.NearestPoints(), y)
print(f"Separable: u = {u.round(3)}, v = {v.round(3)}, w = {svm.w.round(3)}")
assert np.allclose(svm.w, 2 * (u - v) / np.sum((u - v) ** 2))
assert np.isclose(svm.b, -svm.w @ (u + v) / 2)
band = cc.MaxMargin().solve(X, y).objective
print(f"  |u - v| = 2/|w| = the widest band 2d = {band:.6f}, and the plane bisects.")
assert np.allclose([np.linalg.norm(u - v), svm.margin], band)

# Overlapping hulls come apart when no row may weigh more than a cap.
y, C = np.array([-1, -1, 1, -1, 1, 1]), 1.0
svm = cc.SoftMarginPrimal(C).solve(X, y)
A = svm.alpha.sum()
cap = 2 * C / A
u, v = nearest_points(cc.NearestPoints(cap), y)
bisector = -svm.w @ (u + v) / 2
print(f"Overlapping, cap {cap:.3f}: u = {u.round(3)}, v = {v.round(3)}, w = {svm.w.round(3)}")
print(f"  b = {svm.b:.6f}, where the bisector has {bisector:.6f}.")
assert np.allclose(svm.w, A / 2 * (u - v))
assert np.isclose(svm.b, bisector - cap / 2 * (y @ svm.xi))
assert not np.isclose(svm.b, bisector)

left, right = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")[1]
cc.plot.hulls(cc.HardMarginPrimal().solve(X, [-1, -1, -1, 1, 1, 1]), ax=left)
cc.plot.hulls(svm, ax=right)
plt.show()
