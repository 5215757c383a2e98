"""How accurate a point is that has nothing else wrong with it."""

import math

import numpy as np

from cvxclass.engine.diagnosis.trial import LOOSE, ByName, Trial
from cvxclass.verify.render import outward

#: How far from the optimum, relative to its size, a point may be and still have right decimals.
NEAR = 2e-2
#: The same for a point that was rounded to those decimals, so that it claims no more.
NEAR_IF_ROUNDED = 0.2


def decimals(trial: Trial, values: ByName) -> tuple[int, float] | None:
    """The decimals to which every entry agrees with a certified optimum, and the largest error."""
    if not (pairs := trial.paired_with_optimum(values)):
        return None
    error = max(float(np.abs(own - best).max()) for own, best in pairs.values())
    if not 1e-12 < error < 1:
        return None
    places = math.floor(1e-6 - math.log10(2 * error))
    inexact = {name: own for name, (own, best) in pairs.items() if not np.allclose(own, best)}
    written = [k for k in range(1, places + 1) if inexact and is_rounded(inexact, k)]
    near = trial.relative_difference(values) <= (NEAR_IF_ROUNDED if written else NEAR)
    return (min(written, default=places), error) if near and places >= 1 else None


def is_rounded(values: ByName, places: int) -> bool:
    return all(np.allclose(v, v.round(places), rtol=1e-15, atol=0) for v in values.values())


def accuracy(trial: Trial, values: ByName) -> str | None:
    """Words for a point that is only imprecise."""
    found = decimals(trial, values)
    if found is None and trial.standard and trial.error(values) > LOOSE:
        return None
    tol = trial.least_tol(values)
    passes = f" It passes at tol={tol:g}." if tol and tol <= 10 * LOOSE else ""
    if found is None:
        near = passes and (trial.standard or (tol or 1) <= LOOSE)
        return f"The answer is nearly optimal.{passes}" if near else None
    return (
        f"The answer is right to {count_of(found[0])}: no entry is further than "
        f"{outward(found[1])} from a certified optimum.{passes}"
    )


def count_of(places: int) -> str:
    return f"{places} decimal" + "s" * (places != 1)
