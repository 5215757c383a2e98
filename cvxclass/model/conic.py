"""A stated program as the matrices of a cone program, with its names kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.program import Program
from cvxclass.model.cones import ConeProduct, unpacking


class Pair(NamedTuple):
    """A point x of a cone program, and multipliers z for its rows."""

    x: Floats
    z: Floats


@dataclass(frozen=True, eq=False)
class Conic:
    """minimize ½ x′Px + q′x + r subject to b − Ax in the cones.

    Any x and z with Px + q + A′z = 0 and z in the dual cones prove the bound r − ½ x′Px − b′z.
    """

    P: Any
    q: Floats
    r: float
    A: Any
    b: Floats
    cones: ConeProduct

    @cached_property
    def by_rows(self) -> Any:
        """A as CSR, with no stored zeros."""
        rows = sp.csr_array(self.A, copy=True)
        rows.eliminate_zeros()
        return rows

    @cached_property
    def magnitudes(self) -> Any:
        """|A|, by rows."""
        rows = self.by_rows
        return sp.csr_array((np.abs(rows.data), rows.indices, rows.indptr), rows.shape)

    @cached_property
    def transposed(self) -> Any:
        """|A|′, by rows."""
        return self.magnitudes.T.tocsr()

    @cached_property
    def by_columns(self) -> Any:
        """A′. SciPy would build it anew for every product z @ A."""
        return self.A.T

    @cached_property
    def curvatures(self) -> Any:
        """|P|."""
        return abs(self.P)

    @cached_property
    def diagonal(self) -> Floats:
        """The diagonal of P."""
        return np.asarray(self.P.diagonal())

    @cached_property
    def squares(self) -> tuple[Floats, Floats]:
        """The squared length of each row and of each column of A, or 1 for an empty one."""
        rows, columns = (_per_row(np.add, M, M.data**2) for M in (self.by_rows, self.transposed))
        return np.where(rows > 0, rows, 1), np.where(columns > 0, columns, 1)

    def gradient(self, pair: Pair) -> Floats:
        """Px + q + A′z."""
        return self.P @ pair.x + self.q + self.by_columns @ pair.z

    def row_terms(self, x: Floats) -> Floats:
        """The summed size of the terms in each row."""
        return np.abs(self.b) + self.magnitudes @ np.abs(x)

    def column_terms(self, pair: Pair) -> Floats:
        """The summed size of the terms in each entry of Px + q + A′z."""
        return np.abs(self.q) + self.curvatures @ np.abs(pair.x) + self.transposed @ np.abs(pair.z)

    def scales(self, x: Floats) -> Floats:
        """The value at which each variable would weigh as much as the rest of its rows.

        This is its natural size, which stays meaningful where the variable itself is zero.
        """
        return _natural(self.magnitudes, self.transposed, self.squares[1], self.row_terms(x), x)

    def dual_scales(self, pair: Pair) -> Floats:
        """The natural size of each multiplier."""
        terms = self.column_terms(pair)
        return _natural(self.transposed, self.magnitudes, self.squares[0], terms, pair.z)

    def largest_terms(self, sizes: Floats) -> Floats:
        """The largest term of each row, when the variables have these sizes."""
        return np.maximum(np.abs(self.b), largest_products(self.magnitudes, sizes))

    def objective_terms(self, x: Floats) -> float:
        """The summed size of the objective's terms."""
        return float(x @ (self.P @ x) / 2 + np.abs(self.q) @ np.abs(x) + abs(self.r))


def largest_products(matrix: Any, sizes: Floats) -> Floats:
    """For each row of a CSR matrix, the largest product of an entry and its column's size."""
    return _per_row(np.maximum, matrix, matrix.data * sizes.take(matrix.indices))


def _per_row(combine: np.ufunc, matrix: Any, entries: Floats) -> Floats:
    found, filled = np.zeros(matrix.shape[0]), np.flatnonzero(np.diff(matrix.indptr))
    found[filled] = combine.reduceat(entries, matrix.indptr[filled])
    return found


