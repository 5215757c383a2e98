"""Whether float64 really runs out on an SVM, decided from its optimum in 160 digits.

Nothing here imports the library.
"""

from decimal import Decimal, localcontext

import numpy as np
from stress_judge import EPS, LIMIT, LONG, balanced, kernel_values, monomials

#: The most rows that are solved in decimal arithmetic.
MAX_ROWS = 130
#: A certificate allows for several roundings of each term, and the gap holds as many again.
ROUNDINGS = 50

as_decimal = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


def rounding_share(geometry, rows, a, w=None):
    """The share of the objective that one rounding of each term leaves open, at multipliers a."""
    a = np.asarray(a, LONG)
    if geometry.Z is None:
        open_part = EPS * (np.abs(a) @ geometry.lengths(rows)) ** 2
        open_part += geometry.noise / 8 * np.abs(a).sum() ** 2
    else:
        Z, w = np.abs(geometry.Z[rows]), np.asarray(w, LONG)
        stored = Z + np.abs(geometry.origin) * (geometry.name == "poly")
        terms = EPS * np.abs(a) @ stored
        open_part = terms @ terms + terms @ np.abs(w)
    # At the optimum, the objective lies between half the multipliers' sum and the whole.
    return float(open_part / np.abs(a).sum()) if a.any() else 0.0


def share_at_point(geometry, rows, a, w, fit_intercept):
    """The share at a solver's multipliers, scaled down to what their dual value vouches for.

    The optimal multipliers add up to at least any dual value, so wild ones prove nothing.
    """
    y, alpha = np.sign(a), np.abs(a).astype(LONG)
    a = y * (balanced(alpha, y) if fit_intercept else alpha)
    if not (total := np.abs(a).sum()):
        return 0.0
    if geometry.Z is None:
        product, error = geometry.times(rows, a)
        curvature = a @ product + np.abs(a) @ error
    else:
        # Multipliers in float64 cannot cancel more closely than their own rounding.
        Z = geometry.Z[rows]
        curvature = ((np.abs(a @ Z) - 4 * EPS * np.abs(a) @ np.abs(Z)).clip(0) ** 2).sum()
    length = total / max(curvature, total)
    return rounding_share(geometry, rows, a * length * (1 - length * curvature / total / 2), w)


def runs_out(share):
    return share * ROUNDINGS > LIMIT


def share_at_optimum(geometry, rows, y, upper, fit_intercept):
    with localcontext(prec=160):
        kernel = {
            k: Decimal(float(v)) if type(v) is LONG else v for k, v in geometry.kernel.items()
        }
        X, Z, ridge = as_decimal(geometry.X[rows]), None, Decimal("1e-50")
        if geometry.Z is not None:
            Z = X if geometry.name == "linear" else monomials(X, kernel)
            Z = Z - Z[0] if fit_intercept else Z
            K = Z @ Z.T
        elif geometry.name == "rbf" or (geometry.name == "poly" and kernel["coef0"] >= 0):
            K = kernel_values(X, X, kernel)
        else:
            K = as_decimal(geometry.block(rows, rows))
        size = max(K.diagonal().max(), Decimal("1e-100"))
        ridge *= size
        if Z is None:
            # A matrix that was given in float64 is definite only to within its rounding.
            least = np.linalg.eigvalsh((K / size).astype(float))[0]
            exact = geometry.name == "rbf" or (geometry.name == "poly" and kernel["coef0"] >= 0)
            ridge += 0 if exact else size * Decimal(max(-2 * least, 0) + 4 * EPS)
        # A stiff penalty stands for the equality, and the ridge makes the optimum unique.
        stiffness = (size + Decimal(1 / float(upper.min()))) * Decimal("1e25") * fit_intercept
        H = K + stiffness + np.diag(np.full(len(y), ridge))
        signed = as_decimal(y * upper)
        a = _box_minimum(H, as_decimal(y), np.minimum(signed, 0), np.maximum(signed, 0))
        w = None if Z is None else (a @ Z).astype(float)
        return rounding_share(geometry, rows, a.astype(float), w)


def _box_minimum(H, y, low, high):
    """The minimum of ½ a'Ha - y'a in a box, by an active set whose inverse is kept up to date."""
    a, residual, free, inverse = 0 * y, y.copy(), [], np.zeros((0, 0), object)
    while True:
        urgency = np.where(np.where(residual > 0, a < high, a > low), np.abs(residual), 0)
        urgency[free] = 0
        if urgency[row := int(urgency.argmax())] < 1e-20:
            return a
        u = np.append(inverse @ H[free, row] if free else [], Decimal(-1))
        free.append(row)
        inverse = np.pad(inverse, (0, 1)) + np.outer(u, u / -(H[free, row] @ u))
        while free:
            step = inverse @ residual[free]
            bound = np.where(step > 0, high[free], low[free])
            reach = [(b - x) / s if s else 2 for b, x, s in zip(bound, a[free], step, strict=True)]
            k = int(np.argmin(reach))
            step = step * min(reach[k], 1)
            a[free] += step
            residual -= H[:, free] @ step
            if reach[k] >= 1:
                break
            a[free.pop(k)] = bound[k]
            inverse = inverse - np.outer(inverse[k], inverse[k] / inverse[k, k])
            inverse = np.delete(np.delete(inverse, k, 0), k, 1)
