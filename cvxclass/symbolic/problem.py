"""An optimization problem as trees, and the names of its symbols."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from cvxclass.symbolic.tree import Axis, Expr, Indices, Role, Symbol

_LETTERS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
#: The Greek letters by their names in LaTeX, which has none for omicron.
GREEK = {name: chr(0x3B1 + k) for k, name in enumerate(_LETTERS.split()) if name != "omicron"}
_SHORT = {"lam": "λ", "lambda_": "λ", "lmbda": "λ", "eps": "ε"}
_RESERVED = {"cp", "np", "cc", "self", "data", "values", "sum", "range", "len", "column", "found"}


class Names:
    """Makes symbols, so that no two share a name, in the program, in print or in Python."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        #: The user's own names, which no symbol made here may take.
        self.reserved = set(reserved)
        self.symbols: list[Symbol] = []

    def given(self, name: str, role: Role, axes: tuple[Axis, ...] = (), **more: Any) -> Symbol:
        """A symbol with the user's name."""
        labels = {s.label for s in self.symbols}
        identifiers = {s.identifier for s in self.symbols} | _RESERVED
        label = more.pop("label", None) or _label(name)
        identifier = name if name.isascii() and name.isidentifier() else "v"
        while label in labels:
            label = name if label != name and name not in labels else label + "_"
        while identifier in identifiers or keyword.iskeyword(identifier):
            identifier += "_"
        self.symbols.append(Symbol(name, role, axes, label, identifier, **more))
        return self.symbols[-1]

    def new(self, wishes: str, role: Role, axes: tuple[Axis, ...] = (), **more: Any) -> Symbol:
        """A symbol with the first free name among the wishes, or else with a number."""
        taken = self.reserved | {s.name for s in self.symbols}
        taken |= {_label(name) for name in self.reserved} | {s.label for s in self.symbols}
        names = wishes.split()
        numbered = (f"{names[0]}{k}" for k in count(2))
        name = next(n for group in (names, numbered) for n in group if not {n, _label(n)} & taken)
        return self.given(name, role, axes, **more)

    def copy(self) -> "Names":
        names = Names(self.reserved)
        names.symbols = list(self.symbols)
        return names


def _label(name: str) -> str:
    """alpha is α, w2 is w₂ and N_pos is N₊. Anything else stays a word."""
    letters = GREEK | _SHORT
    found = re.fullmatch(r"([A-Za-z]+)_?(\d*|pos|neg|plus|minus)", name, re.ASCII)
    if name in letters or not found or not (len(found[1]) == 1 or found[1] in letters):
        return letters.get(name, name)
    signs = {"pos": "₊", "plus": "₊", "neg": "₋", "minus": "₋"}
    mark = signs.get(found[2]) or "".join(chr(0x2080 + unicodedata.digit(c)) for c in found[2])
    return letters.get(found[1], found[1]) + mark


@dataclass
class Constraint:
    """lhs ≤ rhs, lhs = rhs or lhs ⪰ rhs at every value of the indices. "∈" holds a named cone."""

    multiplier: Symbol
    lhs: Expr
    relation: str
    rhs: Expr
    indices: Indices
    #: False for what a variable was declared to be, which has no multiplier in the program.
    named: bool = True
    #: For "∈", the finite set that lhs is in, if it is one.
    members: tuple[float, ...] = ()

    @property
    def body(self) -> Expr:
        return self.lhs - self.rhs

    @property
    def priced(self) -> Expr:
        """Its term in the Lagrangian."""
        return (self.multiplier(*self.indices) * self.body).sum(self.indices)


@dataclass
class Problem:
    #: 1 to minimise and -1 to maximise.
    sense: int
    objective: Expr
    constraints: list[Constraint]
    variables: list[Symbol]
    names: Names
    #: Attributes of variables that are not bounds, such as "boolean".
    declared: list[tuple[Symbol, str]] = field(default_factory=list)
    #: The shape in CVXPY of each variable and multiplier.
    shapes: dict[Symbol, tuple[int, ...]] = field(default_factory=dict)

    @property
    def unknowns(self) -> list[Symbol]:
        return [*self.variables, *(c.multiplier for c in self.constraints)]

    @property
    def parts(self) -> list[Expr]:
        return [self.objective, *(side for c in self.constraints for side in (c.lhs, c.rhs))]

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset().union(*(part.symbols for part in self.parts))


def closure(symbols: Iterable[Symbol]) -> list[Symbol]:
    """These symbols and all that they are computed from, each after those that it uses."""
    found, waiting = set(), list(symbols)
    while waiting:
        if (symbol := waiting.pop()) not in found:
            found.add(symbol)
            waiting += symbol.uses
    return sorted(found, key=lambda symbol: symbol.serial)
