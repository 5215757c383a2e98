"""What the commands print."""

import json
import re
import sys
from typing import Any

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
    r": pass X, y and any side data\.": ", so derive it in Python.",
    r"\bPass side=, an array .*": "Only Python can pass it, as side=.",
    r" for the v in \.witness": " for some v",
    r", lower C, or accept": " or lower C, or accept",
    r" The best answer is in \.solution\.|,? or accept a larger tol| in \.witness": "",
}


def add_json_option(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")


def show_report(report: Any, as_json: bool) -> int:
    """Print a report and return the exit status that it earns."""
    show(json.dumps(report.to_dict(), indent=2, allow_nan=False) if as_json else str(report))
    return 0 if report.ok else 1


def show(text: str) -> None:
    print(text, flush=True)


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
        show(json.dumps({"ok": False, "error": line}, indent=2))
