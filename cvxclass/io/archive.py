"""The container of a saved solution: a zip file of one JSON document and NumPy arrays."""

import json
import math
import os
import zipfile
from io import BytesIO
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from cvxclass.io import descriptions, limits
from cvxclass.io.npz import array_header
from cvxclass.io.writing import FileKind, replacing

DOCUMENT = "solution.json"
DOCUMENT_BYTES = 50 * limits.MB
MAX_ARRAYS = 10_000
_SPARSE_PARTS = ("data", "indices", "indptr")
#: A zip member's header of 30 bytes, then its name and the uncompressed start of the document.
SAVED_SOLUTION = FileKind(
    "a saved solution", rb'PK\x03\x04.{26}solution\.json\{\s*"format": "cvxclass solution"'
)


class Refusal(ValueError):
    """An error about a sound file, which is not to be reported as damage."""


def is_archive(content: bytes) -> bool:
    """Whether a file, even one that was cut off, starts as a saved solution does."""
    return content.startswith(b"PK\x03\x04") and content[30:].startswith(DOCUMENT.encode())


def require_within(limit: int, size: int, what: str) -> None:
    """Refuse a saved solution whose size is past a limit."""
    remedy = "Solve on fewer rows or features, or store the arrays that you need yourself."
    limits.require_within(limit, size, what, remedy)


class Writer:
    """Collects arrays, and gives for each the JSON value that stands for it."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def add(self, name: str, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, list):
            return [self.add(f"{name}.{k}", item) for k, item in enumerate(value)]
        if sp.issparse(value):
            parts = {p: self.add(f"{name}.{p}", getattr(value, p)) for p in _SPARSE_PARTS}
            return {"shape": list(map(int, value.shape))} | parts
        if (array := np.asarray(value)).dtype == object:
            items = descriptions.describe(array.ravel().tolist())
            try:
                descriptions.build(items)
            except descriptions.NeedsCode as kind:
                raise ValueError(
                    f"The solution's {name} hold objects of type {kind}, which only pickle could "
                    "store. Use text, numbers, or lists, tuples, sets and dicts of them."
                ) from None
            return {"shape": list(array.shape), "objects": items}
        if not array.ndim:
            return descriptions.describe(float(array))
        self.arrays[name] = array
        return {"array": name}

    def write(self, path: str | os.PathLike[str], document: dict[str, Any]) -> None:
        """Write the file, which must be one that ``ArchiveReader`` accepts."""
        text = json.dumps(document, indent=1, allow_nan=False).encode()
        _require_sizes(len(text), [array.nbytes + 256 for array in self.arrays.values()])
        with replacing(path, SAVED_SOLUTION) as file:
            with zipfile.ZipFile(file, "w") as archive:
                # A member made this way has a fixed date, so equal solutions give equal files.
                archive.writestr(zipfile.ZipInfo(DOCUMENT), text)
                for name, array in self.arrays.items():
                    npy.write_array(content := BytesIO(), array, allow_pickle=False)
                    member = zipfile.ZipInfo(f"{name}.npy")
                    archive.writestr(member, content.getbuffer(), zipfile.ZIP_DEFLATED, 1)
            require_within(limits.FILE_BYTES, file.tell(), "The file would have {} bytes")


def _require_sizes(document: int, arrays: list[int]) -> None:
    require_within(DOCUMENT_BYTES, document, "The description has {} bytes")
    require_within(MAX_ARRAYS, len(arrays), "The solution has {} arrays")
    require_within(limits.ARRAY_BYTES, sum(arrays), "The arrays take {} bytes")


class ArchiveReader:
    """The document and arrays of a file. Every size is checked before the memory is taken."""

    def __init__(self, content: bytes) -> None:
        self.archive, self.loaded = limits.open_archive(content), dict[str, Any]()
        sizes = [m.file_size for m in self.archive.infolist() if m.filename != DOCUMENT]
        _require_sizes(size := self.archive.getinfo(DOCUMENT).file_size, sizes)
        with self.archive.open(DOCUMENT) as file:
            self.document = json.loads(file.read(size))

    def get(self, entry: Any, kinds: str = "f") -> Any:
        """What a JSON value from ``Writer.add`` stands for. ``kinds`` are the dtypes allowed."""
        match entry:
            case None:
                return None
            case list():
                return [self.get(item, kinds) for item in entry]
            case {"array": str(name)}:
                return self._array(name, kinds)
            case {"shape": list(shape), "objects": list(items)} if "O" in kinds:
                return np.fromiter(descriptions.build(items), object, len(items)).reshape(shape)
            case {"shape": [int(height), int(width)]} if "s" in kinds:
                require_within(limits.SPARSE_COLUMNS, width, "The support vectors have {} features")
                parts = tuple(map(self.get, (entry[p] for p in _SPARSE_PARTS), "fii"))
                matrix = sp.csr_array(parts, (height, width))
                matrix.check_format(full_check=True)
                return matrix
        return float(descriptions.build(entry))

    def _array(self, name: str, kinds: str) -> Any:
        if name not in self.loaded:
            shape, dtype = array_header(self.archive, name)
            held = self.archive.getinfo(f"{name}.npy").file_size
            if min(shape, default=0) < 0 or math.prod(shape) * max(dtype.itemsize, 1) > held:
                raise ValueError(f"{name} declares more values than it holds")
            with self.archive.open(f"{name}.npy") as file:
                array = npy.read_array(file, allow_pickle=False)
                # The checksum is compared only on reaching a member's end.
                if file.read(1):
                    raise ValueError(f"{name} goes on after its last value")
            self.loaded[name] = array.astype(array.dtype.newbyteorder("="), copy=False)
        array = self.loaded[name]
        if array.dtype.kind not in kinds or (kinds == "f" and array.dtype != np.float64):
            raise ValueError(f"{name} holds {array.dtype}")
        return array
