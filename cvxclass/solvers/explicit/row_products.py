"""Compiled products with the rows scale[k] Z[index[k]], for a dense Z and for a compressed one.

A compressed Z is (row starts, columns, values). Unsigned indices spare Numba its test for
negative ones.
"""

from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled

Compressed = tuple[Any, Any, Floats]


@compiled(fastmath=REORDER)
def dense_times(Z: Floats, index: Any, scale: Floats, v: Floats, out: Floats) -> None:
    """out += A v. Four rows at a time share each load of v, and overlap their sums."""
    last = len(index) - 1
    for k in range(0, len(index), 4):
        k1, k2, k3 = k + (k < last), k + 2 * (k + 1 < last), k + 3 * (k + 2 < last)
        p, q, r, s = index[k], index[k1], index[k2], index[k3]
        a = b = c = d = 0.0
        for j in range(Z.shape[1]):
            a, b = a + Z[p, j] * v[j], b + Z[q, j] * v[j]
            c, d = c + Z[r, j] * v[j], d + Z[s, j] * v[j]
        a, b = out[k] + scale[k] * a, out[k1] + scale[k1] * b
        c, d = out[k2] + scale[k2] * c, out[k3] + scale[k3] * d
        out[k3], out[k2], out[k1], out[k] = d, c, b, a


@compiled(fastmath=REORDER)
def dense_combine(
    Z: Floats, index: Any, scale: Floats, used: Indices, u: Floats, out: Floats
) -> None:
    """out += A[used]′ u[used]."""
    last = len(used) - 1
    for m in range(0, len(used), 4):
        k0, k1 = used[m], used[m + (m < last)]
        k2, k3 = used[m + 2 * (m + 1 < last)], used[m + 3 * (m + 2 < last)]
        p, q, r, s = index[k0], index[k1], index[k2], index[k3]
        a, b = u[k0] * scale[k0], u[k1] * scale[k1] * (k1 != k0)
        c, d = u[k2] * scale[k2] * (k2 != k0), u[k3] * scale[k3] * (k3 != k0)
        for j in range(Z.shape[1]):
            out[j] += a * Z[p, j] + b * Z[q, j] + c * Z[r, j] + d * Z[s, j]


@compiled(fastmath=REORDER)
def dense_gather(
    Z: Floats, index: Any, scale: Floats, rest: Floats, used: Indices, weight: Floats, out: Floats
) -> None:
    """out = [A, rest′][used], each row times the root of the size of its weight."""
    for m in range(len(used)):
        k = used[m]
        row, root = index[k], np.sqrt(np.abs(weight[k]))
        factor = root * scale[k]
        for j in range(Z.shape[1]):
            out[m, j] = factor * Z[row, j]
        for j in range(len(rest)):
            out[m, Z.shape[1] + j] = root * rest[j, k]


@compiled(fastmath=REORDER)
def compressed_times(Z: Compressed, index: Any, scale: Floats, v: Floats, out: Floats) -> None:
    """out += A v."""
    starts, columns, values = Z
    for k in range(len(index)):
        total, row = 0.0, index[k]
        for m in range(starts[row], starts[row + np.uintp(1)]):
            total += values[m] * v[columns[m]]
        out[k] += scale[k] * total


@compiled(fastmath=REORDER)
def compressed_combine(
    Z: Compressed, index: Any, scale: Floats, used: Indices, u: Floats, out: Floats
) -> None:
    """out += A[used]′ u[used]."""
    starts, columns, values = Z
    for k in used:
        factor, row = u[k] * scale[k], index[k]
        for m in range(starts[row], starts[row + np.uintp(1)]):
            out[columns[m]] += factor * values[m]


@compiled(fastmath=REORDER)
def compressed_scatter(
    Z: Compressed, index: Any, scale: Floats, rest: Floats, width: int, used: Indices,
    weight: Floats, out: Floats,
) -> None:  # fmt: skip
    """The upper triangle of out += Σ weight a a′, over the used rows a of [A, rest′].

    Each row's columns must be in order.
    """
    starts, columns, values = Z
    for k in used:
        first, stop = starts[index[k]], starts[index[k] + np.uintp(1)]
        factor = weight[k] * scale[k]
        for m in range(first, stop):
            i, scaled = columns[m], factor * scale[k] * values[m]
            for other in range(m, stop):
                out[i, columns[other]] += scaled * values[other]
        for j in range(len(rest)):
            column, scaled = np.uintp(width + j), factor * rest[j, k]
            for m in range(first, stop):
                out[columns[m], column] += scaled * values[m]
            for i in range(j + 1):
                out[width + i, column] += weight[k] * rest[i, k] * rest[j, k]
