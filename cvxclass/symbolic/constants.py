"""The constants of a statement as symbols, from the same node in one or more runs of ``state``.

A traced constant gives its origin. Any other is a number only if it is the same in every run, and
a formula only if that formula gives it exactly in every run. All else gets a name.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.symbolic.code import ATOM, Coder
from cvxclass.symbolic.problem import Names
from cvxclass.symbolic.tracing import ATTRIBUTES, plain
from cvxclass.symbolic.tree import Axis, Expr, Index, Role, Symbol, Unsupported, rational

#: One object from each run.
Runs = Sequence[Any]
#: An index for each axis, or None for an axis of length 1.
At = tuple[Index | None, ...]
#: A constant of up to this many entries, which is the same in every run, is written into source.
MAX_WRITTEN = 1000
_WISHES = ("c", "v p q", "A B M")


def same(things: Runs) -> Any:
    """What every run agrees on."""
    if any(thing != things[0] for thing in things[1:]):
        raise Unsupported("its form changes with the size of the data")
    return things[0]


def each(runs: Runs, part: Callable[[Any], Sequence[Any]]) -> list[Runs]:
    """Corresponding parts, such as the arguments of an atom."""
    parts = [part(run) for run in runs]
    same([len(part) for part in parts])
    return list(zip(*parts, strict=True))


def present(at: At) -> tuple[Index, ...]:
    return tuple(index for index in at if index)


def inverse(names: Names, matrix: Symbol) -> Symbol:
    if matrix.label.endswith("⁻¹"):
        return matrix.uses[0]
    value, code = np.linalg.inv(dense(matrix.value)), f"np.linalg.inv({matrix.identifier})"
    more = {"value": value, "code": code, "uses": (matrix,), "label": matrix.label + "⁻¹"}
    return names.new(f"{matrix.identifier}_inverse", "constant", matrix.axes, **more)


def _equal(a: Any, b: Any) -> bool:
    if np.shape(a) != np.shape(b):
        return False
    return not (a != b).sum() if sp.issparse(a) or sp.issparse(b) else np.array_equal(a, b)


class Constants:
    """Makes each axis and each constant's symbol, once."""

    def __init__(self, names: Names, data: Sequence[Data], weighted: bool) -> None:
        self.names, self.data, self.weighted = names, data, weighted
        self.axes: dict[tuple[int, ...], Axis] = {}
        self.by_code: dict[str, Symbol] = {}
        self.unknown: list[tuple[Runs, Symbol]] = []

    def sizes(self, kind: str) -> tuple[int, ...]:
        counts = {"row": lambda d: d.n, "feature": lambda d: d.d, "class": lambda d: len(d.classes)}
        return tuple(map(counts[kind], self.data))

    def size(self, kind: str) -> Expr:
        name, code, meaning = {
            "row": ("N n", "data.n", ""),
            "feature": ("d D", "data.d", ""),
            "class": ("k m", "len(data.classes)", "the number of classes"),
        }[kind]
        return self.coded(code, name, "size", value=self.sizes(kind)[0], meaning=meaning)()

    def axis(self, sizes: tuple[int, ...]) -> Axis:
        if sizes not in self.axes:
            kinds = ["row", *["class"] * (self.sizes("class")[0] > 2), "feature"]
            kind: Any = next((kind for kind in kinds if sizes == self.sizes(kind)), "other")
            length = cache(lambda: self.length(sizes) if kind == "other" else self.size(kind))
            self.axes[sizes] = Axis(kind, sizes, length)
        return self.axes[sizes]

    def length(self, sizes: tuple[int, ...]) -> Expr:
        """The length of an axis, which may be over the rows of one class."""
        for label, name, sign in ((0, "N_neg", "<"), (1, "N_pos", ">")):
            counts = tuple(int((data.labels == label).sum()) for data in self.data)
            if sizes == counts and len(set(sizes)) > 1 and self.sizes("class")[0] == 2:
                code, meaning = f"int((data.y {sign} 0).sum())", f"(y {sign} 0).sum()"
                return self.coded(code, name, "constant", value=sizes[0], meaning=meaning)()
        return self.number(sizes)

    def indices(self, arrays: Runs) -> At:
        """A new index for each axis of an array."""
        axes = each(arrays, lambda a: a.shape if hasattr(a, "shape") else np.shape(a))
        return tuple(None if set(n) == {1} else Index(self.axis(tuple(n))) for n in axes)

    def broadcast(self, arrays: Runs, at: At) -> At:
        """The indices of an operand, given those of the result."""
        own = self.indices(arrays)
        if not any(own):
            return own
        return tuple(outer if i else None for i, outer in zip(own, at[-len(own) :], strict=True))

    def coded(self, code: str, name: str, *args: Any, given: bool = False, **more: Any) -> Symbol:
        """The symbol that this code computes. ``name`` lists wishes, unless it is ``given``."""
        if (key := name * given + code) not in self.by_code:
            make = self.names.given if given else self.names.new
            self.by_code[key] = make(name, *args, code=code, **more)
        return self.by_code[key]

    def symbol(
        self, values: Runs, code: str | None, name: str = "", role: Role = "constant", **more: Any
    ) -> Symbol:
        """A symbol for numbers that this code computes, with no axis of length 1."""
        axes, value = tuple(index.axis for index in present(self.indices(values))), values[0]
        name = name or _WISHES[min(len(axes), 2)]
        if not self.as_it_is(values):
            convert = "{}.toarray()" if sp.issparse(value) else "np.asarray({}, float)"
            convert = f"np.squeeze({convert})" if np.ndim(value) > len(axes) else convert
            code = code and convert.format(code)
            value = np.reshape(np.asarray(dense(value)) * 1.0, [axis.sizes[0] for axis in axes])
        if code is not None:
            return self.coded(code, name, role, axes, value=value, **more)
        for others, symbol in self.unknown:
            if all(map(_equal, values, others)) and name in (symbol.name, *_WISHES):
                return symbol
        make = self.names.given if more.pop("given", False) else self.names.new
        self.unknown.append((values, make(name, role, axes, value=value, **more)))
        return self.unknown[-1][1]

    def as_it_is(self, values: Runs) -> bool:
        """Whether a symbol can hold the very object, with no conversion."""
        value = values[0]
        numeric = isinstance(value, np.ndarray | sp.sparray) and value.dtype.kind in "fi"
        return (numeric or isinstance(value, Real)) and all(self.indices(values))

    def attribute(self, name: str) -> Symbol:
        values = [getattr(data, name) for data in self.data]
        label, role, meaning = ATTRIBUTES[name]
        return self.symbol(values, f"data.{name}", label, role, meaning=meaning)

    def membership(self) -> Symbol:
        values = [np.eye(len(data.classes))[data.labels] for data in self.data]
        code, meaning = "np.eye(len(data.classes))[data.labels]", "1 at each row's class, else 0"
        return self.symbol(values, code, "Y", role="selection", meaning=meaning)

    def number(self, values: Runs) -> Expr:
        """A number, or c (size + a)^p if just one such formula gives it in every run."""
        if len(set(values)) == 1 and math.isfinite(values[0]):
            return Expr.of(rational(values[0]))
        found = []
        for kind in ("row", "feature", "class") if len(set(values)) > 1 and all(values) else ():
            sizes = np.array(self.sizes(kind), float)
            if len(set(values - sizes)) == 1 and float(values[0]).is_integer():
                return self.size(kind) + int(values[0] - sizes[0])
            for a, p in [(a, Fraction(p, 2)) for a in (0, -1) for p in (2, -2, 1, -1)]:
                scales = values / (sizes + a) ** float(p)
                if np.ptp(scales) <= 1e-14 * abs(scales[0]):
                    found.append((kind, a, p, scales[0]))
        if len(found) != 1:
            return self.untraced(values)()
        kind, a, p, scale = found[0]
        simple = Fraction(scale).limit_denominator(1000)
        scale = simple if abs(simple - scale) <= 1e-14 * abs(scale) else Fraction(f"{scale:.15g}")
        return (self.size(kind) + a) ** p * scale

    def array(self, values: Runs, at: At) -> Expr:
        """An array of unknown origin."""
        indices = present(at)
        if not (sp.issparse(values[0]) or np.iscomplexobj(values[0])):
            values = [np.asarray(value, float) for value in values]
            if all(value.size and value.min() == value.max() for value in values):
                return self.number([float(value.flat[0]) for value in values])
        kinds = tuple(index.axis.kind for index in indices)
        if kinds == ("row", "class"):
            marks = [np.eye(len(data.classes), dtype=bool)[data.labels] for data in self.data]
            pairs = list(zip(values, marks, strict=True))
            if all(np.ptp(v[m]) == np.ptp(v[~m]) == 0 for v, m in pairs):
                other = self.number([float(v[~m][0]) for v, m in pairs])
                own = self.number([float(v[m][0]) for v, m in pairs])
                return other + (own - other) * self.membership()(*indices)
        known: Any = {("row", "feature"): ["X"], ("feature", "row"): ["X"], ("row", "row"): ["K"]}
        known[("row",)] = ["weight", "labels"] + ["y"] * (self.sizes("class")[0] == 2)
        flip = kinds == ("feature", "row")
        for name in known.get(kinds, []) if len(indices) == len(at) else []:
            arrays = [getattr(data, name) for data in self.data]
            if all(_equal(v.T if flip else v, a) for v, a in zip(values, arrays, strict=True)):
                return self.attribute(name)(*(indices[::-1] if flip else indices))
        return self.untraced(values)(*indices)

    def untraced(self, values: Runs, name: str = "", **more: Any) -> Symbol:
        code, uses = self.written(values)
        lengths = [index.axis.length() for index in present(self.indices(values))]
        shape = " × ".join(self.text(length, []) for length in lengths)
        meaning = f"a constant, of size {shape}" if shape else "a number that depends on the data"
        if any(symbol.role != "size" for length in lengths for symbol in length.symbols):
            meaning = f"a constant {'vector' if len(lengths) == 1 else 'matrix'}"
        if code and code.startswith("np.eye"):
            name, meaning = name or "I", "the identity matrix"
        elif code and np.size(values[0]) <= 6 and np.ndim(values[0]) < 2:
            meaning = f"({', '.join(f'{v:g}' for v in np.ravel(values[0]))})"
        return self.symbol(values, code, name, uses=uses, meaning=meaning, **more)

    def written(self, values: Runs) -> tuple[str | None, tuple[Symbol, ...]]:
        """Code for an array that owes nothing to the data but its size."""
        if sp.issparse(values[0]) or np.asarray(values[0]).dtype.kind not in "fiub":
            return None, ()
        arrays, uses = [np.asarray(value) for value in values], list[Symbol]()
        square = all(len(set(array.shape)) == 1 for array in arrays)
        for name in {1: ["ones", "zeros", "arange"], 2: ["eye"]}.get(arrays[0].ndim * square, []):
            if all(_equal(array, getattr(np, name)(len(array))) for array in arrays):
                length = self.text(self.number([len(array) for array in arrays]), uses, whole=True)
                return f"np.{name}({length})", tuple(uses)
        fixed = len(arrays) > 1 and all(_equal(arrays[0], array) for array in arrays)
        if not fixed or arrays[0].size > MAX_WRITTEN:
            return None, ()
        return f"np.array({str(arrays[0].tolist()).replace('inf', 'np.inf')})", ()

    def text(self, expr: Expr, uses: list[Symbol], whole: bool = False, bare: bool = False) -> str:
        """Code for a scalar. The symbols that it needs are added to ``uses``."""
        code = (coder := Coder()).array(expr, ())
        uses += coder.used
        if whole and any(term.coefficient.denominator > 1 for term in expr.terms):
            return f"round({code.text})"
        return code.text if bare else code.at_least(ATOM)

    def leaf(self, nodes: Runs) -> Symbol:
        """The symbol of a parameter, or of an attribute of the data."""
        name = same([node.step for node in nodes])
        if nodes[0].kind == "data":
            return self.attribute(name)
        return self.symbol(plain(list(nodes)), f"self.{name}", name, role="parameter", given=True)
