"""Which rows leave the same problem behind them, but for the order and the features of the rest.

A statement is any Python code, so it is run without each row, and the CVXPY trees are compared.
Rows a and b are alike if the two trees are equal once a's features are put in b's place. That is so
if every atom treats the rows alike, X occurs only in X @ w, and the other constants are equal.
"""

import hashlib
import pickle
from collections import defaultdict
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import Indices, dense
from cvxclass.core.data import Data
from cvxclass.engine.formulated import settled, stated
from cvxclass.formulations.variants.nu import NuSVM
from cvxclass.kernels.spaces import KernelSpace

#: With the elementwise atoms, the parts of a problem that commute with a permutation of the rows.
SYMMETRIC = {
    "AddExpression", "NegExpression", "multiply", "DivExpression", "MulExpression", "Promote",
    "Sum", "quad_over_lin", "norm1", "Elementwise", "Inequality", "Equality", "NonNeg",
}  # fmt: skip


def alike(form: Any, data: Data, rows: Indices) -> list[Indices]:
    """The rows, in groups. One that is like no other, or not shown to be, is a group by itself."""
    from cvxclass.model.coordinates import Coordinates

    symbol = Coordinates(data.n - 1, 3) if isinstance(data.space, KernelSpace) else None
    kinds, groups = defaultdict(list), defaultdict(list)
    for row in rows.tolist():
        kinds[data.labels[row], data.weight[row]].append(row)
    if type(form) is NuSVM:  # Its statement is known to read only the total of the weights.
        return [np.array(kind) for kind in kinds.values()]

    def digest(row: int, twin: int) -> Any:
        fewer = data.subset(np.arange(data.n) != row).unread(symbol)
        try:
            problem = stated(settled(form, fewer), fewer).problem
            return _digest(problem, fewer.X, restoring(row, twin, data.n))
        except Exception:  # The row is refitted, and any fault of the statement's shows there.
            return row

    for first, *others in kinds.values():
        groups[first, digest(first, others[0]) if others else None].append(first)
        for row in others:
            groups[first, digest(row, first)].append(row)
    return [np.array(group) for group in groups.values()]


def restoring(row: int, twin: int, n: int) -> Indices:
    """Where each of n rows stands once ``row`` is left out, with its twin standing in for it."""
    places = np.arange(n) - (np.arange(n) > row)
    places[row] = places[twin]
    return places


def _digest(problem: Any, X: Any, places: Indices) -> bytes:
    """A hash of the tree, with each constant per row taken at ``places``. Raises if asymmetric."""
    import cvxpy as cp

    from cvxclass.core.cvxpy_internals import atom_data, attributes

    n, seen, digest = X.shape[0], dict[int, int](), hashlib.sha256()

    def add(node: Any) -> None:
        args, details = node.args, list[Any]()
        if id(node) in seen:
            args, details = [], [seen[id(node)]]
        elif n in node.shape[1:] or n in X.shape[1:]:
            raise ValueError("Another axis is as long as the rows.")
        elif isinstance(node, cp.Variable):
            details = [node.name() != f"var{node.id}" and node.name(), attributes(node)]
            if any(setting is not True for setting in details[1].values()):
                raise ValueError("A variable's domain may differ from row to row.")
        elif not args:
            if node.shape[:1] == (n,) and node.size > n:
                raise ValueError("A matrix with a line per row is not X in X @ w.")
            details = [dense(node.value)[places] if node.shape[:1] == (n,) else node.value]
        elif type(node).__name__ == "MulExpression" and _is(args[0], X) and args[1].variables():
            args, details = args[1:], ["X"]
        else:
            per_row = any(part.shape[:1] == (n,) for part in (node, *args))
            if per_row and not SYMMETRIC & {kind.__name__ for kind in type(node).__mro__}:
                raise ValueError("An atom may tell the rows apart by their order.")
            held = atom_data(node)[: -1 if isinstance(node, cp.Constraint) else None]
            details = [item.value if isinstance(item, cp.Expression) else item for item in held]
        seen.setdefault(id(node), len(seen))
        digest.update(pickle.dumps((type(node).__name__, node.shape, len(args), details)))
        for arg in args:
            add(arg)

    digest.update(problem.objective.NAME.encode())
    for part in (problem.objective.expr, *problem.constraints):
        add(part)
    return digest.digest()


def _is(node: Any, X: Any) -> bool:
    """Whether a node of the tree is X, as a symbol or as numbers."""
    if node is X or type(node).__name__ != "Constant" or hasattr(X, "args"):
        return node is X
    if node.shape != X.shape or sp.issparse(node.value) != sp.issparse(X):
        return False
    return not (node.value != X).sum()
