"""From a problem to its dual: separate, minimise the Lagrangian, eliminate, and write it out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.symbolic.algebra import collect, expand, leading_sign, positive_first
from cvxclass.symbolic.code import Coder, evaluate
from cvxclass.symbolic.elimination import Elimination, Eliminator
from cvxclass.symbolic.kernel_trick import on_gram
from cvxclass.symbolic.lagrangian import Dual, Formulas, Minimum, minimise, with_usual_signs
from cvxclass.symbolic.observing import Observed, observe
from cvxclass.symbolic.problem import Constraint, Problem
from cvxclass.symbolic.separation import Separated, Separator
from cvxclass.symbolic.signs import Signs
from cvxclass.symbolic.tree import ZERO, Entry, Symbol, Unsupported, add


class DualProgram(Program):
    """A derived dual in CVXPY, which keeps its derivation."""

    duality: "Duality"


@dataclass
class Duality:
    observed: Observed
    primal: Problem
    separated: Separated
    minima: list[Minimum]
    eliminations: list[Elimination]
    dual: Problem
    #: What the dual has no name for, in an order in which it can be computed.
    formulas: Formulas
    signs: Signs

    def program(self) -> Program:
        """The dual in CVXPY, on the rows that were observed."""
        coder = Coder(self.dual.variables)
        variables = {v: cp.Variable(v.shape, name=v.name) for v in self.dual.variables}
        objective = coder.run(coder.array(self.dual.objective, ()).text, variables)
        constraints = {
            c.multiplier.name: coder.run(coder.constraint(c), variables)
            for c in self.dual.constraints
        }
        sense = cp.Minimize if self.dual.sense > 0 else cp.Maximize
        program = DualProgram(sense(objective), **constraints)
        program.duality = self
        return program

    def _known(self, values: Mapping[str, Any]) -> dict[Symbol, Any]:
        own = [s for s in self.dual.unknowns if s.name in values]
        known = {s: np.reshape(values[s.name], s.shape) for s in own}
        for symbol, (at, formula) in self.formulas.items():
            if all(s.constant or s in known for s in formula.symbols):
                known[symbol] = dense(evaluate(formula, at, known))
        return known

    def recover(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The primal's variables and multipliers, as far as the dual's ``values`` give them."""
        known, shapes = self._known(values), self.primal.shapes
        return {s.name: np.reshape(known[s], shapes[s]) + 0.0 for s in shapes if s in known}

    def primal_value(self, values: Mapping[str, Any]) -> tuple[float, float]:
        """The primal's objective at the recovered point, and the price of its violations.

        Each entry pays its constraint's largest multiplier, since its own may have rounded to zero.
        """
        known, total = self._known(values), 0.0
        for c in self.primal.constraints:
            body = evaluate(c.body, c.indices, known)
            violation = body if c.relation == "=" else np.maximum(body, 0)
            total += np.abs(known[c.multiplier]).max(initial=0) * np.abs(violation).sum()
        return float(evaluate(self.primal.objective, (), known)), float(total)

    def per_row(self, name: str) -> bool:
        """Whether a name of the primal has an entry for each row."""
        axes = next(symbol.axes for symbol in self.primal.shapes if symbol.name == name)
        return name != "w" and bool(axes) and axes[0].kind == "row"


def derive_on(formulation: Any, data: Data) -> Duality | None:
    """The dual on these very rows, or None if it has no closed form."""
    try:
        return derive(observe(formulation, [data], weighted=True))
    except Unsupported:
        return None


def derive(observed: Observed) -> Duality:
    """The dual in closed form. ``Unsupported`` names the term that has none."""
    problem = observed.problem
    for variable, kind in problem.declared:
        raise Unsupported(f"{variable.label} is {kind}")
    for c in problem.constraints:
        if c.relation not in ("≤", "="):
            raise Unsupported("no rule here prices the cone of", c.lhs)
    if any(constant.is_complex() for constant in observed.program.problem.constants()):
        raise Unsupported("it holds a complex number")
    if not observed.program.problem.is_dcp():
        raise Unsupported("CVXPY's rules do not show the problem to be convex")
    primal, flipped = with_usual_signs(problem)
    try:
        return _derive(observed, primal, flipped, cautious=False)
    except Unsupported:
        return _derive(observed, primal, flipped, cautious=True)


