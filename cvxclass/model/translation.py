"""From a reading to a composite problem, and from its answer back to the user's variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, frozen
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model import intercepts
from cvxclass.model.affine import (
    Affine,
    Combination,
    Product,
    Scores,
    Source,
    Valuation,
    same,
    stacked,
)
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ, Cones
from cvxclass.model.layout import Layout
from cvxclass.model.matching import stand_in
from cvxclass.model.reading import Reading, Summand, Unreadable, summand
from cvxclass.model.slacks import Reduced, without_slacks
from cvxclass.model.uniform import every, some

#: A joined term has a column for each norm's own variables, so it grows with their number squared.
MOST_JOINED = 64
#: A variable of this size is few, however few the features are.
FEW = 300


@dataclass(frozen=True, eq=False)
class Translation:
    """A composite with the same optimum as a reading, and the way back.

    ``terms`` are the summands that became the composite's terms, and ``squares`` those that went
    into its ridge. Each of ``spans`` is an X′c whose c is used nowhere else.
    """

    reading: Reading
    data: Data
    composite: Composite
    layout: Layout
    reduced: Reduced
    terms: list[Summand]
    squares: list[Summand]
    spans: list[Combination]

    def point(self, candidate: Candidate, F: Floats) -> Valuation:
        """The values of the reading's variables and multipliers at a candidate with scores F."""
        point = self.variables(candidate, F)
        point.update(zip(self.terms, candidate.multipliers, strict=True))
        point.update((t, t.function.slope(t.argument.at(point))) for t in self.squares)
        for old, value in reversed(self.reduced.multipliers):
            for new in value.parts:
                point.setdefault(new, np.zeros(new.size))
            point[old] = point.get(old, 0) + value.at(point)
        for slack, minimiser in reversed(self.reduced.minimisers):
            if slack not in self.spans:
                point[slack] = minimiser(point)
        for term in self.reading.summands:
            point.setdefault(term, np.zeros(term.size))
        return point

    def variables(self, candidate: Candidate, F: Floats) -> Valuation:
        """The values of the variables that are in z."""
        composite, layout = self.composite, self.layout
        z, W = candidate.z.copy(), composite.weights(candidate.z)
        if (centre := getattr(composite.space, "centre", None)) is not None and W.size:
            z[composite.intercept] -= centre @ W
        z *= layout.units
        point = Valuation({s: z[places] for s, places in layout.places.items()}, None)
        if self.data.symbolic:
            point.X, weights = stand_in(W, F, self.data.d)
        else:
            point.X = self.data.X
            weights = point.X.T @ W if composite.implicit else W
        if layout.scores is not None:
            _assign(point, layout.scores.inner, weights)
            if centre is None and not composite.implicit:
                point[layout.scores] = F.ravel()
        for span in self.spans:
            c = composite.coefficients(candidate.multipliers) / composite.ridge[0]
            _assign(point, span.inner, W if composite.implicit else c)
            point.pop(span, None)
        return point

    def located(self, values: Mapping[Source, Floats], z: Floats) -> Floats:
        """z, with these values of variables in their places. With a kernel, W is left as it is."""
        composite, layout, z = self.composite, self.layout, z.copy()
        given = np.zeros(len(z), bool)
        for source in layout.places.keys() & values.keys():
            places = layout.places[source]
            own = places >= (layout.width if layout.implicit else 0)
            z[places[own]] = values[source][own] / layout.units[places[own]]
            given[places[own]] = True
        if (centre := getattr(composite.space, "centre", None)) is not None and layout.width:
            z[composite.intercept] += given[composite.intercept] * (centre @ composite.weights(z))
        return z


def _assign(point: Valuation, selection: Affine, value: Floats) -> None:
    source, places, by = selection.selection()  # type: ignore[misc]
    point.setdefault(source, np.zeros(source.size))[places] = value.ravel() / by


