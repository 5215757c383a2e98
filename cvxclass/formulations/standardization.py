"""The scaling that turned a data file's rows into those that a saved solution was trained on."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from cvxclass import threads
from cvxclass.arrays import Floats, Matrix, as_matrix, dense, squared_norms
from cvxclass.kernels.functions import CHUNK_VALUES

#: What a caller may say that their rows are.
ROWS = ("raw", "standardized")
_REMEDY = (
    'Call cc.load(path, rows="raw") to pass rows as the data file has them, or '
    'rows="standardized" if you scale them yourself.'
)


@dataclass(frozen=True, eq=False)
class Standardization:
    """x ↦ (x − mean) / scale. Without a mean, sparse rows stay sparse.

    ``rawest`` is the highest ``_rawness`` of a scaled training row, and at least 0.
    ``rows`` says which side of this map new rows are on, and is None if the caller has not said.
    """

    mean: Floats | None
    scale: Floats
    rawest: float = 0.0
    rows: str | None = None

    @classmethod
    def of(cls, X: Matrix, centre: bool) -> Self:
        """The map that gives each feature variance 1 and, with ``centre``, mean 0."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler(with_mean=centre).fit(dense(X) if centre else X)
        scaling = cls(scaler.mean_ if centre else None, scaler.scale_)
        rawest = max(scaling._rawness(scaling(piece)).max() for piece in scaling._pieces(X))
        return replace(scaling, rawest=max(float(rawest), 0.0))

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
            if self._plainly_raw(X):
                raise ValueError(
                    "This solution was trained on standardised features, and these rows are on "
                    f"the scale of the raw ones. {_REMEDY}"
                )
            message = f"This solution takes the rows for standardised already. {_REMEDY}"
            warnings.warn(message, UserWarning, stacklevel=4)
        return function(X)

    def _pieces(self, X: Matrix) -> Iterator[Matrix]:
        """The rows, few enough at a time to be made dense."""
        height = X.shape[0] if self.mean is None else max(CHUNK_VALUES // X.shape[1], 1)
        return (X[span] for span in threads.spans(X.shape[0], height))

    def _rawness(self, X: Matrix) -> Floats:
        """Twice the log of each row's odds of being raw, if its nonzero entries were Gaussian."""
        return squared_norms(X) - squared_norms(self(X)) - 2 * ((X != 0) @ np.log(self.scale))

    def _plainly_raw(self, X: Matrix) -> bool:
        """Whether most rows look more raw than any training row did once it was scaled.

        That bar holds however skewed the features are. The fewer the rows, the wider the margin.
        """
        rawness = self._rawness(X[:: max(X.shape[0] // 100, 1)])
        return bool(np.median(rawness) > self.rawest + 20 / len(np.unique(rawness)))
