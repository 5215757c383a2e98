"""Signs that x·w + b is not the whole of the score that a statement applies to its rows."""

import dataclasses
from collections.abc import Collection

import numpy as np

from cvxclass.core.arrays import Floats
from cvxclass.core.data import Data
from cvxclass.model.affine import Affine, Product, Scores, Source, same
from cvxclass.model.functions import PLQ, Separable
from cvxclass.model.reading import Reading, summand
from cvxclass.model.uniform import is_counting


def with_scores_substituted(reading: Reading) -> Reading:
    """The reading with each variable that an equality defines, as in f == X @ w, written out."""
    for term in reading.summands:
        e, g = term.argument, term.function
        equality = isinstance(g, PLQ) and g.is_constraint and g.low.any()
        if not (equality and any(isinstance(s, Scores) and s.size == len(e) for s in e.parts)):
            continue
        for f in (s for s in e.parts if type(s) is Source and s.size == len(e)):
            if (found := e.single(f)) is not None and np.array_equal(found[0], np.arange(f.size)):
                value = e.without(f) * (-1 / found[1])
                rest = [
                    summand(t.name, t.function, _substituted(t.argument, f, value))
                    for t in reading.summands
                    if t is not term
                ]
                linear = _substituted(reading.linear, f, value)
                shorter = dataclasses.replace(reading, summands=rest, linear=linear)
                if any(isinstance(s, Scores) for s in shorter.sources()):
                    return with_scores_substituted(shorter)
    return reading


def _substituted(e: Affine, source: Source, value: Affine) -> Affine:
    if source not in e.parts:
        return e
    places, by = e.parts[source]
    return e.without(source) + (value[places.ravel()] * by.ravel()).summed(len(e))


def further_term(
    reading: Reading, margins: list[Affine], scores: Scores, known: Collection[Source]
) -> Source | None:
    """A variable that the margins add to x·w, and that is neither a slack nor a level like ρ."""
    for e in (e for e in margins if scores in e.parts and len(e) > 1):
        for source, (places, by) in e.parts.items():
            if isinstance(source, Scores) or source in reading.auxiliaries:
                continue
            if isinstance(source, Product):
                inside = [s for s in source.inner.sources() if s in reading.variables.values()]
                # Many classes share their intercepts and slacks out by products.
                shared = [s for s in inside if s in known or s.size * scores.columns == scores.size]
                if extra := [s for s in inside if scores.columns == 1 or s not in shared]:
                    return extra[0]
            elif source in scores.inner.parts:
                if np.isin(places[by != 0], scores.inner.parts[source][0]).any():
                    return source
            elif scores.columns == 1 and _is_shared(e, source):
                if source in known and e.single(scores) is not None:
                    continue
                shift = np.abs(e.effect(scores, np.ones(scores.size)))
                reach = np.abs(e.parts[scores][1]).sum(axis=1)
                met = by.any(axis=1) & (reach > 0)
                size = np.abs(by[met]).sum(axis=1)
                # Where the shift cancels, as in f − mean(f), nothing can be an intercept.
                if (shift[met] < 1e-9 * reach[met]).any():
                    return source
                if source not in known and not same(k := size / shift[met], k[:1]):
                    return source
    return None


def _is_shared(e: Affine, source: Source) -> bool:
    """Whether some entry of the source is read more than once."""
    places, by = e.parts[source]
    if source.size == 1:
        return bool(np.count_nonzero(by) > 1)
    return not is_counting(places, source.size) and np.bincount(places[by != 0], None, 1).max() > 1


def varying_by_row(entries: list[Affine], variables: list[Source], shift: Floats) -> Source | None:
    """The same for a score written row by row, whose entries follow it by ``shift``."""
    for source in variables:
        effect = np.concatenate([e.effect(source, np.ones(source.size)) for e in entries])
        met = (shift != 0) & (effect != 0)
        size = np.abs(effect[met] / shift[met])
        if not np.allclose(size, size[:1], rtol=1e-6, atol=0):
            return source
    return None


def rewards_wrong_sign(reading: Reading, scores: Scores, data: Data) -> bool:
    """Whether the losses rise, from zero, as the scores move towards the labels.

    A row counts for one over its class's size, so the slope is −2 for the hinge, −1 for the
    likelihood of 0/1 labels, and about 0 for a term that does not look at the labels.
    """
    balanced = data.y / np.bincount(data.labels)[data.labels]
    slope = float(np.sign(reading.linear.total(scores)) @ balanced)
    for term in reading.summands:
        e, g = term.argument, term.function
        if isinstance(g, Separable) and scores in e.parts and (one := e.single(scores)) is not None:
            rising = 1.0 * (g.low >= 0) - (g.high <= 0)
            rising = np.where(rising, rising, np.sign(e.constant))
            slope += float((rising * np.sign(one[1])) @ balanced[one[0]])
    return slope > 0.5
