"""From CVXPY's tree to ours. Each function takes the same node from every run of ``state``."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.core.cvxpy_internals import atom_data, attributes
from cvxclass.core.data import Data
from cvxclass.core.program import Program
from cvxclass.model.losses import LOSSES
from cvxclass.symbolic.algebra import power
from cvxclass.symbolic.constants import At, Runs, each, inverse, present, same
from cvxclass.symbolic.origins import Origins, reduced
from cvxclass.symbolic.problem import Constraint, Names, Problem
from cvxclass.symbolic.tracing import Traced, plain
from cvxclass.symbolic.tree import (
    ONE,
    ZERO,
    Call,
    Entry,
    Expr,
    Index,
    Symbol,
    add,
    call,
    is_call,
    product,
    rational,
)

_UNCHANGED = {
    "Promote", "broadcast_to", "psd_wrap", "nsd_wrap", "nonneg_wrap", "symmetric_wrap", "conj",
}  # fmt: skip
_ELEMENTWISE = {"maximum", "minimum", "abs", "rel_entr"}
_REDUCTIONS = {
    "Sum", "quad_over_lin", "Pnorm", "norm1", "norm_inf", "max", "min", "log_sum_exp",
    "sum_largest",
}  # fmt: skip
_SIGNS = {"nonneg": 1, "pos": 1, "nonpos": -1, "neg": -1}


def _kind(nodes: Runs) -> str:
    return str(same([type(node).__name__ for node in nodes]).removesuffix("Approx"))


def _args(nodes: Runs) -> list[Runs]:
    return each(nodes, lambda node: node.args)


class Reader(Origins):
    def __init__(self, names: Names, data: Sequence[Data], weighted: bool) -> None:
        super().__init__(names, data, weighted)
        self.variables: dict[int, Symbol] = {}
        #: Parameters whose value was taken as a number, as an exponent's is.
        self.fixed: set[str] = set()

    def problem(self, programs: Sequence[Program]) -> Problem:
        sense = 1 if isinstance(programs[0].objective, cp.Minimize) else -1
        problem = Problem(sense, ZERO, [], [], self.names)
        groups = {}
        for part, role in (("variables", "variable"), ("constraints", "multiplier")):
            for name in same([list(getattr(program, part)) for program in programs]):
                nodes = [getattr(program, part)[name] for program in programs]
                at = self.indices(nodes)
                symbol = self.names.given(name, role, tuple(i.axis for i in present(at)))  # type: ignore[arg-type]
                problem.shapes[symbol], groups[symbol] = nodes[0].shape, (nodes, at)
                if role == "variable":
                    self.variables[nodes[0].id] = symbol
        problem.variables = [self.variables[k] for k in sorted(self.variables)]
        problem.objective = self.read([program.objective.args[0] for program in programs], ())
        for symbol, (nodes, at) in groups.items():
            if symbol.role == "multiplier":
                problem.constraints.append(self.constraint(symbol, nodes, at))
        for symbol in problem.variables:
            self.declarations(problem, symbol, *groups[symbol])
        return problem

    def constraint(self, multiplier: Symbol, nodes: Runs, at: At) -> Constraint:
        kind, args = _kind(nodes), _args(nodes)
        if kind in ("Inequality", "Equality", "Zero", "NonNeg", "NonPos", "PSD"):
            lhs, rhs = (*(self.operand(arg, at) for arg in args), ZERO)[:2]
            relation = {"Equality": "=", "Zero": "=", "PSD": "⪰"}.get(kind, "≤")
            lhs, rhs = (rhs, lhs) if kind == "NonNeg" else (lhs, rhs)
            return Constraint(multiplier, lhs, relation, rhs, present(at))
        if kind == "SOC" and args[1][0].ndim == 1:
            inner = self.indices(args[1])
            length = self.norm(self.read(args[1], inner), present(inner), 2)
            # CVXPY's multiplier is the whole cone's, of which this is the first entry.
            first = self.names.new(f"{multiplier.name}0", "multiplier")
            return Constraint(first, length, "≤", self.operand(args[0], ()), (), named=False)
        if kind == "FiniteSet" and args[1][0].size <= 8:
            members = self.read(args[1], inner := self.indices(args[1]))
            runs = {tuple(np.ravel(run.value)) for run in args[1]}
            if len(runs) == 1 and inner and all(s.role == "constant" for s in members.symbols):
                lhs = self.read(args[0], own := self.indices(args[0]))
                return Constraint(multiplier, lhs, "∈", ZERO, present(own), members=runs.pop())
        return Constraint(multiplier, self.unknown_atom(nodes, ()), "∈", ZERO, ())

    def declarations(self, problem: Problem, variable: Symbol, nodes: Runs, at: At) -> None:
        """Signs and bounds become constraints."""
        entry, ends = variable(*present(at)), []
        for name in attributes(nodes[0]):
            if name == "bounds":
                for sign, limits in zip((1, -1), each(nodes, lambda v: v.bounds), strict=True):
                    values = [getattr(limit, "value", limit) for limit in limits]
                    if not np.isinf(np.asarray(values[0], float)).all():
                        ends.append((sign, self.operand(list(map(cp.Expression.cast, limits)), at)))
            elif name in _SIGNS:
                ends.append((_SIGNS[name], ZERO))
            else:
                problem.declared.append((variable, name))
        for sign, limit in ends:
            multiplier = self.names.new("mu nu omega", "multiplier", variable.axes)
            lhs, rhs = (limit, entry)[::sign]
            problem.constraints.append(Constraint(multiplier, lhs, "≤", rhs, present(at), False))

    def operand(self, nodes: Runs, at: At) -> Expr:
        return self.read(nodes, self.broadcast(nodes, at))

    def exponent(self, values: Runs) -> Fraction:
        if isinstance(values[0], Traced):
            self.fixed |= set(values[0].parameters())
        return rational(float(same([getattr(v, "value", v) for v in values])))

    def read(self, nodes: Runs, at: At) -> Expr:
        """The expression's entry at these indices."""
        kind, node = _kind(nodes), nodes[0]
        if kind == "Variable":
            return self.variables[node.id](*present(at))
        if kind == "Traced":
            return self.constant(nodes, at)
        if kind == "Constant":
            return self.array([node.value for node in nodes], at)
        if kind == "Parameter":
            name = node.name() if node.name() != f"param{node.id}" else ""
            symbol = self.untraced([node.value for node in nodes], name, given=bool(name))
            return symbol(*present(at))
        args = _args(nodes)
        if max(arg[0].ndim for arg in [nodes, *args]) > 2:
            return self.unknown_atom(nodes, at)
        found = self.elementwise(kind, nodes, args, at)
        if found is None:
            found = self.linear(kind, nodes, args, at)
        if found is None and not node.is_constant():
            found = self.reduction(kind, nodes, args, at)
        return self.unknown_atom(nodes, at) if found is None else found

    def elementwise(self, kind: str, nodes: Runs, args: list[Runs], at: At) -> Expr | None:
        arithmetic = ("AddExpression", "NegExpression", "multiply", "DivExpression", "Power")
        tabled = kind in LOSSES and hasattr(cp, kind) and not atom_data(nodes[0])
        special = ("HuberAtom", "log1p", "kl_div")
        if not tabled and kind not in {*_UNCHANGED, *_ELEMENTWISE, *arithmetic, *special}:
            return None
        x, *others = parts = [self.operand(arg, at) for arg in args]
        if kind in _UNCHANGED or kind == "AddExpression":
            return add(parts)
        if kind in ("NegExpression", "multiply", "DivExpression"):
            return -x if not others else x * others[0] if kind == "multiply" else x / others[0]
        if kind == "Power":
            return power(x, self.exponent([atom_data(node)[0] for node in nodes]))
        if kind == "HuberAtom":
            return call("huber", x, self.read([node.M for node in nodes], ()))
        if kind == "kl_div":
            return call("rel_entr", *parts) - x + others[0]
        if kind in ("maximum", "minimum"):
            parts.sort(key=lambda part: part.constant)
        return call("log", ONE + x) if kind == "log1p" else call(kind, *parts)

    def linear(self, kind: str, nodes: Runs, args: list[Runs], at: At) -> Expr | None:
        first, own = args[0], self.indices(args[0])
        if kind == "MulExpression":
            split, inner = len(own) - 1, own[-1:]
            left = self.read(first, at[:split] + inner)
            return (left * self.read(args[1], inner + at[split:])).sum(present(inner))
        if kind == "transpose" and nodes[0].axes in (None, [1, 0], (1, 0)):
            return self.read(first, at[::-1])
        if kind in ("index", "special_index"):
            return self.part(first, [atom_data(node)[-1] for node in nodes], own, at)
        if kind == "Hstack" and len(at) == 1 and at[0]:
            ends = np.cumsum([[0] * len(nodes)] + [[a.size for a in arg] for arg in args], axis=0)
            parts = []
            for arg, starts, stops in zip(args, ends, ends[1:], strict=False):
                inner = self.indices(arg)
                keys = list(map(slice, starts.tolist(), stops.tolist()))
                placed = self.selection(keys, at[0], inner) * self.read(arg, inner)
                parts.append(placed.sum(present(inner)))
            return add(parts)
        if kind != "reshape":
            return None
        if [i.axis for i in present(own)] == [i.axis for i in present(at)]:
            kept = iter(present(at))
            return self.read(first, tuple(i and next(kept) for i in own))
        matrix, vector = sorted((present(own), present(at)), key=len, reverse=True)
        if len(vector) != 1:
            return None
        change = self.reshaping(matrix, vector[0], nodes[0].order)
        return (change * self.read(first, own)).sum(present(own))

    def part(self, nodes: Runs, keys: Runs, own: At, at: At) -> Expr | None:
        """nodes[key]"""
        parts = each(keys, lambda key: key if isinstance(key, tuple) else (key,))
        arrays = [part for part in parts if np.ndim(plain(part[0]))]
        if len(arrays) == 2 and [i and i.axis.kind for i in own] == ["row", "class"]:
            pairs = zip(*plain(arrays), self.data, strict=True)
            if all(np.array_equal([r, c], [np.arange(d.n), d.labels]) for r, c, d in pairs):
                inner = present((at[0], own[1]))
                return (self.membership()(*inner) * self.read(nodes, inner)).sum(inner[1:])
        odd = any(part[0] is Ellipsis or np.ndim(plain(part[0])) > 1 for part in parts)
        if odd or len(arrays) > 1:
            return None
        out, scale = list(at), ONE
        axes, over = list[Index | None](), list[Index]()
        for key in parts:
            if key[0] is None:
                out.pop(0)
                continue
            index, sliced = own[len(axes)], isinstance(key[0], slice)
            result: At = (out.pop(0),) if sliced or np.ndim(plain(key[0])) else ()
            if sliced and all(plain(k) == slice(None) for k in key):
                axes.append(result[0])
                continue
            axes.append(index)
            if index:
                scale, over = scale * self.selection(key, index, result), [*over, index]
        return (scale * self.read(nodes, (*axes, *out))).sum(over)

    def reduction(self, kind: str, nodes: Runs, args: list[Runs], at: At) -> Expr | None:
        first, own = args[0], self.indices(args[0])
        if kind in ("normNuc", "sigma_max") and len(present(own)) == 2:
            return call(kind, self.read(first, own), over=present(own))
        if kind in ("QuadForm", "MatrixFrac") and len(present(own)) == 1:
            return self.quadratic_form(kind, self.read(first, own), present(own)[0], args[1])
        if kind not in _REDUCTIONS:
            return None
        if nodes[0].axis is None and _kind(first) == "reshape":
            first = _args(first)[0]
        inner, over = reduced(self.indices(first), at, nodes[0].axis)
        x = self.read(first, inner)
        if kind == "Sum":
            return x.sum(over)
        if kind == "quad_over_lin":
            below = self.read(args[1], self.indices(args[1]))
            squares = power(x, 2).sum(over)
            return squares / below if below.constant else call(kind, x, below, over=over)
        if kind == "sum_largest":
            return call(kind, x, self.constant([node.k for node in nodes], ()), over=over)
        if kind in ("max", "min", "log_sum_exp"):
            return call(kind, x, over=over) if over else x
        orders = {"norm1": 1, "norm_inf": np.inf}
        p = orders.get(kind) or self.exponent([atom_data(node)[0] for node in nodes])
        return self.norm(x, over, p) if p >= 1 else None

    def norm(self, x: Expr, over: tuple[Index, ...], p: Any) -> Expr:
        if p != 1 and over:
            return call("norm", x, over=over, option=p)
        return (x if is_call(x.factor, "norm") else call("abs", x)).sum(over)

    def quadratic_form(self, kind: str, x: Expr, i: Index, matrix: Runs) -> Expr | None:
        """x′Px. With P = aKa′ for a diagonal a, it is (ax)′K(ax)."""
        j = Index(i.axis)
        while _kind(matrix) in _UNCHANGED:
            matrix = _args(matrix)[0]
        P = self.read(matrix, (i, j))
        if kind == "QuadForm" and len(P.terms) == 1 and not P.terms[0].over:
            cores = [f for f, p in P.terms[0].factors if len(f.free) == 2 and p == 1]
            if len(cores) == 1 and isinstance(cores[0], Entry):
                factors = P.terms[0].factors
                a = product(Fraction(1), tuple(f for f in factors if f[0].free == (i,)))
                scale = P / (a * a.rename({i: j}) * Expr.of(cores[0]))
                if not scale.free:
                    return scale * call("quad_form", a * x, Expr.of(cores[0]), over=(i, j))
        if not isinstance(P.factor, Entry) and _kind(matrix) == "Traced":
            P = self.name(matrix)(i, j)
        if kind == "MatrixFrac":
            if not isinstance(P.factor, Entry) or not P.constant:
                return None
            P = inverse(self.names, P.factor.symbol)(i, j)
        return call("quad_form", x, P, over=(i, j))

    def unknown_atom(self, nodes: Runs, at: At) -> Expr:
        """Any other atom or cone, which is printed by its name and evaluated by CVXPY."""
        node, ats = nodes[0], [self.indices(arg) for arg in _args(nodes)]

        def function(*args: Any) -> Any:
            shapes = [old.shape for old in node.args]
            new = [cp.reshape(arg, shape, "C") for arg, shape in zip(args, shapes, strict=True)]
            return cp.reshape(node.copy(new), tuple(i.axis.sizes[0] for i in present(at)), "C")

        shown = [repr(v) for v in atom_data(node) if isinstance(v, int | float) and v]
        shown = shown if isinstance(node, cp.Expression) else []
        symbol = self.names.new("atom", "constant", value=function, meaning=_kind(nodes))
        args = tuple(self.read(arg, inner) for arg, inner in zip(_args(nodes), ats, strict=True))
        option = symbol, tuple(len(present(inner)) for inner in ats), tuple(shown)
        return Expr.of(Call("atom", args, present(sum(ats, ())), option, present(at)))
