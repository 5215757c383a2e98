"""Random formulations against brute force: ``python tests/stress/composed_judge.py 0 2000``.

A false verdict is any of these:

- a solve or a check that passes a point that is infeasible, or whose objective is not the optimum;
- CERTIFIED OPTIMAL for one statement and not for the same one renamed and reordered;
- CERTIFIED OPTIMAL at a looser tolerance only;
- Infeasible or Unbounded for a problem that is not.

Each problem with an optimum is also solved natively and through its derived dual, half of the time
with side data. A crash or a hang fails too. A refusal does not, but is counted.
"""

import argparse
import multiprocessing
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from composed_cases import Composed, make_case, reference, restated
from composed_parts import SPARES
from scipy.sparse import issparse

import cvxclass as cc

CERTIFIED = "CERTIFIED OPTIMAL"
FAILURES = ("FALSE VERDICT", "CRASH", "HANG")
#: A hundred times the default tolerance, which leaves room for the reference's own error.
ALLOWED = 1e-5


class Outcome(NamedTuple):
    name: str
    kind: str
    detail: str = ""


class FalseVerdict(Exception):
    """Its arguments are the kind, and the numbers that show it."""


def is_refusal(error):
    """Whether the library itself chose to raise this."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    own = Path(last.filename).is_relative_to(Path(cc.__file__).parent)
    return isinstance(error, cc.CvxclassError) or (
        isinstance(error, ValueError) and own and last.line.startswith("raise")
    )


def attempt(call, *args, **kwargs):
    """The result, or the refusal."""
    try:
        return call(*args, **kwargs)
    except Exception as error:
        if is_refusal(error):
            return error
        raise


def require_optimal(what, case, point, optimum):
    if not (violation := case.violation(point)) <= ALLOWED:
        raise FalseVerdict(f"{what} passes an infeasible point", f"off by {violation:.3g}")
    if not (np.isnan(optimum) or near(case.cost(point), optimum)):
        numbers = f"{case.cost(point):.9g}, not {optimum:.9g}"
        raise FalseVerdict(f"{what} passes a point that is not optimal", numbers)


def near(first, second):
    return abs(first - second) <= ALLOWED * (1 + abs(first))


def solved(case, optimum, *, dual=False, sided=False, solver=None):
    """The solution's point and verdict, or None and the refusal. A false one raises."""
    form = Composed(case, sided).dual() if dual else Composed(case, sided)
    found = attempt(form.solve, case.X, case.y, side=case.y if sided else None, solver=solver)
    for claim, value in ((cc.Infeasible, np.inf), (cc.Unbounded, -np.inf)):
        if isinstance(found, claim) and optimum != value and not np.isnan(optimum):
            raise FalseVerdict(f"wrongly {claim.__name__}", f"the optimum is {optimum:.9g}")
    if isinstance(found, Exception):
        return None, found
    if not found.report.ok:
        raise FalseVerdict("solve returns an answer that fails", found.report.verdict)
    values = {
        role: found[case.name(role)] for role in [*case.domains] + ["spare"] * bool(case.spare)
    }
    point = {k: v.toarray() if issparse(v) else np.array(v) for k, v in values.items()}
    require_optimal("solve", case, point, optimum)
    if not near(-found.objective if case.maximises else found.objective, case.cost(point)):
        raise FalseVerdict("the objective is not the point's", f"{found.objective:.9g}")
    if not np.allclose(found.decision_function(case.X), case.X @ point["w"] + point["b"]):
        raise FalseVerdict("the classifier is not the point's", "")
    return point, found.report.verdict


def checked(case, point, optimum, tol=None):
    """The verdict on a point, or the refusal. A false one raises."""
    given = {case.name(role): value for role, value in point.items()}
    report = attempt(Composed(case).check, case.X, case.y, tol=tol, **given)
    if isinstance(report, Exception):
        return report
    if report.verdict == CERTIFIED or (report.ok and tol is None):
        require_optimal("check" if tol is None else "a loose check", case, point, optimum)
    return report.verdict


