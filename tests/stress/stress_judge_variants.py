"""The convex variants' primal and dual values in long double, from the raw inputs.

A classifier gives a value of the objective, and multipliers give a bound on the optimum. Nothing
here imports the library.
"""

import numpy as np
from stress_judge import EPS, LONG, LONG_EPS, balanced, require, require_within
from stress_reference import ROUNDINGS

#: The general certificate's tolerance is 1e-7, and it lets rounding bring that up to this.
LIMIT = 2e-6
RADIUS = 0.1
#: These have an optimum of zero if the classes' hulls meet.
GEOMETRIC = ("MaxMargin", "NearestPoints", "NuSVM")


class Problem:
    """A variant on the rows of positive weight, as a minimisation."""

    def __init__(self, case, geometry, nu):
        self.case, self.geometry, self.nu, self.model = case, geometry, LONG(nu), case.model
        self.rows = rows = np.flatnonzero(case.weights)
        labels, weight = np.unique(case.y, return_inverse=True)[1][rows], case.weights[rows]
        self.member = np.eye(labels.max() + 1, dtype=bool)[labels]
        self.y, self.weight = 2 * labels - LONG(1), weight.astype(LONG)
        self.upper = self.weight * (1 / self.weight.sum() if self.model == "NuSVM" else case.C)
        self.Z = None if geometry.Z is None else geometry.Z[rows]
        if self.Z is None:
            self.K, self.lengths = geometry.block(rows, rows), geometry.lengths(rows)
        else:
            # Monomials are rounded where they stand, however they are centred afterwards.
            self.terms = np.abs(self.Z) + np.abs(geometry.origin) * (geometry.name == "poly")

    def plane(self, solution):
        """f on the rows, ‖w‖², and what one rounding of each term would do to f."""
        given, fitted = solution.decision_function(self.case.X)[self.rows], self.case.fit_intercept
        if self.Z is None:
            c = solution["c"][self.rows].astype(LONG)
            f, b = self.K @ c, solution.b
            square, size = (c * f).sum(), np.abs(c).reshape(len(c), -1).sum(axis=1)
            error = EPS * self.lengths * (size @ self.lengths) + self.geometry.noise * size.sum()
            # Predictions use the kernel before clipping, whose values go up to 1.
            clipped = self.geometry.name == "clipped tanh"
            allowed = 64 * (error.max() + EPS * (np.abs(b).max() + clipped))
        else:
            # A dual may have a variable w of its own, which is the classifier's only to rounding.
            dual = "automatic dual" in self.case.traits
            w = (solution.function.w if dual else solution["w"]).astype(LONG)
            f, origin = self.Z @ w, self.geometry.origin + 0 * self.Z[0]
            square, error = (w * w).sum(), EPS * (self.terms @ np.abs(w)).reshape(len(f), -1).max(1)
            # At a large offset, b rounds more coarsely than the decision function does.
            b = np.median(given - f, axis=0) * fitted
            coarse = 16 * (EPS * (np.abs(origin) @ np.abs(w) + np.abs(b)) + error.max())
            require_within(np.abs(b - origin @ w - solution.b), coarse, "intercept")
            # Only a feature that varies is sure to be centred, once it lies 100 ranges from zero.
            spread = self.terms.max(axis=0)
            near = np.minimum(np.abs(origin), np.where(spread > 0, 200 * spread, np.inf))
            allowed = 16 * (error.max() + EPS * (near @ np.abs(w) + np.abs(b)))
        require_within(np.abs(given - f - b), allowed, "decision function")
        return f + b, max(square, 0), error + EPS * np.abs(b).max()

    def square(self, a):
        """‖Σ a φ‖², less what rounding a leaves of it; and the size of that rounding."""
        size = np.abs(a).reshape(len(a), -1).sum(axis=1)
        if self.Z is None:
            error = EPS * (size @ self.lengths) ** 2 + self.geometry.noise / 8 * size.sum() ** 2
            return max((a * (self.K @ a)).sum() - 4 * error, 0), error
        error = EPS * size @ self.terms
        return ((np.abs(a.T @ self.Z) - 4 * error).clip(0) ** 2).sum(), error @ error

    def value(self, solution):
        """The objective at the solution's classifier, and the size of its terms."""
        (f, square, _), model, upper = self.plane(solution), self.model, self.upper
        if model == "CrammerSinger":
            margin = np.where(self.member, np.inf, f[self.member][:, None] - f).min(axis=1)
        else:
            margin = self.y * f - RADIUS * np.sqrt(square) * (model == "RobustSVM")
        if model == "MaxMargin":
            terms = [-2 * margin.min() / max(np.sqrt(square), 1)]
        elif model == "NearestPoints":
            # As a minimisation, its dual. That is the side on which the classifier stands.
            terms = [-(max(2 * margin.min(), 0) ** 2) / (2 * square) if square else 0]
        elif model == "NuSVM":
            rho = solution["rho"]
            terms = [square / 2, -self.nu * rho, upper @ np.maximum(rho - margin, 0)]
        elif model == "Logistic":
            terms = [square / 2 + upper @ np.logaddexp(0, -margin)]
        elif model == "RKHS squared":
            terms = [square / 2 + upper @ (1 - margin) ** 2]
        else:
            # With a large C, a multiple of f that just meets the margins is the fairer point.
            scales = [1, *((1 + 16 * LONG_EPS) / margin[(margin > 1 - LIMIT) & (margin < 1)])]
            power = 2 if model == "SquaredHinge" else 1
            penalty = np.abs(solution["w"]).sum() if model == "L1SVM" else square / 2
            costs = (
                penalty * s ** (1 if model == "L1SVM" else 2)
                + upper @ np.maximum(1 - s * margin, 0) ** power
                for s in scales
            )
            terms = [min(costs)]
        require(np.isfinite(terms).all(), "primal value", terms)
        return sum(terms), np.abs(terms).sum()

    def multipliers(self, solution):
        """The solution's multipliers, made feasible, with the sign that they have in w."""
        name = {"RKHS squared": "c", "NearestPoints": "a"}.get(self.model, "alpha")
        alpha, y, fitted = solution[name][self.rows].astype(LONG), self.y, self.case.fit_intercept
        if self.model == "RKHS squared":
            # A constant classifier has c = 0, and its multipliers are the slopes of the loss.
            alpha = alpha if alpha.any() else 2 * self.upper * (y - solution.b)
            return alpha - fitted * self.weight * alpha.sum() / self.weight.sum()
        if self.model == "CrammerSinger":
            alpha = np.where(self.member, 0, alpha.clip(0))
            alpha *= (self.upper / np.maximum(alpha.sum(axis=1), self.upper))[:, None]
            return self.member * alpha.sum(axis=1, keepdims=True) - alpha
        uncapped = self.model in ("SquaredHinge", "MaxMargin", "NearestPoints")
        alpha = np.clip(alpha, 0, np.inf if uncapped else self.upper)
        return y * (balanced(alpha, y) if fitted else alpha)

    def bound(self, solution):
        """The dual value of the solution's multipliers."""
        a, model, upper = self.multipliers(solution), self.model, self.upper
        square = self.square(a)[0]
        if model == "CrammerSinger":
            # What the equalities miss is charged at the size of the returned intercepts.
            levels = np.abs(self.plane(solution)[0]).min(axis=0) * self.case.fit_intercept
            return a[self.member].sum() - square / 2 - np.abs(a.sum(axis=0)) @ levels
        alpha = self.y * a
        total = alpha.sum()
        if model in GEOMETRIC:
            if not total:
                return -np.inf
            scale = (self.nu if model == "NuSVM" else 2) / total
            return -scale * np.sqrt(square) if model == "MaxMargin" else -(scale**2) * square / 2
        if model == "L1SVM":
            return total / (np.abs(a @ self.Z) - 4 * EPS * alpha @ self.terms).max(initial=1)
        if model == "RobustSVM":
            return total - max(np.sqrt(square) - RADIUS * total, 0) ** 2 / 2
        if model == "Logistic":
            p = np.clip(alpha / upper, LONG("1e-4000"), 1 - LONG_EPS)
            return -upper @ (p * np.log(p) + (1 - p) * np.log1p(-p)) - square / 2
        return total - alpha @ (alpha / upper) / 4 - square / 2

    def hulls_meet(self, solution, share=1e-8):
        """Whether the multipliers weigh the two classes to the same point, in every feature."""
        a = self.multipliers(solution)
        if self.model not in GEOMETRIC or not a.any():
            return False
        if self.Z is None:
            return self.square(a)[0] <= 64 * self.square(a)[1]
        return bool((np.abs(a @ self.Z) <= share * np.abs(a).sum() * self.terms.max(axis=0)).all())

    def size_of_zero(self):
        """What an optimum of zero counts against: the size of the rows."""
        reach = (self.lengths if self.Z is None else self.terms).max()
        reach = reach or np.abs(self.geometry.origin).max()  # All rows are the same.
        return reach if self.model == "MaxMargin" else (1e-3 * reach) ** 2

    def gap(self, solution, witness):
        """The relative gap between a solution's classifier and a witness's multipliers."""
        (value, size), bound = self.value(solution), self.bound(witness)
        if not np.isfinite(bound):
            return np.inf
        size += self.size_of_zero() * self.hulls_meet(witness)
        return (value - bound) / max(size, abs(bound)) if value > bound else 0

    def plainly_zero(self, solution):
        """Whether the optimum is zero for certain, which float64 can always state."""
        if self.model not in GEOMETRIC:
            return False
        if self.Z is not None:
            return self.hulls_meet(solution, 64 * EPS)
        rows = self.case.values[self.rows]
        twins = (rows[:, None] == rows).all(axis=2) & (self.y[:, None] != self.y)
        return self.model != "NuSVM" and bool(twins.any())

    def leeway(self, solution):
        """What NearestPoints' plane may add to the gap, whose objective has only the weights.

        The plane follows from their stationarity, which holds to 1e-8 of its terms.
        """
        _, square, error = self.plane(solution)
        if self.model != "NearestPoints" or not square:
            return 0
        terms = self.lengths.max() * np.sqrt(square) if self.Z is None else error.max() / EPS
        return min(1e-8 * terms / square, 1e-3)

    def stated_objective(self, solution):
        """What the solution reports as its objective, on the scale and with the sign used here."""
        if self.model == "RKHS squared":
            return solution.objective * self.upper.sum()
        return (
            -solution.objective
            if self.model in ("MaxMargin", "NearestPoints")
            else solution.objective
        )

    def rounding_share(self, solution):
        """The share of the objective that one rounding of each term leaves open at a solution.

        Multipliers count only as far as their dual value vouches for them, and the classifier
        only if it is optimal to within that share.
        """
        a, error = self.multipliers(solution), self.plane(solution)[2]
        size, bound = self.value(solution)[1], self.bound(solution)
        if self.model not in GEOMETRIC:
            a = a * min(1, 4 * max(bound, 0) / (np.abs(a).sum() or 1))
        cancelling = self.square(a)[1]
        if self.model == "L1SVM":
            cancelling = 0
        elif self.model == "MaxMargin":
            cancelling = cancelling / max(abs(bound), np.sqrt(cancelling))
        open_part = np.abs(a).reshape(len(a), -1).sum(axis=1) @ error + cancelling
        if self.model == "RKHS squared":
            open_part += self.upper @ error**2
        if self.model == "Logistic" and "automatic dual" in self.case.traits:
            open_part += EPS * self.upper.sum()  # The entropy takes each α from its C.
        size = max(size, abs(bound)) if self.model in GEOMETRIC else size
        optimal = self.gap(solution, solution) <= ROUNDINGS * open_part / size
        return float((open_part if optimal else cancelling) / size)
