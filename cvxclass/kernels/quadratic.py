"""A degree-2 expansion multiplied out: d² operations a row in place of d per support vector."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix, dense
from cvxclass.kernels.base import Kernel, Points
from cvxclass.kernels.standard import Polynomial


def quadratic_is_cheaper(kernel: Kernel, points: Points, support: int, outputs: int) -> bool:
    """Whether ``outputs`` functions on ``support`` of these points cost less multiplied out."""
    if type(kernel) is not Polynomial or kernel.degree != 2 or sp.issparse(points.values):
        return False
    return outputs * points.width < support


class QuadraticForm:
    """Σ c (gamma x·z + coef0)² as x'Ax + w·x + w0, for each column of c."""

    def __init__(self, kernel: Any, support: Floats, c: Floats) -> None:
        self.shape, columns = c.shape[1:], c.reshape(len(c), -1).T
        forms = [(support[k != 0].T * k[k != 0]) @ support[k != 0] for k in columns]
        self.A = kernel.gamma**2 * np.hstack(forms)
        self.w = 2 * kernel.gamma * kernel.coef0 * (columns @ support).T
        self.w0 = kernel.coef0**2 * columns.sum(axis=1)

    def __call__(self, X: Matrix) -> Floats:
        def evaluate(rows: slice) -> Floats:
            x = dense(X[rows])
            halves = (x @ self.A).reshape(len(x), -1, x.shape[1])
            return np.einsum("ikj,ij->ik", halves, x) + x @ self.w + self.w0

        parts = threads.spans(X.shape[0], max(200_000 // self.A.shape[1], 128))
        return np.concatenate(threads.each(evaluate, parts)).reshape(-1, *self.shape)
