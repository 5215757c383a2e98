"""The optimality conditions of a composite, computed plainly from their definitions."""

import numpy as np

from cvxclass.solvers.explicit.method import candidates
from cvxclass.solvers.options import Budget, Options


def first_candidate(problem, start=None, **options):
    options = Options(**options)
    return next(candidates(problem, options, Budget(options), start), None)


def residuals(problem, candidate):
    """The objective, and the largest of its relative Fenchel-Young gap, violation and gradient."""
    z, F = candidate.z, problem.scores(candidate.z)
    gradient, size = problem.ridge * z + problem.linear, np.abs(problem.linear) + 1e-300
    gap = violation = 0.0
    d, Z = problem.shape[0] * problem.columns, problem.space.Z
    for term, u in zip(problem.terms, candidate.multipliers, strict=True):
        g, t = term.function, term.argument(z, F)
        assert np.allclose(g.feasible(u), u, rtol=1e-12, atol=0)
        gap += abs(g.value(t).sum() + g.conjugate(u).sum() - u @ t)
        violation = max(violation, g.violation(t).max() / max(1, np.abs(t).max()))
        if term.direct is not None:
            gradient, size = gradient + u @ term.direct, size + np.abs(u) @ abs(term.direct)
        if term.scores is not None:
            gradient[:d] += (u @ term.scores) @ Z
            size[:d] += np.abs(u @ term.scores) @ abs(Z)
    objective = problem.objective(z, F)
    gap = (gap + np.abs(gradient) @ np.abs(z)) / max(abs(objective), 1e-3)
    return objective, max(gap, violation, np.abs(gradient / (size + 1e-3 * size.max())).max())
