"""What the ready-made variants of the SVM share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.parameters import require_positive
from cvxclass.formulations.base import Formulation
from cvxclass.kernels.supplied import as_kernel


@dataclass(repr=False)
class Variant(Formulation):
    """Checks whichever of ``C``, ``kernel`` and ``fit_intercept`` a variant has."""

    def validate(self) -> None:
        parameters = self.get_params(deep=False)
        require_positive("C", parameters.get("C", 1.0))
        as_kernel(parameters.get("kernel")).validate()
        if not isinstance(flag := parameters.get("fit_intercept", True), bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {flag!r}.")

    def intercept(self, shape: tuple[int, ...] = ()) -> Any:
        """The variable b, or 0 if ``fit_intercept`` is False."""
        import cvxpy as cp

        return cp.Variable(shape, name="b") if getattr(self, "fit_intercept", True) else 0.0


def require_nu(nu: Any) -> None:
    require_positive("nu", nu)
    if nu > 1:
        raise ValueError(f"nu is a share of the rows, so at most 1, not {nu!r}.")
