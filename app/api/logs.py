"""Logging that cannot carry patient data."""

import traceback
from pathlib import Path

import structlog

log = structlog.get_logger()


def log_crash(error: BaseException) -> None:
    """Where it happened and its type, but not its message, which may quote the chart."""
    frames = [f"{Path(it.filename).name}:{it.lineno} {it.name}" for it in traceback.extract_tb(error.__traceback__)]
    log.error("crash", error=type(error).__name__, frames=frames)
