"""solve an SVM as primal, dual and RKHS problem, certify each and show that they agree"""

import argparse

from cvxclass.cli import dataset, model, output


def describe(parser: argparse.ArgumentParser) -> None:
    dataset.add_options(parser)
    model.add_options(parser)
    parser.add_argument(
        "--solver",
        metavar="NAME",
        help="an installed CVXPY solver, or native (default: CLARABEL while that is practical)",
    )
    output.add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from cvxclass.analysis.all_forms import check_all_forms

    X, y, source = dataset.read(arguments)
    dataset.require_two_classes(y)
    kernel = model.kernel(arguments, X.shape[1])
    result = check_all_forms(X, y, arguments.C, kernel, solver=arguments.solver, source=source)
    if arguments.json:
        output.show_json(result.to_dict())
    else:
        output.show(str(result))
    return 0 if result.ok else 1
