"""A Gaussian tile's exponentials in vector instructions.

Without AVX-512, NumPy's float64 ``exp`` takes one number at a time and would be most of the cost
of a fit. Here exp(x) = 2^n exp(r) with |r| ≤ ln(2)/2, and a Taylor series gives exp(r) to an ulp.
"""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

from cvxclass.arrays import Floats


def _exp(x: Any) -> Any:
    """exp(x) for x ≤ 0, in compiled code only."""


@overload(_exp, jit_options={"fastmath": {"contract"}})
def _exp_for(x):  # type: ignore[no-untyped-def]
    double = x == types.float64
    real, whole = (np.float64, np.int64) if double else (np.float32, np.int32)
    bits, bias, terms = (52, 1023, 14) if double else (23, 127, 8)
    series = tuple(real(1 / math.factorial(k)) for k in reversed(range(terms)))
    # ln 2 in two parts, the first so short that its product with n is exact.
    ln2_high, ln2_low = real(0.693145751953125), real(1.4286068203094173e-06)
    log2_e, rounder = real(1 / math.log(2)), real(1.5 * 2.0**bits)
    # Smaller values become zero, well before products with them would be slow subnormals.
    least, zero, one = real(-600 if double else -50), real(0), real(1)

    def exp(x):  # type: ignore[no-untyped-def]
        inside = x if x < zero else zero
        inside = inside if inside > least else least
        shifted = real(inside * log2_e + rounder)
        n = shifted - rounder
        r = inside - n * ln2_high - n * ln2_low
        # Even and odd terms are summed apart, which halves the chain of dependent operations.
        square, odd, even = r * r, series[0], series[1]
        for k in range(2, terms - 2, 2):
            odd, even = odd * square + series[k], even * square + series[k + 1]
        total = one + (r + square * (odd * r + even))
        power = whole((shifted.view(whole) + bias) << bits).view(real)
        return total * power if x > least else zero

    return exp


@njit(cache=True, nogil=True, fastmath={"contract"})
def gaussian_in_place(products: Floats, scale: float, left: Floats, right: Floats) -> None:
    """Replace each inner product p by exp(scale p - left[row] - right[column])."""
    factor = products.dtype.type(scale)
    for i in range(products.shape[0]):
        row, own = products[i], left[i]
        for j in range(len(row)):
            row[j] = _exp(factor * row[j] - own - right[j])
