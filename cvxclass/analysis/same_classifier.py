"""Whether two solved formulations have an optimal classifier in common, up to a positive factor.

Two functions that differ settle it only if each is the one optimum of its problem. Otherwise a
problem is solved again with its score held to k g, k ≥ 0, where g is the other's classifier. That
costs nothing exactly if a multiple of g is optimal there too.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import nnls

from cvxclass.analysis.differences import ScorePair, apart, slope_difference
from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.errors import CvxclassError, Infeasible
from cvxclass.core.program import Program
from cvxclass.engine import neighbours
from cvxclass.engine.classifiers import Undefined
from cvxclass.engine.formulated import is_built_in_svm, stated
from cvxclass.engine.plan import practical_for_cvxpy
from cvxclass.engine.solution import Solution
from cvxclass.engine.solve import solve
from cvxclass.engine.statement import Statement
from cvxclass.formulations.base import Derived
from cvxclass.kernels.functions import Hyperplane
from cvxclass.model.affine import Affine, Product
from cvxclass.model.recognition import Recognised
from cvxclass.model.score import Score
from cvxclass.solvers.cvxpy_route import DEFAULT_SOLVER
from cvxclass.solvers.options import Options
from cvxclass.verify.constant import is_constant

#: A constant function this small is zero, and its sign is rounding.
ZERO = 1e-9
#: The names of what is added to a statement. No user's identifier clashes with them.
FACTOR, HELD = "held factor", "held scores"


class ScoredSolution:
    """A solution, with its classifier's values on the rows."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self.data = solution, solution.training_data()
        self.f = ScorePair.of(self.data, solution.function, solution.function).f
        if is_constant(solution.function) and np.abs(self.f).max() <= ZERO:
            self.f = np.zeros_like(self.f)

    @cached_property
    def statement(self) -> Statement:
        return Statement(self.solution.formulation, self.data)

    @cached_property
    def unique(self) -> bool:
        """Whether no other classifier is optimal. False also where that cannot be shown."""
        if (interval := getattr(self.solution.report, "b_interval", None)) is not None:
            return bool(interval[1] - interval[0] <= ZERO * np.abs(self.f).max())
        own = self.statement.primal is self.statement
        return neighbours.is_unique(self.statement.primal, self.solution if own else None)

    @cached_property
    def _scored(self) -> tuple[Any, float] | None:
        """A formulation of this problem whose score is this classifier, and its optimum."""
        form = self.statement.primal.formulation
        form = form.primal() if is_built_in_svm(form) else form
        if not practical_for_cvxpy(self.data):
            return None
        if not isinstance(Statement(form, self.data).explicit.score, Score):
            return None
        try:
            best = _by_cvxpy(form, self.data)
            # ``classifier`` may be overridden, and then the score says nothing about it.
            own = _by_cvxpy(Held(form, self.f), self.data)
        except CvxclassError:
            return None
        return (form, best.objective) if _excess(own, best.objective) <= 1e-6 else None

    def cost_of(self, g: Floats) -> tuple[float, float] | None:
        """The least relative loss of objective at a score k g, and that k. None if unknown."""
        if self._scored is None:
            return None
        form, best = self._scored
        try:
            held = _by_cvxpy(Held(form, g), self.data)
        except Infeasible:
            return math.inf, math.nan
        except CvxclassError:
            return None
        return _excess(held, best), held[FACTOR] / (np.abs(g).max() or 1.0)


def _by_cvxpy(form: Any, data: Data) -> Solution:
    integer = Statement(form, data).explicit.program.problem.is_mixed_integer()
    return solve(form, data, Options(None if integer else DEFAULT_SOLVER))


def _excess(held: Solution, best: float) -> float:
    # Where the optimum is 0, a certificate's gap is relative to the size of the problem's terms.
    report = held.report
    size = abs((report.primal - report.dual) / report.gap) if report.gap else 0.0
    return abs(held.objective - best) / max(abs(best), abs(held.objective), size, ZERO)


@dataclass(repr=False)
class Held(Derived):
    """``base``, with each class's score less the first's held to a multiple of ``target``."""

    target: Any

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        program = stated(self.base, data)
        found = Recognised(program, data)
        score: Any = found.score
        W = as_expression(score.weights, found).reshape((-1, score.columns), order="C")
        b = as_expression(score.intercept, found).reshape((1, -1), order="C")
        f = data.X @ W + np.ones((data.n, 1)) @ b
        f = f if score.columns == 1 else f[:, 1:] - f[:, :1] @ np.ones((1, score.columns - 1))
        k = cp.Variable(name=FACTOR, nonneg=True)
        held = {HELD: f == k * self.target / (np.abs(self.target).max() or 1.0)}
        return Program(program.objective, **program.constraints, **held)

    def classifier(self, data: Data, values: Any) -> Any:
        return Undefined("Held")

    def __repr__(self) -> str:
        return f"{self.base!r} with its score held"


def as_expression(affine: Affine, found: Recognised) -> Any:
    """An affine expression that was read, as one of CVXPY again."""
    import cvxpy as cp

    variables = {s: found.program.variables[k] for k, s in found.reading.variables.items()}
    total: Any = cp.Constant(affine.constant)
    for source in affine.parts:
        if isinstance(source, Product):
            inner = as_expression(source.inner, found)
            value = source.factor(found.data.X) @ inner.reshape((-1, source.columns), order="C")
        else:
            value = variables[source]
        total = total + affine.matrix(source) @ cp.vec(value, order="C")
    return total


def difference(a: ScoredSolution, b: ScoredSolution) -> tuple[float, float]:
    """The largest relative difference between f₁ and k f₂, and k, the ratio of their lengths."""
    lengths = float(np.linalg.norm(a.f)), float(np.linalg.norm(b.f))
    scale = lengths[0] / lengths[1] if all(lengths) else 1.0
    scores = ScorePair(a.f, scale * b.f)
    typical = float(np.abs(a.f).mean())
    found, second = float(scores.difference(least=typical).max()), b.solution.function
    if isinstance(second, Hyperplane) and second.lift is None:
        # Where the rows do not span the features, equal values on them leave w open.
        scaled = Hyperplane(scale * second.w, 0.0, None, None)
        found = max(found, slope_difference(a.data, a.solution.function, scaled, scores.unit))
    return found, scale


def difference_from_mixture(
    a: ScoredSolution, left: ScoredSolution, right: ScoredSolution
) -> tuple[float, float]:
    """As ``difference``, for the nearest f₂ between those on the two sides of a jump.

    Both are optimal at the jump, and in a convex problem so is everything between them.
    """
    integer = left.statement.recognised.program.problem.is_mixed_integer()
    if integer or apart(left.solution.objective, right.solution.objective) > 1e-5:
        return math.inf, 1.0
    shares = nnls(np.c_[left.f.ravel(), right.f.ravel()], a.f.ravel())[0]
    scores = ScorePair(a.f, shares[0] * left.f + shares[1] * right.f)
    return float(scores.difference(least=float(np.abs(a.f).mean())).max()), float(shares.sum())
