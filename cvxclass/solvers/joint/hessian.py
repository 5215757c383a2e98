"""The Hessian  H = D + Σ A′G″A  at one point: its products, its diagonal, and what factors take.

P is D plus the curvature of the penalties, and V′V approximates that of the losses.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.solvers.explicit.screening import Screened
from cvxclass.solvers.joint.curvature import Curvature
from cvxclass.solvers.joint.factors import HessianRoot
from cvxclass.solvers.joint.score_matrix import ScoreMatrix

#: float32 is enough while the losses' diagonal is at most this many times a weight's own.
SINGLE = 1e4


class Hessian:
    """``data`` estimates the losses' diagonal. float32 is used where it is not much above P's.

    Attributes
    ----------
    own
        The part of the diagonal that no other variable shares: the ridge, and an L1 penalty's.
    shared
        The rest of the penalties' diagonal.
    count
        The number of rows of V.
    """

    def __init__(self, terms: Sequence[Screened], D: Floats, data: Floats, smooth: bool) -> None:
        self.D, self.own, self.shared = D, D.copy(), np.zeros(len(D))
        self.penalties = [term for term in terms if not term.block.is_loss]
        for term in self.penalties:
            A, G = term.rows.storage.Z, term.envelope
            alone = np.diff(A.indptr) == 1 if sp.issparse(A) else np.zeros(len(A), bool)
            outer = sum(G.spread(weight) * v * v for weight, v in G.outers)
            self.own += (G.curvature * alone) @ (squares := A * A)
            self.shared += (G.curvature * ~alone + outer) @ squares
        losses = [term for term in terms if term.block.is_loss]
        self.A = cast(ScoreMatrix, losses[0].block.matrix)
        ridge, largest = float(self.own[: self.A.weights].min()), data[: self.A.weights].max()
        self.dtype = np.dtype(np.float32 if smooth and largest < SINGLE * ridge else float)
        self.losses = [Curvature(term, ridge, self.dtype) for term in losses]
        self.count = sum(loss.count for loss in self.losses)

    def times(self, z: Floats) -> Floats:
        total = self.D * z
        for loss in self.losses:
            loss.add_product(total, z)
        for term in self.penalties:
            term.rows.add_combination(total, term.envelope.times(term.rows.times(z)))
        return total

    def rows(self, most: int) -> HessianRoot:
        """V, or an unbiased sample of about this many of its rows. Long rows are likelier."""
        threshold = 0.0
        if self.count > most:
            sizes = np.concatenate([loss.sizes for loss in self.losses])
            threshold = sizes.sum() / most
            for _ in range(3):
                threshold = np.minimum(sizes, threshold).sum() / most
        _, *parts = zip(*(loss.sample(threshold) for loss in self.losses), strict=True)
        return HessianRoot(self.A.X, *map(np.concatenate, parts))

    def root(self) -> HessianRoot:
        """A V that is exact, and whose rows involve more classes."""
        _, *parts = zip(*(loss.root() for loss in self.losses), strict=True)
        return HessianRoot(self.A.X, *map(np.concatenate, parts))

    def penalty(self, variables: Any) -> Floats:
        """P, on some variables."""
        P = np.diag(self.D[variables].astype(self.dtype))
        for term in self.penalties:
            A, G = term.rows.storage.Z[:, variables], term.envelope
            P += (A.T * G.curvature) @ A
            for weight, v in G.outers:
                V = sp.csr_array((v, np.arange(len(v)), np.append(G.starts, len(v)))) @ A
                P += (V.T * weight) @ V
        return P
