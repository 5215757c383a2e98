"""Whether a Gram matrix is positive semidefinite, and the nearest one that is."""

import numpy as np
from scipy.linalg import eigh, lapack

from cvxclass.core import threads
from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.errors import IndefiniteKernel
from cvxclass.kernels.conditional import Centre

#: A square of this side is transposed within the processor's cache.
TILE = 200


def symmetric(gram: Floats) -> Floats:
    """The matrix in float64 and exactly symmetric, if it is so up to its dtype's rounding."""
    if gram.shape[0] != gram.shape[1]:
        raise ValueError(
            f"A Gram matrix must be square, but this one has shape {gram.shape}. "
            "Pass the kernel values between all pairs of training rows."
        )
    result, spans = np.empty(gram.shape), threads.spans(len(gram), TILE)

    def average(k: int) -> tuple[float, float]:
        """Fill a strip up to the diagonal, and its mirror image. Returns the skew and size."""
        rows, skew, size = spans[k], 0.0, 0.0
        for columns in spans[: k + 1]:
            lower, upper = gram[rows, columns].astype(float), gram[columns, rows].T.copy()
            skew = max(skew, float(np.abs(lower - upper).max()))
            lower += upper
            lower /= 2
            size = max(size, float(np.abs(lower).max()))
            result[rows, columns], result[columns, rows] = lower, lower.T
        return skew, size

    skew, size = np.max(threads.each(average, range(len(spans))[::-1]), axis=0)
    if skew > np.finfo(gram.dtype).eps ** 0.6 * size:
        i, j = np.unravel_index(np.subtract(gram, gram.T, out=result).argmax(), gram.shape)
        raise ValueError(
            f"The kernel is not symmetric: K[{i}, {j}] = {gram[i, j]:.6g} but K[{j}, {i}] = "
            f"{gram[j, i]:.6g}. Use (K + K.T) / 2 if that is what you mean."
        )
    return result


def rounding_allowance(gram: Floats, eps: float = EPS) -> float:
    """How negative an eigenvalue can be made by entries that are each a few roundings off."""
    return 32 * eps * float(np.linalg.norm(gram))


def has_cholesky_factor(gram: Floats, allowance: float) -> bool:
    """Whether every eigenvalue is above -allowance, at a tenth of the cost of finding the least."""
    shifted = gram.copy()
    shifted.flat[:: len(gram) + 1] += max(allowance, np.finfo(float).tiny)
    return bool(lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1] == 0)


def negative_direction(gram: Floats, allowance: float) -> tuple[float, Floats] | None:
    """The least eigenvalue and its vector, if it is below -allowance."""
    if has_cholesky_factor(gram, allowance):
        return None
    values, vectors = eigh(gram, subset_by_index=(0, 0), check_finite=False)
    return (float(values[0]), vectors[:, 0]) if values[0] < -allowance else None


def clip(gram: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The matrix without its negative eigenvalues, and the projector P for which that is K P.

    The eigenvalues are those of the matrix in which each row is repeated ``weight`` times.
    """
    root = np.sqrt(weight)[:, None]
    values, vectors = eigh(root * gram * root.T, driver="evd", check_finite=False)
    # Null directions stay in the projector: only what is clearly negative is taken out.
    negative = vectors[:, values < -EPS * len(gram) * np.abs(values).max()]
    factor = vectors[:, values > 0] * np.sqrt(values[values > 0]) / root
    return factor @ factor.T, np.eye(len(gram)) - (root * negative) @ (negative / root).T


def refusal(
    kernel: str, centre: Centre | None, weight: Floats, least: float, v: Floats
) -> IndefiniteKernel:
    """The error for a Gram matrix, centred or not, whose least eigenvalue has the vector v."""
    if centre is None:
        where = ""
        remedy = (
            " A kernel that is definite where the multipliers balance, such as a negative "
            "distance, needs a built-in formulation with a free intercept."
        )
    else:
        where, remedy = ", whose entries sum to 0", ""
        v[centre.row] -= v.sum()
        least, v = least / (v @ v), v / np.linalg.norm(v)
    witness = np.zeros(len(weight))
    witness[weight > 0] = v
    return IndefiniteKernel(
        f"{kernel} is not positive semidefinite on these rows: v'Kv = {least:.3g} for the "
        f"unit vector v in .witness{where}, so the problem is not convex. Use kernel.clipped(), "
        f"the nearest positive semidefinite version, or another kernel.{remedy}",
        witness,
    )
