"""Exact leave-one-out: which shortcut applies, and plain refits for the rows that are left."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import indexable
from sklearn.utils.validation import has_fit_parameter

from cvxclass.analysis.left_out import formulas
from cvxclass.analysis.left_out.composite import warm_outcomes
from cvxclass.analysis.left_out.refits import Refit, fit_without, solve_without
from cvxclass.analysis.left_out.report import LeaveOneOutReport
from cvxclass.analysis.left_out.row_sums import batched_outcomes
from cvxclass.analysis.left_out.svm import TIE, clipping_error, svm_outcomes
from cvxclass.analysis.left_out.symmetry import alike
from cvxclass.core import arrays, threads
from cvxclass.core.arrays import EPS, Floats, Indices
from cvxclass.core.data import Data
from cvxclass.core.errors import NotCertified
from cvxclass.core.side import read_side
from cvxclass.engine.formulated import is_built_in_form, is_built_in_svm, read_data
from cvxclass.engine.solve import solve
from cvxclass.estimators.folds import GivenRows
from cvxclass.estimators.svc import SVC
from cvxclass.estimators.svc_inputs import KERNELS_WITH_GAMMA
from cvxclass.formulations.base import Formulation
from cvxclass.formulations.restated import standard_form
from cvxclass.formulations.standard import WolfeDual
from cvxclass.gaussian.lda import LDA
from cvxclass.kernels.base import Clipped
from cvxclass.model.svm import SVM
from cvxclass.solvers import workers
from cvxclass.solvers.options import Options


def leave_one_out(
    formulation: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    side: Any = None,
    tol: float | None = None,
    n_jobs: int | None = None,
    cache_size: float = 2000.0,
) -> LeaveOneOutReport:
    """The exact number of rows that are predicted wrongly when each is left out in turn.

    The formulation's own parameters stay fixed: C in the primal and the dual, and λ in the RKHS
    problem, whose C is therefore 1/(2λ(N - 1)). Every fit of a formulation is certified.

    Parameters
    ----------
    formulation
        A formulation, or a scikit-learn classifier such as ``cc.LDA()``. A problem that the native
        solvers take skips the rows that cannot change it, and warm-starts the rest. The squared
        loss and LDA have closed forms. Anything else is refitted once per row.
    X, y, sample_weight, side
        A row is left out with all its weight, and counts once. Rows of weight zero take no part.
    tol, n_jobs, cache_size
        As in ``Formulation.solve``. An estimator keeps its own ``tol``.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> result = leave_one_out(cc.SoftMarginPrimal(C=0.01), X[50:], y[50:])
    >>> result.errors, result.interval
    (15, (14, 15))
    >>> leave_one_out(cc.LDA(), X, y).errors
    3
    """
    options, model = Options(tol=tol, cache_size=cache_size), formulation
    with threads.cores(n_jobs):
        if isinstance(model, Formulation):
            if y is None:
                raise ValueError("leave_one_out counts wrong labels. Pass y, a label for each row.")
            data = read_data(model, X, y, sample_weight, side)
            tally = Tally(data.classes, data.rows, data.labels)
            _by_formulation(model, data, options, tally)
        elif (
            hasattr(model, "__sklearn_tags__")
            and not isinstance(model, type)
            and is_classifier(model)
        ):
            tally = _by_estimator(model, X, y, sample_weight, side, options)
        else:
            raise ValueError(
                "leave_one_out takes a formulation, such as cc.SoftMarginPrimal(C=1.0), or a "
                f"classifier, such as cc.LDA(), not {model!r}."
            )
    return tally.report(f"leave-one-out of {model!r}")


class Tally:
    """The outcome of each row, as the ways of finding it fill it in."""

    def __init__(self, classes: Any, rows: Indices, labels: Indices) -> None:
        n = len(rows)
        self.classes, self.rows, self.labels = classes, rows, labels
        self.predicted, self.method = np.full(n, -1), np.full(n, "", object)
        self.f, self.gap, self.certain = np.full(n, np.nan), np.full(n, np.nan), np.ones(n, bool)
        self.bound: int | None = None
        #: A decision value this close to zero is a tie.
        self.tie = TIE
        if len(classes) == 2:
            # With one class left there is nothing to train, and only that class to predict.
            alone = np.bincount(labels)[labels] == 1
            self.record(alone, 1 - labels[alone], "alone in its class")

    @property
    def open(self) -> Indices:
        """The rows that have no outcome yet."""
        return np.flatnonzero(self.predicted < 0)

    def record(self, rows: Any, predicted: Any, method: Any) -> None:
        self.predicted[rows], self.method[rows] = predicted, method

    def record_values(self, rows: Indices, low: Floats, high: Floats, method: Any) -> None:
        """Record rows of two classes from the least and greatest f that each can have."""
        self.f[rows] = (low + high) / 2
        self.certain[rows] = (low > self.tie) | (high < -self.tie)
        self.record(rows, self.f[rows] > self.tie, method)

    def record_refit(self, row: Any, outcome: Refit) -> None:
        self.gap[row] = outcome.gap
        if outcome.ends is not None:
            self.record_values(row, outcome.ends[0], outcome.ends[1], outcome.method)
        self.certain[row] &= not outcome.tied
        if outcome.label is not None:
            self.record(row, np.searchsorted(self.classes, outcome.label), outcome.method)

    def report(self, title: str) -> LeaveOneOutReport:
        wrong, n = self.predicted != self.labels, len(self.rows)
        columns = {"row": self.rows, "label": self.classes[self.labels]}
        columns |= {"predicted": self.classes[self.predicted], "error": wrong}
        columns |= {"certain": self.certain, "f": self.f, "method": self.method}
        return LeaveOneOutReport(
            title=title,
            checks=(),
            errors=int(wrong.sum()),
            interval=(int((wrong & self.certain).sum()), int((wrong | ~self.certain).sum())),
            n=n,
            rate=float(wrong.mean()),
            bound=self.bound,
            methods=dict(Counter(self.method).most_common()),
            gap=None if np.isnan(self.gap).all() else float(np.nanmax(np.abs(self.gap))),
            columns=columns,
        )


def _by_formulation(form: Any, data: Data, options: Options, tally: Tally) -> None:
    # A clipped kernel is itself a function of the training rows.
    applies = len(tally.open) and not isinstance(data.kernel, Clipped)
    if applies and (found := _standard_costs(form, data, tally.open)) is not None:
        known, costs = found
        # With a small C or small units every f is small, and so is its rounding.
        largest = float(costs.max() * data.weight.sum()) * float(data.space.diagonal.max())
        tally.tie = TIE * min(1.0, largest) + 16 * EPS * bool(known.fit_intercept)
        shortcut = _by_warm_starts if is_built_in_svm(known) else _by_leverage
        shortcut(known, data.with_free_intercept(bool(known.fit_intercept)), costs, options, tally)
    elif applies and _shares_its_space(data):
        for row, outcome in batched_outcomes(form, data, options, tally.open):
            tally.record_refit(row, outcome)
        _by_each_row(warm_outcomes, form, data, options, tally)
    _by_each_row(solve_without, form, data, options, tally)


def _shares_its_space(data: Data) -> bool:
    """Whether a refit would leave the other rows' inner products as they are."""
    return all(getattr(data.space, name, None) is None for name in ("projector", "centred_on"))


