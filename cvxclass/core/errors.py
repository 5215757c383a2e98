"""The library's exceptions. Each carries its evidence, and its message names a remedy."""

from typing import Any


class CvxclassError(Exception):
    """Base of every error about a problem or its answer. Bad arguments raise ``ValueError``."""


class WitnessedError(CvxclassError):
    """An error with a ``witness``: a vector from which anyone can confirm the claim."""

    def __init__(self, message: str, witness: Any = None) -> None:
        super().__init__(message)
        self.witness = witness


class NotSeparable(WitnessedError):
    """No hard margin exists.

    ``witness`` has a non-negative weight per row. The weights sum to 1 within each class, and both
    weighted means are the same point of feature space. Without an intercept they sum to 1 over all
    rows, and the weighted mean of y x is the origin.
    """


class IndefiniteKernel(WitnessedError):
    """The Gram matrix is not positive semidefinite: ``witness`` is a unit v with v'Kv < 0."""


class Infeasible(WitnessedError):
    """No point satisfies the constraints.

    ``witness`` has a multiplier for each constraint by name. Weighted by them, the constraints add
    up to 0 ≤ −1.
    """


class Unbounded(WitnessedError):
    """The objective improves without end.

    ``witness["point"]`` is feasible, and stays so along ``witness["direction"]``, while the
    objective gains at least 1 per step. Both hold the variables by name.
    """


class NotCertified(CvxclassError):
    """No answer passed the certificate. ``solution`` is the best one found, if there was any."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class TooLarge(CvxclassError):
    """The problem is past a stated size limit. Raised before the memory is taken."""
