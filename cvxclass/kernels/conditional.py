"""Conditionally positive definite kernels: c′Kc ≥ 0 wherever Σ c = 0.

K is one exactly when, for any row r, the centred kernel

    K̃(x, z) = K(x, z) − K(x, r) − K(r, z) + K(r, r)

is positive semidefinite (Berg, Christensen and Ressel, 1984, lemma 3.2.1). K̃ puts the origin of
the feature space at r, which changes no problem that has a free intercept. Its functions are K's:

    Σ cᵢ K̃(x, xᵢ) = Σ cᵢ K(x, xᵢ) − (Σ cᵢ) K(x, r) − Σ cᵢ (K(r, xᵢ) − K(r, r)).
"""

from dataclasses import dataclass

import numpy as np

from cvxclass.core.arrays import EPS, Floats, Indices

#: What a report says of a centred Gram matrix.
CENTRED = (
    "The kernel is positive semidefinite only where Σ c = 0, which the free intercept ensures. "
    "The problem is stated on its centred Gram matrix; predictions use the kernel as given."
)


@dataclass(frozen=True, eq=False)
class Centre:
    """The row r on which a Gram matrix was centred, and K(r, x) for every row x."""

    row: int
    values: Floats

    def shift(self, columns: Indices, c: Floats) -> Floats:
        """Σ cᵢ (K(r, xᵢ) − K(r, r)), which passes from the terms of K̃ to the intercept."""
        return (self.values[columns] - self.values[self.row]) @ c

    def require_balance(self, c: Floats, tol: float) -> None:
        """Refuse a c whose function of K differs by more than tol from any function of K̃."""
        total = np.abs(c.sum(axis=0))
        if np.max(total - sum_rounding(c)) * np.abs(self.values).max() > tol:
            raise ValueError(
                f"|Σ c| = {total.max():.3g}, but this kernel is positive semidefinite only where "
                "Σ c = 0, so Σ c K(x, ·) has no norm. Pass coefficients that sum to 0."
            )

    def balanced(self, columns: Indices, c: Floats) -> tuple[Indices, Floats]:
        """The terms of K that go with these of K̃: row r takes up Σ c, unless that is rounding."""
        total = c.sum(axis=0)
        if (np.abs(total) <= sum_rounding(c)).all():
            return columns, c
        if self.row not in columns:
            place = np.searchsorted(columns, self.row)
            columns, c = np.insert(columns, place, self.row), np.insert(c, place, 0, axis=0)
        return columns, c - np.multiply.outer(columns == self.row, total)


def sum_rounding(c: Floats) -> Floats:
    """How far from zero rounding can leave the sum of coefficients that balance."""
    return 8 * EPS * np.sqrt(len(c)) * np.abs(c).sum(axis=0)


def centre_in_place(gram: Floats) -> Centre:
    """Turn K into K̃, about the row nearest to the mean, which keeps the entries small."""
    row = int(np.argmin(gram.diagonal() - 2 * gram.mean(axis=1)))
    centre, halves = Centre(row, gram[row].copy()), gram[row] - gram[row, row] / 2
    for values, half in zip(gram, halves, strict=True):
        # Adding the two halves first keeps the matrix exactly symmetric.
        values -= half + halves
    gram[row], gram[:, row] = 0, 0
    return centre
