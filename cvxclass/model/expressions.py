"""Reading one CVXPY expression, atom by atom, as an affine expression of sources."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from cvxclass.core.arrays import EPS, Floats, dense
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.model.affine import Affine, Source, constant, stacked
from cvxclass.model.functions import PLQ, Cones, Function, LogSumExp, Smooth
from cvxclass.model.losses import LOSSES, Loss
from cvxclass.model.products import Products
from cvxclass.model.reading import Reading, Unreadable, summand
from cvxclass.model.uniform import compact, counting, every, filled, times

#: Atoms that only select, repeat or rearrange the entries of their arguments.
REARRANGING = {
    "broadcast_to", "reshape", "transpose", "index", "special_index", "Hstack",
    "Vstack", "Concatenate", "conj", "real", "psd_wrap", "diag_mat",
}  # fmt: skip
#: The largest side of a dense matrix that is made to read an atom.
MOST_DENSE = 2_000


@dataclass(frozen=True, eq=False)
class Applied(Source):
    """The values of a smooth atom. ``weighted`` gives their weighted sum as a function."""

    argument: Affine
    weighted: Callable[[Floats], Function]

    def at(self, point: Any) -> Floats:
        return self.weighted(np.ones(self.size)).value(self.argument.at(point))


class ExpressionReader:
    """Reads expressions, and adds the constraints of their atoms to ``reading``."""

    def __init__(self, reading: Reading, program: Program, data: Data) -> None:
        self.reading, self.data, self.place = reading, data, "the objective"
        self.seen: dict[int, Any] = {}
        #: Atoms in other words. They are kept so that no ``id`` in ``seen`` is used again.
        self.restated: list[Any] = []
        for name, variable in program.variables.items():
            source = reading.variables[name] = Source(variable.size, name)
            self.seen[id(variable)], reading.shapes[source] = Affine.of(source), variable.shape
        self.products = Products(data, reading.shapes, reading.signed)
        if self.products.basis is not None:
            self.seen[id(data.X)], reading.symbol = Affine.of(self.products.basis), data.X

    def refuse(self, reason: str) -> None:
        self.reading.obstacle = self.reading.obstacle or reason

    def add(self, name: str, function: Function | None, argument: Affine) -> Affine:
        """Add a summand, and return its multipliers."""
        if self.products.basis in argument.parts:
            raise Unreadable("the kernel's coordinates are used other than in a product")
        self.reading.summands.append(term := summand(name, function, argument))
        return Affine.of(term)

    def bound(self, name: str, residual: Affine) -> Affine:
        """Add the constraint residual ≤ 0, and return its multipliers."""
        if every(compact(residual.constant) != -np.inf):
            return self.add(name, PLQ.of(len(residual), 0, math.inf), residual)
        binding = residual.constant != -np.inf
        if not binding.any():
            return constant(np.zeros(len(residual)))
        return self.bound(name, residual[binding])[np.cumsum(binding) - 1] * binding

    def cones(self, bounds: Affine, vectors: Affine) -> Affine:
        """Add ‖v‖ ≤ s for each bound s and its stretch v, and return their multipliers."""
        count, places = len(bounds), np.arange(len(bounds) + len(vectors))
        order = np.hstack([places[:count, None], places[count:].reshape(count, -1)])
        argument = stacked([bounds, vectors])[order.ravel() if count > 1 else counting(len(places))]
        return self.add("a 2-norm", Cones(np.arange(count) * order.shape[1]), argument)

    def affine(self, expression: Any, shape: tuple[int, ...] | None = None) -> Affine:
        """The expression, broadcast to a shape if one is given."""
        value, shape = self.read(expression), expression.shape if shape is None else shape
        value = value if isinstance(value, Affine) else constant(dense(value))
        if shape == expression.shape:
            return value
        if len(value) == 1:
            return value[filled(np.intp(0), math.prod(shape))]
        return value[np.broadcast_to(_places(expression), shape).ravel()]

    def along(self, expression: Any, axis: Any) -> Affine:
        """The expression, arranged so that what a reduction over ``axis`` combines is adjacent."""
        if axis is None:
            return self.affine(expression)
        axes = np.atleast_1d(axis)
        order = np.moveaxis(_places(expression), axes, np.arange(-len(axes), 0))
        return self.affine(expression)[order.ravel()]

    def read(self, e: Any) -> Any:
        """An ``Affine``, or the value of an expression that has no variables."""
        if id(e) in self.seen:
            return self.seen[id(e)]
        if 0 in e.shape:
            return np.zeros(e.shape)
        if _is_square(e) and _is_norm(norm := e.args[0]) and norm.variables():
            # A squared norm is a sum of squares, and needs no cone.
            self.seen[id(e)] = _squares(self.along(norm.args[0], norm.axis)).summed(e.size)
        else:
            varies = [isinstance(self.read(part), Affine) for part in e.args]
            self.seen[id(e)] = self._atom(e, varies) if any(varies) else self._constant(e)
        return self.seen[id(e)]

    def _constant(self, e: Any) -> Any:
        if type(e).__name__ == "Promote":
            return filled(np.ravel(dense(self.read(e.args[0])))[0].astype(float), *e.shape)
        value = e.value if all(part.size for part in e.args) else np.zeros(e.shape)
        if value is None or np.iscomplexobj(value):
            self.refuse(f"{self.place} holds a constant that is not a real number")
            return np.full(e.shape, np.nan)
        return value

    def _atom(self, e: Any, varies: list[bool]) -> Affine:
        kind = type(e).__name__
        found = self._linear(e, kind, varies)
        if found is None:
            found = self._piecewise_linear(e, kind) or self._curved(e, kind, varies)
        if found is None and (other := self._in_other_atoms(e, kind, varies)) is not None:
            self.restated.append(other)
            found = self.affine(other, e.shape)
        if found is None:
            name = f"{kind.removesuffix('Approx').removesuffix('Atom')} in {self.place}"
            self.refuse(f"{name} is not in the table of functions")
            for part in e.args:
                self.add(name, None, self.affine(part))
            found = self._auxiliary(e)
        return found

    def _linear(self, e: Any, kind: str, varies: list[bool]) -> Affine | None:
        if kind in REARRANGING:
            starts = accumulate((part.size for part in e.args), initial=0)
            places = [_places(part) + start for part, start in zip(e.args, starts, strict=False)]
            chosen = np.ravel(e.numeric(places)).astype(np.intp, copy=False)
            return stacked([self.affine(part) for part in e.args])[chosen]
        match kind:
            case "Promote":
                return self.affine(e.args[0], e.shape)
            case "AddExpression":
                first, *rest = (self.affine(part, e.shape) for part in e.args)
                return sum(rest, first)
            case "NegExpression":
                return -self.affine(e.args[0])
            case "multiply" if not all(varies):
                factor, other = (self.affine(p, e.shape) for p in e.args[:: 1 if varies[1] else -1])
                return self.products.scaled(other, factor.constant)
            case "DivExpression" if not varies[1]:
                above, below = (self.affine(part, e.shape) for part in e.args)
                return above * (1 / compact(below.constant))
            case "Sum":
                return self.along(e.args[0], e.axis).summed(e.size)
            case "MulExpression" if all(0 < part.ndim <= 2 for part in e.args):
                return self.products.of(*map(self.read, e.args), *(p.shape for p in e.args))
        return None

    def _auxiliary(self, e: Any, sign: int = 1) -> Affine:
        source = Source(e.size, f"{type(e).__name__.removesuffix('Approx')} in {self.place}")
        self.reading.auxiliaries[source] = sign, e
        return Affine.of(source)

    def _largest(self, e: Any, sign: int, pieces: list[Affine]) -> Affine:
        """``sign`` times a variable that lies above each piece's stretches."""
        top, name = self._auxiliary(e, sign), f"{type(e).__name__} in {self.place}"
        for piece in pieces:
            repeats = len(piece) // e.size
            self.bound(
                name, piece - (top if repeats == 1 else top[np.arange(len(piece)) // repeats])
            )
        return top * float(sign)

    def _piecewise_linear(self, e: Any, kind: str) -> Affine | None:
        first, sign = e.args[0], -1 if kind in ("minimum", "min") else 1
        match kind:
            case "maximum" | "minimum":
                return self._largest(e, sign, [self.affine(p, e.shape) * sign for p in e.args])
            case "max" | "min":
                return self._largest(e, sign, [self.along(first, e.axis) * sign])
            case "abs" | "norm_inf":
                entries = self.along(first, getattr(e, "axis", None))
                return self._largest(e, 1, [entries, -entries])
        return None

    def _in_other_atoms(self, e: Any, kind: str, varies: list[bool]) -> Any:
        """An equal expression whose atoms are in the table, or None."""
        import cvxpy as cp

        x = e.args[0]
        match kind:
            case "norm1":
                return cp.sum(cp.abs(x), e.axis, e.keepdims)
            case "cumsum" if x.ndim == 1 and x.size <= MOST_DENSE:
                return np.tri(x.size) @ x
            case "rel_entr" | "kl_div" if not varies[1] and np.min(q := dense(e.args[1].value)) > 0:
                return -cp.entr(x) - cp.multiply(np.log(q), x) + (q - x) * (kind == "kl_div")
            case "sum_largest" if e.size == 1 and (k := math.ceil(e.k)) <= x.size:
                # The least k t + Σ (x − t)₊ is at the k-th largest entry.
                t = cp.sum_largest(x, k) - cp.sum_largest(x, k - 1) if k > 1 else cp.max(x)
                self.seen[id(t)] = self._auxiliary(t)
                if (inside := _inside_pos(x)) is not None:
                    # Then t ≥ 0, and so (v₊ − t)₊ is one hinge.
                    self.bound(f"{kind} in {self.place}", -self.seen[id(t)])
                return e.k * t + cp.sum(cp.pos((x if inside is None else inside) - t))
        return None

    def _curved(self, e: Any, kind: str, varies: list[bool]) -> Affine | None:
        first = e.args[0]
        if _is_norm(e):
            self.cones(top := self._auxiliary(e), self.along(first, e.axis))
            return top
        if _is_square(e):
            return _squares(self.affine(first))
        match kind:
            case "quad_over_lin" if not varies[1]:
                divisor = self.affine(e.args[1]).constant[0]
                return _squares(self.along(first, e.axis)).summed(e.size) * (1 / divisor)
            case "QuadForm" if not varies[1]:
                return self._quadratic_form(self.affine(first), self.read(e.args[1]))
            case "HuberAtom" if np.ndim(e.M.value) == 0 and not any(varies[1:]):
                huber = partial(_huber, float(e.M.value))
                return Affine.of(Applied(e.size, "huber", self.affine(first), huber))
            case "log_sum_exp":
                return Affine.of(Applied(e.size, kind, self.along(first, e.axis), LogSumExp))
        if kind not in LOSSES or (loss := LOSSES[kind].of(e)) is None:
            return None
        if loss.needs_nonnegative:
            self.bound(f"the domain of {loss.name}", -self.affine(first))
        source = Applied(e.size, loss.name, self.affine(first), partial(_smooth, loss))
        return Affine.of(source) * float(loss.sign)

    def _quadratic_form(self, v: Affine, matrix: Any) -> Affine | None:
        if (found := self.products.gram_root(matrix, v)) is not None:
            return _squares(found[1]).summed(1) * found[0]
        if len(v) > MOST_DENSE:
            return None
        matrix = dense(matrix)
        if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
            return (_squares(v) * matrix.diagonal()).summed(1)
        values, vectors = np.linalg.eigh(matrix)
        values[np.abs(values) <= EPS * len(v) * np.abs(values).max()] = 0
        rotated = self.products.of(vectors.T, v, vectors.shape, (len(v),))
        return rotated and (_squares(rotated) * values).summed(1)


def _places(expression: Any) -> Any:
    return counting(expression.size).reshape(expression.shape)


def _inside_pos(e: Any) -> Any:
    """v, if the expression is v₊ or a weighted one. Otherwise None."""
    kind = type(e).__name__
    if kind in ("maximum", "multiply") and len(e.args) == 2:
        fixed, v = sorted(e.args, key=lambda part: bool(part.variables()))
        if fixed.variables() or v.shape != e.shape:
            return None
        if kind == "maximum":
            return v if fixed.is_zero() else None
        if fixed.is_nonneg() and (v := _inside_pos(v)) is not None:
            return type(e)(fixed, v)
    return None


def _is_norm(e: Any) -> bool:
    return type(e).__name__ in ("Pnorm", "PnormApprox") and e.p == 2


def _is_square(e: Any) -> bool:
    return type(e).__name__ in ("Power", "PowerApprox") and e.p.value == 2


def _squares(argument: Affine) -> Affine:
    return Affine.of(Applied(len(argument), "a square", argument, partial(_huber, math.inf)))


def _huber(width: float, weight: Floats) -> PLQ:
    k = compact(weight)
    high, rho = np.where(k > 0, 2 * width * k, 0), np.where(k > 0, 0.5 / k, 0)
    return PLQ.of(len(weight), -high, high, rho)


def _smooth(loss: Loss, weight: Floats) -> Smooth:
    return Smooth(times(weight, loss.slopes[0]), times(weight, loss.slopes[1]), weight, loss)
