"""Data and formulations that the workbench's tests share."""

from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer

import cvxclass as cc

X = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])
SEPARABLE = np.array([-1, -1, -1, 1, 1, 1])
OVERLAPPING = np.array([-1, -1, 1, -1, 1, 1])


def thin(e):
    return np.array([[0, 0], [0, 1], [-1, 0.5], [e, 0], [e, 1], [1, 0.5]])


@cache
def cancer(standardised=True):
    features, labels = (part[:400] for part in load_breast_cancer(return_X_y=True))
    return (features - features.mean(0)) / features.std(0) if standardised else features, labels


def blobs(n=60, d=4, classes=2, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(n) % classes
    return random.normal(size=(n, d)) + 1.2 * np.eye(classes, d)[labels], labels


def variables(data):
    w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
    return w, b, cp.multiply(data.y, data.X @ w + b)


@dataclass
class Stated(cc.Formulation):
    """Any statement, given as a function of the data, w, b and the margins."""

    build: object

    def state(self, data):
        return self.build(data, *variables(data))


@dataclass
class PosHinge(cc.Formulation):
    C: float = 1.0

    def state(self, data):
        w, _, margins = variables(data)
        loss = data.weight @ cp.pos(1 - margins)
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + self.C * loss))


def restated(form):
    """The built-in form as a subclass that overrides state, which must take the general route."""

    class Restated(type(form)):
        def state(self, data):
            return super().state(data)

    return Restated(**form.get_params(deep=False))


def semidefinite(data, w, b, margins):
    """The soft margin, with ‖w‖² ≤ trace(S) stated through a matrix inequality."""
    S, xi = cp.Variable((data.d, data.d), name="S", symmetric=True), cp.Variable(data.n, name="xi")
    column = cp.reshape(w, (data.d, 1), "C")
    return cc.Program(
        cp.Minimize(cp.trace(S) / 2 + cp.sum(xi)),
        alpha=margins >= 1 - xi,
        mu=xi >= 0,
        schur=cp.bmat([[S, column], [column.T, np.ones((1, 1))]]) >> 0,
    )


def second_order(data, w, b, margins):
    t, xi = cp.Variable(name="t"), cp.Variable(data.n, name="xi", nonneg=True)
    objective = cp.Minimize(cp.square(t) / 2 + cp.sum(xi))
    return cc.Program(objective, alpha=margins >= 1 - xi, ball=cp.SOC(t, w))


def power_cone(data, w, b, margins):
    t = cp.Variable(data.d, name="t")
    objective = cp.Minimize(cp.sum(t) / 2 + cp.sum(cp.pos(1 - margins)))
    return cc.Program(objective, square=cp.PowCone3D(t, np.ones(data.d), w, 0.5))


def exponential_cone(data, w, b, margins):
    loss = cp.Variable(data.n, name="loss")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(loss))
    return cc.Program(objective, cone=cp.ExpCone(-margins, np.ones(data.n), loss))
