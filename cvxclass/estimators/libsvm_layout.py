"""A fit's multipliers, packed and signed as scikit-learn's SVC shows them."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Floats, Indices
from cvxclass.estimators.ensemble import Ensemble
from cvxclass.kernels.supplied import Precomputed


class LibsvmLayout(NamedTuple):
    """The arrays behind ``support_``, ``dual_coef_`` and their kin."""

    support: Indices
    support_vectors: Any
    n_support: Indices
    dual_coef: Any
    #: -1 with three or more classes, where scikit-learn counts a pair's earlier class as positive.
    sign: float


def libsvm_layout(ensemble: Ensemble) -> LibsvmLayout:
    """Pack the multipliers of an ensemble that still has its data."""
    data, scheme = ensemble.data, ensemble.scheme
    assert data is not None
    label = np.zeros(len(data.samples), np.intp)
    label[data.rows] = data.labels
    problems = [(rows[c != 0], c[c != 0]) for rows, c in ensemble.multipliers()]
    support = np.unique(np.concatenate([rows for rows, _ in problems]))
    support = support[np.argsort(label[support], kind="stable")]
    column = np.zeros(len(label), np.intp)
    column[support] = np.arange(len(support))
    rest = scheme.name == "ovr"
    sign = 1.0 if rest or scheme.k == 2 else -1.0
    dual_coef: Floats = np.zeros((scheme.k - (not rest), len(support)))
    for p, (rows, c) in enumerate(problems):
        # A vector's coefficients are listed by its opponent, its own class being skipped.
        first, second = (p, p + 1) if rest else (scheme.pairs[0][p], scheme.pairs[1][p])
        dual_coef[np.where(label[rows] == first, second - 1, first), column[rows]] = sign * c
    inputs = data.samples.inputs
    vectors = np.empty((0, 0)) if isinstance(data.kernel, Precomputed) else inputs[support]
    if sp.issparse(inputs):
        vectors, dual_coef = sp.csr_matrix(vectors), sp.csr_matrix(dual_coef)
    counts = np.bincount(label[support], minlength=scheme.k)
    return LibsvmLayout(support.astype(np.int32), vectors, counts.astype(np.int32), dual_coef, sign)
