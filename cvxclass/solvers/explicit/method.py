"""The solver for composites with explicit features and at most one score. See ``lagrangian``."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ, Cones, LogSumExp, Smooth
from cvxclass.solvers.explicit.features import WorkingSet
from cvxclass.solvers.explicit.lagrangian import Lagrangian, StepSolver
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.explicit.stacking import Equilibrated, stack
from cvxclass.solvers.explicit.wide import step_solver
from cvxclass.solvers.options import Budget, Options

#: A variable or multiplier this near a bound, relative to its scale, is put on it.
ZERO = 1e-13
#: A point whose relative residuals are larger is not worth verifying.
HOPELESS = 1e-6
#: The relative residuals at which a working set of features is first checked.
ROUGH = 1e-2
#: The relative residuals of the first candidate, and of the second.
TARGETS = 3e-13, 1.5e-15
#: A smooth problem's first candidate aims at a gap of this share of the rows' total weight.
GAP = 1e-11
#: With fewer numbers than this in the data, further digits cost next to nothing.
SMALL = 50_000


def refusal(problem: Composite) -> str | None:
    """Why this solver does not take a problem of its kind, or None if it does."""
    return None if problem.terms else "it has no loss and no constraint"


def candidates(
    problem: Composite, options: Options, budget: Budget, start: Candidate | None = None
) -> Iterator[Candidate]:
    """Points believed to be optimal, or the last one reached when the budget ran out."""
    before = budget.iterations
    with np.errstate(all="ignore"):
        features = WorkingSet(problem, start)
    while True:
        with np.errstate(all="ignore"):
            stacked = stack(part := features.restricted())
            rough = part.space.points.values.size > SMALL and rough_target(part, stacked)
        rough = rough if part is problem else ROUGH
        # Where weights have no ridge, a last step is far cheaper than the certificate's repair.
        exact = TARGETS if part.weights(part.ridge).all() else TARGETS[1:]
        targets = (rough, *exact) if rough else exact
        system, narrowed = partial(step_solver, stacked, budget), start and features.narrowed(start)
        for method, point in runs(part, stacked, system, budget, narrowed, targets):
            point = features.widened(point)
            # If the restricted problem is infeasible, its multipliers still point to what it lacks.
            grown, stopped = features.grow(point), budget.exhausted
            if grown and not stopped:
                start = point if method.converged else None
                break
            if method.target < ROUGH or not method.converged or stopped:
                yield from offered(method, point, budget.iterations - before)
            if stopped:
                return
        else:
            return


def rough_target(problem: Composite, stacked: Equilibrated) -> float:
    """The residual at which one smooth loss with a ridge has a gap near ``GAP``. Otherwise 0."""
    (block, *others), ridged = stacked.blocks, stacked.ridge > 0
    if others or not isinstance(block.g, Smooth | LogSumExp) or len(block.terms) > 1:
        return 0.0
    if np.count_nonzero(~ridged) > len(problem.intercept):
        return 0.0
    compliance = (stacked.scale[ridged] ** 2 / stacked.ridge[ridged]).sum()
    target = min(np.sqrt(GAP / (block.g.weight.sum() * compliance)), 1e-8)
    return float(target) if target > TARGETS[0] else 0.0


def runs(
    problem: Composite,
    stacked: Equilibrated,
    make_system: Callable[[Sequence[Screened]], StepSolver],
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


def offered(method: Lagrangian, point: Candidate, steps: int) -> Iterator[Candidate]:
    """The point with its stage, if it is worth verifying."""
    if method.error < HOPELESS or (method.budget.exhausted and np.isfinite(point.z).all()):
        point = point._replace(stages=(f"augmented Lagrangian: {steps:,} Newton steps",))
        # An optimum at zero has no relative accuracy, so only zero itself can be certified.
        if np.abs(method.z * method.problem.scale).max() < 1e-9 * method.largest_size:
            yield point._replace(z=np.zeros(len(point.z)))
        yield point


def _unstacked(problem: Composite, method: Lagrangian) -> Candidate:
    """z and each term's multipliers, with what is within rounding of a bound put on it."""
    stacked, z = method.problem, method.z.copy()
    sizes = np.abs(z) * stacked.scale
    zero = min(max(ZERO, 10 * method.error), 1e-9) * max(sizes.max(), 1e-4 * method.largest_size)
    multipliers: list[Floats] = [np.empty(0)] * len(problem.terms)
    for term in method.terms:
        block, g, u = term.block, term.block.g, term.u.copy()
        if method.count and not block.is_loss and sp.issparse(A := block.matrix.storage.Z):
            t = np.zeros(len(u))
            if term.barrier:
                # So near the end of its domain, t is known better from its slope.
                at_kink = np.abs(t := g.argument(u)) <= 1e3 * zero * block.unit
            elif isinstance(g, PLQ):
                z[A.indices[sizes[A.indices] <= zero]] = 0
                at_kink = (g.rho == 0) & (np.abs(term.t) <= zero * block.unit)
            else:
                at_kink = isinstance(g, Cones) & (term.envelope.curvature == term.envelope.kappa)
            at_kink &= np.diff(A.indptr) == 1
            entries = A.indptr[:-1][at_kink]
            places = 0.0 + (t - block.offset)[at_kink] / A.data[entries]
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
