"""The KKT conditions of a composite, as equations in x = (z, u) near one optimum.

    ridge z + linear + A′u = 0,    u ∈ ∂g(A z + offset)

With a kernel, the first equation's rows for W are divided by K: ridge c + scores′u = 0.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, dense
from cvxclass.engine.sensitivity.complementarity import Linearised, Signs, equation_of
from cvxclass.model.composite import Candidate, Composite, Term

#: A singular value this small, among columns of length 1, is taken for zero.
RANK_TOL = 1e-7
#: The largest matrix whose rank is found.
MAX_RANK_ENTRIES = 20_000_000
#: A solver's multiplier must be this far from its bound, relatively, to count as off it.
CLEAR = 1e-6


class Conditions:
    """Any ``problem`` that a method takes must have the shape of the one given here."""

    def __init__(self, problem: Composite, optimum: Candidate, F: Floats) -> None:
        self.problem, z = problem, optimum.z
        self.ends = np.cumsum([len(z), *map(len, optimum.multipliers)])[:-1]
        self.x = np.concatenate([z, *optimum.multipliers])
        value = max(abs(problem.objective(z, F)), abs(problem.penalty(z, F))) or 1.0
        self.equations = []
        for term, u in zip(problem.terms, optimum.multipliers, strict=True):
            size = _size(term, z[F.size * problem.implicit :], F)
            unit = max(float(np.abs(u).max()), value / (size * len(self.x)))
            self.equations.append(equation_of(term.function, unit, unit / size))
        self.counts = np.cumsum([len(s) for s in self._each("switches", problem, self.x, F)])[:-1]

    def candidate(self, x: Floats) -> Candidate:
        z, *multipliers = np.split(x, self.ends)
        return Candidate(z, tuple(multipliers))

    def fits(self, problem: Composite) -> bool:
        """Whether a problem has the same variables and terms."""

        def shape(p: Composite) -> Any:
            return p.shape, len(p.ridge), [(type(t.function), len(t.offset)) for t in p.terms]

        return bool(shape(problem) == shape(self.problem))

    def _each(self, method: str, problem: Composite, x: Floats, F: Floats, on: Any = None) -> Any:
        z, multipliers, _ = self.candidate(x)
        signs = [()] * len(multipliers) if on is None else [(s,) for s in np.split(on, self.counts)]
        parts = zip(self.equations, problem.terms, multipliers, signs, strict=True)
        with np.errstate(all="ignore"):
            return [getattr(e, method)(g.function, g.argument(z, F), u, *s) for e, g, u, s in parts]

    def objective(self, problem: Composite, x: Floats, F: Floats) -> float:
        return problem.penalty(self.candidate(x).z, F) + sum(self._each("value", problem, x, F))

    def switches(self, problem: Composite, x: Floats, F: Floats) -> Floats:
        """Numbers in [−1, 1] whose signs give the active set."""
        found = zip(self._each("switches", problem, x, F), self.equations, strict=True)
        return np.clip(np.concatenate([s / equation.unit for s, equation in found]), -1, 1)

    def residual(self, problem: Composite, x: Floats, F: Floats, on: Signs) -> Floats:
        """Stationarity, then each term's equation on the active set ``on``."""
        z, multipliers, _ = self.candidate(x)
        gradient, c = problem.ridge * z + problem.linear, problem.coefficients(multipliers)
        if problem.columns:
            c = c if problem.implicit else problem.space.points.values.T @ c
            gradient[: c.size] -= c.ravel()
        for term, u in zip(problem.terms, multipliers, strict=True):
            if term.direct is not None:
                gradient += u @ term.direct
        return np.concatenate([gradient, *self._each("residual", problem, x, F, on)])

    def linearised(self, F: Floats, on: Signs) -> list[Linearised]:
        return list(self._each("linearised", self.problem, self.x, F, on))

    def has_one_minimiser(self, F: Floats) -> bool:
        """Whether z is shown to be the only optimum, but for a shift of all classes' scores.

        Every optimum has the same ridge variables, and satisfies u ∈ ∂g(t) with this u. That
        fixes t wherever p > 0, so it is enough that those entries determine the other variables.
        """
        problem = self.problem
        if not len(free := np.flatnonzero(problem.ridge == 0)):
            return True
        if len(free) * len(self.x) > MAX_RANK_ENTRIES:
            return False
        on, blocks = self.switches(problem, self.x, F) > CLEAR, []
        for term, (p, _, basis) in zip(problem.terms, self.linearised(F, on), strict=True):
            A = on_variables(problem, term, free)
            blocks.append((A if basis is None else basis.T @ A)[p > 0])
        A = np.vstack(blocks)
        if problem.columns > 1 and (shift := np.isin(free, problem.intercept)).any():
            A = A if np.abs(A @ shift).max(initial=0) > 1e-12 else np.vstack([A, shift])
        lengths = np.linalg.norm(A, axis=0)
        if len(A) < len(free) or not lengths.all():
            return False
        return bool(np.linalg.svd(A / lengths, compute_uv=False)[-1] > RANK_TOL)


def _size(term: Term, z: Floats, F: Floats) -> float:
    """The size of the parts that an argument is a sum of."""
    parts = [(m, v) for m, v in ((term.scores, F), (term.direct, z)) if m is not None and m.size]
    sizes = [
        np.abs(m.data if sp.issparse(m) else m).max() * np.abs(v).max(initial=0) for m, v in parts
    ]
    return float(max([np.abs(term.offset).max(), *sizes])) or 1.0


def on_variables(problem: Composite, term: Term, variables: Indices) -> Floats:
    """∂t/∂z for some variables, of which none is a coefficient of a kernel."""
    A = np.zeros((len(term.offset), len(variables)))
    if term.direct is not None:
        A += dense(term.direct[:, variables])
    weights = variables[variables < problem.shape[0] * problem.columns]
    if term.scores is not None and len(weights):
        A[:, : len(weights)] += dense(term.scores @ score_matrix(problem)[:, weights])
    return A


def score_matrix(problem: Composite) -> Any:
    """∂F/∂W with explicit features, both laid out row by row."""
    Z = problem.space.points.values
    return Z if problem.columns == 1 else sp.kron(Z, sp.eye_array(problem.columns), format="csr")
