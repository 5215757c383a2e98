"""The support vector classifier, with scikit-learn's interface."""

import dataclasses
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from cvxclass.core.arrays import Floats, Indices, frozen
from cvxclass.core.data import Data, Samples
from cvxclass.core.parameters import require_choice, require_count, require_positive
from cvxclass.engine.formulated import read_samples
from cvxclass.estimators.classifier import FormulationClassifier
from cvxclass.estimators.ensemble import Ensemble
from cvxclass.estimators.libsvm_layout import LibsvmLayout, libsvm_layout
from cvxclass.estimators.svc_inputs import class_weights, named_kernel, scale_gamma
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.standard import WolfeDual
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import Precomputed
from cvxclass.solvers.options import Options


class SVC(FormulationClassifier):
    """A support vector classifier whose every fit is certified. It replaces ``sklearn.svm.SVC``.

    Parameters
    ----------
    C
        The price of slack. ``np.inf`` is the hard margin.
    kernel
        ``"linear"``, ``"poly"``, ``"rbf"``, ``"sigmoid"``, ``"precomputed"``, a kernel object such
        as ``cc.Tanh(0.1, 0).clipped()``, or a function k(A, B).
    degree
        The power in ``"poly"``, which is (gamma x·z + coef0)^degree.
    gamma
        The factor on x·z, or on |x - z|² in ``"rbf"``, which is exp(-gamma |x - z|²). A larger one
        lets the boundary bend more. With d features, ``"auto"`` is 1/d, and ``"scale"`` is 1 over d
        times the weighted variance of all entries of X.
    coef0
        The constant in ``"poly"``, and in ``"sigmoid"``, which is tanh(gamma x·z + coef0).
    tol
        The relative duality gap to certify.
    cache_size
        Megabytes of kernel values to keep.
    class_weight
        A factor on C per class, or ``"balanced"``, which respects sample weights.
    verbose
        True shows the progress bar from the start, wherever output goes.
    max_iter, time_limit
        Stop after this many steps of one problem (-1 for no limit), or seconds of the whole fit,
        with a ``ConvergenceWarning``.
    decision_function_shape
        ``"ovr"`` for a score per class, ``"ovo"`` for a value per pair.
    shrinking, random_state, break_ties
        Accepted, and without effect: the answer is the optimum, and ties are always broken.
    probability
        Must be False. Wrap the model in ``CalibratedClassifierCV`` for probabilities.
    multiclass
        ``"ovo"`` (a vote among pairs), ``"ovr"`` (each class against the rest) or ``"tournament"``
        (pairs played bottom-up, k - 1 evaluations a row).
    form, solver
        By default the native solvers run at every size. With ``form="primal"``, ``"dual"`` or
        ``"rkhs"``, or a CVXPY solver's name, each problem goes through that form's ``solve``.
    fit_intercept
        False fixes b at 0.
    warm_start
        Start from the previous fit, if that had the same rows and classes.
    n_jobs
        The most threads to use. By default, all cores.

    Attributes
    ----------
    solutions_
        A ``Solution`` per binary problem, in each of which the later class is +1.
    classes_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_
        As in scikit-learn, with its signs. With ``"ovr"`` they have a row per class. The
        coefficients are read-only.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVC(C=10).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist(), model.kkt().ok
    ([0, 1, 2], True)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-9,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multiclass: str = "ovo",
        form: str | None = None,
        solver: str | None = None,
        fit_intercept: bool = True,
        warm_start: bool = False,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.multiclass = multiclass
        self.form = form
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def _kernel(self) -> Any:
        return (
            Precomputed()
            if isinstance(self.kernel, str) and self.kernel == "precomputed"
            else self.kernel
        )

    def _options(self) -> Options:
        # scikit-learn's own default is the word "deprecated", which get_params() hands on.
        if self.probability not in (False, "deprecated"):
            raise ValueError(
                "probability=True is not offered, because an SVM gives no probabilities. Use "
                "sklearn.calibration.CalibratedClassifierCV(cc.SVC(), ensemble=False)."
            )
        require_choice("form", self.form, (None, "primal", "dual", "rkhs"))
        require_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        self._require_pairs_if_asked(self.multiclass)
        require_count("max_iter", self.max_iter, least=-1)
        if isinstance(self.gamma, str):
            require_choice("gamma", self.gamma, ("scale", "auto"))
        else:
            require_positive("gamma", self.gamma)
        return Options(
            solver=self.solver or (None if self.form else "native"),
            tol=self.tol,
            max_iter=None if self.max_iter == -1 else max(self.max_iter, 1),
            time_limit=self.time_limit,
            n_jobs=self.n_jobs,
            cache_size=self.cache_size,
            progress=True if self.verbose else None,
        )

    def _require_pairs_if_asked(self, scheme: str) -> None:
        if self.decision_function_shape == "ovo" and scheme == "ovr":
            raise ValueError('multiclass="ovr" has no pairs. Use decision_function_shape="ovr".')

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Formulation, Samples]:
        kernel = named_kernel(self.kernel, self.degree, 1.0, self.coef0)
        dual = WolfeDual(self.C, kernel, self.fit_intercept)
        samples = read_samples(dual, X, y, sample_weight)
        if isinstance(self.kernel, str) and hasattr(kernel, "gamma"):
            gamma: Any = 1 / samples.inputs.shape[1] if self.gamma == "auto" else self.gamma
            gamma = scale_gamma(samples.inputs, samples.weight) if gamma == "scale" else gamma
            dual.kernel = named_kernel(self.kernel, self.degree, gamma, self.coef0)
            samples = dataclasses.replace(
                samples, format=dataclasses.replace(samples.format, kernel=dual.kernel)
            )
        else:
            dual.kernel = samples.format.kernel
        self._factors = class_weights(
            self.class_weight, samples.classes, samples.labels, samples.weight
        )
        self.class_weight_ = self._factors[
            np.bincount(samples.labels, samples.weight) * self._factors > 0
        ]
        self.shape_fit_ = samples.inputs.shape
        return getattr(dual, self.form)() if self.form else dual, self._weighted(samples)

    def _weighted(self, samples: Samples) -> Samples:
        if len(self._factors) != len(samples.classes) or (self._factors == 1).all():
            return samples
        weight = samples.weight * self._factors[samples.labels]
        if not weight.any():
            raise ValueError("class_weight is zero for every class. Make some positive.")
        return dataclasses.replace(samples, weight=frozen(weight))

    def _samples_as_fitted(self, X: Any, y: Any, sample_weight: Any) -> Samples:
        return self._weighted(super()._samples_as_fitted(X, y, sample_weight))

    def _earlier(self, data: Data) -> Ensemble | None:
        earlier = getattr(self, "_ensemble", None)
        if not self.warm_start or earlier is None or self._options().solver not in (None, "native"):
            return None
        same_problems = (earlier.scheme.name == "ovr") == (self.multiclass == "ovr")
        same_rows = earlier.solutions[0].provenance.n_samples == len(data.samples)
        same_classes = np.array_equal(earlier.classes, data.classes)
        suits = (same_problems or earlier.scheme.k == 2) and same_rows and same_classes
        return earlier if suits else None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve and certify every problem, or raise. A weight acts like repeating its row."""
        super().fit(X, y, sample_weight)
        self.fit_status_ = int(not self._ensemble.certified)
        self.n_iter_ = self._ensemble.iterations.astype(np.int32)
        # Filled on first use, since most fits are only asked to predict.
        self._packed: list[LibsvmLayout] = []
        return self

    def decision_function(self, X: Any) -> Floats:
        """f(x) for two classes. For more, a score per class, or scikit-learn's value per pair."""
        check_is_fitted(self)
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            self._require_pairs_if_asked(self._ensemble.scheme.name)
            return -self._apply("values", X)
        return super().decision_function(X)

    @property
    def _layout(self) -> LibsvmLayout:
        check_is_fitted(self)
        if not self._packed:
            self._packed.append(libsvm_layout(self._ensemble))
        return self._packed[0]

    @property
    def support_(self) -> Indices:
        """The rows of the support vectors, class by class."""
        return self._layout.support

    @property
    def support_vectors_(self) -> Any:
        """The support vectors themselves; empty for a precomputed kernel."""
        return self._layout.support_vectors

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors in each class."""
        return self._layout.n_support

    @property
    def dual_coef_(self) -> Any:
        """The signed multipliers of the support vectors."""
        return frozen(self._layout.dual_coef)

    @property
    def intercept_(self) -> Floats:
        """The intercept of each problem."""
        return frozen(self._layout.sign * np.array([f.b for f in self._ensemble.functions]) + 0.0)

    @property
    def coef_(self) -> Any:
        """The w of each problem, for a linear kernel."""
        layout = self._layout
        if type(self._ensemble.format.kernel) is not Linear:
            raise AttributeError("coef_ is only available when using a linear kernel.")
        w = layout.sign * np.array([f.w for f in self._ensemble.functions])
        return frozen(sp.csr_matrix(w) if sp.issparse(layout.dual_coef) else w)

    def __getstate__(self) -> dict[str, Any]:
        # The support vectors are taken from the training rows, which a pickle leaves behind.
        packed = {"_packed": [self._layout]} if self.__sklearn_is_fitted__() else {}
        return super().__getstate__() | packed
