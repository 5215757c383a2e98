import numpy as np
import pytest
from research_forms import Ball, Fair, Hinge, rows

import cvxclass as cc

X, Y = rows()
SVM, RBF = cc.SoftMarginPrimal, cc.RBF(0.3)


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_c_from_lambda(seed):
    X, y = rows(seed=seed)
    found = cc.equivalent(cc.RKHS(0.013, kernel=RBF), SVM(kernel=RBF), X, y, find="C")
    assert found
    assert (found.value, found.scale) == pytest.approx((1 / (2 * 0.013 * 40), 1), rel=1e-6)
    assert "evidence on these rows, not a theorem" in " ".join(str(found).split())


def test_it_finds_c_from_nu():
    rho = cc.NuSVM(0.53, RBF).solve(X, Y)["rho"]
    found = cc.equivalent(cc.NuSVM(0.53, RBF), SVM(kernel=RBF), X, Y, find="C")
    assert found.ok
    assert (found.value, found.scale) == pytest.approx((1 / (40 * rho), rho), rel=1e-5)


@pytest.mark.parametrize("C", [0.1])
def test_it_finds_the_reduced_hulls_from_c(C):
    found = cc.equivalent(SVM(C), cc.NearestPoints(), X, Y, find="cap")
    assert found.ok
    assert found.value == pytest.approx(2 * C / SVM(C).solve(X, Y).alpha.sum(), rel=1e-5)


def test_a_penalty_against_a_norm_ball():
    found = cc.equivalent(SVM(0.2), Ball(), X, Y, find="radius")
    assert found.ok
    assert found.value == pytest.approx(np.linalg.norm(SVM(0.2).solve(X, Y).w), rel=1e-6)
    # The linear program's solution jumps over the ball's, at one C.
    found = cc.equivalent(Ball(0.9, p=1), cc.L1SVM(), X, Y, find="C")
    assert found.ok
    assert found.value == pytest.approx(1 / Ball(0.9, p=1).solve(X, Y)["ball"], rel=1e-5)


@pytest.mark.parametrize("find", [None, "C"])
@pytest.mark.parametrize("other", [cc.SquaredHinge(0.1), Hinge(0.1, on_b=1)], ids=repr)
def test_it_says_no(other, find):
    found = cc.equivalent(SVM(0.1), other, X, Y, find=find)
    assert (bool(found), found.verdict) == (False, "NOT EQUIVALENT")


def test_the_factor_must_be_positive_and_w_counts_off_the_rows():
    class Reversed(Hinge):
        def classifier(self, data, values):
            return cc.hyperplane(data, -values["w"], -values["b"])

    assert not cc.equivalent(Hinge(), Reversed(), X, Y)
    assert not cc.equivalent(SVM(9), cc.L1SVM(9), [[0, 0], [1, 2], [2, 4]], [-1, 1, 1])


def test_a_choice_of_intercept_is_no_difference():
    X, y = [[-3], [-1], [2], [4]], [-1, -1, 1, 1]
    assert np.ptp(SVM(0.01).solve(X, y).b_interval) > 1
    assert cc.equivalent(SVM(0.01), Hinge(0.01, on_b=1), X, y)
    assert cc.equivalent(Hinge(0.01, on_b=1), cc.WolfeDual(0.01), X, y)


def test_side_data_and_mistakes():
    assert cc.equivalent(Fair(100), SVM(), X, Y, side=X[:, 0])
    assert not cc.equivalent(Fair(0.05), SVM(), X, Y, side=X[:, 0])
    with pytest.raises(ValueError, match="Choose from C"):
        cc.equivalent(cc.RKHS(), SVM(), X, Y, find="lam")
    with pytest.raises(ValueError, match="takes a formulation"):
        cc.equivalent(SVM().solve(X, Y), SVM(), X, Y)


@pytest.mark.parametrize("other", [cc.SquaredHinge(), Hinge(on_b=1)], ids=repr)
def test_a_counterexample_is_small_and_true(other):
    X, y = cc.counterexample(SVM(), other)
    assert X.dtype.kind == "i"
    assert X.size <= 4
    assert np.abs(X).max() <= 3
    assert cc.equivalent(SVM(), other, X, y).verdict == "NOT EQUIVALENT"


def test_a_counterexample_is_repeatable():
    first, second = (cc.counterexample(SVM(), cc.Logistic()) for _ in range(2))
    assert all(map(np.array_equal, first, second))


def test_one_problem_has_no_counterexample():
    assert cc.counterexample(SVM(0.1), Hinge(0.1), trials=15) is None
    assert cc.counterexample(cc.NearestPoints(), cc.HardMarginPrimal(), trials=10) is None
    with pytest.raises(ValueError, match="side"):
        cc.counterexample(SVM(), Fair(), trials=3)
