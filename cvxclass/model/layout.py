"""Where each variable stands in z, and the matrices of affine expressions in that order."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import MAX_DENSE_ENTRIES, Floats, Indices, frozen
from cvxclass.model.affine import Affine, Product, Scores, Source
from cvxclass.model.composite import Term
from cvxclass.model.functions import Function
from cvxclass.model.reading import Unreadable
from cvxclass.model.uniform import compact, filled, times


class Layout:
    """Entry i of a source is ``units[j] * z[j]``, where j is ``places[source][i]``.

    ``scores`` is the product that the composite reads through its space. Any other product is
    multiplied out, with X where it has no matrix of its own.
    """

    def __init__(
        self, variables: list[Source], scores: Scores | None, width: int, X: Any, implicit: bool
    ) -> None:
        self.scores, self.X, self.width, self.implicit = scores, X, width, implicit
        self.places = {source: np.full(source.size, -1) for source in variables}
        if scores is not None:
            source, places, _ = scores.inner.selection()  # type: ignore[misc]
            # In a kernel's space the weights have no entries of their own, and all stand at 0.
            self.places[source][places] = 0 if implicit else np.arange(width)
        self.size = width
        for places in self.places.values():
            rest = np.flatnonzero(places < 0)
            places[rest] = self.size + np.arange(len(rest))
            self.size += len(rest)
        self.units = np.ones(self.size)

    def term(self, function: Function, argument: Affine) -> Term:
        scores = argument.matrix(self.scores) if self.scores in argument.parts else None
        direct, offset = self._linear_map(argument.without(self.scores))  # type: ignore[arg-type]
        arrays = {k: frozen(v.copy()) for k, v in vars(function).items() if type(v) is np.ndarray}
        function = dataclasses.replace(function, **arrays)  # type: ignore[type-var]
        matrices = (None if m is None else frozen(m) for m in (scores, direct))
        return Term(function, next(matrices), next(matrices), frozen(offset.copy()))

    def entries(self, expression: Affine, source: Source) -> tuple[Indices, Floats]:
        """One part of an expression, with places and factors in z."""
        places, by = expression.parts[source]
        places = filled(self.places[source][compact(places)], *by.shape)
        if self.implicit and by[places < self.width].any():
            raise Unreadable(
                f"with a kernel, {source.name} enters other than through scores and a squared norm"
            )
        return places, times(by, self.units[compact(places)])

    def _linear_map(self, expression: Affine) -> tuple[Any, Floats]:
        """The matrix that multiplies z, or None, and the constant."""
        matrix, offset, z = None, expression.constant, Source(self.size, "z")
        if parts := [self.entries(expression, s) for s in expression.parts if s in self.places]:
            places, by = parts[0] if len(parts) == 1 else map(np.hstack, zip(*parts, strict=True))
            matrix = Affine({z: (places, by)}, offset).matrix(z)
        for product in (source for source in expression.parts if source not in self.places):
            assert isinstance(product, Product)
            inner, shift = self._linear_map(product.inner)
            outer = self._factor(product)
            if product.columns > 1:
                outer = sp.kron(outer, sp.eye_array(product.columns), format="csr")
            if not sp.issparse(outer) and len(expression) * self.size > MAX_DENSE_ENTRIES:
                raise Unreadable("a product in it is too large to multiply out")
            outer = expression.matrix(product) @ outer
            offset = offset + outer @ shift
            if inner is not None:
                matrix = outer @ inner if matrix is None else matrix + outer @ inner
        return sp.csr_array(matrix) if sp.issparse(matrix) else matrix, offset

    def _factor(self, product: Product) -> Any:
        if product.matrix is None and self.X is None:
            raise Unreadable("with a kernel, it has more than one set of scores")
        return product.factor(self.X)
