"""Which training data a solution belongs to."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from cvxclass.core.arrays import Indices
from cvxclass.core.data import Data, InputFormat, Samples
from cvxclass.engine.standardization import Standardization


@dataclass(frozen=True, eq=False)
class Provenance:
    """Which rows of which training set a solution belongs to, without the rows themselves."""

    format: InputFormat
    classes: NDArray[Any]
    rows: Indices
    labels: Indices
    n_samples: int
    #: Filled in when the training data is let go.
    fingerprint: str | None = None
    #: Whether all this was read from a file, and so is only a claim.
    from_file: bool = False
    #: How the training rows were made from those of a data file, if they were scaled.
    standardization: Standardization | None = None
    #: The options by which the command line read that file.
    reading: dict[str, Any] | None = None

    @classmethod
    def of(cls, data: Data) -> "Provenance":
        return cls(data.samples.format, data.classes, data.rows, data.labels, len(data.samples))

    def require_fit(self, samples: Samples) -> None:
        """Refuse a file whose rows or width are not those of the data that it names."""
        if not samples.weight[self.rows].all() or samples.format.shape != self.format.shape:
            raise ValueError(
                "The saved solution does not fit the data that its fingerprint names, so the file "
                "was altered. Save it again."
            )
