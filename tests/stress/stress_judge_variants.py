"""The other formulations' primal and dual values in long double, for a linear kernel.

Each function returns the objective at the returned classifier, a bound on the optimum from the
returned multipliers, and the size against which their difference counts.
"""

import numpy as np
from stress_judge import EPS, LONG, LONG_EPS, balanced, require, require_within

#: The general certificate's tolerance is 1e-7, and it lets rounding bring that up to this.
LIMIT = 2e-6
RADIUS = 0.1


def judge_variant(case, solution, nu):
    rows = np.flatnonzero(case.weights)
    X, weight = case.values[rows].astype(LONG), case.weights[rows].astype(LONG)
    labels = np.unique(case.y, return_inverse=True)[1][rows]
    origin = np.median(X, axis=0) * case.fit_intercept
    Z, y, upper = X - origin, 2 * labels - LONG(1), case.C * weight
    if case.model == "NearestPoints":
        value, bound, size = _nearest_points(Z, y, solution["a"][rows].astype(LONG))
    else:
        w, b = solution["w"].astype(LONG), solution["b"] if case.fit_intercept else 0
        f, given = Z @ w + (origin @ w + b), solution.decision_function(case.X)[rows]
        error = 16 * EPS * (np.abs(X) @ np.abs(w) + np.abs(b))
        require_within(np.abs(given - f), error, "decision function")
        alpha = y * solution["c"][rows] if case.model == "RKHS squared" else solution["alpha"][rows]
        if case.model == "CrammerSinger":
            value, bound, size = _all_classes(Z, labels, upper, w, f, alpha, case.fit_intercept)
        else:
            alpha = _feasible(case, alpha.astype(LONG), y, upper, weight / weight.sum())
            v = (alpha * y) @ Z
            value, bound, size = _two_classes(case.model, w, y * f, alpha, v, upper, nu, solution)
        if not value:
            # An optimum of zero counts against the size of the rows.
            size = np.abs(Z).max() ** (1 if case.model == "MaxMargin" else 2)
        size += np.abs(alpha).sum() * error.max() / LIMIT
    require(np.isfinite(value), "primal value", value)
    require_within((value - bound) / size if value > bound else 0, LIMIT, "gap")


def _feasible(case, alpha, y, upper, share):
    if case.model == "RKHS squared":
        return alpha - case.fit_intercept * y * share * (alpha @ y)
    caps = {"SquaredHinge": np.inf, "MaxMargin": np.inf, "NuSVM": share}
    alpha = np.clip(alpha, 0, caps.get(case.model, upper))
    return balanced(alpha, y) if case.fit_intercept else alpha


def _two_classes(model, w, margin, alpha, v, upper, nu, solution):
    total, length = alpha.sum(), np.sqrt(w @ w)
    if model == "MaxMargin":
        width, most = 2 * margin.min() / max(length, 1), 2 * np.sqrt(v @ v) / total
        return -width, -most, abs(width)
    if model == "NuSVM":
        rho, share = solution["rho"], upper / upper.sum()
        terms = np.array([w @ w / 2, -nu * rho, share @ np.maximum(rho - margin, 0)])
        # The optimum may be zero, so the promise is in the size of the terms.
        return terms.sum(), -(v @ v) / 2 * (nu / total) ** 2, np.abs(terms).sum()
    if model == "Logistic":
        p = np.clip(alpha / upper, LONG("1e-4000"), 1 - np.finfo(LONG).eps)
        loss, gain = np.logaddexp(0, -margin), -upper @ (p * np.log(p) + (1 - p) * np.log1p(-p))
    elif model in ("SquaredHinge", "RKHS squared"):
        loss = (np.maximum(1 - margin, 0) if model == "SquaredHinge" else 1 - margin) ** 2
        gain = total - alpha @ (alpha / upper) / 4
    else:
        margin = margin - RADIUS * length * (model == "RobustSVM")
        penalty = (
            (lambda s: s * np.abs(w).sum()) if model == "L1SVM" else lambda s: (s * length) ** 2 / 2
        )
        scales = [1, *((1 + 16 * LONG_EPS) / margin[(margin > 0.99) & (margin < 1)])]
        value = min(penalty(s) + upper @ np.maximum(1 - s * margin, 0) for s in scales)
        if model == "L1SVM":
            return value, total / max(1, np.abs(v).max()), value
        return value, total - max(np.sqrt(v @ v) - RADIUS * total, 0) ** 2 / 2, value
    value = w @ w / 2 + upper @ loss
    return value, gain - v @ v / 2, value


def _nearest_points(Z, y, a):
    a = a.clip(0)
    v = (y * a / np.where(y > 0, a[y > 0].sum(), a[y < 0].sum())) @ Z
    width = max((Z @ v)[y > 0].min() - (Z @ v)[y < 0].max(), 0)
    # Where the hulls meet, the optimum is zero, and the distance counts against their size.
    size = v @ v / 2 if width else (Z * Z).sum(axis=1).max() * LIMIT
    return v @ v / 2, width**2 / (2 * v @ v) if width else 0, size


def _all_classes(Z, labels, upper, w, f, alpha, fit_intercept):
    member = np.eye(f.shape[1], dtype=bool)[labels]
    lead = np.where(member, np.inf, f[member][:, None] - f).min(axis=1)
    scales = [1, *((1 + 16 * LONG_EPS) / lead[(lead > 0.99) & (lead < 1)])]
    value = min((s * s * w * w).sum() / 2 + upper @ np.maximum(1 - s * lead, 0) for s in scales)
    alpha = np.where(member, 0, alpha.clip(0)).astype(LONG)
    alpha *= (upper / np.maximum(alpha.sum(axis=1), upper))[:, None]
    flow = member * alpha.sum(axis=1, keepdims=True) - alpha
    # What the equalities miss is charged at the size of the returned intercepts.
    missed = np.abs(flow.sum(axis=0)) @ np.abs((f - Z @ w)[0]) * fit_intercept
    return value, alpha.sum() - ((Z.T @ flow) ** 2).sum() / 2 - missed, value