def perturbed(case, point, rng):
    """A point that is infeasible at the same objective, or is moved by 1e-10 to 1."""
    if case.spare and rng.random() < 0.7:
        return point | {"spare": np.array(SPARES[case.spare].outside, float)}
    size, moved = 10 ** rng.uniform(-10, 0) if rng.random() < 0.4 else 0.05, dict(point)
    for role in rng.permutation(list(case.domains))[: rng.integers(1, 3)]:
        moved[role] = point[role] + size * rng.normal(size=case.shape(role))
    return moved


def require_same(kind, first, second):
    if (first == CERTIFIED) != (second == CERTIFIED):
        raise FalseVerdict(kind, f"{str(first)[:200]}, then {str(second)[:200]}")


def judge(case, rng):
    optimum, best = reference(case)
    point, verdict = solved(case, optimum)
    other, order = restated(case, rng)
    if rng.random() < 0.4:
        require_same("restating changes solve's verdict", verdict, solved(other, optimum)[1])
    if point is not None and np.isfinite(optimum):
        routes = np.random.default_rng(rng.bit_generator.seed_seq.spawn(1)[0])
        for route in ({"dual": True}, {"solver": "native"}):
            solved(case, optimum, sided=routes.random() < 0.5, **route)

    # A problem without an optimum must pass no point at all.
    start = {role: np.zeros(case.shape(role)) for role in case.domains}
    start |= {"spare": np.array(SPARES[case.spare].inside, float)} if case.spare else {}
    moved = perturbed(case, point or best or start, rng)
    strict = checked(case, moved, optimum)
    if strict == CERTIFIED or rng.random() < 0.25:
        same = moved | ({"xi": moved["xi"][order]} if "xi" in moved else {})
        require_same("restating changes check's verdict", strict, checked(other, same, optimum))
    elif checked(case, moved, optimum, tol=rng.choice([1e-4, 0.3])) == CERTIFIED:
        require_same("a looser tol earns the words", strict, CERTIFIED)

    if np.isnan(optimum):
        return Outcome("undecided", "the reference failed")
    if point is not None:
        return Outcome("confirmed", verdict)
    if isinstance(verdict, cc.Infeasible | cc.Unbounded):
        return Outcome("confirmed", type(verdict).__name__)
    problem = "a problem with an optimum" if np.isfinite(optimum) else "a problem without one"
    return Outcome("refused", f"{type(verdict).__name__}, on {problem}", str(verdict)[:300])


def trial(case, seed=0):
    try:
        return judge(case, np.random.default_rng([seed, 1]))
    except FalseVerdict as verdict:
        return Outcome("FALSE VERDICT", *verdict.args)
    except Exception as error:
        return Outcome("CRASH", type(error).__name__, traceback.format_exc(limit=-3))


def outcomes(seeds, seconds):
    """Each seed's outcome, from a worker process, which can be stopped inside a solver."""
    seeds = iter(seeds)
    while True:
        with multiprocessing.Pool(1) as worker:
            for seed in seeds:
                try:
                    yield seed, worker.apply_async(trial, (make_case(seed), seed)).get(seconds)
                except multiprocessing.TimeoutError:
                    yield seed, Outcome("HANG", f"no answer in {seconds:g} seconds")
                    break
            else:
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed after the last")
    parser.add_argument("--refusals", action="store_true", help="describe refused cases too")
    parser.add_argument("--seconds", type=float, default=15, help="the time that counts as a hang")
    arguments, counts, started = parser.parse_args(), Counter(), time.monotonic()
    for seed, outcome in outcomes(range(arguments.first, arguments.stop), arguments.seconds):
        counts[outcome.name, outcome.kind] += 1
        if outcome.name in FAILURES or (arguments.refusals and outcome.name == "refused"):
            print(f"seed {seed}: {' | '.join(outcome)}\n    {make_case(seed)}", flush=True)
    print(f"\n{counts.total():,} cases in {time.monotonic() - started:.0f} seconds")
    for (name, kind), count in sorted(counts.items()):
        print(f"{count:7,}  {name}: {kind}")
    return any(name in FAILURES for name, _ in counts)


if __name__ == "__main__":
    sys.exit(main())
