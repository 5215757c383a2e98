"""Linear models with an elastic-net penalty: their objective, and a dual bound on its least value.

The problem is  min Σⱼ l1ⱼ|Wⱼ| + ½ l2ⱼ Wⱼ² + Σᵢ costᵢ loss(Aᵢ W).  An intercept is a constant
column of A. W has one column for two classes, and one per class for a loss that takes many.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit, log_expit, softmax, xlog1py

from cvxclass.core.arrays import Floats, Indices, Matrix, dense


class Loss:
    """A loss on the scores F, which have a row per sample."""

    def __init__(self, labels: Indices) -> None:
        self.y = (2.0 * labels - 1)[:, None]
        self.own = np.arange(len(labels)), labels

    def values(self, F: Floats) -> Floats:
        """Each row's loss."""
        raise NotImplementedError

    def multipliers(self, F: Floats) -> Floats:
        """θ, which is minus the derivative."""
        raise NotImplementedError

    def curvature(self, F: Floats) -> tuple[Floats, Floats]:
        """D and P such that row i's Hessian has Dᵢ on its diagonal, and -Pᵢ Pᵢ' off it."""
        raise NotImplementedError

    def admissible(self, theta: Floats) -> Floats:
        """The multipliers with their signs put right, as ``dual`` needs them."""
        return self.y * np.maximum(self.y * theta, 0)

    def dual(self, theta: Floats) -> Floats:
        """Each row's least value of loss(f) + θ·f."""
        raise NotImplementedError

    def separates(self, F: Floats) -> bool:
        """Whether every row's own class scores strictly highest."""
        if F.shape[1] == 1:
            return bool((self.y * F > 0).all())
        return bool(((F[self.own][:, None] <= F).sum(axis=1) == 1).all())


class HingeLoss(Loss):
    def values(self, F: Floats) -> Floats:
        return np.maximum(1 - self.y * F, 0)[:, 0]


class CrammerSingerLoss(Loss):
    def values(self, F: Floats) -> Floats:
        shortfall = 1 + F - F[self.own][:, None]
        shortfall[self.own] = 0
        return shortfall.max(axis=1)


class SquaredHingeLoss(Loss):
    def values(self, F: Floats) -> Floats:
        return np.maximum(1 - self.y * F, 0)[:, 0] ** 2

    def multipliers(self, F: Floats) -> Floats:
        return 2 * self.y * np.maximum(1 - self.y * F, 0)

    def curvature(self, F: Floats) -> tuple[Floats, Floats]:
        return 2.0 * (self.y * F < 1), np.zeros(F.shape)

    def dual(self, theta: Floats) -> Floats:
        return (self.y * theta - theta**2 / 4)[:, 0]


class LogisticLoss(Loss):
    def values(self, F: Floats) -> Floats:
        return -log_expit(self.y * F)[:, 0]

    def multipliers(self, F: Floats) -> Floats:
        return self.y * expit(-self.y * F)

    def curvature(self, F: Floats) -> tuple[Floats, Floats]:
        return expit(F) * expit(-F), np.zeros(F.shape)

    def dual(self, theta: Floats) -> Floats:
        wrong = (self.y * theta)[:, 0]
        return entr(wrong) + _entropy_of_rest(wrong)


class MultinomialLoss(Loss):
    # The own class's probability is kept as 1 less the others', since it may round to 1.

    def values(self, F: Floats) -> Floats:
        lead = F - F[self.own][:, None]
        top = lead.max(axis=1)
        shares = np.exp(lead - top[:, None])
        shares[self.own[0], lead.argmax(axis=1)] = 0
        return top + np.log1p(shares.sum(axis=1))

    def multipliers(self, F: Floats) -> Floats:
        return self.admissible(-softmax(F, axis=1))

    def admissible(self, theta: Floats) -> Floats:
        theta = np.minimum(theta, 0)
        theta[self.own] = 0
        theta[self.own] = -theta.sum(axis=1)
        return theta

    def curvature(self, F: Floats) -> tuple[Floats, Floats]:
        P = softmax(F, axis=1)
        return P * (P @ (1 - np.eye(F.shape[1]))), P

    def dual(self, theta: Floats) -> Floats:
        return entr(np.maximum(-theta, 0)).sum(axis=1) + _entropy_of_rest(theta[self.own])


def _entropy_of_rest(wrong: Floats) -> Floats:
    """-p log p for p = 1 - wrong, and minus infinity if p is negative by more than rounding."""
    share = np.minimum(wrong, 1)
    return np.where(wrong <= 1 + 1e-14, -xlog1py(1 - share, -share), -np.inf)


LOSSES: dict[str, type[Loss]] = {
    "hinge": HingeLoss,
    "squared_hinge": SquaredHingeLoss,
    "logistic": LogisticLoss,
    "multinomial": MultinomialLoss,
    "crammer_singer": CrammerSingerLoss,
}


class Bound(NamedTuple):
    """A lower bound, which holds as far as ``imbalance`` is zero.

    That is the largest relative size of Σ cost θ x over the columns that have no penalty.
    """

    value: float
    imbalance: float


@dataclass(frozen=True, eq=False)
class PenalisedProblem:
    """The problem as numbers. ``l1`` and ``l2`` are columns, with an entry per column of A."""

    A: Matrix
    cost: Floats
    loss: Loss
    l1: Floats
    l2: Floats

    def objective(self, W: Floats) -> float:
        penalty = (self.l1 * np.abs(W) + self.l2 * W * W / 2).sum()
        return float(penalty + self.cost @ self.loss.values(self.A @ W))

    def lower_bound(self, theta: Floats, W: Floats) -> Bound:
        """The Fenchel dual's value for a smooth loss. W, near the optimum, prices the imbalance."""
        theta = self.loss.admissible(theta)
        pull = np.abs(self.A.T @ (self.cost[:, None] * theta))
        curved = self.l2[:, 0] > 0
        capped = ~curved & (self.l1[:, 0] > 0)
        free = ~curved & ~capped
        # Shrinking θ keeps it in the domain of every loss's dual, and brings it under the L1 caps.
        shrink = 1 / (pull[capped] / self.l1[capped]).max(initial=1.0)
        excess = np.maximum(shrink * pull[curved] - self.l1[curved], 0)
        value = self.cost @ self.loss.dual(shrink * theta) - (excess**2 / self.l2[curved]).sum() / 2
        if not free.any():
            return Bound(float(value), 0.0)
        extent = dense(abs(self.A[:, np.flatnonzero(free)]).max(axis=0)).reshape(-1, 1)
        size = np.maximum(extent * (self.cost @ np.abs(theta).max(axis=1)), 1e-300)
        doubt = (pull[free] * np.abs(W[free])).sum()
        return Bound(float(value - doubt), float((pull[free] / size).max()))
