"""A report's layout, as terminal text and as HTML."""

import decimal
import html
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from cvxclass.core.text import WIDTH, printable, visible


class Table(NamedTuple):
    """Rows of text under a header. The ``numeric`` columns are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()


class Page(NamedTuple):
    """The parts of a report in reading order, all as plain text."""

    ok: bool
    verdict: str
    title: str
    facts: Sequence[tuple[str, str]]
    tables: Sequence[Table]
    notes: Sequence[str]


def as_text(page: Page) -> str:
    """The page for a terminal."""
    blocks = [f"{page.verdict}: {printable(page.title)}"]
    if page.facts:
        facts = [(printable(label), text) for label, text in page.facts]
        width = max(len(label) for label, _ in facts)
        blocks.append("\n".join(_hanging(f"  {k:<{width}}  ", text) for k, text in facts))
    blocks += [_text_table(table) for table in page.tables]
    if page.notes:
        blocks.append("\n".join(_hanging("  Note: ", note) for note in page.notes))
    return "\n\n".join(blocks)


def in_margins(value: float) -> float:
    """A value of f or b to show, without the rounding noise that would stand in place of 0."""
    return round(value, 12) + 0.0


def outward(bound: float, spec: str = ".1e", *, upper: bool = True) -> str:
    """A bound in an ``e`` or ``g`` format, rounded so that what is printed is a bound too."""
    digits = int(spec[1:-1]) + spec.endswith("e")
    context = decimal.Context(digits, decimal.ROUND_CEILING if upper else decimal.ROUND_FLOOR)
    return format(float(context.create_decimal(repr(float(bound)))), spec)


def heading(title: str) -> str:
    """A rule across the terminal, with a title in it."""
    return f"== {printable(title)} ".ljust(WIDTH, "=")


def escape(text: str) -> str:
    """Text that HTML shows as it is."""
    return html.escape(visible(text))


def _hanging(lead: str, text: str) -> str:
    lines = textwrap.wrap(printable(text), max(WIDTH - len(lead), 40), break_on_hyphens=False)
    return lead + ("\n" + " " * len(lead)).join(lines)


def _text_table(table: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width * bool(name) for name, width in zip(rows[0], widths, strict=True)])
    align = [str.rjust if k in table.numeric else str.ljust for k in range(len(widths))]
    return "\n".join(
        "  " + "  ".join(align[k](cell, widths[k]) for k, cell in enumerate(row)).rstrip()
        for row in rows
    )


def as_html(page: Page) -> str:
    """The page for a notebook, with inline styles that suit light and dark themes."""
    colour, mark = ("#0072b2", "✓") if page.ok else ("#c44e00", "✗")
    facts = "".join(
        f"<tr>{_cell(label, 'opacity:.7;white-space:nowrap')}{_cell(text)}</tr>"
        for label, text in page.facts
    )
    notes = "".join(f'<p style="margin:.5em 0 0">Note: {escape(note)}</p>' for note in page.notes)
    # The class names keep MathJax from reading dollar signs in users' labels as mathematics.
    return (
        '<div class="cvxclass-report tex2jax_ignore mathjax_ignore" style="font:14px/1.4 system-ui,'
        f'sans-serif;border-left:4px solid {colour};padding:.2em 0 .2em 1em;overflow-x:auto">'
        f'<div><b style="background:{colour};color:#fff;padding:.2em .6em;border-radius:3px;'
        f'margin-right:.6em">{mark} {escape(page.verdict)}</b>{escape(page.title)}</div>'
        f"{_framed(facts)}{''.join(map(_html_table, page.tables))}{notes}</div>"
    )


def _cell(text: str, style: str = "", tag: str = "td") -> str:
    if text == "FAILS":
        style += ";color:#c44e00;font-weight:bold"
    base = "text-align:left;vertical-align:top;padding:.15em 1.2em .15em 0"
    return f'<{tag} style="{base};{style}">{escape(text)}</{tag}>'


def _framed(rows: str) -> str:
    style = "border-collapse:collapse;margin:.7em 0 0;font:inherit;color:inherit"
    return f'<table style="{style}">{rows}</table>'


def _html_table(table: Table) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        styles = ["text-align:right" * (k in table.numeric) for k in range(len(cells))]
        inner = "".join(_cell(cell, styles[k], tag) for k, cell in enumerate(cells))
        return f'<tr style="border-bottom:1px solid #8884">{inner}</tr>'

    return _framed(line(table.header, "th") + "".join(line(row, "td") for row in table.rows))
