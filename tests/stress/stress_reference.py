"""Whether float64 really runs out on an SVM, decided from its optimum in 160 digits or more.

Nothing here imports the library.
"""

from decimal import Decimal, localcontext
from functools import partial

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


def decimal_gram(geometry, rows, fit_intercept):
    """The rows' Gram matrix in the current decimal precision, and their coordinates if few."""
    kernel = {k: Decimal(float(v)) if type(v) is LONG else v for k, v in geometry.kernel.items()}
    X = as_decimal(geometry.X[rows])
    if geometry.Z is not None:
        Z = X if geometry.name == "linear" else monomials(X, kernel)
        Z = Z - Z[0] if fit_intercept else Z
        return Z @ Z.T, Z
    if is_exact(geometry):
        return kernel_values(X, X, kernel), None
    return as_decimal(geometry.block(rows, rows)), None


def is_exact(geometry):
    """Whether the kernel is definite by its formula, and not just to within float64."""
    name = geometry.name
    return name in ("linear", "rbf") or (name == "poly" and geometry.kernel["coef0"] >= 0)


def share_at_optimum(geometry, rows, y, upper, fit_intercept):
    with localcontext(prec=260) as context:
        (K, Z), ridge = decimal_gram(geometry, rows, fit_intercept), Decimal("1e-50")
        size = max(K.diagonal().max(), Decimal(max(1e-60 / float(upper.min()), 1e-100)))
        ridge *= size
        if Z is None:
            # A matrix that was given in float64 is definite only to within its rounding.
            least = np.linalg.eigvalsh((K / size).astype(float))[0]
            ridge += 0 if is_exact(geometry) else size * Decimal(max(-2 * least, 0) + 4 * EPS)
        # A stiff penalty stands for the equality, and the ridge makes the optimum unique.
        stiffness = (size + Decimal(1 / float(upper.min()))) * Decimal("1e25") * fit_intercept
        # Removing a row from the inverse can lose H's condition twice over.
        context.prec = max(260, 110 + 2 * ((size + stiffness) / ridge).adjusted())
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


def ridge_fit(geometry, rows, y, upper, fit_intercept, query):
    """The optimum of ½‖w‖² + Σ upper (y - f)²: f at one more row, c, and rounding's share."""
    with localcontext(prec=160):
        K, Z = decimal_gram(geometry, np.append(rows, query), fit_intercept)
        noise = 1 / (2 * as_decimal(upper))
        H = K + (K.max() + noise.max()) * Decimal("1e40") * fit_intercept
        system = np.column_stack([H[:-1, :-1] + np.diag(noise), as_decimal(y)])
        for k in range(len(rows)):
            system[k, k:] /= system[k, k]
            system[k + 1 :, k:] -= np.outer(system[k + 1 :, k], system[k, k:])
        c = system[:, -1]
        for k in range(len(rows) - 1, 0, -1):
            c[:k] -= system[:k, k] * c[k]
        w = None if Z is None else (c @ Z[:-1]).astype(float)
        f, c = float(H[-1, :-1] @ c), c.astype(float)
    lengths = geometry.lengths(rows)
    terms = lengths * (np.abs(c) @ lengths) if Z is None else np.abs(geometry.Z[rows]) @ np.abs(w)
    # No stretch of f hides the rounding of a value from the squared loss.
    lost = upper @ (EPS * terms) ** 2 / max(abs(c @ y), 1e-300)
    return f, c, rounding_share(geometry, rows, c, w) + float(lost)


def zero_one_candidates(geometry, rows, y, upper, fit_intercept):
    """The 0/1 objective of each set of rows held on the margin, in increasing order.

    Each comes with a function for rounding's share of it. An optimum is the shortest w that holds
    its support vectors there, so the first is the least of all.
    """
    with localcontext(prec=160):
        (K, Z), signs, n = decimal_gram(geometry, rows, fit_intercept), as_decimal(y), len(y)
        size = max(K.max(), Decimal("1e-100"))
        H = K + (size + Decimal(1 / float(upper.min()))) * Decimal("1e30") * fit_intercept
        found = []

        def share(c, value):
            with localcontext(prec=160):
                w = None if Z is None else (c @ Z).astype(float)
            c = c.astype(float)
            if w is None:
                # A rounding that takes a row off the margin costs that row's whole price.
                lengths = geometry.lengths(rows)
                return (EPS * lengths.max() * lengths + geometry.noise / 8) @ np.abs(c)
            # Here b is a variable in the user's coordinates, and rounds there.
            coarse = EPS * np.abs(geometry.origin * w).sum()
            return (rounding_share(geometry, rows, c, w) + coarse) * np.abs(c).sum() / 2 / value

        def extend(first, rest, fitted, norm_squared):
            """``fitted`` holds f and then c; a row of ``rest`` says what its multiplier adds."""
            value = float(norm_squared) / 2 + upper @ (signs * fitted[:n] < 1 - Decimal("1e-20"))
            found.append((value, partial(share, fitted[n:], value)))
            for k in range(first, n):
                if rest[k, k] > size * Decimal("1e-70"):
                    step, column = (signs[k] - fitted[k]) / rest[k, k], rest[:, k] / rest[k, k]
                    gain, smaller = step * step * rest[k, k], rest - np.outer(column, rest[k])
                    extend(k + 1, smaller, fitted + step * rest[k], norm_squared + gain)

        extend(0, np.hstack([H, as_decimal(np.eye(n))]), as_decimal(np.zeros(2 * n)), 0)
        return sorted(found, key=lambda each: each[0])
