"""Checks an NDJSON file as it is downloaded, to catch one that was cut short or a login page in its place."""

import msgspec

from app.errors import FhirServerError
from app.sources.fhir import resources as fhir
from app.sources.fhir.client.bodies import MAX_PAGE_BYTES
from app.sources.fhir.client.failures import TransientError


class _TypedLine(fhir.Element, frozen=True):
    resource_type: str


class LineCheck:
    """Counts a download's lines and keeps the last, to compare them with what the manifest says of the file."""

    def __init__(self) -> None:
        self.count = 0
        self._last_line = b""
        self._unfinished_line = bytearray()

    def feed(self, chunk: bytes) -> None:
        """Take the next chunk of the file."""
        self._unfinished_line += chunk
        if b"\n" in chunk:
            *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
            if not_blank := list(filter(bytearray.strip, lines)):
                self.count += len(not_blank)
                self._last_line = bytes(not_blank[-1])
        if len(self._unfinished_line) > MAX_PAGE_BYTES:
            raise FhirServerError(f"a line of a file was over the limit of {MAX_PAGE_BYTES:,} bytes")

    def finish(self, expected_type: str, expected_count: int) -> None:
        """Raise FhirServerError if the file has too few lines, or does not end in a resource of the expected type."""
        self.feed(b"\n")
        if self.count < expected_count:
            raise TransientError(f"a file has {self.count:,} of its {expected_count:,} lines")
        if not self.count:
            return
        try:
            last = msgspec.json.decode(self._last_line.decode("utf-8-sig"), type=_TypedLine)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise TransientError("a file was cut short, or is not NDJSON") from None
        if expected_type and last.resource_type != expected_type:
            raise FhirServerError("a file holds another type of resource than the server said")
