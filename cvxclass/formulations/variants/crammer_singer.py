"""One problem for all classes at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.engine.conic.centring import Slopes
from cvxclass.formulations.variants.base import Variant
from cvxclass.kernels.standard import Linear


@dataclass(repr=False)
class CrammerSinger(Variant):
    """Each row's own class must outscore every other by 1, or pay for the worst shortfall.

    With a score fₖ(x) = x·wₖ + bₖ for each class k::

        minimize    ½ Σₖ ‖wₖ‖² + C Σ ξᵢ
        subject to  f_yᵢ(xᵢ) − fₖ(xᵢ) ≥ 1 − ξᵢ for k ≠ yᵢ    [alpha]
                    ξᵢ ≥ 0                                   [mu]
                    Σₖ bₖ = 0                                [shift]

    Adding a number to every bₖ changes nothing, so their sum is fixed. ``w`` and ``alpha`` have a
    column per class; a row's multiplier for its own class is zero.

    Parameters
    ----------
    C
        The price of slack. A row's weight multiplies it.
    kernel
        With a kernel, x stands for a row's coordinates in its feature space.
    fit_intercept
        False fixes b at 0, as in Crammer and Singer's own statement.

    Examples
    --------
    >>> solution = CrammerSinger(C=10).solve([[0], [2], [4]], ["a", "b", "c"])
    >>> solution.predict([[0.9], [1.1], [3.1]]).tolist()
    ['a', 'b', 'c']
    """

    C: float = 1.0
    kernel: Any = field(default_factory=Linear)
    fit_intercept: bool = True

    multiclass: ClassVar[bool] = True

    def state(self, data: Data) -> Program:
        import cvxpy as cp

        k = len(data.classes)
        member = np.eye(k)[data.labels]
        w, b = cp.Variable((data.d, k), name="w"), self.intercept((k,))
        xi = cp.Variable(data.n, name="xi")
        scores = data.X @ w + (cp.reshape(b, (1, k), "C") if self.fit_intercept else b)
        own = cp.sum(cp.multiply(member, scores), axis=1, keepdims=True)
        # Against its own class a row needs a lead of -1, which always holds.
        return Program(
            cp.Minimize(cp.sum_squares(w) / 2 + self.C * data.weight @ xi),
            alpha=own - scores >= (1 - 2 * member) - cp.reshape(xi, (data.n, 1), "C"),
            mu=xi >= 0,
            **({"shift": cp.sum(b) == 0} if self.fit_intercept else {}),
        )

    @property
    def _origin_slopes(self) -> Slopes | None:
        return _slopes if self.fit_intercept else None


def _slopes(data: Data, values: Mapping[str, Any]) -> Mapping[str, Floats | None]:
    """A move of the origin goes into the intercepts, less their mean."""
    w = values.get("w")
    return {"b": None if w is None else w - w.mean(axis=1, keepdims=True)}
