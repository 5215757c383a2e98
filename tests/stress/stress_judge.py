"""The SVM judged again in long double, from the raw inputs. Nothing here imports the library."""

from collections import Counter
from itertools import combinations_with_replacement
from math import comb, factorial, prod
from typing import NamedTuple

import numpy as np

LONG = np.longdouble
EPS, LONG_EPS = np.finfo(float).eps, np.finfo(LONG).eps
#: What a certificate promises: the gap, the conditions, and the gap whatever the rounding.
GAP, CONDITIONS, LIMIT = 1e-9, 1e-8, 1e-6


class Outcome(NamedTuple):
    name: str
    kind: str
    detail: str = ""


class Fault(AssertionError):
    """The library broke a promise. The message is the kind, a colon, and the figures."""


def require(holds, kind, detail=""):
    if not holds:
        raise Fault(f"{kind}: {detail}")


def require_within(found, allowed, kind):
    found, allowed = (np.ravel(a) for a in np.broadcast_arrays(found, allowed))
    for k in np.flatnonzero(~(found <= allowed))[:1]:
        raise Fault(f"{kind}: {float(found[k]):.3g} where {float(allowed[k]):.3g} is allowed")


def require_same_values(found, expected, floor, kind):
    """Decision values of two certified answers, on rows that neither was trained on."""
    require(np.shape(found) == np.shape(expected), kind, "the shapes differ")
    allowed = (LIMIT + 4 * floor) * np.maximum(np.abs(expected), 1)
    require_within(np.abs(found - expected), allowed, kind)


def monomials(X, kernel):
    """The polynomial kernel's explicit map, in the number type of X and the kernel's values."""
    base = np.sqrt(kernel["gamma"]) * X
    if kernel["coef0"]:
        base = np.column_stack([0 * base[:, 0] + np.sqrt(kernel["coef0"]), base])
    columns, one = [], 0 * base[0, 0] + 1
    for term in combinations_with_replacement(range(base.shape[1]), kernel["degree"]):
        ways = factorial(len(term)) // prod(map(factorial, Counter(term).values()))
        columns.append(np.sqrt(one * ways) * base[:, term].prod(axis=1))
    return np.column_stack(columns)


def kernel_values(A, B, kernel):
    name, gamma = kernel["name"], kernel.get("gamma")
    if name in ("rbf", "laplace"):
        squares = sum((a[:, None] - b) ** 2 for a, b in zip(A.T, B.T, strict=True))
        return np.exp(-gamma * squares) if name == "rbf" else np.exp(-np.sqrt(gamma * squares))
    if name == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + kernel["coef0"]
    return prod([inner] * kernel["degree"]) if name == "poly" else np.tanh(inner)


