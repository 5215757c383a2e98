"""A traced constant as a formula if it is plain algebra, or else as a name for its code."""

from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxclass.symbolic.constants import At, Constants, Runs, each, present, same
from cvxclass.symbolic.tracing import Traced, plain
from cvxclass.symbolic.tree import ONE, Expr, Index, Symbol, call, rational

_COMPARISONS = (">", "<", ">=", "<=", "==", "!=")
_POWERS = {"np.sqrt": Fraction(1, 2), "np.square": Fraction(2)}
_ELEMENTWISE = ("np.log", "np.exp", "np.absolute", "np.negative", *_POWERS)
_REDUCTIONS = ("@", "sum", "mean", "np.sum", "np.mean")
#: A selection from more entries than this is stored as a sparse matrix.
MAX_DENSE = 500


def _step(node: Any) -> str | None:
    """The step's name, if it is one that the tree can express."""
    if not isinstance(node, Traced) or node.kind in ("data", "parameter", "named"):
        return None
    step, (first, *others) = node.step, plain(node.operands)
    numeric = isinstance(first, np.ndarray | sp.sparray | Real)
    if not numeric or node.ndim > 2 or node.options.keys() - {"axis"}:
        return None
    if node.kind == "item":
        keys = others[0] if isinstance(others[0], tuple) else (others[0],)
        adds_axis = all(k is None or (isinstance(k, slice) and k == slice(None)) for k in keys)
        return step if adds_axis else None
    if node.kind == "operator":
        logical = np.asarray(node.array).dtype == bool and step not in _COMPARISONS
        fixed = step != "**" or isinstance(node.operands[1], Real)
        known = step in ("+", "-", "*", "/", "**", "@", *_COMPARISONS)
        numbers = isinstance(others[0], np.ndarray | sp.sparray | Real)
        return step if known and fixed and numbers and not logical else None
    if step in _REDUCTIONS:
        return step if len(others) < 2 else None
    simple = step in (*_ELEMENTWISE, "T", "np.transpose", "copy", "toarray") and not others
    return step if simple or step == "np.outer" or (step, others) == ("astype", [float]) else None


def _algebraic(node: Any) -> bool:
    """Whether its formula holds only data, parameters, numbers and the user's own names."""
    if not isinstance(node, Traced):
        return np.ndim(node) == 0
    if node.kind in ("data", "parameter", "named"):
        return True
    operands = node.operands[: 1 if node.kind == "item" else 2]
    return bool(_step(node)) and all(map(_algebraic, operands))


