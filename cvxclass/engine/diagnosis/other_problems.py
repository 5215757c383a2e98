"""The problems that are solved by mistake in place of the one asked for.

Penalising b is the same as having no b and a feature that is 1 on every row, or the kernel K + 1.
The squared hinge is the hard margin with one more feature per row, of size 1/√(2C) on that row.
"""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data, Samples
from cvxclass.engine.diagnosis.trial import LOOSE, ByName, Repair, Trial, without_zero
from cvxclass.kernels.standard import Linear
from cvxclass.kernels.supplied import Precomputed

PENALISED = "b was penalised, by ½(‖w‖² + b²)"


def other_problems(start: Repair, solvable: bool) -> Iterator[Repair]:
    """The standard problem without b, with b penalised, and with the hinge squared."""
    form, data = start.trial.form, start.trial.data
    # A kernel that is definite only where Σ α y = 0 states no problem without a free b.
    if form.fit_intercept and getattr(data.samples.space, "centred_on", None) is None:
        other = dataclasses.replace(form, fit_intercept=False), data.with_free_intercept(False)
        yield start.then(
            "This is the optimum with b = 0: the equality Σ α y = 0 was left out of the dual, or b "
            "out of the primal.",
            Trial(*other, convert=partial(without_zero, "b"), solvable=solvable),
        )
        if solvable:
            sentence = f"{PENALISED}, as by LinearSVC or by a column of ones in X. Here b is free."
            yield start.then(sentence, _penalised(form, data))
    if solvable and form.hinge and "w" in start.values and np.inf > form.cost(data.weight.sum()):
        squared = "The hinge loss was squared"
        yield start.then(f"{squared}: the loss is C Σ ξ², not C Σ ξ.", _squared(form, data, False))
        if form.fit_intercept:
            sentence = f"{squared} and {PENALISED}, as by LinearSVC with its defaults."
            yield start.then(sentence, _squared(form, data, True))


def _on(form: Any, data: Data, inputs: Any, kernel: Any, **changes: Any) -> tuple[Any, Data]:
    """The form on other inputs, a row for each of the data's."""
    form = dataclasses.replace(form, kernel=kernel, **changes)
    return form, Data.of(Samples.read(inputs, data.y, data.weight, kernel, form.fit_intercept))


def _with_ones(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    return sp.hstack([X, ones], "csr") if sp.issparse(X) else np.hstack([X, ones])


def _penalised(form: Any, data: Data) -> Trial:
    def convert(given: ByName) -> ByName | None:
        values = {k: v if k in ("w", "b") else v[data.rows] for k, v in given.items()}
        b = values.pop("b", None)
        if "c" in values and data.linear:
            values["w"] = data.X.T @ values.pop("c")
        if "w" in values:
            return None if b is None else values | {"w": np.r_[values["w"], b]}
        c = values["c"] if "c" in values else data.y * values["alpha"]
        return values if b is None or abs(b[0] - c.sum()) <= 10 * LOOSE else None

    if data.linear:
        other = _on(form, data, _with_ones(data.X), Linear(), fit_intercept=False)
    else:
        K = data.with_free_intercept(False).K
        other = _on(form, data, K + 1, Precomputed(), fit_intercept=False)
    return Trial(*other, convert=convert)


def _squared(form: Any, data: Data, penalised: bool) -> Trial:
    n = float(data.weight.sum())
    root = np.sqrt(2 * form.cost(n) * data.weight)

    def convert(given: ByName) -> ByName | None:
        if form.fit_intercept and "b" not in given:
            return None
        w, b = given["w"], given.get("b", np.zeros(1))
        xi = np.maximum(1 - data.y * dense(data.X @ w + b), 0)
        values = {"alpha": given["alpha"][data.rows]} if "alpha" in given else {}
        if penalised:
            return values | {"w": np.r_[w, b, root * data.y * xi]}
        return values | {"w": np.r_[w, root * data.y * xi], "b": b}

    X = sp.hstack([sp.csr_array(_with_ones(data.X) if penalised else data.X), sp.diags(1 / root)])
    free = bool(form.fit_intercept) and not penalised
    other = _on(form.dual(n), data, X.tocsr(), Linear(), C=np.inf, fit_intercept=free)
    return Trial(*other, convert=convert)


def other_settings(start: Repair) -> Iterator[Repair]:
    """Any other formulation, with its C or lam off by the 2 or the N."""
    own, n = start.trial, float(start.trial.data.weight.sum())
    for name, value in own.form.get_params(deep=False).items():
        if name in ("C", "lam") and isinstance(value, int | float) and 0 < value < np.inf:
            for factor, words in ((2, "the 2"), (n, f"N = {n:g}")):
                for other in (value / factor, value * factor):
                    form = dataclasses.replace(own.form, **{name: other})
                    lead = f"This is the optimum for {name} = {other:.6g}, not {value:.6g}"
                    trial = Trial(form, own.data, own.judge)
                    yield start.then(f"{lead}: the factor is {words}.", trial)
