"""The smallest ball that holds the rows in feature space: its statement and its answer."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.analysis.theory.inputs import space_of, validated
from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.core.program import Program
from cvxclass.kernels.base import Kernel, Points
from cvxclass.kernels.spaces import FeatureSpace, KernelSpace
from cvxclass.model.composite import Candidate, Composite, Term
from cvxclass.model.functions import PLQ
from cvxclass.solvers import methods
from cvxclass.solvers.cvxpy_route import MAX_ENTRIES, MAX_KERNEL_ROWS
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.fenchel import DEFAULT_TOL, composite_report
from cvxclass.verify.report import KKTReport

#: The least number of rows that join the working set at a time.
WORKING_ROWS = 200
#: A row this little outside the sphere, relative to the radius, is on it but for rounding.
ON_SPHERE = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class Ball:
    """A ball in feature space that holds every row.

    Attributes
    ----------
    beta
        A weight per row. The centre is Σ β φ(x), which for a linear kernel is ``beta @ X``.
    radius
        The distance from the centre to the farthest row.
    """

    beta: Floats
    radius: float
    report: KKTReport

    @property
    def diameter(self) -> float:
        """D, twice the radius."""
        return 2 * self.radius

    @property
    def support(self) -> Indices:
        """The rows of positive weight, all of which lie on the sphere."""
        return np.flatnonzero(self.beta > 0)

    def kkt(self) -> KKTReport:
        """The certificate that no smaller ball exists."""
        return self.report

    def __repr__(self) -> str:
        return f"<Ball of radius {self.radius:.9g}, {self.report.verdict.lower()}>"


def ball_program(X: Any, kernel: Any = None) -> Program:
    """The smallest ball as an unsolved problem; ``program.solution()`` judges what you get.

    The primal minimises R² subject to ‖φ(xᵢ) − a‖² ≤ R². This is its dual, with a = Σ β φ(x):

    ::

        maximize    Σ βᵢ K(xᵢ, xᵢ) − Σ βᵢβⱼ K(xᵢ, xⱼ)
        subject to  Σ βᵢ = 1    [level]
                    βᵢ ≥ 0      [depth]

    The optimum is R², and ``depth`` is R² less each row's squared distance from the centre.

    Examples
    --------
    >>> program = ball_program([[0, 0], [6, 8], [3, 3]])
    >>> round(float(program.problem.solve(solver="CLARABEL")), 5)
    25.0
    """
    import cvxpy as cp

    inputs, kernel = validated(X, kernel)
    space = _about_mean(space_of(inputs, kernel, centred=True))
    beta = cp.Variable(len(space), name="beta")
    if isinstance(space, FeatureSpace) and space.Z.size <= MAX_ENTRIES:
        centre_squared = cp.sum_squares(space.Z.T @ beta)
    elif len(space) <= MAX_KERNEL_ROWS:
        gram = space.gram()
        centre_squared = cp.quad_form(beta, cp.psd_wrap((gram + gram.T) / 2))
    else:
        raise TooLarge(
            f"Stating the ball of {len(space):,} rows is past CVXPY's limits here ({MAX_ENTRIES:,} "
            f"coefficients, or {MAX_KERNEL_ROWS:,} rows with a kernel). Use smallest_ball."
        )
    program = Program(
        cp.Maximize(space.diagonal @ beta - centre_squared),
        level=cp.sum(beta) == 1,
        depth=beta >= 0,
    )
    program.certify = lambda _: _judged(
        _composite(space), kernel, _centre(space, np.array(beta.value), ("your solver",))
    )
    return program


def smallest_ball(X: Any, kernel: Any = None) -> Ball:
    """The smallest ball that holds every row in the kernel's feature space, certified.

    ``ball_program`` states the problem. The native solvers take it with any number of rows.

    Raises
    ------
    NotCertified
        If the rows lie so close together in feature space that rounding hides the radius.

    Examples
    --------
    >>> ball = smallest_ball([[0, 0], [6, 8], [3, 3]])
    >>> round(ball.diameter, 9), ball.support.tolist(), ball.kkt().ok
    (10.0, [0, 1], True)
    """
    inputs, kernel = validated(X, kernel)
    with threads.cores():
        return ball_of(space_of(inputs, kernel, centred=True), kernel)


def ball_of(space: FeatureSpace | KernelSpace, kernel: Kernel) -> Ball:
    """``smallest_ball``, for rows that have been read."""
    problem = _composite(space := _about_mean(space))
    for centre in _centres(space):
        if (ball := _judged(problem, kernel, centre)).report.ok:
            return ball
    raise NotCertified(
        f"No smallest ball could be certified: it fails on {', '.join(ball.report.failed)}."
        " Scale the features or the kernel so that the rows lie farther apart. The best ball "
        "is in .solution.",
        ball,
    )


def _composite(space: FeatureSpace | KernelSpace) -> Composite:
    """min ‖a‖² + v subject to K(x, x) − 2 a·φ(x) ≤ v, with multipliers β. The optimum is R²."""
    n = len(space)
    d = space.Z.shape[1] if isinstance(space, FeatureSpace) else n
    scores = sp.csr_array((np.full(n, -2.0), np.arange(n), np.arange(n + 1)))
    level = sp.csr_array((-np.ones(n), np.full(n, d), np.arange(n + 1)), shape=(n, d + 1))
    inside = Term(PLQ.uniform(n, 0, np.inf), frozen(scores), frozen(level), space.diagonal)
    ridge, linear = np.append(np.full(d, 2.0), 0), np.append(np.zeros(d), 1)
    return Composite(space, 1, frozen(ridge), frozen(linear), 0.0, (inside,), np.zeros(0, np.intp))


class _Centre(NamedTuple):
    """a = Σ β φ(x), with a·φ(x) and the distance from a for each row. ``shares`` is β, repaired."""

    beta: Floats
    shares: Floats
    products: Floats
    distance: Floats
    stages: tuple[str, ...]


def _centre(space: FeatureSpace | KernelSpace, beta: Floats, stages: tuple[str, ...]) -> _Centre:
    shares = np.maximum(beta, 0) if beta.max() > 0 else np.ones(len(beta))
    shares /= shares.sum()
    products = space.times(shares)
    distance = np.sqrt(np.maximum(space.diagonal - 2 * products + shares @ products, 0))
    return _Centre(beta, shares, products, distance, stages)


def _centres(space: FeatureSpace | KernelSpace) -> Iterator[_Centre]:
    """Centres to certify. A working set takes in the farthest rows until its ball holds all."""
    chosen, options = np.zeros(len(space), bool), Options()
    centre = _centre(space, np.eye(1, len(space))[0], ("the first row",))
    while centre.distance.max() > (1 + ON_SPHERE) * centre.distance[chosen].max(initial=0):
        count = max(int(chosen.sum()), WORKING_ROWS)
        chosen[np.argsort(np.where(chosen, np.inf, -centre.distance))[:count]] = True
        part = _composite(space.take(np.flatnonzero(chosen)))
        for found in methods.candidates(part, options, Budget(options)):
            beta = np.zeros(len(space))
            beta[chosen] = found.multipliers[0]
            centre = _centre(space, beta, found.stages)
            if centre.distance.max() > (1 + ON_SPHERE) * centre.distance[chosen].max():
                break
            yield centre
    yield centre


def _judged(problem: Composite, kernel: Kernel, centre: _Centre) -> Ball:
    """The least ball about this centre, with its certificate."""
    space, (beta, shares, products, distance, stages) = problem.space, centre
    a = space.Z.T @ shares if isinstance(space, FeatureSpace) else shares
    candidate = Candidate(np.append(a, (space.diagonal - 2 * products).max()), (beta,))
    title = f"the smallest ball around {len(space):,} rows, {kernel!r}"
    report, _ = composite_report(
        problem, candidate, DEFAULT_TOL, names=["the sphere"], title=title, stages=stages
    )
    report = dataclasses.replace(report, point_columns={"beta": beta, "distance": distance}.copy)
    return Ball(frozen(beta), float(distance.max()), report)


def _about_mean(space: FeatureSpace | KernelSpace) -> FeatureSpace | KernelSpace:
    """A shift moves the ball along, and keeps squared lengths from swamping the distances."""
    if not isinstance(space, FeatureSpace) or sp.issparse(space.Z):
        return space
    Z = space.Z - space.Z[0]
    Z -= Z.mean(axis=0)
    return dataclasses.replace(space, points=Points(Z), extent=np.abs(Z).max(axis=0))
