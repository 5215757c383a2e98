"""One kernel's SVCs over folds and values of C, solved together and scored."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import _safe_indexing, get_tags

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Data
from cvxclass.engine.svm_sweep import Fit, PathSolver, WarmPath
from cvxclass.estimators.prediction import build_predictor
from cvxclass.estimators.schemes import Scheme, Tournament, choose_scheme
from cvxclass.estimators.svc import SVC
from cvxclass.estimators.svc_inputs import class_weights
from cvxclass.kernels.spaces import KernelSpace

#: The most decision values held at once.
MAX_VALUES = 20_000_000
#: Two certified solutions may disagree on which side of zero a decision value this small lies.
TIE = 1e-8


class GivenRows(NamedTuple):
    """The caller's rows, in the caller's types. ``weight`` and ``side`` may be None."""

    X: Any
    y: Any
    weight: Floats | None
    side: Any = None

    def take(self, model: Any, rows: Indices, train: Indices) -> "GivenRows":
        """Some rows, as a model trained on ``train`` must see them."""
        X = _safe_indexing(self.X, rows)
        if get_tags(model).input_tags.pairwise:
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, train, axis=1)
        weight = None if self.weight is None else self.weight[rows]
        side = None if self.side is None else _safe_indexing(self.side, rows)
        return GivenRows(X, _safe_indexing(self.y, rows), weight, side)

    def fit(self, model: Any) -> Any:
        """A fitted copy of the model."""
        given = {"sample_weight": self.weight, "side": self.side}
        return clone(model).fit(self.X, self.y, **{k: v for k, v in given.items() if v is not None})


class Fold(NamedTuple):
    train: Indices
    test: Indices


class Scored(NamedTuple):
    """What one fit achieved. Work that fits share is divided equally among their times."""

    score: Any
    gap: float
    fit_time: float
    score_time: float


class HeldOutModel(ClassifierMixin, BaseEstimator):
    """What a scorer is given in place of a fitted SVC.

    It knows the decision values on the test rows. For anything else it fits the SVC itself, and
    also where rounding decides a prediction, so that the tie falls as it does in that SVC.
    """

    def __init__(
        self, X: Any, values: Floats, tie: float, scheme: Scheme, classes_: Any, refit: Any
    ) -> None:
        self.X, self.values, self.tie, self.scheme = X, values, tie, scheme
        self.classes_, self.refit = classes_, refit

    @cached_property
    def model(self) -> SVC:
        return self.refit()

    def decision_function(self, X: Any) -> Floats:
        if X is not self.X or np.abs(self.values).min() <= self.tie:
            return self.model.decision_function(X)
        if self.scheme.k == 2:
            return self.values[:, 0].copy()
        if isinstance(self.scheme, Tournament):
            return self.scheme.play(lambda p, rows: self.values[rows, p], len(self.values))
        scores = np.array(self.scheme.scores(self.values))
        second, best = np.sort(scores, axis=1)[:, -2:].T
        clear = (best - second).min() > self.scheme.k * self.tie
        return scores if clear else self.model.decision_function(X)

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.model.get_params(deep)

    def __sklearn_clone__(self) -> SVC:
        return clone(self.model)

    def __getattr__(self, name: str) -> Any:
        fitted = name.endswith("_") and not name.startswith("_")
        if fitted or name == "kkt" or name in SVC().get_params():
            return getattr(self.model, name)
        raise AttributeError(f"An SVC has no attribute {name!r}.")


def score_folds(
    model: SVC,
    whole: GivenRows,
    folds: Sequence[Fold],
    Cs: Sequence[float],
    scorer: Callable[[Any, GivenRows], Any],
    on_share: Callable[[float], None] = lambda share: None,
) -> list[list[Scored]]:
    """For each fold, a result per increasing C. ``on_share`` is told each part of a fit done.

    Several folds must have the same kernel and the same classes.
    """
    started, model = time.perf_counter(), clone(model)
    seen = whole.take(model, folds[0].train, folds[0].train) if len(folds) == 1 else whole
    samples = model._prepare(*model._validated_pair(seen.X, seen.y, reset=True), seen.weight)[1]
    data, weights = Data.of(samples, multiclass=True), [samples.weight]
    if len(folds) > 1:
        weights = [np.bincount(fold.train, minlength=len(samples)) * 1.0 for fold in folds]
        for weight in weights:
            weight *= 1.0 if whole.weight is None else whole.weight
            factors = class_weights(model.class_weight, samples.classes, samples.labels, weight)
            weight *= factors[samples.labels]
    scheme = choose_scheme(model.multiclass, data)
    functions, gaps, errors = _solve(model, data, scheme, weights, Cs, on_share)
    fit_time, results = (time.perf_counter() - started) / gaps.size, []
    for f, fold in enumerate(folds):
        started, scores = time.perf_counter(), []
        test = whole.take(model, fold.test, fold.train)
        inputs, count = samples.format.validate(model._validated(test.X)), len(scheme.sides)
        for span in threads.spans(len(Cs), MAX_VALUES // (count * len(fold.test))):
            together = [function for at_C in functions[f][span] for function in at_C]
            values = build_predictor(together, scheme, data.labels).values(inputs)
            parts = np.hsplit(values, len(Cs[span]))
            for C, part, tie in zip(Cs[span], parts, TIE + errors[f, span], strict=True):
                refit = partial(_plain_fit, model, C, whole, fold.train)
                held_out = HeldOutModel(test.X, part, tie, scheme, data.classes, refit)
                scores.append(scorer(held_out, test))
        times = fit_time, (time.perf_counter() - started) / len(Cs)
        results.append([Scored(*each, *times) for each in zip(scores, gaps[f], strict=True)])
    return results


def _plain_fit(model: SVC, C: float, whole: GivenRows, train: Indices) -> SVC:
    return whole.take(model, train, train).fit(clone(model).set_params(C=C))


def _solve(
    model: SVC,
    data: Data,
    scheme: Scheme,
    weights: list[Floats],
    Cs: Sequence[float],
    on_share: Callable[[float], None],
) -> tuple[list[list[list[Any]]], Floats, Floats]:
    """The functions by fold, C and problem, and each fold's largest gap and error by C."""
    options, count, space = model._options(), len(scheme.sides), data.space
    space = space.compiled() if isinstance(space, KernelSpace) else space
    # Problems on the same rows share one sweep. Many sweeps keep the threads busy by themselves.
    groups = [list(range(count))] if scheme.sides.all() else [[p] for p in range(count)]
    side_by_side = space.kernel.arithmetic and len(groups) >= 3 * threads.available()
    if side_by_side:
        options = dataclasses.replace(options, cache_size=options.cache_size / threads.available())

    def solve(group: list[int]) -> list[tuple[Any, float, float]]:
        rows = scheme.rows_of(data, group[0])
        sweep = PathSolver(rows, bool(model.fit_intercept), options, partial(on_share, 1 / count))
        problems = [(scheme.rows_of(data, p).y, w[rows.rows]) for p in group for w in weights]
        # Paths that cannot be dealt out evenly are cut, at the price of some cold starts.
        pieces = _pieces(len(problems), threads.available()) if sweep.shares_gram else 1
        spans = threads.spans(len(Cs), -(-len(Cs) // pieces))
        paths = [WarmPath(*problem, Cs[span]) for span in spans[::-1] for problem in problems]
        solved = sweep.solve(paths)
        return [
            (_function(space, rows, fit), abs(fit.gap), fit.rounding_error)
            for k in range(len(problems))
            for fits in solved[k :: len(problems)][::-1]
            for fit in fits
        ]

    solved = threads.each(solve, groups) if side_by_side else [solve(group) for group in groups]
    table = np.array([each for group in solved for each in group], dtype=object)
    table = table.reshape(count, len(weights), len(Cs), 3).transpose(3, 1, 2, 0)
    gaps, errors = table[1:].astype(float).max(axis=3)
    return table[0].tolist(), gaps, errors


def _pieces(paths: int, workers: int) -> int:
    return 1 if paths % workers == 0 or paths > 4 * workers else max(2, workers // paths)


def _function(space: Any, rows: Data, fit: Fit) -> Any:
    if isinstance(space, KernelSpace):
        return space.expansion(fit.a, fit.offset, rows.positions)
    return space.hyperplane(fit.w, fit.offset)
