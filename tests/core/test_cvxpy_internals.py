"""CVXPY's internals are used in one module, and each use has a test."""

import ast
import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxclass
from cvxclass.core import cvxpy_internals as internals
from cvxclass.model.cones import ConeProduct

PACKAGE = Path(cvxclass.__file__).parent
UNDOCUMENTED = {
    "get_problem_data", "solve_via_data", "unpack_results", "save_value", "save_dual_value",
    "attributes", "sparse_idx", "boolean_idx", "integer_idx", "dual_variables", "extra_stats",
    "tree_copy", "get_data", "get_bounds", "solver_context", "approx_error", "reductions",
    "unpack", "project",
}  # fmt: skip


def private_names():
    x = cp.Variable()
    objects = [x, cp.Parameter(), cp.Constant(1), cp.log(x), x >= 0, cp.Problem(cp.Minimize(x))]
    names = {name for part in objects for name in dir(part) if re.match("_[a-z]", name)}
    return names - {"_sparse"}  # scikit-learn's SVC has one too.


def internals_used(source):
    """The imports from inside CVXPY, and the attributes that only its own code should touch."""
    names = UNDOCUMENTED | private_names()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name("self" | "cls")):
                pass
            case ast.Attribute(attr=name) if name in names:
                yield name
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(name), *_]) if name in names:
                yield name
            case ast.Import() | ast.ImportFrom():
                paths = [f"{getattr(node, 'module', '')}.{a.name}".lstrip(".") for a in node.names]
                yield from (p for p in paths if re.match(r"cvxpy\.(?!constraints\b)", p))


def test_no_other_module_reaches_into_cvxpy():
    found = {
        path.name: used
        for path in PACKAGE.rglob("*.py")
        if (used := set(internals_used(path.read_text(encoding="utf-8"))))
    }
    own = found.pop("cvxpy_internals.py")
    assert {"get_problem_data", "_domain", "cvxpy.reductions.solution.Solution"} <= own
    assert found == {}


def test_the_dependency_is_capped_below_the_next_minor_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    major, minor = map(int, cp.__version__.split(".")[:2])
    assert f"cvxpy>={major}.{minor},<{major}.{minor + 1}" in project["project"]["dependencies"]


def test_each_use_has_a_test():
    source = Path(__file__).read_text(encoding="utf-8")
    for name, part in inspect.getmembers(internals):
        if getattr(part, "__module__", None) == internals.__name__ and name[0] != "_":
            assert re.search(rf"internals\.{name}\b", source), name


def test_only_declared_bounds_reach_a_solver():
    w, x = cp.Variable(2), cp.Variable(bounds=[-7, 9])
    objective = cp.Minimize(cp.sum(cp.pos(1 - np.eye(2) @ w)) + cp.abs(x))
    data = internals.Problem(objective).get_problem_data("HIGHS")[0]
    bounds = np.r_[data["lower_bounds"], data["upper_bounds"]]
    assert bounds[np.isfinite(bounds) & (bounds != 0)].tolist() == [-7, 9]
    assert np.isfinite(data["upper_bounds"]).sum() == 1


def test_a_finite_set_makes_a_problem_mixed_integer():
    x = cp.Variable()
    assert internals.Problem(cp.Minimize(x), [cp.FiniteSet(x, [0, 1])]).is_mixed_integer()
    assert not internals.Problem(cp.Minimize(x), [x >= 0]).is_mixed_integer()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from Linux's status file")
