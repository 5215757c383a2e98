"""Compiled products with some rows of [Z, 1], for a dense Z and for a compressed one.

A compressed Z is (row starts, columns, values). Unsigned indices spare Numba its test for
negative ones.
"""

from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled

Compressed = tuple[Any, Any, Floats]


@compiled(fastmath=REORDER)
def dense_values(Z: Floats, rows: Indices, v: Floats, out: Floats) -> None:
    """out = [Z[rows], 1] v. Four rows at a time share each load of v, and overlap their sums."""
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        p, q = np.uintp(rows[k]), np.uintp(rows[k1])
        r, s = np.uintp(rows[k2]), np.uintp(rows[k3])
        a = b = c = d = v[-1]
        for j in range(Z.shape[1]):
            a, b = a + Z[p, j] * v[j], b + Z[q, j] * v[j]
            c, d = c + Z[r, j] * v[j], d + Z[s, j] * v[j]
        out[k], out[k1], out[k2], out[k3] = a, b, c, d


@compiled(fastmath=REORDER)
def dense_combine(Z: Floats, rows: Indices, c: Floats, out: Floats) -> None:
    """out += [Z[rows], 1]' c."""
    last = len(rows) - 1
    for k in range(0, len(rows), 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        p, q = np.uintp(rows[k]), np.uintp(rows[k1])
        r, s = np.uintp(rows[k2]), np.uintp(rows[k3])
        c0, c1, c2, c3 = c[k], c[k1] * (k1 > k), c[k2] * (k2 > k1), c[k3] * (k3 > k2)
        for j in range(Z.shape[1]):
            out[j] += c0 * Z[p, j] + c1 * Z[q, j] + c2 * Z[r, j] + c3 * Z[s, j]
        out[-1] += c0 + c1 + c2 + c3


@compiled(fastmath=REORDER)
def dense_gather(Z: Floats, rows: Indices, weight: Floats, out: Floats) -> None:
    """out = [Z[rows], 1], each row times the root of its weight."""
    for k in range(len(rows)):
        row, root = np.uintp(rows[k]), np.sqrt(weight[np.uintp(rows[k])])
        for j in range(Z.shape[1]):
            out[k, j] = root * Z[row, j]
        out[k, -1] = root


@compiled(fastmath=REORDER)
def compressed_values(Z: Compressed, rows: Indices, v: Floats, out: Floats) -> None:
    """out = [Z[rows], 1] v."""
    starts, columns, values = Z
    for k in range(len(rows)):
        total, row = v[-1], np.uintp(rows[k])
        for m in range(starts[row], starts[row + np.uintp(1)]):
            total += values[m] * v[columns[m]]
        out[k] = total


@compiled(fastmath=REORDER)
def compressed_combine(Z: Compressed, rows: Indices, c: Floats, out: Floats) -> None:
    """out += [Z[rows], 1]' c."""
    starts, columns, values = Z
    for k in range(len(rows)):
        factor, row = c[k], np.uintp(rows[k])
        for m in range(starts[row], starts[row + np.uintp(1)]):
            out[columns[m]] += factor * values[m]
        out[-1] += factor


@compiled(fastmath=REORDER)
def compressed_scatter(
    Z: Compressed, rows: Indices, weight: Floats, sign: float, out: Floats
) -> None:
    """The upper triangle of out += sign Σ weight [z, 1][z, 1]'. Columns must be in order."""
    starts, columns, values = Z
    for k in range(len(rows)):
        row = np.uintp(rows[k])
        stop, factor = starts[row + np.uintp(1)], sign * weight[row]
        for m in range(starts[row], stop):
            i, scaled = columns[m], factor * values[m]
            for other in range(m, stop):
                out[i, columns[other]] += scaled * values[other]
            out[i, -1] += scaled
        out[-1, -1] += factor
