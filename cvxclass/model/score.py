"""The score f(x) = x·w + b that a statement applies to its rows, under any names."""

from typing import NamedTuple

import numpy as np

from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Data
from cvxclass.model import ambiguity, intercepts
from cvxclass.model.affine import (
    Affine,
    Product,
    Scores,
    Source,
    Valuation,
    constant,
    same,
    stacked,
)
from cvxclass.model.functions import Separable
from cvxclass.model.matching import generic
from cvxclass.model.reading import Reading

_FURTHER = "{} adds to the score something other than x·w + b"


class Score(NamedTuple):
    """f = X weights + intercept, with that many columns."""

    weights: Affine
    intercept: Affine
    columns: int
    #: What the statement multiplies its variables by to get the weights.
    factor: float


class Unclear(NamedTuple):
    """The statement does something to each row, but not one thing that could predict."""

    reason: str


def find_score(reading: Reading, data: Data) -> Score | Unclear | None:
    """The score, or None if the statement has no expression per row."""
    if not (signed := reading.signed):
        reading = ambiguity.with_scores_substituted(reading)
    found = [s for s in reading.sources() if isinstance(s, Scores)]
    labelled = list(dict.fromkeys(s for e in signed for s in e.parts if isinstance(s, Scores)))
    if found and found[0].columns == 1 and not labelled and _class_at_origin(data):
        return Unclear("one class lies at the origin, where X and y∘X cannot be told apart")
    expressions = [e for e in reading.expressions() if len(e) > 1 or _reads_one_row(e)]
    if labelled or len(found) == 1:
        scores, *others = labelled or found
        expressions = intercepts.distinct(expressions, scores)
        shifts, rows = intercepts.shifts(expressions or [constant(0)], scores), None
        if scores.columns == 1 and expressions:
            rows = np.concatenate([_rows(e, scores) for e in expressions])
        weights, columns = scores.inner, scores.columns
        for other in (other for other in others if other.columns == columns == 1):
            # As in X u − X v.
            if k := intercepts.ratio(intercepts.shifts(expressions, other)[0], shifts[0]):
                weights += other.inner * k
    elif (spelled_out := _spelled_out(reading, expressions, data)) is not None:
        (weights, shift, rows), columns = spelled_out, 1
        shifts = [shift]
    elif found or _has_rows(expressions, reading.linear, data):
        return Unclear("what it computes for each row is not x·w + b on data.X")
    else:
        return None
    if columns != len(data.classes) and (columns, len(data.classes)) != (1, 2):
        return Unclear(f"it has {columns} score for each row, and {len(data.classes)} classes")
    intercept = _intercept(reading, expressions, weights, shifts, rows, data)
    if isinstance(intercept, Unclear):
        return intercept
    explained = {*weights.sources(), *intercept.parts}
    for source in (s for e in signed for s in e.sources() if not isinstance(s, Product)):
        if source not in explained:
            return Unclear(f"{source.name} enters the score differently on different rows")
    one = data.samples.labelled and (labelled or len(found) == 1)
    if one and (reason := _doubt(reading, (labelled or found)[0], explained, data)):
        return Unclear(reason)
    if not (labelled or len(found) == 1):
        spare = [s for s in reading.variables.values() if s not in explained and s.size != data.n]
        if extra := ambiguity.varying_by_row(expressions, spare, shifts[0]):
            return Unclear(_FURTHER.format(extra.name))
    written = (
        _as_written(reading, signed, data) if data.samples.labelled else _region(reading, intercept)
    )
    if isinstance(written, Unclear):
        return written
    factor, fixed = written
    return Score(weights * factor, (intercept + fixed) * factor, columns, factor)


