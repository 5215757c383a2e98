"""One case, put to the library through its public interface and handed to the judges."""

import pickle
import signal
import warnings
from contextlib import contextmanager

import numpy as np
import stress_fisher
import stress_judge_statistics as statistics
import stress_left_out
import stress_path
import stress_search
import stress_svm as svm
import stress_variants as variants
import stress_zero_one
from stress_judge import Fault, Outcome, require
from stress_saving import round_trip

import cvxclass as cc

#: Outcomes that break a promise.
FAILURES = ("wrong", "crash", "hang")
#: NotCertified breaks none, so long as it stays this rare.
MOST_REFUSED = 0.02
#: Each of these modules has ``fit``, ``outputs``, ``judge_answer`` and ``judge_refusal``.
MODULES = {
    "SVCCV": stress_search,
    "path": stress_path,
    "leave_one_out": stress_left_out,
    "Fisher": stress_fisher,
    "ZeroOneSVM": stress_zero_one,
}


def is_refusal(name):
    return name == "gave up" or name.startswith("NotCertified")


class Hang(BaseException):
    """The fit used up its processor time."""


@contextmanager
def guarded(seconds):
    """Turn warnings into errors, and stop after this much processor time."""

    def stop(*_):
        raise Hang

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with warnings.catch_warnings(record=True) as escaped:
            warnings.simplefilter("always")
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
        # scikit-learn doubts that y holds classes when most of its values are distinct.
        escaped = [w for w in escaped if "number of unique classes" not in str(w.message)]
        for warning in escaped[:1]:
            raise Fault(f"warning: {warning.message} ({warning.filename}:{warning.lineno})")


def fit(case):
    """The fitted estimator, the solution, or whatever else the family returns."""
    data = case.X, case.y, case.weight
    if case.family == "statistics":
        return getattr(cc, case.model)(**case.options).fit(*data[: 1 if case.model == "PCA" else 3])
    if case.family == "variant":
        return variants.formulation_of(case, svm.kernel_of(case)).solve(*data, **case.options)
    return MODULES.get(case.family, svm).fit(case)


def outputs(case, model):
    """The numbers that a second fit must repeat."""
    return MODULES.get(case.family, svm).outputs(case, model)


def judge_model(case, model, scores):
    if case.family not in ("statistics", "variant"):
        return MODULES.get(case.family, svm).judge_answer(case, model, scores)
    report = model.kkt()
    if not report.ok and case.family == "statistics":
        return Outcome("gave up", case.model, str(report.failed))
    require(report.ok and np.isfinite(scores).all(), "returned without a certificate")
    if case.family == "variant":
        return variants.judge_answer(case, svm.geometry_of(case, model), model)
    special = {"PCA": statistics.judge_pca, "Fisher": statistics.judge_fisher}
    doubt = special.get(case.model, statistics.judge_gaussian)(case, model, scores)
    return Outcome("certified", f"{case.model}, {doubt}" if doubt else case.model)


def judge_refusal(case, error):
    if case.family == "variant" and not isinstance(error, cc.IndefiniteKernel):
        require(isinstance(error, cc.NotCertified), "refused a solvable problem", repr(error))
        return variants.judge_refusal(case, svm.geometry_of(case, error.solution), error)
    outcome = MODULES.get(case.family, svm).judge_refusal(case, error)
    prefix = f"{case.family}, " * (case.family in MODULES)
    return outcome._replace(kind=prefix + outcome.kind)


def attempt(case, seconds):
    with guarded(seconds):
        try:
            model = fit(case)
        except cc.CvxclassError as error:
            return error, type(error)
        if case.saved:
            round_trip(case, model.at(case.C) if case.family == "path" else model)
        return model, outputs(case, model)


def trial(case, seconds=60.0):
    """What became of one case."""
    before = pickle.dumps((case.X, case.y, case.weight))
    try:
        result, scores = attempt(case, seconds)
        require(pickle.dumps((case.X, case.y, case.weight)) == before, "inputs changed")
        if case.repeat:
            require(np.array_equal(attempt(case, seconds)[1], scores), "a second fit differs")
        with np.errstate(all="ignore"):
            if isinstance(result, Exception):
                return judge_refusal(case, result)
            try:
                return judge_model(case, result, scores)
            except svm.Unconfirmed as failure:
                return svm.judge_refusal(*failure.args)
    except Hang:
        return Outcome("hang", case.family)
    except Fault as fault:
        return Outcome("wrong", *str(fault).split(": ", 1))
    except Exception as error:
        return Outcome("crash", type(error).__name__, str(error))
