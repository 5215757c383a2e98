"""A loss's share A′G″A of the Hessian at one point: its products, and rows that approximate it.

With curvatures a, a separable loss has G″ = diag(a). A piece of a maximum or of a log-sum-exp has
G″ = diag(a) − a a′/Σa. Few entries of a row are curved, and only those are visited.

Such a piece is approximated by  Σⱼ G″ⱼⱼ (eⱼ − e₀)(eⱼ − e₀)′,  where entry 0 is its most curved.
That has the same null space, and is exact if two entries are curved.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.kernels.compiling import REORDER, compiled
from cvxclass.model.functions import LogSumExp, Maximum
from cvxclass.solvers.explicit.hessian import GOLDEN
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.joint.factors import HessianRoot
from cvxclass.solvers.joint.score_matrix import ScoreMatrix, by_runs

#: A log-sum-exp's entry is left out if its curvature is under this share of the least ridge, and
#: of the mean piece's.
NEGLIGIBLE = 0.02
#: Up to this many features, or with three classes, multiplying by all is quicker than picking some.
SHORT_ROWS = 100
#: The least cost, in nanoseconds, of a product that is shared among threads.
WORTH_SHARING = 4e5


class Curvature:
    """Piece i has the curved ``entries`` from ``starts[i]`` on, the most curved first.

    ``sizes`` are the squared lengths of the approximation's rows, and ``count`` is their number.
    """

    def __init__(self, term: Screened, ridge: float, dtype: Any) -> None:
        self.A: ScoreMatrix = term.rows  # type: ignore[assignment]
        A, g, self.a, self.dtype = self.A, term.block.g, term.envelope.curvature, dtype
        self.width = len(A) // len(g.weight) if isinstance(g, Maximum) else 1
        self.lengths, smooth = A.lengths(self.width), isinstance(g, LogSumExp)
        a, least = self.a.reshape(-1, self.width), 0.0
        if smooth:
            some = a[:: len(a) // 300 | 1]
            traces = (total := some.sum(axis=1)) - (some * some).sum(axis=1) / total
            least = NEGLIGIBLE * min(ridge, traces.mean() * self.lengths.mean())
        found = _curved(a, self.lengths, least)
        self.starts, self.entries, self.weights = found
        self.trace = float(self.weights.sum()) * (1 + (self.width > 1))
        self.count = len(self.entries) - (len(self.starts) - 1) * (self.width > 1)
        per_row, sparse = A.X.size / A.X.shape[0], sp.issparse(A.X)
        cheap = sparse or per_row <= SHORT_ROWS or A.columns == 3
        suits = dtype == np.float32 and self.width == A.columns and cheap
        #: Whether products multiply by all classes at once, and what one costs in nanoseconds.
        self.whole, per_row = suits and A.is_plain, per_row * (8 if sparse else 1)
        self.cost = len(self.entries) * (25 + per_row * dtype.itemsize / 35)
        self.cost = (1.5 + per_row / 10) * len(A) if self.whole else self.cost

    def add_product(self, total: Floats, z: Floats) -> None:
        """total += A′G″A z."""
        A, size = self.A, float(np.abs(z).max()) or 1.0  # Keeps it within the range of float32.
        X = A.single if self.whole or (self.dtype == np.float32 and not sp.issparse(A.X)) else A.X
        if self.whole:
            W = (z[: X.shape[1] * A.columns] / size).reshape(-1, A.columns).astype(np.float32)
            a = self.a.reshape(-1, A.columns)
            sums = by_runs(lambda x, rows: x.T @ _centred(a[rows], x @ W), X, A.columns)
            total[: W.size] += np.multiply(sum(sums), size, dtype=float).ravel()
            return
        W = np.ascontiguousarray(z[: A.weights].reshape(-1, A.columns).T / size, self.dtype)
        stored = (None, (X.indptr, X.indices, X.data)) if sp.issparse(X) else (X, None)
        rest, curved = z[A.weights :] / size, (self.entries, self.a, self.width)

        def product(some: slice) -> tuple[Floats, Floats]:
            starts = self.starts[some.start : some.stop + 1]
            return _product(*stored, *A.arrays, starts, *curved, W, rest)

        shares = threads.shares(len(self.starts) - 1, self.cost > WORTH_SHARING)
        for on_weights, on_rest in threads.each(product, shares):
            total[: A.weights] += np.multiply(on_weights.T, size, dtype=float).ravel()
            total[A.weights :] += size * on_rest

    @property
    def sizes(self) -> Floats:
        return self.weights * self.lengths[self.entries // self.width]

    def sample(self, threshold: float) -> HessianRoot:
        """The approximation's rows. Those of squared length under the threshold are sampled."""
        A, sizes = self.A, self.sizes
        kept = np.flatnonzero(sizes > threshold * (self.entries * GOLDEN % 1))
        root = np.sqrt(self.weights[kept] * np.maximum(threshold / sizes[kept], 1))
        centres = self.starts[self.starts.searchsorted(kept, "right") - 1]
        classes, rest = np.zeros((len(kept), A.columns)), np.zeros((len(kept), A.D.shape[1]))
        owners = np.zeros(len(kept), np.intp)
        for places, factor in [(kept, root), (centres, -root)][: 1 + (self.width > 1)]:
            _add_rows(*A.arrays, self.entries[places], factor, owners, classes, rest)
        return HessianRoot(A.X, A.origin[owners], classes, rest)

    def root(self) -> HessianRoot:
        """Rows that are exact. Each is an entry less the mean of those before it in its piece."""
        if self.width == 1:
            return self.sample(0.0)
        A, size, firsts = self.A, len(self.entries), self.starts[:-1]
        classes, rest = np.zeros((size, A.columns)), np.zeros((size, A.D.shape[1]))
        owners = np.zeros(size, np.intp)
        _add_rows(*A.arrays, self.entries, np.ones(size), owners, classes, rest)
        for rows in classes, rest:
            _welford(rows, self.a[self.entries], self.starts)
        # An entry that reads no score has no owner of its own.
        owners = np.maximum.reduceat(owners, firsts).repeat(np.diff(self.starts) - 1)
        return HessianRoot(
            A.X, A.origin[owners], *(np.delete(v, firsts, 0) for v in (classes, rest))
        )


