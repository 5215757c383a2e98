"""Removing from the dual each multiplier that an equality fixes, or whose best value is plain.

Every rule keeps the optimum, and keeps a formula for each value that is to be recovered.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from cvxclass.symbolic.algebra import (
    collect,
    diagonal,
    expand,
    gradient,
    holder,
    leading_sign,
    positive_first,
    positive_part,
    ratio,
    rewrite,
    without,
)
from cvxclass.symbolic.lagrangian import Dual
from cvxclass.symbolic.problem import Constraint
from cvxclass.symbolic.signs import NONNEGATIVE, Signs
from cvxclass.symbolic.tree import ZERO, Call, Expr, Indices, Symbol, Term, add, call, is_call

#: A multiplier, its value, and the reason.
Elimination = tuple[Expr, Expr, str]


class Eliminator:
    def __init__(self, dual: Dual, signs: Signs) -> None:
        self.dual, self.signs = dual, signs
        self.steps: list[Elimination] = []

    def run(self) -> list[Elimination]:
        rules = (self.by_equality, self.by_monotonicity, self.by_square, self.by_radius)
        while True:
            self.drop_redundant()
            # The multipliers that occur least, such as that of ξ ≥ 0, go first.
            order = sorted(self.dual.variables, key=self.occurrences, reverse=True)[::-1]
            if len(order) < 2 or not any(rule(u) for rule in rules for u in order):
                return self.steps

    def occurrences(self, u: Symbol) -> tuple[bool, int]:
        return u in self.dual.objective.symbols, len(self.constraints_on(u))

    def constraints_on(self, u: Symbol) -> list[Constraint]:
        return [c for c in self.dual.constraints if u in c.lhs.symbols]

    def needed(self, c: Constraint) -> bool:
        """Whether something is recovered from its multiplier."""
        return any(c.multiplier in value.symbols for _, value in self.dual.recovered.values())

    def remove(self, c: Constraint, multiplier: Expr = ZERO) -> None:
        self.dual.constraints.remove(c)
        self.dual.substitute(c.multiplier, c.indices, multiplier)

    def eliminate(self, u: Symbol, at: Indices, value: Expr, reason: str) -> bool:
        value = self.signs.simplified(positive_first(collect(value)))
        self.dual.substitute(u, at, value)
        self.dual.variables.remove(u)
        self.dual.recovered[u] = at, value
        self.signs.nonnegative.discard(u)
        self.steps.append((u(*at), value, reason))
        return True

    def drop_redundant(self) -> None:
        """Drop what the signs of the multipliers, or one other constraint, imply."""
        constraints = self.dual.constraints
        for c in constraints[::-1]:
            body = expand(c.lhs)
            if not body or (c.relation == "≤" and self.implied(c, body)):
                self.remove(c)

    def implied(self, c: Constraint, body: Expr) -> bool:
        others = [o for o in self.dual.constraints if o is not c and o.relation == "≤"]
        known = self.signs.nonnegative
        self.signs.nonnegative = {u for u in known if any(_is_sign(o, u) for o in others)}
        try:
            gaps = [
                body - expand(o.lhs.reindex(o.indices, c.indices))
                for o in others
                if [i.axis for i in o.indices] == [i.axis for i in c.indices]
            ]
            return any(self.signs.of(gap) in (0, -1) for gap in [body, *gaps])
        finally:
            self.signs.nonnegative = known

    def by_equality(self, u: Symbol) -> bool:
        """Solve an equality for u. Stationarity in u then gives that equality's multiplier."""
        for c in self.constraints_on(u):
            parts = diagonal(c.lhs, u) if c.relation == "=" else None
            if not parts or set(parts[0]) != set(c.indices) or not self.signs.nonzero(parts[1]):
                continue
            at, scale, rest = parts
            slope: Expr | None = ZERO
            if self.needed(c):
                prices = add(o.priced for o in self.constraints_on(u) if o is not c)
                slope = gradient(self.dual.objective - prices, u, at)
            if slope is not None:
                self.remove(c, slope / scale)
                return self.eliminate(u, at, expand(-rest / scale), "by its equality")
        return False

    def monotonicity(self, expr: Expr, u: Symbol) -> int | None:
        """1 if the expression never falls as u grows, −1 if it never rises, and else None."""
        found = set()
        for term in expand(expr).terms_in(u):
            f = holder(term, u)
            sign = self.signs.of(without(term, f))
            if isinstance(f, Call):
                convex = f.function == "power" and f.option > 1
                rising = f.function == "exp" or (convex and self.signs.of(f.args[0]) == 1)
                inner = self.monotonicity(f.args[0], u) if rising else None
                sign = sign and inner and sign * inner
            found.add(sign)
        return None if len(found) > 1 else found.pop() if found else 0

    def by_monotonicity(self, u: Symbol) -> bool:
        """If a larger u helps nowhere but in its lower bounds, u is the largest of those."""
        if self.monotonicity(self.dual.objective, u) not in (0, -1):
            return False
        at, lower, bounds = u.indices(), [], []
        for c in self.constraints_on(u):
            if c.relation == "≤" and self.monotonicity(c.lhs, u) == 1:
                continue
            parts = diagonal(c.lhs, u) if c.relation == "≤" and not self.needed(c) else None
            if not parts or self.signs.of(parts[1]) != -1 or not self.signs.nonzero(parts[1]):
                return False
            lower.append(c)
            bounds.append(expand(-parts[2] / parts[1]).reindex(parts[0], at))
        value = self.largest(bounds, at) if bounds else None
        # The multiplier of an upper bound on u would take on that of the lower bound.
        upper = [c for c in self.constraints_on(u) if c not in lower and self.needed(c)]
        if value is None or (upper and value):
            return False
        for c in lower:
            self.remove(c)
        return self.eliminate(u, at, value, "because a larger one gains nothing")

    def largest(self, bounds: list[Expr], at: Indices) -> Expr | None:
        """The largest of the bounds, each of which may have further indices."""
        parts = []
        while bounds:
            bound = bounds.pop(0)
            extra = tuple(i for i in bound.free if i not in at)
            for other in bounds:
                own = [i for i in other.free if i not in at]
                if len(own) == len(extra) and not bound + other.reindex(own, extra):
                    bounds.remove(other)
                    bound = call("abs", bound * leading_sign(bound))
                    break
            if extra and is_call(size := bound.factor, "abs"):
                bound = call("norm", size.args[0], over=extra, option=np.inf)
            elif extra:
                bound = call("max", bound, over=extra)
            parts.append(bound)
        others = [part for part in parts if part]
        # The bound 0 can go if CVXPY also sees that another is at least that.
        plainly = any(is_call(f, *NONNEGATIVE) for x in others for f, _ in x.bracketed().factors)
        if any(self.signs.of(part) == 1 for part in others) and (plainly or len(others) == 1):
            parts = others
        parts.sort(key=lambda part: part.constant)
        return parts[0] if len(parts) == 1 else call("maximum", *parts)

    def free_terms(self, u: Symbol) -> list[Term]:
        """The objective's terms in u, if u ≥ 0 is its only constraint."""
        constraints = self.constraints_on(u)
        if len(constraints) != 1 or not _is_sign(constraints[0], u) or self.needed(constraints[0]):
            return []
        return self.dual.objective.terms_in(u)

    def by_square(self, u: Symbol) -> bool:
        """The least (a + u)² over u ≥ 0 is max(a, 0)²."""
        terms = self.free_terms(u)
        f = holder(terms[0], u) if len(terms) == 1 else None
        if not is_call(f, "power", "norm") or f.option != 2:
            return False
        parts = diagonal(f.args[0], u)
        if not parts or set(parts[0]) != set(f.args[0].free) or parts[1].number not in (1, -1):
            return False
        at, scale, rest = parts
        a, total = collect(rest * scale), f.args[0] * scale
        best = self.signs.simplified(positive_part(a))
        # A variable that is a multiple of a + u becomes that multiple of max(a, 0).
        for v, (own, value) in self.dual.recovered.items():
            alike = u in value.symbols and len(own) == len(at)
            if alike and (r := ratio(value, total.reindex(at, own))) is not None:
                self.dual.recovered[v] = own, r * best.reindex(at, own)
        self.remove(self.constraints_on(u)[0])
        least = {f.key: Expr.of(replace(f, args=(best,)))}
        self.dual.objective = rewrite(self.dual.objective, lambda other: least.get(other.key))
        return self.eliminate(u, at, positive_part(-a), "which makes its square least")

    def by_radius(self, u: Symbol) -> bool:
        """The least ‖x‖²/(a u) + b u over u ≥ 0 is 2 √(b/a) ‖x‖."""
        terms = self.free_terms(u)
        for term in terms if not u.axes else ():
            if is_call(f := holder(term, u), "quad_over_lin") and not term.over:
                break
        else:
            return False
        below, b = diagonal(f.args[1], u), gradient(Expr.of(term) - add(terms), u, ())
        if not below or below[2] or u in f.args[0].symbols:
            return False
        if not b or not b.constant or self.signs.definite(b) != 1:
            return False
        a = -below[1] / without(term, f)
        length = call("norm", f.args[0], over=f.over, option=Fraction(2))
        self.remove(self.constraints_on(u)[0])
        self.dual.objective -= add(terms) + (b / a) ** Fraction(1, 2) * length * 2
        return self.eliminate(u, (), length / (a * b) ** Fraction(1, 2), "which is best")


def _is_sign(c: Constraint, u: Symbol) -> bool:
    """Whether the constraint is u ≥ 0."""
    entry = (-c.lhs).factor
    return c.relation == "≤" and getattr(entry, "symbol", None) is u
