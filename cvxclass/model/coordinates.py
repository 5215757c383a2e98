"""``data.X`` for a kernel, as a symbol. A statement that works on it needs no Gram matrix."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.model.matching import generic


class Coordinates(cp.Parameter):
    """The rows in feature space, as a placeholder. NumPy cannot compute with it, and raises."""

    def __init__(self, n: int, d: int) -> None:
        super().__init__((n, d), name="X", value=generic(n * d).reshape(n, d) - 0.75)

    __hash__ = cp.Parameter.__hash__

    def __mul__(self, other: Any) -> Any:
        # As for an array, * multiplies entry by entry.
        return cp.multiply(np.broadcast_to(other, self.shape), self)

    __rmul__ = __mul__

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("The coordinates have no values yet.")
