"""A program with its numbers: written out if it is small, and otherwise summarised."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache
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


def _read(program: Program, data: Data) -> tuple[Reader, Problem]:
    reader = Reader(Names([*program.variables, *program.constraints]), [data], True)
    return reader, reader.problem([program])


def quoted(program: Program, data: Data, expression: object) -> str:
    """One term of a program, for an error message."""
    try:
        reader, _ = _read(program, data)
        return Printer()(reader.read([expression], reader.indices([expression]))).text
    except Unsupported:
        return str(expression)[:200]


def written_out(program: Program, data: Data, heading: str) -> Sheet:
    groups = {"variables": program.variables, "constraints": program.constraints}
    counts = [sum(part.size for part in group.values()) for group in groups.values()]
    if max(data.n, *counts) <= MAX_ENTRIES:
        with suppress(Unsupported):
            return Sheet(heading, _rows(_read(program, data)[1]))
    rows = []
    for title, group in groups.items():
        sizes = [f"{k} ({' × '.join(map(str, part.shape)) or 1})" for k, part in group.items()]
        rows.append((m.words(title), m.words(", ".join(sizes))))
    return Sheet(heading, rows)


def _places(indices: Indices, outer: Place) -> list[Place]:
    ranges = [range(index.axis.sizes[0]) for index in indices]
    return [{**outer, **dict(zip(indices, at, strict=True))} for at in product(*ranges)]


def _rows(problem: Problem) -> list[m.Row]:
    @cache
    def scalar(symbol: Symbol, *at: int) -> Expr:
        label = m.lowered(m.signs(symbol.label), "".join(str(k + 1) for k in at)).text
        return Symbol(label, "variable", label=label)()

    def unrolled(expr: Expr, outer: Place) -> Expr:
        """The expression at one place, with each sum written out and each constant a number."""
        parts = [
            math.prod((power(f, p, place) for f, p in t.factors), start=Expr.of(t.coefficient))
            for t in expr.terms
            for place in _places(t.over, outer)
        ]
        return expand(add(parts), constants=True)

    def power(f: Factor, p: Fraction, place: Place) -> Expr:
        if not f.constant:
            return factor(f, place) ** p
        if isinstance(f, Entry) and f.symbol.order:
            raise Unsupported("it reshapes a vector")
        array = np.asarray(dense(evaluate(Expr.of(f), f.free)))
        return Expr.of(rational(float(array[tuple(place[i] for i in f.free)]) ** float(p)))

    def factor(f: Factor, place: Place) -> Expr:
        if isinstance(f, Entry):
            return scalar(f.symbol, *(place[index] for index in f.indices))
        if not f.over:
            args = tuple(unrolled(arg, place) for arg in f.args)
            return args[0] if f.function == "group" else Expr.of(replace(f, args=args))
        x = f.args[0]
        if f.function == "quad_form":
            return unrolled((f.args[1] * x * x.reindex(f.over[:1], f.over[1:])).sum(f.over), place)
        parts = [unrolled(x, inner) for inner in _places(f.over, place)]
        if (f.function, f.option) == ("norm", 2):
            squares = add(call("power", part, option=Fraction(2)) for part in parts)
            return call("power", squares, option=Fraction(1, 2))
        if f.function == "max":
            return call("maximum", *parts)
        raise Unsupported("it has no short form entry by entry")

    show, lines = Printer(), []
    for c in map(display.oriented, problem.constraints):
        if c.relation not in "≤≥=":
            raise Unsupported("it has a cone")
        for place in _places(c.indices, {}):
            sides = [show(unrolled(side, place)) for side in (c.lhs, c.rhs)]
            multiplier = show(unrolled(c.multiplier(*c.indices), place))
            lines.append((m.join(sides, f" {c.relation} "), m.bracket(multiplier, "[]")))
    return display.rows_of(show, replace(problem, objective=unrolled(problem.objective, {})), lines)
