"""A row taken out of an optimum by exact pivots, for rows with few coordinates."""

import copy

import numpy as np

from cvxclass.arrays import Floats
from cvxclass.certificates.svm_problem import SVM, Point
from cvxclass.solvers import multipliers
from cvxclass.solvers.active_set import Block, ascend
from cvxclass.solvers.homotopy import Geometry
from cvxclass.solvers.options import Budget, Options

# A residual that no other row can outweigh, so that its row goes all the way to zero.
PUSH = 1e12


class Removal:
    """One optimum with its factorised basis, from which each smaller problem starts."""

    def __init__(self, geometry: Geometry, C: float, a: Floats, w: Floats) -> None:
        self.geometry, self.a, self.w, self.whole = geometry, a, w, geometry.problem(C)
        space = self.whole.space
        self.residual = self.whole.y - space.Z @ w  # type: ignore[union-attr]
        self.tolerance = 1e-12 + space.value_error(w)  # type: ignore[union-attr]
        self.basis = geometry.basis(self._block().candidates())

    def without(self, problem: SVM) -> Point:
        """The optimum of the same problem with some bounds set to zero, if pivots find it."""
        block, basis = self._block(), copy.copy(self.basis)
        basis.R, basis.Q = basis.R.copy(order="F"), basis.Q.copy(order="F")
        for row in np.flatnonzero(problem.upper == 0):
            block.residual[row] = -PUSH * problem.y[row]
            for position in np.flatnonzero(basis.rows == row):
                basis.remove(int(position))
        with np.errstate(over="ignore"):
            ascend(block, basis, Budget(Options()), None)
        w = self.w + self.geometry.in_place(block.dw + np.zeros(len(self.w)))
        offset = multipliers.offsets(problem, block.a, block.residual)[0]
        return Point(np.abs(block.a), float(offset), w)

    def _block(self) -> Block:
        return Block(self.a.copy(), self.residual.copy(), *self.whole.box, self.tolerance)
