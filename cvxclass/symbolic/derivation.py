"""The way from a primal to its dual, written out in steps."""

from collections.abc import Callable
from contextlib import suppress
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
from cvxclass.symbolic.markup import Row, Sheet
from cvxclass.symbolic.notation import Printer
from cvxclass.symbolic.observing import Observed, in_general
from cvxclass.symbolic.problem import Problem
from cvxclass.symbolic.source import Untraced, source
from cvxclass.symbolic.tree import Expr, Symbol, Unsupported, call

NEEDS_DATA = "It can be stated only on real data: print(formulation.derivation(X, y))."
Blocks = list[str | list[Row]]
#: The rows of one step, from the ``Duality``, or from the ``Observed`` problem if it has none.
Step = Callable[[Printer, Any], list[Row]]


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
    if not observed.kernel:
        problem = replace(problem, objective=on_gram(problem.objective, None))
    named = [(d.relation(show, c), d.by_name(c)) for c in problem.constraints]
    rows = d.rows_of(show, problem, named) + d.where(show, problem.parts, set())
    return Sheet(heading, rows + _sizes(observed))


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
            if not any(k in ("boolean", "integer") for _, k in self._observed.problem.declared):
                self._reason += " dual() solves the dual of its conic form."
        self.closed = self._derived is not None

    @cached_property
    def blocks(self) -> Blocks:  # type: ignore[override]
        show, done, found = _printer(self._observed), set[Symbol](), self._derived
        blocks: Blocks = [repr(self._formulation), self._rows(_primal, show, done)]
        steps: dict[str, Step] = {"Price each constraint.": _lagrangian}
        if found is not None:
            best = "minimise" if found.primal.sense > 0 else "maximise"
            if found.separated.auxiliary or found.separated.blocks:
                steps = {"Give each function a variable as its argument.": _separated} | steps
            steps[f"Collect the terms in each variable, and {best} over it."] = _minima
            if found.eliminations:
                steps["Eliminate multipliers."] = _eliminations
            steps["What remains is the dual."] = _dual
            steps["Its solution gives the primal's."] = _recovery
            steps["Together they meet the KKT conditions."] = system
        for k, (title, step) in enumerate(steps.items(), 1):
            blocks += [f"{k}. {title}", self._rows(step, show, done)]
        blocks += [_assumptions(found) if found else self._reason, self.kernel_trick]
        return [block for block in blocks if block]

    def _rows(self, step: Step, show: Printer, done: set[Symbol]) -> list[Row]:
        """A step, and the meaning of each symbol that it is the first to show."""
        found = self._derived
        rows = step(show, found or self._observed)
        return rows + d.where(show, found.dual.parts if found and step is _dual else [], done)

    def _part(self, step: Step) -> Sheet:
        show = _printer(self._observed)
        if self.closed or step in (_primal, _lagrangian):
            return Sheet(self._rows(step, show, set()))
        return Sheet(self._rows(_lagrangian, show, set()), self._reason)

    primal = property(lambda self: self._part(_primal))
    lagrangian = property(lambda self: self._part(_lagrangian))
    conditions = property(lambda self: self._part(system))
    recovery = property(lambda self: self._part(_recovery))
    dual = property(lambda self: self._part(_dual))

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
            raise ValueError(self._reason)

        def written(numpy: bool) -> str:
            observed = in_general(self._formulation, self._data, weighted=True, numpy=numpy)
            if len(observed.reader.data) == 1:
                raise ValueError("This statement runs only on these rows, so it has no source.")
            return source(self._formulation, derive(observed))

        with suppress(Untraced):
            return written(numpy=False)
        return written(numpy=True)


def _assumptions(found: Duality) -> str:
    show, signs = _printer(found.observed), found.signs
    facts = [f"{show(expr).text} {relation} 0" for expr, relation in signs.assumed.values()]
    facts += [words for words, *_ in signs.premises]
    return f"This assumes that {', '.join(dict.fromkeys(facts))}." if facts else ""


def _priced(show: Printer, problem: Problem) -> list[Row]:
    constraints = [(d.relation(show, c), d.by_symbol(show, c)) for c in problem.constraints]
    return d.rows_of(show, problem, constraints)


def _primal(show: Printer, found: Duality | Observed) -> list[Row]:
    if isinstance(found, Observed):
        return _priced(show, found.problem) + _sizes(found)
    return _priced(show, found.primal) + _sizes(found.observed)


def _separated(show: Printer, found: Duality) -> list[Row]:
    return _priced(show, found.separated.problem)


def _lagrangian(show: Printer, found: Duality | Observed) -> list[Row]:
    problem = (found if isinstance(found, Observed) else found.separated).problem
    terms = list(problem.objective.terms)
    for c in map(d.oriented, problem.constraints):
        terms += (c.priced * (problem.sense * (-1 if c.relation == "≥" else 1))).terms
    return [(m.signs("L = ") + show(Expr(tuple(terms))),)]


def _minima(show: Printer, found: Duality) -> list[Row]:
    return [_minimum(show, minimum, found.primal.sense) for minimum in found.minima]


def _minimum(show: Printer, found: Minimum, sense: int) -> Row:
    v, g, conjugate = found.variable(*found.at), found.g, found.conjugate
    sign = leading_sign(g)
    dot = any(i.axis.kind != "row" for i in found.at) and any(term.over for term in g.terms)
    product = v * (call("group", g * sign) if dot else g * sign)
    terms = (found.functions - product.sum(found.at) * sign) * sense
    cells = [m.name(found.variable.label) + ":", show(terms)]
    if conjugate is None:
        return [*cells, m.words("finite only if ") + stationarity(show, found)] if g else cells
    ends = [end for end in (conjugate.low, g, conjugate.high) if end is not None]
    limits = [m.join(show.formulas(*ends), " ≤ ")] if len(ends) > 1 else []
    if conjugate.limit:
        lhs, relation, rhs = conjugate.limit
        limits.append(d.equation(show, lhs, rhs, relation))
    if limits:
        cells.append(m.words("finite only if ") + m.join(limits))
    if conjugate.gradient and conjugate.smooth:
        best = m.words("least at " if sense > 0 else "greatest at ")
        cells.append(best + d.equation(show, v, conjugate.gradient))
    if value := -conjugate.value.sum(conjugate.indices) * sense:
        cells.append(m.words("giving ") + show(value))
    return cells


def _eliminations(show: Printer, found: Duality) -> list[Row]:
    return [(d.equation(show, u, value), m.words(why)) for u, value, why in found.eliminations]


def _dual(show: Printer, found: Duality) -> list[Row]:
    dual = found.dual
    if obstacle(found.observed.problem) is None and not found.observed.kernel:
        dual = replace(dual, objective=on_gram(dual.objective, None))
    return d.rows_of(show, dual, d.listed(show, dual.constraints))


def _recovery(show: Printer, found: Duality) -> list[Row]:
    shown = {s: f for s, f in found.formulas.items() if s in found.primal.shapes or s.definition}
    rows: list[Row] = [(d.equation(show, s(*at), value),) for s, (at, value) in shown.items()]
    used = {s for _, value in shown.values() for s in value.symbols}
    for c in found.dual.constraints:
        if c.multiplier.role == "variable" or c.multiplier in used:
            entry = show(c.multiplier(*c.indices))
            rows.append((entry + m.words(" is the multiplier of ") + d.relation(show, c),))
    return rows
