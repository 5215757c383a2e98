"""Mathematics as text and as LaTeX, built side by side, and its layout in rows."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from cvxclass.core.text import WIDTH, printable
from cvxclass.symbolic.problem import GREEK

_LATEX = {letter: f"\\{name} " for name, letter in GREEK.items()} | {
    "ε": r"\varepsilon ", "φ": r"\varphi ", "½": r"\tfrac{1}{2}", "·": r"\cdot ", "−": "-",
    "≥": r"\ge ", "≤": r"\le ", "≠": r"\ne ", "⪰": r"\succeq ", "∞": r"\infty ", "∈": r"\in ",
    "∂": r"\partial ", "×": r"\times ", "∗": "*", "′": r"^{\top}", "{": r"\{", "}": r"\}",
    "Σ": r"\sum",
}  # fmt: skip
_LOWER, _LOWERED = "ijklmnprst0123456789+−", "ᵢⱼₖₗₘₙₚᵣₛₜ₀₁₂₃₄₅₆₇₈₉₊₋"
_UPPER, _RAISED = "0123456789−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_BRACKETS = {"‖": r"\|", "⟨": r"\langle ", "⟩": r"\rangle "}
# Renderers disagree about escapes inside \text, so these are written as mathematics.
_SPECIAL = _LATEX | {c: "\\" + c for c in "#$%&_"} | {
    "\\": r"\backslash ", "~": r"\sim ", "^": r"\hat{}", "<": "{<}", ">": "{>}", "|": "|",
    "‖": r"\|", "√": r"\surd ", "′": "{}'", "Σ": r"\Sigma ", "⟨": r"\langle ", "⟩": r"\rangle ",
}  # fmt: skip
_SPECIAL |= {
    mark: f"{{}}{'_' if mark in _LOWERED else '^'}{{{c}}}".replace("−", "-")
    for mark, c in zip(_LOWERED + _RAISED, _LOWER + _UPPER, strict=True)
}


@dataclass(frozen=True)
class Math:
    """``tight`` says that a power needs no brackets, and ``wide`` that neighbours need a space."""

    text: str = ""
    latex: str = ""
    tight: bool = False
    wide: bool = False

    def __add__(self, other: "Math | str") -> "Math":
        other = _math(other)
        return Math(self.text + other.text, self.latex + other.latex, wide=self.wide or other.wide)

    def __bool__(self) -> bool:
        return bool(self.text)


def signs(text: str) -> Math:
    """The printer's own symbols; never the user's text."""
    return Math(text, "".join(_LATEX.get(c, c) for c in text), tight=True)


def _math(part: Math | str) -> Math:
    return signs(part) if isinstance(part, str) else part


def words(text: str) -> Math:
    """Any text, shown as it is."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    parts = re.split(f"([{re.escape(''.join(_SPECIAL))}])", text)
    latex = "".join(_SPECIAL.get(part) or rf"\text{{{part}}}" for part in parts if part)
    return Math(text, latex, tight=True, wide=True)


def name(label: str) -> Math:
    """A letter with its marks, or else a word."""
    if label.endswith("⁻¹"):
        return raised(name(label[:-2]), "−1")
    found = re.fullmatch(f"([A-Za-z{''.join(GREEK.values())}])([₀-₉₊₋]*)", label)
    if not found:
        return words(label)
    return lowered(signs(found[1]), found[2].translate(str.maketrans(_LOWERED, _LOWER)))


def operator(word: str) -> Math:
    known = word in ("max", "min", "log", "exp")
    latex = f"\\{word}" if known else rf"\operatorname{{{words(word).latex}}}"
    return Math(word, latex + " " * known, wide=True)


def _scripted(base: Math) -> str:
    simple = re.fullmatch(r"\\?[A-Za-z]+ ?|\d+", base.latex) or base.latex.endswith((")", "|"))
    return base.latex if simple else f"{{{base.latex}}}"


def lowered(base: Math, script: Math | str) -> Math:
    if not (script := _math(script)):
        return base
    text = script.text.translate(str.maketrans(_LOWER, _LOWERED))
    if set(script.text) - set(_LOWER) and script.text not in ("∞", "∗"):
        text = f"_{script.text}" if script.text.isalnum() else f"_({script.text})"
    return replace(base, text=base.text + text, latex=f"{_scripted(base)}_{{{script.latex}}}")


def raised(base: Math, script: Math | str) -> Math:
    base, script = base if base.tight else bracket(base), _math(script)
    whole = not set(script.text) - set(_UPPER)
    text = script.text.translate(str.maketrans(_UPPER, _RAISED)) if whole else f"^({script.text})"
    return Math(base.text + text, f"{base.latex}^{{{script.latex}}}", wide=base.wide)


