"""What a certificate may need besides an answer: missing values, a witness, or a ray."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats
from cvxclass.solvers import cvxpy_route
from cvxclass.solvers.conic import precise
from cvxclass.solvers.conic.finish import balanced, finish, homogeneous
from cvxclass.solvers.conic.run import Outcome, Units, run
from cvxclass.solvers.conic.saddle import scaled, solve_saddle
from cvxclass.solvers.options import Budget, Options
from cvxclass.verify.conic_form import Compiled, Conic, Pair
from cvxclass.verify.rays import proves_infeasible, proves_unbounded

#: Entries of a ray below these shares of the largest are tried as zeros.
NEGLIGIBLE = (0.0, 1e-10, 1e-7, 1e-4)


def attempts(
    conic: Conic, solver: str, settings: dict[str, Any], budget: Budget
) -> Iterator[Outcome]:
    """The solver's answer as the problem stands, then in units learnt from its last answer."""
    outcome = run(conic, solver, settings, budget)
    yield outcome
    trusting = cvxpy_route.ASSUME_FEASIBLE.get(solver, {})
    for attempt in range(5 if solver == "CLARABEL" else 2):
        if outcome.claim == "point" and attempt != 2:
            units = Units.near(conic, outcome.pair.x, conic.objective_terms(outcome.pair.x))
        else:
            units = Units.near(conic, np.zeros(len(conic.q)))
        outcome = run(conic, solver, (trusting if attempt else {}) | settings, budget, units)
        yield outcome


def zero_optima(conic: Conic, pair: Pair) -> Iterator[Pair]:
    """Pairs in which the objective's terms all vanish, which a solver only approaches."""
    rows, costless = dataclasses.replace(conic, P=0 * conic.P), conic.P.diagonal() == 0
    x, z = (np.where(np.abs(v) > 1e-9 * np.abs(v).max(initial=0), v, 0) for v in pair)
    z = balanced(rows, Pair(0 * x, np.where(conic.cones.shared(np.abs(conic.b)) > 0, 0, z)))
    if (outside := conic.cones.violation(z, dual=True) > 0).any():
        z = balanced(rows, Pair(0 * x, np.where(outside, 0, z)))
    x = np.where(costless & (conic.q == 0), x, 0)
    x = x if conic.cones.polyhedral else finish(conic, Pair(x, pair.z)).x
    yield from (Pair(0 * x, z), Pair(x, z), Pair(x, 0 * z))
    if conic.cones.polyhedral:
        yield Pair(_on_equalities(conic, np.where(costless & (conic.q == 0), pair.x, 0)), 0 * z)


def _on_equalities(conic: Conic, x: Floats) -> Floats:
    """x after the least relative change that satisfies the equalities, which keeps its signs."""
    rows = slice(conic.cones.zero)
    for _ in range(4):
        size = np.maximum(conic.row_terms(x)[rows], 1e-300)
        B, shortfall = (
            scaled(conic.by_rows[rows], 1 / size, x),
            (conic.b - conic.A @ x)[rows] / size,
        )
        factor = 1 + solve_saddle(sp.eye_array(len(x)), B, np.zeros(len(x)), shortfall)[0]
        x = np.where(factor > 1e-3, x * factor, 0)
    return x


def _quietly(conic: Conic) -> Outcome:
    return run(conic, "CLARABEL", {}, Budget(Options()))


def infeasibility_proof(conic: Conic, z: Floats) -> Floats | None:
    """A checked combination of the rows that is a contradiction, if z is close to one."""
    rows = homogeneous(conic)
    weight = conic.cones.shared(np.abs(z) * np.sqrt(conic.squares[0]))
    for share in NEGLIGIBLE:
        kept = np.where(weight > share * weight.max(initial=0), z, 0)
        if proves_infeasible(conic, ray := balanced(rows, Pair(rows.q, kept))):
            return ray / -(conic.b @ ray)
    return None


def unboundedness_proof(conic: Conic, x: Floats) -> tuple[Floats, Floats] | None:
    """A checked feasible point and direction of endless descent, if x is close to such a one."""
    start, weight = _quietly(homogeneous(conic)).pair.x, np.abs(x) * np.sqrt(conic.squares[1])
    start = np.where(np.abs(start) > 1e-12 * conic.reach(start), start, 0)
    for share in NEGLIGIBLE:
        ray = np.where(weight > share * weight.max(), x, 0)
        # The rows that the direction barely moves, and the squares, must not move at all.
        size = conic.magnitudes @ np.abs(ray)
        still = (-(conic.A @ ray) <= share * size) | (np.arange(len(size)) < conic.cones.zero)
        still[conic.cones.linear :] = False
        B = sp.vstack([sp.csr_array(conic.A)[still], conic.P]) @ sp.diags_array(ray)
        B = sp.diags_array(1 / np.maximum(abs(B).sum(axis=1), 1e-300)) @ B
        ray *= 1 + solve_saddle(sp.eye_array(len(x)), B, np.zeros(len(x)), -B.sum(axis=1))[0]
        if proves_unbounded(conic, start, ray):
            return start, ray / -(conic.q @ ray)
    return None


