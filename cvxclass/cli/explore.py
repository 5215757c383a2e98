"""move C, add points, and watch the primal, its dual and the multipliers in a browser"""

import argparse
from importlib.util import find_spec

from cvxclass.cli import output
from cvxclass.core.errors import CvxclassError


def describe(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=0, help="the port on 127.0.0.1 (default: any that is free)")
    add("--no-browser", action="store_true", help="print the address without opening it")


def run(arguments: argparse.Namespace) -> int:
    if missing := [name for name in ("marimo", "anywidget") if find_spec(name) is None]:
        raise CvxclassError(
            f"The explorer needs {' and '.join(missing)}. Install the explore extra: "
            'pip install ".[explore]" in the cvxclass folder.'
        )
    import threading
    import webbrowser

    from cvxclass.explorer import server

    with server.listen(arguments.port) as listener:
        address = "http://{}:{}".format(*listener.getsockname())
        output.show(f"The explorer is at {address} (Ctrl-C stops it).")
        if not arguments.no_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve(listener)
    return 0
