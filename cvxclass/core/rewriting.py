"""Equivalent forms of what CVXPY would refuse, approximate or compile out of the verifier's sight.

Each rule keeps the value of an expression, or the set that a constraint allows. ``Program`` applies
them once, so that solvers, certificates and printers all read the same problem.
"""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from cvxclass.core import cvxpy_internals
from cvxclass.core.arrays import EPS, dense

#: An eigenvalue this share of a matrix's norm below zero is the rounding of its entries.
ROUNDING = 32 * EPS


def rewritten(part: Any, done: dict[int, Any]) -> Any:
    """An objective, constraint or expression after every rule; itself if none applies.

    ``done`` holds the results by ``id()``, so that shared terms stay shared.
    """
    if id(part) not in done:
        new = part
        if all(isinstance(arg, cp.Expression) for arg in part.args):
            args = [rewritten(arg, done) for arg in part.args]
            if any(ours is not theirs for ours, theirs in zip(args, part.args, strict=True)):
                new = part.copy(args)
        rule = RULES.get(type(part).__name__)
        done[id(part)] = new if rule is None else rule(new)
    return done[id(part)]


def semidefinite(matrix: Any, share: float) -> bool:
    """Whether a matrix is symmetric with no negative eigenvalue, to this share of its norm."""
    side = matrix.shape[0]
    if sp.issparse(matrix) and matrix.nnz > side**2 / 20:
        matrix = matrix.toarray()
    shift = share * float(np.linalg.norm(matrix.data if sp.issparse(matrix) else matrix))
    if shift == 0 or not abs(matrix - matrix.T).max() <= shift:
        return shift == 0
    if not sp.issparse(matrix):
        return bool(lapack.dpotrf(matrix + shift * np.eye(side), overwrite_a=True)[1] == 0)
    # Elimination on the diagonal meets only positive pivots exactly if the matrix is definite.
    shifted = sp.csc_array(matrix + shift * sp.eye_array(side))
    factor = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return bool(np.array_equal(factor.perm_r, factor.perm_c) and factor.U.diagonal().min() > 0)


def _fixed(expression: Any) -> bool:
    """Whether an expression is real numbers, which no later value of a parameter can change."""
    return not (expression.variables() or expression.parameters() or expression.is_complex())


def _quad_form(form: Any) -> Any:
    """x′Px, with P judged on its own scale. CVXPY's test is absolute, and fails Gram matrices."""
    x, P = form.args
    if _fixed(P) and not type(P).__name__.endswith("sd_wrap"):
        for sign in (1, -1):
            if semidefinite(sign * P.value, ROUNDING):
                return cp.quad_form(x, cvxpy_internals.declared_definite(P, sign))
    return form


def _product(product: Any) -> Any:
    """c x′x and c x′Px, written with @, as the atoms that CVXPY knows to be convex."""
    if product.size != 1 or any(part.is_constant() for part in product.args):
        return product
    factor, chain = _factors(product)
    (x, x_transposed), *middle, (other, other_transposed) = chain
    column = x.ndim == 1 or (x.shape[1:] == (1,) and x_transposed and not other_transposed)
    if not (column and _same(x, other) and x.is_real() and len(middle) <= 1):
        return product
    if not middle:
        square = cp.sum_squares(x)
    elif _fixed(P := middle[0][0]) and P.shape == (x.size, x.size):
        square = _quad_form(cp.quad_form(x, (P.value + P.value.T) / 2))
    else:
        return product
    square = square if factor is None else factor * square
    return square if square.shape == product.shape else cp.reshape(square, product.shape, "F")


def _factors(expression: Any) -> tuple[Any, list[tuple[Any, bool]]]:
    """A product's scalar factor, if any, and its other factors, each with whether it is transposed.

    A product of a constant matrix and a vector stays whole where it is repeated, as in (Xw)′(Xw).
    """
    (c, left), (d, right) = map(_unscaled, expression.args)
    chain = [left, right]
    for k in (0, 1):
        inner, transposed = chain[k]
        split = type(inner).__name__ == "MulExpression" and not transposed
        if split and len(chain) == 2 and not _same(left[0], right[0]):
            (e, first), (f, second) = map(_unscaled, inner.args)
            if _same((first, second)[k][0], chain[1 - k][0]):
                chain[k : k + 1], c = [first, second], _times(c, _times(e, f))
                break
    return _times(c, d), chain


def _unscaled(expression: Any) -> tuple[Any, tuple[Any, bool]]:
    """An expression as a scalar factor, or None, times a core that may be transposed."""
    kind, args = type(expression).__name__, expression.args
    if kind == "transpose" and expression.ndim == 2:
        factor, (core, transposed) = _unscaled(args[0])
        return factor, (core, not transposed)
    if kind == "NegExpression":
        factor, core = _unscaled(args[0])
        return _times(factor, -1), core
    for k in {"multiply": (0, 1), "DivExpression": (1,)}.get(kind, ()):
        scalar = args[k].args[0] if type(args[k]).__name__ == "Promote" else args[k]
        if scalar.shape == () and scalar.is_constant():
            factor, core = _unscaled(args[1 - k])
            return _times(factor, scalar if kind == "multiply" else 1 / scalar), core
    return None, (expression, False)


def _times(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a * b


def _same(a: Any, b: Any) -> bool:
    """Whether two expressions are one, or are sums and products of the same leaves."""
    if a is b or type(a) is not type(b) or a.shape != b.shape or len(a.args) != len(b.args):
        return a is b
    if isinstance(a, cp.Constant):
        return bool(np.array_equal(dense(a.value), dense(b.value)))
    plain = ("AddExpression", "NegExpression", "MulExpression", "multiply", "Promote")
    return type(a).__name__ in plain and all(map(_same, a.args, b.args))


def _inequality(constraint: Any) -> Any:
    """Each entry that is bounded only by infinity becomes 0 ≤ 1, and keeps its multiplier."""
    for k, sign in ((0, -1), (1, 1)):
        limit, other = constraint.args[k], constraint.args[1 - k]
        if _fixed(limit) and not sp.issparse(value := limit.value):
            free = np.broadcast_to(value == sign * np.inf, constraint.shape)
            if free.any():
                sides = [np.where(free, sign, value), cp.multiply(1.0 * ~free, other)]
                return sides[k] <= sides[1 - k]
    return constraint


def _equality(constraint: Any) -> Any:
    """A complex equality is two real ones: the multiplier has the real parts, then the others."""
    if not any(side.is_complex() for side in constraint.args):
        return constraint
    difference = cp.vec(constraint.expr, order="F")
    return cp.hstack([cp.real(difference), cp.imag(difference)]) == 0


def _finite_set(constraint: Any) -> Any:
    """With one value there is nothing to search, and a solver would give no bound."""
    expression, allowed = constraint.args
    if allowed.size == 1:
        return expression == allowed[0]
    return cvxpy_internals.with_explicit_order(constraint)


RULES = {
    "QuadForm": _quad_form,
    "MulExpression": _product,
    "Inequality": _inequality,
    "Equality": _equality,
    "Zero": _equality,
    "FiniteSet": _finite_set,
    **dict.fromkeys(
        ["PowerApprox", "PnormApprox", "GeoMeanApprox"], cvxpy_internals.with_exact_exponents
    ),
}
