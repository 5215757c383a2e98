"""Each of CVXPY's constraints and attributes is either checked or refused."""

import inspect
import itertools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy import constraints as kinds
from cvxpy.constraints.power import PowCone3DApprox
from cvxpy.constraints.psd import SvecPSD
from cvxpy.expressions.leaf import Leaf
from cvxpy.transforms.partial_optimize import partial_optimize
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from stated_problems import OVERLAPPING, Stated, X

import cvxclass as cc
from cvxclass.verify import scope
from cvxclass.verify.stated import ATTRIBUTES

IRIS = tuple(part[50:] for part in load_iris(return_X_y=True))
# CVXPY warns about its own handling of these, and the library lets its warnings through.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Reading from a sparse CVXPY", r"ignore:\s+Explicitly"
)


@dataclass
class Plain(cc.Formulation):
    """A program that reads no data."""

    build: object

    def state(self, data):
        return self.build()


def solved(build, **options):
    return Plain(build).solve(X, OVERLAPPING, **options)


def best_subset(data, w, b, m):
    z = cp.Variable(data.d, name="z", boolean=True)
    objective = cp.Minimize(cp.norm1(w) + cp.sum(cp.pos(1 - m)))
    return cc.Program(objective, used=cp.abs(w) <= 100 * z, few=cp.sum(z) <= 2)


def l1_hinge(features, y):
    n, d = features.shape
    signed = y[:, None] * features
    rows = -np.c_[signed, -signed, y, -y, np.eye(n)]
    return linprog(np.r_[np.ones(2 * d), 0, 0, np.ones(n)], rows, -np.ones(n)).fun


@pytest.mark.parametrize("solver", [None, "SCIP"])
def test_best_subset_is_the_best_of_all_pairs(solver):
    features, y = IRIS[0], 2.0 * IRIS[1] - 3
    best = min(l1_hinge(features[:, pair], y) for pair in itertools.combinations(range(4), 2))
    solution = Stated(best_subset).solve(*IRIS, solver=solver)
    assert solution.objective == pytest.approx(best, rel=1e-8)
    assert best == pytest.approx(17.5813953)
    assert Stated(best_subset).check(*IRIS, w=solution.w, b=solution.b).ok
    assert not Stated(best_subset).check(*IRIS, w=np.zeros(4), b=0.0).ok


def test_no_inferred_bound_reaches_a_solver_that_the_user_runs():
    program = Stated(best_subset).program(*IRIS)
    assert program.problem.solve(solver="HIGHS") == pytest.approx(17.5813953)
    assert program.solution().objective == pytest.approx(17.5813953)


@pytest.mark.parametrize("solver", ["HIGHS", "SCIP", "SCIPY"])
def test_no_inferred_bound_reaches_a_raw_solve(solver):
    form = Stated(lambda _, w, b, m: cc.Program(cp.Minimize(cp.norm1(w) + cp.sum(cp.pos(1 - m)))))
    found = form.solve(*IRIS, solver=solver, finish=False).objective
    assert found == pytest.approx(l1_hinge(IRIS[0], 2.0 * IRIS[1] - 3), rel=1e-6)


def test_finite_set_gives_the_best_of_all_choices():
    features, y = IRIS[0][::4], 2.0 * IRIS[1][::4] - 3
    form = cc.SoftMarginPrimal().subject_to(t=lambda v: cp.FiniteSet(v["w"], [-1, 0, 1]))

    def cost(w):
        f = features @ w  # The best b is at a kink of the hinge.
        return w @ w / 2 + min(np.maximum(1 - y * (f + b), 0).sum() for b in y - f)

    best = min(map(np.array, itertools.product([-1, 0, 1], repeat=4)), key=cost)
    solution = form.solve(features, y)
    assert solution.w.tolist() == best.tolist()
    assert solution.objective == pytest.approx(cost(best), rel=1e-8)
    relaxed = cc.SoftMarginPrimal().solve(features, y)
    assert "t feasibility" in form.check(features, y, w=relaxed.w, b=relaxed.b).failed
    assert "w ∈ {−1, 0, 1}" in str(form)
    with pytest.raises(ValueError, match="mixed-integer"):
        form.dual().solve(features, y)


@pytest.mark.parametrize(("allowed", "optimum"), [([0.5, 2, 7], 0.5 + 0.4), ([3], 2 + 0.6)])
def test_finite_set_of_an_expression(allowed, optimum):
    def build():
        x = cp.Variable(2, name="x")
        return cc.Program(cp.Minimize(cp.norm1(x - [0, 1.4])), t=cp.FiniteSet(x + 1, allowed))

    assert solved(build).objective == pytest.approx(optimum)


def test_only_the_named_entries_are_whole_and_unnamed_variables_keep_their_places():
    def build():
        z, x, t = cp.Variable(boolean=True), cp.Variable(2, integer=[(1,)]), cp.Variable()
        return cc.Program(cp.Minimize(cp.abs(z - 0.9) + cp.norm1(x - [0.3, 1.8]) + cp.abs(t - 5)))

    solution = solved(build)
    assert solution["unnamed2"] == pytest.approx([0.3, 2])
    assert solution.objective == pytest.approx(0.3)


