"""Whether messages that explain a wait have a reader."""

import sys


def someone_is_watching() -> bool:
    """Whether output goes to a terminal or a notebook."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
