"""The parts that random formulations are made of, each written in CVXPY and again in NumPy."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

INF = np.inf
Q = np.array([[2.0, -0.7], [-0.7, 0.5]])


class Term(NamedTuple):
    stated: Callable
    value: Callable


def hinge(m):
    return np.maximum(1 - m, 0)


def huber(t):
    return np.where(abs(t) <= 1, t**2, 2 * abs(t) - 1).sum()


#: Functions of the margins m = y (X w + b).
LOSSES = {
    "pos": Term(lambda m: cp.sum(cp.pos(1 - m)), lambda m: hinge(m).sum()),
    "maximum": Term(lambda m: cp.sum(cp.maximum(0, 1 - m)), lambda m: hinge(m).sum()),
    "neg": Term(lambda m: cp.sum(cp.neg(m - 1)), lambda m: hinge(m).sum()),
    "squared": Term(lambda m: cp.sum_squares(cp.pos(1 - m)), lambda m: hinge(m) @ hinge(m)),
    "abs": Term(lambda m: cp.norm1(1 - m), lambda m: abs(1 - m).sum()),
    "worst": Term(lambda m: cp.max(cp.pos(1 - m)), lambda m: hinge(m).max()),
    "two worst": Term(
        lambda m: cp.sum_largest(cp.pos(1 - m), 2), lambda m: np.sort(hinge(m))[-2:].sum()
    ),
    "huber": Term(lambda m: cp.sum(cp.huber(cp.pos(1 - m))), lambda m: huber(hinge(m))),
    "norm": Term(lambda m: cp.norm(1 - m), lambda m: np.linalg.norm(1 - m)),
    "logistic": Term(lambda m: cp.sum(cp.logistic(-m)), lambda m: np.logaddexp(0, -m).sum()),
    "exp": Term(lambda m: cp.sum(cp.exp(-m)), lambda m: np.exp(-m).sum()),
    "log_sum_exp": Term(lambda m: cp.log_sum_exp(-m), lambda m: np.logaddexp.reduce(-m)),
}
#: These approach their infimum without reaching it, unless a penalty holds w back.
UNATTAINED = {"logistic", "exp", "log_sum_exp"}

#: Functions of w, which has two entries.
PENALTIES = {
    "ridge": Term(lambda w: cp.sum_squares(w) / 2, lambda w: w @ w / 2),
    "norm1": Term(cp.norm1, lambda w: abs(w).sum()),
    "norm2": Term(cp.norm2, np.linalg.norm),
    "norm_inf": Term(cp.norm_inf, lambda w: abs(w).max()),
    "pnorm": Term(lambda w: cp.pnorm(w, 3), lambda w: np.linalg.norm(w, 3)),
    "power": Term(lambda w: cp.sum(cp.power(cp.abs(w), 1.5)), lambda w: (abs(w) ** 1.5).sum()),
    "quad_form": Term(lambda w: cp.quad_form(w, Q), lambda w: w @ Q @ w),
    "huber": Term(lambda w: cp.sum(cp.huber(w)), huber),
    "elastic": Term(lambda w: cp.norm1(w) + cp.sum_squares(w), lambda w: abs(w).sum() + w @ w),
    "none": Term(lambda w: 0 * cp.sum(w), lambda w: 0.0),
    "reward": Term(lambda w: -3.1 * w[0], lambda w: -3.1 * w[0]),
}
NOT_COERCIVE = {"none", "reward"}


def parameter(value):
    return cp.Parameter(np.shape(value), value=value)


class Domain(NamedTuple):
    """An interval or a finite set for each entry of a variable, and a way to declare it."""

    attributes: Callable = dict
    low: float = -INF
    high: float = INF
    choices: tuple = ()
    constraint: Callable | None = None

    def violation(self, x):
        if self.choices:
            return abs(np.subtract.outer(np.ravel(x), self.choices)).min(axis=1).max()
        return max(np.max(self.low - x), np.max(x - self.high))


CONTINUOUS = {
    "free": Domain(),
    "nonneg": Domain(lambda: {"nonneg": True}, low=0),
    "nonpos": Domain(lambda: {"nonpos": True}, high=0),
    "bounds": Domain(lambda: {"bounds": [-0.3, 0.6]}, -0.3, 0.6),
    "half bounds": Domain(lambda: {"bounds": [0.2, INF]}, low=0.2),
    "parameter bounds": Domain(lambda: {"bounds": [parameter(-0.4), parameter(0.3)]}, -0.4, 0.3),
    "nonneg bounds": Domain(lambda: {"nonneg": True, "bounds": [-1, 0.5]}, 0, 0.5),
}
DISCRETE = {
    "boolean": Domain(lambda: {"boolean": True}, choices=(0, 1)),
    "integer": Domain(lambda: {"integer": True, "bounds": [-1, 1]}, choices=(-1, 0, 1)),
    "capped integer": Domain(
        lambda: {"integer": True}, choices=(0, 1, 2), constraint=lambda x: cp.abs(x - 1) <= 1.5
    ),
    "FiniteSet": Domain(choices=(-1, 0.5, 2), constraint=lambda x: cp.FiniteSet(x, [-1, 0.5, 2])),
}
DOMAINS = CONTINUOUS | DISCRETE


class Rule(NamedTuple):
    """A constraint, and by how much a value breaks it."""

    stated: Callable
    violation: Callable


def psd_violation(S):
    return max(abs(S - S.T).max(), -np.linalg.eigvalsh((S + S.T) / 2)[0])


def arrow(w):
    return [[0.9, w[0]], [w[0], 0.4 + w[1]]]


#: Constraints on w. Some pairs contradict each other, or a domain.
RULES = {
    "sum": Rule(lambda w: cp.sum(w) == 1, lambda w: abs(w.sum() - 1)),
    "order": Rule(lambda w: w[0] >= w[1] + 0.15, lambda w: w[1] + 0.15 - w[0]),
    "far": Rule(lambda w: w[1] >= 0.85, lambda w: 0.85 - w[1]),
    "infinite cap": Rule(lambda w: w <= np.array([0.1, INF]), lambda w: w[0] - 0.1),
    "ball": Rule(lambda w: cp.sum_squares(w) <= 0.6, lambda w: w @ w - 0.6),
    "diamond": Rule(lambda w: cp.norm1(w) <= 1.2, lambda w: abs(w).sum() - 1.2),
    "log": Rule(lambda w: cp.log(w[0] + 1) >= 0.1, lambda w: np.exp(0.1) - 1 - w[0]),
    "inv_pos": Rule(lambda w: cp.inv_pos(w[1] + 0.7) <= 2, lambda w: -0.2 - w[1]),
    "NonNeg": Rule(lambda w: cp.NonNeg(0.35 - w), lambda w: w.max() - 0.35),
    "Zero": Rule(lambda w: cp.Zero(w[0] + 2 * w[1]), lambda w: abs(w[0] + 2 * w[1])),
    "SOC": Rule(lambda w: cp.SOC(cp.Constant(1.1), w), lambda w: np.linalg.norm(w) - 1.1),
    "ExpCone": Rule(
        lambda w: cp.ExpCone(w[0], cp.Constant(1), w[1] + 1.3),
        lambda w: np.exp(w[0]) - w[1] - 1.3,
    ),
    "PowCone3D": Rule(
        lambda w: cp.PowCone3D(w[0] + 1.4, cp.Constant(1), w[1], 0.3),
        lambda w: abs(w[1]) ** (1 / 0.3) - w[0] - 1.4,
    ),
    "PSD": Rule(lambda w: cp.bmat(arrow(w)) >> 0, lambda w: psd_violation(np.array(arrow(w)))),
}


class Spare(NamedTuple):
    """A variable that the objective ignores, so that a point can be infeasible at the optimum."""

    attributes: Callable
    constraint: Callable
    violation: Callable
    inside: object
    outside: object


def _vector(domain):
    inside = domain.choices[0] if domain.choices else np.clip(0.25, domain.low, domain.high)
    outside = 0.25 if domain.choices else domain.low - 1 if domain.low > -INF else domain.high + 1
    return Spare(
        domain.attributes,
        domain.constraint or (lambda t: cp.sum(t) <= 9),
        lambda t: max(domain.violation(t), t.sum() - 9),
        [inside, inside],
        [inside, outside],
    )


def _matrix(attributes, violation, outside, sign=1):
    return Spare(
        lambda: attributes,
        lambda S: cp.trace(S) == 2 * sign,
        lambda S: max(violation(S), abs(np.trace(S) - 2 * sign)),
        sign * np.eye(2),
        sign * np.array(outside),
    )


SPARES = {name: _vector(domain) for name, domain in DOMAINS.items() if name != "free"} | {
    "PSD": _matrix({"PSD": True}, psd_violation, [[1, 2], [2, 1]]),
    "NSD": _matrix({"NSD": True}, lambda S: psd_violation(-S), [[1, 2], [2, 1]], -1),
    "symmetric": _matrix({"symmetric": True}, lambda S: abs(S - S.T).max(), [[1, 1], [0, 1]]),
    "diag": _matrix({"diag": True}, lambda S: abs(S[0, 1]) + abs(S[1, 0]), [[1, 1], [1, 1]]),
    "nonneg symmetric": _matrix(
        {"symmetric": True, "nonneg": True},
        lambda S: max(abs(S - S.T).max(), -S.min()),
        [[1, -1], [-1, 1]],
    ),
    "complex equality": Spare(
        dict,
        lambda t: t[0] + 1j * t[1] == 1 + 2j,
        lambda t: abs(t - [1, 2]).max(),
        [1, 2],
        [1, 5],
    ),
}
#: The parts that need more than second-order cones.
BEYOND_SOC = {"logistic", "exp", "log_sum_exp", "log", "ExpCone", "PowCone3D", "PSD", "NSD"}
