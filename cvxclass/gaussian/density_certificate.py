"""Proof that Gaussian densities have the greatest likelihood.

In the natural parameters Θ = Σ⁻¹ and η = Θμ the negative log-likelihood is convex, and its
gradient vanishes exactly where the model's moments are the data's. The dual value is the entropy
of a Gaussian with the data's covariance, and the gap is a Kullback-Leibler divergence.

``primal`` is the mean negative log-likelihood of the standardised rows, given their classes. The
gap is relative to half the dimension, the size of the quadratic term.
"""

import math
from collections.abc import Sequence

import numpy as np

from cvxclass.core.arrays import EPS, Floats
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.report import (
    TOTAL_VARIANCES,
    ScatterReport,
    allowance,
    largest,
    left_out,
    shrinkage_notes,
    span_conditions,
)
from cvxclass.gaussian.whitening import TOLERANCE, variance_floor
from cvxclass.verify.report import Condition


def certify_gaussian(
    estimate: Estimate, means: Floats, places: Sequence[str] = ()
) -> ScatterReport:
    """Judge class means and the estimate's precisions WW'. ``places`` names the classes."""
    moments, count = estimate.moments, len(estimate.whitenings)
    errors, shares = np.split(_mean_errors(moments, means), count), np.split(moments.shares, count)
    primal = gap = 0.0
    misfits, distances, losses, F = [], [], [], moments.between()
    models = zip(estimate.shrunk(), estimate.whitenings, errors, shares, strict=True)
    for C, (W, *_), error, share in models:
        M, rank, squares = W.T @ C @ W, W.shape[1], ((error @ W) ** 2).sum(axis=1)
        log_det = 2 * _log_volume(moments, W)
        primal += share @ (rank * math.log(2 * math.pi) - log_det + np.trace(M) + squares) / 2
        gap += share @ (np.trace(M) - rank - np.linalg.slogdet(M)[1] + squares) / 2
        misfits.append(np.abs(M - np.eye(rank)).max(initial=0))
        distances.extend(np.sqrt(squares))
        losses.append([left_out(moments, C, W, F), _pool_left_out(moments, C, W)])
    floor = max(estimate.floors)
    tolerance, (model, S) = allowance(floor), ("LDA", "S") if count == 1 else ("QDA", "S_k")
    checks = [
        *span_conditions(moments),
        largest("means", "η_k = Θ m_k", distances, tolerance, places),
        largest("covariance", f"Θ⁻¹ = {S}, as W'{S}W = I", misfits, tolerance, places),
        largest("range", "the rows vary only within Θ's range", losses, tolerance, places),
    ]
    return _report(model, estimate, TOTAL_VARIANCES, checks, primal, gap, rank, floor)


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
    estimate: Estimate, means: Floats, variance: float, places: Sequence[str] = ()
) -> ScatterReport:
    """Judge class means and a covariance of ``variance`` times the identity."""
    moments, gamma = estimate.moments, estimate.shrinkage
    d, unit = means.shape[1], moments.target.mean()
    squares = (_mean_errors(moments, means) ** 2).sum(axis=1) / variance
    ratio = ((1 - gamma) * moments.within.mean() + gamma * unit) / variance if unit else 1.0
    distance = moments.shares @ squares
    primal = (d * (math.log(2 * math.pi * variance / (unit or 1)) + ratio) + distance) / 2
    gap = (d * (ratio - 1 - math.log(ratio)) + distance) / 2 if ratio else math.inf
    checks = [
        largest("means", "η_k = θ m_k", np.sqrt(squares), TOLERANCE, places),
        largest("variance", "1/θ = tr(S)/d", [ratio - 1], TOLERANCE),
    ]
    target = "the mean total variance times the identity"
    return _report("nearest mean", estimate, target, checks, primal, gap, d, 16 * EPS)


def quadratic_rule(estimate: Estimate, priors: Floats, offsets: Floats) -> Condition:
    """The condition that the scores offset_k - (x - m_k)'Θ_k(x - m_k)/2 are Bayes' rule.

    Θ_k is W_k W_k' in the span of the rows, and outside it varies as 1 / the class's scale.
    """
    volumes = [_log_volume(estimate.moments, each.W) for each in estimate.whitenings]
    levels = offsets - np.log(priors) - volumes
    levels += estimate.moments.outside * np.log(estimate.scales) / 2
    formula = "g_k(m_k) = ln P_k + ln det(Θ_k)/2"
    return largest("Bayes rule", formula, [np.ptp(levels)], allowance(max(estimate.floors)))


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


def _mean_errors(moments: Moments, means: Floats) -> Floats:
    """How far the means are from the data's, beyond the rounding of the inputs."""
    errors = means - moments.means
    return np.sign(errors) * np.maximum(np.abs(errors) - moments.noise, 0)


def _report(
    model: str,
    estimate: Estimate,
    target: str,
    checks: list[Condition],
    primal: float,
    gap: float,
    rank: int,
    floor: float,
) -> ScatterReport:
    relative, moments = float(abs(gap) / max(rank / 2, 0.5)), estimate.moments
    shrunk = ", shrunk" * (estimate.shrinkage > 0)
    return ScatterReport(
        title=f"{model}, maximum likelihood ({len(moments.counts)} classes{shrunk})",
        checks=(*checks, Condition("gap", "(P - D) / (d/2)", relative, TOLERANCE)),
        notes=shrinkage_notes(estimate, target, floor),
        primal=float(primal),
        dual=float(primal - gap),
        gap=relative,
        rank=rank,
        features=len(moments.frame.origin),
        floor=floor,
        shrinkage=estimate.shrinkage,
    )