@compiled()
def _welford(rows: Floats, a: Floats, starts: Indices) -> None:
    """Turn each piece's rows after its first into a root of their scatter, under the weights a."""
    for i in range(len(starts) - 1):
        mean, total = rows[starts[i]], a[starts[i]]
        for e in range(starts[i] + 1, starts[i + 1]):
            share = a[e] / (total + a[e])
            for j in range(len(mean)):
                difference = rows[e, j] - mean[j]
                rows[e, j] = np.sqrt(total * share) * difference
                mean[j] += share * difference
            total += a[e]


@compiled(fastmath=REORDER)
def _curved(a: Floats, lengths: Floats, least: float) -> tuple[Indices, Indices, Floats]:
    """Where each curved piece starts, its entries, and their weights in the approximation."""
    starts, entries = np.zeros(len(a) + 1, np.intp), np.empty(a.size + 1, np.intp)
    weights, width, pieces = np.empty(a.size + 1), a.shape[1], 0
    for i in range(len(a)):
        total, top, best = 0.0, 0, 0.0
        for j in range(width):
            total += a[i, j]
            top, best = (j, a[i, j]) if a[i, j] > best else (top, best)
        if not best * lengths[i] > least:
            continue
        end = starts[pieces] + 1
        entries[end - 1], weights[end - 1] = i * width + top, best * (width == 1)
        for j in range(width):
            entries[end], weights[end] = i * width + j, a[i, j] * (1 - a[i, j] / total)
            end += (j != top) & (a[i, j] * lengths[i] > least)
        if width == 1 or end > starts[pieces] + 1:
            pieces += 1
            starts[pieces] = end
    return starts[: pieces + 1], entries[: starts[pieces]], weights[: starts[pieces]]


