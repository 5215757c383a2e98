"""The options by which a command names an SVM."""

import argparse
from typing import Any

_PARAMETERS = {"linear": (), "rbf": ("gamma",), "poly": ("gamma", "degree", "coef0")}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("problem").add_argument
    add(
        "--C",
        "-C",
        type=float,
        default=1.0,
        help="price of slack, inf for a hard margin (default: 1)",
    )
    add("--kernel", choices=tuple(_PARAMETERS), default="linear", help="(default: linear)")
    add("--gamma", type=float, help="of rbf and poly (default: 1 / number of features)")
    add("--degree", type=int, help="of poly, (gamma x.z + coef0)^degree (default: 3)")
    add("--coef0", type=float, help="of poly (default: 1)")


def kernel(arguments: argparse.Namespace, features: int) -> Any:
    """The kernel that the options describe."""
    from cvxclass.kernels.standard import RBF, Linear, Polynomial

    given = {k: v for k in _PARAMETERS["poly"] if (v := getattr(arguments, k)) is not None}
    for name in given:
        if name not in _PARAMETERS[arguments.kernel]:
            users = " or ".join(kind for kind, names in _PARAMETERS.items() if name in names)
            raise ValueError(
                f"The {arguments.kernel} kernel has no --{name}. Add --kernel {users}."
            )
    if arguments.kernel == "linear":
        return Linear()
    return {"rbf": RBF, "poly": Polynomial}[arguments.kernel](**{"gamma": 1 / features} | given)
