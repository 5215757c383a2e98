"""The solver for composites with explicit features and several scores.

It is the augmented Lagrangian method of ``explicit``, with its own matrices and Newton steps.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ, Cones, LogSumExp, Maximum, Separable
from cvxclass.solvers.explicit.method import SMALL, TARGETS, offered, rough_target, runs
from cvxclass.solvers.explicit.stacking import Equilibrated, grouped
from cvxclass.solvers.joint.newton import TruncatedNewton
from cvxclass.solvers.joint.score_matrix import ScoreMatrix
from cvxclass.solvers.options import Budget, Options

#: The most entries of a term that mixes the scores of several rows, once it is multiplied out.
MOST_ENTRIES = 20_000_000
#: The curvature that the first penalty gives a row's score, beside the ridge's.
LEVERAGE = 2.0
#: The first penalty of an L1 norm, beside that of a constraint.
NORM_SHARE = 0.03


def refusal(problem: Composite) -> str | None:
    """Why this solver does not take the problem, or None if it does."""
    scored = [term for term in problem.terms if term.scores is not None and not _is_linear(term)]
    mixed = [term for term in scored if not _is_loss(term, problem)]
    if len(mixed) == len(scored):
        return "it has no loss that is a sum over the rows"
    if sum(len(term.offset) for term in mixed) * len(problem.ridge) > MOST_ENTRIES:
        return "too many of its terms mix the scores of several rows"
    return None


def candidates(
    problem: Composite, options: Options, budget: Budget, start: Candidate | None = None
) -> Iterator[Candidate]:
    """Points believed to be optimal, or the last one reached when the budget ran out."""
    with np.errstate(all="ignore"):
        stacked = _stack(problem)
        loss, large = stacked.blocks[0], problem.space.points.values.size > SMALL
        rough = rough_target(problem, stacked) if large else 0.0
    goal = rough and rough * loss.g.weight.sum() / 2
    system = TruncatedNewton(stacked, _level(problem, stacked), goal, budget)
    targets = (rough, *TARGETS) if rough else TARGETS
    before = budget.iterations
    for method, point in runs(problem, stacked, system.bound, budget, start, targets):
        pairs = zip(problem.terms, point.multipliers, strict=True)
        found = [t.function.feasible(t.offset) if _is_linear(t) else u for t, u in pairs]
        if rough and len(problem.intercept) and loss.matrix.is_plain:  # type: ignore[attr-defined]
            _balance(problem, found, loss.terms[0])
        yield from offered(method, Candidate(point.z, tuple(found)), budget.iterations - before)
        system.goal = 0.0


def _balance(problem: Composite, multipliers: list[Floats], loss: int) -> None:
    """Cancel the gradient in the intercepts, by the change in u of their own Newton step."""
    pairs = zip(problem.terms, multipliers, strict=True)
    gradient = problem.linear + sum(u @ t.direct for t, u in pairs if t.direct is not None)
    g: Any = problem.terms[loss].function
    U = g.rows(multipliers[loss])
    shares = U / g.weight[:, None]
    H = np.diag(np.ones(len(U)) @ U) - U.T @ shares
    step = np.linalg.lstsq(H, gradient[problem.intercept], 1e-10)[0]
    if np.abs(step).max() < 1e-3:
        multipliers[loss] = (U * ((1 + shares @ step)[:, None] - step)).ravel()


def _is_linear(term: Term) -> bool:
    return isinstance(g := term.function, PLQ) and np.array_equal(g.low, g.high)


def _is_loss(term: Term, problem: Composite) -> bool:
    """Whether each piece of the term reads W only through the scores of one row."""
    g, S, size = term.function, term.scores, problem.shape[0] * problem.columns
    if S is None or not S.nnz or isinstance(g, Cones):
        return False
    if term.direct is not None and sp.csr_array(term.direct).indices.min(initial=size) < size:
        return False
    bounds = S.indptr[:: len(term.offset) // len(g.weight) if isinstance(g, Maximum) else 1]
    starts, k = bounds[:-1][bounds[1:] > bounds[:-1]], problem.columns
    first, last = (extreme.reduceat(S.indices, starts) // k for extreme in (np.minimum, np.maximum))
    return np.array_equal(first, last)


def _stack(problem: Composite) -> Equilibrated:
    """The equilibrated problem, with its linear terms moved into q."""
    linear, order, terms = problem.linear.copy(), np.arange(len(problem.ridge)), {}
    for index, term in enumerate(problem.terms):
        if not _is_linear(term):
            terms[index] = term if _is_loss(term, problem) else _direct(term, problem)
            continue
        u = term.function.feasible(term.offset)
        if term.scores is not None:
            sums = problem.space.points.values.T @ (u @ term.scores).reshape(-1, problem.columns)
            linear[: sums.size] += sums.ravel()
        linear += 0 if term.direct is None else u @ term.direct
    losses = [term for term in terms.values() if term.scores is not None]
    blocks = grouped(problem, terms, losses, lambda some: _score_matrix(some, problem), order)
    _soften(stacked := Equilibrated(problem.ridge, linear, blocks, order))
    return stacked


def _soften(problem: Equilibrated) -> None:
    """Lower the first penalties. With stiff ones, Newton's method meets the kinks one by one."""
    ridged, blocks = problem.ridge > 0, problem.blocks
    ratios = problem.stiffness * problem.scale[ridged] ** 2 / problem.ridge[ridged] - 1
    leverage = ratios.sum() / sum(len(block.offset) for block in blocks if block.is_loss)
    smooth = any(isinstance(block.g, LogSumExp) for block in blocks)
    factor = 1.0 if smooth or leverage <= LEVERAGE else max(LEVERAGE / leverage, 0.01)
    for block in blocks:
        is_norm = not block.is_loss and isinstance(block.g, PLQ) and not block.g.is_constraint
        block.penalty *= min(factor, NORM_SHARE) if is_norm else factor


def _direct(term: Term, problem: Composite) -> Term:
    """The same term, reading W directly."""
    if term.scores is None:
        return term
    A, k = np.zeros((len(term.offset), len(problem.ridge))), problem.columns
    for j in range(k):
        product = term.scores[:, j::k] @ problem.space.points.values
        A[:, j : problem.shape[0] * k : k] = dense(product)
    return Term(term.function, None, A if term.direct is None else A + term.direct, term.offset)


def _score_matrix(terms: list[Term], problem: Composite) -> ScoreMatrix:
    size, k = problem.shape[0] * problem.columns, problem.columns
    S, D = [term.scores for term in terms], []
    for term in terms:
        shape = len(term.offset), len(problem.ridge) - size
        A = sp.csr_array(shape if term.direct is None else term.direct)
        D.append(sp.csr_array((A.data, A.indices - size, A.indptr), shape))
    scores, direct = (sp.vstack(parts, "csr") if len(parts) > 1 else parts[0] for parts in (S, D))
    X = problem.space.points.values
    return ScoreMatrix(X, k, scores, direct, np.arange(X.shape[0]))


def _level(problem: Composite, stacked: Equilibrated) -> Indices:
    """The intercepts, if adding one number to them all changes the slope of no term."""
    shift = np.zeros(len(problem.ridge))
    shift[problem.intercept] = 1
    for block in stacked.blocks if len(problem.intercept) else ():
        t, g = block.matrix.times(shift), block.g
        if isinstance(g, Maximum):
            t = g.rows(t) - g.rows(t)[:, :1]
        if (t[g.low < g.high] if isinstance(g, Separable) else t).any():
            return problem.intercept[:0]
    return problem.intercept
