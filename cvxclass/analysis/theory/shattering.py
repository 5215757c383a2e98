"""Whether planes in feature space can give a set of points every labelling."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.linalg import pinv, svd

from cvxclass.analysis.theory.inputs import space_of, validated
from cvxclass.core import threads
from cvxclass.core.arrays import Floats, dense, first_equal_rows
from cvxclass.core.errors import NotCertified, NotSeparable, TooLarge
from cvxclass.formulations.standard import HardMarginPrimal
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.spaces import FeatureSpace
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import Precomputed
from cvxclass.verify.report import Report

#: The most points whose separable labellings are counted.
MAX_COUNTED = 12
#: The most points that are tested, and the most numbers that may describe them.
MAX_POINTS, MAX_VALUES = 1_000, 20_000_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Shattering(Report):
    """What ``shatter`` returns. ``ok`` means that the points are shattered.

    Attributes
    ----------
    separable, total
        How many labellings a plane achieves, and 2^N. The first is None if more than 12 points
        are not shattered.
    labelling
        Labels of ±1 that no plane achieves, or None.
    witness
        Weights that sum to 1 in each class of that labelling and give both the same mean, up to
        rounding; or None.
    """

    separable: int | None
    total: int
    labelling: NDArray[Any] | None = None
    witness: Floats | None = None

    @property
    def ok(self) -> bool:
        return self.labelling is None

    @property
    def verdict(self) -> str:
        return "SHATTERED" if self.ok else "NOT SHATTERED"

    def facts(self) -> list[tuple[str, str]]:
        facts = []
        if self.separable is not None:
            counted = f"{self.separable:,} of {self.total:,}"
            facts.append(("labellings", counted if self.total <= 2**MAX_COUNTED else "all"))
        if self.labelling is not None:
            facts.append(("fails on", " ".join("+" if y > 0 else "−" for y in self.labelling)))
            facts.append(("because", "the hulls of its classes meet, at the weights in .witness"))
        return facts


def shatter(X: Any, kernel: Any = None) -> Shattering:
    """Test whether sign(w·φ(x) + b) can label these points in all 2^N ways.

    It can exactly when the points are affinely independent in feature space. Otherwise the signs
    of a dependency are a labelling that fails, which is Radon's theorem.

    Examples
    --------
    >>> square = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> result = shatter(square)
    >>> result.ok, result.separable, result.total, result.labelling.tolist()
    (False, 14, 16, [1, -1, -1, 1])
    >>> shatter(square[:3]).ok
    True
    """
    inputs, kernel = validated(X, kernel)
    n = inputs.shape[0]
    if n > MAX_POINTS:
        raise TooLarge(f"{n:,} points are past the limit of {MAX_POINTS:,}. Test some of them.")
    common: dict[str, Any] = {"title": f"{n:,} points, {kernel!r}", "checks": (), "total": 2**n}
    with threads.cores():
        inputs, kernel = _simplified(inputs, kernel)
        A = np.column_stack([inputs, np.ones(n)])
        # f = A A⁺ y is then within ½ of y, for every labelling y.
        if np.abs(A @ pinv(A) - np.eye(n)).sum(axis=1).max() < 0.5:
            return Shattering(**common, separable=2**n)
        U, sizes, _ = svd(A, full_matrices=A.shape[1] < n)
        dependency = U[:, -1]
        # Singular values that fade away into rounding, with no gap, prove no dependency.
        fading = ((sizes > 1e-14 * sizes[0]) & (sizes < 1e-10 * sizes[0])).any()
        doubtful = fading and np.count_nonzero(A.any(axis=0)) >= n
        used = np.abs(dependency) > 1e-12
        labelling = np.where(used & (dependency * dependency[used][0] < 0), -1, 1)
        if doubtful or (witness := _overlap(inputs, kernel, labelling)) is None:
            raise NotCertified(
                "The points are so nearly dependent that float64 cannot decide whether they are "
                "shattered. Centre and scale the features, or test fewer points."
            )
        separable = _count(inputs, kernel, n) if n <= MAX_COUNTED else None
    return Shattering(**common, separable=separable, labelling=labelling, witness=witness)


def _coordinates(Z: Any) -> Floats:
    Z = Z[:, np.unique(np.append(Z.indices, 0))] if sp.issparse(Z) else Z
    if Z.shape[0] * Z.shape[1] > MAX_VALUES:
        raise TooLarge(
            f"{Z.shape[0]:,} points of {Z.shape[1]:,} features are past the limit of "
            f"{MAX_VALUES:,} values. Test fewer points."
        )
    return dense(Z)


def _simplified(inputs: Any, kernel: Kernel) -> tuple[Floats, Kernel]:
    """Coordinates, or else a Gram matrix, of size about 1, that allow the same labellings."""
    if kernel.separates_distinct_points:
        # Then only repeats are dependent, however close rounding brings the other points.
        rows = first_equal_rows(_coordinates(inputs))
        return np.eye(len(rows))[rows], Linear()
    space = space_of(inputs, kernel, centred=True)
    explicit = isinstance(space, FeatureSpace)
    A = _coordinates(space.Z) if isinstance(space, FeatureSpace) else space.gram()
    # Powers of two scale without rounding, so points on a line stay on it.
    exponent = np.frexp(np.abs(A).max(axis=0 if explicit else None))[1]
    return np.ldexp(A, -exponent), Linear() if explicit else Precomputed()


def _overlap(inputs: Any, kernel: Kernel, labelling: Any) -> Floats | None:
    """Weights of a point in both hulls, or None if a certified plane parts them."""
    try:
        HardMarginPrimal(kernel).solve(inputs, labelling, solver="native", progress=False)
    except NotSeparable as error:
        return error.witness
    return None


def _count(inputs: Any, kernel: Kernel, n: int) -> int:
    # Negating a labelling negates f, so the first label is fixed. b alone gives the constant one.
    labellings = np.array([(1, *rest) for rest in product((1, -1), repeat=n - 1)])[1:]
    separable = 1
    while len(labellings):
        y, labellings = labellings[0], labellings[1:]
        if (witness := _overlap(inputs, kernel, y)) is None:
            separable += 1
        else:
            # The same weights refute every labelling that parts their rows in the same way.
            used = witness > 0
            labellings = labellings[np.abs(labellings[:, used] @ y[used]) < used.sum()]
    return 2 * separable