def test_many_classes_compile_in_little_memory():
    script = """
import numpy as np, cvxclass as cc
from cvxclass.model.conic import Compiled
X, y = np.random.default_rng(0).normal(size=(1000, 16)), np.arange(1000) % 26
Compiled.of(cc.CrammerSinger().program(X, y))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    peak = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert int(peak) < 600_000  # CVXPY's default compiler takes 1.5 GB, and 16 times that at 4,000.


def test_attributes_and_the_entries_that_they_name():
    x = cp.Variable((2, 2), integer=[(0, 1)], nonneg=True)
    assert internals.attributes(x) == {"integer": [(0, 1)], "nonneg": True}
    assert internals.marked(x, "integer").tolist() == [[False, True], [False, False]]
    assert not internals.marked(x, "boolean").any()
    assert internals.marked(cp.Variable(boolean=True), "boolean")
    assert internals.marked(cp.Variable(2, sparsity=([1],)), "sparsity").tolist() == [False, True]


def test_assign_keeps_a_forbidden_value():
    x = cp.Variable(nonneg=True)
    internals.assign(x, -2)
    assert (3 * x).value == -6


def test_own_domain_leaves_out_the_arguments():
    x = cp.Variable(value=4.0, nonneg=True)
    (rule,) = internals.own_domain(cp.log(cp.sqrt(x) - 5))
    assert rule.violation() == 3
    assert internals.own_domain(x) == []


@pytest.mark.parametrize(
    ("atom", "value"),
    [
        (lambda x: cp.power(x[0], 1.3333), 2**1.3333),
        (lambda x: cp.pnorm(x, 1.3333), (2**1.3333 + 3**1.3333) ** (1 / 1.3333)),
        (lambda x: -cp.geo_mean(x, [0.3333, 0.6667]), -(2**0.3333) * 3**0.6667),
    ],
)
def test_exact_exponents_are_compiled(atom, value):
    x = cp.Variable(2)
    program = cvxclass.Program(cp.Minimize(atom(x)), x == [2, 3])
    program.problem.solve(solver="CLARABEL")  # The nearest fraction is off by about 1e-5.
    assert program.problem.solution.opt_val == pytest.approx(value, rel=1e-7)


def test_an_exponent_that_is_a_simple_fraction_keeps_its_second_order_cones():
    atom = cp.power(cp.Variable(), 4 / 3)
    assert internals.with_exact_exponents(atom) is atom


@pytest.mark.filterwarnings("error")
def test_a_finite_set_compiles_without_a_warning():
    x = cp.Variable((2, 2))
    rule = internals.with_explicit_order(cp.FiniteSet(x, [0, 3]))
    objective = cp.Minimize(cp.sum(cp.abs(x - np.array([[1, 2], [1, 1]]))))
    internals.Problem(objective, [rule]).solve(solver="HIGHS")
    assert x.value == pytest.approx(np.array([[0, 3], [0, 0]]))


def test_declared_definite():
    matrix = cp.Constant(np.diag([1.0, -1.0]))
    assert internals.declared_definite(matrix, 1).is_psd()
    assert internals.declared_definite(matrix, -1).is_nsd()


def test_substituted_leaves_the_original():
    x, y = cp.Variable(), cp.Variable(value=1.0)
    rule = x + y <= 0
    assert internals.substituted(rule, {id(x): cp.Constant(4)}).violation() == 5
    assert len(rule.variables()) == 2


def test_fill_and_multiplier_parts():
    x = cp.Variable(3)
    cone = cp.SOC(x[0], x[1:])
    problem = cp.Problem(cp.Minimize(x[0]), [cone])
    internals.fill(problem, {x.id: np.array([5.0, 3, 4])}, {cone.id: np.array([1, -0.6, -0.8])})
    assert (problem.status, problem.value) == ("optimal", 5)
    parts = [np.ravel(part).tolist() for part in internals.multiplier_parts(cone)]
    assert parts == [[1], [-0.6, -0.8]]


def test_matrices_are_the_problem():
    x, S = cp.Variable(2, nonneg=True), cp.Variable((2, 2), symmetric=True)
    total, cap = cp.sum(x) == 4, S <= 7
    objective = cp.Maximize(5 - cp.sum_squares(x) + S[0, 1])
    found = internals.matrices(cp.Problem(objective, [cap, total]))
    assert isinstance(found, internals.Matrices)
    point = np.zeros(5)
    point[found.columns[x.id]], point[found.columns[S.id]] = [1, 2], [[3, 4], [4, 5]]
    assert point @ found.P @ point / 2 + found.q @ point + found.r == -4
    slack = found.b - found.A @ point
    assert slack[found.rows[cap.id]].tolist() == [4, 3, 3, 2]
    assert slack[found.rows[total.id]].tolist() == [1]
    assert ConeProduct(*found.cones) == ConeProduct(1, 6)


def test_clarabel_takes_matrices():
    one = sp.csc_array([[1.0]])
    conic = SimpleNamespace(
        P=one, q=np.zeros(1), A=-one, b=np.array([-3.0]), cones=ConeProduct(0, 1)
    )
    found, status = internals.clarabel(conic, {})
    assert (found.x, found.z, status) == (pytest.approx([3]), pytest.approx([3]), "optimal")


def test_solve_is_cvxpys_solve():
    x = cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.exp(x)), [x >= 1])
    internals.solve(problem, "SCS", {"eps": 1e-9})
    assert problem.value == pytest.approx(np.e)
    assert problem.constraints[0].dual_value == pytest.approx(np.e)
    assert problem.solver_stats.solver_name == "SCS"
    with pytest.raises(internals.CannotSolve):
        internals.solve(problem, "OSQP", {})


@pytest.mark.parametrize("solver", ["HIGHS", "SCIP"])
def test_the_bound_of_branch_and_bound_has_the_objectives_sign_and_constant(solver):
    x = cp.Variable(integer=True)
    problem = cp.Problem(cp.Maximize(10 + x), [x <= 2.5])
    internals.solve(problem, solver, {})
    nodes, bound = internals.branch_and_bound_result(problem)
    assert nodes <= 1
    assert bound == 12


def test_an_atoms_data_holds_its_exponent():
    assert internals.atom_data(cp.pnorm(cp.Variable(2), 3))[0] == 3
    assert internals.atom_data(cp.exp(cp.Variable())) == []


def test_evaluated_is_the_value_and_keeps_each_part():
    w = cp.Variable(2, value=[1.0, -2.0])
    inner, known = np.array([[1.0, 2], [3, 0]]) @ w + 1, {}
    whole = cp.sum(cp.pos(inner)) + cp.norm(inner)
    assert internals.evaluated(whole, known) == whole.value
    assert known[id(inner)].tolist() == [-2, 4]


def test_an_uncopied_matrix_reaches_cvxpy_as_it_is_and_computes_like_any_other():
    X = np.arange(6.0).reshape(3, 2)
    view, w = internals.Uncopied.of(X), cp.Variable(2)
    product = view @ w
    assert product.args[0].value is X
    assert (product.args[0].shape, product.args[0].size, product.args[0].ndim) == ((3, 2), 6, 2)
    cp.Problem(cp.Minimize(cp.sum_squares(product - X @ [1, 2]))).solve(solver="CLARABEL")
    assert w.value == pytest.approx([1, 2])
    assert (view[::-1] @ w).value == pytest.approx(X[::-1] @ [1, 2])
    assert (view.T @ view).tolist() == (X.T @ X).tolist()
    assert {type(2 * view), type(view.mean(axis=0)), type(view @ np.ones(2))} == {np.ndarray}
    assert type(view.sum()) is np.float64
