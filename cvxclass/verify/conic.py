"""The certificate of any convex program.

It rests on weak duality. For min ½ x′Px + q′x + r subject to b − Ax in K, any u and any z in the
dual cone K* give, for every feasible x,

    objective(x) ≥ r − ½ u′Pu − b′z + e′x,    where e = Pu + q + A′z.

The point is judged on the objective and constraints as they were stated, and (u, z) is a
primal-dual pair of the conic form, where even a kink has a plain multiplier. If e = 0 the bound is
exact. Otherwise e must be small entry by entry, and |e|′|x| at the point is added to the gap. That
is a first-order estimate, since the theorem needs e′x at the unknown optimum.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.model.conic import Compiled, Conic, Pair
from cvxclass.verify.conic_tolerances import (
    CANCELLING,
    ROUNDING,
    TINY,
    column_tolerances,
    negligible,
    row_tolerances,
    zero_scale,
)
from cvxclass.verify.kernel_rounding import kernel_floor, lost_in_factor
from cvxclass.verify.render import outward
from cvxclass.verify.report import Condition, KKTReport
from cvxclass.verify.stated import (
    Places,
    declared,
    implied_constraints,
    outside_domain,
    stated_objective,
    stated_sides,
)
from cvxclass.verify.svm_report import worst_of
from cvxclass.verify.verdict import gap_conditions

DEFAULT_TOL = 1e-7


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ConicReport(KKTReport):
    """The certificate of a stated problem. Conditions carry the names used in ``state``.

    Attributes
    ----------
    primal, dual
        The stated objective at the point, and the bound that the multipliers put on the optimum.
    suboptimality
        How much better than the point's objective the optimum can be, in the objective's units.
        It is infinite if the multipliers are not dual feasible, because they then prove no bound.
    floor
        The part of the relative gap that rounding leaves undecided.
    """

    suboptimality: float
    floor: float

    def facts(self) -> list[tuple[str, str]]:
        dual = self._dual_text()
        if math.isinf(self.suboptimality):
            dual += ", but these multipliers prove no bound"
        elif any(name.endswith(" sign") for name in self.failed):
            dual += ", with the multipliers' signs repaired"
        return [
            ("objective", f"{self.primal:.12g}"),
            ("dual bound", dual),
            ("relative gap", f"{self.gap:.1e}"),
            ("suboptimality", f"at most {outward(self.suboptimality)}"),
            ("rounding floor", f"{self.floor:.1e} in the gap"),
        ]


def conic_report(
    compiled: Compiled,
    values: Mapping[str, Any],
    pair: Pair,
    tol: float,
    places: Places,
    **labels: Any,
) -> ConicReport:
    """Judge the variables and multipliers in ``values``. The pair supplies what has no name."""
    conic, sign = compiled.conic, compiled.sign
    x, given_z = compiled.overwritten(pair, values)
    z = given_z.copy()
    linear, nonlinear = slice(conic.cones.linear), slice(conic.cones.linear, None)
    inequalities = slice(conic.cones.zero, conic.cones.linear)
    z[inequalities] = np.maximum(z[inequalities], 0)

    primal = sign * stated_objective(compiled.program, values)
    scales, share = conic.scales(x), CANCELLING / max(places.data.offset / 10, 1)
    # An offset magnifies a small violation of any row, until it rivals the features' range.
    strict = max(places.data.offset / 1e3, 1)
    slack, violation, allowed = _feasibility(compiled, x, scales, tol / strict, share * strict)
    # A looser tol widens the tolerances, but changes no residual.
    strict_tol = min(tol, DEFAULT_TOL)
    zero_objective = conic.objective_terms(x) == 0
    dual_pair = Pair(pair.x, z)
    row_terms, column_terms = conic.row_terms(x), conic.column_terms(dual_pair)
    bound, residual, omitted = _bound(
        conic, dual_pair, column_terms, zero_objective * negligible(strict_tol)
    )
    # To first order, this is how far the residuals could have moved the two objectives.
    outside = conic.cones.violation(given_z, dual=True)
    residual_cost = np.abs(z) @ np.nan_to_num(violation, posinf=0.0) + np.abs(residual) @ np.abs(x)
    residual_cost += (outside * np.abs(slack))[nonlinear].sum()
    floor = ROUNDING * float(np.abs(z) @ row_terms + column_terms @ np.abs(x))
    kernel_error = kernel_floor(compiled, places.data, Pair(x, z))
    if zero_objective:  # A zero is certified as a zero within the kernel's rounding.
        omitted, kernel_error = omitted + kernel_error, lost_in_factor(places.data)
    floor += kernel_error
    excess = abs(primal - bound) + float(residual_cost)
    scale = max(abs(primal), abs(bound))
    if min(abs(primal), abs(bound)) <= 2 * (residual_cost + floor) or primal * bound < 0:
        scale = zero_scale(compiled, Pair(x, z), pair, scale, strict_tol, share)
    scale = max(scale, TINY) if math.isfinite(scale) else TINY
    floor += EPS * places.data.offset * scale
    gap = excess / scale if math.isfinite(excess) else math.inf

    natural_z = conic.cones.shared(conic.dual_scales(Pair(x, z)))
    signed = share * tol * natural_z + tol * np.abs(given_z) + TINY
    slopes = column_tolerances(
        conic, column_terms, natural_z, scale / np.maximum(scales, 1e-100), tol, share
    )
    if zero_objective:  # No size is left to measure a cone's entries by but their own.
        allowed[nonlinear] = tol * conic.cones.shared(row_terms)[nonlinear] + TINY
        signed[nonlinear] = tol * conic.cones.shared(np.abs(z))[nonlinear] + TINY
    # A huge cost makes natural sizes huge, and must not excuse a violation that would matter.
    row_scale = row_terms / strict + scale / np.maximum(natural_z, 1e-100)
    allowed[linear] = np.minimum(allowed, tol * row_scale + ROUNDING * row_terms + TINY)[linear]
    products = np.where(z == 0, 0, np.abs(z * slack))
    stationarity = list(_stationarity(compiled, places, np.abs(residual), slopes))
    proven = all(check.ok for check in stationarity) and np.all((outside <= signed)[nonlinear])
    checks = [
        *_domains(compiled, values, scales, tol, places),
        *_atom_domains(compiled, values, scales, tol),
        *_by_constraint(compiled, places, (violation, allowed), (outside, signed)),
        *_slackness(compiled, places, products, tol * scale + floor),
        *stationarity,
        *gap_conditions(gap, floor / scale, tol),
    ]
    return ConicReport(
        checks=tuple(checks),
        primal=sign * primal,
        dual=sign * bound + 0.0,
        gap=gap,
        looseness=tol / DEFAULT_TOL,
        maximises=sign < 0,
        suboptimality=excess + floor + omitted if proven else math.inf,
        floor=floor / scale,
        point_columns=partial(places.columns, values),
        **labels,
    )


def _feasibility(
    compiled: Compiled, x: Floats, scales: Floats, tol: float, share: float
) -> tuple[Floats, Floats, Floats]:
    """Each row's slack, violation and tolerance. Named rows are evaluated as they were stated."""
    conic = compiled.conic
    slack, allowed = conic.b - conic.A @ x, row_tolerances(conic, x, scales, tol, share)
    violation = np.zeros(len(slack))
    for name, rows in compiled.rows.items():
        if (sides := stated_sides(compiled.program.constraints[name])) is not None:
            slack[rows] = np.nan_to_num(sides[0], nan=-1e150, posinf=1e150, neginf=-1e150)
            allowed[rows] += tol * sides[1]
    named = compiled.covered(compiled.rows)[1]
    violation[named] = conic.cones.violation(slack)[named]
    return slack, violation, allowed