class Origins(Constants):
    def constant(self, nodes: Runs, at: At) -> Expr:
        """Any constant, traced or not."""
        if not same([isinstance(node, Traced) for node in nodes]):
            return self.array(nodes, at)
        if same([node.kind for node in nodes]) in ("data", "parameter"):
            unit = (nodes[0].kind, nodes[0].step) == ("data", "weight") and not self.weighted
            return ONE if unit else self.leaf(nodes)(*present(at))
        step = same([_step(node) for node in nodes])
        if step and step not in _REDUCTIONS:
            return self.formula(nodes, at)
        if step and _algebraic(nodes[0]):
            formula = self.formula(nodes, at)
            if not any(term.over for term in formula.terms):
                return formula
        return self.name(nodes)(*present(at))

    def formula(self, nodes: Runs, at: At) -> Expr:
        step, operands = nodes[0].step, each(nodes, lambda node: node.operands)
        first = operands[0]
        if step in ("T", "np.transpose"):
            return self.constant(first, at[::-1])
        if step == "[]":
            kept = iter(present(at))
            return self.constant(first, tuple(i and next(kept) for i in self.indices(first)))
        if step == "np.outer":
            return self.constant(first, at[:1]) * self.constant(operands[1], at[1:])
        if step == "@":
            inner, split = self.indices(first)[-1:], np.ndim(first[0]) - 1
            left = self.constant(first, at[:split] + inner)
            return (left * self.constant(operands[1], inner + at[split:])).sum(present(inner))
        if step in _REDUCTIONS:
            axis = same([n.options.get("axis", (*n.operands, None)[1]) for n in nodes])
            inner, over = reduced(self.indices(first), at, axis)
            total = self.constant(first, inner).sum(over)
            return total / Expr.of(1).sum(over) if step.endswith("mean") else total
        if step == "**" or step in _POWERS:
            p = _POWERS.get(step) or rational(same(operands[1]))
            return self.constant(first, at) ** p
        a = self.constant(first, self.broadcast(first, at))
        if nodes[0].kind != "operator":
            function = {"np.log": "log", "np.exp": "exp", "np.absolute": "abs"}.get(step)
            return call(function, a) if function else -a if step == "np.negative" else a
        b = self.constant(operands[1], self.broadcast(operands[1], at))
        if step in _COMPARISONS:
            return call("indicator", a, b, option=step)
        return a + b if step == "+" else a - b if step == "-" else a * b if step == "*" else a / b

    def name(self, nodes: Runs) -> Symbol:
        """A symbol for the whole of a constant."""
        if nodes[0].kind in ("data", "parameter"):
            return self.leaf(nodes)
        name, values = "", plain(list(nodes))
        if nodes[0].kind == "named":
            name, nodes = same([node.step for node in nodes]), [node.operands[0] for node in nodes]
            if not isinstance(nodes[0], Traced):
                return self.untraced(values, name, given=True)
        uses: list[Symbol] = []
        code, definition = self.code_for(nodes, uses), None
        if _algebraic(nodes[0]):
            at = self.indices(values)
            read = self.formula if _step(nodes[0]) else self.constant
            definition = present(at), read(nodes, at)
        usual = {"(y > 0).sum()": "N_pos", "(y < 0).sum()": "N_neg", "s.sum()": "S"}.get(code, "")
        more: Any = {"uses": tuple(uses), "definition": definition, "meaning": code}
        return self.symbol(values, code, name or usual, given=bool(name), **more)

    def code_for(self, nodes: Runs, uses: list[Symbol], bracket: bool = False) -> str:
        """Python that computes it again. The symbols that this needs are added to ``uses``."""
        node = nodes[0]
        if not isinstance(node, Traced):
            return self.code_for_plain(nodes, uses, bracket)
        kind, step = same([(node.kind, node.step) for node in nodes])
        operands = each(nodes, lambda node: node.operands)
        if kind in ("data", "parameter", "named"):
            if not self.as_it_is(plain(list(nodes))):
                owner = {"data": "data", "parameter": "self"}.get(kind)
                return f"{owner}.{step}" if owner else self.code_for(operands[0], uses, bracket)
            uses.append(self.name(nodes))
            return uses[-1].identifier
        if kind == "operator":
            tight = [step not in _COMPARISONS or isinstance(o[0], Traced) for o in operands]
            text = f" {step} ".join(map(self.code_for, operands, [uses] * 2, tight))
            return f"({text})" if bracket else text
        if kind == "item":
            return f"{self.code_for(operands[0], uses, True)}[{self.key(operands[1], uses)}]"
        if kind != "function":
            step = f"{self.code_for(operands.pop(0), uses, True)}.{step}"
        texts = [self.code_for(operand, uses) for operand in operands]
        texts += [f"{k}={self.code_for([n.options[k] for n in nodes], uses)}" for k in node.options]
        return step if kind == "attribute" else f"{step}({', '.join(texts)})"

    def key(self, keys: Runs, uses: list[Symbol]) -> str:
        if isinstance(keys[0], tuple):
            return ", ".join(self.key(key, uses) for key in each(keys, tuple))
        if not isinstance(keys[0], slice):
            return self.code_for(keys, uses)
        ends = each(keys, lambda key: (key.start, key.stop, key.step))
        texts = ["" if end[0] is None else self.code_for(end, uses) for end in ends]
        return ":".join(texts).removesuffix(":")

    def code_for_plain(self, values: Runs, uses: list[Symbol], bracket: bool) -> str:
        value = values[0]
        if value is None or value is Ellipsis or isinstance(value, str | bool):
            return repr(same(values))
        if value is float or value is int or value is bool:
            return str(value.__name__)
        if value is np.r_ or value is np.c_:
            return "np.r_" if value is np.r_ else "np.c_"
        if isinstance(value, float) and np.isinf(value):
            return "-" * (value < 0) + "np.inf"
        if isinstance(value, Real):
            return self.text(self.number(values), uses, isinstance(value, Integral), not bracket)
        if isinstance(value, tuple | list) and len({len(value) for value in values}) == 1:
            texts = [self.code_for(part, uses) for part in each(values, tuple)]
            return f"[{', '.join(texts)}]" if isinstance(value, list) else f"({', '.join(texts)},)"
        code, needed = self.written(values)
        if code is None:
            symbol = self.names.new("v p q", "constant", value=value, meaning="a constant")
            code, needed = symbol.identifier, (symbol,)
        uses += needed
        return code

    def selection(self, keys: Runs, index: Index, out: At) -> Expr:
        """The S for which S v is v[key]."""
        uses: list[Symbol] = []
        size, mask = index.axis.sizes[0], None
        chosen = [np.arange(n)[plain(key)] for n, key in zip(index.axis.sizes, keys, strict=True)]
        if np.ndim(chosen[0]) and not any(out):
            keys = chosen = [rows.item() for rows in chosen]
        key, rows = self.key(keys, uses), chosen[0]
        value = sp.eye_array(size, format="csr")[np.atleast_1d(rows)]
        if size <= MAX_DENSE or not any(out):
            value = value.toarray().reshape(*np.shape(rows), size)
        if isinstance(keys[0], Traced) and keys[0].dtype == bool and any(out):
            mask = lambda index: self.constant(keys, (index,))  # noqa: E731
        code = f"np.eye({self.text(index.axis.length(), uses, whole=True)})[{key}]"
        axes = (*(i.axis for i in present(out)), index.axis)
        meaning = f"I[{key}], where I is the identity matrix"
        more: Any = {"uses": tuple(uses), "key": key, "mask": mask, "meaning": meaning}
        symbol = self.coded(code, "S" if any(out) else "e", "selection", axes, value=value, **more)
        return symbol(*present(out), index)

    def reshaping(self, matrix: tuple[Index, ...], vector: Index, order: str) -> Expr:
        """The S for which S v is the vector v reshaped into a matrix."""
        axes = (*(i.axis for i in matrix), vector.axis)
        key = f"{[id(axis) for axis in axes]}{order}"
        if key not in self.by_code:
            way = "rows" if order == "C" else "columns"
            meaning = f"fills a matrix by {way}, and vec(·) undoes that"
            symbol = self.names.new("mat", "selection", axes, order=order, meaning=meaning)
            self.by_code[key] = symbol
        return self.by_code[key](*matrix, vector)


def reduced(own: At, at: At, axis: Any) -> tuple[At, tuple[Index, ...]]:
    """The indices of the operand of a sum or norm along an axis, and those that it removes."""
    gone = range(len(own)) if axis is None else [a % len(own) for a in np.atleast_1d(axis)]
    kept = iter(present(at))
    inner = tuple(i and (i if k in gone else next(kept)) for k, i in enumerate(own))
    return inner, present(tuple(own[k] for k in gone))
