"""A problem in one multiplier per row, such as the Wolfe dual, as the composite it is dual to.

    minimize    ½ κ‖X′(s∘a)‖² + q·a + ½ Σ ρᵢaᵢ²   subject to  low ≤ a ≤ high,  A a + c ≤ 0 or = 0

Its optimum is minus that of

    minimize    ‖w‖²/(2κ) − c·η + Σᵢ gᵢ(−qᵢ − sᵢ xᵢ·w − (A′η)ᵢ),   with η ≥ 0 for an inequality,

where g is the piecewise linear-quadratic function whose multipliers are a.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.core.data import Data
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.model import intercepts
from cvxclass.model.affine import Affine, Combination, Source, Valuation, same
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ
from cvxclass.model.matching import stand_in
from cvxclass.model.reading import Reading, Summand, Unreadable
from cvxclass.model.slacks import AT_KINK

#: The most linear constraints that tie the rows' multipliers together.
MOST_CONSTRAINTS = 50


@dataclass(frozen=True, eq=False)
class Transposition:
    """The composite, and the way back. η is ``units`` times its entries in z."""

    reading: Reading
    data: Data
    composite: Composite
    variable: Source
    norm: Summand
    separable: list[Summand]
    constraints: list[Summand]
    units: Floats
    signs: Floats
    uses_gram: bool

    def point(self, candidate: Candidate, F: Floats) -> Valuation:
        """The values of the reading's variable and multipliers at a candidate with scores F."""
        composite, a = self.composite, candidate.multipliers[0]
        W, rows = composite.weights(candidate.z), composite.terms[0]
        eta, excess = candidate.z[W.size :].copy(), self._excess(rows, candidate, F)
        if (centre := getattr(composite.space, "centre", None)) is not None:
            eta[composite.intercept - W.size] -= centre @ W
        X = stand_in(W, F, self.data.d)[0] if self.data.symbolic else self.data.X
        point = Valuation({self.variable: a}, X)
        ends = np.cumsum([term.size for term in self.constraints], dtype=int)
        point.update(zip(self.constraints, np.split(eta * self.units, ends), strict=False))
        for term in (self.norm, *self.separable):
            t = term.argument.at(point)
            if term.function.rho.any():
                point[term] = term.function.slope(t)
                continue
            # The excess is the price of whichever bound holds, and is given to the first such.
            places, by = term.argument.single(self.variable)  # type: ignore[misc]
            holds = np.abs(t / by) <= AT_KINK * np.abs(a).max()
            point[term] = term.function.feasible(np.where(holds, excess[places] / by, 0))
            excess = excess - np.bincount(places, by * point[term], len(a))
        return point

    def _excess(self, rows: Term, candidate: Candidate, F: Floats) -> Floats:
        assert isinstance(rows.function, PLQ)
        return rows.argument(candidate.z, F) - rows.function.rho * candidate.multipliers[0]


def is_transposed(reading: Reading) -> bool:
    """Whether the program's one variable has an entry per row, and enters through X′ and alone."""
    combinations = [s for s in reading.sources() if isinstance(s, Combination)]
    if len(reading.variables) != 1 or len(combinations) != 1:
        return False
    return any(s in e.parts for s in reading.variables.values() for e in reading.expressions())