def _bound(conic: Conic, pair: Pair, terms: Floats, zero: float) -> tuple[float, Floats, float]:
    """The dual value, what is left of Px + q + A′z, and what the value leaves out.

    That is the cost of the entries of q + A′z that cancel to the share ``zero`` of their terms.
    """
    x, linear, diagonal = pair.x.copy(), conic.q + conic.by_columns @ pair.z, conic.diagonal
    residual = conic.P @ x + linear
    # A variable with a square of its own can be minimised out exactly, which leaves no residual.
    alone = (diagonal > 0) & (conic.curvatures @ np.ones(len(x)) == diagonal)
    if not zero:
        # Not if the square is below the rounding of the other terms, where it bounds nothing.
        alone &= (np.abs(residual) > ROUNDING * terms) | (
            np.abs(residual) <= 2 * diagonal * np.abs(x)
        )
    x[alone], residual[alone] = -linear[alone] / diagonal[alone], 0
    cancelled = alone & (np.abs(linear) < zero * terms)
    omitted, x[cancelled] = float(diagonal[cancelled] @ x[cancelled] ** 2) / 2, 0
    return float(conic.r - x @ (conic.P @ x) / 2 - conic.b @ pair.z), residual, omitted


def _domains(
    compiled: Compiled, values: Mapping[str, Any], scales: Floats, tol: float, places: Places
) -> Iterator[Condition]:
    for name, variable in compiled.program.variables.items():
        if declared(variable):
            found = outside_domain(variable, values[name])
            allowed = np.full(len(found), tol * scales[compiled.columns[name]].max() + TINY)
            where = places.of(name, variable.shape)
            yield worst_of(f"{name} domain", "as declared", found, allowed, where)


