"""Scores of a grid search, computed and laid out as ``GridSearchCV`` does."""

import warnings
from collections.abc import Sequence
from inspect import signature
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import check_scoring

from cvxclass.estimators.folds import GivenRows, Scored


class Scorer:
    """scikit-learn's ``scoring`` as a function that returns each metric by name.

    If ``weighted``, the metrics that accept sample weights are given them.
    """

    def __init__(self, model: Any, scoring: Any, weighted: bool) -> None:
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        self.several = isinstance(scoring, dict)
        named = scoring if self.several else {"score": "accuracy" if scoring is None else scoring}
        if not named:
            raise ValueError("scoring is empty. Name at least one metric.")
        self.metrics = {
            name: _accuracy if each == "accuracy" else check_scoring(model, each)
            for name, each in named.items()
        }
        self.weighted = {name for name in named if weighted and _takes_weights(self.metrics[name])}
        if weighted and len(self.weighted) < len(named):
            message = "A scorer takes no sample_weight, so its test rows all count alike."
            warnings.warn(message, UserWarning, stacklevel=3)

    def __call__(self, model: Any, rows: GivenRows) -> dict[str, float]:
        scores: dict[str, float] = {}
        for name, metric in self.metrics.items():
            weights = {"sample_weight": rows.weight} if name in self.weighted else {}
            score = metric(model, rows.X, rows.y, **weights)
            scores |= score if isinstance(score, dict) else {name: score}
        return scores


def _accuracy(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    # scikit-learn's own spends longer inspecting the labels than a warm fit takes.
    return float(np.average(model.predict(X) == y, weights=sample_weight))


def _takes_weights(scorer: Any) -> bool:
    return "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters


def tabulate(
    candidates: list[dict[str, Any]], scored: Sequence[Sequence[Scored]]
) -> dict[str, Any]:
    """``cv_results_``, from each candidate's result on each fold."""
    results: dict[str, Any] = {}

    def summarise(name: str, table: Any) -> None:
        results[f"mean_{name}"], results[f"std_{name}"] = np.mean(table, 1), np.std(table, 1)

    for name in ("fit_time", "score_time"):
        summarise(name, [[getattr(each, name) for each in line] for line in scored])
    for name in candidates[0]:
        values = [candidate[name] for candidate in candidates]
        kind = object if any(isinstance(value, str) for value in values) else None
        results[f"param_{name}"] = np.ma.masked_array(values, mask=False, dtype=kind)
    results["params"] = candidates
    for metric in scored[0][0].score:
        table = np.array([[each.score[metric] for each in line] for line in scored], float)
        results |= {f"split{k}_test_{metric}": column for k, column in enumerate(table.T)}
        summarise(f"test_{metric}", table)
        # A score that is not a number ranks last.
        means = np.nan_to_num(results[f"mean_test_{metric}"], nan=-np.inf)
        results[f"rank_test_{metric}"] = rankdata(-means, method="min").astype(np.int32)
    results["max_gap"] = np.array([max(each.gap for each in line) for line in scored])
    return results
