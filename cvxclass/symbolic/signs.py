"""The signs of expressions, and a record of what was assumed in order to know them."""

from collections.abc import Iterable

import numpy as np

from cvxclass.symbolic.algebra import clipped, rewrite
from cvxclass.symbolic.code import evaluate
from cvxclass.symbolic.tree import Entry, Expr, Factor, Symbol, Term, is_call

#: Functions that are never negative, in a way that CVXPY sees too.
NONNEGATIVE = ("abs", "norm", "normNuc", "sigma_max", "power", "exp", "indicator", "quad_over_lin")


class Signs:
    """A sign is 1 for ≥ 0, −1 for ≤ 0, 0 for zero, and None if it is unknown or mixed."""

    def __init__(self) -> None:
        #: Multipliers that are constrained to be at least 0.
        self.nonnegative: set[Symbol] = set()
        #: Each constant whose sign came from its value, and its relation to 0.
        self.assumed: dict[str, tuple[Expr, str]] = {}
        #: Other assumptions: words, Python that tests them, and the symbols that it needs.
        self.premises: list[tuple[str, str, Iterable[Symbol]]] = []

    def of(self, expr: Expr) -> int | None:
        """The sign that all terms share."""
        before = dict(self.assumed)
        found = {self._term(term) for term in expr.terms} - {0}
        if len(found) > 1 or None in found:
            self.assumed = before
            return None
        return found.pop() if found else 0

    def definite(self, expr: Expr) -> int | None:
        """The same, but a constant whose terms differ in sign is evaluated."""
        sign = self.of(expr)
        return self._evaluated(expr) if sign is None and expr.constant else sign

    def nonzero(self, expr: Expr) -> bool:
        """Whether a constant can be divided by."""
        for term in expr.terms:
            self.of(Expr.of(term))  # Records the assumption.
        return bool(expr.constant and np.all(evaluate(expr, expr.free) != 0))

    def simplified(self, expr: Expr) -> Expr:
        """Without any |x| or max(x, 0) that is just x."""

        def rule(factor: Factor) -> Expr | None:
            x = factor.args[0] if is_call(factor, "abs") else clipped(factor)
            return self.simplified(x) if x and not factor.constant and self.of(x) == 1 else None

        return rewrite(expr, rule)

    def _term(self, term: Term) -> int | None:
        signs = [1 if p % 2 == 0 else self._factor(factor) for factor, p in term.factors]
        if None in signs:
            return None
        return int(np.prod([1 if term.coefficient > 0 else -1, *signs]))  # type: ignore[arg-type]

    def _factor(self, factor: Factor) -> int | None:
        if isinstance(factor, Entry):
            role = factor.symbol.role
            if factor.symbol in self.nonnegative or role in ("size", "weight", "selection"):
                return 1
            if role in ("data", "label"):
                return None
        elif factor.function == "group":
            return self.definite(factor.args[0])
        elif factor.function in NONNEGATIVE or (
            factor.function == "maximum" and any(self.of(arg) in (0, 1) for arg in factor.args)
        ):
            return 1
        return self._evaluated(Expr.of(factor)) if factor.constant else None

    def _evaluated(self, expr: Expr) -> int | None:
        if any(symbol.role == "data" for symbol in expr.symbols):
            return None
        values = np.asarray(evaluate(expr, expr.free))
        low, high = values.min(), values.max()
        cases = [(low > 0, ">", 1), (high < 0, "<", -1), (low == high, "=", 0)]
        for holds, relation, sign in [*cases, (low >= 0, "≥", 1), (high <= 0, "≤", -1)]:
            if holds:
                self.assumed[expr.outline] = expr, relation
                return sign
        return None
