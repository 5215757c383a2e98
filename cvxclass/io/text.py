"""Text: decoding it, comparing names, and quoting them in a one-line message."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

UTF8 = "utf-8-sig"


def decode(content: bytes, encoding: str | None) -> str:
    """The text, with every kind of line end turned into a newline."""
    try:
        text = content.decode(encoding or UTF8)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown. Try encoding='cp1252'.") from None
    except UnicodeDecodeError as error:
        row = len(error.object[: error.start + 1].splitlines())
        raise ValueError(
            f"Row {row} is not {encoding or 'UTF-8'} text. Save the file as UTF-8, or name its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def lines(text: str) -> Iterator[str]:
    """The lines with their ends, without a second copy of the whole text."""
    return (line[0] for line in re.finditer(r".+\n?|\n", text))


def clean(cell: str) -> str:
    """A name or a label without padding, and with its accents in one encoding."""
    return unicodedata.normalize("NFC", cell.strip().strip("\ufeff\u200b").strip())


def unquoted(cell: str) -> str:
    """The cell without single quotes around it. The parser has removed double ones."""
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def folded(text: str) -> str:
    """What is left of a text without letter case, letter width, spacing and a final period."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, words)).removesuffix(".")


def shown(cell: str) -> str:
    """A cell in quotes, short and on one line."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")


def listed(items: Iterable[Any], spell: Callable[[Any], str] = shown, between: str = ", ") -> str:
    """The first few items, by default in quotes, and how many more there are."""
    items = list(items)
    more = [f"and {len(items) - 12:,} more"] if len(items) > 12 else []
    return between.join([*map(spell, items[:12]), *more])
