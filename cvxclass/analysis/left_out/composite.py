"""Leave-one-out for any composite, starting from the optimum on all the rows.

The statement is read again without each row, since a mean, a class weight or any constant may
depend on that row. If the old point passes the new problem's certificate, nothing is solved.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from cvxclass.analysis.left_out.refits import Refit
from cvxclass.analysis.left_out.row_sums import NEAR_TIE
from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Data
from cvxclass.engine import native, neighbours
from cvxclass.engine.formulated import Formulated
from cvxclass.engine.sensitivity.conditions import Conditions
from cvxclass.engine.statement import Statement
from cvxclass.model.composite import Candidate, Composite
from cvxclass.solvers import methods
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.fenchel import composite_report
from cvxclass.verify.svm import DEFAULT_TOL


def warm_outcomes(
    form: Formulated, data: Data, options: Options, rows: Indices
) -> list[Refit | None]:
    """Each row's outcome, or None where it could depend on how the problem is solved."""
    data = neighbours.with_gram(data, options.cache_size)
    whole = Statement(form, data)
    if (optimum := neighbours.composite_optimum(whole)) is None:
        return [None] * len(rows)
    problem = whole.recognised.form.composite  # type: ignore[union-attr]
    start = _Start(problem, optimum)
    return [_outcome(form, data, options, start, row) for row in rows]


class _Start:
    """The optimum on all rows, and the row that each of its multipliers belongs to, or −1."""

    def __init__(self, problem: Composite, optimum: Candidate) -> None:
        self.problem, self.optimum, self.owners = problem, optimum, []
        self.coefficients = problem.coefficients(optimum.multipliers)
        self.size = float(np.abs(problem.scores(optimum.z)).max(initial=0))
        for term in problem.terms:
            first = np.full(len(term.offset), len(problem.space))
            last = np.full(len(term.offset), -1)
            if term.scores is not None:
                entries, places = term.scores.nonzero()
                np.minimum.at(first, entries, places // problem.columns)
                np.maximum.at(last, entries, places // problem.columns)
            self.owners.append(np.where(first == last, last, -1))

    def without(self, row: int, smaller: Composite) -> Candidate | None:
        """The same point for the problem without a row, if that has the same terms."""
        z, multipliers, _ = self.optimum
        if smaller.implicit:
            z = np.delete(z, np.s_[row * smaller.columns : (row + 1) * smaller.columns])
        kept = tuple(u[owner != row] for u, owner in zip(multipliers, self.owners, strict=True))
        sizes = [len(term.offset) for term in smaller.terms]
        fits = len(z) == len(smaller.ridge) and list(map(len, kept)) == sizes
        return Candidate(z, kept) if fits else None


def _outcome(
    form: Formulated, data: Data, options: Options, start: _Start, row: int
) -> Refit | None:
    if np.count_nonzero(data.labels == data.labels[row]) == 1:
        return None
    statement = Statement(form, data.subset(np.arange(data.n) != row))
    if (translated := statement.recognised.form) is None:
        return None
    problem = translated.composite
    if (found := next(_optima(problem, options, start, row), None)) is None:
        return None
    candidate, F, gap, method = found
    if not Conditions(problem, candidate, F).has_one_minimiser(F):
        return None
    with np.errstate(all="ignore"):
        values = native.named_values(statement, candidate, translated.point(candidate, F))
    function = statement.formulation.classifier(translated.data.without_symbol(), values)
    f: Floats = np.asarray(function(data.samples.inputs[[data.rows[row]]]))[0]
    lead = np.diff(np.sort(f))[-1] if f.ndim else abs(f)
    if not lead > NEAR_TIE * max(start.size, np.abs(f).max()):
        return None
    if f.ndim:
        return Refit(data.classes[f.argmax()], gap=gap, method=method)
    return Refit(None, (f, f), gap, method=method)


def _optima(
    problem: Composite, options: Options, start: _Start, row: int
) -> Iterator[tuple[Candidate, Floats, float, str]]:
    """Each candidate that is certified, with its scores, its gap and how it was found."""
    old, names = start.without(row, problem), [term.function.name for term in problem.terms]
    unchanged = [] if old is None or start.coefficients[row].any() else [old]
    for candidate in chain(unchanged, methods.candidates(problem, options, Budget(options), old)):
        tol = options.tol or DEFAULT_TOL
        report, F = composite_report(problem, candidate, tol, names=names, title="")
        if report.ok:
            yield candidate, F, report.gap, "zero multiplier" if candidate is old else "warm refit"
