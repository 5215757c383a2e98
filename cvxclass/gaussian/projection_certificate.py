"""Proof that directions are the best ones.

Every eigenvector satisfies the KKT conditions of a ratio w'Bw / w'Sw. It is the global maximum
exactly if λS - B is also positive semidefinite on the directions still allowed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh, qr, svdvals

from cvxclass.core.arrays import EPS, Floats
from cvxclass.gaussian.estimate import Estimate
from cvxclass.gaussian.frame import reciprocal
from cvxclass.gaussian.moments import Moments
from cvxclass.gaussian.report import ScatterReport, allowance, largest, left_out, span_conditions
from cvxclass.gaussian.whitening import TOLERANCE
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
    estimate: Estimate, F: Floats, V: Floats, values: Floats, orthonormal: bool = False
) -> ProjectionReport:
    """Judge the columns of V, weights on the features, as maximisers of w'F'Fw / w'Sw.

    The estimate's whitening of S is checked, and then used to measure everything else.
    """
    (S,), (floor,), W, moments = estimate.shrunk(), estimate.floors, estimate.W, estimate.moments
    tolerance, rank, count = allowance(floor), W.shape[1], len(values)
    weights, (gram,) = moments.frame.weights(V), estimate.along(V)
    unit = reciprocal(np.sqrt(np.diag(gram)))
    G, A = F @ W, W.T @ (S @ weights) * unit
    residuals = G.T @ (G @ A) - A * values
    bounds = np.pad(svdvals(G) ** 2 if rank else [], (0, count))[:count]
    if orthonormal:
        gram = V.T @ V
        normals = (moments.frame.along(V.T) @ W).T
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
        *_optimality(
            "B", "S", "V'V" if orthonormal else "V'SV", gram, residuals, values, bounds, tolerance
        ),
    ]
    title = "Fisher's discriminant"
    return _report(title, checks, attained, bounds, rank, len(V), floor, estimate.shrinkage)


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
        *_optimality("C", "I", "V'V", gram, residuals, values, spectrum[:count], tolerance),
        largest("reconstruction", "error = Σ discarded λ", [errors / (total or 1)], tolerance),
    ]
    title = f"principal components, {count} of {len(V)}"
    return _report(title, checks, np.diag(projected), spectrum[:count], len(C), len(V), floor)


def _optimality(
    B: str,
    S: str,
    normalised: str,
    gram: Floats,
    residuals: Floats,
    values: Floats,
    bounds: Floats,
    tol: float,
) -> list[Condition]:
    """The directions' conditions. ``bounds`` are the least λ with λS - B ⪰ 0 after deflation."""
    # Each direction is judged against its own value, down to the rounding of the largest.
    size = bounds + 64 * EPS * np.sqrt(len(residuals)) * bounds.max(initial=0) / TOLERANCE
    size[size == 0] = 1
    places = [f"direction {j}" for j in range(len(values))]
    slopes, excess = np.linalg.norm(residuals / size, axis=0), np.maximum(bounds - values, 0)
    return [
        largest("normalisation", f"{normalised} = I", gram - np.eye(len(gram)), tol, places),
        largest("stationarity", f"{B} w = λ {S} w", slopes, tol, places),
        largest("global optimality", f"λ {S} - {B} ⪰ 0, deflated", excess / size, tol, places),
    ]


def _report(
    title: str,
    checks: list[Condition],
    attained: Floats,
    bounds: Floats,
    rank: int,
    features: int,
    floor: float,
    shrinkage: float = 0.0,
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
        shrinkage=shrinkage,
    )
