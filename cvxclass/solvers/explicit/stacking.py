"""A composite as  minimize ½ z′Rz + q′z + Σ g(A z + c),  with terms of one kind stacked.

A term that reads one score per entry refers to the rows of the data, which are never copied. Any
other is multiplied out. Newton's method needs no scaling, but the penalties κ do: equilibration
finds how far each variable and each entry of t moves while the scores move by 1.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, Matrix
from cvxclass.model.composite import Composite, Term
from cvxclass.model.functions import PLQ, Cones, Function, Maximum, Separable, Smooth
from cvxclass.solvers.explicit.design_matrix import DesignMatrix, Storage

#: A term that refers to the rows of the data may read this many variables besides the weights.
MOST_OTHERS = 32
#: The first penalty of a constraint, beside the curvature that all the losses could give it.
CONSTRAINT_SHARE = 0.3
#: The most that a first penalty may outweigh the regulariser.
MOST_LEVERAGE = 1e3


@dataclass(eq=False)
class StackedTerm:
    """g(A z + c), where ``terms`` lists the terms of the composite that were stacked.

    ``unit`` is the scale of each entry of t, and ``penalty`` its κ in the first round.
    """

    g: Any
    matrix: DesignMatrix
    offset: Floats
    terms: list[int]
    is_loss: bool
    unit: Any = 1.0
    penalty: Any = None


@dataclass(eq=False)
class Equilibrated:
    """The problem above. Its variables are the composite's z[order], in units of 1/``scale``.

    ``stiffness`` is the sum of the losses' first penalties, and ``margin`` their mean |c|.
    """

    ridge: Floats
    linear: Floats
    blocks: list[StackedTerm]
    order: Indices
    scale: Any = None
    stiffness: float = 1.0
    margin: float = 0.0

    def __post_init__(self) -> None:
        _equilibrate(self)


def reads_rows(term: Term, weights: int) -> bool:
    """Whether each entry of a separable term is a multiple of one score, plus a few variables."""
    scores, direct = term.scores, term.direct
    if scores is None or not isinstance(term.function, Separable):
        return False
    if scores.nnz != scores.shape[0] or (scores.indptr[1:] == scores.indptr[:-1]).any():
        return False
    if direct is None:
        return True
    read = _columns_read(direct)
    return not read[:weights].any() and int(read.sum()) <= MOST_OTHERS


def stack(problem: Composite) -> Equilibrated:
    """The problem of a composite with at most one score, equilibrated."""
    d, space = problem.shape[0] * problem.columns, problem.space
    losses = [term for term in problem.terms if len(term.offset) and reads_rows(term, d)]
    first = np.arange(len(problem.ridge)) < d
    for direct in (term.direct for term in losses if term.direct is not None):
        first |= _columns_read(direct)
    order = np.argsort(~first, kind="stable")
    storage = losses and Storage(space.points.values, lambda: space.diagonal)
    references = partial(_row_references, storage, order[d : np.count_nonzero(first)])
    blocks = grouped(problem, dict(enumerate(problem.terms)), losses, references, order)
    if not losses:
        max(blocks, key=lambda block: len(block.matrix) * block.matrix.storage.cost).is_loss = True
    return Equilibrated(problem.ridge[order], problem.linear[order], blocks, order)


def grouped(
    problem: Composite, terms: dict[int, Term], losses: Sequence[Term],
    loss_matrix: Callable[[list[Term]], Any], order: Indices,
) -> list[StackedTerm]:  # fmt: skip
    """These terms, with those of one kind stacked. All but the losses are multiplied out."""
    groups: dict[Any, list[int]] = {}
    for k, term in terms.items():
        if len(term.offset):
            dense = term.scores is not None or not sp.issparse(term.direct)
            groups.setdefault((term in losses, dense, _kind(term)), []).append(k)
    blocks = []
    for (is_loss, *_), members in groups.items():
        some = [terms[k] for k in members]
        A = loss_matrix(some) if is_loss else DesignMatrix.of(_multiplied_out(some, problem, order))
        offset = np.concatenate([term.offset for term in some])
        blocks.append(StackedTerm(_joined(some), A, offset, members, is_loss))
    return blocks


def _columns_read(direct: Matrix) -> Any:
    if not sp.issparse(direct):
        return direct.any(axis=0)
    return np.bincount(direct.indices, minlength=direct.shape[1]) > 0


def _kind(term: Term) -> Any:
    """Terms of one kind can be stacked."""
    g = term.function
    if isinstance(g, Maximum):
        return type(g), len(term.offset) // len(g.weight)
    return g.loss if isinstance(g, Smooth) else bool(g.rho.any()) if isinstance(g, PLQ) else Cones


def _joined(terms: Sequence[Term]) -> Function:
    """The function of the stacked terms."""
    functions: list[Any] = [term.function for term in terms]
    if isinstance(functions[0], Cones):
        shifts = np.cumsum([0, *(len(term.offset) for term in terms)])
        return Cones(
            np.concatenate([g.starts + k for g, k in zip(functions, shifts, strict=False)])
        )
    names = [name for name, value in vars(functions[0]).items() if isinstance(value, np.ndarray)]
    arrays = {name: np.concatenate([vars(g)[name] for g in functions]) for name in names}
    return dataclasses.replace(functions[0], **arrays)


def _row_references(storage: Any, others: Indices, terms: Sequence[Term]) -> DesignMatrix:
    index = np.concatenate([term.scores.indices for term in terms]).astype(np.uintp)
    factors, start = np.zeros((1 + len(others), len(index))), 0
    for term in terms:
        rows = slice(start, start := start + len(term.offset))
        factors[0, rows] = term.scores.data
        for k, column in enumerate(others if term.direct is not None else (), 1):
            factors[k, rows] = term.direct @ np.eye(1, term.direct.shape[1], column)[0]
    return DesignMatrix(storage, index, factors)


def _multiplied_out(terms: Sequence[Term], problem: Composite, order: Indices) -> Matrix:
    """The stacked terms' matrix A, with its columns in this order."""
    parts = []
    for term in terms:
        part = sp.csr_array((len(term.offset), len(order))) if term.direct is None else term.direct
        if term.scores is not None:
            product = term.scores @ problem.space.points.values
            if sp.issparse(product):
                product.resize(part.shape)
                part = sp.csr_array(product + part)
            else:
                part = part.toarray() if sp.issparse(part) else part.copy()
                part[:, : product.shape[1]] += product
        parts.append(part)
    if len(parts) == 1:
        A = parts[0]
    elif any(map(sp.issparse, parts)):
        A = sp.vstack([p if sp.issparse(p) else sp.csr_array(p) for p in parts], "csr")
    else:
        A = np.vstack(parts)
    A = A[:, order] if (order[1:] < order[:-1]).any() else A
    return A if sp.issparse(A) else np.ascontiguousarray(A, float)


