"""A kernel's eigenvalues: on a sample, on an interval and on a circle."""

import math
from typing import Any

import numpy as np
from scipy.linalg import eigh, eigvalsh

from cvxclass.analysis.theory.inputs import gram_of, require_decomposable, validated
from cvxclass.core import threads
from cvxclass.core.arrays import Floats, as_vector, dense
from cvxclass.core.errors import NotCertified, TooLarge
from cvxclass.core.parameters import require_count, require_positive
from cvxclass.kernels.base import Clipped, Kernel
from cvxclass.kernels.standard import RBF, Linear
from cvxclass.kernels.supplied import Precomputed, as_kernel

#: The most eigenvalues or coefficients of a kernel on an interval or a circle.
MAX_COUNT = 500
#: Quadrature stops when it has this accuracy, relative to the largest value.
ACCURACY = 1e-6
#: Nyström's formula divides by λ, so below this share of the largest, rounding exceeds ACCURACY.
LEAST_EIGENVALUE = 1e-10
#: The most points at which eigenfunctions are evaluated.
MAX_POINTS = 100_000


def gram_spectrum(X: Any, kernel: Any = None) -> Floats:
    """The N eigenvalues of the Gram matrix, largest first, negative ones included.

    Divided by N, they estimate the Mercer eigenvalues under the distribution of the rows.

    Examples
    --------
    >>> gram_spectrum([[3, 0], [0, 2], [4, 0]]).round(9).tolist()
    [25.0, 4.0, 0.0]
    """
    inputs, kernel = validated(X, kernel)
    with threads.cores():
        if type(kernel) is Linear and inputs.shape[1] < inputs.shape[0]:
            # XX′ has the eigenvalues of the smaller X′X, and zeros.
            require_decomposable(inputs.shape[1])
            values = np.maximum(eigvalsh(dense(inputs.T @ inputs))[::-1], 0)
            return np.pad(values, (0, inputs.shape[0] - len(values)))
        return eigvalsh(gram_of(inputs, kernel)[0], overwrite_a=True, check_finite=False)[::-1]


def mercer_spectrum(kernel: Any, interval: Any = (0.0, 1.0), count: int = 10) -> Floats:
    """The largest λ for which ∫ K(x, z) φ(z) dz = λ φ(x) on an interval, for one feature.

    They are found by Gauss-Legendre quadrature, refined until they change by less than 1e-6 of
    the largest.

    Examples
    --------
    >>> mercer_spectrum(RBF(gamma=1), (0, 1), count=3).round(4).tolist()
    [0.8648, 0.1262, 0.0086]
    """
    return _quadrature(_on_the_line(kernel, count), interval, count)[0]


def mercer_eigenfunctions(
    kernel: Any, x: Any, interval: Any = (0.0, 1.0), count: int = 4
) -> Floats:
    """The φ that go with ``mercer_spectrum``'s λ, at the points x: a column for each.

    They are orthonormal on the interval, so K(x, z) = Σ λ φ(x) φ(z), and each is signed to be
    positive near the right end. Nyström's formula, φ(x) = ∫ K(x, z) φ(z) dz / λ, evaluates them.

    Examples
    --------
    >>> mercer_eigenfunctions(Linear(), [0.5, 1], count=1).round(4).tolist()  # √3 x
    [[0.866], [1.7321]]
    """
    kernel = _on_the_line(kernel, count)
    points = as_vector("x", x, np.size(x), per="point, in one feature")[:, None]
    if len(points) > MAX_POINTS:
        raise TooLarge(f"x has {len(points):,} points, past the limit of {MAX_POINTS:,}. Split it.")
    values, nodes, root = _quadrature(kernel, interval, count)
    if (known := np.count_nonzero(values > LEAST_EIGENVALUE * np.abs(values).max())) < count:
        raise ValueError(
            f"{kernel!r} has only {known} eigenvalues above rounding on this interval, and the "
            f"others do not determine their functions. Pass count={known}."
        )
    with threads.cores():
        largest = len(root) - count, len(root) - 1
        U = eigh(root[:, None] * gram_of(nodes, kernel)[0] * root, subset_by_index=largest)[1]
        U = U[:, ::-1]
        clear = np.abs(U[::-1]) > 1e-3 * np.abs(U).max(axis=0)
        U *= np.sign(U[::-1][clear.argmax(axis=0), np.arange(count)])
        weights, spans = root[:, None] * U / values, threads.spans(len(points), 2048)
        return np.vstack([kernel(points[rows], nodes) @ weights for rows in spans])


