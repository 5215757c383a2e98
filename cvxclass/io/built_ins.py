"""The formulations and kernels that a saved file may name: those defined in this package.

A class's name is its name in the file format. A file's words only ever select among the classes
of a fixed set of modules, so they cannot cause anything else to be imported or called.
"""

import importlib
import pkgutil
from collections.abc import Iterator

from cvxclass import formulations, kernels
from cvxclass.core.parameters import Parameters
from cvxclass.formulations import standard, variants  # noqa: F401
from cvxclass.formulations.base import Constrained, Formulation
from cvxclass.kernels.base import DotProductKernel, Kernel
from cvxclass.kernels.supplied import KernelFunction

#: Where to look, in turn. The later packages are slow to import whole, and seldom need to be.
_PACKAGES = (variants, kernels, formulations)


def is_built_in(kind: type) -> bool:
    """Whether this is a complete formulation or kernel of the package's, with no user's code."""
    if not kind.__module__.startswith("cvxclass.") or kind in (Constrained, KernelFunction):
        return False
    if issubclass(kind, Formulation):
        return kind.state is not Formulation.state
    return issubclass(kind, Kernel) and kind not in (Kernel, DotProductKernel)


def built_in(name: str) -> type[Parameters] | None:
    """The built-in formulation or kernel of this name, if there is one."""
    return next((kind for kind in built_ins() if kind.__name__ == name), None)


def built_ins() -> Iterator[type[Parameters]]:
    """Every built-in formulation and kernel, some more than once, and those loaded first."""
    yield from _descendants(Parameters)
    for package in _PACKAGES:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
        yield from _descendants(Parameters)


def _descendants(base: type[Parameters]) -> Iterator[type[Parameters]]:
    for kind in base.__subclasses__():
        if is_built_in(kind):
            yield kind
        yield from _descendants(kind)
