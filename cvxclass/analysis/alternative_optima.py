"""Whether two answers that differ are both optimal. The evidence is a formulation's ``check``."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.core.errors import CvxclassError
from cvxclass.engine.check import check
from cvxclass.engine.classifiers import NamedValues, parts_of
from cvxclass.engine.formulated import is_built_in_svm, primal_of
from cvxclass.engine.solution import Solution
from cvxclass.engine.statement import Statement
from cvxclass.formulations.base import Formulation
from cvxclass.kernels.functions import Hyperplane
from cvxclass.solvers.options import Options

#: Whether two decision functions are the same one.
Same = Callable[[Any, Any], bool]


def functions_are_optimal(both: tuple[Solution, Solution], same: Same, tol: float) -> bool:
    """Whether one of the problems certifies both decision functions, and neither rejects one."""
    verdicts = [[_optimal(host, guest, same, tol) for guest in both] for host in both]
    return [True, True] in verdicts and not any(False in pair for pair in verdicts)


def multipliers_are_optimal(both: tuple[Solution, Solution], tol: float) -> bool:
    """Whether every problem that can judge the other's multipliers accepts them."""
    # Of one problem, each side's own certificate has shown that already.
    with suppress(ValueError):  # Parameters that are arrays may not compare.
        if _primal(both[0]) == _primal(both[1]) and all(s.report.ok and s.tol <= tol for s in both):
            return True
    verdicts = []
    for host, guest in (both, both[::-1]):
        if host.data is None:
            continue
        # Multipliers are judged beside the host's own classifier, where it takes one.
        own = {name: host[name] for name in ("w", "b") if name in host.values}
        for given in (own, {}):
            verdict = _passes(_primal(host), host.data, given | {"alpha": guest["alpha"]}, tol)
            if verdict is not None:
                verdicts.append(verdict)
                break
    return bool(verdicts) and all(verdicts)


def _primal(solution: Solution) -> Formulation:
    """The problem that judges for a solution: its own, or the one that it is the known dual of."""
    form: Any = solution.formulation
    return primal_of(form) or (form.primal() if is_built_in_svm(form) else form)


def _passes(form: Formulation, data: Data, given: dict[str, Any], tol: float) -> bool | None:
    """The verdict on a point, or None if the problem takes no such point."""
    try:
        return check(form, data, given, Options(tol=tol)).ok
    except (ValueError, CvxclassError):
        return None


def _optimal(host: Solution, guest: Solution, same: Same, tol: float) -> bool | None:
    """Whether the guest's function is optimal for the host's problem, or None if it cannot say.

    Names prove nothing: a point counts only if the host's ``classifier`` makes that function of it.
    """
    if (data := host.data) is None:
        return None
    form = _primal(host)
    for point, per_row in _points(form, data, guest):
        values = dict(point)
        if point.keys() == {"c", "b"} and "w" in host.values and "c" in per_row:
            values["w"] = data.X.T @ point["c"]
        try:
            function = form.classifier(data, NamedValues({**host.values, **values}, values))
        except (ValueError, KeyError):
            continue
        given = {k: data.spread(v) if k in per_row else v for k, v in point.items()}
        if same(function, guest.function) and (ok := _passes(form, data, given, tol)) is not None:
            return ok
    return None


def _points(
    form: Formulation, data: Data, guest: Solution
) -> Iterator[tuple[Mapping[str, Any], frozenset[str]]]:
    """Points that may stand for the guest's function, each with its names that go by row."""
    function = guest.function
    if isinstance(function, Hyperplane) and function.lift is None:
        if data.linear:
            yield {"w": function.w, "b": function.b}, frozenset()
    elif isinstance(function, Hyperplane):
        if function.lift == data.kernel:
            c = np.linalg.lstsq(dense(data.X).T, function.w, rcond=None)[0]
            yield {"c": c, "b": function.b}, frozenset("c")
    elif guest.data is not None and "c" in (parts := parts_of(function, guest.data)):
        yield parts, frozenset("c")
    try:
        names = Statement(form, data).explicit.program.variables.keys()
    except CvxclassError:
        return
    if names <= guest.values.keys():
        yield {name: guest.values[name] for name in names}, guest.per_row