def translate(reading: Reading, data: Data) -> Translation:
    """The composite of a reading, or ``Unreadable``. ``data`` has the space that may be centred."""
    if reading.obstacle is not None:
        raise Unreadable(reading.obstacle)
    sources, implicit = reading.sources(), isinstance(data.space, KernelSpace)
    spans = [s for s in sources if isinstance(s, Combination) and _is_span(s, reading)]
    reduced = without_slacks(reading, [*spans])
    gone = {slack for slack, _ in reduced.minimisers}
    gone |= {source for span in spans for source in span.inner.parts}
    variables = [s for s in (*reading.variables.values(), *reading.auxiliaries) if s not in gone]
    variables += [span for span in spans if span not in gone]
    scores = _only_scores(sources, variables)
    if implicit and scores is None:
        raise Unreadable("with a kernel, it does not have one set of scores X w")
    _require_few(variables, sources, data)
    columns = scores.columns if scores else 0
    width = columns * (data.n if implicit else data.d)
    layout = Layout(variables, scores, width, None if implicit else data.X, implicit)

    terms, squares = _sorted(reduced, layout)
    terms = _with_cones_joined(terms, reduced, scores)
    expressions = [term.argument for term in (*terms, *squares)] + [reduced.linear]
    intercept = _free_intercept(expressions, layout)
    ridge, linear, constant = _quadratic(squares, layout)
    numbers = [layout.term(term.function, term.argument) for term in terms]
    if not reduced.linear.parts:
        constant += float(reduced.linear.constant[0])
    elif (last := layout.term(PLQ.of(1, 1, 1), reduced.linear)).scores is None:
        linear += 0 if last.direct is None else np.ones(1) @ last.direct
        constant += float(last.offset[0])
    else:
        terms.append(summand("the linear part", last.function, reduced.linear))
        numbers.append(last)
    if (implicit or spans) and not (width and ridge[0] > 0 and same(ridge[:width], ridge[0])):
        raise Unreadable("a sum over rows stands for w, but ‖w‖² is not in the objective")
    centred = getattr(data.space, "centred_on", None) is not None
    if centred and not len(intercept) and intercepts.absorbs_origin(reading):
        raise Unreadable("the kernel is only conditionally definite, and the intercepts are tied")
    data = data if len(intercept) else data.about_origin()
    composite = Composite(
        data.space, columns, frozen(ridge), frozen(linear), constant, tuple(numbers), intercept
    )
    return Translation(reading, data, composite, layout, reduced, terms, squares, spans)


def _is_span(combination: Combination, reading: Reading) -> bool:
    """Whether this X′c is all that c is used for. It is then as good as a free w."""
    if (found := combination.inner.selection()) is None or len(found[1]) != found[0].size:
        return False
    products = (s for s in reading.sources() if isinstance(s, Product) and s is not combination)
    others = [*reading.expressions(), *(product.inner for product in products)]
    return not any(found[0] in expression.parts for expression in others)


def _only_scores(sources: list[Source], variables: list[Source]) -> Scores | None:
    """The product X W, if there is just one and W consists of entries of a variable."""
    found = [source for source in sources if isinstance(source, Scores)]
    if len(found) != 1 or (selection := found[0].inner.selection()) is None:
        return None
    return found[0] if selection[0] in variables and every(selection[2] == 1) else None


def _require_few(variables: list[Source], sources: list[Source], data: Data) -> None:
    products = [s for s in sources if isinstance(s, Product) and not isinstance(s, Combination)]
    features = data.d, data.d * len(data.classes)
    # Newton's method is cubic in these, so CVXPY does better even with slacks on only some rows.
    many = min(data.n, FEW + 2 * features[1])
    weights = {source for product in products for source in product.inner.parts}
    for source in variables:
        if source not in weights and source.size >= many and source.size not in features:
            count = "an entry per row" if source.size == data.n else f"{source.size:,} entries"
            raise Unreadable(f"{source.name} has {count}, and cannot be minimised out")


def _sorted(reduced: Reduced, layout: Layout) -> tuple[list[Summand], list[Summand]]:
    """The summands that become terms, scaled to whole scores, and those that are plain squares."""
    terms: list[Summand] = []
    squares: list[Summand] = []
    for term in reduced.summands:
        g, argument = term.function, term.argument
        if not isinstance(g, PLQ):
            terms.append(term)
        elif not (some(g.low) or some(g.high)):
            continue
        elif layout.scores in argument.parts:
            found = argument.single(layout.scores)
            if found is not None and some((size := np.abs(found[1])) != 1):
                scaled = summand(term.name, g.of_multiple(size), argument * (1 / size))
                reduced.multipliers.append((term, Affine.of(scaled) * (1 / size)))
                term = scaled
            terms.append(term)
        else:
            (squares if g.is_square and _is_plain(argument, layout) else terms).append(term)
    return terms, squares


