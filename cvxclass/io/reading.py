"""``read_data``: the one way in for data files, from Python and from the command line."""

import bz2
import gzip
import lzma
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable
from io import BytesIO
from typing import Any

from cvxclass.core.parameters import require_choice, require_count
from cvxclass.io import frames, limits, npz
from cvxclass.io.delimited import read_delimited
from cvxclass.io.libsvm_text import is_libsvm, parse_libsvm
from cvxclass.io.tables import Table, read_table, summary
from cvxclass.io.text import decode

_ROLE_OPTIONS = {"label", "ignore", "keep", "drop_missing", "text_labels"}
_LAYOUT_OPTIONS = {"header", "decimal", "ignore_rows"}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ARFF = re.compile(r"^\s*@relation\s", re.IGNORECASE | re.MULTILINE)
_IS_MODEL = "is a model, not data. Pass the file that it was trained on"
_UNREAD_FORMATS = {
    (b"svm_type ", b"solver_type "): _IS_MODEL,
    (b'[{"', b'{"', b"[\n  {", b"{\n  "): "is JSON. Save the data as CSV, with a row per sample",
    (b"\xd0\xcf\x11\xe0",): "is an .xls or encrypted workbook. Save it as .xlsx with no password",
    (b"\x93NUMPY",): "holds a single array. Save both with numpy.savez(path, X=X, y=y)",
    (b"MATLAB 7.3",): "is in MATLAB's HDF5 format. Save it with the option -v7",
    (b"\x28\xb5\x2f\xfd", b"\x89HDF", b"%PDF-", b"\x80\x04", b"\x80\x05"): (
        "is in a format that is not read. Save the data as CSV"
    ),
}


def read_data(
    path: str | os.PathLike[str],
    label: str | int | None = None,
    *,
    ignore: str | int | Iterable[str | int] | None = None,
    keep: str | int | Iterable[str | int] | None = None,
    drop_missing: bool = False,
    ignore_rows: int | Iterable[int] | None = None,
    header: int | bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    text_labels: bool = False,
) -> tuple[Any, Any]:
    """Read features and labels from CSV, TSV, .xlsx, Parquet, ARFF, .npz, .mat or LIBSVM files.

    The format is known from the content, and the file may be compressed. Rows and columns count
    from 1, as in a spreadsheet. The keywords are needed only where an error asks for them.

    Parameters
    ----------
    path : str or path
        The file, of at most 500 MB.
    label : str or int, optional
        The column or array of labels: a name in any letter case, or a number (-1 is the last).
    ignore, keep : str, int or a list of them, optional
        Columns to leave out, and columns that are features however they look.
    drop_missing : bool, default False
        Leave out the rows in which a feature or the label is missing.
    ignore_rows : int or a list of them, optional
        Rows of a text file or a sheet that are neither names nor data, such as units or totals.
    header : int or bool, optional
        The number of the row of column names, or False if there is none.
    delimiter, decimal, encoding, sheet : str, optional
        The character between cells, the decimal mark, the text's encoding, a workbook's sheet.
    text_labels : bool, default False
        Take each label as written, so that "1" and "1.0", or "a" and "A", are two classes.

    Returns
    -------
    X : DataFrame, ndarray or csr_array
        Finite floats. A table's ``X.attrs["summary"]`` says which columns and rows were used.
    y : Series or ndarray
        A label per row: numbers if all are numbers, otherwise text.

    Raises
    ------
    ValueError
        If the file is faulty or ambiguous. One line names the place, the cause and the remedy.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "fruit.csv")
    >>> _ = path.write_text("Kind;mass;width\\npear;150,5;6\\nplum;40;3,5\\n")
    >>> X, y = read_data(path, label="kind")
    >>> X["mass"].tolist(), y.tolist()
    ([150.5, 40.0], ['pear', 'plum'])
    """
    options = {"label": label, "ignore": ignore, "keep": keep, "drop_missing": drop_missing or None}
    options |= {"header": header, "delimiter": delimiter, "decimal": decimal, "encoding": encoding}
    options |= {"sheet": sheet, "text_labels": text_labels or None, "ignore_rows": ignore_rows}
    X, y, lines, _ = read_file(path, options)
    getattr(X, "attrs", {})["summary"] = "\n".join(lines)
    return X, y