def _doubt(reading: Reading, scores: Scores, explained: set[Source], data: Data) -> str | None:
    """Why the statement's score may be more than X w + b, or minus that."""
    margins = [e for e in reading.signed if scores in e.parts]
    if any(e.single(scores) is None for e in margins):
        return "a row's margin holds the scores of other rows"
    # A margin of X w alone may be one part of a sum that was multiplied out.
    whole = [e for e in margins if len(e.parts) > 1] or [
        e for e in reading.expressions() if not margins or _follows_labels(e, scores, data)
    ]
    if extra := ambiguity.further_term(reading, whole, scores, explained):
        return _FURTHER.format(extra.name)
    if not margins and scores.columns == 1 and ambiguity.rewards_wrong_sign(reading, scores, data):
        return "its losses ask x·w + b to be lower on the later class"
    return None


def _follows_labels(e: Affine, scores: Scores, data: Data) -> bool:
    return bool(abs(np.sign(e.effect(scores, data.y)).sum()) == len(e))


def _class_at_origin(data: Data) -> bool:
    if data.symbolic or len(data.classes) != 2 or not data.samples.labelled:
        return False
    classes = (np.flatnonzero(data.labels == k) for k in (0, 1))
    return any(not (abs(data.X[rows[:1]]).sum() or abs(data.X[rows]).sum()) for rows in classes)


def _reads_one_row(expression: Affine) -> bool:
    """Whether a single number is about one row, and is no sum over rows."""
    return all(expression.single(s) for s in expression.parts if isinstance(s, Scores))


def _rows(expression: Affine, scores: Scores) -> Indices:
    """The row that each entry reads, or −1."""
    if scores not in expression.parts:
        return np.full(len(expression), -1)
    if (found := expression.single(scores)) is not None:
        return found[0]
    places, by = expression.parts[scores]
    rows = np.take_along_axis(places, np.abs(by).argmax(axis=1)[:, None], 1)[:, 0]
    return np.where(np.count_nonzero(by, axis=1) == 1, rows, -1)


def _intercept(
    reading: Reading,
    expressions: list[Affine],
    weights: Affine,
    shifts: list[Floats],
    rows: Indices | None,
    data: Data,
) -> Affine | Unclear:
    """The variables that are added to the score wherever they meet it, in both classes."""
    parts, ambiguity, columns = [constant(0) for _ in shifts], None, len(shifts)
    variables = [s for s in reading.variables.values() if s.size != data.n or columns > 1]
    found = intercepts.scalars(expressions, variables, weights, columns) if expressions else ()
    scored = shifts[0] != 0 if columns == 1 else np.any(shifts, axis=0)
    for source, entry, effect in found:
        met = scored if rows is None else scored & (effect != 0) & (rows >= 0)
        ratios = [intercepts.ratio(effect[met], shift[met]) for shift in shifts]
        labels = data.labels[rows[met]] if rows is not None and data.samples.labelled else ()
        if len(labels) and np.count_nonzero(labels) in (0, len(labels)):
            ambiguity = f"{source.name} is added to the score of one class only"
        elif any(ratios):
            column = int(np.argmax(np.where(ratios, ratios, -np.inf)))
            parts[column] += Affine.of(source)[[entry]] * ratios[column]
        elif source.size == columns != data.n and columns > 1 and effect[met].any():
            ambiguity = f"{source.name} is added to some of a class's scores and not to others"
    intercept = stacked(parts)
    return Unclear(ambiguity) if ambiguity and not intercept.parts else intercept


def _as_written(reading: Reading, signed: list[Affine], data: Data) -> tuple[float, float]:
    """The k and c in a margin written y∘k(X w + b + c); otherwise 1 and 0."""
    for expression in signed:
        scores = next((source for source in expression.parts if isinstance(source, Scores)), None)
        if scores is None:
            continue
        found, c = expression.single(scores), expression.constant
        if (
            found is None
            or scores.columns > 1
            or not (same(found[1], found[1][0]) and same(c, c[0]))
        ):
            continue
        k = float(found[1][0])
        # y∘(−f) may be a margin of −f, or minus a margin of f. The losses say which.
        return k if k > 0 or _favours_later_class(reading, scores, data) < 0 else -k, c[0] / k
    return 1.0, 0.0


