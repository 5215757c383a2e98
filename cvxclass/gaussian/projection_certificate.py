"""Proof that directions are the best ones.

Every eigenvector satisfies the KKT conditions of a ratio w'Bw / w'Sw. It is the global maximum
exactly if λS - B is also positive semidefinite on the directions still allowed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigvalsh, qr, svdvals

from cvxclass.core.arrays import EPS, Floats
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.summaries import Moments
from cvxclass.gaussian.whitening_certificate import (
    TOLERANCE,
    ScatterReport,
    allowance,
    largest,
    left_out,
    rounding_floor,
    span_conditions,
)
from cvxclass.verify.report import Condition


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ProjectionReport(ScatterReport):
    """Whether directions are globally optimal. ``values`` is what each attains.

    ``primal`` is their sum, and ``dual`` the bound on it from the semidefinite relaxation.
    """

    values: tuple[float, ...]

    def facts(self) -> list[tuple[str, str]]:
        shown = ", ".join(f"{value:.6g}" for value in self.values[:8])
        return [*super().facts(), ("eigenvalues", shown + ", ..." * (len(self.values) > 8))]


def certify_fisher(
    moments: Moments,
    F: Floats,
    V: Floats,
    values: Floats,
    *,
    witness: Floats,
    shrinkage: float = 0.0,
    orthonormal: bool = False,
    title: str = "Fisher's discriminant",
) -> ProjectionReport:
    """Judge the columns of V, weights on the features, as maximisers of w'F'Fw / w'Sw.

    ``witness`` is a whitening of S. It is checked, and then used to measure everything else.
    """
    S, W, frame = moments.shrunk(moments.within, shrinkage), witness, moments.frame
    floor = rounding_floor(moments, S, W)
    tolerance, rank, count = allowance(floor), W.shape[1], len(values)
    weights = frame.weights(V)
    gram = weights.T @ S @ weights
    if frame.basis is not None:
        # Outside the span, S is the shrinkage times the identity.
        outside = (V - frame.directions(weights)) * frame.scale[:, None]
        gram += shrinkage * outside.T @ outside
    unit = reciprocal(np.sqrt(np.diag(gram)))
    G, A = F @ W, W.T @ (S @ weights) * unit
    residuals = G.T @ (G @ A) - A * values
    spectrum = np.pad(svdvals(G) ** 2 if rank else [], (0, count + 1))
    bounds = spectrum[:count].copy()
    if orthonormal:
        gram = V.T @ V
        normals = (frame.along(V.T) @ W).T
        order = np.argsort(-np.abs(normals).max(axis=1, initial=0))
        axes = qr(normals[order], mode="economic")[0][np.argsort(order)]
        for j in range(1, count):
            earlier = axes[:, :j]
            residuals[:, j] -= earlier @ (earlier.T @ residuals[:, j])
            bounds[j] = svdvals(G - G @ earlier @ earlier.T)[0] ** 2
    else:
        # Along an earlier direction, a residual is the rounding of V'SV times that larger ratio.
        residuals -= A @ np.triu(A.T @ residuals, 1)
    attained = ((F @ weights * unit) ** 2).sum(axis=0)
    checks = [
        *span_conditions(moments),
        largest("whitening", "W'SW = I", [W.T @ S @ W - np.eye(rank)], tolerance),
        largest("range", "B and S vanish outside W", [left_out(moments, S, W, F)], tolerance),
        _normalisation("V'V = I" if orthonormal else "V'SV = I", gram, tolerance),
        *_optimality("B", "S", residuals, values, bounds, spectrum[0], tolerance),
    ]
    return _report(title, checks, attained, bounds, rank, len(V), floor, shrinkage=shrinkage)


def certify_pca(
    moments: Moments, mean: Floats, V: Floats, values: Floats, error: float
) -> ProjectionReport:
    """Judge the columns of V as the axes of greatest variance (divisor N - 1) about the mean.

    ``error`` is the claimed mean squared distance of a row from its projection.
    """
    frame, count = moments.frame, len(values)
    C = moments.within * moments.total / (moments.total - 1)
    weights = frame.weights(V)
    images = C @ weights
    gram, projected, total = V.T @ V, weights.T @ images, float(np.trace(C))
    spectrum = np.pad(eigvalsh(C)[::-1], (0, count))
    floor = 16 * EPS * len(C)
    tolerance = allowance(floor)
    left = total - 2 * np.trace(projected) + np.vdot(projected, gram)
    errors = np.array([left, spectrum[count:].sum()]) - error * moments.total / (moments.total - 1)
    shift = np.abs(frame.origin - mean + frame.displacements(moments.means)[0])
    shift = np.maximum(shift - 2 * EPS * np.abs(mean), 0)
    residuals = frame.directions(images) - V * values
    checks = [
        *span_conditions(moments),
        largest("mean", "μ = m", [shift / np.sqrt(total or 1)], tolerance),
        _normalisation("V'V = I", gram, tolerance),
        *_optimality("C", "I", residuals, values, spectrum[:count], spectrum[0], tolerance),
        largest(
            "reconstruction",
            "error = Σ discarded λ",
            [errors / (total or 1)],
            tolerance,
        ),
    ]
    title = f"principal components, {count} of {len(V)}"
    return _report(title, checks, np.diag(projected), spectrum[:count], len(C), len(V), floor)


def _places(count: int) -> list[str]:
    return [f"direction {j}" for j in range(count)]


def _normalisation(formula: str, gram: Floats, tolerance: float) -> Condition:
    return largest(
        "normalisation", formula, gram - np.eye(len(gram)), tolerance, _places(len(gram))
    )


def _optimality(
    B: str, S: str, residuals: Floats, values: Floats, bounds: Floats, top: float, tolerance: float
) -> list[Condition]:
    """Stationarity and optimality. ``bounds`` are the least λ with λS - B ⪰ 0 after deflation."""
    # Each direction is judged against its own value, down to the rounding of the largest.
    size = bounds + 64 * EPS * np.sqrt(len(residuals)) * top / TOLERANCE
    size[size == 0] = 1
    places = _places(len(values))
    slopes, excess = np.linalg.norm(residuals / size, axis=0), np.maximum(bounds - values, 0)
    return [
        largest("stationarity", f"{B} w = λ {S} w", slopes, tolerance, places),
        largest(
            "global optimality", f"λ {S} - {B} ⪰ 0, deflated", excess / size, tolerance, places
        ),
    ]


def _report(
    title: str,
    checks: list[Condition],
    attained: Floats,
    bounds: Floats,
    rank: int,
    features: int,
    floor: float,
    **fields: Any,
) -> ProjectionReport:
    primal, dual = float(attained.sum()), float(bounds.sum())
    gap = abs(dual - primal) / (max(primal, dual) or 1)
    checks.append(Condition("gap", "(D - P) / D", gap, allowance(floor)))
    return ProjectionReport(
        title=title,
        checks=tuple(checks),
        primal=primal,
        dual=dual,
        gap=gap,
        maximises=True,
        values=tuple(attained.tolist()),
        rank=rank,
        features=features,
        floor=floor,
        **fields,
    )
