"""A kernel's feature space made explicit: coordinates in it, and the norm of a function."""

from collections import Counter
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxclass.analysis.theory.inputs import space_of, validated
from cvxclass.core import threads
from cvxclass.core.arrays import as_vector, feature_names
from cvxclass.engine.formulated import is_built_in_form
from cvxclass.engine.solution import Solution
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.kernels.standard import Polynomial

if TYPE_CHECKING:
    import pandas as pd


def rkhs_norm(f: Any, X: Any = None, kernel: Any = None) -> float:
    """‖f‖ = √(c′Kc) for f = Σ cᵢ K(xᵢ, ·). An intercept is no part of the norm.

    Parameters
    ----------
    f
        The coefficients c, or a ``Solution`` of a built-in form, which needs nothing else.
    X, kernel
        The rows xᵢ and the kernel, which is linear by default.

    Examples
    --------
    >>> import cvxclass as cc
    >>> rkhs_norm([2.0], [[0.3]], cc.RBF())
    2.0
    """
    if isinstance(f, Solution) and is_built_in_form(f.formulation) and X is None and kernel is None:
        return 2 / f.margin
    if isinstance(f, Solution) or X is None:
        raise ValueError(
            "Pass a Solution of a built-in form alone, or coefficients with their rows and kernel: "
            "rkhs_norm(c, X, kernel)."
        )
    inputs, kernel = validated(X, kernel)
    c = as_vector("c", f, inputs.shape[0])
    with threads.cores():
        space = space_of(inputs, kernel, centred=False)
        if isinstance(space, FeatureSpace):
            return float(np.linalg.norm(space.combine(c)[0]))
        return max(float(c @ space.times(c)), 0.0) ** 0.5


def polynomial_features(X: Any, kernel: Polynomial) -> "pd.DataFrame":
    """The explicit map φ of a polynomial kernel: rows whose inner products are K.

    Each column is named after its monomial, and holds it times the root of its coefficient in K.

    Examples
    --------
    >>> phi = polynomial_features([[1, 0]], Polynomial(degree=2))
    >>> phi.round(3).iloc[0].to_dict()
    {'1': 1.0, 'x1': 1.414, 'x2': 0.0, 'x1^2': 1.0, 'x1 x2': 0.0, 'x2^2': 0.0}
    """
    import pandas as pd

    if not (isinstance(kernel, Polynomial) and kernel.definite):
        raise ValueError(
            f"{kernel!r} has no explicit polynomial map. Pass cc.Polynomial(degree, gamma, coef0) "
            "with coef0 ≥ 0."
        )
    inputs = validated(X, kernel)[0]
    n, d = inputs.shape
    kernel.require_explicit(n, d)
    kernel.place(inputs)  # Refuses features on which the powers overflow.
    names = feature_names(X) or [f"x{k + 1}" for k in range(d)]
    factors = [None] * bool(kernel.coef0 > 0) + list(names)
    columns = [_monomial(term) for term in combinations_with_replacement(factors, kernel.degree)]
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(kernel.monomials(inputs), index, columns, copy=False)


def _monomial(term: tuple[str | None, ...]) -> str:
    powers = Counter(name for name in term if name is not None)
    return " ".join(name + f"^{power}" * (power > 1) for name, power in powers.items()) or "1"
