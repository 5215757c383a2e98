"""Small SVMs whose answers are known exactly, for every form and solver to be run over."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import cvxclass as cc

INF = math.inf
SOLVERS = [None, "CLARABEL", "OSQP", "native"]

X = np.array([[0, 0], [1, 3], [2, 1], [4, 2], [5, 4], [5, 0.0]])
SEPARABLE = np.array([-1, -1, -1, 1, 1, 1])
OVERLAPPING = np.array([-1, -1, 1, -1, 1, 1])
W_SEPARABLE = np.array([4 / 5, 2 / 5])
W_OVERLAPPING = np.array([6 / 11, -2 / 11])
ALPHA_OVERLAPPING = np.array([8, 67, 121, 121, 75, 0]) / 121
SQUARE = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1.0]]), np.array([1, 1, -1, -1])


def gap(width):
    """Six rows whose SEPARABLE classes are this far apart."""
    return np.array([[0, 0], [0, 1], [-1, 0.5], [width, 0], [width, 1], [1, 0.5]])


def column(*values):
    return np.array(values, float)[:, None]


def forms(C, kernel=None, fit_intercept=True):
    """The problem in each form that it has, by name."""
    dual = cc.WolfeDual(C, kernel, fit_intercept)
    return {"primal": dual.primal(), "dual": dual} | ({"rkhs": dual.rkhs()} if C < INF else {})


def on_C_scale(solution):
    """The objective of the SVM that a solution of any form stands for."""
    return solution.objective / (2 * getattr(solution.formulation, "lam", 0.5))


@dataclass(frozen=True)
class Case:
    """A problem, with whichever parts of its answer are known. ``b`` may be an interval."""

    X: Any
    y: Any
    C: float
    w: Any = None
    b: Any = None
    objective: float | None = None
    alpha: Any = None
    support: list[int] | None = None
    degenerate: int | None = None
    f: Any = None
    weight: Any = None
    fit_intercept: bool = True


def _separable(X=X, y=SEPARABLE, C=INF, **changes):
    known = {"w": W_SEPARABLE, "b": -3, "objective": 2 / 5, "support": [2, 3]}
    return Case(X, y, C, **known | changes)


def _overlapping(X=X, C=1.0, **changes):
    # The slacks add up to 32/11, and ½|w|² is 20/121.
    known = {"w": W_OVERLAPPING, "b": -1, "objective": 20 / 121 + C * 32 / 11}
    return Case(X, OVERLAPPING, C, **known | changes)


def _shifted(by):
    f = X @ W_OVERLAPPING - 1
    return _overlapping(X + by, b=-1 - by * 4 / 11, f=f, alpha=ALPHA_OVERLAPPING)


CASES = {
    "separable": _separable(),
    "overlapping": _overlapping(objective=372 / 121, alpha=ALPHA_OVERLAPPING),
    "large units": _separable(X * 1e6, w=[8e-7, 4e-7], objective=4e-13),
    "small units": _separable(X * 1e-6, w=[8e5, 4e5], objective=4e11),
    "mixed units": Case(X * [1e6, 1e-6], OVERLAPPING, 1, b=-1.5, objective=3, f=X[:, 0] / 2 - 1.5),
    "offset 1e4": _shifted(1e4),
    "offset 1e8": _shifted(1e8),
    "constant column": _overlapping(np.c_[X, np.full(6, 1e6)], w=[6 / 11, -2 / 11, 0]),
    "C 1e6": _overlapping(C=1e6),
    "C 1e10": _overlapping(C=1e10),
    "C 1e10, separable": _separable(C=1e10),
    "C 1e-8": Case(X, OVERLAPPING, 1e-8, [7e-8, 0], (-1, 0.99999965), 6e-8 - 24.5e-16),
    "thin margin": Case(gap(1e-6), SEPARABLE, INF, [2e6, 0], -1, 2e12),
    "no free vector": Case(column(0, 1, 2, 7), [-1, -1, 1, 1], 0.01, [0.08], (-1, 0.44), 0.0368),
    "conflicting rows": Case(column(0, 0, -2, 2), [-1, 1, -1, 1], 1, [0.5], 0, 2.125),
    "no signal": Case(np.ones((6, 2)), [-1, -1, -1, -1, 1, 1], 1, [0, 0], -1, 4),
    "support set": _separable(C=1, degenerate=2, alpha=[0, 0, 0.4, 0.4, 0, 0]),
    "b is not penalised": Case(column(10, 11, 13, 14), [-1, -1, 1, 1], 1, [1], -12, 0.5),
    "labels in a column": _separable(y=SEPARABLE[:, None], C=1),
    "labels 0 and 1": _separable(y=(SEPARABLE + 1) / 2, C=1),
    "labels as text": _separable(y=["no"] * 3 + ["yes"] * 3, C=1),
    "labels as truth values": _separable(y=SEPARABLE > 0, C=1),
    "weight zero": _separable(C=1, weight=[0, 1, 1, 1, 1, 1]),
    "weight zero, hard": _separable(
        np.r_[[[9, 9]], X], np.r_[-1, SEPARABLE], weight=[0] + [1] * 6, support=[3, 4]
    ),
    "valid Gram matrix": _separable(
        X * 1000.1, C=1, w=W_SEPARABLE / 1000.1, objective=0.4 / 1000.1**2
    ),
    "later class is +1": Case(column(0, 2), ["a", "b"], 1, [1], -1, 0.5),
    "later class comes first": Case(column(0, 2), ["b", "a"], 1, [-1], 1, 0.5),
    "hinge, not 0/1": Case(column(-1, -1, 1, 1, -10), [-1, -1, 1, 1, 1], 1, [0], 1, 4),
    "on the margin with alpha 0": Case(
        [[-1, 0], [1, 0], [1, 1]], [-1, 1, 1], 10, [1, 0], 0, 0.5, [0.5, 0.5, 0], f=[-1, 1, 1]
    ),
    "b is an interval": Case(column(-1, 1), [-1, 1], 0.1, [0.2], (-0.8, 0.8), 0.18),
    "the norm is squared": Case(column(-4, 4), [-1, 1], INF, [0.25], 0, 1 / 32),
    "slack is a positive part": Case(column(-1, 1, 3), [-1, 1, 1], 1, [1], 0, 0.5),
    "with b": Case(column(1, 3), [-1, 1], 10, [1], -2, 0.5),
    "without b": Case(column(1, 3), [-1, 1], 10, [1 / 3], 0, 1 / 18 + 40 / 3, fit_intercept=False),
    "hard, without b": Case(column(-1, 2), [-1, 1], INF, [1], 0, 0.5, [1, 0], fit_intercept=False),
    "square": Case(*SQUARE, INF, [1, 0], 0, 0.5),
}
