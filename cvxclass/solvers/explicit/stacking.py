"""A composite as  minimize ½ z′Rz + q′z + Σ g(A z + c),  with terms of one kind stacked.

A term that reads one score per entry refers to the rows of the data, which are never copied. Any
other is multiplied out. Newton's method needs no scaling, but the penalties κ do: ``equilibrate``
finds how far each variable and each entry of t moves while the scores move by 1.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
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
class Block:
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
class Stacked:
    """The problem above. Its variables are the composite's z[order], in units of 1/``scale``.

    ``stiffness`` is the sum of the losses' first penalties, and ``margin`` their mean |c|.
    """

    ridge: Floats
    linear: Floats
    blocks: list[Block]
    order: Indices
    scale: Any = None
    stiffness: float = 1.0
    margin: float = 0.0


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


def stack(problem: Composite) -> Stacked:
    """The problem of a composite with at most one score, equilibrated."""
    d, size = problem.shape[0] * problem.columns, len(problem.ridge)
    groups: dict[Any, list[int]] = {}
    space = problem.space
    first = np.arange(size) < d
    for k, term in enumerate(problem.terms):
        if not len(term.offset):
            continue
        by_rows = reads_rows(term, d)
        if by_rows and term.direct is not None:
            first |= _columns_read(term.direct)
        dense = not by_rows and (term.scores is not None or not sp.issparse(term.direct))
        groups.setdefault((by_rows, dense, kind(term)), []).append(k)
    order, blocks = np.argsort(~first, kind="stable"), []
    storage = (
        Storage(space.points.values, lambda: space.diagonal)
        if any(key[0] for key in groups)
        else None
    )
    for (by_rows, _, _), members in groups.items():
        terms = [problem.terms[k] for k in members]
        if storage and by_rows:
            matrix = _row_references(terms, storage, order[d : np.count_nonzero(first)])
        else:
            matrix = DesignMatrix.of(multiplied_out(terms, problem, order))
        offset = np.concatenate([term.offset for term in terms])
        blocks.append(Block(joined(terms), matrix, offset, members, by_rows))
    if not storage:
        max(blocks, key=lambda block: len(block.matrix) * block.matrix.storage.cost).is_loss = True
    stacked = Stacked(problem.ridge[order], problem.linear[order], blocks, order)
    equilibrate(stacked)
    return stacked


def _columns_read(direct: Matrix) -> Any:
    if not sp.issparse(direct):
        return direct.any(axis=0)
    return np.bincount(direct.indices, minlength=direct.shape[1]) > 0


def kind(term: Term) -> Any:
    """Terms of one kind can be stacked."""
    g = term.function
    if isinstance(g, Maximum):
        return type(g), len(term.offset) // len(g.weight)
    return g.loss if isinstance(g, Smooth) else bool(g.rho.any()) if isinstance(g, PLQ) else Cones


def joined(terms: Sequence[Term]) -> Function:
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


def _row_references(terms: Sequence[Term], storage: Storage, others: Indices) -> DesignMatrix:
    index = np.concatenate([term.scores.indices for term in terms]).astype(np.uintp)
    factors, start = np.zeros((1 + len(others), len(index))), 0
    for term in terms:
        rows = slice(start, start := start + len(term.offset))
        factors[0, rows] = term.scores.data
        for k, column in enumerate(others if term.direct is not None else (), 1):
            factors[k, rows] = term.direct @ np.eye(1, term.direct.shape[1], column)[0]
    return DesignMatrix(storage, index, factors)


def multiplied_out(terms: Sequence[Term], problem: Composite, order: Indices) -> Matrix:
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
    if any(map(sp.issparse, parts)):
        A = sp.vstack(list(map(sp.csr_array, parts)), "csr") if len(parts) > 1 else parts[0]
    else:
        A = np.vstack(parts) if len(parts) > 1 else parts[0]
    A = A[:, order] if (order[1:] < order[:-1]).any() else A
    return A if sp.issparse(A) else np.ascontiguousarray(A, float)


def _multiplier_scale(block: Block) -> Floats:
    """The size of each entry's multiplier while t is about 1, or 0 where g sets none."""
    g = block.g
    if isinstance(g, Cones):
        return np.zeros(len(block.offset))
    if isinstance(g, Maximum):
        return np.repeat(g.weight, len(block.offset) // len(g.weight))
    size = np.minimum(g.high - g.low, g.weight if isinstance(g, Smooth) else 2 / g.rho)
    return np.where(size < np.inf, size, 0)


def equilibrate(problem: Stacked) -> None:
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


def _units(block: Block, variances: Floats) -> Floats:
    """The length of each row of A in scaled variables. The entries of one piece share theirs."""
    Z, g = block.matrix.storage.Z, block.g
    if sp.issparse(Z):
        rows = np.repeat(np.arange(Z.shape[0]), np.diff(Z.indptr))
        squares = np.bincount(rows, Z.data**2 * variances[Z.indices], Z.shape[0])
    else:
        squares = np.einsum("ij,ij,j->i", Z, Z, variances)
    if isinstance(g, Separable):
        return np.sqrt(squares)
    starts = (
        g.starts
        if isinstance(g, Cones)
        else np.arange(0, len(squares), len(squares) // len(g.weight))
    )
    known = np.add.reduceat(1.0 * (squares > 0), starts)
    logarithms = np.add.reduceat(np.log(np.where(squares > 0, squares, 1)), starts)
    means = np.where(known > 0, np.exp(logarithms / known / 2), 0)
    return np.repeat(means, np.diff(starts, append=len(squares)))
