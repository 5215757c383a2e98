"""The conjugate φ*(g) = max g·v − φ(v) of the functions φ of one variable v.

The Lagrangian's terms in v are φ(v) − g·v, so their minimum is −φ*(g), at v = ∇φ*(g).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import cvxpy as cp
import numpy as np

from cvxclass.model.losses import Loss
from cvxclass.symbolic.algebra import (
    clipped,
    coefficient,
    cofactor,
    derivative,
    expand,
    factors_in,
    holder,
    positive_part,
    power,
    substitute,
    without,
)
from cvxclass.symbolic.constants import inverse
from cvxclass.symbolic.problem import Names
from cvxclass.symbolic.reading import Reader
from cvxclass.symbolic.separation import MAX_CONDITION, is_definite, kind_of, loss_of
from cvxclass.symbolic.signs import Signs
from cvxclass.symbolic.tree import (
    ONE,
    ZERO,
    Call,
    Entry,
    Expr,
    Index,
    Indices,
    Symbol,
    Term,
    Unsupported,
    add,
    call,
    is_call,
)


@dataclass
class Piece:
    """weight · f(scale · v). ``over`` are the variable's indices along which f is taken."""

    f: Call
    weight: Expr
    scales: list[Expr]
    over: Indices
    others: list[Expr]

    @property
    def curvature(self) -> Expr:
        """The a for which a square is a v²."""
        return self.weight * self.scales[0] ** 2

    @classmethod
    def of(cls, term: Term, variable: Symbol, at: Indices) -> "Piece":
        f = holder(term, variable)
        assert isinstance(f, Call)
        entry = next(e for e in factors_in(Expr.of(f)) if isinstance(e, Entry) and not e.constant)
        new = dict(zip(entry.indices, at, strict=True))
        args = f.args if f.function == "maximum" else f.args[:1]
        scales = [substitute(arg, variable, at, ONE).rename(new) for arg in args]
        outer = tuple(index for index in entry.indices if index not in f.over)
        weight = coefficient(term, f, outer, tuple(new[index] for index in outer))
        over = tuple(new[index] for index in f.over if index in new)
        return cls(f, weight, scales, over, [arg.rename(new) for arg in f.args[len(args) :]])


@dataclass
class Conjugate:
    """φ* is the sum of ``value`` over ``indices``, where the bounds and the limit hold, else ∞."""

    value: Expr
    indices: Indices
    gradient: Expr | None = None
    low: Expr | None = None
    high: Expr | None = None
    #: A further condition: its two sides, and the relation between them.
    limit: tuple[Expr, str, Expr] | None = None
    #: Whether v is the gradient, with nothing added by the bounds.
    smooth: bool = False


