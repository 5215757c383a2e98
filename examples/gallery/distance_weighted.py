"""Distance-weighted discrimination (Marron, Todd and Ahn, 2007), in which every row counts."""

from dataclasses import dataclass

import cvxpy as cp
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import cvxclass as cc


@dataclass
class DistanceWeighted(cc.Formulation):
    C: float = 1.0

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        distance = cp.multiply(data.y, data.X @ w + b) + xi
        return cc.Program(
            cp.Minimize(data.weight @ (cp.inv_pos(distance) + self.C * xi)),
            mu=xi >= 0,
            ball=cp.norm(w) <= 1,
        )


X, y = load_breast_cancer(return_X_y=True)
form = DistanceWeighted()
print(form.dual())
assert cc.compare(form.solve(scale(X), y), form.dual().solve(scale(X), y)).ok

model = make_pipeline(StandardScaler(), cc.Classifier(form))
print(f"cross-validated accuracy {cross_val_score(model, X, y).mean():.3f}")
