"""The training rows as points of a feature space, with or without explicit coordinates."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import blas, solve_triangular

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Indices, Matrix, frozen
from cvxclass.core.errors import TooLarge
from cvxclass.kernels import definiteness
from cvxclass.kernels.base import WORTH_COMPILING, Clipped, Kernel, Points, densify_if_faster
from cvxclass.kernels.columns import column_ranges, sum_without_rounding
from cvxclass.kernels.conditional import CENTRED, Centre, centre_in_place
from cvxclass.kernels.factor import factorise
from cvxclass.kernels.functions import Anchors, Expansion, Hyperplane, shifted
from cvxclass.kernels.standard import Linear, Polynomial
from cvxclass.kernels.supplied import Precomputed, as_kernel

#: The most rows whose Gram matrix is tested for definiteness or clipped.
MAX_TESTED_ROWS = 8_000
#: The most rows for which a whole Gram matrix, or its factor, is built on request.
MAX_GRAM_ROWS = 12_000
#: A polynomial kernel with at most this many monomials is handled by its explicit map.
MAX_MONOMIALS = 300
#: A square block of this many rows is worth computing only up to its diagonal.
SYMMETRIC_ROWS = 800


def summation_error(terms: Any) -> Any:
    """The error to expect in a sum of this many terms, relative to the sum of their sizes."""
    return EPS * (2 + np.sqrt(terms) / 8)


@dataclass(frozen=True, eq=False)
class Space:
    """Inner products between the training rows. ``notes`` say what was assumed or changed."""

    kernel: Kernel
    points: Points
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        # Solvers read these, and the certificate must find them as they were.
        frozen(self.points.values)
        for part in (*vars(self).values(), self.points.norms, self.points.table):
            if isinstance(part, np.ndarray):
                frozen(part)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def diagonal(self) -> Floats:
        """K(x, x) for each row."""
        return frozen(np.maximum(self.kernel.diagonal(self.points), 0))

    @property
    def tabular(self) -> bool:
        """Whether K is so much of a stored table that reading its whole rows is quickest."""
        table = self.points.table
        return table is not None and 10 * len(self) > len(table)

    def block(self, rows: Indices) -> Floats:
        """The Gram matrix of some rows, read-only."""
        points = self.points[rows]
        if self.tabular and np.array_equal(points.values, np.arange(len(points.table))):
            return frozen(points.table.astype(float, copy=False).view())
        return frozen(self.kernel.matrix(points, points).astype(float, copy=False))

    def gram(self) -> Floats:
        """The whole Gram matrix, read-only."""
        return frozen(self.writable_gram())

    def writable_gram(self) -> Floats:
        """The whole Gram matrix, as a new array that the caller may overwrite."""
        if len(self) > MAX_GRAM_ROWS:
            raise TooLarge(
                f"The Gram matrix of {len(self):,} rows is past the limit of {MAX_GRAM_ROWS:,}. "
                'Use fewer rows; the standard SVM needs no such matrix with solver="native".'
            )
        return self.kernel.matrix(self.points, self.points).astype(float, copy=False)

    def times(self, c: Floats, rows: Indices | None = None) -> Floats:
        """K c, on all rows or some. Only columns where c is not zero are computed."""
        used, points = np.flatnonzero(c != 0 if c.ndim == 1 else c.any(axis=1)), self.points
        if self.tabular and c.shape[1:] == (1,):
            return self.times(c[:, 0], rows)[:, None]
        wide = c.ndim == 1 and (rows is None or 10 * len(rows) > len(c))
        if self.tabular and wide and points.table.dtype == c.dtype:
            product = _table_times(points.table, points.values[used], c[used])
            return product[points.values if rows is None else points.values[rows]]
        if self.kernel.arithmetic and len(used) >= SYMMETRIC_ROWS:
            wanted = np.arange(len(c)) if rows is None else rows
            if len(square := used[np.isin(used, wanted, kind="table")]) >= SYMMETRIC_ROWS:
                return self._times_by_symmetry(c, wanted, square)
        return self.kernel.times(points if rows is None else points[rows], points[used], c[used])

    def _times_by_symmetry(self, c: Floats, rows: Indices, square: Indices) -> Floats:
        """K c on ``rows``. Those in ``square`` are both wanted and used."""
        # The whole product may be worth compiling where none of its three parts is.
        if not self.points.compiled and len(rows) * len(square) > WORTH_COMPILING:
            points = dataclasses.replace(self.points, compiled=True)
            return dataclasses.replace(self, points=points)._times_by_symmetry(c, rows, square)
        product, rest = np.empty(c.shape), c.copy()
        rest[square], others = 0, rows[np.isin(rows, square, invert=True, kind="table")]
        product[others] = self.times(c, others)
        product[square] = self.times(rest, square)
        product[square] += self.kernel.gram_times(self.points[square], c[square])
        return product[rows]

    def take(self, rows: Indices) -> Self:
        """The space of some of the rows."""
        return dataclasses.replace(self, points=self.points[rows])


def _table_times(table: Floats, columns: Indices, c: Floats) -> Floats:
    """table[:, columns] @ c, for a symmetric table."""
    if 6 * len(columns) < len(table):
        return c @ table[columns]
    return blas.get_blas_funcs("symv", [table])(1.0, table.T, np.bincount(columns, c, len(table)))


@dataclass(frozen=True, eq=False)
class FeatureSpace(Space):
    """Rows with explicit coordinates ``Z``: the features or their monomials, less a centre.

    ``extent`` bounds the size of each coordinate.
    """

    centre: Floats | None
    extent: Floats
    lift: Polynomial | None

    @property
    def Z(self) -> Matrix:
        return self.points.values

    def coordinates(self) -> Matrix:
        """The coordinates before centring."""
        return shifted(self.Z, None if self.centre is None else -self.centre)

    def times(self, c: Floats, rows: Indices | None = None) -> Floats:
        return (self.Z if rows is None else self.Z[rows]) @ (self.Z.T @ c)

    def combine(self, c: Floats) -> tuple[Floats, Floats]:
        """Z'c, and the rounding error to expect in each of its entries."""
        used = np.flatnonzero(c != 0)
        total, size = np.zeros((2, self.Z.shape[1]))
        step = max(32_768 // self.points.width, 4)
        pieces = [used[span] for span in threads.spans(len(used), step)]
        for rows in pieces:
            block, part = self.points[rows].values, c[rows]
            total += part @ block
            size += np.abs(part) @ abs(block)
        error = 2 * summation_error(len(used)) * size
        # An entry of Z'c enters the dual value squared, and that value is about Σ |c|.
        if 1e-8 * np.abs(c).sum() < error @ error < np.inf:
            # That leaves half an ulp in each product, in each c, and in each factor of a monomial.
            roundings = 1 if self.lift is None else 1 + self.lift.degree / 2
            return sum_without_rounding(self.Z, c, pieces, size), roundings * EPS * size
        return total, error

    def value_error(self, w: Floats) -> Floats:
        """The rounding error to expect in each entry of Z w."""
        unit = summation_error(self.points.width)
        if (bound := unit * float(self.extent @ np.abs(w))) < 1e-12:
            return np.full(len(self), bound)
        spans = threads.spans(len(self), max(65_536 // self.points.width, 64))
        return unit * np.concatenate([abs(self.Z[rows]) @ np.abs(w) for rows in spans])

    def hyperplane(self, w: Floats, offset: Any) -> Hyperplane:
        """The decision function Z w + offset."""
        return Hyperplane(w, offset, self.centre, self.lift)

    def from_coordinates(self, w: Floats, b: Any) -> Hyperplane:
        """The decision function whose training values are ``coordinates() @ w + b``."""
        return Hyperplane(w, b, None, self.lift)


@dataclass(frozen=True, eq=False)
class KernelSpace(Space):
    """Rows known only through a kernel. Row i is ``anchors.points[columns[i]]``.

    If the Gram matrix was clipped, ``projector`` carries coefficients over to the original kernel.
    If it was centred, all inner products here are the centred ones, and ``centred_on`` leads back.
    """

    anchors: Anchors
    columns: Indices
    error_growth: Floats
    projector: Floats | None = None
    #: The absolute rounding of each kernel value, from cancellation or from clipping.
    entry_error: float = 0.0
    centred_on: Centre | None = None
    #: What solvers keep from one problem on these rows for the next. No certificate reads it.
    kept: dict[str, Any] | None = None

    def take(self, rows: Indices) -> Self:
        return dataclasses.replace(
            self,
            points=self.points[rows],
            columns=self.columns[rows],
            error_growth=self.error_growth[rows],
            kept=None,
        )

    def compiled(self) -> Self:
        """The same space, allowed to use Numba. Its decision functions inherit that."""
        points = dataclasses.replace(self.anchors.points, compiled=True)
        return dataclasses.replace(
            self,
            points=dataclasses.replace(self.points, compiled=True),
            anchors=dataclasses.replace(self.anchors, points=points),
        )

    def tabulated(self, gram: Floats) -> Self:
        """The same space, reading its kernel values from their matrix."""
        table = Precomputed()
        return dataclasses.replace(self, kernel=table, points=table.place(gram))

    def expansion(self, c: Floats, b: Any, rows: Indices | None = None) -> Expansion:
        """The decision function K c + b, where c has an entry for each of ``rows``, or for all."""
        columns = self.columns if rows is None else self.columns[rows]
        if self.projector is not None:
            columns, c = np.arange(len(self.projector)), self.projector[:, columns] @ c
        else:
            used = np.flatnonzero(c if c.ndim == 1 else c.any(axis=1))
            columns, c = columns[used], c[used]
        if self.centred_on is not None:
            b = b - self.centred_on.shift(columns, c)
            columns, c = self.centred_on.balanced(columns, c)
        return Expansion(self.anchors, columns, c, b)

    @cached_property
    def _factor(self) -> tuple[Floats, Indices]:
        factor, pivots = factorise(
            self.writable_gram(), rounds_by_row=self.kernel.definite, noise=self.entry_error
        )
        return frozen(factor), pivots

    def coordinates(self) -> Floats:
        """Rows whose inner products are the Gram matrix: its pivoted Cholesky factor."""
        return self._factor[0]

    def coefficients(self, w: Floats) -> Floats:
        """A c for which K c is ``coordinates() @ w``."""
        factor, pivots = self._factor
        c = np.zeros((len(self), *w.shape[1:]))
        if len(pivots):
            c[pivots] = solve_triangular(factor[pivots], w, lower=True, trans="T")
        return c

    def from_coordinates(self, w: Floats, b: Any) -> Expansion:
        """The decision function whose training values are ``coordinates() @ w + b``."""
        return self.expansion(self.coefficients(w), b)


def build_space(
    kernel: Kernel, X: Any, weight: Floats, centred: bool
) -> FeatureSpace | KernelSpace:
    """The space of the rows of validated X whose weight is positive.

    ``centred`` allows a shift of the origin, which changes no problem that has a free intercept.
    The kernel then need only be conditionally positive definite.
    """
    rows = np.flatnonzero(weight)
    clipped = isinstance(kernel, Clipped)
    kernel = as_kernel(kernel.kernel) if isinstance(kernel, Clipped) else kernel
    if isinstance(kernel, Precomputed):
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"With a precomputed kernel, X must be the square Gram matrix of the training "
                f"rows, but its shape is {X.shape}."
            )
        origin, points = None, kernel.place(X)[rows]
    else:
        X = X if len(rows) == len(weight) else X[rows]
        if type(kernel) is Linear:
            # Products with a vector gain less from BLAS than a kernel's products of matrices.
            return _feature_space(densify_if_faster(X, one_in=5), centred, None)
        origin = kernel.origin(X)
        points = kernel.place(X, origin)
    if type(kernel) is Polynomial and kernel.definite:
        count = kernel.feature_count(X.shape[1])
        if count <= MAX_MONOMIALS and count * len(rows) <= 50_000_000:
            return _feature_space(kernel.monomials(X), centred, kernel)
    growth = np.broadcast_to(kernel.error_growth(points), len(rows))
    anchors = Anchors(kernel, origin, points)
    space = KernelSpace(kernel, points, (), anchors, np.arange(len(rows)), growth)
    return space if kernel.definite else _definite_version(space, weight, clipped, centred)


def _feature_space(Z: Matrix, centred: bool, lift: Polynomial | None) -> FeatureSpace:
    low, high = column_ranges(Z)
    # Within a factor of two of each other, numbers subtract exactly. So only such columns are
    # shifted: the problem stays the same to the last bit, and the rest have no offset to speak of.
    offset = centred & (np.abs(low + high) > 3 * (high - low))
    # A shift copies the data, so it waits for a column that would lose a digit without it.
    needed = (offset & (np.abs(low + high) > 20 * (high - low))).any()
    centre = np.where(offset, (low + high) / 2, 0.0) if needed else None
    if centre is not None:
        Z, low, high = shifted(Z, centre), low - centre, high - centre
    return FeatureSpace(Linear(), Points(Z), (), centre, np.maximum(-low, high), lift)


def _definite_version(space: KernelSpace, weight: Floats, clip: bool, centred: bool) -> KernelSpace:
    kernel, rows = space.kernel, np.flatnonzero(weight)
    if len(rows) > MAX_TESTED_ROWS:
        if kernel.assume_psd and not clip:
            note = "The kernel was assumed positive semidefinite; the gap is a bound only if it is."
            return dataclasses.replace(space, notes=(note,))
        raise TooLarge(
            f"{kernel!r} is not positive semidefinite by construction, and {len(rows):,} rows are "
            f"too many to test or clip (the limit is {MAX_TESTED_ROWS:,}). Use fewer rows, or, if "
            "you know that it is, build the kernel with assume_psd=True, as in "
            "cc.Precomputed(assume_psd=True) or cc.KernelFunction(k, assume_psd=True)."
        )
    given = kernel.matrix(space.points, space.points)
    gram, eps = definiteness.symmetric(given), float(np.finfo(given.dtype).eps)
    del given
    space = dataclasses.replace(space, entry_error=kernel.entry_error(space.points))
    allowance, dtype_allowance = (definiteness.rounding_allowance(gram, e) for e in (EPS, eps))
    if definiteness.has_cholesky_factor(gram, allowance):
        return space.tabulated(gram)
    only_rounded = eps > EPS and definiteness.has_cholesky_factor(gram, dtype_allowance)
    if centred and not clip and not only_rounded:
        # Each centred entry is made of four, and keeps their rounding however small it is itself.
        error = 4 * (space.entry_error + EPS * float(max(gram.max(), -gram.min())))
        space = dataclasses.replace(
            space, notes=(CENTRED,), entry_error=error, centred_on=centre_in_place(gram)
        )
    if not clip:  # Cancellation in the entries must not pass for a negative eigenvalue.
        allowance += len(gram) * space.entry_error
    if (negative := definiteness.negative_direction(gram, allowance)) is None:
        return space.tabulated(gram)
    least, direction = negative
    if not clip and least < -dtype_allowance:
        raise definiteness.refusal(repr(kernel), space.centred_on, weight, least, direction)
    skew = weight.max() / weight[rows].min()
    entry_error = 4 * EPS * float(np.linalg.norm(gram, ord=1)) * float(np.sqrt(skew / len(gram)))
    entry_error += space.entry_error
    gram, projector = definiteness.clip(gram, weight[rows])
    reason = "as asked" if clip else "since only its dtype's rounding made it indefinite"
    note = f"The Gram matrix was clipped, {reason}. Its least eigenvalue was {least:.3g}."
    return dataclasses.replace(
        space.tabulated(gram),
        notes=(*space.notes, note),
        projector=projector,
        entry_error=entry_error,
    )
