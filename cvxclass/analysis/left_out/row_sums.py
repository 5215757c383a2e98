"""Leave-one-out for many rows at once, where a row is one entry of a composite's loss."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.analysis.left_out.refits import Refit
from cvxclass.analysis.left_out.symmetry import alike, restoring
from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.core.data import Data
from cvxclass.engine import neighbours
from cvxclass.engine.sensitivity.conditions import CLEAR, RANK_TOL, on_variables
from cvxclass.engine.sensitivity.tableau import Tableau
from cvxclass.engine.statement import Statement
from cvxclass.formulations.base import Derived, Formulation
from cvxclass.formulations.variants.losses import Logistic, SquaredHinge
from cvxclass.formulations.variants.sparse import L1SVM
from cvxclass.kernels.spaces import MAX_GRAM_ROWS
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import Separable
from cvxclass.model.score import Score
from cvxclass.model.translation import Translation
from cvxclass.solvers import methods
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.duality_gap import DEFAULT_TOL
from cvxclass.verify.left_out import RowSum, left_out_gaps

#: The exact types whose problem without a row is the whole one less that row's loss.
PLAIN_SUMS = (SquaredHinge, Logistic, L1SVM)
#: A decision value this near zero, beside the largest, is left to a plain refit.
NEAR_TIE = 1e-5
#: About this many problems times entries are solved and certified together.
BATCH_CELLS = 64_000


def batched_outcomes(
    form: Any, data: Data, options: Options, rows: Indices
) -> Iterator[tuple[int, Refit]]:
    """Each of the rows that is settled in this way, with its outcome."""
    base = form
    while type(base).classifier is Derived.classifier:
        base = base.base
    if type(base).classifier is not Formulation.classifier or not pays(data.n, len(rows), options):
        return
    data = neighbours.with_gram(data, options.cache_size)
    if _row_sum(statement := Statement(form, data), data, np.arange(data.n)) is None:
        return
    plain = type(form) in PLAIN_SUMS
    for group in [rows] if plain else alike(form, data, rows):
        if not pays(data.n, len(group), options):
            continue
        places = np.arange(data.n)
        if not plain:
            statement = Statement(form, data.subset(places != group[0]))
            places = restoring(group[0], group[1], data.n)
        problem = _row_sum(statement, data, places)
        if problem is None or not pays(_unknowns(problem), len(group), options):
            continue
        # A solve also checks the reading against CVXPY.
        if not (plain or neighbours.composite_optimum(statement)):
            continue
        if (optimum := next(methods.candidates(problem, options, Budget(options)), None)) is None:
            continue
        gap, F, z = left_out_optima(problem, optimum, group, options)
        f = _decision_values(statement, F, z)
        clear = np.abs(f) > NEAR_TIE * np.abs(problem.scores(optimum.z)).max()
        moved = problem.coefficients(optimum.multipliers)[group, 0] != 0
        for k in np.flatnonzero(clear & ~np.isnan(gap)):
            method = "warm refit" if moved[k] else "zero multiplier"
            yield group[k], Refit(None, (f[k], f[k]), gap[k], method=method)


def pays(n: int, wanted: int, options: Options) -> bool:
    """Whether a tableau of side n fits the cache, and costs less than the refits that it saves."""
    fits = n <= MAX_GRAM_ROWS and 40e-6 * n**2 <= options.cache_size
    return fits and wanted > 1 + n**2 / 50_000


def _unknowns(problem: Composite) -> int:
    """The side of the tableau: each multiplier, and each variable that has no ridge."""
    return sum(len(term.offset) for term in problem.terms) + int((problem.ridge == 0).sum())


def _row_sum(statement: Statement, data: Data, places: Indices) -> Composite | None:
    """The composite on all of ``data``, with row i's entry from ``places[i]``, if it is a sum."""
    found = statement.recognised
    if not (isinstance(found.form, Translation) and isinstance(found.score, Score)):
        return None
    problem, n = found.form.composite, statement.data.n
    own = [term for term in problem.terms if term.scores is not None]
    others = [term for term in problem.terms if term.scores is None]
    if problem.columns != 1 or len(own) != 1 or (term := own[0]).scores.shape != (n, n):
        return None
    space = replace(found.form.data, rows=data.rows, labels=data.labels).space
    sign, extra = term.scores.diagonal(), sum(len(other.offset) for other in others)
    explicit = len(problem.ridge) - n * problem.implicit
    if not sign.all() or term.scores.count_nonzero() > n or max(extra, explicit) >= n:
        return None
    if not all(isinstance(each.function, Separable) for each in problem.terms):
        return None
    # A kernel has a coefficient per row.
    z = np.r_[places, n : len(problem.ridge)] if problem.implicit else np.arange(explicit)
    g: Any = term.function
    direct = None if term.direct is None else term.direct[places]
    term = Term(g.take(places), sp.diags_array(sign[places]).tocsr(), direct, term.offset[places])
    terms = [t if t.direct is None else replace(t, direct=t.direct[:, z]) for t in (term, *others)]
    intercept = problem.intercept + len(z) - len(problem.ridge)
    ridge, linear = problem.ridge[z], problem.linear[z]
    return Composite(space, 1, ridge, linear, problem.constant, tuple(terms), intercept)


