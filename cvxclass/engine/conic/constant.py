"""A stated problem whose optimum is w = 0, which a solver leaves as rounding error.

No name says which values make up w, so the formulation's own ``classifier`` is asked. Either w is
among the values, and a pair with exact zeros is proposed to the certificate; or it is a sum of
them, such as Σ α y x, and is zero when it cancels to their rounding error.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.core.data import Data
from cvxclass.engine.conic.completion import completed, multipliers_without
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.model.conic import Compiled, Conic, Pair
from cvxclass.solvers.conic.polish import zero_optima
from cvxclass.verify.constant import constant_like, is_constant, with_exact_ties

#: Entries below these shares of their natural size are tried as zeros.
ZERO_THRESHOLDS = (1e-6, 1e-9, 1e-12)
#: The relative step of the finite differences that measure the terms of a sum.
STEP = 1e-9

FunctionOfValues = Callable[[Mapping[str, Any]], Any]


def with_exact_zeros(conic: Conic, pair: Pair, zero_objective: bool) -> Iterator[Pair]:
    """The pair with its smallest entries set to zero, the highest threshold first."""
    if zero_objective:
        yield from zero_optima(conic, pair)
    sizes, last = (conic.scales(pair.x), conic.dual_scales(pair)), None
    for threshold in ZERO_THRESHOLDS:
        x, z = (
            np.where(np.abs(v) > threshold * size, v, 0)
            for v, size in zip(pair, sizes, strict=True)
        )
        if (count := np.count_nonzero(x) + np.count_nonzero(z)) != last:
            yield Pair(x, z)
        last = count


def without_intercept(
    compiled: Compiled, pair: Pair, classifier: FunctionOfValues
) -> Iterator[Pair]:
    """For a constant classifier, the best pairs in which the value that gives it its b is zero.

    Every optimal x goes with every optimal z, so only the side that holds that value changes.
    """
    values = compiled.values(pair)
    if not np.any(b := classifier(values).b):
        return
    zeros = {name: value for name, value in values.items() if not value.any()}
    for name in (name for name, value in values.items() if value.size == np.size(b)):
        fixed = zeros | {name: 0 * values[name]}
        if not gives_constant(classifier, values | fixed) or np.any(classifier(values | fixed).b):
            continue
        if name in compiled.columns:
            variables = {k: v for k, v in fixed.items() if k in compiled.columns}
            if (found := completed(compiled, variables)) is not None:
                yield Pair(found.x, pair.z)
        elif (z := multipliers_without(compiled.conic, compiled.covered(fixed)[1])) is not None:
            yield compiled.overwritten(Pair(pair.x, z), fixed)


def without_cancellation(
    classifier: FunctionOfValues, values: Mapping[str, Any], data: Data, share: float = 0.0
) -> Any:
    """The classifier of these values. If its w cancels to rounding, w = 0, and likewise b.

    ``share`` of the terms is allowed in place of rounding, where w = 0 is known to be optimal.
    """
    function = classifier(values)
    if not isinstance(function, Hyperplane | Expansion):
        return function
    w, b = _parts(function, data)
    w_terms, b_terms = np.zeros_like(w), np.zeros_like(b)
    for frequency in np.sqrt([2, 3, 5]):
        # Each entry moves by another share of itself, so the terms' changes do not cancel.
        moved = {
            name: value * (1 - STEP * _equidistributed(np.shape(value), frequency))
            for name, value in values.items()
        }
        try:
            with np.errstate(all="ignore"):
                other_w, other_b = _parts(classifier(moved), data)
                w_terms = np.maximum(w_terms, np.abs(other_w - w) / STEP)
                b_terms = np.maximum(b_terms, np.abs(other_b - b) / STEP)
        except Exception:  # A user's classifier need not exist away from the solution.
            return function
        if not np.abs(w).max() <= 1e-6 * w_terms.max():
            return function
    # A finite difference gives the terms' root sum of squares, up to √n less than their sum.
    rounding = max(share, 64 * EPS * np.sqrt(data.n))
    if isinstance(function, Expansion):
        w_terms = w_terms.max(axis=0)
    if not np.all(np.abs(w) <= rounding * w_terms):
        return function
    b = np.where(np.abs(b) <= rounding * b_terms, 0.0, b)
    return constant_like(function, with_exact_ties(b) if b.ndim else float(b))


def gives_constant(function_of: FunctionOfValues, values: Mapping[str, Any]) -> bool:
    """Whether values that are only proposed have a constant classifier."""
    try:
        with np.errstate(all="ignore"):
            return is_constant(function_of(values))
    except Exception:  # As above: it may divide by a value that is now zero.
        return False


def _parts(function: Hyperplane | Expansion, data: Data) -> tuple[Floats, Floats]:
    """w and b. With a kernel, w is given by its inner products with the rows."""
    if isinstance(function, Hyperplane):
        return function.w, np.asarray(function.offset, dtype=float)
    scores = dataclasses.replace(function, b=0.0)(data.samples.inputs[data.rows])
    # A kernel that was centred leaves part of b in the sum.
    level = 0.0 if getattr(data.space, "centred_on", None) is None else scores.mean(axis=0)
    return scores - level, np.asarray(function.b + level, dtype=float)


def _equidistributed(shape: tuple[int, ...], frequency: float) -> Floats:
    """The fractional parts of k² times an irrational number, which Weyl showed fill [0, 1)."""
    k = np.arange(1.0, np.prod(shape) + 1)
    return np.modf(k * np.modf(k * frequency)[0])[0].reshape(shape)
