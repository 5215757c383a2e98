"""Removing from the dual each multiplier that an equality fixes, or whose best value is plain.

Every rule keeps the optimum, and keeps a formula for each value that is to be recovered.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from cvxclass.symbolic.algebra import (
    collect,
    diagonal,
    expand,
    gradient,
    holder,
    is_call,
    leading_sign,
    positive_first,
    ratio,
    rewrite,
    substitute,
    without,
)
from cvxclass.symbolic.conjugates import positive_part
from cvxclass.symbolic.lagrangian import Dual
from cvxclass.symbolic.problem import Constraint
from cvxclass.symbolic.signs import NONNEGATIVE, Signs
from cvxclass.symbolic.tree import ZERO, Call, Expr, Indices, Symbol, Term, add, call


@dataclass
class Elimination:
    variable: Symbol
    at: Indices
    value: Expr
    reason: str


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
        self.update(lambda expr: substitute(expr, c.multiplier, c.indices, multiplier))

    def update(self, change: Callable[[Expr], Expr]) -> None:
        dual = self.dual
        dual.objective = change(dual.objective)
        for c in dual.constraints:
            c.lhs = change(c.lhs)
        dual.recovered = {v: (at, change(value)) for v, (at, value) in dual.recovered.items()}

    def eliminate(self, u: Symbol, at: Indices, value: Expr, reason: str) -> bool:
        value = self.signs.simplified(positive_first(collect(value)))
        self.update(lambda expr: substitute(expr, u, at, value))
        self.dual.variables.remove(u)
        self.dual.recovered[u] = at, value
        self.signs.nonnegative.discard(u)
        self.steps.append(Elimination(u, at, value, reason))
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
                body - expand(o.lhs.rename(dict(zip(o.indices, c.indices, strict=True))))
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

    def effect(self, expr: Expr, u: Symbol) -> int | None:
        """1 if the expression never falls as u grows, −1 if it never rises, and else None."""
        found = set()
        for term in (term for term in expand(expr).terms if u in term.symbols):
            f = holder(term, u)
            sign = self.signs.of(without(term, f))
            if isinstance(f, Call):
                rising = is_call(f, "exp") or (
                    is_call(f, "power") and f.option > 1 and self.signs.of(f.args[0]) == 1
                )
                inner = self.effect(f.args[0], u) if rising else None
                sign = sign and inner and sign * inner
            found.add(sign)
        return None if len(found) > 1 else found.pop() if found else 0

    def by_monotonicity(self, u: Symbol) -> bool:
        """If a larger u helps nowhere but in its lower bounds, u is the largest of those."""
        if self.effect(self.dual.objective, u) not in (0, -1):
            return False
        at, lower, bounds = u.indices(), [], []
        for c in self.constraints_on(u):
            if c.relation == "≤" and self.effect(c.lhs, u) == 1:
                continue
            parts = diagonal(c.lhs, u) if c.relation == "≤" and not self.needed(c) else None
            if not parts or self.signs.of(parts[1]) != -1 or not self.signs.nonzero(parts[1]):
                return False
            bound = expand(-parts[2] / parts[1]).rename(dict(zip(parts[0], at, strict=True)))
            lower.append(c)
            bounds.append(bound)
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
            bound, extra = bounds[0], tuple(i for i in bounds[0].free if i not in at)
            for other in bounds[1:]:
                own = [i for i in other.free if i not in at]
                if len(own) == len(extra) and not bound + other.rename(
                    dict(zip(own, extra, strict=True))
                ):
                    bounds.remove(other)
                    bound = call("abs", bound * leading_sign(bound))
                    break
            bounds.pop(0)
            if extra and is_call(bound.factor, "abs"):
                bound = call("norm", bound.factor.args[0], over=extra, option=np.inf)  # type: ignore[union-attr]
            elif extra:
                bound = call("max", bound, over=extra)
            parts.append(bound)
        others = [part for part in parts if part]
        plainly = any(
            is_call(f, *NONNEGATIVE) for part in others for f, _ in part.bracketed().factors
        )
        if any(self.signs.of(part) == 1 for part in others) and (plainly or len(others) == 1):
            parts = others
        parts.sort(key=lambda part: part.constant)
        return parts[0] if len(parts) == 1 else call("maximum", *parts)

    def only_term(self, u: Symbol) -> list[Term] | None:
        """The objective's terms in u, if u ≥ 0 is its only constraint."""
        constraints = self.constraints_on(u)
        if len(constraints) != 1 or not _is_sign(constraints[0], u) or self.needed(constraints[0]):
            return None
        return [term for term in self.dual.objective.terms if u in term.symbols]

    def by_square(self, u: Symbol) -> bool:
        """The least (a + u)² over u ≥ 0 is max(a, 0)²."""
        terms = self.only_term(u)
        f = holder(terms[0], u) if terms and len(terms) == 1 else None
        if not isinstance(f, Call) or f.function not in ("power", "norm") or f.option != 2:
            return False
        parts = diagonal(f.args[0], u)
        if not parts or set(parts[0]) != set(f.args[0].free) or parts[1].number not in (1, -1):
            return False
        at, scale, rest = parts
        a, total = collect(rest * scale), f.args[0] * scale
        # The term is known by its argument, which the formulas that recover variables share.
        for v, (own, value) in self.dual.recovered.items():
            if u in value.symbols and len(own) == len(at):
                new = dict(zip(at, own, strict=True))
                if (r := ratio(value, total.rename(new))) is not None:
                    self.dual.recovered[v] = (
                        own,
                        r * self.signs.simplified(positive_part(a)).rename(new),
                    )
        self.remove(self.constraints_on(u)[0])
        least = Expr.of(replace(f, args=(self.signs.simplified(positive_part(a)),)))
        self.dual.objective = rewrite(
            self.dual.objective, lambda other: least if other.key == f.key else None
        )
        return self.eliminate(u, at, positive_part(-a), "which makes its square least")

    def by_radius(self, u: Symbol) -> bool:
        """The least ‖x‖²/(a u) + b u over u ≥ 0 is 2 √(b/a) ‖x‖."""
        terms = self.only_term(u) or []
        ratios = [term for term in terms if is_call(holder(term, u), "quad_over_lin")]
        if u.axes or len(ratios) != 1 or ratios[0].over:
            return False
        f = holder(ratios[0], u)
        assert isinstance(f, Call)
        below, b = (
            diagonal(f.args[1], u),
            gradient(-Expr(tuple(t for t in terms if t is not ratios[0])), u, ()),
        )
        if (
            not below
            or below[2]
            or u in f.args[0].symbols
            or not b
            or not b.constant
            or self.signs.definite(b) != 1
        ):
            return False
        a = -below[1] / without(ratios[0], f)
        length = call("norm", f.args[0], over=f.over, option=Fraction(2))
        self.remove(self.constraints_on(u)[0])
        self.dual.objective -= Expr(tuple(terms)) + (b / a) ** Fraction(1, 2) * length * 2
        return self.eliminate(u, (), length / (a * b) ** Fraction(1, 2), "which is best")


def _is_sign(c: Constraint, u: Symbol) -> bool:
    """Whether the constraint is u ≥ 0."""
    entry = (-c.lhs).factor
    return c.relation == "≤" and getattr(entry, "symbol", None) is u
