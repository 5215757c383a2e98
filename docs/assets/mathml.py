"""A Markdown extension that turns $...$ and $$...$$ into MathML, which browsers draw unaided."""

import re

from latex2mathml.converter import convert
from markdown import Extension
from markdown.treeprocessors import Treeprocessor


class _Convert(Treeprocessor):
    def run(self, root):
        for element in root.iter():
            if element.get("class") == "arithmatex":
                display = "block" if element.tag == "div" else "inline"
                latex = element.text[2:-2].replace("&amp;", "&")
                latex = latex.replace("&lt;", "<").replace("&gt;", ">")
                # The converter lays out columns only for the starred environment.
                mathml = convert(latex.replace("{aligned}", "{align*}"), display=display)
                if unknown := re.search(r"\\[A-Za-z]+", mathml):
                    raise ValueError(f"{unknown[0]} cannot be converted to MathML, in: {latex}")
                element.text = self.md.htmlStash.store(mathml)


class MathML(Extension):
    def extendMarkdown(self, md):
        md.registerExtensions(["pymdownx.arithmatex"], {"pymdownx.arithmatex": {"generic": True}})
        md.treeprocessors.register(_Convert(md), "mathml", 15)


def makeExtension():
    return MathML()
