"""The solver for composites with explicit features and at most one score. See ``lagrangian``."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ, Cones
from cvxclass.solvers.explicit.envelopes import ENVELOPES
from cvxclass.solvers.explicit.features import WorkingSet
from cvxclass.solvers.explicit.hessian import Cholesky
from cvxclass.solvers.explicit.lagrangian import Lagrangian, NewtonSystem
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
ROUGH = 1e-2
#: The relative residuals of the first candidate, and of the second.
TARGETS = 3e-13, 3e-15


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
        features = WorkingSet(problem, start)
    while True:
        with np.errstate(all="ignore"):
            part = features.restricted()
            stacked = stack(part)
        system = partial(newton_system, stacked, budget)
        targets = (ROUGH,) * (part is not problem) + TARGETS
        narrowed = start and features.narrowed(start)
        for method, point in runs(part, stacked, system, budget, narrowed, targets):
            point = features.widened(point)
            # If the restricted problem is infeasible, its multipliers still point to what it lacks.
            if features.grow(point) and not budget.exhausted:
                start = point if method.converged else None
                break
            if method.target < ROUGH or not method.converged:
                yield from _offered(method, point, budget.iterations - before)
        else:
            return


def iterate(
    problem: Composite,
    stacked: Stacked,
    make_system: Callable[[Sequence[Screened]], NewtonSystem],
    budget: Budget,
    start: Candidate | None,
    targets: Sequence[float] = TARGETS,
) -> Iterator[Candidate]:
    """The candidates of a problem that is stacked already, with any system for its steps."""
    before = budget.iterations
    for method, point in runs(problem, stacked, make_system, budget, start, targets):
        yield from _offered(method, point, budget.iterations - before)


def runs(
    problem: Composite,
    stacked: Stacked,
    make_system: Callable[[Sequence[Screened]], NewtonSystem],
    budget: Budget,
    start: Candidate | None,
    targets: Sequence[float],
) -> Iterator[tuple[Lagrangian, Candidate]]:
    """The method and its point after each target, up to the first that it fails to reach."""
    if start is None:
        zeros = tuple(np.zeros(len(term.offset)) for term in problem.terms)
        start = Candidate(np.zeros(len(problem.ridge)), zeros)
    with np.errstate(all="ignore"):
        multipliers = [
            block.g.feasible(np.concatenate([start.multipliers[k] for k in block.terms]))
            for block in stacked.blocks
        ]
        method = Lagrangian(stacked, start.z[stacked.order], multipliers, make_system, budget)
    for target in targets:
        with np.errstate(all="ignore"):
            for _ in method.rounds(target):
                pass
            point = _unstacked(problem, method)
        yield method, point
        if not method.converged:
            return


def _offered(method: Lagrangian, point: Candidate, steps: int) -> Iterator[Candidate]:
    if method.error < HOPELESS or (method.budget.exhausted and np.isfinite(point.z).all()):
        point = point._replace(stages=(f"augmented Lagrangian: {steps:,} Newton steps",))
        # An optimum at zero has no relative accuracy, so only zero itself can be certified.
        if np.abs(method.z * method.problem.scale).max() < 1e-9 * method.largest_size:
            yield point._replace(z=np.zeros(len(point.z)))
        yield point


def newton_system(problem: Stacked, budget: Budget, terms: Sequence[Screened]) -> NewtonSystem:
    """The linear algebra that suits the problem's shape."""
    size, rows = len(problem.ridge), sum(len(term.u) for term in terms if term.block.is_loss)
    if size <= min(MOST_VARIABLES, 250 + 2 * rows):
        return Cholesky(terms, size)
    return wide_system(terms, problem.ridge, budget)


def _unstacked(problem: Composite, method: Lagrangian) -> Candidate:
    """z and each term's multipliers, with what is within rounding of a bound put on it."""
    stacked, z = method.problem, method.z.copy()
    sizes = np.abs(z) * stacked.scale
    zero = min(max(ZERO, 10 * method.error), 1e-9) * max(sizes.max(), 1e-4 * method.largest_size)
    multipliers: list[Floats] = [np.empty(0)] * len(problem.terms)
    for term in method.terms:
        block, g, u = term.block, term.block.g, term.u.copy()
        if method.count and not block.is_loss and sp.issparse(A := block.matrix.storage.Z):
            if isinstance(g, PLQ):
                z[A.indices[sizes[A.indices] <= zero]] = 0
                at_kink = (g.rho == 0) & (np.abs(term.t) <= zero * block.unit)
            else:
                at_kink = isinstance(g, Cones) & (term.envelope.curvature == term.envelope.kappa)
            at_kink &= np.diff(A.indptr) == 1
            entries = A.indptr[:-1][at_kink]
            places = 0.0 - block.offset[at_kink] / A.data[entries]
            z[A.indices[entries]] = np.where(np.isfinite(places), places, z[A.indices[entries]])
        if isinstance(g, PLQ):
            free = np.flatnonzero((g.low < u) & (u < g.high))
            for bound in g.low, g.high:
                near = free[np.abs(u[free] - bound[free]) <= ZERO * max(u.max(), -u.min())]
                u[near] = bound[near]
        for k in block.terms:
            multipliers[k], u = np.split(u, [len(problem.terms[k].offset)])
    found = np.empty(len(z))
    found[stacked.order] = z
    return Candidate(found, tuple(multipliers))
