"""Fisher's problem on given statistics: its solution and its convex statements.

The between-class scatter comes as a factor F, with B = F'F. Directions are columns.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.linalg import eigh, qr, svd

from cvxclass.core.arrays import Floats
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.statistics import require_statable
from cvxclass.gaussian.whitening import Whitening, standard_axes

if TYPE_CHECKING:
    from cvxclass.core.program import Program


@dataclass(frozen=True, eq=False)
class FisherProblem:
    """Maximise w'F'Fw / w'Sw, where S is the covariance of ``estimate``.

    Later directions are uncorrelated with the earlier ones, or orthogonal if ``orthonormal``.
    """

    estimate: Estimate
    F: Floats
    orthonormal: bool = False

    def solve(self, count: int, solver: str = "whitening") -> tuple[Self, Floats, Floats]:
        """The problem in coordinates that hold its solution, the ratios, and the directions."""
        if count and not self.orthonormal:
            return self, *self._leading(self.estimate.W, count, solver)
        problem, values = self, np.zeros(count)
        V = np.zeros((len(self.estimate.moments.frame.origin), count))
        for j in range(count):
            problem = problem._widened(V[:, j - 1]) if j else problem
            value, direction = problem._leading(problem._allowed_axes(V[:, :j]), 1, solver)
            # Features in very different units leave the orthogonality a few digits short.
            direction -= V @ (V.T @ direction)
            values[j], V[:, j] = value[0], direction[:, 0] / np.linalg.norm(direction)
        return problem, values, V

    def _leading(self, W: Floats, count: int, solver: str) -> tuple[Floats, Floats]:
        """The best ratios within the range of W, and their directions on the features."""
        moments = self.estimate.moments
        if solver == "eigen":
            axes, B, S = self._pencil(W)
            V = axes @ eigh(B, S, check_finite=False)[1][:, ::-1][:, :count]
            # eigh's own values carry the rounding of the largest, times the conditioning of S.
            values = ((self.F @ V) ** 2).sum(axis=0)
        else:
            whitened = np.vstack([self.F @ W, np.zeros((max(count - len(self.F), 0), W.shape[1]))])
            axes, lengths, _ = svd(whitened.T, full_matrices=False, check_finite=False)
            values, V = lengths[:count] ** 2, W @ axes[:, :count]
        # The last class to stand clear of the centre is on the positive side.
        projected = (moments.means @ V)[::-1]
        clear = np.abs(projected) > 1e-3 * np.abs(projected).max(axis=0)
        V = np.where(projected[clear.argmax(axis=0), np.arange(count)] < 0, -V, V)
        return values, moments.frame.directions(V)

    def _allowed_axes(self, earlier: Floats) -> Floats:
        """The part of the whitening whose directions are orthogonal to the earlier ones."""
        W = self.estimate.W
        if not earlier.size:
            return W
        constraints = (self.estimate.moments.frame.along(earlier.T) @ W).T
        # Householder's method keeps small rows accurate if the large ones come first.
        order = np.argsort(-np.abs(constraints).max(axis=1))
        return W[:, order] @ qr(constraints[order])[0][:, earlier.shape[1] :]

    def _widened(self, normal: Floats) -> Self:
        """Let later directions leave the rows' span, as orthogonality to ``normal`` may demand."""
        moments, shrinkage = self.estimate.moments, self.estimate.shrinkage
        if (basis := moments.frame.basis) is None or not shrinkage:
            return self
        axis = normal * reciprocal(moments.frame.scale)
        length = np.linalg.norm(axis)
        for _ in range(2):
            axis = axis - basis @ (basis.T @ axis)
        if not np.linalg.norm(axis) > 1e-12 * length:
            return self
        moments = replace(
            moments,
            frame=replace(moments.frame, basis=np.c_[basis, axis / np.linalg.norm(axis)]),
            means=np.pad(moments.means, ((0, 0), (0, 1))),
            within=np.pad(moments.within, (0, 1)),
            noise=np.append(moments.noise, moments.noise.max()),
            target=np.append(moments.target, 1.0),
        )
        W = np.pad(self.estimate.W, (0, 1))
        W[-1, -1] = shrinkage**-0.5
        estimate = replace(self.estimate, moments=moments, whitenings=[Whitening(W)])
        return replace(self, estimate=estimate, F=np.pad(self.F, ((0, 0), (0, 1))))

    def _pencil(self, W: Floats, variances: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """Axes of the range of W, standardised by these variances or S's, and B and S on them."""
        (S,) = self.estimate.shrunk()
        axes = standard_axes(W, S.diagonal() if variances is None else variances)
        F, S = self.F @ axes, axes.T @ S @ axes
        return axes, F.T @ F, (S + S.T) / 2

    def program(self, form: str, V: Floats) -> "Program":
        """The QP for two classes, or the semidefinite program for the directions V."""
        from cvxclass.gaussian import programs

        W, means, target = (
            self.estimate.W,
            self.estimate.moments.means,
            self.estimate.moments.target,
        )
        require_statable(W.shape[1], semidefinite=form == "sdp")
        axes, B, S = self._pencil(W, target)
        if form == "qp":
            return programs.two_class_program(S, (means[1] - means[0]) @ axes)
        if not self.orthonormal:
            return programs.subspace_program(B, S, V.shape[1])
        allowed = (self._allowed_axes(V[:, :j]) for j in range(V.shape[1]))
        return programs.sequential_program([self._pencil(axes, target)[1:] for axes in allowed])
