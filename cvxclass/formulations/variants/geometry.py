"""The SVM as geometry: the widest band, and the nearest points of two convex hulls."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.parameters import require_positive
from cvxclass.core.program import Program
from cvxclass.engine.solution import Solution
from cvxclass.formulations.variants.base import Variant
from cvxclass.formulations.variants.hulls import (
    cap_remedy,
    hull_levels,
    level_slopes,
    plane_between,
)
from cvxclass.formulations.variants.svm_maps import SVMPoint, divided, require_margin, svm_parts
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class MaxMargin(Variant):
    """The widest empty band around a plane with a unit normal. The objective is its width.

    ::

        maximize    2d
        subject to  yᵢ(xᵢ·w + b) ≥ d    [alpha]
                    ‖w‖ ≤ 1             [unit]

    ‖w‖ = 1 is not convex. The inequality gives the same answer on separable data, where
    (w, b)/d is the hard margin. On any other data its optimum is d = 0, at w = 0.

    Parameters
    ----------
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0.

    Examples
    --------
    >>> solution = MaxMargin().solve([[-4], [4]], [-1, 1])
    >>> round(solution.objective, 6), MaxMargin.to_svm(solution).w.round(6).tolist()
    (8.0, [0.25])
    """

    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    # Its rows are hard constraints, even where they are too degenerate to be read as such.
    _is_vetted = True

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b, d = cp.Variable(data.d, name="w"), self.intercept(), cp.Variable(name="d")
        return Program(
            cp.Maximize(2 * d),
            alpha=cp.multiply(data.y, data.X @ w + b) >= d,
            unit=cp.norm(w) <= 1,
        )

    @staticmethod
    def to_svm(solution: Solution) -> SVMPoint:
        """The hard margin: w and b divided by d, and α by 2d²."""
        require_margin(solution, MaxMargin)
        d = solution["d"]
        return divided(solution, d, solution["alpha"] / (2 * d), math.inf)


@dataclass(repr=False)
class NearestPoints(Variant):
    """The nearest points u and v of the two classes' convex hulls, reduced by a cap on the weights.

    ::

        minimize    ½‖u − v‖² = ½‖Σ aᵢyᵢxᵢ‖²
        subject to  Σ aᵢ = 1 in each class    [positive], [negative]
                    aᵢ ≥ 0                    [surplus]
                    aᵢ ≤ cap                  [xi]

    The classifier has w = u − v, and lies midway between the two planes on which the weights pass
    from the cap to zero. That bisects u and v without a cap, but in general not with one.

    Parameters
    ----------
    cap
        The most that one row may weigh, which its sample weight multiplies. Below 1 it shrinks the
        hulls, so that overlapping classes come apart.
    kernel
        With a kernel, the hulls lie in its feature space.

    Examples
    --------
    >>> solution = NearestPoints().solve([[0, -1], [0, 1], [2, 0]], [-1, -1, 1])
    >>> solution["a"].round(9).tolist(), NearestPoints.to_svm(solution).w.round(9).tolist()
    ([0.5, 0.5, 1.0], [1.0, 0.0])
    """

    cap: float = math.inf
    kernel: Any = field(default_factory=Linear)

    def validate(self) -> None:
        super().validate()
        require_positive("cap", self.cap, infinite=True)

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        a, caps = cp.Variable(data.n, name="a"), self.cap * data.weight
        return Program(
            cp.Minimize(cp.sum_squares(data.X.T @ cp.multiply(data.y, a)) / 2),
            positive=(data.y > 0) @ a == 1,
            negative=(data.y < 0) @ a == 1,
            surplus=a >= 0,
            **({"xi": a <= caps} if self.cap < math.inf else {}),
        )

    def classifier(self, data: Data, values: Mapping[str, Any]) -> Callable[[Any], Floats]:
        return plane_between(data, values, self.cap)

    def _remedy(self, data: Data) -> str | None:
        return cap_remedy(data, self.cap)

    _origin_slopes = staticmethod(level_slopes)

    @staticmethod
    def to_svm(solution: Solution) -> SVMPoint:
        """The SVM: w, b and a divided by ρ, half the rise of w·x between the planes; C = cap/ρ."""
        require_margin(solution, NearestPoints)
        data, cap = solution.training_data(), getattr(solution.formulation, "cap", math.inf)
        f = solution.function(data.samples.inputs)[data.rows]
        positive, negative = hull_levels(data, f, cap)
        return divided(solution, (positive - negative) / 2, solution["a"], cap)

    @classmethod
    def from_svm(cls, solution: Solution) -> tuple[Self, Floats]:
        """The hull problem that an SVM solves, and its weights: with A = Σα, 2C/A and 2α/A."""
        C, kernel, alpha, _ = svm_parts(solution)
        total = float(alpha.sum())
        return cls(2 * C / total, kernel), np.asarray(2 * alpha / total)