def read_file(path: Any, given: dict[str, Any], trained_on: Collection[str] | int = ()) -> Table:
    """As ``read_data``, with the summary and the choices that were made."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the name of a file, not {type(path).__name__}.")
    options = _validated({name: value for name, value in given.items() if value is not None})
    content, members = _unpacked(limits.read_bytes(path))
    for signatures, fault in _UNREAD_FORMATS.items():
        if content.startswith(signatures):
            raise ValueError(f"The file {fault}.")

    def only(kind: str, *allowed: str) -> dict[str, Any]:
        """The options for the parser. Any that the format cannot honour is refused."""
        if refused := options.keys() - set(allowed):
            raise ValueError(f"The option {min(refused)} does not apply to {kind}. Leave it out.")
        return {name: options[name] for name in options.keys() - _ROLE_OPTIONS}

    label = options.get("label")
    with warnings.catch_warnings():
        # They concern a workbook's styles, and columns of mixed types, which are read again.
        warnings.filterwarnings("ignore", module="openpyxl")
        warnings.filterwarnings("ignore", "Columns .* have mixed types")
        if "[Content_Types].xml" in members:
            parsing = only("a workbook", *_ROLE_OPTIONS, *_LAYOUT_OPTIONS, "sheet")
            cells = frames.read_workbook(content, label, **parsing)
        elif members or content.startswith(b"MATLAB 5.0"):
            only("a file of arrays", "label")
            return _whole(*(npz.read_npz if members else npz.read_mat)(content, label))
        elif content.startswith(b"PAR1\x15"):
            only("Parquet", *_ROLE_OPTIONS)
            cells = frames.read_parquet(content)
        else:
            text = decode(content, options.pop("encoding", None))
            del content
            if _ARFF.search(text, 0, 100_000):
                only("ARFF", *_ROLE_OPTIONS)
                cells = frames.read_arff(text)
            elif "delimiter" not in options and is_libsvm(text):
                only("LIBSVM text, whose rows start with their labels")
                return _whole(*parse_libsvm(text)[:2], "every index", "the first item of each row")
            else:
                parsing = only("a text file", *_ROLE_OPTIONS, *_LAYOUT_OPTIONS, "delimiter")
                cells = read_delimited(text, label, **parsing)
    roles = {name: options[name] for name in options.keys() & {*_ROLE_OPTIONS, "ignore_rows"}}
    return read_table(cells, trained_on, **roles)


def _whole(X: Any, y: Any, features: str, label: str) -> Table:
    return X, y, summary(label, features, len(y), len(y)), {}


def _unpacked(content: bytes) -> tuple[bytes, list[str]]:
    """The content without its compression, and its members if it is a workbook or an .npz file."""
    opener = next((how for start, how in _COMPRESSED.items() if re.match(start, content)), None)
    source: Any = BytesIO(content)
    if content.startswith(_ZIP):
        archive = limits.open_archive(content)
        names = [n for n in archive.namelist() if not re.search("/$|^__MACOSX/", n)]
        if "solution.json" in names:
            raise ValueError(f"The file {_IS_MODEL}.")
        if "[Content_Types].xml" in names or any(name.endswith(".npy") for name in names):
            return content, names
        if len(names) != 1:
            raise ValueError(f"The zip archive holds {len(names)} files. Unpack it, and name one.")
        opener, source = archive.open, names[0]
    if opener is not None:
        with limits.unpacking("compressed file"), opener(source) as file:
            content = limits.read_rest(file)
    return content, []


def _validated(options: dict[str, Any]) -> dict[str, Any]:
    for name in ("delimiter", "decimal", "encoding", "sheet"):
        if not isinstance(options.get(name, ""), str):
            raise ValueError(f"{name} must be text, not {type(options[name]).__name__}.")
    require_choice("decimal", options.get("decimal", "."), (".", ","))
    if not isinstance(header := options.get("header", True), bool):
        require_count("header, a row's number or False for no header,", header)
    if (mark := options.get("delimiter", ",")) in ("\\t", "tab"):
        options["delimiter"] = "\t"
    elif len(mark.encode()) != 1 or mark in '"\r\n':
        raise ValueError(f"delimiter must be one ASCII character, such as ';', not {mark!r}.")
    for name in options.keys() & {"ignore", "keep", "ignore_rows"}:
        several = isinstance(value := options.pop(name), Iterable) and not isinstance(value, str)
        options |= {name: value} if (value := list(value) if several else [value]) else {}
    for row in options.get("ignore_rows", ()):
        require_count("Each of ignore_rows", row)
    return options
