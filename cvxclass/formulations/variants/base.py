"""What the SVM and its ready-made variants share."""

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
        self._validate_cost(getattr(self, "C", 1.0))
        as_kernel(getattr(self, "kernel", None)).validate()
        if not isinstance(flag := getattr(self, "fit_intercept", True), bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {flag!r}.")

    def _validate_cost(self, C: Any) -> None:
        require_positive("C", C)

    def intercept(self, shape: tuple[int, ...] = ()) -> Any:
        """The variable b, or 0 if ``fit_intercept`` is False."""
        import cvxpy as cp

        return cp.Variable(shape, name="b") if getattr(self, "fit_intercept", True) else 0.0


def require_nu(nu: Any) -> None:
    require_positive("nu", nu)
    if nu > 1:
        raise ValueError(f"nu is a share of the rows, so at most 1, not {nu!r}.")
