"""The command line. Each command is a module with ``describe(parser)`` and ``run(arguments)``.

They import NumPy and the library only inside ``run``, so that ``--help`` is immediate.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import cvxclass
from cvxclass.cli import audit, check, derive, explore, model, output
from cvxclass.core.errors import CvxclassError, NotCertified, NotSeparable

COMMANDS = {"check": check, "derive": derive, "audit": audit, "explore": explore}
EXIT_STATUS = "exit status: 0 certified, 1 a check failed, 2 bad input"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """The program's parser, and each command's by name."""
    parser = _Parser(prog="cvxclass", description=cvxclass.__doc__, epilog=EXIT_STATUS)
    parser.add_argument("--version", action="version", version=f"cvxclass {cvxclass.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.describe(
            commands.add_parser(name, help=summary, description=summary, epilog=EXIT_STATUS)
        )
    return parser, commands.choices


def _with_classes_attached(argv: Sequence[str]) -> list[str]:
    """The words, with ``--classes -1,1`` made one, since argparse takes -1,1 for an option."""
    words: list[str] = []
    for word in argv:
        if words[-1:] == ["--classes"] and word.startswith("-") and "," in word:
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    words = _with_classes_attached(sys.argv[1:] if argv is None else argv)
    (parser, commands), arguments = _parsers(), None
    try:
        if not words or words[0] not in commands:
            parser.parse_args(words)
            parser.print_help()
            return 0
        # Only this way of parsing allows an option between two file names.
        arguments = commands[words[0]].parse_intermixed_args(words[1:])
        return COMMANDS[words[0]].run(arguments)
    except (NotCertified, NotSeparable) as failure:
        output.complain(failure, as_json=getattr(arguments, "json", False))
        return 1
    except BrokenPipeError:
        # The reader, such as head, has gone. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, CvxclassError) as error:
        output.complain(error, place=model.place_in_own_file(error, arguments))
        return 2
    except MemoryError:
        output.complain(MemoryError("Out of memory. Use fewer rows or features, or free some."))
        return 2
    except Exception as error:
        if not (place := model.place_in_own_file(error, arguments)):
            raise
        output.complain(error, place=f"{place}{type(error).__name__}: ")
        return 2
    except KeyboardInterrupt:
        return 130
