"""Every use of CVXPY beyond its public modelling interface.

None of this is promised to last from one minor version to the next, so the dependency is capped
and tests/core/test_cvxpy_internals.py has a test for each name here. Importing this module
imports CVXPY, which is slow, so callers import it where they need it.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nsd_wrap
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.reductions.cvx_attr2constr import recover_value_for_leaf
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL
from cvxpy.utilities import scopes

from cvxclass.core.arrays import EPS, Floats, Indices, dense

#: CVXPY's default compiler is the quickest on small problems, but its memory can grow with the
#: square of an expression's size, and it crashes when that runs out. Past this size, SciPy's runs.
MAX_DEFAULT_COMPILER = 5_000
#: In the size of a constant its memory is linear, but a third more than SciPy's.
MAX_DEFAULT_CONSTANT = 1_000_000

# Until these have been entered once, each test of curvature raises and catches an error.
with scopes.dpp_scope(), scopes.quad_form_dpp_scope():
    pass


class Problem(cp.Problem):
    """A ``cvxpy.Problem`` that infers no bounds, and counts ``FiniteSet`` as discrete.

    CVXPY's interval arithmetic turns 0 × ∞ into the bound 0, which fixes max(0, 1 − y(Xw + b)) at
    1 for every solver that takes bounds. Bounds declared on a variable are not affected.
    """

    @property
    def solver_context(self) -> Any:
        return self._context

    @solver_context.setter
    def solver_context(self, context: Any) -> None:
        # CVXPY assigns this after building its reductions, which share it, and before running them.
        if context is not None:
            context.solver_supports_bounds = False
        self._context = context

    def get_problem_data(self, solver: Any, *args: Any, **options: Any) -> Any:
        bound = inspect.signature(super().get_problem_data).bind(solver, *args, **options)
        large = any(map(_is_large, (self.objective, *self.constraints)))
        if large and bound.arguments.get("canon_backend") is None:
            bound.arguments["canon_backend"] = cp.SCIPY_CANON_BACKEND
        return super().get_problem_data(**bound.arguments)

    def is_mixed_integer(self) -> bool:
        finite = any(isinstance(constraint, cp.FiniteSet) for constraint in self.constraints)
        return finite or bool(super().is_mixed_integer())


def _is_large(part: Any) -> bool:
    if isinstance(part, cp.Constant):  # The size of a sparse value counts only its entries.
        return bool(np.size(part.value) > MAX_DEFAULT_CONSTANT)
    large = getattr(part, "size", 1) > MAX_DEFAULT_COMPILER and part.variables()
    return bool(large) or any(map(_is_large, part.args))


def attributes(variable: Any) -> dict[str, Any]:
    """What a variable was declared with, as the keywords of ``cp.Variable``."""
    return {k: v for k, v in variable.attributes.items() if v is not None and v is not False}


def marked(variable: Any, attribute: str) -> Any:
    """A mask of the entries that "boolean", "integer" or "sparsity" names."""
    mask, given = np.zeros(variable.shape, bool), variable.attributes[attribute]
    if attribute == "sparsity":
        mask[variable.sparse_idx] = True
    elif isinstance(given, bool):
        mask[...] = given
    elif len(given):
        np.atleast_1d(mask)[variable._discrete_numpy_index(given)] = True
    return mask


def assign(variable: Any, value: Any) -> None:
    """Give a variable a value, even one that its attributes forbid."""
    variable.save_value(np.asarray(value, dtype=float))


def evaluated(expression: Any, known: dict[int, Any]) -> Any:
    """``expression.value``. ``known`` keeps each part's by ``id()``, so none is computed twice."""
    if (key := id(expression)) not in known:
        if expression.args and 0 not in expression.shape:
            known[key] = expression.numeric([evaluated(part, known) for part in expression.args])
        else:
            known[key] = expression.value
    return known[key]


class Uncopied(np.ndarray):
    """A read-only matrix that ``@`` hands to CVXPY as it is. CVXPY would copy a plain array."""

    whole: Any = None

    @classmethod
    def of(cls, matrix: Floats) -> "Uncopied":
        view = matrix.view(cls)
        view.whole = matrix
        return view

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if return_scalar else result

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A statement may keep a slice of X, and a user's pickle must not name this class.
        return np.asarray(self).__reduce_ex__(protocol)

    def __matmul__(self, other: Any) -> Any:
        if self.whole is None or not isinstance(other, cp.Expression):
            return np.asarray(self) @ other
        constant = cp.Constant(0.0)
        constant._value, constant._shape = self.whole, self.shape
        return constant @ other


def atom_data(atom: Any) -> list[Any]:
    """What an atom holds beside its arguments, such as an exponent or an axis."""
    return list(atom.get_data() or ())


def own_domain(atom: Any) -> list[Any]:
    """The constraints under which an atom is finite, without those of its arguments."""
    return list(getattr(atom, "_domain", list)())


def with_exact_exponents(atom: Any) -> Any:
    """The same power, p-norm or geometric mean, if CVXPY would compile a nearby fraction."""
    if getattr(atom, "approx_error", 0.0) <= 4 * EPS:
        return atom
    exact = next(kind for kind in (Power, Pnorm, GeoMean) if isinstance(atom, kind))
    return exact(*atom.args, *atom.get_data())


def with_explicit_order(finite_set: Any) -> Any:
    """A copy that CVXPY compiles without warning that its own call of flatten names no order."""
    copy = finite_set.copy()
    copy.expre = cp.reshape(copy.expre, copy.shape, order="F")
    copy.expre.flatten = partial(copy.expre.flatten, order="F")
    return copy


