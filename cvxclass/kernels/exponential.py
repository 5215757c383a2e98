"""A Gaussian tile's exponentials in vector instructions.

Without AVX-512, NumPy's float64 ``exp`` takes one number at a time and would be most of the cost
of a fit. Here 2^t = 2^n 2^r with |r| ≤ 1/2, and a polynomial gives 2^r to within an ulp.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from cvxclass.core.arrays import Floats
from cvxclass.kernels.compiling import FUSE, compiled

LOG2_E = 1 / math.log(2)


def _series(terms: int, real: Any) -> tuple[Any, ...]:
    """The coefficients of 2^r on [-1/2, 1/2], lowest first: Taylor's, economised by Chebyshev's."""
    taylor: Any = np.polynomial.Polynomial(
        [math.log(2) ** k / math.factorial(k) for k in range(20)]
    )
    tail = taylor - taylor.truncate(terms)
    folded = tail.convert([-0.5, 0.5], np.polynomial.Chebyshev).truncate(terms)
    return tuple(
        map(real, taylor.coef[:terms] + folded.convert(kind=np.polynomial.Polynomial).coef)
    )


def _exp2_row(row: Any, scratch: Any) -> None:
    """Replace each t ≤ 0 by 2^t, in compiled code only."""


@overload(_exp2_row, jit_options={"fastmath": {"contract"}})
def _exp2_row_for(row, scratch):  # type: ignore[no-untyped-def]
    double = row.dtype == types.float64
    real, whole = (np.float64, np.int64) if double else (np.float32, np.int32)
    bits, bias, terms = (52, 1023, 12) if double else (23, 127, 6)
    c, rounder = _series(terms, real), real(1.5 * 2.0**bits + bias)
    # Smaller powers are raised to this, so that products with them are not slow subnormals.
    least, zero = real(-850 if double else -70), real(0)

    # Two short loops overlap in the processor far better than one long one.
    def exp2_row(row, scratch):  # type: ignore[no-untyped-def]
        for j in range(len(row)):
            t = row[j] if row[j] < zero else zero
            t = t if t > least else least
            shifted = real(t + rounder)
            row[j], scratch[j] = (
                t - (shifted - rounder),
                whole(shifted.view(whole) << bits).view(real),
            )
        for j in range(len(row)):
            r = row[j]
            square = r * r
            total = c[terms - 1] * r + c[terms - 2]
            for k in range(terms - 4, -1, -2):
                total = total * square + (c[k + 1] * r + c[k])
            row[j] = total * scratch[j]

    return exp2_row


@compiled(fastmath=FUSE)
def gaussian_in_place(products: Floats, scale: float, left: Floats, right: Floats) -> None:
    """Replace each inner product p by exp(scale p - left[row] - right[column])."""
    real = products.dtype.type
    factor, log2_e, scratch = real(scale * LOG2_E), real(LOG2_E), np.empty_like(right)
    for i in range(products.shape[0]):
        row, own = products[i], left[i] * log2_e
        for j in range(len(row)):
            row[j] = factor * row[j] - own - log2_e * right[j]
        _exp2_row(row, scratch)


@compiled(fastmath=FUSE)
def gaussian_row(features: Floats, scale: float, norms: Floats, i: int, out: Floats) -> None:
    """Row i of a Gram matrix into the 1 x n ``out``, from its points stored feature by feature."""
    row, last = out[0], len(features) - 1
    row[:] = 0
    for k in range(0, len(features), 4):
        p, q = features[k], features[min(k + 1, last)]
        s, t = features[min(k + 2, last)], features[min(k + 3, last)]
        real = out.dtype.type
        a, b, c, d = (
            p[i],
            q[i] * real(k < last),
            s[i] * real(k + 1 < last),
            t[i] * real(k + 2 < last),
        )
        for j in range(len(row)):
            row[j] += a * p[j] + b * q[j] + c * s[j] + d * t[j]
    gaussian_in_place(out, scale, norms[i : i + 1], norms)
