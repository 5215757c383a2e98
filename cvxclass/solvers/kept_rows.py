"""The SVM with the 0/1 cost, by branch and bound over which rows must meet the margin.

A node keeps some rows and gives up others. Its bound is the price of those plus a dual value of the
hard margin on the kept ones. No big M enters, so no tolerance is multiplied by one.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.solvers.active_set import Block, ascend
from cvxclass.solvers.basis import FeatureBasis
from cvxclass.solvers.options import Budget, Options

#: A row this close to the margin meets it.
MARGIN_TOL = 1e-10
#: The most numbers in a factorisation that a waiting node holds. A larger one is made again.
MAX_HELD = 5_000


class Incumbent(NamedTuple):
    """The function Z w + offset, the rows on which it misses the margin, and its objective."""

    objective: float
    w: Floats
    offset: float
    missed: Any


class Margin(NamedTuple):
    """The widest margin of the kept rows: its multipliers, and the shortfall of every row."""

    kept: Any
    a: Floats
    w: Floats
    basis: FeatureBasis | None
    dual: float
    shortfall: Floats


class Node(NamedTuple):
    """``pending``, unless None, is a row that is kept but not yet in the ``margin``."""

    margin: Margin
    given_up: Any
    price: float
    pending: int | None = None

    @property
    def bound(self) -> float:
        return self.margin.dual + self.price


class Search:
    """Minimises ½|w|² plus the ``prices`` of the rows with y (Z w + offset) < 1."""

    def __init__(self, Z: Floats, y: Floats, prices: Floats, fit_intercept: bool) -> None:
        self.Z, self.y, self.prices = np.ascontiguousarray(Z), y, prices
        self.sizes, self.fit_intercept = np.abs(self.Z), fit_intercept
        w, offsets = np.zeros(Z.shape[1]), (-1.0, 1.0) if fit_intercept else (0.0,)
        constant = [Incumbent(float(prices @ (y * b < 1)), w, b, y * b < 1) for b in offsets]
        self.best = min(constant, key=lambda candidate: candidate.objective)
        # The dual value is at least half of any multiplier, so one at this cap closes its node.
        self.cap = 4 * self.best.objective

    def run(self, tol: float, budget: Budget) -> tuple[Incumbent, float]:
        """The best function found, and a bound on the optimum. The budget counts nodes."""
        n, bound, none = len(self.y), np.inf, np.zeros(len(self.y), bool)
        nodes = [Node(Margin(none, np.zeros(n), 0 * self.best.w, None, 0.0, np.ones(n)), none, 0.0)]
        while nodes and not budget.exhausted:
            node, enough = nodes.pop(), self.best.objective * (1 - tol / 100)
            if node.bound < enough and node.pending is not None:
                budget.spend()
                nodes.append(Node(self._keeping(node.margin, node.pending), *node[1:3]))
            elif node.bound < enough and (children := self._children(node)):
                nodes += children
            else:
                bound = min(bound, node.bound)
        bound = min([bound, self.best.objective, *(node.bound for node in nodes)])
        return self.best, float(bound)

    def _children(self, node: Node) -> list[Node]:
        """The row that falls most short is given up, or kept. The last child is tried first."""
        margin = node.margin
        shortfall = np.where(margin.kept | node.given_up, 0, margin.shortfall)
        if shortfall[row := int(shortfall.argmax())] <= 0:
            return []
        given_up = node.given_up.copy()
        given_up[row] = True
        if margin.basis is not None and margin.basis.Q.size > MAX_HELD:
            margin = margin._replace(basis=None)
        return [Node(margin, given_up, node.price + self.prices[row]), node._replace(pending=row)]

    def _keeping(self, margin: Margin, row: int) -> Margin:
        """The widest margin with one more row, whose function may also be the best so far."""
        Z, y, kept, a, w = self.Z, self.y, margin.kept.copy(), margin.a.copy(), margin.w
        kept[row] = True
        box = np.minimum(self.cap * y * kept, 0), np.maximum(self.cap * y * kept, 0)
        basis = copy.copy(margin.basis) or FeatureBasis(Z, np.flatnonzero(a), self.fit_intercept)
        basis.Q, basis.R = basis.Q.copy(), basis.R.copy("F")
        if self.fit_intercept and not len(basis.rows):
            basis.add(row)
        # The second pass starts from fresh residuals, and removes what the updates have lost.
        for _ in range(2):
            rounding = 4 * EPS * (self.sizes @ np.abs(w))
            block = Block(a, y - Z @ w, *box, MARGIN_TOL / 10 + rounding)
            with np.errstate(over="ignore"):
                ascend(block, basis, Budget(Options()), None)
            w, implied = w + block.dw, a @ Z
            residual, dual = y - Z @ w, float(np.abs(a).sum() - implied @ implied / 2)
            offset = float(residual[basis.rows[0]]) if self.fit_intercept else 0.0
            shortfall = y * (residual - offset) - MARGIN_TOL - 4 * EPS * (self.sizes @ np.abs(w))
            if dual >= self.best.objective or shortfall[kept].max() <= 0:
                break
        objective = float(w @ w / 2 + self.prices @ (shortfall > 0))
        if objective < self.best.objective:
            self.best = Incumbent(objective, w, offset, shortfall > 0)
        return Margin(kept, a, w, basis, max(dual, margin.dual), shortfall)
