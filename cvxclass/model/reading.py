"""A program as it was written: a linear objective, plus functions of affine expressions."""

from dataclasses import dataclass, field
from typing import Any

from cvxclass.model.affine import Affine, Source
from cvxclass.model.functions import Function


class Unreadable(Exception):
    """Why a statement is no composite problem, in words that can follow "because"."""


@dataclass(frozen=True, eq=False)
class Summand(Source):
    """g(argument), where a g of None is not in the table. As a source, it is its multipliers."""

    function: Any
    argument: Affine


def summand(name: str, function: Function | None, argument: Affine) -> Summand:
    return Summand(len(argument), name, function, argument.trimmed())


@dataclass(eq=False)
class Reading:
    """The program minimises ``sign`` times its objective, which is ``linear`` + Σ ``summands``.

    A piecewise linear atom or a norm has become an auxiliary variable with constraints, so that
    ``cp.pos`` and a slack variable read alike.
    """

    sign: int
    linear: Affine
    summands: list[Summand] = field(default_factory=list)
    variables: dict[str, Source] = field(default_factory=dict)
    shapes: dict[Source, tuple[int, ...]] = field(default_factory=dict)
    #: Each auxiliary variable's sign and the atom whose value, times that, it takes.
    auxiliaries: dict[Source, tuple[int, Any]] = field(default_factory=dict)
    #: By name, each constraint's multiplier, and its lhs − rhs or the entries of its cones.
    multipliers: dict[str, Affine] = field(default_factory=dict)
    residuals: dict[str, Affine] = field(default_factory=dict)
    #: The expressions that were multiplied by y, which is how a margin is written.
    signed: list[Affine] = field(default_factory=list)
    #: The CVXPY parameter that stands for X, if X is only a symbol.
    symbol: Any = None
    #: The first term that is not in the table, if any.
    obstacle: str | None = None

    def expressions(self) -> list[Affine]:
        return [self.linear, *(term.argument for term in self.summands)]

    def sources(self) -> list[Source]:
        """Every source in use, once."""
        return list(dict.fromkeys(s for e in self.expressions() for s in e.sources()))
