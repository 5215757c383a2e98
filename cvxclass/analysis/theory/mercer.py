"""Mercer's condition, tested on a set of points."""

from dataclasses import dataclass
from typing import Any

from scipy.linalg import eigh

from cvxclass.analysis.theory.inputs import gram_of, validated
from cvxclass.core import threads
from cvxclass.core.arrays import Floats
from cvxclass.kernels.definiteness import rounding_allowance
from cvxclass.verify.report import Condition, Report


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MercerTest(Report):
    """What ``mercer_test`` returns. ``ok`` means positive semidefinite on these rows.

    Attributes
    ----------
    least_eigenvalue
        Of the Gram matrix.
    witness
        A unit vector v whose v'Kv is that eigenvalue, if it is negative beyond rounding; else None.
    """

    least_eigenvalue: float
    witness: Floats | None

    @property
    def verdict(self) -> str:
        return "POSITIVE SEMIDEFINITE" if self.ok else "NOT A MERCER KERNEL"

    def facts(self) -> list[tuple[str, str]]:
        return [("least eigenvalue", f"{self.least_eigenvalue:.6g}")]


def mercer_test(X: Any, kernel: Any) -> MercerTest:
    """Test Mercer's condition, v'Kv ≥ 0 for every v, on these rows.

    A failure proves that the kernel is no inner product. A pass speaks for these rows only.

    Examples
    --------
    >>> import cvxclass as cc
    >>> result = mercer_test([[0], [1]], cc.Polynomial(degree=2, coef0=-1))
    >>> result.ok, round(result.least_eigenvalue, 3)
    (False, -0.618)
    """
    inputs, kernel = validated(X, kernel)
    with threads.cores():
        gram, eps = gram_of(inputs, kernel)
        v = eigh(gram, subset_by_index=(0, 0), check_finite=False)[1][:, 0]
        least = float(v @ gram @ v)
    check = Condition("Mercer", "v′Kv ≥ 0", max(0.0, -least), rounding_allowance(gram, eps))
    if not check.ok:
        note = "The vector v in .witness proves it. kernel.clipped() removes what is negative."
    elif kernel.definite:
        note = "This kernel is positive semidefinite on any rows, by construction."
    else:
        note = "This holds for these rows; others may fail."
    return MercerTest(
        title=f"{kernel!r} on {len(gram):,} rows",
        checks=(check,),
        notes=(note,),
        least_eigenvalue=least,
        witness=None if check.ok else v,
    )
