"""Formulations, kernels and plain Python values as JSON, and back.

A file can name only the package's own types. Nothing is ever imported on its word.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from cvxclass.core.parameters import Parameters, as_given
from cvxclass.io.built_ins import built_in, is_built_in

_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_SPECIAL_FLOATS = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


class NeedsCode(Exception):
    """A description names a class or function of the user's."""


def describe(value: Any) -> Any:
    """A value in the types of strict JSON. Of the user's own code, only the name is kept."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(exact := as_given(value), Fraction):
        return {"fraction": [exact.numerator, exact.denominator]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Real):
        return describe(float(value))
    if isinstance(value, Parameters):
        kind, found = type(value), value.get_params(deep=False)
        name = {"type" if is_built_in(kind) else "class": kind.__name__}
        return name | {"parameters": {key: describe(item) for key, item in found.items()}}
    if isinstance(value, list):
        return [describe(item) for item in value]
    if isinstance(value, np.ndarray):
        return {"ndarray": describe(value.tolist())}
    if isinstance(value, Mapping):
        return {"dict": [[describe(key), describe(item)] for key, item in value.items()]}
    if type(value) in _COLLECTIONS.values():
        items = value if isinstance(value, tuple) else sorted(value, key=repr)
        return {type(value).__name__: [describe(item) for item in items]}
    return {"code": getattr(value, "__name__", type(value).__name__)}


def build(description: Any) -> Any:
    """The value that ``describe`` described."""
    match description:
        case list():
            return [build(item) for item in description]
        case {"type": str(name), "parameters": dict(parameters)}:
            if (kind := built_in(name)) is None:
                raise ValueError(
                    f"the type {name[:40]!r} is unknown, and may need a newer cvxclass"
                )
            return kind(**{key: build(item) for key, item in parameters.items()})
        case {"class": "KernelFunction" | "Constrained", "parameters": dict(parameters)}:
            # These only hold the user's functions, whose names say more.
            build(list(parameters.values()))
            raise NeedsCode(description["class"])
        case {"class": name} | {"code": name}:
            raise NeedsCode(str(name))
        case {"float": name}:
            return _SPECIAL_FLOATS[name]
        case {"fraction": [int(numerator), int(denominator)]}:
            return Fraction(numerator, denominator)
        case {"ndarray": items}:
            return np.array(build(items))
        case {"dict": items}:
            return dict(build(items))
        case dict():
            ((name, items),) = description.items()
            return _COLLECTIONS[name](build(items))
    return description


def difference(saved: Any, given: Any, place: str = "the formulation") -> str | None:
    """Where two descriptions disagree, if they do. A function may have another name by now."""
    if isinstance(saved, int | float) and isinstance(given, dict) and "fraction" in given:
        # A file may hold a fraction as its nearest float.
        given = float(build(given))
    if isinstance(saved, dict) and isinstance(given, dict):
        if saved.keys() == given.keys() == {"code"}:
            return None
        # A parameter that was added after the file was written has no saved value to differ from.
        named = saved.keys() <= given.keys()
        pairs = [(saved[key], given[key], key) for key in saved] if named else None
    elif isinstance(saved, list) and isinstance(given, list) and len(saved) == len(given):
        pairs = [(ours, theirs, place) for ours, theirs in zip(saved, given, strict=True)]
    else:
        pairs = None
    if pairs is not None:
        return next(filter(None, (difference(*pair) for pair in pairs)), None)
    return None if saved == given else f"{place} is {given!r:.80}, but was {saved!r:.80}"
