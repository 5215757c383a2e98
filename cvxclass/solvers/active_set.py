"""An active-set method for the dual on one block of rows. Every step raises the dual objective.

It works on signed multipliers a = y α in [low, high] and residuals r = y - f, f without its
offset. A row outside the basis may rest anywhere in its box, which is how duplicate rows and
singular kernels are carried.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.solvers.basis import Basis, Direction
from cvxclass.solvers.options import Budget

#: Called with the rows and weights of a direction along which the dual may be unbounded.
OnRay = Callable[[Indices, Floats], None]


@dataclass
class Block:
    """Some rows of a problem. Solvers update ``a``, ``residual`` and ``dw`` in place."""

    a: Floats
    residual: Floats
    low: Floats
    high: Floats
    tolerance: Floats
    dw: Any = 0.0
    #: The rise in the dual objective after which ``ascend`` stops.
    enough: float = np.inf

    def candidates(self) -> Indices:
        """The free rows, the one farthest from its bounds first."""
        room = np.minimum(self.a - self.low, self.high - self.a)
        return np.argsort(-room, kind="stable")[: int((room > 0).sum())]

    def ratio_test(self, rows: Indices, step: Floats) -> tuple[float, int]:
        """How far a step can go inside the box, and which of its entries stops it."""
        room = np.where(step > 0, self.high[rows], self.low[rows]) - self.a[rows]
        lengths = np.divide(room, step, out=np.full(len(rows), np.inf), where=step != 0)
        blocker = int(lengths.argmin())
        return max(0.0, float(lengths[blocker])), blocker

    def move(self, direction: Direction, length: float, blocker: int | None) -> None:
        """Take a step. The row that stops it lands exactly on its bound."""
        rows = direction.rows
        self.a[rows] += length * direction.step
        if length:
            self.residual -= length * direction.effect
        if direction.dw is not None:
            self.dw = self.dw + length * direction.dw
        if blocker is not None:
            rising = (direction.step[blocker] > 0) != bool(np.signbit(length))
            self.a[rows[blocker]] = (self.high if rising else self.low)[rows[blocker]]


def ascend(block: Block, basis: Basis, budget: Budget, on_ray: OnRay | None) -> None:
    """Solve the block's problem, as far as rounding and the budget allow.

    With a hard margin, ``on_ray`` is called on each nearly flat direction that no bound stops.
    """
    _solve_on_basis(block, basis, budget)
    a, residual, entering, gain = block.a, block.residual, None, 0.0
    for _ in range(20 * len(a) + 200):
        if budget.exhausted or gain > block.enough:
            break
        if basis.skip and not len(basis.rows):
            top = int(np.where(a < block.high, residual, -np.inf).argmax())
            basis.add(top if entering is None else entering)
            entering = None
        excess = residual - residual[basis.rows[0]] if basis.skip else residual
        if entering is None or not _violates(block, excess, entering):
            movable = np.where(excess > 0, a < block.high, a > block.low)
            violation = np.abs(excess) * movable - block.tolerance
            violation[basis.rows] = -1
            entering = int(violation.argmax())
            if violation[entering] <= 0:
                break
        budget.spend()
        edge, sign = basis.edge(entering), float(np.sign(excess[entering]))
        if on_ray is not None and edge.curvature <= 1e-10 * basis.scale * (edge.step @ edge.step):
            growth = sign * edge.step * np.where(block.high[edge.rows] > 0, 1, -1)
            if growth.min() >= -1e-7 * growth.max():
                on_ray(edge.rows, growth)
        room, blocker = block.ratio_test(edge.rows, sign * edge.step)
        wanted = abs(float(excess[entering])) / edge.curvature if edge.curvature else np.inf
        length = min(wanted, room)
        if not length * basis.scale < 1e60:
            break
        gain += length * (abs(float(excess[entering])) - length * edge.curvature / 2)
        if wanted < room:
            block.move(edge, sign * wanted, None)
            if edge.column is not None:
                basis.add(entering, edge.column)
            entering = None
        else:
            block.move(edge, sign * room, blocker)
            if blocker < len(basis.rows):
                basis.remove(blocker)
            else:
                entering = None
    np.clip(a, block.low, block.high, out=a)


def _violates(block: Block, excess: Floats, row: int) -> bool:
    bound = block.high if excess[row] > 0 else block.low
    return bool(abs(excess[row]) > block.tolerance[row] and block.a[row] != bound[row])


def _solve_on_basis(block: Block, basis: Basis, budget: Budget) -> None:
    """Newton steps on the basis, each dropping the row that stops it, until one is not stopped."""
    while len(basis.rows) > basis.skip and not budget.exhausted:
        budget.spend()
        newton = basis.newton(block.residual)
        room, blocker = block.ratio_test(newton.rows, newton.step)
        if room >= 1:
            block.move(newton, 1.0, None)
            return
        block.move(newton, room, blocker)
        basis.remove(blocker)