def transposed(base: Math) -> Math:
    base = base if base.tight or base.text.endswith("⁻¹") else bracket(base)
    return Math(base.text + "′", (base.latex if base.tight else _scripted(base)) + _LATEX["′"])


def bracket(inner: Math, pair: str = "()") -> Math:
    left, right = (_BRACKETS.get(c, c) for c in pair)
    if re.search(r"\\sum|\\frac", inner.latex):
        left, right = r"\left" + left, r"\right" + right
    return Math(pair[0] + inner.text + pair[1], left + inner.latex + right, tight=True)


def root(inner: Math) -> Math:
    text = inner.text if inner.tight else f"({inner.text})"
    return Math("√" + text, rf"\sqrt{{{inner.latex}}}", wide=True)


def fraction(above: Math, below: Sequence[Math]) -> Math:
    """One product over another."""
    if not below:
        return above
    above, under = above or signs("1"), juxtapose(below)
    bare = len(below) == 1 and (under.tight or not re.search("[/·]", under.text))
    text = under.text if bare else f"({under.text})"
    parts = (
        re.sub(r"^(?:\\left)?\(([^()]*?)(?:\\right)?\)$", r"\1", m.latex) for m in (above, under)
    )
    return Math(f"{above.text}/{text}", r"\frac{{{}}}{{{}}}".format(*parts), wide=True)


def number(value: Fraction | float) -> Math:
    """A decimal, with a power of ten if it is long."""
    digits, _, exponent = f"{float(value):.6g}".partition("e")
    if abs(float(value)) < 10**6 and value == int(value):
        digits, exponent = str(int(value)), ""
    digits = digits.replace("-", "−")
    if not exponent:
        return signs(digits)
    power = raised(signs("10"), str(int(exponent)).replace("-", "−"))
    return replace(power if digits == "1" else signs(digits + "×") + power, wide=True)


def join(parts: Iterable[Math], between: str = ", ") -> Math:
    total = Math()
    for part in parts:
        total = total + between + part if total else part
    return total


def juxtapose(parts: Iterable[Math]) -> Math:
    """A product."""
    total, previous = Math(), Math()
    for part in filter(None, parts):
        summed = previous.text.rstrip(_LOWERED) == "Σ"
        gap = signs("·") if part.text[0].isdigit() and not summed else Math(" ", r"\,")
        spaced = previous.wide or part.wide or part.text[0].isdigit()
        total = part if not total else total + gap + part if spaced else total + part
        previous = part
    return total


Row = Sequence[Math]


class Sheet:
    """Sentences, and tables of formulas. It has ``str()``, ``latex()`` and notebook display."""

    def __init__(self, *blocks: str | Sequence[Row]) -> None:
        self.blocks = [block for block in blocks if block]

    def __str__(self) -> str:
        lines: list[str] = []
        for k, block in enumerate(self.blocks):
            if isinstance(block, str):
                lines += [""] * bool(k) + textwrap.wrap(printable(block), WIDTH)
            else:
                lines += _text_table(block)
        return "\n".join(lines)

    __repr__ = __str__

    def latex(self, heading: bool = True) -> str:
        """LaTeX for a displayed equation. It needs amsmath."""
        parts = []
        for block in self.blocks[not heading :]:
            if isinstance(block, str):
                parts += [words(line).latex for line in textwrap.wrap(block, 80)]
            else:
                rows = " \\\\\n".join("&" + " && ".join(m.latex for m in row) for row in block)
                parts.append(f"\\begin{{aligned}}\n{rows}\n\\end{{aligned}}")
        body = " \\\\[1ex]\n".join(parts)
        return body if len(parts) == 1 else f"\\begin{{array}}{{l}}\n{body}\n\\end{{array}}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _text_table(rows: Sequence[Row]) -> list[str]:
    """Columns in line. A row that would be too long has a line for each cell after its first."""
    cells = [[printable(cell.text) for cell in row] for row in rows]
    cells = [row[: max(k for k, cell in enumerate(["-", *row]) if cell)] for row in cells]
    lead = max(len(row[0]) for row in cells) + 2
    lead = max(lead, 12 * cells[0][0].endswith("imize"))
    short = [row for row in cells if lead + sum(len(cell) + 3 for cell in row[1:]) <= WIDTH]
    widths = [max((len(r[k]) + 3 for r in short if len(r) > k + 1), default=0) for k in range(4)]
    lines = []
    for row in cells:
        line = "  " + row[0].ljust(lead) + "".join(map(str.ljust, row[1:], widths[1:]))
        if row in short and len(line.rstrip()) > WIDTH:
            line = "  " + row[0].ljust(lead) + "   ".join(row[1:])
        if row not in short:
            line = "  " + row[0].ljust(lead) + ("\n" + " " * (lead + 4)).join(row[1:])
        lines.append(line.rstrip())
    return lines
