"""Training and the gate as background jobs: one at a time, in a process that yields to the service."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Annotated, Literal
from uuid import uuid4

import msgspec
from msgspec import Meta, Struct
from pydantic import SecretStr
from sqlalchemy.exc import SQLAlchemyError

from app.errors import ConflictError, NotFoundError, SepsisCdsError
from app.logs import log_crash
from app.settings import Settings
from app.store import model_versions as store
from app.store.database import Database
from app.store.model_versions import Job

HEARTBEAT = 5.0  # seconds
DEAD_AFTER = 60.0
NICENESS = 10
DIED = "Its process died. Start it again."
FILE_OPTIONS = {"times"}
_ONE_THREAD = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
_PROGRAM = f"import os; os.nice({NICENESS}); from app.cli.main import main; main()"

Line = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,1000}$")]
# Never a path or a URL: a caller must not choose what the service reads or dials.
JobSource = Literal["store", "fhir"]


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    source: JobSource
    options: dict[Annotated[str, Meta(pattern=r"^[a-z_]{1,40}$")], Line | float | bool] = {}
    adapt: Literal["auto", "recalibrate", "continue", "new"] | None = None
    threshold: Line | None = None
    split: Literal["time", "patient"] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**31 - 2)] = 0
    population: Line = "ICU patients"

    def __post_init__(self) -> None:
        if FILE_OPTIONS & {key.strip() for key in self.options}:
            raise ValueError("an option that names a file works only on the command line")


class Promotion(Struct, frozen=True, forbid_unknown_fields=True):
    source: JobSource | None = None
    override: Line | None = None


class Jobs:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._running: tuple[subprocess.Popen[bytes], threading.Thread] | None = None

    def listed(self, id: str | None = None) -> list[Job]:
        """Newest first."""
        with self._database.transaction() as connection:
            store.fail_running_job(connection, DIED, unseen_since=time.time() - DEAD_AFTER)
            return store.latest_jobs(connection, id)

    def get(self, id: str) -> Job:
        if found := self.listed(id):
            return found[0]
        raise NotFoundError("There is no such job.")

    def start(self, name: str, request: Training | Promotion, actor: str, version: str | None = None) -> Job:
        """With a version, a promotion."""
        id, now = str(uuid4()), time.time()
        job = {"id": id, "name": name, "actor": actor, "version": version, "request": msgspec.to_builtins(request)}
        with self._database.transaction() as connection:
            store.fail_running_job(connection, DIED, unseen_since=now - DEAD_AFTER)
            if not store.open_job(connection, now, message="Starting", **job):
                raise ConflictError("Another job is running. See /v1/models/jobs, and try again when it has ended.")
        scratch = TemporaryDirectory(prefix="sepsis-cds-job-")  # ours, so that a killed job leaves nothing behind
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, "models", "run-job", id],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | dict.fromkeys(_ONE_THREAD, "1") | {"TMPDIR": scratch.name},
        )
        watcher = threading.Thread(target=self._watch, args=[id, process, scratch], name="job", daemon=True)
        self._running = process, watcher
        watcher.start()
        return self.get(id)

    def stop(self) -> None:
        if self._running:
            process, watcher = self._running
            process.kill()
            watcher.join(HEARTBEAT)

    def _watch(self, id: str, process: subprocess.Popen[bytes], scratch: TemporaryDirectory[str]) -> None:
        """The heartbeat is ours, since a busy machine may starve the job without its being dead."""
        assert process.stdin
        with scratch, suppress(BrokenPipeError), process:
            # By pipe: the settings hold secrets, which a command line would show to every user.
            process.stdin.write(msgspec.json.encode(self._settings.model_dump(), enc_hook=_revealed) + b"\n")
            process.stdin.flush()
            while not _ends_within(process, HEARTBEAT):
                with suppress(SQLAlchemyError), self._database.transaction() as connection:
                    store.change_running_job(connection, id, seen_at=time.time())
        with suppress(SQLAlchemyError), self._database.transaction() as connection:
            store.fail_running_job(connection, DIED, id=id)


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _revealed(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def settings_from_service() -> Settings:
    """In the job's process, which from here on ends when the service does."""
    settings = Settings(**msgspec.json.decode(sys.stdin.buffer.readline()))

    def end_with_service() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=end_with_service, daemon=True).start()
    return settings


Progress = Callable[[str], None]
Work = Callable[[Job, Progress], tuple[str, str]]  # returns the version, and a line on how it went


def carry_out(database: Database, id: str, work: Work) -> None:
    """In the job's process."""

    def progress(step: str) -> None:
        with database.transaction() as connection:
            store.change_running_job(connection, id, message=step.strip())

    with database.reading() as connection:
        (job,) = store.latest_jobs(connection, id)
    status: store.JobStatus = "failed"
    version = job.version
    try:
        version, message = work(job, progress)
        status = "succeeded"
    except SepsisCdsError as error:
        message = str(error)
    except Exception as error:  # its text may quote a chart
        log_crash(error)
        message = "It crashed. The service's log says where."
    with database.transaction() as connection:
        store.end_job(connection, id, status, message, version)