def transpose(reading: Reading, data: Data) -> Transposition:
    """The composite whose dual is stated, or ``Unreadable``."""
    if reading.obstacle is not None:
        raise Unreadable(reading.obstacle)
    (a,), n = reading.variables.values(), data.n
    gram = data.has_given_out("K")
    norm, s, kappa = _norm(reading, a, n)
    rest = [term for term in reading.summands if term is not norm]
    if any(e.parts.keys() - {a} for e in (reading.linear, *(term.argument for term in rest))):
        raise Unreadable(f"{a.name} has an entry per row, and enters an atom other than a square")
    separable = [term for term in rest if term.argument.parts and term.argument.single(a)]
    constraints = [term for term in rest if term not in separable]
    box, q, constant = _box(separable, a, reading.linear)
    A, c, signed = _constraints(constraints, a)

    if s @ (data.y if len(data.classes) == 2 else np.ones(n)) < 0:
        s = -s  # Only the norm holds s, and this sign makes w point at the later class.
    width = n if isinstance(data.space, KernelSpace) else data.d
    units, intercept = np.ones(len(c)), np.zeros(0, np.intp)
    for j in np.flatnonzero((c == 0) & ~signed):
        if not len(intercept) and (ratio := intercepts.ratio(A[j], s)):
            units[j], intercept = 1 / ratio, np.array([width + j])
    data = data if len(intercept) else data.about_origin()

    def on_eta(matrix: Floats) -> sp.csr_array:
        return frozen(sp.hstack([sp.csr_array((len(matrix), width)), matrix * units], format="csr"))

    scores = sp.diags_array(-s, format="csr")
    terms = [Term(box, frozen(scores), on_eta(-A.T) if len(c) else None, frozen(-q))]
    if count := int(signed.sum()):
        signs = on_eta(-np.eye(len(c))[signed])
        terms.append(Term(PLQ.uniform(count, 0, np.inf), None, signs, np.zeros(count)))
    ridge = frozen(np.r_[np.full(width, 1 / kappa), np.zeros(len(c))])
    linear = frozen(np.r_[np.zeros(width), -c * units])
    composite = Composite(data.space, 1, ridge, linear, -constant, tuple(terms), intercept)
    return Transposition(reading, data, composite, a, norm, separable, constraints, units, s, gram)


def _is_square(g: object) -> bool:
    return isinstance(g, PLQ) and g.is_square


def _is_constraint(g: object) -> bool:
    return isinstance(g, PLQ) and g.is_constraint


def _norm(reading: Reading, a: Source, n: int) -> tuple[Summand, Floats, float]:
    """The summand ½ κ‖X′(s∘a)‖², with s and κ."""
    combination = next(s for s in reading.sources() if isinstance(s, Combination))
    uses = [term for term in reading.summands if combination in term.argument.parts]
    outer, inner = uses[0].argument.selection() if uses else None, combination.inner.selection()
    if len(uses) == 1 and outer and inner and _is_square(uses[0].function):
        kappa = outer[2] ** 2 / uses[0].function.rho
        whole = len(kappa) == combination.size and np.array_equal(inner[1], np.arange(n))
        if whole and a.size == n and same(kappa, kappa[0]):
            return uses[0], inner[2], float(kappa[0])
    raise Unreadable(f"{a.name} has an entry per row, and X′{a.name} is not just squared")


def _box(separable: list[Summand], a: Source, linear: Affine) -> tuple[PLQ, Floats, float]:
    """The bounds and curvature of a, its linear cost, and the objective's constant."""
    g = PLQ.uniform(a.size, -np.inf, np.inf)
    q = linear.total(a)
    constant = float(linear.constant[0])
    for term in separable:
        places, by = term.argument.single(a)  # type: ignore[misc]
        c, h = term.argument.constant, term.function
        if _is_square(h):
            np.add.at(g.rho, places, by * by / h.rho)
            q = q + np.bincount(places, by * c / h.rho, a.size)
            constant = constant + c @ (c / h.rho) / 2
        elif _is_constraint(h):
            both, end = np.isinf(h.low), -c / by + 0.0
            np.maximum.at(g.low, places, np.where(both | (by < 0), end, -np.inf))
            np.minimum.at(g.high, places, np.where(both | (by > 0), end, np.inf))
        else:
            raise Unreadable(f"{a.name} has an entry per row, and enters {term.name}")
    if (g.low > g.high).any():
        raise Unreadable(f"the bounds on {a.name} contradict each other")
    return PLQ(*map(frozen, (g.low, g.high, g.rho))), q, float(constant)


def _constraints(constraints: list[Summand], a: Source) -> tuple[Floats, Floats, Indices]:
    """A and c, and which of their rows are inequalities."""
    count = sum(term.size for term in constraints)
    linear = all(_is_constraint(t.function) and t.argument.parts for t in constraints)
    if count > MOST_CONSTRAINTS or not linear:
        raise Unreadable(f"the entries of {a.name} are tied by more than a few linear constraints")
    A = np.vstack([np.zeros((0, a.size)), *(t.argument.matrix(a).toarray() for t in constraints)])
    c = np.concatenate([np.zeros(0), *(term.argument.constant for term in constraints)])
    return A, c, np.concatenate([np.zeros(0, bool), *(t.function.low == 0 for t in constraints)])
