"""The intercept: a variable that moves each expression just as a shift of the score does."""

from collections.abc import Iterator, Sequence

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.affine import Affine, Combination, Product, Scores, Source
from cvxclass.model.functions import PLQ
from cvxclass.model.matching import generic
from cvxclass.model.reading import Reading
from cvxclass.model.uniform import filled

#: A variable with more entries than this, besides the weights, is not searched for intercepts.
MOST_INTERCEPTS = 1_000


def distinct(expressions: Sequence[Affine], scores: Product) -> list[Affine]:
    """The expressions, without the entries that follow shifts and intercepts as another does.

    With k scores that leaves about k² of the n k entries. Generic changes tell them apart.
    """
    k, found = scores.columns, []
    for expression in expressions:
        if k > 1 and scores in expression.parts and len(expression) > k * k:
            key, start = np.zeros(len(expression)), 0
            for source, (_, by) in expression.parts.items():
                if source is scores or source.size <= k + 2 or source in scores.inner.parts:
                    change = generic(k if source is scores else source.size, start)
                    start += len(change)
                    change = change / (max(by.max(), -by.min()) or 1.0)
                    key += expression.effect(source, np.tile(change, source.size // len(change)))
            keys = np.unique(key)
            entries = np.empty(len(keys), np.intp)
            entries[keys.searchsorted(key)] = np.arange(len(key))
            expression = expression[entries]
        found.append(expression)
    return found


def shifts(expressions: Sequence[Affine], scores: Product) -> list[Floats]:
    """For each score, how the expressions' entries follow when it rises by 1 on every row."""
    if scores.columns == 1:
        return [_effect(expressions, scores, filled(1, scores.size))]
    rows, changes = scores.size // scores.columns, np.eye(scores.columns)
    return [_effect(expressions, scores, np.tile(change, rows)) for change in changes]


def scalars(
    expressions: Sequence[Affine], variables: Sequence[Source], weights: Affine, columns: int
) -> Iterator[tuple[Source, int, Floats]]:
    """Each entry that could be an intercept, with how the expressions' entries follow it."""
    for source in variables:
        spare = np.ones(source.size, bool)
        if source in weights.parts:
            spare[weights.parts[source][0]] = False
        if np.count_nonzero(spare) <= min(columns + 1, MOST_INTERCEPTS):
            for entry in np.flatnonzero(spare).tolist():
                yield source, entry, _effect(expressions, source, np.eye(1, source.size, entry)[0])


def ratio(effect: Floats, shift: Floats) -> float:
    """The k for which effect = k shift, or 0 if there is none. Sums may cancel to rounding."""
    if len(shift) and shift[0] and (effect == (k := effect[0] / shift[0]) * shift).all():
        return float(k)
    if not len(shift) or not shift[largest := np.abs(shift).argmax()]:
        return 0.0
    k = float(effect[largest] / shift[largest])
    return k if np.abs(effect - k * shift).max() <= 1e-13 * abs(effect[largest]) else 0.0


def absorbs_origin(reading: Reading) -> bool:
    """Whether the problem is the same wherever the origin of the rows lies."""
    products: list[Product] = [s for s in reading.sources() if isinstance(s, Scores)]
    products = products or [s for s in reading.sources() if isinstance(s, Combination)]
    return bool(products) and all(_absorbed(reading, product) for product in products)


def _absorbed(reading: Reading, product: Product) -> bool:
    if isinstance(product, Scores):
        # Other variables can undo each shift of a score.
        expressions = distinct(reading.expressions(), product)
        variables = [*reading.variables.values()]
        found = scalars(expressions, variables, product.inner, product.columns + 1)
        return _spanned(shifts(expressions, product), [effect for _, _, effect in found])
    # The equalities imply that the coefficients of the rows sum to zero.
    if product.columns > 1 or len(product.inner.parts) != 1:
        return False
    (a,) = product.inner.parts
    equalities = [
        np.append(term.argument.total(a), term.argument.constant)
        for term in reading.summands
        if term.size == 1 and term.argument.parts.keys() == {a}
        if isinstance(g := term.function, PLQ) and g.is_constraint and g.low.any()
    ]
    return _spanned([np.append(product.inner.total(a), product.inner.constant.sum())], equalities)


def _spanned(targets: list[Floats], basis: list[Floats]) -> bool:
    if not basis:
        return False
    A, B = np.transpose(basis), np.transpose(targets)
    return bool(np.abs(A @ np.linalg.lstsq(A, B)[0] - B).max() <= 1e-12 * np.abs(B).max())


def _effect(expressions: Sequence[Affine], source: Source, change: Floats) -> Floats:
    return np.concatenate([expression.effect(source, change) for expression in expressions])