class Geometry:
    """A case's rows in feature space: coordinates Z where they are few, else kernel values."""

    def __init__(self, case, weight, clipped=False):
        self.X, self.Z, self.K, self.noise = case.values.astype(LONG), None, None, 0.0
        self.kernel = {k: LONG(v) if isinstance(v, float) else v for k, v in case.kernel.items()}
        self.name, kept, d = case.kernel["name"], np.flatnonzero(weight), self.X.shape[1]
        if self.name == "linear":
            self.Z = self.X
        elif self.name == "poly" and (coef0 := case.kernel["coef0"]) >= 0:
            degree = case.kernel["degree"]
            if comb(d + degree - (coef0 == 0), degree) <= 300:
                self.Z = monomials(self.X, self.kernel)
        elif self.name == "precomputed":
            self.K = (case.X.astype(LONG) + case.X.T) / 2
        if clipped:
            root = np.sqrt(weight[kept])
            K = self.block(kept, kept).astype(float)
            values, vectors = np.linalg.eigh(root[:, None] * K * root)
            # Any other row's kernel values lose their part along the clearly negative eigenvectors.
            rest = vectors[:, values >= -EPS * len(kept) * np.abs(values).max()]
            absent = np.flatnonzero(weight == 0)
            across = (self.block(absent, kept) * root) @ rest @ rest.T / root
            factor = np.zeros((len(weight), len(kept)), LONG)
            factor[kept] = vectors * np.sqrt(values.clip(0)) / root[:, None]
            self.K = factor @ factor.T
            self.K[np.ix_(absent, kept)], self.K[np.ix_(kept, absent)] = across, across.T
            # The eigenvectors are float64's, so this matrix is no more exact than the library's.
            self.noise = 8 * EPS * len(kept) ** 0.5 * np.abs(values).max() / weight[kept].min()
        if "tanh" in self.name:
            # One rounding of each product's terms, times the slope of tanh.
            terms = self.kernel["gamma"] * np.abs(self.X[kept]) @ np.abs(self.X[kept]).T
            slopes = 1 - kernel_values(self.X[kept], self.X[kept], self.kernel) ** 2
            self.noise += float(EPS * ((terms - 32).clip(0) * slopes).max())
        self.origin = 0
        if self.Z is not None and case.fit_intercept:
            self.origin = np.median(self.Z[kept], axis=0)
            self.Z = self.Z - self.origin

    def block(self, rows, columns):
        if self.K is not None:
            return self.K[np.ix_(rows, columns)]
        return kernel_values(self.X[rows], self.X[columns], self.kernel)

    def lengths(self, rows):
        if self.name in ("rbf", "laplace"):
            return np.ones(len(rows))
        return np.sqrt(np.abs([self.block([row], [row])[0, 0] for row in rows]))

    def times(self, rows, c):
        """K c and a bound on its error."""
        used = np.flatnonzero(c)
        K = self.block(rows, rows[used])
        return K @ c[used], 64 * LONG_EPS * (np.abs(K) @ np.abs(c[used])) + self.noise * abs(
            c
        ).sum()


def balanced(alpha, y):
    """Multipliers whose heavier class is scaled down to match the other."""
    positive, negative = alpha[y > 0].sum(), alpha[y < 0].sum()
    least = min(positive, negative)
    return alpha * np.where(y > 0, least / (positive or 1), least / (negative or 1))


