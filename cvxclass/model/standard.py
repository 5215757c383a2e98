"""Whether a composite is the standard SVM: a ridge, the hinge of each margin, and nothing else."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Indices, Matrix
from cvxclass.core.data import Data
from cvxclass.model.affine import same
from cvxclass.model.composite import Composite
from cvxclass.model.functions import PLQ


class Standard(NamedTuple):
    """The objective is ``scale`` times the SVM's at C. ``rows`` has the rows of each term."""

    C: float
    fit_intercept: bool
    scale: float
    rows: list[Indices]


def as_standard(problem: Composite, data: Data) -> Standard | None:
    width, scale = problem.shape[0], float(problem.ridge[0])
    if (
        problem.columns != 1
        or len(data.classes) != 2
        or problem.linear.any()
        or not scale > 0
        or problem.constant
    ):
        return None
    rest = problem.ridge[width:]
    if len(rest) != len(problem.intercept) or rest.any() or not same(problem.ridge[:width], scale):
        return None
    rows, costs = [], []
    for term in problem.terms:
        g, margins = term.function, term.scores
        if not isinstance(g, PLQ) or margins is None or g.low.any() or g.rho.any():
            return None
        own = margins.indices
        if np.any(np.diff(margins.indptr) != 1) or not same(margins.data, -data.y[own]):
            return None
        on_intercept = 0 if term.direct is None else _size(term.direct)
        if not (same(term.offset, 1.0) and same(on_intercept, len(own) * len(rest))):
            return None
        rows.append(own)
        costs.append(g.high / data.weight[own])
    if not rows or np.any(np.bincount(np.concatenate(rows), minlength=data.n) != 1):
        return None
    cost = float(costs[0][0])
    if not same(np.concatenate(costs), cost):
        return None
    return Standard(cost / scale, bool(len(rest)), scale, rows)


def _size(matrix: Matrix) -> float:
    return float(np.abs(matrix.data if sp.issparse(matrix) else matrix).sum())
