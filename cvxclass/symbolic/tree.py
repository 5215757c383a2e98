"""The expression tree: sums of products in index notation, such as Σᵢ αᵢ yᵢ xᵢⱼ.

An ``Expr`` is a sum of ``Term``s. A term is a rational number times powers of factors, summed over
its bound indices. A factor is an ``Entry`` of an array or a ``Call`` of a function. Transposes,
broadcasting and adjoints then need no rules of their own.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, TypeGuard

import numpy as np

Role = Literal[
    "variable", "multiplier", "parameter", "size", "weight", "label", "data", "constant",
    "selection",
]  # fmt: skip
_serial = itertools.count()


class Unsupported(Exception):
    """The statement has a part that these rules do not cover. ``term`` is that part, if known."""

    def __init__(self, reason: str, term: "Expr | None" = None) -> None:
        super().__init__(reason)
        self.term = term


@dataclass(eq=False)
class Axis:
    """What an index runs over."""

    kind: Literal["row", "feature", "class", "other"]
    #: Its size in each run of ``state``, and the formula for that.
    sizes: tuple[int, ...]
    length: Callable[[], "Expr"]


@dataclass(frozen=True, eq=False)
class Index:
    axis: Axis
    serial: int = field(default_factory=lambda: next(_serial))


Indices = tuple[Index, ...]


@dataclass(eq=False)
class Symbol:
    """A named array. Axes of length 1 are left out."""

    name: str
    role: Role
    axes: tuple[Axis, ...] = ()
    #: Its name in print and in Python; each is unique in the problem.
    label: str = ""
    identifier: str = ""
    value: Any = None
    #: Python that computes a constant from the symbols in ``uses``. None if its origin is unknown.
    code: str | None = None
    uses: tuple["Symbol", ...] = ()
    #: What it stands for: a formula in the given indices, or else words.
    definition: "tuple[Indices, Expr] | None" = None
    meaning: str = ""
    #: A selection S has a single 1 along its last axis, so that S v is v[key], or v reshaped in
    #: the given order. ``mask`` gives the sums of its columns.
    key: str | None = None
    order: str | None = None
    mask: Callable[[Index], "Expr"] | None = None
    serial: int = field(default_factory=lambda: next(_serial))

    @property
    def constant(self) -> bool:
        return self.role not in ("variable", "multiplier")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.sizes[0] for axis in self.axes)

    def indices(self) -> Indices:
        """A new index for each axis."""
        return tuple(map(Index, self.axes))

    def __call__(self, *indices: Index) -> "Expr":
        return Expr.of(Entry(self, indices))


class _Node:
    free: Indices
    symbols: frozenset[Symbol]

    @cached_property
    def constant(self) -> bool:
        return all(symbol.constant for symbol in self.symbols)

    def spelled(self, bound: Mapping[Index, str] | None) -> str:
        """A string that is equal only for equal nodes. With None, it leaves the indices out."""
        raise NotImplementedError

    @cached_property
    def key(self) -> str:
        return self.spelled({})

    @cached_property
    def outline(self) -> str:
        return self.spelled(None)


def _spell(indices: Indices, bound: Mapping[Index, str] | None) -> str:
    return "" if bound is None else ",".join(bound.get(i) or str(i.serial) for i in indices)


def _bind(bound: Mapping[Index, str] | None, over: Iterable[Index]) -> Mapping[Index, str] | None:
    if bound is None:
        return None
    return {**bound, **{i: f"#{len(bound) + k}:{i.axis.sizes[0]}" for k, i in enumerate(over)}}


def _free(nodes: Iterable[_Node], over: Indices = ()) -> Indices:
    return tuple(dict.fromkeys(i for node in nodes for i in node.free if i not in over))


@dataclass(eq=False)
class Entry(_Node):
    symbol: Symbol
    indices: Indices

    def __post_init__(self) -> None:
        self.free, self.symbols = self.indices, frozenset([self.symbol])

    def spelled(self, bound: Mapping[Index, str] | None) -> str:
        return f"s{self.symbol.serial}[{_spell(self.indices, bound)}]"

    def rename(self, new: Mapping[Index, Index]) -> "Entry":
        return Entry(self.symbol, tuple(new.get(i, i) for i in self.indices))


@dataclass(eq=False)
class Call(_Node):
    """A function of its arguments, entry by entry, or along the indices ``over`` as a norm is.

    The function "group" is a pair of brackets. ``out`` indexes the result of an unknown atom.
    """

    function: str
    args: tuple["Expr", ...]
    over: Indices = ()
    option: Any = None
    out: Indices = ()

    def __post_init__(self) -> None:
        self.free = _free(self.args, self.over) + self.out
        self.symbols = frozenset().union(*(arg.symbols for arg in self.args))

    def spelled(self, bound: Mapping[Index, str] | None) -> str:
        inner = _bind(bound, self.over)
        args = ";".join(arg.spelled(inner) for arg in self.args)
        return f"{self.function}:{self.option}:{len(self.over)}({args})[{_spell(self.out, bound)}]"

    def rename(self, new: Mapping[Index, Index]) -> "Call":
        # Bound indices are always renewed, so that none can capture a free one.
        inner = {**new, **{i: Index(i.axis) for i in self.over}}
        args, over = tuple(a.rename(inner) for a in self.args), tuple(inner[i] for i in self.over)
        return replace(self, args=args, over=over, out=tuple(new.get(i, i) for i in self.out))


Factor = Entry | Call
Powers = tuple[tuple[Factor, Fraction], ...]


@dataclass(eq=False)
class Term(_Node):
    coefficient: Fraction
    factors: Powers = ()
    over: Indices = ()

    def __post_init__(self) -> None:
        self.free = _free((factor for factor, _ in self.factors), self.over)
        self.symbols = frozenset().union(*(factor.symbols for factor, _ in self.factors))

    def spelled(self, bound: Mapping[Index, str] | None) -> str:
        """Without the coefficient, so that like terms have one key."""
        factors = sorted(self.factors, key=lambda pair: pair[0].outline)
        inner = _bind(bound, (i for i in _free(f for f, _ in factors) if i in self.over))
        return "*".join(sorted(f"{factor.spelled(inner)}^{p}" for factor, p in factors))

    def rename(self, new: Mapping[Index, Index]) -> "Term":
        inner = {**new, **{i: Index(i.axis) for i in self.over}}
        factors = tuple((factor.rename(inner), p) for factor, p in self.factors)
        return Term(self.coefficient, factors, tuple(inner[i] for i in self.over))

    def holding(self, index: Index) -> Powers:
        """The factors that depend on the index."""
        return tuple(pair for pair in self.factors if index in pair[0].free)


@dataclass(eq=False)
class Expr(_Node):
    """A sum. Arithmetic keeps brackets: a product with a sum is not multiplied out."""

    terms: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        self.free = _free(self.terms)
        self.symbols = frozenset().union(*(term.symbols for term in self.terms))

    @staticmethod
    def of(value: "Expr | Term | Factor | Fraction | int") -> "Expr":
        if isinstance(value, Expr):
            return value
        if isinstance(value, Entry | Call):
            value = Term(Fraction(1), ((value, Fraction(1)),))
        term = value if isinstance(value, Term) else Term(Fraction(value))
        return Expr((term,) if term.coefficient else ())

    @property
    def number(self) -> Fraction | None:
        """Its value, if it is a plain number."""
        if any(term.factors for term in self.terms):
            return None
        return sum((term.coefficient for term in self.terms), Fraction(0))

    @property
    def factor(self) -> Factor | None:
        """The factor that is all of it, if there is one."""
        if len(self.terms) != 1 or (term := self.terms[0]).coefficient != 1 or term.over:
            return None
        return term.factors[0][0] if [p for _, p in term.factors] == [1] else None

    def spelled(self, bound: Mapping[Index, str] | None) -> str:
        return "+".join(sorted(f"{t.coefficient}*{t.spelled(bound)}" for t in self.terms))

    def rename(self, new: Mapping[Index, Index]) -> "Expr":
        return Expr(tuple(term.rename(new) for term in self.terms))

    def reindex(self, old: Iterable[Index], new: Iterable[Index]) -> "Expr":
        return self.rename(dict(zip(old, new, strict=True)))

    def only(self, test: Callable[[Term], object]) -> "Expr":
        """The sum of the terms that pass the test."""
        return Expr(tuple(filter(test, self.terms)))

    def terms_in(self, symbol: Symbol) -> list[Term]:
        return [term for term in self.terms if symbol in term.symbols]

    def bracketed(self) -> Term:
        if len(self.terms) > 1:
            return Expr.of(Call("group", (self,))).terms[0]
        return self.terms[0] if self.terms else Term(Fraction(0))

    def sum(self, over: Iterable[Index]) -> "Expr":
        over = tuple(over)
        return add(product(t.coefficient, t.factors, (*over, *t.over)) for t in self.terms)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, other: "Expr | int") -> "Expr":
        return add([self, Expr.of(other)])

    def __neg__(self) -> "Expr":
        return Expr(tuple(replace(t, coefficient=-t.coefficient) for t in self.terms))

    def __sub__(self, other: "Expr | int") -> "Expr":
        return self + -Expr.of(other)

    def __mul__(self, other: "Expr | Fraction | int") -> "Expr":
        other = Expr.of(other)
        for first, second in ((self, other), (other, self)):
            if first.number in (1, -1):
                return second if first.number == 1 else -second
        a, b = (t.rename({}) if t.over else t for t in (self.bracketed(), other.bracketed()))
        return product(a.coefficient * b.coefficient, a.factors + b.factors, a.over + b.over)

    def __truediv__(self, other: "Expr | Fraction | int") -> "Expr":
        return self * Expr.of(other) ** -1

    def __pow__(self, p: Fraction | int) -> "Expr":
        """A power as plain algebra. The atom, which has a domain, is ``call("power", ...)``."""
        term, p = self.bracketed(), Fraction(p)
        if term.over or not (p.denominator == 1 or _positive(term)):
            return product(Fraction(1), ((Call("group", (self,)), p),))
        factors = tuple((factor, q * p) for factor, q in term.factors)
        if p.denominator == 1:
            return product(term.coefficient**p.numerator, factors)
        root = Fraction(float(term.coefficient) ** float(p)).limit_denominator(1000)
        if p.denominator < 10 and root**p.denominator == term.coefficient**p.numerator:
            return product(root, factors)
        return product(Fraction(1), ((Call("group", (Expr.of(term.coefficient),)), p), *factors))


def _positive(term: Term) -> bool:
    values = [f.symbol.value if isinstance(f, Entry) else None for f, _ in term.factors]
    known = all(isinstance(v, np.ndarray | float | int) and np.all(v > 0) for v in values)
    return term.coefficient > 0 and known


def add(parts: Iterable[Expr | Term]) -> Expr:
    """The sum, with like terms collected."""
    found: dict[str, Term] = {}
    for term in (term for part in parts for term in Expr.of(part).terms):
        like = found.get(term.key)
        total = term.coefficient + like.coefficient if like else None
        found[term.key] = term if total is None else replace(term, coefficient=total)
    return Expr(tuple(term for term in found.values() if term.coefficient))


def product(coefficient: Fraction, factors: Powers, over: Indices = ()) -> Expr:
    """Σ over the indices of the product, with equal factors merged and trivial sums done."""
    merged: dict[str, tuple[Factor, Fraction]] = {}
    for factor, p in factors:
        p += merged[factor.key][1] if factor.key in merged else 0
        is_label = isinstance(factor, Entry) and factor.symbol.role == "label"
        merged[factor.key] = factor, p % 2 if is_label else p
    factors = tuple(pair for pair in merged.values() if pair[1])
    term = Term(coefficient, factors, over)
    for index in over:
        holders = term.holding(index)
        if (total := _trivial_sum(index, holders)) is not None:
            others = tuple(pair for pair in factors if pair not in holders)
            rest = product(coefficient, others) * total
            return rest.sum(i for i in over if i is not index)
    alone = not over and coefficient in (1, -1) and [p for _, p in factors] == [1]
    if alone and is_call(group := factors[0][0], "group"):
        return group.args[0] * coefficient
    return Expr.of(term)


def _trivial_sum(index: Index, holders: Powers) -> Expr | None:
    """Σ 1, or the sum of a selection along one of its axes."""
    if not holders:
        return index.axis.length()
    factor = holders[0][0]
    if len(holders) > 1 or not isinstance(factor, Entry) or factor.symbol.role != "selection":
        return None
    if index is factor.indices[-1]:
        return Expr.of(1)
    return factor.symbol.mask(factor.indices[-1]) if factor.symbol.mask else None


def call(function: str, *args: Expr, over: Indices = (), option: Any = None) -> Expr:
    return Expr.of(Call(function, args, over, option))


def is_call(factor: Factor | None, *functions: str) -> TypeGuard[Call]:
    return isinstance(factor, Call) and factor.function in functions


def rational(value: float) -> Fraction:
    """The simplest fraction that is this float, to rounding."""
    simple = Fraction(value).limit_denominator(1000)
    return simple if math.isclose(simple, value, rel_tol=1e-15) else Fraction(repr(float(value)))


ZERO, ONE = Expr(), Expr.of(1)
