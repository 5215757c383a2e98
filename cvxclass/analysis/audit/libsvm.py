"""The audit of a model that LIBSVM's svm-train wrote."""

import dataclasses
import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.analysis.audit.report import AuditReport
from cvxclass.analysis.audit.support import audit_pairs
from cvxclass.analysis.audit.support_models import LibsvmModel, OtherData, class_positions, locate
from cvxclass.core.arrays import Floats, Indices, as_matrix, as_weights
from cvxclass.core.data import Samples
from cvxclass.core.parameters import require_positive

#: The relative error of a number printed to eight digits, as a file's support vectors are.
PRINTED_ERROR = 5.1e-8


def audit_libsvm(
    model: LibsvmModel, X: Any, y: Any, weight: Any, C: Any, nu: Any, tol: float | None
) -> AuditReport:
    """Audit a model from a file, which records neither C nor where its rows came from."""
    wanted, value, other = ("nu", nu, C) if model.svm_type == "nu_svc" else ("C", C, nu)
    if value is None or other is not None:
        flag, default = ("-n", 0.5) if wanted == "nu" else ("-c", 1)
        raise ValueError(
            f"A LIBSVM {model.svm_type} model needs {wanted}= and no other setting, since its file "
            f"does not record it. Give the value of svm-train's {flag}, by default {default}."
        )
    require_positive(wanted, value)
    samples = Samples.read(X, y, weight if wanted == "C" else None, model.kernel, centred=True)
    model, rows = _aligned(model, samples)
    notes: tuple[str, ...] = ()
    if wanted == "nu" and weight is not None:
        _require_class_weights(as_weights(weight, len(samples)), samples.labels)
        notes = ("svm-train accepts -wi for a ν-SVM, but ignores it. So does this audit.",)
    if wanted == "C":
        value, notes = _cost_in_use(model, float(value), samples.weight[rows])

    def own_scores(probes: Indices) -> Floats:
        inputs = samples.inputs[probes]
        K = inputs[:, rows] if model.vectors is None else model.kernel(inputs, model.vectors)
        parts = [model.expansion(*pair) for pair in model.pairs()]
        return np.column_stack([K[:, used] @ c for used, c in parts]) + model.intercepts

    name = f"LIBSVM {model.svm_type} model"
    return audit_pairs(name, model, samples, rows, value, tol, own_scores, notes=notes)


def _require_class_weights(weight: Floats, labels: Indices) -> None:
    first_of_class = np.unique(labels, return_index=True)[1]
    if (weight != weight[first_of_class][labels]).any():
        raise ValueError(
            "sample_weight varies within a class, but svm-train gives every row of a nu_svc model "
            "the same weight. Leave sample_weight out."
        )


def _aligned(model: LibsvmModel, samples: Samples) -> tuple[LibsvmModel, Indices]:
    """The model with its columns lined up with X, whose first is index 1 or else index 0."""
    class_positions(model.classes, samples.classes)
    if model.vectors is None:
        return model, locate(model, samples, 0.0)
    indices, d = model.vectors.indices, samples.inputs.shape[1]
    failure = OtherData(f"its support vectors use more features than the {d} of X")
    for first in (1, 0):
        if ((indices >= first) & (indices < d + first)).all():
            parts = model.vectors.data, indices - first, model.vectors.indptr
            vectors = as_matrix(sp.csr_array(parts, (len(model.coefficients), d)))
            shifted = dataclasses.replace(model, vectors=vectors)
            try:
                return shifted, locate(shifted, samples, PRINTED_ERROR)
            except OtherData as error:
                failure = error
    raise failure


def _cost_in_use(model: LibsvmModel, C: float, weight: Floats) -> tuple[float, tuple[str, ...]]:
    """C as svm-train had it: some builds read it in single precision."""
    costs = np.abs(model.coefficients).max(axis=1) / weight
    largest = float(costs.max())
    if math.isclose(largest, C, rel_tol=2e-7):
        note = f"The model's multipliers stop at {largest!r}, so that is taken for C."
        return largest, (note,) * (not math.isclose(largest, C, rel_tol=1e-14))
    if largest > C or np.count_nonzero(costs == largest) > 2:
        return C, (f"The multipliers suggest that the model was trained at C = {largest:.7g}.",)
    return C, ()
