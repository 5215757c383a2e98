"""The scaling that turned a data file's rows into those that a saved solution was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from cvxclass.core import threads
from cvxclass.core.arrays import Floats, Matrix, as_matrix, dense
from cvxclass.kernels.functions import CHUNK_VALUES

#: What a caller may say that their rows are.
ROWS = ("raw", "standardized")


@dataclass(frozen=True, eq=False)
class Standardization:
    """x ↦ (x − mean) / scale. Without a mean, sparse rows stay sparse.

    ``rows`` says which side of this map new rows are on, and is None if the caller has not said.
    """

    mean: Floats | None
    scale: Floats
    rows: str | None = None

    @classmethod
    def of(cls, X: Matrix, centre: bool) -> Self:
        """The map that gives each feature variance 1 and, with ``centre``, mean 0."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=centre).fit(dense(X) if centre else X)
        return cls(scaler.mean_ if centre else None, scaler.scale_)

    def __call__(self, X: Any) -> Matrix:
        """Raw rows, standardised to the same bits as by scikit-learn, as fingerprints need."""
        X = as_matrix(X)
        if self.mean is not None:
            return (dense(X) - self.mean) / self.scale
        X = sp.csr_array(X, copy=True)
        X.data *= (1 / self.scale)[X.indices]
        return X

    def evaluate(self, function: Any, X: Matrix) -> Floats:
        """A function of standardised rows, on the caller's."""
        if self.rows == "raw":
            return np.concatenate([function(self(piece)) for piece in self._pieces(X)])
        if self.rows is None:
            raise ValueError(
                "This solution was trained on standardised features, and cannot tell whether "
                'these rows are. Call cc.load(path, rows="raw") to pass rows as the data file has '
                'them, or rows="standardized" if you scale them yourself.'
            )
        return function(X)

    def _pieces(self, X: Matrix) -> Iterator[Matrix]:
        """The rows, few enough at a time to be made dense."""
        height = X.shape[0] if self.mean is None else max(CHUNK_VALUES // X.shape[1], 1)
        return (X[span] for span in threads.spans(X.shape[0], height))
