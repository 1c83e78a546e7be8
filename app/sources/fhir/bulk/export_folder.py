"""The folder that an export fills: private, written atomically, and marked as unfinished until it is complete."""

import fcntl
import gzip
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

import msgspec

from app.errors import InputError
from app.sources.fhir.search.parts import EXTRA_PARTS

STATE = "export.state"  # not hidden, so that a copy of the folder takes it along
DATA, ERRORS = ".ndjson.gz", ".errors.gz"  # the endings of file names
FILLED_IN = "searched-"  # begins the name of each file that completes an $export
_DRAFT = ".draft"  # ends the name of a file that is being written

Progress = Callable[[str], None]


class ExportOptions(msgspec.Struct, frozen=True):
    """The options that an export was started with. It can be resumed only with the same ones."""

    server: str
    types: list[str]
    group: str | None = None
    since: str | None = None
    by_search: bool = False


class ExportState(msgspec.Struct):
    """An export's progress, saved in its folder so that it can be resumed."""

    options: ExportOptions = msgspec.field(name="order")
    stage: Literal["unfinished", "has-errors", "errors-accepted", "complete"] = "unfinished"
    errors: str = ""  # in words, naming no patient
    job: str | None = None  # the server's status URL
    patients: list[str] | None = None  # those to search for
    left_out: list[str] = []  # the types that the job was not asked for


class ExportFolder:
    """An export's folder. Each file is written atomically, and readable by its owner alone."""

    def __init__(self, path: Path, state: ExportState) -> None:
        self.path, self.state = path, state

    def save(self) -> None:
        """Write the export's state to disk."""
        with self._replacing(STATE) as file:
            file.write(msgspec.json.format(msgspec.json.encode(self.state)))

    def finish(self, problems: list[str]) -> None:
        """Mark the export as complete or, if there are problems, as having errors."""
        self.state.stage = "has-errors" if problems else "complete"
        self.state.errors = "; ".join(problems)
        self.save()

    @property
    def has_started(self) -> bool:
        """Return True once a job has started, the patients are listed or a file is written."""
        return bool(self.state.job or self.state.patients or self.files())

    def discard_if_not_started(self) -> None:
        """Remove the state of an export that never started, so that other options can be tried."""
        if not self.has_started:
            (self.path / STATE).unlink()

    def has(self, name: str) -> bool:
        """Return True if this file has been written in full."""
        return (self.path / name).exists()

    def files(self) -> list[Path]:
        """Return the data and error files written so far."""
        return [file for file in self.path.iterdir() if file.name.endswith((DATA, ERRORS))]

    def keep_only(self, names: Collection[str]) -> None:
        """Delete every data and error file that is not named here."""
        for file in self.files():
            if file.name not in names:
                file.unlink()

    @contextmanager
    def writing(self, name: str) -> Iterator[gzip.GzipFile]:
        """Open a gzip file for writing. It appears under its name only if the block ends without an error."""
        with self._replacing(name) as file, gzip.GzipFile("", "wb", 3, file, mtime=0) as stream:
            yield stream

    @contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        draft = self.path / f".{name}{_DRAFT}"
        try:
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path / name)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def export_folder(path: Path, options: ExportOptions) -> Iterator[ExportFolder]:
    """Open a folder for a new export, or resume the one in it, locked against other processes."""
    path.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another export is writing to {path}.") from None
        drafts = set(path.glob(f".*{_DRAFT}"))
        resuming = (path / STATE).exists()
        if not resuming and set(path.iterdir()) - drafts:
            raise InputError(f"{path} is not empty, and holds no export to resume. Choose a new folder.")
        folder = ExportFolder(path, _read(path / STATE) if resuming else ExportState(options))
        if not _are_same(folder.state.options, options):
            raise InputError(f"{path} holds an export with other options: see {STATE}. Choose a new folder.")
        for draft in drafts:
            draft.unlink()
        path.chmod(0o700)
        folder.save()
        yield folder
    finally:
        os.close(lock)


def _are_same(saved: ExportOptions, given: ExportOptions) -> bool:
    """Return True if the options differ at most in `EXTRA_PARTS`, of which earlier releases asked for fewer."""
    differing_types = set(saved.types).symmetric_difference(given.types)
    return differing_types <= set(EXTRA_PARTS) and msgspec.structs.replace(saved, types=given.types) == given


def as_line(resource: object) -> bytes:
    """Return a resource as NDJSON. Its raw parts are as the server wrote them, perhaps on several lines."""
    return msgspec.json.format(msgspec.json.encode(resource), indent=-1) + b"\n"


def caveats_of(state_file: Path) -> Iterator[str]:
    """Yield what a user should know about an export. Raises InputError if it is unfinished or has errors."""
    state, folder = _read(state_file), state_file.parent
    if state.stage == "unfinished":
        raise InputError(f"{folder} is an unfinished export. Run the same `sepsis-cds export` again to finish it.")
    if state.stage == "has-errors":
        raise InputError(
            f"{folder} is an incomplete export: {state.errors}. "
            "To use it as it is, run the same `sepsis-cds export` with --accept-errors."
        )
    if state.errors:
        yield f"{folder} is an incomplete export: {state.errors}."
    if state.options.since and not state.options.by_search:
        yield f"{folder} holds only what changed since {state.options.since}: earlier stays may be there in part."


def _read(state_file: Path) -> ExportState:
    try:
        return msgspec.json.decode(state_file.read_bytes(), type=ExportState)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise InputError(f"{state_file} is damaged, so the export may be incomplete. Export to a new folder.") from None