def _natural(
    matrix: Any, transposed: Any, squares: Floats, terms: Floats, values: Floats
) -> Floats:
    sizes = np.maximum(transposed @ terms / squares, np.abs(values))
    # A second pass reaches an unknown whose rows hold nothing but other zeros, as in |w| ≤ t.
    lent = transposed @ largest_products(matrix, sizes) / squares
    return np.where(sizes < 1e-4 * lent, lent, sizes)


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program with its conic form. What has no name here was added by CVXPY for an atom.

    ``columns`` gives the place in x of each entry of a variable, or -1 for a structural zero.
    """

    program: Program
    conic: Conic
    columns: dict[str, Indices]
    rows: dict[str, slice]
    #: 1 if the program minimises. Otherwise -1, and the conic form minimises its negative.
    sign: int

    @classmethod
    def of(cls, program: Program) -> "Compiled":
        """The conic form, in which every stated constraint must have rows of its own."""
        import cvxpy as cp

        from cvxclass.core import cvxpy_internals

        P, q, r, A, b, cones, places, spans = cvxpy_internals.matrices(program.problem)
        if not all(np.isfinite(part).all() for part in (P.data, q, A.data, b)):
            raise ValueError("The stated problem holds NaN or infinity. Use finite constants.")
        conic, rows = Conic(P, q, r, A, b, ConeProduct(*cones)), {}
        columns = {name: places[variable.id] for name, variable in program.variables.items()}
        for name, constraint in program.constraints.items():
            if constraint.id in spans:
                rows[name] = spans[constraint.id]
            elif constraint.size:
                raise ValueError(
                    f"The constraint {name!r} has no rows of its own in CVXPY's conic form, so it "
                    "cannot be checked. Write it with real expressions and <=, == or >>."
                )
        sign = 1 if isinstance(program.objective, cp.Minimize) else -1
        return cls(program, conic, columns, rows, sign)

    def multiplier_layout(self, name: str) -> tuple[tuple[int, ...], Any]:
        """The shape of a multiplier, and for a matrix the map from its rows to its entries.

        The multiplier of any other nonlinear cone is its rows in a line, one cone after another.
        """
        import cvxpy as cp

        constraint, rows = self.program.constraints[name], self.rows[name]
        if isinstance(constraint, cp.PSD) and constraint.ndim == 2:
            return constraint.shape, unpacking(constraint.shape[0])
        flat = rows.start >= self.conic.cones.linear
        return ((rows.stop - rows.start,) if flat else constraint.shape), None

    def values(self, pair: Pair) -> dict[str, Any]:
        """The variables and multipliers by name."""
        padded = np.append(pair.x, 0.0)
        values = {name: np.array(padded[places] + 0.0) for name, places in self.columns.items()}
        for name, rows in self.rows.items():
            shape, unpack = self.multiplier_layout(name)
            entries = pair.z[rows] if unpack is None else unpack @ pair.z[rows]
            values[name] = np.array(entries.reshape(shape, order="F") + 0.0)
        return values

    def overwritten(self, pair: Pair, values: Mapping[str, Any]) -> Pair:
        """The pair, with each named variable and multiplier in ``values`` put in its place."""
        x, z = np.append(pair.x, 0.0), pair.z.copy()
        for name, value in values.items():
            if name in self.columns:
                x[self.columns[name]] = value
            elif name in self.rows:
                entries, unpack = np.ravel(value, order="F"), self.multiplier_layout(name)[1]
                z[self.rows[name]] = entries if unpack is None else entries @ unpack
        return Pair(x[:-1], z)

    def zeros(self) -> Pair:
        return Pair(np.zeros(len(self.conic.q)), np.zeros(len(self.conic.b)))

    def covered(self, names: Any) -> tuple[Any, Any]:
        """Masks of the columns and of the rows that belong to these names."""
        columns, rows = np.zeros(len(self.conic.q) + 1, bool), np.zeros(len(self.conic.b), bool)
        for name in names:
            if name in self.columns:
                columns[self.columns[name]] = True
            elif name in self.rows:
                rows[self.rows[name]] = True
        return columns[:-1], rows
