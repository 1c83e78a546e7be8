"""The files of a source, whether they lie in a folder or inside a zip archive."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from app.errors import InputError
from app.sources.compression import as_input_error, check_expansion, gunzipped, opened

MAX_DOCUMENT_BYTES = 2**30  # unpacked, of a JSON document or a line, which is held in memory all at once
_ENCRYPTED = 0x1  # among a zip entry's flags


class DataFile(NamedTuple):
    """A file, or a member of a zip archive. Either may be gzipped."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """Return a short name for messages, without the source's folder."""
        return f"{self.member} in {self.path.name}" if self.member else self.path.name

    @property
    def unpacked_name(self) -> PurePosixPath:
        """Return the last part of the name, without any `.gz`."""
        name = PurePosixPath(PurePosixPath(self.member or self.path.name).name)
        return name.with_suffix("") if name.suffix.lower() == ".gz" else name

    @property
    def is_gzipped(self) -> bool:
        """Return True if it is named `.gz` and has any bytes, which reading it will then check."""
        size = _archive(self.path).getinfo(self.member).file_size if self.member else self.path.stat().st_size
        return size > 0 and (self.member or self.path.name).lower().endswith(".gz")

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        """Open the file for reading, unpacked."""
        if self.member is None:
            with opened(self.path) as stream:
                yield stream
            return
        with as_input_error(self):
            archive = _archive(self.path)
            entry = archive.getinfo(self.member)
            with archive.open(entry) as packed:
                if self.member.lower().endswith(".gz"):
                    with gunzipped(packed, self, entry.compress_size) as stream:
                        yield stream
                else:
                    yield BufferedReader(packed, 2**18)  # type: ignore[arg-type]

    def read(self) -> bytes:
        """Return the file's contents, unpacked."""
        with self.open() as stream:
            return read_rest(stream, self)

    def head(self, size: int) -> bytes:
        """Return the file's first bytes, unpacked."""
        with self.open() as stream:
            return stream.read(size)


def read_rest(stream: BufferedReader, file: DataFile) -> bytes:
    """Return the rest of a stream, or raise if it is over MAX_DOCUMENT_BYTES."""
    blocks, size = [], 0
    while block := stream.read(2**20):
        blocks.append(block)
        size += len(block)
        if size > MAX_DOCUMENT_BYTES:
            raise too_large(file)
    return b"".join(blocks)


def too_large(file: DataFile) -> InputError:
    """Return the error for a document or a line that is over the limit."""
    return InputError(f"{file} holds over {MAX_DOCUMENT_BYTES:,} bytes in one piece. Save it as NDJSON.")


def files_in(source: Path) -> Iterator[DataFile]:
    """Yield a file, or those of a folder at any depth, with each zip archive's members in its place."""
    found = (path for path in _files_under(source, set()) if not _is_hidden(path.relative_to(source).parts))
    for path in [source] if source.is_file() else sorted(found, key=lambda path: path.parts):
        if path.suffix.lower() == ".zip":
            yield from _members(path)
        else:
            yield DataFile(path)


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files at any depth. Unlike `rglob`, it follows a link to a folder, and enters each folder once."""
    visited.add(folder.resolve())
    for path in sorted(folder.glob("*")):
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from _files_under(path, visited)


def _members(path: Path) -> list[DataFile]:
    """Return the files in a zip archive, or raise if it cannot be read safely."""
    with as_input_error(path):
        entries = _archive(path).infolist()
    # zipfile never unpacks more of a member than its entry declares.
    check_expansion(path, path.stat().st_size, sum(entry.file_size for entry in entries))
    names = [entry.filename for entry in entries if not entry.is_dir() and not _is_hidden(entry.filename.split("/"))]
    if len(set(names)) < len(names):
        raise InputError(f"{path} holds two files of one name. Pack it again.")
    if any(entry.flag_bits & _ENCRYPTED for entry in entries):
        raise InputError(f"{path} needs a password. Unpack it first.")
    return [DataFile(path, name) for name in sorted(names)]


def _is_hidden(parts: tuple[str, ...] | list[str]) -> bool:
    return parts[-1].startswith(".") or not {"__MACOSX", ".git"}.isdisjoint(parts)


def _archive(path: Path) -> zipfile.ZipFile:
    return _open_archive(path, path.stat().st_mtime_ns, os.getpid())


@lru_cache(maxsize=4)
def _open_archive(path: Path, modified_ns: int, process_id: int) -> zipfile.ZipFile:
    """Open an archive once, since its index may be long.

    The other arguments are only the cache's key: a forked worker must not share its parent's position in the file.
    """
    return zipfile.ZipFile(path)
