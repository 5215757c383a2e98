"""Whether a statement takes a kernel, and its squared norms written on the Gram matrix.

It takes one exactly when it is the same in every orthonormal basis of the feature space: each sum
over features is a dot product, or a 2-norm.
"""

from fractions import Fraction

from cvxclass.symbolic.algebra import (
    cofactor,
    collect,
    expand,
    factors_in,
    inline,
    is_square,
    without,
)
from cvxclass.symbolic.problem import Problem, closure
from cvxclass.symbolic.tree import (
    Call,
    Entry,
    Expr,
    Factor,
    Index,
    Symbol,
    Term,
    add,
    call,
    is_call,
)

_POINTS = ("data.X", "data.U")


def obstacle(problem: Problem) -> Expr | None:
    """A term that depends on the basis, if there is one."""
    for c in problem.constraints:
        body = inline(c.body)
        for index in (i for i in c.indices if i.axis.kind == "feature"):
            if c.relation != "=" or not _is_equivariant(body, index):
                return c.body
    for part in map(inline, problem.parts):
        inner = [arg for f in factors_in(part) if isinstance(f, Call) for arg in f.args]
        for term in (term for expr in [part, *inner] for term in expr.terms):
            if not _is_invariant(term):
                return Expr.of(term)
    return None


def _is_equivariant(expr: Expr, index: Index) -> bool:
    """Whether rotating the features, x → Qx, takes the expression v to Qv."""
    holders = [term.holding(index) for term in expr.terms]
    return all(len(found) == 1 and _is_equivariant_factor(*found[0], index) for found in holders)


def _is_equivariant_factor(f: Factor, p: Fraction, index: Index) -> bool:
    if isinstance(f, Entry):
        return p == 1 and (not f.constant or f.symbol.code in _POINTS)
    return p == 1 and f.function == "group" and _is_equivariant(f.args[0], index)


def _is_invariant(term: Term) -> bool:
    for f, _ in term.factors:
        if isinstance(f, Entry):
            if f.symbol.code not in _POINTS and any(s.code in _POINTS for s in closure([f.symbol])):
                return False
            continue
        for index in (i for i in f.over if i.axis.kind == "feature"):
            round_ = f.function == "quad_over_lin" or (f.function, f.option) == ("norm", 2)
            if not (round_ and _is_equivariant(f.args[0], index)):
                return False
    for index in (i for i in term.over if i.axis.kind == "feature"):
        holders, square = term.holding(index), _squared(term, index)
        dot = len(holders) == 2 and all(_is_equivariant_factor(*pair, index) for pair in holders)
        if not (dot or (square and _is_equivariant(square.args[0], index))):
            return False
    return True


def _squared(term: Term, index: Index) -> Call | None:
    """The square whose sum over the index is ‖x‖², if the term has one."""
    (f, p), *others = term.holding(index)
    return f if is_square(f) and p == 1 and not others else None


def _combination(vector: Expr, index: Index) -> tuple[Entry, Expr] | None:
    """The entry xᵢ and the coefficient cᵢ of a vector Σᵢ cᵢxᵢ, if it is one."""
    vector = expand(inline(vector))
    X = next((s for s in vector.symbols if s.code == "data.X"), None)
    if X is None:
        return None
    row = Entry(X, (Index(X.axes[0]), index))
    parts = [cofactor(term, row, row.indices[:1]) for term in vector.terms]
    if any(part is None or index in part.free or X in part.symbols for part in parts):
        return None
    return row, collect(add(part for part in parts if part))


def on_gram(expr: Expr, K: Symbol | None) -> Expr:
    """Each ‖Σᵢ cᵢxᵢ‖² as c′Kc. Without K, only a c of one term is written out, on xᵢ·xⱼ."""

    def rewritten(term: Term) -> Expr:
        for index in term.over:
            square = _squared(term, index)
            found = square and _combination(square.args[0], index)
            if square and found and (K or len(found[1].terms) == 1):
                row, c = found
                i, j = row.indices[0], Index(row.indices[0].axis)
                gram = K(i, j) if K else (Expr.of(row) * row.symbol(j, index)).sum([index])
                if K or (c.free == (i,) and not is_call(c.terms[0].factors[0][0], "group")):
                    form = without(term, square) * call("quad_form", c, gram, over=(i, j))
                    return form.sum(other for other in term.over if other is not index)
        return Expr.of(term)

    return add(map(rewritten, expr.terms))