def _quadrature(kernel: Kernel, interval: Any, count: int) -> tuple[Floats, Floats, Floats]:
    """The eigenvalues, with the nodes and the roots of the weights at which they converged."""
    from scipy.special import roots_legendre

    low, high = as_vector("interval", interval, 2, per="end")
    if not low < high:
        raise ValueError(f"interval must be (low, high) with low < high, not {interval!r}.")
    before = np.full(count, np.inf)
    with threads.cores():
        for order in (size for size in 2 ** np.arange(6, 13) if size >= 2 * count):
            nodes, weights = roots_legendre(order)
            nodes = low + (nodes[:, None] + 1) * (high - low) / 2
            root = np.sqrt(weights * (high - low) / 2)
            values = eigvalsh(root[:, None] * gram_of(nodes, kernel)[0] * root)[::-1]
            if np.abs(values[:count] - before).max() <= ACCURACY * np.abs(values).max():
                return values[:count], nodes, root
            before = values[:count]
    raise NotCertified(
        f"The eigenvalues of {kernel!r} had not settled at 4,096 nodes, so it varies too fast for "
        "this interval. Use a shorter one, or gram_spectrum on a grid."
    )


def fourier_spectrum(kernel: Any, period: float = 1.0, count: int = 10) -> Floats:
    """The Fourier coefficients λ₀, λ₁, ... of a shift-invariant kernel, made periodic.

    For K(x, z) = k(x − z) in one feature, Σₘ k(t + mT) = Σₙ λₙ exp(2πi n t / T), and λ₋ₙ = λₙ.
    The squared norm of f = Σ aₙ exp(2πi n t / T) is Σ |aₙ|² / λₙ. The Gaussian has a closed form;
    other kernels are integrated, and must decay.

    Examples
    --------
    >>> expected = np.sqrt(np.pi) * np.exp(-np.pi**2 * np.arange(3) ** 2)
    >>> np.allclose(fourier_spectrum(RBF(gamma=1), count=3), expected, rtol=1e-12, atol=0)
    True
    """
    kernel = _on_the_line(kernel, count)
    require_positive("period", period)
    frequency = 2 * np.pi * np.arange(count) / period
    if type(kernel) is RBF:
        gamma = kernel.gamma
        return math.sqrt(np.pi / gamma) / period * np.exp(-(frequency**2) / (4 * gamma))
    return _cosine_transform(kernel, period, frequency) / period


def _cosine_transform(kernel: Kernel, period: float, frequency: Floats) -> Floats:
    from scipy.integrate import quad_vec

    def k(t: Any) -> Floats:
        return kernel(np.reshape(t, (-1, 1)), [[0.0]])[:, 0]

    peak, grid = abs(k(0.0)[0]), period * np.array([-1.3, -0.21, 0.0, 0.017, 0.4, 2.9])
    moved = kernel(grid[:, None]).ravel() - k(grid[:, None] - grid)
    if np.abs(moved).max() > ACCURACY * peak:
        raise ValueError(
            f"{kernel!r} is not a function of x − z, so it has no Fourier form. "
            "Use mercer_spectrum or gram_spectrum."
        )
    # Breaks at every scale keep the quadrature from stepping over a narrow peak.
    breaks = period * 2.0 ** np.arange(-40, 15, 0.5)
    last = int(np.flatnonzero(np.append(True, np.abs(k(breaks)) > 1e-14 * peak))[-1])
    if last < len(breaks):
        values, error = quad_vec(
            lambda t: 2 * k(t) * np.cos(frequency * t),
            0, breaks[last], points=breaks[:last], norm="max", limit=2_000,
        )  # fmt: skip
        if error <= ACCURACY * np.abs(values).max():
            return values
    raise NotCertified(
        f"{kernel!r} decays too slowly to integrate at period {period:g}. Use a longer period, "
        "or mercer_spectrum."
    )


def _on_the_line(kernel: Any, count: int) -> Kernel:
    require_count("count", count)
    if count > MAX_COUNT:
        raise TooLarge(f"count={count:,} is past the limit of {MAX_COUNT}. Ask for fewer.")
    kernel = as_kernel(kernel)
    kernel.validate()
    if isinstance(kernel, Precomputed | Clipped):
        raise ValueError(f"{kernel!r} is defined on a sample only. Use gram_spectrum.")
    return kernel
