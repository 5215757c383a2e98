"""What the commands print."""

import json
import os
import re
import sys
from typing import Any

from cvxclass.io.writing import FileKind, require_replaceable

# The library's errors name remedies in Python's words. These are the same remedies as options.
_AS_OPTIONS: dict[str, Any] = {
    r"\bheader=False": "--header none",
    r"\btext_labels=True": "--text-labels",
    r"\bdrop_missing=True": "--drop-missing",
    r"(?<==)\[([\d, ]+)\]": lambda found: found[1].replace(" ", ""),
    r"\bignore_rows=": "--ignore-rows ",
    r"\b(label|ignore|keep|header|decimal|delimiter|encoding|sheet|solver)=": r"--\1 ",
    r"\b(C|nu)= ": r"--\1 ",
    r"^C and nu are": "--C and --nu are",
    r"\bkernel\.clipped\(\), the nearest positive semidefinite version,": "--coef0 0 or more,",
    r"\bLeave y out\.": "Solve it in Python, since check reads labelled data.",
    r" for the v in \.witness": " for some v",
    r", lower C, or accept": " or lower C, or accept",
    r" The best answer is in \.solution\.|,? or accept a larger tol| in \.witness": "",
}


def add_json_option(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")


def require_writable(path: str | None, kind: FileKind, source: str | None) -> None:
    """Refuse, before any work, a path that cannot be written or whose file would be lost."""
    if path is None:
        return
    if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise ValueError(f"Cannot write {path!r}. Name a file in a folder that exists.")
    if source is not None and os.path.exists(path) and os.path.samefile(path, source):
        raise ValueError(f"{path} is the data file, which would be lost. Name another file.")
    require_replaceable(path, kind)


def show_report(report: Any, as_json: bool) -> int:
    """Print a report and return the exit status that it earns."""
    if as_json:
        show_json(report.to_dict())
    else:
        show(str(report))
    return 0 if report.ok else 1


def show(text: str) -> None:
    print(text, flush=True)


def show_json(values: dict[str, Any]) -> None:
    show(json.dumps(values, indent=2, allow_nan=False))


def complain(error: Exception, as_json: bool = False, place: str = "") -> None:
    """Say in one line what went wrong."""
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}. Check the path."
    else:
        message = str(error)
        for words, option in _AS_OPTIONS.items():
            message = re.sub(words, option, message)
    line = "".join(c if c.isprintable() else " " for c in place + message)
    print(f"cvxclass: {line}", file=sys.stderr)
    if as_json:
        show_json({"ok": False, "error": line})
