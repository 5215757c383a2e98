"""Proof that Gaussian densities have the greatest likelihood.

In the natural parameters Θ = Σ⁻¹ and η = Θμ the negative log-likelihood is convex, and its
gradient vanishes exactly where the model's moments are the data's. The dual value is the entropy
of a Gaussian with the data's covariance, and the gap is a Kullback-Leibler divergence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.summaries import Moments, Variances
from cvxclass.gaussian.whitening_certificate import (
    TOLERANCE,
    ScatterReport,
    allowance,
    largest,
    left_out,
    rounding_floor,
    span_conditions,
    variance_floor,
)
from cvxclass.verify.report import Condition


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GaussianReport(ScatterReport):
    """Whether a Gaussian model is the maximum-likelihood estimate.

    ``primal`` is the mean negative log-likelihood of the standardised rows, given their classes.
    The gap is relative to half the dimension, the size of the quadratic term.
    """


def certify_gaussian(
    moments: Moments,
    covariances: Sequence[Floats],
    means: Floats,
    whitenings: Sequence[Floats],
    *,
    shrinkage: float = 0.0,
    scales: Floats | float = 1.0,
    places: Sequence[str] = (),
) -> GaussianReport:
    """Judge class means and precisions WW', given one for all classes or one for each.

    ``covariances`` are the data's, before shrinkage toward ``scales`` times the target.
    ``places`` names the classes.
    """
    shared, F = len(covariances) == 1, moments.between()
    errors = np.split(_mean_errors(moments, means), len(covariances))
    shares = np.split(moments.shares, len(covariances))
    floor = primal = gap = 0.0
    misfits, distances, losses = [], [], []
    models = zip(whitenings, np.resize(scales, len(covariances)), strict=True)
    for S, (W, scale), error, share in zip(covariances, models, errors, shares, strict=True):
        C = moments.shrunk(S, shrinkage, scale)
        floor = max(floor, rounding_floor(moments, C, W))
        M, rank, squares = W.T @ C @ W, W.shape[1], ((error @ W) ** 2).sum(axis=1)
        log_det = 2 * _log_volume(moments, W)
        primal += share @ (rank * math.log(2 * math.pi) - log_det + np.trace(M) + squares) / 2
        gap += share @ (np.trace(M) - rank - np.linalg.slogdet(M)[1] + squares) / 2
        misfits.append(np.abs(M - np.eye(rank)).max(initial=0))
        distances.extend(np.sqrt(squares))
        losses.append([left_out(moments, C, W, F), _pool_left_out(moments, C, W)])
    tolerance, S_name = allowance(floor), "S" if shared else "S_k"
    checks = [
        *span_conditions(moments),
        largest("means", "η_k = Θ m_k", distances, tolerance, places),
        largest("covariance", f"Θ⁻¹ = {S_name}, as W'{S_name}W = I", misfits, tolerance, places),
        largest("range", "the rows vary only within Θ's range", losses, tolerance, places),
    ]
    model, features = "LDA" if shared else "QDA", len(moments.frame.origin)
    return _report(model, len(means), checks, primal, gap, rank, features, floor, shrinkage)


def _pool_left_out(moments: Moments, C: Floats, W: Floats) -> float:
    """The largest share of a coordinate's pooled variance that lies outside one class's range."""
    if W.shape[1] == np.count_nonzero(moments.target):
        return 0.0
    rest = np.eye(len(C)) - C @ W @ W.T
    unseen = np.abs(np.einsum("ij,ij->i", rest @ moments.within, rest))
    return float((unseen * reciprocal(moments.target + variance_floor(moments))).max())


def _log_volume(moments: Moments, W: Floats) -> float:
    """log det(Θ) / 2 for standardised features, on the range of Θ = WW'."""
    triangle = np.linalg.qr(W * np.sqrt(moments.target)[:, None], mode="r")
    return float(np.log(np.abs(np.diag(triangle))).sum())


def certify_spherical(
    moments: Variances,
    means: Floats,
    variance: float,
    shrinkage: float = 0.0,
    places: Sequence[str] = (),
) -> GaussianReport:
    """Judge class means and a covariance of ``variance`` times the identity."""
    (k, d), unit = means.shape, moments.total_variance
    squares = (_mean_errors(moments, means) ** 2).sum(axis=1) / variance
    distance = moments.counts @ squares / moments.counts.sum()
    ratio = moments.shrunk(shrinkage) / variance if unit else 1.0
    primal = (d * (math.log(2 * math.pi * variance / (unit or 1)) + ratio) + distance) / 2
    gap = (d * (ratio - 1 - math.log(ratio)) + distance) / 2 if ratio else math.inf
    checks = [
        largest("means", "η_k = θ m_k", np.sqrt(squares), TOLERANCE, places),
        largest("variance", "1/θ = tr(S)/d", [ratio - 1], TOLERANCE),
    ]
    return _report("nearest mean", k, checks, primal, gap, d, d, 16 * EPS, shrinkage)


def quadratic_rule(
    moments: Moments,
    whitenings: Sequence[Floats],
    scales: Floats,
    priors: Floats,
    offsets: Floats,
    floor: float,
) -> Condition:
    """The condition that the scores offset_k - (x - m_k)'Θ_k(x - m_k)/2 are Bayes' rule.

    Θ_k is W_k W_k' in the span of the rows, and outside it varies as 1 / the class's scale.
    """
    levels = offsets - np.log(priors) - [_log_volume(moments, W) for W in whitenings]
    levels += moments.outside * np.log(scales) / 2
    formula = "g_k(m_k) = ln P_k + ln det(Θ_k)/2"
    return largest("Bayes rule", formula, [np.ptp(levels)], allowance(floor))


def linear_rule(
    centred_means: Floats,
    priors: Floats,
    images: Floats,
    coefficients: Floats,
    offsets: Floats,
    variances: Floats | float = 1.0,
    floor: float = 0.0,
) -> Condition:
    """The condition that the scores x·w_k + b_k are Bayes' rule for the certified densities.

    ``images`` has a column Θ m_k per class, and ``coefficients`` the w_k in the same coordinates,
    which have these ``variances``.
    """
    squares = np.einsum("kj,jk->k", centred_means, images)
    deviations = np.sqrt(variances)
    slopes = (coefficients - images).T * deviations / (np.abs(images.T * deviations).max() or 1)
    levels = (offsets - np.log(priors) + squares / 2) / (1 + squares.max())
    formula = "w = Θ m, b = ln P - m'Θm/2"
    return largest("Bayes rule", formula, [slopes, levels], allowance(floor))


def _mean_errors(moments: Moments | Variances, means: Floats) -> Floats:
    """How far the means are from the data's, beyond the rounding of the inputs."""
    errors = means - moments.means
    return np.sign(errors) * np.maximum(np.abs(errors) - moments.noise, 0)


def _report(
    model: str,
    classes: int,
    checks: list[Condition],
    primal: float,
    gap: float,
    rank: int,
    features: int,
    floor: float,
    shrinkage: float,
) -> GaussianReport:
    relative = float(abs(gap) / max(rank / 2, 0.5))
    return GaussianReport(
        title=f"{model}, maximum likelihood ({classes} classes{', shrunk' * (shrinkage > 0)})",
        checks=(*checks, Condition("gap", "(P - D) / (d/2)", relative, TOLERANCE)),
        primal=float(primal),
        dual=float(primal - gap),
        gap=relative,
        rank=rank,
        features=features,
        floor=floor,
        shrinkage=shrinkage,
    )
