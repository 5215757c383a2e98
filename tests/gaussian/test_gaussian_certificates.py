"""Each condition is failed by a wrong point, and by that point alone where it can be."""

import json
import subprocess
import sys

import numpy as np
import pytest
from gaussian_problems import blobs, scatters
from scipy.linalg import eigh

import cvxclass as cc
from cvxclass.gaussian.density_certificate import certify_gaussian, certify_spherical
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.projection_certificate import certify_fisher, certify_pca
from cvxclass.gaussian.whitening import Whitening

X, y = blobs(0)
ONES = np.ones(len(y))
MOMENTS, PER_CLASS = Moments.of(X, y, ONES), Moments.of(X, y, ONES, per_class=True)
B, S = scatters(X, y)
RATIOS, DIRECTIONS = (part[..., ::-1] for part in eigh(B, S))
MODELS = [cc.NearestMean(), cc.LDA(), cc.QDA(), cc.Fisher(), cc.PCA(2)]


def whitening(C):
    return np.linalg.inv(np.linalg.cholesky(C)).T


def claiming(moments, whitenings):
    return Estimate(moments, [*map(Whitening, whitenings)], scales=np.ones(len(whitenings)))


def gaussian_failures(moments, means=MOMENTS.means, change=lambda W: W):
    whitenings = [whitening(C) for C in moments.modelled]
    whitenings[-1] = change(whitenings[-1])
    return certify_gaussian(claiming(moments, whitenings), means).failed


@pytest.mark.parametrize("moments", [MOMENTS, PER_CLASS], ids=["LDA", "QDA"])
def test_wrong_densities_fail(moments):
    assert gaussian_failures(moments) == []
    assert gaussian_failures(moments, means=MOMENTS.means + 1e-6) == ["means"]
    assert gaussian_failures(moments, change=lambda W: W[:, :3]) == ["range"]
    assert gaussian_failures(moments, change=lambda W: W * (1 + 1e-6)) == [
        "covariance",
        "range",
    ]
    assert "gap" in gaussian_failures(moments, change=lambda W: W * 1.01)


def test_the_gap_is_the_excess_of_the_objective():
    right, wrong = (
        certify_gaussian(claiming(MOMENTS, [whitening(C)]), MOMENTS.means + shift)
        for shift, C in [(0, S), (0.1, S + np.eye(4))]
    )
    assert wrong.dual == pytest.approx(right.primal, rel=1e-12)
    assert wrong.gap == pytest.approx((wrong.primal - right.primal) / 2)


def test_a_class_that_ignores_a_direction_of_the_others_fails():
    flat = np.c_[X[:, :3], X[:, 3] * (y > 0)]
    flat[:, 3] -= np.array([flat[y == k, 3].mean() for k in range(3)])[y]
    moments = Moments.of(flat, y, ONES, per_class=True)
    whitenings = [np.pad(whitening(moments.covariances[0][:3, :3]), ((0, 1), (0, 0)))]
    whitenings += map(whitening, moments.covariances[1:])
    report = certify_gaussian(claiming(moments, whitenings), moments.means)
    assert report.failed == ["range"]


def test_wrong_spheres_fail():
    claim, variance = Estimate(Moments.of(X, y, ONES, diagonal=True), []), np.trace(S) / 4
    assert certify_spherical(claim, MOMENTS.means, variance).ok
    assert certify_spherical(claim, MOMENTS.means + 1e-6, variance).failed == ["means"]
    assert certify_spherical(claim, MOMENTS.means, variance * (1 + 1e-6)).failed == ["variance"]
    assert "gap" in certify_spherical(claim, MOMENTS.means, variance * 1.01).failed


@pytest.mark.parametrize(
    ("kind", "part"),
    [(kind, "_offsets") for kind in (cc.NearestMean, cc.LDA, cc.QDA)]
    + [(kind, "_V") for kind in (cc.NearestMean, cc.LDA)],
)
def test_a_rule_that_is_not_the_densities_own_fails(kind, part):
    model = kind().fit(X, y)
    getattr(model, part)[0] += 1e-6
    assert model.kkt().failed == ["Bayes rule"]


def test_lda_certifies_its_directions():
    model = cc.LDA().fit(X, y)
    model.components_, model.eigenvalues_ = model.components_[::-1], model.eigenvalues_[::-1]
    assert model.kkt().failed == ["directions: global optimality"]


def fisher_failures(V, values, witness=DIRECTIONS, moments=MOMENTS, **options):
    return certify_fisher(
        claiming(moments, [witness]), moments.between(), V, values, **options
    ).failed


def test_wrong_directions_fail():
    V, values = DIRECTIONS[:, :2], RATIOS[:2]
    assert fisher_failures(V, values) == []
    assert fisher_failures(V * 1.001, values) == ["normalisation"]
    assert fisher_failures(V[:, :1] + 1e-6 * V[:, 1:], values[:1]) == ["stationarity"]
    assert fisher_failures(V, values * 1.001) == ["stationarity"]
    assert fisher_failures(V[:, ::-1], values[::-1]) == ["global optimality"]
    assert "whitening" in fisher_failures(V, values, witness=DIRECTIONS * [1, 1, 1, 1.01])


