"""The solver for composites with explicit features and at most one score. See ``lagrangian``."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ
from cvxclass.solvers.explicit.envelopes import ENVELOPES
from cvxclass.solvers.explicit.hessian import Cholesky
from cvxclass.solvers.explicit.lagrangian import TARGET, Lagrangian, NewtonSystem
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Stacked, stack
from cvxclass.solvers.explicit.wide import Wide
from cvxclass.solvers.options import Budget, Options

#: The most variables whose Hessian is factorised.
MOST_VARIABLES = 2_000
#: A variable or multiplier this near a bound, relative to its scale, is put on it.
ZERO = 1e-13
#: A point whose relative residuals are larger is not worth verifying.
HOPELESS = 1e-6


def refusal(problem: Composite) -> str | None:
    """Why this solver does not take the problem, or None if it does."""
    if problem.implicit:
        return "the rows are known only through a kernel"
    if problem.columns > 1:
        return "it has more than one score"
    if not problem.terms:
        return "it has no loss and no constraint"
    for term in problem.terms:
        if type(term.function) not in ENVELOPES:
            return f"it has no Newton step for the term {term.function.name}"
    return None


def candidates(
    problem: Composite, options: Options, budget: Budget, start: Candidate | None = None
) -> Iterator[Candidate]:
    """Points believed to be optimal, or the last one reached when the budget ran out."""
    before = budget.iterations
    with np.errstate(all="ignore"):
        stacked = stack(problem)
        z = np.zeros(len(problem.ridge)) if start is None else start.z[stacked.order]
        multipliers = [
            block.g.feasible(
                np.concatenate([start.multipliers[k] for k in block.terms])
                if start
                else np.zeros(len(block.offset))
            )
            for block in stacked.blocks
        ]
        method = Lagrangian(
            stacked, z, multipliers, lambda terms: _system(stacked, terms, budget), budget
        )
    for target in (TARGET, TARGET / 100):
        with np.errstate(all="ignore"):
            converged = method.run(target)
        if method.error < HOPELESS or (budget.exhausted and np.isfinite(method.z).all()):
            stage = f"augmented Lagrangian: {budget.iterations - before:,} Newton steps"
            yield Candidate(*_unstacked(problem, method), (stage,))
        if not converged:
            return


def _system(problem: Stacked, terms: Sequence[Screened], budget: Budget) -> NewtonSystem:
    size, rows = len(problem.ridge), sum(len(term.u) for term in terms if term.block.is_loss)
    if size <= min(MOST_VARIABLES, 150 + 2 * rows):
        return Cholesky(terms, size)
    return Wide(terms, problem.ridge, budget)


def _unstacked(problem: Composite, method: Lagrangian) -> tuple[Floats, tuple[Floats, ...]]:
    """z and each term's multipliers, with what is within rounding of a bound put on it."""
    stacked, z = method.problem, method.z.copy()
    sizes = np.abs(z) * stacked.scale
    zero = min(max(ZERO, 10 * method.error), 1e-9) * max(sizes.max(), 1e-4 * method.size)
    multipliers: list[Floats] = [z] * len(problem.terms)
    for term in method.terms:
        block, u, A = term.block, term.u.copy(), term.block.matrix.storage.Z
        if not block.is_loss and sp.issparse(A):
            z[A.indices[sizes[A.indices] <= zero]] = 0
            if isinstance(block.g, PLQ):
                on_kink = (np.diff(A.indptr) == 1) & (np.abs(term.t) <= zero * block.unit)
                entries = A.indptr[:-1][on_kink]
                places = 0.0 - block.offset[on_kink] / A.data[entries]
                z[A.indices[entries]] = np.where(np.isfinite(places), places, z[A.indices[entries]])
        if isinstance(block.g, PLQ):
            free = np.flatnonzero((block.g.low < u) & (u < block.g.high))
            for bound in block.g.low, block.g.high:
                near = free[np.abs(u[free] - bound[free]) <= ZERO * max(u.max(), -u.min())]
                u[near] = bound[near]
        for k in block.terms:
            multipliers[k], u = np.split(u, [len(problem.terms[k].offset)])
    found = np.empty(len(z))
    found[stacked.order] = z
    return found, tuple(multipliers)
