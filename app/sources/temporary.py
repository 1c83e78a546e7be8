"""Temporary files, for a source that is too large for memory."""

import weakref
from tempfile import TemporaryFile, gettempdir
from typing import IO

from app.errors import InputError


def temporary_file(owner: object) -> IO[bytes]:
    """Open a file that lasts as long as its owner. It has no name, so its patient data is gone even after a kill."""
    file = TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


def no_space(error: OSError) -> InputError:
    """Return the error for a failure to write a temporary file."""
    return InputError(f"{gettempdir()} cannot hold the source ({error}). Set TMPDIR elsewhere.")
