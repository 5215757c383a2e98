"""The Lagrangian, and its minimum over each variable.

The dual is kept as a maximisation whose constraints are body ≤ 0 or body = 0. If the Lagrangian has
the term −v · body, the multiplier of body = 0 is v itself, which is how v is recovered.
"""

from dataclasses import dataclass, field, replace

from cvxclass.symbolic.algebra import (
    collect,
    diagonal,
    expand,
    gradient,
    holder,
    positive_first,
    power,
    substitute,
)
from cvxclass.symbolic.conjugates import Conjugate, Conjugates, Piece
from cvxclass.symbolic.problem import Constraint, Names, Problem
from cvxclass.symbolic.separation import Separated, kind_of
from cvxclass.symbolic.signs import Signs
from cvxclass.symbolic.tree import ZERO, Entry, Expr, Indices, Symbol, Term, Unsupported, add

Formulas = dict[Symbol, tuple[Indices, Expr]]


@dataclass
class Minimum:
    """The minimum over one variable v of its terms, φ(v) − g·v."""

    variable: Symbol
    at: Indices
    functions: Expr
    g: Expr
    #: None if v enters only linearly.
    conjugate: Conjugate | None


@dataclass
class Dual:
    objective: Expr
    variables: list[Symbol]
    names: Names
    constraints: list[Constraint] = field(default_factory=list)
    #: Primal variables and eliminated multipliers, from the dual's variables and multipliers.
    recovered: Formulas = field(default_factory=dict)
    #: Primal variables that follow from others, in order.
    implied: Formulas = field(default_factory=dict)

    def require(self, body: Expr, relation: str, at: Indices) -> Expr:
        """Add a constraint, and return its multiplier."""
        multiplier = Symbol("", "multiplier", tuple(index.axis for index in at))
        self.constraints.append(Constraint(multiplier, body, relation, ZERO, at))
        return multiplier(*at)

    def substitute(self, symbol: Symbol, at: Indices, value: Expr) -> None:
        self.objective = substitute(self.objective, symbol, at, value)
        for c in self.constraints:
            c.lhs = substitute(c.lhs, symbol, at, value)
        for v, (own, formula) in self.recovered.items():
            self.recovered[v] = own, substitute(formula, symbol, at, value)


def with_usual_signs(problem: Problem) -> tuple[Problem, Formulas]:
    """Price an equality such as margin = 1 as 1 − margin, like the inequality that it resembles."""
    constraints, formulas = [], {}
    for c in problem.constraints:
        constants = [term.coefficient for term in expand(c.body).terms if term.constant]
        if c.relation == "=" and constants and max(constants) < 0:
            old, names = c.multiplier, problem.names
            letter, old.label = old.label, old.name
            if letter == old.name:
                new = names.new("kappa eta theta", "multiplier", old.axes)
            else:
                new = names.new(f"minus_{old.name}", "multiplier", old.axes, label=letter)
            sides = "left side − right side"
            new.meaning = f"minus CVXPY's multiplier of {old.name}, which prices {sides}"
            formulas[old] = c.indices, -new(*c.indices)
            c = Constraint(new, c.rhs, "=", c.lhs, c.indices)
        constraints.append(c)
    return replace(problem, constraints=constraints), formulas


def minimise(separated: Separated, signs: Signs) -> tuple[list[Minimum], Dual]:
    problem, names = separated.problem, separated.problem.names
    total = expand(problem.objective * problem.sense + add(c.priced for c in problem.constraints))
    rest = total.only(lambda term: all(s.role != "variable" for s in term.symbols))
    dual = Dual(rest, [c.multiplier for c in problem.constraints], names)
    for c in problem.constraints:
        if c.relation == "≤":
            signs.nonnegative.add(c.multiplier)
            dual.require(-c.multiplier(*c.indices), "≤", c.indices)
    conjugates, minima = Conjugates(names, signs), []
    for variable in problem.variables:
        at = variable.indices()
        curved = _nonlinear(total, variable)
        linear = gradient(total - Expr(curved), variable, at)
        assert linear is not None
        parts = [(variable, at, -linear, curved)]
        if blocks := separated.blocks.get(variable):
            parts, placed = [], []
            for selection, block in blocks.items():
                own = block.indices()
                g = (selection(*own, *at) * -linear).sum(at)
                terms = _nonlinear(total, block) + _within(curved, variable, block)
                parts.append((block, own, g, terms))
                placed.append((selection(*own, *at) * block(*own)).sum(own))
            dual.implied[variable] = at, add(placed)
        for symbol, own, g, terms in parts:
            pieces = [Piece.of(term, symbol, own) for term in terms]
            pieces = [piece for piece in pieces if signs.definite(piece.weight) != 0]
            g = positive_first(collect(g))
            conjugate = conjugates.of(pieces, g, own) if pieces else None
            minima.append(minimum := Minimum(symbol, own, Expr(terms), g, conjugate))
            known = symbol in separated.auxiliary or _is_implied(minimum, problem, dual, signs)
            _enter(minimum, pieces, not known, dual, conjugates)
    return minima, dual


