"""The `demo` command, which runs the service on a simulated ICU."""

import os
import socket
import sys
from typing import Annotated

import typer

from app.cli.arguments import import_xgboost_alone
from app.errors import ConfigurationError

HOST, DEFAULT_PORT = "127.0.0.1", 8000


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port to listen on. Default: 8000, or any free one if that is taken."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the unit board in a browser, if there is one.")] = True,
) -> None:
    """Try the service on a simulated ICU.

    It listens on this computer only. There is nothing to set up, and nothing is left behind.
    """
    import asyncio
    import signal
    from contextlib import suppress
    from pathlib import Path
    from tempfile import TemporaryDirectory

    listener = _listen(port)
    # A background job is a process of its own, and would otherwise find this machine's real database through these.
    for name in [name for name in os.environ if name.upper().startswith("SEPSIS_CDS_")]:
        del os.environ[name]
    print("Starting...", flush=True)
    # Ctrl-C just kills it for now: there is nothing to tidy yet, and an interrupted import prints a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    import_xgboost_alone()
    from app.demo.serving import serve

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listener, TemporaryDirectory(prefix="sepsis-cds-") as home:
        asyncio.run(serve(listener, Path(home), browser=browser and _has_a_screen()))


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError:
        if port is None:
            return socket.create_server((HOST, 0))
        raise ConfigurationError(f"Port {port} is taken or not allowed. Choose another, or leave out --port.") from None


def _has_a_screen() -> bool:
    """Return True if a graphical browser can open. Otherwise Python would start a text one in this terminal."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
