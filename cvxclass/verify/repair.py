"""Multipliers moved so that r = linear + Σ A′u is zero on the variables that have no ridge.

A step is the least change in the affine-scaling metric S, which moves a multiplier in proportion to
its distance from the boundary of its domain:  u ← u − S A (A′SA)⁻¹ r.

No verdict rests on this file. The certificate tests whatever multipliers it is handed.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.model.composite import Composite, Term
from cvxclass.model.functions import Cones, Function, Maximum, Separable

#: The weight of a multiplier on the boundary, relative to its size. It moves if no other can.
RELUCTANCE = 1e-6
#: A multiplier this small beside the largest is tried as zero.
NEGLIGIBLE = 1e-10
#: The most numbers in one term's rows of A, if they are dense.
MOST_ENTRIES = 40_000_000
#: The most equations that are factorised: at first, and once conjugate gradients have failed.
FACTORISED = 300, 4_000
#: An r of this many rounding errors is a hundred-thousandth of its terms.
FAR = 1e10


class Metric(NamedTuple):
    """S is diag(weight), less n n′ for the stretch of ``normal`` that begins at each start."""

    room: Floats
    weight: Floats
    normal: Floats | None = None
    starts: Any = None


def _metric(g: Function, u: Floats, least: float) -> Metric:
    if isinstance(g, Separable):
        room = np.minimum(np.minimum(u - g.low, g.high - u), np.abs(u).max() + least)
        return Metric(room, (room + RELUCTANCE * (np.abs(u) + least)) * (g.low < g.high))
    if isinstance(g, Maximum):
        width = len(u) // len(g.weight)
        normal = u / np.repeat(np.sqrt(g.weight), width)
        return Metric(0 * u, u, normal, np.arange(0, len(u), width))
    assert isinstance(g, Cones)
    lengths = np.diff(g.starts, append=len(u))
    radius, norm = np.repeat(-u[g.starts], lengths), np.repeat(g.norms(u), lengths)
    outward = np.divide(u, norm, out=np.zeros(len(u)), where=norm > 0)
    outward[g.starts] = 1
    on_boundary = radius - norm <= RELUCTANCE * radius
    normal = on_boundary * outward * np.sqrt(radius * (1 - RELUCTANCE) / 2)
    return Metric(radius - norm, radius, normal, g.starts)


def _scaled(S: tuple[Floats, Floats | None, Any], A: Floats) -> Floats:
    """S A, for the weight, normal and starts of a ``Metric``."""
    weight, normal, starts = S
    if normal is None:
        return weight[:, None] * A
    along = np.add.reduceat(normal[:, None] * A, starts)
    lengths = np.diff(starts, append=len(A))
    return weight[:, None] * A - normal[:, None] * np.repeat(along, lengths, axis=0)


def _stays_sparse(problem: Composite, columns: Indices) -> bool:
    """Whether the rows of A on these variables are kept sparse: they are too many to factorise."""
    many = problem.columns == 1 and not problem.implicit and len(columns) > FACTORISED[1]
    return many and sp.issparse(problem.space.points.values)


def _jacobian(problem: Composite, term: Term, rows: Indices, columns: Indices) -> Any:
    """∂t/∂z on some entries of t and of z. On many variables, what is sparse stays so."""
    whole, k = len(rows) == len(term.offset), problem.columns
    if term.scores is None and term.direct is not None and len(columns) > FACTORISED[0]:
        return term.direct[rows][:, columns]
    if term.scores is not None and _stays_sparse(problem, columns):
        A = sp.csr_array(term.scores[rows] @ problem.space.points.values)
        A.resize(len(rows), len(problem.ridge))
        return (A if term.direct is None else A + sp.csr_array(term.direct[rows]))[:, columns]
    A = np.zeros((len(rows), len(columns)))
    if term.direct is not None and len(columns) <= 4:
        chosen = np.zeros((len(problem.ridge), len(columns)))
        chosen[columns, np.arange(len(columns))] = 1
        A += (term.direct @ chosen)[rows]
    elif term.direct is not None:
        A += dense((term.direct if whole else term.direct[rows])[:, columns])
    if term.scores is not None and (of_weights := columns < problem.shape[0] * k).any():
        scores = term.scores if whole else term.scores[rows]
        for score in range(k):
            own = np.flatnonzero(of_weights & (columns % k == score))
            part = scores if k == 1 else scores[:, score::k]
            used = np.unique(part.indices)
            Z = problem.space.points.values[used][:, columns[own] // k]
            A[:, own] += dense(part[:, used] @ Z)
    return A


def _rows(metric: Metric, most: int) -> tuple[Indices, Any]:
    """The entries that may move most, in whole stretches, and where those begin among them."""
    weight, starts = metric.weight, metric.starts
    if starts is None:
        rows = np.flatnonzero(weight)
        if len(rows) > most:
            rows = np.sort(rows[np.argpartition(-weight[rows], most)[:most]])
        return rows, None
    lengths = np.diff(starts, append=len(weight))
    freedom = np.add.reduceat(weight - metric.normal**2, starts)  # type: ignore[operator]
    order = np.argsort(-freedom)
    kept = np.zeros(len(starts), bool)
    kept[order[np.cumsum(lengths[order]) - lengths[order] < most]] = True
    return np.flatnonzero(np.repeat(kept, lengths)), np.cumsum(lengths[kept]) - lengths[kept]


def _absorb(term: Term, u: Floats, room: Floats, r: Floats, pending: Any) -> Floats:
    """Let a multiplier that enters just one equation, as an L1 penalty's do, solve that one."""
    if term.scores is not None or term.direct is None:
        return u
    A = sp.csr_array(term.direct) if isinstance(term.direct, np.ndarray) else term.direct
    rows = np.flatnonzero((np.diff(A.indptr) == 1) & (room > 0))
    columns, slopes = A.indices[A.indptr[rows]], A.data[A.indptr[rows]]
    able = np.flatnonzero(pending[columns] & (np.abs(r[columns]) < room[rows] * np.abs(slopes) / 2))
    able = able[np.unique(columns[able], return_index=True)[1]]
    u = u.copy()
    u[rows[able]] -= r[columns[able]] / slopes[able]
    pending[columns[able]] = False
    return term.function.feasible(u)


