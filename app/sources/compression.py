"""Opens files that may be compressed, with a limit on how far they expand."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from app.errors import InputError

# Real exports expand 10 to 60 times. A file that is made to exhaust memory expands 1,000 times.
MAX_EXPANSION = 250
ALWAYS_ALLOWED_BYTES = 16 * 2**20
_READ_ERRORS = (OSError, EOFError, NotImplementedError, isal_zlib.error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def check_expansion(name: object, packed_bytes: int, unpacked_bytes: int) -> None:
    """Raise if a file expands further than real data does."""
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes):
        raise InputError(f"{name} expands to over {MAX_EXPANSION} times its size. If that is right, unpack it.")


class _LimitedStream(RawIOBase):
    """A decompressor's output, which raises an error once it has expanded too far."""

    def __init__(self, stream: IO[bytes], name: object, packed_bytes: int) -> None:
        self._stream, self._name, self._packed_bytes, self._unpacked_bytes = stream, name, packed_bytes, 0

    def readable(self) -> bool:
        """Return True, as `io` requires of a stream that can be read."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer with unpacked bytes, or raise if the stream has expanded too far."""
        block = self._stream.read(min(len(buffer), 2**20))
        self._unpacked_bytes += len(block)
        check_expansion(self._name, self._packed_bytes, self._unpacked_bytes)
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def gunzipped(packed: IO[bytes], name: object, packed_bytes: int) -> Iterator[BufferedReader]:
    """Unpack a gzip stream as it is read. ISA-L does that in a third of zlib's time."""
    with igzip.open(packed) as unpacked:  # type: ignore[no-untyped-call]
        yield BufferedReader(_LimitedStream(unpacked, name, packed_bytes), 2**18)


@contextmanager
def as_input_error(name: object) -> Iterator[None]:
    """Turn a failure to read or unpack into an InputError that names the file."""
    try:
        yield
    except _READ_ERRORS as error:  # type: ignore[misc]
        raise InputError(f"{name} cannot be read: {error}") from None


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """Open a file, unpacking it as it is read if its name ends in .gz."""
    with as_input_error(path), path.open("rb") as stream:
        if path.suffix.lower() != ".gz":
            yield stream
            return
        with gunzipped(stream, path, path.stat().st_size) as unpacked:
            yield unpacked
