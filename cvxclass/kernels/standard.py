"""The kernels of the lectures. Parameters mean what they mean in scikit-learn."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats, Matrix, dense, squared_norms
from cvxclass.core.errors import TooLarge
from cvxclass.core.parameters import require_count, require_finite, require_positive
from cvxclass.kernels.base import DotProductKernel, Points, densify_if_faster, inner_products

MAX_DEGREE = 1_000
#: The limits of an explicit map: its degree, its columns and its values.
MAX_MAP_DEGREE, MAX_MAP_COLUMNS, MAX_MAP_VALUES = 100, 500_000, 100_000_000


@dataclass(repr=False)
class Linear(DotProductKernel):
    """K(x, z) = x·z."""

    @property
    def definite(self) -> bool:
        return True


@dataclass(repr=False)
class Polynomial(DotProductKernel):
    """K(x, z) = (gamma x·z + coef0)^degree, which is positive semidefinite if coef0 ≥ 0.

    Parameters
    ----------
    degree
        The highest degree of the monomials in feature space.
    gamma
        The factor on the inner product. A larger one favours the high degrees.
    coef0
        The constant. A larger one favours the low degrees, and 0 leaves only the highest.
    """

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 1.0

    def validate(self) -> None:
        require_count("degree", self.degree, least=0)
        if self.degree > MAX_DEGREE:
            raise TooLarge(
                f"A degree of {self.degree:,} is past the limit of {MAX_DEGREE:,}. Lower the "
                "degree, or use cc.RBF, which includes every power."
            )
        require_positive("gamma", self.gamma)
        require_finite("coef0", self.coef0)

    @property
    def definite(self) -> bool:
        return bool(self.coef0 >= 0)

    def from_products(self, products: Floats) -> Floats:
        products *= float(self.gamma)
        products += float(self.coef0)
        if self.degree < 2:
            return products if self.degree else np.ones_like(products)
        # Repeated multiplication is many times faster than pow.
        power = products * products
        for _ in range(self.degree - 2):
            power *= products
        return power

    def place(self, X: Matrix, origin: Floats | None = None) -> Points:
        largest = self.gamma * float(squared_norms(X).max()) + abs(self.coef0)
        if self.degree * math.log10(max(largest, 1.0)) > 150:
            raise ValueError(
                f"{self!r} overflows on these features. Scale them, or lower gamma or the degree."
            )
        return super().place(X)

    def error_growth(self, points: Points) -> float:
        return 2.0 * self.degree

    def entry_error(self, points: Points) -> float:
        # A negative coef0 cancels up to its own size of gamma x·z, but none of that rounding.
        if self.coef0 >= 0:
            return 0.0
        X, spans = points.values, threads.spans(len(points), 256)
        cancelled = min(self.gamma * squared_norms(X).max(), -self.coef0)
        error = EPS * math.sqrt(points.width + 2) * cancelled
        base = max(np.abs(self.gamma * dense(X[rows] @ X.T) + self.coef0).max() for rows in spans)
        return float(error * self.degree * (base + error) ** max(self.degree - 1, 0))

    def feature_count(self, d: int) -> int:
        """The number of monomials in the explicit map of d features."""
        return math.comb(d + (self.coef0 > 0) + self.degree - 1, self.degree)

    def require_explicit(self, n: int, d: int) -> None:
        """Refuse an explicit map of n rows of d features that is too large to build."""
        count = self.feature_count(d) if self.degree <= MAX_MAP_DEGREE else math.inf
        if count > MAX_MAP_COLUMNS or n * count > MAX_MAP_VALUES:
            raise TooLarge(
                f"The map of {self!r} on {n:,} rows of {d:,} features is past the limits: degree "
                f"{MAX_MAP_DEGREE}, {MAX_MAP_COLUMNS:,} columns, {MAX_MAP_VALUES:,} values. Use "
                "the kernel itself."
            )

    def monomials(self, X: Matrix) -> Floats:
        """The explicit feature map of validated inputs: rows whose inner products are K."""
        base = math.sqrt(self.gamma) * dense(X)
        if self.coef0 > 0:
            base = np.column_stack([np.full(len(base), math.sqrt(self.coef0)), base])
        terms = list(combinations_with_replacement(range(base.shape[1]), self.degree))
        orderings = [
            math.factorial(self.degree) / math.prod(math.factorial(t.count(k)) for k in set(t))
            for t in terms
        ]
        features = np.tile(np.sqrt(orderings), (len(base), 1))
        for factor in zip(*terms, strict=True):
            features *= base[:, factor]
        return features


# Up to this value of gamma |x|², the rounding of an inner product is within a kernel's usual error.
LONG_ROWS = 32.0


@dataclass(repr=False)
class Tanh(DotProductKernel):
    """K(x, z) = tanh(gamma x·z + coef0). Usually indefinite: use ``Tanh(...).clipped()``.

    Parameters
    ----------
    gamma
        The factor on the inner product, which sets the steepness.
    coef0
        The constant, which moves the steep part.
    """

    gamma: float = 1.0
    coef0: float = 0.0

    def validate(self) -> None:
        require_positive("gamma", self.gamma)
        require_finite("coef0", self.coef0)

    def from_products(self, products: Floats) -> Floats:
        products *= float(self.gamma)
        products += float(self.coef0)
        return np.tanh(products, out=products)

    def entry_error(self, points: Points) -> float:
        # Long rows at right angles leave the rounding of their product where tanh is steep.
        X, worst = points.values, 0.0
        if self.gamma * squared_norms(X).max() <= LONG_ROWS:
            return worst
        sizes = abs(X)
        for rows in threads.spans(len(points), 256):
            error = EPS * (self.gamma * dense(sizes[rows] @ sizes.T) - LONG_ROWS).clip(0)
            nearest = (np.abs(self.gamma * dense(X[rows] @ X.T) + self.coef0) - error).clip(0)
            worst = max(worst, float((np.tanh(nearest + error) - np.tanh(nearest)).max()))
        return worst


# Past this value of gamma |x|², expanding |x - z|² into inner products loses too many digits.
FAR = 32.0


@dataclass(repr=False, init=False)
class RBF(DotProductKernel):
    """The Gaussian kernel, K(x, z) = exp(-gamma |x - z|²) = exp(-|x - z|²/σ²).

    Parameters
    ----------
    gamma
        How fast K falls with distance; 1 by default. A larger one lets the boundary bend more.
    sigma
        The width σ, in place of gamma = 1/σ². If your book divides by 2s², pass σ = √2 s.

    Examples
    --------
    >>> RBF(sigma=2)
    RBF(gamma=0.25)
    """

    gamma: float = 1.0

    separates_distinct_points = True

    def __init__(
        self, gamma: float | None = None, *, sigma: float | None = None, assume_psd: bool = False
    ) -> None:
        if sigma is not None:
            if gamma is not None:
                raise ValueError("gamma = 1/sigma² sets the same width. Pass only one of them.")
            require_positive("sigma", sigma)
            gamma = 1 / sigma / sigma
        self.gamma, self.assume_psd = 1.0 if gamma is None else gamma, assume_psd
        self.validate()

    def validate(self) -> None:
        require_positive("gamma", self.gamma)

    @property
    def definite(self) -> bool:
        return True

    def origin(self, X: Matrix) -> Floats | None:
        sample = densify_if_faster(X[:: -(-X.shape[0] // 1000)])
        if sp.issparse(sample):
            return None
        mean = np.ones(len(sample)) @ sample / len(sample)
        # A shift copies the data, which is worth it only if it shortens the rows a good deal.
        return mean if 2 * len(sample) * (mean @ mean) > np.vdot(sample, sample) else None

    def place(self, X: Matrix, origin: Floats | None = None) -> Points:
        values = densify_if_faster(X) if origin is None else dense(X) - origin.astype(X.dtype)
        return Points(values, float(self.gamma) * squared_norms(values))

    def diagonal(self, points: Points) -> Floats:
        return np.ones(len(points))

    def error_growth(self, points: Points) -> Floats:
        return 2 + 4 * np.minimum(points.norms, FAR)

    def tile(self, A: Points, B: Points) -> Floats:
        block = inner_products(A, B)
        if A.compiled or B.compiled:
            from cvxclass.kernels.exponential import gaussian_in_place

            # Copies, since Numba would compile again for each that is read-only.
            gaussian_in_place(block, 2.0 * self.gamma, A.norms.copy(), B.norms.copy())
        else:
            block *= 2.0 * float(self.gamma)
            block -= A.norms[:, None]
            block -= B.norms
            np.exp(np.clip(block, -600, 0, out=block), out=block)
        if block.size and A.norms.max() > FAR:
            self._mend_far_rows(block, A, B)
        return block

    def _mend_far_rows(self, block: Floats, A: Points, B: Points) -> None:
        """Recompute from differences each value that is less exact than those of near rows."""
        # Single precision only steers solvers, so it can bear larger errors.
        limit = FAR if block.dtype == np.float64 else 8 * FAR
        threshold = limit / np.maximum(A.norms, limit / 2)
        # Where the exponent has lost all its digits, even a value of zero may really be large.
        threshold[4 * np.finfo(block.dtype).eps * np.sqrt(A.width) * A.norms > 1] = -1
        far = np.flatnonzero(threshold < 1)
        if 2 * len(far) < len(block):
            rows, columns = np.divmod(np.flatnonzero(block[far] > threshold[far, None]), len(B))
            rows = far[rows]
        else:
            rows, columns = np.divmod(np.flatnonzero(block > threshold[:, None]), len(B))
        for part in threads.spans(len(rows), max(100_000 // A.width, 256)):
            exponents = self.gamma * squared_norms(A[rows[part]].values - B[columns[part]].values)
            block[rows[part], columns[part]] = np.exp(-exponents) * (exponents < 50)
