"""A composite with its terms laid end to end, and its weights written as w = Σ c φ(x).

    minimize  ½ λ c′Kc + q·v + g(t),   t = S K c + D v + offset

v holds the few other variables, and a ridge on one of them is one more entry of g. With
λc = −S′u, D′u + q = 0 and u in the domain of g*, the duality gap is g(t) + g*(u) − u·t.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, dense
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model.composite import Candidate, Composite
from cvxclass.model.functions import PLQ


class RepresenterForm:
    """The problem above. Term k has the entries ``parts[k]``, and the function ``functions[k]``."""

    def __init__(self, problem: Composite) -> None:
        self.composite, space, size = problem, problem.space, problem.shape[0]
        self.space = space.compiled() if isinstance(space, KernelSpace) else space
        self.ridge, self.q = float(problem.ridge[0]), problem.linear[size:]
        blocks = [(t.function, t.scores, t.direct, t.offset) for t in problem.terms]
        if len(ridged := size + np.flatnonzero(problem.ridge[size:])):
            free, count = np.full(len(ridged), np.inf), len(ridged)
            own = sp.csr_array(
                (np.ones(count), (np.arange(count), ridged)), (count, len(problem.ridge))
            )
            blocks.append((PLQ(-free, free, 1 / problem.ridge[ridged]), None, own, np.zeros(count)))
        self.functions: list[Any] = [g for g, *_ in blocks]
        self.offset = np.concatenate([offset for *_, offset in blocks])
        ends = np.cumsum([0] + [len(offset) for *_, offset in blocks])
        self.parts = [slice(*pair) for pair in pairwise(ends)]
        scores = [sp.csr_array((len(o), len(space))) if S is None else S for _, S, _, o in blocks]
        self.S = scores[0] if len(scores) == 1 else sp.vstack(scores, format="csr")
        self._transposed = self.S.T
        self.D = np.zeros((len(self.offset), len(self.q)))
        for part, (_, _, direct, _) in zip(self.parts, blocks, strict=True):
            if direct is not None:
                self.D[part] = dense(direct[:, size:])
        self.low = np.concatenate([g.low for g in self.functions])
        self.high = np.concatenate([g.high for g in self.functions])

    def each(self, method: Callable[[Any, Floats], Floats], entries: Floats) -> Floats:
        """``method(g, its entries)`` for each term, laid end to end."""
        pairs = zip(self.functions, self.parts, strict=True)
        return np.concatenate([method(g, entries[part]) for g, part in pairs])

    def argument(self, F: Floats, v: Floats) -> Floats:
        """t, for the scores F = K c."""
        return self.S @ F + self.D @ v + self.offset

    def coefficients(self, u: Floats) -> Floats:
        """The c at which the Lagrangian is least."""
        return -(self._transposed @ u) / self.ridge

    def size(self, c: Floats, F: Floats, v: Floats, t: Floats) -> float:
        """The size of the objective, against which a gap is small or not."""
        values, penalty = self.each(lambda g, t: g.value(t), t), self.ridge * (c @ F) / 2
        values = values[np.isfinite(values)]
        total = values.sum() + penalty + self.q @ v + self.composite.constant
        return max(abs(total), 1e-5 * (np.abs(values).sum() + penalty), 1e-300)

    def gap(self, u: Floats, t: Floats) -> float:
        """The duality gap. A broken constraint counts as if it had the largest multiplier."""
        young = self.each(lambda g, t: g.value(t), t) + self.each(lambda g, u: g.conjugate(u), u)
        broken = self.each(lambda g, t: g.violation(t) + np.zeros(len(t)), t)
        return float(np.abs(young - u * t).sum() + broken.max() * np.abs(u).max())

    def multipliers(self, start: Candidate | None) -> tuple[Floats, Floats]:
        """The u and v of an earlier answer, or else zeros."""
        u, v, size = np.zeros(len(self.offset)), np.zeros(len(self.q)), self.composite.shape[0]
        if start is not None:
            v, given = start.z[size:].copy(), np.concatenate(start.multipliers)
            ridge = self.composite.ridge[size:]
            u = np.concatenate([given, (ridge * v)[ridge != 0]])
        return u, v

    def candidate(self, u: Floats, v: Floats, stages: Sequence[str]) -> Candidate:
        problem, c = self.composite, self.coefficients(u)
        weights = c if problem.implicit else c @ problem.space.points.values
        multipliers = tuple(u[part] + 0.0 for part in self.parts[: len(problem.terms)])
        return Candidate(np.concatenate([weights + 0.0, v]), multipliers, tuple(stages))
