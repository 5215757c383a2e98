"""The cases of ``cc.SVCCV``: its folds are compared with SVCs that are fitted and judged alone."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import stress_svm as svm
from stress_judge import LONG, Fault, Outcome, require, require_same_values, require_within

import cvxclass as cc

#: How many of a search's fits are made again.
SAMPLED = 3


class Recorder:
    """A scorer that keeps what it is shown. The score is the record's number."""

    def __init__(self):
        self.records = []

    def __call__(self, model, X, y, sample_weight=None):
        self.records.append((model.decision_function(X), model.predict(X)))
        return len(self.records) - 1


def folds_of(case):
    return [(train, test) for train, test in case.plan["folds"] if case.weights[test].any()]


def fit(case):
    plan, spec, kernel = case.plan, case.kernel, {"kernel": svm.kernel_of(case)}
    if "gammas" in plan:
        kernel = {"kernel": spec["name"].replace("tanh", "sigmoid"), "gammas": plan["gammas"]}
        kernel |= {"coef0": spec["coef0"], "degree": spec.get("degree", 3)}
    scoring = {"scoring": {"score": "accuracy", "record": Recorder()}, "refit": "score"}
    settings = kernel | scoring | case.options | {"fit_intercept": case.fit_intercept}
    search, data = cc.SVCCV(plan["Cs"], cv=plan["folds"], **settings), (case.X, case.y, case.weight)
    if len(folds_of(case)) < len(plan["folds"]):
        with suppress(ValueError):
            search.fit(*data)
            raise Fault("a score for test rows without weight: ")
    return search.set_params(cv=folds_of(case)).fit(*data)


def outputs(case, search):
    shown = [values.ravel() for values, _ in search.scoring["record"].records]
    return np.concatenate([svm.outputs(case, search).ravel(), *shown])


def candidates(case):
    gammas = [{"gamma": gamma} for gamma in case.plan.get("gammas", [])] or [{}]
    return [{"C": C} | gamma for C, gamma in product(case.plan["Cs"], gammas)]


def part_of(case, candidate, rows):
    """The SVC of one candidate on some rows."""
    part = svm.on_rows(case, rows, family="SVC", C=candidate["C"])
    if (gamma := candidate.get("gamma")) == "scale":
        X, share = part.values.astype(LONG), part.weights / part.weights.sum(dtype=LONG)
        X -= X[share.argmax(), 0]
        variance = (share @ (X - (share @ X).mean()) ** 2).sum()
        gamma = float(1 / variance) if variance else 1.0
    return replace(part, kernel=case.kernel | {"gamma": gamma}) if gamma else part


def judge_answer(case, search, _):
    results, folds, grid = search.cv_results_, folds_of(case), candidates(case)
    require(results["params"] == grid, "candidates")
    scores, shown = np.empty((len(grid), len(folds))), {}
    for c, f in np.ndindex(scores.shape):
        shown[c, f] = search.scoring["record"].records[int(results[f"split{f}_test_record"][c])]
        test = folds[f][1]
        scores[c, f] = np.average(shown[c, f][1] == case.y[test], weights=case.weights[test])
    require_within(np.abs(results["mean_test_score"] - scores.mean(axis=1)), 1e-14, "mean score")
    best = search.best_index_
    require_within(scores.mean(axis=1) - scores[best].mean(), 1e-14, "best candidate")
    refit, model = part_of(case, grid[best], np.arange(len(case.y))), search.best_estimator_
    if grid[best].get("gamma") == "scale":
        used = model.solutions_[0].formulation.kernel.gamma
        require_within(abs(used / refit.kernel["gamma"] - 1), 1e-9, "gamma")
        refit.kernel["gamma"] = used
    svm.judge_answer(refit, model, svm.outputs(case, search))
    for c, f in np.random.default_rng(case.seed).permutation(list(shown))[:SAMPLED]:
        judge_fold(case, grid[c], *folds[f], *shown[c, f])
    return Outcome("certified", f"SVCCV, {case.kernel['name']}")


def judge_fold(case, candidate, train, test, values, predicted):
    model = svm.confirmed(part := part_of(case, candidate, train))
    model.set_params(decision_function_shape="ovr")
    X = case.X[np.ix_(test, train)] if case.kernel["name"] == "precomputed" else case.X[test]
    floor = svm.spread_of_answers(part, model)
    if candidate.get("gamma") == "scale" and tied(model, X, floor):
        return  # The last bit of gamma can break a tie either way.
    require(np.array_equal(predicted, model.predict(X)), "a fold's predictions")
    require_same_values(values, model.decision_function(X), floor, "a fold's decision values")


def tied(model, X, floor):
    values = np.array([solution.decision_function(X) for solution in model.solutions_])
    scores = np.sort(model.decision_function(X).reshape(X.shape[0], -1))
    return min(np.abs(values).min(), np.diff(scores).min(initial=1)) <= 1e-12 + floor


def judge_refusal(case, error):
    grid = sorted(candidates(case), key=lambda candidate: -candidate["C"])
    sets = [*(train for train, _ in folds_of(case)), np.arange(len(case.y))]
    return svm.judge_shared_refusal((part_of(case, *each) for each in product(grid, sets)), error)
