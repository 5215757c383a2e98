"""When does each Gaussian classifier win, and how is Fisher's direction related to LDA's?"""

import matplotlib.pyplot as plt
import numpy as np

import cvxclass as cc

random = np.random.default_rng(0)
tilted, crossed = [[4, 1.8], [1.8, 1]], [[1, -1.8], [-1.8, 4]]


def sample(covariances, n):
    means = [[0, 0], [0, 1.5]]
    parts = [random.multivariate_normal(m, S, n) for m, S in zip(means, covariances, strict=True)]
    return np.vstack(parts), np.repeat([0, 1], n)


errors = {}
print("test error           nearest mean    LDA    QDA")
for name, covariances in [("shared", [tilted, tilted]), ("different", [tilted, crossed])]:
    train, test = sample(covariances, 200), sample(covariances, 10_000)
    models = [model.fit(*train) for model in (cc.NearestMean(), cc.LDA(), cc.QDA())]
    assert all(model.kkt().ok for model in models)
    errors[name] = [1 - model.score(*test) for model in models]
    print("{:21} {:11.3f} {:6.3f} {:6.3f}".format(f"{name} covariance", *errors[name]))

# With a shared covariance LDA is Bayes' rule, and QDA has nothing to add. Otherwise QDA is.
nearest, lda, qda = errors["shared"]
assert lda < nearest / 2
assert abs(lda - qda) < 0.01
assert errors["different"][2] < errors["different"][1] - 0.05


def angle(u, v):
    return np.degrees(np.arccos(min(abs(u @ v) / np.linalg.norm(u) / np.linalg.norm(v), 1)))


X, y = sample([tilted, tilted], 200)
w = cc.LDA().fit(X, y).w_
fisher, pca = (angle(w, m.fit(X, y).components_[0]) for m in (cc.Fisher(), cc.PCA(1)))
print(
    f"\nFisher's direction is {fisher:.0f} degrees from LDA's w; PCA's, blind to labels, {pca:.0f}."
)
assert fisher < 1e-4 < 45 < pca

left, right = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")[1]
cc.plot.fisher_vs_pca(X, y, ax=left)
cc.plot.gaussians(models[2], *train, ax=right)
plt.show()
