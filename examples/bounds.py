"""How far above the real error are the bounds of learning theory?"""

import matplotlib.pyplot as plt
import numpy as np

import cvxclass as cc

random = np.random.default_rng(0)


def sample(n):
    """Points of a square, with an empty band between the classes."""
    X = random.uniform(-1, 1, (n, 2))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 0.03, -0.03)
    return X, y


h = cc.theory.vc_dimension(d=2)
corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
print(f"Lines in the plane have h = {h}:", cc.theory.shatter(corners), sep="\n", end="\n\n")
assert cc.theory.shatter(corners[:h]).ok

svm, test = cc.HardMarginPrimal(), sample(50_000)
print("Means over 10 training sets. A bound of 1 or more is vacuous.")
print("    N  test error  leave-one-out  support/N  VC bound  D^2/(M^2 N)")
table = {}
for n in (20, 100, 1000):
    rows = []
    for _ in range(10):
        X, y = sample(n)
        solution = svm.solve(X, y, solver="native")
        left_out, support = cc.leave_one_out(svm, X, y).errors, len(solution.support)
        assert left_out <= support
        vc = cc.theory.vc_bound(cc.theory.empirical_risk(solution, X, y), h, n)
        error, margin = cc.theory.empirical_risk(solution, *test), cc.theory.margin_bound(solution)
        rows.append([error, left_out / n, support / n, vc.value, margin.value])
    means = table[n] = np.mean(rows, axis=0)
    print("{:5}  {:10.4f}  {:13.4f}  {:9.4f}  {:8.3f}  {:11.3f}".format(n, *means))
    assert means[0] < means[2] < min(means[3:])

print("\nOnly leave-one-out and the share of support vectors come near the test error.")

ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
names = ["test error", "leave-one-out", "support vectors / N", "VC bound", "D²/(M²N)"]
for name, values, mark in zip(names, np.transpose([*table.values()]), "o^sDv", strict=True):
    ax.semilogx([*table], values, marker=mark, label=name)
ax.set_yscale("symlog", linthresh=1e-3)
ax.set(xlabel="training rows N", ylabel="risk", ylim=(-2e-4, 10))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
plt.show()