def _decision_values(statement: Statement, F: Floats, z: Floats) -> Floats:
    """The statement's score, from each row's F and its line of z."""
    found: Any = statement.recognised
    b = found.form.layout.term(found.form.composite.terms[0].function, found.score.intercept)
    slope = np.zeros(z.shape[1]) if b.direct is None else dense(b.direct)[0, -z.shape[1] :]
    return found.score.factor * F + z @ slope + b.offset[0]


def left_out_optima(
    problem: Composite, optimum: Candidate, rows: Indices, options: Options, side: int | None = None
) -> tuple[Floats, Floats, Floats]:
    """Without each row: the gap, that row's score F, and z less a kernel's coefficients.

    The gap is NaN unless the optimum is certified, and shown to be the only one. At most ``side``
    multipliers move, if that is given.
    """
    columns = np.arange(len(problem.space) * problem.implicit, len(problem.ridge))
    whole = RowSum(problem, np.vstack([on_variables(problem, t, columns) for t in problem.terms]))

    def solve(own: Indices) -> tuple[Floats, Floats, Floats]:
        with np.errstate(all="ignore"):
            u, v = tableau.without(own)
            unique, free = _balance(whole, own, u)
            z = whole.minimiser(u, v)
            for k in np.flatnonzero(unique & free.any(axis=1) & tableau.cancels):
                tableau.refine(u[k], z[k], np.flatnonzero(free[k]))
            gap, F = left_out_gaps(whole, own, u, z, options.tol or DEFAULT_TOL)
        if not problem.implicit:
            Z = dense(problem.space.points.values[own])
            F = np.einsum("ij,ij->i", Z, z[:, : Z.shape[1]])
        return np.where(unique, gap, np.nan), F, z

    try:
        with np.errstate(all="ignore"):
            tableau = Tableau(whole, optimum, rows, side or len(whole.A))
    except np.linalg.LinAlgError:  # The optimum on all the rows is not unique.
        return rows * np.nan, rows * np.nan, np.zeros((len(rows), len(columns)))
    spans = threads.spans(len(rows), max(BATCH_CELLS // len(whole.A), 32))
    gap, F, z = map(
        np.concatenate, zip(*threads.each(solve, [rows[s] for s in spans]), strict=True)
    )
    return gap, F, z


def _balance(whole: RowSum, rows: Indices, u: Floats) -> tuple[Any, Any]:
    """Move each line's free multipliers, in place, so that r = 0 where there is no ridge.

    Returns whether their entries determine those variables, as in ``has_one_minimiser``, and
    which they are.
    """
    E, at = whole.A[:, ~whole.ridged], (np.arange(len(u)), rows)
    unique: Any = np.isfinite(u).all(axis=1)
    room = np.minimum(u - whole.low, whole.high - u)
    u[at] = room[at] = 0
    for _, part in whole.parts:
        room[:, part] -= CLEAR * np.abs(u[:, part]).max(axis=1, keepdims=True)
    r = whole.linear[~whole.ridged] + u @ E
    for k in np.flatnonzero(unique) if E.size else ():
        A = E[free := np.flatnonzero(room[k] > 0)]
        lengths = np.linalg.norm(A, axis=0) + 1e-300
        step, _, _, singular = np.linalg.lstsq((A / lengths).T, r[k] / lengths)
        u[k, free] -= step
        unique[k] = np.count_nonzero(singular > RANK_TOL) == len(lengths)
    return unique, room > 0
