"""The command line. Each command is a module with ``describe(parser)`` and ``run(arguments)``.

They import NumPy and the library only inside ``run``, so that ``--help`` is immediate.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import cvxclass
from cvxclass.cli import check, output
from cvxclass.errors import CvxclassError, NotCertified, NotSeparable

COMMANDS = {"check": check}
EXIT_STATUS = "exit status: 0 certified, 1 a check failed, 2 bad input"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cvxclass", description=cvxclass.__doc__, epilog=EXIT_STATUS)
    parser.add_argument("--version", action="version", version=f"cvxclass {cvxclass.__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.describe(
            commands.add_parser(name, help=summary, description=summary, epilog=EXIT_STATUS)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    parser, arguments = _parser(), None
    try:
        arguments = parser.parse_args(argv)
        if arguments.command is None:
            parser.print_help()
            return 0
        return COMMANDS[arguments.command].run(arguments)
    except (NotCertified, NotSeparable) as failure:
        output.complain(failure, as_json=getattr(arguments, "json", False))
        return 1
    except BrokenPipeError:
        # The reader, such as head, has gone. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, CvxclassError) as error:
        output.complain(error)
        return 2
    except KeyboardInterrupt:
        return 130
