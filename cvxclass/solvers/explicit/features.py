"""A working set of features, for an L1 or group norm that holds most of many weights at zero.

The problem is solved on some features, with wⱼ = 0 on the rest. That is optimal if the penalty's
multiplier can cancel the gradient in each wⱼ. Otherwise the worst features are taken in.
"""

import dataclasses
from collections.abc import Iterator
from itertools import chain, combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.kernels.base import Points
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ, Cones, Separable

#: A working set is used if at least this many weights may be left out.
MANY_FEATURES = 400
#: The size of the first set. It grows by at least half as many, and at most doubles.
FIRST_FEATURES = 80


class WorkingSet:
    """``kept`` marks the variables of the restricted problem."""

    def __init__(self, problem: Composite, start: Candidate | None) -> None:
        self.problem, self.d = problem, problem.shape[0] * problem.columns
        terms = problem.terms if self.d >= MANY_FEATURES else ()
        kinks = [k for k, term in enumerate(terms) if _is_kink(term, 1)]
        # The multiplier of an L1 penalty goes first, since it leaves the least for a group's.
        self.singles = sorted(kinks, key=lambda k: isinstance(terms[k].function, Cones))
        #: The two halves of each |w| ≤ s, which is how an L1 ball is read.
        self.pairs = [
            (j, k)
            for j, k in combinations([k for k, term in enumerate(terms) if _is_kink(term, 2)], 2)
            if np.array_equal(terms[j].direct.indices, terms[k].direct.indices)
        ]
        self.kinks, self.kept = {*kinks, *chain(*self.pairs)}, np.ones(len(problem.ridge), bool)
        for k in self.kinks:
            self.kept[terms[k].direct.indices] = False
        if np.count_nonzero(~self.kept[: self.d]) < MANY_FEATURES:
            self.kept[:] = True
            return
        Z = problem.space.points.values
        self.columns = Z.tocsc() if sp.issparse(Z) else Z
        if start is None:
            start = Candidate(np.zeros(len(self.kept)), tuple(map(_slope_at_zero, problem.terms)))
        self.kept |= start.z != 0
        self.grow(start, always=True)

    def restricted(self) -> Composite:
        """The problem in the kept variables."""
        problem, kept = self.problem, np.flatnonzero(self.kept)
        if self.kept.all():
            return problem
        Z = self.columns[:, kept[kept < self.d]]
        Z = Z.tocsr() if sp.issparse(Z) else np.ascontiguousarray(Z)
        terms = []
        for k, term in enumerate(problem.terms):
            g, direct, offset = term.function, term.direct, term.offset
            if k in self.kinks and not (rows := self._rows(k)).any():
                direct, offset = None, offset[:0]
            elif k in self.kinks and isinstance(g, PLQ):
                g, direct, offset = g.take(rows), direct[rows], offset[rows]
            terms.append(Term(g, term.scores, None if direct is None else direct[:, kept], offset))
        space = dataclasses.replace(problem.space, points=Points(Z))
        arrays = problem.ridge[kept], problem.linear[kept], problem.constant
        return Composite(space, 1, *arrays, tuple(terms), np.searchsorted(kept, problem.intercept))

    def narrowed(self, point: Candidate) -> Candidate:
        """A point of the whole problem, as one of the restricted problem."""
        multipliers = (u[self._rows(k)] for k, u in enumerate(point.multipliers))
        return Candidate(point.z[self.kept], tuple(multipliers))

    def widened(self, point: Candidate) -> Candidate:
        """A point of the restricted problem, with zeros for all that was left out."""
        z = np.zeros(len(self.kept))
        multipliers = tuple(np.zeros(len(term.offset)) for term in self.problem.terms)
        z[self.kept] = point.z
        for k, u in enumerate(point.multipliers):
            multipliers[k][self._rows(k)] = u
        return point._replace(z=z, multipliers=multipliers)

    @np.errstate(all="ignore")
    def grow(self, point: Candidate, always: bool = False) -> bool:
        """Take in the features that the point shows to be needed. Returns whether there were any.

        Unless ``always``, it also fills in the point's multipliers for those that were left out.
        """
        if self.kept.all():
            return False
        problem = self.problem
        multipliers = tuple(u.copy() for u in point.multipliers) if always else point.multipliers
        gradient, Z = problem.linear.copy(), problem.space.points.values
        gradient[: self.d] -= problem.coefficients(multipliers).ravel() @ Z
        for k, (term, u) in enumerate(zip(problem.terms, multipliers, strict=True)):
            if term.direct is not None and k not in self.kinks:
                gradient += u @ term.direct
        left, size = gradient.copy(), np.abs(gradient)
        for k, u in self._cancelling(left):
            term, out = problem.terms[k], ~self._rows(k)
            multipliers[k][out] = (u := term.function.feasible(u))[out]
            part = term.direct.data * u.repeat(term.direct.indptr[1])
            left[term.direct.indices] += part
            size[term.direct.indices] += np.abs(part)
        needed = ~self.kept & ~(np.abs(left) <= 1.5e-15 * size)
        if not (always or needed.any()):
            return False
        # The worst come first, then those that are likeliest to be needed next.
        priority = np.where(needed, np.abs(left), -1 / np.abs(gradient))
        kept = np.count_nonzero(self.kept)
        count = max(min(2 * needed.sum(), kept), FIRST_FEATURES if always else FIRST_FEATURES // 2)
        out = np.flatnonzero(~self.kept[: self.d] if needed[: self.d].any() else ~self.kept)
        self.kept[out[np.argpartition(-priority[out], min(count, len(out) - 1))[:count]]] = True
        self.kept[0] |= not self.kept[: self.d].any()
        kinks = [problem.terms[k] for k in self.singles]
        groups = [term.direct.indices for term in kinks if isinstance(term.function, Cones)]
        groups += [problem.terms[k].direct.indices.reshape(-1, 2) for k, _ in self.pairs]
        while kept < (kept := np.count_nonzero(self.kept)):
            for members in groups:
                self.kept[members] = self.kept[members].any(axis=-1, keepdims=True)
        return True

    def _cancelling(self, left: Floats) -> Iterator[tuple[int, Floats]]:
        """For each kink in turn, the multipliers that would cancel what is left of the gradient."""
        terms = self.problem.terms
        for k in self.singles:
            yield k, -left[terms[k].direct.indices] / terms[k].direct.data
        for j, k in self.pairs:
            (a, b), (c, d) = (terms[m].direct.data.reshape(-1, 2).T for m in (j, k))
            first, second = -left[terms[k].direct.indices].reshape(-1, 2).T / (a * d - b * c)
            yield from ((j, d * first - c * second), (k, a * second - b * first))

    def _rows(self, k: int) -> Any:
        """Which entries of a term the restricted problem has."""
        A = self.problem.terms[k].direct
        return self.kept[A.indices[A.indptr[:-1]]] if k in self.kinks else slice(None)


def _is_kink(term: Term, width: int) -> bool:
    """Whether each entry reads this many variables of its own, and g is positively homogeneous."""
    g, A = term.function, term.direct
    homogeneous = (isinstance(g, Cones) and width == 1) or (isinstance(g, PLQ) and not g.rho.any())
    if term.scores is not None or not (homogeneous and sp.issparse(A)) or term.offset.any():
        return False
    regular = A.nnz and (np.diff(A.indptr) == width).all() and A.data.all()
    return bool(regular and np.bincount(A.indices).max() == 1)


def _slope_at_zero(term: Term) -> Floats:
    g = term.function
    slope = g.slope(term.offset) if isinstance(g, Separable) else np.zeros(len(term.offset))
    return g.feasible(np.nan_to_num(slope, posinf=1, neginf=-1))