@compiled(fastmath=REORDER)
def _centred(a: Floats, t: Floats) -> Floats:
    """t = G″t, for pieces that are rows."""
    for i in range(len(t)):
        total = mean = 0.0
        for j in range(t.shape[1]):
            total, mean = total + a[i, j], mean + a[i, j] * t[i, j]
        mean /= total
        for j in range(t.shape[1]):
            t[i, j] = a[i, j] * (t[i, j] - mean)
    return t


@compiled(fastmath=REORDER)
def _product(
    dense: Any, sparse: Any, S: Any, D: Any, starts: Indices, entries: Indices, a: Floats,
    width: int, W: Floats, rest: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    """A′G″A (W, rest) over some pieces. W has a row per class, and X is dense or else sparse."""
    out, out_rest, t, real = np.zeros_like(W), np.zeros(len(rest)), np.empty(width), W.dtype.type
    k, d = W.shape
    scores, sums, seen, used = np.empty(k), np.empty(k), np.full(k, -1), np.empty(k, np.uintp)
    for i in range(len(starts) - 1):
        total = mean = 0.0
        row, count = -1, 0
        for e in range(starts[i + 1] - starts[i]):
            entry, value = np.uintp(entries[starts[i] + e]), 0.0
            for m in range(S[0][entry], S[0][entry + np.uintp(1)]):
                row = S[1][m] // k if row < 0 else row
                j = np.uintp(S[1][m] - row * k)
                if seen[j] != i:
                    dot = real(0)
                    if dense is not None:
                        for f in range(d):
                            dot += dense[row, f] * W[j, f]
                    if sparse is not None:
                        for f in range(sparse[0][row], sparse[0][row + 1]):
                            dot += real(sparse[2][f]) * W[j, sparse[1][f]]
                    scores[j], sums[j], seen[j], used[count], count = dot, 0.0, i, j, count + 1
                value += S[2][m] * scores[j]
            for m in range(D[0][entry], D[0][entry + np.uintp(1)]):
                value += D[2][m] * rest[D[1][m]]
            t[e], total, mean = value, total + a[entry], mean + a[entry] * value
        mean = mean / total if width > 1 else 0.0
        for e in range(starts[i + 1] - starts[i]):
            entry = np.uintp(entries[starts[i] + e])
            value = a[entry] * (t[e] - mean)
            for m in range(S[0][entry], S[0][entry + np.uintp(1)]):
                sums[np.uintp(S[1][m] - row * k)] += S[2][m] * value
            for m in range(D[0][entry], D[0][entry + np.uintp(1)]):
                out_rest[D[1][m]] += D[2][m] * value
        for c in range(count):
            j, factor = used[c], real(sums[used[c]])
            if dense is not None:
                for f in range(d):
                    out[j, f] += factor * dense[row, f]
            if sparse is not None:
                for f in range(sparse[0][row], sparse[0][row + 1]):
                    out[j, sparse[1][f]] += factor * real(sparse[2][f])
    return out, out_rest


@compiled()
def _add_rows(
    S: Any, D: Any, rows: Indices, factor: Floats, owners: Indices, classes: Floats, rest: Floats
) -> None:
    """Add multiples of rows of S to ``classes`` and of D to ``rest``, and note whose they are."""
    for r in range(len(rows)):
        for m in range(S[0][rows[r]], S[0][rows[r] + 1]):
            owners[r], j = divmod(S[1][m], classes.shape[1])
            classes[r, j] += factor[r] * S[2][m]
        for m in range(D[0][rows[r]], D[0][rows[r] + 1]):
            rest[r, D[1][m]] += factor[r] * D[2][m]
