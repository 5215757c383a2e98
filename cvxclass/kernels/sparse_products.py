"""Inner products of sparse rows, written straight into a dense tile.

SciPy would count the entries of a sparse result, build it and only then spread it out.
"""

import numpy as np

from cvxclass.core.arrays import Floats, Indices, Matrix
from cvxclass.kernels.compiling import compiled

Compressed = tuple[Indices, Indices, Floats]


@compiled()
def _accumulate(by_row: Compressed, by_feature: Compressed, out: Floats) -> None:
    row_starts, features, values = by_row
    feature_starts, rows, others = by_feature
    for i in range(len(out)):
        target = out[i]
        for k in range(row_starts[i], row_starts[i + 1]):
            value, feature = values[k], features[k]
            for m in range(
                np.uintp(feature_starts[feature]), np.uintp(feature_starts[feature + 1])
            ):
                target[np.uintp(rows[m])] += value * others[m]


def sparse_products(A: Matrix, B: Matrix) -> Floats:
    """A @ B.T for two CSR matrices."""
    out, columns = np.zeros((A.shape[0], B.shape[0]), A.dtype), B.tocsc()
    _accumulate((A.indptr, A.indices, A.data), (columns.indptr, columns.indices, columns.data), out)
    return out