def _solve(blocks: list[tuple[Any, Any]], r: Floats, factorise: bool) -> Floats:
    """(Σ A′SA)⁻¹ r, with the equations scaled alike."""
    diagonal = sum(S[0] @ (A * A) for A, S in blocks)
    unit = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    if factorise:
        H = sum(A.T @ _scaled(S, dense(A)) for A, S in blocks)
        return unit * np.linalg.solve(unit * H * unit[:, None] + 1e-13 * np.eye(len(r)), unit * r)

    from scipy.sparse.linalg import LinearOperator, cg

    def times(v: Floats) -> Floats:
        return unit * sum(_scaled(S, A @ (unit * v)[:, None])[:, 0] @ A for A, S in blocks)

    return unit * cg(LinearOperator((len(r),) * 2, times, dtype=float), unit * r, maxiter=200)[0]


def repaired(
    problem: Composite, multipliers: tuple[Floats, ...], r: Floats, error: Floats, attempt: int
) -> tuple[Floats, ...]:
    """Multipliers nearer to |r| ≤ error. Later attempts use more rows of the data."""
    terms, pending = problem.terms, problem.ridge == 0
    largest = max(float(np.abs(u).max()) for u in multipliers)
    if attempt == 3:
        # Where some rows are separable and nothing is penalised, only exact zeros are feasible.
        return tuple(np.where(np.abs(u) < NEGLIGIBLE * largest, 0, u) for u in multipliers)
    pairs = list(zip(terms, multipliers, strict=True))
    metrics = [_metric(t.function, u, largest * (t.scores is None)) for t, u in pairs]
    found = [
        _absorb(t, u, m.room * (m.room > RELUCTANCE * np.abs(u)), r, pending)
        for (t, u), m in zip(pairs, metrics, strict=True)
    ]
    columns = np.flatnonzero(pending)
    r, error = r[columns], error[columns]
    # A point that was stopped early must not cost more to repair than its limit allowed to solve.
    far = attempt and len(r) > FACTORISED[0] and np.abs(r).max() > FAR * error.max()
    if far or (np.abs(r) <= error).all():
        return tuple(found)

    moving = []
    for k, (term, metric) in enumerate(zip(terms, metrics, strict=True)):
        most = len(term.offset)
        if term.scores is not None and columns[0] < problem.shape[0] * problem.columns:
            most = (500 + 4 * len(columns)) * 8**attempt
            if not _stays_sparse(problem, columns):
                most = min(most, MOST_ENTRIES // len(columns))
        rows, starts = _rows(metric, most)
        if len(rows):
            normal = None if metric.normal is None else metric.normal[rows]
            A = _jacobian(problem, term, rows, columns)
            moving.append((k, rows, A, (metric.weight[rows], normal, starts)))
    for _ in range(6 if moving else 0):
        step = _solve([entry[2:] for entry in moving], r, len(r) <= FACTORISED[attempt > 1])
        for k, rows, A, (weight, normal, starts) in moving:
            proposed = found[k].copy()
            proposed[rows] -= _scaled((weight, normal, starts), A @ step[:, None])[:, 0]
            u = terms[k].function.feasible(proposed)
            r, found[k] = r + (u - found[k])[rows] @ A, u
            if normal is None:
                weight[(u != proposed)[rows]] = 0  # It has met a bound, and stays there.
        if (np.abs(r) <= error / 2).all():
            break
    return tuple(found)
