"""What the commands print."""

import json
import re
import sys
from typing import Any

# The library's errors name remedies in Python's words. These are the same remedies as options.
_AS_OPTIONS = {
    r"\bheader=False": "--header none",
    r"\btext_labels=True": "--text-labels",
    r"\b(label|ignore|header|decimal|delimiter|encoding|sheet|solver)=": r"--\1 ",
    r"\bkernel\.clipped\(\), the nearest positive semidefinite version,": "--coef0 0 or more,",
    r" The best answer is in \.solution\.|,? or accept a larger tol| in \.witness": "",
}


def add_json_option(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")


def show(text: str) -> None:
    print(text, flush=True)


def show_json(values: dict[str, Any]) -> None:
    show(json.dumps(values, indent=2, allow_nan=False))


def complain(error: Exception, as_json: bool = False) -> None:
    """Say in one line what went wrong."""
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}. Check the path."
    else:
        message = str(error)
        for words, option in _AS_OPTIONS.items():
            message = re.sub(words, option, message)
    line = "".join(c if c.isprintable() else " " for c in message)
    print(f"cvxclass: {line}", file=sys.stderr)
    if as_json:
        show_json({"ok": False, "error": line})
