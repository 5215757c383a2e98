"""SVMs on the same rows that differ in their labels and bounds, judged in one pass."""

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.kernels.spaces import KernelSpace, Space, summation_error
from cvxclass.verify.svm_batch import SVMBatch


class SVMFamily(SVMBatch):
    """A problem per line of ``y`` and ``upper``, on a space with this Gram matrix.

    A bound of zero leaves a row out of that problem: it meets every condition and costs nothing.
    """

    gram: Floats

    def __init__(
        self, space: Space, gram: Floats, y: Floats, upper: Floats, fit_intercept: bool
    ) -> None:
        super().__init__(space, np.arange(len(gram)), y, upper, fit_intercept, gram)
        if not isinstance(space, KernelSpace):
            # An inner product of coordinates rounds once per term.
            self.error_growth = summation_error(space.points.width) / EPS

    def times(self, c: Floats) -> Floats:
        # The problems share most of their support, so a dense product beats a sparse one.
        table = c.reshape(len(self.blocks), -1)
        used = np.flatnonzero(table.any(axis=0))
        if 2 * len(used) > len(self.gram):
            return (table @ self.gram).ravel()
        return (table[:, used] @ self.gram[used]).ravel()
