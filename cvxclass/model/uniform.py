"""Arithmetic on vectors that are mostly one number repeated, or 0, 1, 2 and so on.

Most factors, constants and bounds in a statement are the same on every row. Such an array has
strides of zero, so it takes no memory and is computed with as a scalar. It is an ordinary read-only
array to any code that does not ask.
"""

from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cvxclass.core.arrays import Floats, Indices, frozen

_NONE = {(0,), (0, 0)}
_RANGES: WeakValueDictionary[int, Indices] = WeakValueDictionary()


def filled(value: Any, *shape: int) -> Any:
    """An array of that shape from a number. An array is returned as it is."""
    return value if type(value) is np.ndarray and value.ndim else _repeated(value + 0, shape)


@lru_cache(256, typed=True)
def _repeated(value: Any, shape: tuple[int, ...]) -> Any:
    number = value if type(value) is np.intp else np.float64(value)
    return np.ndarray(shape, number.dtype, number, 0, (0,) * len(shape))


def compact(array: Any) -> Any:
    """The one number that an array is known to repeat, or else the array."""
    if type(array) is np.ndarray and (array.strides in _NONE or array.size == 1) and array.size:
        return array.flat[0]
    return array


def compressed(array: Floats) -> Floats:
    """The same vector, held as one number if all its entries are equal."""
    equal = len(array) > 1 and array.strides[0] and array[0] == array[-1] == array[len(array) // 2]
    return filled(array[0], len(array)) if equal and (array == array[0]).all() else array


def times(array: Floats, factor: Any) -> Floats:
    """The product, where the factor is a number or broadcasts to the array's shape."""
    a, k = compact(array), compact(factor)
    if not isinstance(k, np.ndarray):
        return array if k == 1 else filled(a * k, *array.shape)
    if a is not array and k.shape == array.shape:
        return k if a == 1 else array if a == 0 and np.isfinite(k.sum()) else a * k
    return array * k


def plus(array: Floats, other: Any) -> Floats:
    """The sum with a number, or with an array of the same shape."""
    a, b = compact(array), compact(other)
    if not isinstance(b, np.ndarray):
        return array if b == 0 else filled(a + b, *array.shape)
    return b if a is not array and a == 0 else a + b


def some(array: Any) -> bool:
    """``array.any()``, for a number too."""
    a = compact(array)
    return bool(a.any() if isinstance(a, np.ndarray) else a)


def every(array: Any) -> bool:
    """``array.all()``, for a number too."""
    a = compact(array)
    return bool(a.all() if isinstance(a, np.ndarray) else a)


def counting(size: int) -> Indices:
    """0, 1, 2 and so on, as one array for all who hold it."""
    if (found := _RANGES.get(size)) is None:
        found = _RANGES[size] = frozen(np.arange(size))
    return found


def is_counting(places: Indices, size: int) -> bool:
    """Whether the places are known to be ``counting(size)``, in any shape."""
    owner = places if places.base is None else places.base
    return places.size == size and owner is _RANGES.get(size) and places.flags.c_contiguous


def picked(array: Any, rows: Indices) -> Any:
    """``array[rows]``."""
    if (a := compact(array)) is not array:
        return filled(a, len(rows), *array.shape[1:])
    return array.take(rows, 0)
