"""The intercept: a variable that moves each expression just as a shift of the score does."""

from collections.abc import Iterator, Sequence

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.affine import Affine, Combination, Product, Scores, Source
from cvxclass.model.functions import PLQ
from cvxclass.model.reading import Reading

#: A variable with more entries than this, besides the weights, is not searched for intercepts.
MOST_INTERCEPTS = 1_000


def shifts(expressions: Sequence[Affine], scores: Product) -> list[Floats]:
    """For each score, how the expressions' entries follow when it rises by 1 on every row."""
    column = np.arange(scores.size) % scores.columns
    return [_effect(expressions, scores, 1.0 * (column == c)) for c in range(scores.columns)]


def scalars(
    expressions: Sequence[Affine], variables: Sequence[Source], weights: Affine, columns: int
) -> Iterator[tuple[Source, int, Floats]]:
    """Each entry that could be an intercept, with how the expressions' entries follow it."""
    for source in variables:
        spare = np.ones(source.size, bool)
        if source in weights.parts:
            spare[weights.parts[source][0]] = False
        if spare.sum() <= min(columns + 1, MOST_INTERCEPTS):
            for entry in np.flatnonzero(spare).tolist():
                yield source, entry, _effect(expressions, source, np.arange(source.size) == entry)


def ratio(effect: Floats, shift: Floats) -> float:
    """The k for which effect = k shift, or 0 if there is none. Sums may cancel to rounding."""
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
        expressions, variables = reading.expressions(), [*reading.variables.values()]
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
