"""Models in LIBSVM's layout, and finding their support vectors among the training rows."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices, Matrix, dense
from cvxclass.core.data import Data, Samples
from cvxclass.kernels.base import Kernel


@dataclass(frozen=True, eq=False, repr=False)
class LibsvmModel:
    """A classifier as LIBSVM keeps it: one SVM for each pair of classes, sharing their vectors.

    Attributes
    ----------
    svm_type
        ``"c_svc"`` or ``"nu_svc"``.
    kernel
        The kernel, with its parameters.
    classes
        The labels in the model's own order. In each pair, f > 0 means the one listed first.
    counts
        The number of support vectors of each class. They are listed class by class.
    vectors
        The support vectors. From a file, column j holds index j, so column 0 is usually empty.
        None if the model keeps only their ``rows``.
    rows
        Where the support vectors stand in the training data, if the model says.
    coefficients
        y α, with a row per support vector and a column for each other class.
    intercepts
        b for each pair, which is minus LIBSVM's rho.
    """

    svm_type: str
    kernel: Kernel
    classes: Any
    counts: Indices
    vectors: Matrix | None
    rows: Indices | None
    coefficients: Floats
    intercepts: Floats

    def pairs(self) -> list[tuple[int, int]]:
        """The positions in ``classes`` of each problem's two classes."""
        return list(combinations(range(len(self.classes)), 2))

    def expansion(self, first: int, second: int) -> tuple[Indices, Floats]:
        """The support vectors of a pair's classes, and their coefficients in its function."""
        ends = np.cumsum(self.counts)
        ours, theirs = (np.arange(ends[k] - self.counts[k], ends[k]) for k in (first, second))
        values = [self.coefficients[ours, second - 1], self.coefficients[theirs, first]]
        return np.concatenate([ours, theirs]), np.concatenate(values)

    def __repr__(self) -> str:
        return (
            f"<LIBSVM {self.svm_type} model: {self.kernel!r}, {len(self.classes)} classes, "
            f"{len(self.coefficients):,} support vectors>"
        )


class OtherData(ValueError):
    """The data is not what the model was trained on."""

    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"This is not the data that the model was trained on: {evidence}. Pass the training "
            "rows, scaled as they were for training, with the same labels and weights."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


def class_positions(classes: Any, found: Any) -> Indices:
    """Where each of a model's classes stands among the data's, which must be the same ones."""
    theirs, ours = np.asarray(classes).tolist(), found.tolist()
    if len(theirs) != len(ours) or any(label not in ours for label in theirs):
        raise OtherData(f"its classes are {theirs[:10]}, but y has {ours[:10]}")
    return np.array([ours.index(label) for label in theirs])


def weighted_classes(samples: Samples) -> Data:
    """The rows of positive weight, which must include every class."""
    data = Data.of(samples, multiclass=True)
    if len(data.classes) < len(samples.classes):
        raise ValueError("A class has no row of positive weight. Fit the model without it.")
    return data


def locate(model: LibsvmModel, samples: Samples, relative: float, absolute: Any = 0.0) -> Indices:
    """A training row for each support vector, equal to it within these errors per entry."""
    labels = np.repeat(class_positions(model.classes, samples.classes), model.counts)
    X, vectors, kept = samples.inputs, model.vectors, samples.kept

    def equal(rows: Any, which: Any) -> bool:
        if (samples.labels[rows] != labels[which]).any() or not samples.weight[rows].all():
            return False
        if vectors is None:
            return True
        ours, theirs = X[rows], vectors[which]
        if sp.issparse(ours) and sp.issparse(theirs) and not (ours != theirs).nnz:
            return True
        ours, theirs = dense(ours), dense(theirs)
        return bool((np.abs(ours - theirs) <= relative * np.abs(theirs) + absolute).all())

    if model.rows is not None:
        # scikit-learn numbers the rows after dropping those of weight zero.
        for numbering in (kept, np.arange(len(samples)))[:: -1 if vectors is None else 1]:
            if (model.rows < len(numbering)).all():
                rows = numbering[model.rows]
                parts = np.array_split(np.arange(len(rows)), len(rows) // 256 + 1)
                if all(equal(rows[part], part) for part in parts):
                    return rows
    if vectors is None:
        raise OtherData("the labels or weights at its support vectors differ")
    # Equal rows have equal projections, so sorting by one leaves few candidates to compare.
    direction = np.random.default_rng(0).uniform(1, 2, X.shape[1])
    keys, wanted = (X @ direction)[kept], vectors @ direction
    radius = (relative + 1e-13) * (abs(vectors) @ direction) + np.sum(absolute * direction)
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], wanted - radius)
    stops = np.searchsorted(keys[order], wanted + radius, "right")
    found, taken = np.zeros(len(labels), np.intp), np.zeros(len(samples), bool)
    # Of repeated rows, the heaviest gets the largest multiplier.
    for k in np.argsort(-np.abs(model.coefficients).max(axis=1), kind="stable"):
        near = np.sort(kept[order[starts[k] : stops[k]]])
        near = near[~taken[near] & (samples.labels[near] == labels[k])]
        near = near[np.argsort(-samples.weight[near], kind="stable")]
        row = next((row for row in near if equal(slice(row, row + 1), slice(k, k + 1))), None)
        if row is None:
            raise OtherData(f"its support vector {k} is not among the rows of its class")
        found[k], taken[row] = row, True
    return found
