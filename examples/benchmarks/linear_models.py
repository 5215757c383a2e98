"""Twelve linear classifiers as a user would state them, and the specialist tools for eight.

Each tool runs at its default tolerance and returns (w, b). LIBLINEAR and ReHLine have no free
intercept, so they get a constant feature, whose weight they penalise.
"""

from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from rehline import ReHLine_solver
from skglm import SparseLogisticRegression
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import cvxclass as cc

C = 1.0
HUBER_WIDTH, PINBALL_SLOPE, FAIRNESS, RADIUS, GROUP_SIZE = 0.5, 0.3, 0.01, 0.1, 4
SPECIALISED = ["hinge", "squared hinge", "Huber", "pinball", "logistic", "L1 logistic"]
SPECIALISED += ["elastic net", "fair"]
MODELS = [*SPECIALISED, "L1 hinge", "distance-weighted", "group lasso", "robust"]


def l1_weight(X):
    """Enough to set some weights to zero, on few rows or many."""
    return min(10.0, X.shape[0] / 100)


def covariance(X):
    """The covariance of each feature with the first, which stands for a protected attribute."""
    first = X @ np.eye(1, X.shape[1])[0]
    return (first - first.mean()) @ X / X.shape[0]


def stated(model, X, y, w, b):
    """The objective and the constraints, in CVXPY."""
    m, ridge = cp.multiply(y, X @ w + b), cp.sum_squares(w) / 2
    hinge, l1 = C * cp.sum(cp.pos(1 - m)), l1_weight(X) * cp.norm1(w)
    match model:
        case "hinge":
            return ridge + hinge, []
        case "squared hinge":
            return ridge + C * cp.sum_squares(cp.pos(1 - m)), []
        case "Huber":
            return ridge + C * cp.sum(cp.huber(cp.pos(1 - m), HUBER_WIDTH)), []
        case "pinball":
            return ridge + C * cp.sum(cp.maximum(1 - m, PINBALL_SLOPE * (m - 1))), []
        case "logistic":
            return ridge + C * cp.sum(cp.logistic(-m)), []
        case "L1 logistic":
            return l1 + C * cp.sum(cp.logistic(-m)), []
        case "elastic net":
            return ridge + l1 + hinge, []
        case "fair":
            return ridge + hinge, [cp.abs(covariance(X) @ w) <= FAIRNESS]
        case "L1 hinge":
            return l1 + hinge, []
        case "distance-weighted":
            xi = cp.Variable(len(y), nonneg=True)
            return cp.sum(cp.inv_pos(m + xi)) + C * cp.sum(xi), [cp.norm(w) <= 1]
        case "group lasso":
            norms = [cp.norm(w[j : j + GROUP_SIZE]) for j in range(0, w.size, GROUP_SIZE)]
            return l1_weight(X) * cp.sum(cp.hstack(norms)) + hinge, []
        case "robust":
            return ridge + C * cp.sum(cp.pos(1 - m + RADIUS * cp.norm(w))), []


@dataclass
class Stated(cc.Formulation):
    model: str

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        objective, constraints = stated(self.model, data.X, data.y, w, b)
        return cc.Program(cp.Minimize(objective), **dict(zip(["bound"], constraints, strict=False)))


def by_hand(model, X, y):
    """The optimum that CVXPY reports, with Clarabel at its default tolerance."""
    objective, constraints = stated(model, X, y, cp.Variable(X.shape[1]), cp.Variable())
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver="CLARABEL")


def objective_at(model, X, y, w, b):
    """The stated objective at a tool's answer, or ∞ if it breaks the bound by more than 1%."""
    objective, constraints = stated(model, X, y, cp.Constant(w), cp.Constant(b))
    broken = any(constraint.violation() > FAIRNESS / 100 for constraint in constraints)
    return np.inf if broken else float(objective.value)


def by_estimator(estimator, X, y):
    estimator.fit(X, y)
    return estimator.coef_.ravel(), float(np.ravel(estimator.intercept_)[0])


def by_rehline(model, X, y):
    """ReHLine sums max(U f + V, 0) and Huber hinges of S f + T, on dense rows."""
    one, root, empty = np.ones(len(y)), np.sqrt(2 * C), np.empty((0, 0))
    terms = {"U": -C * y[None], "V": C * one[None]}
    if model == "pinball":
        terms = {name: np.vstack([rows, -PINBALL_SLOPE * rows]) for name, rows in terms.items()}
    elif model in ("squared hinge", "Huber"):
        width = HUBER_WIDTH if model == "Huber" else np.inf
        terms = {"U": empty, "V": empty, "S": -root * y[None], "T": root * one[None]}
        terms["Tau"] = root * width * one[None]
    elif model == "elastic net":
        terms["rho"] = np.append(np.full(X.shape[1], l1_weight(X)), 0)
    elif model == "fair":
        row = np.append(covariance(X), 0)
        terms |= {"A": np.array([row, -row]), "b": np.full(2, FAIRNESS)}
    rows = np.column_stack([X.toarray() if sp.issparse(X) else X, one])
    beta = ReHLine_solver(rows, **terms, verbose=0).beta
    return beta[:-1].copy(), float(beta[-1])


def specialists(model, X):
    """Each tool that solves the model, by name, as a function of (X, y)."""
    estimators = {}
    if model == "hinge":
        estimators["LIBLINEAR"] = LinearSVC(C=C, loss="hinge")
    elif model == "squared hinge":
        estimators["LIBLINEAR"] = LinearSVC(C=C, dual=False)
        estimators["LIBLINEAR, dual"] = LinearSVC(C=C, dual=True)
    elif model == "logistic":
        solvers = ["lbfgs", "liblinear", "newton-cg"] + ["newton-cholesky"] * (X.shape[1] < 1000)
        estimators = {name: LogisticRegression(C=C, solver=name) for name in solvers}
    elif model == "L1 logistic":
        ratio = C / l1_weight(X)
        estimators["liblinear"] = LogisticRegression(C=ratio, l1_ratio=1, solver="liblinear")
        estimators["skglm"] = SparseLogisticRegression(alpha=1 / (ratio * X.shape[0]))
    tools = {name: partial(by_estimator, estimator) for name, estimator in estimators.items()}
    # ReHLine takes only dense rows, and would need minutes for thousands of mostly empty columns.
    too_sparse = sp.issparse(X) and X.shape[1] > 1000
    return (
        tools
        if "logistic" in model or too_sparse
        else tools | {"ReHLine": partial(by_rehline, model)}
    )
