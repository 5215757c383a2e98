"""Published classifiers, each in several of the ways that people write it.

``MODELS[name]`` lists functions from the data to a program. All of a model's spellings have the
same optimum, and ``OPTIMA`` has it for heart_scale.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

import cvxclass as cc

C = 0.5
MODELS = defaultdict(list)
OPTIMA = {
    "hinge": 47.2395369,
    "squared hinge": 57.7726987,
    "least squares": 60.9683454,
    "huber": 35.8694983,
    "pinball": 59.5350015,
    "logistic": 48.9607323,
    "exponential": 78.5368728,
    "l1": 51.0844211,
    "elastic net": 56.0868276,
    "groups": 48.0424968,
    "multiple kernels": 48.7085074,
    "nu": -0.0070125,
    "robust": 56.2068112,
    "distance weighted": 263.0381498,
    "signs": 49.3598990,
    "fair": 55.7891883,
    "metric": 48.7187255,
}
#: Those that are the same problem in any feature space, and have a ridge.
WITH_KERNELS = ["hinge", "squared hinge", "least squares", "huber", "pinball", "logistic", "nu"]
WITH_KERNELS += ["exponential", "insensitive", "power", "two losses", "hulls", "wolfe", "rkhs"]
MANY_CLASSES = ["crammer singer", "weston watkins", "multinomial"]


@dataclass
class Spelled(cc.Formulation):
    model: str
    spelling: int = 0
    kernel: object = field(default_factory=cc.Linear)

    @property
    def multiclass(self):
        return self.model in MANY_CLASSES

    def state(self, data):
        return MODELS[self.model][self.spelling](data)


def parts(data, style):
    """w, the margins and ½‖w‖², in one of three styles."""
    if style == 0:
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        return w, cp.multiply(data.y, data.X @ w + b), cp.sum_squares(w) / 2
    if style == 1:
        w, bias = cp.Variable(data.d, name="theta"), cp.Variable(name="bias")
        signed = (
            data.X.multiply(data.y[:, None]) if hasattr(data.X, "nnz") else data.y[:, None] * data.X
        )
        return w, signed @ w - data.y * bias, 0.5 * cp.norm(w) ** 2
    w, b = cp.Variable(data.d), cp.Variable(1)
    return w, cp.multiply(w @ data.X.T + b, data.y), cp.sum(cp.square(w)) * 0.5


def hinge(data, m, style):
    """C Σ max(0, 1 − m), and the constraints that it takes."""
    if style == 0:
        xi = cp.Variable(data.n, name="xi")
        return C * data.weight @ xi, {"alpha": m >= 1 - xi, "mu": xi >= 0}
    if style == 1:
        return C * data.n * cp.mean(cp.multiply(data.weight, cp.pos(1 - m))), {}
    slack = cp.Variable(data.n, name="slack", nonneg=True)
    return cp.sum(cp.multiply(C * data.weight, slack)), {"margin": 1 - m - slack <= 0}


def model(name, styles=(0, 1, 2)):
    def register(build):
        for style in styles:

            def state(data, style=style):
                objective, constraints = build(data, *parts(data, style), style)
                return cc.Program(cp.Minimize(objective), **constraints)

            MODELS[name].append(state)

    return register


def spelling(name):
    return MODELS[name].append


def hinged(name):
    """A model that adds a penalty and constraints on w to the hinge."""

    def register(build):
        @model(name)
        def _(data, w, m, ridge, style):
            (loss, needed), (penalty, added) = hinge(data, m, style), build(data, w, ridge, style)
            return penalty + loss, needed | added

    return register


hinged("hinge")(lambda data, w, ridge, style: (ridge, {}))


@model("hinge", [0])
def _(data, w, m, ridge, style):
    return ridge + C * data.weight @ cp.maximum(0, 1 - m), {}


@model("hinge", [2])
def _(data, w, m, ridge, style):
    return ridge + C * cp.neg(m - 1) @ data.weight, {}


@spelling("hinge")
def _(data):
    a, b, xi = cp.Variable(data.d, name="a"), cp.Variable(name="b"), cp.Variable(data.n, name="xi")
    up, down = data.y > 0, data.y < 0
    return cc.Program(
        cp.Minimize(cp.sum_squares(a) / 2 + C * data.weight @ xi),
        above=data.X[up] @ a - b >= 1 - xi[up],
        floor=xi >= 0,
        below=data.X[down] @ a - b <= -1 + xi[down],
    )


@spelling("hinge")
def _(data):
    w, b = cp.Variable((data.d, 1), name="w"), cp.Variable(name="b")
    loss = cp.pos(1 - cp.multiply(data.y[:, None], data.X @ w + b))
    return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(data.weight @ loss)))


@model("squared hinge")
def _(data, w, m, ridge, style):
    if style == 1:
        return ridge + C * cp.sum_squares(cp.multiply(data.weight**0.5, cp.pos(1 - m))), {}
    xi = cp.Variable(data.n, name="xi", nonneg=style == 2)
    return ridge + C * data.weight @ cp.square(xi), {"alpha": m >= 1 - xi}


@model("least squares")
def _(data, w, m, ridge, style):
    if style == 0:
        xi = cp.Variable(data.n, name="xi")
        return ridge + C * data.weight @ cp.square(xi), {"alpha": m == 1 - xi}
    return ridge + C * data.weight @ ((1 - m) if style == 1 else cp.abs(m - 1)) ** 2, {}


@model("huber")
def _(data, w, m, ridge, style):
    if style == 1:
        return ridge + C * data.weight @ cp.huber(cp.pos(1 - m), 0.5), {}
    xi = cp.Variable(data.n, name="xi", nonneg=style == 2)
    return ridge + C * data.weight @ cp.huber(xi, 0.5), {"alpha": m >= 1 - xi}


@model("pinball")
def _(data, w, m, ridge, style):
    if style == 0:
        xi = cp.Variable(data.n, name="xi")
        return ridge + C * data.weight @ xi, {"alpha": m >= 1 - xi, "beta": m <= 1 + xi / 0.3}
    loss = cp.maximum(1 - m, 0.3 * (m - 1)) if style == 1 else cp.scalene(1 - m, 1, 0.3)
    return ridge + C * data.weight @ loss, {}


def smooth(name, atom):
    @model(name)
    def _(data, w, m, ridge, style):
        if style == 1:
            return ridge + C * data.weight @ atom(-m), {}
        t = cp.Variable(data.n, name="t")
        if style == 0:
            return ridge + C * data.weight @ atom(-t), {"alpha": t == m}
        return ridge + C * data.weight @ atom(t), {"alpha": t + m >= 0}


smooth("logistic", cp.logistic)
smooth("exponential", cp.exp)


@model("power")
def _(data, w, m, ridge, style):
    if style == 1:
        return ridge + C * data.weight @ cp.power(cp.pos(1 - m), 1.5), {}
    xi = cp.Variable(data.n, name="xi", nonneg=style == 2)
    return ridge + C * data.weight @ xi**1.5, {"alpha": m >= 1 - xi}


@model("insensitive")
def _(data, w, m, ridge, style):
    if style == 0:
        xi = cp.Variable(data.n, name="xi")
        rules = {"low": m >= 0.8 - xi, "high": m <= 1.2 + xi, "mu": xi >= 0}
        return ridge + C * data.weight @ xi, rules
    loss = cp.pos(cp.abs(1 - m) - 0.2) if style == 1 else cp.pos(0.8 - m) + cp.pos(m - 1.2)
    return ridge + C * data.weight @ loss, {}


@model("two losses")
def _(data, w, m, ridge, style):
    if style == 1:
        return ridge + C * data.weight @ (cp.pos(1 - m) + cp.pos(1 - m) ** 2), {}
    xi = cp.pos(1 - m) if style else cp.Variable(data.n, name="xi")
    rules = {} if style else {"alpha": m >= 1 - xi, "mu": xi >= 0}
    return ridge + C * data.weight @ (xi + cp.square(xi)), rules


def l1(w, style):
    if style < 2:
        return cp.sum(cp.abs(w)) if style else cp.norm1(w), {}
    t = cp.Variable(w.size, name="t")
    return cp.sum(t), {"above": w <= t, "below": -t <= w}


hinged("l1")(lambda data, w, ridge, style: l1(w, style))


@hinged("elastic net")
def _(data, w, ridge, style):
    penalty, rules = l1(w, style)
    return ridge + 2 * penalty, rules


@model("l1 logistic")
def _(data, w, m, ridge, style):
    penalty, rules = l1(w, style)
    return penalty + C * data.weight @ cp.logistic(-m), rules


def group_norms(w, style):
    half = min(6, w.size // 2)
    if style < 2:
        norms = [cp.norm(w[:half]), cp.norm(w[half:], 2)]
        return cp.sum(cp.hstack(norms)) if style else sum(norms), {}
    t = cp.Variable(2, name="t")
    return cp.sum(t), {"first": cp.SOC(t[0], w[:half]), "second": cp.norm(w[half:]) <= t[1]}


hinged("groups")(lambda data, w, ridge, style: group_norms(w, style))


@hinged("multiple kernels")
def _(data, w, ridge, style):
    total, rules = group_norms(w, style)
    return cp.square(total) / 2, rules


@hinged("signs")
def _(data, w, ridge, style):
    return ridge, {"sign": [w >= 0, -2 * w <= 0, cp.min(w) >= 0][style]}


@hinged("l1 ball")
def _(data, w, ridge, style):
    penalty, rules = l1(w, style)
    return 0, rules | {"budget": penalty <= 2}


@hinged("fair")
def _(data, w, ridge, style):
    z = data.X @ np.eye(data.d)[1]
    z = (z - z.mean()) / data.n
    covariance = z @ (data.X @ w) if style == 1 else (data.X.T @ z) @ w
    if style == 2:
        return ridge, {"above": covariance <= 0.05, "below": covariance >= -0.05}
    return ridge, {"fair": cp.abs(covariance) <= 0.05}


@hinged("metric")
def _(data, w, ridge, style):
    X = data.X.toarray() if hasattr(data.X, "nnz") else data.X
    Q = np.eye(data.d) + np.cov(X.T)
    forms = cp.quad_form(w, Q), cp.sum_squares(np.linalg.cholesky(Q).T @ w), w @ Q @ w
    return forms[style] / 2, {}


@model("nu")
def _(data, w, m, ridge, style):
    rho, share = cp.Variable(name="rho", nonneg=style == 2), data.weight / data.weight.sum()
    if style == 1:
        return ridge - 0.5 * rho + share @ cp.pos(rho - m), {}
    xi = cp.Variable(data.n, name="xi")
    return ridge - 0.5 * rho + share @ xi, {"alpha": m >= rho - xi, "mu": xi >= 0}


@model("robust")
def _(data, w, m, ridge, style):
    loss, rules = hinge(data, m - 0.1 * cp.norm(w), style)
    return ridge + loss, rules


@model("distance weighted")
def _(data, w, m, ridge, style):
    xi = cp.Variable(data.n, name="xi", nonneg=style > 0)
    rules = {"unit": [cp.norm(w) <= 1, cp.sum_squares(w) <= 1, cp.SOC(cp.Constant(1), w)][style]}
    rules |= {} if style else {"mu": xi >= 0}
    distance = m + xi
    if style == 2:
        distance = cp.Variable(data.n, name="r")
        rules["alpha"] = distance == m + xi
    return data.weight @ cp.inv_pos(distance) + C * data.weight @ xi, rules


@spelling("wolfe")
def _(data):
    alpha = cp.Variable(data.n, name="alpha")
    value = cp.sum(alpha) - cp.sum_squares(data.X.T @ cp.multiply(data.y, alpha)) / 2
    bounds = {"xi": alpha <= C * data.weight, "surplus": alpha >= 0}
    return cc.Program(cp.Maximize(value), b=data.y @ alpha == 0, **bounds)


@spelling("wolfe")
def _(data):
    a = cp.Variable(data.n, name="a", bounds=[0, C * data.weight])
    value = cp.sum(a) - cp.quad_form(a, np.outer(data.y, data.y) * data.K) / 2
    return cc.Program(cp.Maximize(value), balance=cp.sum(cp.multiply(a, data.y)) == 0)


@spelling("wolfe")
def _(data):
    a = cp.Variable(data.n, name="a", nonneg=True)
    value = cp.sum(a) - 0.5 * cp.quad_form(cp.multiply(a, data.y), data.K)
    return cc.Program(cp.Maximize(value), top=a / data.weight <= C, balance=a @ data.y == 0)


@spelling("hulls")
def _(data):
    return cc.NearestPoints(cap=4 / data.n).state(data)


@spelling("rkhs")
def _(data):
    return cc.RKHS(lam=0.01).state(data)


@spelling("rkhs")
def _(data):
    c, b = cp.Variable(data.n, name="c"), cp.Variable(name="b")
    loss = data.weight @ cp.pos(1 - cp.multiply(data.y, data.K @ c + b)) / data.weight.sum()
    return cc.Program(cp.Minimize(loss + 0.01 * cp.quad_form(c, data.K)))


def many(name):
    def register(build):
        for style in range(3):

            def state(data, style=style):
                k = len(data.classes)
                Y, b = np.eye(k)[data.labels], cp.Variable(k, name="b")
                W = cp.Variable((k, data.d) if style == 1 else (data.d, k), name="w")
                F = data.X @ (W.T if style == 1 else W) + cp.outer(np.ones(data.n), b)
                own = cp.sum(cp.multiply(Y, F), axis=1)
                own = F[np.arange(data.n), data.labels] if style == 2 else own
                loss, rules = build(data, F, own, Y, style)
                return cc.Program(cp.Minimize(cp.sum_squares(W) / 2 + C * loss), **rules)

            MODELS[name].append(state)

    return register


@many("crammer singer")
def _(data, F, own, Y, style):
    if style == 1:
        return data.weight @ cp.max(F + 1 - Y - own[:, None], axis=1), {}
    if style == 2:
        return data.weight @ (cp.max(F + 1 - Y, axis=1) - own), {}
    xi = cp.Variable(data.n, name="xi")
    return data.weight @ xi, {"alpha": own[:, None] - F >= 1 - Y - xi[:, None]}


@many("weston watkins")
def _(data, F, own, Y, style):
    if style:
        shortfall = cp.pos(1 + F - own[:, None])
        return data.weight @ cp.sum(cp.multiply(1 - Y, shortfall), axis=1) if style == 1 else (
            data.weight @ (cp.sum(shortfall, axis=1) - 1)
        ), {}
    xi = cp.Variable(F.shape, name="xi", nonneg=True)
    return cp.sum(data.weight @ xi), {"alpha": own[:, None] - F >= 1 - Y - xi}


@many("multinomial")
def _(data, F, own, Y, style):
    if style == 1:
        return data.weight @ cp.log_sum_exp(F - own[:, None], axis=1), {}
    return data.weight @ (cp.log_sum_exp(F, axis=1) - own), {}
