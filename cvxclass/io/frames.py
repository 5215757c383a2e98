"""Workbooks and Parquet files, parsed by pandas, and ARFF, parsed by SciPy."""

import re
from importlib.util import find_spec
from io import BytesIO, StringIO
from typing import Any

import pandas as pd

from cvxclass.io import limits
from cvxclass.io.columns import Cells
from cvxclass.io.delimited import read_delimited
from cvxclass.io.layout import NO_ROWS, TableLayout
from cvxclass.io.numerals import AMBIGUOUS, Numerals
from cvxclass.io.text import clean, folded, listed, shown

# pandas would give an empty cell for a formula that no spreadsheet has computed.
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f[^<]*</f>(<v ?/>|<v></v>)?</c>')
# Weka ignores the spaces around a value. SciPy does so only if every value has the same.
_PADDING = re.compile(r"(?<![ \t])[ \t]*([,\n])[ \t]*")
_ARFF_REMEDY = "Save it as CSV: SciPy reads no sparse rows, string attributes or accents"


def read_workbook(content: bytes, label: Any, *, sheet: str | None = None, **options: Any) -> Cells:
    """The named sheet, or the only one that is filled, read as if it had been saved as text."""
    archive = limits.open_archive(content)
    size = sum(member.file_size for member in archive.infolist())
    limits.require_within(limits.WORKBOOK_BYTES, size, "The workbook unpacks to {} bytes")
    with limits.unpacking(".xlsx workbook"), pd.ExcelFile(BytesIO(content), "openpyxl") as book:
        names = book.sheet_names
        found = [name for name in names if sheet is None or folded(name) == folded(sheet)]
        sheets = {name: archive.read(book.book[name]._worksheet_path) for name in found}
        filled = [name for name in found if re.search(rb"<(\w+:)?(v|is|f)[ >]", sheets[name])]
        if len(filled) == 1:
            # Some writers state a wrong size, so the row numbers are looked at too.
            stated, xml = book.book[filled[0]], sheets[filled[0]]
            rows = max(map(int, re.findall(rb'<row r="(\d+)"', xml)), default=stated.max_row or 0)
            size = rows * max(stated.max_column or 0, 10)
            limits.require_within(limits.SHEET_CELLS, size, "The sheet spans {} cells")
            frame = pd.read_excel(book, filled[0], header=None, dtype=object, na_filter=False)
    if sheet is not None and not found:
        raise ValueError(f"No sheet is named {shown(sheet)}. Choose from {listed(names)}.")
    if len(filled) != 1:
        several = f"The workbook has several sheets: {listed(filled)}. Choose one with sheet=NAME."
        raise ValueError(several if filled else NO_ROWS)
    if cell := _NO_RESULT.search(xml):
        raise ValueError(f"Cell {cell[1].decode()} is a formula with no result. Open and save it.")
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

    with limits.unpacking("ARFF file", _ARFF_REMEDY):
        records, attributes = loadarff(StringIO(_PADDING.sub(r"\1", text)))
    frame = pd.DataFrame(records)
    for name in (name for name in frame if attributes[name][0] == "nominal"):
        frame[name] = frame[name].str.decode("ascii").astype("category")
    return _typed(frame)


def _typed(frame: pd.DataFrame) -> Cells:
    if frame.empty:
        raise ValueError(NO_ROWS)
    layout = TableLayout([clean(str(name)) for name in frame.columns])
    frame.index, frame.columns = range(1, len(frame) + 1), range(frame.shape[1])
    return Cells(frame, layout, Numerals("."), frame.__getitem__)
