"""The smallest enclosing ball."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvxclass as cc
from cvxclass import theory

TRIANGLE = np.array([[0, 0], [2, 0], [1, 3**0.5], [1, 0.5]])
KERNELS = [cc.Linear(), cc.Polynomial(2), cc.RBF(0.3), cc.Tanh(0.5).clipped()]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_an_equilateral_triangle_in_any_units(scale, shift):
    ball = theory.smallest_ball(TRIANGLE * scale + shift)
    assert ball.radius == pytest.approx(scale * 2 / 3**0.5, rel=1e-9)
    assert ball.beta == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])


def test_degenerate_sets():
    assert theory.smallest_ball([[3.0, 4]]).radius == 0
    assert theory.smallest_ball(np.full((7, 2), 0.1), cc.RBF()).radius == 0
    angles = np.tile(np.arange(50), 2) * 2 * np.pi / 50
    assert theory.smallest_ball(np.c_[np.cos(angles), np.sin(angles)]).radius == pytest.approx(1)
    assert theory.smallest_ball(sp.eye_array(40).tocsr()).radius ** 2 == pytest.approx(39 / 40)


def test_orthogonal_rows_all_carry_the_sphere():
    ball = theory.smallest_ball(np.arange(900.0)[:, None], cc.RBF(100))
    assert ball.radius**2 == pytest.approx(899 / 900, rel=1e-10)
    assert len(ball.support) == 900


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_radius_is_that_of_the_primal_cone_program_and_of_the_statement(kernel, seed):
    X = np.random.default_rng(seed).normal(size=(25, 3))
    values, vectors = np.linalg.eigh(kernel(X))
    Z = vectors[:, values > 1e-11] * np.sqrt(values[values > 1e-11])
    centre = cp.Variable((1, Z.shape[1]))
    farthest = cp.max(cp.norm(Z - np.ones((25, 1)) @ centre, axis=1))
    radius = cp.Problem(cp.Minimize(farthest)).solve(solver="CLARABEL")
    ball, program = theory.smallest_ball(X, kernel), theory.ball_program(X, kernel)
    assert ball.radius == pytest.approx(radius, rel=1e-6)
    assert program.problem.solve(solver="CLARABEL") == pytest.approx(radius**2, rel=1e-6)
    program.fill({"beta": ball.beta})
    assert program.solution().kkt().ok
    assert pickle.loads(pickle.dumps(ball)).kkt().points["distance"].max() == ball.radius


@pytest.mark.parametrize(
    ("beta", "failed"),
    [
        ([1 / 3, 1 / 3, 1 / 3, -0.1], {"multipliers of the sphere"}),
        ([1, 1, 1, 0], {"multipliers of the sphere"}),
        ([0.5, 0.5, 0, 0], {"complementarity of the sphere", "gap", "precision"}),
        ([0, 0, 0, 0], {"balance", "gap", "precision"}),
    ],
)
def test_wrong_weights_fail_and_still_bracket_the_optimum(beta, failed):
    program = theory.ball_program(TRIANGLE)
    program.fill({"beta": np.array(beta, float)})
    report = program.solution().kkt()
    assert set(report.failed) == failed
    assert report.dual - 1e-12 <= 4 / 3 <= report.primal + 1e-12


def test_refusals():
    with pytest.raises(cc.IndefiniteKernel):
        theory.smallest_ball([[1], [2]], cc.Tanh(2, 1))
    with pytest.raises(cc.NotCertified, match="precision"):
        theory.smallest_ball(TRIANGLE, cc.RBF(1e-12))
    with pytest.raises(cc.TooLarge):
        theory.ball_program(np.arange(5001.0)[:, None], cc.RBF())