def _with_cones_joined(terms: list[Summand], reduced: Reduced, scores: Any) -> list[Summand]:
    """Few terms for the 2-norms of variables, such as a loop over groups of features makes."""
    cones = [t for t in terms if isinstance(t.function, Cones) and scores not in t.argument.parts]
    if len(cones) < 2:
        return terms
    joined = [_joined(cones[span], reduced) for span in threads.spans(len(cones), MOST_JOINED)]
    return [*(term for term in terms if term not in cones), *joined]


def _joined(cones: list[Summand], reduced: Reduced) -> Summand:
    ends = np.cumsum([0] + [term.size for term in cones])
    starts = np.concatenate([t.function.starts + end for t, end in zip(cones, ends, strict=False)])
    joined = summand(cones[0].name, Cones(starts), stacked([term.argument for term in cones]))
    u = Affine.of(joined)
    reduced.multipliers += [(t, u[ends[k] : ends[k + 1]]) for k, t in enumerate(cones)]
    return joined


def _is_plain(argument: Affine, layout: Layout) -> bool:
    """Whether each entry is a multiple of one entry of z, plus a constant."""
    factors = [by for source, (_, by) in argument.parts.items() if source in layout.places]
    if not factors or len(factors) < len(argument.parts) or any(by.shape[1] > 1 for by in factors):
        return False
    return every(sum(by != 0 for by in factors) == 1)


def _quadratic(squares: list[Summand], layout: Layout) -> tuple[Floats, Floats, float]:
    """The ridge, linear part and constant of Σ (a z + c)²/(2 rho)."""
    ridge, linear, constant = np.zeros(layout.size), np.zeros(layout.size), 0.0
    by_entry = {source: np.zeros(source.size) for source in layout.places}
    for term in squares:
        rho, c = term.function.rho, term.argument.constant
        constant += float(c @ (c / rho)) / 2
        for source, (entries, a) in term.argument.parts.items():
            by_entry[source] += np.bincount(entries[:, 0], a[:, 0] ** 2 / rho, source.size)
            if (a[:, 0] * c).any():
                places = layout.entries(term.argument, source)[0]  # Not ‖w − w₀‖² with a kernel.
                linear += np.bincount(places[:, 0], a[:, 0] * c / rho, layout.size)
    for source, places in layout.places.items():
        ridge[places] = by_entry[source]
        if layout.implicit and len(of_weights := by_entry[source][places < layout.width]):
            ridge[: layout.width] = of_weights[0] if same(of_weights, of_weights[0]) else 0
    return ridge, linear, constant


def _free_intercept(expressions: list[Affine], layout: Layout) -> Any:
    """The places of the intercepts in z, whose units are set to those of the scores."""
    if (scores := layout.scores) is None:
        return np.zeros(0, np.intp)
    products = [s for e in expressions for s in e.sources() if isinstance(s, Product)]
    inside = {source for p in products if p is not scores for source in p.inner.parts}
    expressions = intercepts.distinct(expressions, scores)
    shifts, found = intercepts.shifts(expressions, scores), {}
    beside = {source for e in expressions if scores in e.parts for source in e.parts}
    variables = [source for source in layout.places if source in beside and source not in inside]
    if scores not in inside:
        candidates = intercepts.scalars(expressions, variables, scores.inner, scores.columns)
        for source, entry, effect in candidates:
            ratios = (
                (c, intercepts.ratio(effect, s)) for c, s in enumerate(shifts) if c not in found
            )
            if pair := next((pair for pair in ratios if pair[1]), None):
                found[pair[0]] = layout.places[source][entry], 1 / pair[1]
    if len(found) < scores.columns:
        return np.zeros(0, np.intp)
    places, units = map(np.array, zip(*(found[c] for c in range(scores.columns)), strict=True))
    layout.units[places] = units
    return frozen(places)
