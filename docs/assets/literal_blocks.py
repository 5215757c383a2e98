"""A Markdown extension that hides the ``::`` with which docstrings open an indented block."""

from markdown import Extension
from markdown.preprocessors import Preprocessor


class _Hide(Preprocessor):
    def run(self, lines):
        return [line[:-1] if line.endswith("::") else line for line in lines if line != "::"]


class LiteralBlocks(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(_Hide(md), "literal_blocks", 10)


def makeExtension():
    return LiteralBlocks()
