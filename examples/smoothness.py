"""Why does a small RKHS norm mean a smooth function? High frequencies cost more."""

import matplotlib.pyplot as plt
import numpy as np

import cvxclass as cc

kernel = cc.RBF(gamma=30.0)
x = np.linspace(0, 1, 100, endpoint=False)[:, None]


def periodic(A, B):
    return sum(kernel(A, B + shift) for shift in range(-2, 3))


print("The squared norm of cos(2 pi n x) is 1/(2 lambda_n), for the Fourier coefficient lambda_n.")
print("n   lambda_n   squared norm")
for n, coefficient in list(enumerate(cc.theory.fourier_spectrum(kernel, count=7)))[1:]:
    c = np.linalg.lstsq(periodic(x, x), np.cos(2 * np.pi * n * x[:, 0]), rcond=1e-10)[0]
    squared = cc.theory.rkhs_norm(c, x, periodic) ** 2
    print(f"{n}   {coefficient:.2e}   {squared:12.1f}")
    assert np.isclose(squared, 1 / (2 * coefficient), rtol=1e-4)

y = np.sin(2 * np.pi * x[:, 0]) + np.random.default_rng(0).normal(0, 0.7, len(x)) > 0
print("\nSo a larger lambda buys a smoother fit with a larger loss.")
print("loss     lambda   risk    norm   bending")
for loss in ("hinge", "squared"):
    rows = []
    for lam in (1e-7, 1e-4, 1e-1):
        f = cc.RKHS(lam, loss, kernel).solve(x, y)
        risk, norm = cc.theory.empirical_risk(f, x, y, loss), cc.theory.rkhs_norm(f)
        bending = np.linalg.norm(np.diff(f.decision_function(x), 2))
        print(f"{loss:8} {lam:.0e}   {risk:.3f} {norm:7.2f}   {bending:.3f}")
        rows.append((risk, norm, bending))
    assert (np.sign(np.diff(rows, axis=0)) == [1, -1, -1]).all()

left, right = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")[1]
for ax, lam in [(left, 1e-7), (right, 1e-2)]:
    cc.plot.boundary(cc.RKHS(lam, "squared", kernel).solve(x, y), ax=ax)
plt.show()
