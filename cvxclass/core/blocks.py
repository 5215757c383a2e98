"""Several problems' arrays, laid end to end so that one pass serves them all."""

from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats


class Blocks:
    """Reductions over the consecutive stretches of an array that belong to different problems."""

    def __init__(self, bounds: Any) -> None:
        self.bounds = np.asarray(bounds, np.intp)
        self.starts = self.bounds[:-1]
        self.lengths = self.bounds[1:] - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, k: int) -> slice:
        return slice(self.bounds[k], self.bounds[k + 1])

    def sum(self, values: Any) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=float)

    def max(self, values: Any) -> Any:
        return np.maximum.reduceat(values, self.starts)

    def min(self, values: Any) -> Any:
        return np.minimum.reduceat(values, self.starts)

    def spread(self, values: Any) -> Any:
        """A value per problem, in a shape that broadcasts against a value per row."""
        return values if len(self) == 1 else np.repeat(values, self.lengths)
