"""The decision function of a saved solution: weights on features, or on support vectors."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import squared_norms
from cvxclass.core.data import InputFormat
from cvxclass.engine.standardization import Standardization
from cvxclass.io.archive import ArchiveReader, Refusal, Writer
from cvxclass.kernels.base import Clipped, Kernel, Points
from cvxclass.kernels.functions import Anchors, Expansion, Hyperplane
from cvxclass.kernels.standard import RBF, Linear, Polynomial
from cvxclass.kernels.supplied import Precomputed, as_kernel

#: The support vectors whose kernel values are kept, to recognise a user's kernel by.
PROBES = 4


def write_function(function: Any, writer: Writer) -> dict[str, Any]:
    """The document's entry for a decision function."""
    if type(function) is Hyperplane:
        return {
            "kind": "linear" if function.lift is None else "monomials",
            "weights": writer.add("weights", function.w),
            "centre": writer.add("centre", function.centre),
            "offset": writer.add("offset", function.offset),
        }
    if type(function) is not Expansion:
        raise ValueError(
            "This solution's classifier is not one that a file can hold. Have the formulation's "
            "classifier method return cc.hyperplane(data, w, b) or cc.expansion(data, c, b)."
        )
    kernel, support = function.anchors.kernel, function.support
    entry = {
        "coefficients": writer.add("coefficients", function.c),
        "offset": writer.add("offset", function.b),
    }
    if isinstance(kernel, Precomputed):
        return {"kind": "precomputed", "columns": writer.add("columns", support.values)} | entry
    if support.norms is not None and not isinstance(kernel, RBF):
        raise ValueError(f"{kernel!r} prepares its inputs in a way that a file cannot hold.")
    return {"kind": "kernel"} | entry | {
        "support_vectors": writer.add("support_vectors", support.values),
        "origin": writer.add("origin", function.anchors.origin),
        "compiled": support.compiled,
        "kernel_sample": writer.add("kernel_sample", _sample(kernel, support)),
    }  # fmt: skip


def _sample(kernel: Kernel, support: Points) -> Any:
    if type(kernel).__module__ == Linear.__module__ or not len(support):
        return None
    return kernel.tile(support[:PROBES], support[:PROBES]).astype(float)


def read_function(
    entry: dict[str, Any], reader: ArchiveReader, inputs: InputFormat, columns: tuple[int, ...]
) -> Hyperplane | Expansion:
    """The function of an entry. ``columns`` is () for one score, or (k,) for one per class."""
    kernel, kind = inputs.kernel, entry["kind"]
    kernel = as_kernel(kernel.kernel) if isinstance(kernel, Clipped) else kernel
    offset = _shaped("offset", reader.get(entry["offset"]), columns)
    if kind in ("linear", "monomials"):
        (width,), lift = inputs.shape, None
        if kind == "monomials" and type(kernel) is Polynomial and kernel.definite:
            width, lift = kernel.feature_count(width), kernel
        elif kind == "monomials" or type(kernel) is not Linear:
            raise ValueError("its function does not go with its kernel")
        w = _shaped("weights", reader.get(entry["weights"]), (width, *columns))
        centre = _shaped("centre", reader.get(entry["centre"]), (width,), optional=True)
        return Hyperplane(w, offset, centre, lift)
    c = reader.get(entry["coefficients"])
    _shaped("coefficients", c, (len(c), *columns))
    if kind != ("precomputed" if isinstance(kernel, Precomputed) else "kernel"):
        raise ValueError("its function does not go with its kernel")
    if kind == "precomputed":
        rows = _shaped("columns", reader.get(entry["columns"], "i"), (len(c),))
        if ((rows < 0) | (rows >= inputs.shape[0])).any():
            raise ValueError("its columns are outside the Gram matrix")
        return Expansion(Anchors(kernel, None, Points(rows)), np.arange(len(c)), c, offset)
    vectors = reader.get(entry["support_vectors"], "fs" if kernel.arithmetic else "fsbiuO")
    if vectors.dtype != object:
        _shaped("support vectors", vectors, (len(c), *inputs.shape))
    elif len(vectors) != len(c):
        raise ValueError("its support vectors and coefficients differ in number")
    if kernel.arithmetic and (vectors.ndim != 2 or vectors.dtype != np.float64):
        raise ValueError("its support vectors are not rows of float64")
    origin = _shaped("origin", reader.get(entry["origin"]), inputs.shape, optional=True)
    if origin is not None and type(kernel).origin is Kernel.origin:
        raise ValueError("its kernel takes no origin")
    norms = float(kernel.gamma) * squared_norms(vectors) if isinstance(kernel, RBF) else None
    support = Points(vectors, norms, compiled=entry["compiled"] is True)
    if (now := _sample(kernel, support)) is not None:
        then = reader.get(entry["kernel_sample"])
        if not np.abs(now - then).max() <= 1e-6 * np.abs(then).max():
            raise Refusal(
                f"{kernel!r} is not the kernel that the solution was saved with: its values on "
                "the support vectors differ. Pass the same function."
            )
    return Expansion(Anchors(kernel, origin, support), np.arange(len(c)), c, offset)


def write_standardization(scaling: Standardization | None, writer: Writer) -> dict[str, Any]:
    """What the document's ``inputs`` gain if the training rows were scaled."""
    if scaling is None:
        return {}
    parts = {name: writer.add(name, getattr(scaling, name)) for name in ("mean", "scale")}
    # Format 1 requires this key, though no prediction depends on it.
    return {"standardization": parts | {"rawest": 0.0}}


def read_standardization(
    entry: dict[str, Any], reader: ArchiveReader, inputs: InputFormat
) -> Standardization | None:
    """The scaling that the document's ``inputs`` record, if they do."""
    if (parts := entry.get("standardization")) is None:
        return None
    mean = _shaped("means", reader.get(parts["mean"]), inputs.shape, optional=True)
    scale = _shaped("scales", reader.get(parts["scale"]), inputs.shape)
    if len(inputs.shape) != 1 or scale.min() <= 0:
        raise ValueError("its scales are not those of a standardisation")
    return Standardization(mean, scale)


def _shaped(name: str, value: Any, shape: tuple[int, ...], optional: bool = False) -> Any:
    if value is None and optional:
        return None
    if isinstance(value, list) or np.shape(value) != shape:
        raise ValueError(f"the shape of its {name} is {np.shape(value)}, not {shape}")
    if not np.isfinite(value.data if sp.issparse(value) else value).all():
        raise ValueError(f"NaN or infinity is among its {name}")
    return value
