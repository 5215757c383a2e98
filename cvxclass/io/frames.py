"""Workbooks and Parquet files, parsed by pandas, and ARFF, parsed by SciPy."""

import re
from importlib.util import find_spec
from io import BytesIO, StringIO
from typing import Any

import pandas as pd

from cvxclass.io import limits
from cvxclass.io.columns import Cells
from cvxclass.io.delimited import read_delimited
from cvxclass.io.layout import Layout
from cvxclass.io.numerals import AMBIGUOUS, Numerals
from cvxclass.io.text import clean, folded, listed, shown

# pandas would give an empty cell for a formula that no spreadsheet has computed.
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f[^<]*</f>(<v ?/>|<v></v>)?</c>')


def read_workbook(content: bytes, label: Any, *, sheet: str | None = None, **options: Any) -> Cells:
    """The named sheet, or the only one that is filled, read as if it had been saved as text."""
    archive = limits.open_archive(content)
    size = sum(member.file_size for member in archive.infolist())
    limits.require_within(limits.WORKBOOK_BYTES, size, "The workbook unpacks to {} bytes")
    with limits.unpacking(".xlsx workbook"), pd.ExcelFile(BytesIO(content), "openpyxl") as book:
        names = book.sheet_names
        wanted = [name for name in names if sheet is None or folded(name) == folded(sheet)]
        uncomputed = None
        for name in wanted:
            # Some writers state a wrong size, so the row numbers are looked at too.
            each = book.book[name]
            rows = re.findall(rb'<row r="(\d+)"', xml := archive.read(each._worksheet_path))
            uncomputed = uncomputed or _NO_RESULT.search(xml)
            size = max(map(int, rows), default=each.max_row or 0) * max(each.max_column or 0, 10)
            limits.require_within(limits.SHEET_CELLS, size, "The sheet spans {} cells")
        sheets = {
            n: pd.read_excel(book, n, header=None, dtype=object, na_filter=False) for n in wanted
        }
    if sheet is not None and not wanted:
        raise ValueError(f"No sheet is named {shown(sheet)}. Choose from {listed(names)}.")
    filled = [name for name in wanted if not sheets[name].empty]
    if len(filled) > 1:
        raise ValueError(
            f"The workbook has several sheets: {listed(filled)}. Choose one with sheet=NAME."
        )
    if uncomputed:
        cell = uncomputed[1].decode()
        raise ValueError(f"Cell {cell} is a formula with no result. Open and save the workbook.")
    frame = sheets[filled[0]] if filled else pd.DataFrame()
    frame = frame.map(_spelled, decimal=options.get("decimal", "."))
    text = frame.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    return read_delimited(text, label, delimiter="\t", **options)


def _spelled(value: Any, decimal: str) -> str:
    if not isinstance(value, float):
        return str(value)
    text = "#N/A" if pd.isna(value) else repr(value).replace(".", decimal)
    # A fourth decimal keeps a stored 1.234 from passing for 1234 beside numbers typed as text.
    return text + "0" if AMBIGUOUS.fullmatch(text) else text


def read_parquet(content: bytes) -> Cells:
    """The columns of a Parquet file, with the index that pandas stored if it has a name."""
    if find_spec("pyarrow") is None:
        raise ValueError("Reading Parquet needs pyarrow. Install it: pip install pyarrow.")
    from pyarrow.parquet import read_metadata

    with limits.unpacking("Parquet file"):
        metadata = read_metadata(BytesIO(content))
        limits.require_table(metadata.num_rows, metadata.num_columns)
        frame = pd.read_parquet(BytesIO(content))
        return _typed(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))


def read_arff(text: str) -> Cells:
    """The attributes of Weka's format. A nominal one is categorical, even if it holds numbers."""
    from scipy.io.arff import loadarff

    with limits.unpacking("ARFF file", "Save it as CSV if it is sparse or has string attributes"):
        records, attributes = loadarff(StringIO(text))
    frame = pd.DataFrame(records)
    for name, kind in zip(attributes.names(), attributes.types(), strict=True):
        if kind == "nominal":
            frame[name] = frame[name].str.decode("ascii").astype("category")
    return _typed(frame)


def _typed(frame: pd.DataFrame) -> Cells:
    if frame.empty:
        raise ValueError("The file has no rows of data. Give it a row per sample.")
    layout = Layout([clean(str(name)) for name in frame.columns])
    frame.index, frame.columns = range(1, len(frame) + 1), range(frame.shape[1])
    return Cells(frame, layout, Numerals("."), frame.__getitem__)
