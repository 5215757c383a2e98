"""Small files for the tests of read_data."""

import inspect
import io
import os
import re

import numpy as np
import openpyxl
import pytest

import cvxclass as cc

NAMES = ["length", "mass", "count"]
VALUES = [[5.1, 1250.5, 3], [-0.25, 980.25, 12], [6.25, 12100.75, 1500], [7, 0.001, 0]]
LABELS = ["pear", "plum", "pear", "plum"]
ROWS = [[*NAMES, "kind"], *([*row, label] for row, label in zip(VALUES, LABELS, strict=True))]
CSV = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
LIBSVM = "+1 1:0.5 3:-2\n-1 2:4\n+1\n-1 1:1e-3 2:7 3:1\n"
SPARSE_VALUES = [[0.5, 0, -2], [0, 4, 0], [0, 0, 0], [1e-3, 7, 1]]
KEYWORDS = set(inspect.signature(cc.read_data).parameters)
FUZZ_FACTOR = int(os.environ.get("CVXCLASS_FUZZ", "1"))
PIECES = [
    *(character.encode() for character in ",;:.\t\n\r\"'# -+_e09|\\\0\x0b\x1c\x85\u2028²٣−é"),
    *(b"\xff", b"nan", b"inf", b"99999999999", b"1e999", b"qid:", b"sep=", b"\n\n", b"1,000"),
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, length = rng.randrange(len(content) + 1), rng.choice([0, 1, 1, 3, 20, 1000])
        copy = content[rng.randrange(len(content) + 1) :][:30]
        content[at : at + length] = rng.choice([b"", rng.randbytes(1), copy, *PIECES])
    return bytes(content)


def read(folder, content, *label, **options):
    path = folder / "data"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return cc.read_data(path, *label, **options)


def refusal(folder, content, *label, error=ValueError, **options):
    """The message, which must be one line and offer only keywords that exist."""
    with pytest.raises(error) as caught:
        read(folder, content, *label, **options)
    message = str(caught.value)
    assert len(message.splitlines()) == 1
    assert set(re.findall(r"(\w+)=", re.sub(r"savez\(.*?\)", "", message))) <= KEYWORDS
    return message


def assert_clean(X, y, names=NAMES):
    assert list(X.columns) == names
    assert set(X.dtypes) == {np.dtype(float)}
    assert X.to_numpy().tolist() == VALUES
    assert y.tolist() == LABELS


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def npz(*unnamed, **arrays):
    file = io.BytesIO()
    np.savez_compressed(file, *unnamed, **arrays)
    return file.getvalue()