def test_an_integer_point_outside_an_atoms_domain_fails():
    def build():
        x = cp.Variable(2, name="x", integer=True)
        return cc.Program(cp.Minimize(cp.abs(x[0] - 0.5)), cap=cp.inv_pos(x[1]) <= 1)

    assert Plain(build).check(X, OVERLAPPING, x=[0, 3]).ok
    assert Plain(build).check(X, OVERLAPPING, x=[0, -3]).failed == ["atoms' domains"]


def verdict_on(make, value):
    """The report on a value of x that leaves the objective at its optimum."""

    def build():
        t, (x, constraints) = cp.Variable(name="t"), make()
        return cc.Program(cp.Minimize(cp.square(t - 1) + 1 + 0 * cp.sum(x)), **constraints)

    return Plain(build).check(X, OVERLAPPING, t=1.0, x=value)


# A value that has each attribute, and one that does not.
ATTRIBUTE_CASES = [
    ({"nonneg": True}, [0, 1], [-1, 1]),
    ({"pos": True}, [2, 1], [-1, 1]),
    ({"nonpos": True}, [0, -1], [-1, 1]),
    ({"neg": True}, [-2, -1], [-1, 1]),
    ({"bounds": [0, np.array([1, np.inf])]}, [1, 5], [2, 5]),
    ({"bounds": [cp.Parameter(value=0.0), cp.Parameter(value=1.0)]}, [0, 1], [0, 2]),
    ({"symmetric": True}, [[1, 2], [2, 1]], [[1, 2], [3, 1]]),
    ({"symmetric": True, "nonneg": True}, [[1, 2], [2, 1]], [[1, -2], [-2, 1]]),
    ({"PSD": True}, [[2, 1], [1, 2]], [[1, 2], [2, 1]]),
    ({"PSD": True, "nonneg": True}, [[2, 1], [1, 2]], [[2, 1], [0, 2]]),
    ({"NSD": True}, [[-2, 1], [1, -2]], [[-1, 2], [2, -1]]),
    ({"diag": True}, [[1, 0], [0, -2]], [[1, 1], [0, 2]]),
    ({"sparsity": ([0, 1], [1, 1])}, [[0, 1], [0, 2]], [[1, 1], [0, 2]]),
    ({"integer": True}, [-3, 2], [0.5, 2]),
    ({"integer": [(1,)]}, [0.5, 2], [2, 0.5]),
    ({"boolean": True}, [0, 1], [0, 2]),
]


@pytest.mark.parametrize(("attributes", "inside", "outside"), ATTRIBUTE_CASES)
def test_each_attribute_is_checked(attributes, inside, outside):
    def make():
        return cp.Variable(np.shape(inside), name="x", **attributes), {}

    assert verdict_on(make, inside).ok
    assert "x domain" in verdict_on(make, outside).failed


def test_every_attribute_of_cvxpy_is_checked_or_complex():
    offered = set(inspect.signature(Leaf.__init__).parameters) - {"self", "shape", "value"}
    assert offered == set(cp.Variable().attributes)
    assert offered - set(ATTRIBUTES) == {"complex", "imag", "hermitian"}
    assert set(ATTRIBUTES) == {name for case in ATTRIBUTE_CASES for name in case[0]}


@pytest.mark.parametrize("attribute", ["complex", "imag", "hermitian"])
def test_a_complex_variable_is_refused(attribute):
    x = cp.Variable((2, 2), **{attribute: True})
    with pytest.raises(ValueError, match="complex"):
        solved(lambda: cc.Program(cp.Minimize(cp.sum(cp.abs(x)))))


def test_an_attribute_that_is_not_known_is_refused():
    x = cp.Variable(name="x")
    x.attributes["unitary"] = True
    with pytest.raises(ValueError, match="x is declared unitary"):
        solved(lambda: cc.Program(cp.Minimize(cp.abs(x))))


# Each holds at x = (2, 2, 1), and not at the point beside it.
CONSTRAINT_CASES = {
    "Equality": (lambda x: x[0] == x[1], [2, 3, 1]),
    "Equality, complex": (lambda x: x[0] + 1j * x[2] == 2 + 1j, [2, 2, 5]),
    "Inequality": (lambda x: x <= 3, [2, 4, 1]),
    "Inequality, complex inside": (lambda x: cp.abs(x[0] + 1j * x[2]) <= 3, [2, 2, 5]),
    "Inequality, infinite": (lambda x: x >= [1, -np.inf, 0], [0, 2, 1]),
    "Zero": (lambda x: kinds.Zero(x[0] - 2), [1, 2, 1]),
    "NonNeg": (kinds.NonNeg, [2, -2, 1]),
    "NonPos": (lambda x: kinds.NonPos(x - 3), [2, 4, 1]),
    "SOC": (lambda x: cp.SOC(x[0] + 1, x[1:]), [2, 3, 1]),
    "RSOC": (lambda x: kinds.RSOC(x[0], x[1], x[2:]), [2, 2, 3]),
    "PSD": (lambda x: cp.bmat([[x[0], x[2]], [x[2], x[1]]]) >> 0, [2, 2, 3]),
    "ExpCone": (lambda x: cp.ExpCone(x[2], x[0], x[1] + 2), [2, 2, 3]),
    "PowCone3D": (lambda x: cp.PowCone3D(x[0], x[1], x[2], 0.3), [2, 2, 3]),
    "PowConeND": (lambda x: cp.PowConeND(x[:2], x[2], np.array([0.3, 0.7])), [2, 2, -3]),
    "FiniteSet": (lambda x: cp.FiniteSet(x, [1, 2]), [2, 1.5, 1]),
}


