"""The solver for composites with explicit features and at most one score. See ``lagrangian``."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ
from cvxclass.solvers.explicit.envelopes import ENVELOPES
from cvxclass.solvers.explicit.features import WorkingSet
from cvxclass.solvers.explicit.hessian import Cholesky
from cvxclass.solvers.explicit.lagrangian import TARGET, Lagrangian, NewtonSystem
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Stacked, stack
from cvxclass.solvers.explicit.wide import wide_system
from cvxclass.solvers.options import Budget, Options

#: The most variables whose Hessian is factorised.
MOST_VARIABLES = 2_000
#: A variable or multiplier this near a bound, relative to its scale, is put on it.
ZERO = 1e-13
#: A point whose relative residuals are larger is not worth verifying.
HOPELESS = 1e-6
#: The relative residuals at which a working set of features is first checked.
ROUGH = 1e-3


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
    before, target = budget.iterations, TARGET
    with np.errstate(all="ignore"):
        features, method = WorkingSet(problem, start), None
    while target >= TARGET / 100:
        with np.errstate(all="ignore"):
            if method is None:
                part = features.restricted()
                method = iteration(part, start and features.narrowed(start), budget)
            rough = part is not problem and method.error > ROUGH
            converged = method.run(ROUGH if rough else target)
            point = features.widened(Candidate(*_unstacked(part, method)))
            # If the restricted problem is infeasible, its multipliers still point to what it lacks.
            if features.grow(point) and not budget.exhausted:
                method, start = None, point if converged else None
                continue
        if rough and converged and method.error > target:
            continue
        if method.error < HOPELESS or (budget.exhausted and np.isfinite(point.z).all()):
            stage = f"augmented Lagrangian: {budget.iterations - before:,} Newton steps"
            yield point._replace(stages=(stage,))
        target = target / 100 if converged else 0


def iteration(problem: Composite, start: Candidate | None, budget: Budget) -> Lagrangian:
    """The method, ready to run from ``start`` or from zero."""
    stacked = stack(problem)
    if start is None:
        zeros = tuple(np.zeros(len(term.offset)) for term in problem.terms)
        start = Candidate(np.zeros(len(problem.ridge)), zeros)
    multipliers = [
        block.g.feasible(np.concatenate([start.multipliers[k] for k in block.terms]))
        for block in stacked.blocks
    ]
    system = partial(_system, stacked, budget)
    return Lagrangian(stacked, start.z[stacked.order], multipliers, system, budget)


def _system(problem: Stacked, budget: Budget, terms: Sequence[Screened]) -> NewtonSystem:
    size, rows = len(problem.ridge), sum(len(term.u) for term in terms if term.block.is_loss)
    if size <= min(MOST_VARIABLES, 250 + 2 * rows):
        return Cholesky(terms, size)
    return wide_system(terms, problem.ridge, budget)


def _unstacked(problem: Composite, method: Lagrangian) -> tuple[Floats, tuple[Floats, ...]]:
    """z and each term's multipliers, with what is within rounding of a bound put on it."""
    stacked, z = method.problem, method.z.copy()
    sizes = np.abs(z) * stacked.scale
    zero = min(max(ZERO, 10 * method.error), 1e-9) * max(sizes.max(), 1e-4 * method.size)
    multipliers: list[Floats] = [np.empty(0)] * len(problem.terms)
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
