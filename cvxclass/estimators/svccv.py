"""An SVC that chooses C and gamma by cross-validation."""

import itertools
import threading
import time
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted, column_or_1d

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Indices
from cvxclass.core.data import Data, Samples
from cvxclass.core.parameters import require_choice, require_count, require_positive
from cvxclass.estimators.folds import Fold, GivenRows, Scored, score_folds
from cvxclass.estimators.scoring import Scorer, tabulate
from cvxclass.estimators.svc import SVC
from cvxclass.estimators.svc_inputs import KERNELS_WITH_GAMMA
from cvxclass.kernels.standard import Linear
from cvxclass.solvers import workers
from cvxclass.solvers.progress import Progress, progress_bar
from cvxclass.verify.report import KKTReport


class SVCCV(ClassifierMixin, BaseEstimator):
    """A grid search over ``SVC`` that shares kernel values and warm starts among its fits.

    It gives the scores of ``GridSearchCV(cc.SVC(), {"C": Cs, "gamma": gammas})``. Every fit is
    certified; if one cannot be, ``NotCertified`` names its C.

    Parameters
    ----------
    Cs
        The values of C, or how many to space evenly on a log scale from 0.01 to 1,000.
    gammas
        Numbers, ``"scale"`` or ``"auto"``, for a kernel given by a name that has a gamma.
    cv, scoring, refit
        As in ``GridSearchCV``. With several metrics, ``refit`` names the one that decides.
    cache_size
        Megabytes for kernel values. Folds share a whole Gram matrix if 20 N² bytes fit.
    verbose
        True shows the progress bar from the start, wherever output goes.
    kernel, degree, coef0, class_weight, multiclass, fit_intercept, tol, n_jobs
        As in ``SVC``.

    Attributes
    ----------
    cv_results_
        As in ``GridSearchCV``, with ``max_gap``: each candidate's largest relative duality gap.
    best_params_, best_score_, best_index_, best_estimator_, n_splits_, refit_time_, classes_
        As in ``GridSearchCV``.
    scorer_, multimetric_
        As in ``GridSearchCV``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SVCCV(Cs=[0.1, 1, 10], gammas=[0.1, 1]).fit(X, y)
    >>> search.best_params_, round(search.best_score_, 3)
    ({'C': 1, 'gamma': 0.1}, 0.98)
    """

    best_estimator_: SVC

    def __init__(
        self,
        Cs: Any = 10,
        gammas: Any = "scale",
        *,
        cv: Any = None,
        scoring: Any = None,
        refit: Any = True,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        multiclass: str = "ovo",
        fit_intercept: bool = True,
        tol: float = 1e-9,
        cache_size: float = 2000,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.multiclass = multiclass
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.cache_size = cache_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate and refit the best. Weights count in training and in scoring."""
        model, (Cs, kernels) = self._model(), self._grid()
        scorer = Scorer(model, self.scoring, weighted=sample_weight is not None)
        if scorer.several and self.refit and not callable(self.refit):
            require_choice("With several metrics, refit", self.refit, (*scorer.metrics, False))
        with threads.cores(self.n_jobs):
            reader = clone(model).set_params(class_weight=None, **kernels[0])
            checked, y = reader._validated_pair(X, y, reset=True)
            samples = reader._prepare(checked, y, sample_weight)[1]
            Data.of(samples, multiclass=True)
            weight = None if sample_weight is None else samples.weight
            X = indexable(X)[0] if hasattr(X, "__getitem__") else checked
            whole, folds = GivenRows(X, y, weight), self._folds(X, y, groups, samples, scorer)
            scored = self._search(model, whole, samples, folds, Cs, kernels, scorer)
        candidates = [{"C": C} | kernel for C in Cs for kernel in kernels]
        results = tabulate(candidates, scored)
        fitted: dict[str, Any] = self._best(results)
        fitted |= {"cv_results_": results, "n_splits_": len(folds)}
        fitted["scorer_"] = scorer.metrics if scorer.several else scorer.metrics["score"]
        fitted["multimetric_"] = "rank_test_score" not in results
        if self.refit:
            started = time.perf_counter()
            fitted["best_estimator_"] = whole.fit(model.set_params(**fitted["best_params_"]))
            fitted["refit_time_"] = time.perf_counter() - started
        fitted["classes_"] = fitted["best_estimator_"].classes_ if self.refit else samples.classes
        fitted |= {name: value for name, value in vars(reader).items() if name.endswith("_in_")}
        # Nothing changes until the search has succeeded, and nothing of an earlier one is left.
        self.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")} | fitted
        return self

    def _model(self) -> SVC:
        shared = self.get_params(deep=False).keys() & SVC().get_params().keys() - {"verbose"}
        return SVC(**{name: getattr(self, name) for name in shared})

    def _grid(self) -> tuple[list[Any], list[dict[str, Any]]]:
        """The values of C, and the parameters of each kernel."""
        if isinstance(self.Cs, Integral):
            require_count("Cs", self.Cs)
            Cs = np.logspace(-2, 3, int(self.Cs)).tolist()
        else:
            Cs = _listed("Cs", self.Cs)
        for C in Cs:
            require_positive("Each of Cs", C)
        gammas = _listed("gammas", self.gammas)
        for gamma in gammas:
            self._model().set_params(gamma=gamma)._options()
        if isinstance(self.kernel, str) and self.kernel in KERNELS_WITH_GAMMA:
            return Cs, [{"gamma": gamma} for gamma in gammas]
        if gammas != ["scale"]:
            raise ValueError(
                f"gammas applies to the kernels named {', '.join(map(repr, KERNELS_WITH_GAMMA))}, "
                f"not to {self.kernel!r}. Leave gammas out, or name one of those."
            )
        return Cs, [{}]

    def _folds(self, X: Any, y: Any, groups: Any, samples: Samples, scorer: Scorer) -> list[Fold]:
        splits = check_cv(self.cv, y, classifier=True).split(X, y, groups)
        folds = [Fold(*(_fold_rows(part, len(y)) for part in split)) for split in splits]
        if not folds:
            raise ValueError("cv gave no folds. Pass a number, a splitter or a list of splits.")
        for k, fold in enumerate(folds):
            if _class_count(samples, fold.train) < 2:
                raise ValueError(
                    f"The training rows of fold {k} have only one class. Use stratified or "
                    "shuffled folds, or add rows of the rare class."
                )
            if scorer.weighted and not samples.weight[fold.test].any():
                raise ValueError(
                    f"The test rows of fold {k} all have weight zero, so it has no score. Drop the "
                    "rows of weight zero, or use fewer folds."
                )
        return folds

    def _search(
        self,
        model: SVC,
        whole: GivenRows,
        samples: Samples,
        folds: list[Fold],
        Cs: list[Any],
        kernels: list[dict[str, Any]],
        scorer: Any,
    ) -> list[list[Scored]]:
        """For each candidate, its result on each fold."""
        costs, away = sorted(set(map(float, Cs))), workers.count() > 1
        kernel, classes = samples.format.kernel, _class_count(samples, slice(None))
        # Any other kernel is tested or clipped on each fold's own rows.
        shareable = kernel.definite and type(kernel) is not Linear and not away
        complete = [
            f for f in range(len(folds)) if _class_count(samples, folds[f].train) == classes
        ]
        tasks = []
        for k, settings in enumerate(kernels):
            shared = complete if shareable and settings.get("gamma") != "scale" else []
            alone = [[f] for f in range(len(folds)) if f not in shared]
            tasks += [(k, members) for members in [shared, *alone] if members]
        found = {}
        total = len(kernels) * len(folds) * len(costs)
        with progress_bar(True if self.verbose else None, self.tol, total) as progress:
            tally = _Tally(progress)
            watch = () if away else (tally.add,)
            arguments = (
                (clone(model).set_params(**kernels[k]), whole, [folds[f] for f in members])
                for k, members in tasks
            )
            solved = workers.spread(score_folds, ((*a, costs, scorer, *watch) for a in arguments))
            for (k, members), results in zip(tasks, solved, strict=True):
                tally.add(away * len(members) * len(costs))
                for f, result in zip(members, results, strict=True):
                    found[k, f] = result
        return [
            [found[k, f][costs.index(float(C))] for f in range(len(folds))]
            for C, k in itertools.product(Cs, range(len(kernels)))
        ]

    def _best(self, results: dict[str, Any]) -> dict[str, Any]:
        if callable(self.refit):
            index, count = self.refit(results), len(results["params"])
            if not (isinstance(index, Integral) and 0 <= int(index) < count):
                raise ValueError(
                    f"refit must return a candidate's index, from 0 to {count - 1}, not {index!r}."
                )
            return {"best_index_": index, "best_params_": results["params"][index]}
        name = "score" if "rank_test_score" in results else self.refit
        if not name:
            return {}
        if f"rank_test_{name}" not in results:
            raise ValueError(f"The scorer gives several metrics, so refit must name one: {name!r}.")
        index = int(results[f"rank_test_{name}"].argmin())
        score = float(results[f"mean_test_{name}"][index])
        return {
            "best_index_": index,
            "best_params_": results["params"][index],
            "best_score_": score,
        }

    @property
    def _refitted(self) -> SVC:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise AttributeError(
                "This search was run with refit=False. Fit cc.SVC(**search.best_params_) instead."
            )
        return self.best_estimator_

    def decision_function(self, X: Any) -> Floats:
        """The best model's decision values."""
        return self._refitted.decision_function(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """The best model's classes."""
        return self._refitted.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best model's score, by the metric that chose it."""
        if self.scoring in (None, "accuracy"):
            return self._refitted.score(X, y, sample_weight)
        scorer = Scorer(self._refitted, self.scoring, weighted=sample_weight is not None)
        scores = scorer(self._refitted, GivenRows(X, column_or_1d(y), sample_weight))
        return scores.get(self.refit, next(iter(scores.values())))

    def kkt(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> KKTReport:
        """The best model's certificate."""
        return self._refitted.kkt(X, y, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._model()).input_tags
        return tags


class _Tally:
    """Adds up parts of fits, from any thread, and tells the bar of each whole one."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.total, self.lock = progress, 1e-6, threading.Lock()

    def add(self, fits: float) -> None:
        with self.lock:
            before, self.total = self.total, self.total + fits
            for fit in range(int(before), int(self.total)):
                self.progress.done(fit)


def _listed(name: str, values: Any) -> list[Any]:
    listed = [values] if isinstance(values, str) or not np.iterable(values) else list(values)
    if not listed:
        raise ValueError(f"{name} is empty. Give at least one value.")
    return listed


def _fold_rows(part: Any, n: int) -> Indices:
    try:
        rows = np.arange(n)[np.asarray(part)]
    except IndexError:
        rows = np.arange(0)
    if rows.ndim != 1 or not len(rows):
        raise ValueError(
            "Each split of cv needs training rows and test rows, as a mask or as indices below "
            f"{n:,}. One of them is empty or does not fit X."
        )
    return rows


def _class_count(samples: Samples, rows: Any) -> int:
    return int(np.count_nonzero(np.bincount(samples.labels[rows], samples.weight[rows])))
