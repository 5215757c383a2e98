"""CVXPY expressions in the notation of a slide, with the data shown by name."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from cvxclass.core.arrays import Floats, dense
from cvxclass.core.data import Data

GREEK = {
    "alpha": "α", "beta": "β", "lam": "λ", "mu": "μ", "nu": "ν", "xi": "ξ", "rho": "ρ",
    "epsilon": "ε",
}  # fmt: skip
MEANINGS = {"s": "the sample weights", "Y": "a row per sample, with a 1 in its class's column"}
#: How tightly a piece of text binds.
SUM, PRODUCT, ATOM = range(3)
#: Words stand in formulas as private-use characters, so that none can be taken for notation.
FIRST_WORD = 0xF0000
#: Arrays with more entries than this are not compared with the data.
MAX_COMPARED = 1_000_000
#: A longer finite set is shown by a name.
MAX_LISTED = 8

Text = tuple[str, int]


class Notation:
    """Writes expressions on some data. ``scalar`` words each number, in the order they are met."""

    def __init__(
        self,
        data: Data,
        parameters: Mapping[str, Any],
        scalar: Callable[[float], str] | None = None,
    ) -> None:
        self.data, self.parameters = data, parameters
        self.scalar = scalar or number
        self.words: list[str] = []
        self.meanings: dict[str, str] = {}
        self.unknown: dict[bytes, str] = {}

    def word(self, name: str) -> str:
        """A name as it stands in a formula."""
        if name in GREEK or (len(name) == 1 and name.isalpha()):
            return GREEK.get(name, name)
        if name not in self.words:
            self.words.append(name)
        return chr(FIRST_WORD + self.words.index(name))

    def spelled(self, formula: str) -> str:
        """A formula with its words written out."""
        return formula.translate(dict(enumerate(self.words, FIRST_WORD)))

    def constraint(self, constraint: Any) -> str:
        """A constraint, with any plain number on its right."""
        kind, sides = type(constraint).__name__, constraint.args
        if kind == "Inequality":
            low, high = sides
            # Python hands a >= b to CVXPY as b <= a, so the side with more variables goes first.
            if len(high.variables()) > len(low.variables()):
                return f"{self.of(high)} ≥ {self.of(low)}"
            return f"{self.of(low)} ≤ {self.of(high)}"
        if kind == "FiniteSet" and sides[1].size <= MAX_LISTED:
            return f"{self.of(sides[0])} ∈ {{{', '.join(map(self.scalar, sides[1].value))}}}"
        texts = [self.of(side) for side in sides]
        endings = {"NonNeg": " ≥ 0", "NonPos": " ≤ 0", "Zero": " = 0", "PSD": " ⪰ 0"}
        if kind in endings or kind == "Equality":
            return " = ".join(texts) + endings.get(kind, "")
        if kind == "SOC":
            return f"‖{texts[1]}‖ ≤ {texts[0]}"
        return f"({', '.join(texts)}) ∈ {self.word(kind)}"

    def of(self, expression: Any, least: int = SUM) -> str:
        """An expression, in brackets if it binds less tightly than ``least``."""
        text, binding = self._text(expression)
        return text if binding >= least else f"({text})"

    def _text(self, e: Any) -> Text:
        kind, of = type(e).__name__.removesuffix("Approx"), self.of
        if kind in ("Variable", "Parameter"):
            return self.word(e.name()), ATOM
        if e.is_constant() and not e.parameters():
            if e.is_complex():
                return self.unnamed(np.asarray(dense(e.value)).tobytes()), ATOM
            return self._constant(np.asarray(dense(e.value), dtype=float))
        first, last = e.args[0], e.args[-1]
        match kind:
            case "Promote" | "broadcast_to" | "reshape" | "psd_wrap" | "nsd_wrap":
                return self._text(first)
            case "AddExpression":
                terms = [term for term in map(of, e.args) if term != "0"]
                return " + ".join(terms).replace("+ −", "− "), SUM
            case "NegExpression":
                return "−" + of(first, PRODUCT), PRODUCT
            case "MulExpression" | "multiply":
                return self._product(e, "∘" if kind == "multiply" else " ")
            case "DivExpression":
                above, below = of(first, PRODUCT), of(last, ATOM)
                return ("½" + above if below == "2" else f"{above}/{below}"), PRODUCT
            case "transpose":
                return of(first, ATOM) + "′", ATOM
            case "Sum":
                sign = {None: "Σ", 0: "Σᵢ"}.get(e.axis, "Σⱼ")
                return f"{sign} {of(first, ATOM)}", PRODUCT
            case "quad_over_lin" if e.axis is None:
                above, below = f"‖{of(first)}‖²", of(last, ATOM)
                return (above, ATOM) if below == "1" else (f"{above}/{below}", PRODUCT)
            case "QuadForm":
                return f"{of(first, ATOM)}′ {of(last, ATOM)} {of(first, ATOM)}", PRODUCT
            case "norm1" | "norm_inf" | "Pnorm" if e.axis is None and getattr(e, "p", 2) == 2:
                return f"‖{of(first)}‖" + {"norm1": "₁", "norm_inf": "_∞"}.get(kind, ""), ATOM
            case "abs":
                return f"|{of(first)}|", ATOM
            case "Power" | "power":
                p = float(getattr(e.p, "value", e.p))
                return of(first, ATOM) + ("²" if p == 2 else f"^{self.word(number(p))}"), ATOM
            case "logistic":
                return f"log(1 + exp({of(first)}))", ATOM
            case "index":
                return of(first, ATOM) + self.word(e.name().removeprefix(first.name())), ATOM
            case "special_index":
                return of(first, ATOM) + self.word("[…]"), ATOM
        name = {"maximum": "max", "minimum": "min", "exp": "exp", "log": "log"}.get(kind)
        found = {key: getattr(e, key, None) for key in ("p", "k", "M", "axis")}
        found = {key: getattr(value, "value", value) for key, value in found.items()}
        numbers = {k: v for k, v in found.items() if v is not None and np.ndim(v) == 0}
        settings = [self.word(f"{key}={float(value):g}") for key, value in numbers.items()]
        name = name or self.word(kind.removesuffix("Atom"))
        return f"{name}({', '.join([*map(of, e.args), *settings])})", ATOM

    def _product(self, e: Any, sign: str) -> Text:
        first, last = e.args
        if sign == " " and first.ndim == last.ndim == 2 and first.shape[1] == 1:
            # CVXPY repeats a row or a column by multiplying it with ones.
            for ones, other in ((first, last), (last, first)):
                if ones.is_constant() and np.all(dense(ones.value) == 1):
                    return self._text(other)
        if any(part.size == 1 or type(part).__name__ == "Promote" for part in e.args):
            sign = " "
            first, last = (last, first) if last.is_constant() else (first, last)
        elif sign == " " and first.ndim == 1:
            sign = "·"
        left, right = self.of(first, PRODUCT), self.of(last, PRODUCT)
        bracketed = right.startswith("−") or (
            sign == " " and type(last).__name__ == "multiply" and first.ndim == 2
        )
        return left + sign + (f"({right})" if bracketed else right), PRODUCT

    def _constant(self, value: Floats) -> Text:
        if value.size == 0 or np.all(value == value.flat[0]):
            text = self.scalar(float(value.flat[0]) if value.size else 0.0)
            return text, PRODUCT if set(text) & set(" /−") else ATOM
        for name, known in self._arrays(value.shape):
            for candidate, suffix in ((known, ""), (known.T, "′")):
                if (factor := _multiple(value, candidate)) is not None:
                    self.meanings |= {k: text for k, text in MEANINGS.items() if k in name}
                    text, lead = name + suffix, self.scalar(factor)
                    if lead == "1":
                        return text, ATOM
                    return ("−" + text if lead == "−1" else f"{lead} {text}"), PRODUCT
        return self.unnamed(value.tobytes()), ATOM

    def unnamed(self, key: bytes) -> str:
        """A name for a constant that is none of the known arrays or parameters."""
        if key not in self.unknown:
            self.unknown[key] = self.word(f"const{len(self.unknown) + 1}")
            self.meanings[self.unknown[key]] = "a constant that state computes"
        return self.unknown[key]

    def _arrays(self, shape: tuple[int, ...]) -> Iterator[tuple[str, Floats]]:
        data = self.data
        for name, value in self.parameters.items():
            if (
                isinstance(value, np.ndarray | list | tuple)
                and np.asarray(value).dtype.kind in "fiu"
            ):
                yield self.word(name), np.asarray(value)
        if np.prod(shape) > MAX_COMPARED:
            return
        member = np.eye(len(data.classes))[data.labels]
        yield from [("s", data.weight), ("Y", member), ("(1 − Y)", 1 - member)]
        yield "(1 − 2Y)", 1 - 2 * member
        binary, square = len(data.classes) == 2, shape == (data.n, data.n)
        if binary:
            yield from [("y", data.y), ("(s∘y)", data.weight * data.y)]
            yield from [("(y > 0)", 1.0 * (data.y > 0)), ("(y < 0)", 1.0 * (data.y < 0))]
        if square:
            yield "K", data.K
        if square and binary:
            yield "(y y′∘K)", data.y[:, None] * data.K * data.y
        if len(shape) == 2 and sorted(shape) == sorted(data.X.shape):
            yield "X", dense(data.X)
            if binary:
                yield "(y∘X)", data.y[:, None] * dense(data.X)


def number(value: float) -> str:
    """A number in a formula."""
    return f"{value + 0.0:.6g}".replace("-", "−")


def _multiple(value: Floats, known: Floats) -> float | None:
    """The k for which value is k times the known array, if there is one."""
    if value.squeeze().shape != known.squeeze().shape or not known.any():
        return None
    value, known = value.squeeze(), known.squeeze()
    factor = float(np.vdot(known, value) / np.vdot(known, known))
    return factor if np.allclose(value, factor * known, rtol=1e-10, atol=0) else None
