"""Which detects the digit 8 best: LDA, a linear SVM or one of degree 2? Compare ROC curves."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.metrics import auc, roc_curve
from sklearn.model_selection import train_test_split

import cvxclass as cc

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y == 8, train_size=900, stratify=y, random_state=0)

models = {
    "LDA": cc.LDA(),
    "linear SVM": cc.SVC(kernel="linear"),
    "degree-2 SVM": cc.SVC(kernel=cc.Polynomial(degree=2)),
}
curves = {}
print("model          area   detected at 1% and 5% false alarms")
for name, model in models.items():
    scores = model.fit(X, y).decision_function(X_test)
    curves[name] = alarms, detected = roc_curve(y_test, scores)[:2]
    rates = [f"{detected[alarms <= allowed].max():.0%}" for allowed in (0.01, 0.05)]
    print(f"{name:13}  {auc(alarms, detected):.3f} ", *rates)
assert max(curves, key=lambda name: auc(*curves[name])) == "degree-2 SVM"

ax = plt.subplots(figsize=(6, 4), layout="constrained")[1]
for (name, curve), dashes in zip(curves.items(), [":", "--", "-"], strict=True):
    ax.plot(*curve, dashes, label=name)
ax.set(xlabel="false alarms", ylabel="eights detected", xlim=(0, 0.3), ylim=(0.5, 1.01))
ax.legend()
plt.show()
