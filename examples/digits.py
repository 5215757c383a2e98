"""Which classifier reads handwritten digits best? PCA, LDA and SVMs, chosen by validation."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler

import cvxclass as cc

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, train_size=900, stratify=y, random_state=0)

candidates = {
    "LDA": (cc.LDA(), {"pca__n_components": [10, 20, 40]}),
    "linear SVM": (cc.SVC(kernel="linear"), {"model__C": [0.1, 1]}),
    "degree-2 SVM": (cc.SVC(kernel="poly", degree=2, coef0=1), {"model__C": [1, 10]}),
    "Gaussian SVM": (cc.SVC(C=10), {"model__gamma": [0.05, 0.2, 0.8]}),
}

# Scaling and PCA are inside the pipeline, so each fold fits them without its validation rows.
searches = {}
print("model          validation error  chosen")
for name, (model, grid) in candidates.items():
    steps = [("scale", MinMaxScaler()), ("pca", cc.PCA(30)), ("model", model)]
    searches[name] = search = GridSearchCV(Pipeline(steps), grid, cv=3).fit(X, y)
    assert search.best_estimator_[-1].kkt().ok
    print(f"{name:13}  {1 - search.best_score_:16.3f}  {search.best_params_}")

# The test rows are used only once the choice has been made.
winner = max(searches, key=lambda name: searches[name].best_score_)
error, baseline = (1 - searches[name].score(X_test, y_test) for name in (winner, "LDA"))
print(f"\nValidation picks the {winner}. Its test error is {error:.3f}; LDA's is {baseline:.3f}.")
assert error < 0.03 < baseline

predicted = searches[winner].predict(X_test)
misread = (predicted != y_test).nonzero()[0]
panels = plt.subplots(1, len(misread), figsize=(len(misread), 1.4), layout="constrained")[1]
for ax, row in zip(panels, misread, strict=True):
    ax.imshow(X_test[row].reshape(8, 8), cmap="gray_r")
    ax.set(title=f"{y_test[row]} as {predicted[row]}", xticks=[], yticks=[])
plt.show()