class Conjugates:
    def __init__(self, names: Names, signs: Signs) -> None:
        self.names, self.signs = names, signs

    def of(self, pieces: Sequence[Piece], g: Expr, at: Indices) -> Conjugate:
        kinds = {kind_of(piece.f) for piece in pieces}
        squares = [piece.curvature for piece in pieces if kind_of(piece.f) == "square"]
        others = [piece for piece in pieces if kind_of(piece.f) != "square"]
        if kinds <= {"square", "kink"}:
            return self.piecewise(add(squares), others, g, at)
        first, weight = others[0], add(piece.weight for piece in others)
        outer = tuple(index for index in at if index not in first.over)
        if squares:
            return self.soft_threshold(add(squares), weight, first.over, g, outer)
        if loss := loss_of(first.f):
            return self.tabled(loss, weight * loss.sign, first, g, at)
        self.require_positive(weight, first.f)
        name, over, total = first.f.function, first.over, g.sum(first.over)
        if name == "huber":
            r, M = first.scales[0], first.others[0]
            found = self.piecewise(weight * r**2, [], g, at)
            bound = weight * M * r * (2 * (self.signs.of(r) or 1))
            return Conjugate(found.value, found.indices, found.gradient, -bound, bound)
        if name == "quad_form":
            return self.quadratic(weight, first, g)
        if name in ("norm", "normNuc", "sigma_max"):
            return Conjugate(ZERO, outer, limit=(_dual_norm(first.f, g, over), "≤", weight))
        if name == "sum_largest":
            relation = "=" if clipped(first.f.args[0].factor) is None else "≤"
            limit = total, relation, first.others[0] * weight
            return Conjugate(ZERO, outer, low=ZERO, high=weight, limit=limit)
        # max and log_sum_exp are finite on the simplex, where they give 0 and the entropy.
        value = ZERO
        if name == "log_sum_exp":
            value = self.perspective(-call("entr", g / weight), weight, first.f).sum(over)
        return Conjugate(value, outer, low=ZERO, limit=(total, "=", weight))

    def require_positive(self, weight: Expr, f: Call) -> None:
        if self.signs.definite(weight) != 1:
            raise Unsupported("the weight is not known to be positive for", Expr.of(f))

    def over_4a(self, size: Expr, a: Expr, at: Indices) -> tuple[Expr, Indices]:
        """size²/(4a), and the indices over which it remains to be summed."""
        if self.signs.definite(a) == 1 and self.signs.nonzero(a):
            return power(size, 2) / (a * 4), at
        if a.constant or a.free or self.signs.of(a) != 1 or not at:
            raise Unsupported("a square has the weight", a)
        return call("quad_over_lin", size, a * 4, over=at), ()

    def divisible(self, a: Expr) -> bool:
        """Whether a, which may hold multipliers, is never zero."""
        return self.signs.nonzero(a.only(lambda term: term.constant))

    def piecewise(self, a: Expr, kinks: Sequence[Piece], g: Expr, at: Indices) -> Conjugate:
        """a v² plus kinks at 0, whose slopes add up to ``low`` and ``high`` on the two sides."""
        low = high = ZERO
        for kink in kinks:
            self.require_positive(kink.weight, kink.f)
            p, q = (*kink.scales, -kink.scales[0])[:2]
            if (order := self.signs.definite(expand(p - q, constants=True))) is None:
                raise Unsupported("the order of the slopes is unknown in", Expr.of(kink.f))
            p, q = (p, q) if order >= 0 else (q, p)
            low, high = low + kink.weight * q, high + kink.weight * p
        if self.signs.definite(a) == 0:
            return Conjugate(ZERO, at, ZERO, low, high)
        excess = signed = g
        if kinks and not expand(low + high):
            excess = positive_part(call("abs", g) - high)
            signed = call("sign", g) * excess
        elif kinks:
            excess = call("maximum", g - high, low - g, ZERO)
            signed = positive_part(g - high) - positive_part(low - g)
        gradient = signed / (a * 2) if self.divisible(a) else None
        return Conjugate(*self.over_4a(excess, a, at), gradient, smooth=True)

    def soft_threshold(self, a: Expr, c: Expr, over: Indices, g: Expr, outer: Indices) -> Conjugate:
        """a‖v‖² + c‖v‖, whose minimiser is the block soft threshold max(1 − c/‖g‖, 0) g/(2a)."""
        if set(over) & set(a.free) or self.signs.definite(c) != 1:
            raise Unsupported("a square beside a norm has the weight", a)
        length = call("norm", g, over=over, option=Fraction(2))
        gradient = positive_part(ONE - c / length) * g / (a * 2) if self.divisible(a) else None
        return Conjugate(*self.over_4a(positive_part(length - c), a, outer), gradient, smooth=True)

    def quadratic(self, c: Expr, piece: Piece, g: Expr) -> Conjugate:
        """c v′Pv. If g = Ph, the conjugate is h′Ph/(4c), whether or not P has an inverse."""
        (i,), matrix, entry = piece.over, piece.others[0], piece.others[0].factor
        j = next(index for index in matrix.free if index is not i)
        if not isinstance(entry, Entry) or not self.signs.nonzero(c):
            raise Unsupported("no conjugate is known for", Expr.of(piece.f))
        # P is symmetric, so it may stand either way round.
        ways = [entry, Entry(entry.symbol, entry.indices[::-1])]
        pairs = [[cofactor(term, way, (j,)) for way in ways] for term in expand(g).terms]
        found = [next((h for h in pair if h and i not in h.free), None) for pair in pairs]
        if all(h is not None for h in found):
            x = gradient = add(h for h in found if h).rename({j: i})
        elif is_definite(matrix):
            symbol = entry.symbol
            test = f"np.linalg.cond({symbol.identifier}) < {MAX_CONDITION:g}"
            self.signs.premises.append((f"{symbol.label} is positive definite", test, [symbol]))
            x, matrix, k = g, inverse(self.names, symbol)(i, j), Index(j.axis)
            gradient = (matrix.rename({j: k}) * g.rename({i: k})).sum([k])
        else:
            raise Unsupported("the matrix is singular in", Expr.of(piece.f))
        value = call("quad_form", x, matrix, over=(i, j)) / (c * 4)
        return Conjugate(value, (), gradient / (c * 2), smooth=True)

    def tabled(self, loss: Loss, c: Expr, piece: Piece, g: Expr, at: Indices) -> Conjugate:
        """c ℓ(r v) has the conjugate c ℓ*(g/(c r)), with ℓ* from the table of losses."""
        self.require_positive(c, piece.f)
        r, u, reader = piece.scales[0], cp.Variable(), Reader(self.names, [], False)
        reader.variables[u.id] = symbol = Symbol("u", "variable")
        formula = _with_binary_entropy(reader.read([loss.stated_conjugate(u)], ()))
        slope, ends = derivative(formula, symbol), list(loss.slopes)
        argument = g / (c * r) if c.constant or len(c.terms) == 1 else g / r / c
        if loss.needs_nonnegative:
            argument, ends[0] = self.signs.simplified(positive_part(argument)), -np.inf

        def at_g(expr: Expr) -> Expr:
            return self.signs.simplified(substitute(expr, symbol, (), argument))

        bounds = [c * r * Fraction(end) if np.isfinite(end) else None for end in ends]
        low, high = bounds[:: self.signs.definite(r) or 1]
        gradient = at_g(slope) / r if slope is not None and c.constant else None
        value = self.perspective(at_g(formula), c, piece.f)
        return Conjugate(value, at, gradient, low, high, smooth=True)

    def perspective(self, expr: Expr, c: Expr, f: Call) -> Expr:
        """c · expr, where expr is a function of g/c, in atoms that are convex in both."""

        def scaled(x: Expr) -> Expr:
            return add(c * Expr.of(term) for term in x.terms)

        def relative(term: Term) -> Expr:
            for h, _ in term.factors:
                if is_call(h, "entr", "log", "binary_entropy"):
                    x = scaled(h.args[0])
                    pairs = [(c, x) if h.function == "log" else (x, c)]
                    pairs += [(c - x, c)] * (h.function == "binary_entropy")
                    return add(-without(term, h) * call("rel_entr", *pair) for pair in pairs)
            return scaled(Expr.of(term))

        if self.signs.nonzero(c):
            return scaled(expr)
        total = add(map(relative, expr.terms))
        varying = {h.function for h in factors_in(total) if isinstance(h, Call) and not h.constant}
        if c.constant or varying - {"rel_entr", "group"}:
            raise Unsupported("CVXPY has no atom for the conjugate's perspective of", Expr.of(f))
        return total


def _dual_norm(f: Call, g: Expr, over: Indices) -> Expr:
    if f.function != "norm":
        return call("sigma_max" if f.function == "normNuc" else "normNuc", g, over=over)
    if (p := f.option) == np.inf:
        return call("abs", g).sum(over)
    return call("norm", g, over=over, option=p / (p - 1))


def _with_binary_entropy(expr: Expr) -> Expr:
    """entr(x) + entr(1 − x) as H(x)."""
    for term in expr.terms:
        for f, _ in term.factors:
            if is_call(f, "entr"):
                pair = (Expr.of(f) + call("entr", ONE - f.args[0])) * without(term, f)
                if len((expr - pair).terms) == len(expr.terms) - 2:
                    return expr - pair + without(term, f) * call("binary_entropy", f.args[0])
    return expr
