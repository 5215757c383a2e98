"""Rewriting the tree: multiplying out, substituting, and reading off coefficients."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import TypeGuard

from cvxclass.symbolic.tree import (
    ONE,
    ZERO,
    Call,
    Entry,
    Expr,
    Factor,
    Indices,
    Symbol,
    Term,
    Unsupported,
    add,
    call,
    is_call,
    product,
)


def factors_in(expr: Expr) -> Iterator[Factor]:
    """Every factor, at any depth."""
    for term in expr.terms:
        for factor, _ in term.factors:
            yield factor
            for arg in factor.args if isinstance(factor, Call) else ():
                yield from factors_in(arg)


def is_affine(expr: Expr) -> bool:
    return all(
        f.constant or isinstance(f, Entry) or f.function == "group" for f in factors_in(expr)
    )


def without(term: Term, factor: Factor) -> Expr:
    """The product of the other factors, not yet summed."""
    return product(term.coefficient, tuple(pair for pair in term.factors if pair[0] is not factor))


def rewrite(expr: Expr, rule: Callable[[Factor], Expr | None]) -> Expr:
    """Replace each factor for which the rule gives an expression, and look inside the others."""

    def changed(factor: Factor) -> Expr | None:
        if (new := rule(factor)) is not None or isinstance(factor, Entry):
            return new
        args = tuple(rewrite(arg, rule) for arg in factor.args)
        if all(new is old for new, old in zip(args, factor.args, strict=True)):
            return None
        return args[0] if factor.function == "group" else Expr.of(replace(factor, args=args))

    def rebuilt(term: Term) -> Expr | Term:
        parts = [changed(factor) for factor, _ in term.factors]
        if all(part is None for part in parts):
            return term
        total = Expr.of(term.coefficient)
        for (factor, p), part in zip(term.factors, parts, strict=True):
            part = Expr.of(factor) if part is None else part
            total *= part if p == 1 else part**p
        return total.sum(term.over)

    terms = [rebuilt(term) for term in expr.terms]
    return expr if all(isinstance(term, Term) for term in terms) else add(terms)


def substitute(expr: Expr, symbol: Symbol, indices: Indices, value: Expr) -> Expr:
    """Put ``value``, a formula in ``indices``, in place of the symbol."""

    def rule(factor: Factor) -> Expr | None:
        if isinstance(factor, Entry) and factor.symbol is symbol:
            return value.reindex(indices, factor.indices)
        return None

    return rewrite(expr, rule) if symbol in expr.symbols else expr


def inline(expr: Expr) -> Expr:
    """Write out each named constant that has a formula."""
    while defined := [s for s in expr.symbols if s.definition]:
        latest = max(defined, key=lambda symbol: symbol.serial)
        assert latest.definition
        expr = substitute(expr, latest, *latest.definition)
    return expr


def expand(expr: Expr, constants: bool = False) -> Expr:
    """Multiply out the brackets that hold variables, or with ``constants`` all of them."""

    def expanded(term: Term) -> Expr | Term:
        for factor, p in term.factors:
            if p == 1 and is_call(factor, "group") and (constants or not factor.constant):
                rest = without(term, factor)
                parts = add(rest * Expr.of(part) for part in factor.args[0].terms)
                return expand(parts.sum(term.over), constants)
        return term

    return add(map(expanded, expr.terms))


def holder(term: Term, symbol: Symbol) -> Factor:
    """The one factor in which the symbol occurs."""
    found = [pair for pair in term.factors if symbol in pair[0].symbols]
    if len(found) != 1 or found[0][1] != 1:
        raise Unsupported("it is a product of variables", Expr.of(term))
    return found[0][0]


def coefficient(term: Term, factor: Factor, old: Indices, new: Indices) -> Expr:
    """The c for which a term without free indices is Σ c · factor, with ``old`` named ``new``."""
    if len(set(old)) < len(old):
        raise Unsupported("it takes a diagonal", Expr.of(term))
    return without(term, factor).sum(i for i in term.over if i not in old).reindex(old, new)


def gradient(expr: Expr, symbol: Symbol, indices: Indices) -> Expr | None:
    """The coefficient of a symbol in a scalar, or None if the symbol does not enter linearly."""
    parts = []
    for term in expand(add(expr.terms_in(symbol))).terms_in(symbol):
        if not isinstance(factor := holder(term, symbol), Entry):
            return None
        parts.append(coefficient(term, factor, factor.indices, indices))
    return add(parts)


def diagonal(expr: Expr, symbol: Symbol) -> tuple[Indices, Expr, Expr] | None:
    """The indices i, constant c and rest r of an expression c · symbolᵢ + r, if it is one."""
    own = (expr := expand(expr)).terms_in(symbol)
    factors = [holder(term, symbol) for term in own]
    if len({factor.key for factor in factors}) != 1 or not isinstance(entry := factors[0], Entry):
        return None
    if any(i in term.over for term in own for i in entry.indices):
        return None
    scale = add(without(t, f).sum(t.over) for t, f in zip(own, factors, strict=True))
    return (entry.indices, scale, expr.only(lambda t: t not in own)) if scale.constant else None


def ratio(expr: Expr, unit: Expr) -> Expr | None:
    """The constant r for which expr = r · unit, if one can be seen."""
    if not expr:
        return ZERO
    leading = next((t for t in expand(unit).terms if not t.constant), None)
    if leading is None:
        return None
    scale, shape = _scalar_part(leading)
    parts = [_scalar_part(term) for term in expand(expr).terms]
    found = add(s for s, rest in parts if rest.key == shape.key) / scale
    return None if expand(expr - found * unit, constants=True) else found


def _scalar_part(term: Term) -> tuple[Expr, Term]:
    scalars = tuple(pair for pair in term.factors if pair[0].constant and not pair[0].free)
    rest = tuple(pair for pair in term.factors if pair not in scalars)
    return product(term.coefficient, scalars), Term(Fraction(1), rest, term.over)


def collect(expr: Expr) -> Expr:
    """Take a shared array of data out of its terms: Σᵢ αᵢzᵢ + Σᵢ βᵢzᵢ becomes Σᵢ (αᵢ + βᵢ)zᵢ."""
    entries = [f for t in expr.terms for f, _ in t.factors if isinstance(f, Entry) and f.constant]
    for entry in sorted(entries, key=lambda e: -len(e.indices)):
        owner = next(t for t in expr.terms if any(f is entry for f, _ in t.factors))
        if entry.symbol.role not in ("data", "label", "constant") or not entry.indices:
            continue
        cofactors = {term: cofactor(term, entry, owner.over) for term in expr.terms}
        if len(shared := {t: c for t, c in cofactors.items() if c is not None}) > 1:
            parts = sorted(shared.values(), key=lambda c: all(s.role != "data" for s in c.symbols))
            inner = collect(add(parts))
            sign = 1 if any(term.coefficient > 0 for term in inner.terms) else -1
            joined = positive_first(inner * sign) * Expr.of(entry) * sign
            rest = collect(add(term for term in expr.terms if term not in shared))
            return joined.sum(i for i in entry.indices if i in owner.over) + rest
    return expr


def cofactor(term: Term, entry: Entry, summed: Indices) -> Expr | None:
    """The c for which the term is c · entry, summed over those of its indices in ``summed``."""
    for factor, p in term.factors:
        if p == 1 and isinstance(factor, Entry) and factor.symbol is entry.symbol:
            pairs = list(zip(factor.indices, entry.indices, strict=True))
            if all(old in term.over if new in summed else old is new for old, new in pairs):
                return coefficient(term, factor, factor.indices, entry.indices)
    return None


def positive_first(expr: Expr) -> Expr:
    return Expr(tuple(sorted(expr.terms, key=lambda term: term.coefficient < 0)))


def leading_sign(expr: Expr) -> int:
    """-1 if the first term with a variable has a minus sign, else 1."""
    varying = [term for term in expr.terms if not term.constant]
    return -1 if varying and varying[0].coefficient < 0 else 1


def power(base: Expr, p: Fraction | int) -> Expr:
    """CVXPY's power, which for most exponents is defined only where the base is positive."""
    if p in (0, 1) or base.constant:
        return base if p == 1 else ONE if p == 0 else base**p
    return call("power", base, option=Fraction(p))


