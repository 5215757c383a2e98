"""The yardsticks of a conic certificate: what counts as small in a row, a column and the gap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.arrays import EPS, Floats
from cvxclass.certificates.conic_form import Compiled, Conic, Pair, largest_products
from cvxclass.certificates.stated import stated_objective

#: Terms that cancel say little about their sum, so they earn only this share of the tolerance.
CANCELLING = 1e-2
#: The same for the objective. With more, a small optimum among large terms could pass for zero.
CANCELLING_COSTS = 1e-5
ROUNDING = 8 * EPS
TINY = 1e-300


def row_tolerances(conic: Conic, x: Floats, reach: Floats, tol: float, share: float) -> Floats:
    """By how much each row may be violated at x. Terms that may cancel count by ``share``."""
    terms, natural = conic.row_terms(x), conic.largest_terms(reach)
    simple = np.diff(conic.magnitudes.indptr) <= 2
    free = np.where(simple, natural * share / CANCELLING, share * np.maximum(terms, natural))
    # A row's constant is its own yardstick, however large an offset in the data makes its terms.
    measured = np.minimum(np.abs(conic.b), terms) + np.minimum(free, 100 * np.abs(conic.b))
    size = np.where(conic.b != 0, measured, free)
    return conic.cones.shared(tol * size + ROUNDING * terms) + TINY


def column_tolerances(
    conic: Conic, terms: Floats, natural: Floats, steep: Floats, tol: float, share: float
) -> Floats:
    """How far each entry of Px + q + A′z may be from 0. ``steep`` would double the objective."""
    entries = conic.transposed
    # Where every term is nearly zero, the yardstick is a term with a multiplier of natural size.
    # Where no multiplier has one, it is a slope that would matter to the objective.
    idle = np.maximum(
        largest_products(entries, natural), np.minimum(steep / len(terms), terms.max())
    )
    size = np.where(np.diff(entries.indptr) <= 3, terms, np.abs(conic.q))
    # Natural sizes grow with a huge cost, so none excuses a slope that would matter.
    spare = np.maximum(share * terms, np.minimum(share * idle, steep))
    return tol * (size + spare) + ROUNDING * terms + TINY


def negligible(tol: float) -> float:
    """How closely a sum must cancel to count as zero, where that decides the optimum."""
    return max(CANCELLING_COSTS * tol, ROUNDING)


def zero_scale(
    compiled: Compiled, values: Mapping[str, Any], pair: Pair, size: float, tol: float, share: float
) -> float:
    """What stands in for an objective of this size, if the optimum may be zero."""
    scale = max(size, CANCELLING_COSTS * _cost_terms(compiled.conic, pair))
    if _squares_agree(compiled, pair.x, negligible(tol)):
        scale += _response(compiled, values, share * tol) / tol
    return scale


def _squares_agree(compiled: Compiled, x: Floats, share: float) -> bool:
    """Whether each expression under a square has the witness's value, to a share of its terms.

    Otherwise the rounding of one large feature could hide all that the small ones say.
    """
    conic, terms = compiled.conic, compiled.conic.row_terms(x)
    added = np.flatnonzero(~compiled.covered(compiled.rows)[1][: conic.cones.zero])
    return bool(np.all(np.abs(conic.b - conic.A @ x)[added] <= share * terms[added]))


def _cost_terms(conic: Conic, pair: Pair) -> float:
    """The summed size of the objective's terms."""
    terms = conic.objective_terms(pair.x)
    if not conic.cones.exp:
        return terms
    # These cones bring constants of their own, which cancel whether or not the optimum is zero.
    squares = float(pair.x @ (conic.P @ pair.x)) / 2
    return min(terms, squares + abs(conic.r) + float(np.abs(conic.b) @ np.abs(pair.z)))


def _response(compiled: Compiled, values: Mapping[str, Any], step: float) -> float:
    """How far the objective bends when each variable changes by this share of itself.

    Its slope does not count, because large terms that cancel have a large one.
    """
    program, random, sides = compiled.program, np.random.default_rng(0), []
    for _ in range(3):
        nudge = {k: step * random.normal(size=v.shape) for k, v in program.variables.items()}
        ends = [{k: values[k] * (1 + way * nudge[k]) for k in nudge} for way in (1, -1)]
        sides.append(sum(stated_objective(program, end) for end in ends))
    bends = np.subtract(sides, 2 * stated_objective(program, values))
    return float(np.nan_to_num(np.abs(bends), posinf=0.0).max())
