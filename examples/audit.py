"""Did scikit-learn's SVC reach the optimum of its problem?"""

from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cvxclass as cc

X, y = load_breast_cancer(return_X_y=True)
X, y = X[:400], y[:400]

raw = cc.audit(SVC(kernel="linear").fit(X, y), X, y)
scaled = cc.audit(make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(X, y), X, y)
own = cc.audit(cc.SVC(kernel="linear").fit(X, y), X, y)

print(raw, "\nHow far the objective is above the optimum:", sep="\n")
print(f"  scikit-learn, raw features   {raw.suboptimality:.1e}")
print(f"  scikit-learn, standardised   {scaled.suboptimality:.1e}")
print(f"  cc.SVC, raw features         {own.suboptimality:.1e}")
assert not raw.ok
assert own.ok
assert own.suboptimality < scaled.suboptimality < raw.suboptimality
