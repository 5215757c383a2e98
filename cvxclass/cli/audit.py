"""check a saved solution, or a model from LIBSVM's svm-train, against its training data"""

import argparse
import re
from typing import Any

from cvxclass.cli import dataset, output


def describe(parser: argparse.ArgumentParser) -> None:
    dataset.add_options(parser, "DATA")
    parser.add_argument("model", metavar="MODEL", help="from check --save, cc.save or svm-train")
    add = parser.add_argument_group("problem").add_argument
    add("--C", "-C", type=float, help="svm-train's -c, which its file does not record")
    add("--nu", type=float, help="svm-train's -n, for a nu-SVM")
    add("--tol", type=float, help="the relative gap that counts as optimal (default: 1e-9)")
    output.add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from cvxclass.analysis.audit.models import audit
    from cvxclass.io.saving import read_model

    try:
        model = read_model(arguments.model)
    except ValueError as error:
        raise ValueError(f"{arguments.model}: {error}") from error
    data = dataset.read(arguments, *_as_trained(model))
    try:
        report = audit(model, data.X, data.y, C=arguments.C, nu=arguments.nu, tol=arguments.tol)
    except ValueError as error:
        if "fingerprint" not in str(error):
            raise
        raise ValueError(f"{error} Repeat the data options of check.") from error
    return output.show_report(data.noted_in(report), arguments.json)


def _as_trained(model: Any) -> tuple[Any, ...]:
    """How a saved solution's data was read, and the names or the number of its features."""
    if (source := getattr(model, "provenance", None)) is None:
        return ()
    # A class in single quotes, or one that looks missing, was taken as written.
    odd = any(re.fullmatch(r"(?i)'.*'|\?|n/?a|nan|null", str(label)) for label in source.classes)
    reading = {"text_labels": True} if odd and source.format.names else {}
    return source.reading or reading, source.format.names or source.format.shape[0]