def _region(reading: Reading, intercept: Affine) -> tuple[float, float] | Unclear:
    """Without labels, the k and c of the half-space k(X w + b + c) ≥ 0 that rows pay to leave."""
    uses = [(t, s) for t in reading.summands for s in t.argument.parts if isinstance(s, Scores)]
    if len(uses) == 1:
        term, scores = uses[0]
        found, c, g = term.argument.single(scores), term.argument.constant, term.function
        scalars = {s for s in term.argument.parts if s.size != scores.size}
        plain = isinstance(g, Separable) and not g.low.any() and scalars <= intercept.parts.keys()
        if plain and found is not None and same(found[1], found[1][0]) and same(c, c[0]):
            return -float(np.sign(found[1][0])), c[0] / found[1][0]
    return Unclear("it has no labels, and asks something else of the rows than x·w + b ≥ 0")


def _favours_later_class(reading: Reading, scores: Scores, data: Data) -> float:
    """Positive if the one-sided summands fall as y∘(X w) rises."""
    total = 0.0
    for term in reading.summands:
        if isinstance(g := term.function, Separable) and scores in term.argument.parts:
            rising = 1.0 * (g.low >= 0) - (g.high <= 0)
            total -= float(rising @ np.sign(term.argument.effect(scores, data.y)))
    return total


def _has_rows(expressions: list[Affine], objective: Affine, data: Data) -> bool:
    """Whether some expression mixes a variable's entries anew for each row."""
    lengths = [
        len(e)
        for e in expressions
        if any(isinstance(s, Product) and s.matrix is not None for s in e.parts)
    ]
    # A loop over the rows gives each an inner product of its own.
    numbers = (e for e in expressions if len(e) == 1 and e is not objective)
    inner = [e for e in numbers if any(by.size > 1 for _, by in e.parts.values())]
    return (
        len(inner) >= data.n or data.n in lengths or set(np.bincount(data.labels)) <= set(lengths)
    )


def _spelled_out(
    reading: Reading, expressions: list[Affine], data: Data
) -> tuple[Affine, Floats, Indices] | None:
    """A variable w such that, for every row, some entry follows w as a multiple of x·w does.

    Returns w, and each entry's multiple and row. This finds a score that was written row by row,
    or in blocks of columns.
    """
    if data.symbolic or not expressions:
        return None
    directions = generic(data.d), generic(data.d, data.d)
    known = np.array([data.X @ r for r in directions])
    matches = []
    for w in (source for source in reading.variables.values() if source.size == data.d):
        found = np.array([_following(expressions, w, r, data) for r in directions])
        with np.errstate(all="ignore"):
            # With one feature every multiple would fit, so it must be ±1.
            keys, wanted = (np.abs(v[0]) if data.d == 1 else v[1] / v[0] for v in (found, known))
        rows = _matches(keys, wanted)
        if (_matches(wanted, keys)[known[0] != 0] >= 0).all() and (rows >= 0).any():
            shift = np.divide(found[0], known[0][rows], where=rows >= 0, out=np.zeros(len(rows)))
            matches.append((Affine.of(w), np.where(np.isfinite(shift), shift, 0), rows))
    return matches[0] if len(matches) == 1 else None


def _following(expressions: list[Affine], w: Source, direction: Floats, data: Data) -> Floats:
    """How the entries change when w goes from 0 to this direction."""
    zeros = {s: np.zeros(s.size) for e in expressions for s in e.sources()}
    zeros = {s: value for s, value in zeros.items() if not isinstance(s, Product)}
    moved, start = Valuation(zeros | {w: direction}, data.X), Valuation(zeros, data.X)
    linear = [e - e.constant for e in expressions]
    return np.concatenate([e.at(moved) - e.at(start) for e in linear])


def _matches(keys: Floats, known: Floats) -> Indices:
    """For each key, the place of a known number that equals it to nine digits, or −1."""
    order = np.argsort(known)
    with np.errstate(invalid="ignore"):
        nearest = order[np.searchsorted(known[order], keys - 1e-9 * np.abs(keys)) % len(known)]
        return np.where(np.abs(known[nearest] - keys) <= 1e-9 * np.abs(keys), nearest, -1)
