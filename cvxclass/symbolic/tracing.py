"""Running ``state`` so that each constant in the CVXPY problem records where it came from.

A ``Traced`` is a CVXPY constant that also behaves as its NumPy value. Arithmetic among constants
gives a new one that records the step; arithmetic with a variable leaves it in CVXPY's tree.
"""

import copy
import dataclasses
import math
import operator
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxclass.core.data import Data
from cvxclass.core.parameters import is_number
from cvxclass.core.program import Program
from cvxclass.symbolic.tree import Role

#: The attributes of ``Data`` that are traced: each one's name in print, role and meaning.
ATTRIBUTES: dict[str, tuple[str, Role, str]] = {
    "X": ("X", "data", ""),
    "K": ("K", "data", ""),
    "y": ("y", "label", ""),
    "labels": ("labels", "constant", "each row's class"),
    "weight": ("s", "weight", "the weight of each row"),
    "side": ("Z", "constant", "the side data"),
    "U": ("U", "data", "the unlabelled rows"),
}
OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "matmul": "@",
    "pow": "**", "and": "&", "or": "|", "gt": ">", "lt": "<", "ge": ">=", "le": "<=", "eq": "==",
    "ne": "!=",
}  # fmt: skip
_UFUNCS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "matmul": "@", "power": "**",
    "greater": ">", "less": "<", "greater_equal": ">=", "less_equal": "<=", "equal": "==",
}  # fmt: skip
_CREATORS = ("array", "asarray", "ones", "zeros", "full", "eye", "identity", "arange", "linspace")


@dataclass
class Record:
    """What a run of ``state`` did with the parameters, apart from arithmetic."""

    #: The parameters that reached the problem as symbols.
    symbolic: set[str] = field(default_factory=set)
    #: Each traced value that decided an ``if``, and how.
    branches: list[tuple["Traced", bool]] = field(default_factory=list)


_record: ContextVar[Record | None] = ContextVar("record", default=None)


