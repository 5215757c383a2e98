"""Kernel Fisher: the same problem on coordinates in the kernel's feature space."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxclass.core.arrays import EPS, Floats, dense
from cvxclass.core.data import InputFormat, Samples
from cvxclass.core.errors import TooLarge
from cvxclass.gaussian.estimate import SHRINKAGE_FLOOR, Estimate, shared_estimate
from cvxclass.gaussian.frame import AffineFrame, reciprocal
from cvxclass.gaussian.moments import MAX_ORDER, Moments
from cvxclass.gaussian.report import largest
from cvxclass.gaussian.statistics import Labels, read_labels
from cvxclass.gaussian.whitening import LOOSEST
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.functions import compact
from cvxclass.kernels.spaces import KernelSpace
from cvxclass.verify.report import Condition

ZERO_SCATTER = "this kernel can map each class to a single point, so Fisher's ratio is unbounded"
NEAR_SINGULAR = "the Gram matrix has eigenvalues so small that rounding would decide the directions"
LOSES_DIGITS = (
    "On the training rows, the expansion fails where the kernel's values differ only in their last "
    "digits. Centre and scale the features, or raise gamma or the shrinkage."
)


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Directions in feature space, as a function of new inputs.

    ``coefficients`` weight the training rows, or the coordinates if the kernel has explicit ones.
    ``expansion`` says how well the function gave the directions on the training rows.
    """

    format: InputFormat
    function: Any
    coefficients: Floats
    notes: tuple[str, ...]
    expansion: Condition

    def __call__(self, X: Any) -> Floats:
        return self.function(self.format.validate(X))


@dataclass(frozen=True, eq=False)
class KernelRows:
    """The rows of positive weight as points of a feature space, with their labels."""

    samples: Samples
    data: Labels

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, kernel: Kernel, known: Any = None) -> Self:
        """Validate the inputs. If classes are ``known``, the labels must have the same."""
        classes, labels, weight = read_labels(
            y, sample_weight, kernel.validate_inputs(X).shape[0], known
        )
        samples = Samples.read(X, labels, weight, kernel)
        if len(samples.kept) > MAX_ORDER and isinstance(samples.space, KernelSpace):
            raise TooLarge(
                f"Kernel Fisher takes at most {MAX_ORDER:,} rows, not {len(samples.kept):,}. Use "
                "fewer, or put sklearn.kernel_approximation.Nystroem before a plain Fisher."
            )
        return cls(samples, Labels(classes, labels[samples.kept], weight[samples.kept]))

    @cached_property
    def coordinates(self) -> Floats:
        """Those of the space, less the last few if they are only the kernel values' rounding."""
        space = self.samples.space
        Z = dense(space.coordinates())
        if not isinstance(space, KernelSpace):
            return Z
        rounding = 64 * EPS * space.diagonal.max() + 4 * space.entry_error
        return Z[:, : max(1, np.count_nonzero(np.abs(Z).max(axis=0) ** 2 > rounding))]

    @cached_property
    def moments(self) -> Moments:
        """The statistics, with a target for shrinkage that penalises the norm in feature space."""
        Z, (_, labels, weight), space = self.coordinates, self.data, self.samples.space
        moments = Moments.of(Z, labels, weight, AffineFrame(np.average(Z, 0, weight)))
        noise = moments.noise
        if isinstance(space, KernelSpace):
            # Coordinates are square roots of kernel values, and so is their rounding.
            noise = np.full(Z.shape[1], np.sqrt(16 * EPS * space.diagonal.max()))
        target = np.full(Z.shape[1], moments.target.sum())
        return dataclasses.replace(moments, noise=noise, target=target)

    def estimate(self, shrinkage: Any) -> Estimate:
        """The whitening of the pooled covariance. The automatic shrinkage is 1 / (N + 1)."""
        automatic = max(1 / (self.moments.total + 1), SHRINKAGE_FLOOR)
        moments, reason = self.moments, NEAR_SINGULAR
        if shrinkage is not None:
            return shared_estimate(moments, shrinkage, automatic)
        ratios = moments.within.diagonal() * reciprocal(moments.noise**2)
        fading = (
            isinstance(self.samples.space, KernelSpace) and ((ratios > 1) & (ratios < 1e8)).any()
        )
        if self.samples.format.kernel.separates_distinct_points:
            reason = ZERO_SCATTER
        elif (
            not fading and (found := shared_estimate(moments, None, automatic)).floors[0] <= LOOSEST
        ):
            return found
        return dataclasses.replace(shared_estimate(moments, automatic), reason=reason)

    def map(self, V: Floats, shrinkage: float) -> KernelMap:
        """Weights on the coordinates as a function of inputs, which is zero at the mean."""
        space, offset = self.samples.space, -self.moments.frame.origin @ V
        if isinstance(space, KernelSpace):
            dropped = space.coordinates().shape[1] - len(V)
            coefficients = space.coefficients(np.pad(V, ((0, dropped), (0, 0))))
            function = compact([space.expansion(coefficients, offset)])[0]
        else:
            coefficients, function = V, space.from_coordinates(V, offset)
        expansion = self.matches(V, shrinkage, function(self.samples.inputs)[self.samples.kept])
        return KernelMap(self.samples.format, function, coefficients, space.notes, expansion)

    def weights(self, fitted: KernelMap) -> Floats:
        """A map that was fitted on the same rows, as weights on these coordinates."""
        if not isinstance(self.samples.space, KernelSpace):
            return fitted.coefficients
        if len(fitted.coefficients) != len(self.coordinates):
            raise ValueError(
                f"The model was fitted on {len(fitted.coefficients)} rows of positive weight, "
                f"not {len(self.coordinates)}. Pass the training rows and their weights."
            )
        return self.coordinates.T @ fitted.coefficients

    def matches(self, V: Floats, shrinkage: float, transformed: Floats) -> Condition:
        """The condition that ``transform`` gave the kept rows' coordinates along V."""
        expected = (self.coordinates - self.moments.frame.origin) @ V
        # A direction along which the rows do not vary is judged against the rounding of its terms.
        terms = np.abs(self.coordinates).max(axis=0) @ np.abs(V)
        size = np.abs(expected).max(axis=0) + 64 * EPS / LOOSEST * terms
        # Shrinkage adds to the spread that the direction was normalised by.
        size += np.sqrt(shrinkage * self.moments.target @ V**2)
        errors = (transformed - expected) * reciprocal(size)
        return largest("expansion", "Σ c K(x, ·) = w·φ(x)", [errors], LOOSEST)
