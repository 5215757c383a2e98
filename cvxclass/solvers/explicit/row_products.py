"""Compiled products with a matrix A whose row k is (factors[0, k] Z[index[k]], factors[1:, k]).

Z is given as a dense array, or as a compressed C = (row starts, columns, values) with each row's
columns in order. The other is None, and Numba leaves out its branch. ``width`` is that of Z.
Unsigned indices spare Numba its test for negative ones.
"""

from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled


@compiled(fastmath=REORDER)
def times(
    Z: Any, C: Any, width: int, index: Any, factors: Floats, start: int, stop: int, z: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """out = A z, from row ``start`` to ``stop``. Four dense rows at a time share each load of z."""
    one, last = np.uintp(1), np.uintp(stop - 1)
    if Z is not None:
        for first in range(start, stop, 4):
            k0 = np.uintp(first)
            k1 = k0 + one if k0 < last else last
            k2 = k1 + one if k1 < last else last
            k3 = k2 + one if k2 < last else last
            p, q, r, s = index[k0], index[k1], index[k2], index[k3]
            a = b = c = d = 0.0
            for j in range(Z.shape[1]):
                a, b = a + Z[p, j] * z[j], b + Z[q, j] * z[j]
                c, d = c + Z[r, j] * z[j], d + Z[s, j] * z[j]
            out[k0], out[k1] = factors[0, k0] * a, factors[0, k1] * b
            out[k2], out[k3] = factors[0, k2] * c, factors[0, k3] * d
    if C is not None:
        starts, columns, values = C
        for k in range(np.uintp(start), np.uintp(stop)):
            total = 0.0
            for m in range(starts[index[k]], starts[index[k] + one]):
                total += values[m] * z[columns[m]]
            out[k] = factors[0, k] * total
    for j in range(1, len(factors)):
        value = z[width + j - 1]
        for k in range(np.uintp(start), np.uintp(stop)):
            out[k] += factors[j, k] * value


@compiled(fastmath=REORDER)
def combine(
    Z: Any, C: Any, width: int, index: Any, factors: Floats, start: int, stop: int, u: Floats,
    used: Any, out: Floats,
) -> None:  # fmt: skip
    """out += A′u, from row ``start`` to ``stop``. ``used`` is room to list where u is not 0."""
    one, count = np.uintp(1), np.uintp(start)
    for k in range(np.uintp(start), np.uintp(stop)):
        # Every row is written down, and kept only if it counts: no branch to mispredict.
        used[count] = k
        count += np.uintp(u[k] != 0)
    if Z is not None:
        for first in range(start, np.intp(count), 4):
            m0 = np.uintp(first)
            m1 = m0 + one if m0 + one < count else m0
            m2 = m1 + one if m1 + one < count else m1
            m3 = m2 + one if m2 + one < count else m2
            k0, k1, k2, k3 = used[m0], used[m1], used[m2], used[m3]
            p, q, r, s = index[k0], index[k1], index[k2], index[k3]
            a, b = u[k0] * factors[0, k0], u[k1] * factors[0, k1] if m1 > m0 else 0.0
            c = u[k2] * factors[0, k2] if m2 > m1 else 0.0
            d = u[k3] * factors[0, k3] if m3 > m2 else 0.0
            for j in range(Z.shape[1]):
                out[j] += a * Z[p, j] + b * Z[q, j] + c * Z[r, j] + d * Z[s, j]
    if C is not None:
        starts, columns, values = C
        for k in used[start : np.intp(count)]:
            factor = u[k] * factors[0, k]
            for m in range(starts[index[k]], starts[index[k] + one]):
                out[columns[m]] += factor * values[m]
    for j in range(1, len(factors)):
        total = 0.0
        for k in range(np.uintp(start), np.uintp(stop)):
            total += factors[j, k] * u[k]
        out[width + j - 1] += total


@compiled(fastmath=REORDER)
def dense_gather(
    Z: Floats, index: Any, factors: Floats, used: Indices, weight: Floats, out: Floats
) -> None:
    """out = A[used], each row times the root of the size of its weight."""
    for m in range(len(used)):
        k = np.uintp(used[m])
        row, root = index[k], np.sqrt(np.abs(weight[k]))
        factor = root * factors[0, k]
        for j in range(Z.shape[1]):
            out[m, j] = factor * Z[row, j]
        for j in range(1, len(factors)):
            out[m, np.uintp(Z.shape[1] + j - 1)] = root * factors[j, k]


@compiled(fastmath=REORDER)
def compressed_scatter(
    C: Any, width: int, index: Any, factors: Floats, used: Indices, weight: Floats, out: Floats
) -> None:
    """The upper triangle of out += Σ weight a a′, over the used rows a of A."""
    starts, columns, values = C
    for k in used:
        first, stop = starts[index[k]], starts[index[k] + np.uintp(1)]
        factor = weight[k] * factors[0, k]
        for m in range(first, stop):
            i, scaled = columns[m], factor * factors[0, k] * values[m]
            for other in range(m, stop):
                out[i, columns[other]] += scaled * values[other]
        for j in range(1, len(factors)):
            column, scaled = np.uintp(width + j - 1), factor * factors[j, k]
            for m in range(first, stop):
                out[columns[m], column] += scaled * values[m]
            for i in range(1, j + 1):
                out[width + i - 1, column] += weight[k] * factors[i, k] * factors[j, k]
