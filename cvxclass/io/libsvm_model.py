"""The model files that LIBSVM's svm-train writes."""

import os
from typing import Any

import numpy as np

from cvxclass.analysis.audit.support_models import LibsvmModel
from cvxclass.io import limits
from cvxclass.io.libsvm_text import parse_libsvm
from cvxclass.io.text import decode, shown
from cvxclass.kernels.base import Kernel
from cvxclass.kernels.standard import RBF, Linear, Polynomial, Tanh
from cvxclass.kernels.supplied import Precomputed

_KEYS = {
    "svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label",
    "probA", "probB", "prob_density_marks", "nr_sv",
}  # fmt: skip


def is_libsvm_model(content: bytes) -> bool:
    """Whether a file starts as svm-train's do."""
    return content[:100].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"svm_type")


def read_libsvm_model(path: str | os.PathLike[str]) -> LibsvmModel:
    """Read a classifier written by LIBSVM's ``svm-train``, for ``audit``.

    The file does not record C or nu, so pass that to ``audit``.

    Raises
    ------
    ValueError
        If the file is cut off, damaged or not a classifier's.

    Examples
    --------
    >>> import pathlib, tempfile, cvxclass as cc
    >>> path = pathlib.Path(tempfile.mkdtemp(), "points.model")
    >>> lines = ["svm_type c_svc", "kernel_type linear", "nr_class 2", "total_sv 2", "rho 0"]
    >>> lines += ["label 1 -1", "nr_sv 1 1", "SV", "0.5 1:1", "-0.5 1:-1", ""]
    >>> _ = path.write_text("\\n".join(lines))
    >>> cc.audit(read_libsvm_model(path), [[1], [-1]], [1, -1], C=1).ok
    True
    """
    return parse_libsvm_model(limits.read_bytes(path))


def parse_libsvm_model(content: bytes) -> LibsvmModel:
    """As ``read_libsvm_model``, from the content of a file."""
    if not is_libsvm_model(content):
        raise ValueError(
            "The file is not a LIBSVM model: it does not start with svm_type. Pass the file that "
            "svm-train wrote."
        )
    head, found, body = decode(content, None).partition("\nSV\n")
    # svm-train ends every line, so a last number that was cut short cannot pass.
    if not (found and body.endswith("\n")):
        raise _damaged("it is cut off")
    header = {words[0]: words[1:] for line in head.split("\n") if (words := line.split())}
    if unknown := sorted(header.keys() - _KEYS):
        raise _damaged(f"its header has the unknown line {shown(unknown[0])}")
    if (kind := " ".join(header.get("svm_type", ()))) not in ("c_svc", "nu_svc"):
        raise ValueError(
            f"The model's svm_type is {shown(kind)}. Only classifiers can be read: train with "
            "-s 0 (c_svc) or -s 1 (nu_svc)."
        )
    k, total = (int(_numbers(header, key, 1, int)[0]) for key in ("nr_class", "total_sv"))
    classes, counts = (_numbers(header, key, k, int) for key in ("label", "nr_sv"))
    if k < 2 or len(np.unique(classes)) < k:
        raise _damaged("it does not have two distinct classes")
    rho, kernel = _numbers(header, "rho", k * (k - 1) // 2), _kernel(header)
    if counts.min() < 0 or sum(counts.tolist()) != total:
        raise _damaged("nr_sv does not add up to total_sv")
    lines = body.rstrip().split("\n", total)
    if len(lines) != total:
        raise _damaged(f"it {'is cut off before' if len(lines) < total else 'goes on after'} the "
                       f"last of its {total:,} support vectors")  # fmt: skip
    coefficients, vectors = _support_vectors(lines, k - 1)
    if not isinstance(kernel, Precomputed):
        return LibsvmModel(kind, kernel, classes, counts, vectors, None, coefficients, -rho)
    serial = vectors[:, [0]].toarray().ravel()
    if ((serial < 1) | (serial > 2**31) | (serial % 1 != 0)).any() or len(set(serial)) < total:
        raise _damaged("a precomputed kernel's support vectors must be distinct row numbers")
    rows = serial.astype(np.intp) - 1
    return LibsvmModel(kind, kernel, classes, counts, None, rows, coefficients, -rho)


def _damaged(cause: str) -> ValueError:
    return ValueError(f"The LIBSVM model cannot be read: {cause}. Copy or train it again.")


def _numbers(header: dict[str, list[str]], key: str, count: int, kind: type = float) -> Any:
    try:
        values: Any = np.array(header[key], dtype=kind)
    except (KeyError, ValueError, OverflowError):
        raise _damaged(f"its {key} line is missing or holds something other than numbers") from None
    if len(values) != count or not np.isfinite(values).all():
        raise _damaged(f"its {key} line must hold {count:,} finite numbers")
    return values


def _kernel(header: dict[str, list[str]]) -> Kernel:
    def number(key: str, kind: type = float) -> Any:
        return _numbers(header, key, 1, kind)[0].item()

    match " ".join(header.get("kernel_type", ())):
        case "linear":
            return Linear()
        case "precomputed":
            return Precomputed()
        case "rbf":
            return RBF(number("gamma"))
        case "sigmoid":
            return Tanh(number("gamma"), number("coef0"))
        case "polynomial":
            return Polynomial(number("degree", int), number("gamma"), number("coef0"))
        case other:
            raise _damaged(f"its kernel_type {shown(other)} is unknown")


def _support_vectors(lines: list[str], columns: int) -> tuple[Any, Any]:
    """The coefficients that start each line, and the index:value pairs that follow."""
    parts = [line.split(None, columns) for line in lines]
    if any(len(part) < columns for part in parts):
        raise _damaged("a support vector lacks coefficients")
    try:
        coefficients = np.array([part[:columns] for part in parts], dtype=float)
        pairs = "".join(f"0 {''.join(part[columns:])}\n" for part in parts)
        vectors = parse_libsvm(pairs, 1, zero_based=True).X
    except ValueError as error:
        raise _damaged(f"a support vector is faulty ({str(error)[:120]!r})") from None
    if not (np.abs(coefficients) < 1e100).all() or vectors.shape[0] != len(lines):
        raise _damaged("a support vector's coefficient is not a finite number")
    vectors.eliminate_zeros()
    return coefficients, vectors
