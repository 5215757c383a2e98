"""Formulations and rows for the tests of sweeps, derivatives and equivalence."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

import cvxclass as cc


def rows(n=40, d=3, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d))
    return X, np.where(X[:, 0] + X[:, -1] + random.normal(size=n) > -0.3, 1, -1)


def margins(data):
    w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
    return w, b, cp.multiply(data.y, data.X @ w + b)


@dataclass
class Ball(cc.Formulation):
    radius: float = 1.0
    p: int = 2

    def state(self, data):
        w, _, m = margins(data)
        loss = data.weight @ cp.pos(1 - m)
        return cc.Program(cp.Minimize(loss), ball=cp.norm(w, self.p) <= self.radius)


@dataclass
class Hinge(cc.Formulation):
    C: float = 1.0
    on_b: float = 0.0
    kernel: object = field(default_factory=cc.Linear)

    def state(self, data):
        w, b, m = margins(data)
        ridge = cp.sum_squares(w) + (self.on_b * b**2 if self.on_b else 0)
        return cc.Program(cp.Minimize(ridge / 2 + self.C * data.weight @ cp.pos(1 - m)))


@dataclass
class Fair(cc.Formulation):
    bound: float = 0.05

    def state(self, data):
        w, _, m = margins(data)
        covariance = (data.side - data.side.mean()) @ data.X / data.n @ w
        objective = cp.sum_squares(w) / 2 + data.weight @ cp.pos(1 - m)
        return cc.Program(cp.Minimize(objective), fair=covariance <= self.bound)


@dataclass
class Balanced(cc.Formulation):
    """Every row's price depends on the sizes of the classes, and on the longest row."""

    def state(self, data):
        w, _, m = margins(data)
        price = data.weight / np.bincount(data.labels, data.weight)[data.labels]
        longest = np.linalg.norm(data.X, axis=1).max()
        return cc.Program(
            cp.Minimize(longest * cp.sum_squares(w) / 50 + price @ cp.pos(1 - m) ** 2)
        )