def _atom_domains(
    compiled: Compiled, values: Mapping[str, Any], scales: Floats, tol: float
) -> Iterator[Condition]:
    program = compiled.program
    parts = (program.objective, *program.constraints.values())
    if not (implied := [pair for part in parts for pair in implied_constraints(part)]):
        return
    sizes = []
    with np.errstate(all="ignore"):
        for point in (compiled.values(Pair(scales, compiled.zeros().z)), values):
            stated_objective(program, point)
            sizes.append([max(np.max(abs(a.value)) for a in r.args) for r, _ in implied])
        found = np.array([np.max(rule.violation()) for rule, _ in implied], dtype=float)
    # Just past a pole an atom has the wrong sign and any size, so nothing is allowed there.
    allowed = np.where([divides for _, divides in implied], 0, tol * np.fmax.reduce(sizes)) + TINY
    yield worst_of("atoms' domains", "each atom is defined", found, allowed, lambda _: None)


def _by_constraint(
    compiled: Compiled, places: Places, primal: tuple[Floats, Floats], dual: tuple[Floats, Floats]
) -> Iterator[Condition]:
    cones = compiled.conic.cones
    for name, rows in compiled.rows.items():
        shape, unpack = compiled.multiplier_layout(name)
        where = places.of(name, shape if unpack is None else (rows.stop - rows.start,))
        yield worst_of(f"{name} feasibility", "holds", primal[0][rows], primal[1][rows], where)
        if rows.start >= cones.zero:
            formula = f"{name} ≥ 0" if rows.start < cones.linear else f"{name} in the dual cone"
            yield worst_of(f"{name} sign", formula, dual[0][rows], dual[1][rows], where)
    if (added := ~compiled.covered(compiled.rows)[1]).any():
        found, allowed = dual[0][added], dual[1][added]
        yield worst_of("subgradients", "in the atoms' dual cones", found, allowed, lambda _: None)


def _slackness(
    compiled: Compiled, places: Places, products: Floats, allowed: float
) -> Iterator[Condition]:
    cones = compiled.conic.cones
    for name, rows in compiled.rows.items():
        # In a non-polyhedral cone only the products' sum vanishes, and the gap contains that sum.
        if cones.zero <= rows.start < cones.linear:
            found, where = products[rows], places.of(name, compiled.multiplier_layout(name)[0])
            limits = np.full(len(found), allowed + TINY)
            yield worst_of(f"{name} slackness", f"{name} × slack = 0", found, limits, where)


def _stationarity(
    compiled: Compiled, places: Places, found: Floats, allowed: Floats
) -> Iterator[Condition]:
    for name, columns in compiled.columns.items():
        at, where = np.ravel(columns, order="F"), places.of(name, columns.shape)
        part = np.where(at >= 0, found[at], 0)
        yield worst_of(f"{name} stationarity", f"∂L/∂{name} ∋ 0", part, allowed[at], where)
    if (added := ~compiled.covered(compiled.columns)[0]).any():
        formula = "∂L/∂t = 0 for their epigraphs t"
        yield worst_of("atoms' stationarity", formula, found[added], allowed[added], lambda _: None)