def _by_each_row(method: Any, form: Any, data: Data, options: Options, tally: Tally) -> None:
    rows = tally.open
    arguments = ((form, data, options, rows[span]) for span in _spans(len(rows)))
    outcomes = (each for part in workers.spread(method, arguments) for each in part)
    for row, outcome in zip(rows, outcomes, strict=True):
        if outcome is not None:
            tally.record_refit(row, outcome)


def _standard_costs(form: Any, data: Data, rows: Indices) -> tuple[Any, Floats] | None:
    """A built-in form, and its C without each row, if the problem is always that form's."""
    if is_built_in_form(form):
        left, level = np.unique(data.weight.sum() - data.weight, return_inverse=True)
        return form, np.array([form.cost(float(n)) for n in left])[level]
    if (whole := standard_form(form, data)) is None or not _predict_alike(whole, form, data):
        return None
    costs = np.full(data.n, whole.cost(None))
    for group in alike(form, data, rows):
        fewer = standard_form(form, data.subset(np.arange(data.n) != group[0]))
        if type(fewer) is not type(whole) or fewer.fit_intercept != whole.fit_intercept:
            return None
        costs[group] = fewer.cost(None)
    return whole, costs


def _predict_alike(known: Any, form: Any, data: Data) -> bool:
    """A restated SVM may override ``classifier``, and then the SVM's shortcuts are not its own."""
    inputs, free = data.samples.inputs[data.rows], data.with_free_intercept(known.fit_intercept)
    f, g = (
        solve(*pair, Options("native")).function(inputs) for pair in ((known, free), (form, data))
    )
    return f.shape == np.shape(g) and bool(np.abs(f - g).max() <= 1e-6 * np.abs(f).max())


