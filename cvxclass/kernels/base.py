"""The kernel interface: tiles of a Gram matrix, and products with it in bounded memory."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix, as_matrix, dense, squared_norms
from cvxclass.core.parameters import Parameters
from cvxclass.kernels.definiteness import clip, symmetric


@dataclass(frozen=True, eq=False)
class Points:
    """Samples in the form that a kernel's ``tile`` reads.

    ``norms`` holds squared lengths where the kernel needs them. With a ``table`` of precomputed
    kernel values, ``values`` are positions in it. ``compiled`` allows Numba's inner loops.
    """

    values: Any
    norms: Any = None
    table: Any = None
    compiled: bool = False

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __getitem__(self, rows: Any) -> "Points":
        values = self.values
        if isinstance(rows, np.ndarray) and isinstance(values, np.ndarray) and rows.dtype != bool:
            values = values.take(rows, axis=0)
        else:
            values = values[rows]
        norms = None if self.norms is None else self.norms[rows]
        return Points(values, norms, self.table, self.compiled)

    def single(self) -> "Points":
        """The points in float32, if they are coordinates."""
        if self.table is not None or self.values.dtype != np.float64:
            return self
        norms = None if self.norms is None else self.norms.astype(np.float32)
        return Points(self.values.astype(np.float32), norms, None, self.compiled)

    @property
    def width(self) -> int:
        """Roughly the multiplications that one kernel value costs."""
        if sp.issparse(self.values):
            return int(self.values.nnz // max(len(self), 1)) + 1
        return int(self.values.shape[1]) if self.values.ndim == 2 else 1


@dataclass(repr=False)
class Kernel(Parameters):
    """Base of all kernels. A new one is a dataclass that defines ``evaluate(A, B)``.

    A kernel that is not positive semidefinite by construction has its Gram matrix tested before
    use. ``assume_psd=True`` skips that test where the matrix is too large for it, and the report
    says so.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from scipy.spatial.distance import cdist
    >>> @dataclass
    ... class Laplace(Kernel):
    ...     gamma: float = 1.0
    ...     def evaluate(self, A, B):
    ...         return np.exp(-self.gamma * cdist(A, B, "cityblock"))
    >>> Laplace()([[0.0], [1.0]]).round(3).tolist()
    [[1.0, 0.368], [0.368, 1.0]]
    """

    assume_psd: bool = field(default=False, kw_only=True, repr=False)

    #: Whether distinct points are always linearly independent in feature space.
    separates_distinct_points: ClassVar[bool] = False
    #: Whether the kernel is this library's own arithmetic: thread-safe, finite, in any precision.
    arithmetic: ClassVar[bool] = False

    @property
    def definite(self) -> bool:
        """Whether every Gram matrix is positive semidefinite by construction."""
        return False

    def evaluate(self, A: Any, B: Any) -> Any:
        """The kernel between every row of A and every row of B."""
        raise NotImplementedError(f"{type(self).__name__} must define evaluate(A, B).")

    def __call__(self, A: Any, B: Any = None) -> Floats:
        """The matrix of kernel values between the rows of A and those of B (by default, of A)."""
        A = self.validate_inputs(A)
        B = A if B is None else self.validate_inputs(B)
        if A.shape[1:] != B.shape[1:]:
            raise ValueError(f"A and B differ in their features: shapes {A.shape} and {B.shape}.")
        origin = self.origin(B)
        return self.matrix(self.place(A, origin), self.place(B, origin))

    def clipped(self) -> "Kernel":
        """This kernel with the negative eigenvalues of its training Gram matrix set to zero."""
        return Clipped(self)

    def __repr__(self) -> str:
        shown = [f.name for f in dataclasses.fields(self) if f.repr]
        shown += ["assume_psd"] * self.assume_psd
        return f"{type(self).__name__}({', '.join(f'{k}={getattr(self, k)!r}' for k in shown)})"

    def validate_inputs(self, X: Any, copy: bool = False) -> Any:
        """X in the form that this kernel accepts."""
        return as_matrix(X, copy=copy)

    def origin(self, X: Any) -> Floats | None:
        """A point to measure from, for a kernel that shifts do not change."""
        return None

    def place(self, X: Any, origin: Floats | None = None) -> Points:
        """Validated inputs, prepared for ``tile``."""
        return Points(X)

    def tile(self, A: Points, B: Points) -> Floats:
        """One block of kernel values, as a new array."""
        # Copies, since compiled code may demand arrays that it could write to. One array stays
        # one: scikit-learn then makes each row's distance from itself exactly zero.
        left = A.values.copy()
        right = left if B.values is A.values else B.values.copy()
        try:
            block = np.array(dense(values := self.evaluate(left, right)))
        except TypeError as error:
            raise ValueError(
                f"The kernel failed ({error}). It must take two collections of samples, "
                "k(A, B), and return the len(A) x len(B) matrix of its values."
            ) from error
        if block.shape != (len(A), len(B)) or block.dtype.kind not in "biuf":
            raise ValueError(
                f"The kernel returned {type(values).__name__} of shape {block.shape} for "
                f"{len(A)} and {len(B)} samples. k(A, B) must return a len(A) x len(B) matrix "
                "of real numbers."
            )
        if not np.isfinite(block).all():
            raise ValueError("The kernel returned NaN or infinity. Make its values finite.")
        return block if block.dtype.kind == "f" else block.astype(float)

    def diagonal(self, points: Points) -> Floats:
        """K(x, x) for each point."""
        parts = [points[span] for span in threads.spans(len(points), 64)]
        return np.concatenate([np.diag(self.tile(part, part)) for part in parts]).astype(float)

    def error_growth(self, points: Points) -> Any:
        """The relative error of a row's kernel values, in units of the machine epsilon."""
        return 4.0

    def entry_error(self, points: Points) -> float:
        """The most that cancellation adds to the error of any one kernel value of these rows."""
        return 0.0

    def matrix(self, A: Points, B: Points) -> Floats:
        """All kernel values between A and B."""
        step = max(_tile_shape(A)[0], 131_072 // max(len(B), 1))
        work = len(A) * len(B) * (A.width + 40)
        if work > 2 * PARALLEL_WORK and not sp.issparse(A.values):
            # Enough strips to share out, and to follow the diagonal closely.
            step = min(step, max(-(-len(A) // (threads.available() * (3 if A is B else 1))), 64))
        if not self.arithmetic or len(A) <= step:
            return self.tile(A, B)
        result = np.empty((len(A), len(B)), A.values.dtype)

        def fill(rows: slice) -> None:
            # By symmetry, a block of rows need only be computed up to the diagonal.
            stop = rows.stop if A is B else len(B)
            result[rows, :stop] = block = self.tile(A[rows], B[:stop])
            if A is B:
                result[: rows.start, rows] = block[:, : rows.start].T

        self._each(fill, threads.spans(len(A), step)[::-1], work)
        return result

    def times(self, A: Points, B: Points, coefficients: Floats) -> Floats:
        """K(A, B) @ coefficients, in tiles small enough to stay in the processor's cache."""
        result = np.zeros((len(A), *coefficients.shape[1:]))
        if len(A) * len(B) > WORTH_COMPILING:
            A = dataclasses.replace(A, compiled=True)
        height, width = _tile_shape(A)
        columns = [(B[span], coefficients[span]) for span in threads.spans(len(B), width)]
        height = max(height, height * width // max(len(B), 1))

        def add(rows: slice) -> None:
            part = A[rows]
            for points, weights in columns:
                threads.stop_if_abandoned()
                result[rows] += self.tile(part, points) @ weights

        work = len(A) * len(B) * (A.width + 40)
        if work > PARALLEL_WORK:
            height = min(height, -(-len(A) // threads.available()))
        self._each(add, threads.spans(len(A), height), work)
        return result

    def gram_times(self, points: Points, coefficients: Floats) -> Floats:
        """K(points, points) @ coefficients, from the tiles on and below the diagonal."""
        spans = threads.spans(len(points), min(_tile_shape(points)[0], len(points) // 4 + 1))
        parts, result = [points[span] for span in spans], np.zeros(coefficients.shape)

        def strip(k: int) -> Floats:
            rows, total = spans[k], np.zeros_like(result[: spans[k].stop])
            for columns, part in zip(spans[: k + 1], parts, strict=False):
                threads.stop_if_abandoned()
                tile = self.tile(parts[k], part)
                total[rows] += tile @ coefficients[columns]
                if columns != rows:
                    total[columns] += tile.T @ coefficients[rows]
            return total

        # A few strips at a time, since each returns a whole column.
        for group in threads.spans(len(spans), 64):
            for total in threads.each(strip, range(group.start, group.stop)[::-1]):
                result[: len(total)] += total
        return result

    def _each(self, task: Any, parts: list[slice], work: int) -> None:
        if self.arithmetic and work > PARALLEL_WORK:
            threads.each(task, parts)
        else:
            for part in parts:
                task(part)


@dataclass(repr=False)
class Clipped(Kernel):
    """Another kernel with the negative eigenvalues of its training Gram matrix set to zero.

    That is the nearest positive semidefinite matrix in the Frobenius norm. A new point's kernel
    values are projected on the same eigenvectors, so a training row gets the same decision value
    in prediction as in training. Called directly, as ``kernel(A, B)``, it takes B for the training
    rows.
    """

    kernel: Any

    def validate(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise ValueError(f"Only a Kernel can be clipped, not {self.kernel!r}.")

    def validate_inputs(self, X: Any, copy: bool = False) -> Any:
        return self.kernel.validate_inputs(X, copy)

    def clipped(self) -> Kernel:
        return self

    def __call__(self, A: Any, B: Any = None) -> Floats:
        kernel = self.kernel
        gram = symmetric(kernel(A if B is None else B))
        matrix, projector = clip(gram, np.ones(len(gram)))
        return matrix if B is None else kernel(A, B) @ projector

    def __repr__(self) -> str:
        return f"{self.kernel!r}.clipped()"


# Below this many multiplications, waking a thread costs more than it saves.
PARALLEL_WORK = 10_000_000
# Past this many kernel values, loading Numba pays for itself. No CVXPY problem has as many.
WORTH_COMPILING = 30_000_000


def _tile_shape(points: Points) -> tuple[int, int]:
    if sp.issparse(points.values):
        return 512, 4096
    # Wide rows need large tiles, or BLAS spends its time packing them.
    return (512, 1024) if points.width > 100 else (256, 512)


@dataclass(repr=False)
class DotProductKernel(Kernel):
    """A kernel computed from inner products, so that a tile is one matrix product."""

    arithmetic = True

    def from_products(self, products: Floats) -> Floats:
        """Kernel values from inner products, which may be overwritten."""
        return products

    def evaluate(self, A: Matrix, B: Matrix) -> Floats:
        return self(A, B)

    def place(self, X: Matrix, origin: Floats | None = None) -> Points:
        return Points(densify_if_faster(X))

    def tile(self, A: Points, B: Points) -> Floats:
        return self.from_products(inner_products(A, B))

    def diagonal(self, points: Points) -> Floats:
        return self.from_products(squared_norms(points.values))


def inner_products(A: Points, B: Points) -> Floats:
    """The inner product of every row of A with every row of B, C-ordered."""
    if (A.compiled or B.compiled) and sp.issparse(A.values) and sp.issparse(B.values):
        from cvxclass.kernels.sparse_products import sparse_products

        return sparse_products(A.values, B.values)
    if (A.compiled or B.compiled) and _worth_skipping_zeros(A.values, B.values):
        from cvxclass.kernels.skipping_zeros import products_skipping_zeros

        return products_skipping_zeros(A.values, B.values)
    return np.ascontiguousarray(dense(A.values @ B.values.T))


def _worth_skipping_zeros(A: Matrix, B: Matrix) -> bool:
    if not (isinstance(A, np.ndarray) and isinstance(B, np.ndarray) and A.dtype == B.dtype):
        return False
    if len(A) < 48 or len(B) < 128 or A.shape[1] < 24 or A.size * len(B) < 3_000_000:
        return False
    # BLAS multiplies a matrix by itself in half the time.
    return filled_share(A) < (0.15 if A is B else 0.33)


def filled_share(X: Floats) -> float:
    """About what share of a dense matrix's entries are not zero."""
    sample = X[:: len(X) // 16 + 1]
    return np.count_nonzero(sample != 0) / sample.size


def densify_if_faster(X: Matrix, one_in: int = 12) -> Matrix:
    """A sparse matrix made dense if one entry in so many is filled: BLAS then wins."""
    return X.toarray() if sp.issparse(X) and one_in * X.nnz >= X.shape[0] * X.shape[1] else X
