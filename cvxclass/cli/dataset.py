"""The options by which every command names its data, and the rows that they select."""

import argparse
from typing import Any, NamedTuple

#: A sparse matrix with more entries than this is scaled without centring, which would fill it.
MAX_CENTRED_ENTRIES = 20_000_000
_FILE_OPTIONS = (
    "label", "ignore", "header", "delimiter", "decimal", "encoding", "sheet", "text_labels",
)  # fmt: skip


class Dataset(NamedTuple):
    """Rows to work on, words for where they are from, and how they were scaled."""

    X: Any
    y: Any
    source: str
    standardization: Any = None


def add_options(parser: argparse.ArgumentParser, name: str = "FILE") -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar=name,
        help="CSV, TSV, .xlsx, .npz or LIBSVM text (default: scikit-learn's breast-cancer data, "
        "standardised)",
    )
    add = parser.add_argument_group("data").add_argument
    add("--label", metavar="COLUMN", help="name or number of the labels' column (default: last)")
    add("--classes", nargs="+", metavar="CLASS", help="the two classes to keep, as A B or A,B")
    add("--standardize", action="store_true", help="give each feature mean 0 and variance 1")
    add = parser.add_argument_group("reading a file (needed only when an error asks)").add_argument
    add("--ignore", action="append", metavar="COLUMN", help="leave a column out; may be repeated")
    add("--header", type=_header, metavar="ROW", help="number of the row of names, or none")
    add("--delimiter", metavar="CHAR", help="the character between cells, or tab")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="the text's encoding (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the workbook's sheet to read")
    add("--text-labels", action="store_true", default=None, help="take labels exactly as written")


def _header(text: str) -> int | bool:
    if text.lower() in ("none", "false", "no"):
        return False
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a row's number or none, not {text!r}")
    return int(text)


def read(arguments: argparse.Namespace) -> Dataset:
    """The rows that the options select."""
    import numpy as np

    from cvxclass.io.reading import read_data

    options = {k: v for k in _FILE_OPTIONS if (v := getattr(arguments, k)) is not None}
    if arguments.file is not None:
        (X, y), source = read_data(arguments.file, **options), arguments.file
        if getattr(y, "name", None) is not None:
            source += f", labels from column {y.name!r}"
    elif options:
        option = next(iter(options)).replace("_", "-")
        raise ValueError(f"--{option} says how to read a file, but none was named. Name the file.")
    else:
        X, y, source, _ = _breast_cancer()
    y = np.asarray(y)
    if arguments.classes:
        keep = np.isin(y, _chosen_classes(arguments.classes, np.unique(y).tolist()))
        X, y = X[keep], y[keep]
    if arguments.standardize or arguments.file is None:
        return _standardised(X, y, source)
    return Dataset(X, y, source)


def require_two_classes(y: Any) -> None:
    import numpy as np

    if len(classes := np.unique(y).tolist()) > 2:
        raise ValueError(
            f"The labels have {len(classes):,} classes ({_listed(classes)}). Pick two with "
            "--classes A B, or name another column with --label."
        )


def _breast_cancer() -> Dataset:
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer(as_frame=True)
    return Dataset(bunch.data, bunch.target_names[bunch.target], "breast cancer (Wisconsin)")


def _listed(classes: list[Any]) -> str:
    return ", ".join(map(repr, classes[:8])) + ", ..." * (len(classes) > 8)


def _chosen_classes(words: list[str], classes: list[Any]) -> list[Any]:
    words = words[0].split(",") if len(words) == 1 else words
    if len(words) != 2:
        raise ValueError("--classes takes two labels, as A B or A,B. Name the file before it.")
    chosen = [_class_named(word, classes) for word in words]
    if chosen[0] == chosen[1]:
        raise ValueError(f"--classes names {chosen[0]!r} twice. Pick two different classes.")
    return chosen


def _class_named(word: str, classes: list[Any]) -> Any:
    for label in classes:
        if str(label) in (word, word.strip()):
            return label
    try:
        return classes[classes.index(float(word))]
    except ValueError:
        raise ValueError(f"There is no class {word!r}. Choose from {_listed(classes)}.") from None


def _standardised(X: Any, y: Any, source: str) -> Dataset:
    import scipy.sparse as sp

    from cvxclass.core.arrays import as_matrix
    from cvxclass.engine.standardization import Standardization

    matrix = as_matrix(X)  # Scaling would turn a value that is too large into NaN or 0.
    centre = not sp.issparse(X) or X.shape[0] * X.shape[1] <= MAX_CENTRED_ENTRIES
    scaling = Standardization.of(matrix, centre)
    scaled = scaling(matrix)
    scaled = type(X)(scaled, X.index, X.columns) if hasattr(X, "columns") else scaled
    how = "standardised" if centre else "scaled and kept sparse"
    return Dataset(scaled, y, f"{source}, {how}", scaling)
