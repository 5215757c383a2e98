"""Composites of the models in ``spellings``, and an independent solver for any composite."""

import cvxpy as cp
import numpy as np
from model.spellings import MANY_CLASSES, MODELS

from cvxclass.core.data import Data, Samples
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model.composite import Candidate
from cvxclass.model.functions import PLQ, Cones, LogSumExp, Maximum
from cvxclass.model.recognition import Recognised, recognise_on_symbol


def sample(name, n=40, d=4, seed=0):
    """Overlapping classes, with weights."""
    random, k = np.random.default_rng(seed), 3 if name in MANY_CLASSES else 2
    y = random.permutation(n) % k
    return random.normal(size=(n, d)) + 1.2 * np.eye(k, d)[y], y, random.uniform(0.5, 2, n)


def recognised(name, X, y, weight=None, spelling=0, kernel=None):
    data = Data.of(Samples.read(X, y, weight, kernel, True), multiclass=name in MANY_CLASSES)
    state = MODELS[name][spelling]
    if isinstance(data.space, KernelSpace):
        return recognise_on_symbol(state, data)
    return Recognised(state(data), data)


def composite(name, X, y, weight=None, spelling=0, kernel=None):
    return recognised(name, X, y, weight, spelling, kernel).form.composite


def by_clarabel(problem):
    """The optimum of a composite and a candidate, from its statement in CVXPY."""
    size = problem.shape[0] * problem.columns
    X = problem.space.coordinates() if problem.implicit else problem.space.Z
    W, rest = (
        cp.Variable((X.shape[1], max(problem.columns, 1))),
        cp.Variable(len(problem.ridge) - size + 1),
    )
    own = np.zeros(size) if problem.implicit or not size else cp.vec(W, "C")
    z = cp.hstack([own, rest])[:-1] if size else rest[:-1]
    objective = problem.ridge @ cp.square(z) / 2 + problem.linear @ z + problem.constant
    objective += cp.sum_squares(W) / 2 * (problem.ridge[0] if problem.implicit else 0)
    ties, rules = [], [rest[-1] == 0]
    for term in problem.terms:
        t, value = cp.Variable(len(term.offset)), cp.Constant(term.offset)
        value += 0 if term.direct is None else term.direct @ z
        value += 0 if term.scores is None else term.scores @ cp.vec(X @ W, "C")
        ties.append(value == t)
        objective += _stated(term.function, t, rules)
    stated = cp.Problem(cp.Minimize(objective), ties + rules)
    stated.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-9)
    multipliers = tuple(
        term.function.feasible(tie.dual_value)
        for term, tie in zip(problem.terms, ties, strict=True)
    )
    found = np.array(z.value)
    if problem.implicit:
        found[:size] = problem.coefficients(multipliers).ravel() / problem.ridge[0]
    return stated.value, Candidate(found, multipliers)


def _stated(g, t, rules):
    if isinstance(g, Cones):
        ends = [*g.starts[1:], t.size]
        rules += [cp.norm(t[k + 1 : end]) <= t[k] for k, end in zip(g.starts, ends, strict=True)]
        return 0
    if isinstance(g, Maximum):
        rows = cp.reshape(t, (len(g.weight), -1), "C")
        return g.weight @ (cp.log_sum_exp if isinstance(g, LogSumExp) else cp.max)(rows, axis=1)
    # Beyond the ends of the box the function is linear, and between them it is the loss.
    up, down = cp.Variable(t.size, nonneg=True), cp.Variable(t.size, nonneg=True)
    rules += [
        cp.multiply(1.0 * np.isinf(end), part) == 0 for end, part in ((g.high, up), (g.low, down))
    ]
    high, low = (np.nan_to_num(end, posinf=0, neginf=0) for end in (g.high, g.low))
    inner, value = t - up + down, high @ up - low @ down
    if isinstance(g, PLQ):
        rules.append(cp.multiply(1.0 * (g.rho == 0), inner) == 0)
        return value + np.divide(0.5, g.rho, where=g.rho > 0, out=0 * g.rho) @ cp.square(inner)
    atoms = {
        "logistic": cp.logistic,
        "exponential": cp.exp,
        "entropy": cp.entr,
        "logarithm": cp.log,
    }
    atom = atoms.get(g.name) or (lambda t: cp.power(t, g.loss.p))
    return value + g.loss.sign * g.weight @ atom(inner)
