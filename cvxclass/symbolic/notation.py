"""The tree as a textbook writes it: rows and classes have indices, and features make vectors."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from cvxclass.symbolic import markup as m
from cvxclass.symbolic.algebra import is_square, power, rewrite, without
from cvxclass.symbolic.code import atom_axes
from cvxclass.symbolic.markup import Math
from cvxclass.symbolic.tree import (
    Call,
    Entry,
    Expr,
    Factor,
    Index,
    Indices,
    Symbol,
    Term,
    add,
    call,
    is_call,
)

#: The letter of each index in sight. An index that makes a vector has none.
Scope = Mapping[Index, str]
_LETTERS = {"row": "ijlmnp", "class": "klmnpr", "feature": "jlmnpr", "other": "jlmnpr"}
_ORDER = ["parameter", "size", "weight", "constant", "selection", "multiplier", "variable", "label"]
_COMPARISONS = {">=": "≥", "<=": "≤", "==": "=", "!=": "≠"}


def _is_vector(expr: Expr, index: Index, scope: Scope) -> bool:
    """Whether each term is a multiple of one vector along this index, which can then be hidden."""
    holders = [term.holding(index) for term in expr.terms]
    return all(len(found) == 1 and _holds_vector(*found[0], index, scope) for found in holders)


def _holds_vector(factor: Factor, p: Fraction, index: Index, scope: Scope) -> bool:
    if isinstance(factor, Entry) or index in factor.out:
        return p == 1
    alone = all(scope.get(other) != "" for other in factor.free if other is not index)
    simple = p == 1 and alone and factor.function in ("group", "maximum", "minimum")
    return simple and all(_is_vector(arg, index, scope) for arg in factor.args)


class Printer:
    """``kernel`` shows a row as φ(x). No index takes the letter of one of the ``symbols``."""

    def __init__(self, symbols: Collection[Symbol] = (), kernel: bool = False) -> None:
        self.kernel, self.taken = kernel, {symbol.label for symbol in symbols}
        #: Every symbol that has been printed.
        self.seen: set[Symbol] = set()
        #: Stand-ins for parts of arrays: the array, the axis, and the selection applied to it.
        self.parts: dict[Symbol, tuple[Symbol, int, Symbol]] = {}

    def formulas(self, *exprs: Expr, indices: Indices = (), matrix: bool = False) -> list[Math]:
        """Expressions that share their free indices."""
        exprs = tuple(map(self.prepared, exprs))
        scope = self.enter({}, indices or tuple(i for e in exprs for i in e.free), exprs, matrix)
        return [self.sum(expr, scope) for expr in exprs]

    def __call__(self, expr: Expr) -> Math:
        return self.formulas(expr)[0]

    def enter(
        self, scope: Scope, over: Indices, exprs: Collection[Expr], matrix: bool = False
    ) -> Scope:
        """The scope with more indices, of which vectors hide one and matrices two."""
        scope, hidden = dict(scope), False
        entries = [term.holding(i) for expr in exprs for term in expr.terms for i in over]
        if matrix and all(len(e) == 1 and e[0][0].free[-2:] == over[-2:] for e in entries):
            return scope | dict.fromkeys(over, "")
        for index in dict.fromkeys(over):
            able = not hidden and (matrix or index.axis.kind in ("feature", "other"))
            hide = able and all(_is_vector(expr, index, scope) for expr in exprs)
            scope[index], hidden = "" if hide else self.letter(index, scope), hidden or hide
        return scope

    def letter(self, index: Index, scope: Scope) -> str:
        unused = [c for c in _LETTERS[index.axis.kind] + "stik" if c not in scope.values()]
        return min(unused, key=lambda letter: letter in self.taken)

    def prepared(self, expr: Expr) -> Expr:
        """The same value, with atoms that have a usual formula written out."""

        def rule(factor: Factor) -> Expr | None:
            if isinstance(factor, Entry):
                return None
            x, *others = args = tuple(map(self.prepared, factor.args))
            if factor.function == "quad_form":
                (i, j), matrix = factor.over, others[0]
                if i.axis.kind != "row" and not x.factor:
                    x = call("group", x)
                return (x * x.rename({i: j}) * matrix).sum(factor.over)
            if factor.function == "entr":
                return -x * call("log", x)
            if factor.function == "rel_entr":
                return x * call("log", x / others[0])
            if factor.function == "quad_over_lin":
                return power(x, 2).sum(factor.over) / others[0]
            if factor.function == "power" and factor.option < 0:
                return power(x, -factor.option) ** -1
            if is_square(factor) and len(x.terms) == 1:
                args = (-x if x.terms[0].coefficient < 0 else x,)
            return Expr.of(replace(factor, args=args))

        return add(self.selected(term) for term in rewrite(expr, rule).terms)

    def selected(self, term: Term) -> Expr:
        """The term with each selection applied to the arrays that it selects from."""
        for factor, _ in term.factors:
            if not isinstance(factor, Entry) or not (factor.symbol.key or factor.symbol.order):
                continue
            old, new = factor.indices[-1:], factor.indices[:-1]
            matrices = [f for f, _ in term.factors if isinstance(f, Entry) and f.indices == new]
            if factor.symbol.order and matrices and set(new) <= set(term.over):
                old, new = new, old
            if factor.symbol in self.parts or not set(old) <= set(term.over):
                continue

            def rule(
                entry: Factor, old: Indices = old, new: Indices = new, by: Symbol = factor.symbol
            ) -> Expr | None:
                if not isinstance(entry, Entry) or old[0] not in entry.indices:
                    return None
                place = entry.indices.index(old[0])
                at = entry.indices[:place] + new + entry.indices[place + len(old) :]
                part = Symbol("", entry.symbol.role, tuple(i.axis for i in at))
                self.parts[part] = entry.symbol, place, by
                return part(*at)

            rest = rewrite(without(term, factor), rule)
            if not set(old) & set(rest.free):
                return add(map(self.selected, rest.sum(i for i in term.over if i not in old).terms))
        return Expr.of(term)

    def sum(self, expr: Expr, scope: Scope) -> Math:
        total = Math()
        for term in expr.terms:
            sign = ((" − ", " + ") if total else ("−", ""))[term.coefficient > 0]
            part = self.term(term, scope)
            total = total + sign + part if sign else part
        return total or m.signs("0")

    def term(self, term: Term, outer: Scope) -> Math:
        """The term without its sign."""
        scope = dict(outer)
        for index in sorted(term.over, key=lambda index: index.axis.kind != "row"):
            scope[index] = "" if self.hides(term, index, scope) else self.letter(index, scope)
        shown = [index for index in scope if index in term.over and scope[index]]
        above, below = ([m.number(Fraction(x))] * (x != 1) for x in _as_ratio(term.coefficient))
        before, after, under = list[Math](), list[Math](), list[Math]()
        for factors, p, math in self.pieces(term, scope):
            inside = any(index in factor.free for factor in factors for index in shown)
            scalar = factors[0].constant and not factors[0].free
            if p < 0:
                (under if inside else below).append(math)
            else:
                (above if scalar else after if inside else before).append(math)
        total = m.lowered(m.signs("Σ"), "".join(scope[index] for index in shown))
        before += [replace(total, wide=True)] * bool(shown)
        scale, body = m.juxtapose(above), m.juxtapose(before + after)
        if under:
            return m.juxtapose([scale, *before, m.fraction(m.juxtapose(after), below + under)])
        if not below:
            return m.juxtapose([*above, *before, *after]) or m.signs("1")
        if not scale and [part.text for part in below] == ["2"]:
            return m.juxtapose([m.signs("½"), *before, *after])
        whole = m.fraction(m.juxtapose([*above, *before, *after]), below)
        if not term.over:
            return whole
        share = m.fraction(scale, below)
        leading = scale or all(isinstance(factor, Entry) for factor, p in term.factors if p > 0)
        text = f"({share.text}) {body.text}" if leading else whole.text
        return Math(text, share.latex + body.latex, wide=True)

    def hides(self, term: Term, index: Index, scope: Scope) -> bool:
        """Whether this sum is a dot product, a matrix product or a norm."""
        holders = term.holding(index)
        if index.axis.kind not in ("feature", "other"):
            return False
        if len(holders) == 2:
            return all(_holds_vector(factor, p, index, scope) for factor, p in holders)
        factor, p = holders[0]
        alone = len(holders) == 1 == p and all(scope.get(other) != "" for other in factor.free)
        if alone and (is_call(factor, "abs") or is_square(factor)):
            return _is_vector(factor.args[0], index, scope)
        return False

    def pieces(self, term: Term, scope: Scope) -> list[tuple[list[Factor], Fraction, Math]]:
        """The factors in order, with those of each product of vectors and matrices joined."""

        def rank(factor: Factor) -> tuple[bool, int, int, str]:
            vector = any(not scope[index] for index in factor.free)
            if isinstance(factor, Call):
                return vector, 2 if factor.constant else len(_ORDER) + 1, 0, ""
            role, letters = factor.symbol.role, "".join(scope[i] for i in factor.indices)
            return vector, [*_ORDER, "data"].index(role), factor.symbol.serial, letters

        powers = dict(term.factors)
        waiting, found = sorted(powers, key=rank), []
        links = {index for index in term.over if not scope[index]}
        while waiting:
            chain = [waiting.pop(0)]
            while more := [f for f in waiting if any(links & {*f.free} & {*g.free} for g in chain)]:
                chain, waiting = chain + more, [f for f in waiting if f not in more]
            if links & set(chain[0].free):
                found.append((chain, Fraction(1), self.chain(chain, links, scope)))
            else:
                p = powers[chain[0]]
                found.append((chain, p, _power(self.factor(chain[0], scope), abs(p))))
        # As in αᵢαⱼ yᵢyⱼ, entries of one array stand together.
        joined = found[:1]
        for chain, p, math in found[1:]:
            last, q, shown = joined[-1]
            pair = {getattr(f, "symbol", f) for f in (*last, *chain)}
            if len(pair) == 1 and p == q and not links & {*last[0].free, *chain[0].free}:
                joined[-1] = last + chain, p, replace(m.juxtapose([shown, math]), wide=True)
            else:
                joined.append((chain, p, math))
        return joined

    def chain(self, factors: list[Factor], links: set[Index], scope: Scope) -> Math:
        """A norm, an inner product, or a product of matrices, summed over the hidden ``links``."""

        def hidden(factor: Factor) -> list[Index]:
            return [index for index in factor.free if not scope[index]]

        if len(factors) == 1 and isinstance(only := factors[0], Call):
            bars = m.bracket(self.sum(only.args[0], scope), "‖‖")
            return m.raised(bars, "2") if is_square(only) else m.lowered(bars, "1")
        ends = [f for f in factors if len(links & set(f.free)) == 1]
        if not ends:
            return m.bracket(m.join(self.factor(factor, scope) for factor in factors), "⟨⟩")
        factor = min(ends, key=lambda f: (-len(hidden(f)), isinstance(f, Call), not f.constant))
        index = next((i for i in hidden(factor) if i not in links), None)
        if len(factors) == 2 and index is None:
            other = next(f for f in factors if f is not factor)
            # Σ reaches to the end of its term, so a last sum needs no brackets.
            if is_call(other, "group") and _is_one_sum(other.args[0]):
                last = self.sum(other.args[0], scope)
            else:
                last = self.factor(other, scope)
            return replace(self.factor(factor, scope) + "·" + last, wide=True)
        parts, rest = [], list(factors)
        while True:
            rest.remove(factor)
            math, own = self.factor(factor, scope), hidden(factor)
            parts.append(math if own[0] is index else m.transposed(math))
            if not rest:
                return replace(m.juxtapose(parts), wide=True)
            index = next(i for i in own if i is not index)
            factor = next(f for f in rest if index in f.free)

    def factor(self, factor: Factor, scope: Scope) -> Math:
        return self.entry(factor, scope) if isinstance(factor, Entry) else self.call(factor, scope)

    def entry(self, entry: Entry, scope: Scope) -> Math:
        symbol, letters = entry.symbol, [scope[index] for index in entry.indices]
        script = "".join(letters)
        if symbol in self.parts:
            whole, place, by = self.parts[symbol]
            if place == len(whole.axes) - 1 and all(letters[:place]) and not any(letters[place:]):
                vector = Index(whole.axes[-1])
                part = Entry(whole, (*entry.indices[:place], vector))
                return self.applied(by, self.entry(part, {**scope, vector: ""}), 0)
            return m.lowered(self.array(symbol), script)
        self.seen.add(symbol)
        if symbol.code == "data.K" and all(letters):
            rows = m.join(m.lowered(m.signs("x"), letter) for letter in letters)
            return replace(m.signs("K") + m.bracket(rows), wide=True)
        if symbol.code == "data.X" and letters[0]:
            row = m.lowered(m.signs("x"), letters[0] if self.kernel else script)
            mapped = replace(m.signs("φ") + m.bracket(row), tight=True)
            return m.lowered(mapped, letters[1]) if self.kernel else row
        return m.lowered(m.name(symbol.label), script)

    def array(self, symbol: Symbol) -> Math:
        if symbol not in self.parts:
            self.seen.add(symbol)
            return m.name(symbol.label)
        whole, place, by = self.parts[symbol]
        return self.applied(by, self.array(whole), place, len(symbol.axes) < len(whole.axes))

    def applied(self, selection: Symbol, array: Math, place: int, flattens: bool = False) -> Math:
        if selection.order:
            self.seen.add(selection)
            math = m.operator("vec" if flattens else selection.label) + m.bracket(array)
        else:
            named = (selection.key or "").split()
            self.seen.update(s for s in selection.uses if s.identifier in named)
            math = array + m.words(f"[{':, ' * place}{selection.key}]")
        return replace(math, tight=True, wide=True)

    def call(self, f: Call, outer: Scope) -> Math:
        if f.function == "atom":
            args = [self.whole(a, at, outer) for a, at in zip(f.args, atom_axes(f), strict=True)]
            args += map(m.words, f.option[2])
            applied = m.operator(f.option[0].meaning) + m.bracket(m.join(args))
            return m.lowered(replace(applied, tight=True), "".join(outer[i] for i in f.out))
        if f.function in ("norm", "normNuc", "sigma_max"):
            inner = self.whole(f.args[0], f.over, outer)
            if f.function == "sigma_max":
                return Math("σmax", r"\sigma_{\max}", wide=True) + m.bracket(inner)
            p = f.option
            order = "∗" if p is None else "∞" if p == np.inf else _exponent(p).text
            return m.lowered(m.bracket(inner, "‖‖"), "" if p == 2 else order)
        scope = dict(outer)
        for index in f.over:
            scope[index] = self.letter(index, scope)
        x, *others = args = [self.sum(arg, scope) for arg in f.args]
        script = "".join(scope[index] for index in f.over)
        if f.function in ("group", "abs"):
            bare = f.function == "group" and (f.args[0].number or 0) > 0 and x.tight
            return x if bare else m.bracket(x, "()" if f.function == "group" else "||")
        if f.function == "power":
            return _power(x, f.option)
        if f.function == "indicator":
            return m.bracket(x + f" {_COMPARISONS.get(f.option, f.option)} " + others[0], "[]")
        if f.function == "logistic":
            return m.operator("log") + m.bracket(m.signs("1 + ") + m.operator("exp") + m.bracket(x))
        if f.function == "log_sum_exp":
            total = m.lowered(m.signs("Σ"), script)
            return m.juxtapose([m.operator("log"), total, m.operator("exp") + m.bracket(x)])
        short = {"maximum": "max", "minimum": "min", "binary_entropy": "H"}
        word = m.lowered(m.operator(short.get(f.function, f.function)), script)
        return replace(word + m.bracket(m.join(args)), tight=True)

    def whole(self, expr: Expr, over: Indices, outer: Scope) -> Math:
        """A vector or matrix as one object. If its entries need indices, it is (entry)ᵢ."""
        bare = isinstance(expr.factor, Entry) and set(expr.free) == set(over)
        scope = self.enter(outer, over, [expr], matrix=bare or len(over) == 2)
        letters, math = "".join(scope[index] for index in over), self.sum(expr, scope)
        return m.lowered(m.bracket(math), letters) if letters else math


def _as_ratio(coefficient: Fraction) -> tuple[Fraction | int, int]:
    """Its size as 1/4 or 2/3, but as a decimal over 1 if it is 0.1, 0.75 or long."""
    top, bottom = abs(coefficient).as_integer_ratio()
    decimal = 10**6 % bottom == 0 and (top > 1 or bottom % 5 == 0)
    return (top, bottom) if max(top, bottom) < 1000 and not decimal else (abs(coefficient), 1)


def _is_one_sum(expr: Expr) -> bool:
    term, *others = expr.terms
    return not others and term.coefficient == 1 and any(i.axis.kind == "row" for i in term.over)


def _exponent(p: Fraction) -> Math:
    return m.signs(str(Fraction(p))) if Fraction(p).denominator < 10 else m.number(p)


def _power(base: Math, p: Fraction) -> Math:
    if p == Fraction(1, 2):
        return m.root(base)
    return base if p == 1 else m.raised(base, _exponent(p))
