"""Text that any terminal can show."""

import re
import sys
import unicodedata

WIDTH = 100
_IN_ASCII = {
    "‖": "||", "−": "-", "≥": ">=", "≤": "<=", "⇒": "=>", "⪰": ">=", "½": "1/2 ", "²": "^2",
    "·": ".", "′": "'", "Σ": "sum", "∞": "inf", "∈": "in", "≠": "!=", "λ": "lam", "φ": "phi",
    "ᵢⱼ": "_ij ", "ᵢ": "_i ", "ⱼ": "_j ", "ₖ": "_k ", "₊": "_+", "₀": "0", "₁": "1", "₂": "2",
}  # fmt: skip


def printable(text: str) -> str:
    """Text that standard output can encode, and with which a label cannot drive a terminal."""
    text, encoding = visible(text), getattr(sys.stdout, "encoding", None) or "utf-8"
    if text.isascii() or encoding.lower().startswith("utf"):
        return text
    text = re.sub(r"(?<=\d)(?=[α-ω])|(?<=[α-ω])(?=[A-Z‖])", " ", text)
    for symbol, spelling in _IN_ASCII.items():
        text = text.replace(symbol, spelling)
    text = re.sub("[α-ω]", lambda letter: unicodedata.name(letter[0]).split()[-1].lower(), text)
    text = re.sub(r"(_[ijk]+|1/2) (?=[ ,)(.]|$)", r"\1", text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def visible(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
