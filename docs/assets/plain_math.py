"""MathML as one line of text, such as C = 1/(2λN), for the site's search to index and quote."""

import re

_RAISED = str.maketrans("0123456789−⊤", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ")
_LOWERED = str.maketrans("0123456789ijkn", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖₙ")
_SPACED = set("=≤≥<>+−≈∝⪯⪰≻")


def _grouped(text):
    return text if len(text) == 1 or text.isdigit() else f"({text})"


def _script(text, small, mark):
    text = text.replace(" ", "")
    return text.translate(small) if all(ord(c) in small for c in text) else mark + _grouped(text)


def _linear(element):
    parts = [_linear(child) for child in element]
    match element.tag.rpartition("}")[2], parts:
        case "mfrac", ["1", "2"]:
            return "½"
        case "mfrac", [above, below]:
            return f"{_grouped(above)}/{_grouped(below)} "
        case "msup", [base, above]:
            return base + _script(above, _RAISED, "^")
        case "msub" | "munder", [base, below]:
            return base + _script(below, _LOWERED, "_") + " " * (len(base) > 1 or base == "∑")
        case "msubsup" | "munderover", [base, below, above]:
            return base + _script(below, _LOWERED, "_") + _script(above, _RAISED, "^")
        case "msqrt", _:
            return "√" + _grouped("".join(parts))
        case "mspace" | "mtd" | "mtr", _:
            return "".join(parts) + " "
        case "mo", _ if element.text in _SPACED and element.get("form") != "prefix":
            return f" {element.text} "
        case "mo", _ if element.text == ",":
            return ", "
    return (element.text or "") + "".join(parts)


def plain(math):
    return re.sub(r"\s+", " ", _linear(math)).replace(" .", ".").strip()
