"""A problem in rows, as on a slide."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cvxclass.symbolic import markup as m
from cvxclass.symbolic.algebra import factors_in, is_affine
from cvxclass.symbolic.markup import Math, Row
from cvxclass.symbolic.notation import Printer
from cvxclass.symbolic.problem import Constraint, Problem
from cvxclass.symbolic.tree import Expr, Symbol, call, is_call


def oriented(c: Constraint) -> Constraint:
    """CVXPY turns a ≥ b into b ≤ a. The side with the data, or else the variables, goes first."""

    def weight(side: Expr) -> tuple[bool, ...]:
        data = any(symbol.role == "data" for symbol in side.symbols) and not side.constant
        return data, not is_affine(side), not side.constant

    turn = c.relation == "≤" and weight(c.lhs) < weight(c.rhs)
    return replace(c, lhs=c.rhs, relation="≥", rhs=c.lhs) if turn else c


def relation(show: Printer, c: Constraint) -> Math:
    if c.relation == "∈":
        members = m.join([m.number(float(value)) for value in c.members], ", ")
        (lhs,) = show.formulas(c.lhs, indices=c.indices)
        return lhs + " ∈ {" + members + "}" if c.members else lhs
    if c.relation == "=" and c.rhs.constant and c.lhs:
        *first, last = c.lhs.terms
        if all(term.coefficient < 0 for term in c.lhs.terms):
            c = replace(c, lhs=-c.lhs, rhs=-c.rhs)
        elif not c.rhs and len(first) == 1 and first[0].over and (-Expr.of(last)).factor:
            c = replace(c, lhs=-Expr.of(last), rhs=Expr.of(first[0]))
    c = oriented(c)
    matrix = c.relation == "⪰" or [index.axis.kind for index in c.indices] == ["other"] * 2
    lhs, rhs = show.formulas(c.lhs, c.rhs, indices=c.indices, matrix=matrix)
    return lhs + f" {c.relation} " + rhs


def equation(show: Printer, lhs: Expr, rhs: Expr, sign: str = "=") -> Math:
    return m.join(show.formulas(lhs, rhs), f" {sign} ")


def by_name(*constraints: Constraint) -> Math:
    names = [c.multiplier.name for c in constraints if c.named]
    return m.words(f"[{', '.join(names)}]") if names else Math()


def by_symbol(show: Printer, c: Constraint) -> Math:
    """The constraint's multiplier, with its sign if it has one."""
    entry = c.multiplier(*c.indices)
    math = show.formulas(entry, c.lhs, c.rhs, indices=c.indices)[0]
    return m.bracket(math if c.relation == "=" else math + " ≥ 0", "[]")


def _bound_both_sides(a: Constraint, b: Constraint) -> bool:
    opposite = {a.relation, b.relation} == {"≤", "≥"} and len(a.indices) == len(b.indices)
    return opposite and b.lhs.reindex(b.indices, a.indices).key == a.lhs.key


def listed(show: Printer, constraints: Iterable[Constraint]) -> list[tuple[Math, Math]]:
    """Each constraint and its name. Two bounds on one expression share a line."""
    waiting, rows = list(constraints), []
    while waiting:
        c = waiting.pop(0)
        if (other := next((o for o in waiting if _bound_both_sides(c, o)), None)) is None:
            rows.append((relation(show, c), by_name(c)))
            continue
        waiting.remove(other)
        far = other.rhs.reindex(other.indices, c.indices)
        (low, first), (high, second) = [(far, other), (c.rhs, c)][:: 1 if c.relation == "≤" else -1]
        if [i.axis.kind for i in c.indices] == ["feature"] and not (low + high or high.free):
            math = equation(show, call("norm", c.lhs, over=c.indices, option=np.inf), high, "≤")
        else:
            math = m.join(show.formulas(low, c.lhs, high, indices=c.indices), " ≤ ")
        rows.append((math, by_name(first, second)))
    return rows


def rows_of(show: Printer, problem: Problem, constraints: list[tuple[Math, Math]]) -> list[Row]:
    variables = m.join((m.name(symbol.label) for symbol in problem.variables), ", ")
    over = m.words("over ") + variables if variables else Math()
    sense = m.words("minimize" if problem.sense > 0 else "maximize")
    declared = []
    for symbol, kind in problem.declared:
        boolean = show(symbol(*symbol.indices())) + " ∈ {0, 1}"
        words = m.name(symbol.label) + m.words(f" is {kind}")
        declared.append((boolean if kind == "boolean" else words, Math()))
    return [(sense, show(problem.objective), over), *headed("subject to", constraints + declared)]


def headed(heading: str, rows: Iterable[Row]) -> list[Row]:
    return [(Math() if k else m.words(heading), *row) for k, row in enumerate(rows)]


def where(show: Printer, exprs: Iterable[Expr], done: set[Symbol]) -> list[Row]:
    """What each symbol that has been printed stands for, unless it is ``done`` already."""
    rows: dict[Symbol, Math] = {}
    while waiting := sorted(show.seen - done, key=lambda symbol: symbol.serial):
        done.add(symbol := waiting[0])
        letter = m.name(symbol.label)
        if symbol.definition:
            rows[symbol] = equation(show, symbol(*symbol.definition[0]), symbol.definition[1])
        elif symbol.code == "data.X" and show.kernel:
            rows[symbol] = m.signs("φ(x)·φ(z) = K(x, z)")
        elif symbol.order:
            rows[symbol] = m.operator(symbol.label) + m.words(f"(·) {symbol.meaning}")
        elif symbol.meaning:
            coded = symbol.meaning in (symbol.code or "") or symbol.key
            rows[symbol] = letter + (" = " if coded else m.words(" is ")) + m.words(symbol.meaning)
        if symbol.role == "constant" and not symbol.definition and symbol.code:
            show.seen.update(s for s in symbol.uses if s.role != "size")
    lines = [(math,) for math in rows.values()]
    if any(is_call(f, "binary_entropy") for expr in exprs for f in factors_in(expr)):
        p, log = m.signs("p"), m.operator("log")
        first, second = m.juxtapose([p, log, p]), m.juxtapose([m.signs("(1 − p)"), log + "(1 − p)"])
        lines.append((m.operator("H") + "(p) = −" + first + " − " + second,))
    return headed("where", lines)
