"""Equilibration: diagonal scalings that bring the terms of a conic form to order 1."""

import dataclasses

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.model.conic import Conic, Pair


@dataclasses.dataclass(frozen=True, eq=False)
class Equilibration:
    """The size that counts as 1 for each variable, for each row and for the objective."""

    columns: Floats
    rows: Floats
    objective: float

    @classmethod
    def near(cls, conic: Conic, x: Floats, objective: float | None = None) -> "Equilibration":
        """Units in which the terms of the problem are of order 1 around x."""
        columns = conic.scales(x)
        if objective:
            # No variable can be so large that its own term exceeds the whole objective.
            with np.errstate(divide="ignore", over="ignore"):
                by_square = np.sqrt(objective / np.abs(conic.diagonal))
                cap = np.minimum(by_square, objective / np.abs(conic.q))
            columns = np.maximum(np.where(columns > 0, np.minimum(columns, cap), cap), np.abs(x))
        columns = _positive(columns)
        costs = np.abs(conic.q) * columns + np.abs(conic.diagonal) * columns**2
        rows = _positive(conic.cones.shared(conic.largest_terms(columns)))
        return cls(columns, rows, float(_positive(costs.max(keepdims=True))[0]))

    def apply(self, conic: Conic) -> Conic:
        """The same problem in these units."""
        columns, rows = sp.diags_array(self.columns), sp.diags_array(1 / self.rows)
        P = sp.csc_array(columns @ conic.P @ columns / self.objective)
        A, q = sp.csc_array(rows @ conic.A @ columns), conic.q * self.columns / self.objective
        return Conic(P, q, conic.r / self.objective, A, conic.b / self.rows, conic.cones)

    def restore(self, pair: Pair) -> Pair:
        """A pair in these units, in the original ones."""
        return Pair(pair.x * self.columns, pair.z * self.objective / self.rows)


def _positive(sizes: Floats) -> Floats:
    """The nearest powers of two, which scale without rounding, and 1 where a size is unknown."""
    known = (sizes > 1e-100) & (sizes < 1e100)
    return 2.0 ** np.round(np.log2(np.where(known, sizes, 1.0)))