def _multiplier_scale(block: StackedTerm) -> Floats:
    """The size of each entry's multiplier while t is about 1, or 0 where g sets none."""
    g = block.g
    if isinstance(g, Cones):
        return np.zeros(len(block.offset))
    if isinstance(g, Maximum):
        return np.repeat(g.weight, len(block.offset) // len(g.weight))
    size = np.minimum(g.high - g.low, g.weight if isinstance(g, Smooth) else 2 / g.rho)
    return np.where(size < np.inf, size, 0)


def _equilibrate(problem: Equilibrated) -> None:
    """Set the scales of the variables, and each block's units and first penalties."""
    losses = [block for block in problem.blocks if block.is_loss]
    others = [block for block in problem.blocks if not block.is_loss]
    sizes = [_multiplier_scale(block) for block in losses]
    typical = max(float(size.sum()) / len(size) for size in sizes)
    diagonal = np.zeros(len(problem.ridge))
    for block, size in zip(losses, sizes, strict=True):
        margin = float(np.abs(block.offset).sum()) / len(size)
        block.penalty = np.where(size > 0, size, typical or 1.0) / (2 * margin or 2)
        diagonal[: block.matrix.width] += block.matrix.column_squares(block.penalty)
        problem.margin = max(problem.margin, margin)
    # With long rows or a large C, a first penalty far above the ridge would only slow Newton down.
    penalised, count = problem.ridge > 0, sum(map(len, sizes))
    leverage = float((diagonal[penalised] / problem.ridge[penalised]).sum()) / count
    factor = min(MOST_LEVERAGE / leverage, 1.0 if typical else np.inf) if leverage else 1.0
    stiffness = factor * sum(float(block.penalty.sum()) for block in losses)
    squares = (problem.ridge + factor * diagonal) / stiffness
    # A variable that no loss reads, such as the bound of a norm, takes its scale from its terms.
    for last in (False, False, True):
        unknown, inherited = squares == 0, np.zeros(len(squares))
        for block in others:
            block.unit = _units(block, np.where(unknown, 1.0 * last, 1 / squares))
            if unknown.any():
                inherited += block.matrix.column_squares(np.where(block.unit, block.unit**-2, 0))
        squares = np.where(unknown, inherited, squares)
        if not unknown.any():
            break
    problem.scale = np.sqrt(np.where(squares > 0, squares, 1))
    if not leverage:
        # Without a ridge, the weight of an L1 or group penalty sets that limit.
        weights = [_multiplier_scale(block) * block.unit for block in others]
        prices = np.concatenate([*weights, (np.abs(problem.linear) / problem.scale)[diagonal == 0]])
        if prices.any():
            factor = min(MOST_LEVERAGE * float(np.median(prices[prices > 0])) / stiffness, 1.0)
            stiffness *= factor
    problem.stiffness = stiffness
    for block in losses:
        block.penalty *= factor
    for block in others:
        block.unit[block.unit == 0] = 1
        block.penalty = CONSTRAINT_SHARE * stiffness / block.unit**2
        if isinstance(block.g, PLQ):
            # A kink that is too sharp at first lets only one weight change sign in each step.
            span = block.g.high - block.g.low
            limit = np.where(span > 0, 3 * span / block.unit, np.inf)
            block.penalty = np.minimum(block.penalty, limit)


def _units(block: StackedTerm, variances: Floats) -> Floats:
    """The length of each row of A in scaled variables. The entries of one piece share theirs."""
    Z, g = block.matrix.storage.Z, block.g
    if sp.issparse(Z):
        rows = np.repeat(np.arange(Z.shape[0]), np.diff(Z.indptr))
        squares = np.bincount(rows, Z.data**2 * variances[Z.indices], Z.shape[0])
    else:
        squares = np.einsum("ij,ij,j->i", Z, Z, variances)
    if isinstance(g, Separable):
        return np.sqrt(squares)
    size = len(squares)
    starts = g.starts if isinstance(g, Cones) else np.arange(0, size, size // len(g.weight))
    known = np.add.reduceat(1.0 * (squares > 0), starts)
    logarithms = np.add.reduceat(np.log(np.where(squares > 0, squares, 1)), starts)
    means = np.where(known > 0, np.exp(logarithms / known / 2), 0)
    return np.repeat(means, np.diff(starts, append=size))
