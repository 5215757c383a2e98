"""The tolerances of a conic certificate: what counts as small in a row, a column and the gap."""

from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.model.conic import Compiled, Conic, Pair, largest_products
from cvxclass.verify.stated import addends, stated_objective

#: Terms that cancel say little about their sum, so they earn only this share of the tolerance.
CANCELLING = 1e-2
#: The same for the objective. With more, a small optimum among large terms could pass for zero.
CANCELLING_COSTS = 1e-5
ROUNDING = 8 * EPS
TINY = 1e-300


def row_tolerances(conic: Conic, x: Floats, scales: Floats, tol: float, share: float) -> Floats:
    """By how much each row may be violated at x. Terms that may cancel count by ``share``."""
    terms, natural = conic.row_terms(x), conic.largest_terms(scales)
    simple = np.diff(conic.magnitudes.indptr) <= 2
    free = np.where(simple, natural * share / CANCELLING, share * np.maximum(terms, natural))
    # A row's constant is its own scale, however large an offset in the data makes its terms.
    measured = np.minimum(np.abs(conic.b), terms) + np.minimum(free, 100 * np.abs(conic.b))
    size = np.where(conic.b != 0, measured, free)
    return conic.cones.shared(tol * size + ROUNDING * terms) + TINY


def column_tolerances(
    conic: Conic, terms: Floats, natural: Floats, steep: Floats, tol: float, share: float
) -> Floats:
    """How far each entry of Px + q + A′z may be from 0. ``steep`` would double the objective."""
    entries = conic.transposed
    # Where every term is nearly zero, the scale is a term with a multiplier of natural size.
    # Where no multiplier has one, it is a slope that would matter to the objective.
    default_size = np.maximum(
        largest_products(entries, natural), np.minimum(steep / len(terms), terms.max())
    )
    size = np.where(np.diff(entries.indptr) <= 3, terms, np.abs(conic.q))
    # Natural sizes grow with a huge cost, so none excuses a slope that would matter.
    spare = np.maximum(share * terms, np.minimum(share * default_size, steep))
    return tol * (size + spare) + ROUNDING * terms + TINY


def negligible(tol: float) -> float:
    """How closely a sum must cancel to count as zero, where that decides the optimum."""
    return max(CANCELLING_COSTS * tol, ROUNDING)


def zero_scale(
    compiled: Compiled, point: Pair, optimal: Pair, size: float, tol: float, share: float
) -> float:
    """What stands in for an objective of this size, if the optimum may be zero.

    A point that is much larger than the optimal pair earns nothing by that.
    """
    conic = compiled.conic
    terms = min(_cost_terms(compiled, pair) for pair in (point, Pair(optimal.x, point.z)))
    scale = max(size, CANCELLING_COSTS * terms)
    comparable = np.all(np.abs(point.x) <= 1e3 * conic.scales(optimal.x))
    if comparable and _squares_agree(compiled, point.x, negligible(tol)):
        scale += _second_difference(compiled, point.x, share * tol) / tol
    return scale


def _squares_agree(compiled: Compiled, x: Floats, share: float) -> bool:
    """Whether each expression under a square has the optimal pair's value, to a share of its terms.

    Otherwise the rounding of one large feature could hide all that the small ones say.
    """
    conic, terms = compiled.conic, compiled.conic.row_terms(x)
    added = np.flatnonzero(~compiled.covered(compiled.rows)[1][: conic.cones.zero])
    return bool(np.all(np.abs(conic.b - conic.A @ x)[added] <= share * terms[added]))


def _cost_terms(compiled: Compiled, pair: Pair) -> float:
    """The summed size of the objective's terms."""
    conic = compiled.conic
    terms = conic.objective_terms(pair.x)
    if not conic.cones.exp:
        return terms
    # These cones bring constants of their own, which cancel whether or not the optimum is zero.
    squares = float(pair.x @ (conic.P @ pair.x)) / 2
    terms = min(terms, squares + abs(conic.r) + float(np.abs(conic.b) @ np.abs(pair.z)))
    # A term g that changes sign, as log does at 1, has the size of x·∇g where its value is 0.
    signed = [
        term
        for term in addends(compiled.program.objective.expr)
        if not (term.is_affine() or term.is_nonneg() or term.is_nonpos())
    ]
    here, further = (_values(compiled, signed, pair.x * factor) for factor in (1, 1 + 1e-6))
    with np.errstate(invalid="ignore"):
        return terms + float(np.nan_to_num(np.abs(further - here), posinf=0.0).sum()) / 1e-6


def _values(compiled: Compiled, terms: list[Any], x: Floats) -> Floats:
    """The value of each of the stated objective's terms at x."""
    stated_objective(compiled.program, compiled.values(Pair(x, compiled.zeros().z)))
    with np.errstate(all="ignore"):
        return np.array([np.sum(term.value) for term in terms], dtype=float)


def _second_difference(compiled: Compiled, x: Floats, step: float) -> float:
    """Σ |g(x + h) − 2 g(x) + g(x − h)| over the objective's terms g, with |h| ≤ step |x|.

    The slope does not count, because large terms that cancel have a large one. No term counts for
    more than twice its value. The directions h depend on no name and on no order of the rows.
    """
    at = partial(_values, compiled, addends(compiled.program.objective.expr))
    # Scaling x leaves a sum that cancels at zero. The second direction gives its terms one sign,
    # and dividing by √n brings their sum below their root sum of squares.
    signs: Floats = np.sign(compiled.conic.by_columns @ ~compiled.covered(compiled.rows)[1])
    signs *= compiled.covered(compiled.columns)[0]
    aligned = signs * np.abs(x) / max(int(np.count_nonzero(signs * x)), 1) ** 0.5
    here = at(x)
    with np.errstate(invalid="ignore"):
        found = [np.abs(at(x + step * h) + at(x - step * h) - 2 * here) for h in (x, aligned)]
    largest = np.nan_to_num(np.array(found), posinf=0.0).max(axis=0)
    return float(np.fmin(largest, 2 * np.abs(here)).sum())
