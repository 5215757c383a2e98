"""The smallest ball that holds the rows in feature space: its statement and its answer."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.analysis.theory.ball_certificate import ball_report
from cvxclass.analysis.theory.ball_solver import solve_ball
from cvxclass.analysis.theory.inputs import space_of, validated
from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.core.program import Program
from cvxclass.kernels.base import Kernel, Points
from cvxclass.kernels.spaces import FeatureSpace, Space
from cvxclass.solvers.cvxpy_route import MAX_ENTRIES, MAX_KERNEL_ROWS
from cvxclass.verify.report import KKTReport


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
    program.certify = lambda _: _judged(space, kernel, np.array(beta.value), "your solver")
    return program


def smallest_ball(X: Any, kernel: Any = None) -> Ball:
    """The smallest ball that holds every row in the kernel's feature space, certified.

    ``ball_program`` states the problem. It is solved on working sets, with no N x N matrix.

    Raises
    ------
    NotCertified
        If the rows lie so close together in feature space that rounding hides the radius.
    TooLarge
        If more than about 4,000 rows carry the sphere.

    Examples
    --------
    >>> ball = smallest_ball([[0, 0], [6, 8], [3, 3]])
    >>> round(ball.diameter, 9), ball.support.tolist(), ball.kkt().ok
    (10.0, [0, 1], True)
    """
    inputs, kernel = validated(X, kernel)
    with threads.cores():
        return ball_of(space_of(inputs, kernel, centred=True), kernel)


def ball_of(space: Space, kernel: Kernel) -> Ball:
    """``smallest_ball``, for rows that have been read."""
    space = _about_mean(space)
    ball = _judged(space, kernel, solve_ball(space), "active sets")
    if not ball.report.ok:
        raise NotCertified(
            f"No smallest ball could be certified: it fails on {', '.join(ball.report.failed)}."
            " Scale the features or the kernel so that the rows lie farther apart. The best ball "
            "is in .solution.",
            ball,
        )
    return ball


def _judged(space: Space, kernel: Kernel, beta: Floats, stage: str) -> Ball:
    title = f"the smallest ball around {len(space):,} rows, {kernel!r}"
    report = ball_report(space, beta, title, stage)
    return Ball(frozen(beta), report.primal**0.5, report)


def _about_mean(space: Space) -> Space:
    """A shift moves the ball along, and keeps squared lengths from swamping the distances."""
    if not isinstance(space, FeatureSpace) or sp.issparse(space.Z):
        return space
    Z = space.Z - space.Z[0]
    Z -= Z.mean(axis=0)
    return dataclasses.replace(space, points=Points(Z))
