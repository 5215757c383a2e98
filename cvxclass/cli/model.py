"""The options by which a command names a formulation."""

import argparse
import ast
import dataclasses
import math
import os
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from typing import Any

_PARAMETERS = {"linear": (), "rbf": ("gamma",), "poly": ("gamma", "degree", "coef0")}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("problem").add_argument
    add("--form", metavar="NAME", help="a built-in formulation, or FILE.py:CLASS to run your own")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="one of its parameters")
    add("--C", "-C", type=float, help="price of slack, inf for a hard margin (default: 1)")
    add("--kernel", choices=tuple(_PARAMETERS), help="(default: linear)")
    add("--gamma", type=float, help="of rbf and poly (default: 1 / number of features)")
    add("--degree", type=int, help="of poly, (gamma x.z + coef0)^degree (default: 3)")
    add("--coef0", type=float, help="of poly (default: 1)")


def formulation(arguments: argparse.Namespace, features: int) -> Any:
    """The formulation that the options describe. What they leave out keeps its default."""
    hard = math.inf == arguments.C and not arguments.form
    kind = _formulation_class(arguments.form or f"{'Hard' if hard else 'Soft'}MarginPrimal")
    given = dict(map(_assignment, arguments.set))
    if "kernel" in given:
        raise ValueError("--set takes no kernel. Choose one with --kernel, such as --kernel rbf.")
    if "C" in given and arguments.C is not None:
        raise ValueError("Both --C and --set give C. Leave one out.")
    given |= {} if arguments.C is None or hard else {"C": arguments.C}
    if (chosen := _kernel(arguments, features)) and arguments.kernel:
        given["kernel"] = chosen
    types = {field.name: field.type for field in dataclasses.fields(kind) if field.init}
    if unknown := sorted(given.keys() - types):
        has = ", ".join(types) or "none: parameters are the annotated fields of a @dataclass"
        raise ValueError(f"{kind.__name__} has no parameter {unknown[0]}. It has {has}.")
    for name, value in given.items():
        if types[name] in (float, "float") and isinstance(value, str | tuple):
            raise ValueError(f"{name} must be a number, such as {name}=0.25, not {value!r}.")
    try:
        return kind(**given)
    except TypeError as error:
        raise ValueError(f"{error}. Give it with --set NAME=VALUE.") from None


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, such as nu=0.3, not {text!r}.")
    try:
        return name, float(value) if value == "inf" else ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def place_in_own_file(error: BaseException | None, arguments: argparse.Namespace | None) -> str:
    """The last line of the user's FILE.py that the error or its cause came through, if any."""
    path = (getattr(arguments, "form", None) or "").rpartition(":")[0]
    if error is None or not path:
        return ""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    return f"{path}, line {lines[-1]}: " if lines else place_in_own_file(error.__cause__, arguments)


def _run(path: str) -> dict[str, Any]:
    """What the file defines. It may import its neighbours, and what it prints goes to stderr."""
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(path)
    except OSError:
        raise
    except Exception as error:
        raise ValueError(f"Running {path} raised {type(error).__name__}: {error}") from error


def _formulation_class(text: str) -> Any:
    import cvxclass

    if text.endswith(".py"):
        raise ValueError(f"Name the class too, as in --form {text}:CLASS.")
    path, _, name = text.rpartition(":")
    # Only a wrong name needs the whole library imported, to list the right ones.
    known = not path and name in dir(cvxclass) and hasattr(getattr(cvxclass, name), "state")
    names = [name] if known else dir(cvxclass)
    defined = _run(path) if path else {k: getattr(cvxclass, k) for k in names}
    base = cvxclass.Formulation
    kinds: dict[str, Any] = {
        k: v for k, v in defined.items() if isinstance(v, type) and issubclass(v, base)
    }
    kinds = {k: v for k, v in kinds.items() if v.state is not base.state}
    if name not in kinds:
        own = "" if path else ", or FILE.py:CLASS for your own"
        found = f"Choose from {', '.join(kinds)}{own}." if kinds else "It defines none."
        raise ValueError(f"{path or 'cvxclass'} has no formulation {name!r}. {found}")
    return kinds[name]


def _kernel(arguments: argparse.Namespace, features: int) -> Any:
    """The kernel that the options describe."""
    from cvxclass.kernels.standard import RBF, Linear, Polynomial

    kind = arguments.kernel or "linear"
    given = {k: v for k in _PARAMETERS["poly"] if (v := getattr(arguments, k)) is not None}
    for name in given:
        if name not in _PARAMETERS[kind]:
            users = " or ".join(each for each, names in _PARAMETERS.items() if name in names)
            raise ValueError(f"The {kind} kernel has no --{name}. Add --kernel {users}.")
    if kind == "linear":
        return Linear()
    return {"rbf": RBF, "poly": Polynomial}[kind](**{"gamma": 1 / features} | given)
