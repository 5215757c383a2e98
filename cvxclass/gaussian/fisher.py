"""Fisher's discriminant and its variants."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix
from cvxclass.core.parameters import require_choice, require_count
from cvxclass.gaussian import between_scatter, statistics
from cvxclass.gaussian.collinear import resolved
from cvxclass.gaussian.estimate import Estimate, require_shrinkage, shared_estimate
from cvxclass.gaussian.fisher_kernel import LOSES_DIGITS, KernelMap, KernelRows
from cvxclass.gaussian.fisher_problem import FisherProblem
from cvxclass.gaussian.moments import Moments, require_room
from cvxclass.gaussian.projection_certificate import ProjectionReport, certify_fisher
from cvxclass.gaussian.report import TOTAL_VARIANCES, shrinkage_notes
from cvxclass.gaussian.statistics import Labels, StatisticsEstimator
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import as_kernel, is_precomputed
from cvxclass.verify.report import Condition

if TYPE_CHECKING:
    from cvxclass.core.program import Program


class Fisher(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StatisticsEstimator):
    """The directions w that maximise w'Bw / w'Sw, between-class over within-class scatter.

    Parameters
    ----------
    n_components : int, optional
        How many directions. The default is one fewer than the classes, or the rank if that is
        less. Directions beyond the rank are zero.
    shrinkage : float, "auto" or None
        The fraction by which S moves toward the diagonal of the total covariance. None shrinks
        only if the ratio would be unbounded.
    solver : {"whitening", "eigen"}
        Whiten S and take the principal axes of the means, or solve B w = λ S w as it stands.
    orthonormal : bool
        Make each direction the best among those orthogonal to the earlier ones.
    cost : array of shape (k, k), optional
        Weight each pair of classes in B by the cost of confusing them.
    n_neighbors : int, optional
        Build B from each row's nearest neighbours in the other classes, not from the means.
    kernel : Kernel or callable, optional
        Find the directions in this kernel's feature space.

    Attributes
    ----------
    eigenvalues_ : array of shape (n_components,)
        The ratio that each direction attains, largest first.
    components_ : array of shape (n_components, n_features)
        A row per direction, with w'Sw = 1, or of unit length if ``orthonormal``.
    mean_ : array of shape (n_features,)
        The point that ``transform`` maps to zero.
    within_scatter_, between_scatter_ : arrays of shape (n_features, n_features)
        S, with divisor N and after any shrinkage, and B. They are built on demand.
    shrinkage_ : float
        The shrinkage that was applied.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> fisher = Fisher().fit(*load_iris(return_X_y=True))
    >>> fisher.eigenvalues_.round(2).tolist(), fisher.kkt().ok
    ([32.19, 0.29], True)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: float | str | None = None,
        solver: str = "whitening",
        orthonormal: bool = False,
        cost: Any = None,
        n_neighbors: int | None = None,
        kernel: Any = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.solver = solver
        self.orthonormal = orthonormal
        self.cost = cost
        self.n_neighbors = n_neighbors
        self.kernel = kernel

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the directions. A weight counts repeats of its row.

        Weights that sum to less than the number of rows are first scaled up to that.
        """
        return self._refit(self._fit, X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_parameters()
        kernel, rows = as_kernel(self.kernel), None
        if type(kernel) is Linear:
            X = self._read(X, reset=True)
            data = statistics.read_labels(y, sample_weight, X.shape[0])
            moments = partial(Moments.of, X, data.labels, data.weight)
            estimate = resolved(X, data, lambda at: shared_estimate(moments(at), self.shrinkage))
        else:
            rows = KernelRows.read(self._read_for(kernel, X, reset=True), y, sample_weight, kernel)
            X, data, estimate = rows.coordinates, rows.data, rows.estimate(self.shrinkage)
        self.classes_, self.shrinkage_ = data.classes, estimate.shrinkage
        self._variant = self.orthonormal, self.n_neighbors, self._read_cost()
        rank, means, frame = estimate.W.shape[1], estimate.moments.means, estimate.moments.frame
        count = self._n_features_out = self._count(rank, None if rows else X.shape[1])
        require_room(count * X.shape[1], "The directions", "Lower n_components.")
        problem, values, V = self._posed(X, data, estimate).solve(min(count, rank), self.solver)
        self._problem: FisherProblem | None = problem
        self._found, self._reason = len(values), estimate.reason
        self.eigenvalues_, self._V = statistics.padded(values, count), statistics.padded(V, count)
        spread = np.abs(means @ frame.weights(self._V)).max(axis=0)
        self._projector = statistics.Projector(frame.origin, self._V, unit=spread)
        self._map: KernelMap | None = rows.map(self._V, self.shrinkage_) if rows else None

    def _posed(self, X: Matrix, data: Labels, estimate: Estimate) -> FisherProblem:
        orthonormal, neighbours, cost = self._variant
        if cost is not None:
            F = between_scatter.cost_weighted(estimate.moments, cost)
        elif neighbours is not None:
            F = between_scatter.nonparametric(X, data, estimate, neighbours)
        else:
            F = estimate.moments.between()
        return FisherProblem(estimate, F, orthonormal)

    def _check_parameters(self) -> None:
        require_shrinkage(self.shrinkage)
        require_choice("solver", self.solver, ("whitening", "eigen"))
        require_choice("orthonormal", self.orthonormal, (False, True))
        for name in ("n_components", "n_neighbors"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if self.cost is not None and self.n_neighbors is not None:
            raise ValueError("cost and n_neighbors each define B. Pass only one of them.")

    def _read_for(self, kernel: Kernel, X: Any, reset: bool = False) -> Any:
        if kernel.arithmetic:
            return self._read(X, reset=reset)
        if is_precomputed(kernel):
            # A Gram matrix keeps its dtype, which says how much rounding it holds.
            self._read(X, reset=reset)
        return X

    def _read_cost(self) -> Floats | None:
        cost = statistics.read_cost(self.cost, self.classes_)
        if cost is not None and cost.min() < 0:
            raise ValueError("cost has a negative entry. Weight each pair of classes by 0 or more.")
        return cost

    def _count(self, rank: int, features: int | None) -> int:
        k = len(self.classes_)
        if self.n_components is None:
            return max(1, min(k - 1, rank))
        limits = {"the number of features": features} if features else {}
        if not (self.orthonormal or self.n_neighbors):
            limits["one fewer than the classes"] = k - 1
        elif not features:
            limits["the rank in feature space"] = max(rank, 1)
        for limit, most in limits.items():
            if self.n_components > most:
                raise ValueError(
                    f"n_components must be at most {most}, {limit}, not {self.n_components}."
                )
        return int(self.n_components)

    def _require_linear(self, name: str) -> None:
        check_is_fitted(self)
        if self._map is not None:
            raise AttributeError(f"{name} exists only without a kernel. Use transform(X).")

    @property
    def components_(self) -> Floats:
        self._require_linear("components_")
        return self._V.T.copy()

    @property
    def mean_(self) -> Floats:
        self._require_linear("mean_")
        return self._projector.origin.copy()

    @property
    def within_scatter_(self) -> Floats:
        self._require_linear("within_scatter_")
        return self._stored().estimate.on_features()[0]

    @property
    def between_scatter_(self) -> Floats:
        self._require_linear("between_scatter_")
        require_room(self.n_features_in_**2, "The scatter matrix", "Use components_.")
        F = self._stored().estimate.moments.frame.displacements(self._stored().F)
        return F.T @ F

    def transform(self, X: Any) -> Floats:
        """The coordinates of each row along the directions, measured from the training mean."""
        check_is_fitted(self)
        if self._map is not None:
            return self._map(self._read_for(self._map.format.kernel, X))
        return self._project(X)

    def kkt(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> ProjectionReport:
        """Proof that the directions are globally optimal, for the fit's statistics or X and y's."""
        if X is None and y is None:
            return self._fit_report(lambda: self._certify(self._stored(), self._V))
        with threads.cores():
            Z = np.asarray(self.transform(X))
            if self._map is None:
                X, stored = self._read(X), self._stored().estimate
                data = statistics.read_labels(y, sample_weight, X.shape[0], self.classes_)
                moments = Moments.of(X, data.labels, data.weight, stored.moments.frame)
                problem = self._posed(X, data, replace(stored, moments=moments))
                report = self._certify(problem, self._V)
            else:
                rows = KernelRows.read(X, y, sample_weight, self._map.format.kernel, self.classes_)
                estimate = replace(rows.estimate(self.shrinkage_), reason=self._reason)
                problem = self._posed(rows.coordinates, rows.data, estimate)
                V = rows.weights(self._map)
                expansion = rows.matches(V, self.shrinkage_, Z[rows.samples.kept])
                report = self._certify(problem, V, expansion)
        return replace(report, point_columns={f"direction {j}": z for j, z in enumerate(Z.T)}.copy)

    def _certify(
        self, problem: FisherProblem, V: Floats, expansion: Condition | None = None
    ) -> ProjectionReport:
        orthonormal, neighbours, cost = self._variant
        estimate, found, values = problem.estimate, self._found, self.eigenvalues_[: self._found]
        report = certify_fisher(estimate, problem.F, V[:, :found], values, orthonormal)
        kinds = {
            f"{len(self.classes_)} classes": True,
            "kernel": self._map,
            "orthonormal": orthonormal,
            "nonparametric": neighbours,
            "cost-weighted": cost is not None,
            "shrunk": self.shrinkage_,
        }
        report = replace(report, title=f"{report.title} ({', '.join(filter(kinds.get, kinds))})")
        target = "the total variance times the identity" if self._map else TOTAL_VARIANCES
        checks, notes = [], [*shrinkage_notes(estimate, target, report.floor)]
        if self._map is not None:
            checks.append(expansion or self._map.expansion)
            notes += [*self._map.notes, *[LOSES_DIGITS] * (not checks[0].ok)]
        if found < len(self.eigenvalues_):
            notes.append(f"The data has rank {found}, so the later directions are zero.")
        return report.extended(checks, notes)

    def program(self, form: str = "sdp") -> "Program":
        """The convex statement of this fit, on standardised features; ``.problem`` is unsolved.

        ``"sdp"`` is the semidefinite relaxation, whose optimum is ``eigenvalues_.sum()``. ``"qp"``
        is the two-class problem, whose optimum is P₀P₁ / ``eigenvalues_[0]``.
        """
        check_is_fitted(self)
        require_choice("form", form, ("sdp", "qp"))
        _, neighbours, cost = self._variant
        if form == "qp" and (len(self.classes_) > 2 or neighbours or cost is not None):
            raise ValueError('The QP is for two classes and the plain B. Use form="sdp".')
        return self._stored().program(form, self._V[:, : self._found])

    def _stored(self) -> FisherProblem:
        if self._problem is None:
            raise ValueError(
                "A kernel model leaves its N x N statistics behind when it is pickled or copied. "
                "Fit it again to state its problem."
            )
        return self._problem

    def __getstate__(self) -> dict[str, Any]:
        if getattr(self, "_map", None) is None:
            return super().__getstate__()
        self.kkt()
        return super().__getstate__() | {"_problem": None}
