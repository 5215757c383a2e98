"""A working set of features, for an L1 or group penalty that holds most of many weights at zero.

The problem is solved on some features, with wⱼ = 0 on the rest. That is optimal if the penalty's
multiplier can cancel the gradient in each wⱼ. Otherwise the worst features are taken in.
"""

import dataclasses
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
        kinks = [k for k, term in enumerate(problem.terms) if _is_kink(term)]
        # The multiplier of an L1 penalty goes first, since it leaves the least for a group's.
        self.groups = [k for k in kinks if isinstance(problem.terms[k].function, Cones)]
        self.kinks = dict.fromkeys([*sorted(set(kinks) - set(self.groups)), *self.groups])
        self.kept = np.ones(len(problem.ridge), bool)
        for k in self.kinks:
            self.kept[problem.terms[k].direct.indices] = False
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
        gradient = problem.linear.copy()
        gradient[: self.d] -= (
            problem.coefficients(multipliers).ravel() @ problem.space.points.values
        )
        for k, (term, u) in enumerate(zip(problem.terms, multipliers, strict=True)):
            if term.direct is not None and k not in self.kinks:
                gradient += u @ term.direct
        left = gradient.copy()
        for k in self.kinks:
            term, out = problem.terms[k], ~self._rows(k)
            columns, entries = term.direct.indices, term.direct.data
            u = term.function.feasible(-left[columns] / entries)
            multipliers[k][out] = u[out]
            left[columns] += entries * u
        needed = ~self.kept & (np.abs(left) > 1e-14 * np.abs(gradient))
        if not (always or needed.any()):
            return False
        # The worst come first, then those that are likeliest to be needed next.
        order = np.lexsort((-np.abs(gradient), -np.abs(left) * needed, self.kept))
        count = min(2 * int(needed.sum()), int(self.kept.sum()))
        self.kept[order[: max(count, FIRST_FEATURES if always else FIRST_FEATURES // 2)]] = True
        self.kept[0] |= not self.kept[: self.d].any()
        members = [problem.terms[k].direct.indices for k in self.groups]
        while broken := [group for group in members if 0 < self.kept[group].sum() < len(group)]:
            self.kept[np.concatenate(broken)] = True
        return True

    def _rows(self, k: int) -> Any:
        """Which entries of a term the restricted problem has."""
        return self.kept[self.problem.terms[k].direct.indices] if k in self.kinks else slice(None)


def _is_kink(term: Term) -> bool:
    """Whether each entry is a multiple of its own variable, and g is positively homogeneous."""
    g, A = term.function, term.direct
    homogeneous = isinstance(g, Cones) or (isinstance(g, PLQ) and not g.rho.any())
    if term.scores is not None or not (homogeneous and sp.issparse(A)) or term.offset.any():
        return False
    return bool(
        (np.diff(A.indptr) == 1).all() and A.data.all() and len(set(A.indices.tolist())) == A.nnz
    )


def _slope_at_zero(term: Term) -> Floats:
    g = term.function
    slope = g.slope(term.offset) if isinstance(g, Separable) else np.zeros(len(term.offset))
    return g.feasible(np.nan_to_num(slope, posinf=1, neginf=-1))
