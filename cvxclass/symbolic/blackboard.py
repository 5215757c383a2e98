"""A program with its numbers: written out if it is small, and otherwise summarised."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.symbolic import display
from cvxclass.symbolic import markup as m
from cvxclass.symbolic.algebra import expand
from cvxclass.symbolic.code import evaluate
from cvxclass.symbolic.markup import Sheet
from cvxclass.symbolic.notation import Printer
from cvxclass.symbolic.problem import Names, Problem
from cvxclass.symbolic.reading import Reader
from cvxclass.symbolic.tree import (
    Entry,
    Expr,
    Factor,
    Index,
    Indices,
    Symbol,
    Unsupported,
    add,
    call,
    rational,
)

#: The most variables, and the most constraints, that fit on a blackboard.
MAX_ENTRIES = 24
Place = Mapping[Index, int]


def quoted(program: Program, data: Data, expression: object) -> str:
    """One term of a program, for an error message."""
    reader = Reader(Names([*program.variables, *program.constraints]), [data], True)
    try:
        reader.problem([program])
        return Printer()(reader.read([expression], reader.indices([expression]))).text
    except Unsupported:
        return str(expression)[:200]


def written_out(program: Program, data: Data, heading: str) -> Sheet:
    groups = [program.variables, program.constraints]
    if (
        all(sum(part.size for part in group.values()) <= MAX_ENTRIES for group in groups)
        and data.n <= MAX_ENTRIES
    ):
        try:
            names = Names([*program.variables, *program.constraints])
            return Sheet(heading, _Board().rows(Reader(names, [data], True).problem([program])))
        except Unsupported:
            pass
    sizes = [
        [f"{name} ({' × '.join(map(str, part.shape)) or 1})" for name, part in group.items()]
        for group in groups
    ]
    rows = [
        (m.words(title), m.words(", ".join(parts)))
        for title, parts in zip(("variables", "constraints"), sizes, strict=True)
    ]
    return Sheet(heading, rows)


def _places(indices: Indices, outer: Place) -> list[Place]:
    ranges = [range(index.axis.size) for index in indices]
    return [{**outer, **dict(zip(indices, at, strict=True))} for at in product(*ranges)]


class _Board:
    def __init__(self) -> None:
        self.entries: dict[tuple[Symbol, tuple[int, ...]], Symbol] = {}

    def rows(self, problem: Problem) -> list[m.Row]:
        show, lines = Printer(), []
        for c in map(display.oriented, problem.constraints):
            if c.relation not in "≤≥=":
                raise Unsupported("it has a cone")
            for place in _places(c.indices, {}):
                sides = show(self.at(c.lhs, place)), show(self.at(c.rhs, place))
                note = m.bracket(show(self.factor(Entry(c.multiplier, c.indices), place)), "[]")
                lines.append((m.join(sides, f" {c.relation} "), note))
        return display.rows_of(
            show, replace(problem, objective=self.at(problem.objective, {})), lines
        )

    def at(self, expr: Expr, outer: Place) -> Expr:
        parts = []
        for term in expr.terms:
            for place in _places(term.over, outer):
                value = Expr.of(term.coefficient)
                for f, p in term.factors:
                    if f.constant:
                        value *= self.number(f, p, place)
                    else:
                        value *= self.factor(f, place) ** p
                parts.append(value)
        return expand(add(parts), constants=True)

    def number(self, f: Factor, p: Fraction, place: Place) -> Fraction:
        if isinstance(f, Entry) and f.symbol.order:
            raise Unsupported("it reshapes a vector")
        array = np.asarray(dense(evaluate(Expr.of(f), f.free)))
        return rational(float(array[tuple(place[i] for i in f.free)]) ** float(p))

    def factor(self, f: Factor, place: Place) -> Expr:
        if isinstance(f, Entry):
            at = tuple(place[index] + 1 for index in f.indices)
            label = m.lowered(m.signs(f.symbol.label), m.signs("".join(map(str, at)))).text
            return self.entries.setdefault((f.symbol, at), Symbol(label, "variable", label=label))()
        if not f.over:
            args = tuple(self.at(arg, place) for arg in f.args)
            return args[0] if f.function == "group" else Expr.of(replace(f, args=args))
        parts = [self.at(f.args[0], inner) for inner in _places(f.over, place)]
        if f.function == "quad_form":
            i, j = f.over
            both = [
                (self.at(f.args[1], p) * x * self.at(f.args[0], {**p, i: p[j]}))
                for p, x in zip(_places(f.over, place), parts, strict=True)
            ]
            return add(both)
        if (f.function, f.option) == ("norm", 2):
            return call(
                "power",
                add(call("power", x, option=Fraction(2)) for x in parts),
                option=Fraction(1, 2),
            )
        if f.function == "max":
            return call("maximum", *parts)
        raise Unsupported("it has no short form entry by entry")
