"""Text files: decoding, and quoting their content in a one-line message."""

from collections.abc import Iterable, Iterator
from io import StringIO
from itertools import chain, islice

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

    def pieces() -> Iterator[Iterable[str]]:
        start = 0
        while start < len(text):
            stop = text.find("\n", start + 100_000) + 1 or len(text)
            yield StringIO(text[start:stop])
            start = stop

    return chain.from_iterable(pieces())


def shown(cell: str) -> str:
    """A cell in quotes, short and on one line."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")


def listed(names: Iterable[str]) -> str:
    """The first few names, in quotes."""
    first = list(islice(names, 13))
    return ", ".join(map(shown, first[:12])) + (", ..." if len(first) > 12 else "")
