"""A problem as it would be written on a slide, in plain text and in LaTeX from one source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cvxclass.verify.render import printable

_SYMBOLS = {
    "½": r"\tfrac12 ", "‖": r"\|", "²": "^2", "·": r"\cdot ", "−": "-", "≥": r"\ge ", "≤": r"\le ",
    "Σ": r"\sum", "ξ": r"\xi ", "α": r"\alpha ", "β": r"\beta ", "λ": r"\lambda ", "μ": r"\mu ",
    "ν": r"\nu ", "ρ": r"\rho ", "ε": r"\varepsilon ", "φ": r"\varphi ", "∞": r"\infty ",
    "∈": r"\in ", "≠": r"\ne ", "′": "'", "{": r"\{", "}": r"\}",
}  # fmt: skip
_SUBSCRIPTS = str.maketrans("ᵢⱼₖ₀₁₂₊₋", "ijk012+-")
# Renderers disagree about escapes inside \text, so these are written as mathematics.
_SPECIAL = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\backslash ", "~": r"\sim ", "^": r"\hat{}", "<": "{<}", ">": "{>}",
}  # fmt: skip


def latex_text(text: str) -> str:
    """Mathematics that shows the text as it is."""
    parts = re.split(f"([{re.escape(''.join(_SPECIAL))}])", text)
    return "".join(_SPECIAL.get(part) or rf"\text{{{part}}}" for part in parts if part)


def latex_formula(formula: str) -> str:
    """A formula in Unicode notation, as LaTeX."""
    formula = "".join(_SYMBOLS.get(c, c) for c in formula)
    formula = re.sub(r"\b(max|min|log|exp|ln)\b", r"\\\1", formula)
    return re.sub("[ᵢⱼₖ₀₁₂₊₋]+", lambda m: "_{" + m[0].translate(_SUBSCRIPTS) + "}", formula)


@dataclass(frozen=True)
class Mathematics:
    """A statement in Unicode notation. Each constraint is its multiplier's name and a formula."""

    sense: str
    variables: str
    objective: str
    constraints: Sequence[tuple[str, str]] = ()
    where: Sequence[str] = ()

    def _rows(self) -> list[tuple[str, str, str]]:
        rows = [(self.sense, self.objective, "")]
        for k, (name, formula) in enumerate(self.constraints):
            rows.append(("" if k else "subject to", formula, f"[{name}]"))
        return rows + [("" if k else "where", text, "") for k, text in enumerate(self.where)]

    def text(self, heading: str) -> str:
        """The statement for a terminal."""
        rows = self._rows()
        rows[0] = (self.sense, self.objective, f"over {self.variables}")
        rows = [(lead, printable(formula), printable(note)) for lead, formula, note in rows]
        width = max(len(formula) for _, formula, note in rows if note)
        lines = [f"  {lead:<11} {formula:<{width}}   {note}" for lead, formula, note in rows]
        return "\n".join([printable(heading), *(line.rstrip() for line in lines)])

    def latex(self, heading: str) -> str:
        """The statement for a notebook."""
        lines = []
        for k, (lead, formula, note) in enumerate(self._rows()):
            word = latex_text(lead)
            word = rf"\underset{{{latex_formula(self.variables)}}}{{{word}}}" if k == 0 else word
            lines.append(rf"{word}\quad & {latex_formula(formula)} && {latex_text(note)}")
        body = "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
        return f"$$\\begin{{array}}{{l}}\n{latex_text(heading)} \\\\[1ex]\n{body}\n\\end{{array}}$$"
