"""A Markdown extension that turns $...$ and $$...$$ into MathML, which browsers draw unaided."""

import re
from html import escape, unescape
from xml.etree.ElementTree import fromstring

from latex2mathml.converter import convert
from markdown import Extension
from markdown.treeprocessors import Treeprocessor

from .plain_math import plain

# Spellings that the converter lays out as TeX would.
_LATEX = {
    r"\{aligned\}": "{align*}",
    r"\\[lr]Vert": r"\\|",
    r"\\[lr]vert": "|",
    r"\\mathcal(?: ([A-Z]))": r"\\mathcal{\1}",
}
_DISPLAYED_LATEX = {r"\\(min|max)_": r"\\\1\\limits_"}
# Browsers space every operator widely, and no function's name.
_MATHML = {
    r"<mo>(&#x0(?:002F|002E|221E|22A4|00B7|2026);)</mo>": r'<mo lspace="0" rspace="0">\1</mo>',
    r'<mo stretchy="false">&#x0007C;': '<mo stretchy="false" lspace="0" rspace="0">|',
    r"<m[io][^>]*>(ln|log|exp|det|tr|min|max)</m[io]>": r'<mo lspace=".1em" rspace=".1em">\1</mo>',
    r"((?:0028|005B|002C|003D|226[45]);</mo>)<mo>(&#x0(?:2212|002B|00B1);)": (
        r'\1<mo form="prefix">\2'
    ),
    r"<mi>(&#x02A(?:AF|B0);)</mi>": r"<mo>\1</mo>",
    r"<mi>(&#x003(?:9.|A.);)": r'<mi mathvariant="normal">\1',
}


def _respelled(text, spellings):
    for pattern, replacement in spellings.items():
        text = re.sub(pattern, replacement, text)
    return text


def _searchable(mathml):
    """The search index drops tags, which would turn ½ into 12. It gets an annotation instead."""
    opening, drawn = re.fullmatch(r"(<math[^>]*>)(.*)</math>", mathml, re.DOTALL).groups()
    text = escape(plain(fromstring(mathml)))
    return (
        f"{opening}<semantics><mstyle data-search-exclude>{drawn}</mstyle>"
        f'<annotation encoding="text/plain">{text}</annotation></semantics></math>'
    )


class _Convert(Treeprocessor):
    def run(self, root):
        for element in root.iter():
            if element.get("class") == "arithmatex":
                block = element.tag == "div"
                latex = _respelled(unescape(element.text[2:-2]), _LATEX)
                latex = _respelled(latex, _DISPLAYED_LATEX) if block else latex
                mathml = convert(latex, display="block" if block else "inline")
                if unknown := re.search(r"\\[A-Za-z]+", mathml):
                    raise ValueError(f"{unknown[0]} cannot be converted to MathML, in: {latex}")
                # Punctuation moves inside the span, so that no line starts with it.
                tail = element.tail or ""
                element.tail = tail.lstrip(".,;:)")
                punctuation = tail.removesuffix(element.tail)
                mathml = _searchable(_respelled(mathml, _MATHML))
                element.text = self.md.htmlStash.store(mathml) + punctuation


class MathML(Extension):
    def extendMarkdown(self, md):
        md.registerExtensions(["pymdownx.arithmatex"], {"pymdownx.arithmatex": {"generic": True}})
        md.treeprocessors.register(_Convert(md), "mathml", 15)


def makeExtension():
    return MathML()
