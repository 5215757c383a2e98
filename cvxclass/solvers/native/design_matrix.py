"""Products with the matrix [Z, 1] of a linear problem, shared among threads when it is large."""

from typing import Any

import numpy as np

from cvxclass import threads
from cvxclass.arrays import Floats, Indices, Matrix, dense

#: The entries of Z in one thread's piece of work.
PIECE = 300_000


class DesignMatrix:
    """The rows of Z, each with a 1 appended for the intercept."""

    def __init__(self, Z: Matrix) -> None:
        self.Z, self.width = Z, Z.shape[1]
        step = max(PIECE // self.width, Z.shape[0] // (8 * threads.available()), 256)
        spans = threads.spans(Z.shape[0], step)
        self.pieces = [(span, Z[span]) for span in spans] if len(spans) > 1 else []

    def values(self, v: Floats) -> Floats:
        """[Z, 1] v."""
        w = v[:-1]
        if not self.pieces:
            return self.Z @ w + v[-1]
        return np.concatenate(threads.each(lambda piece: piece[1] @ w + v[-1], self.pieces))

    def combine(self, c: Floats, rows: Indices | None = None) -> Floats:
        """[Z, 1]' c, where c is zero outside ``rows`` if they are given."""
        total = np.empty(self.width + 1)
        if rows is not None and 4 * len(rows) < len(c) and len(rows) * self.width < 4 * PIECE:
            c = c[rows]
            total[:-1] = c @ self.Z[rows]
        elif self.pieces:
            total[:-1] = sum(threads.each(lambda piece: c[piece[0]] @ piece[1], self.pieces))
        else:
            total[:-1] = c @ self.Z
        total[-1] = c.sum()
        return total

    def add_scatter(self, total: Floats, rows: Indices, weight: Floats) -> None:
        """total += Σ weight [z, 1][z, 1]' over some rows. The weights may have either sign."""
        height = max(100_000 // self.width, 1024)
        if len(rows) <= height and len(rows) * self.width**2 < 10_000_000:
            total += self._scatter(rows, weight)
            return

        def partial_sum(share: slice) -> Any:
            spans = threads.spans(share.stop - share.start, height)
            return sum(self._scatter(rows[share][span], weight[share][span]) for span in spans)

        for part in threads.each(partial_sum, threads.shares(len(rows))):
            total += part

    def _scatter(self, rows: Indices, weight: Floats) -> Floats:
        threads.stop_if_abandoned()
        block, root = np.empty((len(rows), self.width + 1)), np.sqrt(np.abs(weight))
        np.multiply(dense(self.Z[rows]), root[:, None], out=block[:, :-1])
        block[:, -1] = root
        leaving = weight < 0
        if not leaving.any():
            return block.T @ block
        if len(rows) < 200:
            return block.T @ (block * np.sign(weight)[:, None])
        # A product of a matrix with itself takes half the work of a general one.
        plus, minus = block[~leaving], block[leaving]
        return plus.T @ plus - minus.T @ minus
