"""The way from a primal to its dual, written out in steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from cvxclass.core.data import Data
from cvxclass.symbolic import display as d
from cvxclass.symbolic import markup as m
from cvxclass.symbolic.algebra import leading_sign
from cvxclass.symbolic.conditions import stationarity, system
from cvxclass.symbolic.duality import Duality, derive
from cvxclass.symbolic.kernel_trick import obstacle, on_gram
from cvxclass.symbolic.lagrangian import Minimum
from cvxclass.symbolic.markup import Math, Row, Sheet
from cvxclass.symbolic.notation import Printer
from cvxclass.symbolic.observing import Observed, in_general
from cvxclass.symbolic.problem import Problem
from cvxclass.symbolic.source import source
from cvxclass.symbolic.tree import Expr, Symbol, Unsupported, call

NEEDS_DATA = "It can be stated only on real data: print(formulation.derivation(X, y))."
Blocks = list[str | list[Row]]


def _printer(observed: Observed) -> Printer:
    return Printer(observed.problem.names.symbols, observed.kernel)


def _sizes(observed: Observed) -> list[Row]:
    """A note, if the statement ran on only one number of features or of classes."""
    notes = []
    for kind, plural in (("feature", "features"), ("class", "classes")):
        sizes = observed.reader.sizes(kind)
        if len(set(sizes)) == 1 < len(sizes) and (kind == "feature" or sizes[0] > 2):
            notes.append((m.words(f"{sizes[0]} {plural}"),))
    return d.headed("with", notes)


def is_closed(formulation: Any) -> bool | None:
    """Whether it has a dual in closed form, or None if only real data can tell."""
    try:
        return Derivation(formulation).closed
    except ValueError:
        return None


def dual_statement(formulation: Any, heading: str, conic: bool) -> Sheet:
    """The dual of a formulation, under a heading."""
    try:
        derivation = Derivation(formulation)
    except ValueError:
        return Sheet(heading, NEEDS_DATA)
    if conic and derivation.closed:
        return Sheet(heading, "The dual of the conic form of:", *derivation.primal.blocks)
    return Sheet(heading, *derivation.dual.blocks)


def statement(formulation: Any, heading: str) -> Sheet:
    """The problem as it was stated."""
    try:
        observed = in_general(formulation)
    except ValueError:
        return Sheet(heading, NEEDS_DATA)
    show, problem = _printer(observed), observed.problem
    problem = replace(
        problem,
        objective=on_gram(problem.objective, None) if not observed.kernel else problem.objective,
    )
    rows = d.rows_of(
        show, problem, [(d.relation(show, c), d.by_name(c)) for c in problem.constraints]
    )
    return Sheet(heading, rows + d.where(show, problem.parts, set()) + _sizes(observed))


class Derivation(Sheet):
    """From a primal to its dual. The whole and each part have ``str()`` and ``latex()``.

    Attributes
    ----------
    primal, lagrangian, dual
        The problem, its Lagrangian, and the dual that minimising that leaves.
    conditions
        The KKT system.
    recovery
        The primal variables, from the dual's variables and multipliers.
    closed
        False if some term has no known conjugate. The text then names it.
    """

    def __init__(self, formulation: Any, data: Data | None = None) -> None:
        self._formulation, self._data = formulation, data
        weighted = data is not None and bool((data.weight != 1).any())
        self._observed = in_general(formulation, data, weighted)
        try:
            self._derived: Duality | None = derive(self._observed)
        except Unsupported as error:
            term = f" {_printer(self._observed)(error.term).text}" if error.term else ""
            self._derived, self._reason = None, f"No dual in closed form was found: {error}{term}."
        self.closed = self._derived is not None

    @cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        show, done, found = _printer(self._observed), set[Symbol](), self._derived
        blocks: Blocks = [repr(self._formulation), self._explained(self._primal, show, done)]
        steps = [("Price each constraint.", self._lagrangian)]
        if found is not None:
            best = "minimise" if found.primal.sense > 0 else "maximise"
            if found.separated.auxiliary or found.separated.blocks:
                steps.insert(0, ("Give each function a variable as its argument.", self._separated))
            steps.append((f"Collect the terms in each variable, and {best} over it.", self._minima))
            steps += [("Eliminate multipliers.", self._eliminations)] * bool(found.eliminations)
            steps.append(("What remains is the dual.", self._dual))
            steps.append(("Its solution gives the primal's.", self._recovery))
            steps.append(("Together they meet the KKT conditions.", self._conditions))
        for k, (title, rows) in enumerate(steps, 1):
            blocks += [f"{k}. {title}", self._explained(rows, show, done)]
        return [
            *filter(
                None,
                [*blocks, self._assumptions() if found else self._fallback(), self.kernel_trick],
            )
        ]

    def _explained(
        self, rows: Callable[[Printer], list[Row]], show: Printer, done: set[Symbol]
    ) -> list[Row]:
        shown = rows(show)
        parts = self._derived.dual.parts if self._derived and rows == self._dual else []
        return shown + d.where(show, parts, done)

    def _part(self, rows: Callable[[Printer], list[Row]]) -> Sheet:
        if not self.closed and rows not in (self._primal, self._lagrangian):
            return Sheet(
                self._explained(self._lagrangian, _printer(self._observed), set()), self._fallback()
            )
        return Sheet(self._explained(rows, _printer(self._observed), set()))

    primal = property(lambda self: self._part(self._primal))
    lagrangian = property(lambda self: self._part(self._lagrangian))
    conditions = property(lambda self: self._part(self._conditions))
    recovery = property(lambda self: self._part(self._recovery))
    dual = property(lambda self: self._part(self._dual))

    @property
    def kernel_trick(self) -> str:
        """Whether the kernel trick applies, and why."""
        problem = self._observed.problem
        if not any(symbol.role == "data" for symbol in problem.names.symbols):
            return ""
        if (term := obstacle(problem)) is not None:
            return (
                f"The kernel trick does not apply: {_printer(self._observed)(term).text} depends "
                "on the coordinates of the features, not only on inner products."
            )
        return "The dual needs only the rows' inner products, so any kernel may replace them."

    def source(self) -> str:
        """Python source of a ``Formulation`` that states the dual, with weights, to run or edit."""
        if not self.closed:
            raise ValueError(self._fallback())
        observed = in_general(self._formulation, self._data, weighted=True)
        if len(observed.reader.data) == 1:
            raise ValueError(
                "This statement runs only on these very rows, so it has no general source."
            )
        return source(self._formulation, derive(observed))

    def _fallback(self) -> str:
        integer = any(kind in ("boolean", "integer") for _, kind in self._observed.problem.declared)
        return self._reason + " dual() solves the dual of its conic form." * (not integer)

    def _assumptions(self) -> str:
        assert self._derived
        show, signs = _printer(self._observed), self._derived.signs
        facts = [f"{show(expr).text} {relation} 0" for expr, relation in signs.assumed.values()]
        facts += [words for words, *_ in signs.premises]
        return f"This assumes that {', '.join(dict.fromkeys(facts))}." if facts else ""

    def _priced(self, show: Printer, problem: Problem) -> list[Row]:
        constraints = [(d.relation(show, c), d.by_symbol(show, c)) for c in problem.constraints]
        return d.rows_of(show, problem, constraints)

    def _primal(self, show: Printer) -> list[Row]:
        problem = self._derived.primal if self._derived else self._observed.problem
        return self._priced(show, problem) + _sizes(self._observed)

    def _separated(self, show: Printer) -> list[Row]:
        assert self._derived
        return self._priced(show, self._derived.separated.problem)

    def _lagrangian(self, show: Printer) -> list[Row]:
        problem = self._derived.separated.problem if self._derived else self._observed.problem
        terms = list(problem.objective.terms)
        for c in map(d.oriented, problem.constraints):
            terms += (c.priced * (problem.sense * (-1 if c.relation == "≥" else 1))).terms
        return [(m.signs("L = ") + show(Expr(tuple(terms))),)]

    def _minima(self, show: Printer) -> list[Row]:
        assert self._derived
        return [
            self._minimum(show, minimum, self._derived.primal.sense)
            for minimum in self._derived.minima
        ]

    def _minimum(self, show: Printer, found: Minimum, sense: int) -> Row:
        v, g, conjugate = found.variable(*found.at), found.g, found.conjugate
        sign = leading_sign(g)
        vectors = [i for i in found.at if i.axis.kind != "row"]
        product = (
            v * call("group", g * sign)
            if vectors and any(t.over for t in g.terms)
            else v * (g * sign)
        )
        terms = (found.functions - product.sum(found.at) * sign) * sense
        cells = [m.name(found.variable.label) + ":", show(terms)]
        if conjugate is None:
            return [*cells, m.words("finite only if ") + stationarity(show, found)] if g else cells
        notes = (
            [m.words("finite only if ") + m.join(limits)]
            if (limits := self._limits(show, found))
            else []
        )
        if conjugate.gradient:
            best = m.words("least at " if sense > 0 else "greatest at ")
            notes += [best + d.equation(show, v, conjugate.gradient)] * conjugate.smooth
        value = -conjugate.value.sum(conjugate.indices) * sense
        return [*cells, *notes, *([m.words("giving ") + show(value)] if value else [])]

    def _limits(self, show: Printer, found: Minimum) -> list[Math]:
        conjugate = found.conjugate
        assert conjugate
        ends = [end for end in (conjugate.low, found.g, conjugate.high) if end is not None]
        limits = [m.join(show.formulas(*ends), " ≤ ")] * (len(ends) > 1)
        return limits + [d.equation(show, lhs, rhs, sign) for lhs, sign, rhs in conjugate.limits]

    def _eliminations(self, show: Printer) -> list[Row]:
        assert self._derived
        steps = self._derived.eliminations
        return [(d.equation(show, s.variable(*s.at), s.value), m.words(s.reason)) for s in steps]

    def _dual(self, show: Printer) -> list[Row]:
        assert self._derived
        dual = self._derived.dual
        if obstacle(self._observed.problem) is None and not self._observed.kernel:
            dual = replace(dual, objective=on_gram(dual.objective, None))
        return d.rows_of(show, dual, d.listed(show, dual.constraints))

    def _recovery(self, show: Printer) -> list[Row]:
        assert self._derived
        found = self._derived
        formulas = {
            s: f for s, f in found.formulas.items() if s in found.primal.shapes or s.definition
        }
        rows: list[Row] = [
            (d.equation(show, s(*at), value),) for s, (at, value) in formulas.items()
        ]
        used = {s for _, value in formulas.values() for s in value.symbols}
        for c in found.dual.constraints:
            if c.multiplier.role == "variable" or c.multiplier in used:
                entry = show(c.multiplier(*c.indices))
                rows.append((entry + m.words(" is the multiplier of ") + d.relation(show, c),))
        return rows

    def _conditions(self, show: Printer) -> list[Row]:
        assert self._derived
        return system(show, self._derived)
