"""The tree as Python. Running that text evaluates it, so what is shown is what is solved."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from cvxclass.symbolic.algebra import is_square
from cvxclass.symbolic.problem import Constraint, closure
from cvxclass.symbolic.tree import Call, Entry, Expr, Factor, Indices, Symbol, Term, Unsupported

SUM, PRODUCT, ATOM = range(3)
_NUMPY = {"abs", "exp", "log", "sign", "sqrt", "square", "minimum"}


@dataclass(frozen=True)
class Code:
    """Python for an array with these axes. ``varying`` says that it is a CVXPY expression."""

    text: str
    indices: Indices = ()
    varying: bool = False
    level: int = ATOM
    #: The symbol that is all of it, or the x if it is ``cp.square(x)``.
    symbol: Symbol | None = None
    base: str = ""

    def at_least(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def module(self) -> str:
        return "cp" if self.varying else "np"


def literal(number: Fraction) -> str:
    small = number.denominator == 1 and abs(number) < 10**15
    return str(number) if small else repr(float(number))


class Coder:
    """Writes Python in which the ``unknowns`` are CVXPY variables and all else is NumPy."""

    def __init__(self, unknowns: Iterable[Symbol] = ()) -> None:
        self.unknowns = frozenset(unknowns)
        self.used: set[Symbol] = set()

    def run(self, text: str, values: Mapping[Symbol, Any]) -> Any:
        """Evaluate text from this coder. It holds only identifiers made by ``Names``."""
        scope = {s.identifier: values.get(s, s.value) for s in closure(self.used)}
        with np.errstate(all="ignore"):
            return eval(text, {"cp": cp, "np": np, **scope})

    def shape(self, indices: Indices) -> str:
        lengths = [self.array(i.axis.length(), ()).text for i in indices]
        return lengths[0] if len(lengths) == 1 else f"({', '.join(lengths)})"

    def array(self, expr: Expr, indices: Indices) -> Code:
        """The expression with exactly these axes."""
        code = self.expression(expr, indices)
        if set(indices) <= set(expr.free):
            return code
        zeros = f"np.zeros({self.shape(indices)})"
        return Code(f"{code.text} + {zeros}" if expr else zeros, indices, code.varying, SUM)

    def constraint(self, c: Constraint) -> str:
        full = set(c.indices) <= {*c.lhs.free, *c.rhs.free}
        lhs = (self.expression if full else self.array)(c.lhs, c.indices).text
        relation = {"≤": "<=", "≥": ">=", "=": "=="}[c.relation]
        return f"{lhs} {relation} {self.expression(c.rhs, c.indices).text}"

    def expression(self, expr: Expr, indices: Indices) -> Code:
        """The expression, in a shape that broadcasts to these axes."""
        parts = [_aligned(self.term(term), indices) for term in expr.terms] or [Code("0")]
        text = ""
        for term, part in zip(expr.terms, parts, strict=False):
            signs = (" - ", " + ") if text else ("-", "")
            text += signs[term.coefficient > 0] + part.at_least(PRODUCT)
        level = SUM if len(parts) > 1 else PRODUCT if text.startswith("-") else parts[0].level
        return Code(text or "0", indices, any(part.varying for part in parts), level)

    def term(self, term: Term) -> Code:
        """The term without its sign."""
        size = abs(term.coefficient)
        whole = size.denominator < 1000 and size.numerator < 1000
        above = [str(size.numerator) if whole else literal(size)]
        below = [str(size.denominator)] if whole and size.denominator > 1 else []
        arrays = []
        for factor, p in term.factors:
            code = self.factor(factor)
            if abs(p) != 1:
                text = f"({code.at_least(ATOM)} ** {literal(abs(p))})"
                code = Code(text, code.indices, code.varying)
            if not code.indices and not code.varying:
                (above if p > 0 else below).append(code.at_least(ATOM))
            elif p > 0:
                arrays.append((code, factor))
            else:
                inverse = Code(f"1 / {code.at_least(ATOM)}", code.indices, code.varying, PRODUCT)
                arrays.append((inverse, factor))
        # Starting from the variable keeps every product a matrix times a vector.
        arrays.sort(key=lambda pair: (not pair[0].varying, pair[1].constant, len(pair[0].indices)))
        body = self.contract([code for code, _ in arrays], term.over) if arrays else None
        texts = [text for text in above if text != "1"] + ([body.at_least(PRODUCT)] if body else [])
        text = " * ".join(texts) or "1"
        if below:
            text += f" / {below[0]}" if len(below) == 1 else f" / ({' * '.join(below)})"
        if body and text == body.text:
            return body
        level = PRODUCT if below or len(texts) > 1 else ATOM
        return Code(text, body.indices if body else (), bool(body and body.varying), level)

    def contract(self, operands: list[Code], over: Indices) -> Code:
        """Σ over the indices of the product, by steps that each leave at most two axes."""
        current, *rest = operands
        while True:
            done = set(over).difference(*(other.indices for other in rest))
            current = _summed(current, tuple(i for i in current.indices if i in done))
            if not rest:
                return current
            steps = [(*self.join(current, other, rest, over), other) for other in rest]
            _, joined, other = min(steps, key=lambda step: step[0])
            if joined is None:
                raise Unsupported("it needs an array with three axes")
            current = joined
            rest.remove(other)

    def join(
        self, a: Code, b: Code, rest: list[Code], over: Indices
    ) -> tuple[tuple[int, ...], Code | None]:
        """A key by which the cheapest product sorts first, and the product if it has two axes."""
        shared = [i for i in a.indices if i in b.indices]
        elsewhere = {i for other in rest if other is not b for i in other.indices}
        done = [i for i in shared if i in over and i not in elsewhere]
        left = tuple(i for i in dict.fromkeys(a.indices + b.indices) if i not in done)
        varying, symbol = a.varying or b.varying, b.symbol
        if symbol and symbol.order:
            ends = [b.indices[:-1], b.indices[-1:]]
            source = next((end for end in ends if set(end) == set(done) == set(a.indices)), None)
            if source is None:
                return (9,), None
            shape, flat = self.shape(left), _aligned(a, source).text
            text = f'{a.module}.reshape({flat}, {shape}, order="{symbol.order}")'
            return (1,), Code(text, left, varying)
        if len(shared) == 1 and done:
            if symbol and symbol.key and done[0] is b.indices[-1]:
                place = a.indices.index(done[0])
                indices = a.indices[:place] + b.indices[:-1] + a.indices[place + 1 :]
                text = f"{a.at_least(ATOM)}[{':, ' * place}{symbol.key}]"
                return (1,), Code(text, indices, varying)
            first = _aligned(b, (*(i for i in b.indices if i not in done), done[0]))
            second = _aligned(a, (done[0], *(i for i in a.indices if i not in done)))
            text = f"{first.at_least(ATOM)} @ {second.at_least(ATOM)}"
            return (1,), Code(text, first.indices[:-1] + second.indices[1:], varying, PRODUCT)
        indices = tuple(dict.fromkeys(a.indices + b.indices))
        if len(indices) > 2:
            return (9,), None
        first, second = _aligned(b, indices), _aligned(a, indices)
        sizes = sorted(i.axis.sizes[0] for i in left)
        rank = (0,) if indices == a.indices else (2, not shared, *sizes)
        if varying and a.indices and b.indices:
            return rank, Code(f"cp.multiply({first.text}, {second.text})", indices, True)
        text = f"{first.at_least(PRODUCT)} * {second.at_least(ATOM)}"
        return rank, Code(text, indices, varying, PRODUCT)

    def factor(self, factor: Factor) -> Code:
        varying = bool(factor.symbols & self.unknowns)
        if isinstance(factor, Entry):
            self.used.add(symbol := factor.symbol)
            return Code(symbol.identifier, factor.indices, varying, symbol=symbol)
        if factor.function == "group":
            return self.expression(factor.args[0], factor.free)
        if factor.function == "atom":
            return Code(self.atom(factor) + ("" if varying else ".value"), factor.out, varying)
        if varying and is_square(factor):
            base = self.expression(factor.args[0], factor.free).text
            return Code(f"cp.square({base})", factor.free, True, base=base)
        text = self.reduction(factor) if factor.over else self.elementwise(factor, varying)
        evaluated = not varying and text.startswith(("cp.", "sum(", "(cp."))
        return Code(text + ".value" * evaluated, factor.free, varying)

    def atom(self, call: Call) -> str:
        """An atom with no rule here, through the function that its symbol holds."""
        self.used.add(call.option[0])
        args = [self.array(a, at).text for a, at in zip(call.args, atom_axes(call), strict=True)]
        return f"{call.option[0].identifier}({', '.join(args)})"

    def elementwise(self, call: Call, varying: bool) -> str:
        codes = [self.expression(arg, call.free) for arg in call.args]
        name, args = call.function, [code.text for code in codes]
        if name == "indicator":
            return f"np.where({args[0]} {call.option} {args[1]}, 1.0, 0.0)"
        if name == "binary_entropy":
            return f"(cp.entr({args[0]}) + cp.entr(1 - {codes[0].at_least(PRODUCT)}))"
        if name == "power":
            special = {2: "square", 0.5: "sqrt"} | ({-1: "inv_pos"} if varying else {})
            if (name := special.get(call.option, name)) == "power":
                exponent = repr(float(call.option)) + ", approx=False" * varying
                return f"{'cp' if varying else 'np'}.power({args[0]}, {exponent})"
        if name == "maximum" and len(args) == 2 and not varying:
            # fmax gives 0 for max(1 - 0/0, 0), which is the limit that a shrinkage has at 0.
            return f"np.fmax({args[0]}, {args[1]})"
        if name == "maximum" and args[1:] == ["0"]:
            name, args = "pos", args[:1]
        plain = name in _NUMPY and len(args) < 3 and not varying
        return f"{'np' if plain else 'cp'}.{name}({', '.join(args)})"

    def reduction(self, call: Call) -> str:
        name, over = call.function, call.over[:1] if call.function == "quad_form" else call.over
        if len(call.free + over) > 2:
            raise Unsupported("it needs an array with three axes", Expr.of(call))
        x = self.array(call.args[0], over + call.free)
        if name == "quad_form":
            matrix = self.array(call.args[1], call.over).text
            if not call.free:
                return f"cp.quad_form({x.text}, {matrix}, assume_PSD=True)"
            each = f"cp.quad_form({x.at_least(ATOM)}[:, column], {matrix}, assume_PSD=True)"
            return f"cp.hstack([{each} for column in range({self.shape(call.free)})])"
        if any(arg.free for arg in call.args[1:]):
            raise Unsupported("CVXPY has no atom for it", Expr.of(call))
        args = [x.text, *(self.array(arg, ()).text for arg in call.args[1:])]
        if name == "norm":
            p = call.option
            name = "norm_inf" if p == np.inf else "norm1" if p == 1 else "pnorm"
            args += [f"{float(p)!r}, approx=False"] * (name == "pnorm" and p != 2)
            name = "norm" if p == 2 and len(over) == 1 else name
        return f"cp.{name}({', '.join(args)}{', axis=0' * bool(call.free)})"


def atom_axes(call: Call) -> list[Indices]:
    """The indices of each argument of an unknown atom."""
    indices = iter(call.over)
    return [tuple(next(indices) for _ in range(rank)) for rank in call.option[1]]


def _aligned(code: Code, indices: Indices) -> Code:
    if code.indices in ((), indices):
        return code
    if len(indices) != 2:
        raise Unsupported("it needs an array with three axes")
    one = "[:, None]" if code.indices == indices[:1] else "[None, :]"
    return Code(
        code.at_least(ATOM) + (".T" if len(code.indices) == 2 else one), indices, code.varying
    )


def _summed(code: Code, over: Indices) -> Code:
    if code.base and over and set(over) == set(code.indices):
        return Code(f"cp.sum_squares({code.base})", (), True)
    for index in over:
        rest = tuple(i for i in code.indices if i is not index)
        axis = f", axis={code.indices.index(index)}" if rest else ""
        code = Code(f"{code.module}.sum({code.text}{axis})", rest, code.varying)
    return code


def evaluate(expr: Expr, indices: Indices = (), values: Mapping[Symbol, Any] | None = None) -> Any:
    """The expression's value, with an axis for each index."""
    coder = Coder()
    return coder.run(coder.array(expr, indices).text, values or {})
