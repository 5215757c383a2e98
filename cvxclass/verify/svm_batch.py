"""SVMs on the rows of one space, laid end to end so that one pass judges them all."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.core.blocks import Blocks
from cvxclass.kernels.spaces import KernelSpace, Space, summation_error
from cvxclass.model.svm import Rows

#: Up to this many multiplications, one block of kernel values is quicker than one per group.
FEW_PRODUCTS = 50_000_000


class SVMBatch(Rows):
    """Problems on one space. ``sides[p, g]`` is the y of group g in problem p, or 0 if left out.

    ``groups`` has an entry per row of the space, and so has ``upper`` or each problem's line of it.
    With a ``gram``, kernel values are read from it; without, each is computed once for all the
    problems that need it. A row whose bound is zero meets every condition and costs nothing.
    """

    def __init__(
        self,
        space: Space,
        groups: Indices,
        sides: Any,
        upper: Floats,
        fit_intercept: bool,
        gram: Floats | None = None,
    ) -> None:
        if gram is not None and gram.flags.writeable:
            raise ValueError("The certificate takes only the read-only matrix of space.gram().")
        self.shared, self.groups, self.sides, self.gram = space, groups, sides, gram
        table = sides.take(groups, axis=1)
        taking_part = np.flatnonzero(table != 0)
        blocks = Blocks(np.searchsorted(taking_part, len(groups) * np.arange(len(sides) + 1)))
        #: Each entry's place in a table with a row per problem and a column per row of the space.
        self.cells = taking_part
        self.positions = taking_part - blocks.spread(len(groups) * np.arange(len(sides)))
        bounds = upper[self.positions] if upper.ndim == 1 else upper.take(taking_part)
        super().__init__(table.take(taking_part).astype(float), bounds, blocks, fit_intercept)
        self.diagonal = space.diagonal[self.positions]
        if isinstance(space, KernelSpace):
            self.error_growth = space.error_growth[self.positions]
        else:  # An inner product of coordinates rounds once per term.
            self.error_growth = summation_error(space.points.width) / EPS

    def times(self, c: Floats) -> Floats:
        if self.gram is None:
            kernel, points = self.shared.kernel, self.shared.points
            support = np.flatnonzero(np.bincount(self.positions[c != 0]))
            if len(support) * len(points) * (points.width + 40) > FEW_PRODUCTS:
                return self._times_by_group(c)
            table, block = self.by_problem(c)[:, support], kernel.matrix(points[support], points)
            return (table @ block).take(self.cells)
        return (self.by_problem(c) @ self.gram).take(self.cells)

    def by_problem(self, c: Floats) -> Any:
        """A value per entry, as a sparse matrix with a row per problem."""
        used = np.flatnonzero(c != 0)
        entries = (c[used], self.positions[used], np.searchsorted(used, self.blocks.bounds))
        return sp.csr_array(entries, shape=(len(self.blocks), len(self.groups)))

    def _times_by_group(self, c: Floats) -> Floats:
        kernel, points, member = self.shared.kernel, self.shared.points, self.sides != 0
        used, result = np.flatnonzero(c != 0), np.empty(len(c))
        problem_of, row_of = np.divmod(self.cells[used], len(points))
        order = np.argsort(self.groups.astype(np.int16)[self.positions], kind="stable")
        counts = member.sum(axis=0) * np.bincount(self.groups, minlength=member.shape[1])
        entries = np.split(order, np.cumsum(counts)[:-1])

        def fill(group: int) -> None:
            # A group's rows meet the support vectors of all the problems that it takes part in.
            mine, columns = member[:, group], np.cumsum(member[:, group])
            theirs, own = mine[problem_of], entries[group].reshape(columns[-1], -1)
            support = np.flatnonzero(np.bincount(row_of[theirs]) > 0)
            table, lines = np.zeros((len(support), len(own))), support.searchsorted(row_of[theirs])
            table[lines, columns[problem_of[theirs]] - 1] = c[used[theirs]]
            rows = points[self.positions[own[0]]]
            result[own] = kernel.times(rows, points[support], table).T

        present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        if kernel.arithmetic and len(present) >= 3 * threads.available():
            threads.each(fill, present)
        else:
            for group in present:
                fill(group)
        return result
