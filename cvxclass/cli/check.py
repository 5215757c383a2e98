"""solve an SVM or another formulation as primal and dual, certify each and compare them"""

import argparse
import dataclasses
import os
from typing import Any

from cvxclass.cli import dataset, model, output
from cvxclass.io.writing import FileKind, replacing, require_replaceable

PAGE = FileKind("a page from cvxclass check", rb"<!doctype html>\s.*<title>cvxclass check: ")


def describe(parser: argparse.ArgumentParser) -> None:
    dataset.add_options(parser)
    model.add_options(parser)
    add = parser.add_argument
    add("--solver", metavar="NAME", help="a CVXPY solver, or native (default: CLARABEL if small)")
    add("--save", metavar="PATH", help="write the primal solution, for audit and cc.load")
    add("--report", metavar="OUT.html", help="write a page with the problems, verdicts and figures")
    output.add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from cvxclass.analysis.all_forms import check_all_forms, check_form
    from cvxclass.io.archive import SAVED_SOLUTION

    _require_writable(arguments, SAVED_SOLUTION)
    data = dataset.read(arguments)
    X, y, source, *_ = data
    form = model.formulation(arguments, X.shape[1])
    if not form.multiclass:
        dataset.require_two_classes(y)
    if arguments.form or arguments.set:
        result = check_form(form, X, y, arguments.solver, source)
    else:
        C = 1.0 if arguments.C is None else arguments.C
        result = check_all_forms(X, y, C, form.kernel, solver=arguments.solver, source=source)
    result = data.noted_in(result)
    if arguments.save is not None:
        from cvxclass.io.saving import save

        save(data.recorded_in(result.primal), arguments.save)
    if arguments.report:
        _write_page(result, arguments.report, arguments.file)
    return output.show_report(result, arguments.json)


def _require_writable(arguments: argparse.Namespace, saved: FileKind) -> None:
    """Refuse, before any work, a path that cannot be written or whose file would be lost."""
    save, page = arguments.save, arguments.report
    if page is not None and not page.lower().endswith((".html", ".htm")):
        raise ValueError(f"The name after --report must end in .html, unlike {page!r}.")
    if save and page and os.path.realpath(save) == os.path.realpath(page):
        raise ValueError("--save and --report name the same file. Give each its own.")
    for path, kind in ((save, saved), (page, PAGE)):
        if path is not None:
            require_replaceable(path, kind)


def _write_page(result: Any, path: str, source: str | None) -> None:
    from cvxclass.plot.page import report_page

    if source is not None:
        # The page is for others to read, and the author's folders are none of their business.
        title = result.title.replace(source, os.path.basename(source), 1)
        result = dataclasses.replace(result, title=title)
    page = report_page(result).encode("utf-8", "backslashreplace")
    with replacing(path, PAGE) as file:
        file.write(page)
