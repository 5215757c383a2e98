"""The KKT conditions of a derived dual, as formulas."""

from cvxclass.symbolic import display as d
from cvxclass.symbolic import markup as m
from cvxclass.symbolic.algebra import positive_first
from cvxclass.symbolic.conjugates import Piece
from cvxclass.symbolic.duality import Duality
from cvxclass.symbolic.lagrangian import Minimum
from cvxclass.symbolic.markup import Math, Row
from cvxclass.symbolic.notation import Printer
from cvxclass.symbolic.problem import Constraint
from cvxclass.symbolic.separation import kind_of
from cvxclass.symbolic.tree import ZERO


def stationarity(show: Printer, found: Minimum) -> Math:
    """Nothing, if the variable has dropped out of the Lagrangian."""
    v, conjugate = found.variable(*found.at), found.conjugate
    if conjugate is None:
        balance = Constraint(found.variable, positive_first(-found.g), "=", ZERO, found.at)
        return d.relation(show, balance) if found.g else Math()
    if conjugate.smooth and conjugate.gradient:
        return d.equation(show, v, conjugate.gradient)
    slope = m.lowered(m.signs("∂"), show(v)) + m.bracket(show(found.functions))
    return show(found.g) + " ∈ " + slope


def _sign(show: Printer, c: Constraint) -> Math:
    return d.equation(show, c.multiplier(*c.indices), ZERO, "≥")


def _slackness(show: Printer, c: Constraint) -> Math:
    return d.equation(show, c.multiplier(*c.indices) * d.oriented(c).body, ZERO)


def system(show: Printer, derived: Duality) -> list[Row]:
    constraints = derived.separated.problem.constraints
    inequalities = [c for c in constraints if c.relation == "≤"]
    groups = {
        "stationarity": [stationarity(show, found) for found in derived.minima],
        "feasibility": [d.relation(show, c) for c in constraints],
        "signs": [m.join(_sign(show, c) for c in inequalities)],
        "slackness": [_slackness(show, c) for c in inequalities],
    }
    return [row for k, v in groups.items() for row in d.headed(k, [(f,) for f in v if f])]


def of_constraints(show: Printer, derived: Duality) -> dict[str, str]:
    """The conditions on each constraint as it was stated, by the names that reports give them."""
    found = {}
    for c in (c for c in derived.observed.problem.constraints if c.named):
        name = c.multiplier.name
        found[f"{name} feasibility"] = d.relation(show, c).text
        if c.relation == "≤":
            found[f"{name} sign"] = _sign(show, c).text
            found[f"{name} slackness"] = _slackness(show, c).text
    return found


def of_variables(show: Printer, derived: Duality) -> tuple[dict[str, str], dict[str, str]]:
    """The stationarity of stated variables that enter linearly, and of those in just one square.

    Any other involves a subgradient, for which a certificate has multipliers of its own.
    """
    linear, squared = {}, {}
    for found in derived.minima:
        v, terms = found.variable, found.functions.terms
        if v not in derived.primal.variables or not (text := stationarity(show, found).text):
            continue
        if found.conjugate is None:
            linear[v.name] = text
        elif [kind_of(Piece.of(term, v, found.at).f) for term in terms] == ["square"]:
            squared[v.name] = text
    return linear, squared