def test_a_lesser_eigenvector_is_stationary_but_not_optimal():
    assert fisher_failures(DIRECTIONS[:, 1:2], RATIOS[1:2]) == ["global optimality", "gap"]


def test_a_witness_cannot_hide_the_best_direction():
    assert fisher_failures(DIRECTIONS[:, 1:2], RATIOS[1:2], witness=DIRECTIONS[:, 1:]) == ["range"]


def test_dropping_a_perfect_feature_fails():
    moments, padded = Moments.of(np.c_[X, y], y, ONES), np.pad(DIRECTIONS, ((0, 1), (0, 0)))
    assert fisher_failures(padded[:, :2], RATIOS[:2], padded, moments) == ["range"]
    assert certify_gaussian(claiming(moments, [padded]), moments.means).failed == ["range"]


def test_wrong_orthonormal_directions_fail():
    fisher = cc.Fisher(3, orthonormal=True).fit(X, y)
    U, values = fisher.components_.T, fisher.eigenvalues_
    assert fisher_failures(U, values, orthonormal=True) == []
    assert "global optimality" in fisher_failures(U[:, ::2], values[::2], orthonormal=True)
    turned = np.c_[U[:, 0], U[:, 1] + 1e-6 * U[:, 2]]
    assert "stationarity" in fisher_failures(turned, values[:2], orthonormal=True)
    plain = DIRECTIONS[:, :2] / np.linalg.norm(DIRECTIONS[:, :2], axis=0)
    assert "normalisation" in fisher_failures(plain, RATIOS[:2], orthonormal=True)


def test_a_direction_that_leaves_the_span_fails():
    X, y = blobs(0, n=12, d=30)
    fisher, Z = cc.Fisher(1).fit(X, y), (X - X.mean(axis=0)) / X.std(axis=0)
    fisher._V[:, 0] += np.linalg.svd(Z)[2][-1] / X.std(axis=0)
    assert "normalisation" in fisher.kkt().failed


@pytest.mark.parametrize(("gamma", "failed"), [(1e-4, []), (1e-14, ["expansion"])])
def test_a_kernel_fit_reports_digits_that_transform_loses(gamma, failed):
    fisher = cc.Fisher(kernel=cc.RBF(gamma)).fit(X, y)
    assert fisher.kkt().failed == fisher.kkt(X, y).failed == failed
    assert any("last digits" in note for note in fisher.kkt().notes) == bool(failed)


def test_a_kernel_expansion_that_is_not_the_direction_fails():
    fisher = cc.Fisher(kernel=cc.RBF(0.5)).fit(X, y)
    fisher._map.function.c[0] += 1e-3
    assert fisher.kkt(X, y).failed == ["expansion"]


def test_wrong_axes_fail():
    moments = Moments.of(X, 0 * y, ONES)
    values, V = (part[..., ::-1] for part in eigh(np.cov(X.T)))
    error = values[2:].sum() * (1 - 1 / len(X))
    right = {"mean": X.mean(axis=0), "V": V[:, :2], "values": values[:2], "error": error}

    def failures(**wrong):
        return certify_pca(moments, **(right | wrong)).failed

    assert failures() == []
    assert failures(mean=X.mean(axis=0) + 1e-6) == ["mean"]
    assert failures(error=error * 1.001) == ["reconstruction"]
    assert failures(V=V[:, :2] + 1e-6 * V[:, 2:]) == ["stationarity"]
    assert failures(V=V[:, 1::-1], values=values[1::-1]) == ["global optimality"]
    assert "normalisation" in failures(V=V[:, :2] * 1.001)
    assert "gap" in failures(V=V[:, 1:3], values=values[1:3])


@pytest.mark.parametrize("model", MODELS[1:], ids=str)
def test_rows_outside_the_span_fail(model):
    X, y = blobs(0, n=12, d=30)
    assert model.fit(X, y).kkt(X, y).ok
    assert "span" in model.kkt(X + 0.01 * blobs(1, n=12, d=30)[0], y).failed


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_reports_recompute_from_the_rows_and_can_be_shown(model):
    changed = X.copy()
    changed[0, 0] += 1e-3
    assert not model.fit(X, y).kkt(changed, y).ok
    report = model.kkt(X, y)
    assert str(report).startswith("CERTIFIED OPTIMAL")
    assert len(report.points) == len(X)
    assert report.conditions["ok"].all()
    assert json.loads(json.dumps(report.to_dict()))["gap"] < 1e-12


def test_certificates_import_no_solver():
    code = (
        "import sys; from cvxclass.gaussian import density_certificate, projection_certificate;"
        "sys.exit(any(m.startswith(('cvxpy', 'cvxclass.solvers')) for m in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
