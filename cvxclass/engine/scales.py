"""The two scales of regularisation, related by C = 1/(2 λ N)."""

from dataclasses import dataclass
from typing import Any

from cvxclass.core.parameters import as_given, require_positive, unboxed


def C_from_lam(lam: float, n: float) -> float:
    """The C at which the SVM has the solution of the RKHS problem; n is the sum of the weights.

    >>> C_from_lam(0.01, 100)
    0.5
    """
    require_positive("lam", lam)
    require_positive("n", n)
    return 1 / (2 * as_given(unboxed(lam)) * as_given(unboxed(n)))


def lam_from_C(C: float, n: float) -> float:
    """The λ at which the RKHS problem has the solution of the SVM; n is the sum of the weights.

    >>> lam_from_C(0.5, 100)
    0.01
    """
    require_positive("C", C)
    return C_from_lam(C, n)


class Converted(float):
    """1/(2 * other * n), rounded. It remembers both, so that ``exact()`` can convert exactly."""

    other: float
    n: float


@dataclass(frozen=True)
class AwaitingN:
    """The C of a given λ, or the λ of a given C, until the data says what N is."""

    other: float

    def given_n(self, n: float) -> float:
        value = Converted(C_from_lam(self.other, n))
        value.other, value.n = self.other, n
        return value

    def __repr__(self) -> str:
        return f"1/(2 * {self.other:g} * N)"


def other_scale(value: Any, n: float | None) -> Any:
    """λ for a C, or C for a λ."""
    if isinstance(value, AwaitingN):
        return value.other
    return AwaitingN(value) if n is None else unboxed(C_from_lam(value, n))


def same_scale(value: Any, n: float | None) -> Any:
    """The value itself, as a number if it awaited an N that is now known."""
    return value.given_n(n) if isinstance(value, AwaitingN) and n is not None else value
