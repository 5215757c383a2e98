"""solve an SVM or another formulation as primal and dual, certify each and compare them"""

import argparse
import os

from cvxclass.cli import dataset, model, output, report


def describe(parser: argparse.ArgumentParser) -> None:
    dataset.add_options(parser)
    model.add_options(parser)
    parser.add_argument(
        "--solver",
        metavar="NAME",
        help="an installed CVXPY solver, or native (default: CLARABEL while that is practical)",
    )
    parser.add_argument(
        "--save", metavar="PATH", help="write the primal solution, for audit and cc.load"
    )
    output.add_json_option(parser)
    report.add_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from cvxclass.analysis.all_forms import check_all_forms, check_form
    from cvxclass.io.archive import SAVED_SOLUTION

    output.require_writable(arguments.save, SAVED_SOLUTION, arguments.file)
    output.require_writable(arguments.report, report.PAGE, arguments.file)
    paths = [os.path.realpath(path) for path in (arguments.save, arguments.report) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("--save and --report name the same file. Give each its own.")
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
        report.write(result, arguments.report, arguments.file)
    return output.show_report(result, arguments.json)