def completed(compiled: Compiled, given: Mapping[str, Any]) -> Pair | None:
    """The best point that agrees with the given variables; None if the solver finds none."""
    conic, program = compiled.conic, compiled.program
    x, fixed = compiled.overwritten(compiled.zeros(), given).x, compiled.covered(given)[0]
    # A constraint on given variables alone is for the certificate to judge.
    known = {variable.id for name, variable in program.variables.items() if name in given}
    settled = [
        name
        for name, constraint in program.constraints.items()
        if all(variable.id in known for variable in constraint.variables())
    ]
    dropped = compiled.covered(settled)[1] | (conic.magnitudes @ ~fixed == 0)
    kept = conic.cones.shared(1.0 * ~dropped) > 0
    b, A = conic.b - conic.A @ x, sp.csr_array(conic.A[:, ~fixed])
    # A dropped row becomes 0 in its cone, which holds, and leaves the layout as it is.
    b[~kept], A = 0, sp.csc_array(sp.diags_array(1.0 * kept) @ A)
    b[conic.cones.zero : conic.cones.linear] += ~kept[conic.cones.zero : conic.cones.linear]
    q = (conic.q + conic.P @ x)[~fixed]
    rest = Conic(sp.csc_array(conic.P[:, ~fixed][~fixed]), q, 0.0, A, b, conic.cones)
    found = []
    for pair in _proposals(rest):
        found.append((errors := _errors(rest, pair), pair.x))
        if max(errors) <= 1:
            break
    if not found:
        return None
    x[~fixed] = min(found, key=lambda entry: entry[0])[1]
    return Pair(x, compiled.zeros().z)


def _proposals(conic: Conic) -> Iterator[Pair]:
    budget, any_point = Budget(Options()), False
    for outcome in attempts(conic, "CLARABEL", {}, budget):
        if outcome.claim == "point":
            any_point = True
            yield from (finish(conic, outcome.pair), outcome.pair)
        elif (
            outcome.claim == "infeasible" and infeasibility_proof(conic, outcome.pair.z) is not None
        ):
            return
    if any_point:
        yield from precise.optima(conic, budget)


def _errors(conic: Conic, pair: Pair) -> tuple[float, float]:
    """A pair's infeasibility and gap, as multiples of what is negligible, and at least 1."""
    (x, z), linear = pair, slice(conic.cones.linear)
    slack, terms = conic.b - conic.A @ x, conic.row_terms(x)
    allowed = 1e-10 * conic.largest_terms(conic.reach(x)) + 1e-300
    violation = conic.cones.violation(slack)
    gap = abs(z @ slack) + np.abs(conic.gradient(pair)) @ np.abs(x) + np.abs(z) @ violation
    negligible = 1e-9 * conic.objective_terms(x) + 1e-14 * np.abs(z) @ terms + 1e-300
    return float((violation / allowed)[linear].max(initial=1)), float(max(gap / negligible, 1))


def witness_near(compiled: Compiled, given: Mapping[str, Any], optimum: Pair) -> Pair:
    """A witness that agrees with the given multipliers, if they are among the optimal ones.

    Each of their rows may be shifted a little at the given price. That puts an exact penalty on
    any other multiplier, and leaves the solver to find the subgradients that go with them.
    """
    conic, rows = compiled.conic, np.flatnonzero(compiled.covered(given)[1])
    prices, count, cones = compiled.overwritten(optimum, given).z[rows], len(rows), conic.cones
    limit = Units.near(conic, optimum.x).rows[rows]
    shifts = sp.csr_array((np.ones(count), (rows, np.arange(count))), (len(conic.b), count))
    A = sp.hstack([conic.A, shifts], format="csr")
    box = sp.hstack([sp.csr_array((count, len(conic.q))), sp.eye_array(count)])
    top = cones.linear
    relaxed = Conic(
        sp.block_diag([conic.P, sp.csc_array((count, count))], format="csc"),
        np.concatenate([conic.q, -prices]),
        conic.r,
        sp.vstack([A[:top], box, -box, A[top:]], format="csc"),
        np.concatenate([conic.b[:top], limit, limit, conic.b[top:]]),
        dataclasses.replace(cones, nonneg=cones.nonneg + 2 * count),
    )
    x, z = _quietly(relaxed).pair
    return Pair(x[: len(conic.q)], np.delete(z, np.s_[top : top + 2 * count]))
