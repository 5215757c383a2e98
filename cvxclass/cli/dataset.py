"""The options by which every command names its data, and the rows that they select."""

import argparse
import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

from cvxclass.io.text import listed

#: A sparse matrix with more entries than this is scaled without centring, which would fill it.
MAX_CENTRED_ENTRIES = 20_000_000
_FILE_OPTIONS = (
    "label", "ignore", "keep", "drop_missing", "ignore_rows",
    "header", "delimiter", "decimal", "encoding", "sheet", "text_labels",
)  # fmt: skip


class Dataset(NamedTuple):
    """Rows to work on, words for where they are from, and how they were scaled."""

    X: Any
    y: Any
    source: str
    standardization: Any = None
    #: Which label, features and rows were used, and what was left out.
    summary: tuple[str, ...] = ()
    #: The options that read the same rows from the file again.
    reading: dict[str, Any] | None = None

    def noted_in(self, report: Any) -> Any:
        """The report with the summary among its notes."""
        return dataclasses.replace(report, notes=(*self.summary, *report.notes))

    def recorded_in(self, solution: Any) -> Any:
        """The solution with a record of how its rows were made from the file."""
        how = {"standardization": self.standardization, "reading": self.reading}
        source = dataclasses.replace(solution.provenance, **how)
        return dataclasses.replace(solution, provenance=source)


def add_options(parser: argparse.ArgumentParser, name: str = "FILE") -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar=name,
        help="CSV, TSV, .xlsx, Parquet, ARFF, .npz, .mat or LIBSVM text (default: scikit-learn's "
        "breast-cancer data, standardised)",
    )
    add = parser.add_argument_group("data").add_argument
    add("--label", metavar="COLUMN", help="name or number of the labels' column (default: found)")
    add("--classes", nargs="+", metavar="CLASS", help="the two classes to keep, as A B or A,B")
    add("--standardize", action="store_true", help="give each feature mean 0 and variance 1")
    add = parser.add_argument_group("reading a file (needed only when an error asks)").add_argument
    add("--ignore", action="append", metavar="LIST", help="columns to leave out, as A,B,C")
    add("--keep", action="append", metavar="LIST", help="columns to use, however they look")
    add("--drop-missing", action="store_true", default=None, help="leave out incomplete rows")
    add("--ignore-rows", action="extend", type=_rows, metavar="LIST", help="rows to omit, as 2,3")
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


def _rows(text: str) -> list[int]:
    if not all(word.strip().isdecimal() for word in text.split(",")):
        raise argparse.ArgumentTypeError(f"expected rows' numbers, as in 2,3, not {text!r}")
    return list(map(int, text.split(",")))


def read(
    arguments: argparse.Namespace,
    recorded: dict[str, Any] | None = None,
    trained_on: Collection[str] | int = (),
) -> Dataset:
    """The rows that the options select. A saved solution supplies the other two arguments."""
    import numpy as np

    from cvxclass.io.reading import read_file

    given = {k: v for k in _FILE_OPTIONS if (v := getattr(arguments, k)) is not None}
    recorded = recorded or {}
    if arguments.file is not None:
        options = {k: recorded[k] for k in _FILE_OPTIONS if k in recorded} | given
        try:
            X, y, summary, choices = read_file(arguments.file, options, trained_on)
        except ValueError as error:
            if not (own := [f"{k}={v}" for k, v in options.items() if k not in given and v]):
                raise
            cause = f"The solution's file was read with {' '.join(own)}, which fails on this one."
            raise ValueError(f"{cause} {error}") from error
        source, reading = arguments.file, options | choices
    elif given:
        option = next(iter(given)).replace("_", "-")
        raise ValueError(f"--{option} says how to read a file, but none was named. Name the file.")
    else:
        (X, y), source, summary, reading = _breast_cancer(), "breast cancer (Wisconsin)", [], {}
    y = np.asarray(y)
    if classes := arguments.classes or recorded.get("classes"):
        chosen = _chosen_classes(list(map(str, classes)), np.unique(y).tolist())
        keep = np.isin(y, chosen)
        X, y, reading["classes"] = X[keep], y[keep], classes
        summary.append(f"Only the {len(y):,} rows of classes {listed(chosen, repr)} are used.")
    data = Dataset(X, y, source, None, tuple(summary), reading)
    return _standardised(data) if arguments.standardize or arguments.file is None else data


def require_two_classes(y: Any) -> None:
    import numpy as np

    if len(classes := np.unique(y).tolist()) > 2:
        raise ValueError(
            f"The labels have {len(classes):,} classes ({listed(classes, repr)}). Pick two with "
            "--classes A B, or name another column with --label."
        )


def _breast_cancer() -> tuple[Any, Any]:
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer(as_frame=True)
    return bunch.data, bunch.target_names[bunch.target]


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
        choices = listed(classes, repr)
        raise ValueError(f"There is no class {word!r}. Choose from {choices}.") from None


def _standardised(data: Dataset) -> Dataset:
    import scipy.sparse as sp

    from cvxclass.core.arrays import as_matrix
    from cvxclass.engine.standardization import Standardization

    X = data.X
    matrix = as_matrix(X)  # Scaling would turn a value that is too large into NaN or 0.
    centre = not sp.issparse(X) or X.shape[0] * X.shape[1] <= MAX_CENTRED_ENTRIES
    scaling = Standardization.of(matrix, centre)
    scaled = scaling(matrix)
    scaled = type(X)(scaled, X.index, X.columns) if hasattr(X, "columns") else scaled
    how = "standardised" if centre else "scaled and kept sparse"
    return data._replace(X=scaled, source=f"{data.source}, {how}", standardization=scaling)
