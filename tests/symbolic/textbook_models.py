"""Published classifiers as a user would state them, with their optima on heart_scale at C = 0.5."""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import cvxclass as cc
from cvxclass.symbolic.tracing import named

MODELS = {}


@dataclass
class Model(cc.Formulation):
    build: Callable = None
    C: float = 0.5
    M: float = 0.5
    tau: float = 0.3
    lam: float = 2.0
    nu: float = 0.5
    r: float = 0.1
    c: float = 0.05

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        xi = cp.Variable(data.n, name="xi")
        return self.build(self, data, w, cp.multiply(data.y, data.X @ w + b), xi)


def model(name, optimum, build):
    MODELS[name] = Model(build), optimum


def ridge(w):
    return cp.sum_squares(w) / 2


def slack(p, data, m, xi, penalty, **more):
    objective = cp.Minimize(penalty + p.C * data.weight @ xi)
    return cc.Program(objective, alpha=m >= 1 - xi, mu=xi >= 0, **more)


def hinge(name, optimum, penalty, more=lambda p, data, w: {}):
    model(
        name, optimum, lambda p, d, w, m, xi: slack(p, d, m, xi, penalty(p, d, w), **more(p, d, w))
    )


def loss(name, optimum, losses, more=lambda m, xi: {}):
    def build(p, data, w, m, xi):
        risk = p.C * data.weight @ losses(p, m, xi)
        return cc.Program(cp.Minimize(ridge(w) + risk), **more(m, xi))

    model(name, optimum, build)


def groups(w):
    return cp.norm(w[:6]) + cp.norm(w[6:])


def fair(p, data, w):
    z = data.X[:, 1]
    v = named("v", data.X.T @ (z - z.mean()) / data.n)
    return {"fair": cp.abs(v @ w) <= p.c}


def nu(p, data, w, m, xi):
    rho = cp.Variable(name="rho")
    objective = cp.Minimize(ridge(w) - p.nu * rho + cp.sum(xi) / data.n)
    return cc.Program(objective, alpha=m >= rho - xi, mu=xi >= 0)


def distance_weighted(p, data, w, m, xi):
    objective = cp.Minimize(cp.sum(cp.inv_pos(m + xi)) + p.C * cp.sum(xi))
    return cc.Program(objective, mu=xi >= 0, lambda_=cp.norm(w) <= 1)


def minimax(p, data, w, m, xi):
    up, down = data.X[data.y > 0], data.X[data.y < 0]
    first = named("L_pos", np.linalg.cholesky(np.cov(up.T)))
    second = named("L_neg", np.linalg.cholesky(np.cov(down.T)))
    gap = named("mu_pos", up.mean(0)) - named("mu_neg", down.mean(0))
    return cc.Program(cp.Minimize(cp.norm(first.T @ w) + cp.norm(second.T @ w)), kappa=gap @ w == 1)


def privileged(p, data, w, m, xi):
    Z, u, d = named("Z", data.X[:, :3] ** 2), cp.Variable(3, name="u"), cp.Variable(name="e")
    s = Z @ u + d
    objective = cp.Minimize(ridge(w) + p.lam / 2 * cp.sum_squares(u) + p.C * cp.sum(s))
    return cc.Program(objective, alpha=m >= 1 - s, beta=s >= 0)


def metric(p, data, w):
    return cp.quad_form(w, named("Q", np.eye(data.d) + np.cov(data.X.T))) / 2


hinge("soft margin", 47.2395369, lambda p, d, w: ridge(w))
loss("squared hinge", 57.7726987, lambda p, m, xi: xi**2, lambda m, xi: {"alpha": m >= 1 - xi})
loss("least squares", 60.9683454, lambda p, m, xi: xi**2, lambda m, xi: {"alpha": m == 1 - xi})
loss("huber", 35.8694983, lambda p, m, xi: cp.huber(xi, p.M), lambda m, xi: {"alpha": m >= 1 - xi})
loss("pinball", 59.5350015, lambda p, m, xi: cp.maximum(1 - m, p.tau * (m - 1)))
loss("logistic", 48.9607323, lambda p, m, xi: cp.logistic(-m))
loss("exponential", 78.5368728, lambda p, m, xi: cp.exp(-m))
hinge("l1", 51.0844211, lambda p, d, w: cp.norm1(w))
hinge("elastic net", 56.0868276, lambda p, d, w: ridge(w) + p.lam * cp.norm1(w))
hinge("groups", 48.0424968, lambda p, d, w: groups(w))
hinge("multiple kernels", 48.7085074, lambda p, d, w: cp.square(groups(w)) / 2)
model("nu", -0.0070125, nu)
model("robust", 56.2068112, lambda p, d, w, m, xi: slack(p, d, m - p.r * cp.norm(w), xi, ridge(w)))
model("distance-weighted", 263.0381498, distance_weighted)
hinge("signs", 49.3598990, lambda p, d, w: ridge(w), lambda p, d, w: {"sign": w >= 0})
hinge("fair", 55.7891883, lambda p, d, w: ridge(w), fair)
hinge("metric", 48.7187255, metric)
hinge("nuclear", 53.5929112, lambda p, d, w: cp.normNuc(cp.reshape(w, (3, 4), order="C")))
model("minimax", 0.9165887, minimax)
model("privileged", None, privileged)


@dataclass
class ManyClasses(cc.Formulation):
    C: float = 0.5
    slack: str = "row"

    multiclass = True

    def state(self, data):
        k = len(data.classes)
        Y = np.eye(k)[data.labels]
        w, b = cp.Variable((data.d, k), name="w"), cp.Variable((1, k), name="b")
        scores = data.X @ w + b
        lead = cp.sum(cp.multiply(Y, scores), axis=1, keepdims=True) - scores
        if self.slack == "softmax":
            risk = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(Y, scores))
            return cc.Program(cp.Minimize(ridge(w) + self.C * risk))
        xi = cp.Variable((data.n, 1 if self.slack == "row" else k), name="xi")
        signs = {} if self.slack == "row" else {"mu": xi >= 0}
        objective = cp.Minimize(ridge(w) + self.C * cp.sum(xi))
        return cc.Program(objective, alpha=lead >= 1 - Y - xi, **signs)
