"""SVMs on the same rows that differ in their labels and bounds, judged in one pass."""

import numpy as np

from cvxclass.arrays import EPS, Floats
from cvxclass.certificates.svm_problem import Blocks, Rows
from cvxclass.kernels.spaces import KernelSpace, Space, summation_error


class SVMFamily(Rows):
    """A problem per line of ``y`` and ``upper``, on a space with this Gram matrix.

    A bound of zero leaves a row out of that problem: it meets every condition and costs nothing.
    """

    def __init__(
        self, space: Space, gram: Floats, y: Floats, upper: Floats, fit_intercept: bool
    ) -> None:
        self.shared, self.gram, self.y, self.upper = space, gram, y.ravel(), upper.ravel()
        self.blocks, self.fit_intercept = Blocks(len(gram) * np.arange(len(y) + 1)), fit_intercept
        self.diagonal = np.tile(space.diagonal, len(y))
        # An inner product of coordinates rounds once per term.
        terms = np.full(len(gram), summation_error(space.points.width) / EPS)
        growth = space.error_growth if isinstance(space, KernelSpace) else terms
        self.error_growth = np.tile(growth, len(y))

    def times(self, c: Floats) -> Floats:
        table = c.reshape(len(self.blocks), -1)
        used = np.flatnonzero(table.any(axis=0))
        if 2 * len(used) > len(self.gram):
            return (table @ self.gram).ravel()
        return (table[:, used] @ self.gram[used]).ravel()