def _by_warm_starts(form: Any, data: Data, costs: Floats, options: Options, tally: Tally) -> None:
    rows = tally.open
    found = svm_outcomes(data, costs, bool(form.fit_intercept), options, rows)
    tally.gap, tally.bound = found["gap"], int(found["support"].sum())
    lost, known = rows[np.isnan(found["low"][rows])], np.flatnonzero(~np.isnan(found["low"]))
    # Where the start could decide the side of zero, the row is left for a plain refit.
    low, high, error = (found[name][known] for name in ("low", "high", "error"))
    known = known[(error <= TIE) | (np.abs([low, high, (low + high) / 2]).min(axis=0) > error)]
    tally.record(lost, 1 - data.labels[lost], found["method"][lost])
    tally.record_values(known, found["low"][known], found["high"][known], found["method"][known])


def _by_leverage(form: Any, data: Data, costs: Floats, options: Options, tally: Tally) -> None:
    native, total = Options(solver="native", tol=options.tol), float(data.weight.sum())
    for C in np.unique(costs):
        try:
            whole = solve(form.with_cost(float(C), total), data, native)
        except NotCertified:
            continue  # The problems that are asked for have a row fewer, and may be easier.
        problem = SVM(data, C, bool(form.fit_intercept))
        f = formulas.squared_loss_values(problem, whole.values["c"])
        clear = np.abs(f) > 1e-6 + clipping_error(data, whole.values["c"])
        rows = np.intersect1d(tally.open, np.flatnonzero((costs == C) & clear))
        tally.record_values(rows, f[rows], f[rows], "closed form")
        tally.gap[rows] = whole.report.gap


def _by_estimator(
    model: Any, X: Any, y: Any, sample_weight: Any, side: Any, options: Options
) -> Tally:
    X = indexable(X)[0]
    if not hasattr(X, "__len__") and not hasattr(X, "shape"):
        raise ValueError(f"X must hold a row per sample, not {X!r}.")
    classes, labels = arrays.as_labels(y, X.shape[0] if hasattr(X, "shape") else len(X))
    weight = arrays.as_weights(sample_weight, len(labels))
    if side is not None and not has_fit_parameter(model, "side"):
        raise ValueError(
            f"{type(model).__name__}.fit takes no side. Leave it out, or use cc.Classifier."
        )
    side = None if side is None else read_side(side, X, len(labels))
    whole = GivenRows(X, classes[labels], None if sample_weight is None else weight, side)
    rows = np.flatnonzero(weight)
    present, labels = np.unique(labels[rows], return_inverse=True)
    tally = Tally(classes[present], rows, labels)
    fitted = whole.fit(model)
    if type(model) is SVC and len(present) == 2 and _same_problem_on_any_rows(model):
        form = WolfeDual(model.C, fitted.solutions_[0].data.kernel, model.fit_intercept)
        data = read_data(form, X, y, sample_weight)
        _by_formulation(form, data, Options(tol=model.tol, cache_size=options.cache_size), tally)
    elif type(model) is LDA and formulas.lda_has_formula(fitted):
        matrix = arrays.as_matrix(X)[rows]
        scores = formulas.lda_utilities(fitted, matrix, labels, weight[rows])
        best = np.sort(scores, axis=1)[:, -2:]
        clear = np.intersect1d(tally.open, np.flatnonzero(best[:, 1] > best[:, 0] + 1e-7))
        tally.record(clear, scores[clear].argmax(axis=1), "closed form")
        if len(present) == 2:
            tally.f[clear] = scores[clear, 1] - scores[clear, 0]
    left = tally.open
    arguments = ((model, whole, rows, left[span]) for span in _spans(len(left)))
    refits = (each for part in workers.spread(fit_without, arguments) for each in part)
    for row, outcome in zip(left, refits, strict=True):
        tally.record_refit(row, outcome)
    return tally


def _same_problem_on_any_rows(model: SVC) -> bool:
    named = isinstance(model.kernel, str) and model.kernel in KERNELS_WITH_GAMMA
    unlimited = model.max_iter == -1 and model.time_limit is None
    return unlimited and model.class_weight is None and not (named and model.gamma == "scale")


def _spans(count: int) -> list[slice]:
    """A few tasks for each worker, since each carries a copy of the data."""
    return threads.spans(count, -(-count // (4 * workers.count())))
