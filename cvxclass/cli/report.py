"""The --report option: a check, written as one HTML page."""

import argparse
import dataclasses
import os
from typing import Any

from cvxclass.io.writing import FileKind, replacing

PAGE = FileKind("a page from cvxclass check", rb"<!doctype html>\s.*<title>cvxclass check: ")


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        type=_destination,
        metavar="OUT.html",
        help="also write one self-contained page with the problems, verdicts and figures",
    )


def _destination(name: str) -> str:
    if not name.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f"the page's name must end in .html, unlike {name!r}")
    return name


def write(result: Any, path: str, source: str | None) -> None:
    """Write the page whole or not at all, so that a failure leaves an earlier one as it was."""
    from cvxclass.plot.page import report_page

    if source is not None:
        # The page is for others to read, and the author's folders are none of their business.
        title = result.title.replace(source, os.path.basename(source), 1)
        result = dataclasses.replace(result, title=title)
    page = report_page(result).encode("utf-8", "backslashreplace")
    with replacing(path, PAGE) as file:
        file.write(page)
