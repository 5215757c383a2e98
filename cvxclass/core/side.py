"""Side data: columns that go with the rows and that a statement may read, but no kernel does."""

import hashlib
from typing import Any

import numpy as np

from cvxclass.core.arrays import Indices, dense, frozen, require_unmasked


def read_side(side: Any, X: Any, length: int) -> Any:
    """A private copy: a data frame stays one, and anything else becomes an array."""
    if hasattr(side, "iloc") and hasattr(X, "iloc") and len(side) == length:
        reordered = not side.index.equals(X.index) and side.index.isin(X.index).all()
        if reordered:
            raise ValueError(
                "side has the index of X in another order, and rows are matched by position. "
                "Pass side.loc[X.index]."
            )
    require_unmasked("side", side)
    table = side.copy() if hasattr(side, "columns") else frozen(np.array(dense(side)))
    if table.shape[:1] != (length,):
        raise ValueError(
            f"side must have a row for each of the {length:,} rows of X, but its shape is "
            f"{table.shape}. Pass an array or a data frame."
        )
    return table


def side_rows(side: Any, rows: Indices) -> Any:
    if hasattr(side, "iloc"):
        return side.iloc[rows].reset_index(drop=True)
    return frozen(side[rows])


def side_digest(side: Any) -> bytes:
    """A digest of the values and any column names, which does not depend on how they are stored."""
    framed = hasattr(side, "iloc")
    digest = hashlib.sha256(repr([*map(str, side.columns)] if framed else side.shape).encode())
    for column in (side.iloc[:, k].to_numpy() for k in range(side.shape[1])) if framed else [side]:
        numeric = column.dtype.kind in "biuf"
        digest.update(
            (column + 0.0).astype("<f8").tobytes() if numeric else repr(column.tolist()).encode()
        )
    return digest.digest()
