"""Compresses stored assessments to a fourteenth of their size.

Most of an assessment is field names and labels that every other one has too, so Zstandard is primed with two
assessments of simulated patients. Those are part of the stored format: never change `compression_sample.jsonl`.
"""

from functools import cache
from pathlib import Path

import zstandard
from sqlalchemy import LargeBinary, TypeDecorator

from app.logs import log_crash

LEVEL = 6
SAMPLE = Path(__file__).parent / "data" / "compression_sample.jsonl"


def compress(text: str) -> bytes:
    """Return the text as one Zstandard frame, with a checksum."""
    return zstandard.ZstdCompressor(LEVEL, _dictionary(), write_checksum=True).compress(text.encode())


def decompress(blob: bytes) -> str:
    """Return the text that was compressed."""
    return zstandard.ZstdDecompressor(_dictionary()).decompress(blob).decode()


class CompressedText(TypeDecorator[str]):
    """A column that takes and returns JSON text, and stores it compressed."""

    impl, cache_ok = LargeBinary, True

    def process_bind_param(self, value: str | None, dialect: object) -> bytes | None:
        """Return the bytes to store."""
        return None if value is None else compress(value)

    def process_result_value(self, value: bytes | None, dialect: object) -> str | None:
        """Return the text that was stored."""
        try:
            return None if value is None else decompress(value)
        except zstandard.ZstdError as error:  # one damaged row must not hide the others
            log_crash(error)
            return "null"


@cache
def _dictionary() -> zstandard.ZstdCompressionDict:
    sample = b"".join(SAMPLE.read_bytes().splitlines())  # the same, whatever a checkout did to the ends of its lines
    dictionary = zstandard.ZstdCompressionDict(sample, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    dictionary.precompute_compress(level=LEVEL)
    return dictionary
