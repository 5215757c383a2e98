"""The derived dual as the Python source of a ``Formulation``."""

import dataclasses
import keyword
import re
from itertools import product
from typing import Any

import numpy as np

from cvxclass.core.arrays import dense
from cvxclass.core.data import Data
from cvxclass.core.parameters import Parameters
from cvxclass.symbolic.code import Coder
from cvxclass.symbolic.duality import Duality
from cvxclass.symbolic.problem import closure
from cvxclass.symbolic.tracing import own_fields
from cvxclass.symbolic.tree import Symbol

_HEAD = """\
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

import cvxclass as cc


@dataclass
class {name}(cc.Formulation):"""
#: Without it, the dual's own products with X would be taken for a score.
_NO_CLASSIFIER = """\
def undefined(X):
    raise ValueError("To predict, edit classifier: build it from self.recover(data, values).")

return undefined"""
_RELATIONS = {"≥": ">=", "≤": "<=", "=": "=="}


class Untraced(ValueError):
    """The source would need a constant whose origin is unknown."""


def source(formulation: Any, derived: Duality) -> str:
    fields, fixed = _fields(formulation, derived.observed.symbolic)
    base = formulation
    while hasattr(base, "base"):
        base = base.base
    lines = [*fields, *(["", "multiclass = True"] if formulation.multiclass else [])]
    bodies = {
        "state(self, data)": _state(derived, fixed),
        "recover(self, data, values)": _recover(derived),
        "classifier(self, data, values)": _classifier(formulation, derived),
    }
    for signature, body in bodies.items():
        lines += ["", f"def {signature}:", *_indented(body)] * bool(body)
    name = re.sub(r"\W", "", type(base).__name__) + "Dual"
    return "\n".join([_HEAD.format(name=name), *_indented(lines)]) + "\n"


