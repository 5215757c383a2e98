"""Fisher's problem on given statistics: its solution, its certificate and its convex statements."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.errors import TooLarge
from cvxclass.gaussian import between_scatter
from cvxclass.gaussian.directions import (
    allowed_axes,
    by_eigenproblem,
    by_whitening,
    toward_later_classes,
)
from cvxclass.gaussian.projection_certificate import ProjectionReport, certify_fisher
from cvxclass.gaussian.statistics import TOTAL_VARIANCES, Labels, require_statable
from cvxclass.gaussian.summaries import Moments, require_room
from cvxclass.gaussian.whitening import Estimate, standard_axes
from cvxclass.gaussian.whitening_certificate import shrinkage_notes

if TYPE_CHECKING:
    from cvxclass.core.program import Program

#: The most rows among which the nonparametric variant searches for neighbours.
MAX_NEIGHBOUR_ROWS = 60_000


class Variant(NamedTuple):
    """How a problem departs from the plain one."""

    orthonormal: bool = False
    neighbours: int | None = None
    cost: Floats | None = None
    kernel: bool = False


@dataclass(frozen=True, eq=False)
class FisherProblem:
    """Maximise w'F'Fw / w'Sw, where S is the pooled covariance that ``estimate`` whitens."""

    moments: Moments
    estimate: Estimate
    F: Floats
    variant: Variant = dataclasses.field(default_factory=Variant)

    @classmethod
    def on(
        cls, X: Matrix, data: Labels, moments: Moments, estimate: Estimate, variant: Variant
    ) -> Self:
        """The problem on these rows, whose statistics are already known."""
        if variant.cost is not None:
            F = between_scatter.cost_weighted(moments, variant.cost)
        elif variant.neighbours is None:
            F = moments.between()
        else:
            kept = np.flatnonzero(data.weight)
            if len(kept) > MAX_NEIGHBOUR_ROWS:
                raise TooLarge(
                    f"{len(kept):,} rows are too many to search for neighbours (the limit is "
                    f"{MAX_NEIGHBOUR_ROWS:,}). Use fewer rows, or leave n_neighbors as None."
                )
            require_room(len(kept) * len(moments.within), "The whitened rows", "Use fewer rows.")
            rows = moments.frame.coordinates(X[kept]), data.labels[kept], data.weight[kept]
            F = between_scatter.nonparametric(*rows, estimate.W, variant.neighbours)
        return cls(moments, estimate, F, variant)

    @property
    def S(self) -> Floats:
        return self.moments.shrunk(self.moments.within, self.estimate.shrinkage)

    def solve(self, count: int, solver: str = "whitening") -> tuple[Self, Floats, Floats]:
        """The problem in coordinates that hold its solution, the ratios, and the directions."""
        if not self.variant.orthonormal:
            return self, *self._leading(self.estimate.W, count, solver)
        problem, values = self, np.zeros(count)
        V = np.zeros((len(self.moments.frame.origin), count))
        for j in range(count):
            if j and self.estimate.shrinkage:
                problem = problem._widened(V[:, j - 1])
            value, direction = problem._leading(problem._allowed_axes(V[:, :j]), 1, solver)
            # Features in very different units leave the orthogonality a few digits short.
            direction -= V @ (V.T @ direction)
            values[j], V[:, j] = value[0], direction[:, 0] / np.linalg.norm(direction)
        return problem, values, V

    def _leading(self, W: Floats, count: int, solver: str) -> tuple[Floats, Floats]:
        """The best directions within the range of W, as weights on the features."""
        if solver == "eigen":
            values, V = by_eigenproblem(self.F, self.S, W, count)
        else:
            values, V = by_whitening(self.F, W, count)
        V = toward_later_classes(V, self.moments.means)
        return values, self.moments.frame.directions(V)

    def _allowed_axes(self, earlier: Floats) -> Floats:
        return allowed_axes(self.estimate.W, self.moments.frame.along(earlier.T))

    def _widened(self, normal: Floats) -> Self:
        """Let later directions leave the rows' span, as orthogonality to ``normal`` may demand."""
        if (moments := self.moments.widened(normal)) is self.moments:
            return self
        W = np.pad(self.estimate.W, (0, 1))
        W[-1, -1] = self.estimate.shrinkage**-0.5
        whitening = dataclasses.replace(self.estimate.whitenings[0], W=W)
        estimate = dataclasses.replace(self.estimate, whitenings=[whitening])
        F = np.pad(self.F, ((0, 0), (0, 1)))
        return dataclasses.replace(self, moments=moments, estimate=estimate, F=F)

    def certify(self, V: Floats, values: Floats) -> ProjectionReport:
        """Judge the columns of V as the best directions, with these ratios."""
        variant, shrinkage = self.variant, self.estimate.shrinkage
        kinds = {
            f"{len(self.moments.counts)} classes": True,
            "kernel": variant.kernel,
            "orthonormal": variant.orthonormal,
            "nonparametric": variant.neighbours is not None,
            "cost-weighted": variant.cost is not None,
            "shrunk": shrinkage > 0,
        }
        report = certify_fisher(
            self.moments,
            self.F,
            V,
            values,
            witness=self.estimate.W,
            shrinkage=shrinkage,
            orthonormal=variant.orthonormal,
            title=f"Fisher's discriminant ({', '.join(kind for kind in kinds if kinds[kind])})",
        )
        target = "the total variance times the identity" if variant.kernel else TOTAL_VARIANCES
        notes = shrinkage_notes(shrinkage, self.estimate.reason, target, report.floor)
        return dataclasses.replace(report, notes=tuple(notes))

    def _pencil(self, W: Floats) -> tuple[Floats, Floats]:
        """B and S on the range of W, in standardised coordinates."""
        axes = standard_axes(W, self.moments.target)
        F, S = self.F @ axes, axes.T @ self.S @ axes
        return F.T @ F, (S + S.T) / 2

    def relaxation(self, V: Floats) -> "Program":
        """The semidefinite program for as many directions as V has."""
        from cvxclass.gaussian.projection_programs import sequential_program, subspace_program

        require_statable(self.estimate.W.shape[1])
        if not self.variant.orthonormal:
            return subspace_program(*self._pencil(self.estimate.W), V.shape[1])
        allowed = (self._allowed_axes(V[:, :j]) for j in range(V.shape[1]))
        return sequential_program([self._pencil(axes) for axes in allowed])

    def qp(self) -> "Program":
        """The quadratic program for two classes."""
        from cvxclass.gaussian.projection_programs import two_class_program

        means, W = self.moments.means, self.estimate.W
        if len(means) > 2 or self.variant.neighbours or self.variant.cost is not None:
            raise ValueError('The QP is for two classes and the plain B. Use form="sdp".')
        require_statable(W.shape[1], semidefinite=False)
        difference = (means[1] - means[0]) @ standard_axes(W, self.moments.target)
        return two_class_program(self._pencil(W)[1], difference)
