"""Any formulation as a scikit-learn classifier."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from cvxclass.core import threads
from cvxclass.core.arrays import (
    Floats,
    as_labels,
    frozen,
    require_unmasked,
    track_column_labels,
    unrounded,
)
from cvxclass.core.data import Data, Samples
from cvxclass.engine.formulated import read_samples
from cvxclass.engine.solution import Solution
from cvxclass.estimators.ensemble import Ensemble, solve_ensemble
from cvxclass.estimators.schemes import Jointly, choose_scheme
from cvxclass.formulations.base import Formulation
from cvxclass.kernels.base import Clipped
from cvxclass.kernels.functions import Hyperplane
from cvxclass.kernels.supplied import KernelFunction, Precomputed, as_kernel
from cvxclass.solvers.options import Options
from cvxclass.verify.report import KKTReport


class FormulationClassifier(ClassifierMixin, BaseEstimator):
    """What ``Classifier`` and ``SVC`` share: fitting a scheme's problems, and predicting."""

    multiclass: str
    n_jobs: int | None

    def _kernel(self) -> Any:
        """The kernel as far as it is known before fitting."""
        raise NotImplementedError

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Formulation, Samples]:
        """The formulation to solve, and the data as it reads it."""
        raise NotImplementedError

    def _options(self) -> Options:
        raise NotImplementedError

    def _earlier(self, data: Data) -> Ensemble | None:
        """The fit to start from, if there is one."""
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify every problem, or raise. A weight acts like repeating its row."""
        return self._fit(X, y, sample_weight, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any, side: Any) -> Self:
        options, before, given = self._options(), dict(vars(self)), X
        try:
            with threads.cores(self.n_jobs):
                X, y = self._validated_pair(X, y, reset=True)
                formulation, samples = self._prepare(X, y, sample_weight)
                data = Data.of(samples.with_side(side, given), multiclass=True)
                scheme = choose_scheme("ovr" if formulation.multiclass else self.multiclass, data)
                scheme = Jointly(scheme.k) if formulation.multiclass else scheme
                self._ensemble = solve_ensemble(
                    formulation, data, scheme, options, self._earlier(data)
                )
        except BaseException:
            # A fit that fails leaves the earlier one as it was.
            self.__dict__ = before
            raise
        self.classes_ = data.classes.copy()
        return self

    def _takes_objects(self) -> bool:
        return isinstance(_unclipped(self._kernel()), KernelFunction)

    def _validated(self, X: Any, reset: bool = False) -> Any:
        track_column_labels(self, X, reset)
        if self._takes_objects():
            for stale in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(stale, None)
            return X
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        # scikit-learn's checks cost a fifth of a small fit, and find nothing in a plain array.
        if plain and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        require_unmasked("X", X)
        checked = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=[float, np.float32],
            ensure_all_finite=False,
        )
        # Fractions go on as they are, for exact().
        given = unrounded(X, checked) if reset else None
        return checked if given is None else given

    def _validated_pair(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if not _are_plain_labels(y):
            given, y = y, column_or_1d(y, warn=True)
            # scikit-learn takes a missing label among text for a class, or fails to sort it.
            as_labels(given, len(y))
            try:
                with np.errstate(invalid="ignore"):
                    check_classification_targets(y)
            except ValueError as error:
                raise ValueError(f"{error} A statement can read numbers from side=.") from None
        return self._validated(X, reset), y

    def _apply(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        with threads.cores(self.n_jobs):
            inputs = self._ensemble.format.validate(self._validated(X))
            return getattr(self._ensemble.predictor, method)(inputs)

    def decision_function(self, X: Any) -> Floats:
        """f(x) for two classes, positive for the later; for more, a score per class."""
        check_is_fitted(self)
        if len(self.classes_) > 2:
            return self._apply("scores", X)
        values = self._apply("values", X)
        return values[:, 0] if values.shape[1] == 1 else values[:, 1] - values[:, 0]

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score."""
        winners = self._apply("winners", X)
        return self.classes_[winners]

    @property
    def solutions_(self) -> list[Solution]:
        """A Solution per problem: pairs in the order (0, 1), (0, 2), ..., or classes for "ovr"."""
        check_is_fitted(self)
        return list(self._ensemble.solutions)

    def kkt(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, side: Any = None
    ) -> KKTReport:
        """One report on all the problems; computed again if the training data is given."""
        check_is_fitted(self)
        if X is None:
            return self._ensemble.report()
        samples = self._samples_as_fitted(*self._validated_pair(X, y, reset=False), sample_weight)
        return self._ensemble.report(samples.with_side(side, X))

    def _samples_as_fitted(self, X: Any, y: Any, sample_weight: Any) -> Samples:
        return read_samples(self._ensemble.formulation, X, y, sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_ensemble")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(_unclipped(self._kernel()), Precomputed)
        tags.input_tags.sparse = True
        return tags


def _are_plain_labels(y: Any) -> bool:
    """Whether scikit-learn's checks, which cost a third of a small fit, would find nothing."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuUf":
        return False
    return y.dtype.kind != "f" or bool(((y == np.rint(y)) & (np.abs(y) < 2**15)).all())


def _unclipped(kernel: Any) -> Any:
    kernel = kernel.kernel if isinstance(kernel, Clipped) else kernel
    return as_kernel(kernel) if callable(kernel) else kernel


class Classifier(FormulationClassifier):
    """A formulation as a scikit-learn estimator, for any number of classes.

    Parameters
    ----------
    formulation
        The problem to solve. Grid searches reach its parameters as ``formulation__C``.
    multiclass
        ``"ovo"``, ``"ovr"`` or ``"tournament"``, as in ``SVC``. A formulation that takes many
        classes itself is solved once.
    solver, solver_options, tol, max_iter, time_limit, n_jobs
        As in ``Formulation.solve``. The time limit is for the whole fit.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = Classifier(cc.SoftMarginPrimal(C=1.0)).fit(X, y)
    >>> model.kkt().ok, len(model.solutions_)
    (True, 3)
    """

    def __init__(
        self,
        formulation: Formulation,
        *,
        multiclass: str = "ovo",
        solver: str | None = None,
        solver_options: dict[str, Any] | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.formulation = formulation
        self.multiclass = multiclass
        self.solver = solver
        self.solver_options = solver_options
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, side: Any = None) -> Self:
        """Solve and certify every problem, or raise.

        A weight acts like repeating its row. ``side`` has a row per sample, and reaches the
        statement as ``data.side``; pass it as a fit parameter, and it follows the folds.
        """
        return self._fit(X, y, sample_weight, side)

    @property
    def coef_(self) -> Floats:
        """A row of weights for each problem, or for each class of a joint one, if f is linear."""
        return frozen(self._planes()[0])

    @property
    def intercept_(self) -> Floats:
        """The b that goes with each row of ``coef_``. The later class is positive."""
        return frozen(self._planes()[1])

    def _planes(self) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        functions = self._ensemble.functions
        if not all(isinstance(f, Hyperplane) and f.lift is None for f in functions):
            raise AttributeError("coef_ and intercept_ exist only where the classifier is x·w + b.")
        w, b = np.vstack([f.w.T for f in functions]), np.hstack([f.b for f in functions])
        if len(self.classes_) == len(b) == 2:
            w, b = np.diff(w, axis=0), np.diff(b)
        return w, b

    def _kernel(self) -> Any:
        return getattr(self.formulation, "kernel", None)

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Formulation, Samples]:
        if not isinstance(self.formulation, Formulation):
            raise ValueError(
                "formulation must be a Formulation, such as cc.SoftMarginPrimal(C=1.0), "
                f"not {self.formulation!r}."
            )
        return copy.copy(self.formulation), read_samples(self.formulation, X, y, sample_weight)

    def _options(self) -> Options:
        names = ("solver", "solver_options", "tol", "max_iter", "time_limit", "n_jobs")
        return Options(**{name: getattr(self, name) for name in names})