@pytest.mark.parametrize("case", CONSTRAINT_CASES)
def test_each_constraint_is_checked(case):
    rule, outside = CONSTRAINT_CASES[case]
    x = cp.Variable(3, name="x")
    stated = x, {"rule": rule(x)}
    assert verdict_on(lambda: stated, [2, 2, 1]).ok
    assert "rule feasibility" in verdict_on(lambda: stated, outside).failed


@pytest.mark.parametrize("case", CONSTRAINT_CASES)
def test_each_constraint_is_solved_as_cvxpy_solves_it(case):
    rule, outside = CONSTRAINT_CASES[case]

    def parts():
        x = cp.Variable(3, name="x")
        return cp.Minimize(cp.sum_squares(x - outside)), [rule(x)]

    optimum = 0.25 if case == "FiniteSet" else cp.Problem(*parts()).solve(solver="CLARABEL")
    solution = solved(lambda: cc.Program(*parts()))
    assert solution.problem.value == pytest.approx(optimum, rel=1e-5)


def subclasses(kind):
    return {found for child in kind.__subclasses__() for found in (child, *subclasses(child))}


def test_every_constraint_of_cvxpy_is_checked_or_refused():
    offered = {k.__name__ for k in subclasses(cp.Constraint) if k.__module__.startswith("cvxpy.")}
    assert offered - {"Cone"} - scope.REMEDIES.keys() == scope.CONSTRAINTS
    assert {case.split(",")[0] for case in CONSTRAINT_CASES} == scope.CONSTRAINTS


class Mine(kinds.NonNeg):
    pass


def least_over_t(x):
    t = cp.Variable()
    return partial_optimize(cp.Problem(cp.Minimize(cp.abs(x[0] - t))), opt_vars=[t])


def support(x):
    t = cp.Variable(3)
    return cp.suppfunc(t, [cp.norm(t) <= 1])(x)


def over_pole(x):
    t = cp.Variable(name="t")
    return cp.perspective(cp.inv_pos(t), cp.Variable(name="s", nonneg=True))


def diagonal(x):
    return cp.diag(x[:2])


INDEFINITE = np.diag([1.0, 1.0, -1.0])
REFUSED = [
    ("approximation", lambda x: PowCone3DApprox(x[0], x[1], x[2], 0.3)),
    ("approximation", lambda x: kinds.RelEntrConeQuad(x[:1], x[1:2], x[2:], 2, 2)),
    ("approximation", lambda x: kinds.OpRelEntrConeQuad(*[diagonal(x)] * 3, 2, 2)),
    ("approximation", lambda x: cp.von_neumann_entr(diagonal(x), (2, 2)) >= 0),
    ("approximation", lambda x: cp.quantum_rel_entr(diagonal(x), np.eye(2)) <= 1),
    ("A >> 0", lambda x: SvecPSD(x, 2)),
    ("not CVXPY's own", Mine),
    ("complex side", lambda x: diagonal(x) + np.array([[0, 1j], [-1j, 0]]) >> 0),
    ("batch", lambda x: cp.Variable((2, 2, 2)) >> 0),
    ("indicator", lambda x: cp.transforms.indicator([cp.FiniteSet(x, [0, 1])]) <= 1),
    ("from a solver", lambda x: least_over_t(x) <= 1),
    ("from a solver", lambda x: support(x) <= 1),
    ("hides the domain", lambda x: over_pole(x) <= 1),
    ("not convex", lambda x: cp.quad_form(x, cp.psd_wrap(INDEFINITE)) <= 1),
    ("not positive", lambda x: cp.quad_over_lin(x, -1) <= 1),
    ("not convex", lambda x: cp.quad_form(x, 1e-12 * INDEFINITE) <= 1),
    ("not convex", lambda x: cp.quad_form(x, cp.psd_wrap(np.tri(3))) <= 1),
    ("not convex", lambda x: cp.quad_form(cp.Variable(99), cp.psd_wrap(-sp.eye_array(99))) <= 1),
]


@pytest.mark.parametrize(("reason", "rule"), REFUSED)
def test_what_cannot_be_checked_is_refused(reason, rule):
    x = cp.Variable(3, name="x")
    with pytest.raises(ValueError, match=f"in the constraint 'rule'.*{reason}"):
        solved(lambda: cc.Program(cp.Minimize(cp.sum_squares(x)), rule=rule(x)))
