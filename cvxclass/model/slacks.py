"""Minimising out the variables that enter entry by entry, such as the slacks ξ.

    min over ξ of  C ξ + h(e − ξ) + g(a ξ + f)

is an infimal convolution, whose conjugate is a sum of conjugates. For the table's functions, that
intersects the boxes of the multipliers and adds their quadratic parts. Nothing here is trusted:
``faithfulness`` checks the result against the summands as they were read.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.model.affine import Affine, Product, Source, constant, stacked
from cvxclass.model.functions import PLQ, Maximum, Separable
from cvxclass.model.reading import Reading, Summand, summand
from cvxclass.model.uniform import (
    compact,
    compressed,
    counting,
    every,
    filled,
    is_counting,
    picked,
    some,
)

#: An argument this small beside its terms is at the kink, if its multiplier says so too.
AT_KINK = 1e-9
#: The best slack at a point. The point may hold multipliers too, which say where a kink is met.
Minimiser = Callable[[Any], Floats]


class Minimised(NamedTuple):
    """What is left after minimising, and how the old multipliers follow from the new."""

    summands: list[Summand]
    linear: Affine
    multipliers: list[tuple[Summand, Affine]]
    minimiser: Minimiser


@dataclass(eq=False)
class Reduced:
    """A reading without its slacks. Both lists of steps are undone from last to first."""

    linear: Affine
    summands: list[Summand]
    minimisers: list[tuple[Source, Minimiser]] = field(default_factory=list)
    #: A summand's multipliers are the sum of all its entries here.
    multipliers: list[tuple[Summand, Affine]] = field(default_factory=list)


def without_slacks(reading: Reading, free: list[Source]) -> Reduced:
    """Minimise out each variable that allows it. Those in ``free`` count as variables too."""
    reduced = Reduced(reading.linear, list(reading.summands))
    inside = {
        source
        for product in reading.sources()
        if isinstance(product, Product)
        for source in product.inner.sources()
    }
    for slack in (*reversed(reading.auxiliaries), *free, *reading.variables.values()):
        uses = [term for term in reduced.summands if slack in term.argument.parts]
        # A lone number that many rows share, such as b, is no slack.
        shared = slack.size == 1 and (
            slack not in reading.auxiliaries or sum(t.size for t in uses) > 4
        )
        if slack in inside or shared or not uses or not (aligned := _aligned(slack, uses)):
            continue
        if (found := _minimum(slack, aligned[0], reduced.linear.total(slack))) is not None:
            reduced.linear = (reduced.linear.without(slack) + found.linear.summed(1)).trimmed()
            reduced.summands = [t for t in reduced.summands if t not in uses] + found.summands
            reduced.minimisers.append((slack, found.minimiser))
            reduced.multipliers += aligned[1] + found.multipliers
    return reduced


def _aligned(slack: Source, uses: list[Summand]) -> tuple[list[Summand], list[Any]] | None:
    """The uses in layers whose entry i holds ξᵢ. A piecewise linear-quadratic one is of e − ξ."""
    uses = sorted(uses, key=lambda term: len(term.argument.parts) == 1)
    found = [term.argument.single(slack) for term in uses]
    if None in found or not all(isinstance(term.function, Separable) for term in uses):
        return None
    layers, multipliers, scattered, everything = [], [], [], counting(slack.size)
    for term, (places, by) in zip(uses, found, strict=True):  # type: ignore[misc]
        function, argument, back = term.function, term.argument, 1.0
        if isinstance(function, PLQ) and some((k := compact(by)) != -1):
            function, back = function.of_multiple(filled(-k, term.size)), -1 / k
            argument *= back
        if is_counting(places, slack.size) or np.array_equal(places, everything):
            layers.append(layer := summand(term.name, function, argument))
            multipliers.append((term, Affine.of(layer) * back))
        elif isinstance(function, PLQ):
            scattered.append((term, function, argument, places, back))
        else:
            return None
    if not scattered:
        return layers, multipliers
    terms, functions, arguments, places, backs = zip(*scattered, strict=True)
    if np.ptp(np.bincount(places := np.concatenate(places), minlength=slack.size)):
        return None
    order = np.argsort(places, kind="stable").reshape(slack.size, -1).T
    function = PLQ(*map(np.concatenate, zip(*(vars(f).values() for f in functions), strict=True)))
    argument = stacked(arguments)
    # Many layers can only become a maximum, so they stay in one summand, row by row.
    pieces = list(order) if len(order) <= 3 else [order.T.ravel()]
    added = [summand(terms[0].name, function.take(some), argument[some]) for some in pieces]
    new, start = stacked([Affine.of(layer) for layer in added])[np.argsort(np.hstack(pieces))], 0
    for term, back in zip(terms, backs, strict=True):
        multipliers.append((term, new[start : (start := start + term.size)] * back))
    return added + layers, multipliers


def _is_lower_bound(term: Summand) -> bool:
    g = term.function
    return isinstance(g, PLQ) and g.is_constraint and not some(g.low)


def _is_alone(term: Summand) -> bool:
    return len(term.argument.parts) == 1


def _minimum(slack: Source, layers: list[Summand], cost: Floats) -> Minimised | None:
    bounds = [term for term in layers if _is_lower_bound(term)]
    costs = [term for term in layers if term not in bounds]
    if all(term.size == slack.size for term in layers):
        if len(layers) == 1:
            zero = summand("zero", PLQ.of(slack.size, 0, 0), -Affine.of(slack))
            return _convolved(slack, layers[0], zero, cost)
        if len(layers) == 2:
            return _convolved(slack, layers[0], layers[1], cost)
        if not all(map(_is_alone, costs)):
            return None
        shared = costs or [term for term in bounds if _is_alone(term)][:1]
        others = [term for term in bounds if term not in shared]
        if len(shared) == 1 and (found := _over_bounds(slack, shared[0], others, cost)):
            return found
        if costs:
            return _over_costs(slack, costs, bounds, cost)
        if cost.min() > 0 and (found := _as_hinges(slack, bounds, cost)):
            return found
    return _largest(slack, bounds, cost) if not costs and cost.min() > 0 else None


def _convolved(slack: Source, g: Summand, h: Summand, cost: Floats) -> Minimised | None:
    """Two functions. The multipliers of h are C + a u, where u are those of g and of the result."""
    if not isinstance(h.function, PLQ) or (_is_alone(g) and isinstance(g.function, PLQ)):
        g, h = (g, h) if _is_alone(h) and isinstance(h.function, PLQ) else (h, g)
    if not isinstance(h.function, PLQ):
        return None
    (*box, rho), cost, size = h.function.numbers, compact(cost), slack.size
    a, e = compact(g.argument.single(slack)[1]), h.argument.without(slack)  # type: ignore[index]
    ends = [(end - cost) / a for end in box]
    least, most, quadratic = np.minimum(*ends), np.maximum(*ends), isinstance(g.function, PLQ)
    low = np.maximum(compact(g.function.low), least) + 0.0
    high = np.minimum(compact(g.function.high), most) + 0.0
    if some(low > high) or (some(rho) and not quadratic):
        return None
    argument = (g.argument.without(slack) + e * a - rho * a * cost).trimmed()
    curvature = {"rho": filled(compact(g.function.rho) + rho * a * a, size)} if quadratic else {}

    def with_box(tilt: Any) -> Any:
        ends = {"low": filled(low + tilt, size), "high": filled(high + tilt, size)}
        return dataclasses.replace(g.function, **ends, **curvature)

    tilt: Any = 0.0
    function = tilted = with_box(tilt)
    linear = (e * cost - rho * cost * cost / 2).trimmed()
    if quadratic and not some(function.rho) and (ratio := linear.multiple_of(argument)) is not None:
        # A linear term in the same argument shifts the box, as for |t| and the pinball loss.
        linear, tilt = constant(linear.constant - ratio * argument.constant), compressed(ratio)
        tilted = with_box(compact(tilt))
    result = summand(g.name, tilted, argument)
    u = Affine.of(result) - tilt

    def minimiser(point: Any) -> Floats:
        t = argument.at(point)
        if result in point and quadratic and not every(function.rho):
            below, above, _ = tilted.numbers
            free = np.flatnonzero((below < point[result]) & (point[result] < above))
            free = free[picked(function.rho, free) == 0]
            t = t.copy()
            t[free[np.abs(t[free]) <= AT_KINK * argument[free].size_at(point)]] = 0
        # Beyond the end of the box, the function that set that end takes up the rest of t.
        excess, up, down = function.excess(t), high == most, low == least
        share = (np.maximum(excess, 0) * up + np.minimum(excess, 0) * down) / a
        if some(rho):
            share += rho * (cost + a * np.where(rho > 0, function.slope(t), 0))
        return e.at(point) - share

    return Minimised([result], linear, [(g, u), (h, u * a + cost)], minimiser)


def _over_bounds(
    slack: Source, h: Summand, bounds: list[Summand], cost: Floats
) -> Minimised | None:
    """One function of ξ and several lower bounds. The results add if at most one is active."""
    found = [_convolved(slack, bound, h, cost) for bound in bounds]
    if None in found or (cost.any() and not isinstance(h.function, PLQ)):
        return None
    minima: list[Any] = found
    results = [m.summands[0] for m in minima]
    fixed = [term for term in results if not term.argument.parts]
    active = [m for m in minima if m.summands[0] not in fixed]
    if not active or any(term.function.slope(term.argument.constant).any() for term in fixed):
        return None
    results = [m.summands[0] for m in active]
    if len(results) > 1 and not (all(map(_is_lower_bound, results)) or _exclusive(results)):
        return None
    multipliers = list(active[0].multipliers)
    for m in active[1:]:
        multipliers += [(term, u - u.constant if term is h else u) for term, u in m.multipliers]
    return Minimised(results, active[0].linear, multipliers, _highest(minima))


def _exclusive(results: list[Summand]) -> bool:
    """Whether two functions are each flat on one side of 0, and never both on their other side."""
    if len(results) != 2:
        return False
    arguments = []
    for term in results:
        g = term.function
        if (g.low.any() and g.high.any()) or g.slope(np.zeros(term.size)).any():
            return False
        arguments.append(term.argument * (-1.0 if g.low.any() else 1.0))
    first, second = arguments
    if (ratio := second.multiple_of(first)) is None:
        return False
    return bool(ratio.max() < 0 and (second.constant <= ratio * first.constant).all())


def _over_costs(
    slack: Source, costs: list[Summand], bounds: list[Summand], cost: Floats
) -> Minimised | None:
    """Several functions that all rise with ξ above a constant bound: each is minimised alone."""
    floors = [term.argument.constant for term in bounds if _is_alone(term)]
    if not floors or len(costs) + cost.any() < 2 or cost.min() < 0:
        return None
    for term in costs:
        slope = term.function.slope(term.argument.at({slack: np.max(floors, axis=0)}))
        if (slope * term.argument.single(slack)[1]).min() < 0:  # type: ignore[index]
            return None
    parts: list[Any] = [_minimum(slack, [*bounds, term], 0 * cost) for term in costs]
    parts += [_minimum(slack, bounds, cost)] if cost.any() else []
    if None in parts:
        return None
    return Minimised(
        [term for m in parts for term in m.summands],
        sum((m.linear for m in parts[1:]), parts[0].linear),
        [pair for m in parts for pair in m.multipliers],
        _highest(parts),
    )


def _as_hinges(slack: Source, bounds: list[Summand], cost: Floats) -> Minimised | None:
    """A linear cost and bounds that are all lines in one expression, as in max(0, 1 − m, 1 − 3m).

    If each line is the highest somewhere, the largest is the flattest plus a hinge at each kink.
    """
    lines = [term.argument.without(slack) for term in bounds]
    unit = next((line for line in lines if line.parts), lines[0])
    ratios: list[Any] = [line.multiple_of(unit) if line.parts else 0 * cost for line in lines]
    if any(ratio is None for ratio in ratios):
        return None
    order = np.argsort([ratio[0] for ratio in ratios])
    slopes, lines = np.array(ratios)[order], [lines[k] for k in order]
    heights = np.array([line.constant for line in lines]) - slopes * unit.constant
    rises = np.diff(slopes, axis=0)
    if not (rises.min() > 0 and (np.diff(np.diff(heights, axis=0) / rises, axis=0) < 0).all()):
        return None
    base, hinge = int(np.abs(slopes[:, 0]).argmin()), PLQ.of(slack.size, 0, compact(cost))
    hinges, shares = [], {base: constant(cost)}
    for k in (*range(base + 1, len(lines)), *reversed(range(base))):
        inner = k - 1 if k > base else k + 1
        hinges.append(summand(bounds[0].name, hinge, lines[k] - lines[inner]))
        shares[k] = Affine.of(hinges[-1])
        shares[inner] -= shares[k]
    return Minimised(
        hinges,
        (lines[base] * cost).trimmed(),
        [(bounds[order[k]], share) for k, share in shares.items()],
        lambda point: np.max([line.at(point) for line in lines], axis=0),
    )


def _largest(slack: Source, bounds: list[Summand], cost: Floats) -> Minimised:
    """A linear cost and lower bounds only: ξ is the largest bound."""
    ends = np.cumsum([term.size for term in bounds])
    places = np.split(np.arange(ends[-1]), ends[:-1])
    order = np.hstack([some.reshape(slack.size, -1) for some in places]).ravel()
    argument = stacked([term.argument.without(slack) for term in bounds])[order]
    result = summand(bounds[0].name, Maximum(cost), argument)
    u = Affine.of(result)[np.argsort(order)]
    return Minimised(
        [result],
        constant(np.zeros(slack.size)),
        [(term, u[some]) for term, some in zip(bounds, places, strict=True)],
        lambda point: argument.at(point).reshape(slack.size, -1).max(axis=1, initial=-math.inf),
    )


def _highest(minima: list[Minimised]) -> Minimiser:
    return lambda point: np.max([m.minimiser(point) for m in minima], axis=0)