def _indented(lines: list[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _literal(value: Any) -> str | None:
    """Python that makes the value again, if it holds no table of numbers and no code."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return repr(float(value)).replace("inf", "np.inf")
    if value is None or type(value) in (bool, int, str):
        return repr(value)
    if isinstance(value, Parameters) and type(value).__module__.startswith("cvxclass."):
        parts = {k: _literal(v) for k, v in value.get_params(deep=False).items()}
        arguments = [f"{k}={v}" for k, v in parts.items() if (k, v) != ("assume_psd", "False")]
        return f"cc.{type(value).__name__}({', '.join(arguments)})" if all(parts.values()) else None
    if type(value) in (tuple, list) and all(texts := [_literal(part) for part in value]):
        return f"[{', '.join(texts)}]" if type(value) is list else f"({', '.join(texts)},)"  # type: ignore[arg-type]
    return None


def _fields(formulation: Any, symbolic: set[str]) -> tuple[list[str], list[str]]:
    """The fields, and a test for each whose value shaped the derivation."""
    required, optional, fixed = [], [], []
    for name, (item, value) in own_fields(formulation).items():
        free, default = name in symbolic or name in ("kernel", "unlabelled"), item.default
        if (text := _literal(value)) is None:
            required += [f"{name}: Any"] * free
            continue
        kind = type(default).__name__ if type(default) in (bool, int, float, str) else "Any"
        if not free:
            fixed.append(f"self.{name} {'is' if keyword.iskeyword(text) else '=='} {text}")
        if text.startswith(("cc.", "[")):
            text = f"field(default_factory=lambda: {text})"
        optional.append(f"{name}: {kind} = {text}")
    return required + optional, fixed


def _constants(coder: Coder) -> list[str]:
    lines = []
    for symbol in closure(coder.used):
        if symbol.constant and not symbol.order:
            if symbol.code is None:
                raise Untraced(
                    f"The constant {symbol.label} has no traced origin, so the source cannot "
                    "compute it. Build it in state itself, with NumPy and no change in place, or "
                    "use form.dual()."
                )
            lines.append(f"{symbol.identifier} = {symbol.code}")
    return lines


def _state(derived: Duality, fixed: list[str]) -> list[str]:
    dual, coder, observed = derived.dual, Coder(derived.dual.variables), derived.observed
    tests = list(fixed)
    for kind, code in (("feature", "data.d"), ("class", "len(data.classes)"), ("row", "data.n")):
        sizes = observed.reader.sizes(kind)
        if len(set(sizes)) == 1 and (kind != "class" or sizes[0] > 2):
            tests.append(f"{code} == {sizes[0]}")
    for expr, relation in derived.signs.assumed.values():
        test = f"{coder.array(expr, expr.free).text} {_RELATIONS.get(relation, relation)} 0"
        tests.append(f"np.all({test})" if expr.free else test)
    uses: list[Symbol] = []
    for branch, outcome in observed.branches:
        if set(branch.parameters()):
            test = observed.reader.code_for([branch], uses)
            tests.append(test if outcome else f"not ({test})")
    for _, test, symbols in derived.signs.premises:
        tests.append(test)
        uses += symbols
    coder.used.update(uses)
    body = []
    if tests := list(dict.fromkeys(tests)):
        condition = " and ".join(tests)
        message = f"This dual holds for {condition}."
        body += [f"if not ({condition}):", f"    raise ValueError({message!r})"]
    for v in dual.variables:
        shape = f"{coder.shape(v.indices())}, " if v.axes else ""
        body.append(f"{v.identifier} = cp.Variable({shape}name={v.name!r})")
    sense = "Minimize" if dual.sense > 0 else "Maximize"
    body += ["return cc.Program(", f"    cp.{sense}({coder.array(dual.objective, ()).text}),"]
    for c in dual.constraints:
        name, text = c.multiplier.name, coder.constraint(c)
        plain = name == c.multiplier.identifier
        body.append(f"    {name}={text}," if plain else f"    **{{{name!r}: {text}}},")
    return [*_constants(coder), *body, ")"]


def _recover(derived: Duality) -> list[str]:
    coder, body = Coder(), []
    for symbol, (at, formula) in derived.formulas.items():
        body.append(f"{symbol.identifier} = {coder.array(formula, at).text}")
    wanted = [
        s for s in derived.primal.shapes if s in derived.formulas or s in derived.dual.unknowns
    ]
    taken = [s for s in derived.dual.unknowns if s in coder.used or s in wanted]
    given = [f"{s.identifier} = values[{s.name!r}]" for s in taken]
    result = ", ".join(f"{s.name!r}: {s.identifier}" for s in wanted)
    words = '"""The variables and multipliers of the primal, from those of the dual."""'
    return [words, *_constants(coder), *given, *body, f"return {{{result}}}"]


def _classifier(formulation: Any, derived: Duality) -> list[str]:
    """Code for the primal's classifier, if its weights are ± a variable, or that times y."""
    rng, data = np.random.default_rng(0), derived.observed.reader.data[0]
    # The made-up weights would be refused by a statement that reads none.
    samples = dataclasses.replace(data.samples, weight=np.ones(len(data.samples)))
    data = Data(samples, data.rows, data.labels, data.classes)
    point = {symbol.name: rng.normal(size=shape) for symbol, shape in derived.primal.shapes.items()}
    try:
        scores = formulation.classifier(data, point)(data.samples.inputs)[data.rows]
    except ValueError:  # The primal defines none.
        return []
    point = {name: value.squeeze() for name, value in point.items()}
    signed = [(f"{s}primal[{k!r}]", -v if s else v) for k, v in point.items() for s in ("", "-")]
    if data.samples.labelled and not formulation.multiclass:
        signed += [(f"data.y * {t}", data.y * v) for t, v in signed if v.shape == (data.n,)]
    for maker, matrix in (("hyperplane", dense(data.X)), ("expansion", data.K)):
        for (w, weights), (b, intercept) in product(signed, [("0.0", np.zeros(())), *signed]):
            fits = weights.shape == matrix.shape[1:] + scores.shape[1:]
            fits &= intercept.shape in ((), scores.shape[1:])
            if fits and np.allclose(matrix @ weights + intercept, scores, rtol=1e-7, atol=1e-7):
                return ["primal = self.recover(data, values)", f"return cc.{maker}(data, {w}, {b})"]
    return _NO_CLASSIFIER.splitlines()
