"""The `demo` command, which runs the service on a simulated ICU."""

import os
import socket
import sys
from typing import Annotated

import typer

from app.cli.arguments import import_xgboost_alone
from app.errors import ConfigurationError

HOST, USUAL_PORT = "127.0.0.1", 8000


def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8000, or any if that is taken.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the unit board, if there is a browser.")] = True,
) -> None:
    """Run the service on a simulated ICU, on loopback. There is nothing to set up, and nothing is left behind."""
    import asyncio
    import signal
    from contextlib import suppress
    from pathlib import Path
    from tempfile import TemporaryDirectory

    listener = _listening(port)
    # A training job is a process of its own, and would take this machine's database from these.
    for name in [it for it in os.environ if it.upper().startswith("SEPSIS_CDS_")]:
        del os.environ[name]
    print("Starting...", flush=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing to tidy yet, and a library cut short in its import complains
    import_xgboost_alone()
    from app.demo.serving import serve

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listener, TemporaryDirectory(prefix="sepsis-cds-") as home:
        asyncio.run(serve(listener, Path(home), browser=browser and _has_a_screen()))


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError:
        if port is None:
            return socket.create_server((HOST, 0))
        raise ConfigurationError(f"Port {port} is taken or not allowed. Choose another, or leave out --port.") from None


def _has_a_screen() -> bool:
    """Return True if a graphical browser can open. Otherwise Python would start a text one in this terminal."""
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