def _derive(observed: Observed, primal: Problem, flipped: Formulas, cautious: bool) -> Duality:
    signs = Signs()
    K = observed.reader.attribute("K") if observed.kernel else None
    separated = Separator(replace(primal, names=primal.names.copy()), signs, cautious).run()
    minima, dual = minimise(separated, signs)
    eliminations = Eliminator(dual, signs).run()
    _name_multipliers(dual, primal)
    objective = positive_first(signs.simplified(dual.objective) * primal.sense)
    # Equalities come first, but the definition of a new variable g comes last.
    new = set(dual.variables) - {c.multiplier for c in separated.problem.constraints}
    constraints = [_arranged(c) for c in dual.constraints]
    constraints.sort(key=lambda c: 1 if c.relation != "=" else 2 if new & c.lhs.symbols else 0)
    if any(c.lhs.constant for c in constraints) or not dual.variables:
        raise Unsupported("its dual would have no variable, or a constraint with none")
    objective = on_gram(objective, K) if K else objective
    problem = Problem(-primal.sense, objective, constraints, [], dual.names)
    problem.variables = [v for v in dual.variables if v in problem.symbols]
    # A multiplier that is left with no effect may as well be 0.
    idle = {v: (v.indices(), ZERO) for v in dual.variables if v not in problem.variables}
    formulas = idle | dual.recovered | dual.implied | flipped
    derived = Duality(observed, primal, separated, minima, eliminations, problem, formulas, signs)
    if not derived.program().problem.is_dcp():
        raise Unsupported("CVXPY's rules would not show its dual to be convex")
    return derived


def _name_multipliers(dual: Dual, primal: Problem) -> None:
    """A constraint takes the name of the primal variable that is its multiplier."""
    for c in dual.constraints:
        entry = c.multiplier(*c.indices)
        owners = [
            v
            for v, (at, value) in dual.recovered.items()
            if len(at) == len(c.indices) and value.reindex(at, c.indices).key == entry.key
        ]
        if owners:
            symbol = owners[0]
            del dual.recovered[symbol]
        else:
            first = next((v for v in dual.variables if v in c.lhs.symbols), c.multiplier)
            is_sign = isinstance((-c.lhs).factor, Entry)
            wishes = "surplus " * (is_sign and first is dual.variables[0]) + f"{first.name}_slack"
            side = "lower floor" if leading_sign(c.lhs) < 0 else "upper ceiling"
            wishes = wishes if is_sign else side if c.relation == "≤" else "level"
            symbol = dual.names.new(wishes, "multiplier", c.multiplier.axes)
        dual.substitute(c.multiplier, c.indices, symbol(*c.indices))
        c.multiplier = symbol


def _arranged(c: Constraint) -> Constraint:
    """body ≤ 0 with its variables on the left. An equality keeps the sign of its multiplier."""
    body = expand(c.lhs)
    left, right = collect(body.only(lambda t: not t.constant)), -body.only(lambda t: t.constant)
    if c.relation == "=":
        return replace(c, lhs=positive_first(left), rhs=right)
    bare = [t for t in left.terms if len(t.factors) == 1 and isinstance(t.factors[0][0], Entry)]
    bare = [t for t in bare if not t.over] if len(bare) < len(left.terms) else []
    left, right = left - add(bare), positive_first(right - add(bare))
    if all(term.coefficient < 0 for term in left.terms):
        return replace(c, lhs=-left, relation="≥", rhs=positive_first(-right))
    return replace(c, lhs=positive_first(left), rhs=right)
