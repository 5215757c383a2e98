"""Files at or past each size limit, made in the current folder. Each function gives (path,)."""

import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl

import cvxclass as cc


def hollow():
    with open("hollow.csv", "wb") as file:
        file.truncate(3_000_000_000)
    return ("hollow.csv",)


def _text(name, content):
    Path(name).write_text(content)
    return (name,)


def table(rows, features, cell):
    start = f"{cell}," * features
    return _text("table.csv", f"{start}0\n{start}1\n" * (rows // 2))


def ragged():
    return _text("ragged.csv", "1," * 20_000 + "0\n" + "1,0\n" * 13_000)


def far_index(index=2_000_000_000):
    return _text("far.txt", f"1 1:1\n-1 {index}:1\n")


def arrays(X, y):
    np.savez("arrays.npz", X=X, y=y)
    return ("arrays.npz",)


def zeros(n, d):
    np.savez_compressed("zeros.npz", X=np.zeros((n, d), np.int8), y=np.arange(n) % 2)
    return ("zeros.npz",)


def vast_arrays():
    """Only the headers, which is all that should be read."""
    with zipfile.ZipFile("vast.npz", "w") as archive:
        for name, shape in [("X.npy", (10**6, 1000)), ("y.npy", (10**6,))]:
            with archive.open(name, "w") as file:
                header = {"descr": "<f8", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
    return ("vast.npz",)


def _declaring_2_gibibytes(path, member):
    content = io.BytesIO(Path(path).read_bytes())
    with zipfile.ZipFile(content) as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name))
        archive.getinfo(member).file_size = 2**31 - 1
    return (path,)


def far_cells(rows=1_300):
    """Empty cells, formatted out to the last column."""
    book = openpyxl.Workbook()
    for row in range(1, rows + 1):
        book.active.cell(row, 16_384).number_format = "0.00"
    book.active["A1"] = 1
    book.save("far.xlsx")
    return ("far.xlsx",)


def workbook(rows, features):
    """Numbers in every cell. The sheet is written as XML, because openpyxl would take minutes."""
    start = "<row>" + "<c><v>0.1234</v></c>" * features
    cells = f"{start}<c><v>0</v></c></row>{start}<c><v>1</v></c></row>" * (rows // 2)
    openpyxl.Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile("full.xlsx", "w") as archive:
        for name in source.namelist():
            xml = source.read(name).decode()
            archive.writestr(name, xml.replace("<sheetData>", f"<sheetData>{cells}"))
    return ("full.xlsx",)


def vast_workbook():
    return _declaring_2_gibibytes(*far_cells(2), "xl/worksheets/sheet1.xml")


def vast_solution(member):
    cc.save(cc.WolfeDual().solve([[0], [1]], [0, 1], solver="native"), "vast.cvxclass")
    return _declaring_2_gibibytes("vast.cvxclass", member)