def declared_definite(matrix: Any, sign: int) -> Any:
    """A matrix that CVXPY takes to be positive (1) or negative (-1) semidefinite, untested."""
    return cp.psd_wrap(matrix) if sign > 0 else nsd_wrap(matrix)


def substituted(part: Any, replacements: Mapping[int, Any]) -> Any:
    """A copy of an objective or constraint, with the variables of these ``id()`` replaced."""
    return part.tree_copy(dict(replacements))


def multiplier_parts(constraint: Any) -> list[Any]:
    """The value of a constraint's multiplier for each of its arguments, or None."""
    return [variable.value for variable in constraint.dual_variables]


def fill(problem: Any, primal: Mapping[int, Any], dual: Mapping[int, Any]) -> None:
    """Write values and multipliers into a problem by their ids, as a solver would."""
    problem.unpack(Solution("optimal", None, primal, dual, {}))


class Matrices(NamedTuple):
    """minimize ½ x′Px + q′x + r subject to b − Ax in ``cones``, as compiled for Clarabel.

    By CVXPY's id, ``columns`` has each entry's place in x (-1 for a structural zero), and ``rows``
    the rows of each constraint that was compiled to one block.
    """

    P: Any
    q: Floats
    r: float
    A: Any
    b: Floats
    cones: tuple[Any, ...]
    columns: dict[int, Indices]
    rows: dict[int, slice]


def matrices(problem: Any) -> Matrices:
    """Compile a convex problem. A maximum becomes the minimum of the negative."""
    data, chain, inverse = problem.get_problem_data("CLARABEL", solver_opts={})
    stuffed, dims, width = data["param_prob"], data["dims"], len(data["c"])
    columns, renamed = {}, chain.compose_var_id_map()
    for variable in problem.variables():
        key = renamed.get(variable.id, [variable.id])[0]
        places = np.zeros(variable.shape)
        if key in stuffed.var_id_to_col:
            inner = stuffed.id_to_var[key]
            count = stuffed.var_id_to_col[key] + 1.0 + np.arange(inner.size)
            places = recover_value_for_leaf(variable, count.reshape(inner.shape, order="F"), False)
        columns[variable.id] = np.asarray(dense(places)).astype(np.intp) - 1
    spans, start = {}, 0
    for constraint in (*inverse[-1]["eq_constr"], *inverse[-1]["other_constr"]):
        spans[constraint.id] = slice(start, start + constraint.size)
        start += constraint.size
    renamed = chain.compose_constr_id_map()
    keys = {c.id: renamed.get(c.id, c.id) for c in problem.constraints}
    nonlinear = (tuple(dims.soc), tuple(dims.psd), dims.exp, tuple(dims.p3d), tuple(dims.pnd))
    return Matrices(
        sp.csc_array(data.get("P", (width, width)), dtype=float),
        data["c"],
        float(np.sum(inverse[-1]["offset"])),
        sp.csc_array(data["A"]),
        np.ravel(data["b"]),
        (dims.zero, dims.nonneg, *nonlinear),
        columns,
        {original: spans[key] for original, key in keys.items() if key in spans},
    )


def clarabel(conic: Any, settings: dict[str, Any]) -> tuple[Any, str]:
    """Clarabel's own answer to a conic form, and CVXPY's word for its status."""
    data = {"P": conic.P, "c": conic.q, "A": conic.A, "b": conic.b, "dims": conic.cones}
    found = CLARABEL().solve_via_data(data, False, settings.pop("verbose", False), settings)
    return found, CLARABEL.STATUS_MAP.get(str(found.status), str(found.status))


class CannotSolve(Exception):
    """The solver does not take this kind of problem."""


def solve(problem: Any, solver: str, settings: dict[str, Any]) -> None:
    """``problem.solve``, which raises ``KeyboardInterrupt`` if the solver took that signal.

    It gives no warning that an answer may be inaccurate: that is in ``problem.status``.
    """
    try:
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=settings)
    except cp.SolverError as error:
        raise CannotSolve from error
    settings = dict(settings)
    answer = chain.solve_via_data(problem, data, False, settings.pop("verbose", False), settings)
    if _interrupted(solver, answer):
        raise KeyboardInterrupt
    # CVXPY evaluates the objective, perhaps just outside its domain.
    with np.errstate(all="ignore"):
        solution = chain.invert(answer, inverse)
        problem._solver_stats = cp.problems.problem.SolverStats.from_dict(solution.attr, solver)
        if solution.status in cp.settings.ERROR:
            raise cp.SolverError(f"{solver} failed.")
        problem.unpack(solution)


def _interrupted(solver: str, answer: Any) -> bool:
    if solver == "SCS":
        return bool(answer["info"]["status_val"] == -5)
    if solver == "SCIP":
        return bool(answer["scip_status"] == "userinterrupt")
    return solver == "OSQP" and answer.info.status == "interrupted"


def branch_and_bound_result(problem: Any) -> tuple[int, float]:
    """The nodes that SCIP or HiGHS last searched, and the bound on the optimum that it reached."""
    solver, details = problem.solver_stats.solver_name, problem.solver_stats.extra_stats
    if solver == "SCIP":
        nodes, bound = details["model"].getNTotalNodes(), details["model"].getDualbound()
    else:
        nodes, bound = details.mip_node_count, details.mip_dual_bound
    # The solver minimises, and does not see a constant in the objective.
    constant = problem.get_problem_data(solver)[2][-1]["offset"]
    sign = 1 if isinstance(problem.objective, cp.Minimize) else -1
    return max(int(nodes), 0), float(sign * (bound + np.sum(constant)))
