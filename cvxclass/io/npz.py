"""NumPy's .npz archives, read without pickle."""

import math
import zipfile
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cvxclass.core import arrays
from cvxclass.io import limits
from cvxclass.io.text import listed, shown

_KIND = ".npz archive"


class _Member(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def read_npz(content: bytes, *, label: Any = None) -> tuple[arrays.Floats, NDArray[Any]]:
    """The arrays named X and y, or the only matrix and the only vector."""
    archive = limits.open_archive(content)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    with limits.unpacking(_KIND):
        members = {name: array_header(archive, name) for name in names}
    matrices = [name for name in names if len(members[name].shape) == 2]
    vectors = [name for name in names if len(members[name].shape) == 1]
    features = _choose(names, "X", matrices)
    labels = _choose(names, "y", vectors) if label is None else _choose(names, str(label), [])
    if features is None or labels is None:
        wanted = "X" if features is None else "y" if label is None else str(label)
        remedy = "" if features is None else ", or name the array of labels with label=NAME"
        raise ValueError(
            f"The archive has no array {shown(wanted)}; it holds {listed(names) or 'none'}. "
            f"Save it with numpy.savez(path, X=X, y=y){remedy}."
        )
    size = 0
    for name, kinds, allowed in ((features, "biuf", "numbers"), (labels, "biufUS", "plain labels")):
        shape, dtype = members[name]
        if dtype.kind not in kinds:
            found = "pickled objects, which are unsafe to load" if dtype.hasobject else dtype.name
            raise ValueError(
                f"The array {shown(name)} holds {found}, not {allowed}. "
                "Convert it with astype(float), or labels with astype(str), and save it again."
            )
        size += abs(math.prod(shape)) * max(dtype.itemsize, 8)
    limits.require_within(limits.ARRAY_BYTES, size, "The arrays would take {} bytes")
    with limits.unpacking(_KIND):
        X, y = (
            npy.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
            for name in (features, labels)
        )
    X = arrays.as_matrix(X)
    arrays.as_labels(y, len(X))
    return X, y.reshape(len(X))


def array_header(archive: zipfile.ZipFile, name: str) -> _Member:
    with archive.open(f"{name}.npy") as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    return _Member(shape, dtype)


def _choose(names: list[str], wanted: str, candidates: list[str]) -> str | None:
    if wanted in names:
        return wanted
    found = [name for name in names if name.casefold() == wanted.casefold()] or candidates
    return found[0] if len(found) == 1 else None
