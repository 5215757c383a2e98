"""``read_data``: the one way in for data files, from Python and from the command line."""

import os
from collections.abc import Iterable
from typing import Any

from cvxclass.core.parameters import require_choice, require_count
from cvxclass.io import limits
from cvxclass.io.libsvm_text import is_libsvm, parse_libsvm
from cvxclass.io.text import decode

_TABLE_OPTIONS = {"label", "ignore", "header", "decimal", "text_labels"}
_IS_MODEL = "is a model, not data. Pass the file that it was trained on"
_UNREAD_FORMATS = {
    (b"svm_type ", b"solver_type "): _IS_MODEL,
    (b'[{"', b'{"', b"[\n  {", b"{\n  "): "is JSON. Save the data as CSV, with a row per sample",
    (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed. Unpack it first",
    (b"\xd0\xcf\x11\xe0",): "is an .xls or encrypted workbook. Save it as .xlsx with no password",
    (b"\x93NUMPY",): "holds a single array. Save both with numpy.savez(path, X=X, y=y)",
    (b"PAR1\x15", b"\x89HDF", b"MATLAB 5.0 MAT", b"%PDF-", b"\x80\x04", b"\x80\x05"): (
        "is not CSV, .xlsx, .npz or LIBSVM text. Save the data as one of these"
    ),
}


def read_data(
    path: str | os.PathLike[str],
    label: str | int | None = None,
    *,
    ignore: str | int | Iterable[str | int] | None = None,
    header: int | bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    text_labels: bool = False,
) -> tuple[Any, Any]:
    """Read features and labels from a CSV, TSV, .xlsx, .npz or LIBSVM file.

    The format is known from the content, whatever the file's name. Rows and columns count from 1,
    as in a spreadsheet. The keywords are needed only where an error asks for them.

    Parameters
    ----------
    path : str or path
        The file, of at most 500 MB.
    label : str or int, optional
        The column of labels: a name in any letter case, or a number (1 is the first, -1 the
        last). By default the last. In an .npz file, the name of the array of labels.
    ignore : str, int or a list of them, optional
        Columns to leave out, such as identifiers and notes.
    header : int or bool, optional
        The number of the row of column names, or False if there is none.
    delimiter : str, optional
        The character between cells. ``" "`` stands for any run of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark. The other mark may then separate thousands.
    encoding : str, optional
        The encoding of a text file. By default UTF-8.
    sheet : str, optional
        The sheet to read from a workbook that has several.
    text_labels : bool, default False
        Take each label as text, so that "1" and "1.0", or "a" and "A", are two classes.

    Returns
    -------
    X : DataFrame, ndarray or csr_array
        Finite floats: a data frame for a table, an array for .npz, sparse for LIBSVM text.
    y : Series or ndarray
        A label per row: numbers if all are numbers, otherwise text.

    Raises
    ------
    ValueError
        If the file is faulty or ambiguous. One line names the place, the cause and the remedy.
    TooLarge
        If the file is past a size limit.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "fruit.csv")
    >>> _ = path.write_text("Kind;mass;width\\npear;150,5;6\\nplum;40;3,5\\n")
    >>> X, y = read_data(path, label="kind")
    >>> X["mass"].tolist(), y.tolist()
    ([150.5, 40.0], ['pear', 'plum'])
    """
    options: dict[str, Any] = {
        "label": label,
        "ignore": _as_list(ignore) or None,
        "header": header,
        "delimiter": "\t" if delimiter in ("\\t", "tab") else delimiter,
        "decimal": decimal,
        "encoding": encoding,
        "sheet": sheet,
        "text_labels": text_labels or None,
    }
    options = {name: value for name, value in options.items() if value is not None}
    _validate(path, options)
    content = limits.read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_archive(content, options)
    for signatures, fault in _UNREAD_FORMATS.items():
        if content.startswith(signatures):
            raise ValueError(f"The file {fault}.")
    text = decode(content, options.pop("encoding", None))
    del content
    if delimiter is None and is_libsvm(text):
        _require_only(set(), options, "LIBSVM text, whose rows start with their labels")
        return parse_libsvm(text)[:2]
    from cvxclass.io.delimited import read_delimited

    _require_only(_TABLE_OPTIONS | {"delimiter"}, options, "a text file")
    return read_delimited(text, **options)


def _read_archive(content: bytes, options: dict[str, Any]) -> tuple[Any, Any]:
    names = limits.open_archive(content).namelist()
    if "[Content_Types].xml" in names:
        from cvxclass.io.workbooks import read_workbook

        _require_only(_TABLE_OPTIONS | {"sheet"}, options, "a workbook")
        return read_workbook(content, **options)
    if "solution.json" in names:
        raise ValueError(f"The file {_IS_MODEL}.")
    if any(name.endswith(".npy") for name in names):
        from cvxclass.io.npz import read_npz

        _require_only({"label"}, options, "an .npz file")
        return read_npz(content, **options)
    raise ValueError(
        "The file is a zip archive, but neither .xlsx nor .npz. Unpack it, or save it as one."
    )


def _as_list(columns: Any) -> list[Any]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]


def _validate(path: Any, options: dict[str, Any]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the name of a file, not {type(path).__name__}.")
    for name in ("delimiter", "decimal", "encoding", "sheet"):
        if not isinstance(options.get(name, ""), str):
            raise ValueError(f"{name} must be text, not {type(options[name]).__name__}.")
    require_choice("decimal", options.get("decimal", "."), (".", ","))
    if not isinstance(header := options.get("header", True), bool):
        require_count("header, a row's number or False for no header,", header)
    delimiter = options.get("delimiter", ",")
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"delimiter must be one character, such as ';', not {delimiter!r}.")


def _require_only(allowed: set[str], options: dict[str, Any], kind: str) -> None:
    for name in options:
        if name not in allowed:
            raise ValueError(f"The option {name} does not apply to {kind}. Leave it out.")
