"""The arrays that a user passes to ``check``, in the shapes of the stated problem."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, as_vector, dense
from cvxclass.core.data import Data
from cvxclass.verify.stated import Places


def read_given(
    given: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]], places: Places
) -> dict[str, Floats]:
    found = {}
    for name, value in given.items():
        if name not in shapes:
            raise ValueError(f"check takes {', '.join(shapes)} for this problem, not {name}.")
        if name in places.per_row and shapes[name][:1] == (places.data.n,):
            found[name] = per_row(places.data, name, value, shapes[name])
        else:
            found[name] = shaped(name, value, shapes[name])
    return found


def shaped(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(dense(value))
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        raise ValueError(f"{name} must have shape {shape}, but its shape is {array.shape}.")
    return as_vector(name, array.ravel(), array.size).reshape(shape)


def per_row(data: Data, name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    """An array with an entry for each row that the user passed, on the rows of the problem."""
    array = shaped(name, value, (len(data.samples), *shape[1:]))
    if np.delete(array, data.rows, axis=0).any():
        raise ValueError(f"{name} is not zero on a row of weight zero. Set those entries to 0.")
    return array[data.rows]
