"""Is a kernel SVM just a linear SVM on mapped features? Map them by hand and see."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

import cvxclass as cc

X, y = make_circles(100, factor=0.5, noise=0.12, random_state=0)
kernel = cc.Polynomial(degree=2)  # (1 + x.z)^2


def phi(X):
    x1, x2, root = X[:, 0], X[:, 1], np.sqrt(2)
    return np.c_[np.ones(len(X)), root * x1, root * x2, x1**2, root * x1 * x2, x2**2]


assert np.allclose(phi(X) @ phi(X).T, kernel(X))
assert np.allclose(phi(X), cc.theory.polynomial_features(X, kernel))

# One side sees only coordinates, the other only inner products.
explicit = cc.SoftMarginPrimal(C=1.0).solve(phi(X), y)
implicit = cc.WolfeDual(C=1.0, kernel=cc.Precomputed()).solve(kernel(X), y)

new = np.random.default_rng(0).normal(size=(500, 2))
by_w = phi(new) @ explicit.w + explicit.b
by_support = kernel(new, X[implicit.support]) @ implicit.c[implicit.support] + implicit.b
print(f"On 500 new points the two decision functions differ by {abs(by_w - by_support).max():.0e}.")
assert np.allclose(by_w, by_support)

# Given the kernel itself, a solution has w in that space too.
solution = cc.WolfeDual(C=1.0, kernel=kernel).solve(X, y)
assert np.allclose(solution.w, explicit.w)

d, s = X.shape[1], len(implicit.support)
print(f"A prediction takes {(d + 2) * d} multiplications by w, {(d + 2) * s} by support vectors.")

print("\nWith the sign of the constant changed, no map exists:\n")
print(test := cc.theory.mercer_test(X, cc.Polynomial(degree=2, coef0=-1)))
assert not test.ok

figure = plt.figure(figsize=(11, 4.8), layout="constrained")
cc.plot.boundary(solution, ax=figure.add_subplot(1, 2, 1))
cc.plot.lift(X, y, ax=figure.add_subplot(1, 2, 2, projection="3d"))
plt.show()