def least_primal(norm_squared, margin, upper):
    """The objective of f, or of a multiple of f if that is less. Each bounds the optimum."""
    short = np.sort(margin[(margin > 0.99) & (margin < 1)])
    scales = [1, *((1 + 4 * LONG_EPS) / short[:: 1 + len(short) // 40])]
    losses = (np.where(s * margin < 1, upper, 0) @ (1 - s * margin) for s in scales)
    return min(s * s * norm_squared / 2 + loss for s, loss in zip(scales, losses, strict=True))


def lifted_primal(geometry, rows, y, upper, norm_squared, f, offset, free):
    """The objective after the least move d of w that puts these rows on the margin, plus ½‖d‖².

    Stretching f mends a short row's rounding at the price of the whole objective; this pays only
    that row's multiplier. Any move gives a bound on the optimum, and a long one is charged for.
    """
    Z = geometry.Z
    K = geometry.block(rows, rows[free]) if Z is None else Z[rows] @ Z[rows[free]].T
    lengths = np.sqrt(K[free].diagonal()).clip(1e-150)
    system, short = K[free] / lengths / lengths[:, None], (y - f - offset)[free] / lengths
    c = np.linalg.lstsq(system.astype(float), short.astype(float))[0] / lengths
    square = np.abs(c @ K[free] @ c)
    margin = y * (f + K @ c + offset)
    return least_primal(norm_squared + 2 * c @ f[free] + square, margin, upper) + square / 2


def judge_svm(geometry, rows, y, upper, fit_intercept, answer):
    """Confirm a certified answer to one binary problem. Returns f on its rows and f's floor."""
    alpha, c, b, given = answer["alpha"], answer["c"], answer["b"], answer["f"][rows]
    require(not np.delete(alpha, rows).any(), "multiplier of an absent row")
    alpha, c, y = alpha[rows].astype(LONG), c[rows].astype(LONG), y.astype(LONG)
    require(alpha.min() >= 0 and (alpha <= upper * (1 + 8 * EPS)).all(), "multiplier outside box")
    require(fit_intercept or b == 0, "intercept that was not asked for")
    a = y * (balanced(np.minimum(alpha, upper), y) if fit_intercept else np.minimum(alpha, upper))
    if geometry.Z is not None:
        Z, w = geometry.Z[rows], answer["w"].astype(LONG)
        f, norm_squared, curvature = Z @ w, w @ w, (a @ Z) @ (a @ Z)
        own = 16 * LONG_EPS * (np.abs(Z) + np.abs(geometry.origin)) @ np.abs(w)
        # At a large offset, b rounds more coarsely than the decision function does.
        offset = np.median(given - f) if fit_intercept else 0
        coarse = 8 * EPS * (abs(b) + np.abs(geometry.origin * w).sum()) + answer["margin_floor"]
        require_within(abs(offset - np.sum(geometry.origin * w) - b), 2 * coarse, "intercept")
    else:
        (f, own), offset = geometry.times(rows, c), b
        if (given == b).all():
            # A constant classifier claims w = 0 itself, which c = y α meets only to rounding.
            c, f = 0 * c, 0 * f
        norm_squared = c @ f
        # The repair is so small that its own square needs only a bound, which is seldom reached.
        change = a - c
        square = (np.abs(change) @ geometry.lengths(rows)) ** 2
        if square > LONG_EPS * alpha.sum():
            square = change @ geometry.times(rows, change)[0]
        curvature = norm_squared + 2 * change @ f + square
    f, floor = f + offset, 2 * answer["margin_floor"] + own
    require_within(np.abs(given - f), floor + 1e-12, "decision function")
    margin, visible = y * f, CONDITIONS * alpha.max() * 1.01
    require_within((1 - margin) * (upper - alpha > visible), CONDITIONS + floor, "margin")
    require_within((margin - 1) * (alpha > visible), CONDITIONS + floor, "slackness")
    primal, dual = least_primal(norm_squared, margin, upper), np.abs(a).sum() - curvature / 2
    require(np.isfinite(primal) and primal > 0, "primal value", primal)
    allowed = min(GAP + 2 * answer["floor"], LIMIT) + 2 * (alpha @ own) / primal
    free = np.abs(margin - 1) <= CONDITIONS + floor
    if (primal - dual) / primal > allowed and free.any() and (1 - margin <= floor)[free].all():
        point = norm_squared, f - offset, offset
        primal = min(primal, lifted_primal(geometry, rows, y, upper, *point, free))
    require_within((primal - dual) / primal, allowed, "gap")
    require_within(abs(answer["objective"] / primal - 1), 2 * allowed, "objective")
    return f, floor


def overlap_holds(geometry, rows, y, fit_intercept, witness):
    """Whether the weights give a point in both classes' hulls, to within rounding."""
    if witness.min() < 0 or np.delete(witness, rows).any():
        return False
    weights = witness[rows].astype(LONG)
    totals = [weights[y > 0].sum(), weights[y < 0].sum()] if fit_intercept else [weights.sum()]
    if not np.allclose(np.array(totals, float), 1, rtol=0, atol=1e-12):
        return False
    a = y * (balanced(weights, y) if fit_intercept else weights)
    if geometry.Z is not None:
        size = np.abs(geometry.Z).max(axis=0) + np.abs(geometry.origin) * (geometry.name == "poly")
        return bool((np.abs(a @ geometry.Z[rows]) <= 4096 * EPS * size).all())
    distance_squared = a @ geometry.times(rows, a)[0]
    if geometry.name == "rbf":
        # Distinct points always separate under this kernel.
        return len(np.unique(geometry.X[rows[a != 0]].astype(float), axis=0)) == 1
    size = (weights @ geometry.lengths(rows)) ** 2
    return bool(distance_squared <= 16 * EPS * size + 4 * geometry.noise)


def judge_indefinite(geometry, witness):
    rows = np.flatnonzero(witness)
    v = witness[rows].astype(LONG)
    product, error = geometry.times(rows, v)
    require(abs(v @ v - 1) < 1e-12 and v @ product < -np.abs(v) @ error, "indefinite witness")
