"""Many decision functions evaluated at once, in bounded memory."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.estimators.schemes import Scheme, Tournament
from cvxclass.kernels.base import PARALLEL_WORK, Points
from cvxclass.kernels.functions import CHUNK_VALUES, Expansion, Hyperplane
from cvxclass.kernels.quadratic import quadratic_is_cheaper
from cvxclass.kernels.standard import RBF
from cvxclass.verify.constant import constant_like, is_constant, with_exact_ties


class Predictor:
    """The functions of a scheme's problems, evaluated one by one."""

    def __init__(self, functions: Sequence[Any], scheme: Scheme) -> None:
        self.functions, self.scheme = functions, scheme

    def values(self, X: Any) -> Floats:
        """A column of decision values per problem."""
        return self._by_chunk(self._values, X)

    def scores(self, X: Any) -> Floats:
        """A column of scores per class."""
        return self._by_chunk(self._scores, X)

    def winners(self, X: Any) -> Indices:
        """The index of each row's best scoring class."""
        return self._by_chunk(self._winners, X)

    def _by_chunk(self, task: Callable[[Any], Any], X: Any) -> Any:
        most = max(CHUNK_VALUES // max(len(self.functions), Points(X).width), 64)
        spans = threads.spans(X.shape[0], most)
        return task(X) if len(spans) == 1 else np.concatenate([task(X[rows]) for rows in spans])

    def _values(self, X: Any) -> Floats:
        return np.column_stack([function(X) for function in self.functions])

    def _scores(self, X: Any) -> Floats:
        if isinstance(self.scheme, Tournament):
            return self.scheme.play(lambda p, rows: self.functions[p](X[rows]), X.shape[0])
        return self.scheme.scores(self._values(X))

    def _winners(self, X: Any) -> Indices:
        if self.scheme.k == 2 and self.scheme.name == "ovo":
            return (self._values(X)[:, 0] > 0).astype(np.intp)
        return self._scores(X).argmax(axis=1)


class LinearPredictor(Predictor):
    """Hyperplanes in the same coordinates: one matrix product."""

    @cached_property
    def joint(self) -> Hyperplane:
        w = np.column_stack([function.w for function in self.functions])
        offset = np.array([function.offset for function in self.functions])
        return dataclasses.replace(self.functions[0], w=w, offset=offset)

    def _values(self, X: Any) -> Floats:
        return self.joint(X)


class KernelPredictor(Predictor):
    """Expansions on shared support vectors, each compared with a new row once.

    ``groups`` gives the class of each anchor. A class's vectors serve only its own problems.
    """

    def __init__(self, functions: Sequence[Expansion], scheme: Scheme, groups: Indices) -> None:
        super().__init__(functions, scheme)
        self.anchors, self.groups = functions[0].anchors, groups
        self.b = np.array([function.b for function in functions])

    @cached_property
    def _entries(self) -> tuple[Indices, Floats, Indices]:
        """Every coefficient of every function: its anchor, its value and its problem."""
        columns = np.concatenate([function.columns for function in self.functions])
        c = np.concatenate([function.c for function in self.functions])
        return columns, c, np.repeat(np.arange(len(self.b)), [len(f.c) for f in self.functions])

    @cached_property
    def parts(self) -> list[tuple[Any, Expansion]]:
        """Groups of support vectors, each with the problems that its columns belong to."""
        columns, c, problems = self._entries
        anchors, used, count = self.anchors, len(np.unique(columns)), len(self.b)
        whole = self.scheme.sides.all() or used * count < 30_000
        if whole or quadratic_is_cheaper(anchors.kernel, anchors.points, used, count):
            entries = [np.arange(len(c))]
        else:
            order = np.argsort(self.groups[columns], kind="stable")
            entries = np.split(order, np.flatnonzero(np.diff(self.groups[columns][order])) + 1)
        parts = []
        for part in entries:
            rows, row_of = np.unique(columns[part], return_inverse=True)
            served, column_of = np.unique(problems[part], return_inverse=True)
            matrix = np.zeros((len(rows), len(served)))
            matrix[row_of, column_of] = c[part]
            parts.append((served, Expansion(self.anchors, rows, matrix, 0.0)))
        return parts

    @cached_property
    def support_count(self) -> int:
        return sum(len(part.columns) for _, part in self.parts)

    def _by_chunk(self, task: Callable[[Any], Any], X: Any) -> Any:
        n, width = X.shape[0], Points(X).width
        work = n * self.support_count * (width + 40)
        if not self.anchors.kernel.arithmetic or work < PARALLEL_WORK or sp.issparse(X):
            return super()._by_chunk(task, X)
        count = threads.available()
        # Chunks this small are converted and used while they are still in the processor's cache.
        most = max(min(CHUNK_VALUES // 4 // len(self.b), max(100_000 // width, 256), 2048), 64)
        spans = threads.spans(n, -(-n // (count * -(-n // (count * most)))))
        return np.concatenate(threads.each(lambda rows: task(X[rows]), spans))

    def _values(self, X: Any) -> Floats:
        points = self.anchors.place(X)
        return self._sum(len(points), [part.on(points) for _, part in self.parts])

    def _sum(self, n: int, terms: list[Floats]) -> Floats:
        values = np.repeat(self.b[:, None], n, axis=1)
        for (served, _), term in zip(self.parts, terms, strict=True):
            values[served] += term.T
        return values.T

    def _scores(self, X: Any) -> Floats:
        if not isinstance(self.scheme, Tournament):
            return super()._scores(X)
        points = self.anchors.place(X)
        return self.scheme.play(lambda p, rows: self.functions[p].on(points[rows]), len(points))

    def _winners(self, X: Any) -> Indices:
        if not self._worth_screening(X):
            return super()._winners(X)
        # float32 is twice as fast, and settles every row whose winner its error cannot change.
        points, kernel = self.anchors.place(X), self.anchors.kernel
        if not points.norms.max() < 1e6:
            return super()._winners(X)
        single = points.single()
        values = self._sum(
            len(points), [kernel.times(single, *part) for part in self._single_parts]
        )
        mass, weighted_norms = self._error_terms
        growth = 2 + np.sqrt(points.width) / 2
        error = 1.2e-7 * (np.outer(8 + growth * points.norms, mass) + growth * weighted_norms)
        winners = self.scheme.clear_winner(values, error)
        if not len(unsure := np.flatnonzero(winners < 0)):
            return winners
        values, rounding = self._values(X[unsure]), 1e-7 * self.scheme.k * error[unsure].max()
        scores = np.c_[0 * values, values] if len(self.b) == 1 else self.scheme.scores(values)
        if min(np.abs(values).min(), np.diff(np.sort(scores)[:, -2:]).min()) <= rounding:
            # A tie must fall as it does in the scores, whose last bits depend on the batch.
            return super()._winners(X)
        winners[unsure] = scores.argmax(axis=1)
        return winners

    def _worth_screening(self, X: Any) -> bool:
        if type(self.anchors.kernel) is not RBF or isinstance(self.scheme, Tournament):
            return False
        return X.shape[0] * self.support_count > 100_000 and self._fits_float32

    @cached_property
    def _fits_float32(self) -> bool:
        return bool(max(self._error_terms[1].max(), self.anchors.points.norms.max()) < 1e5)

    @cached_property
    def _single_parts(self) -> list[tuple[Points, Floats]]:
        return [(part.support.single(), part.c.astype(np.float32)) for _, part in self.parts]

    @cached_property
    def _error_terms(self) -> tuple[Floats, Floats]:
        """Per problem, the sizes of c and of c gamma |x|², which scale float32's error in f.

        Independent errors add in squares; ten times that leaves room for some that are not.
        """
        columns, c, problems = self._entries
        terms = np.abs(c), np.abs(c) * self.anchors.points.norms[columns]
        plain, squared = (
            [np.bincount(problems, t**power, len(self.b)) for t in terms] for power in (1, 2)
        )
        mass, weighted = np.minimum(plain, 10 * np.sqrt(squared))
        return mass + plain[0] / 8, weighted


def _with_tied_constants(functions: Sequence[Any]) -> Sequence[Any]:
    """The functions, such that rounding in b cannot choose between constant ones."""
    constant = [k for k, f in enumerate(functions) if is_constant(f) and not np.ndim(f.b)]
    if len(constant) < 2:
        return functions
    tied = dict(
        zip(constant, with_exact_ties(np.array([functions[k].b for k in constant])), strict=True)
    )
    return [constant_like(f, tied[k]) if k in tied else f for k, f in enumerate(functions)]


def build_predictor(functions: Sequence[Any], scheme: Scheme, groups: Indices | None) -> Predictor:
    """The quickest predictor that these functions allow."""
    functions = _with_tied_constants(functions)
    first = functions[0]
    if all(
        isinstance(f, Hyperplane) and f.w.ndim == 1 and f.centre is first.centre for f in functions
    ):
        return LinearPredictor(functions, scheme)
    shared = all(
        isinstance(f, Expansion) and f.c.ndim == 1 and f.anchors is first.anchors for f in functions
    )
    if shared and groups is not None:
        return KernelPredictor(functions, scheme, groups)
    return Predictor(functions, scheme)
