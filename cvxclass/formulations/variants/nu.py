"""The SVM with a share of rows in place of a price."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.solution import Solution
from cvxclass.formulations.variants.base import Variant, require_nu
from cvxclass.formulations.variants.hulls import lighter_class_weight
from cvxclass.formulations.variants.svm_maps import SVMPoint, divided, require_margin, svm_parts
from cvxclass.kernels.standard import Linear
from cvxclass.verify.render import outward


@dataclass(repr=False)
class NuSVM(Variant):
    """At most a share ν of the rows miss the margin ρ, and at least that share are support vectors.

    ::

        minimize    ½‖w‖² − νρ + (1/N) Σ ξᵢ
        subject to  yᵢ(xᵢ·w + b) ≥ ρ − ξᵢ    [alpha]
                    ξᵢ ≥ 0                   [mu]

    Dividing by ρ gives the SVM at C = 1/(Nρ), which is what ``NuSVC`` reports. A ν so small that
    the reduced hulls overlap gives w = 0 and ρ = 0.

    Parameters
    ----------
    nu
        The share ν. Above twice the smaller class's share, the problem is unbounded.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.

    Examples
    --------
    >>> solution = NuSVM(nu=0.5).solve([[-2], [-1], [1], [2]], [-1, -1, 1, 1])
    >>> solution.w.round(9).tolist()
    [0.5]
    """

    nu: float = 0.5
    kernel: Any = field(default_factory=Linear)

    def validate(self) -> None:
        super().validate()
        require_nu(self.nu)

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, b, rho = cp.Variable(data.d, name="w"), self.intercept(), cp.Variable(name="rho")
        xi, share = cp.Variable(data.n, name="xi"), data.weight / data.weight.sum()
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 - self.nu * rho + share @ xi),
            alpha=cp.multiply(data.y, data.X @ w + b) >= rho - xi,
            mu=xi >= 0,
        )

    def _remedy(self, data: Data) -> str | None:
        most = 2 * lighter_class_weight(data) / float(data.weight.sum())
        if self.nu <= most:
            return None
        shown = outward(most, ".6g", upper=False)
        return f"Here nu can be at most {shown}, twice the smaller class's share of the weight."

    @staticmethod
    def to_svm(solution: Solution) -> SVMPoint:
        """The SVM: w, b and α divided by ρ, at C = 1/(Nρ)."""
        require_margin(solution, NuSVM)
        total = float(solution.training_data().weight.sum())
        return divided(solution, solution["rho"], solution["alpha"], 1 / total)

    @classmethod
    def from_svm(cls, solution: Solution) -> Self:
        """The ν problem that a soft-margin solution also solves: ν = Σα/(CN)."""
        C, kernel, alpha, total = svm_parts(solution)
        if np.isinf(C):
            raise ValueError("A hard margin is the limit ν → 0. Use a solution with a finite C.")
        return cls(min(float(alpha.sum()) / (C * total), 1.0), kernel)
