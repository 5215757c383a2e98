"""derive a formulation's dual, step by step"""

import argparse

from cvxclass.cli import model, output


def describe(parser: argparse.ArgumentParser) -> None:
    model.add_options(parser)
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--latex", action="store_true", help="print LaTeX instead of text")
    choice("--source", action="store_true", help="print the dual as a Formulation to run or edit")


def run(arguments: argparse.Namespace) -> int:
    derivation = model.formulation(arguments, features=1).derivation()
    if arguments.source:
        output.show(derivation.source())
    else:
        output.show(derivation.latex() if arguments.latex else str(derivation))
    return 0
