"""The search for the simplest mistake whose repair is verified.

A guess is a repaired point and the problem that it should then solve. It is believed only if the
point solves that problem, and far more accurately than it solved the one asked for.
"""

from collections.abc import Iterator, Mapping
from itertools import tee
from typing import Any

import numpy as np

from cvxclass.core import threads
from cvxclass.core.arrays import dense
from cvxclass.engine.diagnosis.accuracy import accuracy, count_of, decimals, is_rounded
from cvxclass.engine.diagnosis.other_cost import other_costs
from cvxclass.engine.diagnosis.other_problems import other_problems, other_settings
from cvxclass.engine.diagnosis.repairs import factors, recomputed, signs, usual_factors
from cvxclass.engine.diagnosis.trial import LOOSE, ByName, Repair, Trial

#: The most rows on which other problems are solved: for a standard form, and for any other.
MAX_ROWS, MAX_STATED_ROWS = 2_000, 300
#: Any other is not diagnosed past ``MAX_ROWS`` or this size of X, since each check costs a solve.
MAX_ENTRIES = 200_000
#: A guess must divide the error of the point as given, or of a simpler guess, by this much.
DECISIVE = 10
#: An error this small ends the search, and lets one number beyond those fitted confirm a guess.
EXACT = 1e-6


def copied(own: Trial, given: Mapping[str, Any]) -> ByName:
    """The values that ``check`` accepted, safe from later changes to the caller's arrays."""
    values = {name: np.array(dense(value), float, ndmin=1) for name, value in given.items()}
    return {name: value.ravel() for name, value in values.items()} if own.standard else values


def diagnose(own: Trial, given: ByName) -> str | None:
    """Sentences that name what is wrong with a point that fails, or None."""
    data = own.data
    if not own.standard and (data.n > MAX_ROWS or (data.linear and data.n * data.d > MAX_ENTRIES)):
        return None
    with threads.cores(), np.errstate(all="ignore"):
        imprecise, error = accuracy(own, given), own.error(given)
        rounded = is_rounded(given, 6)
        if imprecise and (error <= LOOSE or rounded):
            return imprecise
        best, bar = None, error / DECISIVE
        for repair in _guesses(own, given, by_part=not imprecise):
            trial = repair.trial
            if not repair.words or not (error := trial.error(repair.values)) < bar:
                continue
            if not (error < LOOSE or (rounded and _has_decimals(own, given, repair))):
                continue
            # A fitted number explains one given number, so others must be left to test it.
            spare = _degrees_of_freedom(trial, repair.values) - repair.fitted
            # Short decimals agree exactly by chance, as 0.27 : 0.09 does with 6/11 : 2/11.
            if repair.fitted and spare < (1 if error <= EXACT and not rounded else 2):
                continue
            if (evidence := _evidence(trial, repair.values)) is not None:
                lead = "The answer" if repair.values is given else "Once repaired, the answer"
                last = f"{lead} {evidence}{'' if trial is own else ' for that problem'}."
                best, bar = " ".join((*repair.words, last)), error / DECISIVE
                if error <= EXACT or (trial is own and not repair.fitted):
                    break
        return best or imprecise


def _has_decimals(own: Trial, given: ByName, repair: Repair) -> bool:
    """Whether a repair that fits and drops nothing gives the optimum to some decimals."""
    whole = not repair.fitted and repair.values.keys() == given.keys()
    return whole and repair.trial is own and decimals(own, repair.values) is not None


def _degrees_of_freedom(trial: Trial, values: ByName) -> int:
    """How many given numbers could refute a guess. ξ follows from f, and b may be free to vary."""
    low, high = getattr(trial.optimum and trial.optimum.report, "b_interval", None) or (0, 0)
    return sum(v.size for k, v in values.items() if k != "xi" and (k != "b" or low == high))


def _guesses(own: Trial, given: ByName, by_part: bool) -> Iterator[Repair]:
    """Those with one mistake come first. ``by_part`` allows one part to be blamed alone."""
    starts, names = list(signs(own, given)), usual_factors(own)
    yield from starts
    for start in starts:
        others, again = tee(_other_problems(start))
        yield from others
        yield from (scaled := list(factors(start, names)))
        if not own.standard:
            return
        for first in (start, *scaled) if by_part else scaled:
            yield from recomputed(first)
        for other in again:
            yield from recomputed(other)
            if "alpha" in given and other.trial.data is own.data:
                # Multiplying an objective by a constant multiplies its multipliers too.
                yield from (r for r in factors(other, names) if _only_alpha(other, r))


def _only_alpha(before: Repair, after: Repair) -> bool:
    return all(after.values[k] is v for k, v in before.values.items() if k != "alpha")


def _other_problems(start: Repair) -> Iterator[Repair]:
    n = start.trial.data.n
    if start.trial.standard:
        yield from other_costs(start, solvable=n <= MAX_ROWS)
        yield from other_problems(start, solvable=n <= MAX_ROWS)
    elif n <= MAX_STATED_ROWS:
        yield from other_settings(start)


def _evidence(trial: Trial, values: ByName) -> str | None:
    """What the certificate says of the repaired point."""
    tol, converted = trial.least_tol(values), trial.convert(values)
    assert converted is not None
    if tol == 0:
        return "is certified optimal"
    if (tol is None or tol > LOOSE) and (found := decimals(trial, converted)) is not None:
        return f"is right to {count_of(found[0])}"
    return None if tol is None else f"passes at tol={tol:g}"
