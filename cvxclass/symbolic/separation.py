"""Restating a problem so that every nonlinear function has a single variable as its argument.

f(Az + c) becomes f(t) with the constraint t = Az + c. If the argument is convex, t need only be at
least that large, because the rules of disciplined convex programming make f increasing there.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.model.losses import LOSSES, Loss
from cvxclass.symbolic.algebra import (
    clipped,
    expand,
    factors_in,
    holder,
    is_affine,
    leading_sign,
    positive_part,
    ratio,
    rewrite,
    without,
)
from cvxclass.symbolic.problem import Constraint, Problem
from cvxclass.symbolic.signs import Signs
from cvxclass.symbolic.tree import (
    ONE,
    Call,
    Entry,
    Expr,
    Factor,
    Index,
    Indices,
    Symbol,
    Unsupported,
    call,
    is_call,
    product,
)

#: A matrix with a larger condition number is not inverted.
MAX_CONDITION = 1e8
_REDUCTIONS = ("norm", "normNuc", "sigma_max", "max", "log_sum_exp", "sum_largest", "quad_form")
#: Different functions of one variable whose sum has a conjugate in closed form.
_SUMS = ({"square", "kink"}, {"square", "norm2"})


def loss_of(f: Call) -> Loss | None:
    """Its entry in the table of smooth losses."""
    if f.function == "power":
        return LOSSES["Power"](float(f.option))  # type: ignore[call-arg]
    return LOSSES[f.function]() if f.function in LOSSES else None


def kind_of(f: Call) -> str:
    if f.function in ("abs", "maximum"):
        return "kink"
    return {("power", 2): "square", ("norm", 2): "norm2"}.get((f.function, f.option), f.function)


def is_definite(matrix: Expr) -> bool:
    entry = matrix.factor
    if not isinstance(entry, Entry) or entry.symbol.role == "data":
        return False
    return bool(np.linalg.cond(dense(entry.symbol.value)) < MAX_CONDITION)


@dataclass
class Separated:
    problem: Problem
    #: The variables that were introduced.
    auxiliary: list[Symbol]
    #: For a variable that functions take group by group, each selection and its group.
    blocks: dict[Symbol, dict[Symbol, Symbol]]


class Separator:
    """With ``cautious``, only squares keep the problem's own variables as arguments."""

    def __init__(self, problem: Problem, signs: Signs, cautious: bool) -> None:
        self.source, self.signs, self.cautious = problem, signs, cautious
        self.names = problem.names
        self.added: list[Constraint] = []
        #: Each new variable, with what it equals unless it is only a bound.
        self.auxiliary: dict[Symbol, tuple[Indices, Expr] | None] = {}
        #: For each variable, the kinds of function that take it, and the form of each.
        self.kinds: dict[Symbol, dict[str, str]] = {}
        self.blocks: dict[Symbol, dict[Symbol, Symbol]] = {}

    def run(self) -> Separated:
        source = self.source
        calls = [f for part in source.parts for f in factors_in(part) if isinstance(f, Call)]
        calls = [f for f in calls if not f.constant and f.function != "group"]
        for f in calls:
            entry = self.split(f.args[0])[1].factor
            if kind_of(f) == "square" and isinstance(entry, Entry):
                self.kinds[entry.symbol] = {"square": "square"}
        for variable in [] if self.cautious else source.variables:
            self.find_blocks(variable, calls)
        objective = self.separated(source.objective)
        stated = [
            replace(c, lhs=self.separated(c.lhs), rhs=self.separated(c.rhs))
            for c in source.constraints
        ]
        constraints = stated + self.added
        variables = [*source.variables, *self.auxiliary]
        problem = replace(source, objective=objective, constraints=constraints, variables=variables)
        return Separated(problem, list(self.auxiliary), self.blocks)

    def find_blocks(self, variable: Symbol, calls: list[Call]) -> None:
        """Treat the variable group by group, if the functions' groups are a partition of it."""
        picks = [_selection(f.args[0], variable) for f in calls]
        selections = list(dict.fromkeys(pick.symbol for pick in picks if pick))
        whole = [f for f in calls if getattr(f.args[0].factor, "symbol", None) is variable]
        if not selections or any(kind_of(f) != "square" for f in whole):
            return
        if len(selections) > 1 or not selections[0].order:
            if any(s.order or len(s.axes) == 1 for s in selections):
                return
            if np.any(sum(s.value.sum(axis=0) for s in selections) != 1):
                return
            total = " + ".join(f"{s.identifier}.sum(axis=0)" for s in selections)
            words = f"each entry of {variable.label} is in one group"
            self.signs.premises.append((words, f"np.all({total} == 1)", selections))
        self.blocks[variable] = {}
        for k, s in enumerate(selections, 1):
            *at, last = s.indices()
            definition = tuple(at), (s(*at, last) * variable(last)).sum([last])
            wish = variable.name.upper() if s.order else f"{variable.name}{k}"
            block = self.names.new(wish, "variable", s.axes[:-1], definition=definition)
            self.blocks[variable][s], self.kinds[block] = block, dict(self.kinds.get(variable, {}))

    def separated(self, expr: Expr) -> Expr:
        return rewrite(expr, self.rule)

    def rule(self, f: Factor) -> Expr | None:
        if isinstance(f, Entry) or f.constant or f.function == "group":
            return None
        if f.function in ("minimum", "min"):
            mirror = call(f.function.replace("min", "max"), *(-a for a in f.args), over=f.over)
            return -self.separated(mirror)
        if f.function == "maximum":
            return self.maximum(f)
        x, *others = f.args
        known = f.function in ("abs", "huber", *_REDUCTIONS) or loss_of(f)
        if not known or not all(other.constant for other in others):
            raise Unsupported("no conjugate is known for", Expr.of(f))
        # These are least at 0 and even, so t ≥ x does for max(x, 0), and x for |x|.
        even = kind_of(f) in ("square", "huber", "norm", "norm2", "kink")
        if even and is_call(size := x.factor, "abs") and is_affine(size.args[0]):
            x = size.args[0]
        inner = clipped(x.factor)
        if inner is not None and (even or (f.function == "power" and f.option > 1)):
            x = self.bounding([inner], self.indices(f), f)
        elif inner is not None and f.function == "sum_largest":
            x = positive_part(self.argument(inner, f))
        else:
            x = self.argument(x, f)
        return Expr.of(replace(f, args=(x, *others)))

    def maximum(self, f: Call) -> Expr:
        """Two multiples of one expression make a kink. Any other maximum is its epigraph."""
        first, *others = sorted(f.args, key=lambda arg: arg.constant)
        if len(others) == 1 and is_affine(first) and (r := ratio(others[0], first)) is not None:
            x = self.argument(first, f)
            return call("maximum", x, x * r)
        return self.bounding(list(f.args), f.free, None)

    def indices(self, f: Call) -> Indices:
        """Those of a variable that could be the function's argument."""
        own = f.args[0].free + f.free + (f.over[:1] if f.function == "quad_form" else f.over)
        kinds = ["row", "feature", "other", "class"]
        ordered = dict.fromkeys(f.over if f.function in ("normNuc", "sigma_max") else own)
        return tuple(sorted(ordered, key=lambda index: kinds.index(index.axis.kind)))

    def split(self, x: Expr) -> tuple[Expr, Expr]:
        """x as a constant of one sign, and the rest."""
        term = x.bracketed()
        scale = tuple(
            (factor, p)
            for factor, p in term.factors
            if factor.constant and not set(factor.free) & set(term.over)
            and self.signs.of(Expr.of(factor)) and self.signs.nonzero(Expr.of(factor))
        )  # fmt: skip
        rest = tuple(pair for pair in term.factors if pair not in scale)
        return product(term.coefficient, scale), product(Fraction(1), rest, term.over)

    def admits(self, entry: Entry, f: Call, at: Indices) -> bool:
        """Whether the function can join those that have this variable as their argument."""
        if set(entry.indices) != set(at):
            return False
        variable, at = entry.symbol, entry.indices
        kinds, kind = self.kinds.setdefault(variable, {}), kind_of(f)
        shape = kind if kind in ("square", "kink") else f"{f.outline}{[i in f.over for i in at]}"
        own = variable not in self.auxiliary
        if own and kind != "square" and (self.cautious or variable in self.blocks):
            return False
        fits = not kinds.keys() - {kind} or {*kinds, kind} in _SUMS
        return fits and kinds.setdefault(kind, shape) == shape

    def argument(self, x: Expr, f: Call) -> Expr:
        """A multiple of one variable, to stand for x."""
        at = self.indices(f)
        if not is_affine(x):
            return self.bounding([x], at, f)
        scale, unit = (ONE, x) if f.over else self.split(x)
        bare = unit
        for variable, blocks in self.blocks.items():
            if (pick := _selection(unit, variable)) and pick.symbol in blocks:
                bare = blocks[pick.symbol](*pick.indices[:-1])
        if isinstance(entry := bare.factor, Entry) and self.admits(entry, f, at):
            return scale * bare
        for variable, known in self.auxiliary.items():
            if known and not f.over and [i.axis for i in known[0]] == [i.axis for i in at]:
                r = ratio(x, known[1].reindex(known[0], at))
                if r and self.signs.definite(r) and self.admits(Entry(variable, at), f, at):
                    return r * variable(*at)
        variable = self.new_variable("t z", at, f)
        self.auxiliary[variable] = at, unit
        lhs, rhs = unit, variable(*at)
        if f.function == "quad_form" and not is_definite(f.args[1]):
            # x′Px depends on x only through Px, and the conjugate then needs no inverse.
            i, j = f.over
            lhs, rhs = ((f.args[1] * side.rename({i: j})).sum([j]) for side in (lhs, rhs))
        elif self.is_decreasing(f, scale, unit):
            lhs, rhs = rhs, lhs
        self.added.append(Constraint(self.new_multiplier(unit, at), lhs, "=", rhs, at, False))
        return scale * variable(*at)

    def is_decreasing(self, f: Call, scale: Expr, unit: Expr) -> bool:
        """Whether f is, or as a loss usually is. Pricing t − x then gives the textbook's sign."""
        direction = self.signs.of(scale)
        if f.function in ("max", "log_sum_exp", "sum_largest"):
            return False
        if clipped(f) is not None:
            return direction == -1
        if (loss := loss_of(f)) and 0 in loss.slopes:
            return (loss.slopes[1] == 0) == (direction == 1)
        scored = expand(unit).only(lambda t: {s.role for s in t.symbols} >= {"data", "variable"})
        features = any(_has_data(unit, index, 1) for index in unit.free)
        return bool(scored and unit.free) and not features and leading_sign(scored) > 0

    def bounding(self, parts: list[Expr], at: Indices, f: Call | None) -> Expr:
        """A new variable that is above each convex part, or below a concave one."""
        variable = self.new_variable("xi t z" if at else "t z", at, f)
        for part in parts:
            concave = self.curvature(part) < 0
            multiplier = self.new_multiplier(part, at)
            lhs, rhs = (self.separated(part), variable(*at))[:: -1 if concave else 1]
            self.added.append(Constraint(multiplier, lhs, "≤", rhs, at, False))
        return variable(*at)

    def curvature(self, expr: Expr) -> int:
        for term in expand(expr).terms:
            f = next((f for f, _ in term.factors if not f.constant), None)
            if isinstance(f, Call) and (sign := self.signs.definite(without(term, f))) != 0:
                if sign is None:
                    raise Unsupported("the sign is unknown in", Expr.of(term))
                loss = loss_of(f)
                return sign * (loss.sign if loss else -1 if f.function in ("minimum", "min") else 1)
        return 0

    def new_variable(self, wishes: str, at: Indices, f: Call | None) -> Symbol:
        variable = self.names.new(wishes, "variable", tuple(index.axis for index in at))
        self.auxiliary[variable] = None
        if f:
            self.admits(Entry(variable, at), f, at)
        return variable

    def new_multiplier(self, x: Expr, at: Indices) -> Symbol:
        wishes = "mu nu omega" if x.constant else "u" if at else "eta theta zeta"
        if any(_has_data(x, index, 0) for index in at) and is_affine(x):
            wishes = "alpha beta"
        elif any(_has_data(x, index, 1) for index in at):
            wishes = "w u"
        elif any(_has_data(x, index, 0) for index in at):
            wishes = "beta"
        return self.names.new(wishes, "multiplier", tuple(index.axis for index in at))


def _has_data(x: Expr, index: Index, place: int) -> bool:
    """Whether the index runs over the rows (0) or the columns (1) of X or K in x."""
    entries = [f for f in factors_in(x) if isinstance(f, Entry) and f.symbol.role == "data"]
    return any(entry.indices[place : place + 1] == (index,) for entry in entries)


def _selection(x: Expr, variable: Symbol) -> Entry | None:
    """The S for which x is S · variable."""
    if len(x.terms) != 1 or variable not in x.symbols or len(variable.axes) != 1:
        return None
    term = x.terms[0]
    own = holder(term, variable)
    other = without(term, own).factor
    if not (isinstance(own, Entry) and isinstance(other, Entry) and term.over == own.indices):
        return None
    selects = other.symbol.key or other.symbol.order
    return other if selects and other.indices[-1:] == own.indices else None
