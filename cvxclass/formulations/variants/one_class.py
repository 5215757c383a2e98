"""The SVM without labels: a region that holds most of the rows."""

from dataclasses import dataclass, field
from typing import Any

from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.formulations.variants.base import Variant, require_nu
from cvxclass.kernels.standard import RBF


@dataclass(repr=False)
class OneClassSVM(Variant):
    """The plane that separates all but a share ν of the rows from the origin, as far as it can.

    ::

        minimize    ½‖w‖² − ρ + 1/(νN) Σ ξᵢ
        subject to  xᵢ·w ≥ ρ − ξᵢ    [alpha]
                    ξᵢ ≥ 0           [mu]

    Call ``solve(X)``. The solution predicts +1 inside, where f(x) = x·w − ρ is positive, and −1
    outside. scikit-learn's ``OneClassSVM`` reports νN times this f.

    Parameters
    ----------
    nu
        At most this share of the rows lie outside, and at least this share are support vectors.
    kernel
        x stands for a row's coordinates in this kernel's feature space.

    Examples
    --------
    >>> solution = OneClassSVM(nu=0.5).solve([[0.0], [0.4], [0.5], [0.6], [1.0]])
    >>> solution.predict([[0.5], [3.0]]).tolist()
    [1, -1]
    """

    nu: float = 0.5
    kernel: Any = field(default_factory=RBF)

    _takes_no_labels = True

    def validate(self) -> None:
        super().validate()
        require_nu(self.nu)

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        w, rho = cp.Variable(data.d, name="w"), cp.Variable(name="rho")
        xi, share = cp.Variable(data.n, name="xi"), data.weight / data.weight.sum()
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 - rho + share @ xi / self.nu),
            alpha=data.X @ w >= rho - xi,
            mu=xi >= 0,
        )
