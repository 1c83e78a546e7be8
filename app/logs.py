"""Logging that cannot carry patient data."""

import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import structlog
from structlog.typing import EventDict, Processor

log = structlog.get_logger()


class _Printer(structlog.PrintLogger):
    """Drops a line that it cannot write, so that a full disk does not also stop the service."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = msg


structlog.configure(logger_factory=lambda *_: _Printer(sys.stderr))  # standard output is for a command's results


def log_crash(error: BaseException) -> None:
    """Log an exception's type and stack, but not its message, which may quote the chart."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in stack]
    log.error("crash", error=type(error).__name__, frames=frames)


def log_as_json(stream: TextIO | None = None) -> None:
    """Log one JSON object a line, on standard error unless a stream is given.

    Libraries may quote a URL or a row, so only their warnings and errors are let through.
    """
    stamp: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso", utc=True)]
    render = structlog.processors.JSONRenderer()
    structlog.configure([*stamp, render], logger_factory=lambda *_: _Printer(stream or sys.stderr))
    handler = logging.StreamHandler(stream)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(foreign_pre_chain=stamp, processors=[_without_details, render])
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)


def _without_details(_: object, __: str, event: EventDict) -> EventDict:
    """Reduce a library's log record to its message, level, time and exception type."""
    error = event.get("exc_info")
    kept = {name: event[name] for name in ("event", "level", "timestamp")}
    return kept | ({"error": error[0].__name__} if error and error[0] else {})
