"""The yardsticks of a conic certificate: what counts as small in a row, a column and the gap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.verify.conic_form import Compiled, Conic, Pair, largest_products
from cvxclass.verify.stated import addends, stated_objective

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
    compiled: Compiled, point: Pair, witness: Pair, size: float, tol: float, share: float
) -> float:
    """What stands in for an objective of this size, if the optimum may be zero.

    A point that is much larger than the witness earns nothing by that.
    """
    conic = compiled.conic
    terms = min(_cost_terms(conic, pair) for pair in (point, Pair(witness.x, point.z)))
    scale = max(size, CANCELLING_COSTS * terms)
    comparable = np.all(np.abs(point.x) <= 1e3 * conic.reach(witness.x))
    if comparable and _squares_agree(compiled, point.x, negligible(tol)):
        scale += _response(compiled, compiled.values(point), share * tol) / tol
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
    """How much of the objective is bending, when each variable changes by this share of itself.

    Its slope does not count, because large terms that cancel have a large one. No term excuses more
    than its own value, however steep it is.
    """
    program, random, sides = compiled.program, np.random.default_rng(0), []
    terms = addends(program.objective.expr)

    def at(point: Mapping[str, Any]) -> Floats:
        stated_objective(program, point)
        with np.errstate(all="ignore"):
            return np.array([np.sum(term.value) for term in terms], dtype=float)

    for _ in range(3):
        nudge = {k: step * random.normal(size=v.shape) for k, v in program.variables.items()}
        sides.append(
            sum(at({k: values[k] * (1 + way * nudge[k]) for k in nudge}) for way in (1, -1))
        )
    here = at(values)
    with np.errstate(invalid="ignore"):
        bends = np.nan_to_num(np.abs(np.array(sides) - 2 * here), posinf=0.0).max(axis=0)
    return float(np.fmin(bends, 2 * np.abs(here)).sum())
