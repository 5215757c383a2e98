"""Inner products of dense rows that are mostly zero, such as images and one-hot codes. Compiled.

One side is compressed. The other is laid out in panels, feature by feature, so that each entry of
the first costs one multiply-add across a panel, whose sums stay in vector registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cvxclass.core.arrays import Floats, frozen
from cvxclass.kernels.compiling import compiled

#: The bytes of one feature in a panel: eight AVX2 registers.
PANEL_BYTES = 256
#: The most features that are gone through at a time, so that their part of a panel stays in cache.
DEPTH = 128


@compiled()
def compress(Z: Floats, depth: int, starts: Any, columns: Any, values: Floats) -> bool:
    """Compress each ``depth`` columns of Z in turn, row by row. Returns whether there was room."""
    at = starts[0] = np.uintp(0)
    done = 0
    for first in range(0, Z.shape[1], depth):
        for i in range(len(Z)):
            row = Z[i, first : first + depth]
            if at + np.uintp(len(row)) > len(values):
                return False
            for j in range(len(row)):
                # Every column is written, and kept only if it is not zero: no branch to mispredict.
                columns[at] = j
                at += np.uintp(row[j] != 0)
            for m in range(starts[done], at):
                values[m] = row[columns[m]]
            done += 1
            starts[done] = at
    return True


@intrinsic
def _weighted_sum(
    typing: Any, values: Any, columns: Any, start: Any, stop: Any, panel: Any, before: Any,
    origin: Any, after: Any, target: Any,
) -> Any:  # fmt: skip
    """after[target:] = before[origin:] + values[start:stop] @ panel[columns[start:stop]].

    ``origin`` and ``target`` are flat positions of a panel's width of entries. It is spelt in
    LLVM's vector types, since Numba would keep the sums in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        size = panel.dtype.bitwidth // 8
        width, whole = PANEL_BYTES // size, arguments[2].type
        vector = ir.VectorType(context.get_data_type(panel.dtype), width)

        def entry(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])
            return builder.gep(array(context, builder, arguments[argument]).data, [index])

        def line(argument: int, index: Any) -> Any:
            return builder.bitcast(entry(argument, index), vector.as_pointer())

        total = cgutils.alloca_once_value(builder, builder.load(line(5, arguments[6]), align=size))
        with cgutils.for_range(builder, arguments[3], start=arguments[2]) as loop:
            column = builder.zext(builder.load(entry(1, loop.index)), whole)
            features = builder.load(line(4, builder.mul(column, whole(width))), align=size)
            value = builder.insert_element(
                vector(None), builder.load(entry(0, loop.index)), whole(0)
            )
            value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), width)(None))
            term = builder.fmul(value, features, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), line(7, arguments[8]), align=size)

    index = types.intp
    return types.void(values, columns, index, index, panel, before, index, after, index), generate


@compiled()
def _multiply(
    starts: Any, columns: Any, values: Floats, B: Floats, panel: Floats, sums: Floats, out: Floats
) -> None:
    """``sums`` has a line of zeros, then room for a line for each row of ``out``."""
    (m, n), (depth, width) = out.shape, panel.shape
    for nominal in range(0, n, width):
        # The last panel overlaps the one before, so that it is full.
        place = min(nominal, n - width)
        for first in range(0, B.shape[1], depth):
            for k in range(0, width, 4):
                rows = B[place + k : place + k + 4, first : first + depth]
                for j in range(rows.shape[1]):
                    for lane in range(4):
                        panel[j, np.uintp(k + lane)] = rows[lane, j]
            last, bounds = first + depth >= B.shape[1], starts[first // depth * m :]
            after = out if last else sums
            for i in range(m):
                own = (i + 1) * width
                origin, target = own if first else 0, i * n + place if last else own
                _weighted_sum(
                    values, columns, bounds[i], bounds[i + 1], panel, sums, origin, after, target
                )


def read_only(array: Floats) -> Floats:
    """A read-only view. Numba compiles once for arrays that can be written, and once for others."""
    return frozen(array.view())


def products_skipping_zeros(A: Floats, B: Floats) -> Floats:
    """A @ B.T for arrays of one dtype, with at least a panel's width of rows in B."""
    (m, d), width = A.shape, PANEL_BYTES // A.itemsize
    if A.dtype != B.dtype or B.shape[1] != d or len(B) < width:
        raise ValueError(f"Panels of {A.dtype} rows like {A.shape} do not fit {B.dtype} {B.shape}.")
    turns = -(-d // DEPTH)
    depth, starts = -(-d // turns), np.empty(turns * m + 1, np.uintp)
    columns, values = np.empty(A.size, np.uint16), np.empty(A.size, A.dtype)
    compress(read_only(A), depth, starts, columns, values)
    # A load that straddles two cache lines costs as much as two.
    size = PANEL_BYTES * (depth + 1 + m)
    room = np.empty(size + 64, np.uint8)
    lines = room[-room.ctypes.data % 64 :][:size].view(A.dtype).reshape(-1, width)
    lines[depth] = 0
    out = np.empty((m, len(B)), A.dtype)
    _multiply(starts, columns, values, read_only(B), lines[:depth], lines[depth:], out)
    return out
