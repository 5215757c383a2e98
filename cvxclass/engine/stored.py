"""A solution that came from a file: nothing in it is believed until it is checked on the data."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.engine.answer import Answer
from cvxclass.engine.formulated import is_built_in_form
from cvxclass.kernels.functions import Expansion, Hyperplane
from cvxclass.kernels.supplied import Precomputed
from cvxclass.verify.report import Condition, KKTReport

#: How far a stored number may be from the one computed again, relative to its size.
AGREEMENT = 1e-7
#: Values in units of the margin, whose size counts as at least 1.
IN_MARGINS = ("b", "xi", "surplus")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SavedReport(KKTReport):
    """What a file says of its solution. It is a claim and no certificate, so ``ok`` is False."""

    claimed_ok: bool
    norm: float | None = None
    b_interval: tuple[float, float] | None = None

    @property
    def ok(self) -> bool:
        return False

    @property
    def verdict(self) -> str:
        return f"NOT CHECKED, SAVED AS {'CERTIFIED' if self.claimed_ok else 'NOT CERTIFIED'}"


def verified(solution: Answer, rebuilt: Answer) -> KKTReport:
    """The rebuilt answer's report, with conditions that tie it to the parts that were stored."""
    form, data = solution.formulation, solution.training_data()
    rows = Condition("rows", "no row of its classes is left out", float(not _is_complete(data)), 0)
    report, function, objective = rebuilt.report, rebuilt.function, rebuilt.objective
    # Beside w, the c of the RKHS form is any one of many.
    rkhs = is_built_in_form(form) and hasattr(form, "lam")
    loose = "c" if rkhs and isinstance(function, Hyperplane) else None
    errors = {
        name: _relative_error(solution.values.get(name, np.nan), value, name in IN_MARGINS)
        for name, value in rebuilt.values.items()
        if name != loose
    } | {"objective": _relative_error(solution.objective, objective)}
    worst = max(errors, key=errors.__getitem__)
    place = worst if errors[worst] else None
    # A solver's raw slacks need agree with the function only as well as the conditions hold.
    allowed = max(AGREEMENT, 10 * solution.tol)
    same_values = Condition("values", "stored as certified", errors[worst], allowed, place)
    differ = _function_error(solution, function)
    same_function = Condition("function", "predicts as certified", differ, AGREEMENT)
    checks, notes = (*report.checks, rows, same_values, same_function), report.notes
    if solution.provenance.standardization is not None:
        notes += (
            "The problem is on features scaled as the file records. Only an audit that is given "
            "the raw rows checks that record.",
        )
    return dataclasses.replace(report, checks=checks, notes=notes)


def _is_complete(data: Data) -> bool:
    """Whether these are all the rows, or all those of a pair, or one class against the rest."""
    whole = Data.of(data.samples, multiclass=True)
    names, own = whole.classes.tolist(), data.classes.tolist()
    if own == names:
        expected = whole
    elif data.classes.dtype == bool:
        chosen = data.samples.classes[data.samples.labels[data.rows[data.labels.argmax()]]]
        expected = whole.against_rest(names.index(chosen) if chosen in names else 0)
    elif len(own) == 2 and all(label in names for label in own):
        expected = whole.pair(*sorted(map(names.index, own)))
    else:
        raise ValueError(
            f"This is not the data that the solution was trained on: its classes are {own[:10]}, "
            f"but y has {names[:10]}. Pass the same labels."
        )
    same = np.array_equal(expected.rows, data.rows) and np.array_equal(expected.labels, data.labels)
    return same and expected.classes.tolist() == own


def _relative_error(stored: Any, true: Any, in_margins: bool = False) -> float:
    if stored is true:
        return 0.0
    if np.shape(stored) != np.shape(true):
        return np.inf
    with np.errstate(all="ignore"):
        size = max(float(np.abs(true).max()), 1.0 if in_margins else 1e-300)
        return float(np.nan_to_num(np.abs(stored - true).max() / size, nan=np.inf, posinf=np.inf))


def _function_error(solution: Answer, certified: Any) -> float:
    """The relative difference between the stored function and the certified one.

    Agreement on the training rows is not enough, since a function can hide a part that vanishes
    there. Such a part shows in w, or at the stored function's own support vectors.
    """
    stored: Any = solution.function
    inputs = solution.training_data().samples.inputs
    if isinstance(stored, Hyperplane) != isinstance(certified, Hyperplane):
        return np.inf
    found, probes = [], [inputs]
    if isinstance(stored, Hyperplane):
        found.append(_relative_error(stored.w, certified.w))
    elif isinstance(stored, Expansion) and not isinstance(stored.anchors.kernel, Precomputed):
        if _same_expansion(stored, certified):
            return 0.0
        vectors, origin = stored.support.values, stored.anchors.origin
        probes += [vectors if origin is None else dense(vectors) + origin] * bool(len(stored.c))
    return max([*found, *(_relative_error(stored(X), certified(X), True) for X in probes)])


def _same_expansion(first: Expansion, second: Any) -> bool:
    """Whether the two are the same term by term, which spares their kernel values."""
    if not (isinstance(second, Expansion) and first.anchors.kernel == second.anchors.kernel):
        return False
    parts = [(f.c, f.b, f.anchors.origin) for f in (first, second)]
    if not all(map(np.array_equal, *parts)) or first.support.values.dtype == object:
        return False
    ours, theirs = first.support.values, second.support.values
    return ours.shape == theirs.shape and not (ours != theirs).sum()
