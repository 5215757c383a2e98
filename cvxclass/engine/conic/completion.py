"""Completing a point from elsewhere: its missing variables, and multipliers that go with it."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import EPS, Floats
from cvxclass.engine.conic.rays import infeasibility_proof
from cvxclass.model.conic import Compiled, Conic, Pair
from cvxclass.solvers.conic.equilibration import Equilibration
from cvxclass.solvers.conic.polish import polish
from cvxclass.solvers.conic.run import attempts, by_default
from cvxclass.solvers.options import Budget, Options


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
    # Given terms that cancel to rounding leave a zero, as they would in a solution.
    x[~fixed & (np.abs(x) <= 8 * EPS * conic.scales(x))] = 0
    return Pair(x, compiled.zeros().z)


def multipliers_without(conic: Conic, rows: Any) -> Floats | None:
    """Optimal multipliers of the problem without the marked equalities, whose own are then zero."""
    kept = ~rows | (np.arange(len(rows)) >= conic.cones.zero)
    cones = dataclasses.replace(conic.cones, zero=int(kept[: conic.cones.zero].sum()))
    rest = Conic(conic.P, conic.q, conic.r, sp.csc_array(conic.by_rows[kept]), conic.b[kept], cones)
    if (outcome := by_default(rest)).claim != "point":
        return None
    z = np.zeros(len(rows))
    z[kept] = polish(rest, outcome.pair).z
    return z


def _proposals(conic: Conic) -> Iterator[Pair]:
    for outcome in attempts(conic, "CLARABEL", {}, Budget(Options())):
        if outcome.claim == "point":
            yield from (polish(conic, outcome.pair), outcome.pair)
        elif (
            outcome.claim == "infeasible" and infeasibility_proof(conic, outcome.pair.z) is not None
        ):
            return


def _errors(conic: Conic, pair: Pair) -> tuple[float, float]:
    """A pair's infeasibility and gap, as multiples of what is negligible, and at least 1."""
    (x, z), linear = pair, slice(conic.cones.linear)
    slack, terms = conic.b - conic.A @ x, conic.row_terms(x)
    allowed = 1e-10 * conic.largest_terms(conic.scales(x)) + 1e-300
    violation = conic.cones.violation(slack)
    gap = abs(z @ slack) + np.abs(conic.gradient(pair)) @ np.abs(x) + np.abs(z) @ violation
    negligible = 1e-9 * conic.objective_terms(x) + 1e-14 * np.abs(z) @ terms + 1e-300
    return float((violation / allowed)[linear].max(initial=1)), float(max(gap / negligible, 1))


def pair_near(compiled: Compiled, given: Mapping[str, Any], optimum: Pair) -> Pair:
    """A pair that agrees with the given multipliers, if they are among the optimal ones.

    Each of their rows may be shifted a little at the given price. That puts an exact penalty on
    any other multiplier, and leaves the solver to find the subgradients that go with them.
    """
    conic, rows = compiled.conic, np.flatnonzero(compiled.covered(given)[1])
    prices, count, cones = compiled.overwritten(optimum, given).z[rows], len(rows), conic.cones
    limit = Equilibration.near(conic, optimum.x).rows[rows]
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
    x, z = by_default(relaxed).pair
    return Pair(x[: len(conic.q)], np.delete(z, np.s_[top : top + 2 * count]))