def _nonlinear(total: Expr, variable: Symbol) -> tuple[Term, ...]:
    return tuple(t for t in total.terms_in(variable) if not isinstance(holder(t, variable), Entry))


def _within(squares: tuple[Term, ...], variable: Symbol, block: Symbol) -> tuple[Term, ...]:
    """The part of a‖v‖² that lies in one group."""
    at, own, terms = variable.indices(), block.indices(), list[Term]()
    for term in squares:
        if (weight := Piece.of(term, variable, at).curvature).free:
            raise Unsupported("a square beside groups has the weight", weight)
        terms += (weight * power(block(*own), 2)).sum(own).terms
    return tuple(terms)


def _is_implied(minimum: Minimum, problem: Problem, dual: Dual, signs: Signs) -> bool:
    """Whether a stated equality gives the variable from those before it, as m = y f(x) does."""
    variable, found = minimum.variable, minimum.conjugate
    if found is None or variable not in problem.variables:
        return False
    if found.smooth and found.gradient and found.low is None and found.high is None:
        return False
    earlier = set(problem.variables[: problem.variables.index(variable)])
    for c in problem.constraints:
        if c.relation == "=" and c.named and (parts := diagonal(c.body, variable)):
            at, scale, rest = parts
            others = {symbol for symbol in rest.symbols if not symbol.constant}
            if set(at) == set(c.indices) and others <= earlier and signs.nonzero(scale):
                dual.implied[variable] = at, collect(-rest / scale)
                return True
    return False


def _enter(
    minimum: Minimum, pieces: list[Piece], needed: bool, dual: Dual, conjugates: Conjugates
) -> None:
    """Add the minimum to the dual, and if the variable is ``needed``, a way to recover it."""
    variable, at, g, found = minimum.variable, minimum.at, minimum.g, minimum.conjugate
    if found is None:
        multiplier = dual.require(g, "=", at) if g else ZERO
        if needed:
            dual.recovered[variable] = at, multiplier
        return
    bounds = [bound for bound in (found.low, found.high) if bound is not None]
    explicit = found.gradient is not None and (found.smooth or all(b.constant for b in bounds))
    # On the ball ‖g‖ ≤ r, v is g/r times the multiplier.
    radius = found.limit[2] if found.limit and kind_of(pieces[0].f) == "norm2" else None
    ball = radius is not None and conjugates.signs.nonzero(radius)
    if needed and not explicit and not ball:
        # φ* has no gradient. With g as a variable, v is the multiplier of its definition.
        wish = "G" if len(at) > 1 else "g" + variable.name[-1] * variable.name[-1].isdigit()
        named = dual.names.new(wish, "multiplier", variable.axes)
        dual.variables.append(named)
        dual.recovered[variable] = at, dual.require(g - named(*at), "=", at)
        g, needed = named(*at), False
        found = conjugates.of(pieces, g, at)
    dual.objective -= found.value.sum(found.indices)
    normal = ZERO  # The element of the normal cone of φ*'s domain that the multipliers give.
    if found.low is not None:
        normal -= dual.require(found.low - g, "≤", at)
    if found.high is not None:
        normal += dual.require(g - found.high, "≤", at)
    if found.limit:
        lhs, relation, rhs = found.limit
        multiplier = dual.require(lhs - rhs, relation, tuple(i for i in at if i in lhs.free))
        normal += multiplier * g / rhs if ball else ZERO
    if needed:
        dual.recovered[variable] = at, (found.gradient or ZERO) + (ZERO if found.smooth else normal)
