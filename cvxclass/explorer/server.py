"""Serving the explorer to this machine only."""

import os
import signal
import socket
from pathlib import Path

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """A socket on the loopback address. Port 0 takes any that is free."""
    if not 0 <= port <= 65535:
        raise ValueError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise ValueError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with "
            "--port, or leave it out."
        ) from error


def serve(listener: socket.socket) -> None:
    """Answer on the socket until interrupted. Visitors work the controls, and can run no code."""
    os.environ["MARIMO_SERVER_SKIP_UPDATE_CHECK"] = "1"
    # Ctrl-C must end the process outright: Python would wait for ever on marimo's idle threads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    import marimo
    import uvicorn
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    builder = marimo.create_asgi_app(quiet=True, include_code=False)
    app = builder.with_app(path="", root=str(Path(__file__).with_name("app.py"))).build()
    # A site elsewhere could otherwise reach the server by pointing its own name at this address.
    guarded = TrustedHostMiddleware(app, allowed_hosts=[HOST, "localhost"])
    config = uvicorn.Config(guarded, log_level="error", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