def positive_part(x: Expr) -> Expr:
    return call("maximum", x, ZERO)


def clipped(f: Factor | None) -> Expr | None:
    """The x of max(x, 0)."""
    return f.args[0] if is_call(f, "maximum") and len(f.args) == 2 and not f.args[1] else None


def is_square(f: Factor) -> TypeGuard[Call]:
    return is_call(f, "power") and f.option == 2


def derivative(expr: Expr, symbol: Symbol) -> Expr | None:
    """The derivative of a function of one number, or None if it has an atom with no rule here."""
    parts = []
    for term in expr.terms_in(symbol):
        factor = holder(term, symbol)
        if isinstance(factor, Entry):
            parts.append(without(term, factor))
            continue
        x, p = factor.args[0], factor.option
        if factor.function == "power":
            outer = x ** (p - 1) * p if p < 1 else power(x, p - 1) * p
            # The kink of max(x, 0) or |x| is flattened by the power.
            if p > 1 and is_call(inner := x.factor, "abs"):
                outer, x = outer * call("sign", inner.args[0]), inner.args[0]
            elif p > 1:
                x = clipped(x.factor) or x
        elif factor.function in ("group", "exp", "log", "entr"):
            logarithm = -call("log", x) - 1
            rules = {"group": ONE, "exp": Expr.of(factor), "log": ONE / x, "entr": logarithm}
            outer = rules[factor.function]
        else:
            return None
        if (slope := derivative(x, symbol)) is None:
            return None
        parts.append(without(term, factor) * slope * outer)
    return expand(add(parts))
