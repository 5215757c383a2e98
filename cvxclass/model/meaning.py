"""Refusing a statement that cannot mean what its author meant, with the cause."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.model.affine import Product, Scores
from cvxclass.model.composite import Composite
from cvxclass.model.functions import PLQ
from cvxclass.model.matching import generic
from cvxclass.model.reading import Reading


def require_rows_aligned(program: Program, data: Data) -> None:
    """Refuse a vector of rows that is broadcast against a column of them."""
    seen, n = set[int](), data.n

    def visit(node: Any, place: str) -> None:
        if id(node) in seen or not hasattr(node, "args"):
            return
        seen.add(id(node))
        if len(node.args) > 1 and getattr(node, "shape", ()) == (n, n) and n > 1:
            shapes = {_before_broadcast(part).shape for part in node.args}
            if {(n,), (n, 1)} <= shapes and (n, n) not in shapes:
                raise ValueError(
                    f"In {place}, shapes ({n},) and ({n}, 1) are broadcast to ({n}, {n}), which "
                    "sets every row against every other. Give both the shape (data.n,). If you "
                    "mean all pairs, write v[None, :] for the first."
                )
        for part in node.args:
            visit(part, place)

    visit(program.objective, "the objective")
    for name, constraint in program.constraints.items():
        visit(constraint, f"the constraint {name!r}")


def _before_broadcast(e: Any) -> Any:
    kind = type(e).__name__
    if kind in ("broadcast_to", "NegExpression") or (
        kind == "reshape" and e.args[0].ndim == 1 and e.shape[0] == 1
    ):
        return _before_broadcast(e.args[0])
    # CVXPY repeats a row or a column by multiplying it with ones.
    if kind == "MulExpression" and e.ndim == 2 and e.args[0].shape[1:] == (1,):
        for ones, other in (e.args, e.args[::-1]):
            if not ones.args and ones.is_constant() and np.all(dense(ones.value) == 1):
                return _before_broadcast(other)
    return e


def rows_are_constraints(reading: Reading, composite: Composite | None) -> bool:
    """Whether each row is only a hard constraint, so that repeating it would change nothing."""
    if composite is not None and composite.columns:
        most = min(composite.columns, 2)
        return all(
            _is_constraint(term.function) and np.diff(term.scores.indptr).max() <= most
            for term in composite.terms
            if term.scores is not None
        )
    uses = [t for t in reading.summands if any(isinstance(s, Product) for s in t.argument.parts)]
    if not uses or any(isinstance(source, Product) for source in reading.linear.parts):
        return False
    # A slack, or a sum over rows, would count a repeated row twice.
    return all(
        _is_constraint(term.function)
        and all(isinstance(s, Scores) or s.size < term.size for s in term.argument.parts)
        and all(places.shape[1] < max(term.size, 3) for places, _ in term.argument.parts.values())
        and term.size > 1
        for term in uses
    )


def _is_constraint(g: Any) -> bool:
    return isinstance(g, PLQ) and (g.is_constraint or g.of_multiple(-np.ones(1)).is_constraint)


def basis_dependence(program: Program, data: Data, state: Callable[[Any], Program]) -> str | None:
    """The part of a program that changes with the basis of X, if any.

    The problem is stated again on X Q, where the rows of Q are orthonormal and Q has a column more
    than X. An axis that grows by one is about coordinates, and turns with them.
    """
    from cvxclass.core.cvxpy_internals import assign

    d, normal = data.d, generic(data.d + 1) - 0.7
    normal /= np.linalg.norm(normal)

    def turned(value: Any, shape: tuple[int, ...]) -> Any:
        for axis in (k for k, size in enumerate(shape) if size != np.shape(value)[k]):
            value = np.moveaxis(value, axis, -1)
            value = np.concatenate([value, 0 * value[..., :1]], axis=-1)
            value = np.moveaxis(value - 2 * (value @ normal)[..., None] * normal, -1, axis)
        return value

    def grown(old: Any, new: Any) -> bool:
        sizes = zip(old.shape, new.shape, strict=False)
        return len(old.shape) == len(new.shape) and all(
            a == b or (a, b) == (d, d + 1) for a, b in sizes
        )

    rows = data.X.value if data.symbolic else dense(data.X)
    if data.samples.unlabelled is not None:
        rows = np.vstack([rows, dense(data.U)])
    other = state(turned(rows, (len(rows), d + 1)))
    if (program.variables.keys(), program.constraints.keys()) != (
        other.variables.keys(),
        other.constraints.keys(),
    ):
        return "its list of variables and constraints"
    for k, (name, variable) in enumerate(program.variables.items()):
        new = other.variables[name]
        if not grown(variable, new) or (new.shape != variable.shape and _entrywise(variable)):
            return f"the declaration of {name}"
        value = generic(variable.size, 7 * k).reshape(variable.shape)
        value = (value + value.T) / 2 if variable.is_symmetric() else value
        assign(variable, value)
        assign(new, turned(value, new.shape))
    parts = {"the objective": (program.objective, other.objective)}
    parts |= {
        f"the constraint {k!r}": (c, other.constraints[k]) for k, c in program.constraints.items()
    }
    with np.errstate(all="ignore"):
        return next((place for place, pair in parts.items() if not _invariant(*pair)), None)


def _entrywise(variable: Any) -> bool:
    from cvxclass.core.cvxpy_internals import attributes

    return bool(attributes(variable).keys() - {"symmetric", "PSD", "NSD"})


def _invariant(old: Any, new: Any) -> bool:
    """Whether an objective or constraint says the same in both bases, at the given values."""
    kind = type(old).__name__
    sides: Any = [
        [np.asarray(dense(side.value), float) for side in part.args] for part in (old, new)
    ]
    if [s.shape for s in sides[0]] != [s.shape for s in sides[1]]:
        if kind in ("Equality", "Zero"):
            sides = [[np.linalg.norm(s[0] - s[-1] * (len(s) > 1))] for s in sides]
        elif kind == "SOC":
            sides = [[s[0], np.linalg.norm(s[1], axis=old.axis)] for s in sides]
        elif kind == "PSD":
            sides = [[np.trace(s[0]), np.linalg.norm(s[0])] for s in sides]
        else:
            return False
    return all(
        np.shape(a) == np.shape(b)
        and np.allclose(
            a, b, rtol=0, atol=1e-7 * np.abs(a).max(where=np.isfinite(a), initial=0), equal_nan=True
        )
        for a, b in zip(*sides, strict=True)
    )