def named(name: str, array: Any) -> Any:
    """A constant of your own, which printed problems show by this name. Call it inside ``state``.

    Examples
    --------
    >>> named("Q", np.eye(2)).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if not isinstance(name, str) or not name:
        raise ValueError(f'Give the name first, as in cc.named("Q", array), not {name!r}.')
    if _record.get() is None or _is_expression(array):
        return array
    return Traced(plain(array), "named", name, (array,))


def _is_expression(x: Any) -> bool:
    return isinstance(x, cp.Expression) and not isinstance(x, Traced)


def plain(x: Any) -> Any:
    if type(x) in (tuple, list):
        return type(x)(map(plain, x))
    if isinstance(x, slice):
        return slice(*plain((x.start, x.stop, x.step)))
    return x.array if isinstance(x, Traced) else x


def _step(function: Callable[..., Any], kind: str, name: str, /, *args: Any, **options: Any) -> Any:
    result = function(*plain(args), **{key: plain(value) for key, value in options.items()})
    if result is None or "out" in options:
        raise TypeError("A change in place cannot be traced.")
    traced = Traced(result, kind, name, args, options)
    return tuple(traced[k] for k in range(len(result))) if isinstance(result, tuple) else traced


class Traced(cp.Constant):
    """A value, and the step that made it: a ``kind`` of step, its name and its operands."""

    def __init__(
        self, array: Any, kind: str, step: str, operands: Any = (), options: Any = None
    ) -> None:
        self.array, self.kind, self.step = array, kind, step
        self.operands, self.options = operands, options or {}
        try:
            numbers = array if sp.issparse(array) else np.asarray(array, dtype=float)
        except (TypeError, ValueError):  # Such as a data frame with text, on its way to numbers.
            numbers = np.full(getattr(array, "shape", ()), np.nan)
        super().__init__(numbers)

    __hash__ = cp.Constant.__hash__

    def is_zero(self) -> bool:
        # CVXPY drops a zero from a sum, but at other values this term is there.
        return False

    def parameters(self) -> Iterator[str]:
        """The parameters that it was computed from."""
        if self.kind == "parameter":
            yield self.step
        waiting = [*self.operands, *self.options.values()]
        while waiting:
            if isinstance(operand := waiting.pop(), Traced):
                yield from operand.parameters()
            elif isinstance(operand, tuple | list):
                waiting += operand

    def untraced(self) -> Any:
        """The plain value. What is made of it no longer follows its parameters."""
        if record := _record.get():
            record.symbolic -= set(self.parameters())
        return self.array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.untraced(), dtype)

    def __float__(self) -> float:
        return float(self.untraced())

    def __int__(self) -> int:
        return int(self.untraced())

    def __index__(self) -> int:
        return operator.index(self.untraced())

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __bool__(self) -> bool:
        if record := _record.get():
            record.branches.append((self, bool(self.array)))
        return bool(self.array)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__" and ufunc.__name__ in _UFUNCS and not options:
            return _step(ufunc, "operator", _UFUNCS[ufunc.__name__], *args)
        if id(vars(np).get(ufunc.__name__)) != id(ufunc):
            return getattr(ufunc, method)(*map(np.asarray, args))
        name = f"np.{ufunc.__name__}.{method}".removesuffix(".__call__")
        return _step(getattr(ufunc, method), "function", name, *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.shape, np.ndim, np.size):
            return function(*plain(args), **options)
        name = f"{function.__module__.replace('numpy', 'np', 1)}.{function.__name__}"
        return _step(function, "function", name, *args, **options)

    def __getitem__(self, key: Any) -> Any:
        return _step(operator.getitem, "item", "[]", self, key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "array" not in vars(self):
            raise AttributeError(name)
        found = getattr(self.array, name)
        if not callable(found):
            return found if name == "dtype" else Traced(found, "attribute", name, (self,))
        return lambda *args, **options: _step(
            lambda _, *a, **k: found(*a, **k), "method", name, self, *args, **options
        )


def _binary(name: str, reflected: bool) -> None:
    special = f"__{'r' * reflected}{name}__"

    def method(self: Traced, other: Any) -> Any:
        if _is_expression(other):
            return getattr(cp.Constant, special)(self, other)
        operands = (other, self) if reflected else (self, other)
        return _step(getattr(operator, f"__{name}__"), "operator", OPERATORS[name], *operands)

    setattr(Traced, special, method)


def _unary(special: str, function: Any) -> None:
    name = f"np.{function.__name__}"
    setattr(Traced, special, lambda self: _step(function, "function", name, self))


def _as_numpy(name: str) -> None:
    setattr(Traced, name, property(lambda self: self.__getattr__(name)))


for _name, _sign in OPERATORS.items():
    _binary(_name, False)
    if _sign not in (">", "<", ">=", "<=", "==", "!="):
        _binary(_name, True)
_unary("__neg__", np.negative)
_unary("__abs__", np.abs)
_unary("__invert__", np.invert)
for _name in "T sum mean std var max min prod cumsum reshape flatten trace".split():  # noqa: SIM905
    _as_numpy(_name)


class TracedData:
    """``Data`` whose arrays are traced."""

    def __init__(self, data: Data) -> None:
        self._data = data

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._data, name)
        if name in ATTRIBUTES and value is not None:
            vars(self)[name] = value = Traced(value, "data", name)
        return value


def own_fields(formulation: Any) -> dict[str, tuple[Any, Any]]:
    """Each field and its value, through any formulation that this one is built on."""
    found: dict[str, tuple[Any, Any]] = {}
    for item in dataclasses.fields(formulation):
        value = getattr(formulation, item.name)
        found |= own_fields(value) if hasattr(value, "state") else {item.name: (item, value)}
    return found


def traceable(value: Any) -> bool:
    """Zero and infinity stay numbers, because they change which terms the problem has."""
    if is_number(value):
        return value != 0 and math.isfinite(value)
    return (isinstance(value, np.ndarray) or sp.issparse(value)) and value.dtype.kind in "fiub"


def with_fields(formulation: Any, change: Callable[[str, Any], Any]) -> Any:
    """A copy with ``change`` applied to each of ``own_fields``."""
    result = copy.copy(formulation)
    for item in dataclasses.fields(formulation):
        value = getattr(formulation, item.name)
        new = with_fields(value, change) if hasattr(value, "state") else change(item.name, value)
        vars(result)[item.name] = new
    return result


class TracedNumPy:
    """Stands in for ``np``, so that arrays which are built from sizes and numbers are traced."""

    def __getattr__(self, name: str) -> Any:
        found = getattr(np, name)
        if name in ("r_", "c_"):
            return _Stacker(found)
        return partial(_step, found, "function", f"np.{name}") if name in _CREATORS else found


@dataclass
class _Stacker:
    original: Any

    def __getitem__(self, key: Any) -> Any:
        return _step(operator.getitem, "item", "[]", self.original, key)


def trace(
    formulation: Any, data: Data, symbolic: Collection[str], numpy: bool
) -> tuple[Program, Record]:
    """The program, with the data, the ``symbolic`` parameters and perhaps ``numpy`` traced."""

    def traced(name: str, value: Any) -> Any:
        wanted = name in symbolic and name != "unlabelled"
        return Traced(value, "parameter", name) if wanted else value

    form = inner = with_fields(formulation, traced)
    if numpy:
        while hasattr(inner, "base"):
            inner = inner.base
        # A copy of ``state`` gets the stand-in, so the user's module is left alone.
        f = type(inner).state
        scope = {k: TracedNumPy() if v is np else v for k, v in f.__globals__.items()}
        state = FunctionType(f.__code__, scope, None, f.__defaults__, f.__closure__)
        vars(inner)["state"] = partial(state, inner)
    token = _record.set(record := Record(set(symbolic)))
    try:
        return form.state(TracedData(data)), record
    finally:
        _record.reset(token)
